"""What a solver may ask of a Bellman step. Steps always maximise: costs arrive negated."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import gmpy2
import numpy as np

from lpmdp.arithmetic.arrays import Array, offsets
from lpmdp.arithmetic.rationals import ROUNDOFF, mpq, rational
from lpmdp.jit import inlined
from lpmdp.model.mdp import MDP

#: Added to every float error bound, to cover products that underflow.
UNDERFLOW = 1e-150


class Laws(NamedTuple):
    """Sparse laws, one after another. A successor may repeat within a law."""

    start: Array
    successor: Array
    probability: Array


class Transport(NamedTuple):
    """Nature's answer in one row: `mass[k]` goes from `source[k]` to `target[k]`."""

    source: Array
    target: Array
    mass: Array
    #: λ, the price of one unit of the budget ε^q.
    multiplier: Any


class Step(ABC):
    """Q(row) = min over the row's set of E[r + α v], in floats or in rationals.

    A step remembers nature's last answer in each row, so it serves one solve at a time.
    """

    backend = "compiled"
    has_nature = True
    #: Whether sweeps are so dear, and nature so weak, that it pays to solve without her first.
    starts_ordinary = False
    #: The linear programs solved through cvxpy so far.
    programs = 0

    def __init__(self, model: MDP, exact: bool) -> None:
        self.model, self.exact = model, exact
        self.discount = rational(model.discount) if exact else float(model.discount)

    @abstractmethod
    def values(self, v: Array, rows: Array, slack: float = 0.0) -> tuple[Array, Any]:
        """Q of `rows`, and a bound on its error, of which up to `slack` may be saved effort."""

    @abstractmethod
    def laws(self, rows: Array) -> Laws:
        """The laws that attained the last computed Q of `rows`."""

    def best(self, v: Array, chosen: Array, slack: float = 0.0) -> tuple[Array, Any]:
        """Tv and its error bound. Overwrites `chosen`, a guess, with each state's best row."""
        choices = self.model.choices
        q, error = self.values(v, np.arange(len(choices)), slack)
        best = np.maximum.reduceat(q, choices.start[:-1])
        good = np.flatnonzero(q >= best[choices.state] - 2 * error)
        chosen[:] = good[np.searchsorted(good, choices.start[:-1])]
        return best, error

    def future(self, v: Array) -> tuple[Array, Any]:
        """D·αv and D. Exact steps work in these units, where D clears all denominators.

        Adding rationals of a thousand digits costs a gcd; adding whole numbers does not.
        """
        future = self.discount * v
        if not self.exact:
            return future, 1.0
        unit = mpq(gmpy2.lcm(*{entry.denominator for entry in future}))
        return future * unit, unit


@inlined
def mean_of(laws: Laws, row: int, values: Array, zero: Any) -> Any:
    """The mean of `values` under one law. Long laws use four sums, which run side by side."""
    first, last, mass, at = laws.start[row], laws.start[row + 1], laws.probability, laws.successor
    total = zero
    if last - first < 32:
        for k in range(first, last):
            total += mass[k] * values[at[k]]
        return total
    second = third = fourth = zero
    quarter = (last - first) // 4
    for k in range(first, first + quarter):
        total += mass[k] * values[at[k]]
        second += mass[k + quarter] * values[at[k + quarter]]
        third += mass[k + 2 * quarter] * values[at[k + 2 * quarter]]
        fourth += mass[k + 3 * quarter] * values[at[k + 3 * quarter]]
    for k in range(first + 4 * quarter, last):
        total += mass[k] * values[at[k]]
    return total + second + third + fourth


def joined(laws: list[tuple[Array, Array]]) -> Laws:
    """`Laws` from a list of (successors, probabilities)."""
    successor, probability = map(np.concatenate, zip(*laws, strict=True))
    start = offsets(np.array([len(law[0]) for law in laws]))
    return Laws(start, successor.astype(np.int32), probability)


def rounding(terms: float, size: float) -> float:
    """Bounds the float error of a mean over `terms` outcomes, each at most `size` in magnitude.

    The probabilities are off by at most 2·terms + 2 roundings, the sum adds `terms` more, and
    forming an outcome r + αv from the exact inputs adds four.
    """
    return (3 * terms + 8) * ROUNDOFF * size + UNDERFLOW
