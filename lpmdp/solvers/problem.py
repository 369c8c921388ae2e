"""A problem to solve: a model, nature's sets in it, and a criterion."""

from dataclasses import dataclass

from lpmdp.ambiguity.ball import Ball
from lpmdp.ambiguity.sets import AmbiguitySets
from lpmdp.ambiguity.wasserstein import WassersteinBalls
from lpmdp.arithmetic.intervals import BITS
from lpmdp.bellman.backends import StepOptions, make_step
from lpmdp.bellman.step import Step
from lpmdp.errors import InputError, one_of
from lpmdp.model.by_state import ByStage
from lpmdp.model.mdp import MDP
from lpmdp.model.rewards import Rewards
from lpmdp.solvers.criteria import Criterion
from lpmdp.solvers.discounted import Discounted
from lpmdp.solvers.exact import require_affordable

NATURES = ("pessimistic", "optimistic")
DISCOUNTED = Discounted()


@dataclass(frozen=True, eq=False)
class RobustProblem:
    """A model, nature's sets in it (None for the ordinary problem) and a criterion.

    `backend` and `solver` say who solves the steps, and do not change the answer.
    """

    model: MDP
    sets: AmbiguitySets | None = None
    nature: str = "pessimistic"
    criterion: Criterion = DISCOUNTED
    backend: str = "compiled"
    solver: str | None = None

    def __post_init__(self) -> None:
        self.criterion.validate(self)
        if self.sets is None:
            self.model.require_law()

    @classmethod
    def of(
        cls,
        model: MDP,
        ball: Ball | None,
        backend: str = "auto",
        solver: str | None = None,
        nature: str = "pessimistic",
        criterion: Criterion = DISCOUNTED,
    ) -> "RobustProblem":
        """Check the arguments that all public functions share. Naming a solver implies cvxpy."""
        require_model(model)
        if not isinstance(ball, Ball | None):
            raise InputError(
                f"the ball is {ball!r}. Use, for example, `lpmdp.Wasserstein(radius=0.5)`; a "
                "function of constraints goes inside `lpmdp.ConvexSet`."
            )
        backend = one_of(backend, ("auto", "compiled", "cvxpy"), "back end")
        if solver is not None:
            if backend == "compiled":
                raise InputError(
                    "a solver belongs to the cvxpy back end. Leave out one of the two."
                )
            from lpmdp.bellman.cvxpy_solvers import solvers_to_try

            solvers_to_try(solver)
        model = criterion.step_model(model)
        sets = None if ball is None else ball.around(model)
        model = model if sets is None else sets.model
        can_compile = sets is None or sets.has_compiled_step
        if backend == "auto":
            backend = "compiled" if solver is None and can_compile else "cvxpy"
        if backend == "compiled" and not can_compile:
            raise InputError("only cvxpy can solve this kind of set. Leave out the back end.")
        return cls(model, sets, one_of(nature, NATURES, "nature"), criterion, backend, solver)

    @property
    def is_optimistic(self) -> bool:
        """Whether there are sets, and nature picks the best law from them."""
        return self.sets is not None and self.nature == "optimistic"

    @property
    def is_shared(self) -> bool:
        """Whether the actions of a state share one set, so that the best policy may randomise."""
        return self.sets is not None and self.sets.is_shared

    @property
    def rewards(self) -> Rewards:
        """The rewards of all transitions, with those that only nature can make."""
        return self.model.rewards if self.sets is None else self.sets.support.rewards

    @property
    def is_proved(self) -> bool:
        """Whether error bounds are proved, and do not rest on a cone solver's residuals."""
        return self.sets is None or self.sets.has_compiled_step

    @property
    def program_noun(self) -> str:
        """What cvxpy solves for one row."""
        return self.sets.program_noun if self.sets else "linear program"

    @property
    def balls(self) -> WassersteinBalls | None:
        """The sets, if they are Wasserstein balls of finite order."""
        return self.sets.wasserstein if self.sets else None

    def step(self, exact: bool = False, bits: int = BITS, *, plans: bool = True) -> Step:
        """A new step. An exact one encloses irrational costs to `bits` bits.

        Without `plans`, the caller wants no transport plans or multipliers, which can save time.
        """
        if exact:
            self.require_exact(bits)
        options = StepOptions(self.backend, self.solver, exact, bits, plans)
        return make_step(self.model, self.sets, options, self.is_optimistic)

    def require_exact(self, bits: int = BITS) -> None:
        """Raise, with the reason, unless rational arithmetic can solve this problem."""
        remedy = "Leave out --exact (exact=True): the float answer states its error."
        if self.sets is not None and self.sets.not_exact:
            raise InputError(f"there is no exact answer, because {self.sets.not_exact}. {remedy}")
        require_affordable(self.model, self.sets, self.criterion, bits)

    def readings(self, exact: bool) -> list[str]:
        """Which numbers the computed floats among the inputs were read as, where that matters.

        It does to an exact answer, and to a ball of order ∞, which jumps at each distance.
        """
        jumps = self.sets is not None and self.sets.jumps_at_distances
        if not (exact or jumps):
            return []
        readings = self.model.readings() if exact else {"the states": self.model.states.reading}
        inputs = self.sets.inputs() if self.sets else {}
        readings |= {what: numbers.reading for what, numbers in inputs.items() if numbers}
        return [reading.text(what) for what, reading in readings.items() if reading]

    def description(self, exact: bool = False) -> str:
        """The model and the sets, as every printed result states them."""
        lines = [f"{self.criterion.headline(self.model)}.", *self.criterion.description(self.model)]
        lines.append(_no_ball(self.model) if self.sets is None else self.sets.description())
        if self.is_optimistic:
            lines.append("Nature is optimistic: she picks the best law in each set.")
        elif self.nature == "optimistic":
            lines.append("Without a ball, an optimistic nature has no choice to make.")
        if self.sets is None and self.backend == "cvxpy":
            lines.append("Without a ball, no step needs cvxpy.")
        return "\n".join([*lines, *self.model.notes, *self.readings(exact)])


def _no_ball(model: MDP) -> str:
    text = "No ball: the ordinary problem."
    if model.ball is None or getattr(model.ball, "radius", True) is None:
        return text
    return (
        f"{text}\nThe model's own ball ({model.ball}) is left out. To use it, as `lpmdp solve` "
        "does, pass `model.ball` to `solve`."
    )


def require_model(model: object) -> None:
    """Refuse anything but an `MDP`."""
    if isinstance(model, ByStage):
        raise InputError(
            "only `solve` and `evaluate` take a model for each stage. Give this job one model."
        )
    if not isinstance(model, MDP):
        raise InputError(f"the model is a {type(model).__name__}. Use `lpmdp.load` or `lpmdp.MDP`.")
