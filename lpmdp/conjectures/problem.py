"""What the search needs to know about a conjecture and its kind of instance.

The search first sees an instance as *genes*: a point of the unit cube, which it samples and
improves by `evolution` on a float score. Floats only suggest. A promising point is
rounded to a *candidate* with small fractions, and reported only as a `CheckedInstance`, after a
judgement in exact arithmetic.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np

from lpmdp.arithmetic.arrays import Array
from lpmdp.arithmetic.intervals import Interval
from lpmdp.display import Result, Table
from lpmdp.errors import InputError

Candidate = TypeVar("Candidate")

#: Float scores this close together may differ by rounding alone.
NOISE = 1e-8
#: The roundings of one point that are judged exactly.
JUDGED = 4
#: Bounds are attained where things tie or vanish, which continuous samples never do. So most
#: samples lie on a lattice with one of these numbers of steps.
_LATTICES = np.array([1, 2, 2, 2, 3, 4, 4, 4, 6, 8, 12, 720])


def noise_at(score: Any) -> float:
    """How far rounding may have moved a float score of this size."""
    return NOISE * (1 + abs(float(score)))


def failing_floor(score: Any) -> float:
    """The least score worth judging near a failure. Only if that may be a tie are ties included."""
    return NOISE if score > NOISE else -NOISE


class CheckedInstance(Result):
    """An instance that meets the hypotheses, judged exactly. It prints ready for a paper."""

    #: Whether it refutes the conjecture; None if that is too close to call.
    refutes: bool | None
    #: Encloses what `SearchProblem.screen` estimates.
    score: Interval
    #: The functions in Python that used rounded numbers on it. With any, `refutes` is no proof.
    rounded_in: Sequence[str] = ()

    @abstractmethod
    def save(self, path: Path) -> str:
        """Write it to `path`. Return a few lines that say what was written and how to replay it."""

    def latex(self) -> str:
        """Its tables, for the `booktabs` package."""
        tables = (block for block in self.blocks() if isinstance(block, Table))
        return "\n\n".join(table.render("latex_booktabs") for table in tables)


class SearchProblem(ABC, Generic[Candidate]):
    """A conjecture and the instances to try it on. Both are pickled for workers."""

    #: The conjecture in one line.
    statement: str
    #: The number of genes of each shape of instance, from the smallest shape to the largest.
    shapes: Sequence[int]
    #: How many instances `screen` gets through in some hundredths of a second.
    batch_size = 2048
    #: The batches that a search without a budget tries.
    default_batches = 100
    #: The judgements spent on simplifying the closest instance of a search that finds nothing.
    closest_judgements = 6
    #: Whether the score is a quantity to maximise, and nothing is to be refuted.
    maximizing = False

    @abstractmethod
    def description(self) -> str:
        """The hypotheses and the space, in full. A search resumes only if this is unchanged."""

    @abstractmethod
    def screen(self, shape: int, genes: Array) -> tuple[Array, Array]:
        """For each row of `genes`, a score and a niche: a number that similar instances share.

        The score is NaN where a hypothesis fails, and positive where the conjecture seems false.
        For left ≤ right it is (left − right) / (|left| + |right|), and −1 where both sides vanish.
        """

    @abstractmethod
    def roundings(self, shape: int, genes: Array, floor: float) -> Iterable[Candidate]:
        """Candidates near one row of genes. Only the first few are judged.

        So those that seem to score at least `floor` come first, from the simplest on.
        """

    @abstractmethod
    def judge(self, candidate: Candidate) -> CheckedInstance | None:
        """The exact judgement, or None if a hypothesis fails."""

    @abstractmethod
    def simpler(self, candidate: Candidate, floor: float) -> Iterable[Candidate]:
        """Strictly simpler candidates, the simplest first. Those below `floor` may be left out."""

    @abstractmethod
    def without(self, hypotheses: Sequence[str]) -> "SearchProblem[Candidate]":
        """The same conjecture with these hypotheses dropped."""

    def sample(self, shape: int, count: int, random: np.random.Generator) -> Array:
        """Random rows of genes."""
        steps = random.choice(_LATTICES, (count, 1))
        return np.asarray(
            np.floor(random.random((count, self.shapes[shape])) * (steps + 1)) / steps
        )

    def groups(self, shape: int) -> Array:
        """For each gene, a number that it shares with those that should change with it."""
        return np.arange(self.shapes[shape])

    def coverage(self, shapes: int) -> str:
        """In words, what a search has covered that reached only the first so many shapes."""
        if shapes == len(self.shapes):
            return "Covered: every shape of instance."
        return f"Covered: {shapes} of the {len(self.shapes)} shapes of instance. Raise the budget."

    def for_conjunct(self, turn: int) -> "SearchProblem[Candidate]":
        """The same, but scored on one part if the conjecture has several. They take turns."""
        return self

    def effort(self, candidate: Candidate) -> int:
        """What judging it costs, in judgements of a small candidate."""
        return 1

    def warm_up(self) -> None:
        """Compile the screen, if it needs that."""
        return

    def fingerprint(self) -> str:
        """What else must be unchanged for a search to resume, beyond the words that describe it."""
        return ""

    def grid(self, denominator: int) -> tuple[Sequence[Candidate], str]:
        """Every candidate of a rational grid, made on demand, and the grid in words."""
        raise InputError(f"{self.statement} has no grid. Leave out --exhaustive.")
