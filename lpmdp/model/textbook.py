"""From the forms in which textbooks give a model to the arrays that `MDP` documents first."""

import inspect
from collections.abc import Callable, Mapping
from itertools import product
from typing import Any

import numpy as np

from lpmdp import limits
from lpmdp.arithmetic.arrays import Array, Numbers
from lpmdp.errors import InputError, located
from lpmdp.model.by_state import in_label_order, in_state_order
from lpmdp.model.kernel import SUM_TOLERANCE
from lpmdp.model.labels import Labels, label_text

#: The axes of the state, the action and the next state, in each layout of a dense array.
_LAYOUTS = {"(S, A, S)": (0, 1, 2), "(A, S, S)": (1, 0, 2), "(S, S, A)": (0, 2, 1)}


def is_sparse(matrix: Any) -> bool:
    """Whether this is a SciPy matrix. Asking SciPy would cost dense models its import."""
    return hasattr(matrix, "tocsr")


def by_action(transitions: Any, rewards: Any, states: Any, actions: Any) -> tuple[Any, ...]:
    """The four arguments for `{action: matrix}`, with rewards that may be a mapping too."""
    if not transitions or any(isinstance(x, Mapping) for x in transitions.values()):
        raise InputError(
            "a mapping of transitions needs an (S, S) matrix for each action. For a table "
            "P[state][action] of Gymnasium, use `lpmdp.from_gymnasium(P, discount)`; for "
            "{next state: probability}, use `MDP.from_functions`."
        )
    actions = Labels.of(list(transitions) if actions is None else actions, "action")
    matrices = _for_each(actions, transitions, "the transitions")
    if states is None and hasattr(matrices[0], "iloc") and matrices[0].index.dtype.kind not in "iu":
        states = matrices[0].index.tolist()
    size = matrices[0].shape[0] if hasattr(matrices[0], "shape") else len(matrices[0])
    states = Labels.of(states, "state", size)
    laws = _stacked(matrices, states, actions, "the transitions")
    if isinstance(rewards, Mapping):
        rewards = _stacked(
            _for_each(actions, rewards, "the rewards"), states, actions, "the rewards"
        )
    return laws, rewards, states, actions


def _for_each(actions: Labels, given: Mapping[Any, Any], what: str) -> list[Any]:
    with located(what):
        parts: list[Any] = in_state_order(given, actions, None)
    for action, part in zip(actions, parts, strict=True):
        if part is None:
            raise InputError(f"{what} have nothing for action {label_text(action)}. Add it.")
    return parts


def _stacked(parts: list[Any], states: Labels, actions: Labels, what: str) -> Any:
    """One array with the action second. Rewards may be numbers or vectors as well as matrices."""
    size, is_law = len(states), what == "the transitions"
    if all(map(is_sparse, parts)):
        return interleaved(parts, what)
    arrays = []
    for action, part in zip(actions, parts, strict=True):
        with located(f"action {label_text(action)}"):
            part = part.toarray() if is_sparse(part) else in_label_order(part, states, states)
            part = part if np.ndim(part) == 2 else in_state_order(part, states, None)
            array = np.asarray(part, None if isinstance(part, np.ndarray) else object)
            if array.shape != (size, size)[: 2 if is_law else array.ndim]:
                shapes = f"{size, size}" + f" or ({size},)" * (not is_law)
                raise InputError(f"{what} have shape {array.shape}. They need shape {shapes}.")
        arrays.append(array)
    depth = max(1, *(array.ndim for array in arrays))
    full = [
        np.broadcast_to(x.reshape(x.shape + (1,) * (depth - x.ndim)), (size,) * depth)
        for x in arrays
    ]
    stacked = np.stack(full, axis=1)
    return stacked.tolist() if stacked.dtype == object else stacked


def interleaved(matrices: Any, what: str) -> Any:
    """One sparse matrix whose row s·A + a is row s of `matrices[a]`."""
    from scipy.sparse import vstack

    count, size = len(matrices), matrices[0].shape[0]
    if any(matrix.shape != (size, size) for matrix in matrices):
        raise InputError(f"every matrix of {what} needs the shape {size, size}.")
    return vstack(list(matrices)).tocsr()[np.arange(count * size).reshape(count, size).T.ravel()]


