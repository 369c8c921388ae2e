"""Solving x = b + αPx by products with P alone, for chains too large to factorise.

The loops are compiled because ordinary solves spend most of their time here. With SciPy's products
and NumPy's least squares in their place, those solves took 1.2 to 2.6 times as long.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from lpmdp.arithmetic.arrays import Array, extremes, frozen, unsigned
from lpmdp.jit import compilable, fastest
from lpmdp.markov.laws import Laws, mean_of
from lpmdp.threads import BLOCK_WORK, on_all_cores

#: The terms of the series in each sum, and the sums that are remembered.
_TERMS, _MEMORY = 8, 4
#: A least-squares step roughens x, so it is taken only if it shrinks the residual to this share.
_CLEAR_GAIN = 0.6


class Correction(NamedTuple):
    """An approximate x, and the span of its residual b + αPx − x."""

    x: Array
    left: float


class _Memory(NamedTuple):
    """The last few sums of the series, one in each slot."""

    directions: Array
    #: What each direction takes off the residual, made orthogonal to the others.
    effects: Array
    #: The squared length of each effect, or 0 for a slot that is not in use.
    lengths: Array
    #: How far the last least-squares step went along each direction.
    weights: Array
    #: Two rows of running sums or extremes. Side by side, the processor takes many at once.
    lanes: Array


def accelerated_series(
    chain: Laws, discount: float, b: Array, accuracy: float, products: float, up_to_constant: bool
) -> Correction:
    """Sum Σ (αP)^k b a few terms at a time, and combine the last few sums for the least residual.

    This is a guarded GCR method. Without the combination, a chain with several nearly closed
    classes takes up to four times the products. It calls no BLAS, whose threads would make the
    result depend on the number of cores.
    """
    chain = Laws(unsigned(chain.start), unsigned(chain.successor), frozen(chain.probability))
    size, entries = len(b), len(chain.successor)
    x, residual, terms = np.zeros(size), b.copy(), np.empty((2, size))
    directions, effects = np.empty((2, _MEMORY, size))
    lanes = np.empty((2, min(1 + size // 8, 256)))
    memory = _Memory(directions, effects, np.zeros(_MEMORY), np.zeros(_MEMORY), lanes)
    count = _TERMS if entries < 2 * BLOCK_WORK else 2 * _TERMS  # Combining runs on one core.
    # Where a product dwarfs all else, the sum ends at the first term that is small enough.
    stride = 1 if entries >= min(32 * size, BLOCK_WORK) else count
    add_terms, extrapolate = fastest(_add_terms, count * entries), fastest(_extrapolate, 20 * size)
    for turn in range(max(round(products / count), 1)):
        slot = turn % _MEMORY
        terms[0], directions[slot] = residual, 0
        for k in range(0, count, stride):
            task = partial(add_terms, chain, discount, terms, directions[slot], k, stride)
            on_all_cores(task, size, entries if stride == 1 else 0)
            tail = terms[(k + stride) % 2]
            if stride == 1:
                low, high = extremes(tail)
                if (high - low if up_to_constant else max(high, 0) - min(low, 0)) <= accuracy:
                    break
        left = extrapolate(x, residual, tail, memory, slot, up_to_constant)
        if left <= accuracy:
            break
    return Correction(x, left)


@compilable
def _add_terms(
    chain: Laws,
    discount: float,
    terms: Array,
    total: Array,
    begin: int,
    count: int,
    first: int,
    last: int,
) -> None:
    """In the states `first:last`, add `count` terms from `begin` on, and compute the next."""
    block = Laws(chain.start[first : last + 1], chain.successor, chain.probability)
    for k in range(begin, begin + count):
        old, new = terms[k % 2], terms[1 - k % 2, first:last]
        _axpy(total[first:last], 1.0, old[first:last])
        for state in range(len(new)):
            new[state] = discount * mean_of(block, state, old, 0.0)


@compilable
def _dot(a: Array, b: Array, sums: Array) -> float:
    """In an order that is the same on every machine. An empty b stands for ones."""
    for i in range(len(sums)):
        sums[i] = 0.0
    for first in range(0, len(a), len(sums)):
        left, right = a[first : first + len(sums)], b[first : first + len(sums)]
        for i in range(len(left)):
            sums[i] += left[i] * right[i] if len(b) else left[i]
    total = 0.0
    for i in range(len(sums)):
        total += sums[i]
    return total


@compilable
def _axpy(a: Array, weight: float, b: Array) -> None:
    for i in range(len(a)):
        a[i] += weight * b[i]


@compilable
def _span(values: Array, up_to_constant: bool, lanes: Array) -> float:
    lows, highs = lanes[0], lanes[1]
    low = high = values[0] if up_to_constant else 0.0
    for i in range(len(lows)):
        lows[i] = highs[i] = low
    for first in range(0, len(values), len(lows)):
        part = values[first : first + len(lows)]
        for i in range(len(part)):
            lows[i], highs[i] = min(lows[i], part[i]), max(highs[i], part[i])
    for i in range(len(lows)):
        low, high = min(low, lows[i]), max(high, highs[i])
    return float(high - low)


@compilable
def _extrapolate(
    x: Array, residual: Array, tail: Array, memory: _Memory, slot: int, up_to_constant: bool
) -> float:
    """Add the sum in `slot` to x, which leaves the residual `tail`. Return the residual's span.

    Then take the least-squares step along the remembered sums, if it clearly helps.
    """
    directions, effects, lengths, weights, lanes = memory
    direction, effect, sums = directions[slot], effects[slot], lanes[0]
    for i in range(len(x)):
        x[i] += direction[i]
        effect[i], residual[i] = residual[i] - tail[i], tail[i]
    mean = _dot(effect, effect[:0], sums) / len(x) if up_to_constant else 0.0
    for i in range(len(x)):
        effect[i] -= mean
    lengths[slot], before = 0.0, _dot(effect, effect, sums)
    for other in range(len(effects)):
        if lengths[other] > 0:
            overlap = _dot(effect, effects[other], sums) / lengths[other]
            _axpy(effect, -overlap, effects[other])
            _axpy(direction, -overlap, directions[other])
    length = _dot(effect, effect, sums)
    lengths[slot] = length if length > 1e-20 * before else 0.0

    for k in range(len(effects)):
        if lengths[k] > 0:
            weights[k] = _dot(tail, effects[k], sums) / lengths[k]
            _axpy(tail, -weights[k], effects[k])
    plain, combined = _span(residual, up_to_constant, lanes), _span(tail, up_to_constant, lanes)
    if not combined < _CLEAR_GAIN * plain:
        return plain
    for k in range(len(effects)):
        if lengths[k] > 0:
            _axpy(x, weights[k], directions[k])
    for i in range(len(x)):
        residual[i] = tail[i]
    return combined
