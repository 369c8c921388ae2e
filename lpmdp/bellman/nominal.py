"""The ordinary Bellman step, in which nature has no say."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lpmdp.arithmetic.arrays import Array, extremes, frozen, magnitude, offsets, unsigned
from lpmdp.arithmetic.rationals import ROUNDOFF, mpq
from lpmdp.bellman.step import PruningStep, rounding
from lpmdp.jit import compilable, fastest
from lpmdp.markov.laws import Laws, mean_of
from lpmdp.model.mdp import MDP
from lpmdp.threads import on_all_cores

#: With fewer entries, solving all dense rows takes less time than loading the compiled loop.
_SMALL = 200_000


class _Leaders(NamedTuple):
    """Each state's best row when all were last solved, and a lower bound on its lead by now."""

    row: Array
    lead: Array


class NominalStep(PruningStep):
    """Q(row) = E[r + αv] under the model's own kernel.

    When v changes, a difference of two Qs changes by at most the span of the change in αv. So while
    a state's best row leads by more than those spans add up to, no other row needs solving.
    """

    has_nature = False

    def __init__(self, model: MDP, exact: bool = False) -> None:
        super().__init__(model, exact)
        self._reward = model.sign * model.rewards.expected(model.kernel, exact)
        kernel = model.kernel
        self._laws = Laws(
            unsigned(kernel.start), unsigned(kernel.successor), kernel.probabilities(exact)
        )
        self._groups = unsigned(model.choices.start)
        size = 0 if exact else len(model.states)
        self._leaders = _Leaders(np.zeros(size, np.int64), np.zeros(size))
        self._last_future, self._last_noise = np.zeros(size), 0.0
        if model.rewards.depends_on_next_state:
            self.averaged_reward = model.rewards.max_abs

    def laws(self, rows: Array) -> Laws:
        """See `Step.laws`."""
        start = offsets(self.model.kernel.lengths[rows])
        size, number = int(start[-1]), self._laws.probability.dtype
        chosen = Laws(start, np.empty(size, np.int32), np.empty(size, number))
        copy = partial(
            fastest(_copy_rows, size, exact=self.exact), self._laws, frozen(rows), chosen
        )
        on_all_cores(copy, len(rows), 0 if self.exact else size)
        return chosen

    def outcome_laws(self, rows: Array) -> Laws:
        """See `Step.outcome_laws`."""
        kernel, laws = self.model.kernel, self.laws(rows)
        if kernel.noise is None:
            return laws
        return laws._replace(successor=kernel.outcome[kernel.entries_of(rows)])

    def _backup(
        self, v: Array, group_start: Array, chosen: Array, slack: float, reward_size: float
    ) -> tuple[Array, Any]:
        kernel, exact = self.model.kernel, self.exact
        future, unit = self.future(v)
        size = 0 if exact else magnitude(future)
        noise = mpq(0) if exact else rounding(kernel.widest, size + reward_size)
        laws, groups = self._laws, self._groups[: len(group_start)]
        reward = self._reward * unit if exact else self._reward
        work = len(kernel.successor) if len(group_start) else len(chosen) * kernel.widest
        if exact or not len(groups):
            leaders = _Leaders(*(part[:0] for part in self._leaders))
        else:
            leaders, (low, high) = self._leaders, extremes(future - self._last_future)
            leaders.lead[:] -= high - low + 2 * (noise + self._last_noise)
            self._last_future, self._last_noise = future, noise
            is_led = work >= _SMALL and 2 * np.count_nonzero(leaders.lead > 0) >= len(chosen)
            matrix = None if is_led else kernel.dense_rows
            if matrix is not None and size:  # BLAS takes each row apart, so equal rows tie.
                reward = reward + np.vecdot(matrix, future)
            if matrix is not None or not size:  # No mean is left for the loop to take.
                laws, work = laws._replace(start=frozen(np.zeros_like(laws.start))), len(reward)
        best = np.empty(len(chosen), future.dtype)
        loop = fastest(_backup_nominal, work, exact=exact)
        task = partial(loop, laws, reward, future, noise, groups, leaders, chosen, best)
        on_all_cores(task, len(chosen), 0 if exact else work // 2)
        if exact:
            return best / unit, 0
        return best, 2 * noise + 4 * ROUNDOFF * magnitude(best)


@compilable
def _backup_nominal(
    laws: Laws,
    reward: Array,
    future: Array,
    tie: Any,
    group_start: Array,
    leaders: _Leaders,
    chosen: Array,
    best: Array,
    first: int,
    last: int,
) -> None:
    """The best row of each group, as in `loops.backup`, but with Q = reward + P·future."""
    for group in range(max(first, 0), last):
        is_led = len(leaders.lead) > 0 and leaders.lead[group] > 0
        low = leaders.row[group] if is_led else chosen[group]
        high = low + 1
        if len(group_start) > 0 and not is_led:
            low, high = group_start[group], group_start[group + 1]
        top, second, winner = -math.inf, -math.inf, low
        for row in range(max(low, 0), high):
            value = reward[row] + mean_of(laws, row, future, tie - tie)
            winner = row if value - tie > top else winner
            second = max(second, min(value, top))
            top = value if value > top else top
        best[group], chosen[group] = top, winner
        if len(leaders.lead) > 0 and not is_led:
            # What is taken off covers the roundings of both Qs, and of later subtractions.
            lead = 0.999 * (top - second) - 4 * tie - 16 * ROUNDOFF * abs(top)
            leaders.row[group], leaders.lead[group] = winner, lead


@compilable
def _copy_rows(laws: Laws, rows: Array, copy: Laws, first: int, last: int) -> None:
    # Each max(…, 0) tells numba that an index is not negative, which saves a test in the loop.
    for place in range(max(first, 0), last):
        row, to = rows[place], max(copy.start[place], 0)
        for entry in range(laws.start[row], laws.start[row + 1]):
            copy.successor[to] = laws.successor[entry]
            copy.probability[to] = laws.probability[entry]
            to += 1
