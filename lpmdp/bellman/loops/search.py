"""Nature's best next move: the destination that lowers f the most for each unit of cost.

Say mass from `source` has paid `paid` to reach a state where f is `outcome`. Going to j instead
gains outcome − f[j], for the extra cost c(source, j) − paid. Following the steepest such move again
and again traces the lower convex hull of the points (c(source, j), f[j]).
"""

from lpmdp.arithmetic.arrays import Array
from lpmdp.bellman.loops.graph import find_records, search_graph
from lpmdp.bellman.loops.search_data import (
    DISCRETE,
    GRAPH,
    TREE,
    WITH_GRAPH,
    WITH_TREE,
    CostIndex,
    Move,
    Outcomes,
    SearchBuffers,
    Vertex,
    cannot_beat,
    cost_between,
    steeper,
)
from lpmdp.bellman.loops.tree import prepare_tree, search_tree
from lpmdp.jit import compilable, inlined


@compilable
def prepare_search(index: CostIndex, f: Array, lower_bounds: Array) -> int:
    """Fill `lower_bounds`, unless it is empty, and return a state of least f."""
    if WITH_TREE and index.kind == TREE and len(lower_bounds) > 0:
        prepare_tree(index, f, lower_bounds)
    elif WITH_GRAPH and index.kind == GRAPH and len(lower_bounds) > 0:
        find_records(index, f, lower_bounds)
    return _lowest(f)


@inlined
def needs_only_lowest(index: CostIndex) -> bool:
    """Whether the search can do with the least f, and so can take in a row's own rewards."""
    return (index.kind == GRAPH and len(index.listed_start) == 0) or index.kind == DISCRETE


@inlined
def steepest(
    index: CostIndex, outcomes: Outcomes, buffers: SearchBuffers, at: Vertex, best: Move
) -> Move:
    """The steepest move from the hull vertex `at`, or `best` if none is steeper."""
    if at.outcome - outcomes.least <= outcomes.negligible:
        return best
    if WITH_TREE and index.kind == TREE:
        return search_tree(index, outcomes, buffers, at, best)
    if WITH_GRAPH and index.kind == GRAPH:
        return search_graph(index, outcomes, buffers, at, best)
    if index.kind == DISCRETE:
        return _search_discrete(index, outcomes, at, best)
    return _search_table(index, outcomes, at, best)


@inlined
def _search_table(index: CostIndex, outcomes: Outcomes, at: Vertex, best: Move) -> Move:
    """Go from near to far, until even the lowest state would not repay the distance."""
    source, paid, outcome = at
    most, nearest = outcome - outcomes.least, index.nearest[source]
    for place in range(len(nearest)):
        state = nearest[place]
        cost = index.costs[source, state]
        if cannot_beat(best, most, cost * index.disorder - paid):
            break
        gain = outcome - outcomes.f[state]
        if gain > outcomes.negligible:
            best = steeper(best, state, cost, gain, paid)
    return best


@inlined
def _search_discrete(index: CostIndex, outcomes: Outcomes, at: Vertex, best: Move) -> Move:
    """All moves cost the same, so only the lowest state matters."""
    lowest = outcomes.lowest
    if outcomes.f[lowest] > outcomes.least:  # The row's own reward has raised it.
        lowest = _lowest(outcomes.f)
    gain = at.outcome - outcomes.f[lowest]
    if gain <= outcomes.negligible:
        return best
    return steeper(best, lowest, cost_between(index, at.source, lowest), gain, at.paid)


@inlined
def _lowest(f: Array) -> int:
    lowest, least = 0, f[0]
    for state in range(len(f)):
        if f[state] < least:
            lowest, least = state, f[state]
    return lowest
