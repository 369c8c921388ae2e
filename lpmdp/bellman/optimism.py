"""The step in which nature helps the agent."""

from typing import Any

import numpy as np

from lpmdp.arithmetic.arrays import Array
from lpmdp.bellman.step import Laws, Step
from lpmdp.model.mdp import MDP


class OptimisticStep(Step):
    """max E[r + αv] = −min E[−r − αv], so `mirror` is the usual step for the opposite sense.

    Every row is solved. A law that is merely in the set now bounds Q from below, and so cannot
    rule an action out.
    """

    def __init__(self, model: MDP, mirror: Step) -> None:
        super().__init__(model, mirror.exact)
        self.mirror = mirror

    def values(self, v: Array, rows: Array, slack: float = 0.0) -> tuple[Array, Any]:
        """See `Step.values`."""
        q, error = self.mirror.values(-v, rows, slack)
        self.backend, self.programs = self.mirror.backend, self.mirror.programs
        return -q, error

    def laws(self, rows: Array) -> Laws:
        """See `Step.laws`."""
        return self.mirror.laws(rows)

    def best(self, v: Array, chosen: Array, slack: float = 0.0) -> tuple[Array, Any]:
        """See `Step.best`. The chosen row attains the maximum: `slack` must not blur ties."""
        choices = self.model.choices
        q, error = self.values(v, np.arange(len(choices)), slack)
        best = np.maximum.reduceat(q, choices.start[:-1])
        tie = 0 if self.exact else 8 * np.spacing(np.abs(best))
        good = np.flatnonzero(q >= (best - tie)[choices.state])
        chosen[:] = good[np.searchsorted(good, choices.start[:-1])]
        return best, error
