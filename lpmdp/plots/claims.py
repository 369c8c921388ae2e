"""The paper's claims against the numbers, and how things change with the radius."""

import math
from itertools import islice, pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from lpmdp.arithmetic.arrays import Array
from lpmdp.errors import InputError
from lpmdp.model.mdp import MDP
from lpmdp.model.parameters import whole
from lpmdp.plots.axes import (
    FEW,
    action_colours,
    action_legend,
    expect,
    likeliest_rows,
    mark_infinite,
    name,
    name_states,
    policy_name,
)
from lpmdp.plots.canvas import BLUE, COLOURS, GREY, INK, caption, draw, new_axes, styled
from lpmdp.sensitivity.curve import Curve
from lpmdp.sensitivity.result import Sweep
from lpmdp.solvers.problem import RobustProblem
from lpmdp.theory.claims import theory_of
from lpmdp.theory.lemmas import lipschitz_run, lipschitz_starts
from lpmdp.theory.verification import Verification

_INSTANCE: dict[str, Any] = {"color": GREY, "linestyle": "--", "label": "instance bound"}
_MARKERS = "osD^vPX"
#: No picture has room for more rows or columns of colour than this.
_PIXELS = 1000


@draw.register(Sweep)
@draw.register(Verification)
@styled
def gap(result: Sweep | Verification, axes: Axes | None = None) -> Axes:
    """The gap against its bounds: by radius for a sweep, by state for a verification.

    For a sweep of the coin toss this is Figure 1 of Neufeld and Sester.
    """
    axes = axes or new_axes()
    if isinstance(result, Verification):
        _gap_by_state(result, axes)
        caption(axes, result.robust.problem.description())
    else:
        expect(result, Sweep, "lpmdp.sweep` or `lpmdp.verify")
        gap_by_radius(result, result.bound, result.instance_bound, axes)
        caption(axes, result.description())
    return axes


def _theorem(problem: RobustProblem) -> dict[str, Any]:
    """How the paper's bound is drawn, and its name under this criterion."""
    label = "bound of " * problem.criterion.uses_discount + theory_of(problem).evidence.bound_source
    return {"color": INK, "linewidth": 2, "label": label}


def _gap_formula(model: MDP) -> str:
    """The gap, with the sign that makes it positive."""
    return r"$V^{\mathrm{true}} - V$" if model.sense == "max" else r"$V - V^{\mathrm{true}}$"


def gap_title(is_centred: bool) -> str:
    """Under a true law apart from the centre, the gap also holds the error of the nominal one."""
    return "what robustness costs" if is_centred else "the robust value against the true one"


@styled
def gap_by_radius(result: Sweep, theorem: Any, instance: Any, axes: Axes) -> Axes:
    """The gaps of a sweep under two bounds, each with a number or None for every radius."""
    radii, gaps = result.radii.astype(float), result.gap.astype(float)
    mark_infinite(axes, radii, gaps.max(axis=1), INK, "an infinite gap")
    mark_infinite(axes, radii, gaps.min(axis=1).clip(max=0), INK, "a gap of −∞")
    gaps = np.where(np.isfinite(gaps), gaps, np.nan)
    for bound, style in (theorem, None), (instance, _INSTANCE):
        if known := sum(entry is not None for entry in bound):
            style = style or _theorem(result.problem)
            axes.plot(radii, np.array(bound, float), marker="_" * (known == 1), **style)
    groups = _coinciding(gaps, 4 * float(result.gap_error))
    if groups is None:
        least, median, largest = np.quantile(gaps, [0, 0.5, 1], axis=1)
        axes.plot(radii, largest, color=BLUE, label="largest gap")
        axes.plot(radii, median, color=BLUE, linestyle=":", label="median gap")
        label = f"all {gaps.shape[1]:,} states"
        axes.fill_between(radii, least, largest, color=BLUE, alpha=0.15, linewidth=0, label=label)
    for group, colour, marker in zip(groups or [], COLOURS, _MARKERS, strict=False):
        style = {"marker": marker, "markersize": 3.5, "markevery": math.ceil(len(radii) / 25)}
        if not result.problem.criterion.uses_discount:  # A line would hide a jump.
            style |= {"linestyle": ":", "markevery": 1}
        axes.plot(
            radii, gaps[:, group[0]], color=colour, label=_named(result.model, group), **style
        )
    title = gap_title(result.true_kernel is result.model.kernel).capitalize()
    axes.set(xlabel="radius ε", ylabel=_gap_formula(result.model), title=title)
    axes.legend(loc="upper left")
    return axes


