"""Exact solution of the linear systems of discounted Markov chains."""

from lpmdp.arithmetic.arrays import Array, zeros
from lpmdp.arithmetic.rationals import Rational, mpq


def solve_discounted(
    start: Array, successor: Array, probability: Array, discount: Rational, reward: Array
) -> Array:
    """The rational x with x = reward + discount · P x.

    Row i of P holds `probability[k]` in column `successor[k]` for k in `start[i]:start[i + 1]`.
    Repeated columns add up.
    """
    from flint import fmpq, fmpq_mat

    def convert(value: Rational) -> fmpq:
        return fmpq(int(value.numerator), int(value.denominator))

    size = len(reward)
    matrix = fmpq_mat(size, size)
    for i in range(size):
        row = {i: mpq(1)}
        for k in range(start[i], start[i + 1]):
            j = int(successor[k])
            row[j] = row.get(j, 0) - discount * probability[k]
        for j, entry in row.items():
            matrix[i, j] = convert(entry)
    column = matrix.solve(fmpq_mat(size, 1, [convert(entry) for entry in reward]))
    solution = zeros(size, exact=True)
    solution[:] = [mpq(int(entry.p), int(entry.q)) for entry in column.entries()]
    return solution
