"""The robust step as a multiple-choice knapsack: spend the budget on the steepest moves first.

Each source walks down its own convex hull (see `search`), so its moves get ever less steep, and
always taking the steepest next move is optimal. The last move is only partial; its slope is λ.

λ changes little between backups. So a long row that shares no hulls first looks only for moves that
are nearly as steep as its last one, and for the others once those have run out.
"""

import math
from typing import Any, NamedTuple

from lpmdp.arithmetic.arrays import Array
from lpmdp.bellman.loops.rows import Plans, Rows
from lpmdp.bellman.loops.search import needs_only_lowest, steepest
from lpmdp.bellman.loops.search_data import (
    GRAPH,
    TREE,
    CostIndex,
    Move,
    Outcomes,
    SearchBuffers,
    Vertex,
    cost_between,
    pop,
    push,
    steeper,
)
from lpmdp.bellman.loops.tree import remember_move
from lpmdp.jit import inlined, signed

UNKNOWN, END = -1, -2
#: The sources of a long row.
_LONG = 16


class Hulls(NamedTuple):
    """The hulls of the shared f, as linked lists that grow on demand. Vertex i starts state i's."""

    state: Array
    cost: Array
    onward: Array
    #: One number: the vertices in use.
    used: Array


class MoveLog(NamedTuple):
    """The moves made so far, as far as they fit, for `loops.shared`. Each is logged in full."""

    #: The mass of the kernel's `entry` goes to `target`, when the row's mean is at `mean`.
    entry: Array
    target: Array
    mean: Array
    #: That lowers the mean by `drop`, and takes `price` of the budget for each unit of the drop.
    drop: Array
    price: Array
    #: One number: the moves so far, whether or not they fit.
    used: Array


class NextMoves(NamedTuple):
    """For each source of the row at hand: the cost paid so far, and its next move."""

    paid: Array
    state: Array
    cost: Array
    #: The vertex of `Hulls` that the move leads to, or UNKNOWN.
    vertex: Array
    #: The heap of sources, by the slope of their next moves.
    slopes: Array
    sources: Array
    log: MoveLog


@inlined
def solve_row_greedy(
    rows: Rows,
    plans: Plans,
    index: CostIndex,
    outcomes: Outcomes,
    search_buffers: SearchBuffers,
    hulls: Hulls,
    next_moves: NextMoves,
    row: int,
    cutoff: Any,
) -> tuple[Any, int]:
    """Nature's minimum of the mean of f, and the number of moves. Writes the row's plan.

    Stops early, with an upper bound, once the mean is at most `cutoff`.
    """
    f, first, left = outcomes.f, rows.start[row], rows.budget[row]
    zero = left - left
    mean, count = zero, rows.start[row + 1] - first
    for k in range(count):
        source = plans.target[first + k] = rows.outcome[first + k]
        mean += rows.probability[first + k] * f[source]
        next_moves.paid[k], next_moves.vertex[k] = zero, UNKNOWN if rows.is_own[row] else source
    has_floor = rows.is_own[row] and count >= _LONG and plans.multiplier[row] < math.inf
    floor = plans.multiplier[row] * 7 / 8 if has_floor else zero
    plans.split_mass[row] = plans.multiplier[row] = zero
    if left < 0:
        return mean, 0

    size = moves = started = 0
    while mean > cutoff:
        if started < count:
            k = started
            started += 1
            if rows.probability[first + k] <= rows.negligible_mass:
                continue
        elif size > 0:
            plans.multiplier[row], k = next_moves.slopes[0], next_moves.sources[0]
            size = pop(next_moves.slopes, next_moves.sources, size)
            entry, extra = first + k, next_moves.cost[k] - next_moves.paid[k]
            mass, gain = rows.probability[entry], f[plans.target[entry]] - f[next_moves.state[k]]
            moves += 1
            log, at = next_moves.log, next_moves.log.used[0]
            log.used[0] += 1
            if at < len(log.entry):
                log.entry[at], log.target[at], log.mean[at] = entry, next_moves.state[k], mean
                log.drop[at], log.price[at] = mass * gain, extra / gain
            if mass * extra > left:
                plans.split_entry[row], plans.split_target[row] = entry, next_moves.state[k]
                # A clipped cost is too low, and the mass that it moves is negligible.
                moved = min(left / extra, mass) if left > rows.negligible_mass * extra else zero
                plans.split_mass[row] = moved
                return mean - moved * gain, moves
            left -= mass * extra
            mean -= mass * gain
            plans.target[entry], next_moves.paid[k] = next_moves.state[k], next_moves.cost[k]
        elif floor > 0:
            floor, started = zero, 0
            continue
        else:
            plans.multiplier[row] = zero
            break
        outcome = f[plans.target[first + k]]
        if _find_next_move(
            rows, index, outcomes, search_buffers, hulls, next_moves, row, k, outcome, floor
        ):
            extra = next_moves.cost[k] - next_moves.paid[k]
            slope = (outcome - f[next_moves.state[k]]) / extra if extra > 0 else math.inf
            size = push(next_moves.slopes, next_moves.sources, size, slope, k)
    return mean, moves


@inlined
def _find_next_move(
    rows: Rows,
    index: CostIndex,
    outcomes: Outcomes,
    search_buffers: SearchBuffers,
    hulls: Hulls,
    next_moves: NextMoves,
    row: int,
    k: int,
    outcome: Any,
    floor: Any,
) -> bool:
    """Write the k-th source's next move to `next_moves`, if it has one steeper than `floor`."""
    vertex, paid = next_moves.vertex[k], next_moves.paid[k]
    onward = UNKNOWN if vertex == UNKNOWN else hulls.onward[vertex]
    if onward == END:
        return False
    if onward != UNKNOWN:
        next_moves.state[k], next_moves.cost[k] = hulls.state[onward], hulls.cost[onward]
        next_moves.vertex[k] = onward
        return True

    first, last = signed(rows.start[row]), signed(rows.start[row + 1])
    source, best = rows.outcome[first + k], Move(-1, paid, floor, floor - floor + 1)
    # Shared lower bounds know nothing of a row's own listed rewards, so those go first.
    has_listed = rows.is_own[row] and len(rows.table) == 0
    scans = has_listed and last - first <= index.longest_scan and not needs_only_lowest(index)
    if scans:
        for entry in range(rows.start[row], rows.start[row + 1]):
            state = rows.outcome[entry]
            gain = outcome - outcomes.f[state]
            if gain > outcomes.negligible:
                if index.kind == GRAPH:
                    cost = index.listed_costs[index.listed_start[first + k] + signed(entry) - first]
                else:
                    cost = cost_between(index, source, state)
                best = steeper(best, state, cost, gain, paid)
    if not (scans and rows.listed_only):
        best = steepest(index, outcomes, search_buffers, Vertex(source, paid, outcome), best)

    next_moves.state[k], next_moves.cost[k], next_moves.vertex[k] = best.state, best.cost, UNKNOWN
    if vertex != UNKNOWN and best.state < 0:
        hulls.onward[vertex] = END
    elif vertex != UNKNOWN and hulls.used[0] < len(hulls.onward):
        new = hulls.used[0]
        hulls.used[0] += 1
        hulls.state[new], hulls.cost[new], hulls.onward[new] = best.state, best.cost, UNKNOWN
        hulls.onward[vertex] = next_moves.vertex[k] = new
    if vertex == source and best.state >= 0 and index.kind == TREE:
        remember_move(index, outcomes, source, best.state)
    return best.state >= 0
