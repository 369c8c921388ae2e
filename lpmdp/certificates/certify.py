"""`certify`: an exact answer, with the witnesses from which the checker proves it."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from lpmdp.ambiguity.ball import Ball
from lpmdp.arithmetic.rationals import mpq, rational
from lpmdp.certificates import checker
from lpmdp.certificates.answer import ANSWERS, add_answer, answer_of
from lpmdp.certificates.checking import Proof
from lpmdp.certificates.problem import Record, metric_balls, state_problem, texts
from lpmdp.certificates.refutation import Refuter
from lpmdp.certificates.theorem import add_theorem, true_kernel_of
from lpmdp.errors import InputError, SolverError
from lpmdp.files import PathLike, write_text
from lpmdp.model.mdp import MDP
from lpmdp.solvers.criteria import read_criterion, require_criterion
from lpmdp.solvers.problem import require_model
from lpmdp.solvers.solve import problem_for

_LOG = logging.getLogger("lpmdp")


@dataclass(frozen=True, eq=False, repr=False)
class Certificate:
    """A proof that the checker has accepted. `save` writes it for others to check."""

    #: The JSON of the file.
    document: Record
    #: What the checker concluded.
    proof: Proof

    @property
    def value(self) -> tuple[Fraction, ...]:
        """V in each state: exact, or within `proof.error_bound`."""
        return self.proof.value

    @property
    def verdict(self) -> str | None:
        """The verdict on `proof.claim`, or None if the certificate does not speak of it."""
        return self.proof.verdict

    def to_json(self) -> str:
        """The text of the file, with a line for each choice and each coupling."""
        return _laid_out(self.document) + "\n"

    def save(self, path: PathLike) -> None:
        """Write the file, whole or not at all."""
        write_text(path, self.to_json())

    def __repr__(self) -> str:
        return self.proof.statement


def certify(
    model: MDP,
    ball: Ball | None = None,
    true: MDP | None = None,
    *,
    nature: str = "pessimistic",
    theorem: bool = True,
    tolerance: Any = "1e-30",
    backend: str = "auto",
    solver: str | None = None,
    criterion: str = "discounted",
    horizon: int | None = None,
    terminal_rewards: Any = None,
    claim: str | None = None,
    assume: str | Sequence[str] = (),
) -> Certificate:
    """Solve exactly, and gather a proof of the value, the policy and the verdict on Theorem 3.1.

    Args:
        model: The problem.
        ball: Nature's sets. Without one this is the ordinary MDP, or the model's own intervals.
        true: A model whose transitions are the true kernel, as for `verify`.
        nature: As for `solve`.
        theorem: False leaves out the theorem, or the model's conjecture. The theorem is also
            left out for a ball that it does not speak of, or a model too large for its witnesses.
        tolerance: Where costs are irrational, the width of the enclosure of the value.
        backend: Who finds the policies in floats, before rationals take over; as for `solve`.
        solver: As for `solve`.
        criterion: `discounted`, `finite-horizon` or `average`. Only the first has the theorem.
        horizon: As for `solve`.
        terminal_rewards: As for `solve`.
        claim: A conjecture as `search` takes it, to refute in place of judging the theorem. By
            default that is the model's own, if it is a find of `search`.
        assume: Hypotheses to prove with it: expressions, or names such as `in-ball`.

    >>> import lpmdp
    >>> certificate = certify(lpmdp.load("coin-toss"), lpmdp.Wasserstein(radius=0.5))
    >>> certificate.value[5], certificate.verdict
    (Fraction(670321705757178033, 18356279237158371328), 'holds')
    """
    require_model(model)
    require_criterion(criterion, "`certify`", *ANSWERS)
    goal = read_criterion(model, criterion, horizon=horizon, terminal_rewards=terminal_rewards)
    problem = problem_for(model, ball, backend, solver, nature, goal)
    width = rational(tolerance, "the tolerance")
    if not mpq(1, 10**500) <= width <= 1:
        raise InputError(f"the tolerance is {tolerance}. Use a number from 1e-500 to 1.")
    sets, hypotheses = problem.sets, [assume] if isinstance(assume, str) else list(assume)
    if claim is None and theorem and model.conjecture:
        claim, hypotheses = model.conjecture, [*model.assumptions, *hypotheses]
    if not all(isinstance(text, str) for text in [claim or "", *hypotheses]):
        raise InputError(
            "the checker runs no Python. Give the claim and hypotheses as expressions."
        )
    if (claim is None and hypotheses) or (claim is not None and not theorem):
        raise InputError("--assume needs --claim, and neither goes with --value-only. Change one.")
    is_covered = theorem and not (problem.is_optimistic or problem.model.listing.noise)
    if claim is not None and not (is_covered and metric_balls(sets)):
        raise InputError(
            "a conjecture speaks of a pessimistic nature in a Wasserstein or total-variation ball "
            "on the next state. Give one, or certify the value alone (--value-only)."
        )
    balls = sets.wasserstein if sets and is_covered and goal.name == "discounted" else None
    if true is not None and balls is None and claim is None:
        raise InputError(
            "a true model matters only to a conjecture or the theorem, which needs a discounted "
            "value, a pessimistic nature in a Wasserstein or total-variation ball on the next "
            "state, and no --value-only. Leave the true model out."
        )
    document, records = state_problem(problem)
    for note in *problem.model.notes, *problem.readings(exact=True):
        _LOG.warning(note)  # The proof is about the model as repaired.
    if sets and sets.intervals:
        _LOG.info("%s.", sets.summary())
    add_answer(document, answer_of(problem, document, records, width, claim is not None))

    if claim is not None:
        refuter = Refuter(document, problem, ball, true_kernel_of(model, true), width)
        refuter.add(records, claim, hypotheses)
    elif balls is not None:
        try:
            add_theorem(document, records, balls, true_kernel_of(model, true))
        except checker.Malformed as error:
            if true is not None:
                raise InputError(
                    f"the theorem cannot be certified: {error} Certify the value alone, without a "
                    "true model."
                ) from None
            for record in records.values():
                record.pop("true_next", None)
            _LOG.warning(
                "The constants would need too many witnesses, so the certificate proves the value "
                "and the policy alone. `lpmdp verify` checks the theorem."
            )
    return _checked(document)


def _checked(document: Record) -> Certificate:
    """Let the checker draw the conclusions, so that no unproved certificate is ever written."""
    document["format"] = checker.format_of(document)
    try:
        proof = Proof.of(checker.prove(document, is_draft=True))
    except checker.Malformed as error:
        raise InputError(f"no certificate can be written: {error} Use a smaller model.") from None
    except checker.Rejected as failure:
        raise SolverError(f"the checker rejects lpmdp's own proof, at {failure}") from None
    if "theorem" in document:
        document["theorem"]["verdict"] = proof.verdict
        if "bound" in proof.enclosures:
            document["theorem"]["bound"] = texts(list(proof.enclosures["bound"]))
    return Certificate(document, proof)


def _laid_out(data: Any, key: str = "", indent: str = "") -> str:
    inner = indent + " "
    if key in ("choices", "couplings", "patterns", "later") and data:
        lines = (inner + json.dumps(entry, ensure_ascii=False) for entry in data)
        return "[\n" + ",\n".join(lines) + f"\n{indent}]"
    if (
        key in ("", "theorem", "constants", "horizon", "refutation", "solutions", "transports")
        and data
    ):
        lines = (f"{inner}{_laid_out(k, 'key')}: {_laid_out(data[k], k, inner)}" for k in data)
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    return json.dumps(data, ensure_ascii=False)
