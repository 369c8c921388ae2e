"""One sweep over sets whose laws stay on each row's listed transitions."""

import math
from typing import Any, NamedTuple

from lpmdp.arithmetic.arrays import Array
from lpmdp.bellman.loops.tilting import tilt
from lpmdp.jit import compilable, inlined


class Lists(NamedTuple):
    """The sets, row by row. They are intervals, or Kullback–Leibler balls if `room` is empty."""

    start: Array
    successor: Array
    #: The lower bound of each entry, or its nominal probability.
    mass: Array
    #: Upper minus lower bound.
    room: Array
    #: For each row the mass that the lower bounds leave over, or the radius.
    budget: Array


class Answers(NamedTuple):
    """Nature's last answer in each row."""

    is_known: Array
    law: Array
    #: For intervals, each row's places by ascending f. They seldom change between sweeps.
    order: Array
    #: For Kullback–Leibler balls, the β of each row.
    steepness: Array


class Pass(NamedTuple):
    """What is fixed during one sweep. See `loops.sweep.Sweep` for the fields of the same name."""

    #: The reward of each row, and that of each entry or an empty array.
    base: Array
    reward: Array
    future: Array
    tie: Any
    #: A duality gap that is not worth closing.
    negligible: Any
    group_start: Array
    chosen: Array
    best: Array


@compilable
def sweep_listed(
    lists: Lists, answers: Answers, sweep: Pass, f: Array, widest_gap: Array, first: int, last: int
) -> None:
    """Update `chosen` and `best` for the groups `first:last`. `f` is scratch space."""
    for group in range(first, last):
        incumbent = chosen = sweep.chosen[group]
        low = high = incumbent
        if len(sweep.group_start) > 0:
            low, high = sweep.group_start[group], sweep.group_start[group + 1]
        best = floor = -math.inf
        for place in range(low - 1, high):
            row = incumbent if place < low else place
            if place >= low:
                if row == incumbent:
                    continue
                floor = best - sweep.tie if row < chosen else best + sweep.tie
            # The last law is still in the set, so its mean bounds Q from above.
            ceiling = _read_outcomes(lists, answers, sweep, f, row)
            if answers.is_known[row] and ceiling <= floor:
                continue
            if len(lists.room) > 0:
                mean = _pour(lists, answers, f, row)
            else:
                start, size = lists.start[row], lists.start[row + 1] - lists.start[row]
                mean, gap, answers.steepness[row] = tilt(
                    lists.mass[start : start + size],
                    f[:size],
                    lists.budget[row],
                    answers.steepness[row],
                    sweep.negligible,
                    answers.law[start : start + size],
                )
                widest_gap[0] = max(widest_gap[0], gap)
            answers.is_known[row], value = True, sweep.base[row] + mean
            if value > floor:
                best, chosen = max(best, value), row
        sweep.best[group], sweep.chosen[group] = best, chosen


@inlined
def _read_outcomes(lists: Lists, answers: Answers, sweep: Pass, f: Array, row: int) -> Any:
    """Fill in f = r + αv, without the row's base. Return the value of the last law."""
    start, mean = lists.start[row], sweep.tie - sweep.tie
    for entry in range(start, lists.start[row + 1]):
        outcome = sweep.future[lists.successor[entry]]
        if len(sweep.reward) > 0:
            outcome += sweep.reward[entry]
        f[entry - start] = outcome
        mean += answers.law[entry] * outcome
    return sweep.base[row] + mean


@inlined
def _pour(lists: Lists, answers: Answers, f: Array, row: int) -> Any:
    """Start from the lower bounds, and pour the spare mass into the lowest outcomes first."""
    start, end, spare = lists.start[row], lists.start[row + 1], lists.budget[row]
    _sort(answers.order, start, end, f)
    mean = spare - spare
    for rank in range(start, end):
        place = answers.order[rank]
        poured = min(spare, lists.room[start + place])
        spare -= poured
        answers.law[start + place] = mass = lists.mass[start + place] + poured
        mean += mass * f[place]
    return mean


@inlined
def _sort(order: Array, start: int, end: int, f: Array) -> None:
    """Shell's sort of `order[start:end]` by f: in place, and quick on what is nearly sorted."""
    stride = 1
    while 12 * stride < end - start:
        stride = 3 * stride + 1
    while stride > 0:
        for rank in range(start + stride, end):
            moving, hole = order[rank], rank
            while hole - stride >= start and f[order[hole - stride]] > f[moving]:
                order[hole] = order[hole - stride]
                hole -= stride
            order[hole] = moving
        stride //= 3
