"""The Wasserstein ball {P : W_q(P, P̂(x, a)) ≤ ε}."""

from dataclasses import KW_ONLY, dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from lpmdp import limits
from lpmdp.ambiguity.ball import (
    Ambiguity,
    Ball,
    Reach,
    radii_by_row,
    read_radius,
    read_support,
    read_unlisted_reward,
)
from lpmdp.arithmetic.arrays import Array, Numbers
from lpmdp.arithmetic.rationals import Rational, fraction, rational, spell
from lpmdp.errors import InputError, one_of
from lpmdp.model.geometry import Geometry
from lpmdp.model.mdp import MDP
from lpmdp.model.metrics import NAMES, ground_metric


@dataclass(frozen=True, eq=False)
class Wasserstein(Ball):
    """The laws within Wasserstein distance `radius` of the nominal one.

    Args:
        radius: ε ≥ 0. One number, or one for each pair: an (S, A) array, a mapping from
            (state, action), or a function of the two.
        order: q ≥ 1. Moving mass m over a distance d costs m·d^q, and nature may spend ε^q.
        metric: `euclidean` (the default for coordinates), `manhattan`, `index`, `discrete`,
            `graph`, a networkx graph on the states, a matrix, or a function of two states.
        support: `listed` keeps nature on the listed transitions; `all` is the default.
        unlisted_reward: A number, `destination` or `worst`, for models that give rewards only
            on their listed transitions.

    What is None is taken from the model's own ball, if it has one.
    """

    radius: Any = None
    order: Any = 1
    _: KW_ONLY
    metric: Any = None
    support: str | None = None
    unlisted_reward: Any = None

    def __post_init__(self) -> None:
        order = rational(self.order, "the order")
        if not 1 <= order <= limits.ORDER:
            raise InputError(f"the order is {spell(order)}. Use a number from 1 to {limits.ORDER}.")
        named = isinstance(self.metric, str)
        vars(self).update(
            radius=read_radius(self.radius),
            order=fraction(order),
            metric=one_of(self.metric, NAMES, "metric") if named else self.metric,
            support=read_support(self.support),
            unlisted_reward=read_unlisted_reward(self.unlisted_reward),
        )

    def around(self, model: MDP) -> "WassersteinBalls":
        """See `Ball.around`."""
        ball = self._completed(model.ball)
        radii = radii_by_row(ball.radius, model.choices)
        geometry = ground_metric(ball.metric, model.kernel)
        reach = Reach.of(model, ball.support, ball.unlisted_reward, bool(radii.defining.any()))
        return WassersteinBalls(model, reach, geometry, radii, rational(ball.order))

    def __str__(self) -> str:
        def text(value: Any) -> str:
            if isinstance(value, str | Fraction):
                return value if isinstance(value, str) else spell(value)
            return "as given"

        given = {name: value for name, value in vars(self).items() if value is not None}
        return "Wasserstein: " + ", ".join(f"{name} {text(value)}" for name, value in given.items())

    def _completed(self, own: Ball | None) -> "Wasserstein":
        if not isinstance(own, Wasserstein):
            return self
        names = ["radius", "metric", "unlisted_reward"]
        if self.unlisted_reward is None:  # Pricing unlisted transitions is asking to use them.
            names.append("support")
        return replace(self, **{n: getattr(own, n) for n in names if getattr(self, n) is None})


@dataclass(frozen=True, eq=False)
class WassersteinBalls(Ambiguity):
    """A Wasserstein ball around each law of a model."""

    geometry: Geometry
    radii: Numbers
    order: Rational

    @cached_property
    def radius(self) -> Rational:
        """The largest radius."""
        return rational(self.radii.defining.max())

    def program_sizes(self) -> Array:
        """The variables in each row's linear program. A tiny one takes as long as 1,000 do."""
        sources = self.model.kernel.lengths
        destinations = sources if self.reach.listed_only else len(self.model.states)
        return np.maximum(sources * destinations, 1000)

    def summary(self) -> str:
        """See `Ambiguity.summary`."""
        live = self.radii.defining[self.model.choices.is_live]
        least = rational(live.min()) if len(live) else self.radius
        size = f"radius {spell(least)}"
        if least != self.radius:
            size = f"radii {spell(least)} to {spell(self.radius)}"
        return f"Wasserstein ball: {size}, order {spell(self.order)}, {self.geometry.name} metric"
