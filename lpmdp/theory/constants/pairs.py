"""The pairs of laws that decide L_P: as few as the geometry allows, in blocks that fit a cache."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lpmdp import limits
from lpmdp.arithmetic.arrays import Array, magnitude, offsets
from lpmdp.arithmetic.rationals import ROUNDOFF
from lpmdp.model.geometry import Geometry, Points
from lpmdp.model.kernel import Kernel

_BLOCK, _TABLE_STATES = 200_000, 2_000
#: Up to this many distinct laws, a table keeps the least distance between the states of each two.
_FEW_LAWS = 2_000


class Pairs(NamedTuple):
    """Rows of the first kernel, rows of the second, and each pair's positive scale in floats."""

    first: Array
    second: Array
    scale: Array


def looked_up(geometry: Geometry, first: Array, second: Array) -> Array:
    """Distances, from a table where that is small, which is quicker than computing them."""
    if geometry.size <= _TABLE_STATES:
        return geometry.matrix.take(first.astype(np.intp) * geometry.size + second)
    return geometry.distances(first, second)


def are_equal(one: Kernel, two: Kernel, first: Array, second: Array) -> Array:
    """Whether the rows `first` of one kernel list exactly what the rows `second` of another do."""
    found: Array = one.lengths[first] == two.lengths[second]
    if found.any():
        i, j = one.entries_of(first[found]), two.entries_of(second[found])
        exact = not (one.weights.are_decimals and two.weights.are_decimals)
        same = (one.outcome[i] == two.outcome[j]) & (
            one.weights.of(exact)[i] == two.weights.of(exact)[j]
        )
        found[found] = np.logical_and.reduceat(same, offsets(one.lengths[first[found]])[:-1])
    return found


def _first_copies(kernel: Kernel) -> Array:
    """For each row, a row with the same law. Nearly always that is the first one."""
    sums = np.add.reduceat(np.sin(kernel.outcome + 1.0) * kernel.weights.floats, kernel.start[:-1])
    _, first, place = np.unique(sums, return_index=True, return_inverse=True)
    copies, rows = np.arange(len(sums)), np.flatnonzero(first[place] != np.arange(len(sums)))
    rows = rows[are_equal(kernel, kernel, rows, first[place[rows]])]
    copies[rows] = first[place[rows]]
    return copies


def state_pairs(kernel: Kernel, geometry: Geometry) -> Iterator[Pairs]:
    """Rows with the same action in two states. Too many are refused before any is made."""
    choices = kernel.choices
    rows = choices.grid(np.arange(len(choices)), -1)
    if geometry.links is not None and choices.is_full:
        return _linked(rows, geometry)
    law = _first_copies(kernel)
    # Actions that have the same laws in all states pose the same problems.
    columns = {np.where(column < 0, -1, law[column]).tobytes(): column for column in rows.T[::-1]}
    groups = [_leaders_first(kernel, geometry, each[each >= 0]) for each in columns.values()][::-1]
    count = sum(leaders * len(group) - leaders * (leaders + 1) // 2 for group, leaders in groups)
    remedy = "Use a graph metric, or a smaller model."
    limits.require(count, limits.LAW_PAIRS, "pairs of laws to compare", remedy)
    return (block for group in groups for block in _onward(*group, choices.state, law, geometry))


def action_pairs(kernel: Kernel, actions: Geometry) -> Iterator[Pairs]:
    """Rows with two actions in the same state. Every state has every action."""
    first, second = actions.links[:2] if actions.links else np.triu_indices(actions.size, 1)
    lengths, step = actions.distances(first, second), max(_BLOCK // max(len(first), 1), 1)
    first_rows = kernel.choices.start[:-1]
    for at in range(0, len(first_rows), step):
        base = first_rows[at : at + step, None]
        yield Pairs((base + first).ravel(), (base + second).ravel(), np.tile(lengths, len(base)))


def _linked(rows: Array, geometry: Geometry) -> Iterator[Pairs]:
    """`rows[x, a]` with `rows[y, a]`, for each link from x to y."""
    assert geometry.links is not None
    actions = rows.shape[1]
    step = max(_BLOCK // actions, 1)
    for at in range(0, len(geometry.links[0]), step):
        first, second = (ends[at : at + step] for ends in geometry.links[:2])
        lengths = np.repeat(geometry.distances(first, second), actions)
        yield Pairs(rows[first].ravel(), rows[second].ravel(), lengths)


def _onward(
    rows: Array, leaders: int, state: Array, law: Array, geometry: Geometry
) -> Iterator[Pairs]:
    """Each of the first `leaders` of `rows` with every later one.

    Of the pairs that have the same two laws, only those whose states are nearest can be steepest.
    """
    step = max(_BLOCK // max(len(rows), 1), 1)
    distinct, kind = np.unique(law[rows], return_inverse=True)
    count = len(distinct) if len(distinct) <= min(_FEW_LAWS, len(rows) // 2) else 0
    least, slack = np.full(count**2, np.inf), 1 + 4 * (geometry.rounding + ROUNDOFF)
    for at in range(0, leaders, step):
        block = np.arange(at, min(at + step, leaders))
        lengths = looked_up(geometry, state[rows[block], None], state[rows])
        kept = block[:, None] < np.arange(len(rows))
        if count:
            both = kind[block, None] * count + kind
            np.minimum.at(least, both[kept], lengths[kept])
            kept &= lengths <= least[both] * slack
        leader, later = np.nonzero(kept)
        yield Pairs(rows[block[leader]], rows[later], lengths[kept])


def _leaders_first(kernel: Kernel, geometry: Geometry, rows: Array) -> tuple[Array, int]:
    """`rows` in a new order, and how many of the first must be compared with all later ones.

    On a lattice, most laws are one law shifted along with its state. Any two of those are exactly
    as far apart as their states, so they come last, and one of them speaks for all.
    """
    is_shifted = _shifts_of_one_law(kernel, geometry, rows)
    irregular = rows[~is_shifted]
    return np.append(irregular, rows[is_shifted]), min(len(irregular) + 1, len(rows))


def _shifts_of_one_law(kernel: Kernel, geometry: Geometry, rows: Array) -> Array:
    """Which of `rows` take the commonest steps from their state, with the same probabilities."""
    found = np.zeros(len(rows), bool)
    if not (isinstance(geometry, Points) and len(rows)):
        return found
    points = geometry.coordinates.floats
    if magnitude(points) >= 2**52 or (geometry.coordinates.as_given != np.rint(points)).any():
        return found  # Only whole coordinates subtract exactly.
    width = np.bincount(kernel.lengths[rows]).argmax()
    candidates = np.flatnonzero(kernel.lengths[rows] == width)
    entries = kernel.start[rows[candidates], None] + np.arange(width)
    steps = points[kernel.successor[entries]] - points[kernel.choices.state[rows[candidates], None]]
    weights = kernel.weights.as_given[entries]
    # Any law would be correct here. If most rows share one, the row with the median of any
    # statistic has it.
    statistic = (steps.sum(axis=2) + kernel.weights.floats[entries]) @ np.arange(1, width + 1)
    usual = np.argsort(statistic)[len(candidates) // 2]
    same = (steps == steps[usual]).all(axis=(1, 2)) & (weights == weights[usual]).all(axis=1)
    found[candidates[same]] = True
    return found
