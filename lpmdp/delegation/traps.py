"""The trap audit of a policy, and the check that an advisor is sane."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lpmdp.arithmetic.arrays import Array, published
from lpmdp.arithmetic.intervals import Interval
from lpmdp.arithmetic.rationals import Rational, fraction, mpq, rational, spell
from lpmdp.delegation.slope import SLOPE_STATES
from lpmdp.delegation.values import RewardScale, Valuation, row_probabilities
from lpmdp.display import Block, Printable, Table, column, counted, number, shown, with_gaps
from lpmdp.errors import InputError
from lpmdp.model.labels import Label, label_text
from lpmdp.model.mdp import MDP
from lpmdp.solvers.solving import solve

#: Up to this many states a default policy is found in rationals, so that it is surely optimal.
EXACT_POLICY = 30


@dataclass(frozen=True, eq=False, repr=False)
class TrapAudit(Printable):
    """What a policy earns in the long run, and which actions would forfeit some of that."""

    model: MDP
    scale: RewardScale
    valuation: Valuation
    #: Whether the arrays hold Fractions.
    is_exact: bool

    @property
    def value(self) -> Array:
        """V for each state, at the model's discount."""
        return self._published(self.valuation.value)

    @property
    def q(self) -> Array:
        """Q as an (S, A) array, with NaN at the pairs that are not allowed."""
        return self.model.choices.grid(self._published(self.valuation.q), np.nan)

    @property
    def limit_value(self) -> Array:
        """V⁰, the limit of V as the discount tends to 1."""
        return self._published(self.valuation.limit)

    @property
    def bias(self) -> Array:
        """h, for which V = V⁰ + (1 − γ)h + O((1 − γ)²)."""
        return self._published(self.valuation.bias)

    @cached_property
    def trap_free(self) -> tuple[tuple[Label, ...], ...]:
        """A⁰: for each state, the actions that do not lower the mean of V⁰."""
        return self._actions(~self.valuation.is_trap)

    @cached_property
    def traps(self) -> tuple[tuple[Label, ...], ...]:
        """For each state, the other actions."""
        return self._actions(self.valuation.is_trap)

    @cached_property
    def undecided(self) -> tuple[tuple[Label, ...], ...]:
        """Those in `trap_free` whose loss, if any, is too small for floats. None with `exact`."""
        return self._actions(self.valuation.loss.is_doubtful)

    @property
    def tau(self) -> Any:
        """The supremum of |dV/dγ|, or else the upper end of `tau_enclosure`."""
        tau = self.valuation.tau
        return fraction(tau.high) if self.is_exact and tau.is_point else float(tau.high)

    @property
    def tau_enclosure(self) -> tuple[Any, Any]:
        """Numbers below and above τ."""
        convert = fraction if self.is_exact else float
        return convert(self.valuation.tau.low), convert(self.valuation.tau.high)

    @property
    def closed_classes(self) -> list[tuple[Label, ...]]:
        """The sets of states in which the policy ends up."""
        closed = sorted(
            states.tolist() for states, is_closed in self.valuation.chain.classes if is_closed
        )
        return [tuple(self.model.states[s] for s in states) for states in closed]

    def blocks(self) -> list[Block]:
        """A line for each state, and τ."""
        model, indices = self.model, shown(len(self.model.states))
        figures = (self.value, self.limit_value, self.bias)
        rows = zip(
            map(model.states.text, indices),
            *(column(array[indices].tolist()) for array in figures),
            *(
                [", ".join(map(label_text, actions[s])) for s in indices]
                for actions in (self.trap_free, self.traps)
            ),
            strict=True,
        )
        headers = ["state", "value", "limit value", "bias", "trap-free", "traps"]
        count, classes = int(self.valuation.is_trap.sum()), len(self.closed_classes)
        lines = [
            f"{counted(count, 'trap')} among {counted(len(model.choices), 'pair')}. The policy's "
            f"chain has {classes:,} closed class{'' if classes == 1 else 'es'}.",
            f"{tau_text(self.valuation.tau)}, the largest |dV/dγ| over states and discounts.",
        ]
        if len(model.states) > SLOPE_STATES and not self.valuation.tau.is_point:
            lines.append(f"Past {SLOPE_STATES} states τ is only bracketed.")
        if doubts := doubts_text(self.valuation):
            lines.append(f"{doubts} --exact decides.")
        return [
            f"{model.headline()}\n{self.scale.description()}",
            Table(headers, with_gaps(indices, rows), "lrrrll"),
            "\n".join(lines),
        ]

    def _published(self, array: Array) -> Array:
        return published(array if self.is_exact else array.astype(float))

    def _actions(self, rows: Array) -> tuple[tuple[Label, ...], ...]:
        grid, actions = self.model.choices.grid(rows, False), tuple(self.model.actions)
        return tuple(tuple(actions[a] for a in np.flatnonzero(line)) for line in grid)


