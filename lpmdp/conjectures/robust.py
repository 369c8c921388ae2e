"""Conjectures about Wasserstein-robust problems, as a `SearchProblem`."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from math import prod

import numpy as np

from lpmdp.arithmetic.arrays import Array, Numbers, elementwise
from lpmdp.conjectures.checked import CheckedRobustInstance
from lpmdp.conjectures.conjecture import BuiltInClaim, Conjecture, margin, undecided
from lpmdp.conjectures.exact_numbers import Undecided, Undefined
from lpmdp.conjectures.instances.families import Family
from lpmdp.conjectures.instances.grids import Grid
from lpmdp.conjectures.instances.simplifying import complexity, neighbours, rounded
from lpmdp.conjectures.instances.space import SearchSpace
from lpmdp.conjectures.instances.structure import structured
from lpmdp.conjectures.problem import NOISE, SearchProblem
from lpmdp.conjectures.quantities import TIE_RULE, ExactInstance
from lpmdp.conjectures.screen.batch import PARTS, InstanceBatch, fraction_of
from lpmdp.conjectures.screen.estimates import ROUNDING, BatchQuantities
from lpmdp.display import counted
from lpmdp.errors import InputError

#: Of each batch of simpler candidates, this many are offered for judgement.
_OFFERED = 3
#: The transitions of the largest candidate that is judged in some hundredths of a second.
_SMALL = 300
#: Where niches meet: in the discount, in the radius as a share of the diameter, and in L_P.
_NICHE_EDGES = ([0.25, 0.7], [0.1, 0.35, 0.8], [0.1, 0.6, 0.999, 1.2])


@dataclass(eq=False)
class RobustSearch(SearchProblem[InstanceBatch]):
    """A conjecture, on the instances of `space` that meet its hypotheses and the `assumed` ones."""

    conjecture: Conjecture
    assumed: tuple[Conjecture, ...]
    space: SearchSpace
    dropped: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        conjecture, space = self.conjecture, self.space
        self.statement, self.maximizing = conjecture.statement, conjecture.is_quantity
        if space.criterion != "discounted" and isinstance(conjecture, BuiltInClaim):
            raise InputError(
                f"{conjecture.claim.id} is searched under the discounted criterion alone. Write "
                "the claim out, as in 'gap <= bound'."
            )
        if space.structure and "same-actions" in self.dropped:
            raise InputError("a structure needs the same actions everywhere. Leave out --drop.")
        # Only the discounted bound is a series that has to converge.
        needless = () if space.criterion == "discounted" else ("contraction",)
        self.kept = tuple(n for n in conjecture.hypotheses if n not in (*self.dropped, *needless))
        if self.dropped:
            self.statement += f" without {' and '.join(self.dropped)}"
        # A power of 2, such that a batch of the largest shape has about 2^17 transitions.
        entries = space.states[1] ** 2 * space.actions[1]
        self.batch_size = min(2048, max(2 ** (17 - entries.bit_length()), 64))
        if not all(each.is_vectorised for each in (conjecture, *self.assumed)):
            self.batch_size = min(self.batch_size, 1024)
            self.default_batches, self.closest_judgements = 50, 0
        else:
            self.default_batches = 250  # Two laps of the default space.

    @cached_property
    def family(self) -> Family:
        """The instances."""
        return Family(self.space, self.kept, "lipschitz-start" in self.conjecture.hypotheses)

    @cached_property
    def shapes(self) -> Sequence[int]:  # type: ignore[override]
        """See `SearchProblem.shapes`."""
        family = self.family
        return [sum(map(prod, family.layout(shape).values())) for shape in family.shapes]

    def description(self) -> str:
        """See `SearchProblem.description`."""
        hypotheses = [*self.kept, *(each.statement for each in self.assumed)]
        lines = [f"Hypotheses: {', '.join(hypotheses) or 'none'}.", f"Space: {self.space}."]
        lines += self._tie_rule()
        if any(each.may_be_undefined for each in (self.conjecture, *self.assumed)):
            lines.append("An instance on which an expression is undefined does not count.")
        return "\n".join(lines)

    def _tie_rule(self) -> list[str]:
        is_needed = any(each.may_use_policy for each in (self.conjecture, *self.assumed))
        return [TIE_RULE] if is_needed and self.space.actions[1] > 1 else []

    def fingerprint(self) -> str:
        """See `SearchProblem.fingerprint`."""
        parts: list[object] = [each.fingerprint() for each in (self.conjecture, *self.assumed)]
        if near := self.family.near:
            parts += [near.distances.tolist(), *(getattr(near.itself, p).tolist() for p in PARTS)]
        return repr(parts)

    def without(self, hypotheses: Sequence[str]) -> "RobustSearch":
        """See `SearchProblem.without`."""
        hypotheses = [name.replace("centered", "centred").replace("_", "-") for name in hypotheses]
        if unknown := [name for name in hypotheses if name not in self.conjecture.hypotheses]:
            raise InputError(
                f"{unknown[0]!r} is not a hypothesis of {self.statement}. It has: "
                f"{', '.join(self.conjecture.hypotheses) or 'none'}."
            )
        if "contraction" in {*hypotheses} & {*self.kept} and self.conjecture.needs_contraction:
            raise InputError(
                f"{self.statement} rests on a series that diverges unless discount * L_P < 1, so "
                "without `contraction` there is nothing to test. Try a claim without `bound`, such "
                "as 'gap <= instance_bound'."
            )
        return replace(self, dropped=tuple(sorted({*self.dropped, *hypotheses})))

    def sample(self, shape: int, count: int, random: np.random.Generator) -> Array:
        """See `SearchProblem.sample`."""
        genes = super().sample(shape, count, random)
        self.family.sharpen(self.family.shapes[shape], genes, random)
        return genes

    def groups(self, shape: int) -> Array:
        """See `SearchProblem.groups`."""
        return self.family.groups(self.family.shapes[shape])

    def screen(self, shape: int, genes: Array) -> tuple[Array, Array]:
        """See `SearchProblem.screen`. Niches are ranges of the discount, the radius and L_P."""
        quantities = BatchQuantities(self._instances(shape, genes))
        scores = self._scores(quantities, demote_ties=not self.maximizing)
        with np.errstate(all="ignore"):
            features = quantities.discount, quantities.radius / quantities.diameter, quantities.L_P
        places = [*map(np.searchsorted, _NICHE_EDGES, features)]
        return scores, np.ravel_multi_index(places, [len(edges) + 1 for edges in _NICHE_EDGES])

    def coverage(self, shapes: int) -> str:
        """See `SearchProblem.coverage`."""
        every = self.family.shapes
        if shapes == len(every):
            return "Covered: every size, order and place of the true kernel in the space."
        return (
            f"Covered: {shapes} of the {len(every)} combinations of size, order and place of the "
            f"true kernel. Raise the budget for the rest, which begin at "
            f"{counted(every[shapes].states, 'state')}."
        )

    def for_conjunct(self, turn: int) -> "RobustSearch":
        """See `SearchProblem.for_conjunct`."""
        problem = copy(self)
        problem.conjecture = self.conjecture.for_conjunct(turn)
        return problem

    def effort(self, candidate: InstanceBatch) -> int:
        """See `SearchProblem.effort`."""
        return max(candidate.centre.size // _SMALL, 1)

    def warm_up(self) -> None:
        """See `SearchProblem.warm_up`."""
        genes = np.full((self.batch_size, self.shapes[0]), 0.5)
        quantities = BatchQuantities(self._instances(0, genes))
        with np.errstate(all="ignore"):
            margin(quantities.gap, quantities.bound)

    def scores(self, batch: InstanceBatch) -> Array:
        """The float score of each instance; NaN outside the space or the hypotheses."""
        return self._scores(BatchQuantities(batch), demote_ties=False)

    @np.errstate(all="ignore")
    def _scores(self, quantities: BatchQuantities, *, demote_ties: bool) -> Array:
        batch = quantities.batch
        scores, inside = np.full(len(batch), np.nan), self.family.contains(batch)
        if inside.any():
            quantities = quantities if inside.all() else BatchQuantities(batch[inside])
            tests = [quantities.meets(name) for name in self.kept]
            tests += [each.screen(quantities) <= ROUNDING for each in self.assumed]
            own = np.where(np.all(tests, axis=0), self.conjecture.screen(quantities), np.nan)
            own = self.conjecture.demote_ties(quantities, own) if demote_ties else own
            if not self.maximizing:
                own = np.where(self._is_trivial(quantities) & (own <= NOISE), -1, own)
            scores[inside] = own
        return np.where(np.isfinite(scores), scores, np.nan)

    def _is_trivial(self, quantities: BatchQuantities) -> Array:
        """Whether the radius is 0 or the rewards are constant, in a space that allows others."""
        space = self.space
        is_flat = (quantities.reward_span == 0) & (space.rewards[0] < space.rewards[1])
        return np.asarray(is_flat | ((quantities.radius == 0) & (space.radius[1] > 0)))

    def roundings(self, shape: int, genes: Array, floor: float) -> Iterator[InstanceBatch]:
        """See `SearchProblem.roundings`. The unrounded one stands for fractions too."""
        candidate = self._instances(shape, genes[None])
        batch = rounded(candidate, self.space, max(self.batch_size // 128, 2))
        batch = self._restructured(batch)
        scores = self.scores(batch)
        yield from (candidate for _, candidate in self._ranked(batch, scores >= floor))
        yield candidate
        yield from (batch[[k]] for k in np.argsort(-scores) if scores[k] < floor)

    def simpler(self, candidate: InstanceBatch, floor: float) -> Iterator[InstanceBatch]:
        """See `SearchProblem.simpler`."""
        [own] = complexity(candidate)
        most = self.batch_size if self.conjecture.is_vectorised else self.batch_size // 4
        for batch in map(self._restructured, neighbours(candidate, self.space, most)):
            ranked = self._ranked(batch, self.scores(batch) >= floor)
            yield from (simpler for size, simpler in islice(ranked, _OFFERED) if size < own)

    def judge(self, candidate: InstanceBatch) -> "CheckedRobustInstance | None":
        """See `SearchProblem.judge`."""
        if not self.family.contains(candidate)[0]:
            return None
        exact, results = self.exactly(candidate), {}
        if not self.family.has_structure(exact.model):
            return None
        try:
            met = [exact.evidence.hypotheses[name].holds for name in self.kept]
            results = {each: each.judge(exact) for each in self.assumed if False not in met}
            met += [result.holds for result in results.values()]
            if False in met:
                return None
            result = self.conjecture.judge(exact)
            if None in met and (self.maximizing or not result.holds):
                raise Undecided
        except Undefined:
            return None
        except (Undecided, ZeroDivisionError) as error:  # The second: by an enclosure of 0.
            result = undecided(error)
        checked = CheckedRobustInstance(exact, result, self.conjecture, self.dropped)
        checked.hypotheses = (*self.kept, *(each.expression for each in self.assumed))
        checked.conventions = self._tie_rule()
        results[self.conjecture] = result
        checked.rounded_in = [each.statement for each in results if results[each].is_rounded]
        return checked

    def exactly(self, candidate: InstanceBatch) -> ExactInstance:
        """The instance in rationals that `candidate` stands for."""
        model = candidate.model(self.space.ranges)
        start = model.sign * elementwise(fraction_of, candidate.start[0])
        starts = (Numbers.read(start, "a start"),) if start.any() else ()
        return ExactInstance(model, candidate.setting, starts)

    def grid(self, denominator: int) -> tuple[Grid, str]:
        """See `SearchProblem.grid`."""
        if "lipschitz-start" in self.dropped:
            raise InputError("a grid does not range over starts. Leave out --exhaustive or --drop.")
        grid = Grid(self.family, denominator)
        return grid, str(grid)

    def _instances(self, shape: int, genes: Array) -> InstanceBatch:
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.family.batch(self.family.shapes[shape], genes)

    def _restructured(self, batch: InstanceBatch) -> InstanceBatch:
        with np.errstate(all="ignore"):  # Rounding may have made two states one.
            return structured(batch, self.space.structure)

    def _ranked(
        self, batch: InstanceBatch, good: Array
    ) -> Iterator[tuple[tuple[float, ...], InstanceBatch]]:
        """The `good` candidates from the simplest on, one for each complexity."""
        places = np.flatnonzero(good)
        sizes = dict(zip(complexity(batch[places]), places, strict=True)) if len(places) else {}
        return ((size, batch[[sizes[size]]]) for size in sorted(sizes))
