"""Calling a user's function at many labels: on whole arrays, where it allows that."""

import math
from collections import namedtuple
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from lpmdp import limits
from lpmdp.arithmetic.arrays import Array
from lpmdp.errors import InputError, LpmdpError
from lpmdp.model.entrywise import Entrywise, unwrapped
from lpmdp.model.labels import Label, Labels, label_text, plain
from lpmdp.progress import Progress

#: A function gets arrays of up to `_BLOCK` arguments, which stay in the cache, if it is needed
#: more than `_FEW` times. So many of each array's results are checked against plain calls.
_BLOCK, _FEW, _CHECKED = 2**16, 20_000, 8
#: Arrays of fewer entries save nothing.
_SHORT = 20

Function = Callable[..., Any]


class Domain:
    """States, actions or outcomes, as the user's functions take and return them."""

    def __init__(self, given: Any, noun: str) -> None:
        if isinstance(given, Mapping):
            size = math.prod(len(Labels(values, str(name))) for name, values in given.items())
            limits.require(size, limits.STATES, f"{noun}s", "Use a coarser model.")
            given = list(map(record_type(given, noun)._make, product(*given.values())))
        self.labels = Labels.of(given, noun)
        first = given[0] if isinstance(given, list | tuple) else None
        #: The named tuple that gives a vector's entries their names, if they have any.
        self.record: Any = type(first) if hasattr(first, "_fields") else None

    def argument(self, position: int) -> Any:
        """One label, for a function."""
        return self.arguments[position]

    @cached_property
    def arguments(self) -> list[Any]:
        """All labels, for a function."""
        return [named(x, self.record) for x in self.labels] if self.record else list(self.labels)

    def columns(self, positions: Array, refusals: list[str]) -> Any:
        """Many labels, for a function: an array, or one for each entry of a vector."""
        columns = [Entrywise(axis.take(positions), refusals) for axis in self._axes]
        if not isinstance(self.labels[0], tuple):
            return columns[0]
        return named(tuple(columns), self.record)

    def position(self, label: Any) -> int:
        """The position of what a function returned."""
        return self.labels.index(unnamed(label, self.record))

    def positions(self, returned: Any, shape: tuple[int, ...]) -> Array:
        """The positions of what a function returned for arrays, flat. Raises if one is new."""
        returned = unnamed(returned, self.record)
        parts = returned if isinstance(self.labels[0], tuple) else [returned]
        columns = [np.broadcast_to(part, shape).ravel() for part in parts]
        if self._grid is None or any(column.dtype.kind not in "iu" for column in columns):
            labels = zip(*(column.tolist() for column in columns), strict=True)
            found = labels if parts is returned else (label for (label,) in labels)
            return np.fromiter(map(self.labels.index, found), np.int32)
        corner, grid = self._grid
        cells = [column - low for column, low in zip(columns, corner, strict=True)]
        positions: Array = grid.take(np.ravel_multi_index(cells, grid.shape))
        if positions.min() < 0:
            raise KeyError("a point of the grid that is no label")
        return positions

    @cached_property
    def _axes(self) -> list[Array]:
        is_vector = isinstance(self.labels[0], tuple)
        axes = zip(*self.labels, strict=True) if is_vector else [tuple(self.labels)]
        # NumPy would turn the numbers beside a name into text.
        return [np.array(axis, None if len(set(map(type, axis))) == 1 else object) for axis in axes]

    @cached_property
    def _grid(self) -> tuple[Array, Array] | None:
        """For whole numbers that fill much of a box: its corner, and the position at each point."""
        if any(axis.dtype.kind != "i" for axis in self._axes):
            return None
        points = np.array(self._axes)
        corner, shape = points.min(axis=1), np.ptp(points, axis=1) + 1
        if math.prod(shape.tolist()) > 64 * len(self.labels):
            return None
        grid = np.full(shape, -1, np.int32)
        grid[tuple(points - corner[:, None])] = np.arange(len(self.labels))
        return corner, grid


def record_type(fields: Iterable[str], noun: str) -> Any:
    """The named tuple with these fields."""
    try:
        return namedtuple(noun, fields)
    except ValueError as error:
        raise InputError(f"the fields of the {noun}s need names like `stock`: {error}.") from None


def named(label: Label, record: Any) -> Any:
    """A vector with the fields of `record`, if there is one. A terminal state may be a name."""
    return record._make(label) if record and isinstance(label, tuple) else label


