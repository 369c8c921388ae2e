"""The result of `sweep`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from lpmdp.ambiguity.ball import Ball
from lpmdp.arithmetic.arrays import Array, difference, frozen
from lpmdp.arithmetic.rationals import format_exact, rational
from lpmdp.display import Block, Result, json_labels, json_ready, spelt_infinities
from lpmdp.errors import InputError
from lpmdp.model.kernel import Kernel
from lpmdp.model.labels import Label
from lpmdp.model.mdp import MDP
from lpmdp.model.policy import Policy
from lpmdp.progress import tracked
from lpmdp.sensitivity.bounds import Bounds, bounds_along
from lpmdp.sensitivity.curve import Curve, ExactSwitch
from lpmdp.sensitivity.derivative import right_derivative
from lpmdp.sensitivity.switches import (
    COARSE_RESOLUTION,
    RESOLUTION,
    Switch,
    SwitchList,
    search,
    steadiest,
)
from lpmdp.sensitivity.tables import NO_SWITCHES, radius_blocks, switch_blocks
from lpmdp.solvers.continuation import Continuation, RadiusSolution
from lpmdp.solvers.parametric import MOST_WORK, QUICK_WORK, Family, trace
from lpmdp.solvers.problem import RobustProblem
from lpmdp.solvers.solution import Solution
from lpmdp.solvers.solve import solve_problem
from lpmdp.theory.truth import under

REPLACED_RADII = (
    "The ball's own radii, one for each pair, are replaced: here all pairs share one radius. "
    "To use them, run `solve` or `verify`."
)


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(Result):
    """A problem solved at many radii. Arrays have a row for each radius and a column per state.

    Only the values are computed at once, and all else when it is first asked for.
    """

    #: The radii, exactly and in ascending order.
    grid: tuple[Fraction, ...]
    #: The setting at the largest radius, and the ball that it came from.
    problem: RobustProblem
    ball: Ball
    true_kernel: Kernel
    tolerance: Any
    max_switches: int
    _answers: tuple[RadiusSolution | Solution, ...]
    #: Whether the model or the given ball had a radius for each pair, which the sweep replaced.
    replaces_radii: bool

    @property
    def model(self) -> MDP:
        """The model that was solved."""
        return self.problem.model

    @cached_property
    def radii(self) -> Array:
        """The radii: floats, or Fractions in exact mode."""
        return frozen(np.array(self.grid, object if self.is_rational else float))

    @property
    def is_rational(self) -> bool:
        """Whether values, gaps and bounds are Fractions. See `Solution.is_rational`."""
        first = self._answers[0]
        return isinstance(first, Solution) and first.is_rational

    @property
    def is_exact(self) -> bool:
        """Whether the values are the true ones, and not floats or the centres of enclosures."""
        return self.is_rational and all(solution.is_exact for solution in self.solutions)

    @cached_property
    def solutions(self) -> tuple[Solution, ...]:
        """The solution at each radius."""
        path = Continuation(self.problem)
        return tuple(
            path.solution(a) if isinstance(a, RadiusSolution) else a for a in self._answers
        )

    @cached_property
    def value(self) -> Array:
        """V."""
        if isinstance(self._answers[0], Solution):
            return frozen(np.array([solution.value for solution in self.solutions]))
        value = self.model.sign * np.array([answer.maximised_value for answer in self._answers])
        return frozen(
            np.where(self.model.choices.is_terminal, self.model.payoffs.floats, value + 0)
        )

    @cached_property
    def error_bound(self) -> Any:
        """No entry of `value` is further than this from the true one."""
        return max(solution.error_bound for solution in self.solutions)

    @cached_property
    def true(self) -> Solution:
        """V^true: the ordinary solution under the true kernel."""
        assert self.problem.sets is not None
        world = RobustProblem(
            under(self.true_kernel, self.problem.sets), criterion=self.problem.criterion
        )
        return solve_problem(world, exact=self.is_rational, tolerance=self.tolerance)

    @cached_property
    def gap(self) -> Array:
        """What robustness costs: V^true − V, or V − V^true for costs."""
        return frozen(self.model.sign * difference(self.true.value, self.value) + 0)

    @property
    def gap_error(self) -> Any:
        """No entry of `gap` is further than this from the true one."""
        return self.error_bound + self.true.error_bound

    def cleaned(self, gaps: Array) -> Array:
        """Entries of `gap`, with 0 for those that may be rounding."""
        return np.where(abs(gaps) > self.gap_error, gaps, gaps.dtype.type(0))

    @cached_property
    def bounds(self) -> Bounds:
        """Both bounds on the gap, and in words where they come from or why they are missing."""
        return self.bounds_at(range(len(self.grid)))

    def bounds_at(self, positions: Sequence[int]) -> Bounds:
        """`bounds` at some ascending positions."""
        solutions = [self.solutions[k] for k in positions]
        return bounds_along(solutions, self.true_kernel, self.tolerance)

    @property
    def bound(self) -> tuple[Any, ...]:
        """For each radius, the bound of Theorem 3.1 or Lemma 4.2; None where it does not apply."""
        return self.bounds.theorem

    @property
    def instance_bound(self) -> tuple[Any, ...]:
        """For each radius, the bound from this instance's own slopes."""
        return self.bounds.instance

    @cached_property
    def curve(self) -> Curve | None:
        """The exact curve up to the last radius; None if there is none, or it is too much work."""
        try:
            family = Family(self.problem, True, MOST_WORK if self.is_rational else QUICK_WORK)
        except InputError:
            return None
        return Curve(self.problem, "radius", self.grid[-1], tuple(trace(family, self.grid[-1])))

    @cached_property
    def slope(self) -> Array | None:
        """dV/dε from the right, if it `has_slopes`."""
        return self.slopes_at(range(len(self.grid))) if self.has_slopes else None

    @property
    def has_slopes(self) -> bool:
        """Whether the ball is a Wasserstein one, and the criterion has a discount or a horizon."""
        return self.problem.balls is not None and self.problem.criterion.uses_discount

    def slopes_at(self, positions: Sequence[int]) -> Array:
        """Some rows of `slope`, from the curve or else by the multipliers of one solve each."""
        if self.curve:
            exact = [self.curve.slope(self.grid[k]) for k in positions]
            return frozen(np.array(exact, self.radii.dtype))
        path, slopes = self._in_floats(), []
        for k in tracked(positions, "Differentiating", "radii"):
            known = answer if isinstance(answer := self._answers[k], RadiusSolution) else None
            slopes.append(right_derivative(path, self.grid[k], known))
        return frozen(np.array(slopes))

    @cached_property
    def played(self) -> Array:
        """The row of each state's action. See `policy`."""
        found = self.solutions if self.is_exact else map(self._in_floats().probe, self.grid)
        return frozen(steadiest([each.is_optimal for each in found], self.model.choices))

    @cached_property
    def policy(self) -> tuple[tuple[Label, ...], ...]:
        """An optimal policy for each radius. Ties are broken so that it changes least often."""
        if self.problem.is_shared:
            return tuple(solution.policy for solution in self.solutions)
        return tuple(Policy(rows).labelled(self.model.choices) for rows in self.played)

    def steady_solution(self, position: int) -> Solution:
        """One of `solutions`, with its ties broken as in `policy`."""
        if self.problem.is_shared:
            return self.solutions[position]
        return replace(self.solutions[position], played=Policy(self.played[position]))

    @property
    def switches(self) -> tuple[Switch, ...]:
        """The changes of optimal action from the first radius to the last, in order."""
        return self.switch_list.switches[: self.max_switches]

    @property
    def has_more_switches(self) -> bool:
        """Whether `max_switches` cut `switches` short."""
        return len(self.switch_list.switches) > self.max_switches

    @property
    def switch_loss(self) -> float:
        """The most that the policy which `switches` describe loses: 0 if they come from `curve`.

        Otherwise it holds up to rounding, outside their brackets, and up to the last of a list
        that was cut short. With a horizon it is what the first decision loses.
        """
        return self.switch_list.loss

    @cached_property
    def stable_radius(self) -> float | None:
        """The largest radius up to which an optimal policy of the ordinary problem stays optimal.

        None if one does over the whole sweep.
        """
        if self.curve:
            return next((float(switch.at) for switch in self.curve.switches), None)
        found = self._search([Fraction(0), *self.grid], 0) if self.grid[0] else None
        return next((switch.radius for switch in (found or self.switch_list).switches), None)

    @cached_property
    def exact_switches(self) -> tuple[ExactSwitch, ...]:
        """All the switches as algebraic numbers, if there is a `curve`."""
        return self.curve.switches_after(self.grid[0]) if self.curve else ()

    @cached_property
    def switch_list(self) -> SwitchList:
        """What `switches` is cut from."""
        if not self.curve:
            return self._search(self.grid, self.max_switches)
        found = (
            Switch(float(at), state, before, after, math.ulp(float(at)))
            for at, state, before, after in self.exact_switches
        )
        return SwitchList(tuple(found), 0.0)

    @property
    def has_ordinary_ties(self) -> bool:
        """Whether the ordinary problem has several optimal policies."""
        choices = self.model.choices
        optimal = self._in_floats().probe(Fraction(0)).is_optimal & choices.is_live
        return bool(optimal.sum() > (~choices.is_terminal).sum())

    def _search(self, radii: Sequence[Fraction], most: int) -> SwitchList:
        if self.problem.is_shared:
            raise InputError(f"{NO_SWITCHES} See `policy`.")
        return search(self._in_floats(), radii, most, self.resolution)

    @cached_property
    def resolution(self) -> float:
        """The width to which a search in floats brackets each switch."""
        first, last = float(self.grid[0]), float(self.grid[-1])
        step = (last - first) / (len(self.grid) - 1) if last > first else last
        coarse = 0 if self._in_floats().is_compiled else COARSE_RESOLUTION * step
        return max(RESOLUTION * min(last or 1, 1), coarse)

    def _in_floats(self) -> Continuation:
        """A new path on the compiled back end, or else the one path through cvxpy."""
        assert self.problem.sets is not None
        if self.problem.sets.has_compiled_step:
            return Continuation(replace(self.problem, backend="compiled", solver=None))
        return self._through_cvxpy

    @cached_property
    def _through_cvxpy(self) -> Continuation:
        return Continuation(self.problem)

    def description(self) -> str:
        """The model and the balls, as every printed result states them."""
        low, high = (format_exact(rational(radius)) for radius in (self.grid[0], self.grid[-1]))
        span = f"radius {high}" if low == high else f"radius {low} to {high}"
        text = self.problem.description().replace(f": radius {high}", f": {span}", 1)
        return f"{text}\n{REPLACED_RADII}" if self.replaces_radii else text

    def blocks(self, state: Label = None) -> list[Block]:
        """The setting, a row for each radius, and the switches. `state` is the one to follow."""
        focus = self.model.states.index(state) if state is not None else self.widest_gap_at
        switches = [NO_SWITCHES] if self.problem.is_shared else switch_blocks(self)
        return [self.description(), *radius_blocks(self, focus), *switches]

    def to_dict(self) -> dict[str, Any]:
        """The figures by radius and state, and the switches."""
        figures = "radii", "value", "error_bound", "gap", "bound", "instance_bound", "slope"
        return json_ready(
            {
                "setting": self.description().splitlines(),
                "states": json_labels(self.model.states),
                **{name: spelt_infinities(getattr(self, name)) for name in figures},
                "exact": self.is_exact,
                "policy": [json_labels(policy) for policy in self.policy],
                **self._switch_entries(),
            }
        )

    def _switch_entries(self) -> dict[str, Any]:
        if self.problem.is_shared:
            return {"switches": None}
        switches = [dict(zip(s._fields, json_labels(s), strict=True)) for s in self.switches]
        for switch, exact in zip(switches, self.exact_switches, strict=False):
            switch |= exact.at.to_dict()
        return {
            "switches": switches,
            "has_more_switches": self.has_more_switches,
            "switch_loss": spelt_infinities(self.switch_loss),
            "stable_radius": self.stable_radius,
        }

    @property
    def widest_gap_at(self) -> int:
        """The position of the first state whose gap is largest at the last radius."""
        gap = self.gap[-1]
        return int(np.argmax(gap >= gap.max() - 2 * self.gap_error))
