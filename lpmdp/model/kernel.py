"""A transition kernel: one sparse law of the next state for each allowed (state, action)."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from lpmdp import limits
from lpmdp.arithmetic.arrays import (
    Array,
    KeepsFrozen,
    Numbers,
    extremes,
    first_true,
    frozen,
    offsets,
    runs,
    to_public,
    zeros,
)
from lpmdp.arithmetic.rationals import ROUNDOFF
from lpmdp.display import Block, Printable, Table, number, shown
from lpmdp.errors import InputError
from lpmdp.markov.laws import Laws
from lpmdp.model.choices import Choices
from lpmdp.model.labels import Label, Labels, label_text

#: Printed decimals leave sums such as 0.999999. A row this close to 1 is rescaled.
SUM_TOLERANCE = 1e-5


@dataclass(frozen=True, eq=False)
class Noise(KeepsFrozen):
    """The values of w in x′ = f(x, a, w), and the position among them of each entry's own."""

    outcomes: Labels
    outcome: Array


@dataclass(frozen=True, eq=False, repr=False)
class Listing(KeepsFrozen):
    """Row r gives `successor[k]` the weight `weights[k]`, for k in `start[r]:start[r + 1]`.

    Each entry is an *outcome*, which is what rewards and nature's sets go by. It is the successor
    itself, unless there is a `noise`: then several entries of a row may share a successor.

    Outcomes ascend within a row. One of weight zero still counts as listed. The weights need be
    no law: for a model that has only intervals they are the upper bounds.
    """

    choices: Choices
    start: Array
    successor: Array
    weights: Numbers
    noise: Noise | None = field(default=None, kw_only=True)

    @property
    def outcomes(self) -> Labels:
        """The values of the noise, or else the states."""
        return self.noise.outcomes if self.noise else self.choices.states

    @property
    def outcome(self) -> Array:
        """The position of each entry among `outcomes`. In a terminal row of a noise it is 0."""
        return self.noise.outcome if self.noise else self.successor

    @cached_property
    def lengths(self) -> Array:
        """The number of entries in each row."""
        return frozen(self.start[1:] - self.start[:-1])

    @cached_property
    def widest(self) -> int:
        """The length of the longest row."""
        return int(extremes(self.lengths)[1])

    @cached_property
    def row(self) -> Array:
        """The row of each entry."""
        return frozen(np.repeat(np.arange(len(self.choices)), self.lengths))

    def row_sums(self, per_entry: Array) -> Array:
        """The sum over each row of a number that each entry has. No row may be empty."""
        if per_entry.dtype != object and len(per_entry) == len(self.choices) * self.widest:
            return np.asarray(np.einsum("ij->i", per_entry.reshape(-1, self.widest)))
        return np.add.reduceat(per_entry, self.start[:-1])

    def entries(self, row: int) -> slice:
        """Where one row's entries are."""
        return slice(self.start[row], self.start[row + 1])

    def entries_of(self, rows: Array) -> Array:
        """The entries of several rows, end to end."""
        return runs(self.start[rows], self.lengths[rows])

    def edges(self) -> tuple[Array, Array]:
        """The state and the next state of every entry of positive probability."""
        possible = self.weights.as_given > 0
        return self.choices.state[self.row[possible]], self.successor[possible]

    def find(self, row: Array, outcome: Array) -> Array:
        """The entry of each (row, outcome), or -1 where it is not listed."""
        if self._skips_no_outcome:
            return np.where(outcome < self.lengths[row], self.start[row] + outcome, -1)
        keys, wanted = self._keys, row * len(self.outcomes) + outcome
        found = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
        return np.where(keys[found] == wanted, found, -1)

    @cached_property
    def _keys(self) -> Array:
        keys: Array = self.row * len(self.outcomes) + self.outcome
        return keys

    @cached_property
    def _skips_no_outcome(self) -> bool:
        lengths = self.lengths
        return bool(lengths.all() and (self.outcome[self.start[1:] - 1] == lengths - 1).all())

    def next_states(self, row: Array, outcome: Array) -> Array:
        """The state that each (row, outcome) leads to. The two index arrays broadcast."""
        return self.successor[self.find(row, outcome)] if self.noise else outcome

    def frame(self, **columns: Array) -> Any:
        """A pandas DataFrame of the entries outside the terminal states, with these `columns`."""
        import pandas as pd

        choices = self.choices
        labelled = {
            "state": (choices.states, choices.state[self.row]),
            "action": (choices.actions, choices.action[self.row]),
            **({"noise": (self.outcomes, self.outcome)} if self.noise else {}),
            "next_state": (choices.states, self.successor),
        }
        cells = {name: np.fromiter(labels, object)[at] for name, (labels, at) in labelled.items()}
        frame = pd.DataFrame(cells | columns)[choices.is_live[self.row]]
        return frame.reset_index(drop=True).infer_objects()

    def describe(self, entry: int) -> str:
        """For example `state 0, action keep, next state 1`."""
        row = int(np.searchsorted(self.start, entry, side="right")) - 1
        outcome = self.outcomes.text(self.outcome[entry])
        return f"{self.choices.describe(row)}, {self.outcome_word} {outcome}"

    @property
    def outcome_word(self) -> str:
        """`next state` or `outcome`, for messages."""
        return "outcome" if self.noise else "next state"

    @property
    def shape(self) -> tuple[int, int, int]:
        """(S, A, S)."""
        return len(self.choices.states), len(self.choices.actions), len(self.choices.states)


