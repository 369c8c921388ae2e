"""From the shapes in which users hold a model to its kernel and rewards.

Arrays come through `from_arrays`, and every file reader through `from_entries`.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from lpmdp import limits
from lpmdp.arithmetic.arrays import Array, Numbers, first_true, frozen, offsets, runs
from lpmdp.arithmetic.rationals import rational
from lpmdp.errors import InputError, located
from lpmdp.model import textbook
from lpmdp.model.by_state import in_label_order
from lpmdp.model.choices import Choices
from lpmdp.model.kernel import Kernel, Listing
from lpmdp.model.labels import Label, Labels
from lpmdp.model.rewards import ChoiceRewards, Rewards, TableRewards, simplest_rewards
from lpmdp.model.terminal import (
    number_absorbing_twins,
    refuse_unclear_rewards,
    stated_payoffs,
    terminal_mask,
)
from lpmdp.model.textbook import is_sparse


class Entries(NamedTuple):
    """Transitions as parallel arrays, in any order. States and actions are indices."""

    state: Array
    action: Array
    successor: Array
    probability: Numbers


class _Rows(NamedTuple):
    """Laws in compressed sparse rows, before terminal and forbidden pairs are dealt with."""

    start: Array
    successor: Array
    weights: Numbers


def from_entries(
    states: Labels, actions: Labels, entries: Entries, reward: Numbers, is_terminal: Array
) -> tuple[Kernel, Rewards]:
    """The pairs that occur in `entries` are the allowed ones. `reward` runs parallel to them."""
    pairs, rows, order = _sorted(states, actions, entries)
    choices = Choices.of_pairs(states, actions, pairs, is_terminal)
    kernel, entry = _kernel(choices, rows, np.searchsorted(pairs, choices.pairs))
    return kernel, simplest_rewards(reward[order].gathered(entry, 0), kernel)


def kernel_from_entries(choices: Choices, entries: Entries) -> Kernel:
    """A second kernel for the same choices. Every pair that is not terminal must occur."""
    pairs, rows, _ = _sorted(choices.states, choices.actions, entries)
    return _kernel(choices, rows, np.searchsorted(pairs, choices.pairs))[0]


def from_arrays(
    transitions: Any,
    rewards: Any,
    states: Any,
    actions: Any,
    allowed: Any,
    terminal: Any,
    sum_to_one: bool = True,
) -> tuple[Kernel, Rewards]:
    """See `MDP` for the arguments. Bounds on the transitions need not `sum_to_one`."""
    if hasattr(transitions, "iloc"):
        transitions = {0 if actions is None else actions[0]: transitions}
    if isinstance(transitions, Mapping):
        given = textbook.by_action(transitions, rewards, states, actions)
        transitions, rewards, states, actions = given
    rows, size, count = _read_laws(transitions, sum_to_one)
    states, actions = Labels.of(states, "state", size), Labels.of(actions, "action", count)
    pairs = allowed_pairs(in_label_order(allowed, states, actions), (size, count))
    choices = Choices.of_pairs(states, actions, pairs, terminal_mask(states, terminal))

    untouched = choices.is_full and not choices.has_terminal  # No row left out or made a loop.
    kernel = Kernel(choices, *rows) if untouched else _kernel(choices, rows, choices.pairs)[0]

    ends = pairs[:0] if untouched else pairs[choices.is_terminal[pairs // count]]

    if is_sparse(rewards) and rewards.shape == (size * count, size):
        stored = rewards.tocsr()[ends].tocoo()
        pair, earned = ends[stored.row], Numbers.read(stored.data, "the rewards")
        refuse_unclear_rewards(states, terminal, pair // count, earned)
        return _with_sparse_rewards(kernel, rewards.tocsr(), untouched)
    if callable(rewards):  # In a terminal state it need not be defined, unless it may be a payoff.
        asked = pairs if stated_payoffs(terminal) is None else choices.pairs[choices.is_live]
        rewards = textbook.tabulated(rewards, states, actions, asked)
    values = _dense_rewards(rewards, kernel)
    values = values.reshaped(size * count, *values.shape[2:])
    if not untouched:
        refuse_unclear_rewards(states, terminal, *_earned_in(ends, rows, values, count))
        values = values.gathered(np.where(choices.is_live, choices.pairs, -1), 0)
    return kernel, ChoiceRewards(values) if len(values.shape) == 1 else TableRewards(values)


def _dense_rewards(rewards: Any, kernel: Kernel) -> Numbers:
    """Rewards of shape (S, A) or (S, A, S), from those or from (S,), or a chain's (S, S)."""
    states, actions, (size, count, _) = kernel.choices.states, kernel.choices.actions, kernel.shape
    if is_sparse(rewards):
        rewards = rewards.toarray()
    elif hasattr(rewards, "iloc"):
        is_square = count == 1 and rewards.shape == (size, size) != (1, 1)
        rewards = in_label_order(
            rewards, *(states, states if is_square else actions)[: rewards.ndim]
        )
    values = Numbers.read(rewards, "the rewards")
    if values.shape in ((size, count), (size, count, size)):
        return values
    if values.shape == (size,):
        return values.rearranged(lambda array: np.repeat(array[:, None], count, axis=1))
    if count == 1 and values.shape == (size, size):
        if size == 2 and len(kernel.successor) == 2:
            raise InputError(
                "the transitions may be a chain or a table of next states. For a chain, pass "
                "`{0: transitions}, {0: rewards}`; for next states, `np.eye(2)[transitions]`."
            )
        return values.reshaped(size, 1, size)
    orders = {(count, size): (1, 0), (count, size, size): (1, 0, 2), (size, size, count): (0, 2, 1)}
    order = orders.get(values.shape)
    raise InputError(
        f"the rewards have shape {values.shape}. For these transitions they need shape "
        f"(S, A) = {(size, count)} or (S, A, S) = {(size, count, size)}."
        + (f" Pass `np.transpose(rewards, {order})`." if order else "")
    )


