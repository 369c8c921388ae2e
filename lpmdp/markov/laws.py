"""Sparse laws in compressed rows: how kernels, chains and nature's answers are stored."""

from typing import Any, NamedTuple

import numpy as np

from lpmdp.arithmetic.arrays import Array, offsets, runs, zeros
from lpmdp.jit import inlined

#: Past this many entries in floats, SciPy merges them quickly enough to repay its import.
_MANY_ENTRIES = 200_000
#: Adding a plain number would give an unsigned index a sign, which numba then tests.
_1, _2, _3, _4 = np.arange(1, 5, dtype=np.uint64)


class Laws(NamedTuple):
    """Row r gives `successor[k]` the mass `probability[k]`, for k in `start[r]:start[r + 1]`.

    Masses are floats or rationals. A successor may repeat within a row, and its masses then add
    up. It is a plain tuple of arrays so that compiled loops can take it.
    """

    start: Array
    successor: Array
    probability: Array

    @classmethod
    def of_sorted(cls, size: int, row: Array, successor: Array, probability: Array) -> "Laws":
        """`size` rows, from entries that are in order of `row`."""
        return cls(offsets(np.bincount(row, minlength=size)), successor, probability)

    @property
    def size(self) -> int:
        """The number of rows."""
        return len(self.start) - 1

    @property
    def exact(self) -> bool:
        """Whether the masses are rationals."""
        return self.probability.dtype == object

    @property
    def lengths(self) -> Array:
        """The number of entries in each row."""
        lengths: Array = self.start[1:] - self.start[:-1]
        return lengths

    @property
    def row(self) -> Array:
        """The row of each entry."""
        return np.arange(self.size).repeat(self.lengths)

    def mean(self, per_entry: Array) -> Array:
        """For each row, the mean of a number or a flag that each of its entries has."""
        return sum_by(self.row, self.probability * per_entry, self.size)

    def merged(self) -> "Laws":
        """The same laws with repeats added up, zeros dropped and successors sorted."""
        start, successor, mass = self
        width = int(successor.max(initial=0)) + 1
        if not self.exact and len(mass) > _MANY_ENTRIES:
            matrix = Laws(start, successor.astype(np.int32), mass.clip(0)).matrix(width)
            matrix.sum_duplicates()
            matrix.eliminate_zeros()
            return Laws(matrix.indptr.astype(np.int64), matrix.indices, matrix.data)
        positive = mass > 0
        keys = (self.row * width + successor)[positive]
        order = np.argsort(keys, kind="stable")
        first = np.flatnonzero(np.diff(keys[order], prepend=-1))
        sums = np.add.reduceat(mass[positive][order], first)
        row, successor = np.divmod(keys[order[first]], width)
        return Laws.of_sorted(self.size, row, successor, sums)

    def only(self, kept: Array) -> "Laws":
        """The entries that a mask marks. Rows may fall short of 1, or be empty."""
        return Laws(offsets(kept)[self.start], self.successor[kept], self.probability[kept])

    def taken(self, rows: Array) -> "Laws":
        """These rows, in this order."""
        lengths = self.start[rows + 1] - self.start[rows]
        entries = runs(self.start[rows], lengths)
        return Laws(offsets(lengths), self.successor[entries], self.probability[entries])

    def placed(self, rows: Array, size: int) -> "Laws":
        """These laws as the ascending `rows` among `size`. The others are empty."""
        lengths = np.zeros(size, np.int64)
        lengths[rows] = self.lengths
        return self._replace(start=offsets(lengths))

    def mixed(self, start: Array, weight: Array) -> "Laws":
        """Row s is the mixture of the rows `start[s]:start[s + 1]`, each with its `weight`.

        From the laws of the pairs that a randomised policy plays, this makes the policy's chain.
        """
        probability = self.probability * weight.repeat(self.lengths)
        return Laws(self.start[start], self.successor, probability)

    def transposed(self) -> "Laws":
        """Pᵀ, for a square P."""
        order = np.argsort(self.successor, kind="stable")
        entries = self.successor[order], self.row[order], self.probability[order]
        return Laws.of_sorted(self.size, *entries)

    def matrix(self, width: int | None = None) -> Any:
        """Floats as a SciPy matrix that shares their memory. It is square by default."""
        from scipy.sparse import csr_array

        # With indices of two types, SciPy would copy both into the wider.
        parts = self.probability, self.successor, self.start.astype(self.successor.dtype)
        return csr_array(parts, shape=(self.size, width or self.size))


def sum_by(group: Array, values: Array, count: int) -> Array:
    """The sum of `values` within each of `count` groups."""
    if values.dtype != object:
        return np.bincount(group, values, count).astype(float, copy=False)
    sums = zeros(count, exact=True)
    np.add.at(sums, group, values)
    return sums


@inlined
def mean_of(laws: Laws, row: int, values: Array, zero: Any) -> Any:
    """The mean of `values` under one law. Written out, short laws take half the time of a loop."""
    k, last = np.uint64(laws.start[row]), np.uint64(laws.start[row + 1])
    total, mass, at = zero, laws.probability, laws.successor
    while k + _3 < last:
        pair = mass[k] * values[at[k]] + mass[k + _1] * values[at[k + _1]]
        total += pair + (mass[k + _2] * values[at[k + _2]] + mass[k + _3] * values[at[k + _3]])
        k += _4
    if k < last:
        total += mass[k] * values[at[k]]
        if k + _1 < last:
            total += mass[k + _1] * values[at[k + _1]]
            if k + _2 < last:
                total += mass[k + _2] * values[at[k + _2]]
    return total
