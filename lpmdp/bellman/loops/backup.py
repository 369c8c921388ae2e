"""One robust backup: the best row of each group, solving as few rows as possible."""

import math
from typing import Any, NamedTuple

from lpmdp.arithmetic.arrays import Array
from lpmdp.bellman.loops.greedy import Hulls, NextMoves, solve_row_greedy
from lpmdp.bellman.loops.line import LineBuffers, solve_row_cutting_plane
from lpmdp.bellman.loops.rows import Plans, Rows, cutoff_for, group_size, plan_value, row_in_turn
from lpmdp.bellman.loops.search import needs_only_lowest, prepare_search
from lpmdp.bellman.loops.search_data import CostIndex, Outcomes, SearchBuffers
from lpmdp.jit import compilable, inlined, signed

#: Like `WITH_TREE`, for the method of `loops.line`.
WITH_LINE = True


class BackupInputs(NamedTuple):
    """What is fixed during one backup."""

    #: αv, and the f that rows share: αv plus any reward for entering a state.
    future: Array
    shared: Outcomes
    #: Multiplies each stored reward: its sign, times the unit of an exact step.
    scale: Any
    #: Among rows this close in value, the first is preferred.
    tie: Any
    #: `upper_bound[row] + drift` bounds a row's Q from above, since Q rises no faster than αv does.
    upper_bound: Array
    drift: Any
    #: See `loops.rows`. `chosen` holds each group's incumbent, and then its winner.
    group_start: Array
    chosen: Array
    best: Array


class Scratch(NamedTuple):
    """One thread's work space. Between rows, `f` is the shared one (unless there is a table)."""

    f: Array
    #: Those of a row that is searched by itself.
    lower_bounds: Array
    search_buffers: SearchBuffers
    hulls: Hulls
    next_moves: NextMoves
    line_buffers: LineBuffers
    #: For the error bound: the most moves in a row, and the widest duality gap.
    worst: Array


@compilable
def backup_states(
    rows: Rows,
    plans: Plans,
    index: CostIndex,
    inputs: BackupInputs,
    scratch: Scratch,
    first: int,
    last: int,
) -> None:
    """Update `chosen` and `best` for the groups `first:last`."""
    guess = 1.0 / len(scratch.f)
    for group in range(first, last):
        incumbent = chosen = inputs.chosen[group]
        best = -math.inf
        for turn in range(group_size(inputs.group_start, group)):
            row = row_in_turn(inputs.group_start, group, incumbent, turn)
            cutoff = cutoff_for(row, chosen, best, inputs.tie)
            if turn > 0 and inputs.upper_bound[row] <= cutoff - inputs.drift:
                continue
            value = solve_row(rows, plans, index, inputs, scratch, row, cutoff, guess)
            inputs.upper_bound[row] = value - inputs.drift
            if len(rows.line) > 0 and plans.multiplier[row] > 0:
                guess = plans.multiplier[row]
            if value > cutoff:
                best, chosen = max(best, value), row
        inputs.best[group], inputs.chosen[group] = best, chosen


@inlined
def solve_row(
    rows: Rows,
    plans: Plans,
    index: CostIndex,
    inputs: BackupInputs,
    scratch: Scratch,
    row: int,
    cutoff: Any,
    guess: float,
) -> Any:
    """The row's Q, or an upper bound on it that is at most `cutoff`."""
    f, shared = scratch.f, inputs.shared
    first, last, lowest = rows.start[row], rows.start[row + 1], shared.lowest
    has_table, has_listed = len(rows.table) > 0, rows.is_own[row] and len(rows.table) == 0
    if has_table:
        rewards = rows.table[row]
        for state in range(len(f)):
            f[state] = inputs.scale * rewards[state] + inputs.future[state]
    elif has_listed:
        for entry in range(first, last):
            future = inputs.future[rows.next_state[entry]]
            f[rows.outcome[entry]] = inputs.scale * rows.listed[entry] + future

    base = inputs.scale * rows.base[row]
    cutoff_of_mean = cutoff - base if cutoff > -math.inf else cutoff
    on_line = len(rows.line) > 0 and rows.budget[row] > 0
    mean = plan_value(rows, plans, f, row) if cutoff > -math.inf or on_line else math.inf
    if WITH_LINE and on_line and mean > cutoff_of_mean:
        mean, gap = solve_row_cutting_plane(
            rows,
            plans,
            scratch.line_buffers,
            f,
            index.squared,
            row,
            mean,
            guess,
            cutoff_of_mean,
            shared.negligible,
        )
        scratch.worst[1] = max(scratch.worst[1], gap)
    elif mean > cutoff_of_mean:
        least, lower_bounds = shared.least, shared.lower_bounds
        if has_table or (has_listed and signed(last) - signed(first) > index.longest_scan):
            lower_bounds = scratch.lower_bounds
            lowest = prepare_search(index, f, lower_bounds)
            least = f[lowest]
        elif has_listed and needs_only_lowest(index):  # Elsewhere the listed ones are tried first.
            lower_bounds = lower_bounds[:0]  # The records are those of the shared f.
            for entry in range(first, last):
                if f[rows.outcome[entry]] < least:
                    lowest, least = signed(rows.outcome[entry]), f[rows.outcome[entry]]
        outcomes = Outcomes(f, lower_bounds, lowest, least, shared.negligible)
        buffers, hulls, next_moves = scratch.search_buffers, scratch.hulls, scratch.next_moves
        mean, moves = solve_row_greedy(
            rows, plans, index, outcomes, buffers, hulls, next_moves, row, cutoff_of_mean
        )
        scratch.worst[0] = max(scratch.worst[0], moves)

    if has_listed:
        for entry in range(first, last):
            f[rows.outcome[entry]] = shared.f[rows.outcome[entry]]
    # Rounding must not lift a row that stopped early above the cutoff.
    return min(base + mean, cutoff) if mean <= cutoff_of_mean else base + mean
