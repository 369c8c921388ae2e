"""`curve`: the value as an exact, piecewise rational function of the radius or the discount."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lpmdp.ambiguity.ball import Ball
from lpmdp.ambiguity.radii import read_radius
from lpmdp.ambiguity.wasserstein import Wasserstein
from lpmdp.arithmetic.arrays import Array, frozen
from lpmdp.arithmetic.rationals import format_exact, fraction
from lpmdp.arithmetic.reading import meant
from lpmdp.display import Block, Result, json_labels, json_ready
from lpmdp.errors import InputError, one_of
from lpmdp.markov.algebraic import Algebraic, Formula
from lpmdp.model.by_state import ByStage
from lpmdp.model.labels import Label
from lpmdp.model.mdp import MDP
from lpmdp.model.policy import Policy
from lpmdp.sensitivity.switches import changes, steadiest
from lpmdp.sensitivity.tables import curve_blocks
from lpmdp.solvers.continuation import with_radius
from lpmdp.solvers.criteria import read_criterion
from lpmdp.solvers.parametric import Family, Stretch, trace
from lpmdp.solvers.policies import read_policy
from lpmdp.solvers.problem import RobustProblem, require_model


class Piece(NamedTuple):
    """From `start` to `end` (None for ∞), `policy` attains `value`, a formula for each state."""

    start: Algebraic
    end: Algebraic | None
    policy: tuple[Label, ...]
    value: tuple[Formula, ...]


class ExactSwitch(NamedTuple):
    """In `state`, `before` is optimal up to `at`, and `after` takes over there."""

    at: Algebraic
    state: Label
    before: Label
    after: Label


@dataclass(frozen=True, eq=False, repr=False)
class Curve(Result):
    """The value along the radius or the discount. With a horizon, it is that of the first stage."""

    problem: RobustProblem
    over: str
    #: The last radius or discount, if one was stated. `stretches` go just beyond it.
    up_to: Fraction | None
    stretches: tuple[Stretch, ...]
    #: The policy that was evaluated, if there was one.
    given: Policy | None = None

    @cached_property
    def pieces(self) -> tuple[Piece, ...]:
        """The longest intervals with one policy and one formula for each state."""
        choices, pieces = self.problem.model.choices, list[Piece]()
        played = steadiest([each.is_optimal for each in self._within], choices)
        for (start, end, value, _), rows in zip(self._within, played, strict=True):
            piece = Piece(start, end, (self.given or Policy(rows)).labelled(choices), value)
            if pieces and pieces[-1][2:] == piece[2:]:
                piece = piece._replace(start=pieces.pop().start)
            pieces.append(piece)
        if self.up_to is not None:
            pieces[-1] = pieces[-1]._replace(end=self._point(self.up_to))
        return tuple(pieces)

    @property
    def breakpoints(self) -> tuple[Algebraic, ...]:
        """Where one piece ends and the next begins."""
        return tuple(piece.start for piece in self.pieces[1:])

    @cached_property
    def switches(self) -> tuple[ExactSwitch, ...]:
        """All changes of optimal action, in order."""
        return self.switches_after(Fraction(0))

    def switches_after(self, start: Fraction) -> tuple[ExactSwitch, ...]:
        """The changes of a policy that need be optimal only from `start` on."""
        later = self._within[min(self._position(start, "right"), len(self._within) - 1) :]
        found = changes([each.is_optimal for each in later], self.problem.model.choices)
        return tuple(ExactSwitch(later[k + 1].start, *change) for k, *change in found)

    @cached_property
    def blackwell(self) -> tuple[tuple[Label, ...], Algebraic] | None:
        """A policy that is optimal at all discounts near 1, and the least from which it is.

        None unless the curve optimises over all discounts, without a horizon.
        """
        is_whole = self.over == "discount" and self.up_to is None and self.given is None
        if not (is_whole and self.problem.criterion.is_contraction):
            return None
        choices, backwards = self.problem.model.choices, self.stretches[::-1]
        rows = steadiest([each.is_optimal for each in backwards], choices)[0]
        ends = (each.end for each in backwards if not each.is_optimal[rows].all())
        return Policy(rows).labelled(choices), next(ends, None) or self.stretches[0].start

    def at(self, x: Any) -> Array:
        """Each state's value at a radius or discount, as Fractions."""
        x = self._read(x)
        return frozen(np.array([f(x) for f in self.stretches[self._position(x, "right")].value]))

    def slope(self, x: Any, side: str = "right") -> Array:
        """The derivative of `at`, from the `right` or the `left`."""
        x, side = self._read(x), one_of(side, ("right", "left"), "side")
        if (x, side) == (0, "left") or (x, side, self.over) == (1, "right", "discount"):
            raise InputError(f"the curve has no slope to the {side} of {x}. Take the other side.")
        return frozen(np.array([f.slope(x) for f in self.stretches[self._position(x, side)].value]))

    @cached_property
    def _within(self) -> tuple[Stretch, ...]:
        last = len(self.stretches) if self.up_to is None else self._position(self.up_to, "left")
        return self.stretches[: max(last, 0) + 1]

    def _point(self, x: Fraction) -> Algebraic:
        order = self.stretches[0].start.order
        return Algebraic.of(x**order, order)

    def _position(self, x: Fraction, side: str) -> int:
        bisect = bisect_right if side == "right" else bisect_left
        return bisect(self.stretches, self._point(x), key=lambda each: each.start) - 1

    def _read(self, given: Any) -> Fraction:
        x = _read_point(given, self.over, self.problem)
        if self.up_to is not None and x > self.up_to:
            raise InputError(
                f"the curve ends at {format_exact(self.up_to)}. Raise --up-to (up_to=)."
            )
        return x

    def description(self) -> str:
        """The model and the balls, as every printed result states them."""
        text, model = self.problem.description(exact=True), self.problem.model
        span = "" if self.up_to is None else f" up to {format_exact(self.up_to)}"
        if self.over == "radius":
            return text.replace(": radius 1", f": every radius{span}", 1)
        return text.replace(f"discount {format_exact(model.discount)}", f"every discount{span}", 1)

    def blocks(self, states: Any = None, digits: int = 12) -> list[Block]:
        """The setting, the formulas of `states` (by default of all), and the switches."""
        labels = self.problem.model.states
        return curve_blocks(self, list(map(labels.index, states or labels)), digits)

    def to_dict(self) -> dict[str, Any]:
        """Polynomials are in ε^`order` or α, with whole coefficients and the constant first."""
        pieces = [
            {"from": float(start), "to": end and float(end), "policy": json_labels(policy)}
            | {"value": [formula.to_dict() for formula in value]}
            for start, end, policy, value in self.pieces
        ]
        switches = [
            at.to_dict() | dict(zip(ExactSwitch._fields[1:], json_labels(labels), strict=True))
            for at, *labels in self.switches
        ]
        best = self.blackwell
        return json_ready(
            {
                "setting": self.description().splitlines(),
                "states": json_labels(self.problem.model.states),
                "over": self.over,
                "order": self.stretches[0].start.order,
                "pieces": pieces,
                "breakpoints": [point.to_dict() for point in self.breakpoints],
                "switches": switches,
                "blackwell": best and {"policy": json_labels(best[0]), **best[1].to_dict()},
            }
        )


