"""`solve` and `evaluate`."""

from dataclasses import replace
from typing import Any

import numpy as np

from lpmdp import limits
from lpmdp.ambiguity.ball import Ball
from lpmdp.arithmetic.arrays import Array, Numbers
from lpmdp.arithmetic.rationals import Rational, mpq, rational
from lpmdp.bellman.backends import Setting
from lpmdp.bellman.step import Step
from lpmdp.errors import BeyondFloatsError, ConvergenceError, InputError, one_of
from lpmdp.model.mdp import MDP
from lpmdp.model.parameters import whole
from lpmdp.solvers.exact import bits_for, finish
from lpmdp.solvers.horizon import induct, read_horizon
from lpmdp.solvers.iteration import iterate
from lpmdp.solvers.operators import Following, Optimising
from lpmdp.solvers.policies import ByStage, Policy, read_policy
from lpmdp.solvers.solution import Solution

#: Each method, with the sweeps that it may take by default.
METHODS = {"policy-iteration": 10_000, "value-iteration": 1_000_000}


def solve(
    model: MDP,
    ball: Ball | None = None,
    *,
    backend: str = "auto",
    solver: str | None = None,
    method: str = "auto",
    exact: bool = False,
    tolerance: Any = 1e-8,
    start: Any = None,
    max_iterations: int | None = None,
    nature: str = "pessimistic",
    horizon: int | None = None,
    terminal_rewards: Any = None,
) -> Solution:
    """V(x) = max_a min over P in the ball of E_P[r(x, a, Y) + αV(Y)], and a policy attaining it.

    Args:
        model: The problem.
        ball: Nature's sets. Without one this is the ordinary MDP, unless the model has only
            intervals: then it is those.
        backend: `compiled` (the default, for sets that have it) or `cvxpy`.
        solver: A cvxpy solver. By default ECOS where installed, and HiGHS if that is loose.
        method: `policy-iteration` (the default) or `value-iteration`.
        exact: Return Fractions. Where costs are irrational they are the centres of enclosures.
        tolerance: The distance allowed from the true value function, or an enclosure's width.
            Where floats cannot reach it, `error_bound` says what they did reach.
        start: A guess at the value function, such as that of a nearby problem.
        max_iterations: Sweeps after which to raise `ConvergenceError`.
        nature: With `optimistic`, nature picks the best law in the ball, not the worst.
        horizon: Stop after this many decisions. The result then also has `values` and `policies`
            for every stage, and the discount may be 1.
        terminal_rewards: What each state pays at the horizon (or costs, if the model minimises):
            a sequence, or a mapping from the states that pay anything.

    >>> import lpmdp
    >>> model = lpmdp.load("machine-replacement")
    >>> solve(model, lpmdp.Wasserstein(0.25), exact=True).value[0]
    Fraction(195, 17)
    """
    stages = read_horizon(horizon, terminal_rewards, model)
    setting = Setting.of(model, ball_for(model, ball), backend, solver, nature, stages)
    return solve_setting(setting, None, method, exact, tolerance, start, max_iterations)


def evaluate(
    model: MDP,
    policy: Any,
    ball: Ball | None = None,
    *,
    backend: str = "auto",
    solver: str | None = None,
    method: str = "auto",
    exact: bool = False,
    tolerance: Any = 1e-8,
    nature: str = "pessimistic",
    horizon: int | None = None,
    terminal_rewards: Any = None,
) -> Solution:
    """The worst-case value of a policy. The other arguments are those of `solve`.

    `policy` is a sequence with an entry for each state, or a mapping from states. An entry is an
    action, a mapping `{action: probability}`, or a row of probabilities in the order of
    `model.actions`. Nature sees which action was drawn. A policy that changes with the stage is
    a `ByStage` of these, such as the `policies` of a solution with a horizon.
    """
    if isinstance(policy, ByStage) and horizon is None:
        horizon = len(policy)
    stages = read_horizon(horizon, terminal_rewards, model)
    setting = Setting.of(model, ball_for(model, ball), backend, solver, nature, stages)
    if not isinstance(policy, ByStage):
        return solve_setting(setting, read_policy(policy, model.choices), method, exact, tolerance)
    if stages is None or stages.stages != len(policy):
        raise InputError(f"the policy has {len(policy)} stages, but the horizon is {horizon}.")
    by_stage = [read_policy(decisions, model.choices) for decisions in policy]
    return solve_setting(setting, by_stage, method, exact, tolerance)


