"""`solve`, `evaluate`, and `extremes`, which does either for both kinds of nature."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from lpmdp import limits
from lpmdp.ambiguity.ball import Ball
from lpmdp.arithmetic.arrays import Numbers
from lpmdp.arithmetic.rationals import Rational, mpq, rational
from lpmdp.display import Block, Result, Table, shown, with_gaps
from lpmdp.errors import InputError, located
from lpmdp.model.by_state import ByStage, in_state_order
from lpmdp.model.mdp import MDP
from lpmdp.model.parameters import whole
from lpmdp.model.policy import Policy
from lpmdp.solvers.criteria import Criterion, SolveOptions, read_criterion
from lpmdp.solvers.doubt import without_doubt
from lpmdp.solvers.policies import decision_text, read_policy
from lpmdp.solvers.problem import DISCOUNTED, RobustProblem, require_model
from lpmdp.solvers.solution import Solution
from lpmdp.solvers.stages import staged_problem


def solve(
    model: MDP | ByStage,
    ball: Ball | ByStage | None = None,
    *,
    backend: str = "auto",
    solver: str | None = None,
    method: str = "auto",
    exact: bool = False,
    tolerance: Any = 1e-8,
    start: Any = None,
    max_iterations: int | None = None,
    nature: str = "pessimistic",
    criterion: str = "discounted",
    horizon: int | None = None,
    terminal_rewards: Any = None,
    reach: Any = None,
    avoid: Any = None,
) -> Solution:
    """V(x) = max_a min over P in the ball of E_P[r(x, a, Y) + αV(Y)], and a policy attaining it.

    Args:
        model: The problem, or a `ByStage` with a model for each stage of a finite horizon. The
            ball may then be a `ByStage` too.
        ball: Nature's sets. Without one this is the ordinary MDP, even if the model has a ball
            of its own: pass `model.ball` for that. A model that has only intervals, or its own
            `Scenarios`, gets those.
        backend: `compiled` (the default, for sets that have it) or `cvxpy`.
        solver: A cvxpy solver. By default ECOS where installed, and HiGHS if that is loose.
        method: `policy-iteration` (the default) or `value-iteration`.
        exact: Return Fractions. Where costs are irrational they are the centres of enclosures.
        tolerance: The distance allowed from the true value function, or an enclosure's width.
            Where floats cannot reach it, `error_bound` says what they did reach.
        start: A guess at the value function, such as that of a nearby problem.
        max_iterations: Iterations after which to raise `ConvergenceError`.
        nature: With `optimistic`, nature picks the best law in the ball, not the worst.
        criterion: `discounted`; `average`, for the long-run mean reward of a step; or `total`,
            for the sum of all rewards. `horizon` implies `finite-horizon`, and `reach` implies
            `reach`.
        horizon: Stop after this many decisions. The result then also has `values` and `policies`
            for every stage, and the discount may be 1.
        terminal_rewards: What each state pays at the horizon (or costs, if the model minimises):
            a sequence, or a mapping from the states that pay anything.
        reach: States, or one of the model's `labels`. The value is then the probability of ever
            reaching them: the greatest, or the least if the model minimises.
        avoid: The same, for states that may not be entered before.

    >>> import lpmdp
    >>> model = lpmdp.load("machine-replacement")
    >>> solve(model, lpmdp.Wasserstein(0.25), exact=True).value[0]
    Fraction(195, 17)
    """
    goal = {"horizon": horizon, "terminal_rewards": terminal_rewards}
    goal |= {"reach": reach, "avoid": avoid}
    problem = _read_problem(model, ball, backend, solver, nature, criterion, goal)
    return solve_problem(problem, None, method, exact, tolerance, start, max_iterations)


def evaluate(
    model: MDP | ByStage,
    policy: Any,
    ball: Ball | ByStage | None = None,
    *,
    backend: str = "auto",
    solver: str | None = None,
    method: str = "auto",
    exact: bool = False,
    tolerance: Any = 1e-8,
    nature: str = "pessimistic",
    criterion: str = "discounted",
    horizon: int | None = None,
    terminal_rewards: Any = None,
    reach: Any = None,
    avoid: Any = None,
) -> Solution:
    """The worst-case value of a policy. The other arguments are those of `solve`.

    `policy` is a sequence with an entry for each state, or a mapping from states. An entry is an
    action, a mapping `{action: probability}`, or a row of probabilities in the order of
    `model.actions`. Nature sees which action was drawn, unless the ball is `shared`. A policy that
    changes with the stage is a `ByStage` of these, such as the `policies` of a solution with a
    horizon.
    """
    if isinstance(policy, ByStage) and horizon is None:
        horizon = len(policy)
    goal = {"horizon": horizon, "terminal_rewards": terminal_rewards}
    goal |= {"reach": reach, "avoid": avoid}
    problem = _read_problem(model, ball, backend, solver, nature, criterion, goal)
    if not isinstance(policy, ByStage):
        if not isinstance(model, ByStage):
            one = read_policy(policy, problem.model.choices)
            return solve_problem(problem, one, method, exact, tolerance)
        policy = ByStage([policy] * len(model))
    if problem.criterion.stages != len(policy):
        raise InputError(f"the policy has {len(policy)} stages, but the horizon is {horizon}.")
    models = model if isinstance(model, ByStage) else [model] * len(policy)
    by_stage = [
        read_policy(decisions, own.choices, f"the policy of stage {stage}")
        for stage, (decisions, own) in enumerate(zip(policy, models, strict=True))
    ]
    return solve_problem(problem, by_stage, method, exact, tolerance)


def _read_problem(
    model: MDP | ByStage,
    ball: Any,
    backend: str,
    solver: str | None,
    nature: str,
    criterion: str,
    keywords: dict[str, Any],
) -> RobustProblem:
    def pose(model: MDP, ball: Ball | None, goal: Criterion) -> RobustProblem:
        return problem_for(model, ball, backend, solver, nature, goal)

    if isinstance(model, ByStage):
        return staged_problem(model, ball, pose, criterion, **keywords)
    require_model(model)
    return pose(model, ball, read_criterion(model, criterion, **keywords))


def solve_problem(
    problem: RobustProblem,
    policy: Policy | list[Policy] | None = None,
    method: str = "auto",
    exact: bool = False,
    tolerance: Any = 1e-8,
    start: Any = None,
    max_iterations: int | None = None,
) -> Solution:
    """`evaluate` or, without a policy, `solve`, for a problem that has been checked.

    With a horizon, `policy` may be a list with one for each stage.
    """
    model, criterion = problem.model, problem.criterion
    options = SolveOptions(
        read_tolerance(tolerance),
        str(method).replace("_", "-"),
        None if start is None else model.sign * read_values(start, model, "`start`").floats,
        None if max_iterations is None else whole(max_iterations, "max_iterations", 1),
    )
    criterion.check_options(options)
    if problem.sets is not None:
        problem.sets.settle()
    exactly = partial(criterion.solve_exactly, problem, policy, options)
    if exact:
        return exactly()
    in_floats = criterion.solve_in_floats(problem, policy, options)
    return without_doubt(in_floats, float(options.tolerance), exactly)


def read_tolerance(tolerance: Any) -> Rational:
    """The error that a solve may leave."""
    width = rational(tolerance, "the tolerance")
    if not width > 0:
        raise InputError(f"the tolerance is {tolerance}. Use a positive number, such as 1e-8.")
    return min(width, mpq(limits.MAGNITUDE))


def read_values(values: Any, model: MDP, what: str) -> Numbers:
    """One finite number for each state, given in order or by label."""
    with located(what):
        values = in_state_order(values, model.states, 0)
    numbers = Numbers.read(values, what)
    if numbers.shape != (len(model.states),) or not (np.abs(numbers.floats) < 1e120).all():
        raise InputError(
            f"{what} needs one finite number for each of the {len(model.states)} states."
        )
    return numbers


def problem_for(
    model: MDP,
    ball: Ball | None,
    backend: str = "auto",
    solver: str | None = None,
    nature: str = "pessimistic",
    criterion: Criterion = DISCOUNTED,
) -> RobustProblem:
    """`RobustProblem.of`, in which a model with only intervals, or with scenarios, gets those."""
    require_model(model)
    if ball is None and model.ball and (model.ball.is_default or not model.has_law):
        ball = model.ball
    return RobustProblem.of(model, ball, backend, solver, nature, criterion)


@dataclass(frozen=True, eq=False, repr=False)
class Extremes(Result):
    """Under any kernel in the sets, the value lies between `worst.value` and `best.value`."""

    worst: Solution
    best: Solution

    def blocks(self) -> list[Block]:
        """The setting, both values and actions for each state, and the accuracy of each."""
        states, indices = self.worst.model.states, shown(len(self.worst.model.states))
        columns = [[states.text(s) for s in indices]]
        for solution in self.worst, self.best:
            columns.append(solution.cells(solution.value[indices]))
            columns.append([decision_text(solution.policy[s]) for s in indices])
        headers = ["state", "worst case", "action", "best case", "action"]
        return [
            replace(self.worst.problem, nature="pessimistic").description(),
            Table(headers, with_gaps(indices, zip(*columns, strict=True)), "lrlrl"),
            f"Worst case: {self.worst.accuracy()}\nBest case: {self.best.accuracy()}",
        ]

    def to_dict(self, details: bool = False) -> dict[str, Any]:
        """The worst case's entries, with the best case's under `optimistic`."""
        return self.worst.to_dict(details) | {"optimistic": self.best.to_dict(details)}


def extremes(
    model: MDP | ByStage, ball: Ball | ByStage | None = None, *, policy: Any = None, **options: Any
) -> Extremes:
    """Solve for a hostile nature and for a helpful one. The options are those of `solve`.

    Each side has its own optimal policy, unless `policy` gives one to evaluate on both.

    >>> import lpmdp
    >>> both = extremes(lpmdp.load("machine-replacement"), lpmdp.TotalVariation(1), exact=True)
    >>> both.worst.value[0], both.best.value[0]
    (Fraction(40, 1), Fraction(0, 1))
    """
    if ball is None and getattr(model, "has_law", True):
        raise InputError("a best and a worst case need a ball. Add --radius (in Python, a ball).")
    if "nature" in options:
        raise InputError("`extremes` solves for both kinds of nature. Leave out `nature`.")

    def side(nature: str) -> Solution:
        if policy is None:
            return solve(model, ball, nature=nature, **options)
        return evaluate(model, policy, ball, nature=nature, **options)

    return Extremes(side("pessimistic"), side("optimistic"))
