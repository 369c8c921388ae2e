"""The robust step on a line, for q = 1 or 2, by a search on the multiplier. Floats only.

At the price λ each source i goes to a j that minimises f[j] + λ c(i, j), and on a line one pass
finds all of those. Each such plan gives a tangent to the concave dual function. The search keeps
one plan within the budget and one beyond it, and tries the λ at which their tangents cross.

This serves rewards that differ for every (row, destination), where no hull can be shared.
The search ends when the value is settled, which may leave λ rough: it is no use for slopes.
"""

import math
from typing import NamedTuple

import numpy as np

from lpmdp.arithmetic.arrays import Array
from lpmdp.bellman.loops.rows import Plans, Rows
from lpmdp.jit import compilable, inlined, signed

_MOST_PASSES = 200


class LineBuffers(NamedTuple):
    """Scratch space: three plans, each a destination for every state, and work arrays."""

    destination: Array
    minima: Array
    other: Array


@inlined
def solve_row_cutting_plane(
    rows: Rows,
    plans: Plans,
    line_buffers: LineBuffers,
    f: Array,
    squared: bool,
    row: int,
    known: float,
    guess: float,
    cutoff: float,
    tolerance: float,
) -> tuple[float, float]:
    """An upper bound on nature's minimum of the mean of f, and how far above it that can be.

    `known` is the mean under the row's last plan. Writes a better plan if there is one, unless
    the bound falls to `cutoff` first. `guess` is a λ to try if the row has none of its own.
    """
    budget = rows.budget[row]
    first, last = signed(rows.start[row]), signed(rows.start[row + 1])
    while rows.probability[first] <= rows.negligible_mass:
        first += 1
    while rows.probability[last - 1] <= rows.negligible_mass:
        last -= 1
    sources, masses = rows.outcome[first:last], rows.probability[first:last]
    within, beyond, trial = 0, 1, 2
    within_mean = within_cost = beyond_mean = beyond_cost = 0.0
    for place, state in enumerate(sources):
        line_buffers.destination[within, state] = state
        within_mean += masses[place] * f[state]
    spread = _spread(f, signed(sources[0]), signed(sources[-1]) + 1) if squared else 0.0

    lower, factor = -math.inf, 1.03
    price = max(_last_slope(rows, plans, f, squared, row, guess), tolerance / budget)
    within_price, beyond_price, best_price = math.inf, 0.0, 0.0
    for passes in range(1, _MOST_PASSES + 1):
        x, destination = rows.line, line_buffers.destination[trial]
        if squared:
            _argmin_squared(x, f, price, spread, sources, line_buffers, destination)
        else:
            _argmin_absolute(x, f, price, line_buffers.minima, line_buffers.other, destination)
        mean = cost = 0.0
        for place in range(len(sources)):
            source = sources[place]
            mean += masses[place] * f[destination[source]]
            cost += masses[place] * _cost(x, source, destination[source], squared)
        if mean + price * (cost - budget) > lower:
            lower, best_price = mean + price * (cost - budget), price
        if known - lower <= tolerance:
            break
        if cost <= budget:
            within, trial, within_mean, within_cost, within_price = trial, within, mean, cost, price
        else:
            beyond, trial, beyond_mean, beyond_cost, beyond_price = trial, beyond, mean, cost, price

        upper, crossing = within_mean, 0.0
        if beyond_price > 0:
            crossing = (within_mean - beyond_mean) / (beyond_cost - within_cost)
            upper -= crossing * (budget - within_cost)
        if upper <= cutoff:
            plans.multiplier[row] = price
            return upper, 0.0
        is_stuck = passes == _MOST_PASSES
        if beyond_price == 0:
            price = max(price / factor, tolerance / budget / 2)
        elif within_price == math.inf:
            price = min(price * factor, crossing) if factor < 1e9 else crossing
        else:
            price, is_stuck = crossing, is_stuck or not beyond_price < crossing < within_price
        factor = min(factor**3, 1e9)
        if upper - lower <= tolerance or is_stuck:
            # A mix of whole sources may miss `upper`, and then the search goes on.
            ends = line_buffers.destination, within, beyond if beyond_price > 0 else within
            known = _mix_plans(rows, plans, ends, f, squared, row, first, last, within_cost)
            if known - lower <= tolerance or is_stuck:
                break
    plans.multiplier[row] = best_price
    return known, known - lower


@inlined
def _cost(x: Array, i: int, j: int, squared: bool) -> float:
    gap: float = abs(x[i] - x[j])
    return gap * gap if squared else gap


