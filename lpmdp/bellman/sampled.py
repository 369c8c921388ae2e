"""An unbiased estimate of a row's robust step from one sampled transition, for Q-learning.

After seeing (x, a, x′), put f(y) = r(x, a, y) + αv(y) and solve the step at P̂(x, a) for its
multiplier λ. Then min_y (f(y) + λ c(x′, y)) − λB has the robust step as its mean over x′, by
duality. The minimum needs no search: nature's plan sends x′ to a y that attains it.
"""

import math
from typing import NamedTuple

import numpy as np

from lpmdp.ambiguity.wasserstein import WassersteinBalls
from lpmdp.arithmetic.arrays import Array, frozen
from lpmdp.bellman.compiled import CompiledStep
from lpmdp.bellman.loops.backup import Scratch
from lpmdp.bellman.loops.greedy import solve_row_greedy
from lpmdp.bellman.loops.line import solve_row_cutting_plane
from lpmdp.bellman.loops.rows import Plans, Rows, plan_value
from lpmdp.bellman.loops.search import prepare_search
from lpmdp.bellman.loops.search_data import TREE, CostIndex, Outcomes
from lpmdp.bellman.step import rounding
from lpmdp.jit import inlined

#: The minorant lies this share of the range of f below f, so that few updates fall under it.
_MARGIN = 0.02
#: The cells of `SampledStep.counters`: the minorant's lowest state, and the updates until a refit.
_LOWEST, _UNTIL_FIT = range(2)


class SampledStep(NamedTuple):
    """The data of a compiled step, for a v that changes one state at a time. Costs are negated."""

    rows: Rows
    plans: Plans
    costs: CostIndex
    scratch: Scratch
    sign: float
    #: αv. Change it only through `set_future`.
    future: Array
    #: The reward of each entry of the kernel, and the part that only the destination decides.
    earned: Array
    arrival: Array
    #: Whether a row's listed rewards differ from `arrival`.
    is_own: Array
    negligible: Array
    #: A function below the f that rows share. The search's `lower_bounds` are fitted to it, and so
    #: outlive many updates.
    minorant: Array
    lower_bounds: Array
    counters: Array


def sampled_step(balls: WassersteinBalls, v: Array) -> SampledStep:
    """The step over `balls`, starting from the value `v`."""
    step, model = CompiledStep(balls), balls.model
    arrival = np.zeros(len(v)) if step.arrival is None else model.sign * step.arrival
    arrival, future = arrival + (np.inf if balls.support.listed_only else 0), step.discount * v
    # A penalty that every state can avoid leaves the values, and so their rounding, small.
    unavoidable = np.minimum.reduceat(step.reward_sizes, model.choices.start[:-1]).max()
    sizes = (step.reward_sizes + unavoidable) / (1 - step.discount)
    return SampledStep(
        # f changes with every update, so no row may reuse the hulls of another.
        rows=step.rows._replace(is_own=np.ones(len(model.choices), bool)),
        plans=step.plans,
        costs=step.cost_index,
        scratch=step.fresh_scratch(0, arrival + future),
        sign=float(model.sign),
        future=future,
        earned=frozen(model.sign * balls.support.rewards.along(model.kernel)),
        arrival=frozen(arrival),
        is_own=frozen(step.rows.is_own & (len(step.rows.table) == 0)),
        negligible=np.asarray(rounding(model.kernel.widest, sizes)),
        minorant=np.zeros(len(v)),
        lower_bounds=step.lower_bounds if step.cost_index.kind == TREE else np.empty(0),
        counters=np.zeros(2, np.int64),
    )


@inlined
def set_future(step: SampledStep, state: int, future: float) -> None:
    """Change αv in one state."""
    step.future[state], step.scratch.f[state] = future, future + step.arrival[state]
    step.counters[_UNTIL_FIT] -= 1
    if step.scratch.f[state] < step.minorant[state]:
        step.counters[_UNTIL_FIT] = 0


@inlined
def sampled_target(step: SampledStep, row: int, entry: int) -> float:
    """min_y (f(y) + λ c(x′, y)) − λB, where x′ is the successor of `entry`."""
    rows, plans, scratch = step.rows, step.plans, step.scratch
    if rows.budget[row] <= 0:
        return float(step.earned[entry] + step.future[rows.outcome[entry]])
    f, first, last = scratch.f, rows.start[row] + 0, rows.start[row + 1] + 0
    if len(rows.table) > 0:
        for state in range(len(f)):
            f[state] = step.sign * rows.table[row, state] + step.future[state]
        if len(rows.line) > 0:
            return _target_on_line(step, row, entry)
        lowest = prepare_search(step.costs, f, step.lower_bounds)
        least = f[lowest]
    else:
        if step.counters[_UNTIL_FIT] <= 0:
            _fit_minorant(step)
        lowest = step.counters[_LOWEST]
        least = step.minorant[lowest]
    if step.is_own[row]:
        for own in range(first, last):
            state = rows.outcome[own]
            f[state] = step.sign * rows.listed[own] + step.future[state]
            least = min(least, f[state])
    lower_bounds = step.lower_bounds
    if step.is_own[row] and last - first > step.costs.longest_scan:  # It is searched, not scanned.
        lower_bounds = scratch.lower_bounds
        lowest = prepare_search(step.costs, f, lower_bounds)
        least = f[lowest]

    outcomes = Outcomes(f, lower_bounds, lowest, least, step.negligible[row])
    buffers, hulls, moves = scratch.search_buffers, scratch.hulls, scratch.next_moves
    moves.paid[entry - first] = 0.0
    solve_row_greedy(rows, plans, step.costs, outcomes, buffers, hulls, moves, row, -math.inf)
    excess = moves.paid[entry - first] - rows.budget[row]
    target = step.sign * rows.base[row] + f[plans.target[entry]] + plans.multiplier[row] * excess

    if step.is_own[row]:
        for own in range(first, last):
            state = rows.outcome[own]
            f[state] = step.future[state] + step.arrival[state]
    return float(target)


@inlined
def _target_on_line(step: SampledStep, row: int, entry: int) -> float:
    """The method for lines finds λ sooner, and then the minimum over y takes one pass."""
    rows, plans, f, squared = step.rows, step.plans, step.scratch.f, step.costs.squared
    known, guess = plan_value(rows, plans, f, row), 1.0 / len(f)
    buffers, tolerance = step.scratch.line_buffers, step.negligible[row]
    solve_row_cutting_plane(
        rows, plans, buffers, f, squared, row, known, guess, -math.inf, tolerance
    )
    seen, price, least = rows.line[rows.outcome[entry]], plans.multiplier[row], math.inf
    for state in range(len(f)):
        gap = abs(rows.line[state] - seen)
        least = min(least, f[state] + price * (gap * gap if squared else gap))
    return float(least - price * rows.budget[row])


@inlined
def _fit_minorant(step: SampledStep) -> None:
    """Fit the bounds to the present f. Done once in S updates, this costs little."""
    f = step.scratch.f
    low = high = f[0]
    for state in range(len(f)):
        low, high = min(low, f[state]), max(high, f[state])
    margin = 0.0 if step.rows.listed_only else _MARGIN * (high - low)  # There f is infinite.
    for state in range(len(f)):
        step.minorant[state] = f[state] - margin
    step.counters[_LOWEST] = prepare_search(step.costs, step.minorant, step.lower_bounds)
    step.counters[_UNTIL_FIT] = len(f)
