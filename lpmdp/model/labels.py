"""The user's own names for states and actions, and the coordinates that they may carry."""

import numbers
import reprlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from decimal import Decimal
from functools import cached_property, lru_cache
from itertools import chain
from typing import Any, cast

import numpy as np

from lpmdp import limits
from lpmdp.arithmetic.arrays import Array, Numbers, frozen, magnitude
from lpmdp.arithmetic.rationals import format_exact, rational
from lpmdp.arithmetic.reading import AS_WRITTEN, Reading
from lpmdp.errors import InputError, suggestion

#: A number, a tuple of numbers, or a name.
Label = Any
#: A large odd number, whose powers mix the coordinates of a vector into one.
_MIXER = np.int64(6364136223846793005)
_WHOLE = {int}


class Labels(Sequence[Label]):
    """An ordered set of labels.

    Numbers and equal-length vectors are coordinates, unless `ids` says that they only number
    things. Names never are. Unless `is_ordered`, their order is an accident, such as that of the
    rows in which a table first mentions them. Floats stay as they were given, and stand for what
    `Reading.of` finds, unless they were made from text (`is_text`).
    """

    def __init__(
        self,
        labels: Any,
        noun: str,
        *,
        ids: bool = False,
        is_ordered: bool = True,
        is_text: bool = False,
    ) -> None:
        self.noun, self.ids, self.is_ordered = noun, ids, is_ordered
        if isinstance(labels, str | set | frozenset) or not hasattr(labels, "__iter__"):
            raise InputError(f"the {noun}s are {reprlib.repr(labels)}. Give them as a list.")
        self._source: Any
        if isinstance(labels, range):
            self._source = labels
        elif isinstance(labels, np.ndarray) and labels.dtype.kind in "iuf" and labels.ndim < 3:
            self._source = frozen(labels.copy())
        else:
            self._source = tuple(plain(label) for label in labels)
        if not len(self):
            raise InputError(f"there are no {noun}s. List at least one.")
        limits.require(len(self), limits.STATES, f"{noun}s", "Use a coarser model.")
        floats = _floats(self._source)
        self._largest = float(magnitude(floats)) if floats.size else 1.0
        self.reading = AS_WRITTEN if is_text or not floats.size else Reading.of(floats, len(self))
        if isinstance(self._source, range):
            return
        try:
            self._refuse_repeats()
        except InputError:
            if not self.reading:
                raise
            # Floats that the user tells apart are different labels, however close they are.
            self.reading = AS_WRITTEN
            for cached in "coordinates", "_all":
                vars(self).pop(cached, None)
            self._refuse_repeats()

    @classmethod
    def of(cls, labels: Any, noun: str, count: int | None = None) -> "Labels":
        """`labels` as Labels, checked against `count`. None means the bare indices."""
        if labels is None and count is not None:
            return cls(range(count), noun, ids=True)
        result = labels if isinstance(labels, Labels) else cls(labels, noun)
        if count is not None and len(result) != count:
            raise InputError(
                f"the transitions have {count} {noun}s but {len(result)} are listed. "
                f"Give one label for each {noun}."
            )
        return result

    @cached_property
    def coordinates(self) -> Numbers | None:
        """One row of coordinates for each label, or None if the labels carry none."""
        source = self._source
        if self.ids:
            return None
        if isinstance(source, range):
            source = np.arange(source.start, source.stop, source.step)
        elif isinstance(source, tuple):
            source = [label if isinstance(label, tuple) else (label,) for label in source]
            if not all(point and all(map(_is_number, point)) for point in source):
                return None
            if len({len(point) for point in source}) > 1:
                raise InputError(
                    f"the {self.noun}s are vectors of different lengths. Give all the same length."
                )
        points = Numbers.read(source, f"the {self.noun}s", reading=self.reading)
        if not magnitude(points.floats) <= limits.MAGNITUDE:
            raise InputError(
                f"a coordinate of the {self.noun}s is NaN or beyond {limits.MAGNITUDE:g}. "
                "Use finite coordinates of moderate size."
            )
        return points.reshaped(len(self), -1)

    def index(self, label: Label, *_: int) -> int:
        """The position of `label`. The numbers 0.5 and Fraction(1, 2) are the same label."""
        position = self._positions.get(self._key(label))
        if position is None:
            known = [self.text(i) for i in range(min(len(self), 1000))]
            remedy = (
                suggestion(label_text(plain(label)), known)
                if len(self) <= 20
                else f"The {self.noun}s begin {', '.join(known[:5])}."
            )
            written = repr(label) if isinstance(label, str) else label_text(plain(label))
            raise InputError(f"unknown {self.noun} {written}. {remedy}")
        return position

    def require_order(self, what: str, otherwise: str) -> None:
        """Refuse an input that goes by position, if nobody has stated the order."""
        if not self.is_ordered:
            raise InputError(
                f"{what} goes by the order of the states, which nobody has stated: {self} is only "
                "how they first occur. State it with --set states=A,B,C (for `fit`, --states; in "
                "Python, states=; in a model file, order `states` and remove `unordered`), or "
                f"{otherwise}."
            )

    def text(self, position: int) -> str:
        """The label at `position`, for printing."""
        return label_text(self[position])

    def __contains__(self, label: object) -> bool:
        return self._key(label) in self._positions

    def __len__(self) -> int:
        return len(self._source)

    def __getitem__(self, position: Any) -> Label:
        if isinstance(position, slice):
            return self._all[position]
        return self._marked(plain(self._source[position]))

    def __iter__(self) -> Iterator[Label]:
        return iter(self._all)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and (
            self is other or list(self._positions) == [self._key(label) for label in other]
        )

    def __hash__(self) -> int:
        return hash(tuple(self._positions))

    def __repr__(self) -> str:
        texts = [self.text(i) for i in range(min(len(self), 12))]
        if len(self) > 12:
            texts[6:] = ["...", self.text(len(self) - 1)]
        return ", ".join(texts)

    @cached_property
    def _all(self) -> tuple[Label, ...]:
        source = self._source
        if isinstance(source, np.ndarray):
            source = source.tolist() if source.ndim == 1 else map(tuple, source.tolist())
        return tuple(map(self._marked, source) if self.reading else source)

    def _marked(self, label: Label) -> Label:
        return _each_float(self.reading.marked, label) if self.reading else label

    def _key(self, label: Label) -> Hashable:
        """What `label` is looked up by. A float may be off by as much as the labels may be."""
        if (key := _key(label)) in self._positions:
            return key
        label = self._marked(plain(label))
        if (key := _key(label)) in self._positions:
            return key
        return _key(_each_float(lambda x: _among(x, self._largest, len(self)), label))

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        if isinstance(self._source, range):
            return dict(zip(self._source, range(len(self)), strict=True))
        positions: dict[Hashable, int] = {}
        for position, label in enumerate(self._all):
            if positions.setdefault(_key(label), position) != position:
                raise InputError(
                    f"{self.noun} {label_text(label)} is listed twice. List each {self.noun} once."
                )
        return positions

    def _refuse_repeats(self) -> None:
        source = self._source
        if isinstance(source, tuple) or source.dtype.kind == "f":
            _ = self.coordinates  # Computing them checks them, and so does computing the positions.
        if not (isinstance(source, np.ndarray) and _surely_distinct(self.reading.applied(source))):
            _ = self._positions


