"""Choosing the step for a ball and a back end."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from lpmdp.ambiguity.sets import AmbiguitySets
from lpmdp.ambiguity.shared import SharedBalls
from lpmdp.ambiguity.variation import VariationBalls
from lpmdp.ambiguity.wasserstein import WassersteinBalls
from lpmdp.arithmetic.intervals import BITS
from lpmdp.bellman.compiled import CompiledStep
from lpmdp.bellman.listed import DivergenceStep, IntervalStep, VariationStep
from lpmdp.bellman.nearest import NearestStep
from lpmdp.bellman.nominal import NominalStep
from lpmdp.bellman.scenarios import ScenarioStep
from lpmdp.bellman.shared import SharedBudgetStep
from lpmdp.bellman.step import Step
from lpmdp.model.mdp import MDP


class StepOptions(NamedTuple):
    """Who solves a step, and in which arithmetic."""

    backend: str = "compiled"
    solver: str | None = None
    exact: bool = False
    #: An exact step encloses irrational costs to this many bits.
    bits: int = BITS
    #: Whether the caller wants transport plans and multipliers, which can cost time.
    plans: bool = True


def _wasserstein_step(balls: WassersteinBalls, options: StepOptions) -> Step:
    return CompiledStep(balls, options.exact, options.bits, prices=options.plans)


def _variation_step(balls: VariationBalls, options: StepOptions) -> Step:
    if options.plans or options.exact or not VariationStep.suits(balls):
        return _wasserstein_step(balls, options)
    return VariationStep(balls)


#: The step of each `AmbiguitySets.compiled_step`. Sets that name none go through cvxpy.
COMPILED_STEPS: dict[str, Callable[[Any, StepOptions], Step]] = {
    "wasserstein": _wasserstein_step,
    "wasserstein of order inf": lambda sets, options: NearestStep(sets, options.exact),
    "total variation": _variation_step,
    "Kullback-Leibler": lambda sets, options: DivergenceStep(sets),
    "intervals": lambda sets, options: IntervalStep(sets, options.exact),
    "shared budget": lambda sets, options: SharedBudgetStep(sets, options.exact, options.bits),
    "scenarios": lambda sets, options: ScenarioStep(sets, options.exact),
}


def make_step(
    model: MDP, sets: AmbiguitySets | None, options: StepOptions, optimistic: bool = False
) -> Step:
    """A new step over `sets`, or the ordinary one without them."""
    if sets is None:
        return NominalStep(model, options.exact)
    if optimistic:
        opposite = model.replace(sense="min" if model.sense == "max" else "max")
        mirror = make_step(opposite, replace(sets, model=opposite), options._replace(plans=False))
        return mirror.optimistic(model)
    compiled = COMPILED_STEPS[sets.compiled_step] if sets.compiled_step else None
    if compiled and (options.exact or options.backend == "compiled"):
        return compiled(sets, options)
    if balls := sets.wasserstein:
        from lpmdp.bellman.wasserstein_lp import CvxpyStep

        return CvxpyStep(balls, options.solver)
    if isinstance(sets, SharedBalls):
        from lpmdp.bellman.shared_lp import SharedCvxpyStep

        return SharedCvxpyStep(sets, options.solver)
    from lpmdp.bellman.convex_program import ConicStep, SharedConicStep

    if sets.is_shared:
        return SharedConicStep(sets, options.solver)
    return ConicStep(sets, options.solver, compiled(sets, StepOptions()) if compiled else None)
