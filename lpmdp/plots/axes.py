"""States along an axis, and actions as colours."""

import math
from functools import lru_cache
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Patch

from lpmdp.arithmetic.arrays import Array
from lpmdp.errors import InputError
from lpmdp.model.labels import Labels
from lpmdp.model.mdp import MDP
from lpmdp.plots.canvas import COLOURS, plain, shortened
from lpmdp.solvers.solution import Solution

#: Up to this many states are all named, and drawn one by one.
FEW = 30
_LONGEST_NAME = 18
#: Of more actions than this, a key names an even selection from the scale of colours.
_KEY_LINES = 14
_TERMINAL = "#cccccc"


def name(labels: Labels, position: Any) -> str:
    """A state or an action, safe and short enough to draw."""
    text = labels.text(int(position))
    return plain(text if len(text) <= _LONGEST_NAME else _short_names(labels)[int(position)])


@lru_cache(maxsize=2)
def _short_names(labels: Labels) -> list[str]:
    return shortened([labels.text(k) for k in range(len(labels))], _LONGEST_NAME)


def name_states(axis: Axis, states: Labels, positions: Array | None = None) -> None:
    """Name the places 0, 1, ... of an axis after the states at `positions`, by default all."""
    positions = np.arange(len(states)) if positions is None else positions
    count = len(positions)
    places = np.arange(count) if count <= FEW else np.linspace(0, count - 1, 11).round().astype(int)
    names = [name(states, positions[place]) for place in places]
    crowded = axis is axis.axes.xaxis and max(map(len, names)) * len(names) > 75
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    axis.set_ticks(places, names, **(slant if crowded else {}))
    axis.grid(False)


def likeliest_rows(solution: Solution) -> Array:
    """The row that each state plays, or plays most often."""
    rows, mixture = solution.played
    if mixture is None:
        return rows
    order = np.lexsort((-mixture.weights.floats, solution.model.choices.state[rows]))
    likeliest: Array = rows[order[mixture.start[:-1]]]
    return likeliest


def actions_of(solution: Solution) -> Array:
    """The likeliest action of each state, and −1 where play stops."""
    model = solution.model
    stops = solution.problem.criterion.stopping_states(model)
    return np.where(stops, -1, model.choices.action[likeliest_rows(solution)])


def mark_infinite(axes: Axes, places: Array, values: Array, colours: Any, label: str = "") -> None:
    """A triangle on the upper edge for each value of +∞, and on the lower for −∞."""
    colours = np.broadcast_to(to_rgba_array(colours), (len(places), 4))
    look: dict[str, Any] = {"transform": axes.get_xaxis_transform(), "clip_on": False}
    for edge, marker, at in (1, "^", values == np.inf), (0, "v", values == -np.inf):
        if at.any():
            axes.scatter(
                places[at], [edge] * at.sum(), 50, colours[at], marker=marker, label=label, **look
            )
            axes.update_datalim(np.column_stack([places, places]), updatey=False)


def action_colours(model: MDP) -> Array:
    """RGBA for each action and, at index −1, for terminal states."""
    count = len(model.actions)
    if count <= len(COLOURS):
        return to_rgba_array([*COLOURS[:count], _TERMINAL])
    scale = matplotlib.colormaps["turbo"](np.linspace(0.05, 0.95, count))
    return np.vstack([scale, to_rgba_array(_TERMINAL)])


def action_legend(axes: Axes, model: MDP, actions: Array) -> None:
    """A key beside the axes to those of `actions` that occur, where −1 is a terminal state."""
    used, colours = np.unique(actions), action_colours(model)
    used = np.roll(used, -1) if used[0] < 0 else used  # Terminal states come last.
    used = used[:: math.ceil(len(used) / _KEY_LINES)]
    names = [name(model.actions, action) if action >= 0 else "(terminal)" for action in used]
    handles = [Patch(color=tuple(colours[action])) for action in used]
    axes.legend(handles, names, title="action", loc="upper left", bbox_to_anchor=(1, 1))


def case_name(solution: Solution) -> str:
    """`worst case`, or `best case` if nature is optimistic."""
    return "best case" if solution.problem.is_optimistic else "worst case"


def policy_name(solution: Solution) -> str:
    """`policy`, or `first decision` where the later stages are not shown."""
    return "policy" if solution.is_stationary else "first decision"


def expect(thing: object, kind: type, source: str) -> None:
    """Refuse to plot anything but a `kind`, which comes from the function `source`."""
    if not isinstance(thing, kind):
        raise InputError(
            f"this plot cannot show a {type(thing).__name__}. Give it the result of `{source}`."
        )
