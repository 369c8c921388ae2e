"""Choosing and running cvxpy's solvers. Callers judge the answers for themselves."""

import warnings
from functools import cache
from typing import Any

import cvxpy as cp

from lpmdp.errors import InputError, suggestion

#: For each solver, the finest tolerance that it tends to reach, and the options that set it.
_TOLERANCES = {
    "CLARABEL": (1e-11, ("tol_gap_abs", "tol_gap_rel", "tol_feas")),
    "ECOS": (1e-11, ("abstol", "reltol", "feastol")),
    "HIGHS": (1e-10, ("primal_feasibility_tolerance", "dual_feasibility_tolerance")),
    "SCS": (1e-9, ("eps_abs", "eps_rel")),
}
_OPTIONS: dict[str, dict[str, Any]] = {
    "ECOS": {"max_iters": 200},
    # HiGHS drops smaller coefficients. Its default is 1e-9, and this is the least that it takes.
    "HIGHS": {"small_matrix_value": 1e-12},
    # Left alone, SCS spends many seconds on a program that it will not solve.
    "SCS": {"max_iters": 5_000},
}
#: How the solvers that catch Ctrl-C themselves report it.
_INTERRUPTED = {"ECOS": ("exitFlag", -4), "SCS": ("status_val", -5)}


@cache
def _installed() -> list[str]:
    return list(cp.installed_solvers())


def solvers_to_try(named: str | None) -> list[str]:
    """The named solver alone; by default ECOS, where it is installed, and then HiGHS."""
    if named is None:
        usual: list[str] = [name for name in ("ECOS", "HIGHS") if name in _installed()]
        if usual:
            return usual
        raise InputError(
            "cvxpy can load neither ECOS nor HiGHS to solve the linear programs. Run "
            "`pip install --upgrade --force-reinstall highspy`, or name another solver, as in "
            '--solver clarabel (solver="clarabel").'
        )
    if str(named).upper() not in _installed():
        remedy = suggestion(named, map(str.lower, _installed()))
        if str(named).upper() == "ECOS":
            remedy = "Run `pip install ecos`, which may need a C compiler, or leave the solver out."
        raise InputError(f"cvxpy has no solver {named!r} installed. {remedy}")
    return [named.upper()]


def has_tolerance(solver: str) -> bool:
    """Whether `run_solver` knows how to set this solver's tolerance."""
    return solver in _TOLERANCES


def run_solver(problem: cp.Problem, solver: str, tolerance: float | None = None, **own: Any) -> str:
    """Solve to `tolerance`, by default the solver's finest. Return cvxpy's status, or `failed`."""
    finest, names = _TOLERANCES.get(solver, (None, ()))
    options = dict.fromkeys(names, tolerance or finest) | _OPTIONS.get(solver, {}) | own
    try:
        with warnings.catch_warnings(action="ignore"):
            _solve_interruptibly(problem, solver, options)
    except (cp.SolverError, ValueError):  # HiGHS fails with a ValueError.
        return "failed"
    return str(problem.status)


def _solve_interruptibly(problem: cp.Problem, solver: str, options: dict[str, Any]) -> None:
    """`problem.solve`, except that Ctrl-C gets through: ECOS and SCS call it a failure."""
    data, chain, inverse = problem.get_problem_data(solver, solver_opts=dict(options))
    raw = chain.solve_via_data(problem, data, solver_opts=dict(options))
    if solver in _INTERRUPTED:
        key, code = _INTERRUPTED[solver]
        if raw["info"][key] == code:
            raise KeyboardInterrupt
    problem.unpack_results(raw, chain, inverse)
