"""A model and a ball seen in fractions, with the words and symbols that describe them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from lpmdp import limits
from lpmdp.ambiguity.ball import Ball
from lpmdp.ambiguity.wasserstein import Wasserstein, WassersteinBalls
from lpmdp.arithmetic.arrays import Array, elementwise
from lpmdp.arithmetic.rationals import rational
from lpmdp.bellman.step import Step
from lpmdp.errors import InputError
from lpmdp.formats.typed import typed_policy
from lpmdp.markup import maths
from lpmdp.model.labels import Labels
from lpmdp.model.mdp import MDP
from lpmdp.model.policy import Policy
from lpmdp.model.rewards import Rewards
from lpmdp.solvers.criteria import read_criterion, require_criterion
from lpmdp.solvers.horizon import FiniteHorizon
from lpmdp.solvers.policies import read_policy
from lpmdp.solvers.problem import RobustProblem, require_model
from lpmdp.solvers.solve import solve_problem
from lpmdp.teaching.typesetting import linear

#: The most states, and (state, action) pairs, of a worked solution.
STATES, CHOICES = 200, 20_000
#: The most (transition, destination) pairs in one of its backups.
PAIRS = 2_000_000
#: The methods that are worked under each criterion. The first is the default.
METHODS = {
    "discounted": ("value-iteration", "policy-iteration", "linear-program"),
    "finite-horizon": ("backward-induction",),
    "average": ("policy-iteration", "value-iteration", "linear-program"),
    "total": ("value-iteration", "policy-iteration", "linear-program"),
}

IRRATIONAL = (
    "some transport costs d^q or budgets ε^q are irrational here, so the numbers are not "
    "fractions. Use a whole --order and, for states in the plane, --metric manhattan or --order 2."
)


@dataclass(frozen=True, eq=False)
class Lesson:
    """Values are exact arrays in the user's own sense: costs are not negated."""

    problem: RobustProblem

    @classmethod
    def of(cls, model: MDP, ball: Ball | None, **goal: Any) -> "Lesson":
        """Check that the problem can be worked. `goal` has the criterion's keywords of `solve`."""
        require_model(model)
        name = goal.pop("criterion", "discounted")
        require_criterion(name, "a worked solution", *METHODS)
        if isinstance(ball, Ball) and not isinstance(ball, Wasserstein):
            raise InputError(
                "worked solutions and answer checks are for Wasserstein balls. Use one, or no "
                "ball. Total variation is the Wasserstein distance with --metric discrete."
            )
        lesson = cls(RobustProblem.of(model, ball, criterion=read_criterion(model, name, **goal)))
        if lesson.problem.sets is not None and lesson.balls is None:
            raise InputError(
                "worked solutions are for balls of finite order, in which nature has a budget for "
                "each pair. Use such a ball, or `lpmdp solve`."
            )
        remedy = "Use a smaller model; `lpmdp solve` takes large ones."
        limits.require(len(model.states), STATES, "states in a worked solution", remedy)
        what = "(state, action) pairs in a worked solution"
        limits.require(len(model.choices), CHOICES, what, remedy)
        if lesson.balls:
            pairs = len(lesson.model.kernel.successor) * len(lesson.model.outcomes)
            limits.require(pairs, PAIRS, "possible moves in a worked solution", remedy)
        return lesson

    @property
    def model(self) -> MDP:
        """The model."""
        return self.problem.model

    @property
    def balls(self) -> WassersteinBalls | None:
        """Nature's sets, or None in the ordinary problem."""
        return self.problem.balls

    @property
    def rewards(self) -> Rewards:
        """r, including that of the transitions which only nature uses."""
        return self.balls.support.rewards if self.balls else self.model.rewards

    @cached_property
    def step(self) -> Step:
        """The exact Bellman step."""
        return self.problem.step(exact=True)

    def q(self, v: Array) -> Array:
        """Q of every row, given the value v of the next state."""
        sign = self.model.sign
        q, error = self.step.values(sign * v, np.arange(len(self.model.choices)))
        if error:
            raise InputError(IRRATIONAL)
        return sign * q

    def best_rows(self, q: Array) -> list[list[int]]:
        """For each state, the rows of its best actions."""
        choices = self.model.choices
        is_best = choices.may_be_best(self.model.sign * q)
        return [[row for row in range(*ends) if is_best[row]] for ends in pairwise(choices.start)]

    def greedy(self, q: Array) -> Array:
        """The first best row of each state."""
        return self.model.choices.best(self.model.sign * q)

    def backup(self, v: Array) -> tuple[Array, Array]:
        """Q, and the best of it in each state."""
        q = self.q(v)
        return q, q[self.greedy(q)]

    @property
    def criterion(self) -> str:
        """The criterion's name."""
        return self.problem.criterion.name

    @cached_property
    def solution(self) -> Any:
        """The exact solution."""
        solution = self.solved(None)
        if np.inf in np.abs(solution.value):
            raise InputError("some totals are infinite, so nothing is worked. Use `lpmdp solve`.")
        return solution

    def solved(self, rows: Array | None) -> Any:
        """The worst case of the policy that plays these rows, or of the best one."""
        solution = solve_problem(self.problem, None if rows is None else Policy(rows), exact=True)
        if not solution.is_exact:
            raise InputError(IRRATIONAL)
        return solution

    @cached_property
    def optimum(self) -> Array:
        """The optimal value: the gain under the average criterion, and the first stage's."""
        return elementwise(rational, self.solution.value)

    def ahead(self, solution: Any) -> Array:
        """The v of the next state in a solution's Bellman equation.

        It is the value, the second stage's with a horizon, and for an average the relative value:
        the bias, shifted to be 0 in the first state unless some state is terminal.
        """
        if self.criterion == "average":
            bias = elementwise(rational, solution.bias)
            return bias if self.model.terminal else bias - bias[0]
        is_staged = self.criterion == "finite-horizon"
        return elementwise(rational, solution.values[1] if is_staged else solution.value)

    @property
    def ahead_words(self) -> str:
        """What to call `ahead` of the optimal solution."""
        shift = "" if self.model.terminal else " (less that of the first state)"
        words = {"average": f"bias{shift}", "finite-horizon": "value of the second stage"}
        return f"the optimal {words.get(self.criterion, 'value')}"

    @cached_property
    def optimal_rows(self) -> list[list[int]]:
        """For each state, the optimal rows. Where a tied one might loop for ever, only one."""
        if self.problem.criterion.uses_discount:
            return self.best_rows(self.q(self.ahead(self.solution)))
        return [[row] for row in self.solution.played.rows.tolist()]

    def rows_of(self, policy: Any) -> Array:
        """The rows of a policy that does not randomise, given as a list, a mapping or text."""
        policy = policy if isinstance(policy, Mapping) else typed_policy(policy, self.model)
        rows, mixture = read_policy(policy, self.model.choices)
        if mixture is not None:
            raise InputError("the policy is randomised. Give one action for each state.")
        return rows

    @cached_property
    def ordinary(self) -> "Lesson":
        """The same model without nature."""
        return Lesson(RobustProblem(self.model, criterion=self.problem.criterion))

    @property
    def start(self) -> Array:
        """The value with which iterations start: 0, a payoff, or what the horizon pays."""
        criterion = self.problem.criterion
        if isinstance(criterion, FiniteHorizon):
            return criterion.terminal_rewards.exact
        return self.model.payoffs.exact

    @property
    def noun(self) -> str:
        """`reward` or `cost`."""
        return self.model.reward_word

    @property
    def summand(self) -> str:
        """What Q is the mean of, in words."""
        return f"the {self.noun} plus {maths(linear([(self.model.discount, 'v')]))}"

    def symbol(self, position: Any, labels: Labels | None = None) -> str:
        """What formulas call the state at this position, or the one of other `labels`."""
        labels = labels or self.model.states
        return labels.text(position) if _are_whole(labels) else str(position)

    def state_text(self, position: Any, labels: Labels | None = None) -> str:
        """What tables call it: its name, after its symbol if that is something else."""
        labels = labels or self.model.states
        name = labels.text(position)
        return name if _are_whole(labels) else f"{position}: {name}"

    def action_text(self, row: Any) -> str:
        """The action of a row."""
        choices = self.model.choices
        return choices.actions.text(choices.action[row]) if choices.is_live[row] else "(terminal)"

    def preamble(self) -> list[str]:
        """The setting, as every result states it, and how formulas refer to states."""
        lines = self.problem.description().splitlines()
        if not _are_whole(self.model.states):
            lines.append("Formulas number the states from 0, as the tables show.")
        if self.balls and self.model.listing.noise and not _are_whole(self.model.outcomes):
            lines.append("Formulas number the outcomes from 0, as the tables show.")
        return ["\n".join(lines)]


def _are_whole(labels: Labels) -> bool:
    return all(type(label) is int for label in labels)
