"""One column of a user's file, read as numbers or flags. Errors name the line."""

import re
import reprlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import filterfalse
from typing import Any, NoReturn

import numpy as np

from lpmdp import limits
from lpmdp.arithmetic.arrays import Array, Numbers, elementwise, first_true, frozen, offsets
from lpmdp.arithmetic.rationals import Rational, parse, rational
from lpmdp.arithmetic.reading import AS_WRITTEN, meant
from lpmdp.errors import InputError
from lpmdp.model.cells import plain_number, point_in
from lpmdp.model.labels import Label

#: Up to this many rows, every digit of a decimal counts and averages are exact. Longer files are
#: written by programs, and their decimals are read as the floats that they print.
EXACT_ROWS = 50_000
ROUNDING_NOTE = (
    f"Past {EXACT_ROWS:,} rows, or cells of a wide table, decimals of 16 digits or more, or below "
    "1e-99, may be rounded to floats, in exact mode too. Fractions stay exact."
)

#: 1,000 or 1.000: a thousand, or one, depending on the country.
GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
#: 1,400.25 or 1 400, where the mark between the thousands cannot be the decimal one.
_THOUSANDS = re.compile(
    r"[+-]?[1-9][0-9]{0,2}(?P<between>[.,'\s])[0-9]{3}((?P=between)[0-9]{3})*"
    r"((?!(?P=between))[.,][0-9]+)?"
)
_CURRENCY = re.compile(r"(?:US|[ACR])?[$¢£¥₠-₿]|USD|EUR|GBP|CHF")
_PLAIN = re.compile(r"-?[0-9]+(\.[0-9]+)?(e[+-]?[0-9]{1,2})?")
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
    #: Whether floats among the cells were made from text, and not passed from Python.
    is_text: bool = True

    @classmethod
    def of(cls, cells: Sequence[Any], noun: str, place: Callable[[int], str]) -> "Column":
        """From a list. Plain floats stay floats, which spares making a rational of each."""
        if set(map(type, cells)) == {float}:
            return cls(np.array(cells), noun, place)
        return cls(np.fromiter(cells, object, len(cells)), noun, place)

    @classmethod
    def stacked(cls, parts: Sequence["Column"]) -> "Column":
        """Several columns, one below the other."""
        start = offsets(np.array([len(part.cells) for part in parts]))

        def place(row: int) -> str:
            k = int(np.searchsorted(start, row, side="right")) - 1
            return parts[k].place(row - int(start[k]))

        return replace(parts[0], cells=np.concatenate([part.cells for part in parts]), place=place)

    def only(self, rows: Array) -> "Column":
        """The cells at these positions."""
        return replace(self, cells=self.cells[rows], place=lambda row: self.place(int(rows[row])))

    def filled(self, where: Any, value: Any) -> "Column":
        """With `value` in the cells that the mask `where` marks."""
        return replace(self, cells=np.where(where, np.asarray(value, object), self.cells))

    @cached_property
    def is_blank(self) -> Array:
        """Marks the empty cells."""
        if self.cells.dtype != object:
            return np.asarray(np.isnan(self.cells))
        cells, codes = self.distinct
        return np.asarray(np.array([x is None or x == "" or x != x for x in cells], bool)[codes])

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
        if (row := first_true(wrong)) is not None:
            self._fail(row, remedy)

    def numbers(self, is_law: bool = False) -> Numbers:
        """Finite numbers: integers, decimals, fractions, percentages or money."""
        if self.cells.dtype != object:
            reading = AS_WRITTEN if self.is_text else None
            numbers = Numbers.read(
                self.cells,
                f"the {self.noun}",
                copy=not self.is_text,
                reading=reading,
                is_law=is_law,
            )
        else:
            numbers = self._printed_floats() or self._exact_numbers()
        is_moderate = (numbers.floats >= -limits.MAGNITUDE) & (numbers.floats <= limits.MAGNITUDE)
        self.refuse(~is_moderate, f"Write a finite number below {limits.MAGNITUDE:g}.")
        return numbers

    def probabilities(self) -> Numbers:
        """Numbers from 0 to 1. The sums are checked later, with room for rounding."""
        numbers = self.numbers(is_law=True)
        self.refuse(
            (numbers.as_given < 0) | (numbers.floats > 1.001),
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
        if GROUPED.fullmatch(text):
            if self.decimal_mark not in text:
                return None
        elif grouped := _THOUSANDS.fullmatch(text):
            text = text.replace(grouped["between"], "")
        number = parse(text.removesuffix("%").replace(",", "."))
        return number / 100 if number is not None and text.endswith("%") else number

    def amount_in(self, text: str) -> Rational | None:
        """The same for money: `$1,200`, `6,00 €`, or `(150)` and `$ -` as accountants write."""
        digits, is_debit = _without_currency(text)
        if digits == text:
            return self.number_in(text)
        if GROUPED.fullmatch(digits):  # Money seldom has three decimals.
            if self.decimal_mark in digits and not re.match(r"[-(]?[$£]\s*\d+,", text):
                return None
            digits = re.sub("[.,]", "", digits)
        number = self.number_in("0" if digits == "-" else digits)
        if number is None or not is_debit:
            return number
        return -number if number >= 0 else None

    def point_in(self, cell: Any) -> Label | None:
        """The number or vector in a cell that holds a label, or None if that is a name."""
        if not isinstance(cell, str):
            return None if isinstance(cell, bool) else cell
        if self.decimal_mark == "," and (number := self.number_in(cell.rstrip("%"))) is not None:
            return None if cell.endswith("%") else plain_number(number)
        return point_in(cell)

    def _printed_floats(self) -> Numbers | None:
        """A long column of plain decimals, as floats. None for any other column."""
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

    def _exact_number(self, value: Any) -> Any:
        """A float if that stands for exactly the number in a cell, and else a rational."""
        is_plain = self.decimal_mark == "." and isinstance(value, str) and _PLAIN.fullmatch(value)
        if is_plain and (len(value) <= 15 or repr(float(value)) == value):
            return float(value)
        try:
            read = rational if self.is_text else meant
            number = self.amount_in(value) if isinstance(value, str) else read(value)
        except InputError:
            number = None
        if number is None or abs(number) > limits.MAGNITUDE:
            values, codes = self.distinct
            code = next(code for code, other in enumerate(values) if other is value)
            self._fail(int(np.argmax(codes == code)), _number_remedy(value))
        return float(number) if rational(float(number)) == number else number

    def _exact_numbers(self) -> Numbers:
        values, codes = self.distinct
        numbers = list(map(self._exact_number, values))
        signs = _CURRENCY.findall(" ".join(x for x in values if isinstance(x, str)))
        if len(set(signs)) > 1:
            is_foreign = np.array(
                [_CURRENCY.findall(str(x)) not in ([], signs[:1]) for x in values]
            )
            self.refuse(is_foreign[codes], f"Others are in {signs[0]}. Use one currency.")
        return Numbers.read(numbers, f"the {self.noun}", reading=AS_WRITTEN)[codes]

    def _fail(self, row: int, remedy: str) -> NoReturn:
        cell = self.cells[row : row + 1].tolist()[0]
        shown = reprlib.repr(cell.strip()) if isinstance(cell, str) else str(cell)[:40]
        shown = "empty" if shown == "''" else shown
        raise InputError(f"{self.place(row)}: the {self.noun} is {shown}. {remedy}")


def _without_currency(text: str) -> tuple[str, bool]:
    """The number in an amount of money, and whether brackets make it negative."""
    text = re.sub(r"^([-−])\s+", r"\1", _CURRENCY.sub("", text, count=1).strip())
    is_debit = text[:1] + text[-1:] == "()"
    return text[1:-1].strip() if is_debit else text, is_debit


def is_amount(text: str) -> bool:
    """Whether a cell looks like a number, in any of the ways that numbers are written."""
    digits = _without_currency(text[:1000].strip())[0]
    return bool(re.fullmatch(r"[-−+]?[.,]?\d[\d.,'/\s]*([eE][-+]?\d+)?%?", digits))


def shown_decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark of the first number that leaves no doubt about it."""
    for cell in cells:
        if ("," in cell or "." in cell) and is_amount(cell):
            digits = _without_currency(cell.strip())[0]
            mark = max(",.", key=digits.rfind)
            if digits.count(mark) == 1 and not GROUPED.fullmatch(digits):
                return mark
    return None


def has_long_decimals(data: bytes, decimal_mark: str = ".") -> bool:
    """Whether a file has 16 digits in a row, or e-100. A float gives back every other decimal."""
    zeros, mark = bytes.maketrans(b"123456789E", b"0" * 9 + b"e"), decimal_mark.encode()
    # The start is tried first, since a file with long decimals usually has some there.
    parts = (part.translate(zeros, mark) for part in (data[:10_000], data))
    return any(b"0" * 16 in part or b"e-000" in part for part in parts)


def _factorised(cells: Array) -> tuple[list[Any], Array]:
    """The distinct cells, and the position of each cell among them."""
    # pandas is three times as quick as a dict, which counts for a million named states. On a
    # short column its import would cost more than it saves.
    if len(cells) > 5 * EXACT_ROWS:
        import pandas as pd

        codes, distinct = pd.factorize(cells)
        if codes.min() >= 0:  # pandas gives missing values no code.
            return distinct.tolist(), codes
    known: dict[Any, int] = {}
    codes = [known.setdefault(cell, len(known)) for cell in cells.tolist()]
    return list(known), np.array(codes, dtype=np.int64)


def _hashable(cell: Any) -> Any:
    return tuple(cell) if isinstance(cell, list | np.ndarray) else str(cell)


def _number_remedy(cell: Any) -> str:
    if isinstance(cell, str) and GROUPED.fullmatch(cell):
        return "That may be thousands or a decimal. Use only the file's own decimal mark."
    if isinstance(cell, str) and GROUPED.fullmatch(_without_currency(cell)[0]):
        return "That may be thousands or a decimal. Leave out the mark, or add a fourth decimal."
    return f"Write a number such as 3, 0.25 or 1/4, below {limits.MAGNITUDE:g}."
