"""The page of a report. Charts that move with the slider are drawn by the browser, from data."""

import base64
import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from lpmdp import __version__, plots
from lpmdp.arithmetic.arrays import Array
from lpmdp.arithmetic.rationals import format_exact, rational
from lpmdp.display import ROWS, as_html, at_most, column, counted, shown
from lpmdp.errors import InputError
from lpmdp.model.labels import label_text
from lpmdp.plots.axes import FEW, action_colours, actions_of, case_name, likeliest_rows, policy_name
from lpmdp.plots.canvas import plain, rendered, styled
from lpmdp.plots.claims import gap_by_radius
from lpmdp.plots.reply import Reply
from lpmdp.plots.solutions import has_grid
from lpmdp.progress import tracked
from lpmdp.sensitivity.result import Sweep
from lpmdp.sensitivity.switches import Switch
from lpmdp.sensitivity.tables import NO_SWITCHES, switch_blocks
from lpmdp.solvers.policies import decision_text
from lpmdp.solvers.solution import Solution
from lpmdp.theory.verification import Verification

#: The lines of values and the laws that a page holds, over all its radii.
MOST_LINES, MOST_LAWS = 50_000, 3_000
#: The moves that are listed under a law.
_MOVES = 4


class Image(NamedTuple):
    """A plot inside the page, where no text in it can act as markup."""

    source: str
    title: str

    @classmethod
    def of(cls, axes: Axes) -> "Image":
        """The figure of `axes` as a PNG, whose size does not grow with the model's."""
        data = base64.b64encode(rendered(axes, "png", dpi=150)).decode()
        return cls(f"data:image/png;base64,{data}", axes.get_title("left"))


@styled
def _small_axes() -> Axes:
    """Legible on a phone, and without small print, since the page states the setting."""
    return Figure((5, 3.9), layout="constrained").add_subplot()


class Line(NamedTuple):
    """A state in the table of a solution. Its bar is placed in percentages of the width."""

    state: str
    action: str
    ties: str
    #: Each as a decimal and in full.
    value: tuple[str, str]
    gap: tuple[str, str]
    start: float
    length: float
    colour: str


