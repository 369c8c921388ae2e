"""What every kind of ambiguity set has in common."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, ClassVar, Self

import numpy as np

from lpmdp import limits
from lpmdp.arithmetic.arrays import Array, Numbers, published
from lpmdp.arithmetic.rationals import Rational, fraction, parse, rational, spell
from lpmdp.errors import InputError, located, one_of
from lpmdp.model.choices import Choices
from lpmdp.model.mdp import MDP
from lpmdp.model.rewards import ChoiceRewards, ListedRewards, Rewards


class Ball(ABC):
    """A rule that surrounds each nominal law with a set of laws. It knows no model yet."""

    #: What messages call this kind of set.
    kind: ClassVar[str]

    @abstractmethod
    def around(self, model: MDP) -> "Ambiguity":
        """The sets that this rule gives for `model`, checked against it."""

    def __and__(self, other: "Ball") -> "Ball":
        """The laws that lie in both sets."""
        from lpmdp.ambiguity.convex import Intersection

        return Intersection((self, other)) if isinstance(other, Ball) else NotImplemented

    def __str__(self) -> str:
        def text(value: Any) -> str:
            if isinstance(value, Fraction):
                return spell(value)
            return str(value) if isinstance(value, str | float) else "as given"

        given = [f"{name} {text(value)}" for name, value in vars(self).items() if value is not None]
        return f"{self.kind}: {', '.join(given)}"

    def completed_by(self, other: "Ball | None") -> Self:
        """This ball, with what it leaves out taken from `other`. Kinds do not share a radius."""
        ball = self._filled(other, "radius", "metric") if type(other) is type(self) else self
        return ball.sharing_reach(other)

    def sharing_reach(self, other: "Ball | None") -> Self:
        """This ball, with the `support` and `unlisted_reward` of `other` unless it has its own."""
        if getattr(self, "unlisted_reward", None) is not None:
            return self  # Pricing unlisted transitions is asking to use them.
        return self._filled(other, "support", "unlisted_reward")

    def _filled(self, other: "Ball | None", *names: str) -> Self:
        offered = {name: getattr(other, name, None) for name in names}
        taken = {
            name: value
            for name, value in offered.items()
            if value is not None and getattr(self, name, False) is None
        }
        return replace(self, **taken) if taken else self  # type: ignore[type-var]


@dataclass(frozen=True, eq=False)
class Reach:
    """Where nature may move mass, and what the agent earns there."""

    rewards: Rewards
    listed_only: bool
    #: The choice in words, since every printed result states it.
    description: str

    @classmethod
    def of(cls, model: MDP, support: str | None, unlisted_reward: Any, moves: bool) -> "Reach":
        """Settle the rewards of unlisted transitions. `moves` says whether nature can move."""
        rewards, word = model.rewards, "reward" if model.sense == "max" else "cost"
        known = f"the model gives the {word} of every destination"
        if isinstance(rewards, ChoiceRewards) and unlisted_reward is not None:
            # Such rewards extend to every destination by themselves, but a stated rule comes first.
            rewards = ListedRewards(rewards.values[model.kernel.row], model.kernel)
        if isinstance(rewards, ListedRewards) and unlisted_reward is not None:
            rewards = rewards.completed(unlisted_reward, model.sign)
            rules = {
                "worst": f"the worst listed {word}",
                "destination": f"their destination's {word}",
            }
            rule = rules.get(unlisted_reward) or f"{word} {spell(unlisted_reward)}"
            known = f"unlisted transitions have {rule}"
        if support == "listed" or not (moves or rewards.is_complete):
            return cls(rewards, True, "Nature stays on the listed transitions.")
        if not rewards.is_complete:
            raise InputError(
                f"the {word}s depend on the next state but are given only for listed transitions, "
                "and nature moves mass to others. Add --support listed to keep nature on them, or "
                "--unlisted-reward VALUE|destination|worst (in Python, support= or "
                "unlisted_reward=)."
            )
        return cls(rewards, False, f"Nature may move mass to any state; {known}.")

    def destinations(self, model: MDP, row: int) -> Array:
        """The states that nature may use in `row`, in ascending order."""
        if self.listed_only or not model.choices.is_live[row]:
            return model.kernel.successor[model.kernel.entries(row)]
        return np.arange(len(model.states))


@dataclass(frozen=True, eq=False)
class Ambiguity(ABC):
    """One set of laws for each row of a model."""

    model: MDP
    reach: Reach

    #: Why rational arithmetic cannot solve these sets, or None if it can.
    not_exact: ClassVar[str | None] = None
    #: Whether a compiled step exists. Only then are error bounds proved.
    has_kernel: ClassVar[bool] = True

    @abstractmethod
    def summary(self) -> str:
        """The kind and size of the sets, in one line."""

    @abstractmethod
    def constraints(self, law: Any, row: int) -> list[Any]:
        """The set of `row` in cvxpy. `law` is a probability vector on `destinations(row)`."""

    def destinations(self, row: int) -> Array:
        """The states that the laws of `row` may give mass to, in ascending order."""
        return self.reach.destinations(self.model, row)

    def program_sizes(self) -> Array:
        """The variables in each row's cvxpy program. A tiny one takes as long as 1,000 do."""
        lengths = self.model.kernel.lengths
        return np.maximum(
            lengths, 1000 if self.reach.listed_only else max(len(self.model.states), 1000)
        )

    def centre(self, row: int) -> tuple[Array, Array]:
        """The states that the nominal law of `row` gives mass to, and those masses."""
        kernel = self.model.kernel
        p = kernel.probabilities()[kernel.entries(row)]
        return kernel.successor[kernel.entries(row)][p > 0], p[p > 0]

    def description(self) -> str:
        """Everything that a reader needs to know which sets were meant."""
        return f"{self.summary()}.\n{self.reach.description}"


