"""Instances that are so small that the screen is the exact judgement itself.

A gene is rounded to one of a few levels at once, so a draft is a shape and a level for each gene.
"""

import shlex
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from lpmdp.arithmetic.arrays import Array
from lpmdp.arithmetic.intervals import Interval
from lpmdp.arithmetic.rationals import mpq
from lpmdp.conjectures.subject import Case, Subject
from lpmdp.delegation.claims.statements import CLAIMS
from lpmdp.delegation.verification import Judgement, Report
from lpmdp.display import Block, Table
from lpmdp.errors import one_of
from lpmdp.files import write_text
from lpmdp.formats.documents.schema import FORMAT
from lpmdp.formats.documents.writing import inline
from lpmdp.theory.verdicts import Verdict

Option = TypeVar("Option")

#: A gene has the levels 0 to `TOP`, of which 0 is the simplest.
TOP = 4


class Draft(NamedTuple):
    """The index of a shape, and a level for each of its genes."""

    shape: int
    levels: tuple[int, ...]


class Genome:
    """Reads levels one at a time, as choices and as laws."""

    def __init__(self, levels: Iterable[int]) -> None:
        self._levels = iter(levels)

    def pick(self, options: Sequence[Option]) -> Option:
        """One of up to `TOP` + 1 options."""
        return options[next(self._levels) * len(options) // (TOP + 1)]

    def law(self, size: int, weights: Sequence[int], fallback: int = 0) -> list[Fraction]:
        """A distribution on `size` points; the point mass on `fallback` if all weights are 0."""
        picked = [self.pick(weights) for _ in range(size)]
        picked[fallback] += not any(picked)
        return [Fraction(weight, sum(picked)) for weight in picked]


class Presentation(NamedTuple):
    """An instance as the reader sees it, and as a file holds it."""

    preamble: list[Block]
    table: Table
    document: dict[str, Any]
    #: The options with which `lpmdp delegate` checks the file again.
    options: list[str]


@dataclass(frozen=True, eq=False, repr=False)
class DelegationCase(Case):
    """An instance with its verdict."""

    refutes: bool | None
    score: Interval
    report: Report
    instance: Presentation

    def blocks(self) -> list[Block]:
        """The instance, then the verdict."""
        return [*self.instance.preamble, self.instance.table, *self.report.blocks()]

    def data(self) -> dict[str, Any]:
        """See `Case.data`."""
        (finding,) = self.report.claims
        sides = [sides._asdict() for sides in self.report.sides(finding.id)]
        return self.instance.document | {"verdict": finding.verdict, "sides": sides}

    def save(self, path: Path) -> str:
        """See `Case.save`."""
        document = {"format": FORMAT} | self.instance.document
        is_json = one_of(path.suffix, (".toml", ".json"), "ending of the file's name") == ".json"
        write_text(path, inline(document) + "\n" if is_json else _toml(document))
        replay = shlex.join(["lpmdp", "delegate", str(path), *self.instance.options])
        return f"Wrote {path}. To check it: {replay}"


@dataclass(frozen=True)
class LevelledSubject(Subject[Draft]):
    """One of the claims of `delegate`, on instances whose genes are levels."""

    claim: str
    batch = 16

    @property
    def statement(self) -> str:  # type: ignore[override]
        """See `Subject.statement`."""
        return f"{self.claim} ({CLAIMS[self.claim].statement})"

    @abstractmethod
    def judgement(self, draft: Draft) -> Judgement:
        """The exact verdict, without the tables that only a report needs."""

    @abstractmethod
    def present(self, draft: Draft) -> Presentation:
        """The instance, for a report and for a file."""

    def screen(self, shape: int, genes: Array) -> Array:
        """See `Subject.screen`."""
        scores = (_score(self.judgement(_draft(shape, row))) for row in genes)
        return np.array([np.nan if score is None else float(score) for score in scores])

    def roundings(self, shape: int, genes: Array, floor: float) -> Iterable[Draft]:
        """See `Subject.roundings`."""
        return [_draft(shape, genes)]

    def judge(self, draft: Draft) -> Case | None:
        """See `Subject.judge`."""
        judgement = self.judgement(draft)
        score = _score(judgement)
        if score is None:
            return None
        refutes = {Verdict.VIOLATED: True, Verdict.HOLDS: False}.get(judgement.finding.verdict)
        report = Report([], {self.claim: judgement})
        return DelegationCase(refutes, Interval.around(score), report, self.present(draft))

    def simpler(self, draft: Draft, floor: float) -> Iterator[Draft]:
        """See `Subject.simpler`."""
        shape, levels = draft
        for gene, level in enumerate(levels):
            for lower in range(level):
                candidate = Draft(shape, (*levels[:gene], lower, *levels[gene + 1 :]))
                score = _score(self.judgement(candidate))
                if score is not None and score >= floor:
                    yield candidate


def _draft(shape: int, genes: Array) -> Draft:
    return Draft(shape, tuple(np.rint(genes * TOP).astype(int).tolist()))


def _score(judgement: Judgement) -> Any:
    """The proved excess of a left side over its right, relative to their size; None if moot."""
    if not judgement.comparisons:
        return None
    ends = [(c.left.low, c.right.high) for c in judgement.comparisons]
    return max(mpq(a - b) / (abs(a) + abs(b)) if a or b else mpq(-1) for a, b in ends)


def _toml(table: dict[str, Any], path: str = "") -> str:
    """Keys, and below them the [[hypotheses]] and their [[hypotheses.choices]]."""
    nested = [key for key in ("hypotheses", "choices") if key in table]
    text = "".join(f"{k} = {inline(v, ' = ')}\n" for k, v in table.items() if k not in nested)
    for key in nested:
        text += "".join(f"\n[[{path}{key}]]\n{_toml(part, f'{key}.')}" for part in table[key])
    return text
