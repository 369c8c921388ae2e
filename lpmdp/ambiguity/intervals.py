"""Interval sets {P : lower(x, a, y) ≤ P(y) ≤ upper(x, a, y) for every y}."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from lpmdp.ambiguity.ball import Ball
from lpmdp.ambiguity.sets import AmbiguitySets, Candidate, Membership, Support, completed_rewards
from lpmdp.ambiguity.variation import VariationBalls
from lpmdp.arithmetic.arrays import Array, Numbers, first_true, frozen
from lpmdp.arithmetic.rationals import ROUNDOFF
from lpmdp.errors import InputError, located
from lpmdp.model import building
from lpmdp.model.choices import Choices
from lpmdp.model.kernel import SUM_TOLERANCE, Listing
from lpmdp.model.labels import Labels
from lpmdp.model.mdp import MDP
from lpmdp.model.terminal import stated_payoffs

#: Up to this many entries, the enclosing ball is found in rationals.
_EXACT_ENTRIES = 100_000


@dataclass(frozen=True, eq=False, repr=False)
class Intervals(Ball):
    """The laws whose every probability lies between two bounds. No nominal law plays a part.

    Args:
        lower: Shape (S, A, S), or a SciPy sparse matrix of shape (S·A, S), like the transitions
            of an `MDP`. For the law of a noise it is `{outcome: bound}`, the same in all pairs.
        upper: The same. Each pair needs Σ lower ≤ 1 ≤ Σ upper.
        unlisted_reward: As for `Wasserstein`, where `upper` allows transitions that the model
            gives no reward for.
        on: As for `Wasserstein`.

    >>> import lpmdp
    >>> bounds = Intervals([[[0.2, 0.5]], [[0, 1]]], [[[0.5, 0.8]], [[0, 1]]])
    >>> lpmdp.solve(bounds.model([[1], [0]], "1/2"), exact=True).value[0]
    Fraction(10, 9)
    """

    kind = "intervals"

    lower: Any
    upper: Any
    _: KW_ONLY
    unlisted_reward: Any = None
    on: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.lower, Mapping) and isinstance(self.upper, Mapping):
            vars(self).update(lower=dict(self.lower), upper=dict(self.upper))
            return
        vars(self).update(
            lower=_read_bounds(self.lower, "the lower bounds"),
            upper=_read_bounds(self.upper, "the upper bounds"),
        )
        if self.lower.shape != self.upper.shape:
            raise InputError(
                f"the lower bounds have shape {self.lower.shape} and the upper ones "
                f"{self.upper.shape}. Give both for the same states and actions."
            )

    def __repr__(self) -> str:
        if isinstance(self.upper, Mapping):
            return f"Intervals({self.lower}, {self.upper})"
        return f"Intervals(shape={self.upper.shape}, unlisted_reward={self.unlisted_reward!r})"

    def model(
        self,
        rewards: Any,
        discount: Any,
        *,
        states: Any = None,
        actions: Any = None,
        allowed: Any = None,
        terminal: Any = None,
        **settings: Any,
    ) -> MDP:
        """A model that has these intervals and no nominal law. The arguments are those of `MDP`."""
        upper, earned = building.from_arrays(
            self.upper, rewards, states, actions, allowed, terminal
        )
        settings["payoffs"] = stated_payoffs(terminal)
        return _without_law(
            _on_rows_of(upper.choices, self.lower), upper, earned, discount, settings
        )

    def around(self, model: MDP) -> "IntervalSets":
        """See `Ball.around`."""
        ball, model = self.placed(model)
        if isinstance(self.upper, Mapping) != bool(model.listing.noise):
            raise InputError(
                "intervals on a noise are two mappings {outcome: bound}, and those on the next "
                'state are two arrays of shape (S, A, S). With a noise, those need on="state".'
            )
        if model.listing.noise:
            return self._on_noise(model, Support.of(model, None, ball.unlisted_reward, moves=True))
        if self.upper.shape != model.listing.shape:
            raise InputError(
                f"the intervals have shape {self.upper.shape}. For this model they need shape "
                f"(S, A, S) = {model.listing.shape}."
            )
        lower, upper = (_on_rows_of(model.choices, bounds) for bounds in (self.lower, self.upper))
        rule = ball.unlisted_reward
        rewards, known = completed_rewards(model, rule)
        words = "Nature stays on the transitions that have an interval"
        support = Support(rewards, True, f"{words}." if rule is None else f"{words}; {known}.")
        sets = IntervalSets(model, support, upper, _lower_by_entry(lower, upper), upper.weights)
        sets.validate()
        return sets

    def _on_noise(self, model: MDP, support: Support) -> "IntervalSets":
        """An outcome that a mapping leaves out has the bound 0."""
        listing, outcomes = model.listing, model.outcomes
        entry = np.where(model.choices.is_live[listing.row], listing.outcome, -1)
        if (listing.lengths[model.choices.is_live] < len(outcomes)).any():
            raise InputError("intervals need all outcomes in every pair. List them as `outcomes`.")

        def along(bounds: Mapping[Any, Any]) -> Numbers:
            given = {outcomes.index(w): bound for w, bound in bounds.items()}
            listed = [given.get(w, 0) for w in range(len(outcomes))]
            return Numbers.read(listed, "the bounds", is_law=True).gathered(entry, 1)

        sets = IntervalSets(model, support, listing, along(self.lower), along(self.upper))
        sets.validate()
        return sets


def interval_model(
    states: Labels,
    actions: Labels,
    lower: building.Entries,
    upper: Numbers,
    reward: Numbers,
    is_terminal: Array,
    discount: Any,
    **settings: Any,
) -> MDP:
    """For file readers: a model that has only intervals, from one entry for each transition.

    The arguments are those of `building.from_entries` and `MDP.from_parts`; `lower.probability`
    holds the lower bounds, and `upper` runs parallel to it. The model's `ball` is its `Intervals`
    and `has_law` is false. Writers find the bounds in `model.ball.around(model)`.
    """
    entries = lower._replace(probability=upper)
    highs, rewards = building.from_entries(states, actions, entries, reward, is_terminal)
    lows = building.kernel_from_entries(highs.choices, lower)
    return _without_law(lows, highs, rewards, discount, settings)


@dataclass(frozen=True, eq=False)
class IntervalSets(AmbiguitySets):
    """`lower` and `upper` run parallel to the entries of `listing`, which is no law."""

    listing: Listing
    lower: Numbers
    upper: Numbers

    not_exact = None
    compiled_step = "intervals"

    @property
    def intervals(self) -> "IntervalSets":
        """See `AmbiguitySets.intervals`."""
        return self

    def bounds(self, exact: bool = False) -> tuple[Array, Array]:
        """The bounds in force. Those whose sum just misses 1 are rescaled, as a law would be."""
        lower, upper = self.lower.of(exact), self.upper.of(exact)
        least, most = (self.listing.row_sums(bound) for bound in (lower, upper))
        if least.max() > 1:
            lower = lower / np.repeat(np.maximum(least, 1), self.listing.lengths)
            upper = np.where(np.repeat(least > 1, self.listing.lengths), lower, upper)
        if most.min() < 1:
            upper = upper / np.repeat(np.minimum(most, 1), self.listing.lengths)
            lower = np.where(np.repeat(most < 1, self.listing.lengths), upper, lower)
        return frozen(lower), frozen(upper)

    def validate(self) -> None:
        """Raise unless every row's bounds are probabilities that some law meets."""
        listing, lower, upper = self.listing, self.lower.floats, self.upper.floats
        if (row := first_true(listing.lengths == 0)) is not None:
            raise InputError(
                f"{listing.choices.describe(row)}: every upper bound is 0, so the set is empty. "
                "Give the pair intervals, or mark it as not `allowed`."
            )
        # Fractions can be out of order by less than floats show.
        exact = object in (self.lower.as_given.dtype, self.upper.as_given.dtype)
        low, high = self.lower.of(exact), self.upper.of(exact)
        ordered = (low >= 0) & (low <= high) & (high <= 1)
        if (entry := first_true(~ordered)) is not None:
            raise InputError(
                f"{listing.describe(entry)}: the interval is [{lower[entry]:.16g}, "
                f"{upper[entry]:.16g}]. Bounds need 0 <= lower <= upper <= 1."
            )
        if (row := first_true(self._miss > SUM_TOLERANCE * (1 + 1e-9))) is not None:
            entries = listing.entries(row)
            raise InputError(
                f"{listing.choices.describe(row)}: the set is empty, because the lower bounds sum "
                f"to {lower[entries].sum():.10g} and the upper ones to {upper[entries].sum():.10g}."
                " Widen the intervals so that 1 lies between the two sums."
            )

    def summary(self) -> str:
        """See `AmbiguitySets.summary`."""
        widest, rescaled = (self.upper.floats - self.lower.floats).max(), self._miss > 1e-12
        text = f"Intervals on each probability, at most {widest:.4g} wide"
        if rescaled.any():
            text += f"; those of {rescaled.sum()} (state, action) pair(s) were rescaled to reach 1"
        return text

    def inputs(self) -> dict[str, Numbers | None]:
        """See `AmbiguitySets.inputs`."""
        return {"the lower bounds": self.lower, "the upper bounds": self.upper}

    def destinations(self, row: int) -> Array:
        """See `AmbiguitySets.destinations`."""
        return self.listing.outcome[self.listing.entries(row)]

    def constraints(self, law: Any, row: int) -> list[Any]:
        """See `AmbiguitySets.constraints`."""
        lower, upper = (bound[self.listing.entries(row)] for bound in self._float_bounds)
        return [law >= lower, law <= upper]

    def enclosing_ball(self) -> VariationBalls:
        """The upper bounds limit the mass that a law gains, and the lower what it loses."""
        listing = self.listing
        exact = len(listing.successor) <= _EXACT_ENTRIES
        lower, upper = self.bounds(exact)
        p = self.model.kernel.mass_at(listing.row, listing.outcome, exact)
        gained = listing.row_sums(np.maximum(upper - p, 0))
        lost = 1 - listing.row_sums(np.minimum(lower, p))
        rounding = 0 if exact else 16 * listing.widest * ROUNDOFF
        return VariationBalls.enclosing(self, np.minimum(gained, lost).max() + rounding)

    def contains(self, candidate: Candidate) -> Membership:
        """See `AmbiguitySets.contains`."""
        listing, (lower, upper) = self.listing, self.bounds(exact=True)
        q = candidate.kernel.mass_at(listing.row, listing.outcome, exact=True)
        outside = listing.row_sums(q) != 1
        outside[listing.row[(q < lower) | (q > upper)]] = True
        return not outside.any(), int(outside.argmax())

    @cached_property
    def _float_bounds(self) -> tuple[Array, Array]:
        return self.bounds()

    @cached_property
    def _miss(self) -> Array:
        """How far 1 is outside the two sums of each row."""
        least, most = (
            self.listing.row_sums(self.lower.floats),
            self.listing.row_sums(self.upper.floats),
        )
        miss: Array = np.maximum(least - 1, 1 - most)
        return miss


