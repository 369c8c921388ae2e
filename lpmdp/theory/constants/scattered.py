"""The Lipschitz constant of a function that is known only at scattered arguments."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from lpmdp import limits
from lpmdp.arithmetic.arrays import Array, magnitude, offsets, runs
from lpmdp.arithmetic.intervals import Interval
from lpmdp.arithmetic.rationals import ROUNDOFF, mpq
from lpmdp.model.geometry import Geometry
from lpmdp.progress import Progress
from lpmdp.theory.constants.pairs import looked_up
from lpmdp.theory.constants.slopes import Slope

_BLOCK = 500_000
#: By how much a rise exceeds that of the steepest slope so far, over a length.
Lead = Callable[[Array, Array], Array]


class Samples(NamedTuple):
    """Values at points of a product of geometries, whose distances add up.

    Only samples in the same `group` are compared, and those that differ in any third argument.
    """

    values: Array
    arguments: list[tuple[Geometry, Array]]
    group: Array


def steepest_samples(samples: Samples, error: Any = 0, floor: Any = 0) -> Slope:
    """The largest difference quotient, for values that are within `error`, if it exceeds `floor`.

    Floats find it. If the values are rational, every pair that floats cannot rule out is redone.
    """
    values, arguments, _ = samples
    floats = values.astype(float)
    noise = 2 * (float(error) + 2 * ROUNDOFF * magnitude(floats))
    slack = 2 * max(geometry.rounding for geometry, _ in arguments) + 16 * ROUNDOFF
    length_of = cache(lambda argument, i, j: arguments[argument][0].power(i, j, 1))

    best = Slope(Interval.around(0))

    def lead(rise: Array, length: Array) -> Array:
        steepest = float(max(best.enclosure.low, floor))
        return np.asarray((rise + noise) * (1 + slack) - steepest * length)

    for first, second in _candidates(floats, samples, lead):
        lengths = sum(
            looked_up(geometry, point[first], point[second]) for geometry, point in arguments
        )
        rises = np.abs(floats[first] - floats[second])
        lows = (rises - noise) / lengths * (1 - slack)
        highs = (rises + noise) / lengths * (1 + slack)
        top = int(lows.argmax())
        if values.dtype != object:
            found = [(Interval(mpq(max(lows[top], 0)), mpq(highs.max())), top)]
        else:
            found = []
            for k in np.flatnonzero(highs >= max(lows[top], float(best.enclosure.low))).tolist():
                i, j = first[k], second[k]
                length = sum(
                    length_of(n, point[i], point[j]) for n, (_, point) in enumerate(arguments)
                )
                found.append((Interval.around(abs(values[i] - values[j]), 2 * error) / length, k))
        for enclosure, k in found:
            winner = (
                Slope(enclosure, first[k], second[k])
                if enclosure.low > best.enclosure.low
                else best
            )
            best = winner._replace(enclosure=best.enclosure.max(enclosure))
    return best


def _candidates(values: Array, samples: Samples, lead: Lead) -> Iterator[tuple[Array, Array]]:
    """Blocks of pairs of samples, among them all that have a `lead` ≥ 0."""
    _, arguments, group = samples
    third, label = arguments[2] if len(arguments) > 2 else (None, group)
    # The more nearly an argument decides the value, the more pairs of its cells can be passed over.
    by_argument = (_Cells(values, values, *argument, label) for argument in arguments[:2])
    cells = min(by_argument, key=lambda cells: (cells.high - cells.low) @ cells.count)
    if third is None:
        yield from cells.pairs(lead)
        return
    # Larger cells join those that differ in the third argument alone.
    first = cells.order[cells.start]
    joined = _Cells(cells.low, cells.high, cells.geometry, cells.point, group[first])
    for ends in joined.pairs(lambda rise, length: lead(rise, length + third.separation)):
        one, two = np.sort(ends, axis=0)[:, cells.group[ends[0]] != cells.group[ends[1]]]
        yield from cells.within(one, two, lead, third.distances(cells.group[one], cells.group[two]))


class _Cells:
    """Samples that share their group and one argument. Most pairs of cells can be passed over."""

    def __init__(self, low: Array, high: Array, geometry: Geometry, point: Array, group: Array):
        self.geometry, self.order = geometry, np.lexsort((point, group))
        keys = (group.astype(np.int64) * geometry.size + point)[self.order]
        self.start = np.flatnonzero(np.diff(keys, prepend=-1))
        self.count = np.diff(self.start, append=len(keys))
        self.group, self.point = np.divmod(keys[self.start], geometry.size)
        self.low = np.minimum.reduceat(low[self.order], self.start)
        self.high = np.maximum.reduceat(high[self.order], self.start)

    def pairs(self, lead: Lead) -> Iterator[tuple[Array, Array]]:
        """`within` each two cells of one group."""
        cell = np.arange(len(self.start))
        onward = np.searchsorted(self.group, self.group, side="right") - cell
        remedy = "Add --unlisted-reward, or verify a smaller model."
        limits.require(onward.sum(), limits.LAW_PAIRS, "pairs of listed rewards to compare", remedy)
        with Progress("Comparing rewards", "pairs", int(onward.sum())) as progress:
            for block in _blocks(onward, _BLOCK // 10):
                one, two = np.repeat(block, onward[block]), runs(block, onward[block])
                progress.advance(len(one))
                yield from self.within(one, two, lead)

    def within(
        self, one: Array, two: Array, lead: Lead, further: Any = 0
    ) -> Iterator[tuple[Array, Array]]:
        """Blocks of pairs of samples, from those pairs of cells that have a `lead` ≥ 0."""
        rise = np.maximum(self.high[one] - self.low[two], self.high[two] - self.low[one])
        length = looked_up(self.geometry, self.point[one], self.point[two]) + further
        left, most = np.flatnonzero(lead(rise, length) >= 0), _BLOCK // 100
        while len(left):  # The most promising go first, and rule others out.
            left = left[np.argsort(-lead(rise[left], length[left]), kind="stable")]
            sizes = self.count[one[left]] * self.count[two[left]]
            now, left = np.split(left, [np.searchsorted(sizes.cumsum(), most) + 1])
            yield from self._samples(one[now], two[now])
            left, most = left[lead(rise[left], length[left]) >= 0], min(4 * most, _BLOCK)

    def _samples(self, one: Array, two: Array) -> Iterator[tuple[Array, Array]]:
        sizes = self.count[one] * self.count[two]
        pair = np.repeat(np.arange(len(one)), sizes)
        i, j = np.divmod(runs(np.zeros_like(one), sizes), self.count[two][pair])
        i, j = i + self.start[one][pair], j + self.start[two][pair]
        if (i < j).any():
            yield self.order[i[i < j]], self.order[j[i < j]]


def _blocks(sizes: Array, most: int) -> list[Array]:
    """The indices of `sizes`, in runs whose sizes add up to about `most`."""
    ends = offsets(sizes)[1:]
    cuts = np.searchsorted(ends, np.arange(most, sizes.sum(), most))
    return np.split(np.arange(len(sizes)), cuts)
