"""The discounted criterion: V = E Σ_t α^t r_t, the only fixed point of the Bellman operator T."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from lpmdp.arithmetic.arrays import Array
from lpmdp.arithmetic.rationals import ROUNDOFF, mpq
from lpmdp.bellman.step import Step
from lpmdp.errors import BeyondFloatsError, ConvergenceError, one_of
from lpmdp.model.policy import Policy
from lpmdp.solvers.bracket import FixedPoint
from lpmdp.solvers.criteria import Criterion, SolveOptions
from lpmdp.solvers.exact import bits_for, enclose, finish
from lpmdp.solvers.iteration import policy_iteration, value_iteration
from lpmdp.solvers.operators import OptimalityOperator, PolicyOperator
from lpmdp.solvers.solution import RowValues, Solution

if TYPE_CHECKING:
    from lpmdp.model.mdp import MDP
    from lpmdp.solvers.problem import RobustProblem

#: Each method, with the iterations that it may take by default.
METHODS = {
    "policy-iteration": (policy_iteration, 10_000),
    "value-iteration": (value_iteration, 1_000_000),
}
#: The tolerance of the float solve that an exact one starts from.
_BEST_OF_FLOATS = mpq(1e-13)


@dataclass(frozen=True, eq=False, repr=False)
class DiscountedSolution(Solution):
    """A solution of V = TV, with a stationary policy."""

    @cached_property
    def row_values(self) -> RowValues:
        """Every row solved against V."""
        relative_value, offset, error, _, _ = self.fixed_point
        step = self.problem.step(self.is_rational, self.bits)
        q, noise = step.reply(relative_value, self.given_policy)
        q = q + step.discount * offset
        if not self.is_rational:
            noise += 2 * ROUNDOFF * (abs(offset) + np.abs(q))
        return RowValues(q, step.discount * error + noise, step)


@dataclass(frozen=True)
class Discounted(Criterion):
    """The process never ends, and a reward t time steps ahead counts α^t."""

    name, is_contraction = "discounted", True

    def validate(self, problem: "RobustProblem") -> None:
        """The discount must be below 1."""
        problem.model.require_discounting()

    def check_options(self, options: SolveOptions) -> None:
        """Both methods take a start and a limit on iterations."""
        _method(options)

    def solve_in_floats(
        self, problem: "RobustProblem", policy: Policy | list[Policy] | None, options: SolveOptions
    ) -> Solution:
        """Policy iteration or value iteration."""
        method, step = _method(options), problem.step(plans=False)
        iterate, usual = METHODS[method]
        most, operator = options.max_iterations or usual, _operator(step, policy)
        point = iterate(operator, float(options.tolerance), most, options.start)
        name = method if policy is None else "evaluation"
        solution = DiscountedSolution(
            problem, point, operator.policy, name, step.backend, step.programs
        )
        if not point.converged:
            raise ConvergenceError(
                f"after {most:,} iterations the error may still be {point.error:.1e}. Use "
                "policy iteration, a larger tolerance or more iterations.",
                solution,
            )
        return solution

    def solve_exactly(
        self, problem: "RobustProblem", policy: Policy | list[Policy] | None, options: SolveOptions
    ) -> Solution:
        """Floats find the policies, or nearly, and rationals take over from there."""
        model = problem.model
        bits = bits_for(model, problem.rewards.max_abs, options.tolerance / 10)
        step = problem.step(exact=True, bits=bits)
        try:
            rough = self.solve_in_floats(
                problem, policy, options._replace(tolerance=_BEST_OF_FLOATS)
            )
        except BeyondFloatsError:
            nothing = FixedPoint(np.zeros(len(model.states)), 0, 0, ())
            name = _method(options) if policy is None else "evaluation"
            first = Policy(model.choices.start[:-1])
            rough = DiscountedSolution(problem, nothing, first, name, step.backend, 0)
        if policy is None and problem.is_shared:
            point, played = enclose(
                step, rough.played, rough.relative_value, options.tolerance / 100
            )
        else:
            operator = _operator(step, policy, rough.played.rows)
            point, played = finish(operator, rough.relative_value), operator.policy
        return replace(rough, fixed_point=point, played=played, bits=bits)

    def description(self, model: "MDP") -> list[str]:
        """The discount in the headline says it all."""
        return []


def _method(options: SolveOptions) -> str:
    method = one_of(options.method, ("auto", *METHODS), "method")
    return "policy-iteration" if method == "auto" else method


def _operator(
    step: Step, policy: Policy | list[Policy] | None, guess: Array | None = None
) -> PolicyOperator:
    assert not isinstance(policy, list)
    return OptimalityOperator(step, guess) if policy is None else PolicyOperator(step, policy)
