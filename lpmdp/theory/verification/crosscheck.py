"""The second opinion on a robust solution: cvxpy against the compiled solver."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from lpmdp.ambiguity.wasserstein import WassersteinBalls
from lpmdp.bellman.backends import Setting
from lpmdp.bellman.compiled import CompiledStep
from lpmdp.bellman.step import Step
from lpmdp.display import counted
from lpmdp.errors import SolverError
from lpmdp.solvers.solution import Solution
from lpmdp.solvers.solving import solve_setting

#: Up to this many LP variables in a sweep, every step goes through cvxpy. A program counts as at
#: least 1,000, so this is 200 (state, action) pairs on up to 31 states.
WHOLE_SOLVE = 200_000
#: Larger models have this many steps re-solved, and fewer, but at least two, if each is huge.
SAMPLE, _SAMPLE_VARIABLES = 20, 1_000_000


class CrossCheck(NamedTuple):
    """A float solution, the programs that cvxpy solved for it, and what was done, in words."""

    solution: Solution
    programs: int
    account: str


def solve_twice(setting: Setting, backend: str, tolerance: Any, seed: int) -> CrossCheck:
    """Solve with both back ends as far as the size allows, and raise if they disagree."""
    balls = setting.sets
    assert balls is not None
    if not balls.has_kernel:
        only = solve_setting(setting, tolerance=tolerance)
        account = (
            f"Only {only.backend} can solve this set, so the gaps and ratios are estimates. The "
            "verdicts rest on the proved gaps of the ball around the set."
        )
        return CrossCheck(only, only.cvxpy_steps, account)
    compiled = solve_setting(replace(setting, backend="compiled"), tolerance=tolerance)
    if backend == "compiled":
        return CrossCheck(compiled, 0, "Solved by the compiled solver alone.")
    from lpmdp.bellman.programs.conic import UnsolvedError

    try:
        return _second_opinion(setting, compiled, backend, tolerance, seed)
    except UnsolvedError:
        if backend == "cvxpy":
            raise
    account = "The cone solvers gave up on this set, so the compiled solver's bracket stands alone."
    return CrossCheck(compiled, 0, account)


def _second_opinion(
    setting: Setting, compiled: Solution, backend: str, tolerance: Any, seed: int
) -> CrossCheck:
    balls = setting.sets
    assert balls is not None
    sizes = balls.program_sizes()
    # A long horizon takes more sweeps than the few of policy iteration that the limit allows for.
    sweeps = 1 if setting.horizon is None else max(setting.horizon.stages / 10, 1)
    if backend == "cvxpy" or sizes.sum() * sweeps <= WHOLE_SOLVE:
        other = solve_setting(replace(setting, backend="cvxpy"), tolerance=tolerance)
        differences = np.abs(other.value - compiled.value)
        state = int(differences.argmax())
        place = f"state {setting.model.states.text(state)}"
        _require_agreement(differences[state], other.error_bound + compiled.error_bound, place)
        solved = f"{other.backend} ({counted(other.cvxpy_steps, setting.program_noun)})"
        account = f"Every robust step went through {solved}; the compiled solver agrees."
        if not other.cvxpy_steps:
            account = "Nature has no useful move in any step, so no program needed solving."
        return CrossCheck(compiled, other.cvxpy_steps, account)

    from lpmdp.bellman.programs.linear import CvxpyStep

    live = np.flatnonzero(setting.model.choices.is_live)
    count = min(max(_SAMPLE_VARIABLES // int(sizes.max()), 2), SAMPLE, len(live))
    rows = np.random.default_rng(seed).choice(live, count, replace=False)
    first, v = compiled.setting.step(), compiled.fixed_point.shape
    q, error = first.values(v, rows)
    if isinstance(balls, WassersteinBalls) and isinstance(first, CompiledStep):
        second: Step = CvxpyStep(balls, setting.solver, first.multipliers)
    else:
        second = replace(setting, backend="cvxpy").step()
    other_q, other_error = second.values(v, rows)
    differences = np.abs(q - other_q)
    _require_agreement(
        differences.max(),
        error + other_error,
        setting.model.choices.describe(rows[differences.argmax()]),
    )
    account = (
        f"Too large for cvxpy throughout, so solved by the compiled solver; a sample of {count} "
        f"steps (seed {seed}) through {second.backend} agrees."
    )
    return CrossCheck(compiled, second.programs, account)


def _require_agreement(difference: float, allowed: float, place: str) -> None:
    if not difference <= allowed:
        raise SolverError(
            f"{place}: cvxpy and the compiled solver differ by {difference:.2e}, beyond their "
            f"error bounds ({allowed:.2e}). This is a fault in lpmdp; please report it with the "
            "model."
        )
