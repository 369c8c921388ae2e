"""Solving x = b + αPx for a Markov chain P, in floats.

These answers only steer the iteration. The error bound never relies on them.
"""

import numpy as np

from lpmdp.arithmetic.arrays import Array, frozen
from lpmdp.bellman.step import Laws
from lpmdp.jit import compilable, fastest, inlined

#: Up to here a dense factorisation is quickest, and BLAS does it on one thread.
DENSE_STATES = 96
#: Krylov steps after which a chain counts as slow to mix, and is factorised instead.
_PATIENCE = 300


def solve_chain(chain: Laws, discount: float, b: Array, accuracy: float) -> Array:
    """An x whose residual b + αPx − x is about `accuracy` or less."""
    size, entries = len(b), len(chain.successor)
    if size <= DENSE_STATES:
        cells = np.repeat(np.arange(0, size * size, size), chain.start[1:] - chain.start[:-1])
        matrix = np.bincount(cells + chain.successor, -discount * chain.probability, size * size)
        matrix[:: size + 1] += 1
        return np.linalg.solve(matrix.reshape(size, size), b)

    x, work = np.zeros(size), np.empty((7, size))
    steps = max(10, min(_PATIENCE // 3, 200_000_000 // entries))  # Short calls let Ctrl-C in.
    run = fastest(_bicgstab, 100 * entries)
    for _ in range(_PATIENCE // steps):
        if run(Laws(*map(frozen, chain)), discount, b, x, work, accuracy, steps):
            return x
    return _factorised(chain, discount, b)


def _factorised(chain: Laws, discount: float, b: Array) -> Array:
    from scipy.sparse import csr_array, eye_array
    from scipy.sparse.linalg import splu

    size = len(b)
    kernel = csr_array((chain.probability, chain.successor, chain.start), shape=(size, size))
    x: Array = splu((eye_array(size) - discount * kernel).tocsc()).solve(b)
    return x


@inlined
def _relax(chain: Laws, discount: float, pivot: Array, weight: float, b: Array, x: Array) -> None:
    """One Gauss–Seidel pass forward and one back on x = weight·b + αPx."""
    size = len(x)
    for turn in range(2 * size):
        i = turn if turn < size else 2 * size - 1 - turn
        mean = 0.0
        for entry in range(chain.start[i], chain.start[i + 1]):
            mean += chain.probability[entry] * x[chain.successor[entry]]
        x[i] += (weight * b[i] + discount * mean - x[i]) * pivot[i]


@compilable
def _bicgstab(
    chain: Laws, discount: float, b: Array, x: Array, work: Array, accuracy: float, steps: int
) -> bool:
    """Improve x by BiCGSTAB on the fixed-point equation of `_relax`. Say whether it converged.

    SciPy's version calls BLAS, whose threads would make results depend on the number of cores.
    """
    size = len(x)
    pivot, r, shadow, p, v, t = work[0], work[1], work[2], work[3], work[4], work[5]
    for i in range(size):
        stay = 0.0
        for entry in range(chain.start[i], chain.start[i + 1]):
            stay += chain.probability[entry] if chain.successor[entry] == i else 0.0
        pivot[i], r[i] = 1 / (1 - discount * min(stay, 1.0)), x[i]
    _relax(chain, discount, pivot, 1.0, b, r)
    rho = largest = 0.0
    for i in range(size):
        r[i] -= x[i]
        shadow[i] = p[i] = v[i] = r[i]
        rho += r[i] * r[i]
        largest = max(largest, abs(r[i]))

    for _ in range(steps):
        if largest <= accuracy:
            break
        _relax(chain, discount, pivot, 0.0, b, v)
        along = 0.0
        for i in range(size):
            v[i] = p[i] - v[i]
            along += shadow[i] * v[i]
        if along == 0 or rho == 0:
            break
        alpha = rho / along
        for i in range(size):
            r[i] -= alpha * v[i]
            t[i] = r[i]
        _relax(chain, discount, pivot, 0.0, b, t)
        overlap = length = 0.0
        for i in range(size):
            t[i] = r[i] - t[i]
            overlap += t[i] * r[i]
            length += t[i] * t[i]
        omega = overlap / length if length > 0 else 0.0
        last_rho, rho, largest = rho, 0.0, 0.0
        for i in range(size):
            x[i] += alpha * p[i] + omega * r[i]
            r[i] -= omega * t[i]
            rho += shadow[i] * r[i]
            largest = max(largest, abs(r[i]))
        if omega == 0:
            break
        beta = rho / last_rho * alpha / omega
        for i in range(size):
            p[i] = r[i] + beta * (p[i] - omega * v[i])
            v[i] = p[i]
    return largest <= accuracy and rho == rho  # NaN is unequal to itself.
