"""Ground metrics on the states: distances in floats, and enclosures of them in rationals."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from heapq import heappop, heappush
from itertools import chain, pairwise
from operator import sub
from typing import Any

import numpy as np

from lpmdp import limits
from lpmdp.arithmetic.arrays import Array, Numbers, frozen, magnitude, offsets, runs
from lpmdp.arithmetic.intervals import BITS, Interval
from lpmdp.arithmetic.rationals import ROUNDOFF, Rational, mpq
from lpmdp.errors import InputError

#: Up to this many points, a table of all distances is quicker than any search.
_FEW = 200
#: The distances that one call of Dijkstra's algorithm should fill.
_BLOCK = 50_000


@dataclass(frozen=True, eq=False)
class Geometry(ABC):
    """A metric d on the points 0, ..., size - 1."""

    name: str
    size: int

    @abstractmethod
    def distances(self, first: Array, second: Array) -> Array:
        """d(first, second) in floats. The two index arrays broadcast."""

    @abstractmethod
    def power(self, first: int, second: int, order: Rational, bits: int = BITS) -> Interval:
        """Encloses d(first, second)^order, as a single point where that is rational."""

    @property
    @abstractmethod
    def separation(self) -> float:
        """A positive number that no positive distance is below; usually the least of them."""

    def distances_from(self, point: int) -> Array:
        """The float distances from one point to all."""
        return self.distances(np.array(point), np.arange(self.size))

    def near(self, sources: Array, radii: Array) -> tuple[Array, Array, Array]:
        """The k, y and d(`sources[k]`, y) with d ≤ `radii[k]` in floats, in the order of k."""
        require_moves(len(sources) * self.size, "distances")
        place, target = np.nonzero(self.matrix[sources] <= radii[:, None])
        return place, target, self.matrix[sources[place], target]

    @property
    def rounding(self) -> float:
        """A bound on the relative error of `distances`."""
        return ROUNDOFF

    @property
    def is_lattice(self) -> bool:
        """Whether distances that are equal in floats are known to be equal."""
        return False

    @property
    def inputs(self) -> Numbers | None:
        """The distances or lengths that the metric was given as, if it was."""
        return None

    @property
    def links(self) -> tuple[Array, Array, Array] | None:
        """Pairs and their lengths, if a few pairs give every distance as a shortest chain.

        A map is then as Lipschitz on these pairs as it is on all.
        """
        return None

    @cached_property
    def matrix(self) -> Array:
        """All distances, in floats."""
        self._require_room()
        points = np.arange(self.size)
        return frozen(self.distances(points[:, None], points))

    def _require_room(self) -> None:
        limits.require(
            self.size**2,
            limits.DENSE_ENTRIES,
            f"distances in the {self.name} metric",
            "Use coordinates as states, or a smaller model.",
        )


@dataclass(frozen=True, eq=False)
class Points(Geometry):
    """Points of R^n under the Euclidean norm or, with `manhattan`, the sum norm."""

    coordinates: Numbers
    manhattan: bool = False

    @cached_property
    def floats(self) -> Array:
        """The coordinates, up to a shift."""
        return frozen(self._shifted.astype(float, copy=False))

    @property
    def is_line(self) -> bool:
        """Whether there is one coordinate."""
        return self.coordinates.shape[1] == 1

    @cached_property
    def ascending(self) -> Array:
        """The points in the order of their first coordinate."""
        return np.argsort(self.coordinates.as_given[:, 0], kind="stable")

    def distances(self, first: Array, second: Array) -> Array:
        """See `Geometry.distances`."""
        gaps = (axis[first] - axis[second] for axis in self._axes)
        if self.manhattan or self.is_line:
            return np.asarray(reduce(np.add, map(np.abs, gaps)))
        return np.asarray(np.sqrt(reduce(np.add, map(np.square, gaps))))

    def power(self, first: int, second: int, order: Rational, bits: int = BITS) -> Interval:
        """See `Geometry.power`."""
        gaps = map(sub, self._exact_point(first), self._exact_point(second))
        if self.manhattan or self.is_line:
            return _raised(sum(map(abs, gaps)), order, bits)
        return _raised(sum(gap * gap for gap in gaps), mpq(order) / 2, bits)

    def near(self, sources: Array, radii: Array) -> tuple[Array, Array, Array]:
        """See `Geometry.near`."""
        if self.size <= _FEW:
            return super().near(sources, radii)
        from scipy.spatial import KDTree

        tree, query = KDTree(self.floats), (self.floats[sources], radii, 1 if self.manhattan else 2)
        counts = np.asarray(tree.query_ball_point(*query, return_length=True))
        require_moves(counts.sum())
        place = np.repeat(np.arange(len(sources)), counts)
        target = np.fromiter(chain.from_iterable(tree.query_ball_point(*query)), int)
        return place, target, self.distances(sources[place], target)

    @property
    def is_lattice(self) -> bool:
        """See `Geometry.is_lattice`."""
        points = self.coordinates
        is_small = magnitude(points.floats) * points.shape[1] < 2**20
        return bool(is_small and (points.as_given == np.rint(points.floats)).all())

    @cached_property
    def separation(self) -> float:
        """See `Geometry.separation`."""
        if self.is_line:
            return _least_positive(np.diff(self.floats[self.ascending, 0]))
        return 1.0 if self._is_whole else _least_positive(self._clearance)

    @cached_property
    def rounding(self) -> float:
        """See `Geometry.rounding`. Rounding a point matters most to its nearest neighbour."""
        points = self.floats
        arithmetic = (int(points.shape[1]) + 3) * ROUNDOFF
        if self._is_whole:
            return arithmetic
        relative = np.abs(points).sum(axis=1) / self._clearance
        error = arithmetic + 2 * ROUNDOFF * (1 + float(relative.max()))
        if self._merges_points or error > 1e-3 or self.separation < 1 / limits.MAGNITUDE:
            raise InputError(
                "some states are too close together, for the size of their coordinates, to be "
                "told apart in floats. Shift or rescale the coordinates."
            )
        return error

    @cached_property
    def links(self) -> tuple[Array, Array, Array] | None:
        """See `Geometry.links`."""
        if not self.is_line:
            return None
        first, second = self.ascending[:-1], self.ascending[1:]
        return first, second, self.distances(first, second)

    def _exact_point(self, point: int) -> list[Rational]:
        """Converted on demand, because a float verification needs only a few of a million."""
        known = self._exact_points
        if point not in known:
            known[point] = self.coordinates.exact_entries(point)
        return known[point]

    @cached_property
    def _exact_points(self) -> dict[int, list[Rational]]:
        return {}

    @property
    def _merges_points(self) -> bool:
        """Whether two different points are the same in floats."""
        if self._shifted.dtype != object:
            return False
        return len(np.unique(self.floats, axis=0)) < len(set(map(tuple, self._shifted)))

    @cached_property
    def _axes(self) -> Array:
        return np.ascontiguousarray(self.floats.T)

    @cached_property
    def _is_whole(self) -> bool:
        """Whole coordinates are exact in floats."""
        return bool(
            magnitude(self.floats) < 2**52 and (self._shifted == np.rint(self.floats)).all()
        )

    @cached_property
    def _shifted(self) -> Array:
        """Exact coordinates are measured from the point nearest zero, which saves digits."""
        floats, given = self.coordinates.floats, self.coordinates.given
        return floats if given is None else given - given[np.abs(floats).sum(axis=1).argmin()]

    @cached_property
    def _clearance(self) -> Array:
        """For each point, the distance to the nearest other one that is not its twin."""
        if self.is_line:
            distinct, place = np.unique(self.floats[:, 0], return_inverse=True)
            gaps = np.diff(distinct, prepend=-np.inf, append=np.inf)
            return np.minimum(gaps[:-1], gaps[1:])[place]
        if self.size <= _FEW:
            return np.asarray(self.matrix.min(axis=1, where=self.matrix > 0, initial=np.inf))
        from scipy.spatial import KDTree

        tree = KDTree(np.unique(self.floats, axis=0), balanced_tree=False)
        return np.asarray(tree.query(self.floats, [2], p=1 if self.manhattan else 2)[0])[:, 0]


class Discrete(Geometry):
    """Distance 1 between any two points."""

    is_lattice = True

    def distances(self, first: Array, second: Array) -> Array:
        """See `Geometry.distances`."""
        return np.asarray(first != second, dtype=float)

    def power(self, first: int, second: int, order: Rational, bits: int = BITS) -> Interval:
        """See `Geometry.power`."""
        return _raised(int(first != second), order, bits)

    def near(self, sources: Array, radii: Array) -> tuple[Array, Array, Array]:
        """See `Geometry.near`."""
        if radii.max() >= 1:
            return super().near(sources, radii)
        return np.arange(len(sources)), sources, np.zeros(len(sources))

    @property
    def separation(self) -> float:
        """See `Geometry.separation`."""
        return 1.0


@dataclass(frozen=True, eq=False)
class Matrix(Geometry):
    """Distances given one by one."""

    entries: Numbers

    @property
    def inputs(self) -> Numbers:
        """See `Geometry.inputs`."""
        return self.entries

    def distances(self, first: Array, second: Array) -> Array:
        """See `Geometry.distances`."""
        return self.entries.floats[first, second]

    def power(self, first: int, second: int, order: Rational, bits: int = BITS) -> Interval:
        """See `Geometry.power`."""
        return _raised(self.entries.exact[first, second], order, bits)

    @cached_property
    def separation(self) -> float:
        """See `Geometry.separation`."""
        return _least_positive(self.entries.floats)


@dataclass(frozen=True, eq=False)
class Paths(Geometry):
    """Shortest paths in an undirected graph. Edge k joins `tails[k]` and `heads[k]`."""

    tails: Array
    heads: Array
    lengths: Numbers

    @property
    def inputs(self) -> Numbers:
        """See `Geometry.inputs`."""
        return self.lengths

    @cached_property
    def adjacency(self) -> Any:
        """The symmetric SciPy matrix of edge lengths."""
        from scipy.sparse import csr_array

        ends = np.append(self.tails, self.heads), np.append(self.heads, self.tails)
        return csr_array((np.tile(self.lengths.floats, 2), ends), shape=(self.size, self.size))

    def distances(self, first: Array, second: Array) -> Array:
        """See `Geometry.distances`."""
        is_table = np.shape(first) != np.shape(second) and self.size**2 <= limits.DENSE_ENTRIES / 10
        if is_table or self.size <= _FEW or "matrix" in vars(self):
            return self.matrix[first, second]
        pairs, repeat = np.unique(np.asarray(first, int) * self.size + second, return_inverse=True)
        first, second = np.divmod(pairs, self.size)
        # No path of three edges or more is shorter than three of the shortest.
        found = self._by_two_edges(first, second)
        left = np.flatnonzero(found > 3 * self.separation)
        limit = 4 * float(np.median(self.lengths.floats))
        while len(left):  # Search twice as far for the pairs that are left.
            sources, start, place = np.unique(first[left], return_index=True, return_inverse=True)
            start = np.append(start, len(left))
            limit = np.inf if 4 * len(left) > len(sources) * self.size else limit
            for low, region, lengths in self._searches(sources, limit):
                part = slice(start[low], start[low + len(lengths)])
                target = second[left[part]]
                column = np.searchsorted(region[:-1], target)
                length = lengths[place[part] - low, column]
                found[left[part]] = np.where(region[column] == target, length, np.inf)
            left, limit = left[found[left] == np.inf], 2 * limit
        return found[repeat]

    def _by_two_edges(self, first: Array, second: Array) -> Array:
        """The shortest paths of at most two edges. A search would visit all that a hub joins."""
        graph, degree = self.adjacency, np.diff(self.adjacency.indptr)
        start, end = np.where(degree[first] <= degree[second], [first, second], [second, first])
        found = np.zeros(len(start))
        for part in np.array_split(np.arange(len(start)), degree[start].sum() // 10**6 + 1):
            counts = degree[start[part]]
            edges, target = runs(graph.indptr[start[part]], counts), np.repeat(end[part], counts)
            onward = graph[graph.indices[edges], target] if len(edges) else np.zeros(0)
            onward[(onward == 0) & (graph.indices[edges] != target)] = np.inf
            found[part] = np.minimum.reduceat(graph.data[edges] + onward, offsets(counts)[:-1])
        return np.where(first == second, 0.0, found)

    def near(self, sources: Array, radii: Array) -> tuple[Array, Array, Array]:
        """See `Geometry.near`."""
        found, count = [], 0
        for low, region, lengths in self._searches(sources, radii.max()):
            place, column = np.nonzero(lengths <= radii[low : low + len(lengths), None])
            require_moves(count := count + len(place))
            found.append((low + place, region[column], lengths[place, column]))
        place, target, length = map(np.concatenate, zip(*found, strict=True))
        return place, target, length

    @cached_property
    def matrix(self) -> Array:
        """See `Geometry.matrix`."""
        self._require_room()
        matrix = np.empty((self.size, self.size))
        for low, _, lengths in self._searches(np.arange(self.size), np.inf):
            matrix[low : low + len(lengths)] = lengths
        return frozen(matrix)

    def _searches(self, sources: Array, limit: float) -> Iterator[tuple[int, Array, Array]]:
        """Runs of `sources`: where each begins, a region, and its distances up to `limit`.

        SciPy fills a whole row for each source. So the sources are split again and again, and
        each part keeps only the region of the graph within its reach.
        """
        from scipy.sparse.csgraph import dijkstra

        waiting = [(0, len(sources), np.arange(self.size), self.adjacency)]
        while waiting:
            low, high, region, graph = waiting.pop()
            starts = np.searchsorted(region, sources[low:high])
            if len(starts) <= max(_BLOCK // len(region), 32 if limit < np.inf else 4):
                yield low, region, dijkstra(graph, indices=starts, limit=limit)
                continue
            if limit < np.inf:
                lengths = dijkstra(graph, indices=np.unique(starts), limit=limit, min_only=True)
                if 2 * len(kept := np.flatnonzero(lengths < np.inf)) < len(region):
                    waiting.append((low, high, region[kept], graph[kept][:, kept]))
                    continue
            cuts = pairwise(low + (high - low) * part // 4 for part in range(4, -1, -1))
            waiting += [(begin, end, region, graph) for end, begin in cuts]

    def power(self, first: int, second: int, order: Rational, bits: int = BITS) -> Interval:
        """See `Geometry.power`. Each source's exact search goes only as far as it is asked to."""
        edges, searches = self._exact_searches
        known, heap = searches.setdefault(first, ({}, [(0, int(first))]))
        while second not in known:
            length, point = heap[0]
            if point in known:
                heappop(heap)
                continue
            for head, step in edges[point]:
                if head not in known:
                    heappush(heap, (length + step, head))
            known[point] = length
        return _raised(known[second], order, bits)

    @cached_property
    def separation(self) -> float:
        """See `Geometry.separation`."""
        return _least_positive(self.lengths.floats)

    @cached_property
    def rounding(self) -> float:
        """See `Geometry.rounding`."""
        return ROUNDOFF * (1 if self.is_lattice else self.size)

    @property
    def is_lattice(self) -> bool:
        """See `Geometry.is_lattice`. Whole lengths add up exactly."""
        floats = self.lengths.floats
        return bool(floats.sum() < 2**52 and (self.lengths.as_given == np.rint(floats)).all())

    @property
    def links(self) -> tuple[Array, Array, Array]:
        """See `Geometry.links`."""
        return self.tails, self.heads, self.lengths.floats

    @cached_property
    def _exact_searches(self) -> tuple[list[list[Any]], dict[int, Any]]:
        """Each point's edges, and each source's settled distances and heap."""
        edges: list[list[Any]] = [[] for _ in range(self.size)]
        ends = self.tails.tolist(), self.heads.tolist()
        for tail, head, length in zip(*ends, self.lengths.exact, strict=True):
            edges[tail].append((head, length))
            edges[head].append((tail, length))
        return edges, {}


def require_moves(count: int, what: str = "possible moves") -> None:
    """Refuse a ball of order ∞ that reaches too much."""
    limits.require(count, limits.DENSE_ENTRIES, what, "Use a smaller radius, or --support listed.")


@lru_cache(maxsize=2**14)
def _raised(length: Rational, exponent: Rational, bits: int) -> Interval:
    """Encloses a power. Most geometries have far fewer lengths than pairs."""
    return Interval.around(length).power(exponent, bits)


def _least_positive(distances: Array) -> float:
    positive = distances[(distances > 0) & (distances < np.inf)]
    return float(positive.min()) if positive.size else 1.0
