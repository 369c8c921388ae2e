"""Totals of a chain that is sure to stop, in floats and without a subtraction.

A state is removed by sending whatever enters it straight on to where it leads. Gaussian elimination
does the same, but finds the chance of leaving a state as 1 − Pr(coming back), and so loses every
digit when that chance is near 10⁻¹⁶. Here it is the sum of the ways out, after Grassmann, Taksar
and Heyman. Each total of rewards ≥ 0 then has a small relative error, however rare the stop.
"""

from typing import Any, NamedTuple

import numpy as np

from lpmdp.arithmetic.arrays import Array
from lpmdp.errors import InputError, SolverError

#: The entries of a chain that is formed along the way.
ENTRIES = 50_000_000
#: A chain that stops within this many steps on average is not affected by underflow.
LONGEST_TIME = 1e200
#: A dense array is quicker up to this many states, or once this share of its entries is filled.
_FEW_STATES, _FILLED = 200, 0.05
#: The states that are removed from a dense array at once.
_BLOCK = 96


class TooLargeError(InputError):
    """A chain is past a limit."""


class TooRareError(SolverError):
    """Floats cannot give a figure, because it rests on events that are too rare."""

    def __init__(self) -> None:
        super().__init__("the chain is left too rarely for floats to tell. Use --exact.")


class Removal(NamedTuple):
    """Some states that were removed together, and those that were then left."""

    gone: Array
    kept: Array
    #: The expected visits from one state of `gone` to another, before the chain leaves them all.
    visits: Any
    #: The moves from `kept` to `gone`, and back.
    inward: Any
    outward: Any

    def transposed(self) -> "Removal":
        """The same for the transposed system."""
        return Removal(self.gone, self.kept, self.visits.T, self.outward.T, self.inward.T)


class Elimination:
    """Solves x = r + Px for a SciPy sparse P whose row s falls short of 1 by `stop[s]`."""

    def __init__(self, moves: Any, stop: Array) -> None:
        self._removals: list[Removal] = []
        with np.errstate(all="ignore"):
            self._remove_dense(*self._remove_sparse(moves, stop))
            if not self.total(np.ones(len(stop))).max() < LONGEST_TIME:
                raise TooRareError

    def total(self, reward: Array) -> Array:
        """The expected sum of `reward` from each state."""
        return _substituted(self._removals, reward)

    def visits(self, start: Array) -> Array:
        """The expected visits to each state, from the law `start`."""
        return _substituted([removal.transposed() for removal in self._removals], start)

    def _remove_sparse(self, moves: Any, stop: Array) -> tuple[Array, Array, Array]:
        """Remove states that cause little fill, until the rest is best held in a dense array."""
        from scipy.sparse import diags_array

        states, random = np.arange(len(stop)), np.random.default_rng(0)
        while len(states) > _FEW_STATES and moves.nnz < _FILLED * len(states) ** 2:
            moves = moves - diags_array(moves.diagonal())
            is_gone, fill = _cheap_strangers(moves, random)
            _require_room(moves.nnz + fill)
            gone, kept = np.flatnonzero(is_gone), np.flatnonzero(~is_gone)
            outward, rest = moves[gone][:, kept], moves[kept]
            visits = diags_array(1 / (stop[gone] + outward.sum(axis=1)), format="csr")
            inward = rest[:, gone]
            self._removals.append(Removal(states[gone], states[kept], visits, inward, outward))
            moves = rest[:, kept] + inward @ (visits @ outward)
            states, stop = states[kept], stop[kept] + inward @ (visits @ stop[gone])
        _require_room(len(states) ** 2)
        return states, moves.toarray(), stop.copy()

    def _remove_dense(self, states: Array, moves: Array, stop: Array) -> None:
        for first in range(0, len(states), _BLOCK):
            gone, kept = slice(first, first + _BLOCK), slice(first + _BLOCK, None)
            inward, outward = moves[kept, gone], moves[gone, kept]
            visits = _visits(moves[gone, gone], stop[gone] + outward.sum(axis=1))
            self._removals.append(Removal(states[gone], states[kept], visits, inward, outward))
            moves[kept, kept] += inward @ (visits @ outward)
            stop[kept] += inward @ (visits @ stop[gone])


def _substituted(removals: list[Removal], right: Array) -> Array:
    x = np.array(right, dtype=float)
    for gone, kept, visits, inward, _ in removals:
        x[kept] += inward @ (visits @ x[gone])
    for gone, kept, visits, _, outward in reversed(removals):
        x[gone] = visits @ (x[gone] + outward @ x[kept])
    return x


def _cheap_strangers(moves: Any, random: np.random.Generator) -> tuple[Array, int]:
    """Marks states with few moves, of which no two are joined; and the moves that replace them."""
    size, (source, target) = moves.shape[0], moves.tocoo().coords
    fill = np.diff(moves.indptr) * np.bincount(target, minlength=size)
    rank = fill + random.random(size) / 2  # Ties are broken at random, so that they form no path.
    is_open, is_chosen = fill <= np.median(fill), np.zeros(size, dtype=bool)
    for _ in range(3):
        among = is_open[source] & is_open[target]
        source, target = source[among], target[among]
        wins = is_open.copy()
        wins[np.where(rank[source] > rank[target], source, target)] = False
        is_chosen |= wins
        is_open[wins] = is_open[source[wins[target]]] = is_open[target[wins[source]]] = False
    return is_chosen, int(fill[is_chosen].sum())


def _visits(moves: Array, stop: Array) -> Array:
    """(I − P)⁻¹ by Gauss and Jordan's method. The diagonal of P is never used."""
    size = len(stop)
    table = np.column_stack([moves, stop, np.eye(size)])
    for s in range(size):
        table[s, s] = 0
        onward = table[:, s + 1 : size + s + 2]  # The columns outside are finished, or untouched.
        onward[s] /= table[s, s + 1 : size + 1].sum()
        onward += table[:, s, None] * onward[s]
    return table[:, size + 1 :]


def _require_room(entries: int) -> None:
    if entries > ENTRIES:
        raise TooLargeError(
            f"solving a chain takes {entries:,} entries, which is past the limit of {ENTRIES:,}. "
            "Use fewer states, or states that lead to fewer others."
        )
