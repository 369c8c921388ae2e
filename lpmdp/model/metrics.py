"""From the `metric` that a user names or supplies to a checked `Geometry`."""

from typing import Any

import numpy as np

from lpmdp import limits
from lpmdp.arithmetic.arrays import Array, Numbers, first_true
from lpmdp.errors import InputError, located, one_of
from lpmdp.model.by_state import has_labels, in_label_order
from lpmdp.model.geometry import Discrete, Geometry, Matrix, Paths, Points
from lpmdp.model.kernel import Kernel
from lpmdp.model.labels import Labels
from lpmdp.progress import Progress

NAMES = ("euclidean", "manhattan", "index", "discrete", "graph")
_CHOICES = (
    "Add --metric (in Python, metric=) with index (|i - j| by position), discrete (0/1) or graph "
    "(shortest paths in the transition graph); or give a networkx graph, a matrix or a function. "
    "For euclidean or manhattan, use numbers or vectors as their labels."
)
#: Distances computed in floats, such as square roots, break the triangle inequality by this much.
_SLACK = 1e-12
#: So many floats stay in a core's cache, along with their sums.
_CACHED_ENTRIES = 50_000


def ground_metric(metric: Any, kernel: Kernel) -> Geometry:
    """The geometry of the kernel's outcomes. None means Euclidean, and needs coordinates."""
    states = kernel.outcomes
    if isinstance(metric, Geometry):
        return metric
    if metric is None or isinstance(metric, str):
        return _named(one_of(metric or "euclidean", NAMES, "metric"), kernel)
    with located("the metric"):
        if hasattr(metric, "is_multigraph"):
            return _of_graph(metric, states)
        if callable(metric):
            limits.require(len(states) ** 2, limits.DENSE_ENTRIES, "distances", "Use a graph.")
            return _of_matrix([[metric(x, y) for y in states] for x in states], states, "function")
        if len(states) > 2 and not has_labels(metric, states):
            states.require_order("a matrix", "give a function, or a DataFrame labelled by states")
        return _of_matrix(in_label_order(metric, states, states), states, "matrix")


