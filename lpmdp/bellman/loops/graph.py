"""The steepest move under shortest-path distances. Floats only.

Only a source's records, the states that are lower than all nearer ones, can lie on its hull. They
are found for all sources at once. Taking destinations from the lowest up, Dijkstra's algorithm
from each needs to go on only where it is nearer than all before, so the work is proportional to
the number of records. If they outgrow their room, the higher ones are left to each source's search.

For q = 1 it also stops at a state whose last record is the steeper move. At every price that state
has a better destination, and by the triangle inequality so has any whose path leads through it.
"""

import math
from typing import NamedTuple

from lpmdp.arithmetic.arrays import Array
from lpmdp.bellman.loops.search_data import (
    CostIndex,
    Move,
    Outcomes,
    SearchBuffers,
    Vertex,
    cannot_beat,
    cost_of_length,
    pop,
    push,
    steeper,
)
from lpmdp.jit import compilable, inlined

#: A record is a destination, its distance, and the place of the next farther record, or -1.
RECORD = 3
#: A ratio of slopes that rounding cannot explain, on a path through any number of states allowed.
_CLEARLY = 1 + 1e-7


class _Records(NamedTuple):
    """The parts of one array of floats, in which states and places are whole numbers."""

    #: One number: no destination with a lower f than this is missing from the records.
    unrecorded: Array
    #: The place of each state's nearest record, and that record's distance.
    first: Array
    nearest: Array
    #: Two heaps: of the destinations by f, and of Dijkstra's algorithm.
    by_outcome: Array
    by_distance: Array
    records: Array


def records_size(states: int, edges: int) -> int:
    """Room for the records of rough functions, and of smooth ones on all but very long graphs."""
    return 1 + 4 * states + 2 * (states + edges) + RECORD * min(96 * states, 8 * states + 10**7)


@inlined
def _records_in(lower_bounds: Array, states: int, edges: int) -> _Records:
    """See `records_size`."""
    heaps, end = 1 + 4 * states, 1 + 4 * states + 2 * (states + edges)
    first, nearest = lower_bounds[1 : 1 + states], lower_bounds[1 + states : 1 + 2 * states]
    return _Records(
        lower_bounds[:1],
        first,
        nearest,
        lower_bounds[1 + 2 * states : heaps],
        lower_bounds[heaps:end],
        lower_bounds[end:],
    )


@compilable
def find_records(index: CostIndex, f: Array, lower_bounds: Array) -> None:
    """Fill the `_Records` in `lower_bounds`."""
    start, head, length = index.edge_start, index.edge_head, index.edge_length
    states, room = len(f), len(f) + len(head)
    unrecorded, first, nearest, by_outcome, by_distance, records = _records_in(
        lower_bounds, states, len(head)
    )
    negated_f, waiting = by_outcome[:states], by_outcome[states:]
    keys, items = by_distance[:room], by_distance[room:]
    left = used = 0
    for state in range(states):
        first[state], nearest[state] = -1, math.inf
        left = push(negated_f, waiting, left, -f[state], state)

    while left > 0 and used + RECORD * states <= len(records):
        # Equally low destinations start together. An item is destination·states + state.
        key, size, earlier = negated_f[0], 0, used
        while left > 0 and negated_f[0] == key:
            state = int(waiting[0])
            left, nearest[state] = pop(negated_f, waiting, left), 0.0
            size = push(keys, items, size, 0.0, state * states + state)
        while size > 0:
            distance, destination, state = -keys[0], int(items[0]) // states, int(items[0]) % states
            size = pop(keys, items, size)
            if first[state] >= earlier:
                continue
            records[used], records[used + 1] = destination, distance
            records[used + 2], first[state] = first[state], used
            used += RECORD
            for edge in range(start[state], start[state + 1]):
                onward, source = distance + length[edge], head[edge]
                if onward >= nearest[source]:
                    continue
                last = int(first[source])
                if index.exponent == 1 and last >= 0:
                    gain, farther = f[source] + key, f[source] - f[int(records[last])]
                    if _CLEARLY * gain * records[last + 1] < farther * onward:
                        continue
                nearest[source] = onward
                size = push(keys, items, size, -onward, destination * states + source)
    unrecorded[0] = -negated_f[0] if left > 0 else math.inf


@inlined
def search_graph(
    index: CostIndex, outcomes: Outcomes, buffers: SearchBuffers, at: Vertex, best: Move
) -> Move:
    """The source's records, and then Dijkstra's algorithm for any states that they leave out."""
    source, paid, outcome = at
    most = outcome - outcomes.least - outcomes.negligible
    if len(outcomes.lower_bounds) > 0:
        found = _records_in(outcomes.lower_bounds, len(outcomes.f), len(index.edge_head))
        place = int(found.first[source])
        while place >= 0:
            state = int(found.records[place])
            cost = cost_of_length(index, found.records[place + 1])
            if cannot_beat(best, most, cost - paid):
                break
            if outcome - outcomes.f[state] > outcomes.negligible:
                best = steeper(best, state, cost, outcome - outcomes.f[state], paid)
            place = int(found.records[place + 2])
        most = outcome - found.unrecorded[0] - outcomes.negligible
    return _explore(index, outcomes, buffers, at, best, most) if most > 0 else best


@inlined
def _explore(
    index: CostIndex,
    outcomes: Outcomes,
    buffers: SearchBuffers,
    at: Vertex,
    best: Move,
    most: float,
) -> Move:
    """Dijkstra's algorithm from the source, for as long as a gain of `most` could beat `best`."""
    source, paid, outcome = at
    keys, items, reached, touched = buffers
    reached[source], touched[0], count = 0.0, source, 1
    size = push(keys, items, 0, 0.0, source)
    while size > 0:
        length, state = -keys[0], items[0]
        size = pop(keys, items, size)
        if length > reached[state]:
            continue
        cost = cost_of_length(index, length)
        if cannot_beat(best, most, cost - paid):
            break
        gain = outcome - outcomes.f[state]
        if gain > outcomes.negligible:
            best = steeper(best, state, cost, gain, paid)
        for edge in range(index.edge_start[state], index.edge_start[state + 1]):
            head, onward = index.edge_head[edge], length + index.edge_length[edge]
            if onward < reached[head]:
                if reached[head] == math.inf:
                    touched[count] = head
                    count += 1
                reached[head] = onward
                size = push(keys, items, size, -onward, head)
    for place in range(count):
        reached[touched[place]] = math.inf
    return best