def _coinciding(gaps: Array, noise: float) -> list[list[int]] | None:
    """The states, grouped by curve; None if there are more curves than colours."""
    groups: list[list[int]] = []
    left = np.arange(gaps.shape[1])
    while len(left) and len(groups) < len(COLOURS):
        same = np.isclose(gaps[:, left], gaps[:, left[:1]], 0, noise, equal_nan=True).all(axis=0)
        groups.append(left[same].tolist())
        left = left[~same]
    return None if len(left) else groups


def _named(model: MDP, group: list[int]) -> str:
    names = [name(model.states, state) for state in group[:3]]
    if len(group) > 3 or len("".join(names)) > 24:
        return f"state {names[0]} and {len(group) - 1:,} more"
    return f"state{'s' * (len(group) > 1)} {', '.join(names)}"


def _gap_by_state(result: Verification, axes: Axes) -> None:
    if result.gap is None:
        raise InputError("without a true kernel there is no gap to plot. Add --true MODEL.")
    gaps, theorem = result.gap.astype(float), _theorem(result.robust.problem)
    for bound, style in ((result.bound, theorem), (result.instance_bound, _INSTANCE)):
        if bound is not None:
            axes.axhline(float(bound), **style)
    if len(gaps) <= FEW:
        axes.bar(np.arange(len(gaps)), gaps, color=BLUE, label="gap")
    else:
        axes.plot(gaps, ".", color=BLUE, markersize=3, label="gap", rasterized=True)
    axes.update_datalim([(0, 0)])
    name_states(axes.xaxis, result.states)
    title = gap_title(result.evidence.is_centred).capitalize()
    axes.set(xlabel="state", ylabel=_gap_formula(result.robust.model), title=title)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))


@draw.register(Curve)
@styled
def curve(result: Curve, axes: Axes | None = None) -> Axes:
    """Each state's value, with a dot where its formula changes and a line at each switch."""
    expect(result, Curve, "lpmdp.curve")
    axes, model, pieces = axes or new_axes(), result.problem.model, result.pieces
    points = [float(point) for point in result.breakpoints]
    end = float(pieces[-1].end) if pieces[-1].end else 1.15 * max(points, default=1)
    # Without a horizon, V has a pole at discount 1 and (1 − α)V has none.
    has_pole = result.over == "discount" and result.problem.criterion.is_contraction
    x = np.union1d(np.linspace(0, end, 120), points).clip(0, 1 - 1e-9 if has_pole else None)
    piece = np.searchsorted(points, x, "right")
    values = np.array(
        [[f(at) for f in pieces[k].value] for k, at in zip(piece, x, strict=True)], float
    )
    values *= (1 - x[:, None]) if has_pole else 1
    groups = _coinciding(values, 0)
    for group in groups or [[s] for s in range(len(model.states))]:
        s = group[0]
        changes = [pieces[k].value[s] != pieces[j].value[s] for j, k in pairwise(piece)]
        style: dict[str, Any] = {"label": _named(model, group)} if groups else {"color": BLUE}
        axes.plot(x, values[:, s], marker="o", markersize=3, markevery=[False, *changes], **style)
    for k, at in enumerate(dict.fromkeys(switch.at for switch in result.switches)):
        axes.axvline(float(at), color=GREY, linestyle=":", label="_" if k else "an action changes")
    if groups or result.switches:
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    axes.set_xlabel(f"{result.over} {pieces[0].value[0].symbol}")
    axes.set_ylabel("(1 − α) × " * has_pole + model.value_word)
    axes.set_title(f"The exact {model.value_word}, with a dot where a formula changes")
    caption(axes, result.description())
    return axes


