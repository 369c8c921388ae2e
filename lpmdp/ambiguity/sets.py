"""What solvers may ask of nature's sets in one model, whatever their kind."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import pairwise
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self

import numpy as np

from lpmdp.ambiguity.radii import radii_by_row
from lpmdp.arithmetic.arrays import Array, Numbers, offsets
from lpmdp.arithmetic.rationals import format_exact
from lpmdp.errors import InputError
from lpmdp.model.kernel import Kernel
from lpmdp.model.mdp import MDP
from lpmdp.model.rewards import Rewards

if TYPE_CHECKING:
    from lpmdp.ambiguity.intervals import IntervalSets
    from lpmdp.ambiguity.wasserstein import WassersteinBalls

#: Whether each law of a kernel is in its set (None if too close to call), and the row at fault.
Membership = tuple[bool | None, int]

NO_PAIR_ALONE = (
    "this needs a set for each (state, action), but here the actions of a state share one. Leave "
    "out --shared (shared=True)."
)


@dataclass(frozen=True, eq=False)
class Support:
    """Where nature may move mass, and what the agent earns there."""

    rewards: Rewards
    listed_only: bool
    #: The choice in words, since every printed result states it.
    description: str

    @classmethod
    def of(cls, model: MDP, support: str | None, unlisted_reward: Any, moves: bool) -> "Support":
        """Settle the rewards of unlisted transitions. `moves` says whether nature can move."""
        rewards, known = completed_rewards(model, unlisted_reward)
        if noise := model.listing.noise:
            words = f"The ball is on the noise, whose outcomes are {noise.outcomes}."
            return cls(rewards, True, words)
        if support == "listed" or not (moves or rewards.is_complete):
            return cls(rewards, True, "Nature stays on the listed transitions.")
        if not rewards.is_complete:
            raise InputError(
                f"the {model.reward_word}s depend on the next state but are given only for "
                "listed transitions, and nature moves mass to others. Add --support listed to keep "
                "nature on them, or --unlisted-reward VALUE|destination|worst (in Python, support= "
                "or unlisted_reward=)."
            )
        return cls(rewards, False, f"Nature may move mass to any state; {known}.")

    def destinations(self, model: MDP, row: int) -> Array:
        """The outcomes that nature may use in `row`, in ascending order."""
        if self.listed_only or not model.choices.is_live[row]:
            return model.listing.outcome[model.listing.entries(row)]
        return np.arange(len(model.states))


class Candidate(Protocol):
    """A kernel that may lie in some sets, with the tests of it that need a solver."""

    kernel: Kernel

    def meets_constraints(self, sets: "AmbiguitySets", row: int) -> bool | None:
        """Whether the law of `row` meets the set's cvxpy constraints."""

    def is_within(self, balls: "WassersteinBalls", *rows: int) -> bool | None:
        """Whether the budget ε^q of one row pays for moving the nominal laws of all to these."""


