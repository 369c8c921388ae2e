"""Occupancy measures: Σ_t α^t Prob(X_t = s, A_t = a), the discounted visits to each pair.

Under the average criterion they are long-run frequencies, and for totals α is 1.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lpmdp.ambiguity.ball import Ball
from lpmdp.arithmetic.arrays import Array, Numbers, frozen, magnitude, to_public, zeros
from lpmdp.arithmetic.rationals import mpq
from lpmdp.bellman.step import Step
from lpmdp.display import (
    Block,
    Result,
    Table,
    column,
    json_labels,
    json_ready,
    shown,
    spelt_infinities,
    with_gaps,
)
from lpmdp.errors import InputError, SolverError, located
from lpmdp.markov.chain import Chain
from lpmdp.markov.discounted import solve_chain
from lpmdp.markov.exact import solve_discounted
from lpmdp.markov.laws import sum_by
from lpmdp.model.by_state import in_state_order
from lpmdp.model.kernel import SUM_TOLERANCE
from lpmdp.model.mdp import MDP
from lpmdp.model.policy import Policy
from lpmdp.solvers.horizon import StagedSolution
from lpmdp.solvers.problem import RobustProblem
from lpmdp.solvers.solution import Solution
from lpmdp.solvers.solve import solve
from lpmdp.solvers.undiscounted.solution import AverageSolution, TotalSolution

#: The share by which the visits may miss their known total.
_LOOSE = 1e-6


@dataclass(frozen=True, eq=False, repr=False)
class Occupancy(Result):
    """Expected discounted visits. They sum to 1 / (1 − α), or to Σ_{t<N} α^t with a horizon.

    Under the average criterion they are long-run frequencies, which sum to 1. For totals and
    reaching they are expected visits, and may be `inf`; a state where play stops counts once.
    """

    problem: RobustProblem
    #: The law of the first state.
    initial: Array
    #: Shape (S, A). `np.asarray` gives it too.
    measure: Array

    @property
    def by_state(self) -> Array:
        """The visits to each state."""
        return frozen(self.measure.sum(axis=1))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.measure, dtype=dtype)

    def table(self) -> Table:
        """A line for each (state, action) that is visited."""
        model, pairs = self.problem.model, np.argwhere(self.measure > 0)
        kept, stops = shown(len(pairs)), self.problem.criterion.stopping_states(model)
        state, action = pairs[kept].T
        visits = column(self.measure[state, action].tolist())
        played = ("(stops)" if stops[s] else model.actions.text(a) for s, a in pairs[kept])
        cells = zip(map(model.states.text, state), played, visits, strict=True)
        heading = _MEASURES[self.problem.criterion.name].heading
        return Table(["state", "action", heading], with_gaps(kept, cells), "llr")

    def blocks(self) -> list[Block]:
        """The setting, the kernel that is meant, and the visits."""
        case = "best" if self.problem.is_optimistic else "worst"
        kernel = "model's" if self.problem.sets is None else f"{case}-case"
        return [f"{self.problem.description()}\nOccupancy under the {kernel} kernel.", self.table()]

    def to_dict(self) -> dict[str, Any]:
        """The law of the first state, and the visits by state and action."""
        model = self.problem.model
        return json_ready(
            {
                "setting": self.problem.description().splitlines(),
                "states": json_labels(model.states),
                "actions": json_labels(model.actions),
                "initial": self.initial,
                "measure": spelt_infinities(self.measure),
            }
        )


def occupancy(
    problem: MDP | Solution, ball: Ball | None = None, *, initial: Any = None, **options: Any
) -> Occupancy:
    """The occupancy measure of a policy, under the worst-case kernel if there is a ball.

    Args:
        problem: What `solve` or `evaluate` returned, or a model to solve first.
        ball: For a model, as for `solve`; so are the other options.
        initial: The law of the first state: a sequence, or `{state: probability}`. By default
            it is uniform on the model's initial states or, if it names none, on all.

    An exact solution gives Fractions. Where nature has several worst kernels, the measure is that
    of `solution.worst_case`; with a horizon, it is that of any one of them.
    """
    if isinstance(problem, Solution) and (ball is not None or options):
        raise InputError("a solution already has its ball and options. Give only `initial`.")
    solution = problem if isinstance(problem, Solution) else solve(problem, ball, **options)
    visits_of = solution.problem.criterion.choose("`occupancy`", _MEASURES).visits
    if solution.is_rational and not solution.is_exact:
        raise InputError("the value is only an enclosure, so no measure is exact. Solve in floats.")
    number = object if solution.is_rational else float
    solution = solution.unrounded or solution
    model, exact = solution.model, solution.is_rational
    start = read_initial(initial, model, exact)
    visits = visits_of(solution, start)
    measure = model.choices.grid(visits, mpq(0) if exact else 0).astype(number)
    return Occupancy(solution.problem, to_public(start.astype(number)), to_public(measure))


def read_initial(initial: Any, model: MDP, exact: bool) -> Array:
    """The law that `initial` gives; by default uniform on the model's initial states, or on all."""
    size = len(model.states)
    if initial is None:
        starts, uniform = model.starts if model.initial else np.arange(size), zeros(size, exact)
        uniform[starts] = mpq(1, len(starts))
        return uniform
    with located("the initial law"):
        law = Numbers.read(in_state_order(initial, model.states, 0), "its masses")
        if not (
            law.shape == (size,)
            and law.floats.min() >= 0
            and abs(law.floats.sum() - 1) <= SUM_TOLERANCE
        ):
            raise InputError(
                f"it needs {size} probabilities that sum to 1, or {{state: probability}}."
            )
    masses: Array = law.of(exact) / law.of(exact).sum()
    return masses


