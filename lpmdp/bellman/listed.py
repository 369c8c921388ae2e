"""The steps for intervals, total variation and Kullback–Leibler balls, which need no metric."""

from functools import cached_property, partial
from typing import Any

import numpy as np

from lpmdp.ambiguity.divergence import DivergenceBalls
from lpmdp.ambiguity.intervals import IntervalSets
from lpmdp.ambiguity.sets import AmbiguitySets
from lpmdp.ambiguity.variation import VariationBalls
from lpmdp.arithmetic.arrays import Array, frozen, magnitude, offsets, unsigned, zeros
from lpmdp.arithmetic.rationals import ROUNDOFF, mpq
from lpmdp.bellman.loops.listed import (
    DIVERGENCE,
    INTERVALS,
    VARIATION,
    ListedBackupInputs,
    ListedSets,
    WorstLaws,
    backup_listed,
    gather_listed,
)
from lpmdp.bellman.step import PruningStep, largest_in_runs, rounding
from lpmdp.jit import fastest
from lpmdp.markov.laws import Laws
from lpmdp.model.kernel import Listing
from lpmdp.threads import in_blocks, on_all_cores


class ListedStep(PruningStep):
    """Runs `loops.listed`. `mass`, `width` and `budget` are those of its `ListedSets`."""

    #: Operations for each listed transition, roughly.
    effort = 4
    kind: int
    #: Whether nature may also use the state of least value, listed or not.
    may_leave_list = False

    def __init__(
        self,
        sets: AmbiguitySets,
        listing: Listing,
        exact: bool,
        mass: Array,
        width: Array,
        budget: Array,
    ) -> None:
        super().__init__(sets.model, exact)
        rewards, sign, count = sets.support.rewards, self.model.sign, len(budget)
        self._listing = listing
        self._sets = ListedSets(
            self.kind,
            unsigned(listing.start),
            unsigned(listing.successor),
            *map(frozen, (mass, width, budget)),
        )
        if not rewards.depends_on_next_state:
            self._base, self._reward = sign * rewards.values.of(exact), frozen(zeros(0, exact))
        else:
            table = rewards.values.of(exact)
            is_dense = rewards.is_table and table.size == len(mass)
            earned = table.ravel() if is_dense else rewards.along(listing, exact)
            self._base, self._reward = zeros(count, exact), frozen(earned if sign > 0 else -earned)
        self.averaged_reward = rewards.max_abs if len(self._reward) else 0.0
        self._worst_laws = WorstLaws(
            is_known=np.zeros(count, bool),
            law=zeros(len(mass), exact),
            upper_bound=np.full(0 if exact else count, np.inf),
            pivot=np.zeros(count, np.int32),
            beta=np.zeros(count),
            moved_mass=zeros(count, exact),
            destination=np.empty(count, np.int32),
        )
        self._largest_reward = rewards.max_abs
        #: The αv of the last backup, and the error of a Q there.
        self._last: tuple[Any, float] = 0.0, 0.0

    @cached_property
    def reward_sizes(self) -> Array:
        """See `RowStep.reward_sizes`."""
        if len(self._reward):
            return largest_in_runs(self._reward, self._listing.start)
        return np.asarray(np.abs(self._base))

    def outcome_laws(self, rows: Array) -> Laws:
        """See `Step.outcome_laws`."""
        start = offsets(self._listing.lengths[rows] + self.may_leave_list)
        size = int(start[-1])
        laws = Laws(start, np.empty(size, np.int32), np.empty(size, self._worst_laws.law.dtype))
        gather = fastest(gather_listed, size, exact=self.exact)
        sets = self._sets._replace(successor=unsigned(self._listing.outcome))
        task = partial(gather, sets, self._worst_laws, frozen(rows), laws)
        on_all_cores(task, len(rows), 0 if self.exact else size)
        return laws

    def _backup(
        self, v: Array, group_start: Array, chosen: Array, slack: float, reward_size: float
    ) -> tuple[Array, Any]:
        listing, exact = self._listing, self.exact
        future, unit = self.future(v)
        base, reward, tie = self._base, self._reward, mpq(0)
        if exact:
            base, reward = base * unit, reward * unit
        else:
            # Nature's law is off by at most 12 roundings for each entry, in total mass.
            tie = rounding(5 * listing.widest + 6, magnitude(future) + reward_size)
            self._raise_upper_bounds(future, tie)
        best = np.empty(len(chosen), future.dtype)
        destination = int(future.argmin()) if self.may_leave_list else -1
        # A huge value elsewhere raises `tie`, so only `slack` may end the search for a tilt.
        inputs = ListedBackupInputs(
            base, reward, future, destination, tie, slack, group_start, chosen, best
        )
        entries = len(listing.successor) if len(group_start) else len(chosen) * listing.widest
        loop = fastest(backup_listed, self.effort * entries, exact=exact)
        gaps = []

        def run_block(_: int, first: int, last: int) -> None:
            scratch, gap = np.empty((3, listing.widest), future.dtype), np.zeros(1)
            loop(self._sets, self._worst_laws, inputs, scratch, gap, first, last)
            gaps.append(gap[0])

        in_blocks(run_block, len(chosen), 0 if exact else self.effort * entries // 4)
        if exact:
            return best / unit, 0
        return best, 2 * tie + max(gaps) + 4 * ROUNDOFF * magnitude(best)

    def _raise_upper_bounds(self, future: Array, tie: float) -> None:
        """No Q has risen by more than αv has, so most rows can be dismissed without being read."""
        (before, error), self._last = self._last, (future, tie)
        size = self._largest_reward + magnitude(future) + np.abs(before).max()
        self._worst_laws.upper_bound[:] += (
            max((future - before).max(), 0) + error + rounding(0, size)
        )


class IntervalStep(ListedStep):
    """The worst law within intervals: exact up to rounding, or in rationals."""

    kind = INTERVALS

    def __init__(self, sets: IntervalSets, exact: bool = False) -> None:
        lower, upper = sets.bounds(exact)
        spare = 1 - sets.listing.row_sums(lower)
        spare = spare if exact else np.maximum(spare, 0)
        super().__init__(sets, sets.listing, exact, lower, upper - lower, spare)


class VariationStep(ListedStep):
    """Total variation in floats. It is quicker than `CompiledStep`, since it keeps no plans."""

    kind = VARIATION

    def __init__(self, sets: VariationBalls) -> None:
        kernel = sets.model.kernel
        super().__init__(
            sets, kernel, False, kernel.probabilities(), np.empty(0), sets.radii.floats
        )
        self.may_leave_list = not _stays_listed(sets)

    @staticmethod
    def suits(sets: VariationBalls) -> bool:
        """Whether the lowest outcome of each row is a listed one, or the same state for all."""
        return _stays_listed(sets) or not sets.support.rewards.depends_on_next_state


def _stays_listed(sets: VariationBalls) -> bool:
    model = sets.model
    lengths = model.kernel.lengths[model.choices.is_live]
    return sets.support.listed_only or bool((lengths == len(model.states)).all())


class DivergenceStep(ListedStep):
    """The worst law in a Kullback–Leibler ball. Its error bound includes the duality gap."""

    effort, kind = 16, DIVERGENCE

    def __init__(self, sets: DivergenceBalls) -> None:
        kernel = sets.model.kernel
        super().__init__(
            sets, kernel, False, kernel.probabilities(), np.empty(0), sets.radii.floats
        )
