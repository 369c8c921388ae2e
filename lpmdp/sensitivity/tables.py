"""How sweeps and curves are printed."""

import math
from fractions import Fraction
from itertools import groupby
from typing import TYPE_CHECKING, Any

from lpmdp.arithmetic.rationals import format_exact, fraction_text, rational
from lpmdp.display import Block, Lines, Table, column, counted, error_text, number, shown, with_gaps
from lpmdp.markov.algebraic import Algebraic, polynomial_text
from lpmdp.markup import maths
from lpmdp.model.labels import label_text
from lpmdp.solvers.policies import decision_text

if TYPE_CHECKING:
    from lpmdp.sensitivity.curve import Curve
    from lpmdp.sensitivity.result import Sweep

_RADII_SHOWN = 42
NO_SWITCHES = (
    "Under a shared budget the probabilities vary with the radius: no switches are located."
)


def radius_blocks(sweep: "Sweep", focus: int) -> list[Block]:
    """A row for each radius, with the value of the state at position `focus`, and a legend."""
    indices = shown(len(sweep.grid), _RADII_SHOWN)
    word = sweep.problem.criterion.value_word(sweep.model)

    def cells(values: Any, error: float | None = None) -> list[str]:
        known = [value for value in values if value is not None]
        texts = iter(column(known if sweep.is_exact else list(map(float, known)), error))
        return ["-" if value is None else next(texts) for value in values]

    table = {
        "radius": [_short(sweep.grid[k]) for k in indices],
        word: cells(sweep.value[indices, focus], float(sweep.error_bound)),
    }
    followed = f"The {word} is that of state {sweep.model.states.text(focus)}"
    if sweep.has_slopes:
        table["slope"] = cells(sweep.slopes_at(indices)[:, focus])
        followed += ", and the slope is its derivative in the radius, from the right"
    largest = sweep.cleaned(sweep.gap[indices].max(axis=1))
    table["largest gap"] = cells(largest, float(sweep.gap_error))
    bounds = sweep.bounds_at(indices)
    for name, bound in ("bound", bounds.theorem), ("instance bound", bounds.instance):
        if any(entry is not None for entry in bound):
            table[name] = cells(bound, 0)
    alignment = "l" + "r" * (len(table) - 1)
    if sweep.problem.is_shared:
        table["action"] = [decision_text(sweep.solutions[k].policy[focus]) for k in indices]
        followed, alignment = f"{followed}, as is the action", f"{alignment}l"
    legend = f"{followed}.\n{bounds.account}\n{_accuracy(sweep)}"
    return [Table.of_columns(table, alignment, indices), legend]


def switch_blocks(sweep: "Sweep") -> list[Block]:
    """The switches, how long the ordinary policy lasts, and how sure both are."""
    stable, switches, last = sweep.stable_radius, sweep.switches, sweep.grid[-1]
    # As many decimals as a switch is located to.
    finest = 7 + max(-math.ceil(math.log10(float(last) or 1)), 0)
    style = f".{min(finest, max(-math.floor(math.log10(sweep.resolution)), 0))}f"
    lasts = f"{_short(last)} at least" if stable is None else format(stable, style)
    policy = "policy" if sweep.solutions[0].is_stationary else "first decision"
    lines = [f"The ordinary {policy} stays optimal up to radius {lasts}."]
    if sweep.has_ordinary_ties:
        lines.append(
            "It breaks ties at radius 0 for the action that lasts longest, which `solve` need "
            "not print."
        )
    if sweep.has_more_switches:
        lines.append(
            f"Only the first {len(switches):,} switches were located; --max-switches "
            "(max_switches=) asks for more."
        )
    elif not switches:
        lines.insert(0, "No action changes.")
    if sweep.curve:
        lines.append("Proved from the exact curve: no switch is missing in between.")
    else:
        if switches:
            worst = max(switch.error for switch in switches)
            lines.append(
                f"Switches: {len(switches):,}, each located in floats to {error_text(worst)}."
            )
        missed = "An action that leads only briefly may have been missed."
        if sweep.problem.criterion.uses_discount:
            missed += (
                f" Rounding apart, it would gain at most {error_text(sweep.switch_loss)}; more "
                "radii lower this."
            )
        else:
            missed += " Without a discount, values may jump between two radii, and just after 0."
        lines.append(missed)
    indices = shown(len(switches))
    rows = [
        [format(s.radius, style), *map(label_text, (s.state, s.before, s.after))]
        for s in (switches[k] for k in indices)
    ]
    table = Table(["switch at radius", "state", "from", "to"], with_gaps(indices, rows), "rlll")
    if not switches:
        return ["\n".join(lines)]
    points = [switch.at for switch in sweep.exact_switches[: len(switches)] if sweep.is_rational]
    return [table, *_roots(list(dict.fromkeys(points)), "ε", 12, True), "\n".join(lines)]


