"""Reachability and communicating classes in a directed graph."""

from graphlib import TopologicalSorter
from typing import Any, NamedTuple

import numpy as np

from lpmdp.arithmetic.arrays import Array


class Graph(NamedTuple):
    """States 0 to `size` − 1, with an edge from `tails[k]` to `heads[k]`."""

    size: int
    tails: Array
    heads: Array

    def reversed(self) -> "Graph":
        """The graph with every edge turned round."""
        return Graph(self.size, self.heads, self.tails)

    def reachable(self, sources: Array) -> Array:
        """Marks the `sources`, and all the states that they lead to."""
        from scipy.sparse.csgraph import breadth_first_order

        # One more state, with an edge to every source, makes it a single search.
        tails = np.append(self.tails, np.full(len(sources), self.size))
        rooted = Graph(self.size + 1, tails, np.append(self.heads, sources))
        found = breadth_first_order(rooted.matrix(), self.size, return_predecessors=False)
        return np.bincount(found)[: self.size] > 0

    def distances(self, sources: Array) -> Array:
        """The fewest edges from any of the `sources` to each state, or ∞."""
        from scipy.sparse.csgraph import dijkstra

        return np.asarray(dijkstra(self.matrix(), indices=sources, unweighted=True, min_only=True))

    def classes(self) -> "Classes":
        """The communicating classes: the largest sets of states that lead to each other."""
        from scipy.sparse.csgraph import connected_components

        count, label = connected_components(self.matrix(), connection="strong")
        tails, heads = label[self.tails], label[self.heads]
        return Classes(label, Graph(count, tails[tails != heads], heads[tails != heads]))

    def matrix(self) -> Any:
        """The adjacency matrix, for SciPy."""
        from scipy.sparse import csr_array

        edges = np.ones(len(self.tails)), (self.tails, self.heads)
        return csr_array(edges, shape=(self.size, self.size))


class Classes(NamedTuple):
    """A graph's communicating classes."""

    #: The number of each state's class.
    label: Array
    #: The graph of the classes, which has no cycle.
    condensation: Graph

    @property
    def is_closed(self) -> Array:
        """For each class, whether no edge leaves it."""
        is_closed: Array = (
            np.bincount(self.condensation.tails, minlength=self.condensation.size) == 0
        )
        return is_closed

    @property
    def largest(self) -> int:
        """The most states in a class, which is the size of the hardest linear system."""
        return int(np.bincount(self.label).max())

    def closed(self) -> list[Array]:
        """The states of each closed class, in order of their first states."""
        members = self._members()
        return sorted((members[k] for k in np.flatnonzero(self.is_closed)), key=lambda s: s[0])

    def ordered(self) -> list[Array]:
        """The states of each class, after those of all the classes that it leads to."""
        (count, tails, heads), members = self.condensation, self._members()
        order = TopologicalSorter[int](dict.fromkeys(range(count), ()))
        for tail, head in zip(tails.tolist(), heads.tolist(), strict=True):
            order.add(tail, head)
        return [members[k] for k in order.static_order()]

    def _members(self) -> list[Array]:
        return np.split(np.argsort(self.label, kind="stable"), np.bincount(self.label).cumsum())