@dataclass(frozen=True, repr=False)
class AdvisorCheck(Printable):
    """Whether an advisor never plays a trap, and plays the reference action often enough."""

    is_sane: bool
    #: The advisor is ε-sane exactly for the ε below this. It is 0 if there are none.
    largest_epsilon: Any
    #: The pair that breaks sanity, or else the one that sets `largest_epsilon`.
    state: Label
    action: Label
    reason: str
    #: A pair that the advisor plays, and that floats cannot tell from a trap. Usually empty.
    doubt: str = ""

    @classmethod
    def of(
        cls,
        reference: Valuation,
        advisor: Array,
        epsilon: Rational | None,
        exempt: Array | None = None,
    ) -> "AdvisorCheck":
        """For a deterministic reference policy. States in the mask `exempt` are not checked."""
        choices = reference.kernel.choices
        checked = np.ones(len(choices), dtype=bool) if exempt is None else ~exempt[choices.state]
        falls = np.flatnonzero(checked & reference.is_trap & (advisor > 0))
        followed = np.flatnonzero(checked & (reference.policy > 0))
        if len(falls):
            row, largest = falls[0], mpq(0)
            reason = (
                f"the advisor plays this trap with probability {spell(advisor[row])}; it lowers "
                f"the limit value by {float(reference.loss.size[row]):.6g}"
            )
        else:
            row = followed[np.argmin(advisor[followed])]
            largest = advisor[row]
            reason = f"the advisor plays this reference action with probability {spell(largest)}"
            if epsilon is not None and largest <= epsilon:
                reason += f", which is not above ε = {spell(epsilon)}"
        state, action = choices.states[choices.state[row]], choices.actions[choices.action[row]]
        is_sane = bool(largest > (epsilon or 0))
        doubts = np.flatnonzero(checked & reference.loss.is_doubtful & (advisor > 0))
        doubt = choices.describe(doubts[0]) if largest and len(doubts) else ""
        reason = f"{choices.describe(row)}: {reason}"
        return cls(is_sane, fraction(largest), state, action, reason, doubt)

    def __bool__(self) -> bool:
        return self.is_sane

    def blocks(self) -> list[Block]:
        """The verdict and its reason."""
        reach = f"every ε below {spell(self.largest_epsilon)}" if self.largest_epsilon else "no ε"
        if self.is_sane and self.doubt:
            return [
                f"The advisor is ε-sane for {reach}, unless it plays a trap that is too slight for "
                f"floats, as it may at {self.doubt}. --exact decides."
            ]
        if self.is_sane:
            return [f"The advisor is ε-sane for {reach}. The limit is set at {self.reason}."]
        return [f"The advisor is not sane at {self.reason}. It is ε-sane for {reach}."]