def page(
    swept: Sweep,
    solutions: Sequence[Solution],
    verifications: Sequence[Verification | str],
    start: int,
    title: str,
    units: str,
) -> str:
    """The HTML. Each bound and verdict comes from `verifications`, so no two parts disagree."""
    model, problem, stops = swept.model, swept.problem, []
    # One scale for all radii, so that moving the slider shows what changes.
    finite = np.ma.masked_invalid(swept.value.astype(float)).compressed()
    low, high = (finite.min(), finite.max()) if len(finite) else (0, 0)
    for k in tracked(range(len(solutions)), "Drawing", "radii"):
        solution, found, gap = solutions[k], verifications[k], swept.cleaned(swept.gap[k])
        stop = {
            "radius": format_exact(rational(swept.grid[k])),
            "gap": float(gap.max()),
            "widest": model.states.text(int(gap.argmax())),
            "lines": _value_chart(solution, gap, MOST_LINES // len(solutions), low, high),
            "picture": _value_picture(solution, low, high),
            "accuracy": solution.accuracy(),
            "found": found,
            # Where actions tie, a second solver may have picked others than the page shows.
            "is_judged": not isinstance(found, str)
            and found.evidence.robust.stages()[1][0].labelled(model.choices) == solution.policy,
            "checks": Markup("" if isinstance(found, str) else as_html(found.blocks()[1:])),
        }
        stops.append(stop)

    theorem, instance = (
        [getattr(x, name, None) for x in verifications] for name in ("bound", "instance_bound")
    )
    cost = gap_by_radius(swept, theorem, instance, _small_axes())
    cost.set_ylabel(cost.get_ylabel() + f", in {plain(units)}" * bool(units))
    *roots, notes = [NO_SWITCHES] if problem.is_shared else switch_blocks(swept)
    environment = Environment(
        loader=PackageLoader("lpmdp"), autoescape=True, undefined=StrictUndefined
    )
    environment.filters |= {"at_most": at_most, "label": label_text, "located": _located}
    return environment.get_template("report.html").render(
        title=title,
        units=units,
        sweep=swept,
        word=problem.criterion.value_word(model),
        policy=policy_name(solutions[0]),
        case=case_name(solutions[0]),
        stops=stops,
        start=start,
        laws=_law_charts(solutions, start),
        overview=[Image.of(plots.policy(swept, _small_axes())), Image.of(cost)],
        notes=Markup(as_html([notes])),
        roots=Markup(as_html(roots[1:])),
        details=_details(solutions[start], verifications[start]),
        version=__version__,
    )


def _located(switch: Switch) -> str:
    """Its radius, to as many of six digits as are known.

    >>> _located(Switch(1.49012e-8, 0, "a", "b", 1e-9))
    '1e-08'
    """
    known = math.log10(max(switch.radius / switch.error, 10)) if switch.error else 6
    return f"{switch.radius:.{int(min(known, 6))}g}"


def _value_picture(solution: Solution, low: float, high: float) -> Image | None:
    """The value and the policy from `low` to `high`, where a table would not show their shape."""
    if has_grid(solution.model):
        axes = plots.grid(solution, _small_axes())
        axes.collections[0].set_clim(low, high)
    elif len(solution.model.states) > ROWS:
        axes = plots.value(solution, _small_axes())
        axes.update_datalim([(0, low), (0, high)])
        axes.autoscale_view()
    else:
        return None
    return Image.of(axes)


def _details(solution: Solution, verification: Verification | str) -> list[Image]:
    """The graph, if it is one of a few arrows, and the plot of Lemma 4.1, if that applies."""
    drawn, model = [], solution.model
    if len(model.states) <= FEW and not has_grid(model):
        with suppress(InputError):
            axes = plots.graph(solution, _small_axes())
            drawn = [axes] if 0 < len(axes.patches) <= 2.5 * len(model.states) else []
    with suppress(InputError):
        drawn.append(plots.lipschitz(verification, axes=_small_axes()))  # type: ignore[arg-type]
    return list(map(Image.of, drawn))


def _value_chart(solution: Solution, gaps: Array, most: int, low: float, high: float) -> list[Line]:
    """Up to `most` states, with each value as a bar on a scale from `low` to `high`."""
    model, actions = solution.model, actions_of(solution)
    states = shown(len(model.states), most)
    low, high = min(low, 0), max(high, 0)
    scale, colours = 100 / (high - low or 1), list(map(to_hex, action_colours(model)))
    # Without a discount, an action whose Q ties need not be optimal.
    shows_ties = solution.problem.criterion.uses_discount and not solution.problem.is_shared

    def cells(values: Array) -> Any:
        decimals = column(values.astype(float).tolist())
        return zip(decimals, solution.cells(values) if solution.is_exact else decimals, strict=True)

    lines, ends = [], solution.value.astype(float).clip(low, high)
    columns = cells(solution.value[states]), cells(gaps[states])
    for s, value, gap in zip(states, *columns, strict=True):
        played, tied = solution.policy[s], solution.optimal_actions[s] if shows_ties else ()
        action = "(stops)" if actions[s] < 0 and played is not None else decision_text(played)
        ties = ", ".join(label_text(other) for other in tied if other != played)
        bar = scale * (min(ends[s], 0) - low), scale * abs(ends[s]), colours[actions[s]]
        lines.append(Line(model.states.text(s), action, ties, value, gap, *bar))
    return lines


def _law_charts(solutions: Sequence[Solution], start: int) -> list[dict[str, Any]]:
    """For the page's script: states with the law of each action, and the one played, by radius.

    The first state is where nature changes Q most at `start`. Others follow while there is room.
    """
    model, choices = solutions[0].model, solutions[0].model.choices
    first = choices.state[Reply.to(solutions[start]).row]
    live = np.flatnonzero(actions_of(solutions[start]) >= 0)
    room = MOST_LAWS * len(model.states) // (len(solutions) * len(choices))
    played = np.array([likeliest_rows(solution) for solution in solutions])
    return [
        {
            "name": model.states.text(s),
            "first": bool(s == first),
            "actions": [model.actions.text(choices.action[row]) for row in choices.rows_of(s)],
            "played": (played[:, s] - choices.start[s]).tolist(),
            "laws": [[_law(Reply(at, row)) for at in solutions] for row in choices.rows_of(s)],
        }
        for s in np.union1d(live[:: (len(live) - 1) // (room or 1) + 1 or 1], [first]).tolist()
    ]


def _law(reply: Reply) -> dict[str, Any]:
    """The nominal and the worst-case law, and the largest moves."""
    model, laws, visible = reply.solution.model, reply.laws, reply.visible_outcomes
    kept = np.sort(visible[np.argsort(-laws.max(axis=0)[visible], kind="stable")[:FEW]])
    notes = [_moves_in_words(reply)] if reply.has_plan else []
    if hidden := np.count_nonzero(np.delete(laws.max(axis=0), kept)):
        notes.append(f"Left out: {counted(int(hidden), model.outcomes.noun)} of less mass.")
    return {
        "title": f"{reply.subject} {model.choices.describe(reply.row)}",
        "lines": [[model.outcomes.text(y), *laws[:, y].round(4).tolist()] for y in kept],
        "note": " ".join(notes),
    }


def _moves_in_words(reply: Reply) -> str:
    moves, text = reply.moves, reply.solution.model.outcomes.text
    if not moves:
        return "Nature moves nothing."
    words = [f"{mass:.3g} from {text(i)} to {text(j)}" for i, j, mass in moves[:_MOVES]]
    if len(moves) > _MOVES:
        words.append(f"and {counted(len(moves) - _MOVES, 'smaller move')}")
    return f"Nature moves mass {sum(move.mass for move in moves):.3g}: {'; '.join(words)}."
