"""Lemmas 4.1 to 4.3.

The first two speak of every n. Each check follows the iterates until the contraction of T shows
that no later n can break the bound; that argument does not use the lemma. Where the two sides have
one limit it can never show that, and the check ends once the later excess is provably negligible.
Rounding error only ever delays either end.
"""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from lpmdp.arithmetic.arrays import Array, elementwise, magnitude, zeros
from lpmdp.arithmetic.intervals import Interval
from lpmdp.arithmetic.rationals import ROUNDOFF, mpq
from lpmdp.bellman.nominal import NominalStep
from lpmdp.display import counted
from lpmdp.model.kernel import Kernel
from lpmdp.model.mdp import MDP
from lpmdp.progress import Progress
from lpmdp.theory.evidence import Evidence, Reply
from lpmdp.theory.formulas import double_sum, lemma_4_1_bounds, lemma_4_2_bounds
from lpmdp.theory.hypotheses import Deviation
from lpmdp.theory.truth import under
from lpmdp.theory.verdicts import Check, Comparison, Unfinished, Verdict

#: Iterates have settled when all later movement is surely below this share of the bound.
_SETTLED = mpq(1, 10**9)
#: A start of slope L_r often makes a lemma an equality, which floats cannot decide. So theirs
#: have this share of it.
_NEARLY = 1 - 1e-6
#: Small models are followed at least this far, so that the reported ratio is representative.
_PATIENCE = 25
#: A small model has at most these transitions and, in exact arithmetic, these states.
_SMALL, _SMALL_EXACT = 50_000, 100
#: Steps after which to stop regardless, in floats and in rationals, whose digits grow with n.
_MOST_STEPS = {False: 100_000, True: 1_000}

#: For each n: the comparison, whether it is proved for all later n, and the movement still to come.
Run = Iterator[tuple[Comparison, bool, Interval]]


class Iterate(NamedTuple):
    """Tⁿv to within `error`, and what the last step changed, to within `noise`.

    T does not stretch distances. So all later iterates are within `error` of those that start from
    the floats at hand, and how far these can still move depends on the last step's `noise` alone.
    """

    v: Array
    error: Any
    change: Array
    noise: Any


def iterates(models: list[MDP], start: Array) -> Iterator[list[Iterate]]:
    """Value iteration in each model from `start`, in its arithmetic, without end.

    Floats give the iterates up to a constant that the models share. It changes neither slopes nor
    differences, and would eat their digits.
    """
    exact = start.dtype == object
    steps = [NominalStep(model, exact) for model in models]
    found = [Iterate(start, 0 if exact else 4 * ROUNDOFF * magnitude(start), start, 0)] * len(
        models
    )

    def following(last: Iterate, image: Array, noise: Any, level: Any) -> Iterate:
        v = image - level
        # Twice the noise also covers a float kernel that misses the ball by its rounding.
        noise = 2 * noise + (0 if exact else 2 * ROUNDOFF * (magnitude(v) + magnitude(last.v)))
        return Iterate(v, steps[0].discount * last.error + noise, v - last.v, noise)

    while True:
        images = [step.improve(last.v)[:2] for step, last in zip(steps, found, strict=True)]
        level = 0 if exact else images[0][0][0]
        found = [following(last, *image, level) for last, image in zip(found, images, strict=True)]
        yield found


def lipschitz_starts(evidence: Evidence, *, steep: bool = True) -> dict[str, Array]:
    """L_r-Lipschitz functions to start from: zero, some of slope L_r if `steep`, and the user's."""
    assert evidence.constants is not None
    geometry, exact, sign = evidence.balls.geometry, evidence.exact, evidence.balls.model.sign
    corner = int(geometry.distances_from(0).argmax())
    cone = geometry.distances_from(corner)
    if exact:
        cone = np.array([geometry.power(corner, y, 1).high for y in range(geometry.size)], object)
    noise = np.random.default_rng(evidence.seed).integers(0, 1000, geometry.size).astype(float)
    shapes = {
        "a rising cone": cone,
        "a falling cone": -cone,
        "a random start": elementwise(mpq, noise) if exact else noise,
    }

    if not _is_small(evidence):
        del shapes["a falling cone"]

    starts = {"zero": zeros(geometry.size, exact)}
    for name, shape in shapes.items() if steep else ():
        slope = evidence.slopes.largest(shape[None]).enclosure.high
        factor = evidence.constants.L_r.enclosure.low / slope if slope else mpq(0)
        starts[name] = shape * (factor if exact else float(factor) * _NEARLY)
    return starts | {name: sign * v.of(exact) for name, v in evidence.named_starts.items()}


