"""Trying radii on held-out data: plan on one half of a log, and play in the other."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from lpmdp.ambiguity.wasserstein import Wasserstein
from lpmdp.arithmetic.arrays import Array, difference, magnitude
from lpmdp.learning.logs import EmpiricalModel
from lpmdp.learning.radii import RadiusRules
from lpmdp.progress import Progress
from lpmdp.solvers.criteria import Criterion
from lpmdp.solvers.problem import RobustProblem
from lpmdp.solvers.solution import Solution
from lpmdp.solvers.solve import solve_problem

#: Each random halving of the log is used both ways round, so there are twice as many trials.
HALVINGS = 10
#: The values of s that are tried, in the radius diameter·(s / √visits)^(1/q).
SCALES = (0.0, *(2.0**power for power in range(-9, 2)))

#: From a part of the log to a ball, or None for the plain estimate.
Rule = Callable[[EmpiricalModel], Wasserstein | None]


class Trials(NamedTuple):
    """What each plan earned in its held-out half, and how many earned what they had promised."""

    earned: Array
    kept: int


@dataclass(frozen=True, eq=False)
class Holdout:
    """Values are averaged over the states, each weighted by its share of the log's steps."""

    whole: EmpiricalModel
    seed: int
    #: Who solves the robust steps, as in `solve`.
    backend: str
    solver: str | None
    criterion: Criterion

    def plan(self, part: EmpiricalModel, rule: Rule) -> tuple[Solution, float]:
        """The robust solution for a part of the log, and the value that it promises."""
        problem = RobustProblem.of(
            part.model, rule(part), self.backend, self.solver, criterion=self.criterion
        )
        solution = solve_problem(problem, tolerance=self._tolerance)
        return solution, self._mean(solution)

    def trials(self, rule: Rule) -> Trials:
        """Try `rule` on the same random halves every time."""
        random, counts = np.random.default_rng(self.seed), self.whole.counts
        sign, outcomes = self.whole.model.sign, []
        with Progress("Trying radii", "halves", 2 * HALVINGS) as progress:
            for _ in range(HALVINGS):
                drawn = random.binomial(counts, 0.5)
                halves = self.whole.part(drawn), self.whole.part(counts - drawn)
                for first, second in halves, halves[::-1]:
                    solution, promised = self.plan(first, rule)
                    world = RobustProblem.of(second.model, None, criterion=self.criterion)
                    played = solve_problem(world, solution.played, tolerance=self._tolerance)
                    earned, error = self._mean(played), solution.error_bound + played.error_bound
                    outcomes.append((earned, sign * promised <= sign * earned + error))
                    progress.advance()
        earnings, kept = zip(*outcomes, strict=True)
        return Trials(np.array(earnings), sum(kept))

    def choose(self, rules: RadiusRules) -> tuple[float, Trials]:
        """Raise the scale until the share `rules.confidence` of the promises is kept.

        Enough caution keeps any promise, by promising nothing. So the search also stops short of
        a scale whose policy does worse than the best so far, by more than a standard error.
        """
        sign, tried = self.whole.model.sign, list[tuple[float, Trials]]()
        for scale in SCALES:
            trials = self.trials(partial(rules.scaled, scale))
            if tried and self._is_worse(sign * trials.earned, [sign * t.earned for _, t in tried]):
                break
            tried.append((scale, trials))
            if trials.kept >= rules.confidence * len(trials.earned) - 1e-9:
                break
        return tried[-1]

    def _is_worse(self, earned: Array, before: list[Array]) -> bool:
        """Whether trials fell behind the best so far: first by infinite results, then by others."""

        def rank(results: Array) -> tuple[int, int, float]:
            ruined, unbounded = (results == -np.inf).sum(), (results == np.inf).sum()
            return -ruined, unbounded, results[np.isfinite(results)].sum()

        best = max(before, key=rank)
        if rank(earned)[:2] != rank(best)[:2]:
            return rank(earned) < rank(best)
        loss = difference(best, earned)
        loss = np.where(np.isfinite(loss), loss, 0)
        # The halvings reuse one log, which holds only two independent halves.
        return bool(loss.mean() > loss.std() / np.sqrt(2) + 2 * self._tolerance)

    @cached_property
    def _tolerance(self) -> float:
        model = self.criterion.step_model(self.whole.model)
        # Only each state's best reward counts: a penalty must not loosen the other values.
        rewards = model.sign * model.rewards.expected(model.kernel)
        size = magnitude(model.choices.maximum(rewards))
        return 1e-8 * float(size or 1) / float(1 - model.discount or 1)

    def _mean(self, solution: Solution) -> float:
        return cautious_mean(solution.value, solution.model.sign, self.whole.state_weights)


def cautious_mean(values: Array, sign: int, weights: Any = 1) -> float:
    """A weighted mean, which is infinitely bad if any value that counts is."""
    weights = np.broadcast_to(weights, values.shape)
    values, weights = values[weights > 0], weights[weights > 0]
    if (sign * values == -np.inf).any():
        return -sign * np.inf
    return float(np.average(values, weights=weights))