def unnamed(label: Any, record: Any) -> Any:
    """A mapping from the fields of `record` as a tuple, and any other label as it is."""
    if record and isinstance(label, Mapping) and label.keys() == set(record._fields):
        return tuple(label[name] for name in record._fields)
    return label


def called(function: Function, name: str, *arguments: Any, read: Function = plain) -> Any:
    """`read` of what `function` returns. Any error names the arguments."""
    try:
        return read(function(*arguments))
    except Exception as error:  # Anything can go wrong in a user's function.
        call = f"{name}({', '.join(label_text(plain(each)) for each in arguments)})"
        if isinstance(error, LpmdpError):
            raise InputError(f"{call}: {error}") from None
        raise InputError(f"{call} raised {type(error).__name__}: {error}.") from error


def tabulated(
    function: Function, name: str, arguments: list[tuple[Domain, Array]], into: Domain | None = None
) -> Array:
    """`function` at each of the `arguments`' positions: numbers, or positions in a domain.

    The arrays of positions have equally many axes and broadcast. The result is flat. A function
    that fails on arrays, or answers them otherwise, is called for one at a time.
    """
    domains, read = [domain for domain, _ in arguments], into.position if into else _number
    height, *others = np.broadcast_shapes(*(at.shape for _, at in arguments))
    width = math.prod(others)

    def one_by_one(positions: list[Array]) -> Array:
        labels = (map(x.argument, at.tolist()) for x, at in zip(domains, positions, strict=True))
        results = [called(function, name, *each, read=read) for each in zip(*labels, strict=True)]
        are_alike = len(set(map(type, results))) == 1
        return np.array(results, None if are_alike else object)

    def at_once(positions: list[Array], varying: int = len(domains)) -> Array:
        """With arrays for so many leading arguments. The others are alike in all entries."""
        shape, refusals = np.broadcast(*positions).shape, list[str]()
        pairs = list(zip(domains, positions, strict=True))
        columns = [domain.columns(at, refusals) for domain, at in pairs[:varying]]
        fixed = [domain.argument(at[0]) for domain, at in pairs[varying:]]
        returned = unwrapped(function(*columns, *fixed))
        if refusals:
            raise TypeError(refusals[0])
        if into:
            return into.positions(returned, shape)
        number = returned if isinstance(returned, np.ndarray) else _number(returned)
        return np.broadcast_to(number, shape).ravel()

    def by_states(positions: list[Array]) -> Array:
        """With an array for the state alone, which allows `price[w]` and `if a == "sell"`."""
        positions = [at.ravel() for at in np.broadcast_arrays(*positions)]
        key = np.zeros(len(positions[0]), np.int64)
        for domain, at in zip(domains[1:], positions[1:], strict=True):
            key = key * len(domain.labels) + at
        order = np.argsort(key, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(key[order])) + 1)
        if len(key) < _SHORT * len(groups):
            raise TypeError("plain calls are as quick")
        parts = [at_once([at[group] for at in positions], 1) for group in groups]
        return np.concatenate(parts)[np.argsort(order)]

    def block(positions: list[Array]) -> Any:
        full = np.broadcast_arrays(*positions)
        tried = np.arange(_CHECKED) * (full[0].size - 1) // (_CHECKED - 1)
        for attempt in (at_once, by_states) * (height * width > _FEW):
            with suppress(Exception):
                results, expected = attempt(positions), one_by_one([at.flat[tried] for at in full])
                if np.allclose(results[tried].astype(float), expected.astype(float), 1e-14, 0):
                    return results
        return one_by_one([at.ravel() for at in full])

    results, rows = np.empty(height * width, np.int32 if into else bool), max(_BLOCK // width, 1)
    with Progress(f"Calling {name}", "calls", len(results)) as progress:
        for row in range(0, height, rows):
            found = block([at[row : row + rows] if len(at) > 1 else at for _, at in arguments])
            first = row * width
            if not into and (kind := np.result_type(results, found)) != results.dtype:
                results, earlier = np.empty(len(results), kind), results[:first]
                results[:first] = earlier
            results[first : first + len(found)] = found
            progress.advance(len(found))
    return results


def _number(returned: Any) -> Any:
    number = plain(returned)
    if number is None or isinstance(number, tuple):
        raise InputError(f"it returned {number}. Return one number.")
    return number
