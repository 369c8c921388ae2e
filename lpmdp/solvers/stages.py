"""Finite horizons whose data change with the stage: V_t = T_t V_{t+1}, with a model for each t."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, cast

from lpmdp.arithmetic.arrays import Array
from lpmdp.arithmetic.rationals import format_exact
from lpmdp.errors import InputError, located
from lpmdp.model.by_state import ByStage
from lpmdp.model.mdp import MDP
from lpmdp.solvers.criteria import Criterion, read_criterion
from lpmdp.solvers.horizon import FiniteHorizon
from lpmdp.solvers.problem import RobustProblem, require_model

#: What all stages have in common. A terminal state keeps its payoff, whenever it is entered.
_COMMON = {
    "states": "states",
    "actions": "actions",
    "sense": "sense",
    "payoff_of": "terminal states and payoffs",
}


@dataclass(frozen=True, eq=False, kw_only=True)
class ChangingStages(FiniteHorizon):
    """A finite horizon with its own laws, rewards, discount and sets at each stage."""

    problems: tuple[RobustProblem, ...]

    def problem_at(self, problem: RobustProblem, stage: int) -> RobustProblem:
        """See `FiniteHorizon.problem_at`."""
        return self.problems[stage]

    def from_stage(self, stage: int) -> "ChangingStages":
        """See `FiniteHorizon.from_stage`."""
        return replace(self, stages=self.stages - stage, problems=self.problems[stage:])

    def require(self, analysis: str, *accepted: str) -> None:
        """Every other analysis would take the first model for all stages."""
        raise InputError(f"{analysis} does not work with a model for each stage. Use `solve`.")

    def rewards(self, model: MDP) -> list[Array]:
        """Those of every stage."""
        return [x for each in self.problems for x in FiniteHorizon.rewards(self, each.model)]

    def description(self, model: MDP) -> list[str]:
        """The horizon, and whatever a later stage states otherwise than the first."""
        lines = [*super().description(model), "Each stage has its own model."]
        known = {*_statements(self.problems[0])}
        changes = []
        for stage, problem in enumerate(self.problems):
            for line in _statements(problem):
                if line not in known:
                    known.add(line)
                    changes.append(f"With {self.stages - stage} to go: {line}")
        if len(changes) > 6:
            changes[5:] = [f"And {len(changes) - 5:,} more such changes."]
        return [*lines, *changes, *["At the first stage:"] * bool(changes)]


def _statements(problem: RobustProblem) -> list[str]:
    sets = problem.sets.description() if problem.sets else "No ball."
    discount = f"Discount {format_exact(problem.model.discount)}."
    return [discount, *sets.splitlines(), *problem.model.notes]


def staged_problem(
    models: ByStage,
    ball: Any,
    pose: Callable[[MDP, Any, Criterion], RobustProblem],
    criterion: str,
    **keywords: Any,
) -> RobustProblem:
    """The problem from the first stage on. `pose` makes that of one model and its ball."""
    balls = ball if isinstance(ball, ByStage) else [ball] * len(models)
    if not models or len(balls) != len(models):
        raise InputError(
            f"there are {len(models)} models and {len(balls)} balls. Give one for each stage."
        )
    for stage, model in enumerate(models):
        with located(f"stage {stage}"):
            require_model(model)
            for name, words in _COMMON.items():
                if getattr(model, name) != getattr(models[0], name):
                    raise InputError(
                        f"it differs from stage 0 in its {words}. Give all stages the same; "
                        "`allowed` may forbid an action at some."
                    )
    if criterion not in ("discounted", "finite-horizon"):
        raise InputError(f"stages have a finite horizon. Leave out the criterion {criterion!r}.")
    if keywords["horizon"] is None:
        keywords["horizon"] = len(models)
    horizon = cast(FiniteHorizon, read_criterion(models[0], criterion, **keywords))
    if horizon.stages != len(models):
        raise InputError(
            f"there are models for {len(models)} stages, but the horizon is {horizon.stages}."
        )
    problems = []
    for stage, (model, own) in enumerate(zip(models, balls, strict=True)):
        if not (stage and model is models[stage - 1] and own is balls[stage - 1]):
            with located(f"stage {stage}"):
                problem = pose(model, own, horizon)
                if problem.sets is not None:
                    problem.sets.settle()
        problems.append(problem)
    if len({each.is_proved for each in problems}) > 1:
        raise InputError("only cvxpy can solve the sets of some stages. Use one kind for all.")
    changing = ChangingStages(
        stages=horizon.stages, terminal_rewards=horizon.terminal_rewards, problems=tuple(problems)
    )
    return replace(problems[0], criterion=changing)
