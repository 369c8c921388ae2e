"""Nature's best next move: the destination that lowers f the most for each unit of cost.

Mass from `source` that has paid `paid` to reach the level `level` gains level - f[j] by going to
j instead, for the extra cost c(source, j) - paid. Following the steepest such move again and
again traces the lower convex hull of the points (c(source, j), f[j]).
"""

import math
from typing import Any, NamedTuple

from lpmdp.arithmetic.arrays import Array
from lpmdp.bellman.costs import CHEAPEST, DEAREST
from lpmdp.bellman.loops.heap import pop, push
from lpmdp.bellman.loops.planes import clearance, fit_bounds
from lpmdp.bellman.loops.records import find_records, ledger_in
from lpmdp.jit import compilable, inlined

TABLE, TREE, GRAPH, DISCRETE = range(4)


class Space(NamedTuple):
    """The costs between states, arranged for one kind of search. Other kinds' arrays are empty."""

    kind: int
    #: TABLE: all costs, and for each state the others from near to far. That order comes from
    #: floats, so a later state may be cheaper by the factor `disorder`.
    costs: Any
    nearest: Any
    disorder: Any
    #: Other kinds: the cost is (length · `shrink`)^`exponent`, where the length of a Euclidean
    #: vector is left squared.
    shrink: float
    exponent: float
    squared: bool
    #: TREE: node n has the children 2n and 2n + 1, and the box `boxes[n]` of (low, high) corners.
    points: Array
    boxes: Array
    members: Array
    leaf: Array
    #: The coordinates of `members`, by leaf, axis and place.
    tiles: Array
    #: GRAPH: the adjacency matrix, in compressed sparse rows.
    edge_start: Array
    edge_head: Array
    edge_length: Array


class Terrain(NamedTuple):
    """f, and lower bounds on it that let a search stop early."""

    f: Array
    #: TREE: the bounds of `planes`, and then f of `members`.
    #: GRAPH: the ledger of `records`, or an empty array.
    lows: Array
    #: A state of least f, and a lower bound on f.
    lowest: int
    least: Any
    #: A state that lies no more than this below the hull may be overlooked. Each source then
    #: ends within this of its best reply to λ, so nature's minimum rises by at most as much.
    negligible: Any


class Frontier(NamedTuple):
    """Scratch space of a search. `reached` is infinite between searches."""

    keys: Array
    items: Array
    reached: Array
    touched: Array


class Move(NamedTuple):
    """A candidate, with slope `gain / extra`. A `state` of -1 means none so far."""

    state: int
    cost: Any
    gain: Any
    extra: Any


@inlined
def no_move(paid: Any) -> Move:
    """The candidate that any gain beats."""
    return Move(-1, paid, paid - paid, paid - paid + 1)


@inlined
def steeper(best: Move, state: int, cost: Any, gain: Any, paid: Any) -> Move:
    """`best`, or the move to `state` if that is strictly steeper. Needs a positive `gain`."""
    extra = max(cost, paid) - paid
    if gain * best.extra > best.gain * extra:
        return Move(state + 0, cost, gain, extra)
    return best


@inlined
def hopeless(best: Move, gain: Any, extra: Any) -> bool:
    """Whether `best` is as steep as any move that gains at most `gain` for at least `extra`."""
    return bool(gain * best.extra <= best.gain * extra)


@inlined
def cost_of_length(space: Space, length: float) -> float:
    """The cost of a float length."""
    scaled = length * space.shrink
    if space.exponent == 0.5:
        scaled = math.sqrt(scaled)
    elif space.exponent == 2:
        scaled *= scaled
    elif space.exponent != 1:
        scaled = min(scaled, DEAREST ** (1 / space.exponent)) ** space.exponent
    return _clipped(scaled, length)


@inlined
def _clipped(cost: float, length: float) -> float:
    least = CHEAPEST if length > 0 else 0.0
    cost = cost if cost > least else least
    return cost if cost < DEAREST else DEAREST


@inlined
def cost_between(space: Space, first: int, second: int) -> Any:
    """c(first, second), in any space but a GRAPH."""
    if space.kind == TABLE:
        return space.costs[first, second]
    if space.kind == DISCRETE:
        return cost_of_length(space, 1.0 if first != second else 0.0)
    return _cost_between_points(space, first, second)


