"""The total-variation ball {P : ½ ‖P − P̂(x, a)‖₁ ≤ ε}."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from lpmdp.ambiguity.ball import Ball
from lpmdp.ambiguity.radii import radii_by_row, radii_text
from lpmdp.ambiguity.sets import AmbiguitySets, Support
from lpmdp.ambiguity.shared import SharedBalls
from lpmdp.ambiguity.wasserstein import WassersteinBalls
from lpmdp.arithmetic.arrays import Numbers
from lpmdp.arithmetic.rationals import mpq
from lpmdp.model.geometry import Discrete
from lpmdp.model.mdp import MDP


@dataclass(frozen=True, eq=False)
class TotalVariation(Ball):
    """The laws that differ from the nominal one by moving at most `radius` of the mass.

    The radius is half the L1 distance, so 1 allows every law. The arguments are those of
    `Wasserstein`, of which this is the case of order 1 under the discrete metric.
    """

    kind = "total variation"

    radius: Any = None
    _: KW_ONLY
    support: str | None = None
    unlisted_reward: Any = None
    on: str | None = None
    shared: bool | None = None

    def around(self, model: MDP) -> Any:
        """`VariationBalls` or `SharedBalls`. See `Ball.around`."""
        model.require_law()
        ball, model = self.placed(model)
        radii = radii_by_row(ball.radius, model.choices)
        support = Support.of(model, ball.support, ball.unlisted_reward, bool(radii.as_given.any()))
        balls = VariationBalls.of(model, support, radii)
        return SharedBalls.of(balls) if ball.shared else balls


class VariationBalls(WassersteinBalls):
    """A total-variation ball around each law of a model."""

    compiled_step = "total variation"

    @classmethod
    def enclosing(cls, sets: AmbiguitySets, radius: Any) -> "VariationBalls":
        """Balls of one radius, for the same model and rewards as `sets`.

        A float radius is raised to a decimal of about six digits, above its rounding errors.
        """
        if isinstance(radius, float):
            unit = mpq(10) ** int(np.floor(np.log10(max(radius, 1e-150))) - 5)
            radius = (mpq(max(radius, 1e-150) * (1 + 1e-9)) // unit + 1) * unit
        radii = Numbers.read([mpq(0), min(mpq(radius), mpq(1))], "the radius")
        return cls.of(sets.model, sets.support, radii[sets.model.choices.is_live.view(np.int8)])

    @classmethod
    def of(cls, model: MDP, support: Support, radii: Numbers) -> "VariationBalls":
        """The balls with one radius for each row."""
        return cls(model, support, Discrete("discrete", len(model.kernel.outcomes)), radii, mpq(1))

    def summary(self) -> str:
        """See `AmbiguitySets.summary`."""
        size = radii_text(self.radii, self.model.choices)
        return f"Total-variation ball: {size} (half the L1 distance; the discrete metric)"

    def constraints(self, law: Any, row: int) -> list[Any]:
        """See `AmbiguitySets.constraints`."""
        import cvxpy as cp

        nominal = self.model.kernel.mass_at(row, self.destinations(row))
        return [cp.norm1(law - nominal) <= 2 * self.radii.floats[row]]


def measuring_balls(sets: AmbiguitySets) -> WassersteinBalls:
    """The balls whose metric and radius the theorem's constants take: at worst, all laws."""
    return sets.enclosing_ball() or VariationBalls.enclosing(sets, 1)
