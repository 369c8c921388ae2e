"""Who solves the robust steps in floats, and who checks them.

Up to about a hundred states cvxpy solves them and the compiled solver is the check. Beyond that
the compiled solver solves them, and cvxpy checks a sample.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from lpmdp.arithmetic.arrays import Array, magnitude
from lpmdp.arithmetic.rationals import ROUNDOFF
from lpmdp.bellman.step import Step
from lpmdp.display import counted
from lpmdp.errors import SolverError
from lpmdp.solvers.doubt import DoubtfulPolicyError
from lpmdp.solvers.problem import RobustProblem
from lpmdp.solvers.solution import Solution
from lpmdp.solvers.solve import read_tolerance, solve_problem
from lpmdp.theory.evidence import Evidence
from lpmdp.theory.verdicts import Finding

#: Up to this many LP variables in a backup, every step goes through cvxpy. A program counts as at
#: least 1,000, so this is 200 (state, action) pairs on up to 31 states.
WHOLE_SOLVE = 200_000
#: So it does up to these states and pairs, for a discounted value under Wasserstein balls. cvxpy
#: then starts from the compiled solver's V, and its own residual bounds the error.
WARM_STATES, WARM_PAIRS = 101, 2_500
#: Larger models have this many steps re-solved, and fewer, but at least two, if each is huge.
SAMPLE, _SAMPLE_VARIABLES = 20, 1_000_000

#: Takes a robust solution to its evidence, if any is wanted, and the verdicts.
Examine = Callable[[Solution], tuple[Evidence | None, tuple[Finding, ...]]]


class CrossCheck(NamedTuple):
    """A float solution, what `Examine` made of it, and the programs that cvxpy solved for both."""

    solution: Solution
    evidence: Evidence | None
    findings: tuple[Finding, ...]
    programs: int
    #: Completes "Every robust step ...".
    route: str


def solve_through_cvxpy(problem: RobustProblem, tolerance: Any, start: Any = None) -> Solution:
    """Solve with cvxpy in every step. A Wasserstein ball's LP is in `bellman.wasserstein_lp`."""
    return solve_problem(replace(problem, backend="cvxpy"), tolerance=tolerance, start=start)


def solve_and_crosscheck(
    problem: RobustProblem,
    backend: str,
    tolerance: Any,
    seed: int,
    examine: Examine,
    known: Solution | None = None,
) -> CrossCheck:
    """Solve with both back ends as far as the size allows, and raise if they disagree.

    A `known` solution in floats stands for that of its back end.
    """
    sets = problem.sets
    assert sets is not None
    solved = {known.problem.backend: known} if known else {}
    compiled = solved.get("compiled") or solve_problem(
        replace(problem, backend="compiled"), tolerance=tolerance
    )

    def without_cvxpy(programs: int, remark: str) -> CrossCheck:
        route = f"went through the compiled solver{remark}."
        return CrossCheck(compiled, *examine(compiled), programs, route)

    if backend == "compiled":
        return without_cvxpy(0, " alone")
    from lpmdp.bellman.convex_program import UnsolvedError

    # A long horizon takes more backups than the few of policy iteration that the limit allows for.
    backups = max(problem.criterion.stages / 10, 1)
    model, start = problem.model, None
    try:
        if backend == "auto" and sets.program_sizes().sum() * backups > WHOLE_SOLVE:
            fits = len(model.states) <= WARM_STATES and len(model.choices) <= WARM_PAIRS
            if not (fits and sets.wasserstein and problem.criterion.name == "discounted"):
                return without_cvxpy(*_sample(compiled, seed))
            start = None if "cvxpy" in solved else model.sign * compiled.relative_value
        solution = solved.get("cvxpy") or solve_through_cvxpy(problem, tolerance, start)
        require_same_values(solution, compiled, "cvxpy and the compiled solver")
        misses_tolerance = solution.error_bound > max(
            read_tolerance(tolerance), compiled.error_bound
        )
        if backend == "auto" and misses_tolerance and not sets.wasserstein:
            remark = f", since {solution.backend} missed the tolerance; its V agrees"
            return without_cvxpy(solution.cvxpy_steps, remark)
        return _recheck_steps(solution, compiled.problem, examine, start is not None)
    except DoubtfulPolicyError:
        if backend == "cvxpy":
            raise
        return without_cvxpy(0, ", which stands alone, since cvxpy left the policy in doubt")
    except UnsolvedError:
        if backend == "cvxpy":
            raise
    return without_cvxpy(0, ", which stands alone, since the cone solvers gave up on this set")