@inlined
def _cost_between_points(space: Space, first: int, second: int) -> float:
    length = 0.0
    for axis in range(space.points.shape[1]):
        gap = abs(space.points[first, axis] - space.points[second, axis])
        length += gap * gap if space.squared else gap
    return cost_of_length(space, length)


@inlined
def _cost_to_box(space: Space, source: int, node: int) -> float:
    length = 0.0
    for axis in range(space.points.shape[1]):
        x = space.points[source, axis]
        gap = max(space.boxes[node, 0, axis] - x, x - space.boxes[node, 1, axis], 0.0)
        length += gap * gap if space.squared else gap
    return cost_of_length(space, length)


@compilable
def survey(space: Space, f: Array, lows: Array) -> int:
    """Fill `lows`, unless it is empty, and return a state of least f."""
    if len(lows) > 0 and space.kind == TREE:
        fit_bounds(space.points, space.boxes, space.members, f, lows)
        heights = lows[len(lows) - space.members.size :]
        for leaf in range(len(space.members)):
            for place, state in enumerate(space.members[leaf]):
                heights[leaf * space.members.shape[1] + place] = f[state]
    elif len(lows) > 0 and space.kind == GRAPH:
        find_records(space.edge_start, space.edge_head, space.edge_length, f, lows)
    lowest, least = 0, f[0]
    for state in range(len(f)):
        if f[state] < least:
            lowest, least = state, f[state]
    return lowest


@inlined
def steepest(
    space: Space,
    terrain: Terrain,
    frontier: Frontier,
    source: int,
    paid: Any,
    level: Any,
    best: Move,
) -> Move:
    """The steepest move from the hull vertex (`paid`, `level`), or `best` if none is steeper."""
    most = level - terrain.least
    if most <= terrain.negligible:
        return best
    if space.kind == TREE:
        return _search_tree(space, terrain, frontier, source, paid, level, best)
    if space.kind == GRAPH:
        return _search_graph(space, terrain, frontier, source, paid, level, best)
    if space.kind == DISCRETE:
        return _search_discrete(space, terrain, source, paid, level, best)
    nearest = space.nearest[source]
    for place in range(len(nearest)):
        state = nearest[place]
        cost = space.costs[source, state]
        if hopeless(best, most, cost * space.disorder - paid):
            break
        gain = level - terrain.f[state]
        if gain > terrain.negligible:
            best = steeper(best, state, cost, gain, paid)
    return best


@inlined
def _search_discrete(
    space: Space, terrain: Terrain, source: int, paid: Any, level: Any, best: Move
) -> Move:
    """All moves cost the same, so only the lowest state matters."""
    lowest = terrain.lowest
    if terrain.f[lowest] > terrain.least:  # The row's own reward has raised it.
        for state in range(len(terrain.f)):
            lowest = state if terrain.f[state] < terrain.f[lowest] else lowest
    gain = level - terrain.f[lowest]
    if gain <= terrain.negligible:
        return best
    return steeper(best, lowest, cost_between(space, source, lowest), gain, paid)


@inlined
def _search_tree(
    space: Space,
    terrain: Terrain,
    frontier: Frontier,
    source: int,
    paid: Any,
    level: Any,
    best: Move,
) -> Move:
    """Open the source's own leaf first, and then the sibling of each of its ancestors."""
    (leaves, width), stack = space.members.shape, frontier.items
    lows, stride, ceiling = terrain.lows, space.points.shape[1] + 2, level - terrain.negligible
    ancestor = leaves + space.leaf[source]
    stack[0], size = ancestor, 1
    while size > 0 or ancestor > 1:
        if size > 0:
            size -= 1
            node = stack[size]
        else:
            node = ancestor ^ 1
            ancestor >>= 1
        most = ceiling - lows[node * stride]
        if most <= 0 or hopeless(best, most, _cost_to_box(space, source, node) - paid):
            continue
        if node < leaves:
            if best.gain > 0 and _lies_above(space, lows, node, source, paid, ceiling, best):
                continue
            lower = 2 * node + (lows[(2 * node + 1) * stride] < lows[2 * node * stride])
            stack[size], stack[size + 1] = lower ^ 1, lower
            size += 2
            continue
        leaf = node - leaves
        heights = lows[2 * leaves * stride + width * leaf :][:width]
        if not _score_leaf(space, leaf, heights, source, paid, ceiling, best, frontier.keys):
            continue
        for place in range(len(heights)):
            cost = frontier.keys[place]
            if not hopeless(best, ceiling - heights[place], max(cost - paid, 0.0)):
                state = space.members[leaf, place]
                gain = level - terrain.f[state]  # The row's own reward may differ from the shared.
                if gain > terrain.negligible:
                    best = steeper(best, state, cost, gain, paid)
    return best


