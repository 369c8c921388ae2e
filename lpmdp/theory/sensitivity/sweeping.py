"""`sweep`: how the value, the gap, the bounds and the policy depend on the radius."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from lpmdp import limits
from lpmdp.ambiguity.ball import Ball
from lpmdp.ambiguity.wasserstein import Wasserstein, WassersteinBalls
from lpmdp.arithmetic.arrays import Array, frozen
from lpmdp.arithmetic.rationals import rational, spell
from lpmdp.bellman.backends import Setting
from lpmdp.display import Block, Printable, Table, column, counted, number, shown, with_gaps
from lpmdp.errors import InputError
from lpmdp.model.kernel import Kernel
from lpmdp.model.labels import Label, label_text
from lpmdp.model.mdp import MDP
from lpmdp.model.parameters import whole
from lpmdp.progress import Progress
from lpmdp.solvers.continuation import Continuation, Stop, with_radius
from lpmdp.solvers.policies import Policy
from lpmdp.solvers.solution import Solution
from lpmdp.solvers.solving import solve_setting
from lpmdp.theory.sensitivity.bounds import Bounds, bounds_along
from lpmdp.theory.sensitivity.derivative import right_derivative
from lpmdp.theory.sensitivity.radii import read_radii
from lpmdp.theory.sensitivity.switches import Search, Switch, probe_work
from lpmdp.theory.truth import read_true_kernel

#: Each switch takes several solves. By default, as many are located as this number divided by
#: the size of the model, and at least `_FEWEST_SWITCHES`.
SWITCH_WORK, _FEWEST_SWITCHES = 20_000_000, 20


def sweep(
    model: MDP,
    radii: Any,
    ball: Ball | None = None,
    *,
    true: MDP | None = None,
    max_switches: int | None = None,
    backend: str = "auto",
    solver: str | None = None,
    exact: bool = False,
    tolerance: Any = 1e-8,
) -> "Sweep":
    """Solve `model` at many radii, each solve starting from the last ones.

    Args:
        model: The problem.
        radii: Numbers, or text such as `"0:1:0.1"` (both ends included) or `"0, 1/2, 2"`.
        ball: Any ball with a radius, which is replaced. By default the model's own, or else the
            Wasserstein ball of order 1.
        true: As for `verify`: the model that gaps are measured from.
        max_switches: The most switches to locate. By default, fewer the larger the model is.
        backend: As for `solve`, like `solver`, `exact` and `tolerance`. All four concern the
            values; slopes and switches are always found in floats.

    >>> import lpmdp
    >>> result = sweep(lpmdp.load("coin-toss"), "0:1:0.1")
    >>> round(result.stable_radius, 6), result.switches[0].state
    (0.570307, 4)
    """
    grid = read_radii(radii)
    if ball is None:
        ball = getattr(model, "ball", None) or Wasserstein()
    ball = with_radius(ball, grid[-1]) if isinstance(ball, Ball) else ball
    widest = Setting.of(model, ball, backend, solver)
    size = len(grid) * len(model.choices)
    limits.require(
        size, limits.DENSE_ENTRIES, "(radius, state, action) triples", "Use fewer radii."
    )
    if max_switches is None:
        max_switches = max(SWITCH_WORK // probe_work(model), _FEWEST_SWITCHES)
    most, true_kernel = whole(max_switches, "max_switches", 0), read_true_kernel(model, true)
    allowed = rational(tolerance, "the tolerance")
    if allowed <= 0:
        raise InputError(f"the tolerance is {tolerance}. Use a positive number, such as 1e-8.")

    path = Continuation(widest, ball)
    answers: list[Stop | Solution] = []
    with Progress("Sweeping", "radii", len(grid)) as progress:
        for radius in grid:
            answers.append(
                solve_setting(path.setting(radius), exact=True, tolerance=allowed)
                if exact
                else path.solve(radius, float(allowed))
            )
            progress.advance()
    return Sweep(grid, widest, ball, true_kernel, allowed, most, tuple(answers))


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(Printable):
    """A problem solved at many radii. Arrays have a row for each radius and a column per state.

    Only the values are computed at once, and all else when it is first asked for.
    """

    #: The radii, exactly and in ascending order.
    grid: tuple[Fraction, ...]
    #: The setting at the largest radius, and the ball that it came from.
    setting: Setting
    ball: Ball
    true_kernel: Kernel
    tolerance: Any
    max_switches: int
    _answers: tuple[Stop | Solution, ...]

    @property
    def model(self) -> MDP:
        """The model that was solved."""
        return self.setting.model

    @cached_property
    def radii(self) -> Array:
        """The radii: floats, or Fractions in exact mode."""
        return frozen(np.array(self.grid, object if self.is_rational else float))

    @property
    def is_rational(self) -> bool:
        """Whether values, gaps and bounds are Fractions. See `Solution.is_rational`."""
        return isinstance(self._answers[0], Solution)

    @property
    def is_exact(self) -> bool:
        """Whether the values are the true ones, and not floats or the centres of enclosures."""
        return self.is_rational and all(solution.is_exact for solution in self.solutions)

    @cached_property
    def solutions(self) -> tuple[Solution, ...]:
        """The solution at each radius."""
        path = Continuation(self.setting, self.ball)
        return tuple(path.solution(a) if isinstance(a, Stop) else a for a in self._answers)

    @cached_property
    def value(self) -> Array:
        """V."""
        if self.is_rational:
            return frozen(np.array([solution.value for solution in self.solutions]))
        points = [answer.point for answer in self._answers if isinstance(answer, Stop)]
        value = self.model.sign * np.array([point.shape + point.level for point in points])
        return frozen(np.where(self.model.choices.is_terminal, 0.0, value + 0))

    @property
    def error_bound(self) -> Any:
        """No entry of `value` is further than this from the true one."""
        return max(solution.error_bound for solution in self.solutions)

    @cached_property
    def true(self) -> Solution:
        """V^true: the ordinary solution under the true kernel."""
        assert self.setting.sets is not None
        rewards = self.setting.sets.reach.rewards
        world = self.model.replace(kernel=self.true_kernel, rewards=rewards, true_kernel=None)
        return solve_setting(Setting(world), exact=self.is_rational, tolerance=self.tolerance)

    @cached_property
    def gap(self) -> Array:
        """What robustness costs: V^true − V, or V − V^true for costs."""
        return frozen(self.model.sign * (self.true.value - self.value) + 0)

    @cached_property
    def bounds(self) -> Bounds:
        """Both bounds on the gap, and in words where they come from or why they are missing."""
        return bounds_along(self.solutions, self.true_kernel, self.tolerance)

    @property
    def bound(self) -> tuple[Any, ...]:
        """For each radius, the bound of Theorem 3.1, or None where that does not apply."""
        return self.bounds.theorem

    @property
    def instance_bound(self) -> tuple[Any, ...]:
        """For each radius, the bound from this instance's own slopes."""
        return self.bounds.instance

    @cached_property
    def slope(self) -> Array | None:
        """dV/dε from the right, by the multipliers. None unless the ball is a Wasserstein one."""
        balls = self.setting.sets
        if not isinstance(balls, WassersteinBalls):
            return None
        path = self._in_floats()
        slopes = [
            right_derivative(path, balls, radius, answer if isinstance(answer, Stop) else None)
            for radius, answer in zip(self.grid, self._answers, strict=True)
        ]
        return frozen(np.array(slopes))

    @cached_property
    def played(self) -> Array:
        """The row of each state's action. See `policy`."""
        return frozen(Search(self._in_floats()).steadiest(self.grid))

    @cached_property
    def policy(self) -> tuple[tuple[Label, ...], ...]:
        """An optimal policy for each radius. Ties are broken so that it changes least often."""
        return tuple(Policy(rows).labelled(self.model.choices) for rows in self.played)

    def steady_solution(self, position: int) -> Solution:
        """One of `solutions`, with its ties broken as in `policy`."""
        return replace(self.solutions[position], played=Policy(self.played[position]))

    @property
    def switches(self) -> tuple[Switch, ...]:
        """The changes of optimal action from the first radius to the last, in order."""
        return self._switches[: self.max_switches]

    @property
    def has_more_switches(self) -> bool:
        """Whether `max_switches` cut `switches` short."""
        return len(self._switches) > self.max_switches

    @cached_property
    def stable_radius(self) -> float | None:
        """The largest radius up to which an optimal policy of the ordinary problem stays optimal.

        None if one does over the whole sweep.
        """
        if self.grid[0] == 0:
            first = next(iter(self._switches), None)
        else:
            first = next(Search(self._in_floats()).switches([0.0, *map(float, self.grid)]), None)
        return None if first is None else first.radius

    @cached_property
    def _switches(self) -> tuple[Switch, ...]:
        search, found = Search(self._in_floats()), []
        with Progress("Locating switches", "switches") as progress:
            for switch in islice(search.switches([*map(float, self.grid)]), self.max_switches + 1):
                found.append(switch)
                progress.advance(radius=f"{switch.radius:.4g}")
        return tuple(found)

    def _in_floats(self) -> Continuation:
        """A new path, on the compiled back end if this is a Wasserstein ball."""
        setting = self.setting
        if isinstance(setting.sets, WassersteinBalls):
            setting = replace(setting, backend="compiled", solver=None)
        return Continuation(setting, self.ball)

    def description(self) -> str:
        """The model and the balls, as every printed result states them."""
        low, high = (spell(rational(radius)) for radius in (self.grid[0], self.grid[-1]))
        span = f"radius {high}" if low == high else f"radius {low} to {high}"
        return self.setting.description().replace(f": radius {high}", f": {span}", 1)

    def blocks(self, state: Label = None) -> list[Block]:
        """The setting, a row for each radius, and the switches. `state` is the one to follow."""
        focus = self.model.states.index(state) if state is not None else self.widest_gap_at
        return [
            self.description(),
            self._radius_table(focus),
            "\n".join(self._legend(focus)),
            *self.switch_blocks(),
        ]

    @property
    def widest_gap_at(self) -> int:
        """The position of the first state whose gap is largest at the last radius."""
        gap = self.gap[-1]
        return int(np.argmax(gap >= gap.max() - 2 * (self.error_bound + self.true.error_bound)))

    def switch_blocks(self) -> list[Block]:
        """The switches, and how long the ordinary policy lasts."""
        stable, switches = self.stable_radius, self.switches
        # As many decimals as a switch is located to.
        style = f".{7 + max(-math.ceil(math.log10(float(self.grid[-1]) or 1)), 0)}f"
        lasts = f"{_short(self.grid[-1])} at least" if stable is None else format(stable, style)
        lines = [f"The ordinary policy stays optimal up to radius {lasts}."]
        if self._has_ordinary_ties():
            lines.append(
                "It breaks ties at radius 0 for the action that lasts longest, which `solve` need "
                "not print."
            )
        if self.has_more_switches:
            lines.append(
                f"Only the first {len(switches):,} switches were located; --max-switches "
                "(max_switches=) asks for more."
            )
        if not switches:
            return ["\n".join(lines if self.has_more_switches else ["No action changes.", *lines])]
        indices = shown(len(switches))
        rows = [
            [format(s.radius, style), *map(label_text, (s.state, s.before, s.after))]
            for s in (switches[k] for k in indices)
        ]
        worst = max(switch.error for switch in switches)
        lines.append(f"Switches: {len(switches):,}, each located to {worst * 1.05:.1e}.")
        table = Table(["switch at radius", "state", "from", "to"], with_gaps(indices, rows), "rlll")
        return [table, "\n".join(lines)]

    def _has_ordinary_ties(self) -> bool:
        choices = self.model.choices
        is_optimal = Search(self._in_floats()).probe(0).is_optimal
        return bool(np.bincount(choices.state[is_optimal & choices.is_live], minlength=1).max() > 1)

    def _radius_table(self, focus: int) -> Table:
        indices = shown(len(self.grid), 42)

        def cells(values: Any) -> list[str]:
            chosen = [values[k] for k in indices]
            known = [value for value in chosen if value is not None]
            texts = iter(column(known if self.is_exact else [float(value) for value in known]))
            return ["-" if value is None else next(texts) for value in chosen]

        table = {
            "radius": [_short(self.grid[k]) for k in indices],
            "value" if self.model.sense == "max" else "cost": cells(self.value[:, focus]),
        }
        if self.slope is not None:
            table["slope"] = cells(self.slope[:, focus])
        largest, noise = self.gap.max(axis=1), self.error_bound + self.true.error_bound
        table["largest gap"] = cells(np.where(abs(largest) > noise, largest, 0 * largest))
        for name, bound in (("bound", self.bound), ("instance bound", self.instance_bound)):
            if any(entry is not None for entry in bound):
                table[name] = cells(bound)
        rows = with_gaps(indices, zip(*table.values(), strict=True))
        return Table(list(table), rows, "l" + "r" * (len(table) - 1))

    def _legend(self, focus: int) -> list[str]:
        word, state = (
            "value" if self.model.sense == "max" else "cost",
            self.model.states.text(focus),
        )
        followed = f"The {word} is that of state {state}"
        if self.slope is not None:
            followed += ", and the slope is its derivative in the radius, from the right"
        if not self.is_rational:
            sweeps = counted(sum(solution.iterations for solution in self.solutions), "sweep")
            backend = self.solutions[-1].backend
            accuracy = (
                f"Values have error at most {self.error_bound * 1.05:.1e} ({backend}: {sweeps})."
            )
        else:
            kind = "exact" if self.is_exact else "enclosures, because some costs are irrational"
            accuracy = (
                f"Values are {kind}. A bound is rounded up if it is irrational. Slopes and "
                "switches are floats."
            )
        return [f"{followed}.", self.bounds.account, accuracy]


def _short(radius: Fraction) -> str:
    text = spell(rational(radius))
    return text if len(text) <= 12 else number(float(radius))