def lipschitz_run(evidence: Evidence, start: Array, name: str) -> Run:
    """(4.2) for n = 1, 2, ..., without end."""
    assert evidence.constants is not None
    reward, kernel = evidence.constants.enclosures
    alpha, geometry = evidence.discount, evidence.balls.geometry
    closest = mpq(geometry.separation) * (1 - 2 * mpq(geometry.rounding))
    bounds = lemma_4_1_bounds(reward, kernel, alpha, Interval.shortened)
    # The right side's terms shrink no faster than this, and the left side's at least by α.
    rate = alpha * min(kernel.low, 1)
    for n, [(v, error, change, noise)] in enumerate(iterates([evidence.truth.model], start), 1):
        right, term = next(bounds)
        left = evidence.slopes.largest(v[None], error).enclosure
        # Later changes shrink in span by α each, and a span s adds at most s / closest to a slope.
        span = Interval.around(change.max() - change.min(), 4 * noise).max(0)
        growth = span * (alpha / (1 - alpha) / closest)
        # Since rate ≤ α, the left side's lead is greatest either now or in the limit.
        lead = max(growth.high - term.low / (1 - rate), 0)
        proved = left.high + lead <= right.low or right.high == 0  # Constant rewards have no slope.
        yield Comparison(left, right, f"n = {n}, from {name}"), proved, growth


def lemma_4_1(evidence: Evidence) -> Check:
    """Lip(Tⁿv) ≤ L_r (1 + L_P (1 + α) Σ_{i<n} (αL_P)^i) for L_r-Lipschitz v."""
    if "lemma-4.1" not in (known := evidence.at_any_radius):
        starts = lipschitz_starts(evidence)
        runs = [lipschitz_run(evidence, start, name) for name, start in starts.items()]
        known["lemma-4.1"] = _follow(evidence, runs, counted(len(starts), "start"))
    return known["lemma-4.1"]


def lemma_4_2(evidence: Evidence) -> Check:
    """|(T^wc)ⁿv − (T^true)ⁿv| ≤ (2) L_r ε (1 + α) Σ_{i<n} α^i Σ_{j≤i} L_P^j, in the ball."""
    starts = lipschitz_starts(evidence, steep=_is_small(evidence))
    kernels = _kernels_in_ball(evidence)
    models = {label: under(kernel, evidence.balls) for label, kernel in kernels.items()}
    runs = [
        _drift_run(evidence, model, start, f"{label}, from {name}")
        for label, model in models.items()
        for name, start in starts.items()
    ]
    return _follow(
        evidence, runs, f"{counted(len(starts), 'start')}, {counted(len(kernels), 'kernel')}"
    )


def lemma_4_3(evidence: Evidence) -> Check:
    """The double sum F is finite, and equals the closed form that the bound uses.

    With s = Σ_{j<n} L^j, the terms from i = n on add up to αⁿ (s / (1 − α) + Lⁿ F). So the first n
    terms determine F exactly, without the closed form.
    """
    assert evidence.constants is not None
    alpha, kernel, n = evidence.discount, evidence.constants.L_P.enclosure.high, 8
    inner = [sum(kernel**j for j in range(i + 1)) for i in range(n)]
    head = sum(alpha**i * inner[i] for i in range(n))
    total = Interval.around(
        (head + alpha**n * inner[-1] / (1 - alpha)) / (1 - (alpha * kernel) ** n)
    )
    closed = double_sum(Interval.around(kernel), alpha)
    both_ways = [Comparison(total, closed, "the sum"), Comparison(closed, total, "the closed form")]
    return Check(both_ways, "the sum equals its closed form")


def _is_small(evidence: Evidence) -> bool:
    """Large models get fewer starts and kernels, since each run costs about as much as a solve."""
    model = evidence.balls.model
    has_long_numbers = evidence.exact and len(model.states) > _SMALL_EXACT
    return len(model.kernel.successor) <= _SMALL and not has_long_numbers