def curve(
    model: MDP,
    ball: Ball | None = None,
    *,
    over: str = "radius",
    up_to: Any = None,
    policy: Any = None,
    criterion: str = "discounted",
    horizon: int | None = None,
    terminal_rewards: Any = None,
) -> Curve:
    """The value as exact formulas, with every breakpoint and switch as an algebraic number.

    Args:
        model: The problem.
        ball: A total-variation ball, or a Wasserstein ball with rational costs. Over the radius,
            its own is replaced, and the default is as for `sweep`. Over the discount, no ball
            means the ordinary problem.
        over: `radius` or `discount`.
        up_to: Where to stop. By default the curve runs until nothing changes, or to discount 1.
        policy: Follow this policy, given as for `evaluate`, and not an optimal one.
        criterion: `discounted`, or `finite-horizon`, which `horizon` implies.
        horizon: As for `solve`, like `terminal_rewards`.

    >>> import lpmdp
    >>> result = curve(lpmdp.load("machine-replacement"))
    >>> print(result.pieces[0].value[0], "up to", result.pieces[0].end)
    (320ε^2 + 600ε + 220)/(20ε + 29) up to 1/2
    """
    require_model(model)
    over = one_of(over, ("radius", "discount"), "variable")
    if isinstance(policy, ByStage) and horizon is None:
        horizon = len(policy)
    if over == "radius":
        ball = with_radius(ball or model.ball or Wasserstein(), Fraction(1))
    else:
        model = model.replace(discount=Fraction(1, 2))  # Any will do that passes the checks.
    goal = read_criterion(model, criterion, horizon=horizon, terminal_rewards=terminal_rewards)
    problem = RobustProblem.of(model, ball, criterion=goal)
    end = None if up_to is None else _read_point(up_to, over, problem)
    given = None
    if isinstance(policy, ByStage):
        if len(policy) != goal.stages:
            raise InputError(f"the policy has {len(policy)} stages. Give it that horizon.")
        given = [read_policy(decisions, model.choices) for decisions in policy]
    elif policy is not None:
        given = [read_policy(policy, model.choices)] * goal.stages
    stretches = trace(Family(problem, over == "radius"), end, given)
    return Curve(problem, over, end, tuple(stretches), given[0] if given else None)


def _read_point(given: Any, over: str, problem: RobustProblem) -> Fraction:
    x = fraction(meant(given, f"the {over}"))
    if over == "radius":
        read_radius(x)
    elif not 0 <= x <= 1 or (x == 1 and problem.criterion.is_contraction):
        raise InputError(f"the discount is {given}. Use one in [0, 1), or 1 with a horizon.")
    return x
