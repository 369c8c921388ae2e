"""The step over a finite set of laws: an ordinary step for each, and the least Q in every row."""

from functools import cached_property
from typing import Any

import numpy as np

from lpmdp.ambiguity.scenarios import ScenarioSets
from lpmdp.arithmetic.arrays import Array, offsets
from lpmdp.bellman.nominal import NominalStep
from lpmdp.bellman.step import RowStep
from lpmdp.markov.laws import Laws


class ScenarioStep(RowStep):
    """Q(row) = min over the scenarios k of E_k[r + αv]: exact up to rounding, or in rationals."""

    def __init__(self, sets: ScenarioSets, exact: bool = False) -> None:
        super().__init__(sets.model, exact)
        kernels, rewards = sets.kernels, sets.support.rewards
        self._steps = [
            NominalStep(self.model.replace(kernel=kernel, rewards=rewards), exact)
            for kernel in kernels
        ]
        #: The rows of the first scenario, then those of the second, and so on.
        self._all = Laws(
            offsets(np.concatenate([kernel.lengths for kernel in kernels])),
            np.concatenate([kernel.outcome for kernel in kernels]),
            np.concatenate([kernel.probabilities(exact) for kernel in kernels]),
        )
        self._picked = np.zeros(len(self.model.choices), np.int64)

    def values(self, v: Array, rows: Array, slack: float = 0.0) -> tuple[Array, Any]:
        """See `Step.values`."""
        each, errors = zip(*(step.values(v, rows) for step in self._steps), strict=True)
        q = np.array(each)
        self._picked[rows] = q.argmin(axis=0)
        return q.min(axis=0), max(errors)

    @cached_property
    def reward_sizes(self) -> Array:
        """See `RowStep.reward_sizes`."""
        return np.asarray(np.max([step.reward_sizes for step in self._steps], axis=0))

    def outcome_laws(self, rows: Array) -> Laws:
        """See `Step.outcome_laws`."""
        return self._all.taken(self._picked[rows] * len(self._picked) + rows)
