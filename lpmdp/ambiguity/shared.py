"""One budget for a state: {(P_a) : Σ_a W_q(P_a, P̂(x, a))^q ≤ ε^q}.

These sets are s-rectangular (Wiesemann, Kuhn and Rustem 2013). Nature knows the agent's policy, but
divides her budget before she sees which action is drawn, so it can pay him to randomise.
"""

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np

from lpmdp.ambiguity.sets import NO_PAIR_ALONE, AmbiguitySets, Candidate, Membership, worst_answer
from lpmdp.arithmetic.arrays import Array, Numbers, first_true
from lpmdp.errors import InputError

if TYPE_CHECKING:
    from lpmdp.ambiguity.wasserstein import WassersteinBalls


@dataclass(frozen=True, eq=False)
class SharedBalls(AmbiguitySets):
    """The actions of each state share one budget. Any one of them could have all of `balls`."""

    balls: "WassersteinBalls"

    is_shared = True
    not_exact = None
    compiled_step = "shared budget"
    program_noun = "linear program"
    contains_centre = True

    @classmethod
    def of(cls, balls: "WassersteinBalls") -> "SharedBalls":
        """From the balls for each pair, which must have one radius in each state."""
        choices, radii = balls.model.choices, balls.radii.as_given
        if (row := first_true(radii != radii[choices.start[choices.state]])) is not None:
            raise InputError(
                f"{choices.describe(row)}: its radius differs from that of the state's first "
                "action, but they share one budget. Give all actions of a state the same radius."
            )
        return cls(balls.model, balls.support, balls)

    def summary(self) -> str:
        """See `AmbiguitySets.summary`."""
        return f"{self.balls.summary()}.\nThe actions of each state share that one budget"

    def constraints(self, law: Any, row: int) -> list[Any]:
        """There are none for a row alone. The state's program is in `bellman/shared_lp.py`."""
        raise InputError(NO_PAIR_ALONE)

    def enclosing_ball(self) -> "WassersteinBalls":
        """No action gets more than the whole budget."""
        return self.balls

    def contains(self, candidate: Candidate) -> Membership:
        """See `AmbiguitySets.contains`. The row at fault is the first of its state."""
        holds, row = self.balls.contains(candidate)
        if holds is False or candidate.kernel is self.model.kernel:
            return holds, row
        choices = self.model.choices
        return worst_answer(
            (candidate.is_within(self.balls, *choices.rows_of(state)), int(choices.start[state]))
            for state in np.flatnonzero(~choices.is_terminal).tolist()
        )

    def resized(self, radius: Fraction) -> "SharedBalls":
        """See `AmbiguitySets.resized`."""
        return replace(self, balls=self.balls.resized(radius))

    def inputs(self) -> dict[str, Numbers | None]:
        """See `AmbiguitySets.inputs`."""
        return self.balls.inputs()

    def program_sizes(self) -> Array:
        """What each row adds to its state's program."""
        return self.balls.program_sizes()
