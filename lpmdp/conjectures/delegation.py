"""Searching for counterexamples to the claims about delegative reinforcement learning.

Their instances are so small that the screen is the exact judgement itself. Each gene is rounded to
one of a few levels, so a candidate is a shape and a level for each gene.
"""

import shlex
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from lpmdp.arithmetic.arrays import Array
from lpmdp.arithmetic.intervals import Interval
from lpmdp.arithmetic.rationals import format_exact, mpq
from lpmdp.conjectures.problem import CheckedInstance, SearchProblem
from lpmdp.delegation import Hypothesis, Problem
from lpmdp.delegation.claims import CLAIMS, proposition_c2
from lpmdp.delegation.claims.evidence import Evidence
from lpmdp.delegation.evaluation import Evaluation
from lpmdp.delegation.verification import Report, judge
from lpmdp.delegation.worlds import World
from lpmdp.display import Block, Table, json_ready
from lpmdp.errors import InputError, one_of
from lpmdp.files import write_text
from lpmdp.formats.documents.schema import FORMAT
from lpmdp.formats.documents.writing import inline, to_document, toml_text
from lpmdp.model.kernel import Kernel
from lpmdp.model.mdp import MDP
from lpmdp.theory.verdicts import Finding, Verdict

Option = TypeVar("Option")

#: A gene has the levels 0 to `TOP`, of which 0 is the simplest.
TOP = 4


class Levels(NamedTuple):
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
class CheckedDelegation(CheckedInstance):
    """An instance with its verdict."""

    refutes: bool | None
    score: Interval
    report: Report
    instance: Presentation

    def blocks(self) -> list[Block]:
        """The instance, then the verdict."""
        return [*self.instance.preamble, self.instance.table, *self.report.blocks()]

    def to_dict(self) -> dict[str, Any]:
        """See `CheckedResult.to_dict`."""
        (finding,) = self.report.claims
        sides = [sides._asdict() for sides in self.report.sides(finding.id)]
        return json_ready(self.instance.document | {"verdict": finding.verdict, "sides": sides})

    def save(self, path: Path) -> str:
        """See `CheckedInstance.save`."""
        document = {"format": FORMAT} | self.instance.document
        is_json = one_of(path.suffix, (".toml", ".json"), "ending of the file's name") == ".json"
        write_text(path, inline(document) + "\n" if is_json else toml_text(document))
        replay = shlex.join(["lpmdp", "delegate", str(path), *self.instance.options])
        return f"Wrote {path}. To check it: {replay}"


@dataclass(frozen=True)
class LevelledSearch(SearchProblem[Levels]):
    """One of the claims of `delegate`, on instances whose genes are levels."""

    claim: str
    dropped: tuple[str, ...] = field(default=(), kw_only=True)
    batch_size = 16

    @property
    def statement(self) -> str:  # type: ignore[override]
        """See `SearchProblem.statement`."""
        return f"{self.claim} ({CLAIMS[self.claim].statement})"

    @abstractmethod
    def judgement(self, point: Levels) -> Finding:
        """The exact verdict, without the tables that only a report needs."""

    @abstractmethod
    def present(self, point: Levels) -> Presentation:
        """The instance, for a report and for a file."""

    def without(self, hypotheses: Sequence[str]) -> "LevelledSearch":
        """See `SearchProblem.without`."""
        own = CLAIMS[self.claim].hypotheses
        if not own:
            raise InputError(f"{self.claim} has no hypothesis to drop. Leave out --drop.")
        return replace(self, dropped=tuple(one_of(name, own, "hypothesis") for name in hypotheses))

    def screen(self, shape: int, genes: Array) -> tuple[Array, Array]:
        """See `SearchProblem.screen`. The niches are arbitrary, and only keep some variety."""
        scores = [_score(self.judgement(_levels(shape, row))) for row in genes]
        return np.array(scores, float), np.arange(len(genes)) % 16

    def roundings(self, shape: int, genes: Array, floor: float) -> Iterable[Levels]:
        """See `SearchProblem.roundings`."""
        return [_levels(shape, genes)]

    def judge(self, point: Levels) -> CheckedInstance | None:
        """See `SearchProblem.judge`."""
        judgement = self.judgement(point)
        score = _score(judgement)
        if score is None:
            return None
        refutes = {Verdict.VIOLATED: True, Verdict.HOLDS: False}.get(judgement.verdict)
        report = Report([], {self.claim: judgement})
        return CheckedDelegation(refutes, Interval.around(score), report, self.present(point))

    def simpler(self, point: Levels, floor: float) -> Iterator[Levels]:
        """See `SearchProblem.simpler`."""
        shape, levels = point
        for gene, level in enumerate(levels):
            for lower in range(level):
                candidate = Levels(shape, (*levels[:gene], lower, *levels[gene + 1 :]))
                score = _score(self.judgement(candidate))
                if score is not None and score >= floor:
                    yield candidate


