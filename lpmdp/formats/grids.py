"""The cells of a table, from text, a workbook, JSON records or a DataFrame.

The `csv` module reads every text that is small or untidy, and knows its lines. pandas reads the
large and tidy ones, several times faster. calamine reads workbooks.
"""

import csv
import html
import io
import re
import warnings
import zipfile
import zlib
from bisect import bisect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate, chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from lpmdp import limits
from lpmdp.arithmetic.arrays import Array
from lpmdp.errors import InputError
from lpmdp.files import read_bytes, read_text
from lpmdp.formats.columns import (
    EXACT_ROWS,
    ROUNDING_NOTE,
    Column,
    has_long_decimals,
    shown_decimal_mark,
)
from lpmdp.formats.headings import NUMBERS, TITLE_LINES, Layout, find_header

#: Smaller files are read before pandas could be imported.
LARGE_BYTES = 500_000
WORKBOOKS = ".xlsx", ".ods"
#: The cells in the rectangle that a sheet uses. Each takes about 60 bytes, even if it is empty.
SHEET_CELLS = 20_000_000
_FEWER_CELLS = "Delete any stray cell far from the table, or save the table as CSV."
_FORMULA = re.compile(
    rb"<c (?P<cell>[^<>]*)>\s*<f[^<>]*>(?P<formula>[^<]*)</f>\s*(<v[^<>/]*>(?P<value>[^<]*))?"
)
#: The decimal mark is looked for in this many lines.
_SAMPLE_LINES = 1000
#: A comment put below the last line, where only a quote that is left open makes it part of a row.
_END = "#\x03"
#: The header and the decimal mark are looked for in so many characters of a line.
_LINE_CHARACTERS = 100_000
_DELIMITERS = ",;\t| "
CASSANDRA = (
    "Cassandra's format for (PO)MDPs is not read. Write its `T:` and `R:` entries as a table with "
    "the columns state, action, next_state, probability, reward."
)


@dataclass(frozen=True, eq=False)
class Grid:
    """A table as it was saved. Each column's `noun` is its heading."""

    columns: Sequence[Column]
    #: That of its file, or of its sheet in a workbook.
    name: str = ""
    notes: Sequence[str] = ()
    #: The categories of each column that is an ordered categorical, by position.
    orders: Mapping[int, list[Any]] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        header: Iterable[str],
        cells: Sequence[Array],
        place: Callable[[int], str],
        mark: str = ".",
        is_text: bool = True,
        **fields: Any,
    ) -> "Grid":
        """From the cells under each heading. See `Column` for the other arguments."""
        if not (cells and len(cells[0])):
            raise InputError("the table has a header but no rows. Add them.")
        columns: list[Column] = []
        is_past_index = False  # An index has no heading, nor need the states of a matrix.
        for heading, part in zip(header, cells, strict=True):
            column = Column(part, heading.strip(), place, mark, is_text)
            if is_past_index and not column.noun and not column.is_blank.all():
                column = replace(column, noun=f"column {len(columns) + 1}")
            is_past_index |= bool(column.noun)
            columns.append(column)
        return cls(columns, **fields)

    @property
    def header(self) -> list[str]:
        """The headings."""
        return [column.noun for column in self.columns]


def frame_grid(frame: Any) -> Grid:
    """From a pandas DataFrame."""
    if not hasattr(frame, "iloc") or frame.ndim != 2:
        raise InputError(f"expected a pandas DataFrame, but found a {type(frame).__name__}.")
    cells, orders = [], {}
    for index, (_, series) in enumerate(frame.items()):
        if getattr(series.dtype, "ordered", False):
            orders[index] = series.cat.categories.tolist()
        part = series.to_numpy()
        if part.dtype.kind not in "iuf":
            part = series.astype(object).where(series.notna(), "").to_numpy(object)
        elif part.dtype == np.float32:
            part = part.astype(str).astype(float)  # Keeps the shortest decimals.
        cells.append(part)
    header = map(str, frame.columns)
    return Grid.of(header, cells, lambda row: f"row {frame.index[row]}", ".", False, orders=orders)


