"""The step for order ∞, in which each bit of mass goes to the lowest outcome within its reach."""

from functools import cached_property
from typing import Any

import numpy as np

from lpmdp.ambiguity.wasserstein import Neighbourhoods
from lpmdp.arithmetic.arrays import Array, frozen, magnitude, offsets, zeros
from lpmdp.arithmetic.rationals import ROUNDOFF
from lpmdp.bellman.step import RowStep, Transport, largest_in_runs, rounding
from lpmdp.jit import compilable, fastest
from lpmdp.markov.laws import Laws


class NearestStep(RowStep):
    """Q(row) = Σ_i p_i min {f_j : d(i, j) ≤ ε}."""

    def __init__(self, sets: Neighbourhoods, exact: bool = False) -> None:
        super().__init__(sets.model, exact)
        kernel, rewards, sign = self.model.kernel, sets.support.rewards, self.model.sign
        self._list_of, self._start, self._state = sets.reachable
        self._next_state = self._state
        if not (rewards.depends_on_next_state or kernel.noise):
            self._base, self._reward = sign * rewards.values.of(exact), zeros(0, exact)
        else:  # Outcomes differ from row to row, so no two entries share a list.
            self._list_of = frozen(np.arange(len(kernel.successor)))
            counts, state = sets.reachable.targets(self._list_of)
            self._start, self._state = frozen(offsets(counts)), frozen(state)
            self._base = zeros(len(kernel.choices), exact)
            row = np.repeat(kernel.row, counts)
            self._reward = sign * rewards.at(row, state, exact)
            self._next_state = frozen(kernel.next_states(row, state))
        self._lowest = np.empty(len(self._start) - 1, np.int32)

    def values(self, v: Array, rows: Array, slack: float = 0.0) -> tuple[Array, Any]:
        """See `Step.values`."""
        kernel, exact = self.model.kernel, self.exact
        future, least = self.discount * v, np.empty(len(self._lowest), v.dtype)
        fastest(_find_lowest, len(self._state), exact=exact)(
            self._start, self._next_state, self._reward, future, least, self._lowest
        )
        q = self._base[rows]
        fastest(_add_means, len(rows) * kernel.widest, exact=exact)(
            kernel.start, kernel.probabilities(exact), self._list_of, least, frozen(rows), q
        )
        if exact:
            return q, 0
        averaged = self.reward_sizes[rows].max() if len(self._reward) else 0.0
        noise = rounding(kernel.widest, magnitude(future) + averaged)
        return q, noise + 4 * ROUNDOFF * magnitude(q)

    @cached_property
    def reward_sizes(self) -> Array:
        """See `RowStep.reward_sizes`."""
        if len(self._reward):
            return largest_in_runs(self._reward, self._start[self.model.kernel.start])
        return np.asarray(np.abs(self._base))

    def outcome_laws(self, rows: Array) -> Laws:
        """See `Step.outcome_laws`."""
        kernel = self.model.kernel
        entries, start = kernel.entries_of(rows), offsets(kernel.lengths[rows])
        target = self._state[self._lowest[self._list_of[entries]]]
        return Laws(start, target, kernel.probabilities(self.exact)[entries])

    def transport(self, row: int) -> Transport:
        """Nature's plan in a row. There is no budget, and so no multiplier."""
        kernel, (_, target, mass) = self.model.kernel, self.outcome_laws(np.array([row]))
        return Transport(kernel.outcome[kernel.entries(row)], target, mass, None)


@compilable
def _find_lowest(
    start: Array, state: Array, reward: Array, future: Array, least: Array, lowest: Array
) -> None:
    """The least outcome in each list, and its position in `state`."""
    for n in range(len(least)):
        for k in range(start[n], start[n + 1]):
            outcome = future[state[k]] + reward[k] if len(reward) > 0 else future[state[k]]
            if k == start[n] or outcome < least[n]:
                least[n], lowest[n] = outcome, k


@compilable
def _add_means(
    start: Array, probability: Array, list_of: Array, least: Array, rows: Array, q: Array
) -> None:
    for place in range(len(rows)):
        mean = q[place] - q[place]
        for entry in range(start[rows[place]], start[rows[place] + 1]):
            mean += probability[entry] * least[list_of[entry]]
        q[place] += mean
