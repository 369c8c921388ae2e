"""The trap audit of a policy."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from lpmdp.arithmetic.arrays import Array, magnitude, to_public
from lpmdp.arithmetic.intervals import Interval
from lpmdp.arithmetic.rationals import format_exact, fraction, mpq, suits_rationals
from lpmdp.delegation.values import (
    SLOPE_STATES,
    TIE_EFFORT,
    RewardScale,
    Valuation,
    fraction_bits,
    row_probabilities,
)
from lpmdp.display import Block, Result, Table, column, counted, json_labels, json_ready, shown
from lpmdp.errors import BeyondFloatsError, InputError
from lpmdp.model.labels import Label, label_text
from lpmdp.model.mdp import MDP
from lpmdp.solvers.solution import Solution
from lpmdp.solvers.solve import solve

_LARGEST_FLOAT = 1e300


@dataclass(frozen=True, eq=False, repr=False)
class TrapAudit(Result):
    """What a policy earns in the long run, and which actions would forfeit some of that."""

    model: MDP
    scale: RewardScale
    valuation: Valuation
    #: Whether the arrays hold Fractions.
    is_exact: bool
    #: The states in which floats could not tell which action the default policy should take.
    tied_states: int = 0

    @property
    def value(self) -> Array:
        """V for each state, at the model's discount."""
        return self._to_public(self.valuation.value)

    @property
    def q(self) -> Array:
        """Q as an (S, A) array, with NaN at the pairs that are not allowed."""
        return self.model.choices.grid(self._to_public(self.valuation.q), np.nan)

    @property
    def limit_value(self) -> Array:
        """V⁰, the limit of V as the discount tends to 1."""
        return self._to_public(self.valuation.limit)

    @property
    def bias(self) -> Array:
        """h, for which V = V⁰ + (1 − γ)h + O((1 − γ)²)."""
        return self._to_public(self.valuation.bias)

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
        is_fraction = self.is_exact and (tau.is_point or tau.high >= _LARGEST_FLOAT)
        return fraction(tau.high) if is_fraction else float(tau.high)

    @property
    def tau_enclosure(self) -> tuple[Any, Any]:
        """Numbers below and above τ."""
        convert = fraction if self.is_exact else float
        return convert(self.valuation.tau.low), convert(self.valuation.tau.high)

    @property
    def closed_classes(self) -> list[tuple[Label, ...]]:
        """The sets of states in which the policy ends up."""
        classes = self.valuation.chain.classes.closed()
        return [tuple(self.model.states[s] for s in states.tolist()) for states in classes]

    @property
    def setting(self) -> list[str]:
        """The model, the scale of its rewards, any repairs, and what the audit leaves out."""
        model = self.model
        lines = [model.headline(), self.scale.description(), *model.notes]
        if model.true_kernel or getattr(model.ball, "radius", model.ball) is not None:
            lines.append("The audit is of the nominal kernel, without a ball or a true kernel.")
        return lines

    def blocks(self) -> list[Block]:
        """A line for each state, and τ."""
        model, indices = self.model, shown(len(self.model.states))
        figures = {"value": self.value, "limit value": self.limit_value, "bias": self.bias}
        table = {"state": list(map(model.states.text, indices))}
        table |= {name: column(array[indices].tolist()) for name, array in figures.items()}
        for name, actions in ("trap-free", self.trap_free), ("traps", self.traps):
            table[name] = [", ".join(map(label_text, actions[s])) for s in indices]
        count, classes = int(self.valuation.is_trap.sum()), len(self.closed_classes)
        lines = [
            f"{counted(count, 'trap')} among {counted(len(model.choices), 'pair')}. The policy's "
            f"chain has {classes:,} closed class{'' if classes == 1 else 'es'}.",
            f"{tau_text(self.valuation.tau)}, the largest |dV/dγ| over states and discounts.",
        ]
        if len(model.states) > SLOPE_STATES and not self.valuation.tau.is_point:
            lines.append(f"Past {SLOPE_STATES} states τ is only bracketed.")
        if self.tied_states:
            lines.append(
                f"In {counted(self.tied_states, 'state')} floats cannot tell the best action, so "
                "the policy is one of several that are nearly optimal. --policy chooses."
            )
        if doubts := doubts_text(self.valuation):
            lines.append(f"{doubts} --exact decides.")
        setting, summary = "\n".join(self.setting), "\n".join(lines)
        return [setting, Table.of_columns(table, "lrrrll", indices), summary]

    def to_dict(self) -> dict[str, Any]:
        """The values, τ, and the actions of each kind by state."""
        figures = "value", "limit_value", "bias", "tau", "tau_enclosure"
        sets = "trap_free", "traps", "undecided", "closed_classes"
        return json_ready(
            {
                "setting": self.setting,
                "states": json_labels(self.model.states),
                **{name: getattr(self, name) for name in figures},
                **{name: json_labels(getattr(self, name)) for name in sets},
            }
        )

    def _to_public(self, array: Array) -> Array:
        if not self.is_exact and magnitude(array) >= _LARGEST_FLOAT / 4:
            raise BeyondFloatsError("the bias is too large for floats. Use --exact.")
        return to_public(array if self.is_exact else array.astype(float))

    def _actions(self, rows: Array) -> tuple[tuple[Label, ...], ...]:
        grid, actions = self.model.choices.grid(rows, False), tuple(self.model.actions)
        return tuple(tuple(compress(actions, line)) for line in grid.tolist())


def audit(model: MDP, policy: Any = None, *, exact: bool = False) -> TrapAudit:
    """The limit value, the bias, the trap-free actions and τ of a stationary policy.

    `policy` takes the forms of `lpmdp.evaluate`, and is an optimal one by default. Rewards are
    rescaled to [0, 1]. An action is a trap if it lowers the mean limit value of this policy.

    >>> from lpmdp import delegation
    >>> audit(delegation.load("doors").hypotheses[0].model).traps
    ((1,), (1,), ())
    """
    model.require_law()
    tied, scale = 0, RewardScale.of([model])
    if policy is None:
        solution = optimum(model, exact)
        policy, tied = solution.policy, _float_ties(solution)
    played = row_probabilities(policy, model.choices, "the policy")
    reward = scale.rewards(model, model.kernel)
    valuation = Valuation(model.kernel, reward, played, 1 - mpq(model.discount))
    return TrapAudit(model, scale, valuation if exact else valuation.dependable(), exact, tied)


def optimum(model: MDP, exact: bool = False) -> Solution:
    """The ordinary solution, in rationals if floats leave a tie and the fractions stay short.

    Which actions are traps depends on the policy, so even a slight preference matters.
    """
    if model.discount == 1:
        raise InputError("at a discount of 1 there is no default policy. Give one, or a discount.")
    size = len(model.states)
    if not exact and not suits_rationals(2 * size):  # Policy iteration solves several systems.
        with suppress(BeyondFloatsError):
            floats = solve(model, tolerance=1e-8 * min(model.rewards.max_abs or 1, 1))
            if not _float_ties(floats):
                return floats
            if not suits_rationals(size, fraction_bits(model.kernel), TIE_EFFORT):
                return floats
    return solve(model, exact=True)


def _float_ties(solution: Solution) -> int:
    if solution.value.dtype == object:
        return 0
    return sum(len(actions) > 1 for actions in solution.optimal_actions)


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
    if tau.is_point and len(format_exact(tau.low)) <= 12:
        return f"τ = {format_exact(tau.low)}"
    if tau.is_known(7):
        return f"τ ≈ {tau.text()}"
    return f"{tau.text('down')} ≤ τ ≤ {tau.text('up')}"