def radii_text(radii: Numbers, choices: Choices) -> str:
    """For example `radius 0.5` or `radii 0 to 1/3`."""
    live = radii.defining[choices.is_live]
    ends: list[Rational] = [rational(live.min()), rational(live.max())] if len(live) else [0, 0]
    least, most = map(spell, ends)
    return f"radius {least}" if least == most else f"radii {least} to {most}"


def read_radius(radius: Any) -> Any:
    """One Fraction, a private copy of a table of radii, or a function of (state, action)."""
    if radius is None or callable(radius):
        return radius
    if isinstance(radius, Mapping):
        return {pair: _one_radius(size) for pair, size in radius.items()}
    if isinstance(radius, np.ndarray | list | tuple) and np.ndim(np.array(radius, object)):
        return published(Numbers.read(radius, "the radii").defining)
    return _one_radius(radius[()] if isinstance(radius, np.ndarray) else radius)


def _one_radius(radius: Any) -> Any:
    size = rational(radius, "the radius")
    if not 0 <= size <= limits.MAGNITUDE:
        raise InputError(
            f"the radius is {spell(size)}. Use a number from 0 to {limits.MAGNITUDE:g}."
        )
    return fraction(size)


def radii_by_row(radius: Any, choices: Choices) -> Numbers:
    """The radius of each row, from what `read_radius` returned. Terminal rows get 0."""
    live = choices.is_live
    if radius is None:
        raise InputError("the ball has no radius. Add --radius (in Python, radius=).")
    if isinstance(radius, np.ndarray):
        shape = len(choices.states), len(choices.actions)
        if radius.shape != shape:
            raise InputError(
                f"the radii have shape {radius.shape}. They need shape (S, A) = {shape}."
            )
        radii = Numbers.read(radius.ravel(), "the radii").gathered(
            np.where(live, choices.pairs, -1), 0
        )
        for row in np.flatnonzero(~((radii.defining >= 0) & (radii.floats <= limits.MAGNITUDE)))[
            :1
        ]:
            with located(choices.describe(row)):
                _one_radius(radii.defining[row])
        return radii
    if isinstance(radius, Mapping):
        if not all(isinstance(pair, tuple) and len(pair) == 2 for pair in radius):
            raise InputError("the keys of the radii must be (state, action) pairs.")
        given = {choices.row(*pair): size for pair, size in radius.items()}
        for row in np.flatnonzero(live):
            if row not in given:
                raise InputError(f"{choices.describe(row)} has no radius. Give one for every pair.")
        return Numbers.read(
            [given[row] if live[row] else 0 for row in range(len(live))], "the radii"
        )
    if callable(radius):
        sizes = [0] * len(live)
        for row in np.flatnonzero(live):
            state, action = choices.states[choices.state[row]], choices.actions[choices.action[row]]
            with located(choices.describe(row)):
                sizes[row] = _one_radius(radius(state, action))
        return Numbers.read(sizes, "the radii")
    both = np.array([0.0, float(radius)])
    if rational(both[1]) != radius:
        return Numbers.read([0, radius], "the radius")[live.view(np.int8)]
    return Numbers(both)[live.view(np.int8)]


def read_support(support: Any) -> str | None:
    """`all`, `listed`, or None if the choice is left to the model."""
    return None if support is None else one_of(support, ("all", "listed"), "support")


def read_unlisted_reward(rule: Any) -> Any:
    """A Fraction, `destination`, `worst`, or None if there is no rule."""
    if rule is None:
        return None
    if isinstance(rule, str) and parse(rule) is None:
        return one_of(rule, ("destination", "worst"), "rule (or number) for unlisted rewards")
    value = rational(rule, "the unlisted reward")
    if abs(value) > limits.MAGNITUDE:
        raise InputError(f"the unlisted reward is beyond {limits.MAGNITUDE:g}. Use a smaller one.")
    return fraction(value)
