"""`verify` and `verify_information`: the verdicts on the claims of Kosoy's essay."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from lpmdp.arithmetic.intervals import Interval
from lpmdp.delegation.claims import CLAIMS, proposition_c2
from lpmdp.delegation.claims.conditions import CONDITIONS
from lpmdp.delegation.claims.evidence import Evidence
from lpmdp.delegation.evaluation import Evaluation
from lpmdp.delegation.problem import Problem
from lpmdp.display import Block, Result, json_ready
from lpmdp.errors import SolverError, one_of
from lpmdp.markov.elimination import TooLargeError
from lpmdp.model.parameters import several
from lpmdp.theory.verdicts import Claim, Finding, Verdict, verdict_table


class Sides(NamedTuple):
    """One assertion `left ≤ right`.

    A side is a Fraction if it is known exactly, else a float; or (low, high), if only bracketed.
    """

    where: str
    left: Any
    right: Any


@dataclass(frozen=True, eq=False, repr=False)
class Report(Result):
    """Verdicts on some claims. `report[id]` is the finding on one."""

    preamble: list[Block]
    findings: dict[str, Finding]

    @property
    def claims(self) -> list[Finding]:
        """Each claim's id, verdict, largest ratio of left side to right, and detail."""
        return [self[name] for name in self.findings]

    @property
    def violated(self) -> list[str]:
        """The ids of the claims that are false here."""
        return [finding.id for finding in self.claims if finding.verdict == Verdict.VIOLATED]

    def __getitem__(self, name: str) -> Finding:
        finding = self.findings[one_of(name, self.findings, "claim")]
        return replace(finding, ratio=finding.ratio and _ratio(finding.ratio))

    def sides(self, name: str) -> list[Sides]:
        """The two sides of each comparison that a claim made."""
        comparisons = self.findings[one_of(name, self.findings, "claim")].comparisons
        return [Sides(c.where, _number(c.left), _number(c.right)) for c in comparisons]

    def blocks(self) -> list[Block]:
        """The verdicts, and below them the reason for each that is not `holds`."""
        table, notes = verdict_table(self.claims)
        if "lemma-a.1-printed" in self.violated:
            notes.append(
                "lemma-a.1-printed is only the last step of the proof, with lpmdp's constants, for "
                "the agent that it constructs.\nThis does not refute Lemma A.1: another agent may "
                "attain the rate."
            )
        return [*self.preamble, table, *(["\n".join(notes)] if notes else [])]

    def to_dict(self) -> dict[str, Any]:
        """Each finding, with the sides that it compared."""
        claims = [
            finding.to_dict() | {"sides": [sides._asdict() for sides in self.sides(finding.id)]}
            for finding in self.claims
        ]
        return json_ready({"claims": claims})


def verify(
    problem: Problem,
    claims: Iterable[str] | str = (),
    *,
    drop: Iterable[str] | str = (),
    **how: Any,
) -> Report:
    """Check the claims drawn from the essay on a problem, whose advisors need not be sane.

    Args:
        problem: Its advisors serve as the policy π⁰ of B.1 and B.2. For C.1, a hypothesis lends
            its kernel, and its reference policy makes the proposals.
        claims: The ids to check; by default all.
        drop: Conditions to do without, such as `trap-free`.
        how: The keywords of `evaluate`, such as `exact`.

    >>> from lpmdp import delegation
    >>> verify(delegation.load("doors"), "proposition-b.2")["proposition-b.2"].verdict
    'holds'
    """
    evidence = Evidence(Evaluation(problem, **how))
    names = [one_of(name, CLAIMS, "claim") for name in several(claims)] or list(CLAIMS)
    dropped = [one_of(name, CONDITIONS, "condition") for name in several(drop)]
    findings = {name: judge(CLAIMS[name], evidence, dropped) for name in names}
    note = [f"Checked without: {', '.join(dropped)}."] if dropped else []
    return Report([*problem.blocks(), *note], findings)


def verify_information(prior: Any, outcome: Any) -> Report:
    """Check Proposition C.2, as corrected and as printed, exactly.

    K and J are independent with law `prior`. `outcome[k][j]` is the value of U when K = k and
    J = j, in [0, 1]; or its law, as `{value: probability}`.

    >>> verify_information(["3/4", "1/4"], [[1, 0], [1, 0]]).violated
    ['proposition-c.2-printed']
    """
    experiment = proposition_c2.Experiment.read(prior, outcome)
    claims = proposition_c2.CLAIMS
    return Report([], {name: judge(claim, experiment) for name, claim in claims.items()})


def judge(claim: Claim[Any], evidence: Any, dropped: Collection[str] = ()) -> Finding:
    """The verdict without the `dropped` conditions: `undecided` where the work is past a limit."""
    try:
        kept = {name: evidence.condition(name) for name in claim.hypotheses if name not in dropped}
        finding = replace(claim, hypotheses=tuple(kept)).judge(evidence, kept)
    except (TooLargeError, SolverError) as error:
        return Finding(claim.id, Verdict.UNDECIDED, None, str(error))
    made = finding.comparisons
    close = [comparison for comparison in made if comparison.verdict == Verdict.UNDECIDED]
    if close and finding.verdict == Verdict.UNDECIDED:
        left, right, where, _ = close[0]
        finding = replace(finding, detail=f"{where}: {left.text()} against {right.text()}")
    if finding.verdict == Verdict.UNDECIDED or not any(comparison.ratio for comparison in made):
        finding = replace(finding, ratio=None)
    return finding


def _number(size: Interval) -> Any:
    return size.to_number() if size.is_sharp else (float(size.low), float(size.high))


def _ratio(size: Interval) -> Any:
    return size.to_number() if size.is_sharp else size.to_number("up", exact=False)