def _follow(evidence: Evidence, runs: list[Run], cases: str) -> Check:
    """Follow each run until it is proved or settled, and stop at the first sign of trouble."""
    patience = _PATIENCE if _is_small(evidence) else 1
    most = _MOST_STEPS[evidence.exact]
    openings = [list(islice(run, patience)) for run in runs]
    comparisons = [comparison for opening in openings for comparison, _, _ in opening]
    if any(comparison.verdict != Verdict.HOLDS for comparison in comparisons):
        return Check(comparisons)

    settled = []
    with Progress("Following the iterates", "steps") as progress:
        for opening, run in zip(openings, runs, strict=True):
            worst, worst_ratio = opening[-1][0], 0
            for n, (comparison, proved, movement) in enumerate(chain(opening[-1:], run), patience):
                progress.advance()
                if comparison.verdict != Verdict.HOLDS:
                    return Check([*comparisons, comparison])
                left, right = comparison.left.high, comparison.right.low
                if right > 0 and left > worst_ratio * right:
                    worst, worst_ratio = comparison, left / right
                if proved:
                    break
                if movement.high <= _SETTLED * right:
                    settled.append(n)
                    break
                if movement.low == 0 or n >= most:
                    cause = "had not settled" if movement.low else "were lost in rounding error"
                    scope = f"no failure up to {comparison.where}, but there the iterates {cause}"
                    return Unfinished([*comparisons, worst], scope)
            comparisons.append(worst)
    reach = f"n up to {min(settled):,}, and later n to 9 digits" if settled else "every n"
    return Check(comparisons, f"{reach}; {cases}")


def _drift_run(evidence: Evidence, other: MDP, start: Array, name: str) -> Run:
    assert evidence.constants is not None
    reward, kernel = evidence.constants.enclosures
    alpha = evidence.discount
    balls, radius = evidence.balls, evidence.balls.radius
    if evidence.robust.problem.backend == "cvxpy" and evidence.robust.problem.sets is not balls:
        # A cone solver's laws lie only nearly in their sets, so take a ball that does hold them.
        radius = max(radius, Deviation(other.kernel, balls, exact=False).enclosure.high)
    bounds = lemma_4_2_bounds(reward, kernel, alpha, evidence.factor * radius, Interval.shortened)
    # At radius 0 the two kernels are one, and with constant rewards they make no difference.
    is_equality = balls.radius == 0 or reward.high == 0
    for n, (one, two) in enumerate(iterates([other, evidence.truth.model], start), 1):
        right, term = next(bounds)
        left = Interval.around(magnitude(one.v - two.v), 2 * (one.error + two.error)).max(0)
        # From here on the left side grows by at most drift·α^i at the i-th step, and the right
        # side by at least term·α^i.
        apart = max(one.change.max() - two.change.min(), two.change.max() - one.change.min())
        drift = Interval.around(apart, 2 * (one.noise + two.noise)).max(0) * alpha
        proved = left.high + max(drift.high - term.low, 0) / (1 - alpha) <= right.low
        comparison = Comparison(left, right, f"n = {n}, {name}", lenient=balls.radius == 0 < radius)
        yield comparison, proved or is_equality, drift / (1 - alpha)


def _kernels_in_ball(evidence: Evidence) -> dict[str, Kernel]:
    """The worst-case kernel, and those that nature would choose against other value functions."""
    robust, choices = evidence.robust, evidence.balls.model.choices
    shape, rows = robust.relative_value, np.arange(len(choices))
    # Any v gives a kernel in the ball, so the other two may have few digits.
    rough = elementwise(mpq, shape.astype(float)) if evidence.exact else shape
    against = {"the worst-case kernel": shape, "the opposite kernel": -rough}
    if _is_small(evidence):
        against["a random kernel"] = np.random.default_rng(evidence.seed).permutation(rough)

    def reply(v: Array) -> Kernel:
        step = robust.problem.step(evidence.exact, robust.bits, plans=False)
        q, error = step.optima(v, rows)
        if step.backend.startswith("cvxpy"):
            evidence.replies.append(Reply(v, q, error, step.backend, step.programs))
        return step.kernel()

    return {name: reply(v) for name, v in against.items()}