@inlined
def _score_leaf(
    space: Space,
    leaf: int,
    heights: Array,
    source: int,
    paid: float,
    level: float,
    best: Move,
    costs: Array,
) -> bool:
    """Write the costs of a leaf's states, and say whether any may beat `best`.

    The loops have no branches, so that they run on vectors.
    """
    for place in range(len(heights)):
        costs[place] = 0.0
    for axis in range(space.points.shape[1]):
        origin, along = space.points[source, axis], space.tiles[leaf, axis]
        for place in range(len(heights)):
            gap = along[place] - origin
            costs[place] += gap * gap if space.squared else abs(gap)
    if space.exponent == 0.5:
        for place in range(len(heights)):
            costs[place] = _clipped(math.sqrt(costs[place] * space.shrink), costs[place])
    elif space.exponent == 1:
        for place in range(len(heights)):
            costs[place] = _clipped(costs[place] * space.shrink, costs[place])
    else:
        for place in range(len(heights)):
            costs[place] = cost_of_length(space, costs[place])
    hopes = 0
    for place in range(len(heights)):
        extra = costs[place] - paid
        hopes += (level - heights[place]) * best.extra > best.gain * (extra if extra > 0 else 0.0)
    return hopes > 0


@inlined
def _lies_above(
    space: Space, lows: Array, node: int, source: int, paid: float, level: float, best: Move
) -> bool:
    """Whether f + s·(c − paid) ≥ `level` in the node's whole box, for the slope s of `best`.

    c is convex, so it lies above its tangent at the centre of the box.
    """
    length = 0.0
    for axis in range(space.points.shape[1]):
        centre = (space.boxes[node, 0, axis] + space.boxes[node, 1, axis]) / 2
        gap = abs(centre - space.points[source, axis])
        length += gap * gap if space.squared else gap
    if length == 0 or best.extra == 0:
        return False
    slope = best.gain / best.extra
    charge = slope * cost_of_length(space, length)
    tilt = charge * space.exponent / length
    origin = space.points[source]
    return bool(
        clearance(space.boxes, lows, node, origin, charge, tilt, space.squared)
        >= level + slope * paid
    )


@inlined
def _search_graph(
    space: Space,
    terrain: Terrain,
    frontier: Frontier,
    source: int,
    paid: Any,
    level: Any,
    best: Move,
) -> Move:
    """The source's records, and then Dijkstra's algorithm for any states that they leave out."""
    keys, items, reached, touched = frontier
    most = level - terrain.least - terrain.negligible
    if len(terrain.lows) > 0:
        ledger = ledger_in(terrain.lows, len(terrain.f), len(space.edge_head))
        place = int(ledger.first[source])
        while place >= 0:
            state, cost = (
                int(ledger.records[place]),
                cost_of_length(space, ledger.records[place + 1]),
            )
            if hopeless(best, most, cost - paid):
                break
            if level - terrain.f[state] > terrain.negligible:
                best = steeper(best, state, cost, level - terrain.f[state], paid)
            place = int(ledger.records[place + 2])
        most = level - ledger.unrecorded[0] - terrain.negligible
        if most <= 0:
            return best

    reached[source], touched[0], count = 0.0, source, 1
    size = push(keys, items, 0, 0.0, source)
    while size > 0:
        length, state = -keys[0], items[0]
        size = pop(keys, items, size)
        if length > reached[state]:
            continue
        cost = cost_of_length(space, length)
        if hopeless(best, most, cost - paid):
            break
        gain = level - terrain.f[state]
        if gain > terrain.negligible:
            best = steeper(best, state, cost, gain, paid)
        for edge in range(space.edge_start[state], space.edge_start[state + 1]):
            head, onward = space.edge_head[edge], length + space.edge_length[edge]
            if onward < reached[head]:
                if reached[head] == math.inf:
                    touched[count] = head
                    count += 1
                reached[head] = onward
                size = push(keys, items, size, -onward, head)
    for place in range(count):
        reached[touched[place]] = math.inf
    return best
