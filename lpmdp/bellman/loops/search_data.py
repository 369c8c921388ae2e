"""What a search for nature's next move works with: the costs, the outcomes f, and candidates."""

import math
from typing import Any, NamedTuple

from lpmdp.arithmetic.arrays import Array
from lpmdp.bellman.costs import MAX_COST, MIN_COST
from lpmdp.jit import inlined, signed

TABLE, TREE, GRAPH, DISCRETE = range(4)
#: A step turns off the searches that it never makes, so that they are not compiled: see `without`.
WITH_TREE = WITH_GRAPH = True


class CostIndex(NamedTuple):
    """The costs between states, arranged for one kind of search. Other kinds' arrays are empty."""

    kind: int
    #: TABLE: all costs, and for each state the others from near to far. That order comes from
    #: floats, so a later state may be cheaper by the factor `disorder`. DISCRETE: the costs from
    #: state 0 to itself and to state 1, which are all that there are.
    costs: Any
    nearest: Any
    disorder: Any
    #: TREE and GRAPH: the cost is (length · `shrink`)^`exponent`, where the length of a
    #: Euclidean vector is left squared.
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
    #: GRAPH, with listed support: `listed_costs[listed_start[entry] + j]` is the cost from an entry
    #: of the kernel to the j-th of its row, if that is no longer than `longest_scan`.
    listed_start: Array
    listed_costs: Array
    #: A longer row with an f of its own repays bounds of its own, and is searched.
    longest_scan: int


class Outcomes(NamedTuple):
    """f, and lower bounds on it that let a search stop early."""

    f: Array
    #: From `prepare_search`: the bounds of `tree`, the records of `graph`, or nothing.
    lower_bounds: Array
    #: A state of least f, and a lower bound on f.
    lowest: int
    least: Any
    #: A state that lies no more than this below the hull may be overlooked. Each source then
    #: ends within this of min f + λc, so nature's minimum rises by at most as much.
    negligible: Any


class SearchBuffers(NamedTuple):
    """Scratch space of a search. `reached` is infinite between searches."""

    keys: Array
    items: Array
    reached: Array
    touched: Array


class Vertex(NamedTuple):
    """Mass from `source` has paid `paid` for each unit, and stands where f is `outcome`."""

    source: int
    paid: Any
    outcome: Any


class Move(NamedTuple):
    """A candidate, with slope `gain / extra`. A `state` of -1 means none so far."""

    state: int
    cost: Any
    gain: Any
    extra: Any


@inlined
def steeper(best: Move, state: int, cost: Any, gain: Any, paid: Any) -> Move:
    """`best`, or the move to `state` if that is strictly steeper. Needs a positive `gain`."""
    extra = max(cost, paid) - paid
    if gain * best.extra > best.gain * extra:
        return Move(signed(state), cost, gain, extra)
    return best


@inlined
def cannot_beat(best: Move, gain: Any, extra: Any) -> bool:
    """Whether `best` is as steep as any move that gains at most `gain` for at least `extra`."""
    return bool(gain * best.extra <= best.gain * extra)


@inlined
def cost_of_length(index: CostIndex, length: float) -> float:
    """The cost of a float length."""
    scaled = length * index.shrink
    if index.exponent == 0.5:
        scaled = math.sqrt(scaled)
    elif index.exponent == 2:
        scaled *= scaled
    elif index.exponent != 1:
        scaled = min(scaled, MAX_COST ** (1 / index.exponent)) ** index.exponent
    return clipped(scaled, length)


@inlined
def clipped(cost: float, length: float) -> float:
    """`cost` within the range that keeps slopes finite. Only a length of zero is free."""
    least = MIN_COST if length > 0 else 0.0
    cost = cost if cost > least else least
    return cost if cost < MAX_COST else MAX_COST


@inlined
def cost_between(index: CostIndex, first: int, second: int) -> Any:
    """c(first, second), for any kind but a GRAPH."""
    if index.kind == TABLE:
        return index.costs[first, second]
    if index.kind == DISCRETE:
        return index.costs[0, 1 if first != second else 0]
    length = 0.0
    for axis in range(index.points.shape[1]):
        gap = abs(index.points[first, axis] - index.points[second, axis])
        length += gap * gap if index.squared else gap
    return cost_of_length(index, length)


# A binary max-heap of (key, item) in two arrays. Each function returns the new size.


@inlined
def push(keys: Array, items: Array, size: int, key: Any, item: int) -> int:
    """Add an item."""
    hole = size
    while hole > 0 and keys[(hole - 1) >> 1] < key:
        parent = (hole - 1) >> 1
        keys[hole], items[hole] = keys[parent], items[parent]
        hole = parent
    keys[hole], items[hole] = key, item
    return size + 1


@inlined
def pop(keys: Array, items: Array, size: int) -> int:
    """Remove the item at position 0, which has the largest key."""
    size -= 1
    key, item = keys[size], items[size]
    hole, child = 0, 1
    while child < size:
        if child + 1 < size and keys[child + 1] > keys[child]:
            child += 1
        if keys[child] <= key:
            break
        keys[hole], items[hole] = keys[child], items[child]
        hole, child = child, 2 * child + 1
    keys[hole], items[hole] = key, item
    return size
