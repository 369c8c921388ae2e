"""A `Ball` is the rule that users write down. Around a model it gives `AmbiguitySets`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import reduce
from typing import Any, ClassVar, Self

from lpmdp import limits
from lpmdp.ambiguity.intersection import Intersections
from lpmdp.ambiguity.radii import read_radius
from lpmdp.ambiguity.sets import AmbiguitySets
from lpmdp.arithmetic.rationals import format_exact, fraction, parse
from lpmdp.arithmetic.reading import meant
from lpmdp.errors import InputError, one_of
from lpmdp.model.mdp import MDP
from lpmdp.model.noise import on_states
from lpmdp.routing import RoutedConstructor


class Ball(RoutedConstructor, ABC):
    """A rule that surrounds each nominal law with a set of laws. It knows no model yet."""

    #: What messages call this kind of set.
    kind: ClassVar[str]
    #: Whether a model that has this ball is solved under it unasked.
    is_default: ClassVar[bool] = False

    def __post_init__(self) -> None:
        """Check and normalise the fields that several kinds of ball have."""
        fields = vars(self)
        if fields.get("radius") is not None:
            fields["radius"] = read_radius(fields["radius"])
        if fields.get("support") is not None:
            fields["support"] = one_of(fields["support"], ("all", "listed"), "support")
        if fields.get("on") is not None:
            fields["on"] = one_of(fields["on"], ("noise", "state"), "choice of what the ball is on")
        if not isinstance(fields.get("shared"), bool | None):
            raise InputError(
                f"`shared` is {fields['shared']!r}. Use a truth value, without quotes."
            )
        if fields.get("unlisted_reward") is not None:
            fields["unlisted_reward"] = _read_unlisted_reward(fields["unlisted_reward"])

    @abstractmethod
    def around(self, model: MDP) -> AmbiguitySets:
        """The sets that this rule gives for `model`, checked against it."""

    def placed(self, model: MDP) -> tuple[Self, MDP]:
        """This ball completed by the model's own, and the model on whose outcomes it acts."""
        ball = self.completed_by(model.ball)
        on = getattr(ball, "on", None)
        if on == "noise" and not model.listing.noise:
            raise InputError(
                "the ball is on the noise, but this model has none. Build the model with "
                "`MDP.from_dynamics`, or leave out --on (on=)."
            )
        return ball, on_states(model) if on == "state" else model

    def __and__(self, other: "Ball") -> "Ball":
        """The laws that lie in both sets."""
        return Intersection((self, other)) if isinstance(other, Ball) else NotImplemented

    def __str__(self) -> str:
        def text(value: Any) -> str:
            if isinstance(value, Fraction):
                return format_exact(value)
            return str(value) if isinstance(value, str | float | bool) else "as given"

        given = [f"{name} {text(value)}" for name, value in vars(self).items() if value is not None]
        return f"{self.kind}: {', '.join(given)}"

    def completed_by(self, other: "Ball | None") -> Self:
        """This ball, with what it leaves out taken from `other`. Kinds do not share a radius."""
        if getattr(self, "on", None) == "noise" and getattr(other, "on", None) == "state":
            return self  # The other's radius and metric are between states, not outcomes.
        names = ("radius", "metric", "shared") if type(other) is type(self) else ()
        ball = self._filled(other, *names)
        return ball.sharing_support(other)

    def sharing_support(self, other: "Ball | None") -> Self:
        """This ball, with the `on`, `support` and `unlisted_reward` of `other` or its own."""
        if getattr(self, "unlisted_reward", None) is not None:
            return self._filled(other, "on")  # Pricing unlisted transitions is asking to use them.
        return self._filled(other, "on", "support", "unlisted_reward")

    def _filled(self, other: "Ball | None", *names: str) -> Self:
        offered = {name: getattr(other, name, None) for name in names}
        taken = {
            name: value
            for name, value in offered.items()
            if value is not None and getattr(self, name, False) is None
        }
        return replace(self, **taken) if taken else self  # type: ignore[type-var]


@dataclass(frozen=True, eq=False)
class Intersection(Ball):
    """What `&` makes. An `on`, `support` or `unlisted_reward` given for one part holds for all."""

    kind = "intersection"

    parts: tuple[Ball, ...]

    def __post_init__(self) -> None:
        nested = (part.parts if isinstance(part, Intersection) else (part,) for part in self.parts)
        vars(self).update(parts=tuple(ball for part in nested for ball in part))
        if len({getattr(part, "unlisted_reward", None) for part in self.parts} - {None}) > 1:
            raise InputError("the sets give different unlisted rewards. Give the rule only once.")
        if len({getattr(part, "on", None) for part in self.parts} - {None}) > 1:
            raise InputError("one set is on the noise and another on the state. Give `on` once.")

    def __str__(self) -> str:
        return " & ".join(map(str, self.parts))

    def around(self, model: MDP) -> Intersections:
        """See `Ball.around`."""
        sets = tuple(
            reduce(lambda ball, other: ball.sharing_support(other), self.parts, part).around(model)
            for part in self.parts
        )
        return Intersections.of(model, sets)


def _read_unlisted_reward(rule: Any) -> Any:
    """A Fraction, `destination` or `worst`."""
    if isinstance(rule, str) and parse(rule) is None:
        return one_of(rule, ("destination", "worst"), "rule (or number) for unlisted rewards")
    value = meant(rule, "the unlisted reward")
    if abs(value) > limits.MAGNITUDE:
        raise InputError(f"the unlisted reward is beyond {limits.MAGNITUDE:g}. Use a smaller one.")
    return fraction(value)
