"""A geometry's costs, arranged for the loops, and two loops on them for Lipschitz constants."""

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from lpmdp import limits
from lpmdp.arithmetic.arrays import Array, frozen, offsets, runs
from lpmdp.arithmetic.rationals import mpq
from lpmdp.bellman.costs import ExactCosts, FloatCosts
from lpmdp.bellman.loops.backup import Scratch
from lpmdp.bellman.loops.graph import records_size
from lpmdp.bellman.loops.greedy import Hulls, MoveLog, NextMoves
from lpmdp.bellman.loops.line import LineBuffers
from lpmdp.bellman.loops.search import prepare_search, steepest
from lpmdp.bellman.loops.search_data import (
    DISCRETE,
    GRAPH,
    TABLE,
    TREE,
    CostIndex,
    Move,
    Outcomes,
    SearchBuffers,
    Vertex,
    cost_between,
)
from lpmdp.bellman.loops.tree import tree_bounds_size
from lpmdp.jit import compilable, fastest
from lpmdp.markov.laws import Laws
from lpmdp.model.geometry import Discrete, Paths, Points
from lpmdp.model.kernel import Kernel

#: Up to this many states, a table of all costs is quicker to build than a tree.
SMALL = 64
#: The most states in a leaf. Scanning a leaf on vectors is cheaper than deciding to.
_LEAF = 128


def _empty(dimensions: int, dtype: Any = float) -> Array:
    return frozen(np.empty((0,) * dimensions, dtype))


_BLANK = CostIndex(
    TABLE, _empty(2), _empty(2, np.uint32), 1.0, 1.0, 1.0, False,
    _empty(2), _empty(3), _empty(2, np.uint32), _empty(1, np.uint32), _empty(3),
    _empty(1, np.uint32), _empty(1, np.uint32), _empty(1), _empty(1, int), _empty(1), sys.maxsize,
)  # fmt: skip


class _OnDemand(dict[int, memoryview]):
    def __init__(self, compute: Callable[[int], memoryview]) -> None:
        self._compute = compute

    def __missing__(self, key: int) -> memoryview:
        return self.setdefault(key, self._compute(key))