def _recheck_steps(
    solution: Solution, compiled: RobustProblem, examine: Examine, is_warm: bool
) -> CrossCheck:
    """Examine cvxpy's solution, and have the compiled solver repeat the steps that this takes."""
    evidence, findings = examine(solution)
    work = [(solution.backend, solution.cvxpy_steps)]
    for reply in evidence.replies if evidence else ():
        rows = np.arange(len(reply.q))
        _require_same_steps(compiled.step(), reply.v, rows, reply.q, reply.error)
        work.append((reply.backend, reply.programs))
    programs = sum(count for _, count in work)
    route = "left nature no useful move, so no program needed solving."
    if programs:
        named = (name.removeprefix("cvxpy with ").split(" and ") for name, count in work if count)
        solvers = " and ".join(dict.fromkeys(name for names in named for name in names))
        route = (
            f"went through cvxpy with {solvers} ({counted(programs, compiled.program_noun)}), "
            "unless nature had no useful move; the compiled solver agrees"
            + (", and its V was cvxpy's starting point." if is_warm else ".")
        )
    return CrossCheck(solution, evidence, findings, programs, route)


def _sample(compiled: Solution, seed: int) -> tuple[int, str]:
    """Repeat some steps through cvxpy. Return the number of programs, and a remark on them."""
    from lpmdp.bellman.wasserstein_lp import CvxpyStep

    problem, sets = compiled.problem, compiled.problem.sets
    assert sets is not None
    live = np.flatnonzero(problem.model.choices.is_live)
    count = min(max(_SAMPLE_VARIABLES // int(sets.program_sizes().max()), 2), SAMPLE, len(live))
    rows = np.random.default_rng(seed).choice(live, count, replace=False)
    v = compiled.relative_value
    q, error = problem.step().optima(v, rows)
    if balls := sets.wasserstein:
        second: Step = CvxpyStep(balls, problem.solver, limited=False)
    else:
        second = replace(problem, backend="cvxpy").step()
    _require_same_steps(second, v, rows, q, error)
    check = f"agrees with {second.backend} ({counted(second.programs, problem.program_noun)})"
    return second.programs, (
        f", since the problem is too large for cvxpy throughout; a sample of "
        f"{counted(count, 'step')} (seed {seed}) "
        + (check if second.programs else "left nature no useful move, and cvxpy nothing to solve")
    )


def require_same_values(one: Solution, other: Solution, who: str) -> None:
    """Raise unless two solutions agree within their error bounds, at every stage."""
    first, second = (solution.stages()[0].astype(float) for solution in (one, other))
    differences = np.abs(first - second).max(axis=0)
    allowed = float(one.error_bound + other.error_bound) + 2 * ROUNDOFF * magnitude(second)
    place = f"state {one.model.states.text(int(differences.argmax()))}"
    _require_agreement(differences.max(), allowed, f"{place}: {who}")


def _require_same_steps(step: Step, v: Array, rows: Array, q: Array, error: Array) -> None:
    """Raise unless `step` finds the same Q, which the other back end found to within `error`."""
    own, own_error = step.optima(v, rows)
    differences = np.abs(q - own)
    allowed = error + own_error
    worst = int((differences - allowed).argmax())
    who = f"{step.model.choices.describe(rows[worst])}: cvxpy and the compiled solver"
    _require_agreement(differences[worst], allowed[worst], who)


def _require_agreement(difference: float, allowed: float, who: str) -> None:
    if not difference <= allowed:
        raise SolverError(
            f"{who} differ by {difference:.2e}, beyond their error bounds ({allowed:.2e}). This is "
            "a fault in lpmdp; please report it with the model."
        )
