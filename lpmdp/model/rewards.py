"""The three forms in which r(x, a, y) is stored. Costs are stored as they are, not negated."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any, ClassVar, cast

import numpy as np

from lpmdp import limits
from lpmdp.arithmetic.arrays import Array, Numbers, frozen
from lpmdp.arithmetic.rationals import Rational
from lpmdp.errors import InputError
from lpmdp.model.kernel import Kernel, Listing


@dataclass(frozen=True, eq=False)
class Rewards(ABC):
    """r(x, a, y), where `row` stands for (x, a). Callers ask it, and never test its type.

    y is an outcome of the model's listing: with a noise it is w, and not the next state.
    """

    #: Whether the reward varies with y. If not, `values` has one entry for each row.
    depends_on_next_state: ClassVar[bool] = True
    #: Whether `values` has one entry for each row and next state.
    is_table: ClassVar[bool] = False

    values: Numbers
    #: The transitions that `values` runs parallel to, if it has one entry for each of them.
    listing: Listing | None = None
    #: The reward for entering each state by a transition outside `listing`, if that is known.
    elsewhere: Numbers | None = None
    #: The transitions of the model that holds these rewards, by which users read them back.
    owner: Listing | None = None

    @abstractmethod
    def at(self, row: Array, successor: Array, exact: bool = False) -> Array:
        """The rewards of the given transitions. The two index arrays broadcast."""

    @abstractmethod
    def describe(self, position: int, kernel: Listing) -> str:
        """The transition that a flat position in `values` belongs to."""

    @property
    def is_complete(self) -> bool:
        """Whether r is known for every destination, as nature's moves require."""
        return self.listing is None or self.elsewhere is not None

    @cached_property
    def max_abs(self) -> float:
        """The largest |r|."""
        return max(abs(float(end)) for part in self._parts for end in part.extremes)

    @property
    def _parts(self) -> list[Numbers]:
        return [self.values] if self.elsewhere is None else [self.values, self.elsewhere]

    def numbers_at(self, row: Array, successor: Array) -> Numbers:
        """`at` in both arithmetics, for rows that are not terminal. Decimals stay floats."""
        are_decimals = all(part.are_decimals for part in self._parts)
        exact = None if are_decimals else frozen(self.at(row, successor, exact=True))
        return Numbers(frozen(self.at(row, successor)), exact)

    def is_known(self, row: Array, successor: Array) -> Array:
        """Whether each of the given transitions has a reward."""
        if self.listing is None or self.is_complete:
            return np.ones(len(row), bool)
        return self.listing.find(row, successor) >= 0

    def relisted(self, listing: Listing, kept: Array | slice = slice(None)) -> "Rewards":
        """The same rewards for a `listing` whose entries are those `kept` of the present one."""
        if self.listing is None:
            return self
        return replace(self, values=self.values[kept], listing=listing)

    def completed(self, rule: str | Rational, sign: int, kernel: Listing) -> "Rewards":
        """Give the transitions that `kernel` does not list a reward, unless a table has it.

        `rule` is a number; or `worst`, the worst reward listed anywhere; or `destination`, the
        worst one listed for entering the same state (for a state never entered, `worst`).
        """
        return self

    def expected(self, kernel: Kernel, exact: bool = False) -> Array:
        """The mean reward of each row under `kernel`."""
        return kernel.row_sums(self.along(kernel, exact) * kernel.probabilities(exact))

    def along(self, kernel: Listing, exact: bool = False) -> Array:
        """The reward of each entry of `kernel`."""
        self._require_outcomes_of(kernel)
        return self.at(kernel.row, kernel.outcome, exact)

    def _require_outcomes_of(self, kernel: Listing) -> None:
        ours, theirs = (each and each.noise and each.outcomes for each in (self.listing, kernel))
        if self.depends_on_next_state and ours != theirs:
            names = (
                f"the outcomes {each}" if each else "the next state" for each in (ours, theirs)
            )
            raise InputError(
                "the rewards go by {}, but the kernel by {}. Use a kernel of the same kind, from "
                "a model with the same outcomes.".format(*names)
            )

    def toarray(self) -> Array:
        """Floats of shape (S, A), or with a last axis for the next state if it matters.

        They are 0 in terminal states and for pairs that are not allowed, and NaN where not known.
        With a noise they are the means over it, since an axis of outcomes could pass for one of
        states. `to_frame` has the reward of each outcome.
        """
        listing = cast(Kernel, self.owner)
        if listing.noise:
            means = np.where(listing.choices.is_live, self.expected(listing), 0)
            return frozen(listing.choices.grid(means, 0))
        choices, width = listing.choices, len(listing.outcomes) if self.depends_on_next_state else 1
        shape = len(choices.states), len(choices.actions), width
        limits.require(prod(shape), limits.DENSE_ENTRIES, "dense entries", "Use `to_frame()`.")
        live = np.flatnonzero(choices.is_live)
        row, outcome = np.repeat(live, width), np.tile(np.arange(width), len(live))
        known, earned = self.is_known(row, outcome), np.full(len(row), np.nan)
        earned[known] = self.at(row[known], outcome[known])
        dense = np.zeros(shape)
        dense[choices.state[row], choices.action[row], outcome] = earned
        return frozen(dense if self.depends_on_next_state else dense[..., 0])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.toarray(), dtype=dtype)

    def __getitem__(self, index: Any) -> Any:
        """Index by position, as in the dense array."""
        return self._dense[index]

    @cached_property
    def _dense(self) -> Array:
        return self.toarray()

    def to_frame(self) -> Any:
        """A pandas DataFrame with the `reward` of each pair or, if it matters, of each transition.

        Costs have that heading too. Terminal states are left out.
        """
        listing = cast(Listing, self.owner)
        frame = listing.frame(reward=self.along(listing))
        if self.depends_on_next_state:
            return frame
        pairs = frame[["state", "action", "reward"]]
        return pairs.drop_duplicates(["state", "action"], ignore_index=True)

    def validate(self, kernel: Listing) -> None:
        """Raise unless every reward is finite and of a size that floats can work with."""
        self._require_outcomes_of(kernel)
        if not self.max_abs <= limits.MAGNITUDE:
            flat = self.values.floats.ravel()
            position = int(np.argmin(np.abs(flat) <= limits.MAGNITUDE))
            raise InputError(
                f"{self.describe(position, kernel)}: the reward or cost is {flat[position]:g}. "
                f"Use a finite number below {limits.MAGNITUDE:g}. To forbid an action, leave it "
                "out of the file, or out of `allowed`."
            )


