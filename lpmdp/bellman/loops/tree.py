"""The steepest move among points of R^n, found through a k-d tree. Floats only."""

import math
from typing import NamedTuple

from lpmdp.arithmetic.arrays import Array
from lpmdp.arithmetic.rationals import ROUNDOFF
from lpmdp.bellman.loops.planes import fit_bounds, lagrangian_bound
from lpmdp.bellman.loops.search_data import (
    CostIndex,
    Move,
    Outcomes,
    SearchBuffers,
    Vertex,
    cannot_beat,
    cost_between,
    cost_of_length,
    steeper,
)
from lpmdp.jit import compilable, inlined, signed

_MOVES_TRIED = 8


class _TreeBounds(NamedTuple):
    """The parts of `Outcomes.lower_bounds`, floats among which states are whole numbers."""

    #: The bounds of `planes`.
    bounds: Array
    #: f of each leaf's members.
    leaf_f: Array
    #: Each state's steepest move in the last backup, and in this one. Reading only the old ones
    #: keeps a result independent of the order in which threads work.
    last_moves: Array
    new_moves: Array


def tree_bounds_size(index: CostIndex) -> int:
    """The length of the array that holds `_TreeBounds`."""
    (states, axes), nodes = index.points.shape, len(index.boxes)
    return int(nodes * (axes + 2) + index.members.size + 2 * states)


@inlined
def _bounds_in(index: CostIndex, lower_bounds: Array) -> _TreeBounds:
    states, axes = index.points.shape
    leaf_f = len(index.boxes) * (axes + 2)
    last_moves = leaf_f + index.members.size
    return _TreeBounds(
        lower_bounds[:leaf_f],
        lower_bounds[leaf_f:last_moves],
        lower_bounds[last_moves : last_moves + states],
        lower_bounds[last_moves + states :],
    )


@compilable
def prepare_tree(index: CostIndex, f: Array, lower_bounds: Array) -> None:
    """Bring the bounds in `lower_bounds` up to date for a new f."""
    stored, width = _bounds_in(index, lower_bounds), index.members.shape[1]
    fit_bounds(index.points, index.boxes, index.members, f, stored.bounds)
    for leaf in range(len(index.members)):
        for place, state in enumerate(index.members[leaf]):
            stored.leaf_f[leaf * width + place] = f[state]
    for state in range(len(f)):
        stored.last_moves[state] = stored.new_moves[state]


@inlined
def remember_move(index: CostIndex, outcomes: Outcomes, source: int, destination: int) -> None:
    """Note the first move from `source` under the shared f, for the next backup to try first."""
    _bounds_in(index, outcomes.lower_bounds).new_moves[source] = destination


@inlined
def _try_last_moves(
    index: CostIndex, outcomes: Outcomes, last_moves: Array, at: Vertex, best: Move
) -> Move:
    """Try the first state below `at` along the last backup's moves. That rules out most boxes."""
    state = signed(at.source)
    for _ in range(_MOVES_TRIED):
        state = signed(last_moves[state])
        gain = at.outcome - outcomes.f[state]
        if gain > outcomes.negligible:
            return steeper(best, state, cost_between(index, at.source, state), gain, at.paid)
    return best


@inlined
def search_tree(
    index: CostIndex, outcomes: Outcomes, buffers: SearchBuffers, at: Vertex, best: Move
) -> Move:
    """Open the source's own leaf first, and then the sibling of each of its ancestors."""
    (leaves, width), stack = index.members.shape, buffers.items
    stored, stride = _bounds_in(index, outcomes.lower_bounds), index.points.shape[1] + 2
    lower_bounds = stored.bounds
    best = _try_last_moves(index, outcomes, stored.last_moves, at, best)
    source, paid, outcome = at
    threshold = outcome - outcomes.negligible
    lowered = Vertex(source, paid, threshold)  # From here, no gain is negligible.
    ancestor = leaves + index.leaf[source]
    stack[0], size = ancestor, 1
    while size > 0 or ancestor > 1:
        if size > 0:
            size -= 1
            node = stack[size]
        else:
            node = ancestor ^ 1
            ancestor >>= 1
        most = threshold - lower_bounds[node * stride]
        if most <= 0 or cannot_beat(best, most, _cost_to_box(index, source, node) - paid):
            continue
        if node < leaves:
            if best.gain > 0 and _lies_above(index, lower_bounds, node, lowered, best):
                continue
            lower = 2 * node + (
                lower_bounds[(2 * node + 1) * stride] < lower_bounds[2 * node * stride]
            )
            stack[size], stack[size + 1] = lower ^ 1, lower
            size += 2
            continue
        leaf = node - leaves
        leaf_f = stored.leaf_f[width * leaf :][:width]
        if not _may_beat(index, leaf, leaf_f, lowered, best, buffers.keys):
            continue
        for place in range(len(leaf_f)):
            if buffers.keys[place] >= 0:
                state = index.members[leaf, place]
                gain = outcome - outcomes.f[state]  # The row's own reward may differ.
                if gain > outcomes.negligible:
                    best = steeper(best, state, cost_between(index, source, state), gain, paid)
    return best