def _visits_by_stage(solution: StagedSolution, start: Array) -> Array:
    """Push the discounted law of the state forward through each stage's worst chain."""
    exact = solution.is_rational
    step = solution.problem.step(exact, solution.bits, plans=False)
    visits, present = zeros(len(solution.model.choices), exact), start
    for policy, future in zip(solution.stage_policies, solution.stage_values[1:], strict=True):
        visits += _by_row(solution, policy, present)
        if solution.problem.is_shared and not solution.given_policy:
            step.improve(future)  # Of her many replies to a mixture, `worst_case` is this one.
        else:
            step.evaluate(future, policy)
        chain = step.chain(policy)
        moved = present[chain.row] * chain.probability
        present = step.discount * sum_by(chain.successor, moved, len(start))
    return visits


def _discounted_visits(solution: Solution, start: Array) -> Array:
    step, policy = solution.row_values.step, solution.played
    return _by_row(solution, policy, _state_visits(step, policy, start))


def _frequencies(solution: AverageSolution, start: Array) -> Array:
    """Each recurrent class shares the mass that ends up in it by its stationary law."""
    chain = Chain.of(solution.row_values.step.chain(solution.played))
    (_, tails, heads), label = chain.graph, chain.classes.label
    entering = sum_by(heads, chain.visits(start)[tails] * chain.laws.probability, len(start))
    shares = sum_by(label, start + entering, len(start))[label] * chain.stationary()
    return _by_row(solution, solution.played, shares)


def _total_visits(solution: TotalSolution, start: Array) -> Array:
    """The visits until play stops: infinite in each recurrent class that it can reach."""
    laws = solution.row_values.step.chain(solution.played)
    chain = Chain.of(laws, until=solution.stops.states[laws.row])
    by_state = chain.visits(start)
    by_state[chain.is_recurrent & chain.graph.reachable(np.flatnonzero(start))] = np.inf
    return _by_row(solution, solution.played, by_state)


class _Measure(NamedTuple):
    heading: str
    visits: Callable[[Any, Array], Array]


_MEASURES = {
    "discounted": _Measure("discounted visits", _discounted_visits),
    "finite-horizon": _Measure("discounted visits", _visits_by_stage),
    "average": _Measure("long-run frequency", _frequencies),
    "total": _Measure("expected visits", _total_visits),
    "reach": _Measure("expected visits", _total_visits),
}


def _by_row(solution: Solution, policy: Policy, by_state: Array) -> Array:
    visits = zeros(len(solution.model.choices), solution.is_rational)
    if policy.mixture is not None:
        start, weights = policy.mixture
        by_state = np.repeat(by_state, np.diff(start)) * weights.of(solution.is_rational)
    visits[policy.rows] = by_state
    return visits


def _state_visits(step: Step, policy: Policy, start: Array) -> Array:
    """The x with x = μ + αPᵀx."""
    backward, discount = step.chain(policy).transposed(), step.discount
    size, rate = len(start), float(1 - step.model.discount)
    if start.dtype == object:
        return solve_discounted(backward, discount, start)
    # The L1 norm of the residual, over 1 − α, bounds that of the error.
    x, residual = np.zeros(size), start
    for _ in range(10):
        x = np.maximum(x + solve_chain(backward, discount, residual, 1e-8 * magnitude(residual)), 0)
        inflow = backward.mean(x[backward.successor])
        residual = start + discount * inflow - x
        # With α near 1, rounding alone can spoil x. Its total, 1 / (1 − α), shows that.
        if np.abs(residual).sum() <= 1e-12 * x.sum() and abs(rate * x.sum() - 1) <= _LOOSE:
            return x
    raise SolverError("floats cannot find this occupancy measure. Solve with exact=True.")