def records_grid(records: Any, name: str = "") -> Grid:
    """From parsed JSON: a list of objects, whose keys are the headings."""
    if not (isinstance(records, list) and all(isinstance(record, dict) for record in records)):
        raise InputError(
            "the table is no list of records. Write one for each row, such as "
            '{"state": "a", "action": "go", "next_state": "b", "probability": 1, "reward": 0}.'
        )

    def text(value: Any) -> str:
        if isinstance(value, list):
            return f"({', '.join(map(str, value))})"
        return "" if value is None else str(value)

    header = list(dict.fromkeys(key for record in records for key in record))
    limits.require(len(header) * len(records), limits.DENSE_ENTRIES, "cells", "Use fewer keys.")
    cells = [np.array([text(record.get(key)) for record in records], object) for key in header]
    return Grid.of(header, cells, lambda row: f"record {row + 1}", name=name)


class Workbook:
    """The visible sheets of an .xlsx or .ods file, with the values that its formulas last had."""

    def __init__(self, path: Path) -> None:
        from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

        #: For each sheet that is not empty, the number of its first row, and its rows.
        self.sheets: dict[str, tuple[int, list[list[Any]]]] = {}
        self.hidden: list[str] = []
        data = read_bytes(path)
        try:
            book = CalamineWorkbook.from_filelike(io.BytesIO(data))
            for about in book.sheets_metadata:
                if about.visible != SheetVisibleEnum.Visible:
                    self.hidden.append(about.name)
                    continue
                sheet = book.get_sheet_by_name(about.name, load_merged_cells=False)
                what = f"cells in the sheet {about.name!r}"
                limits.require(sheet.height * sheet.width, SHEET_CELLS, what, _FEWER_CELLS)
                if sheet.start is not None:
                    rows = sheet.to_python(preserve_errors=True)  # Or #REF! would pass for 0.
                    cells = [list(map(_workbook_cell, row)) for row in rows]
                    self.sheets[about.name] = sheet.start[0] + 1, cells
            _require_calculated(data)
        except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            remedy = "Save it again as .xlsx, without a password."
            remedy = _FEWER_CELLS if "limit" in str(error) else remedy
            raise InputError(f"cannot be read as a workbook ({error}). {remedy}") from None
        sample = (row for _, rows in self.sheets.values() for row in rows[:_SAMPLE_LINES])
        self._mark = shown_decimal_mark(x for row in sample for x in row if type(x) is str) or "."

    def grid(self, name: str, layout: Layout) -> Grid | None:
        """The table in a sheet, or None if it has no header with rows below."""
        first, rows = self.sheets[name]
        head = [list(map(str, row)) for row in rows[: TITLE_LINES + 1]]
        if (found := find_header({"": head}, layout)) is None:
            return None
        skipped, _, header = found
        kept = [i for i in range(skipped, len(rows)) if any(cell != "" for cell in rows[i])]
        if not kept:
            return None
        cells = list(np.array([rows[i] for i in kept], object).T)

        def place(row: int) -> str:
            return f"sheet {name!r}, row {first + kept[row]}"

        return Grid.of(header, cells, place, self._mark, False, name=name)