def curve_blocks(curve: "Curve", states: list[int], digits: int) -> list[Block]:
    """The formulas of the states at these positions, the switches, and the irrational points."""
    model, symbol = curve.problem.model, curve.pieces[0].value[0].symbol
    blocks: list[Block] = [curve.description()]
    points = {switch.at for switch in curve.switches}
    whose = "under the given policy " * (curve.given is not None)
    for s in states:
        lines = []
        own = [(piece.value[s], piece.policy[s], piece.start, piece.end) for piece in curve.pieces]
        for (formula, action), run in groupby(own, lambda piece: piece[:2]):
            pieces = list(run)
            start, end = pieces[0][2], pieces[-1][3]
            points.add(start)
            span = f"from {maths(start.text(digits))} "
            span += f"to {maths(end.text(digits))}" if end else "on"
            lines.append(f"{span}, action {decision_text(action)}: {maths(str(formula))}")
        title = f"The {model.value_word} {whose}in state {model.states.text(s)}, by {curve.over}:"
        blocks += [title, Lines(lines)]
    rows = [[maths(at.text(digits)), *map(label_text, change)] for at, *change in curve.switches]
    if rows:
        blocks.append(Table([f"switch at {curve.over}", "state", "from", "to"], rows, "rlll"))
    elif curve.given is None:
        blocks.append("No action changes.")
    if curve.blackwell:
        policy, threshold = curve.blackwell
        points.add(threshold)
        blocks.append(
            f"Blackwell-optimal policy, in the order of the states: "
            f"{', '.join(map(decision_text, policy))}.\nIt is optimal at every discount from "
            f"{maths(threshold.text(digits))} to below 1."
        )
    summary = f"Exact. Over all states the curve has {counted(len(curve.pieces), 'piece')}."
    return [*blocks, *_roots(sorted(points), symbol, digits, False), summary]


def _roots(points: list[Algebraic], symbol: str, digits: int, rationals: bool) -> list[Block]:
    """What defines each point, leaving out the rational ones unless `rationals`."""
    lines = []
    for point in points:
        power = polynomial_text([0, 1], symbol, point.order)
        low, high = map(format_exact, point.interval)
        if len(point.polynomial) > 2:
            equation = maths(polynomial_text(point.polynomial, symbol, point.order))
            where = maths(f"{low} ≤ {power} ≤ {high}")
            lines.append(f"{point.digits(digits)} is the root, with {where}, of {equation}")
        elif rationals or point.rational is None:
            exact = maths(f"{power} = {fraction_text(point.interval[0])}")
            lines.append(f"{point.digits(digits)} is where {exact}")
    return ["What the decimals stand for:", Lines(lines)] if lines else []


def _accuracy(sweep: "Sweep") -> str:
    if sweep.is_rational:
        kind = "exact" if sweep.is_exact else "enclosures"
        if sweep.problem.is_shared:
            return f"Values are {kind}. An irrational bound is rounded up."
        kind += "" if sweep.is_exact else ", because some costs are irrational"
        rest = "are exact" if sweep.curve else "are floats; `curve` says why"
        if not sweep.problem.criterion.uses_discount:
            return f"Values are {kind}. Switches are floats."
        return f"Values are {kind}. An irrational bound is rounded up. Slopes and switches {rest}."
    effort = counted(sum(solution.iterations for solution in sweep.solutions), "iteration")
    backend = sweep.solutions[-1].backend
    return f"Values have error at most {error_text(sweep.error_bound)} ({backend}: {effort})."


def _short(radius: Fraction) -> str:
    text = format_exact(rational(radius))
    return text if len(text) <= 12 else number(float(radius))
