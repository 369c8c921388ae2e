"""What nature does in one (state, action), and the dual function that proves it optimal."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import FancyArrowPatch

from lpmdp import limits
from lpmdp.ambiguity.wasserstein import WassersteinBalls
from lpmdp.arithmetic.arrays import Array
from lpmdp.bellman.row import Row
from lpmdp.errors import InputError
from lpmdp.model.labels import Label
from lpmdp.plots.axes import case_name, name, name_states
from lpmdp.plots.canvas import BLUE, GREY, INK, RED, caption, new_axes, number_at, styled
from lpmdp.plots.reply import Reply
from lpmdp.solvers.solution import Solution

#: Pairs of a nominal next state and a destination in the step whose dual is drawn.
MOST_COSTS = 20_000_000
#: The largest moves get an arrow. Past so many states, bars become outlines.
_ARROWS, _BARS = 8, 120
#: The nominal bar stands this far to the left of its state, and nature's as far to the right.
_SIDE = 0.2
#: The dual function is drawn through fewer points where each takes long. Both counts are one
#: more than a multiple of five, which puts a point on the optimum.
_POINTS, _FEWER_POINTS, _MANY_COSTS = 251, 26, 10**6


@styled
def law(
    solution: Solution, state: Label = None, action: Label = None, axes: Axes | None = None
) -> Axes:
    """The nominal and the worst-case law of the outcome, with arrows for the mass moved.

    By default the action is the policy's, and the state is the one where nature gains most.
    """
    reply, axes = Reply.to(solution, state, action), axes or new_axes()
    shown = reply.visible_outcomes
    places = np.arange(len(shown))
    looks = (-_SIDE, GREY, "nominal"), (_SIDE, RED, case_name(solution))
    for masses, (side, colour, label) in zip(reply.laws[:, shown], looks, strict=True):
        if len(shown) <= _BARS:
            axes.bar(places + side, masses, 2 * _SIDE, color=colour, label=label)
        else:
            axes.step(places, masses, where="mid", color=colour, linewidth=1, label=label)

    title = f"{reply.subject} {_pair(reply)}"
    if reply.has_plan:
        _draw_moves(axes, reply, shown)
        title += f": nature moves mass {sum(move.mass for move in reply.moves):.3g}"
    name_states(axes.xaxis, solution.model.outcomes, shown)
    skips = shown[-1] - shown[0] >= len(shown)
    word = solution.model.listing.outcome_word
    axes.set_xlabel(word + " (those with almost no mass are skipped)" * int(skips))
    axes.set(ylabel="probability", title=title, ylim=(0, None))
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    caption(axes, solution.problem.description())
    return axes


def _draw_moves(axes: Axes, reply: Reply, shown: Array) -> None:
    """Arrows over the bars, one above the other."""
    place = {state: k for k, state in enumerate(shown.tolist())}
    visible = [move for move in reply.moves if move.source in place and move.target in place]
    nominal, worst = reply.laws
    look: dict[str, Any] = {"color": INK, "linewidth": 0.7}
    for level, (source, target, mass) in enumerate(sorted(visible[:_ARROWS])):
        start, end = place[source] - _SIDE, place[target] + _SIDE
        height = reply.laws.max() * (1.08 + 0.075 * level)
        axes.plot([start, start, end], [nominal[source], height, height], **look)
        ends = (end, height), (end, worst[target])
        axes.add_patch(
            FancyArrowPatch(*ends, arrowstyle="-|>", mutation_scale=9, shrinkA=0, shrinkB=0, **look)
        )
        number_at(axes, (start + end) / 2, height, mass)


@styled
def dual(
    solution: Solution, state: Label = None, action: Label = None, axes: Axes | None = None
) -> Axes:
    """The dual function Σ_i p_i min_j (f_j + λc_ij) − λε^q of one step, and its optimum Q.

    For costs it has a maximum inside and the signs of λ reversed. Defaults are those of `law`.
    """
    reply = Reply.to(solution, state, action)
    model, balls = solution.model, solution.problem.balls
    if balls is None:
        raise InputError(
            "the dual function is that of a Wasserstein ball of finite order. Solve with one."
        )
    solution.problem.criterion.require("the plot of the dual function", "discounted")
    if solution.problem.is_optimistic:
        raise InputError("the dual function is drawn for the worst case, not the best.")
    if not model.choices.is_live[reply.row]:
        raise InputError("a terminal state has no step, and so no dual. Choose another state.")
    best = float(reply.plan.multiplier)
    q = model.sign * float(solution.best_row_values.q[reply.row])
    prices, values = _dual_function(reply, balls, best)

    axes = axes or new_axes()
    axes.plot(prices, values, color=BLUE, label="dual function")
    axes.axhline(q, color=GREY, linestyle="--", label=f"primal optimum Q = {q:.6g}")
    axes.plot(best, q, "o", color=RED, label=f"optimal λ = {best:.6g}")
    axes.set(xlabel="λ, the price of a unit of transport cost", ylabel="bound on Q")
    axes.set_title(f"The dual of the step at {_pair(reply)}")
    axes.legend()
    caption(axes, solution.problem.description())
    return axes


def _dual_function(reply: Reply, balls: WassersteinBalls, best: float) -> tuple[Array, Array]:
    """Prices around the `best` one, and the dual function at each."""
    model, size = reply.solution.model, balls.program_sizes()[reply.row]
    limits.require(size, MOST_COSTS, "moves in a dual", "Use a smaller model.")
    row = Row.of(balls, reply.row, model.sign * reply.solution.value.astype(float))
    # Where the budget does not bind, the scale is the price of crossing the whole space.
    highest = 2.5 * best or float(np.ptp(row.f) / (row.cost.max() or 1)) or 1
    prices = np.linspace(0, highest, _POINTS if row.cost.size < _MANY_COSTS else _FEWER_POINTS)
    return prices, model.sign * np.array([row.dual(price) for price in prices])


def _pair(reply: Reply) -> str:
    choices = reply.solution.model.choices
    state = name(choices.states, choices.state[reply.row])
    if not choices.is_live[reply.row]:
        return f"the terminal state {state}"
    return f"state {state}, action {name(choices.actions, choices.action[reply.row])}"
