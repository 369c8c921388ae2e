"""The bounds on the gap at many radii. Their constants do not depend on the radius."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from lpmdp.errors import InputError
from lpmdp.model.kernel import Kernel
from lpmdp.solvers.solution import Solution
from lpmdp.theory.claims import THEORIES, theory_of
from lpmdp.theory.evidence import Evidence
from lpmdp.theory.quantities import established


class Bounds(NamedTuple):
    """A bound for each radius, or None where it does not apply."""

    theorem: tuple[Any, ...]
    instance: tuple[Any, ...]
    #: Which part of the theorem this is, with its constants; or why there is no bound.
    account: str


def bounds_along(solutions: Sequence[Solution], true_kernel: Kernel, tolerance: Any) -> Bounds:
    """The bounds for solutions of one problem at ascending radii."""
    widest, missing = solutions[-1], (None,) * len(solutions)
    if (name := widest.problem.criterion.name) not in THEORIES:
        return Bounds(missing, missing, f"Theorem 3.1 gives no bound under the {name} criterion.")
    try:
        evidence = theory_of(widest.problem).evidence.gather(widest, true_kernel, tolerance)
        evidence.instance_bound_at(evidence.balls.radius)
    except InputError as refusal:  # The model is too large for its constants; its values stand.
        return Bounds(missing, missing, f"No bounds: {refusal}")
    theorem, instance = [], []
    for solution in solutions:
        here = evidence.at(solution)
        bound = established("bound", here)
        theorem.append(bound and bound.to_number("up", exact=evidence.exact))
        bound = evidence.instance_bound_at(here.balls.radius)
        instance.append(bound.to_number("up", exact=evidence.exact))
    return Bounds(tuple(theorem), tuple(instance), _account(evidence))


def _account(evidence: Evidence) -> str:
    source = evidence.bound_source
    pushed = evidence.pushforward
    for name in ["on-states"] * bool(pushed) + list(evidence.bound_hypotheses):
        hypothesis = evidence.hypotheses[name]
        if not hypothesis.holds:
            verdict = "undecided" if hypothesis.holds is None else "inapplicable"
            return f"{source} is {verdict}: {hypothesis.witness}."
    assert evidence.constants is not None
    # A constant that may be 0 is printed as 0, not as the middle of its enclosure.
    used = evidence.in_formulas(evidence.constants)
    reward, kernel = (float(constant) if constant.low > 0 else 0 for constant in used)
    clauses = [
        f"The bound is that of {source} ({'ii' if evidence.is_centred else 'i'})",
        f"with L_r = {reward:.7g} and L_P = {kernel:.7g}",
    ]
    if used[0].low > evidence.constants.L_r.enclosure.high:
        clauses.append("L_r being raised to the slope of V_0")
    if evidence.balls is not evidence.robust.problem.sets:
        clauses.append("for a Wasserstein ball that contains the set")
    if pushed and pushed.stretch is not None:
        clauses.append(f"at {float(pushed.stretch):.7g} times the radius on the noise")
    if not evidence.is_centred:
        clauses.append("where the true kernel is in the set")
    return ", ".join(clauses) + "."