def _levels(shape: int, genes: Array) -> Levels:
    return Levels(shape, tuple(np.rint(genes * TOP).astype(int).tolist()))


def _score(judgement: Finding) -> Any:
    """The proved excess of a left side over its right, relative to their size; None if moot."""
    if not judgement.comparisons:
        return None
    ends = [(c.left.low, c.right.high) for c in judgement.comparisons]
    return max(mpq(a - b) / (abs(a) + abs(b)) if a or b else mpq(-1) for a, b in ends)


#: The beliefs that are followed in one instance of Proposition C.1.
ROUTINE_STATES = 60
#: The regions of the catastrophe theorem from best to worst, and the values of its δ.
SAFE, DANGEROUS, CORRUPT = range(3)
SLIPS = ("1/2", "1/4", "1/10")


class ProblemSpace(NamedTuple):
    """A space of problems with two actions. Laws are `weights`, divided by their sum."""

    #: The numbers of (hypotheses, states) of each shape.
    sizes: tuple[tuple[int, int], ...]
    weights: tuple[int, ...]
    discounts: tuple[str, ...]
    periods: tuple[int, ...]
    etas: tuple[str, ...]
    #: Whether every advisor is made to play its reference action, if need be by a fair coin.
    follows: bool = False


@dataclass(frozen=True)
class AdvisorSearch(LevelledSearch):
    """A claim about hypotheses and advisors."""

    family: ProblemSpace

    @property
    def shapes(self) -> list[int]:  # type: ignore[override]
        """See `SearchProblem.shapes`."""
        return [6 + s + n * s * (2 * s + 3) for n, s in self.family.sizes]

    def description(self) -> str:
        """See `SearchProblem.description`."""
        family = self.family
        needed = [name for name in CLAIMS[self.claim].hypotheses if name not in self.dropped]
        sizes = ", ".join(f"{n} × {s}" for n, s in family.sizes)
        return (
            f"Assuming: {', '.join(needed) or 'nothing'}. Space: hypotheses × states {sizes}; 2 "
            f"actions; laws with whole weights up to {max(family.weights)}; discount "
            f"{_either(family.discounts)}; period {_either(family.periods)}; eta "
            f"{_either(family.etas)}."
        )

    def problem(self, point: Levels) -> Problem:
        """The instance."""
        genome, family = Genome(point.levels), self.family
        count, size = family.sizes[point.shape]
        options = family.discounts, family.periods, family.etas, ("1/4", "1/10", "3/10")
        discount, period, eta, epsilon = (genome.pick(list(choices)) for choices in options)
        rewards = [[genome.pick((0, Fraction(1, 2), 1))] * 2 for _ in range(size)]

        # Hypotheses that are hard to tell apart are the interesting ones, but seldom drawn.
        one_kernel, one_advisor = genome.pick((True, False)), genome.pick((True, False))
        hypotheses: list[Hypothesis] = []
        for k in range(count):
            laws = [[genome.law(size, family.weights, s) for _ in range(2)] for s in range(size)]
            model = hypotheses[0].model if k and one_kernel else MDP(laws, rewards, discount)
            policy = [genome.pick((0, 1)) for _ in range(size)]
            advisor = [genome.law(2, family.weights, action) for action in policy]
            if family.follows:
                half = [Fraction(1, 2)] * 2
                advisor = [
                    law if law[action] and not one_advisor else half
                    for action, law in zip(policy, advisor, strict=True)
                ]
            hypotheses.append(Hypothesis(model, advisor, policy))
        return Problem(hypotheses, epsilon=epsilon, eta=eta, period=period, name="instance")

    def judgement(self, point: Levels) -> Finding:
        """See `LevelledSearch.judgement`."""
        evidence = Evidence(Evaluation(self.problem(point), exact=True), ROUTINE_STATES)
        return judge(CLAIMS[self.claim], evidence, self.dropped)

    def present(self, point: Levels) -> Presentation:
        """See `LevelledSearch.present`."""
        problem = self.problem(point)
        document = {
            **{name: getattr(problem, name) for name in ("discount", "epsilon", "eta", "period")},
            "states": list(problem.choices.states),
            "actions": list(problem.choices.actions),
            "hypotheses": list(map(_saved, problem.hypotheses, problem.worlds)),
        }
        drops = [word for name in self.dropped for word in ("--drop", name)]
        options = ["--claims", "--exact", *drops]
        return Presentation(problem.blocks(), _table(problem), document, options)


