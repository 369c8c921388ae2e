"""A value and its policy: as solved, as learned, and as simulated."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator

from lpmdp.arithmetic.arrays import Array
from lpmdp.errors import InputError, one_of
from lpmdp.learning.qlearning import Learning
from lpmdp.learning.simulate import Simulation
from lpmdp.model.mdp import MDP
from lpmdp.plots.axes import (
    FEW,
    action_colours,
    action_legend,
    actions_of,
    expect,
    likeliest_rows,
    mark_infinite,
    name_states,
    policy_name,
)
from lpmdp.plots.canvas import (
    COLOURS,
    GREY,
    INK,
    RED,
    caption,
    draw,
    new_axes,
    plain,
    shortened,
    styled,
)
from lpmdp.solvers.solution import Solution

#: A grid shows its policy in at most this many cells along each side, and numbers in this many.
_MARKS, _NUMBERED = 25, 10
_WALL = "#a5805b"
_COMPASS = {
    word: way
    for words, way in {
        "up north u n ↑": (0, 1), "down south d s ↓": (0, -1),
        "right east r e →": (1, 0), "left west l w ←": (-1, 0),
    }.items()
    for word in words.split()
}  # fmt: skip


def has_grid(model: MDP) -> bool:
    """Whether the states are points of the plane."""
    points = model.states.coordinates
    return points is not None and points.shape[1] == 2


@draw.register(Solution)
def _grid_or_value(solution: Solution, axes: Axes | None = None) -> Axes:
    return grid(solution, axes) if has_grid(solution.model) else value(solution, axes)


@styled
def value(solution: Solution, axes: Axes | None = None) -> Axes:
    """The value of each state, in the colour of its action."""
    expect(solution, Solution, "lpmdp.solve")
    axes, model = axes or new_axes(), solution.model
    values, actions = solution.value.astype(float), actions_of(solution)
    places, colours = np.arange(len(values)), action_colours(model)[actions]
    mark_infinite(axes, places, values, colours)
    note = " A triangle on the edge marks an infinite value." * bool(np.isinf(values).any())
    values, word = np.where(np.isinf(values), np.nan, values), _word(solution)
    if len(values) <= FEW:
        axes.bar(places, values, color=colours)
    # The dots show the action of a state whose bar has no height.
    size = 20 if len(values) <= FEW else 6
    axes.scatter(places, values, size, colours, linewidths=0, clip_on=False, rasterized=size < 20)
    name_states(axes.xaxis, model.states)
    axes.set(xlabel="state", ylabel=word)
    axes.set_title(f"The {word} and the {policy_name(solution)}")
    action_legend(axes, model, actions)
    _caption(axes, solution, note)
    return axes


@styled
def grid(solution: Solution, axes: Axes | None = None, *, orientation: str = "auto") -> Axes:
    """The value over the plane. Arrows have each action's colour and its mean nominal move.

    `orientation` is `xy`, or `rows` for (row, column) from the top left. By default, actions with
    names such as `up` and `east` point that way, and without any it is `xy`.
    """
    expect(solution, Solution, "lpmdp.solve")
    model = solution.model
    if not has_grid(model):
        raise InputError("a grid needs states that are pairs of numbers. Use `plots.value`.")
    axes = axes or new_axes(7, 5.4)
    points = orient(axes, model, one_of(orientation, ("auto", "xy", "rows"), "orientation"))
    values, word, actions = solution.value.astype(float), _word(solution), actions_of(solution)
    marked, across = _shade(axes, points, values, word)
    size = min(axes.bbox.height / axes.figure.dpi / across / 2, 0.45)  # In inches.
    if across <= _NUMBERED:
        marked, size = marked[actions[marked] >= 0], 0.75 * size
        for point, value, action in zip(points, values, actions, strict=True):
            text = format(value, ".0f" if 100 <= abs(value) < 1e5 else "z.3g")
            _write(axes, point, text if action >= 0 else f"payoff\n{text}", size * (action >= 0))
    moves = _mean_moves(model, likeliest_rows(solution)[marked], points)
    moves *= (actions[marked] >= 0)[:, None]
    _draw_actions(axes, points[marked], moves, action_colours(model)[actions[marked]], size)
    for axis, side in zip((axes.xaxis, axes.yaxis), points.T, strict=True):
        axis.set_major_locator(MaxNLocator(integer=bool((side % 1 == 0).all()), min_n_ticks=1))
    axes.grid(False)
    axes.set_title(f"The {word} and the {policy_name(solution)}")
    action_legend(axes, model, actions)
    note = " A red square marks an infinite value." * bool(np.isinf(values).any())
    _caption(axes, solution, note)
    return axes


def orient(axes: Axes, model: MDP, orientation: str = "auto") -> Array:
    """Point the axes as `grid` says. Returns each state's place, across and then up or down."""
    assert model.states.coordinates is not None
    points = model.states.coordinates.floats
    # Entry (i, j) is how far coordinate i grows with moves to the right (j = 0) or upwards.
    growth = np.array([[0.0, -1], [1, 0]]) if orientation == "rows" else np.zeros((2, 2))
    for action in range(len(model.actions) if orientation == "auto" else 0):
        rows = np.flatnonzero((model.choices.action == action) & model.choices.is_live)
        if (way := _COMPASS.get(model.actions.text(action).lower())) and len(rows):
            growth += np.outer(_mean_moves(model, rows, points).mean(axis=0), way)
    order = [1, 0] if abs(growth[::-1]).trace() > abs(growth).trace() else [0, 1]
    for axis, side, rate in zip(
        (axes.xaxis, axes.yaxis), order, growth[order].diagonal(), strict=True
    ):
        axis.set_inverted(bool(rate < 0))
        axis.set_label_text(f"{('first', 'second')[side]} coordinate")
    return points[:, order]


