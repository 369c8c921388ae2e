"""A finite, discounted Markov decision problem."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np

from lpmdp.arithmetic.arrays import Array, Numbers
from lpmdp.arithmetic.rationals import Rational, format_exact, fraction, rational
from lpmdp.arithmetic.reading import Reading, meant, reading_of
from lpmdp.display import Block, Printable, counted
from lpmdp.errors import InputError, located, one_of
from lpmdp.model import building
from lpmdp.model.by_state import Labelling, positions_in
from lpmdp.model.choices import Choices
from lpmdp.model.dynamics import Dynamics, start_state
from lpmdp.model.functions import Domain
from lpmdp.model.kernel import Kernel, Listing
from lpmdp.model.labels import Label, Labels
from lpmdp.model.payoffs import paying, read_payoffs
from lpmdp.model.rewards import Rewards
from lpmdp.model.terminal import stated_payoffs
from lpmdp.routing import RoutedConstructor, constructed

if TYPE_CHECKING:
    from lpmdp.ambiguity.ball import Ball


@dataclass(frozen=True, eq=False, repr=False, init=False)
class MDP(RoutedConstructor, Printable):
    """A finite Markov decision problem, validated once and then immutable.

    Args:
        transitions: Shape (S, A, S), or a SciPy sparse matrix of shape (S·A, S) whose row
            s·A + a is the law of (s, a). Floats, integers or Fractions. `{action: matrix}` gives an
            (S, S) matrix for each action, and one such matrix alone is a chain.
        rewards: Shape (S, A) or (S, A, S). A sparse matrix of shape (S·A, S) gives rewards for
            the listed transitions only. Shape (S,), `{action: rewards}` and a function
            `reward(x, a)` or `reward(x, a, y)` will do too.
        discount: α, above 0 and below 1; or 1, for a horizon or a criterion without a discount.
        states: Numbers, equal-length vectors, or names. Numbers and vectors are coordinates.
        actions: The same, for the actions.
        sense: With `"min"` the rewards are costs, and nature maximises them.
        allowed: An (S, A) mask of the actions that each state has.
        terminal: The states in which the process ends, and which nature cannot leave.
            With `{state: payoff}` each has that value, and its own rewards are not read. With a
            list or a mask each has the value 0, and rewards in its rows are refused.
        initial: The states in which the process may begin. Simulations and occupancy measures
            start from them, each alike. Values and policies still cover every state.
        labels: `{name: states}`, such as `{"goal": [3, 4]}`.
        name: A title for printed results.
        ball: The ball that the command line and `verify` use unless given another. Its metric,
            support and rule for unlisted rewards also complete any ball that leaves them out.

    pandas objects are read by their labels, unless those merely number the rows and columns.

    >>> MDP([[[0.5, 0.5]], [[0, 1]]], [[5], [-1]], 0.95).discount
    Fraction(19, 20)
    """

    #: The listed transitions. They are the `kernel`, unless the model has only intervals.
    listing: Listing
    #: In the rows of a terminal state, (1 − α) times its payoff.
    rewards: Rewards
    #: The value of each terminal state, and 0 for the others. Like rewards, these may be costs.
    payoffs: Numbers
    #: The states in which the process may begin. Empty if the model does not say.
    initial: tuple[Label, ...]
    labels: Labelling
    discount: Fraction
    sense: str
    name: str
    ball: "Ball | None"
    #: The law that the world follows, where it is not `kernel`, the centre of the ball.
    true_kernel: Kernel | None
    #: Every repair made while reading the model.
    notes: tuple[str, ...]
    #: For a find of `search`: the conjecture that it refutes, as typed, and that one's hypotheses.
    conjecture: str
    assumptions: tuple[str, ...]

    def __init__(
        self,
        transitions: Any,
        rewards: Any,
        discount: Any,
        *,
        states: Any = None,
        actions: Any = None,
        sense: str = "max",
        allowed: Any = None,
        terminal: Any = None,
        initial: Any = (),
        labels: Any = None,
        name: str = "",
        ball: "Ball | None" = None,
    ) -> None:
        states, terminal = building.with_distinct_states(transitions, states, terminal)
        parts = building.from_arrays(transitions, rewards, states, actions, allowed, terminal)
        marks = {"payoffs": stated_payoffs(terminal), "initial": initial, "labels": labels}
        self._assemble(*parts, discount, sense=sense, name=name, ball=ball, **marks)

    @classmethod
    def from_functions(
        cls,
        states: Any,
        actions: Any,
        transition: Callable[[Label, Label], Mapping[Label, Any]],
        reward: Callable[..., Any],
        discount: Any,
        *,
        sense: str = "max",
        allowed: Callable[[Label, Label], bool] | None = None,
        terminal: Any = None,
        initial: Any = (),
        labels: Any = None,
        name: str = "",
        ball: "Ball | None" = None,
    ) -> "MDP":
        """Build a model from the formulas of a paper.

        `transition(x, a)` returns `{y: probability}`. `reward(x, a, y)` is asked for every y,
        because nature may move mass anywhere; `reward(x, a)` will do where y does not matter.
        `allowed(x, a)` says whether x has the action a.
        """
        states, actions = Labels.of(states, "state"), Labels.of(actions, "action")
        parts = building.from_functions(states, actions, transition, reward, allowed, terminal)
        marks = {"payoffs": stated_payoffs(terminal), "initial": initial, "labels": labels}
        return cls.from_parts(*parts, discount, sense=sense, name=name, ball=ball, **marks)

    @classmethod
    def from_dynamics(
        cls,
        states: Any,
        actions: Any,
        noise: Any,
        next_state: Callable[[Any, Any, Any], Any],
        reward: Callable[[Any, Any, Any], Any],
        discount: Any = None,
        *,
        outcomes: Any = None,
        sense: str = "max",
        allowed: Any = None,
        terminal: Any = None,
        initial: Any = (),
        labels: Any = None,
        name: str = "",
        ball: "Ball | None" = None,
    ) -> "MDP":
        """Build a model from x′ = `next_state(x, a, w)` and `reward(x, a, w)`.

        A ball then acts on the law of the noise w. In a large model the functions are tried on
        whole arrays, which is far quicker if they are written with NumPy.

        Args:
            states: A list; or `{field: values}` for all their combinations, whose fields are read
                as `x.field`; or one state, from which all that nature can reach are found.
            actions: A list, or `{field: values}`.
            noise: `{outcome: probability}`, a list of samples, a SciPy distribution, or a
                function of (x, a) that returns one of these. Nature may use every outcome that
                is listed, even with probability 0.
            outcomes: All the outcomes, if the noise leaves some out. A distribution needs them,
                and is rounded to the nearest.
            allowed: A function of (x, a), or a mask.
            terminal: As for `MDP`, like the other arguments, or a function of x.

        >>> shop = MDP.from_dynamics(
        ...     range(3), [0], {0: 0.5, 1: 0.25, 2: 0.25}, lambda x, a, w: max(x - w, 0), min, 0.9
        ... )
        >>> shop.kernel.law(1, 0)
        {0: 0.5, 1: 0.5}
        """
        dynamics = Dynamics(actions, noise, outcomes, next_state, allowed)
        if (start := start_state(states)) is not None:
            terminal = list(terminal) if isinstance(terminal, Iterator) else terminal  # Read twice.
            states, initial = dynamics.reachable(start, terminal), list(initial) or [start]
        domain = Domain(states, "state")
        parts, notes = dynamics.parts(domain, reward, terminal), dynamics.notes
        if domain.record:
            notes.append(f"A state is ({', '.join(domain.record._fields)}).")
        marks = {"payoffs": stated_payoffs(terminal), "initial": initial, "labels": labels}
        discount = 1 if discount is None else discount
        return cls.from_parts(
            *parts, discount, sense=sense, name=name, ball=ball, notes=notes, **marks
        )

    @classmethod
    def from_parts(cls, kernel: Listing, rewards: Rewards, discount: Any, **settings: Any) -> "MDP":
        """Validate what a reader built with `lpmdp.model.building`. Settings are the fields."""
        model: MDP = constructed(cls._assembled, kernel, rewards, discount, **settings)
        return model

    @classmethod
    def _assembled(cls, *parts: Any, **settings: Any) -> "MDP":
        model = cls.__new__(cls)
        model._assemble(*parts, **settings)
        return model

    def replace(self, **changes: Any) -> "MDP":
        """A copy with some fields changed, such as `discount`, `rewards`, `kernel` or `ball`.

        Rewards and kernels are another model's, or take any form that `MDP` takes.
        """
        current = {field.name: getattr(self, field.name) for field in fields(self)}
        current["kernel"] = current.pop("listing")
        current["discount"] = vars(self)["_given_discount"]
        for name in changes:
            one_of(name, current, "field")
        parts = current | changes
        for name in ["kernel"] if parts["true_kernel"] is None else ["kernel", "true_kernel"]:
            if not isinstance(parts[name], Listing):
                parts[name] = self._read(parts[name], np.zeros(len(self.states)))[0]
        if not isinstance(parts["rewards"], Rewards):
            kernel, parts["rewards"] = self._read(given := parts["kernel"], parts["rewards"])
            if isinstance(given, Kernel) and not given.noise:
                parts["kernel"] = kernel  # Sparse rewards may list more transitions.
            elif parts["rewards"].depends_on_next_state:
                raise InputError(
                    "in a model with a noise, or with only intervals, new rewards need shape "
                    "(S, A). For others, build the model again."
                )
        return self.from_parts(**parts)

    def _read(self, transitions: Any, rewards: Any) -> tuple[Kernel, Rewards]:
        terminal = self.payoff_of if self.has_payoffs else self.choices.is_terminal
        labels = self.states, self.actions
        return building.from_arrays(transitions, rewards, *labels, self.allowed, terminal)

    def _assemble(
        self,
        kernel: Listing,
        rewards: Rewards,
        discount: Any,
        *,
        payoffs: Any = None,
        initial: Any = (),
        labels: Any = None,
        sense: str = "max",
        name: str = "",
        ball: "Ball | None" = None,
        true_kernel: Kernel | None = None,
        notes: Iterable[str] = (),
        conjecture: str = "",
        assumptions: Iterable[str] = (),
    ) -> None:
        given_discount, discount = discount, _read_discount(discount)
        if not 0 < discount <= 1:
            raise InputError(
                f"the discount is {format_exact(discount)}. It must lie strictly between 0 and 1, "
                "or be 1 with a horizon."
            )
        if ball is not None and not hasattr(ball, "around"):
            raise InputError(f"the ball is {ball!r}. Use, for example, `lpmdp.Wasserstein(0.5)`.")
        # Bounds are checked with the intervals that they belong to.
        notes = [*notes, *(kernel.validate() if isinstance(kernel, Kernel) else ())]
        payoffs = read_payoffs(payoffs, kernel.choices)
        rewards = paying(rewards, kernel.choices, payoffs, discount)
        rewards.validate(kernel)
        if true_kernel is not None:
            with located("the true kernel"):
                notes += [f"True kernel: {note}" for note in true_kernel.validate()]
        states = kernel.choices.states
        starts = []
        if initial is not None and not (type(initial) is tuple and not initial):
            with located("`initial`"):
                starts = positions_in(states, initial).tolist()
        vars(self).update(
            listing=kernel,
            rewards=rewards if rewards.owner is kernel else replace(rewards, owner=kernel),
            payoffs=payoffs,
            initial=tuple(states[s] for s in starts),
            labels=Labelling.of(labels, states),
            discount=fraction(discount),
            sense=one_of(sense, ("max", "min"), "sense"),
            name=str(name),
            ball=ball,
            true_kernel=true_kernel,
            conjecture=conjecture,
            assumptions=tuple(assumptions),
            _given_discount=given_discount,
        )
        for what, reading in self._array_readings().items():
            notes += reading.note(what)
        vars(self)["notes"] = tuple(dict.fromkeys(notes))

    def _array_readings(self) -> dict[str, Reading]:
        return {
            "the probabilities": self.listing.weights.reading,
            f"the {self.reward_word}s": self.rewards.values.reading,
            "the payoffs": self.payoffs.reading,
        }

    def readings(self) -> dict[str, Reading]:
        """What the floats among the inputs were taken to mean, by what messages call them."""
        readings = self._array_readings() | {"the states": self.states.reading}
        if meant(given := vars(self)["_given_discount"]) == self.discount:
            readings["the discount"] = reading_of(given)
        return readings

    @property
    def kernel(self) -> Kernel:
        """The nominal transition law. A model that has only intervals has none: see `listing`."""
        if not isinstance(self.listing, Kernel):
            raise InputError(
                "this model has only intervals and no nominal law, which this job needs. Solve or "
                "evaluate it under its own intervals (give no other ball or radius), or use a "
                "model with probabilities."
            )
        return self.listing

    @property
    def transitions(self) -> Kernel:
        """`kernel`. It and `rewards` have `to_frame()`, and `np.asarray` takes both."""
        return self.kernel

    @property
    def choices(self) -> Choices:
        """The allowed (state, action) pairs."""
        return self.listing.choices

    @property
    def states(self) -> Labels:
        """The states, in the order of every array."""
        return self.choices.states

    @property
    def actions(self) -> Labels:
        """The actions, in the order of every array."""
        return self.choices.actions

    @property
    def outcomes(self) -> Labels:
        """What a ball moves mass between: the values of the noise, or else the states."""
        return self.listing.outcomes

    @property
    def allowed(self) -> Array:
        """The (S, A) mask of allowed actions."""
        return self.choices.allowed

    @property
    def terminal(self) -> tuple[Label, ...]:
        """The terminal states."""
        return tuple(self.states[s] for s in np.flatnonzero(self.choices.is_terminal))

    @property
    def starts(self) -> Array:
        """The positions of the initial states."""
        return positions_in(self.states, self.initial)

    @property
    def payoff_of(self) -> dict[Label, Fraction]:
        """`{state: payoff}` for the terminal states, as the argument `terminal` takes it."""
        payoffs = self.payoffs[self.choices.is_terminal].exact
        return dict(zip(self.terminal, map(fraction, payoffs), strict=True))

    @property
    def has_payoffs(self) -> bool:
        """Whether some terminal state has a value other than 0."""
        return bool(self.payoffs.as_given.any())

    @property
    def sign(self) -> int:
        """1 for rewards and -1 for costs. Solvers maximise `sign` times the stored numbers."""
        return 1 if self.sense == "max" else -1

    @property
    def reward_word(self) -> str:
        """`reward` or `cost`, for messages."""
        return "reward" if self.sense == "max" else "cost"

    @property
    def value_word(self) -> str:
        """`value` or `cost`, for messages."""
        return "value" if self.sense == "max" else "cost"

    @property
    def has_law(self) -> bool:
        """False for a model that has only intervals, and so no `kernel`."""
        return isinstance(self.listing, Kernel)

    def require_law(self) -> None:
        """Refuse a model that has only intervals."""
        _ = self.kernel

    def require_discounting(self) -> None:
        """Refuse a discount of 1, under which an endless sum of rewards need not exist."""
        if self.discount == 1:
            raise InputError(
                "the discount is 1. Without a horizon it must lie strictly between 0 and 1: lower "
                "it, or use `lpmdp solve --horizon N`, `lpmdp solve --criterion average` or "
                "`lpmdp solve --criterion total` (in Python, horizon= or criterion=)."
            )

    def objective_difference(self, other: "MDP", with_discount: bool = True) -> str | None:
        """In words, how `other` differs in discount, sense or payoffs. It has the same states."""
        if with_discount and other.discount != self.discount:
            discounts = map(format_exact, (other.discount, self.discount))
            return "its discount is {} and the model's is {}".format(*discounts)
        if other.sense != self.sense:
            return f"it has {other.reward_word}s and the model has {self.reward_word}s"
        if other.payoff_of != self.payoff_of:
            return "its terminal states have other payoffs than the model's"
        return None

    def headline(self, with_discount: bool = True) -> str:
        """The model in one line."""
        sizes = f"{counted(len(self.states), 'state')}, {counted(len(self.actions), 'action')}"
        aim = "maximising reward" if self.sense == "max" else "minimising cost"
        name = self.name if self.name.isprintable() else repr(self.name)
        discount = f"discount {format_exact(self.discount)}" if with_discount else "no discount"
        return f"{name or 'MDP'}: {sizes}, {discount}, {aim}"

    def blocks(self) -> list[Block]:
        """The headline, the labels and any repairs."""
        lines = [self.headline(), f"States: {self.states}", f"Actions: {self.actions}"]
        if self.listing.noise:
            lines.append(f"Outcomes of the noise: {self.outcomes}")
        return ["\n".join([*lines, *self.notes])]


def _read_discount(given: Any) -> Rational:
    """A float just below 1 stays below it, since 1 would be another kind of problem."""
    discount = meant(given, "the discount")
    return min(discount, rational(given)) if discount == 1 else discount
