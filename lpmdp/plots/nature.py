"""What nature does in one (state, action), and why she stops there."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import FancyArrowPatch

from lpmdp.ambiguity.wasserstein import WassersteinBalls
from lpmdp.arithmetic.arrays import Array
from lpmdp.bellman.step import Transport
from lpmdp.errors import InputError
from lpmdp.model.labels import Label
from lpmdp.plots.axes import case_name, expect, name, name_states
from lpmdp.plots.canvas import BLUE, GREY, INK, RED, caption, new_axes, styled
from lpmdp.solvers.solution import Solution

#: The largest moves get an arrow.
_ARROWS = 8
#: States with less than this share of the largest mass are left off a crowded axis.
_INVISIBLE = 1e-3


@styled
def law(
    solution: Solution, state: Label = None, action: Label = None, axes: Axes | None = None
) -> Axes:
    """The nominal and the worst-case law of the next state, with arrows for the mass moved.

    By default the action is the policy's, and the state is the one where nature gains most.
    """
    row, axes, model = _chosen_row(solution, state, action), axes or new_axes(), solution.model
    model.require_law()
    laws = np.zeros((2, len(model.states)))
    for masses, kernel in zip(laws, (model.kernel, solution.worst_case), strict=True):
        masses[kernel.successor[kernel.entries(row)]] = kernel.probabilities()[kernel.entries(row)]
    top = laws.max()
    shown = np.flatnonzero((laws.max(axis=0) > _INVISIBLE * top) | (len(model.states) <= 15))
    places = np.arange(len(shown))
    for masses, side, colour, label in zip(
        laws, (-0.2, 0.2), (GREY, RED), ("nominal", case_name(solution)), strict=True
    ):
        axes.bar(places + side, masses[shown], 0.4, color=colour, label=label)

    title = f"The next state from {_pair(solution, row)}"
    if isinstance(solution.setting.sets, WassersteinBalls) and not solution.setting.is_optimistic:
        moved = _draw_moves(axes, _transport(solution, row), shown, laws)
        title += f": nature moves mass {moved:.3g}"
    name_states(axes.xaxis, model.states, shown)
    axes.set(xlabel="next state", ylabel="probability", title=title)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    caption(axes, solution.setting.description())
    return axes


def _draw_moves(axes: Axes, plan: Transport, shown: Array, laws: Array) -> float:
    """Arrows above the bars, one above the other. Returns all the mass that moves."""
    source, target, mass = plan.source, plan.target, plan.mass.astype(float)
    moves = np.flatnonzero((source != target) & (mass > 0))
    visible = moves[np.isin(source[moves], shown) & np.isin(target[moves], shown)]
    largest = np.sort(visible[np.argsort(-mass[visible])[:_ARROWS]])
    top = laws.max()
    for level, k in enumerate(largest):
        start, end = np.searchsorted(shown, [source[k], target[k]]) + np.array([-0.2, 0.2])
        height = top * (1.08 + 0.075 * level)
        axes.plot([start, start, end], [laws[0, source[k]], height, height], color=INK, lw=0.7)
        ends = (end, height), (end, laws[1, target[k]])
        look: dict[str, Any] = {"arrowstyle": "-|>", "mutation_scale": 9, "linewidth": 0.7}
        axes.add_patch(FancyArrowPatch(*ends, color=INK, shrinkA=0, shrinkB=0, **look))
        box = {"color": "white", "pad": 0.5}
        axes.text(
            (start + end) / 2,
            height,
            f"{mass[k]:.2g}",
            size=7.5,
            ha="center",
            va="center",
            bbox=box,
        )
    return float(mass[moves].sum())


@styled
def dual(
    solution: Solution, state: Label = None, action: Label = None, axes: Axes | None = None
) -> Axes:
    """The dual function Σ_i p_i min_j (f_j + λc_ij) − λε^q of one step, and its optimum Q.

    For costs it has a maximum inside and the signs of λ reversed. Defaults are those of `law`.
    """
    row, model, balls = _chosen_row(solution, state, action), solution.model, solution.setting.sets
    if not isinstance(balls, WassersteinBalls):
        raise InputError("the dual function is that of a Wasserstein ball. Solve with one.")
    if solution.setting.horizon is not None or solution.setting.is_optimistic:
        raise InputError("the dual function is drawn for an infinite horizon and the worst case.")
    axes, entries, order = axes or new_axes(), model.kernel.entries(row), float(balls.order)
    targets, p = balls.reach.destinations(model, row), model.kernel.probabilities()[entries]
    future = float(model.discount) * solution.value.astype(float)[targets]
    f = model.sign * (balls.reach.rewards.at(np.array(row), targets) + future)
    sources, p = model.kernel.successor[entries][p > 1e-12], p[p > 1e-12]
    cost = balls.geometry.distances(sources[:, None], targets) ** order

    best = float(_transport(solution, row).multiplier)
    # Where the budget does not bind, the scale is the price of crossing the whole space.
    prices = np.linspace(0, 2.5 * best or float(np.ptp(f) / (cost.max() or 1)) or 1, 251)
    means = np.array([p @ (f + price * cost).min(axis=1) for price in prices])
    values = model.sign * (means - prices * balls.radii.floats[row] ** order)
    q = model.sign * float(solution.row_values.q[row])

    axes.plot(prices, values, color=BLUE, label="dual function")
    axes.axhline(q, color=GREY, linestyle="--", label=f"primal optimum Q = {q:.6g}")
    axes.plot(best, q, "o", color=RED, label=f"optimal λ = {best:.6g}")
    axes.set(xlabel="λ, the price of a unit of transport cost", ylabel="bound on Q")
    axes.set_title(f"The dual of the step at {_pair(solution, row)}")
    axes.legend()
    caption(axes, solution.setting.description())
    return axes


def _chosen_row(solution: Solution, state: Label, action: Label) -> int:
    expect(solution, Solution, "lpmdp.solve")
    model, rows = solution.model, solution.played.rows
    if state is None:
        future = float(model.discount) * solution.value.astype(float)[model.kernel.successor]
        earned = model.rewards.along(model.kernel) + future
        nominal = np.add.reduceat(earned * model.kernel.probabilities(), model.kernel.start[:-1])
        gain = (model.sign * nominal - solution.row_values.q.astype(float))[rows]
        rows = rows[[np.where(model.choices.is_live[rows], gain.round(9), -np.inf).argmax()]]
        state = model.states[model.choices.state[rows[0]]]
    if action is not None:
        return model.choices.row(state, action)
    return int(rows[np.searchsorted(model.choices.state[rows], model.states.index(state))])


def _transport(solution: Solution, row: int) -> Transport:
    step: Any = solution.row_values.step
    plan: Transport = step.transport(row)
    return plan


def _pair(solution: Solution, row: int) -> str:
    choices = solution.model.choices
    state, action = name(choices.states, choices.state[row]), choices.action[row]
    return f"state {state}, action {name(choices.actions, action)}"