class ChoiceRewards(Rewards):
    """Rewards that do not depend on the next state: one value for each row."""

    depends_on_next_state = False

    def completed(self, rule: str | Rational, sign: int, kernel: Listing) -> Rewards:
        """These extend to every destination by themselves, but a stated rule comes first."""
        return ListedRewards(self.values[kernel.row], kernel).completed(rule, sign, kernel)

    def at(self, row: Array, successor: Array, exact: bool = False) -> Array:
        """See `Rewards.at`."""
        return np.asarray(self.values.of(exact)[np.broadcast_arrays(row, successor)[0]])

    def describe(self, position: int, kernel: Listing) -> str:
        """See `Rewards.describe`."""
        return kernel.choices.describe(position)

    def expected(self, kernel: Kernel, exact: bool = False) -> Array:
        """See `Rewards.expected`."""
        return self.values.of(exact)


class TableRewards(Rewards):
    """A value for every row and every next state."""

    is_table = True

    def at(self, row: Array, successor: Array, exact: bool = False) -> Array:
        """See `Rewards.at`."""
        return self.values.of(exact)[row, successor]

    def describe(self, position: int, kernel: Listing) -> str:
        """See `Rewards.describe`."""
        row, successor = divmod(position, self.values.shape[1])
        return f"{kernel.choices.describe(row)}, next state {kernel.choices.states.text(successor)}"

    def expected(self, kernel: Kernel, exact: bool = False) -> Array:
        """See `Rewards.expected`."""
        if exact or kernel.dense_rows is None:
            return super().expected(kernel, exact)
        return np.asarray(np.vecdot(self.values.floats, kernel.dense_rows))


@dataclass(frozen=True, eq=False)
class ListedRewards(Rewards):
    """A value for each entry of `listing`; for other transitions into y, `elsewhere[y]`."""

    listing: Listing

    def at(self, row: Array, successor: Array, exact: bool = False) -> Array:
        """See `Rewards.at`."""
        row, successor = np.broadcast_arrays(row, successor)
        entry = self.listing.find(row, successor)
        listed: Array = self.values.of(exact)[entry]
        if self.elsewhere is not None:
            return np.where(entry < 0, self.elsewhere.of(exact)[successor], listed)
        if (entry < 0).any():
            choices, missing, word = self.listing.choices, entry < 0, self.listing.outcome_word
            raise InputError(
                f"{choices.describe(row[missing][0])}: no reward is listed for {word} "
                f"{self.listing.outcomes.text(successor[missing][0])}. List that transition, with "
                "probability 0 if need be, or add --unlisted-reward VALUE|destination|worst."
            )
        return listed

    def along(self, kernel: Listing, exact: bool = False) -> Array:
        """See `Rewards.along`."""
        return self.values.of(exact) if kernel is self.listing else super().along(kernel, exact)

    def describe(self, position: int, kernel: Listing) -> str:
        """See `Rewards.describe`."""
        return self.listing.describe(position)

    def completed(self, rule: str | Rational, sign: int, kernel: Listing) -> Rewards:
        """See `Rewards.completed`."""
        listing = self.listing
        count = len(listing.choices.states)
        if not isinstance(rule, str):
            return replace(self, elsewhere=Numbers.read([rule], "the reward")[np.zeros(count, int)])
        live = np.flatnonzero(listing.choices.is_live[listing.row])
        worst_first = live[np.argsort(sign * self.values.as_given[live], kind="stable")]
        source = np.full(count, worst_first[0] if len(live) else 0)
        if rule == "destination":
            entered, first = np.unique(listing.successor[worst_first], return_index=True)
            source[entered] = worst_first[first]
        return replace(self, elsewhere=self.values[source])


def simplest_rewards(values: Numbers, kernel: Listing) -> Rewards:
    """Rewards given for each entry of `kernel`, in the form that says most about them."""
    first, as_given = kernel.start[:-1], values.as_given
    # Comparing each row's first and last entries usually saves the pass over all of them.
    ends_agree = (as_given[first] == as_given[kernel.start[1:] - 1]).all()
    if ends_agree and (as_given == np.repeat(as_given[first], kernel.lengths)).all():
        return ChoiceRewards(values[first])
    count = len(kernel.choices.states)
    if not kernel.noise and (kernel.lengths[kernel.choices.is_live] == count).all():
        entry = np.full((len(kernel.choices), count), -1)
        entry[kernel.row, kernel.successor] = np.arange(len(as_given))
        return TableRewards(values.gathered(frozen(entry), 0))
    return ListedRewards(values, kernel)
