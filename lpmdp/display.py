"""Results, and the blocks that they print as: in text, HTML, Markdown or LaTeX."""

# Each kind of block has the same four methods, which the functions of their names describe.
# ruff: noqa: D102

import math
import numbers
import re
import shutil
import sys
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from string import Template
from typing import Any, NamedTuple

from lpmdp.arithmetic.intervals import decimal_text
from lpmdp.arithmetic.rationals import fraction_text, mpq, rational
from lpmdp.errors import one_of
from lpmdp.markup import html_text, latex_text, markdown_text, maths, plain_text, typeset, wrapped

#: The longest line of a paragraph.
WIDTH = 100
#: Longer tables show their two ends.
ROWS = 24
#: Each format of a whole document, with the suffix of its files.
FORMATS = {"text": ".txt", "markdown": ".md", "latex": ".tex"}
_NUMBER = re.compile(r"-?(inf|\d+/\d+|[\d.]*\d(e[-+]\d+)?)")


class Paragraph(NamedTuple):
    """Lines of prose. In a terminal, what runs over from a line is indented by `hanging`."""

    text: str
    hanging: int = 2

    def as_text(self, width: int) -> str:
        return wrapped(self.text.splitlines(), width, 0, self.hanging)

    def as_html(self) -> str:
        return "<p>" + html_text(self.text).replace("\n", "<br>") + "</p>"

    def as_markdown(self) -> str:
        return markdown_text(self.text)

    def as_latex(self) -> str:
        return latex_text(self.text)


class Heading(NamedTuple):
    """Level 1 is the title."""

    text: str
    level: int = 2

    def as_text(self, width: int) -> str:
        title = plain_text(self.text)
        return wrapped([title, "=-."[self.level - 1] * min(len(title), width)], width, 0, 2)

    def as_html(self) -> str:
        return f"<h{self.level}>{html_text(self.text)}</h{self.level}>"

    def as_markdown(self) -> str:
        return f"{'#' * self.level} {markdown_text(self.text)}"

    def as_latex(self) -> str:
        return rf"\{'sub' * (self.level - 1)}section*{{{latex_text(self.text)}}}"


class Lines(NamedTuple):
    """Indented lines, such as the constraints of a program."""

    lines: Sequence[str]

    def as_text(self, width: int) -> str:
        return wrapped(self.lines, width, 4, 8)

    def as_html(self) -> str:
        return "<ul>" + "".join(f"<li>{html_text(line)}</li>" for line in self.lines) + "</ul>"

    def as_markdown(self) -> str:
        return "\n".join(f"- {markdown_text(line)}" for line in self.lines)

    def as_latex(self) -> str:
        items = "".join(f"\\item {latex_text(line)}\n" for line in self.lines)
        return f"\\begin{{formulas}}\n{items}\\end{{formulas}}"


class Table(NamedTuple):
    """Cells that are already text. `align` has an `l` or an `r` for each column."""

    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    align: str

    @classmethod
    def of_columns(
        cls, columns: Mapping[str, Iterable[str]], align: str, indices: Sequence[int]
    ) -> "Table":
        """From the cells under each header, in the rows that `shown` gave as `indices`."""
        return cls(list(columns), with_gaps(indices, zip(*columns.values(), strict=True)), align)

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

    def as_text(self, width: int) -> str:
        return self._converted(plain_text).render("simple" if self.headers else "plain")

    def as_html(self) -> str:
        return self._converted(plain_text).render("html")  # tabulate escapes the cells.

    def as_markdown(self) -> str:
        headers = self.headers or [""] * len(self.align)  # A pipe table cannot do without.
        return self._replace(headers=headers)._converted(markdown_text).render("pipe")

    def as_latex(self) -> str:
        return f"\\fitted{{{self.tabular()}}}"

    def tabular(self) -> str:
        """The table in LaTeX, for the package booktabs."""

        def cell(text: str) -> str:
            return latex_text(maths(text) if _NUMBER.fullmatch(text) else text)

        def line(cells: Iterable[str]) -> str:
            return " & ".join(cells) + " \\\\\n"

        head = f"{line(map(latex_text, self.headers))}\\midrule\n" if self.headers else ""
        body = "".join(
            line(
                (cell if side == "r" else latex_text)(x)
                for x, side in zip(row, self.align, strict=True)
            )
            for row in self.rows
        )
        rows = f"\\toprule\n{head}{body}\\bottomrule"
        return f"\\begin{{tabular}}{{{self.align}}}\n{rows}\n\\end{{tabular}}"

    def _converted(self, convert: Callable[[str], str]) -> "Table":
        headers, *rows = (list(map(convert, cells)) for cells in (self.headers, *self.rows))
        return Table(headers, rows, self.align)


