"""How results print: paragraphs and tables, as text in a terminal and as HTML in a notebook."""

import html
import shutil
import sys
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from decimal import ROUND_CEILING, Context
from typing import Any, NamedTuple

from lpmdp.arithmetic.rationals import fraction_text

#: The longest line of a paragraph.
WIDTH = 100
#: Longer tables show their two ends.
ROWS = 24


class Table(NamedTuple):
    """Cells that are already text. `align` has an `l` or an `r` for each column."""

    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    align: str

    def render(self, style: str) -> str:
        """The table in one of tabulate's formats."""
        from tabulate import tabulate

        return tabulate(
            self.rows,
            self.headers,
            tablefmt=style,
            colalign=["left" if side == "l" else "right" for side in self.align],
            disable_numparse=True,
        )


Block = str | Table


class Printable(ABC):
    """A result that describes itself as a list of blocks."""

    @abstractmethod
    def blocks(self) -> list[Block]:
        """Paragraphs and tables, in reading order."""

    def __repr__(self) -> str:
        return as_text(self.blocks())

    def _repr_html_(self) -> str:
        return as_html(self.blocks())


def screen_width() -> int:
    """`WIDTH`, or less on a narrow terminal."""
    return min(shutil.get_terminal_size().columns, WIDTH) if sys.stdout.isatty() else WIDTH


def as_text(blocks: Iterable[Block], width: int | None = None) -> str:
    """Blocks as plain text, with paragraphs of this width or else the screen's."""
    width = width or screen_width()
    return "\n\n".join(
        block.render("simple" if block.headers else "plain")
        if isinstance(block, Table)
        else "\n".join(_wrap(line, width) for line in block.splitlines())
        for block in blocks
    )


def _wrap(line: str, width: int) -> str:
    return textwrap.fill(
        line, width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )


def as_html(blocks: Iterable[Block]) -> str:
    """Blocks for a page, with all their text escaped."""
    return "\n".join(
        block.render("html")
        if isinstance(block, Table)
        else "<p>" + html.escape(block).replace("\n", "<br>") + "</p>"
        for block in blocks
    )


def shown(count: int, most: int = ROWS) -> list[int]:
    """The indices of the rows that a table of `count` rows has room for."""
    if count <= most:
        return list(range(count))
    return [*range(most // 2), *range(count - most // 2, count)]


def with_gaps(indices: Sequence[int], rows: Iterable[Sequence[str]]) -> list[Sequence[str]]:
    """`rows`, with a row of dots wherever `indices` skips."""
    spaced: list[Sequence[str]] = []
    for position, row in enumerate(rows):
        if position and indices[position] > indices[position - 1] + 1:
            spaced.append(["..."] * len(row))
        spaced.append(row)
    return spaced


def number(value: Any) -> str:
    """A float to seven significant digits; a rational in full."""
    return f"{value + 0.0:.7g}" if isinstance(value, float) else fraction_text(value)


def error_text(bound: Any) -> str:
    """An error bound to two digits. It is raised by 5% first, so that rounding cannot lower it."""
    return f"{float(bound) * 1.05:.1e}"


def at_most(value: Any) -> str:
    """An upper bound to seven digits, rounded up so that it still is one."""
    digits = Context(prec=7, rounding=ROUND_CEILING).create_decimal(f"{float(value):.13g}")
    return number(float(digits))


def column(values: Sequence[Any]) -> list[str]:
    """Numbers formatted alike, so that their decimal points line up."""
    if not all(isinstance(value, float) for value in values):
        return [number(value) for value in values]
    largest = max((abs(value) for value in values), default=0.0)
    style = "z.6f" if largest == 0 or 1e-2 <= largest < 1e9 else "z.6e"
    return [format(value, style) for value in values]


def counted(count: int, noun: str) -> str:
    """For example `1 state` or `1,000 states`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
