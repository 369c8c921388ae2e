"""Solving x = r + αPx in rationals.

A chain with a narrow band and short fractions is eliminated directly, at any size. Any other is
solved one communicating class at a time: by FLINT, or by `lifting` if it is large and sparse.
"""

import gmpy2
import numpy as np

from lpmdp import limits
from lpmdp.arithmetic.arrays import Array, zeros
from lpmdp.arithmetic.lifting import Equations, lifted
from lpmdp.arithmetic.rationals import Rational, mpq
from lpmdp.markov.classes import Graph
from lpmdp.markov.laws import Laws
from lpmdp.markov.rational_functions import from_flint

#: Up to this many unknowns, FLINT's dense method is as quick as any.
DENSE_UNKNOWNS = 120
#: Plain elimination is the quickest while its rows and its denominators stay this short.
_NARROW, _SHORT_BITS = 6, 1500


def solve_discounted(chain: Laws, discount: Rational, reward: Array) -> Array:
    """The x with x = reward + discount · Px. At a discount of 1, P must be sure to stop."""
    ends, columns = chain.start.tolist(), chain.successor.tolist()
    masses = (chain.probability * discount).tolist()
    if (found := _eliminated(ends, columns, masses, reward.tolist())) is not None:
        return np.fromiter(found, object, len(found))
    rows = [{i: mpq(1)} for i in range(len(reward))]
    for i, row in enumerate(rows):
        for k in range(ends[i], ends[i + 1]):
            if masses[k]:
                row[columns[k]] = row.get(columns[k], 0) - masses[k]

    x, blocks = zeros(len(rows), exact=True), _blocks(chain)
    limits.require(
        max(map(len, blocks)),
        limits.EXACT_STATES,
        "states that lead to one another in exact mode",
        "Use fewer, or leave out --exact (exact=True): the float answer states its error.",
    )
    for block in blocks:
        place = {i: k for k, i in enumerate(block)}
        inner = [{place[j]: a for j, a in rows[i].items() if j in place} for i in block]
        right = [
            reward[i] - sum(a * x[j] for j, a in rows[i].items() if j not in place) for i in block
        ]
        x[block] = _solve(inner, right)
    return x


def _eliminated(
    ends: list[int], columns: list[int], masses: list[Rational], right: list[Rational]
) -> list[Rational] | None:
    """Gaussian elimination from the last unknown, or None once it proves dear.

    Each x_i is written in terms of earlier unknowns. In a chain that moves to its neighbours or
    falls back to its start, few of them are ever needed.
    """
    size, budget = len(right), _NARROW * len(right)
    earlier: dict[int, dict[int, Rational]] = {}
    for i in reversed(range(size)):
        row: dict[int, Rational] = {}
        for k in range(ends[i], ends[i + 1]):
            if masses[k]:
                j = columns[k]
                row[j] = row[j] + masses[k] if j in row else masses[k]
        while row and (j := max(row)) > i:
            if len(row) > _NARROW or not budget:
                return None
            share, budget = row.pop(j), budget - 1
            right[i] += share * right[j]
            for k, a in earlier[j].items():
                row[k] = row[k] + share * a if k in row else share * a
        if i in row:
            leaving = 1 - row.pop(i)
            row, right[i] = {j: a / leaving for j, a in row.items()}, right[i] / leaving
        longest = max([a.denominator for a in (right[i], *row.values())])
        if len(row) > _NARROW or longest.bit_length() > _SHORT_BITS:
            return None
        earlier[i] = row
    for i in range(size):
        for j, a in earlier[i].items():
            right[i] += a * right[j]
    return right


def _blocks(chain: Laws) -> list[list[int]]:
    """The communicating classes, each after all that it leads to.

    Classes that never meet have unrelated denominators, and one system would carry their product.
    """
    if chain.size <= DENSE_UNKNOWNS:
        return [list(range(chain.size))]
    chain = chain.only(chain.probability != 0)
    graph = Graph(chain.size, chain.row, chain.successor)
    return [states.tolist() for states in graph.classes().ordered()]


def _solve(rows: list[dict[int, Rational]], right: list[Rational]) -> list[Rational]:
    """Clear the denominators of each row, and then those of the right side."""
    size = len(rows)
    # One value often serves a whole class, as where a goal is sure to be reached.
    leaving = [sum(row.values()) for row in rows]
    level = sum(right) / sum(leaving)
    if all(level * mass == b for mass, b in zip(leaving, right, strict=True)):
        return [level] * size
    scales = [gmpy2.lcm(*{a.denominator for a in row.values()}) for row in rows]
    unit = gmpy2.lcm(*{b.denominator for b in right})
    equations = Equations(
        [{j: int(a * s) for j, a in row.items()} for row, s in zip(rows, scales, strict=True)],
        [int(b * unit * s) for b, s in zip(right, scales, strict=True)],
    )
    is_sparse = size > DENSE_UNKNOWNS and sum(map(len, rows)) < size**2 // 8
    return [x / unit for x in (lifted(equations) if is_sparse else None) or _dense(equations)]


def _dense(equations: Equations) -> list[Rational]:
    from flint import fmpz_mat

    size = len(equations.right)
    matrix = fmpz_mat(size, size)
    for i, row in enumerate(equations.rows):
        for j, entry in row.items():
            matrix[i, j] = entry
    column = matrix.solve(fmpz_mat(size, 1, equations.right))
    return list(map(from_flint, column.entries()))