@inlined
def _may_beat(
    index: CostIndex, leaf: int, leaf_f: Array, at: Vertex, best: Move, margins: Array
) -> bool:
    """Whether a state of the leaf may beat `best`. Each one that may gets a margin of 0 or more.

    A state needs a cost below paid + gain / slope. The loops have no branches, so that they run on
    vectors, and for the usual exponents they compare squares, which takes no roots.
    """
    source, paid, outcome = at
    price = best.extra / best.gain if best.gain > 0 else math.inf
    axes, origin, tiles = index.points.shape[1], index.points[source], index.tiles[leaf]
    is_usual = index.exponent == 0.5 or index.exponent == 1 or index.exponent == 2
    is_plain = axes <= 2 and is_usual
    if not is_plain:
        margins[: len(leaf_f)] = 0.0
        for axis in range(axes):
            for place in range(len(leaf_f)):
                margins[place] += _length(index, tiles[axis, place] - origin[axis])
        if not is_usual:
            for place in range(len(leaf_f)):
                margins[place] = cost_of_length(index, margins[place])
    shrink = (index.shrink if is_usual else 1.0) * (1 - 16 * ROUNDOFF)
    xs, ys, x, y, candidates = tiles[0], tiles[axes - 1], origin[0], origin[axes - 1], 0
    for place in range(len(leaf_f)):
        along, across = _length(index, xs[place] - x), _length(index, ys[place] - y)
        stored, gain = margins[place], outcome - leaf_f[place]
        needed = shrink * ((along + across if axes == 2 else along) if is_plain else stored)
        allowed = paid + price * gain
        needed *= needed if index.exponent == 2 else 1.0
        allowed *= allowed if index.exponent == 0.5 else 1.0
        is_candidate = (gain > 0) & (needed <= allowed)
        margins[place] = 0.0 if is_candidate else -1.0
        candidates += is_candidate
    return candidates > 0


@inlined
def _length(index: CostIndex, gap: float) -> float:
    return gap * gap if index.squared else abs(gap)


@inlined
def _lies_above(index: CostIndex, lower_bounds: Array, node: int, at: Vertex, best: Move) -> bool:
    """Whether f + s·(c − paid) ≥ `outcome` in the node's whole box, for the slope s of `best`.

    c is convex, so it lies above its tangent at the centre of the box.
    """
    source, paid, outcome = at
    length = 0.0
    for axis in range(index.points.shape[1]):
        centre = (index.boxes[node, 0, axis] + index.boxes[node, 1, axis]) / 2
        length += _length(index, centre - index.points[source, axis])
    if length == 0 or best.extra == 0:
        return False
    slope = best.gain / best.extra
    penalty = slope * cost_of_length(index, length)
    steepness = penalty * index.exponent / length
    origin = index.points[source]
    return bool(
        lagrangian_bound(index.boxes, lower_bounds, node, origin, penalty, steepness, index.squared)
        >= outcome + slope * paid
    )


@inlined
def _cost_to_box(index: CostIndex, source: int, node: int) -> float:
    length = 0.0
    for axis in range(index.points.shape[1]):
        x = index.points[source, axis]
        gap = max(index.boxes[node, 0, axis] - x, x - index.boxes[node, 1, axis], 0.0)
        length += _length(index, gap)
    return cost_of_length(index, length)