@inlined
def _last_slope(rows: Rows, plans: Plans, f: Array, squared: bool, row: int, guess: float) -> float:
    """The slope that the last plan's split move has now: λ itself, if that plan is still best."""
    entry = plans.split_entry[row]
    source, near, far = rows.outcome[entry], plans.target[entry], plans.split_target[row]
    if plans.split_mass[row] > 0 and f[near] > f[far]:
        extra = _cost(rows.line, source, far, squared) - _cost(rows.line, source, near, squared)
        return float((f[near] - f[far]) / extra)
    return float(plans.multiplier[row]) if plans.multiplier[row] > 0 else guess


@inlined
def _mix_plans(
    rows: Rows,
    plans: Plans,
    ends: tuple[Array, int, int],
    f: Array,
    squared: bool,
    row: int,
    first: int,
    last: int,
    spent: float,
) -> float:
    """Switch sources from the plan `within` the budget to the one `beyond`, while it lasts."""
    x, left, mean = rows.line, rows.budget[row] - spent, 0.0
    (destination, within, beyond), plans.split_mass[row] = ends, 0.0
    for entry in range(first, last):
        source, mass = rows.outcome[entry], rows.probability[entry]
        near, far = destination[within, source], destination[beyond, source]
        if near != far and left > 0 and f[far] < f[near]:
            extra = _cost(x, source, far, squared) - _cost(x, source, near, squared)
            if mass * extra <= left:
                near = far
                left -= mass * extra
            else:
                plans.split_entry[row], plans.split_target[row] = entry, far
                plans.split_mass[row] = min(left / extra, mass)
                mean += plans.split_mass[row] * (f[far] - f[near])
                left = 0.0
        plans.target[entry] = near
        mean += mass * f[near]
    return mean


@inlined
def _spread(f: Array, low: int, high: int) -> float:
    """The most that a source in `low:high` can gain."""
    least, most = f[0], f[low]
    for value in f:
        least = value if value < least else least
    for value in f[low:high]:
        most = value if value > most else most
    return float(most - least)


@compilable
def _argmin_absolute(
    x: Array, f: Array, price: float, minima: Array, right: Array, left: Array
) -> None:
    """Write argmin of f[j] + price·|x[i] − x[j]| to `left`: the better of left and right.

    The two running minima share a loop and are written so that they compile without branches.
    """
    to_left = to_right = math.inf
    on_left = on_right = 0
    for i in range(len(x)):
        k = np.uint32(len(x) - 1 - i)
        key = f[i] - price * x[i]
        on_left = i if key <= to_left else on_left
        to_left = key if key < to_left else to_left
        minima[0, i], left[i] = to_left, on_left
        key = f[k] + price * x[k]
        on_right = signed(k) if key <= to_right else on_right
        to_right = key if key < to_right else to_right
        minima[1, k], right[k] = to_right, on_right
    for i in range(len(x)):
        one, other = left[i], right[i]
        left[i] = one if minima[0, i] + 2 * price * x[i] <= minima[1, i] else other


@compilable
def _argmin_squared(
    x: Array,
    f: Array,
    price: float,
    spread: float,
    sources: Array,
    buffers: LineBuffers,
    destination: Array,
) -> None:
    """Argmin of f[j] + price·(x[i] - x[j])², from the lower envelope of these parabolas."""
    begins, envelope = buffers.minima[0], buffers.other
    first = low = signed(sources[0])
    last = high = signed(sources[-1]) + 1
    reach = math.sqrt(spread / price)  # No gain pays for a longer move.
    while first > 0 and x[low] - x[first] <= reach:
        first -= 1
    while last < len(x) and x[last - 1] - x[high - 1] <= reach:
        last += 1

    top, envelope[0], begins[0] = 0, first, -math.inf
    top_x, top_f, top_begins = x[first], f[first], -math.inf
    for j in range(max(first, 0) + 1, last):
        while True:
            crossing = ((f[j] - top_f) / (price * (x[j] - top_x)) + x[j] + top_x) / 2
            if crossing > top_begins:
                break
            top -= 1
            top_x, top_f, top_begins = x[envelope[top]], f[envelope[top]], begins[top]
        top += 1
        envelope[top], begins[top] = j, crossing
        top_x, top_f, top_begins = x[j], f[j], crossing
    for i in range(high - 1, low - 1, -1):
        while begins[top] > x[i]:
            top -= 1
        destination[i] = envelope[top]
