"""`verify`."""

from typing import Any

import numpy as np

from lpmdp.ambiguity.ball import Ball
from lpmdp.ambiguity.wasserstein import WassersteinBalls
from lpmdp.arithmetic.rationals import mpq, rational
from lpmdp.bellman.backends import Setting
from lpmdp.errors import InputError, located
from lpmdp.model.kernel import Kernel
from lpmdp.model.mdp import MDP
from lpmdp.solvers.solving import read_values, solve_setting
from lpmdp.theory.claims import CLAIMS
from lpmdp.theory.crosscheck import solve_twice
from lpmdp.theory.evidence import Evidence
from lpmdp.theory.verdicts import Finding, Verdict
from lpmdp.theory.verification import Verification

#: Up to these sizes, a claim that floats cannot decide is redone in rationals unasked.
EXACT_STATES, EXACT_ENTRIES = 60, 10_000


def verify(
    model: MDP,
    ball: Ball | None = None,
    *,
    true: MDP | None = None,
    starts: Any = (),
    backend: str = "auto",
    solver: str | None = None,
    exact: bool = False,
    tolerance: Any = 1e-8,
    seed: int = 0,
) -> Verification:
    """Check the Neufeld–Sester bound on V^true − V, its hypotheses and its lemmas.

    Args:
        model: The problem. Its kernel is the centre of the ball.
        ball: A Wasserstein ball; by default the model's own.
        true: A model whose transitions are the true kernel. Its rewards and discount are not
            used. By default the true kernel is the file's `true_next`, or else the centre.
        starts: Your own L_r-Lipschitz functions for Lemmas 4.1 and 4.2 to start from.
        backend: By default both back ends, each checking the other. `cvxpy` insists on that for
            every step whatever the size, and `compiled` does without cvxpy.
        solver: The cvxpy solver.
        exact: Work in rationals, and report Fractions.
        tolerance: As for `solve`.
        seed: For the random start and kernel, and for the sample of steps.

    >>> import lpmdp
    >>> result = verify(lpmdp.load("coin-toss"), lpmdp.Wasserstein(radius=0.5))
    >>> result.verdict, round(result.bound, 6)
    ('holds', 1.318182)
    """
    setting = Setting.of(model, ball or getattr(model, "ball", None), backend, solver)
    if not isinstance(setting.sets, WassersteinBalls):
        raise InputError(
            "verifying needs a Wasserstein ball. Add --radius (in Python, pass a ball)."
        )
    true_kernel = _true_kernel(model, true)
    given = [starts] if len(starts) and not np.ndim(starts[0]) else starts
    starts = tuple(read_values(start, model, "a start") for start in given)
    solution, programs, account = solve_twice(setting, backend.strip().lower(), tolerance, seed)

    if not exact:
        evidence = Evidence.gather(solution, true_kernel, tolerance, starts, seed)
        findings = judge(evidence)
        is_small = (
            len(model.states) <= EXACT_STATES and len(model.kernel.successor) <= EXACT_ENTRIES
        )
        if not (is_small and any(finding.verdict == Verdict.UNDECIDED for finding in findings)):
            return Verification(evidence, findings, False, programs, account)
        account += " A claim was too close for floats, so all were decided in exact arithmetic."
        tolerance = min(rational(tolerance), mpq(1, 10**30))
    solution = solve_setting(solution.setting, exact=True, tolerance=tolerance)
    evidence = Evidence.gather(solution, true_kernel, tolerance, starts, seed)
    return Verification(evidence, judge(evidence), exact, programs, account)


def judge(evidence: Evidence) -> tuple[Finding, ...]:
    """The verdict on every claim."""
    return tuple(claim.judge(evidence, evidence.hypotheses) for claim in CLAIMS.values())


def _true_kernel(model: MDP, true: MDP | None) -> Kernel:
    if true is None:
        return model.true_kernel or model.kernel
    with located("the true model"):
        if not isinstance(true, MDP):
            raise InputError(f"it is a {type(true).__name__}. Use `lpmdp.load` or `lpmdp.MDP`.")
        for theirs, ours in ((true.states, model.states), (true.actions, model.actions)):
            if theirs != ours:
                raise InputError(
                    f"its {ours.noun}s are {theirs}. They must be {ours}, in that order."
                )
        if true.terminal != model.terminal or (true.allowed != model.allowed).any():
            raise InputError(
                "it must have the same allowed actions and terminal states as the model."
            )
    return true.kernel
