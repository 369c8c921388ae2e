"""The data of the robust step, row by row, nature's plans, and the order of the rows."""

import math
from typing import Any, NamedTuple

from lpmdp.arithmetic.arrays import Array
from lpmdp.jit import compilable, inlined, signed
from lpmdp.markov.laws import Laws, mean_of


class Rows(NamedTuple):
    """The nominal laws, budgets and rewards. Rewards are as stored, without their sign."""

    start: Array
    #: Each entry's outcome and next state. They are the same unless `listed_only`.
    outcome: Array
    next_state: Array
    probability: Array
    #: Negative where nature may not act at all.
    budget: Array
    #: The part of the reward that no move changes.
    base: Array
    #: Rewards for every destination, or an empty array.
    table: Array
    #: Rewards for the listed destinations, used in the rows where `is_own` is set.
    listed: Array
    #: Whether a row's f differs from the one that all rows share.
    is_own: Array
    listed_only: bool
    #: The ascending positions of the states, if rows are solved by `loops.line`; else empty.
    line: Array
    #: Nature ignores sources with no more mass than this.
    negligible_mass: Any


class Plans(NamedTuple):
    """Nature's last plan in each row, which is always feasible.

    The mass of entry k goes to `target[k]`, except that `split_mass[row]` of the entry
    `split_entry[row]` goes on to `split_target[row]`.
    """

    target: Array
    split_entry: Array
    split_target: Array
    split_mass: Array
    multiplier: Array


@inlined
def plan_value(rows: Rows, plans: Plans, f: Array, row: int) -> Any:
    """The mean of f under the row's plan: an upper bound on nature's minimum."""
    split_from = plans.target[plans.split_entry[row]]
    moved = plans.split_mass[row] * (f[plans.split_target[row]] - f[split_from])
    return mean_of(Laws(rows.start, plans.target, rows.probability), row, f, moved)


@compilable
def gather_laws(
    rows: Rows, plans: Plans, chosen: Array, start: Array, successor: Array, probability: Array
) -> None:
    """Write the laws on outcomes of the `chosen` rows' plans. Each may take one extra entry."""
    size = 0
    for place in range(len(chosen)):
        row = chosen[place]
        start[place], last, total = size, -1, rows.negligible_mass
        split, moved = plans.split_entry[row], plans.split_mass[row]
        for entry in range(rows.start[row], rows.start[row + 1]):
            mass, target = rows.probability[entry], signed(plans.target[entry])
            mass = mass - moved if entry == split else mass
            if mass > rows.negligible_mass:  # Neighbours with one target merge, without a branch.
                is_new = target != last
                size, total, last = size + is_new, mass + total * (1 - is_new), target
                successor[size - 1], probability[size - 1] = target, total
        if plans.split_mass[row] > 0:
            successor[size], probability[size] = plans.split_target[row], plans.split_mass[row]
            size += 1
    start[len(chosen)] = size


# The order in which a backup tries a state's rows, so that most need not be solved. The incumbent
# goes first, since it usually sets a cutoff that the others cannot reach. Group g is the rows
# `group_start[g]:group_start[g + 1]`. If that array is empty, it is the incumbent alone.


@inlined
def group_size(group_start: Array, group: int) -> int:
    """The number of turns in a group."""
    if len(group_start) == 0:
        return 1
    return signed(group_start[group + 1]) - signed(group_start[group])


@inlined
def row_in_turn(group_start: Array, group: int, incumbent: int, turn: int) -> int:
    """The incumbent in turn 0, and then the other rows in ascending order."""
    if turn == 0:
        return incumbent
    row = signed(group_start[group]) + turn - 1
    return row if row < incumbent else row + 1


@inlined
def cutoff_for(row: int, chosen: int, best: Any, tie: Any) -> Any:
    """The value that `row` must exceed to displace `chosen`. Within `tie`, the first row wins."""
    if best == -math.inf:
        return best
    return best - tie if row < chosen else best + tie
