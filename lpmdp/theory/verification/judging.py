"""`verify`."""

from dataclasses import replace
from typing import Any

import numpy as np

from lpmdp.ambiguity.ball import Ball
from lpmdp.arithmetic.arrays import Numbers
from lpmdp.arithmetic.rationals import mpq, rational
from lpmdp.bellman.backends import Setting
from lpmdp.errors import BeyondFloatsError, InputError
from lpmdp.model.by_state import in_label_order
from lpmdp.model.mdp import MDP
from lpmdp.model.parameters import whole
from lpmdp.solvers.horizon import read_horizon
from lpmdp.solvers.solution import Solution
from lpmdp.solvers.solving import read_values, solve_setting
from lpmdp.theory.claims.enclosing import measuring_balls
from lpmdp.theory.claims.evidence import Evidence
from lpmdp.theory.claims.horizon import STAGED_CLAIMS, StagedEvidence, gather
from lpmdp.theory.claims.statements import CLAIMS
from lpmdp.theory.constants.smallest import require_measurable
from lpmdp.theory.truth import read_true_kernel, under
from lpmdp.theory.verdicts import Finding, Verdict
from lpmdp.theory.verification.crosscheck import solve_twice
from lpmdp.theory.verification.estimates import vouched
from lpmdp.theory.verification.result import Verification
from lpmdp.theory.verification.without_truth import WithoutTruth

#: Up to these sizes, a claim that floats cannot decide is redone in rationals unasked.
EXACT_STATES, EXACT_ENTRIES, EXACT_STAGES = 60, 10_000, 200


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
    horizon: int | None = None,
    terminal_rewards: Any = None,
) -> Verification:
    """Check the Neufeld–Sester bound on V^true − V, its hypotheses and its lemmas.

    Args:
        model: The problem. Its kernel is the centre of the ball.
        ball: By default the model's own. A set of another kind than Wasserstein is held to the
            bound of a Wasserstein ball that contains it.
        true: A model whose transitions are the true kernel. Its rewards and discount are not
            used. By default the true kernel is the file's `true_next`, or else the centre.
        starts: Your own L_r-Lipschitz functions for Lemmas 4.1 and 4.2 to start from.
        backend: By default both back ends, each checking the other. `cvxpy` insists on that for
            every step whatever the size, and `compiled` does without cvxpy.
        solver: The cvxpy solver.
        exact: Work in rationals, and report Fractions.
        tolerance: As for `solve`.
        seed: For the random start and kernel, and for the sample of steps.
        horizon: As for `solve`. The bound is then that of Lemma 4.2 after so many steps.
        terminal_rewards: As for `solve`.

    >>> import lpmdp
    >>> result = verify(lpmdp.load("coin-toss"), lpmdp.Wasserstein(radius=0.5))
    >>> result.verdict, round(result.bound, 6)
    ('holds', 1.318182)
    """
    stages = read_horizon(horizon, terminal_rewards, model)
    if not isinstance(model, MDP) or (ball is None and model.ball is None):
        raise InputError(
            "verifying needs a model and a ball. Add --radius (in Python, pass a ball)."
        )
    ball, true_kernel = ball or model.ball, read_true_kernel(model, true)
    if not model.has_law and true_kernel is not model.kernel:
        model = model.replace(kernel=true_kernel, true_kernel=None)  # As good a centre as any.
    setting = Setting.of(model, ball, backend, solver, horizon=stages)
    if not model.has_law:
        return WithoutTruth(solve_setting(setting, exact=exact, tolerance=tolerance))
    if exact:
        setting.require_exact()
    assert setting.sets is not None
    balls = measuring_balls(setting.sets)
    require_measurable(under(true_kernel, balls), balls.geometry, exact)
    starts, seed = _read_starts(starts, model), whole(seed, "seed", 0)
    if starts and stages:
        raise InputError("with a horizon, the lemmas start from the terminal rewards. Give those.")

    def evidence_from(solution: Solution) -> Evidence:
        return gather(solution, true_kernel, tolerance, starts, seed)

    try:
        solution, programs, account = solve_twice(setting, backend.strip().lower(), tolerance, seed)
    except BeyondFloatsError:
        if not exact:
            raise
        programs, account = 0, "This is beyond floats, so cvxpy gave no second opinion."
    rough = None
    if not exact:
        rough = evidence_from(solution)
        if not solution.is_proved:
            findings = vouched(rough, judge, _suits_rationals(replace(setting, sets=balls)))
            return Verification(rough, findings, False, programs, account)
        findings = judge(rough)
        is_open = any(finding.verdict == Verdict.UNDECIDED for finding in findings)
        if not (is_open and _suits_rationals(setting)):
            return Verification(rough, findings, False, programs, account)
        account += " A claim was too close for floats, so all were decided in exact arithmetic."
        tolerance = min(rational(tolerance), mpq(1, 10**30))
    setting = replace(setting, backend="compiled")
    evidence = evidence_from(solve_setting(setting, exact=True, tolerance=tolerance))
    return Verification(evidence, judge(evidence), exact, programs, account, rough)


def judge(evidence: Evidence) -> tuple[Finding, ...]:
    """The verdict on every claim."""
    claims = STAGED_CLAIMS if isinstance(evidence, StagedEvidence) else CLAIMS
    return tuple(claim.judge(evidence, evidence.hypotheses) for claim in claims.values())


def _suits_rationals(setting: Setting) -> bool:
    model, sets, horizon = setting.model, setting.sets, setting.horizon
    return (
        len(model.states) <= EXACT_STATES
        and len(model.kernel.successor) <= EXACT_ENTRIES
        and not (sets and sets.not_exact)
        and not (horizon and horizon.stages > EXACT_STAGES)
    )


def _read_starts(starts: Any, model: MDP) -> tuple[Numbers, ...]:
    """From one function on the states, or several."""
    if isinstance(starts, list | tuple):
        starts = [in_label_order(start, model.states) for start in starts]
    given = Numbers.read(() if starts is None else in_label_order(starts, model.states), "`starts`")
    rows = given.rearranged(np.atleast_2d) if given.floats.size else given
    return tuple(read_values(rows[k], model, "a start") for k in range(rows.shape[0]))