#: A string stands for a `Paragraph`.
Block = str | Paragraph | Heading | Lines | Table


class Printable(ABC):
    """Anything that describes itself as a list of blocks."""

    @abstractmethod
    def blocks(self) -> list[Block]:
        """Paragraphs and tables, in reading order."""

    def __repr__(self) -> str:
        return as_text(self.blocks())

    def _repr_html_(self) -> str | None:
        return as_html(self.blocks())


class Result(Printable):
    """An answer, with blocks for people and a dictionary for programs."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints. It has passed through `json_ready`."""

    def render(self, style: str, width: int = WIDTH) -> str:
        """A whole document in `markdown`, `latex`, or `text` of this width."""
        return render(self.blocks(), style, width)


def render(blocks: Iterable[Block], style: str, width: int = WIDTH) -> str:
    """See `Result.render`."""
    style = one_of(style, FORMATS, "format")
    if style == "text":
        return as_text(blocks, width) + "\n"
    return (as_markdown if style == "markdown" else as_latex)(blocks)


def as_text(blocks: Iterable[Block], width: int | None = None) -> str:
    """Blocks as plain text, with paragraphs of this width or else the screen's."""
    width = width or screen_width()
    return "\n\n".join(block.as_text(width) for block in _with_paragraphs(blocks))


def as_html(blocks: Iterable[Block]) -> str:
    """Blocks for a page, with all their text escaped."""
    return "\n".join(block.as_html() for block in _with_paragraphs(blocks))


def as_markdown(blocks: Iterable[Block]) -> str:
    """Markdown with pipe tables and `$` formulas, as GitHub, Jupyter and pandoc read it."""
    return "\n\n".join(block.as_markdown() for block in _with_paragraphs(blocks)) + "\n"


def as_latex(blocks: Iterable[Block]) -> str:
    """A whole document for pdflatex."""
    from importlib.resources import files

    page = (files("lpmdp") / "templates" / "page.tex").read_text(encoding="utf-8")
    body = "\n\n".join(block.as_latex() for block in _with_paragraphs(blocks))
    return Template(page).substitute(body=body)


def as_paper_tables(blocks: Iterable[Block]) -> str:
    """Each table as a LaTeX float to paste into a paper. The first block is the caption.

    All other prose is kept as comments.
    """
    setting, *rest = _with_paragraphs(blocks)
    caption = " ".join(setting.as_latex().splitlines())
    parts = ["% Needs \\usepackage{booktabs}."]
    for block in rest if any(isinstance(block, Table) for block in rest) else [setting, *rest]:
        if isinstance(block, Table):
            parts.append(
                f"\\begin{{table}}[htbp]\n\\centering\\small\n\\caption{{{caption}}}\n"
                f"{block.tabular()}\n\\end{{table}}"
            )
            caption = "The same problem, continued."
        else:
            parts.append(textwrap.indent(block.as_text(WIDTH - 2), "% "))
    return "\n\n".join(parts)