@dataclass(frozen=True)
class CatastropheSearch(AdvisorSearch):
    """What the conditions of the catastrophe theorem imply, for one hypothesis.

    Few random instances meet `near-model` or `no-worsening`, so each is built in unless dropped.
    """

    @property
    def shapes(self) -> list[int]:  # type: ignore[override]
        """See `SearchProblem.shapes`."""
        return [2 + s * (2 * s + 4) for _, s in self.family.sizes]

    def description(self) -> str:
        """See `SearchProblem.description`."""
        return (
            f"{super().description()} Each state is safe, dangerous or corrupt; the world slips "
            f"with probability {_either(SLIPS)}; the advisor tosses a coin."
        )

    def problem(self, point: Levels) -> Problem:
        """The instance. Its last state is safe."""
        genome, family = Genome(point.levels), self.family
        states = range(family.sizes[point.shape][1])
        discount, slip = genome.pick(family.discounts), Fraction(genome.pick(SLIPS))
        region = [genome.pick((SAFE, DANGEROUS, CORRUPT)) for _ in states[:-1]] + [SAFE]
        rewards = [[genome.pick((0, Fraction(1, 2), 1))] * 2 for _ in states]
        believed, real = (np.zeros((len(states), 2, len(states)), dtype=object) for _ in range(2))
        for s, action in np.ndindex(len(states), 2):
            onward = [y for y in states if region[y] <= region[s] or "no-worsening" in self.dropped]
            believed[s, action, onward] = genome.law(len(onward), family.weights, -1)
            risk = slip if region[s] == DANGEROUS or "near-model" in self.dropped else 0
            real[s, action] = (1 - risk) * believed[s, action]
            real[s, action, genome.pick(states)] += risk
        model, world = (MDP(laws.tolist(), rewards, discount) for laws in (believed, real))
        hypothesis = Hypothesis(
            model.replace(true_kernel=world.kernel),
            [[Fraction(1, 2)] * 2] * len(states),
            dangerous=[s for s in states if region[s] == DANGEROUS],
            corrupt=[s for s in states if region[s] == CORRUPT],
        )
        period, eta = family.periods[0], family.etas[0]
        return Problem([hypothesis], epsilon="1/4", eta=eta, period=period, name="instance")


def _table(problem: Problem) -> Table:
    """A line for each hypothesis, state and action."""
    choices, has_slips = problem.choices, any(w.model.true_kernel for w in problem.worlds)

    def law(kernel: Kernel, row: int) -> str:
        chances, entries = kernel.probabilities(True), range(*kernel.start[row : row + 2])
        return ", ".join(f"{kernel.successor[i]}: {format_exact(chances[i])}" for i in entries)

    rows = [
        [
            world.name,
            f"{s}{' (dangerous)' if world.is_dangerous[s] else ''}"
            f"{' (corrupt)' if world.is_corrupt[s] else ''}",
            format_exact(world.reward[row]),
            f"{choices.action[row]}{' (policy)' if world.policy[row] else ''}",
            format_exact(world.advice[row]),
            law(world.model.kernel, row),
            *([law(world.kernel, row)] if has_slips else []),
        ]
        for world in problem.worlds
        for row, s in enumerate(choices.state)
    ]
    headers = ["hypothesis", "state", "reward", "action", "advisor", "next state", "in the world"]
    return Table(headers[: len(rows[0])], rows, "llrlrll"[: len(rows[0])])