def _write(axes: Axes, point: Any, text: str, below: float = 0) -> None:
    """Text in a cell, under an arrow that is `below` inches long."""
    look: dict[str, Any] = {"size": 8, "ha": "center", "va": "top" if below else "center"}
    look["bbox"] = {"facecolor": "white", "linewidth": 0, "pad": 0.8, "alpha": 0.85}
    axes.annotate(text, point, (0, -44 * below), textcoords="offset points", **look)


def _caption(axes: Axes, solution: Solution, note: str) -> None:
    if len(solution.played.rows) > len(solution.model.states):
        note += " The policy is randomised: only each state's likeliest action is shown."
    caption(axes, solution.problem.description() + note)


def _word(solution: Solution) -> str:
    return solution.problem.criterion.value_word(solution.model)


def _shade(axes: Axes, points: Array, values: Array, label: str) -> tuple[Array, int]:
    """Colour the points. Returns those with room for an arrow, and how many fit on a side."""
    (xs, column), (ys, line) = (np.unique(axis, return_inverse=True) for axis in points.T)
    shades: Any
    is_infinite = np.isinf(values)
    if len(xs) * len(ys) <= 10 * len(points):
        cells = np.full((len(ys), len(xs)), np.nan)
        cells[line, column] = values
        shades = axes.pcolormesh(_edges(xs), _edges(ys), cells, cmap="bone", rasterized=True)
        x_stride, y_stride = (math.ceil(len(side) / _MARKS) for side in (xs, ys))
        marked = np.flatnonzero((column % x_stride == 0) & (line % y_stride == 0))
        across = min(max(len(xs), len(ys)), _MARKS)
        if (is_wall := np.isnan(cells)).any():
            walls = np.where(is_wall, 1, np.nan)
            axes.pcolormesh(
                _edges(xs), _edges(ys), walls, cmap=ListedColormap([_WALL]), rasterized=True
            )
            for j, i in np.argwhere(is_wall & (across <= _NUMBERED)):
                _write(axes, (xs[i], ys[j]), "wall")
    else:  # The points are scattered.
        x, y, size = points[:, 0], points[:, 1], min(400, 20_000 / len(points))
        shades = axes.scatter(x, y, size, values, cmap="bone", edgecolors=INK, linewidths=0.3)
        marked, across = np.arange(0, len(points), math.ceil(len(points) / _MARKS**2)), _MARKS
    if is_infinite.any():
        x, y = points[is_infinite].T
        axes.scatter(x, y, min(1500, 30_000 / len(points)), RED, marker="s", alpha=0.4)
    axes.figure.colorbar(shades, ax=axes, label=label, location="bottom", aspect=45)
    return marked, across


def _edges(centres: Array) -> Array:
    """The borders of cells around ascending `centres`."""
    half = np.diff(centres) / 2 if len(centres) > 1 else np.array([0.5])
    return np.concatenate(
        [centres[:1] - half[0], (centres[1:] + centres[:-1]) / 2, centres[-1:] + half[-1]]
    )


