"""Marking a class's table of answers."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any

from lpmdp.display import Block, Result, Table
from lpmdp.errors import InputError, located, one_of
from lpmdp.files import PathLike, refuse_overwriting, write_text
from lpmdp.formats.columns import Column
from lpmdp.formats.headings import Layout
from lpmdp.formats.layouts import read_grid
from lpmdp.model.cells import csv_lines, label_cell
from lpmdp.model.labels import label_text
from lpmdp.model.parameters import whole
from lpmdp.teaching.marking import Finding

#: The function that marks each part of a sheet.
Parts = Mapping[str, Callable[[Any], Finding]]
_PARTS = [
    "value", "policy", "ordinary-value", "ordinary-policy", "step", "multiplier", "v1", "v2",
    "objective",
]  # fmt: skip
_CLASS = Layout(("student",), ("variant", *_PARTS), "student, value", is_verbatim=True)


@dataclass(frozen=True, eq=False, repr=False)
class Gradebook(Result):
    """For each student, whether each part is `right`, `wrong`, `blank` or `unreadable`."""

    source: PathLike
    students: list[dict[str, Any]]

    def blocks(self) -> list[Block]:
        """A row for each student."""
        headers = list(self.students[0])
        rows = [list(map(label_text, student.values())) for student in self.students]
        return [Table(headers, rows, "l" * (len(headers) - 1) + "r")]

    def to_dict(self) -> dict[str, Any]:
        """The same rows."""
        return {"students": self.students}

    def to_csv(self, path: PathLike) -> None:
        """Write them as a .csv or .tsv file."""
        one_of(Path(path).suffix.lower(), (".csv", ".tsv"), "suffix of a table of marks")
        refuse_overwriting(self.source, path)
        rows = [list(map(label_cell, student.values())) for student in self.students]
        write_text(path, "\n".join(csv_lines(path, self.students[0], rows)) + "\n")


def part_name(typed: str, known: Iterable[str]) -> str:
    """The part that a heading or a keyword stands for."""
    return one_of(_plain(typed), list(known), "part of the sheet")


def mark_class(path: PathLike, parts: Parts | Callable[[int], Parts]) -> Gradebook:
    """Mark a table with the column `student` and one for each part, such as `Exercise.parts`.

    If `parts` is a function of the variant, the table needs the column `variant` too. Other
    columns, such as an address, are kept beside the marks.
    """
    with located(path):
        columns: dict[str, Column] = {}
        for column in read_grid(path, _CLASS).columns:
            if (name := _plain(column.noun)) and columns.setdefault(name, column) is not column:
                raise InputError(f"two columns are headed {column.noun!r}. Keep one.")
        own = ["student", "variant"] if callable(parts) else ["student"]
        if lacking := [name for name in own if name not in columns]:
            raise InputError(f"the header has no column `{lacking[0]}`. Add it.")
        if "variant" in columns and not callable(parts):
            raise InputError("it has variants. Give --check their folder, not one model.")
        # A heading like that of a part may be a slip, and is refused below.
        answered = [name for name in columns if get_close_matches(name, [*_PARTS, "score"])]
        if not answered:
            raise InputError("no column is headed by a part of the sheet, such as `value`.")
        parts_of = cache(parts) if callable(parts) else lambda _: parts
        students = []
        for row, cells in enumerate(zip(*(x.cells for x in columns.values()), strict=True)):
            student: dict[str, Any] = {
                name: str(cell).strip() for name, cell in zip(columns, cells, strict=True)
            }
            answers = {name: student.pop(name) for name in answered}
            try:
                if callable(parts):
                    student["variant"] = whole(student["variant"], "the variant", 1)
                judges = parts_of(student.get("variant", 1))
                marks = {x: _judged(judges[part_name(x, judges)], answers[x]) for x in answers}
            except InputError as error:
                raise InputError(f"{columns['student'].place(row)}: {error}") from None
            students.append(student | marks | {"score": list(marks.values()).count("right")})
    return Gradebook(path, students)


def _plain(heading: str) -> str:
    return re.sub(r"[\s_]+", "-", heading.strip().lower())


def _judged(judge: Callable[[Any], Finding], answer: str) -> str:
    if not answer:
        return "blank"
    try:
        return "right" if judge(answer).correct else "wrong"
    except InputError:
        return "unreadable"
