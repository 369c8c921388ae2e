"""The argument `terminal`: a list of states, a mask, or `{state: payoff}`."""

from collections import Counter
from collections.abc import Iterable, Mapping, Set
from numbers import Real
from typing import Any

import numpy as np

from lpmdp.arithmetic.arrays import Array, Numbers, first_true
from lpmdp.arithmetic.rationals import format_exact
from lpmdp.errors import InputError, located
from lpmdp.model.by_state import in_state_order
from lpmdp.model.labels import Label, Labels, label_text, plain


def terminal_mask(states: Labels, terminal: Any) -> Array:
    """`terminal` as a mask. It may be one, or a list of states, or `{state: payoff}`."""
    mask = np.zeros(len(states), dtype=bool)
    if terminal is None:
        return mask
    if isinstance(terminal, str) or not isinstance(terminal, Iterable):
        raise InputError(f"`terminal` is {terminal!r}. Give a list of states.")
    with located("terminal"):
        if isinstance(terminal, Mapping) and stated_payoffs(terminal) is None:
            return np.array(in_state_order(terminal, states, False), dtype=bool)
        listed = terminal if isinstance(terminal, np.ndarray) else list(terminal)
        _refuse_series_of_payoffs(terminal, states)
        if isinstance(terminal, Mapping | Set | range) or not _is_mask(listed, states):
            mask[[states.index(state) for state in listed]] = True
            return mask
        if hasattr(terminal, "iloc"):
            return np.array(in_state_order(terminal, states, False), dtype=bool)
        states.require_order("a mask", "list the terminal states")
        if np.shape(listed) != mask.shape:
            raise InputError(
                f"it looks like a mask, but has shape {np.shape(listed)}. Give one entry for each "
                f"of the {len(states):,} states, or list the terminal states, each once."
            )
    return np.array(listed, dtype=bool)


def _refuse_series_of_payoffs(terminal: Any, states: Labels) -> None:
    """Numbers indexed by states may be payoffs, or states that a filter left with their index."""
    if not hasattr(terminal, "iloc") or terminal.ndim != 1 or terminal.dtype.kind not in "iuf":
        return
    index, entries = terminal.index.tolist(), terminal.tolist()
    is_mask = len(index) == len(states) and set(entries) <= {0, 1}
    if is_mask or index in (entries, list(range(len(index)))):
        return
    if all(label in states for label in index):
        raise InputError(
            "this Series could hold payoffs, or list states. For payoffs, give `.to_dict()`; for "
            "states, give `.tolist()`."
        )


def _is_mask(listed: Any, states: Labels) -> bool:
    """Truth values are a mask. So are zeros and ones, unless they are better read as states."""
    if len(listed) and all(isinstance(x, bool | np.bool_) for x in getattr(listed, "flat", listed)):
        return len(listed) == len(states) or not isinstance(states[0], bool)
    if not len(listed) or not all(isinstance(x, Real) and x in (0, 1) for x in listed):
        return False
    if len(listed) != len(states):
        return len(listed) > 2 and len(set(listed)) == 2
    if len(listed) <= 2 and len(set(listed)) == len(listed) and all(x in states for x in listed):
        raise InputError(
            f"{[int(x) for x in listed]} could list states, or be a mask. For states, write the "
            f"set {set(map(int, listed))}; for a mask, write {[bool(x) for x in listed]}."
        )
    return True


def stated_payoffs(terminal: Any) -> Mapping[Any, Any] | None:
    """The payoffs in an argument `terminal`, which has none if it only lists or marks states."""
    if not isinstance(terminal, Mapping):
        return None
    return None if all(isinstance(x, bool | np.bool_) for x in terminal.values()) else terminal


def refuse_unclear_rewards(states: Labels, terminal: Any, state: Array, reward: Numbers) -> None:
    """Refuse a `reward` of a terminal `state`, unless `terminal` says what such states pay.

    It may be a payoff, or only the cost of a step that was filled in everywhere.
    """
    entry = first_true(np.isfinite(reward.floats) & (reward.as_given != 0))
    if entry is None or stated_payoffs(terminal) is not None:
        return
    label, amount = states[state[entry]], format_exact(reward[[entry]].exact[0])
    payoff = repr(amount) if "/" in amount else amount
    raise InputError(
        f"state {states.text(state[entry])} is terminal, but has the reward or cost {amount}. Give "
        f"each terminal state its payoff: terminal={{{label!r}: {payoff}}} if that is paid once, "
        f"on ending there, or terminal={{{label!r}: 0}} if nothing is."
    )


def number_absorbing_twins(
    states: Any, terminal: Any, never_leaves: Array
) -> tuple[list[Label], Any]:
    """`states` and `terminal`, with absorbing states that share a label numbered: `(0, 0) #1`.

    Such a label only holds a place, so it becomes a name and is no coordinate.
    """
    labels = list(map(plain, states))
    counts = Counter(map(label_text, labels))
    names: dict[Label, list[str]] = {}
    for s, label in enumerate(labels):
        if counts[label_text(label)] > 1 and never_leaves[s]:
            twins = names.setdefault(label, [])
            labels[s] = f"{label_text(label)} #{len(twins) + 1}"
            twins.append(labels[s])
    if isinstance(terminal, Mapping):
        terminal = {x: paid for key, paid in terminal.items() for x in names.get(key, [key])}
    elif isinstance(terminal, list | tuple | set) and not _looks_like_mask(terminal, len(labels)):
        terminal = {x for key in map(plain, terminal) for x in names.get(key, [key])}
    return labels, terminal


def _looks_like_mask(terminal: Any, size: int) -> bool:
    return len(terminal) == size and all(plain(entry) in (0, 1) for entry in terminal)