def with_distinct_states(transitions: Any, states: Any, terminal: Any) -> tuple[Any, Any]:
    """`states` and `terminal`, after numbering any absorbing states that share a label."""
    try:
        return states if states is None else Labels.of(states, "state"), terminal
    except InputError:
        if not isinstance(states, list | tuple | np.ndarray):
            raise
    if isinstance(transitions, Mapping):
        transitions = textbook.by_action(transitions, None, None, None)[0]
    rows, size, count = _read_laws(transitions)
    if size != len(states):
        return states, terminal
    state = np.repeat(np.arange(size * count) // count, np.diff(rows.start))
    leaves = (rows.successor != state) & (rows.weights.floats != 0)
    return number_absorbing_twins(states, terminal, np.bincount(state[leaves], minlength=size) == 0)


def _earned_in(pairs: Array, rows: _Rows, values: Numbers, count: int) -> tuple[Array, Numbers]:
    """The state and the reward of each transition of `pairs` that is listed or stays in place."""
    if len(values.shape) == 1:
        return pairs // count, values[pairs]
    lengths = np.diff(rows.start)[pairs]
    pair = np.append(pairs, np.repeat(pairs, lengths))
    successor = np.append(pairs // count, rows.successor[runs(rows.start[pairs], lengths)])
    return pair // count, values[pair, successor]


def from_functions(
    states: Labels,
    actions: Labels,
    transition: Callable[[Label, Label], Mapping[Label, Any]],
    reward: Callable[..., Any],
    allowed: Callable[[Label, Label], bool] | None,
    terminal: Any,
) -> tuple[Kernel, Rewards]:
    """See `MDP.from_functions` for the arguments."""
    is_terminal = terminal_mask(states, terminal)
    onward = textbook.last_arguments(reward, states, actions)
    ends, earned = [], []
    for s in np.flatnonzero(is_terminal).tolist():
        for action in actions:
            with suppress(Exception):  # The formulas need not be defined in a terminal state.
                if not allowed or allowed(states[s], action):
                    earned.append(rational(reward(states[s], action, *onward[s % len(onward)])))
                    ends.append(s)
    refuse_unclear_rewards(states, terminal, np.array(ends), Numbers.read(earned, "the rewards"))

    triples, table = [], []
    masses: list[Any] = []
    for s, x in enumerate(states):
        for a, action in enumerate(actions):
            if is_terminal[s] or (allowed and not allowed(x, action)):
                continue
            try:
                law = transition(x, action)
                if not isinstance(law, Mapping) or not law:
                    raise InputError("`transition` must return {next state: probability}.")
                triples += [(s, a, states.index(y)) for y in law]
            except InputError:  # Spelling out every pair beforehand is slow.
                with located(f"state {states.text(s)}, action {actions.text(a)}"):
                    raise
            masses += law.values()
            table.append([reward(x, action, *y) for y in onward])
    state, action, successor = np.array(triples, dtype=np.int64).reshape(-1, 3).T
    entries = Entries(
        state, action, successor, Numbers.read(masses, "the probabilities", is_law=True)
    )
    pairs, rows, _ = _sorted(states, actions, entries)
    choices = Choices.of_pairs(states, actions, pairs, is_terminal)
    source = np.searchsorted(pairs, choices.pairs)
    values = Numbers.read(table or [[0] * len(onward)], "the rewards")
    values = values.gathered(np.where(choices.is_live, source, -1), 0)
    constant = (values.as_given == values.as_given[:, :1]).all()
    rewards = ChoiceRewards(values[:, 0]) if constant else TableRewards(values)
    return _kernel(choices, rows, source)[0], rewards


def _with_sparse_rewards(kernel: Kernel, matrix: Any, untouched: bool) -> tuple[Kernel, Rewards]:
    """A stored reward lists its transition, even one that has no probability."""
    choices = kernel.choices
    same_rows = untouched and np.array_equal(matrix.indptr, kernel.start)
    if same_rows and np.array_equal(matrix.indices, kernel.successor):
        return kernel, simplest_rewards(Numbers.read(matrix.data, "the rewards"), kernel)
    stored = matrix[choices.pairs].tocoo()
    stored.sum_duplicates()
    found = kernel.find(stored.row.astype(np.int64), stored.col)
    extra = found < 0
    row, entry = np.append(kernel.row, stored.row[extra]), np.arange(len(kernel.row) + extra.sum())
    reward = np.zeros(len(row), stored.data.dtype)
    reward[np.where(extra, len(kernel.row) + extra.cumsum() - 1, found)] = stored.data
    entries = Entries(
        choices.state[row],
        choices.action[row],
        np.append(kernel.successor, stored.col[extra]),
        kernel.weights.gathered(np.where(entry < len(kernel.row), entry, -1), 0),
    )
    rewards = Numbers.read(reward, "the rewards")
    return from_entries(choices.states, choices.actions, entries, rewards, choices.is_terminal)


def allowed_pairs(allowed: Any, shape: tuple[int, int]) -> Array:
    """The numbers s·A + a of the pairs in the mask `allowed`."""
    if allowed is None:
        return np.arange(shape[0] * shape[1])
    mask = Numbers.read(allowed, "`allowed`").floats
    if mask.shape != shape or not np.isin(mask, (0, 1)).all():
        raise InputError(f"`allowed` must be a mask of True and False of shape {shape}.")
    return np.flatnonzero(mask)


def _read_laws(transitions: Any, sum_to_one: bool = True) -> tuple[_Rows, int, int]:
    """The rows s·A + a of dense or sparse `transitions`, with S and A."""
    if isinstance(transitions, Kernel) and transitions.noise:
        transitions = transitions.tocsr()  # Its outcomes may share a next state.
    if isinstance(transitions, Listing):
        lengths = transitions.choices.grid(transitions.lengths, 0)
        rows = _Rows(frozen(offsets(lengths.ravel())), transitions.successor, transitions.weights)
        return rows, lengths.shape[0], lengths.shape[1]
    if is_sparse(transitions):
        if len(transitions.shape) != 2 or transitions.shape[0] % max(transitions.shape[1], 1):
            raise InputError(
                f"the sparse transitions have shape {transitions.shape}. They need shape "
                "(S·A, S), with the law of (s, a) in row s·A + a."
            )
        limits.require(transitions.shape[1], limits.STATES, "states", "Use a coarser model.")
        given = transitions.tocsr()
        # A twin shares the arrays, but not what SciPy remembers of their order.
        matrix = type(given)((given.data, given.indices, given.indptr), given.shape)
        if is_ours := not matrix.has_canonical_format:
            (matrix := matrix.copy()).sum_duplicates()
        (height, size), columns = matrix.shape, matrix.indices
        if columns.view(f"u{columns.itemsize}").max(initial=0) >= max(size, 1):
            raise InputError(
                "the sparse transitions have a column index outside the matrix. Number the states "
                f"from 0 to {size - 1}."
            )
        start, successor = (
            matrix.indptr.astype(np.int64),
            columns.astype(np.int32, copy=not is_ours),
        )
        weights = Numbers.read(matrix.data, "the transitions", copy=not is_ours, is_law=True)
        return _Rows(frozen(start), frozen(successor), weights), size, height // max(size, 1)

    if isinstance(transitions, list | tuple) and any(map(is_sparse, transitions)):
        raise InputError(
            "the transitions are a list of sparse matrices. If there is one for each action, use "
            "{action: matrix} or `lpmdp.from_toolbox`; if one for each state, stack them with "
            "`scipy.sparse.vstack`."
        )
    dense = textbook.as_three_axes(
        Numbers.read(transitions, "the transitions", is_law=True), sum_to_one
    )
    size, count, _ = dense.shape
    weights, successor = dense.reshaped(-1), np.empty((size * count, size), np.int32)
    successor[:] = np.arange(size, dtype=np.int32)
    start, successor = np.arange(size * count + 1) * size, successor.ravel()
    if not (successor.size and weights.extremes[0] > 0):
        entry = np.flatnonzero(weights.as_given != 0)
        start, successor, weights = entry.searchsorted(start), successor[entry], weights[entry]
    return _Rows(frozen(start), frozen(successor), weights), size, count


def _sorted(states: Labels, actions: Labels, entries: Entries) -> tuple[Array, _Rows, Array]:
    """The distinct pairs s·A + a, their laws, and the order that the entries were put in."""
    keys = (entries.state.astype(np.int64) * len(actions) + entries.action) * len(states)
    keys += entries.successor
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    if (place := first_true(keys[1:] == keys[:-1])) is not None:
        repeated = order[place]
        raise InputError(
            f"state {states.text(entries.state[repeated])}, action "
            f"{actions.text(entries.action[repeated])}: next state "
            f"{states.text(entries.successor[repeated])} is listed twice. Merge the two entries."
        )
    pair = keys // len(states)
    first = np.flatnonzero(np.diff(pair, prepend=-1))
    rows = _Rows(np.append(first, len(keys)), entries.successor[order], entries.probability[order])
    return pair[first], rows, order


def _kernel(choices: Choices, rows: _Rows, source: Array) -> tuple[Kernel, Array]:
    """The kernel whose row r is `rows[source[r]]`, or a self-loop where r is terminal.

    Also returns where each entry came from, with -1 for the self-loops.
    """
    live = choices.is_live
    source = np.where(live, source, 0)
    first = rows.start[source]
    lengths = np.where(live, rows.start[source + live] - first, 1)
    entry, start = runs(np.where(live, first, -1), lengths), offsets(lengths)
    successor = np.append(rows.successor, np.int32(0))[entry].astype(np.int32, copy=False)
    successor[start[:-1][~live]] = choices.state[~live]
    return Kernel(choices, frozen(start), frozen(successor), rows.weights.gathered(entry, 1)), entry
