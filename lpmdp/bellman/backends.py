"""Choosing the step for a ball and a back end."""

from dataclasses import dataclass

from lpmdp import limits
from lpmdp.ambiguity.ball import Ambiguity, Ball
from lpmdp.ambiguity.divergence import DivergenceBalls
from lpmdp.ambiguity.intervals import IntervalSets
from lpmdp.ambiguity.wasserstein import WassersteinBalls
from lpmdp.arithmetic.intervals import BITS
from lpmdp.bellman.compiled import CompiledStep
from lpmdp.bellman.listed import DivergenceStep, IntervalStep
from lpmdp.bellman.nominal import NominalStep
from lpmdp.bellman.step import Step
from lpmdp.errors import InputError, one_of
from lpmdp.model.mdp import MDP


@dataclass(frozen=True, eq=False)
class Setting:
    """A model, nature's sets in it (None for the ordinary problem) and who solves the steps."""

    model: MDP
    sets: Ambiguity | None = None
    backend: str = "compiled"
    solver: str | None = None

    @classmethod
    def of(
        cls, model: MDP, ball: Ball | None, backend: str = "auto", solver: str | None = None
    ) -> "Setting":
        """Check the arguments that all public functions share. Naming a solver implies cvxpy."""
        if not isinstance(model, MDP):
            raise InputError(
                f"the model is a {type(model).__name__}. Use `lpmdp.load` or `lpmdp.MDP`."
            )
        if not isinstance(ball, Ball | None):
            raise InputError(
                f"the ball is {ball!r}. Use, for example, `lpmdp.Wasserstein(radius=0.5)`."
            )
        backend = one_of(backend, ("auto", "compiled", "cvxpy"), "back end")
        if backend == "auto":
            backend = "compiled" if solver is None else "cvxpy"
        if solver is not None:
            if backend == "compiled":
                raise InputError(
                    "a solver belongs to the cvxpy back end. Leave out one of the two."
                )
            from lpmdp.bellman.bracketing import solvers_to_try

            solvers_to_try(solver)
        return cls(model, None if ball is None else ball.around(model), backend, solver)

    def step(self, exact: bool = False, bits: int = BITS) -> Step:
        """A new step. An exact one encloses irrational costs to `bits` bits."""
        model, sets = self.model, self.sets
        if exact:
            remedy = "Leave out --exact: the float answer comes with an error bound."
            limits.require(len(model.states), limits.EXACT_STATES, "states in exact mode", remedy)
        if sets is None:
            model.require_law()
            return NominalStep(model, exact)
        if exact and sets.not_exact:
            raise InputError(f"there is no exact answer, because {sets.not_exact}. {remedy}")
        if isinstance(sets, DivergenceBalls):
            return DivergenceStep(sets)
        if isinstance(sets, IntervalSets):
            return IntervalStep(sets, exact)
        assert isinstance(sets, WassersteinBalls)
        if exact or self.backend == "compiled":
            return CompiledStep(sets, exact, bits)
        from lpmdp.bellman.lp import CvxpyStep

        return CvxpyStep(sets, self.solver)

    def description(self) -> str:
        """The model and the sets, as every printed result states them."""
        sets = "No ball: the ordinary problem." if self.sets is None else self.sets.description()
        return "\n".join([f"{self.model.headline()}.", sets, *self.model.notes])