def audit(model: MDP, policy: Any = None, *, exact: bool = False) -> TrapAudit:
    """The limit value, the bias, the trap-free actions and τ of a stationary policy.

    `policy` takes the forms of `lpmdp.evaluate`, and is an optimal one by default. Rewards are
    rescaled to [0, 1]. An action is a trap if it lowers the mean limit value of this policy.

    >>> from lpmdp import delegation
    >>> audit(delegation.load("doors").hypotheses[0].model).traps
    ((1,), (1,), ())
    """
    policy = (
        solve(model, exact=exact or len(model.states) <= EXACT_POLICY).policy
        if policy is None
        else policy
    )
    scale = RewardScale.of([model])
    played = row_probabilities(policy, model.choices, "the policy")
    return TrapAudit(model, scale, _valuation(model, scale, played, exact), exact)


def check_advisor(
    model: MDP, advisor: Any, policy: Any = None, epsilon: Any = None, *, exact: bool = False
) -> AdvisorCheck:
    """Whether `advisor` is ε-sane for the deterministic `policy`; without ε, for some ε.

    By default `policy` is the optimal one that the advisor is likeliest to follow.
    """
    advice = row_probabilities(advisor, model.choices, "the advisor")
    reference = reference_rows(model, policy, advisor)
    epsilon = None if epsilon is None else read_epsilon(epsilon, len(model.actions))
    return AdvisorCheck.of(
        _valuation(model, RewardScale.of([model]), reference, exact), advice, epsilon
    )


def reference_policy(model: MDP, advisor: Any) -> list[Label]:
    """The optimal policy that `advisor` is likeliest to follow."""
    advice = row_probabilities(advisor, model.choices, "the advisor")
    tied = solve(model, exact=len(model.states) <= EXACT_POLICY).optimal_actions
    return [
        max(actions, key=lambda action: advice[model.choices.row(state, action)], default=None)
        for state, actions in zip(model.states, tied, strict=True)
    ]


def reference_rows(model: MDP, policy: Any, advisor: Any) -> Array:
    """The deterministic `policy` by rows; for None, that of `reference_policy`."""
    choices = model.choices
    policy = reference_policy(model, advisor) if policy is None else policy
    played = row_probabilities(policy, choices, "the policy")
    for row in np.flatnonzero((played > 0) & (played < 1))[:1]:
        raise InputError(
            f"the policy: state {choices.states.text(choices.state[row])} mixes actions. A "
            "reference policy is deterministic: give one action for each state."
        )
    return played


def read_epsilon(epsilon: Any, actions: int) -> Rational:
    """ε, which must lie strictly between 0 and 1/|A|."""
    value = rational(epsilon, "epsilon")
    if not 0 < value * actions < 1:
        raise InputError(
            f"epsilon is {spell(value)}. With {counted(actions, 'action')} it must lie strictly "
            f"between 0 and {number(mpq(1, actions))}."
        )
    return value


def doubts_text(valuation: Valuation) -> str:
    """A warning about the pairs that may be traps though they are not listed; else empty."""
    rows = np.flatnonzero(valuation.loss.is_doubtful)
    if not len(rows):
        return ""
    return (
        f"For {counted(len(rows), 'pair')} taken as trap-free, floats cannot rule out a slight "
        f"loss; the first is {valuation.kernel.choices.describe(rows[0])}."
    )


def tau_text(tau: Interval) -> str:
    """For example `τ = 2/3`, `τ ≈ 1.25` or `1 ≤ τ ≤ 2`."""
    if tau.is_point and len(spell(tau.low)) <= 12:
        return f"τ = {spell(tau.low)}"
    low, high = number(float(tau.low)), number(float(tau.high))
    return f"τ ≈ {high}" if low == high else f"{low} ≤ τ ≤ {high}"


def _valuation(model: MDP, scale: RewardScale, policy: Array, exact: bool) -> Valuation:
    reward = scale.rewards(model, model.kernel)
    valuation = Valuation(model.kernel, reward, policy, 1 - mpq(model.discount))
    return valuation if exact else valuation.affordable()
