"""The allowed (state, action) pairs. Every per-pair array in lpmdp has one row for each."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lpmdp.arithmetic.arrays import Array, KeepsFrozen, first_true, frozen, offsets
from lpmdp.errors import InputError
from lpmdp.model.labels import Label, Labels


@dataclass(frozen=True, eq=False)
class Choices(KeepsFrozen):
    """Rows sorted by state and then action: those of state s are `start[s]:start[s + 1]`.

    A terminal state has a row for every action, each a self-loop that earns (1 − α) times its
    payoff. So no algorithm needs a special case for it, beyond giving nature no budget there.
    """

    states: Labels
    actions: Labels
    state: Array
    action: Array
    start: Array
    is_terminal: Array

    @classmethod
    def of_pairs(
        cls, states: Labels, actions: Labels, pairs: Array, is_terminal: Array
    ) -> "Choices":
        """From the ascending numbers s·A + a of the allowed pairs."""
        count = len(actions)
        if len(pairs) < len(states) * count and is_terminal.any():
            loops = np.flatnonzero(is_terminal)[:, None] * count + np.arange(count)
            pairs = np.sort(np.append(pairs[~is_terminal[pairs // count]], loops), kind="stable")
        state = pairs // count
        per_state = np.bincount(state, minlength=len(states))
        if np.count_nonzero(per_state) < len(states):
            raise InputError(
                f"state {states.text(int(per_state.argmin()))} has no action. "
                "Give it one, or list it under `terminal`."
            )
        action, start = pairs - state * count, offsets(per_state)
        return cls(states, actions, *map(frozen, (state, action, start, is_terminal)))

    def __len__(self) -> int:
        return len(self.state)

    @cached_property
    def pairs(self) -> Array:
        """The number s·A + a of each row."""
        return frozen(self.state * len(self.actions) + self.action)

    @cached_property
    def is_live(self) -> Array:
        """Whether each row belongs to a state that is not terminal."""
        return frozen(~self.is_terminal[self.state])

    @property
    def allowed(self) -> Array:
        """The (S, A) mask of the pairs that have a row."""
        return frozen(self.grid(np.ones(len(self), bool), False))

    @property
    def has_terminal(self) -> bool:
        """Whether some state is terminal."""
        return bool(np.count_nonzero(self.is_terminal))

    @property
    def is_full(self) -> bool:
        """Whether every action is allowed in every state."""
        return len(self) == len(self.states) * len(self.actions)

    def row(self, state: Label, action: Label) -> int:
        """The row of a pair of labels."""
        s, a = self.states.index(state), self.actions.index(action)
        return int(self.rows(np.array([s]), np.array([a]))[0])

    def rows(self, state: Array, action: Array) -> Array:
        """The rows of pairs of indices, all of which must be allowed."""
        pairs = state * len(self.actions) + action
        rows: Array = np.minimum(np.searchsorted(self.pairs, pairs), len(self) - 1)
        if (wrong := first_true(self.pairs[rows] != pairs)) is not None:
            s = state[wrong]
            allowed = map(self.actions.text, self.action[self.start[s] : self.start[s + 1]])
            raise InputError(
                f"action {self.actions.text(action[wrong])} is not allowed in state "
                f"{self.states.text(s)}. Choose from: {', '.join(allowed)}."
            )
        return rows

    def rows_of(self, state: int) -> range:
        """The rows of the state at that position."""
        return range(self.start[state], self.start[state + 1])

    def require_same(self, theirs: "Choices") -> None:
        """Raise unless another model's rows are these, so that its laws can stand in."""
        for found, wanted in (theirs.states, self.states), (theirs.actions, self.actions):
            if found != wanted:
                raise InputError(
                    f"its {wanted.noun}s are {found}. They must be {wanted}, in that order."
                )
        if not np.array_equal(self.pairs, theirs.pairs) or any(
            self.is_terminal != theirs.is_terminal
        ):
            raise InputError(
                "it must have the same allowed actions and terminal states as the model."
            )

    def maximum(self, q: Array) -> Array:
        """The largest of the per-row values `q` in each state."""
        return np.maximum.reduceat(q, self.start[:-1])

    def may_be_best(self, q: Array, errors: Any = 0) -> Array:
        """For each row, whether its `q` may be the largest of its state, given each one's error."""
        return np.asarray(q + errors >= self.maximum(q - errors)[self.state])

    def best(self, q: Array, errors: Any = 0) -> Array:
        """The first row of each state that `may_be_best`."""
        tied = np.flatnonzero(self.may_be_best(q, errors))
        return tied[np.searchsorted(tied, self.start[:-1])]

    def describe(self, row: int | np.integer[Any]) -> str:
        """For example `state 0, action keep`."""
        state, action = self.states.text(self.state[row]), self.actions.text(self.action[row])
        return f"state {state}, action {action}"

    def columns(self, rows: list[int]) -> dict[str, list[str]]:
        """The state and the action of each of `rows`, for a table."""
        return {
            "state": list(map(self.states.text, self.state[rows])),
            "action": list(map(self.actions.text, self.action[rows])),
        }

    def grid(self, values: Array, fill: Any) -> Array:
        """Per-row `values` as an (S, A) array, with `fill` at the pairs that are not allowed."""
        grid = np.full((len(self.states), len(self.actions)), fill, dtype=values.dtype)
        grid[self.state, self.action] = values
        return grid
