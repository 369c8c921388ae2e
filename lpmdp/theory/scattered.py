"""The Lipschitz constant of a function that is known only at scattered arguments."""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from lpmdp import limits
from lpmdp.arithmetic.arrays import Array, magnitude, runs
from lpmdp.arithmetic.intervals import Interval
from lpmdp.arithmetic.rationals import ROUNDOFF, mpq
from lpmdp.model.geometry import Geometry
from lpmdp.progress import Progress
from lpmdp.theory.slopes import Slope

_BLOCK = 500_000


class Samples(NamedTuple):
    """Values at points of a product of geometries, whose distances add up.

    Only samples in the same `group` are compared.
    """

    values: Array
    arguments: list[tuple[Geometry, Array]]
    group: Array


def steepest_samples(samples: Samples, error: Any = 0) -> Slope:
    """The largest difference quotient, for values that are within `error`.

    Floats find it. If the values are rational, every pair that floats cannot rule out is redone.
    """
    values, arguments, group = samples
    floats = values.astype(float)
    noise = 2 * (float(error) + 2 * ROUNDOFF * magnitude(floats))
    slack = 2 * max(geometry.rounding for geometry, _ in arguments) + 16 * ROUNDOFF
    length_of = cache(lambda argument, i, j: arguments[argument][0].power(i, j, 1))

    best = Slope(Interval.around(0))
    for first, second in _pairs(group):
        lengths = sum(
            _distances(geometry, point[first], point[second]) for geometry, point in arguments
        )
        rises = np.abs(floats[first] - floats[second])
        lows, highs = (
            (rises - noise) / lengths * (1 - slack),
            (rises + noise) / lengths * (1 + slack),
        )
        top = int(lows.argmax())
        if values.dtype != object:
            found = [(Interval(mpq(max(lows[top], 0)), mpq(highs.max())), top)]
        else:
            found = []
            for k in np.flatnonzero(highs >= max(lows[top], float(best.size.low))).tolist():
                i, j = first[k], second[k]
                length = sum(
                    length_of(n, point[i], point[j]) for n, (_, point) in enumerate(arguments)
                )
                found.append((Interval.around(abs(values[i] - values[j]), 2 * error) / length, k))
        for size, k in found:
            ends = (first[k], second[k]) if size.low > best.size.low else best[1:3]
            best = Slope(best.size.max(size), *ends)
    return best


def _distances(geometry: Geometry, first: Array, second: Array) -> Array:
    """Looking a distance up is quicker than computing it, where the table is small."""
    return (
        geometry.matrix[first, second]
        if geometry.size <= 2000
        else geometry.distances(first, second)
    )


def _pairs(group: Array) -> Iterator[tuple[Array, Array]]:
    """All pairs of samples in the same group, a block at a time."""
    order = np.argsort(group, kind="stable")
    position = np.arange(len(group))
    later = np.searchsorted(group[order], group[order], side="right") - position - 1
    total = int(later.sum())
    remedy = "Add --unlisted-reward, or verify a smaller model."
    limits.require(total, limits.LAW_PAIRS, "pairs of listed rewards to compare", remedy)
    cuts = np.searchsorted(np.cumsum(later), np.arange(_BLOCK, total, _BLOCK))
    with Progress("Comparing rewards", "pairs", total) as progress:
        for block in np.split(position, cuts):
            if later[block].any():
                yield np.repeat(order[block], later[block]), order[runs(block + 1, later[block])]
                progress.advance(int(later[block].sum()))