def solve_setting(
    setting: Setting,
    policy: Policy | list[Policy] | None = None,
    method: str = "auto",
    exact: bool = False,
    tolerance: Any = 1e-8,
    start: Any = None,
    max_iterations: int | None = None,
) -> Solution:
    """`evaluate` or, without a policy, `solve`, for a setting that has been checked.

    With a horizon, `policy` may be a list with one for each stage.
    """
    model = setting.model
    method = one_of(str(method).replace("_", "-"), ("auto", *METHODS), "method")
    method = "policy-iteration" if method == "auto" else method
    width = _read_tolerance(tolerance)
    most = METHODS[method] if max_iterations is None else whole(max_iterations, "max_iterations", 1)
    if setting.horizon is not None:
        if start is not None:
            raise InputError("`start` has no meaning with a horizon. Use `terminal_rewards`.")
        policies = [policy] * setting.horizon.stages if isinstance(policy, Policy) else policy
        return induct(setting, policies, exact, width)
    assert not isinstance(policy, list)
    guess = None if start is None else model.sign * read_values(start, model, "`start`").floats

    name = method if policy is None else "evaluation"

    def operator(step: Step, rows: Array | None = None) -> Following:
        return Optimising(step, rows) if policy is None else Following(step, policy)

    def in_floats(tolerance: float) -> Solution:
        floats = operator(setting.step(plans=False))
        point = iterate(floats, tolerance, method == "policy-iteration", most, guess)
        step = floats.step
        solution = Solution(setting, point, floats.policy, name, step.backend, step.programs)
        if not point.converged:
            raise ConvergenceError(
                f"after {most:,} sweeps the error may still be {point.error:.1e}. Use policy "
                "iteration, a larger tolerance or more iterations.",
                solution,
            )
        return solution

    if not exact:
        return in_floats(float(width))

    rewards = model.rewards if setting.sets is None else setting.sets.reach.rewards
    bits = bits_for(model, rewards.size, width / 10)
    step = setting.step(exact=True, bits=bits)
    try:
        rough = in_floats(1e-13)
    except BeyondFloatsError:
        rationals = operator(step)
        point = finish(rationals, np.zeros(len(model.states)))
        return Solution(setting, point, rationals.policy, name, step.backend, 0, bits)
    rationals = operator(step, rough.played.rows)
    point = finish(rationals, rough.fixed_point.shape)
    return replace(rough, fixed_point=point, played=rationals.policy, bits=bits)


def _read_tolerance(tolerance: Any) -> Rational:
    width = rational(tolerance, "the tolerance")
    if not width > 0:
        raise InputError(f"the tolerance is {tolerance}. Use a positive number, such as 1e-8.")
    return min(width, mpq(limits.MAGNITUDE))


def read_values(values: Any, model: MDP, what: str) -> Numbers:
    """One finite number for each state."""
    numbers = Numbers.read(values, what)
    if numbers.shape != (len(model.states),) or not (np.abs(numbers.floats) < 1e120).all():
        raise InputError(
            f"{what} needs one finite number for each of the {len(model.states)} states."
        )
    return numbers


def ball_for(model: MDP, ball: Ball | None) -> Ball | None:
    """A model that has only intervals has no ordinary problem, so they are its default."""
    return model.ball if ball is None and isinstance(model, MDP) and not model.has_law else ball
