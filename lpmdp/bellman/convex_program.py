"""The step for any set that has cvxpy constraints, with one convex program for each row or state.

A cone solver returns a law that meets the constraints only nearly, and how much that matters
depends on the set. So there are two kinds of error bound:

- A built-in set has a compiled step, whose bracket proves how far the solver's value is off.
- For any other set, the error is estimated from the solver's tolerance and from each constraint's
  violation at the price of its multiplier. That is first-order reasoning, and no proof.
"""

import warnings
from collections.abc import Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy.linalg import block_diag

from lpmdp.ambiguity.sets import AmbiguitySets, joint_law
from lpmdp.arithmetic.arrays import Array, extremes, magnitude, offsets
from lpmdp.bellman.cvxpy_solvers import has_tolerance, run_solver, solvers_to_try
from lpmdp.bellman.cvxpy_step import RowByRowStep, StateAnswer, StateByStateStep
from lpmdp.bellman.equilibration import equilibrated
from lpmdp.bellman.row import RowOutcomes
from lpmdp.bellman.step import Step, rounding
from lpmdp.errors import InputError, LpmdpError, SolverError, located

#: As shares of max f − min f: an error above GOOD sends a row on to the next attempt, and one
#: that stays above POOR is a failure. Above WRONG it is more than a cone solver's inaccuracy.
GOOD, POOR, WRONG = 1e-8, 1e-5, 1e-3
#: How many times the first-order estimate is taken. Near a tangency it is short by about two.
_CAUTION = 10
#: Programs are kept between backups until they have this many variables, about 400 MB.
_KEPT_VARIABLES = 2_000_000
_TOLERANCES = 1e-10, 1e-8
#: What a solver is taken to reach when its tolerances cannot be set.
_USUAL_TOLERANCE = 1e-7


class UnsolvedError(SolverError):
    """The solvers did not get close enough to the optimum."""


class Answer(NamedTuple):
    """A solver's law, and an estimate of its objective's error: infinite unless it is `optimal`."""

    law: Array
    estimate: float
    solver: str


def row_constraints(sets: AmbiguitySets, row: int) -> tuple[cp.Variable, list[cp.Constraint]]:
    """The `joint_law` of `row` and any tied to it, and the constraints that keep it in the set."""
    with located(sets.place(row)):
        if not len(sets.destinations(row)):
            raise InputError("the set is empty: its parts have no next state in common.")
        law, parts = joint_law(sets, sets.tied_rows(row))
        constraints = [*(cp.sum(part) == 1 for part in parts), *sets.constraints(law, row)]
        for constraint in constraints:
            whole = cp.Problem(cp.Minimize(0), [constraint]).is_mixed_integer()
            if whole or not constraint.is_dcp():
                raise InputError(
                    f"the set is not convex by cvxpy's rules, because of {str(constraint)[:120]}. "
                    "Write convex <= concave or affine == affine, without integer variables."
                )
        return law, constraints if sets.has_compiled_step else equilibrated(law, constraints)


def answers(problem: cp.Problem, law: cp.Variable, named: str | None) -> Iterator[Answer]:
    """Solve an objective of size about 1 in one way after another. Raise if none succeeds."""
    solvers = ["HIGHS", "CLARABEL"] if problem.is_lp() else ["CLARABEL", "SCS"]
    outcomes, succeeded = {}, False
    for solver in solvers if named is None else solvers_to_try(named):
        for tolerance in _TOLERANCES if has_tolerance(solver) else (_USUAL_TOLERANCE,):
            outcomes[solver] = status = run_solver(problem, solver, tolerance)
            if status not in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE):
                continue
            mass = np.maximum(law.value, 0)
            if not 0 < mass.sum() < np.inf:
                continue
            law.value = mass = mass / mass.sum()
            estimate = np.inf
            if status == cp.OPTIMAL:
                succeeded = True
                missed = sum(map(_cost_of_violation, problem.constraints))
                estimate = _CAUTION * (tolerance + missed)
            yield Answer(mass, estimate, solver)
        if not succeeded and outcomes[solver] == cp.INFEASIBLE:
            raise InputError(
                "the set is empty: no law meets its constraints. Loosen them or, if they have tiny "
                "coefficients, bring those nearer to 1."
            )
    if not succeeded:
        tried = "; ".join(f"{solver}: {outcome}" for solver, outcome in outcomes.items())
        raise UnsolvedError(
            f"the convex program was not solved ({tried}). Try another solver; a set with no "
            "interior is best written with == constraints."
        )