def _saved(hypothesis: Hypothesis, world: World) -> dict[str, Any]:
    """A hypothesis as a file holds it."""
    regions = {key: getattr(hypothesis, key) for key in ("dangerous", "corrupt")}
    return {
        "policy": world.model.choices.action[world.policy_rows].tolist(),
        "advisor": hypothesis.advisor,
        **{key: states for key, states in regions.items() if states},
        "choices": to_document(hypothesis.model)[0]["choices"],
    }


def _either(options: Sequence[object]) -> str:
    return " or ".join(filter(None, [", ".join(map(str, options[:-1])), str(options[-1])]))


@dataclass(frozen=True)
class InformationSearch(LevelledSearch):
    """Proposition C.2. U is a coin, since any other U with the same means says at least as much."""

    shapes = (2 + 2**2, 3 + 3**2, 4 + 4**2)
    batch_size = 64

    def description(self) -> str:
        """See `SearchProblem.description`."""
        return (
            f"Space: 2 to 4 hypotheses; priors with whole weights from 1 to {TOP + 1}; U is 0 or "
            f"1, with probabilities in steps of 1/{TOP}."
        )

    def table(self, point: Levels) -> tuple[list[Fraction], list[list[dict[str, Fraction]]]]:
        """The arguments of `verify_information`."""
        genome, count = Genome(point.levels), point.shape + 2
        prior = genome.law(count, range(1, TOP + 2))
        chances = [Fraction(level, TOP) for level in range(TOP + 1)]
        means = [[genome.pick(chances) for _ in prior] for _ in prior]
        return prior, [[{"0": 1 - mean, "1": mean} for mean in line] for line in means]

    def judgement(self, point: Levels) -> Finding:
        """See `LevelledSearch.judgement`."""
        experiment = proposition_c2.Experiment.read(*self.table(point))
        return judge(proposition_c2.CLAIMS[self.claim], experiment)

    def present(self, point: Levels) -> Presentation:
        """See `LevelledSearch.present`."""
        prior, outcome = self.table(point)
        headers = ["K", "prior", *(f"Pr(U = 1) if J = {j}" for j in range(len(prior)))]
        rows = [
            [str(k), format_exact(prior[k]), *(format_exact(law["1"]) for law in line)]
            for k, line in enumerate(outcome)
        ]
        table = Table(headers, rows, "l" + "r" * (len(prior) + 1))
        return Presentation([], table, {"prior": prior, "outcome": outcome}, ["--claims"])


_POLICIES = ProblemSpace(
    ((1, 2), (1, 3), (1, 4)), (0, 0, 0, 1, 2), ("1/2", "0.9", "0.99"), (1, 2, 5, 10, 20), ("1/2",)
)
_ROUTINE = ProblemSpace(
    ((2, 1), (3, 1), (2, 2), (3, 2)), (0, 1, 2, 4), ("1/2",), (1,), ("1/4", "1/5", "1/10")
)
# A discount at which the bound is below 1, with likelihood ratios that keep the beliefs finite.
_LEARNING = ProblemSpace(((2, 2),), (0, 1), ("0.9999999",), (20,), ("1/20",), follows=True)
_SLIPPING = ProblemSpace(((1, 2), (1, 3), (1, 4)), (0, 0, 1, 2), ("1/2", "0.9"), (1,), ("1/2",))

#: Every claim, by id.
SEARCHES: dict[str, SearchProblem[Levels]] = {
    **{name: AdvisorSearch(name, _POLICIES) for name in CLAIMS if "-b." in name},
    **{name: AdvisorSearch(name, _ROUTINE) for name in CLAIMS if "-c.1" in name},
    **{name: InformationSearch(name) for name in proposition_c2.CLAIMS},
    **{name: AdvisorSearch(name, _LEARNING) for name in CLAIMS if name.startswith("lemma")},
    "catastrophe-conditions": CatastropheSearch("catastrophe-conditions", _SLIPPING),
}