def require_layout(laws: Array, wanted: str) -> None:
    """Refuse dense transitions that are not laid out as `wanted`, with the call that mends them."""

    def fits(layout: str) -> bool:
        state, _, successor = _LAYOUTS[layout]
        return laws.ndim == 3 and laws.shape[state] == laws.shape[successor]

    def sums_to_one(layout: str) -> bool:
        sums = laws.sum(axis=_LAYOUTS[layout][2])
        return bool(sums.any() and ((abs(sums - 1) <= SUM_TOLERANCE) | (sums == 0)).all())

    others = [layout for layout in _LAYOUTS if layout != wanted and fits(layout)]
    if fits(wanted):  # With as many actions as states, only the sums tell the layouts apart.
        others = [] if not others or sums_to_one(wanted) else list(filter(sums_to_one, others))
        if not others:
            return
    remedy = ""
    if others:
        order = tuple(_LAYOUTS[others[0]][k] for k in np.argsort(_LAYOUTS[wanted]))
        remedy = (
            f" They look like {others[0]}: pass `np.transpose(transitions, {order})`, and the same "
            "for rewards that have three axes."
        )
    elif laws.ndim == 2 and (laws == laws.round()).all() and wanted == "(S, A, S)":
        remedy = f" For a table of next states, pass `np.eye({len(laws)})[transitions]`."
    raise InputError(
        f"the transitions have shape {laws.shape}. They need shape {wanted}, with the next state "
        f"last.{remedy}"
    )


def as_three_axes(laws: Numbers, sum_to_one: bool) -> Numbers:
    """Dense transitions as (S, A, S). An (S, S) matrix is a chain, whose one action is implied."""
    floats = laws.floats
    if floats.ndim == 2 and floats.shape[0] == floats.shape[1]:
        is_table = (floats == floats.round()).all() and (floats.sum(axis=1) > 1).any()
        if not is_table:
            return laws.reshaped(len(floats), 1, len(floats))
    if sum_to_one or floats.shape != (len(floats),) * 3:  # Otherwise nothing shows the layout.
        require_layout(floats, "(S, A, S)")
    return laws


def _ignores_next_state(reward: Callable[..., Any]) -> bool:
    """Whether a function is `reward(x, a)`, as opposed to `reward(x, a, y)`."""
    try:
        given = inspect.signature(reward).parameters.values()
    except ValueError:  # Some built-in functions have no signature.
        return False
    places = [x for x in given if x.kind not in (x.KEYWORD_ONLY, x.VAR_KEYWORD)]
    if len(places) > 2 and places[2].default not in (places[2].empty, None):
        raise InputError(
            f"`{places[2].name}` has a default, so it may not be the next state. For "
            "reward(x, a, y), remove the default; for reward(x, a), put `*` in front of it."
        )
    return len(places) == 2 and places[1].kind is not places[1].VAR_POSITIONAL


def last_arguments(reward: Callable[..., Any], states: Labels, actions: Labels) -> list[Any]:
    """What follows (x, a) in the calls of `reward`: nothing, or each next state in turn."""
    onward = [()] if _ignores_next_state(reward) else [(y,) for y in states]
    size = len(states) * len(actions) * len(onward)
    limits.require(size, limits.DENSE_ENTRIES, "calls of `reward`", "Pass sparse arrays to `MDP`.")
    return onward


def tabulated(reward: Callable[..., Any], states: Labels, actions: Labels, pairs: Array) -> Any:
    """A function's rewards as nested lists, with 0 outside the `pairs` s·A + a."""
    onward, asked = last_arguments(reward, states, actions), set(pairs.tolist())
    table = [
        [reward(x, a, *y) if pair in asked else 0 for y in onward]
        for pair, (x, a) in enumerate(product(states, actions))
    ]
    rows = table if onward[0] else [row[0] for row in table]
    return [rows[first : first + len(actions)] for first in range(0, len(rows), len(actions))]
