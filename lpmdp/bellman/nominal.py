"""The ordinary Bellman step, in which nature has no say."""

from typing import Any

import numpy as np

from lpmdp.arithmetic.arrays import Array, frozen, magnitude, offsets
from lpmdp.arithmetic.rationals import ROUNDOFF, mpq
from lpmdp.bellman.loops.sweep import sweep_nominal
from lpmdp.bellman.step import Laws, Step, rounding
from lpmdp.jit import fastest
from lpmdp.model.mdp import MDP
from lpmdp.model.rewards import ChoiceRewards
from lpmdp.threads import in_blocks

#: Tells a sweep that each group is one given row.
SINGLE_ROWS = frozen(np.empty(0, np.int64))


class NominalStep(Step):
    """Q(row) = E[r + αv] under the model's own kernel."""

    has_nature = False

    def __init__(self, model: MDP, exact: bool = False) -> None:
        super().__init__(model, exact)
        self._reward = model.sign * model.rewards.expected(model.kernel, exact)
        self._averaged = 0.0 if isinstance(model.rewards, ChoiceRewards) else model.rewards.size

    def values(self, v: Array, rows: Array, slack: float = 0.0) -> tuple[Array, Any]:
        """See `Step.values`."""
        return self._sweep(v, SINGLE_ROWS, np.array(rows, np.int64))

    def best(self, v: Array, chosen: Array, slack: float = 0.0) -> tuple[Array, Any]:
        """See `Step.best`."""
        return self._sweep(v, self.model.choices.start, chosen)

    def laws(self, rows: Array) -> Laws:
        """See `Step.laws`."""
        kernel = self.model.kernel
        entries, probability = kernel.entries_of(rows), kernel.probabilities(self.exact)
        return Laws(offsets(kernel.lengths[rows]), kernel.successor[entries], probability[entries])

    def _sweep(self, v: Array, group_start: Array, chosen: Array) -> tuple[Array, Any]:
        kernel, exact = self.model.kernel, self.exact
        future, unit = self.future(v)
        noise = mpq(0) if exact else rounding(kernel.widest, magnitude(future) + self._averaged)
        reward = self._reward * unit if exact else self._reward
        laws = kernel.start, kernel.successor, kernel.probabilities(exact)
        best = np.empty(len(chosen), future.dtype)
        work = len(kernel.successor) if len(group_start) else len(chosen) * kernel.widest
        sweep = fastest(sweep_nominal, work, exact=exact)
        in_blocks(
            lambda _, *block: sweep(
                *laws, reward, future, noise, group_start, chosen, best, *block
            ),
            len(chosen),
            0 if exact else work // 4,
        )
        if exact:
            return best / unit, 0
        return best, 2 * noise + 4 * ROUNDOFF * magnitude(best)