@dataclass(frozen=True, eq=False)
class AmbiguitySets(ABC):
    """One set of laws for each row of a model.

    A new kind needs only `summary` and `constraints`. Everything else has a safe default.
    """

    model: MDP
    support: Support

    #: Why rational arithmetic cannot solve these sets, or None if it can.
    not_exact: ClassVar[str | None] = "this kind of set is solved only by a floating-point solver"
    #: The key of its step in `bellman.backends.COMPILED_STEPS`, if it has one.
    compiled_step: ClassVar[str | None] = None
    #: Whether the sets jump as the radius passes a distance, so that its last digit matters.
    jumps_at_distances: ClassVar[bool] = False
    #: What cvxpy solves for one row.
    program_noun: ClassVar[str] = "convex program"
    #: Whether each set is sure to contain its nominal law.
    contains_centre: ClassVar[bool] = False
    #: Whether the actions of a state share one set, so that a row has no step of its own.
    is_shared: ClassVar[bool] = False

    @abstractmethod
    def summary(self) -> str:
        """The kind and size of the sets, in one line."""

    @abstractmethod
    def constraints(self, law: Any, row: int) -> list[Any]:
        """The set of `row` in cvxpy. `law` is a probability vector on `destinations(row)`.

        For a shared set `row` is the first of its state, and `law` is the `joint_law`.
        """

    @property
    def has_compiled_step(self) -> bool:
        """Whether a compiled step exists. Only then are error bounds proved."""
        return self.compiled_step is not None

    @property
    def wasserstein(self) -> "WassersteinBalls | None":
        """These very sets as Wasserstein balls of finite order, for what needs their costs."""
        return None

    @property
    def intervals(self) -> "IntervalSets | None":
        """These very sets as bounds on each probability, for what needs the bounds."""
        return None

    def enclosing_ball(self) -> "WassersteinBalls | None":
        """Wasserstein balls around the nominal laws that contain these sets, if any are known.

        If the sets hold the true kernel, their robust value lies between that of the balls and the
        true one. So the theorem's bound for the balls is also one for the sets.
        """
        return self.wasserstein

    def contains(self, candidate: Candidate) -> Membership:
        """Whether each law of a kernel lies in its set."""
        nominal, doubtful = self.model.kernel if self.contains_centre else None, []
        if candidate.kernel is nominal:
            return True, 0
        for row in np.flatnonzero(self.model.choices.is_live).tolist():
            law = candidate.kernel.exact_law(row)
            if not law.keys() <= set(self.destinations(row).tolist()):
                return False, row
            if nominal is not None and law == nominal.exact_law(row):
                continue
            holds = self._contains_law(candidate, row)
            if holds is False:
                return False, row
            if holds is None:
                doubtful.append(row)
        return (None, doubtful[0]) if doubtful else (True, 0)

    def _contains_law(self, candidate: Candidate, row: int) -> bool | None:
        """The test of one law, whose mass is on `destinations(row)`."""
        return candidate.meets_constraints(self, row)

    def resized(self, radius: Fraction) -> Self:
        """The same sets with one radius for all rows. By default that is their field `radii`."""
        if not hasattr(self, "radii"):
            raise InputError("this kind of set has no radii to vary. Solve at each size in turn.")
        return replace(self, radii=radii_by_row(radius, self.model.choices))  # type: ignore[call-arg]

    def as_part(self, owners: dict[int, int]) -> Self:
        """These sets in an intersection, whose parts record their cvxpy variables in `owners`."""
        return self

    def settle(self) -> None:  # noqa: B027 (most sets have nothing left to ask)
        """Call the user's function for every row now: its data may change after the solve."""

    def destinations(self, row: int) -> Array:
        """The outcomes that the laws of `row` may give mass to, in ascending order."""
        return self.support.destinations(self.model, row)

    def tied_rows(self, row: int) -> range:
        """The rows that have one set together with `row`."""
        choices = self.model.choices
        return choices.rows_of(choices.state[row]) if self.is_shared else range(row, row + 1)

    def place(self, row: int) -> str:
        """The pair or the state that the set of `row` belongs to, for messages."""
        choices = self.model.choices
        state = f"state {choices.states.text(choices.state[row])}"
        return state if self.is_shared else choices.describe(row)

    def program_sizes(self) -> Array:
        """The variables in each row's cvxpy program. A tiny one takes as long as 1,000 do."""
        return np.maximum(self._variable_counts(), 1000)

    def _variable_counts(self) -> Array:
        lengths = self.model.listing.lengths
        return (
            lengths if self.support.listed_only else np.full_like(lengths, len(self.model.states))
        )

    def centre(self, row: int) -> tuple[Array, Array]:
        """The outcomes that the nominal law of `row` gives mass to, and those masses."""
        kernel = self.model.kernel
        p = kernel.probabilities()[kernel.entries(row)]
        return kernel.outcome[kernel.entries(row)][p > 0], p[p > 0]

    def inputs(self) -> dict[str, Numbers | None]:
        """The arrays of the user's numbers that make these sets, by what messages call them."""
        return {}

    def description(self) -> str:
        """Everything that a reader needs to know which sets were meant."""
        return f"{self.summary()}.\n{self.support.description}"


def worst_answer(answers: Iterable[Membership]) -> Membership:
    """The first `False`, or else the first `None`, or else `True`."""
    return min(answers, key=lambda answer: (False, None, True).index(answer[0]), default=(True, 0))


def joint_law(sets: AmbiguitySets, rows: range) -> tuple[Any, list[Any]]:
    """A cvxpy law of (row, outcome) in which `rows` are equally likely, and each row's own law."""
    import cvxpy as cp

    start = offsets(np.array([len(sets.destinations(row)) for row in rows]))
    law = cp.Variable(start[-1], nonneg=True, name="law")
    return law, [law] if len(rows) == 1 else [len(rows) * law[a:b] for a, b in pairwise(start)]


def widened(law: Any, some: Array, more: Array) -> Any:
    """A law on the states `some`, as one on the states `more`, which include them."""
    from scipy.sparse import csr_array

    if len(some) == len(more):
        return law
    places = np.searchsorted(more, some), np.arange(len(some))
    return csr_array((np.ones(len(some)), places), shape=(len(more), len(some))) @ law


def completed_rewards(model: MDP, rule: Any) -> tuple[Rewards, str]:
    """The rewards under a rule for unlisted transitions (or None), and that rule in words."""
    rewards, word = model.rewards, model.reward_word
    if rule is not None and model.listing.noise:
        raise InputError(
            f"a ball on the noise needs no unlisted {word}, since every outcome has its own. Leave "
            'it out, or add --on state (in Python, on="state").'
        )
    if rewards.is_table or rule is None:
        return rewards, f"the model gives the {word} of every destination"
    named = {"worst": f"the worst listed {word}", "destination": f"their destination's {word}"}
    price = named.get(rule) or f"{word} {format_exact(rule)}"
    return rewards.completed(rule, model.sign, model.listing), f"unlisted transitions have {price}"
