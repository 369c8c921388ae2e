"""Proposition C.2: acting on a sampled hypothesis either costs little or teaches much."""

import logging
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from lpmdp import limits
from lpmdp.arithmetic.intervals import Interval, logarithm
from lpmdp.arithmetic.rationals import Rational, format_exact, mpq
from lpmdp.delegation.claims.evidence import ZERO, Evidence
from lpmdp.delegation.worlds import World
from lpmdp.errors import InputError, located
from lpmdp.model.parameters import number
from lpmdp.theory.verdicts import Check, Claim, Comparison

#: The values of K in a table.
OUTCOMES = 1_000


@dataclass(frozen=True, eq=False)
class Experiment:
    """K and J are independent with law `prior`; given them, U has the law `outcome[k][j]`."""

    prior: tuple[Rational, ...]
    outcome: tuple[tuple[dict[Rational, Rational], ...], ...]

    @classmethod
    def read(cls, prior: Any, outcome: Any) -> "Experiment":
        """See `verify_information` for the arguments."""
        if isinstance(prior, str | Mapping) or not hasattr(prior, "__len__"):
            raise InputError("the prior must be a list of probabilities.")
        limits.require(len(prior), OUTCOMES, "entries in the prior", "Merge some.")
        count = len(prior)
        with located("the prior"):
            weights = _law(dict(enumerate(prior)))
        try:
            is_square = len(outcome) == count and all(len(line) == count for line in outcome)
        except TypeError:
            is_square = False
        if not is_square:
            raise InputError(
                f"`outcome` needs {count} rows of {count} entries, as `outcome[k][j]`."
            )

        def law_of_u(k: int, j: int) -> dict[Rational, Rational]:
            with located(f"outcome[{k}][{j}]"):
                return _law_of_u(outcome[k][j])

        table = tuple(tuple(law_of_u(k, j) for j in range(count)) for k in range(count))
        return cls(tuple(weights.values()), table)

    @cached_property
    def information(self) -> Interval:
        """I(K; J, U), which is Σⱼ p(j) I(K; U | J = j) since J says nothing about K."""
        # Logarithms are slow, so the terms that share a likelihood ratio are added up first.
        weights = defaultdict[Rational, Rational](mpq)
        for j, drawn in enumerate(self.prior):
            joint = [
                (u, chance, truth * chance)
                for truth, line in zip(self.prior, self.outcome, strict=True)
                for u, chance in line[j].items()
            ]
            marginal = defaultdict[Rational, Rational](mpq)
            for u, _, mass in joint:
                marginal[u] += mass
            for u, chance, mass in joint:
                if drawn and mass:
                    weights[chance / marginal[u]] += drawn * mass
        return sum((logarithm(ratio) * weight for ratio, weight in weights.items()), ZERO)

    def bound(self, printed: bool) -> Interval:
        """2 min p · (matched − E[U])², where the minimum leaves out zeros.

        As printed it does not, and `matched` is E[U | J = K], which weighs k by p(k)².
        """
        prior = self.prior
        means = [[sum(u * p for u, p in law.items()) for law in line] for line in self.outcome]
        overall = sum(
            p * q * mean
            for p, line in zip(prior, means, strict=True)
            for q, mean in zip(prior, line, strict=True)
        )
        weights = [p * p if printed else p for p in prior]
        matched = sum(weight * means[k][k] for k, weight in enumerate(weights)) / sum(weights)
        return Interval.around(2 * min(p for p in prior if p or printed) * (matched - overall) ** 2)


def _law_of_u(given: Any) -> dict[Rational, Rational]:
    """From one value, or from `{value: probability}`, whose keys may spell a value twice."""
    if not isinstance(given, Mapping):
        return {mpq(number(given, "U", 0, 1)): mpq(1)}
    law = defaultdict[Rational, Rational](mpq)
    for u, chance in _law(given).items():
        law[mpq(number(u, "U", 0, 1))] += chance
    return law


def _law(weights: Mapping[Any, Any]) -> dict[Any, Rational]:
    law = {key: mpq(number(weight, "probability", 0, 1)) for key, weight in weights.items()}
    total = sum(law.values(), mpq(0))
    if abs(total - 1) > 1e-9:
        raise InputError(f"the probabilities sum to {format_exact(total)}. Make them sum to 1.")
    if abs(total - 1) > 1e-12:
        logging.getLogger("lpmdp").warning(
            "Rescaled probabilities that sum to %s.", format_exact(total)
        )
    return {key: weight / total for key, weight in law.items()}


def _claim(name: str, matched: str, printed: bool) -> Claim[Experiment]:
    def check(experiment: Experiment) -> Check:
        bound, information = experiment.bound(printed), experiment.information
        return Check(
            [Comparison(bound, information, "the bound against I(K; J, U)")],
            f"I = {information.text()} ≥ {bound.text()}",
        )

    return Claim(name, f"I(K; J, U) ≥ 2 min p · ({matched} − E[U])²", (), check)


CLAIMS = {
    claim.id: claim
    for claim in (
        _claim("proposition-c.2", "Σ p(k) E[U | K = J = k]", printed=False),
        _claim("proposition-c.2-printed", "E[U | J = K]", printed=True),
    )
}


def _experiment(evidence: Evidence) -> Experiment:
    """A uniform prior, and as U a coin whose bias is the value of πᴶ in world K."""
    worlds, start = evidence.problem.worlds, evidence.problem.start_index

    def coin(world: World, other: World) -> dict[int, object]:
        valuation = world.following(other.policy)
        value = mpq((valuation if evidence.exact else valuation.affordable()).value[start])
        value = min(max(value, mpq(0)), mpq(1))
        return {0: 1 - value, 1: value}

    outcome = [[coin(world, other) for other in worlds] for world in worlds]
    return Experiment.read([mpq(1, evidence.count)] * evidence.count, outcome)


def on_a_problem(claim: Claim[Experiment]) -> Claim[Evidence]:
    """The claim about the experiment that a problem's hypotheses make."""

    def check(evidence: Evidence) -> Check:
        comparisons, scope = claim.check(evidence.once(_experiment))
        return Check(comparisons, f"{scope}, for the uniform prior")

    return Claim(claim.id, claim.statement, (), check)