def _floats(source: Any) -> Array:
    """The floats in some labels, with the whole numbers beside them that show their scale."""
    if isinstance(source, np.ndarray) and source.dtype.kind == "f":
        return source.astype(float, copy=False)
    if not isinstance(source, tuple):
        return np.empty(0)
    parts = list(chain.from_iterable(x if isinstance(x, tuple) else (x,) for x in source))
    if not any(issubclass(kind, float) for kind in set(map(type, parts))):
        return np.empty(0)
    return np.array([x for x in parts if isinstance(x, float | int) and abs(x) < 1e300], float)


def _each_float(function: Callable[[float], float], label: Label) -> Label:
    if isinstance(label, tuple):
        return tuple(_each_float(function, part) for part in label)
    return function(label) if isinstance(label, float) else label


def as_meant(label: Label, source: Label) -> Label:
    """`label` without the rounding errors of its computation from the label `source`."""

    def snapped(value: float) -> float:
        scale = float(np.abs(_floats((source,))).max(initial=0))
        return float(rational(_among(value, scale, 2))) if np.isfinite(value) else value

    return _each_float(snapped, label)


@lru_cache(2**16)
def _among(value: float, largest: float, count: int) -> float:
    """`value`, read as one of `count` labels that are as large as `largest`."""
    meant: float = Reading.of(np.array([value, largest]), count).marked(value)
    return meant


def _surely_distinct(labels: Array) -> bool:
    """Clears a million numeric labels without making an object of each, by sorting hashes."""
    if labels.ndim == 2:
        if labels.dtype.kind == "f":
            # Adding 0.0 merges -0.0 with it. Reversed bytes put a float's varied bits lowest.
            labels = (labels + 0.0).astype(">f8").view("<i8")
        labels = labels.astype(np.int64, copy=False) @ _MIXER ** np.arange(1, labels.shape[1] + 1)
    ordered = np.sort(labels)
    return not np.count_nonzero(ordered[1:] == ordered[:-1])


def label_text(label: Label) -> str:
    """A label as it prints. Control characters are escaped, so a name cannot drive a terminal."""
    if isinstance(label, tuple):
        return f"({', '.join(map(label_text, label))})"
    if _is_number(label):
        return format_exact(rational(label))
    text = str(label)
    return text if text.isprintable() else repr(text)


def _is_number(label: Label) -> bool:
    return isinstance(label, numbers.Real | Decimal) and not isinstance(label, bool)


def plain(label: Label) -> Label:
    """NumPy scalars become Python's, and vectors become tuples."""
    if isinstance(label, np.generic | np.ndarray):
        label = label.tolist()
    return tuple(map(plain, label)) if isinstance(label, list | tuple) else label


def _key(label: Label) -> Hashable:
    """What `label` is looked up by. Its numbers are exact, so 0.1 and 1/10 meet."""
    kind = type(label)
    if kind is int or kind is str or (kind is tuple and set(map(type, label)) == _WHOLE):
        return cast(Hashable, label)
    label = plain(label)
    if isinstance(label, tuple):
        return tuple(map(_key, label))
    if not isinstance(label, Hashable):
        raise InputError(f"{reprlib.repr(label)} is no label. Use a number, a vector or a name.")
    return rational(label, "a label") if _is_number(label) else label
