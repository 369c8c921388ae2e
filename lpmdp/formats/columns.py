"""One column of a user's file, read as numbers, labels or flags. Errors name the line."""

import re
import reprlib
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import filterfalse, takewhile
from typing import Any, NoReturn

import numpy as np

from lpmdp import limits
from lpmdp.arithmetic.arrays import Array, Numbers, elementwise, frozen
from lpmdp.arithmetic.rationals import Rational, parse, rational
from lpmdp.errors import InputError
from lpmdp.model.cells import name_in, plain_number, point_in
from lpmdp.model.labels import Label, Labels

#: Up to this many rows, every digit of a decimal counts and averages are exact. Longer files are
#: written by programs, and their decimals are read as the floats that they print.
EXACT_ROWS = 50_000
ROUNDING_NOTE = (
    f"Past {EXACT_ROWS:,} rows, decimals of 16 digits or more may be rounded to floats, in exact "
    "mode too. Fractions stay exact."
)

#: 1,000 or 1.000: a thousand, or one, depending on the country.
GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
#: 1,400.25 or 1 400, where the mark between the thousands cannot be the decimal one.
_THOUSANDS = re.compile(
    r"[+-]?[1-9][0-9]{0,2}(?P<between>[.,'\s])[0-9]{3}((?P=between)[0-9]{3})*"
    r"((?!(?P=between))[.,][0-9]+)?"
)
_PLAIN = re.compile(r"-?[0-9]+(\.[0-9]+)?(e[+-]?[0-9]{1,2})?")
_GAP = re.compile(r"[+-]?(nan|inf|infinity)|n/?a|null|#.*|[-?.]", re.IGNORECASE)
_FLAGS = {"true": True, "yes": True, "false": False, "no": False, "": False}


@dataclass(frozen=True, eq=False)
class Column:
    """`cells` is an array of numbers, or of objects that are mostly text."""

    cells: Array
    #: What messages call one cell, such as `probability`.
    noun: str
    #: From a position in `cells` to, for example, `line 12`.
    place: Callable[[int], str]
    decimal_mark: str = "."

    @classmethod
    def of(cls, cells: Sequence[Any], noun: str, place: Callable[[int], str]) -> "Column":
        """From a list."""
        return cls(np.fromiter(cells, object, len(cells)), noun, place)

    @cached_property
    def distinct(self) -> tuple[list[Any], Array]:
        """The different cells as first seen, without padding, and which one each cell is."""
        try:
            cells, codes = _factorised(self.cells)
        except TypeError:  # A DataFrame may hold its vectors as lists or arrays.
            cells, codes = _factorised(elementwise(_hashable, self.cells))
        return [cell.strip() if isinstance(cell, str) else cell for cell in cells], codes

    def refuse(self, wrong: Array, remedy: str) -> None:
        """Raise at the first cell that the mask `wrong` marks."""
        if wrong.any():
            self._fail(int(wrong.argmax()), remedy)

    def numbers(self) -> Numbers:
        """Finite numbers: integers, decimals, fractions or percentages."""
        if self.cells.dtype != object:
            numbers = Numbers.read(self.cells, f"the {self.noun}", copy=False)
        else:
            numbers = self._printed_floats() or self._exact_numbers()
        is_moderate = (numbers.floats >= -limits.MAGNITUDE) & (numbers.floats <= limits.MAGNITUDE)
        self.refuse(~is_moderate, f"Write a finite number below {limits.MAGNITUDE:g}.")
        return numbers

    def probabilities(self) -> Numbers:
        """Numbers from 0 to 1. The sums are checked later, with room for rounding."""
        numbers = self.numbers()
        self.refuse(
            (numbers.defining < 0) | (numbers.floats > 1.001),
            "Write a number from 0 to 1, or a percentage with its % sign.",
        )
        return numbers

    def whole(self, end: int, remedy: str) -> Array:
        """Whole numbers from 0 up to, but without, `end`."""
        values = self.cells if self.cells.dtype.kind == "i" else self.numbers().floats
        self.refuse((values < 0) | (values >= end) | (values != np.floor(values)), remedy)
        return values.astype(np.int64, copy=False)

    def flags(self) -> Array:
        """True, false, yes, no, 1 or 0. An empty cell is false."""
        values, codes = self.distinct
        read = [_FLAGS.get(str(value).lower(), self.number_in(str(value))) for value in values]
        self.refuse(np.array([flag not in (0, 1) for flag in read])[codes], "Write 0 or 1.")
        return np.array([flag == 1 for flag in read])[codes]

    def number_in(self, text: str) -> Rational | None:
        """The number that `text` spells. The other decimal mark will do, where it is clear."""
        if self.decimal_mark not in text and GROUPED.fullmatch(text):
            return None
        if not GROUPED.fullmatch(text) and (grouped := _THOUSANDS.fullmatch(text)):
            text = text.replace(grouped["between"], "")
        number = parse(text.removesuffix("%").replace(",", "."))
        return number / 100 if number is not None and text.endswith("%") else number

    def point_in(self, cell: Any) -> Label | None:
        """The number or vector in a cell that holds a label, or None if that is a name."""
        if not isinstance(cell, str):
            return None if isinstance(cell, bool) else cell
        if self.decimal_mark == "," and (number := self.number_in(cell.rstrip("%"))) is not None:
            return None if cell.endswith("%") else plain_number(number)
        return point_in(cell)

    def _printed_floats(self) -> Numbers | None:
        if len(self.cells) <= EXACT_ROWS or self.decimal_mark != ".":
            return None
        if set(map(type, self.cells)) != {str}:
            return None
        try:
            return Numbers(frozen(self.cells.astype(float)))
        except ValueError:
            # A slip is named at once, without making a million rationals on the way to it.
            for value in filterfalse(_PLAIN.fullmatch, self.distinct[0]):
                self._exact_number(value)
            return None

    def _exact_number(self, value: Any) -> Rational:
        try:
            number = self.number_in(value) if isinstance(value, str) else rational(value)
        except InputError:
            number = None
        if number is None or abs(number) > limits.MAGNITUDE:
            values, codes = self.distinct
            code = next(code for code, other in enumerate(values) if other is value)
            self._fail(int(np.argmax(codes == code)), _number_remedy(value))
        return number

    def _exact_numbers(self) -> Numbers:
        values, codes = self.distinct
        exact = list(map(self._exact_number, values))
        are_floats = all(
            (shortest := repr(float(number))) == value or parse(shortest) == number
            for number, value in zip(exact, values, strict=True)
        )
        given = np.array(exact, dtype=object)
        return Numbers(frozen(given.astype(float)), None if are_floats else frozen(given))[codes]

    def _fail(self, row: int, remedy: str) -> NoReturn:
        cell = self.cells[row : row + 1].tolist()[0]
        shown = reprlib.repr(cell.strip()) if isinstance(cell, str) else str(cell)[:40]
        shown = "empty" if shown == "''" else shown
        raise InputError(f"{self.place(row)}: the {self.noun} is {shown}. {remedy}")


