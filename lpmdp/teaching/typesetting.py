"""One document for the terminal, the notebook, Markdown and LaTeX.

Formulas are written once, as a terminal shows them: `1/2·π[0,1] ≤ ε^q`. `maths` fences them with a
control character. Names of states and actions never hold one (see `label_text`), so whatever lies
outside the fences is prose and is escaped.
"""

import re
import textwrap
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import NamedTuple

from lpmdp.arithmetic.rationals import Rational, fraction_text
from lpmdp.display import WIDTH, Block, Printable, Table, as_text, screen_width
from lpmdp.errors import InputError, one_of
from lpmdp.files import PathLike, write_text

#: Each format, with the suffix of its files.
FORMATS = {"text": ".txt", "markdown": ".md", "latex": ".tex"}
_FENCE = "\x1f"


class Heading(NamedTuple):
    """Level 1 is the title."""

    text: str
    level: int = 2


class Lines(NamedTuple):
    """Indented lines, such as the constraints of a program."""

    lines: Sequence[str]


Part = str | Table | Heading | Lines
_Style = Callable[[str], str]


def maths(formula: str | Rational) -> str:
    """A formula or an exact number, for use in a sentence or a cell."""
    return _FENCE + (formula if isinstance(formula, str) else fraction_text(formula)) + _FENCE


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


@dataclass(frozen=True, eq=False, repr=False)
class Document(Printable):
    """Headings, paragraphs, formulas and tables."""

    parts: Sequence[Part]

    def blocks(self, width: int | None = None) -> list[Block]:
        """The document as text of this width, or else the screen's."""
        width = width or screen_width()
        blocks: list[Block] = []
        for part in self.parts:
            if isinstance(part, Heading):
                title, rule = _typeset(part.text, str, str), "=-."[part.level - 1]
                blocks.append(f"{title}\n{rule * min(len(title), width)}")
            elif isinstance(part, Table):
                blocks.append(_typeset_table(part, str, str))
            elif isinstance(part, Lines):
                blocks.append(_filled("\n".join(part.lines), width, " " * 4, " " * 8))
            else:
                blocks.append(_filled(part, width))
        return blocks

    def markdown(self) -> str:
        """Markdown with pipe tables and `$` formulas, as GitHub, Jupyter and pandoc read it."""
        pieces = []
        for part in self._converted(_markdown_prose, _tex_formula):
            if isinstance(part, Heading):
                pieces.append(f"{'#' * part.level} {part.text}")
            elif isinstance(part, Lines):
                pieces.append("\n".join(f"- {line}" for line in part.lines))
            else:
                pieces.append(part.render("pipe") if isinstance(part, Table) else part)
        return "\n\n".join(pieces) + "\n"

    def latex(self) -> str:
        """A whole document for pdflatex."""
        pieces = []
        for part in self._converted(_tex_prose, _tex_formula):
            if isinstance(part, Heading):
                pieces.append(rf"\{'sub' * (part.level - 1)}section*{{{part.text}}}")
            elif isinstance(part, Lines):
                items = "".join(f"\\item {line}\n" for line in part.lines)
                pieces.append(f"\\begin{{formulas}}\n{items}\\end{{formulas}}")
            else:
                pieces.append(_tex_table(part) if isinstance(part, Table) else part)
        page = (files("lpmdp.teaching") / "templates" / "page.tex").read_text(encoding="utf-8")
        return Template(page).substitute(body="\n\n".join(pieces))

    def render(self, style: str, width: int = WIDTH) -> str:
        """The document as `markdown`, `latex`, or `text` of this width."""
        style = one_of(style, FORMATS, "format")
        if style == "text":
            return as_text(self.blocks(width), width) + "\n"
        return self.markdown() if style == "markdown" else self.latex()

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

    def _repr_html_(self) -> None:  # type: ignore[override]
        """Nothing, or notebooks would prefer it to the Markdown, whose formulas they typeset."""

    def _converted(self, prose: _Style, formula: _Style) -> list[Part]:
        """The parts, with all their text passed through `_typeset`."""
        parts: list[Part] = []
        for part in self.parts:
            if isinstance(part, Heading):
                parts.append(Heading(_typeset(part.text, prose, formula), part.level))
            elif isinstance(part, Lines):
                parts.append(Lines([_typeset(line, prose, formula) for line in part.lines]))
            elif isinstance(part, Table):
                parts.append(_typeset_table(part, prose, formula))
            else:
                parts.append(_typeset(part, prose, formula))
        return parts