def _named(name: str, kernel: Kernel) -> Geometry:
    states = kernel.outcomes
    size = len(states)
    if name == "discrete":
        return Discrete(name, size)
    if name == "index":
        if size > 2:  # Two states are 1 apart in either order.
            states.require_order("the metric `index`", "use the metric `discrete` or `graph`")
        return Points(name, size, Numbers.read(np.arange(size)[:, None], "the indices"))
    if name == "graph":
        if kernel.noise:
            raise InputError(
                "the metric `graph` is between states, but the ball is on the noise. Use another "
                'metric, or add --on state (in Python, on="state").'
            )
        tails, heads = kernel.edges()
        edges = np.unique(
            (np.minimum(tails, heads) * size + np.maximum(tails, heads))[tails != heads]
        )
        lengths = Numbers.read(np.ones(len(edges)), "the lengths")
        with located("the transition graph"):
            return _connected(Paths(name, size, edges // size, edges % size, lengths), states)
    if states.coordinates is None:
        live = np.flatnonzero(~kernel.choices.is_terminal)[:1].tolist()
        odd = next((x for x in states if isinstance(x, str)), None)
        if odd and live and not kernel.noise and not isinstance(states[live[0]], str):
            raise InputError(
                f"a Wasserstein ball needs distances, and the state {odd!r} is a name among "
                "coordinates. Give it a coordinate of its own; or give a metric, such as discrete "
                "or a function of two states; or use a total-variation ball."
            )
        raise InputError(
            f"a Wasserstein ball needs a ground metric, and the {states.noun}s ({states}) are "
            f"names or ids, not coordinates. {_CHOICES}"
        )
    return Points(name, size, states.coordinates, manhattan=name == "manhattan")


def _of_graph(graph: Any, states: Labels) -> Geometry:
    """Shortest paths along a networkx graph's edges, by their `weight` (1 if absent)."""
    if graph.is_directed():
        raise InputError("the graph is directed. A metric is symmetric: use `to_undirected()`.")
    index = {node: states.index(node) for node in graph}
    ends: list[int] = []
    weights = []
    for x, y, weight in graph.edges(data="weight", default=1):
        if x != y:
            ends += index[x], index[y]
            weights.append(weight)
    first, second = np.array(ends, dtype=np.int64).reshape(-1, 2).T
    tails, heads = np.minimum(first, second), np.maximum(first, second)
    lengths = Numbers.read(weights, "the edges' lengths", steps=len(states))
    wrong = first_true(~_is_length(lengths.floats))
    if wrong is not None:
        raise InputError(
            f"the edge from {states.text(tails[wrong])} to {states.text(heads[wrong])} has length "
            f"{lengths.floats[wrong]:g}. Give each edge a positive length."
        )
    # Of parallel edges, only the shortest counts.
    order = np.argsort(lengths.as_given, kind="stable")
    kept = order[np.unique((tails * len(states) + heads)[order], return_index=True)[1]]
    return _connected(
        Paths("given graph", len(states), tails[kept], heads[kept], lengths[kept]), states
    )


def _connected(paths: Paths, states: Labels) -> Paths:
    from scipy.sparse.csgraph import connected_components

    count, component = connected_components(paths.adjacency, directed=False)
    if count > 1:
        raise InputError(
            f"no path joins states {states.text(0)} and {states.text(int(component.argmax()))}, "
            "so their distance is undefined. Give a connected graph, or another metric."
        )
    return paths


def _of_matrix(values: Any, states: Labels, origin: str) -> Geometry:
    entries, size = Numbers.read(values, "the distances", steps=len(states)), len(states)
    if entries.shape != (size, size):
        raise InputError(
            f"the matrix has shape {entries.shape}. For {size} {states.noun}s it needs shape "
            f"{size, size}."
        )
    d = entries.floats

    def between(i: int, j: int) -> str:
        return f"d({states.text(i)}, {states.text(j)}) = {d[i, j]:.15g}"

    def first(wrong: Array) -> tuple[int, int] | None:
        place = first_true(wrong)
        return None if place is None else divmod(place, size)

    diagonal = np.eye(size, dtype=bool)
    if pair := first(diagonal & (entries.as_given != 0)):
        raise InputError(f"{between(*pair)}. A metric is 0 from a state to itself.")
    if pair := first(~diagonal & ~_is_length(d)):
        raise InputError(f"{between(*pair)}. A metric is positive and finite between two states.")
    if pair := first(np.abs(d - d.T) > _SLACK * d):
        raise InputError(f"{between(*pair)} but {between(*pair[::-1])}. A metric is symmetric.")
    upper = np.triu(~diagonal)
    symmetric = entries.rearranged(lambda array: np.where(upper, array, array.T))
    if violation := _triangle_violation(symmetric.floats):
        i, k, j = violation
        raise InputError(
            f"{between(i, j)} exceeds {between(i, k)} plus {between(k, j)}. A metric obeys "
            "the triangle inequality; pass a graph to use shortest paths."
        )
    return Matrix(f"given {origin}", size, symmetric)


def _triangle_violation(d: Array) -> tuple[int, int, int] | None:
    """Some (i, k, j) with d(i, k) + d(k, j) < d(i, j), for a symmetric d."""
    size = len(d)
    height = max(_CACHED_ENTRIES // size, 1)
    with Progress("Checking the metric", "states", size) as progress:
        for first in range(0, size, height):
            block = d[first : first + height]
            for j in range(first, size):
                detours = block + d[j]
                i = first_true(detours.min(axis=1) < block[:, j] * (1 - _SLACK))
                if i is not None:
                    return first + i, int(detours[i].argmin()), j
            progress.advance(len(block))
    return None


def _is_length(lengths: Array) -> Array:
    return (lengths >= 1 / limits.MAGNITUDE) & (lengths <= limits.MAGNITUDE)
