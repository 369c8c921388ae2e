"""Rescaling a user's set whose variables are too small for a solver to notice.

Solvers' tolerances are absolute. To them, z = 0 meets `z == 1e-12 * (law - nominal)` whatever the
law is, so nothing that is said of z restrains nature. The variables that cvxpy adds for a norm can
be as small. Both kinds show in the conic form b − Ax ∈ K, where they can be given better units.
"""

from itertools import pairwise
from typing import Any

import cvxpy as cp
import numpy as np
from scipy.sparse import csr_array, diags_array

from lpmdp.arithmetic.arrays import Array
from lpmdp.errors import InputError

#: A variable that a change of law moves by less than this is given another unit.
_TINY = 1e-4


def equilibrated(law: cp.Variable, constraints: list[cp.Constraint]) -> list[cp.Constraint]:
    """The same set of laws in variables of size about 1: `constraints`, if none is tiny."""
    # The objective only marks the columns that hold the law.
    marked = cp.Problem(cp.Minimize(np.arange(1, law.size + 1) @ law), constraints)
    data: Any = marked.get_problem_data(cp.CLARABEL, ignore_dpp=True)[0]
    matrix, right, cones = csr_array(data["A"]), data["b"], data["dims"]
    is_law, linear = data["c"] > 0, cones.zero + cones.nonneg
    # The rows of one cone must share a unit. Rarer kinds of cone are lumped together.
    lengths = [1] * linear + cones.soc
    rest = len(right) - sum(lengths)
    cone = np.repeat(np.arange(len(lengths) + 1), [*lengths, rest])

    entries = abs(matrix).tocoo()
    entries.eliminate_zeros()
    terms = cone[entries.row], entries.col, entries.data
    constants = _largest(cone, abs(right), len(lengths) + 1)
    unit, moved = _units(*terms, constants, is_law)
    if unit.min() >= _TINY:
        return constraints
    # A square is a cone with a constant 1, beside which a tiny argument is lost in any unit.
    if rest or ((moved > 0) & (moved < _TINY * constants))[linear:].any():
        raise InputError(
            f"a quantity in the set is only about {unit.min():.0e} times the size of the law, so a "
            "solver would overlook it. Choose units in which the set's variables and the "
            "arguments of its functions are near 1."
        )
    varying = _largest(terms[0], entries.data * unit[entries.col], len(constants))
    size = np.maximum(varying, constants)
    factor = 1 / np.where(size > 0, size, 1)[cone]
    scaled = csr_array(diags_array(factor) @ matrix @ diags_array(unit))
    x = cp.Variable(len(unit))
    slack = factor * right - scaled @ x
    ends = linear + np.cumsum([0, *cones.soc])
    return [
        x[np.flatnonzero(is_law)] == law[np.rint(data["c"][is_law]).astype(int) - 1],
        slack[: cones.zero] == 0,
        slack[cones.zero : linear] >= 0,
        *(cp.norm2(slack[a + 1 : b]) <= slack[a] for a, b in pairwise(ends)),
    ]


def _units(
    cone: Array, column: Array, weight: Array, constants: Array, is_law: Array
) -> tuple[Array, Array]:
    """Each variable's unit, at most 1, and how far a change of law moves each cone.

    Working outwards from the law, a variable's unit is what it takes to balance its cones.
    """
    unit, moved = is_law.astype(float), np.zeros(len(constants))
    while True:
        moved = np.where(moved > 0, moved, _largest(cone, weight * unit[column], len(moved)))
        size = np.where(moved > 0, np.maximum(moved, constants), 0)
        found = _largest(column, size[cone] / weight, len(unit))
        is_new = (unit == 0) & (found > 0)
        if not is_new.any():
            return np.where(unit > 0, unit, 1), moved
        unit[is_new] = np.minimum(found[is_new], 1)


def _largest(group: Array, values: Array, count: int) -> Array:
    largest = np.zeros(count)
    np.maximum.at(largest, group, values)
    return largest