def _read_bounds(bounds: Any, what: str) -> Listing:
    """A private copy, with a row for every (state, action)."""
    if isinstance(bounds, Listing):
        return bounds
    shape = getattr(bounds, "shape", None) or Numbers.read(bounds, what).shape
    if hasattr(bounds, "tocsr"):
        shape = shape[-1], shape[0] // max(shape[-1], 1)
    with located(what):
        rewards = np.zeros(shape[:2])
        return building.from_arrays(bounds, rewards, None, None, None, None, sum_to_one=False)[0]


def _on_rows_of(choices: Choices, bounds: Listing) -> Listing:
    """`bounds` on the rows of `choices`, with the self-loops of its terminal states."""
    if bounds.choices is choices:
        return bounds
    allowed = choices.allowed
    kernel, _ = building.from_arrays(
        bounds, np.zeros(allowed.shape), None, None, allowed, choices.is_terminal
    )
    return replace(kernel, choices=choices)


def _lower_by_entry(lower: Listing, upper: Listing) -> Numbers:
    """The lower bound of each entry of `upper`."""
    if np.array_equal(lower.start, upper.start) and np.array_equal(
        lower.successor, upper.successor
    ):
        return lower.weights
    source = np.full(len(upper.successor), -1)
    if len(upper.successor):
        place = upper.find(lower.row, lower.successor)
        if (entry := first_true((place < 0) & (lower.weights.as_given != 0))) is not None:
            raise InputError(
                f"{lower.describe(entry)}: the interval is [{lower.weights.floats[entry]:g}, "
                "0]. Bounds need 0 <= lower <= upper <= 1."
            )
        source[place[place >= 0]] = np.flatnonzero(place >= 0)
    return lower.weights.gathered(source, 0)


def _without_law(
    lower: Listing, upper: Listing, rewards: Any, discount: Any, settings: dict[str, Any]
) -> MDP:
    listing = Listing(upper.choices, upper.start, upper.successor, upper.weights)
    rewards = rewards.relisted(listing)
    ball = Intervals(lower, listing)
    model = MDP.from_parts(listing, rewards, discount, ball=ball, **settings)
    ball.around(model)  # Refuses bad bounds now, while the reader can still name its file.
    return model