def with_formulas(block: Block, change: Callable[[str], str]) -> Block:
    """`block` with `change` applied to each of its formulas."""

    def changed(text: str) -> str:
        return typeset(text, str, lambda formula: maths(change(formula)))

    match block:
        case Table():
            return block._converted(changed)
        case Lines(lines):
            return Lines(list(map(changed, lines)))
    return changed(block) if isinstance(block, str) else block._replace(text=changed(block.text))


def _with_paragraphs(blocks: Iterable[Block]) -> list[Paragraph | Heading | Lines | Table]:
    return [Paragraph(block) if isinstance(block, str) else block for block in blocks]


def screen_width() -> int:
    """`WIDTH`, or less on a narrow terminal."""
    return min(shutil.get_terminal_size().columns, WIDTH) if sys.stdout.isatty() else WIDTH


# Values in a dictionary.


def json_ready(data: Mapping[Any, Any]) -> dict[str, Any]:
    """`data` as `json.dumps` takes it. Fractions become strings, and infinities None."""
    return {str(key): _json_value(value) for key, value in data.items()}


def spelt_infinities(values: Any) -> Any:
    """Numbers in any nesting, with `inf` and `-inf` as strings, which JSON can hold."""
    values = values.tolist() if hasattr(values, "tolist") else values
    if isinstance(values, list | tuple):
        return list(map(spelt_infinities, values))
    return str(values) if values in (math.inf, -math.inf) else values


def _json_value(value: Any) -> Any:
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if hasattr(value, "tolist"):
        return _json_value(value.tolist())
    if isinstance(value, numbers.Rational):
        return fraction_text(value)
    if isinstance(value, Mapping):
        return json_ready(value)
    return list(map(_json_value, value)) if isinstance(value, Iterable) else str(value)


def json_labels(labels: Iterable[Any]) -> list[Any]:
    """States or actions, as a model file would spell them. A law becomes a list of pairs."""

    def spelt(label: Any) -> Any:
        if isinstance(label, tuple):
            return [spelt(part) for part in label]
        if isinstance(label, dict):
            return [[spelt(action), weight] for action, weight in label.items()]
        if isinstance(label, numbers.Rational) and not isinstance(label, int):
            return float(label) if rational(float(label)) == label else label
        return label

    return [spelt(label) for label in labels]


# Rows and numbers in a block.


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
    """An upper bound, rounded up to seven digits. A float's noise, past thirteen, is left out."""
    return decimal_text(mpq(value) - abs(mpq(value)) / 10**13, 7, "up")


def column(values: Sequence[Any], error: float | None = None) -> list[str]:
    """Numbers formatted alike, so that their decimal points line up.

    Floats get at most six decimals. They get at most ten digits, unless the least would then keep
    fewer than four. Where their `error` is known, small ones get no digit below it, and none that
    exceeds it is shown as 0.

    >>> column([0.5, 1.25e-8, 1e-13], error=1e-12)
    ['0.500000', '1.25e-08', '0.000000']
    """
    if not all(isinstance(value, float) for value in values):
        return [number(value) for value in values]
    largest, noise = max(map(abs, filter(math.isfinite, values)), default=0.0), error or 0

    def scientific(value: float, size: float, most: int) -> str:
        places = int(math.log10(min(max(size / noise, 1), 2 * 10**most))) if noise else most
        return format(value, f"z.{places}e")

    if largest < 1e-2:
        values = [0.0 if abs(value) <= noise else value for value in values]
    if not (largest <= min(noise, 1e-2) or 1e-2 <= largest < 1e9):
        return [scientific(value, largest, 6) for value in values]
    least = min((abs(x) for x in values if max(noise, 5e-7) < abs(x) <= largest), default=1e9)
    places = min(max(10 - len(str(int(largest))), 3 - math.floor(math.log10(least))), 6)
    return [
        scientific(x, abs(x), 2)
        if error is not None and error < abs(x) <= 5e-7
        else format(x, f"z.{places}f")
        for x in values
    ]


def counted(count: int, noun: str) -> str:
    """For example `1 state` or `1,000 states`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
