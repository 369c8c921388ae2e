"""The smallest Lipschitz constant of a function on the states, and a pair that attains it."""

from functools import cache, cached_property, reduce
from typing import Any, NamedTuple

import numpy as np

from lpmdp import limits
from lpmdp.arithmetic.arrays import Array, frozen, magnitude, unsigned
from lpmdp.arithmetic.intervals import Interval
from lpmdp.arithmetic.rationals import ROUNDOFF, mpq
from lpmdp.bellman.cost_index import SMALL, build_cost_index, steepest_pair
from lpmdp.bellman.costs import FloatCosts
from lpmdp.jit import compilable, fastest
from lpmdp.model.geometry import Geometry

#: Off a line or graph, exact mode lists all pairs of states.
EXACT_PAIRS = 2_000_000
#: Up to this many differences, taking them all is about as quick as a compiled search.
_ALL_PAIRS = 3_000_000
#: They are taken in blocks of this many, which fit the processor's cache.
_IN_CACHE = 50_000
#: Rationals this small may be lost in floats.
_UNDERFLOW = 1e-300


class Slope(NamedTuple):
    """An enclosure of the constant, which is attained in `column` between `first` and `second`."""

    enclosure: Interval
    first: int = 0
    second: int = 0
    column: int = 0


def require_exact_slopes(geometry: Geometry) -> None:
    """Refuse a geometry with too many pairs of states to compare in rationals."""
    if geometry.links is None:
        pairs = geometry.size * (geometry.size - 1) // 2
        limits.require(pairs, EXACT_PAIRS, "pairs of states in exact mode", "Leave out --exact.")


class Slopes:
    """Finds max |g(x) − g(y)| / d(x, y) on one geometry, for many functions g."""

    def __init__(self, geometry: Geometry, exact: bool) -> None:
        self.geometry, self.exact = geometry, exact
        self._links = geometry.links
        if self._links is None and (exact or geometry.size <= SMALL):
            require_exact_slopes(geometry)
            first, second = np.triu_indices(geometry.size, 1)
            self._links = first, second, geometry.distances(first, second)
        if exact:
            self._length = cache(lambda i, j: geometry.power(i, j, 1))
        elif self._links is not None:
            first, second, apart = self._links
            self._links = unsigned(first), unsigned(second), frozen(apart)

    def largest(self, functions: Array, error: Any = 0) -> Slope:
        """The largest constant among the rows of `functions`, whose entries are within `error`."""
        geometry = self.geometry
        if geometry.size == 1 or not len(functions):
            return Slope(Interval.around(0))
        if self.exact:
            return self._exactly(functions, error)

        # Each difference may be off by `noise`, and each length by the share `slack`.
        noise = 2 * (error + ROUNDOFF * magnitude(functions))
        slack = 2 * geometry.rounding + 16 * ROUNDOFF
        if self._links is None:
            column, i, j = self._steepest_pair(functions)
            rise = abs(functions[column, i] - functions[column, j])
            length = geometry.distances(np.array(i), np.array(j))
            low, high = (rise - noise) / length, rise / length + noise / geometry.separation
        else:
            found, ends = np.zeros(2, np.int64), np.zeros(2)
            scan = fastest(_scan_links, len(functions) * len(self._links[0]))
            scan(*self._links, frozen(functions), noise, found, ends)
            (column, link), (low, high) = found.tolist(), ends
            i, j = int(self._links[0][link]), int(self._links[1][link])
        enclosure = Interval(mpq(max(low, 0) * (1 - slack)), mpq(high * (1 + slack)))
        return Slope(enclosure, i, j, column)

    def _steepest_pair(self, functions: Array) -> list[int]:
        if functions.size * self.geometry.size > _ALL_PAIRS:
            return steepest_pair(self._index, functions)
        steepest, pair, step = 0.0, [0, 0, 1], max(_IN_CACHE // functions.size, 1)
        for at in range(0, self.geometry.size, step):
            slopes = np.abs(functions[:, at : at + step, None] - functions[:, None, at:])
            slopes *= self._nearness[at : at + step, at:]
            k, x, y = map(int, np.unravel_index(slopes.argmax(), slopes.shape))
            if slopes[k, x, y] > steepest:
                steepest, pair = slopes[k, x, y], [k, at + x, at + y]
        return pair

    @cached_property
    def _nearness(self) -> Array:
        return 1 / np.where(self.geometry.matrix > 0, self.geometry.matrix, np.inf)

    @cached_property
    def _index(self) -> Any:
        return build_cost_index(FloatCosts(self.geometry, 1, self.geometry.separation))

    def _exactly(self, functions: Array, error: Any) -> Slope:
        """Floats rule out most links, and rationals decide among the rest."""
        assert self._links is not None
        first, second, apart = self._links
        floats = functions.astype(float)
        rough = reduce(np.maximum, (np.abs(f[first] - f[second]) for f in floats))
        noise = 4 * (float(error) + ROUNDOFF * magnitude(floats)) + _UNDERFLOW
        slack = 4 * self.geometry.rounding + 32 * ROUNDOFF
        floor = ((rough - noise) / apart).max() * (1 - slack)
        links = np.flatnonzero((rough + noise) / apart >= floor)

        rises = np.abs(functions[:, first[links]] - functions[:, second[links]])
        rise = rises.max(axis=0)
        lengths = list(map(self._length, first[links].tolist(), second[links].tolist()))
        lower_bounds = (rise - 2 * error) / np.array([length.high for length in lengths], object)
        highs = (rise + 2 * error) / np.array([length.low for length in lengths], object)
        k = int(lower_bounds.argmax())
        enclosure = Interval(max(lower_bounds[k], mpq(0)), highs.max())
        return Slope(enclosure, first[links[k]], second[links[k]], int(rises[:, k].argmax()))


@compilable
def _scan_links(
    first: Array,
    second: Array,
    lengths: Array,
    functions: Array,
    noise: float,
    found: Array,
    ends: Array,
) -> None:
    """Write the ends of the largest slope over the links, and its column and link."""
    low = high = 0.0
    for column in range(len(functions)):
        f = functions[column]
        for link in range(len(lengths)):
            rise = abs(f[first[link]] - f[second[link]])
            if rise + noise > high * lengths[link]:
                high = (rise + noise) / lengths[link]
            if rise - noise > low * lengths[link]:
                low, found[0], found[1] = (rise - noise) / lengths[link], column, link
    ends[0], ends[1] = low, high
