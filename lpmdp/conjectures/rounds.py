"""One round of a search: the unit of work, which depends on the seed and its number alone.

Rounds take the shapes in turn, from the smallest. Each draws a sample, and lets `evolution`
improve it. A round cut short is a prefix of the whole one.
"""

import math
import time
from dataclasses import dataclass
from itertools import chain, islice, repeat
from typing import Any, NamedTuple

import numpy as np

from lpmdp.arithmetic.arrays import Array
from lpmdp.arithmetic.rationals import Rational, mpq
from lpmdp.conjectures.evolution import Elites
from lpmdp.conjectures.problem import JUDGED, NOISE, SearchProblem, failing_floor, noise_at

#: The points of a grid in one round.
_GRID_ROUND = 100


class Best(NamedTuple):
    """The highest score so far: at `genes` of the shape `place`, or at that place in a grid."""

    score: Rational
    place: int
    genes: tuple[float, ...] = ()


@dataclass(frozen=True)
class SearchTotals:
    """The account of some consecutive rounds."""

    rounds: int = 0
    tried: int = 0
    #: Those of the instances tried that met the hypotheses.
    met: int = 0
    #: Points of a grid that even exact arithmetic could not call.
    undecided: int = 0
    best: Best | None = None
    #: A candidate that is proved to refute the conjecture.
    find: Any = None

    def then(self, later: "SearchTotals") -> "SearchTotals":
        """Both accounts together. A tie goes to the earlier instance, which tends to be smaller."""
        best = self.best or later.best
        if best and later.best:
            noise = noise_at(best.score) if best.genes else 0  # A grid's scores are exact.
            best = later.best if later.best.score > best.score + mpq(noise) else best
        return SearchTotals(
            self.rounds + later.rounds,
            self.tried + later.tried,
            self.met + later.met,
            self.undecided + later.undecided,
            best,
            later.find,
        )


class SearchPlan(NamedTuple):
    """All that decides what each round does."""

    problem: SearchProblem[Any]
    seed: int
    #: The denominator of the grid, in an exhaustive search.
    grid: int | None

    def size(self, number: int) -> int:
        """The instances in a whole round.

        A lap is one round of each shape. Laps last for 1, 2, 1, 4, 1, 2, ... units, and a shape
        with more genes has a longer unit.
        """
        if self.grid:
            return _GRID_ROUND
        lap, shape = divmod(number, len(self.problem.shapes))
        unit = min(2 + self.problem.shapes[shape] // 24, 5)
        return self.problem.batch_size * unit * math.gcd(lap + 1, 8)

    def run(self, number: int, most: int, seconds: float) -> SearchTotals:
        """Round `number`, stopped after `most` instances or that many seconds."""
        deadline = time.monotonic() + seconds
        if self.grid:
            return self._enumerate(number * _GRID_ROUND, most, deadline)
        sampling = _Round(self, number, most, deadline)
        try:
            return sampling.run()
        except KeyboardInterrupt:
            raise Interrupted(sampling.totals) from None

    def _enumerate(self, first: int, most: int, deadline: float) -> SearchTotals:
        assert self.grid
        batch, totals = self.problem.grid(self.grid)[0], SearchTotals(rounds=1)
        for index in range(first, first + most):
            candidate = batch[index]
            case = self.problem.judge(candidate)
            if case is None:
                totals = totals.then(SearchTotals(tried=1))
            elif case.refutes is None:
                totals = totals.then(SearchTotals(tried=1, met=1, undecided=1))
            else:
                best, find = Best(case.score.low, index), candidate if case.refutes else None
                totals = totals.then(SearchTotals(tried=1, met=1, best=best, find=find))
            if totals.find is not None or time.monotonic() > deadline:
                break
        return totals


class Interrupted(KeyboardInterrupt):
    """Ctrl-C within a round, which on large instances may hold minutes of work."""

    def __init__(self, totals: SearchTotals) -> None:
        super().__init__(totals)
        self.totals = totals


class _Round:
    def __init__(self, plan: SearchPlan, number: int, most: int, deadline: float) -> None:
        self.most, self.deadline = most, deadline
        self.lap, self.shape = divmod(number, len(plan.problem.shapes))
        self.problem = plan.problem.for_conjunct(self.lap + self.shape)
        self.random = np.random.default_rng([plan.seed, number])
        self.totals = SearchTotals(rounds=1)
        #: Since the last exact judgement, so that a failure by rounding hides no later one.
        self._unjudged = SearchTotals()
        self._next_attempt = 0

    def run(self) -> SearchTotals:
        problem, random = self.problem, self.random
        # Smaller generations would climb sooner, but each call of the screen has a fixed cost.
        count = max(problem.batch_size // 5, 2)
        sample = problem.sample(self.shape, 2 * count, random)
        elites = Elites(sample, problem.groups(self.shape), random)
        for genes in chain(np.split(sample, 2), map(elites.children, repeat(count))):
            genes = genes[: self.most - self.totals.tried]
            elites.add(genes, *self._screen(genes), ties_last=not problem.maximizing)
            is_spent = self.totals.tried == self.most or time.monotonic() > self.deadline
            if self._confirm(is_spent) or is_spent:
                break
        return self.totals

    def _screen(self, genes: Array) -> tuple[Array, Array]:
        """Screen and count `genes`."""
        scores, niches = self.problem.screen(self.shape, genes)
        met, best = int(np.isfinite(scores).sum()), None
        if met:
            top = int(np.nanargmax(scores))
            best = Best(mpq(scores[top]), self.shape, tuple(genes[top].tolist()))
        latest = SearchTotals(0, len(scores), met, 0, best)
        self.totals, self._unjudged = self.totals.then(latest), self._unjudged.then(latest)
        return scores, niches

    def _confirm(self, is_last: bool) -> bool:
        """Try to turn the best point into a proved counterexample.

        The first lap also judges a tie, in case the conjecture fails by less than floats can see.
        Judging is slow, so each attempt that fails doubles the wait for the next.
        """
        problem, best = self.problem, self._unjudged.best
        floor = -NOISE if is_last and not self.lap else NOISE
        if problem.maximizing or best is None or best.score < floor:
            return False
        if self.totals.tried < self._next_attempt and not is_last:
            return False
        self._unjudged, self._next_attempt = SearchTotals(), 2 * self.totals.tried
        batch = problem.roundings(self.shape, np.array(best.genes), failing_floor(best.score))
        for candidate in islice(batch, JUDGED if best.score > NOISE else 1):
            case = problem.judge(candidate)
            if case is not None and case.refutes:
                self.totals = self.totals.then(SearchTotals(find=candidate))
                return True
        return False
