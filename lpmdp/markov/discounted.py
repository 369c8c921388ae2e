"""Solving x = b + αPx for a Markov chain P, in floats: by LU factors or by the Neumann series.

No error is proved here. A solver's error bound comes from its own residual.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from lpmdp.arithmetic.arrays import Array, magnitude
from lpmdp.markov.elimination import narrow_order
from lpmdp.markov.laws import Laws
from lpmdp.markov.series import Correction, accelerated_series

#: Up to here a dense factorisation is quickest, and BLAS does it on one thread.
DENSE_STATES = 96
#: No factorisation takes much less time than the first many products with P. A chain that needs
#: the second many mixes slowly.
FEW_PRODUCTS, MOST_PRODUCTS = 200, 3000
#: The most operations that a factorisation may need. It cannot be interrupted.
_MOST_ELIMINATION = 1e10


def solve_chain(chain: Laws, discount: float, b: Array, accuracy: float) -> Array:
    """An x whose residual b + αPx − x is about `accuracy` or less. P may be a transposed chain."""
    # The series has shrunk by e^-80 after the last many terms, whatever the chain.
    for products in FEW_PRODUCTS, MOST_PRODUCTS, max(80 / (1 - discount), 2 * MOST_PRODUCTS):
        x, left = improve(chain, discount, b, accuracy, products, up_to_constant=False)
        if left <= accuracy:
            break
    return x


def improve(
    chain: Laws,
    discount: float,
    b: Array,
    accuracy: float,
    products: float,
    *,
    up_to_constant: bool = True,
) -> Correction:
    """Work on x until its residual has the span `accuracy`, or for `products` products with P.

    The constant part of x is the slowest to converge, and a solver of MDPs does not need it.
    """
    size = len(b)
    if size <= DENSE_STATES:
        cells = np.repeat(np.arange(0, size * size, size), chain.lengths)
        matrix = np.bincount(cells + chain.successor, -discount * chain.probability, size * size)
        matrix[:: size + 1] += 1
        return Correction(np.linalg.solve(matrix.reshape(size, size), b), 0.0)
    if products > FEW_PRODUCTS and (solve := factorised(chain, discount, products)):
        return Correction(solve(b), 0.0)
    unit = 2.0 ** np.frexp(magnitude(b))[1]  # Inner products of a huge b would overflow.
    x, left = accelerated_series(
        chain, discount, b / unit, accuracy / unit, products, up_to_constant
    )
    return Correction(x * unit, left * unit)


def envelope(matrix: Any) -> Array:
    """The later states that each step of an elimination involves, in a narrow order of the states.

    Factors stay between a row's first entry and the diagonal.
    """
    place, first = np.argsort(narrow_order(matrix)), np.arange(matrix.shape[0])
    tails, heads = (place[ends] for ends in matrix.nonzero())
    np.minimum.at(first, np.maximum(tails, heads), np.minimum(tails, heads))
    return np.cumsum(np.bincount(first, minlength=len(first)) - 1.0)


def factorised(
    chain: Laws, discount: float, products: float = np.inf
) -> Callable[[Array], Array] | None:
    """The map b ↦ x by sparse LU, unless that might take longer than so many `products` with P.

    The factors of a band stay sparse, those of a lattice less so, and a random graph's fill in.
    """
    from scipy.sparse import eye_array
    from scipy.sparse.linalg import splu

    matrix = eye_array(chain.size, format="csr") - discount * chain.matrix()
    if (envelope(matrix) ** 2).sum() > min(4 * products * matrix.nnz, _MOST_ELIMINATION):
        return None
    # The diagonal is a stable pivot. Minimum degree would fill less, but is quadratic on hubs.
    return splu(matrix.tocsc(), "COLAMD", diag_pivot_thresh=0.0, relax=1, panel_size=2).solve