def _typeset(text: str, prose: _Style, formula: _Style) -> str:
    """`text` with `formula` applied between the fences, and `prose` outside them."""
    pieces = enumerate(text.split(_FENCE))
    return "".join((formula if k % 2 else prose)(piece) for k, piece in pieces)


def _typeset_table(table: Table, prose: _Style, formula: _Style) -> Table:
    headers, *rows = (
        [_typeset(cell, prose, formula) for cell in cells] for cells in (table.headers, *table.rows)
    )
    return Table(headers, rows, table.align)


_TEX_SYMBOLS = str.maketrans({
    "[": "_{", "]": "}", "α": r"\alpha ", "ε": r"\varepsilon ", "λ": r"\lambda ", "π": r"\pi ",
    "Σ": r"\sum", "·": r"\cdot ", "≤": r"\le ", "≥": r"\ge ",
})  # fmt: skip
_TEX_ESCAPES = (
    {special: f"\\{special}" for special in "#$%&_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "`": r"\textasciigrave{}",
    }
    # Braces stop ligatures such as << and --, and keep \item and \\ from reading an option.
    | {special: f"{{{special}}}" for special in "[*<>"}
)
_TEX_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
_TEX_ESCAPES |= {
    letter: f"$\\{name}$"
    for letter, name in zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", _TEX_GREEK.split(), strict=True)
}


def _tex_formula(formula: str) -> str:
    formula = re.sub(r"(\d+)/(\d+)", r"\\frac{\1}{\2}", formula)
    formula = re.sub(r"\b(min|max)\b", r"\\\1", formula).translate(_TEX_SYMBOLS)
    # Markdown takes no formula that ends in a space.
    return f"${re.sub(' +', ' ', formula).strip()}$"


def _tex_prose(text: str) -> str:
    def character(found: str) -> str:
        if found in _TEX_ESCAPES:
            return _TEX_ESCAPES[found]
        # pdflatex stops at a character that its fonts lack. They have these two code pages.
        known = found.encode("cp1252", "ignore") or found.encode("cp1250", "ignore")
        return found if known else f"{{[}}U+{ord(found):04X}]"

    escaped = "".join(map(character, unicodedata.normalize("NFC", text)))
    return re.sub(r"([-,'])(?=\1)", r"\1{}", escaped)


def _tex_table(table: Table) -> str:
    def line(cells: Sequence[str]) -> str:
        return " & ".join(cells) + " \\\\\n"

    return (
        f"\\fitted{{\\begin{{tabular}}{{{table.align}}}\n\\toprule\n{line(table.headers)}\\midrule\n"
        f"{''.join(map(line, table.rows))}\\bottomrule\n\\end{{tabular}}}}"
    )


def _filled(text: str, width: int, first: str = "", later: str = "") -> str:
    """`text` wrapped, with these indents for its first and its later lines."""

    def unbroken(formula: str) -> str:
        return formula.replace(" ", _FENCE) if len(formula) <= 0.7 * width else formula

    text = _typeset(text, str, unbroken)
    wrapper = textwrap.TextWrapper(
        width, first, later, break_long_words=False, break_on_hyphens=False
    )
    return "\n".join(map(wrapper.fill, text.split("\n"))).replace(_FENCE, " ")


def _markdown_prose(text: str) -> str:
    text = re.sub(r"[\\`*_\[\]|$~#]", r"\\\g<0>", text)
    return text.replace("&", "&amp;").replace("<", "&lt;")