def _cost_of_violation(constraint: cp.Constraint) -> float:
    """A solver that overlooks a constraint prices it at 0, so no price counts as less than 1."""
    with warnings.catch_warnings(action="ignore"):  # The point may be outside a function's domain.
        missed = np.abs(constraint.residual)  # `violation()` would count only the worst entry.
    prices = [np.abs(dual.value) for dual in constraint.dual_variables if dual.value is not None]
    is_by_entry = [price.shape for price in prices] == [missed.shape]
    price = prices[0] if is_by_entry else max(map(np.max, prices), default=0)
    cost = float(np.sum(np.maximum(price, 1) * missed))
    return cost if np.isfinite(cost) else np.inf


class _Attempt(NamedTuple):
    """An answer, what its caller read from it, and how far its objective may be off."""

    off: float
    reading: Any
    answer: Answer


def _closest(
    attempts: Iterator[_Attempt], spread: float, noise: float, place: str, *, is_judged: bool
) -> _Attempt:
    """The first good attempt, or else the best one. Raise if even that is poor."""
    tried = []
    try:
        for attempt in attempts:
            if attempt.off <= GOOD * spread + noise:
                return attempt
            tried.append(attempt)
    except LpmdpError as failure:  # No solver was sure, but the compiled step may confirm one.
        if not any(attempt.off <= POOR * spread for attempt in tried):
            raise type(failure)(f"{place}: {failure}") from None
    best = min(tried, key=lambda attempt: attempt.off)
    if not best.off <= POOR * spread + noise:
        cause = "differs from the compiled solver" if is_judged else "may be off"
        raise (SolverError if best.off > WRONG * spread else UnsolvedError)(
            f"{place}: {best.answer.solver} {cause} by {best.off / (spread or 1):.1e} of the "
            "outcomes' range. Try another solver or back end, or bring a set's coefficients nearer "
            "to 1."
        )
    return best


class ConicStep(RowByRowStep):
    """Minimises each row's mean outcome in cvxpy. The `compiled` step, if any, checks it."""

    remedy = 'Use a built-in set with the compiled back end, support="listed", or fewer states.'

    def __init__(self, sets: AmbiguitySets, solver: str | None, compiled: Step | None) -> None:
        sizes = sets.program_sizes()
        super().__init__(sets, solver, sizes)
        self._compiled = compiled
        self._problems: dict[int, tuple[cp.Problem, cp.Variable, cp.Parameter]] = {}
        self._is_kept = sizes.cumsum() <= _KEPT_VARIABLES

    def solve_rows(self, v: Array, rows: list[int]) -> Iterator[tuple[float, float]]:
        """Solve one row after another, and compare each with the compiled step's Q, if any."""
        expected: Any = [None] * len(rows)
        doubt = 0.0
        if self._compiled:
            expected, doubt = self._compiled.values(v, np.array(rows))
        for row, q in zip(rows, expected, strict=True):
            yield self._solve(v, row, q, doubt)

    def _solve(
        self, v: Array, row: int, expected: float | None, doubt: float
    ) -> tuple[float, float]:
        model, seen = self.model, RowOutcomes.in_row(self.sets, row, v)
        f, reward = seen.f, seen.reward
        if not model.choices.is_live[row]:
            self._laws[row] = seen.outcomes, np.ones(1)
            return f[0], rounding(1, magnitude(reward) + magnitude(v[seen.next_state]))
        problem, law, scaled = self._problem(row)
        spread = np.ptp(f)
        noise = doubt + rounding(len(f), magnitude(reward) + magnitude(v))
        scaled.value = (f - f.min()) / (spread or 1)

        def judged(answer: Answer) -> _Attempt:
            value = f.min() + spread * (answer.law @ scaled.value)
            if expected is not None:
                return _Attempt(abs(value - expected), value, answer)
            is_optimal = answer.estimate < np.inf
            return _Attempt(spread * answer.estimate if is_optimal else np.inf, value, answer)

        attempts, place = map(judged, answers(problem, law, self._solver)), self.sets.place(row)
        off, value, answer = _closest(
            attempts, spread, noise, place, is_judged=expected is not None
        )
        self._laws[row] = seen.outcomes, answer.law
        self._runs[answer.solver] += 1
        self.programs += 1
        return value, off + noise

    def _problem(self, row: int) -> tuple[cp.Problem, cp.Variable, cp.Parameter]:
        if row in self._problems:
            return self._problems[row]
        law, constraints = row_constraints(self.sets, row)
        outcomes = cp.Parameter(law.size)
        built = cp.Problem(cp.Minimize(outcomes @ law), constraints), law, outcomes
        if self._is_kept[row]:
            self._problems[row] = built
        return built


