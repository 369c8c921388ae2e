"""Conjectures about Wasserstein-robust problems, as a `Subject`."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from math import prod

import numpy as np

from lpmdp.arithmetic.arrays import Array
from lpmdp.conjectures.claims.goal import Goal, margin, undecided
from lpmdp.conjectures.exact.instance import Exact
from lpmdp.conjectures.exact.quantities import Undecided, Undefined
from lpmdp.conjectures.instances.drafts import PARTS, Drafts
from lpmdp.conjectures.instances.families import Family
from lpmdp.conjectures.instances.grids import Grid
from lpmdp.conjectures.instances.simplifying import complexity, neighbours, rounded
from lpmdp.conjectures.instances.space import SearchSpace
from lpmdp.conjectures.robust_case import RobustCase
from lpmdp.conjectures.screen.measures import ROUNDING, Measures
from lpmdp.conjectures.subject import Subject
from lpmdp.errors import InputError

#: Of each batch of simpler drafts, this many are offered for judgement.
_OFFERED = 3
#: The transitions of the largest draft that is judged in some hundredths of a second.
_SMALL = 300


@dataclass(eq=False)
class RobustSubject(Subject[Drafts]):
    """A goal, on the instances of `space` that meet its hypotheses and the `assumed` ones."""

    goal: Goal
    assumed: tuple[Goal, ...]
    space: SearchSpace
    dropped: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        goal, space = self.goal, self.space
        self.statement, self.maximizing = goal.statement, goal.is_quantity
        self.kept = tuple(name for name in goal.hypotheses if name not in self.dropped)
        if self.dropped:
            self.statement += f" without {' and '.join(self.dropped)}"
        # A power of 2, such that a batch of the largest shape has about 2^17 transitions.
        entries = space.states[1] ** 2 * space.actions[1]
        self.batch = min(2048, max(2 ** (17 - entries.bit_length()), 64))
        if not all(each.is_vectorised for each in (goal, *self.assumed)):
            self.batch = min(self.batch, 512)

    @cached_property
    def family(self) -> Family:
        """The instances."""
        return Family(self.space, self.kept, "lipschitz-start" in self.goal.hypotheses)

    @cached_property
    def shapes(self) -> Sequence[int]:  # type: ignore[override]
        """See `Subject.shapes`."""
        family = self.family
        return [sum(map(prod, family.layout(shape).values())) for shape in family.shapes]

    def description(self) -> str:
        """See `Subject.description`."""
        hypotheses = [*self.kept, *(each.statement for each in self.assumed)]
        lines = [f"Hypotheses: {', '.join(hypotheses) or 'none'}.", f"Space: {self.space}."]
        if any(each.may_be_undefined for each in (self.goal, *self.assumed)):
            lines.append("An instance on which an expression is undefined does not count.")
        return "\n".join(lines)

    def fingerprint(self) -> str:
        """See `Subject.fingerprint`."""
        parts: list[object] = [each.fingerprint() for each in (self.goal, *self.assumed)]
        if near := self.family.near:
            parts += [near.distances.tolist(), *(getattr(near.itself, p).tolist() for p in PARTS)]
        return repr(parts)

    def without(self, hypotheses: Sequence[str]) -> "RobustSubject":
        """See `Subject.without`."""
        hypotheses = [name.replace("centered", "centred").replace("_", "-") for name in hypotheses]
        if unknown := [name for name in hypotheses if name not in self.goal.hypotheses]:
            raise InputError(
                f"{unknown[0]!r} is not a hypothesis of {self.statement}. It has: "
                f"{', '.join(self.goal.hypotheses) or 'none'}."
            )
        if "contraction" in hypotheses and self.goal.needs_contraction:
            raise InputError(
                f"{self.statement} rests on a series that diverges unless discount * L_P < 1, so "
                "without `contraction` there is nothing to test. Try a claim without `bound`, such "
                "as 'gap <= instance_bound'."
            )
        return replace(self, dropped=tuple(sorted({*self.dropped, *hypotheses})))

    def screen(self, shape: int, genes: Array) -> Array:
        """See `Subject.screen`."""
        return self.scores(self._drafts(shape, genes), steady=not self.maximizing)

    def aimed(self, turn: int) -> "RobustSubject":
        """See `Subject.aimed`."""
        subject = copy(self)
        subject.goal = self.goal.aimed(turn)
        return subject

    def effort(self, draft: Drafts) -> int:
        """See `Subject.effort`."""
        return max(draft.centre.size // _SMALL, 1)

    def warm_up(self) -> None:
        """See `Subject.warm_up`."""
        measures = Measures(self._drafts(0, np.full((self.batch, self.shapes[0]), 0.5)))
        with np.errstate(all="ignore"):
            margin(measures.gap, measures.bound)

    def scores(self, drafts: Drafts, *, steady: bool = False) -> Array:
        """The float score of each draft; NaN outside the space or the hypotheses."""
        scores, inside = np.full(len(drafts), np.nan), self.family.contains(drafts)
        if inside.any():
            measures = Measures(drafts if inside.all() else drafts[inside])
            with np.errstate(all="ignore"):
                tests = [measures.meets(name) for name in self.kept]
                tests += [each.screen(measures) <= ROUNDING for each in self.assumed]
                own = np.where(np.all(tests, axis=0), self.goal.screen(measures), np.nan)
                scores[inside] = self.goal.steadied(measures, own) if steady else own
        return np.where(np.isfinite(scores), scores, np.nan)

    def roundings(self, shape: int, genes: Array, floor: float) -> Iterator[Drafts]:
        """See `Subject.roundings`. The draft as it is comes last: it too stands for fractions."""
        draft = self._drafts(shape, genes[None])
        drafts = rounded(draft, self.space, max(self.batch // 128, 2))
        scores = self.scores(drafts)
        yield from (draft for _, draft in self._ranked(drafts, scores >= floor))
        yield draft
        yield from (drafts[[k]] for k in np.argsort(-scores) if scores[k] < floor)

    def simpler(self, draft: Drafts, floor: float) -> Iterator[Drafts]:
        """See `Subject.simpler`."""
        [own] = complexity(draft)
        for drafts in neighbours(draft, self.space, self.batch):
            ranked = self._ranked(drafts, self.scores(drafts) >= floor)
            yield from (simpler for size, simpler in islice(ranked, _OFFERED) if size < own)

    def judge(self, draft: Drafts) -> RobustCase | None:
        """See `Subject.judge`."""
        if not self.family.contains(draft)[0]:
            return None
        exact = Exact(draft, self.space)
        try:
            met = [exact.evidence.hypotheses[name].holds for name in self.kept]
            met += [each.rule(exact).holds for each in self.assumed if False not in met]
            if False in met:
                return None
            ruling = self.goal.rule(exact)
            if None in met and (self.maximizing or not ruling.holds):
                raise Undecided
        except Undefined:
            return None
        except (Undecided, ZeroDivisionError) as error:  # The second: by an enclosure of 0.
            ruling = undecided(error)
        return RobustCase(exact, ruling, self.goal, self.dropped)

    def grid(self, denominator: int) -> tuple[Grid, str]:
        """See `Subject.grid`."""
        if "lipschitz-start" in self.dropped:
            raise InputError("a grid does not range over starts. Leave out --exhaustive or --drop.")
        grid = Grid(self.family, denominator)
        return grid, str(grid)

    def _drafts(self, shape: int, genes: Array) -> Drafts:
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.family.drafts(self.family.shapes[shape], genes)

    def _ranked(self, drafts: Drafts, good: Array) -> Iterator[tuple[tuple[float, ...], Drafts]]:
        """The `good` drafts from the simplest on, one for each complexity."""
        places = np.flatnonzero(good)
        sizes = dict(zip(complexity(drafts[places]), places, strict=True)) if len(places) else {}
        return ((size, drafts[[sizes[size]]]) for size in sorted(sizes))
