"""For every state of a graph at once: the states that are lower than all nearer ones. Floats only.

Only these records can lie on a hull. Taking destinations from the lowest up, Dijkstra's algorithm
from each needs to go on only where it is nearer than all before, so the work is proportional to
the number of records. If they outgrow their room, the higher ones are left to each source's search.
"""

import math
from typing import NamedTuple

from lpmdp.arithmetic.arrays import Array
from lpmdp.bellman.loops.heap import pop, push
from lpmdp.jit import compilable, inlined

#: A record is a destination, its distance, and the place of the next farther record, or -1.
RECORD = 3


class Ledger(NamedTuple):
    """The parts of one array of floats, in which states and places are whole numbers."""

    #: One number: no destination with a lower f than this is missing from the records.
    unrecorded: Array
    #: The place of each state's nearest record, and that record's distance.
    first: Array
    nearest: Array
    #: Two heaps: of the destinations by f, and of Dijkstra's algorithm.
    by_height: Array
    frontier: Array
    records: Array


def ledger_size(states: int, edges: int) -> int:
    """Room for the records of rough functions, and of smooth ones on all but very long graphs."""
    return 1 + 4 * states + 2 * (states + edges) + RECORD * min(96 * states, 8 * states + 10**7)


@inlined
def ledger_in(lows: Array, states: int, edges: int) -> Ledger:
    """See `ledger_size`."""
    heaps, end = 1 + 4 * states, 1 + 4 * states + 2 * (states + edges)
    first, nearest = lows[1 : 1 + states], lows[1 + states : 1 + 2 * states]
    return Ledger(
        lows[:1], first, nearest, lows[1 + 2 * states : heaps], lows[heaps:end], lows[end:]
    )


@compilable
def find_records(start: Array, head: Array, length: Array, f: Array, lows: Array) -> None:
    """Fill the ledger in `lows`, for the graph with this adjacency matrix."""
    states, room = len(f), len(f) + len(head)
    unrecorded, first, nearest, by_height, frontier, records = ledger_in(lows, states, len(head))
    depths, waiting, keys, items = (
        by_height[:states],
        by_height[states:],
        frontier[:room],
        frontier[room:],
    )
    left = used = 0
    for state in range(states):
        first[state], nearest[state] = -1, math.inf
        left = push(depths, waiting, left, -f[state], state)

    while left > 0 and used + RECORD * states <= len(records):
        # Equally low destinations start together. An item is destination·states + state.
        depth, size, earlier = depths[0], 0, used
        while left > 0 and depths[0] == depth:
            state = int(waiting[0])
            left, nearest[state] = pop(depths, waiting, left), 0.0
            size = push(keys, items, size, 0.0, state * states + state)
        while size > 0:
            distance, destination, state = -keys[0], int(items[0]) // states, int(items[0]) % states
            size = pop(keys, items, size)
            if first[state] >= earlier:
                continue
            records[used], records[used + 1], records[used + 2] = (
                destination,
                distance,
                first[state],
            )
            first[state] = used
            used += RECORD
            for edge in range(start[state], start[state + 1]):
                onward = distance + length[edge]
                if onward < nearest[head[edge]]:
                    nearest[head[edge]] = onward
                    size = push(keys, items, size, -onward, destination * states + head[edge])
    unrecorded[0] = -depths[0] if left > 0 else math.inf