def _mean_moves(model: MDP, rows: Array, points: Array) -> Array:
    """For each of `rows`, the nominal mean of the next point minus the present one."""
    laws, _ = model.kernel.laws(rows)
    steps = points[laws.successor] - points[model.choices.state[rows]][laws.row]
    return np.column_stack([laws.mean(axis) for axis in steps.T])


def _draw_actions(axes: Axes, points: Array, moves: Array, colours: Array, size: float) -> None:
    """An arrow of `size` inches for each point, or a dot if it hardly moves."""
    lengths = np.hypot(moves[:, 0], moves[:, 1])
    moving = lengths > 0.1 * lengths.max(initial=0)
    outline: list[Any] = [withStroke(linewidth=3 * size, foreground="white")]
    look: dict[str, Any] = {"units": "inches", "scale_units": "inches", "scale": 1 / size}
    look |= {"width": size / 6, "headwidth": 3, "headlength": 3, "headaxislength": 2.7}
    if moving.any():
        arrows = *points[moving].T, *(moves[moving].T / lengths[moving])
        axes.quiver(
            *arrows, color=colours[moving], angles="xy", pivot="mid", path_effects=outline, **look
        )
    still = points[~moving]
    axes.scatter(still[:, 0], still[:, 1], (35 * size) ** 2, colours[~moving], edgecolors="white")


@styled
def convergence(*solutions: Solution, axes: Axes | None = None) -> Axes:
    """The error bound after each sweep, for one solution or several."""
    for solution in solutions or [None]:
        expect(solution, Solution, "lpmdp.solve")
    if any(solution.is_rational for solution in solutions):
        raise InputError("an exact solve has no error to plot. Solve in floats.")
    axes = axes or new_axes()
    for solution in solutions:
        errors = solution.error_history
        label = f"{solution.method.replace('-', ' ')}, {solution.backend}"
        marker = "o" * (len(errors) <= 60)
        axes.semilogy(range(1, len(errors) + 1), errors, marker=marker, markersize=4, label=label)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set(xlabel="iteration", ylabel="error bound", title="Convergence")
    axes.legend()
    settings = dict.fromkeys(solution.problem.description() for solution in solutions)
    caption(axes, " ".join(settings))
    return axes


@draw.register(Learning)
@styled
def learning(result: Learning, axes: Axes | None = None) -> Axes:
    """The largest error of the learned value against the number of steps."""
    expect(result, Learning, "lpmdp.learn")
    axes, steps = axes or new_axes(), result.checkpoints
    axes.plot(steps, result.errors, marker=".", label=f"Q-learning, seed {result.seed}")
    late = steps[steps**2 >= steps[-1]]
    axes.plot(late, result.error * np.sqrt(steps[-1] / late), "--", color=GREY, label="1 / √steps")
    axes.set(xscale="log", yscale="log" if result.errors.all() else "linear")
    axes.set(xlabel="steps", ylabel="largest error")
    axes.set_title("The learned value against the solved one")
    axes.legend()
    caption(axes, result.solution.problem.description())
    return axes


@draw.register(Simulation)
@styled
def returns(result: Simulation, axes: Axes | None = None) -> Axes:
    """Each policy's distribution of returns, with the confidence interval of its mean."""
    expect(result, Simulation, "lpmdp.simulate")
    axes, shares = axes or new_axes(), np.linspace(0, 1, min(result.returns.shape[1], 1000))
    runs = zip(shortened(result.names, 30), result.returns, result.estimates, COLOURS, strict=False)
    labels = []
    for name, sample, (mean, low, high, _), colour in runs:
        labels.append(f"{plain(name)}: mean {mean:.4g} ± {high - mean:.2g}")
        axes.step(np.quantile(sample, shares, method="lower"), shares, color=colour, where="post")
        axes.axvspan(low, high, color=colour, alpha=0.3)
    word, kind = result.return_word, "discounted " * result.problem.criterion.uses_discount
    axes.set(xlabel=kind + word, ylabel="share of episodes at or below")
    axes.set_title(
        f"Each episode's {word}, and {100 * result.confidence:g}% intervals for the means"
    )
    axes.legend(list(axes.lines), labels)  # Left to itself, it skips names that start with `_`.
    caption(axes, f"{result.problem.description()} {result.account}")
    return axes