def _require_calculated(data: bytes) -> None:
    """Refuse formulas that a script wrote without their values, which would pass for blank or 0."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        parts = [x for x in archive.infolist() if re.match(r"xl/work.*\.xml$", x.filename)]
        size = sum(part.file_size for part in parts)
        limits.require(size, limits.FILE_BYTES, "bytes in the sheets", _FEWER_CELLS)
        texts = list(map(archive.read, parts))
    # XlsxWriter stores 0 for every formula, and asks for them to be calculated on opening.
    is_stale = any(b'fullCalcOnLoad="1"' in text for text in texts)
    for text in texts:
        for found in _FORMULA.finditer(text if b"</f>" in text else b""):
            is_text = b't="str"' in found["cell"]  # As ="" is, whose value is rightly empty.
            if not (found["value"] or is_text) or (is_stale and found["value"] == b"0"):
                raise InputError(
                    f"the formula ={html.unescape(found['formula'][:60].decode(errors='replace'))} "
                    "was never calculated. Open the workbook in a spreadsheet program, "
                    "recalculate it and save it."
                )


def _workbook_cell(cell: Any) -> Any:
    """A number stays one. Dates, truth values and errors become text."""
    if type(cell) in (int, float):
        return int(cell) if abs(cell) < 2**53 and cell == int(cell) else cell
    return str(getattr(cell, "value", cell)).strip()


def no_header(layout: Layout, where: str = "") -> InputError:
    """The refusal of a table in which no row looks like a header."""
    roles = layout.example.split(", ")
    positions = " ".join(f"--column {role}={i}" for i, role in enumerate(roles, 1))
    own = f" To keep other headings, or none, name the columns: {positions} (in Python, columns=)."
    matrix = " A matrix needs its states along the top and the side." * (layout.across == "state")
    return InputError(
        f"found no header{where}. Begin the table with the line: {layout.example}.{matrix}"
        + own * layout.is_nameable
    )


def text_grid(path: Path, layout: Layout) -> Grid:
    """From a file whose cells are separated by commas, semicolons, tabs, bars or spaces."""
    data, head = read_bytes(path), _first_lines(path)
    # Titles are short, and so the search need not go far into the long rows of a wide table.
    short = bisect(list(accumulate(map(len, head))), _LINE_CHARACTERS)
    first = head[: min(short + 3, TITLE_LINES + 1)]
    splits = {d: [_split(line, d) for line in first] for d in _DELIMITERS}
    if {"discount", "states", "actions", "T"} <= {line.partition(":")[0].strip() for line in head}:
        raise InputError(CASSANDRA)
    if (found := find_header(splits, layout)) is None:
        raise no_header(layout, f" in the first {TITLE_LINES} lines" * (len(head) > TITLE_LINES))
    skipped, delimiter, header = found
    mark = _decimal_mark(head[skipped:], delimiter, header, layout)

    def rows() -> Iterator[tuple[int, list[str]]]:
        return _rows(read_text(path), skipped, delimiter, len(header))

    def is_row_a_line(count: int) -> bool:
        return data.rstrip().count(b"\n") + 1 == skipped + count

    is_large = len(data) > LARGE_BYTES and not layout.is_verbatim
    cells = _tidy_cells(path, skipped, delimiter, mark, len(header)) if is_large else None
    if cells and b'"' in data and not is_row_a_line(len(cells[0])):  # A quote may be left open.
        cells = None
    is_rounded = has_long_decimals(data, mark)
    # Each cell of a wide table is a row of the long one.
    width = len(header) if layout.across and "next_state" not in layout.roles(header) else 1
    if cells is None or (is_rounded and len(cells[0]) * width <= EXACT_ROWS):
        cells = _text_cells(rows(), len(header))
    count = len(cells[0])

    def place(row: int) -> str:
        if is_row_a_line(count):
            return f"line {skipped + row + 1}"
        return f"line {next(islice(rows(), row, None))[0]}"

    notes = [ROUNDING_NOTE] * (count * width > EXACT_ROWS and is_rounded)
    return Grid.of(header, cells, place, mark, name=path.stem, notes=notes)


def _first_lines(path: Path) -> list[str]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            return list(islice(file, _SAMPLE_LINES))
    except UnicodeError:
        return read_text(path).splitlines()  # For its message.


def _split(line: str, delimiter: str) -> list[str]:
    text = line[:_LINE_CHARACTERS].rstrip("\r\n")
    return [x.strip() for x in next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))]


def _decimal_mark(lines: list[str], delimiter: str, header: list[str], layout: Layout) -> str:
    """The mark that the first numbers show; if they show none, the one that suits `delimiter`."""
    roles = layout.roles(header)
    columns = [roles[role][0] for role in NUMBERS if role in roles]
    if layout.across and "next_state" not in roles:
        columns += sorted(set(range(1, len(header))).difference(*roles.values()))
    rows = _rows("".join(line[:_LINE_CHARACTERS] for line in lines), 0, delimiter, None)
    cells = (row[index] for _, row in rows for index in columns if index < len(row))
    return shown_decimal_mark(cells) or ("," if delimiter == ";" else ".")


def _rows(
    text: str, skipped: int, delimiter: str, width: int | None
) -> Iterator[tuple[int, list[str]]]:
    """Each row below the header, with its line number. Blank rows and comments are left out."""
    lines = islice(io.StringIO(text, newline=""), skipped, None)
    reader = csv.reader(chain(lines, [_END]), delimiter=delimiter, skipinitialspace=True)
    last = skipped
    try:
        for row in reader:
            line, last = last + 1, skipped + reader.line_num
            joined = "".join(row).strip()
            if last > line and width and _swallows_rows(row, delimiter, width):
                raise InputError(
                    f"line {line} opens a quote that takes in the rows below it, up to line "
                    f"{last - joined.endswith(_END)}. Close it, or remove it."
                )
            if not joined or (joined[0] == "#" and (len(row) != width or joined == row[0])):
                continue
            if width is not None and len(row) != width:
                if "".join(row[width:]).strip():
                    raise InputError(
                        f"line {line} has {len(row)} cells, and the header has {width}. Put quotes "
                        f"around a cell that holds {delimiter!r}, such as a decimal comma."
                    )
                row += [""] * (width - len(row))
            yield line, row
    except csv.Error as error:
        if width is not None:
            raise InputError(f"line {last + 1}: {error}. Look for an unclosed quote.") from None


def _swallows_rows(row: list[str], delimiter: str, width: int) -> bool:
    """A note may run over several lines, but none of them has the cells of a whole row."""
    later = (line for cell in row for line in cell.splitlines()[1:])
    return any(line == _END or line.count(delimiter) == width - 1 > 1 for line in later)


def _text_cells(rows: Iterable[tuple[int, list[str]]], width: int) -> list[Array]:
    columns: list[list[str]] = [[] for _ in range(width)]
    for _, row in rows:
        for column, cell in zip(columns, row, strict=False):
            column.append(cell)
    return [np.array(column, dtype=object) for column in columns]


def _tidy_cells(
    path: Path, skipped: int, delimiter: str, mark: str, width: int
) -> list[Array] | None:
    """The columns below the first `skipped` lines, or None if the rows need a closer look."""
    import pandas as pd

    settings = {"header": None, "na_filter": False, "skipinitialspace": True}
    if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1):
        settings["float_precision"] = "round_trip"  # type: ignore[assignment]
    read = partial(
        pd.read_csv, path.resolve(), sep=delimiter, skiprows=skipped, decimal=mark, **settings
    )
    try:
        try:
            with warnings.catch_warnings(action="error", category=pd.errors.DtypeWarning):
                frame = read()
        except pd.errors.DtypeWarning:  # Numbers, and later on text: take that column as text.
            frame = read(low_memory=False)
    except ValueError:
        return None
    if frame.shape[1] != width:
        return None
    # Blank rows and comments show in the first column, and are for `_rows` to judge.
    first = np.asarray(frame[0])
    if first.dtype == object and any(str(x).strip()[:1] in ("", "#") for x in pd.unique(first)):
        return None
    cells = [np.asarray(frame[index]) for index in range(width)]
    return [x if x.dtype.kind in "iuf" else x.astype(object, copy=False) for x in cells]