def build_cost_index(
    costs: FloatCosts | ExactCosts, *, table: bool = False, search: bool = True
) -> CostIndex:
    """The index of `costs`.

    `table` asks for all costs in a table, for outcomes that change from row to row. Without
    `search`, only `cost_between` has to work.
    """
    geometry = costs.geometry
    if isinstance(geometry, Discrete):
        both = costs if isinstance(costs, ExactCosts) else frozen(costs.of(np.array([[0.0, 1.0]])))
        return _BLANK._replace(kind=DISCRETE, costs=both)
    if isinstance(costs, ExactCosts):
        # A memoryview yields Python's integers, as a list does, in a tenth of the room.
        nearest = _OnDemand(lambda i: np.argsort(geometry.distances_from(i)).astype("i4").data)
        disorder = 1 - costs.order * (mpq(1, 2**30) + 4 * mpq(geometry.rounding))
        return _BLANK._replace(costs=costs, nearest=nearest, disorder=max(disorder, 0))

    blank = _BLANK._replace(longest_scan=_longest_scan(geometry.size))
    lengths = blank._replace(shrink=1 / costs.unit, exponent=costs.order)
    if geometry.size > SMALL and not table:
        if isinstance(geometry, Points):
            return _tree(lengths, geometry, search)
        if isinstance(geometry, Paths):
            edges = geometry.adjacency
            return lengths._replace(
                kind=GRAPH,
                edge_start=frozen(edges.indptr.astype(np.uint32)),
                edge_head=frozen(edges.indices.astype(np.uint32)),
                edge_length=frozen(edges.data),
            )
    # A search of the table may pass every state, so it beats only the scan of a nearly full row.
    longest = max(blank.longest_scan, geometry.size // 4)
    index = blank._replace(costs=frozen(costs.of(geometry.matrix)), longest_scan=longest)
    if not search:
        return index
    order = np.argsort(geometry.matrix, axis=1, kind="stable")
    return index._replace(nearest=frozen(order.astype(np.uint32)))


def index_for_listed(costs: FloatCosts | ExactCosts, kernel: Kernel) -> CostIndex:
    """The index for moves among the outcomes that each row of `kernel` lists."""
    size, longest = costs.geometry.size, _longest_scan(costs.geometry.size)
    index = build_cost_index(costs, search=kernel.widest > longest)
    if index.kind != GRAPH or isinstance(costs, ExactCosts):
        return index
    counts = np.where(kernel.lengths <= longest, kernel.lengths, 0)[kernel.row]
    if size**2 <= min(4 * counts.sum(), limits.DENSE_ENTRIES):
        return build_cost_index(costs, table=True, search=kernel.widest > longest)
    if 4 * counts.sum() > limits.DENSE_ENTRIES:
        return index
    targets = kernel.outcome[runs(kernel.start[kernel.row], counts)]
    listed = costs.of(costs.geometry.distances(np.repeat(kernel.outcome, counts), targets))
    return index._replace(listed_start=frozen(offsets(counts)), listed_costs=frozen(listed))


def _longest_scan(states: int) -> int:
    """Scanning n listed outcomes takes n² steps. Bounds take some for every state."""
    return max(_LEAF, 4 * math.isqrt(states))


def new_lower_bounds(index: CostIndex) -> Array:
    """Room for the bounds that `prepare_search` computes."""
    if index.kind == GRAPH:
        return np.empty(records_size(len(index.edge_start) - 1, len(index.edge_head)))
    return np.zeros(tree_bounds_size(index))


def new_scratch(
    index: CostIndex, states: int, widest: int, line: int = 0, number: Any = float
) -> Scratch:
    """One thread's work space, for laws of up to `widest` entries and a line of `line` states."""
    vertices = min(32 * states, states + 8_000_000)
    paid, cost, slopes = np.empty((3, widest), number)
    state, vertex, sources = np.empty((3, widest), np.int64)
    hull_state, onward = np.empty((2, vertices), np.int32)
    return Scratch(
        np.empty(states, number),
        new_lower_bounds(index),
        _new_search_buffers(index),
        Hulls(hull_state, np.empty(vertices, number), onward, np.empty(1, np.int64)),
        NextMoves(paid, state, cost, vertex, slopes, sources, new_move_log(0, number)),
        LineBuffers(np.empty((3, line), np.uint32), np.empty((2, line)), np.empty(line, np.uint32)),
        np.empty(2),
    )


def new_move_log(length: int, number: Any) -> MoveLog:
    """Room for so many moves."""
    entry, target = np.empty((2, length), np.int64)
    mean, drop, price = np.empty((3, length), number)
    return MoveLog(entry, target, mean, drop, price, np.zeros(1, np.int64))


def _new_search_buffers(index: CostIndex) -> SearchBuffers:
    """Scratch space for one thread's searches."""
    states, entries = len(index.edge_start), max(len(index.edge_head) + 1, _LEAF)
    return SearchBuffers(
        np.empty(entries),
        np.empty(entries, np.int64),
        np.full(states, np.inf),
        np.empty(states, int),
    )


def _tree(index: CostIndex, geometry: Points, search: bool) -> CostIndex:
    """A k-d tree with equal leaves, made by halving every node along its longest side."""
    points, size = geometry.floats, geometry.size
    index = index._replace(kind=TREE, points=points)
    if not (geometry.manhattan or geometry.is_line):
        index = index._replace(squared=True, shrink=index.shrink**2, exponent=index.exponent / 2)
    if not search:
        return index

    most = _LEAF // 4 if geometry.is_line else _LEAF  # On a line, few leaves lie near a source.
    depth = (-(-size // most) - 1).bit_length()
    leaves = 2**depth
    slots = leaves * 16 * -(-size // (16 * leaves))  # Whole vectors in each leaf.
    members = (np.arange(slots) * size // slots).astype(np.uint32)  # Repeats fill the leaves.
    axes = np.ascontiguousarray(points.T)
    if geometry.is_line:
        members = geometry.ascending.astype(np.uint32)[members]
    else:
        sides = np.ptp(axes, axis=1)[None, :]
        for level in range(depth):
            members = members.reshape(2**level, -1)
            nodes, half, axis = np.arange(2**level), members.shape[1] // 2, sides.argmax(axis=1)
            along = axes.ravel()[members + (axis * size)[:, None]]
            members = np.take_along_axis(members, np.argpartition(along, half, axis=1), axis=1)
            sides[nodes, axis] /= 2
            sides = np.repeat(sides, 2, axis=0)
    members = members.reshape(leaves, -1)

    boxes, inside = np.zeros((2 * leaves, 2, len(axes))), axes[:, members.T]
    boxes[leaves:, 0], boxes[leaves:, 1] = inside.min(axis=1).T, inside.max(axis=1).T
    for level in reversed(range(depth)):
        parents, children = (
            boxes[2**level : 2 ** (level + 1)],
            boxes[2 ** (level + 1) : 2 ** (level + 2)],
        )
        parents[:, 0] = np.minimum(children[::2, 0], children[1::2, 0])
        parents[:, 1] = np.maximum(children[::2, 1], children[1::2, 1])
    leaf = np.empty(size, np.uint32)
    leaf[members] = np.arange(leaves)[:, None]
    return index._replace(
        boxes=frozen(boxes),
        members=frozen(members),
        leaf=frozen(leaf),
        tiles=frozen(inside.transpose(2, 0, 1)),
    )


def steepest_pair(index: CostIndex, functions: Array) -> list[int]:
    """The k, x and y that maximise (functions[k, x] − functions[k, y]) / c(x, y)."""
    found, search = np.array([0, 0, 1]), fastest(_search_all, 50 * functions.size)
    search(index, frozen(functions), new_lower_bounds(index), _new_search_buffers(index), found)
    return list(found.tolist())


@compilable
def _search_all(
    index: CostIndex, functions: Array, lower_bounds: Array, buffers: SearchBuffers, found: Array
) -> None:
    """Nature's search for a steep move, from every state, keeping the steepest slope so far."""
    gain, extra = 0.0, 1.0
    for column in range(len(functions)):
        f = functions[column]
        lowest = prepare_search(index, f, lower_bounds)
        outcomes = Outcomes(f, lower_bounds, lowest, f[lowest], 0.0)
        for source in range(len(f)):
            start = Vertex(source, 0.0, f[source])
            move = steepest(index, outcomes, buffers, start, Move(-1, 0.0, gain, extra))
            if move.state >= 0:
                gain, extra = move.gain, move.extra
                found[0], found[1], found[2] = column, source, move.state


@compilable
def monotone_costs(
    index: CostIndex,
    first: Laws,
    second: Laws,
    first_rows: Array,
    second_rows: Array,
    costs: Array,
    moves: list[tuple[int, int, Any]] | None = None,
) -> None:
    """For each pair of rows, the cost of matching their mass in the order in which it is listed.

    On a line, listed from left to right, this is the quantile coupling and is optimal. Elsewhere
    it is an upper bound, which is exact when one law is a translate of the other. Plain Python may
    pass a list `moves` to receive each (from, to, mass); numba compiles that branch away.
    """
    for pair in range(len(costs)):
        i, i_end = first.start[first_rows[pair]], first.start[first_rows[pair] + 1]
        j, j_end = second.start[second_rows[pair]], second.start[second_rows[pair] + 1]
        supply, demand = first.probability[i], second.probability[j]
        total = supply - supply
        while i < i_end and j < j_end:
            mass = min(supply, demand)
            total += mass * cost_between(index, first.successor[i], second.successor[j])
            if moves is not None:
                moves.append((int(first.successor[i]), int(second.successor[j]), mass))
            supply, demand = supply - mass, demand - mass
            if supply == 0:
                i += 1
                supply = first.probability[min(i, i_end - 1)]
            if demand == 0:
                j += 1
                demand = second.probability[min(j, j_end - 1)]
        costs[pair] = total
