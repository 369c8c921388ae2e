"""The bounds on the gap at many radii. Their constants do not depend on the radius."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from lpmdp.arithmetic.intervals import Interval
from lpmdp.arithmetic.rationals import fraction
from lpmdp.errors import InputError
from lpmdp.model.kernel import Kernel
from lpmdp.solvers.solution import Solution
from lpmdp.theory.claims.enclosing import enclosing_ball
from lpmdp.theory.claims.evidence import Evidence


class Bounds(NamedTuple):
    """A bound for each radius, or None where it does not apply."""

    theorem: tuple[Any, ...]
    instance: tuple[Any, ...]
    #: Which part of the theorem this is, with its constants; or why there is no bound.
    account: str


def bounds_along(solutions: Sequence[Solution], true_kernel: Kernel, tolerance: Any) -> Bounds:
    """The bounds for solutions of one problem at ascending radii."""
    widest, missing = solutions[-1], (None,) * len(solutions)

    def published(size: Interval | None) -> Any:
        """The upper end, so that an irrational bound is still a bound."""
        if size is None:
            return None
        return fraction(size.high) if widest.is_rational else float(size)

    try:
        evidence = Evidence.gather(widest, true_kernel, tolerance)
        reach = evidence.true_distance + evidence.balls.radius
        slope = evidence.instance_bound / reach if reach.low > 0 else evidence.instance_bound
    except InputError as refusal:  # The model is too large for its constants; its values stand.
        return Bounds(missing, missing, f"No bounds: {refusal}")
    theorem, instance = [], []
    for solution in solutions:
        assert solution.setting.sets is not None
        balls = enclosing_ball(solution.setting.sets) or evidence.balls
        here = replace(evidence, balls=balls, robust=solution)
        theorem.append(published(here.bound(evidence.constants)))
        instance.append(published(slope * (evidence.true_distance + balls.radius)))
    return Bounds(tuple(theorem), tuple(instance), _account(evidence))


def _account(evidence: Evidence) -> str:
    for name in ("same-actions", "contraction", "in-ball"):
        hypothesis = evidence.hypotheses[name]
        if not hypothesis.holds:
            verdict = "undecided" if hypothesis.holds is None else "inapplicable"
            return f"Theorem 3.1 is {verdict}: {hypothesis.witness}."
    assert evidence.constants is not None
    # An enclosure of 0 has a middle that is not 0.
    reward, kernel = (float(c.size) if c.size.low > 0 else 0 for c in evidence.constants)
    constants = f"with L_r = {reward:.7g} and L_P = {kernel:.7g}"
    if evidence.balls is not evidence.robust.setting.sets:
        constants += ", for a Wasserstein ball that contains the set"
    if evidence.is_centred:
        return f"The bound is that of Theorem 3.1 (ii), {constants}."
    return (
        f"The bound is that of Theorem 3.1 (i), {constants}, where the true kernel is in the set."
    )
