"""`learn`: robust Q-learning (Neufeld and Sester, Automatica 168, 2024), and its measured error."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lpmdp.ambiguity.ball import Ball
from lpmdp.ambiguity.variation import TotalVariation
from lpmdp.arithmetic.arrays import Array, frozen, magnitude
from lpmdp.display import Block, Result, Table, column, counted, json_labels, json_ready, shown
from lpmdp.errors import InputError, one_of
from lpmdp.learning.sampling import BATCH
from lpmdp.learning.updates import Hyperparameters, Learner
from lpmdp.model.labels import Label, label_text
from lpmdp.model.mdp import MDP
from lpmdp.model.parameters import number, whole
from lpmdp.model.policy import Policy
from lpmdp.progress import Progress
from lpmdp.solvers.criteria import require_criterion
from lpmdp.solvers.solution import Solution
from lpmdp.solvers.solve import problem_for, solve_problem

#: Steps in one run.
MOST_STEPS = 10**11
_CHECKPOINTS = 60
#: The most work in one compiled call, which Ctrl-C cannot interrupt.
_BATCH_WORK = 10**9


def learn(
    model: MDP,
    ball: Ball | None = None,
    *,
    steps: Any = 1_000_000,
    seed: int = 0,
    exploration: Any = 0.1,
    restart: Any = 0.1,
    schedule: str = "rescaled",
    backend: str = "auto",
    solver: str | None = None,
    criterion: str = "discounted",
) -> "Learning":
    """Estimate the value from transitions drawn from the centre of the ball.

    Args:
        model: The problem. It is also solved outright, to measure the error.
        ball: A Wasserstein or total-variation ball. Without one, or at radius 0, this is
            ordinary Q-learning.
        steps: The number of transitions.
        seed: The same seed gives the same result.
        exploration: The probability of a uniformly random action instead of the greedy one.
        restart: The probability of jumping to a uniformly random state before a step, which
            keeps every state visited. After a terminal state the learner always jumps.
        schedule: The step size after n visits to a pair: `rescaled`, 1 / (1 + (1 − α)n), or
            `harmonic`, the authors' 1 / (1 + n), whose error falls only like n^(α−1).
        backend: As for `solve`, like `solver`. They find the solution that measures the error.
        criterion: Only `discounted`.

    >>> import lpmdp
    >>> learn(lpmdp.load("coin-toss"), lpmdp.Wasserstein(0.5), steps=200_000).error < 0.05
    True
    """
    require_criterion(criterion, "`learn`", "discounted")
    problem = problem_for(model, ball, backend, solver)
    nothing = TotalVariation(0, on="state", shared=False)
    balls = nothing.around(model) if problem.sets is None else problem.balls
    if balls is None:
        raise InputError(
            "robust Q-learning needs a Wasserstein ball of finite order, or a total-variation "
            "ball, for each pair. Use one of those, or `lpmdp solve`."
        )
    if balls.model.listing.noise:
        raise InputError(
            "robust Q-learning does not cover a ball on the noise. Use `lpmdp solve`, or add --on "
            'state (in Python, on="state").'
        )
    if model.choices.is_terminal.all():
        raise InputError("every state is terminal, so there is nothing to learn.")
    total, seed = whole(steps, "steps", 1, MOST_STEPS), whole(seed, "seed", 0)
    is_harmonic = one_of(schedule, ("rescaled", "harmonic"), "schedule") == "harmonic"
    hyperparameters = Hyperparameters(
        float(number(exploration, "exploration", 0, 1)),
        float(number(restart, "restart", 0, 1)),
        1.0 if is_harmonic else float(1 - model.discount),
    )
    solution, learner = solve_problem(problem), Learner(balls, hyperparameters, total)

    random, memory = np.random.default_rng(seed), learner.memory
    checkpoints = np.unique(np.geomspace(min(10, total), total, _CHECKPOINTS).round().astype(int))
    # A step may look at every state, and at every entry of its row for each.
    batch = min(BATCH, math.ceil(_BATCH_WORK / (len(model.states) * model.kernel.widest)))
    done, errors = 0, []
    with Progress("Learning", "steps", total) as progress:
        for checkpoint in checkpoints.tolist():
            while done < checkpoint:
                count = min(batch, checkpoint - done)
                learner.experience(random.random((count, 3)))
                progress.advance(count)
                done += count
            errors.append(magnitude(model.sign * memory.q[memory.greedy] - solution.value))
    history = frozen(checkpoints), frozen(np.array(errors))
    return Learning(solution, memory.q, memory.visits, Policy(memory.greedy), *history, seed)


@dataclass(frozen=True, eq=False, repr=False)
class Learning(Result):
    """Estimates from one run of Q-learning, beside the solution that they approach."""

    solution: Solution
    _q: Array
    _visits: Array
    played: Policy
    #: Numbers of steps, and `error` after each.
    checkpoints: Array
    errors: Array
    seed: int

    @property
    def model(self) -> MDP:
        """The model that was learned."""
        return self.solution.model

    @property
    def steps(self) -> int:
        """The transitions that were drawn."""
        return int(self.checkpoints[-1])

    @cached_property
    def value(self) -> Array:
        """The estimate of V."""
        return frozen(self.model.sign * self._q[self.played.rows] + 0)

    @cached_property
    def q(self) -> Array:
        """The estimate of Q, laid out as `Solution.q` is."""
        return frozen(self.model.sign * self.model.choices.grid(self._q, -np.inf) + 0)

    @cached_property
    def visits(self) -> Array:
        """How often each (state, action) was tried."""
        return frozen(self.model.choices.grid(self._visits, 0))

    @cached_property
    def policy(self) -> tuple[Label, ...]:
        """The greedy policy of `q`."""
        return self.played.labelled(self.model.choices)

    @property
    def error(self) -> float:
        """The largest distance from `value` to the value of `solution`."""
        return float(self.errors[-1])

    @cached_property
    def policy_loss(self) -> float:
        """The most that `policy` loses against an optimal one, in the worst case."""
        followed = solve_problem(self.solution.problem, self.played)
        loss = float((self.model.sign * (self.solution.value - followed.value)).max())
        return loss if loss > self.solution.error_bound + followed.error_bound else 0.0

    def blocks(self) -> list[Block]:
        """The setting, estimate against solution for each state, and the error."""
        model, solution, indices = self.model, self.solution, shown(len(self.model.states))

        def actions(policy: tuple[Label, ...]) -> list[str]:
            return ["(terminal)" if policy[s] is None else label_text(policy[s]) for s in indices]

        figures = np.array([self.value, solution.value, self.value - solution.value])[:, indices]
        cells = np.reshape(column(figures.ravel().tolist()), figures.shape).tolist()
        table = {
            "state": [model.states.text(s) for s in indices],
            **dict(zip(("estimate", "solved", "error"), cells, strict=True)),
            "learned action": actions(self.policy),
            "solved action": actions(solution.policy),
        }
        lines = [
            f"An estimate from {counted(self.steps, 'step')} of Q-learning with seed {self.seed}. "
            f"Its largest error is {self.error:.3g}.",
            f"The learned policy loses up to {self.policy_loss:.3g} against an optimal one."
            if self.policy_loss
            else "The learned policy is optimal.",
        ]
        if untried := np.count_nonzero((self._visits == 0) & model.choices.is_live):
            lines.append(
                f"Never tried: {counted(int(untried), '(state, action) pair')}. Add steps or "
                "exploration."
            )
        setting = solution.problem.description()
        return [setting, Table.of_columns(table, "lrrrll", indices), "\n".join(lines)]

    def to_dict(self) -> dict[str, Any]:
        """The estimate, its error over time, and the solved value."""
        figures = "value", "error", "policy_loss", "steps", "seed", "checkpoints", "errors"
        return json_ready(
            {
                "setting": self.solution.problem.description().splitlines(),
                "is_estimate": True,
                "states": json_labels(self.model.states),
                **{name: getattr(self, name) for name in figures},
                "policy": json_labels(self.policy),
                "solved_value": self.solution.value,
            }
        )
