"""Documents for students, and the notation of their formulas."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lpmdp.arithmetic.rationals import Rational, fraction_text, mpq
from lpmdp.display import (
    FORMATS,
    Block,
    Lines,
    Paragraph,
    Result,
    Table,
    counted,
    number,
    shown,
    with_formulas,
    with_gaps,
)
from lpmdp.errors import InputError
from lpmdp.files import PathLike, write_text
from lpmdp.markup import maths

_FRACTION = re.compile(r"\d+/\d+")
_LONG_FRACTION = re.compile(r"\d{5}/|/\d{4}")
_ROUNDED = "Where fractions are long, numbers are rounded to seven digits. The work is exact."


@dataclass(frozen=True, eq=False, repr=False)
class Document(Result):
    """Headings, paragraphs, formulas and tables."""

    parts: Sequence[Block]

    def blocks(self) -> list[Block]:
        """The parts. Running prose has no hanging indent."""
        return [Paragraph(part, 0) if isinstance(part, str) else part for part in self.parts]

    def to_dict(self) -> dict[str, Any]:
        """The text."""
        return {"text": self.render("text")}

    def markdown(self) -> str:
        """Markdown with pipe tables and `$` formulas."""
        return self.render("markdown")

    def latex(self) -> str:
        """A whole document for pdflatex."""
        return self.render("latex")

    def save(self, path: PathLike, style: str | None = None) -> None:
        """Write a file, by default in the format of its suffix: .txt, .md or .tex."""
        by_suffix = {suffix: name for name, suffix in FORMATS.items()}
        style = style or by_suffix.get(Path(path).suffix.lower())
        if style is None:
            raise InputError(
                f"{path}: unknown kind of document. Use a name that ends in .txt, .md or .tex; "
                "pdflatex turns the last into a PDF."
            )
        write_text(path, self.render(style))

    def _repr_markdown_(self) -> str:
        return self.markdown()

    def _repr_html_(self) -> None:
        """Nothing, or notebooks would prefer it to the Markdown, whose formulas they typeset."""


def readable(blocks: Iterable[Block]) -> list[Block]:
    """`blocks`, with decimals throughout each that has a long fraction, and then a note."""

    def decimals(formula: str) -> str:
        return _FRACTION.sub(lambda found: number(float(mpq(found[0]))), formula)

    exact = list(blocks)
    rounded = [with_formulas(b, decimals) if _LONG_FRACTION.search(repr(b)) else b for b in exact]
    return rounded if rounded == exact else [*rounded, _ROUNDED]


def abridged(headers: Sequence[str], rows: Sequence[Sequence[str]], align: str) -> list[Block]:
    """A table, and a note if it is too long to show whole."""
    indices = shown(len(rows))
    table = Table(headers, with_gaps(indices, [rows[k] for k in indices]), align)
    missing = len(rows) - len(indices)
    return (
        [table, f"Abridged: the dots stand for {counted(missing, 'row')}."] if missing else [table]
    )


def program_lines(minimises: bool, objective: str, constraints: Sequence[str]) -> Lines:
    """A linear program. The `objective` is a formula, and the `constraints` are typeset already."""
    first, *others = constraints
    goal = f"{'minimise' if minimises else 'maximise'} {maths(objective)}"
    return Lines([goal, f"subject to {first}", *(f"and {line}" for line in others)])


def factor(value: Rational) -> str:
    """A number as it stands in a product or after a sign."""
    return f"({fraction_text(value)})" if value < 0 else fraction_text(value)


def linear(terms: Iterable[tuple[Rational, str]]) -> str:
    """A sum of multiples of unknowns.

    >>> linear([(-1, "x"), (0, "y"), (-2, "z")])
    '-x - 2·z'
    """
    text = ""
    for coefficient, unknown in terms:
        if coefficient:
            signs = (" + ", " - ") if text else ("", "-")
            size = "" if abs(coefficient) == 1 else f"{fraction_text(abs(coefficient))}·"
            text += signs[bool(coefficient < 0)] + size + unknown
    return text or "0"


def vector(values: Iterable[Rational]) -> str:
    """For example `(0, 1/2)`."""
    return f"({', '.join(map(fraction_text, values))})"
