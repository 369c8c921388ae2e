"""The claims that `verify` checks, as goals of a search."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, reduce
from itertools import islice
from typing import Any

import numpy as np

from lpmdp.arithmetic.arrays import Array
from lpmdp.arithmetic.intervals import Interval
from lpmdp.conjectures.claims.goal import Goal, Ruling, exact_margin, margin
from lpmdp.conjectures.exact.figures import figure_text
from lpmdp.conjectures.exact.instance import Exact
from lpmdp.conjectures.screen.measures import Measures, largest
from lpmdp.theory.claims.evidence import Evidence
from lpmdp.theory.verdicts import Claim, Verdict

#: The iterates of Lemmas 4.1 and 4.2 that the screen looks at. The exact check follows them all.
_ITERATES = 8


class BuiltIn(Goal):
    """One of `CLAIMS`. Its exact ruling is the claim's own; only the screen is written here."""

    def __init__(self, claim: Claim[Evidence]) -> None:
        self.claim, self.hypotheses = claim, claim.hypotheses
        self.statement = f"{claim.id} ({claim.statement})"
        self.needs_contraction = "contraction" in claim.hypotheses

    def screen(self, measures: Measures) -> Array:
        """See `Goal.screen`."""
        return np.asarray(reduce(np.maximum, _SCREENS[self.claim.id](measures)))

    def steadied(self, measures: Measures, scores: Array) -> Array:
        """See `Goal.steadied`. These screens already give a tie no more than a tie's score."""
        return scores

    def rule(self, exact: Exact) -> Ruling:
        """See `Goal.rule`. The subject has seen to the hypotheses that are kept."""
        check = self.claim.check(exact.evidence)
        comparisons = list(check.comparisons)
        check = check._replace(comparisons=comparisons)  # It stays `Unfinished` if it was.
        bare = replace(self.claim, hypotheses=(), check=lambda _: check)
        finding = bare.judge(exact.evidence, {})
        margins = (
            exact_margin(c.left - c.right, [c.left, c.right])
            for c in comparisons
            if not c.lenient or c.verdict == Verdict.VIOLATED
        )
        holds = {Verdict.HOLDS: True, Verdict.VIOLATED: False}.get(finding.verdict)
        ratio = figure_text(finding.ratio.shortened())
        detail = f"the largest left side over its right side is {ratio}"
        return Ruling(holds, reduce(Interval.max, margins), detail if holds else finding.detail)


def _theorem(factor: int, m: Measures) -> Iterator[Array]:
    yield margin(m.gap, factor * m.K)
    yield np.where(largest(-m.gaps) > 0, 1.0, -1.0)


def _lemma_4_1(m: Measures) -> Iterator[Array]:
    right, term = m.L_r, m.L_r * m.L_P * (1 + m.discount)
    for v in islice(m.iterates(), _ITERATES):
        right, term = right + term, term * m.discount * m.L_P
        yield margin(m.slope(v), right)


def _double_sums(m: Measures) -> Iterator[Array]:
    """Σ_{i<n} α^i Σ_{j≤i} L_P^j for n = 1, 2, ..."""
    total, term, power = 0 * m.discount, 1 + 0 * m.discount, 1
    while True:
        power = power * m.discount * m.L_P
        total, term = total + term, term * m.discount + power
        yield total


def _lemma_4_2(m: Measures) -> Iterator[Array]:
    scale = m.factor * m.L_r * m.radius * (1 + m.discount)
    steps = zip(m.iterates(worst_case=True), m.iterates(), _double_sums(m), strict=True)
    for one, two, total in islice(steps, _ITERATES):
        yield margin(m.cleaned(largest(np.abs(one - two))), scale * total)


def _lemma_4_3(m: Measures) -> Iterator[Array]:
    closed = 1 / ((1 - m.discount) * (1 - m.discount * m.L_P))
    yield margin(next(islice(_double_sums(m), 100, None)), closed)


_SCREENS: dict[str, Callable[[Measures], Any]] = {
    "theorem-3.1-i": partial(_theorem, 2),
    "theorem-3.1-ii": partial(_theorem, 1),
    "lemma-4.1": _lemma_4_1,
    "lemma-4.2": _lemma_4_2,
    "lemma-4.3": _lemma_4_3,
    "instance-bound": lambda m: [margin(m.gap, m.instance_bound)],
}