class SharedConicStep(StateByStateStep):
    """Minimises u, with each action's mean at most u. The multipliers are the best policy."""

    def __init__(self, sets: AmbiguitySets, solver: str | None) -> None:
        super().__init__(sets, solver)
        self._constraints = cache(partial(row_constraints, sets))

    def solve_state(self, v: Array, rows: range, weight: Array | None) -> StateAnswer:
        """See `StateByStateStep.solve_state`."""
        seen = [RowOutcomes.in_row(self.sets, row, v) for row in rows]
        least, most = np.array([extremes(row.f) for row in seen]).T
        # An action that is never above another's lowest outcome would only spoil the scaling.
        kept = np.flatnonzero(most >= least.max() if weight is None else weight)
        spread, base = (most - least)[kept].max(), least[kept].max()
        noise = rounding(
            sum(len(row.f) for row in seen),
            max(magnitude(seen[a].reward) for a in kept) + magnitude(v),
        )
        off, mass, played = 0.0, np.ones(len(rows)), np.eye(len(rows))[0]
        if self.model.choices.is_live[rows[0]]:
            law, constraints = self._constraints(rows[0])
            outcomes = block_diag(*((row.f - base) / (spread or 1) for row in seen))
            means, level = len(rows) * outcomes[kept] @ law, cp.Variable(name="level")
            goal = (means if weight is None else weight[kept] @ means) <= level
            problem = cp.Problem(cp.Minimize(level), [goal, *constraints])

            def judged(answer: Answer) -> _Attempt:
                off = spread * answer.estimate if answer.estimate < np.inf else np.inf
                return _Attempt(off, goal.dual_value, answer)

            attempts = map(judged, answers(problem, law, self._solver))
            place = self.sets.place(rows[0])
            off, prices, answer = _closest(attempts, spread, noise, place, is_judged=False)
            mass, played[0] = len(rows) * answer.law, 0
            played[kept] = np.where(prices > GOOD, prices, 0)  # Cone solvers leave no weight at 0.
            self._runs[answer.solver] += 1
            self.programs += 1
        parts = np.split(mass, offsets(np.array([len(row.f) for row in seen]))[1:-1])
        laws = [(row.outcomes, part / part.sum()) for row, part in zip(seen, parts, strict=True)]
        q = np.array([row.f @ part for row, (_, part) in zip(seen, laws, strict=True)])
        if weight is None:
            return StateAnswer(q.max(), off + noise, q, played, laws)
        return StateAnswer(weight @ q, off + noise, q, weight, laws)