@dataclass(frozen=True, eq=False, repr=False)
class Kernel(Printable, Listing):
    """A listing in which each row, divided by its sum, is the law of the next state.

    `np.asarray(kernel)` has shape (S, A, S).
    """

    #: Whether users receive Fractions from it, as from an exact solve.
    is_exact: bool = False

    @classmethod
    def of_laws(cls, choices: Choices, laws: Laws) -> "Kernel":
        """From a computed law for each row. Repeats are added up, and zeros dropped."""
        (start, successor, weight), exact = map(frozen, laws.merged()), laws.exact
        return cls(
            choices,
            start,
            frozen(successor.astype(np.int32, copy=False)),
            Numbers(frozen(weight.astype(float)), weight) if exact else Numbers(weight),
            exact,
        )

    def following(self, listing: Listing) -> "Kernel":
        """These laws, which are on the outcomes of `listing`, with its next states."""
        if listing.noise is None:
            return self
        successor = frozen(listing.next_states(self.row, self.outcome))
        return replace(self, successor=successor, noise=Noise(listing.outcomes, self.outcome))

    def validate(self) -> list[str]:
        """Raise unless every row is a distribution. Return a note if some were rescaled."""
        floats = self.weights.floats
        if np.count_nonzero(self.lengths) < len(self.choices):
            where = self.choices.describe(int(self.lengths.argmin()))
            raise InputError(
                f"{where}: no next state has any probability. Give the pair a law, mark it as "
                "not `allowed`, or list the state under `terminal`."
            )
        lowest = self.weights.extremes[0]
        if not lowest >= 0 or (lowest == 0 and (self.weights.as_given < 0).any()):
            entry = int(np.argmin(self.weights.as_given >= 0))
            raise InputError(
                f"{self.describe(entry)}: the probability is {floats[entry]:g}. "
                "Probabilities are numbers from 0 to 1."
            )
        if self._excess <= 1e-12:
            return []
        sums = self.row_sums(floats)
        if (row := first_true(abs(sums - 1) > SUM_TOLERANCE * (1 + 1e-9))) is not None:
            raise InputError(
                f"{self.choices.describe(row)}: the probabilities sum to {sums[row]:.10g}. "
                'Make them sum to 1; in a file, fractions such as "1/3" are exact.'
            )
        return [
            f"Rescaled the probabilities of {np.count_nonzero(abs(sums - 1) > 1e-12)} (state, "
            f"action) pair(s) to sum to 1; they were off by at most {self._excess:.1e}."
        ]

    @cached_property
    def dense_rows(self) -> Array | None:
        """The float probabilities as a matrix, if every row lists every state once."""
        shape = len(self.choices), len(self.choices.states)
        is_dense = not self.noise and len(self.successor) == shape[0] * shape[1]
        return self.probabilities().reshape(shape) if is_dense else None

    def probabilities(self, exact: bool = False) -> Array:
        """The probability of each entry."""
        return self._exact_probabilities if exact else self._float_probabilities

    def mass_at(self, row: Any, outcome: Array, exact: bool = False) -> Array:
        """The probability of each (row, outcome), which is 0 where it is not listed."""
        entry = self.find(row, outcome)
        return np.where(entry < 0, zeros(1, exact), self.probabilities(exact)[entry])

    def exact_law(self, row: int) -> dict[int, Any]:
        """The positive probabilities of one row, as rationals, by the position of their outcome."""
        entries = self.entries(row)
        masses = zip(self.outcome[entries].tolist(), self.probabilities(True)[entries], strict=True)
        return {outcome: mass for outcome, mass in masses if mass}

    def laws(self, rows: Array, exact: bool = False) -> tuple[Laws, Array]:
        """The laws of `rows`, and where each of their entries is in the kernel."""
        entries, start = self.entries_of(rows), offsets(self.lengths[rows])
        return Laws(start, self.successor[entries], self.probabilities(exact)[entries]), entries

    def law(self, state: Label, action: Label) -> dict[Label, Any]:
        """`{next state: probability}` for one pair, in the user's labels."""
        return self._law(self.choices.row(state, action), self.choices.states, self.successor)

    def outcome_law(self, state: Label, action: Label) -> dict[Label, Any]:
        """`{outcome: probability}` for one pair: the law of the noise, or else `law`."""
        return self._outcome_law(self.choices.row(state, action))

    def toarray(self) -> Array:
        """The dense (S, A, S) array, with zero rows at the pairs that are not allowed."""
        size = float(np.prod(self.shape, dtype=float))
        limits.require(size, limits.DENSE_ENTRIES, "dense entries", "Use `tocsr()` or `law()`.")
        dense = zeros(self.shape, self.is_exact)
        state, action = self.choices.state[self.row], self.choices.action[self.row]
        np.add.at(dense, (state, action, self.successor), self.probabilities(self.is_exact))
        return to_public(dense)

    def tocsr(self) -> Any:
        """A SciPy matrix of floats, of shape (S·A, S), whose row s·A + a is the law of (s, a)."""
        from scipy.sparse import csr_array

        states, actions, _ = self.shape
        start = offsets(self.choices.grid(self.lengths, 0).ravel())
        parts = self.probabilities(), self.successor, start
        matrix = csr_array(parts, shape=(states * actions, states), copy=True)
        matrix.sum_duplicates()
        return matrix

    def to_frame(self) -> Any:
        """A pandas DataFrame with the `probability` of each transition, but for terminal states."""
        return self.frame(probability=to_public(self.probabilities(self.is_exact)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.toarray(), dtype=dtype)

    def __getitem__(self, index: Any) -> Any:
        """Index by position, as in the dense array."""
        return self._dense[index]

    def blocks(self) -> list[Block]:
        """One line for each pair."""
        choices, rows = self.choices, shown(len(self.choices))
        columns = choices.columns(rows) | {self.outcome_word: list(map(self.law_text, rows))}
        return [Table.of_columns(columns, "lll", rows)]

    def law_text(self, row: int, rounded: bool = False) -> str:
        """One row's law on its outcomes, with the middle of a long one left out."""
        masses = self._outcome_law(row).items()
        law = [f"{label_text(y)}: {number(float(p) if rounded else p)}" for y, p in masses]
        return ", ".join(law if len(law) <= 5 else [*law[:2], "...", *law[-2:]])

    def _outcome_law(self, row: int) -> dict[Label, Any]:
        if self.noise and not self.choices.is_live[row]:
            return {}  # Nothing is drawn once the process has ended.
        return self._law(row, self.outcomes, self.outcome)

    def _law(self, row: int, labels: Labels, position: Array) -> dict[Label, Any]:
        entries, law = self.entries(row), dict[int, Any]()
        masses = to_public(self.probabilities(self.is_exact)[entries]).tolist()
        for y, p in zip(position[entries].tolist(), masses, strict=True):
            law[y] = law.get(y, 0) + p
        return {labels[y]: law[y] for y in sorted(law) if law[y]}

    @cached_property
    def _dense(self) -> Array:
        return self.toarray()

    @cached_property
    def _excess(self) -> float:
        """The furthest that a row's sum is from 1."""
        least, greatest = extremes(self.row_sums(self.weights.floats))
        return float(max(greatest - 1, 1 - least))

    @cached_property
    def _float_probabilities(self) -> Array:
        # A sum that is 1 up to its own rounding is left alone; the error bounds allow for it.
        floats = self.weights.floats
        if self._excess <= ROUNDOFF * self.widest:
            return floats
        return frozen(floats / np.repeat(self.row_sums(floats), self.lengths))

    @cached_property
    def _exact_probabilities(self) -> Array:
        weights = self.weights.exact
        sums = self.row_sums(weights)
        return weights if (sums == 1).all() else frozen(weights / np.repeat(sums, self.lengths))
