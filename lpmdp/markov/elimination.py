"""Totals of a chain that is sure to stop, in floats and without a subtraction.

A state is removed by sending whatever enters it straight on to where it leads. Gaussian elimination
does the same, but finds the chance of leaving a state as 1 − Pr(coming back), and so loses every
digit when that chance is near 10⁻¹⁶. Here it is the sum of the ways out, after Grassmann, Taksar
and Heyman. Each total of rewards ≥ 0 then has a small relative error, however rare the stop.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lpmdp.arithmetic.arrays import Array
from lpmdp.errors import InputError, SolverError

#: The entries of a chain that is formed along the way, and of all that one elimination keeps.
ENTRIES, KEPT_ENTRIES = 50_000_000, 150_000_000
#: The most moves, on average, until the stop. The bias is a total of totals, so the square of this
#: must be a float; and underflow is then harmless too.
LONGEST_TIME = 1e150
#: States are removed in scattered sets while these are at least this share; then in dense blocks.
_WORTHWHILE = 0.06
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
            self._remove_in_blocks(*self._remove_scattered(moves, stop))
            if not self.total(np.ones(len(stop))).max() < LONGEST_TIME:
                raise TooRareError

    def total(self, reward: Array) -> Array:
        """The expected sum of `reward` from each state."""
        return _substituted(self._removals, reward)

    def visits(self, start: Array) -> Array:
        """The expected visits to each state, from the law `start`."""
        return _substituted([removal.transposed() for removal in self._removals], start)

    def _remove_scattered(self, moves: Any, stop: Array) -> tuple[Array, Any, Array]:
        """Remove states that have few moves, many at a time. Returns the chain that is left."""
        from scipy.sparse import diags_array

        states, random = np.arange(len(stop)), np.random.default_rng(0)
        while len(states) > 2 * _BLOCK:
            moves = moves - diags_array(moves.diagonal())
            is_gone, fill = _low_fill_independent_set(moves, random)
            if is_gone.mean() < _WORTHWHILE or fill > 2 * moves.nnz:
                break
            gone, kept = np.flatnonzero(is_gone), np.flatnonzero(~is_gone)
            outward, rest = moves[gone][:, kept], moves[kept]
            visits = diags_array(1 / (stop[gone] + outward.sum(axis=1)), format="csr")
            inward = rest[:, gone]
            self._removals.append(Removal(states[gone], states[kept], visits, inward, outward))
            moves = rest[:, kept] + inward @ (visits @ outward)
            states, stop = states[kept], stop[kept] + inward @ (visits @ stop[gone])
        return states, moves, stop

    def _remove_in_blocks(self, states: Array, moves: Any, stop: Array) -> None:
        """Frontal elimination, with a dense array for the moves among the states at the front.

        A state is at the front from the first block that it is joined to, until its own block.
        """
        if len(states) <= _BLOCK:
            inward, outward = np.zeros((0, len(states))), np.zeros((len(states), 0))
            visits = _visits(moves.toarray(), stop)
            self._removals.append(Removal(states, states[:0], visits, inward, outward))
            return
        order = narrow_order(moves)
        states, stop, moves = states[order], stop[order], moves[order][:, order]
        moves = moves.tocoo()
        source, target = moves.row, moves.col
        due = np.minimum(source, target) // _BLOCK  # The block that first needs each move.
        _require_room(len(states), np.maximum(source, target), due)
        by_block = np.split(np.argsort(due), np.bincount(due, minlength=len(states)).cumsum())

        front, among = np.arange(0), np.zeros((0, 0))
        for first, new in zip(range(0, len(states), _BLOCK), by_block, strict=False):
            block = np.arange(first, min(first + _BLOCK, len(states)))
            wider = np.unique(np.concatenate([block, front, source[new], target[new]]))
            table, place = np.zeros((len(wider), len(wider))), partial(np.searchsorted, wider)
            table[np.ix_(place(front), place(front))] = among
            table[place(source[new]), place(target[new])] += moves.data[new]

            gone, kept = slice(len(block)), slice(len(block), None)
            inward, outward = table[kept, gone].copy(), table[gone, kept].copy()
            visits = _visits(table[gone, gone], stop[block] + outward.sum(axis=1))
            front, among = wider[kept], table[kept, kept]
            self._removals.append(Removal(states[block], states[front], visits, inward, outward))
            among += inward @ (visits @ outward)
            stop[front] += inward @ (visits @ stop[block])


def _substituted(removals: list[Removal], right: Array) -> Array:
    x = np.array(right, dtype=float)
    for gone, kept, visits, inward, _ in removals:
        x[kept] += inward @ (visits @ x[gone])
    for gone, kept, visits, _, outward in reversed(removals):
        x[gone] = visits @ (x[gone] + outward @ x[kept])
    return x


def _low_fill_independent_set(moves: Any, random: np.random.Generator) -> tuple[Array, int]:
    """Marks states with few moves, of which no two are joined; and the moves that replace them."""
    size, (source, target) = moves.shape[0], moves.nonzero()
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


def narrow_order(moves: Any) -> Array:
    """An order in which joined states lie near each other. Hubs would spoil it, so come last."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    joined = moves + moves.T
    degree = np.diff(joined.indptr)
    is_hub = degree > 10 * np.median(degree)
    usual = np.flatnonzero(~is_hub)
    order = reverse_cuthill_mckee(joined[usual][:, usual], symmetric_mode=True)
    return np.concatenate([usual[order], np.flatnonzero(is_hub)])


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


def _require_room(size: int, later: Array, due: Array) -> None:
    """Raise if the front would be too wide. State `later[i]` joins it by block `due[i]`."""
    joins = np.arange(size) // _BLOCK
    np.minimum.at(joins, later, due)
    joined = np.bincount(joins, minlength=(size - 1) // _BLOCK + 1).cumsum()
    width = joined - _BLOCK * np.arange(len(joined))
    if width.max() ** 2 > ENTRIES or 2 * _BLOCK * width.sum() > KEPT_ENTRIES:
        raise TooLargeError(
            f"the chain is too large to solve: eliminating its states needs a dense matrix for "
            f"{width.max():,} of them. Use fewer states, or states that lead to fewer others."
        )