def has_long_decimals(data: bytes, decimal_mark: str = ".") -> bool:
    """Whether a file has 16 digits in a row. A float gives back every decimal with fewer."""
    zeros, mark = bytes.maketrans(b"123456789", b"0" * 9), decimal_mark.encode()

    def has_some(part: bytes) -> bool:
        return b"0" * 16 in part.translate(zeros, mark)

    # Two short cuts: a file that has any mostly starts with some, and 16 digits always fill one
    # aligned block of eight bytes, which NumPy finds far more quickly.
    return has_some(data[:10_000]) or (_fills_a_block(data, mark) and has_some(data))


def _fills_a_block(data: bytes, mark: bytes) -> bool:
    codes = np.frombuffer(data, np.uint8, len(data) // 8 * 8)
    is_digit = codes - np.uint8(ord("0")) < 10
    is_digit |= codes == ord(mark)
    return bool((is_digit.view(np.uint64) == 0x0101010101010101).any())


def _factorised(cells: Array) -> tuple[list[Any], Array]:
    if len(cells) > 5 * EXACT_ROWS:  # Now pandas repays its import.
        import pandas as pd

        codes, distinct = pd.factorize(cells, use_na_sentinel=False)
        return distinct.tolist(), codes
    known: dict[Any, int] = {}
    codes = [known.setdefault(cell, len(known)) for cell in cells.tolist()]
    return list(known), np.array(codes, dtype=np.int64)


def _hashable(cell: Any) -> Any:
    return tuple(cell) if isinstance(cell, list | np.ndarray) else str(cell)


def _number_remedy(cell: Any) -> str:
    if isinstance(cell, str) and GROUPED.fullmatch(cell):
        return "That may be thousands or a decimal. Use only the file's own decimal mark."
    return f"Write a number such as 3, 0.25 or 1/4, below {limits.MAGNITUDE:g}."


def read_labels(
    columns: Sequence[Column], noun: str, *, ids: bool = False
) -> tuple[Labels, list[Array]]:
    """The labels that some columns hold between them, and each column as positions among these.

    Numbers and vectors ascend. Names come as first seen, one column after the other.
    """
    if ids:
        remedy = f"Ids are whole numbers from 0. For other labels, head the column `{noun}`."
        values = [column.whole(2**53, remedy) for column in columns]
    elif all(column.cells.dtype.kind in "iuf" for column in columns):
        for column in columns:
            column.refuse(~np.isfinite(column.cells), "Fill it in.")
        values = [column.cells for column in columns]
    else:
        return _written_labels(columns, noun)
    top = max(part.max() for part in values)
    if all(part.dtype.kind == "i" and part.min() >= 0 for part in values) and top < 10**7:
        seen = np.zeros(top + 1, dtype=bool)  # Marking is several times faster than sorting.
        for part in values:
            seen[part] = True
        position = np.cumsum(seen) - 1
        positions = values if seen.all() else [position[part] for part in values]
        return Labels(np.flatnonzero(seen), noun, ids=ids), [
            part.astype(np.int64, copy=False) for part in positions
        ]
    distinct, codes = np.unique(np.concatenate(values), return_inverse=True)
    if np.abs(distinct).max() < 2**53 and (distinct == np.floor(distinct)).all():
        distinct = distinct.astype(np.int64)
    return Labels(distinct, noun, ids=ids), np.split(codes, len(columns))


def _written_labels(columns: Sequence[Column], noun: str) -> tuple[Labels, list[Array]]:
    for column in columns:
        cells, codes = column.distinct
        missing = [cell is None or cell == "" or cell != cell for cell in cells]
        column.refuse(np.array(missing)[codes], "Fill it in.")
    read = [list(takewhile(_is_point, map(part.point_in, part.distinct[0]))) for part in columns]
    points = [point for part in read for point in part]
    shapes = {len(point) if isinstance(point, tuple) else None for point in points}
    if len(shapes) == 1 and len(points) == sum(len(column.distinct[0]) for column in columns):
        labels: list[Label] = sorted(set[Any](points))
    else:
        _refuse_strays(columns, noun)
        read = [list(map(_name, column.distinct[0])) for column in columns]
        labels = list(dict.fromkeys(name for part in read for name in part))
    position = {label: index for index, label in enumerate(labels)}
    return Labels(labels, noun), [
        np.array([position[label] for label in part])[column.distinct[1]]
        for part, column in zip(read, columns, strict=True)
    ]


def _refuse_strays(columns: Sequence[Column], noun: str) -> None:
    """Among numbers, `end` is a name. `NaN` is a gap, and a lone `1O` is a slip of the hand."""
    names: Counter[str] = Counter()
    numbers = 0
    for column in columns:
        cells, codes = column.distinct
        for cell, count in zip(cells, np.bincount(codes).tolist(), strict=True):
            if _is_point(column.point_in(cell)):
                numbers += count
            else:
                names[str(cell)] += count
            if len(names) > 100:
                return
    strays = {
        name
        for name, count in names.items()
        if _GAP.fullmatch(name) or (count == 1 and re.search(r"\d", name))
    }
    for column in columns if strays and numbers > names.total() else ():
        cells, codes = column.distinct
        is_stray = np.array([str(cell) in strays for cell in cells])
        column.refuse(is_stray[codes], f"Most {noun}s are numbers. Correct it, or remove the row.")


def _is_point(label: Any) -> bool:
    parts = label if isinstance(label, tuple) else (label,)
    return all(hasattr(part, "real") and not isinstance(part, complex) for part in parts)


def _name(cell: Any) -> Label:
    if isinstance(cell, str):
        return unicodedata.normalize("NFC", name_in(cell))
    return cell if isinstance(cell, tuple) else str(cell)


def _folded(name: str) -> str:
    return "".join(unicodedata.normalize("NFKC", name).casefold().split()).strip(".#")


def misspellings(labels: Labels, suspects: Array) -> list[tuple[int, int]]:
    """Each suspect that is a name of the others, but for a swapped, lost or added letter."""
    if labels.coordinates is not None or labels.ids:
        return []
    words = {index: x for index, x in enumerate(labels) if isinstance(x, str) and 3 <= len(x) < 60}
    known = {word: index for index, word in words.items() if not suspects[index]}
    doubted = {word: index for index, word in words.items() if suspects[index]}
    return [
        *((doubted[x], known[y]) for x in doubted for y in _slips(x) if y in known),
        *((doubted[y], known[x]) for x in known if doubted for y in _slips(x) if y in doubted),
    ]


def _slips(word: str) -> Iterator[str]:
    """Only inner small letters count: `s12` and `s21`, or `room` and `roomB`, are two names."""
    for match in re.finditer(r"(?<=[^\W\d_])[a-z](?=[a-z])", word):
        at = match.start()
        yield word[:at] + word[at + 1 :]
        yield word[:at] + word[at + 1] + word[at] + word[at + 2 :]


def lookalikes(labels: Labels) -> list[tuple[int, int]]:
    """Pairs of names that differ only in case, spacing, a full stop or the # of a comment."""
    first: dict[Any, int] = {}
    pairs = []
    for index, label in enumerate(labels if labels.coordinates is None else ()):
        if isinstance(label, str):
            point = None if label[:1].isalpha() else point_in(label)
            key = _folded(label) if point is None else point
            if first.setdefault(key, index) != index:
                pairs.append((first[key], index))
    return pairs