@styled
def policy(result: Sweep, axes: Axes | None = None) -> Axes:
    """The optimal action by state and radius. Colours change at the located switches."""
    expect(result, Sweep, "lpmdp.sweep")
    axes, model = axes or new_axes(), result.model
    # Each state that is drawn stands for those up to the next.
    states = np.arange(0, len(model.states), math.ceil(len(model.states) / _PIXELS))
    edges, actions = _stretches(result, states)
    if len(result.grid) == 1:
        axes.set_xticks(result.radii.astype(float))
    actions = np.where(result.problem.criterion.stopping_states(model)[states], -1, actions)
    places = np.append(states, len(model.states)) - 0.5
    axes.pcolormesh(edges, places, action_colours(model)[actions.T], rasterized=True)
    if len(model.states) <= FEW:
        axes.hlines(places, edges[0], edges[-1], color="white", linewidth=1.5)
    name_states(axes.yaxis, model.states)
    axes.grid(False)
    is_shared = result.problem.is_shared
    title = f"The optimal {policy_name(result.solutions[0])}" + "'s likeliest action" * is_shared
    axes.set(xlabel="radius ε", ylabel="state", title=title)
    action_legend(axes, model, actions)
    is_coarse = len(result.grid) > 1 and not is_shared and result.has_more_switches
    note = " Not all switches were located: each radius colours the stretch nearest to it."
    caption(axes, result.description() + note * is_coarse)
    return axes


def _stretches(result: Sweep, states: Array) -> tuple[Array, Array]:
    """The ends of the stretches of radii that have one policy, and its actions in `states`."""
    model, radii, is_shared = result.model, result.radii.astype(float), result.problem.is_shared
    if len(radii) > 1 and not (is_shared or result.has_more_switches):
        return _between_switches(result, states)
    every = math.ceil(len(radii) / _PIXELS)
    played = np.array([*map(likeliest_rows, result.solutions)]) if is_shared else result.played
    actions = model.choices.action[played[::every, states]]
    if len(radii) == 1:
        return radii + np.array([-0.5, 0.5]), actions
    # Each radius colours the stretch that is nearest to it.
    middles = (radii[::every][1:] + radii[::every][:-1]) / 2
    return np.concatenate([radii[:1], middles, radii[-1:]]), actions


def _between_switches(result: Sweep, states: Array) -> tuple[Array, Array]:
    """`_stretches`, where all switches are known."""
    model, column = result.model, {result.model.states[s]: k for k, s in enumerate(states)}
    switches = [switch for switch in result.switches if switch.state in column]
    actions = np.tile(model.choices.action[result.played[0, states]], (len(switches) + 1, 1))
    # A state starts with the action that its first switch leaves.
    for switch in reversed(switches):
        actions[:, column[switch.state]] = model.actions.index(switch.before)
    for k, switch in enumerate(switches, 1):
        actions[k:, column[switch.state]] = model.actions.index(switch.after)
    edges = [result.grid[0], *(switch.radius for switch in switches), result.grid[-1]]
    return np.maximum.accumulate(np.array(edges, float)), actions


@styled
def lipschitz(result: Verification, steps: int = 15, axes: Axes | None = None) -> Axes:
    """Lemma 4.1: the Lipschitz constant of the n-th iterate from each start, and its bound."""
    expect(result, Verification, "lpmdp.verify")
    result.robust.problem.criterion.require("the plot of iterates", "discounted")
    if result.claim("lemma-4.1").verdict == "inapplicable":
        raise InputError(f"Lemma 4.1 is inapplicable: {result.claim('lemma-4.1').detail}.")
    axes, evidence = axes or new_axes(), result.evidence
    n = np.arange(1, whole(steps, "steps", 1, 500) + 1)
    for k, (label, start) in enumerate(lipschitz_starts(evidence).items()):
        run = [found for found, *_ in islice(lipschitz_run(evidence, start, label), len(n))]
        bound = [float(min(found.right.high, 10**300)) for found in run]
        if k == 0:
            axes.plot(n, bound, color=INK, linewidth=2, label="bound of Lemma 4.1")
        steepness, marker = [float(found.left) for found in run], _MARKERS[k % len(_MARKERS)]
        axes.plot(n, steepness, marker=marker, markersize=3.5, label=f"from {label}")
    if bound[-1] > 100 * bound[0]:
        axes.set_yscale("log")
    else:
        axes.set_ylim(bottom=0)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="n", ylabel=r"Lipschitz constant of $(T^{\mathrm{true}})^n v$")
    axes.set_title("How steep the iterates become")
    axes.legend(loc="best")
    caption(axes, result.robust.problem.description())
    return axes
