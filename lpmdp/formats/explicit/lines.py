"""A text of words separated by spaces, held in arrays so that a million lines are read quickly."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lpmdp.arithmetic.arrays import Array, offsets
from lpmdp.errors import InputError
from lpmdp.formats.columns import Column


@dataclass(frozen=True, eq=False)
class Lines:
    """Line `number[i]` of the text holds the `count[i]` words from `words[first[i]]` on."""

    words: Array
    first: Array
    count: Array
    number: Array

    @classmethod
    def of(cls, text: str) -> "Lines":
        """All lines but the blank ones and the comments. An interval `[a, b]` is one word."""
        text = re.sub(r"\[[^][\n]*\]", lambda match: "".join(match[0].split()), text)
        # The line break in front makes a line 0, and gives the search a character to look for.
        text = re.sub(r"\n[^\S\n]*#.*", "\n", "\n" + text)
        count = np.fromiter(map(len, map(str.split, text.split("\n"))), np.int64)
        number = np.flatnonzero(count)
        return cls(np.array(text.split(), object), offsets(count)[number], count[number], number)

    def __len__(self) -> int:
        return len(self.number)

    def __getitem__(self, kept: Any) -> "Lines":
        return replace(
            self, first=self.first[kept], count=self.count[kept], number=self.number[kept]
        )

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        """The number and the words of each line."""
        for number, first, count in np.column_stack([self.number, self.first, self.count]).tolist():
            yield number, self.words[first : first + count].tolist()

    def refuse(self, wrong: Array, message: str) -> None:
        """Raise at the first line that the mask `wrong` marks."""
        if wrong.any():
            raise InputError(f"line {self.number[wrong.argmax()]}: {message}")

    def column(self, index: int, noun: str) -> Column:
        """The word at `index` of each line, or an empty one where the line is too short."""
        cells = np.full(len(self), "", dtype=object)
        has_it = self.count > index
        cells[has_it] = self.words[self.first[has_it] + index]
        return column_of(cells, noun, self.number)


def column_of(cells: Array, noun: str, number: Array) -> Column:
    """Cells of text, from the lines that have these numbers."""
    return Column(cells, noun, lambda row: f"line {number[row]}")


def indices(column: Column, end: int, remedy: str) -> Array:
    """`Column.whole`, with a short cut for cells that are plain digits."""
    with suppress(ValueError, OverflowError):
        column = replace(column, cells=column.cells.astype(np.int64))
    return column.whole(end, remedy)
