"""Arguments with an entry for each state, which users give in order or by label."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lpmdp.arithmetic.arrays import Array
from lpmdp.errors import InputError
from lpmdp.model.labels import Labels


def in_state_order(given: Any, states: Labels, default: Any) -> Any:
    """`given` as a sequence. A mapping, or a pandas object, gets `default` for missing states."""
    if hasattr(given, "iloc"):
        given = _of_pandas(given, states)
    if not isinstance(given, Mapping):
        return given
    entries = [default] * len(states)
    for state, entry in given.items():
        entries[states.index(state)] = entry
    return entries


def in_label_order(table: Any, rows: Labels, columns: Labels) -> Any:
    """A DataFrame as an array in the order of the labels. Anything else is returned as it is."""
    if not (hasattr(table, "iloc") and table.ndim == 2):
        return table
    return table.to_numpy()[np.ix_(_order(table.index, rows), _order(table.columns, columns))]


def _order(index: Any, labels: Labels) -> Array:
    """What sorts a pandas index like `labels`, unless it holds other things or mere numbering."""
    given = index.tolist()
    is_numbering = index.name is None and given == list(range(len(given)))
    if is_numbering or not all(label in labels for label in given):
        return np.arange(len(given))
    if not index.is_unique:
        raise InputError(f"a table names one {labels.noun} twice. Give each {labels.noun} once.")
    return np.argsort([labels.index(label) for label in given])


def _of_pandas(table: Any, states: Labels) -> Any:
    """A mapping by the index, or a list if the index merely numbers the rows."""
    index = table.index
    if not index.is_unique:
        raise InputError("its index repeats a state. Give each state once.")
    rows = table.to_dict("index") if table.ndim == 2 else table.to_dict()
    if index.name is not None or index.tolist() != list(range(len(states))):
        return rows
    if states != index.tolist() and all(label in states for label in rows):
        raise InputError(
            "its index could hold the states or number the rows, and the two differ. Use "
            "`.to_dict()` for the first, or `.to_numpy()` for the second."
        )
    return list(rows.values())
