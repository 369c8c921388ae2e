"""The average, total and reaching criteria."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from lpmdp.arithmetic.arrays import (
    Array,
    Numbers,
    elementwise,
    first_true,
    frozen,
    magnitude,
    zeros,
)
from lpmdp.arithmetic.intervals import BITS
from lpmdp.arithmetic.rationals import mpq
from lpmdp.display import counted, error_text
from lpmdp.errors import BeyondFloatsError, ConvergenceError, InputError, SolverError, located
from lpmdp.model.by_state import positions_in
from lpmdp.model.mdp import MDP
from lpmdp.model.policy import Policy
from lpmdp.solvers.bracket import FixedPoint
from lpmdp.solvers.criteria import Criterion, SolveOptions
from lpmdp.solvers.solution import Solution
from lpmdp.solvers.undiscounted import bounds, laurent
from lpmdp.solvers.undiscounted.game import Answer, Game, Stops, unpaid, without_rewards
from lpmdp.solvers.undiscounted.newton import UnprovedError
from lpmdp.solvers.undiscounted.solution import AverageSolution, TotalSolution

if TYPE_CHECKING:
    from lpmdp.solvers.problem import RobustProblem

#: Up to so many states, rationals take over whenever floats miss the tolerance. Up to the
#: second many they do if floats miss it by more than rounding.
_QUICK, _BEARABLE = 200, 1000
#: An error beyond the tolerance is put down to rounding if it is within these shares of the
#: largest value, or of the largest bias.
_OF_VALUE, _OF_BIAS = 1e-8, 1e-11
#: The tolerance of the floats that start an exact solve. A closer start saves exact iterations.
_FINE = mpq(1, 10**10)
#: The largest total or bias that is rounded to a float.
_LARGEST = 1e300


class Undiscounted(Criterion):
    """What the three share: floats first, and rationals where floats prove too little."""

    uses_discount = False
    is_total: ClassVar[bool] = True

    def stops(self, model: MDP) -> Stops:
        """Where play stops, and what it pays there."""
        return Stops(self.stopping_states(model), model.payoffs)

    def game(self, problem: "RobustProblem", policy: Any, exact: bool, bits: int = BITS) -> Game:
        """The choices of both players."""
        return Game(problem, self.stops(problem.model), policy, exact, bits)

    def validate(self, problem: "RobustProblem") -> None:
        """The limits that define the values always exist."""

    def solve_in_floats(
        self, problem: "RobustProblem", policy: Policy | list[Policy] | None, options: SolveOptions
    ) -> Solution:
        """Bounds from both sides, or else the exact answer, rounded."""
        try:
            solution = self._bounded(problem, policy, options)
        except UnprovedError as doubt:
            try:
                exact = self._exact(problem, policy, options, None)
            except InputError as refusal:
                raise SolverError(
                    f"state {problem.model.states.text(doubt.state)}: floats cannot bound its "
                    f"{self.value_word(problem.model)}, which depends on whether play can stay in "
                    f"a cycle for ever, and {str(refusal).split('. ')[0]}. Use a smaller model or "
                    "radius, a Wasserstein or total-variation ball, or a discount."
                ) from None
            return _rounded(exact)
        model, error = problem.model, solution.error_bound
        if error <= options.tolerance:
            return solution
        value, bias = solution.value[np.isfinite(solution.value)], solution.answer.bias
        rounding = max(_OF_VALUE * np.abs(value).max(initial=1), _OF_BIAS * magnitude(bias))
        # A cone solver's own error may exceed the tolerance, under every criterion.
        is_short = error > rounding and problem.backend == "compiled"
        if len(model.states) <= _QUICK or (is_short and len(model.states) <= _BEARABLE):
            with suppress(InputError, SolverError):
                return _rounded(self._exact(problem, policy, options, solution))
        if is_short:
            raise ConvergenceError(
                f"floats bound the {self.value_word(model)} only to {error_text(error)}, because "
                "play can last very long or meet a huge penalty. Accept that with --tolerance "
                f"(tolerance=) {error_text(10 * error)}, or use a discount.",
                solution,
            )
        return solution

    def solve_exactly(
        self, problem: "RobustProblem", policy: Policy | list[Policy] | None, options: SolveOptions
    ) -> TotalSolution:
        """Strategy iteration, from the strategies that floats find."""
        problem.require_exact()
        rough = None
        with suppress(UnprovedError, BeyondFloatsError):
            rough = self._bounded(problem, policy, options._replace(tolerance=_FINE))
        return self._exact(problem, policy, options, rough)

    def _bounded(
        self, problem: "RobustProblem", policy: Any, options: SolveOptions
    ) -> TotalSolution:
        game = self.game(problem, policy, exact=False)
        answer = (bounds.total if self.is_total else bounds.average)(game, float(options.tolerance))
        return self._solution(game, answer, policy)

    def _exact(
        self,
        problem: "RobustProblem",
        policy: Any,
        options: SolveOptions,
        rough: TotalSolution | None,
    ) -> TotalSolution:
        bits = max(int(1 / options.tolerance).bit_length() + BITS // 2, BITS)
        game = self.game(problem, policy, exact=True, bits=bits)
        chosen = np.flatnonzero(np.diff(game.state, prepend=-1))
        guess = zeros(game.size, exact=True)
        if rough is not None:
            chosen = game.options_of(rough.played)
            guess = elementwise(mpq, rough.answer.probe) if game.step.has_nature else guess
        answer = laurent.solve_exactly(game, chosen, guess, self.is_total)
        is_unproved = self.is_total and rough is None
        if is_unproved and (state := laurent.resting_on_rounding(game, answer)) is not None:
            model = problem.model
            raise SolverError(
                f"state {model.states.text(state)}: its {self.value_word(model)} turns on a cycle "
                f"whose mean {model.reward_word} is not 0, but within the rounding of the floats "
                "that make it. Compute that cycle's numbers with Fractions, or write them as short "
                "decimals or as fractions such as '1/3'. Or use a discount or a horizon."
            )
        if game.irrationality:
            # Irrational costs were rounded up. A slightly larger radius errs on the other side.
            balls = problem.balls
            assert balls is not None
            radii = Numbers.read(balls.radii.exact * (1 + mpq(64, 2**bits)), "the radius")
            wider = self.game(
                replace(problem, sets=replace(balls, radii=radii)), policy, True, bits
            )
            start = answer.chosen[~game.stops]
            other = laurent.solve_exactly(wider, start, answer.probe, self.is_total)
            error = _distance(problem.model, answer.value, other.value, options.tolerance / 100)
            if (answer.bias != other.bias).any():
                error = max(error, mpq(1, 2 ** (bits - 32)))
            # The policy must be safe in the set that is the worse for the agent.
            answer = (answer if problem.is_optimistic else other)._replace(error=error)
        solution = replace(self._solution(game, answer, policy), bits=bits)
        if rough is None:
            return solution
        return replace(solution, backend=rough.backend, cvxpy_steps=rough.cvxpy_steps)

    def _solution(self, game: Game, answer: Answer, policy: Policy | None) -> TotalSolution:
        history = (math.inf,) * (game.backups - 1) + (float(answer.error),)
        return (TotalSolution if self.is_total else AverageSolution)(
            game.problem,
            FixedPoint(answer.value, 0, answer.error, history),
            game.policy(answer.chosen),
            "policy-iteration" if policy is None else "evaluation",
            game.step.backend,
            game.step.programs,
            answer=answer,
            stops=self.stops(game.problem.model),
        )


def _rounded(exact: TotalSolution) -> Solution:
    """In floats, if they can hold it: a walk against its drift takes exponentially long."""
    if (state := first_true(np.abs(exact.answer.bias) > _LARGEST)) is not None:
        raise BeyondFloatsError(
            f"state {exact.model.states.text(state)}: its {exact.model.reward_word}s add up to "
            f"more than {_LARGEST:g}, which is too much for floats. Add --exact (exact=True)."
        )
    return exact.rounded()


def _distance(model: MDP, one: Array, other: Array, most: Any) -> Any:
    """How far apart the values under two nearly equal balls are. Raises if it is over `most`."""
    gaps = np.array([0 if a == b else abs(a - b) for a, b in zip(one, other, strict=True)], object)
    if (state := first_true(gaps > most)) is not None:
        raise SolverError(
            f"state {model.states.text(state)}: its value jumps at or very near this radius, and "
            "irrational costs hide on which side the radius lies. Change the radius a little."
        )
    return gaps.max()


@dataclass(frozen=True)
class Average(Undiscounted):
    """The gain lim (1 − α)V: the long-run mean reward of a step."""

    name, is_total = "average", False

    def value_word(self, model: MDP) -> str:
        """See `Criterion.value_word`."""
        return f"average {model.reward_word}"

    def description(self, model: MDP) -> list[str]:
        """See `Criterion.description`."""
        return [f"Criterion: the long-run average {model.reward_word} of a step (the gain)."]


@dataclass(frozen=True)
class Total(Undiscounted):
    """The total lim V: the expected sum of all rewards, which may be infinite."""

    name = "total"

    def value_word(self, model: MDP) -> str:
        """See `Criterion.value_word`."""
        return f"total {model.reward_word}"

    def description(self, model: MDP) -> list[str]:
        """See `Criterion.description`."""
        return [f"Criterion: the expected total {model.reward_word}."]


@dataclass(frozen=True, eq=False)
class Reach(Undiscounted):
    """The probability of being in a state of `goal` at some time, and in none to `avoid` before."""

    name = "reach"

    #: Masks of states.
    goal: Array
    avoid: Array

    @classmethod
    def read(cls, model: MDP, reach: Any = None, avoid: Any = None, **_: Any) -> "Reach":
        """See `lpmdp.solve` for the arguments."""
        if reach is None:
            raise InputError("there is no goal to reach. Add --reach (reach=) with its states.")
        goal, shunned = _marked(model, reach, "reach"), _marked(model, avoid, "avoid")
        if not goal.any():
            raise InputError("`reach` has no states. Give at least one.")
        if (state := first_true(goal & shunned)) is not None:
            raise InputError(
                f"state {model.states.text(state)} is both to reach and to avoid. Leave it out of "
                "one of the two."
            )
        return cls(goal, shunned)

    def step_model(self, model: MDP) -> MDP:
        """Rewards play no part. The goal keeps its transitions, which a graph metric may need."""
        return without_rewards(super().step_model(model))

    def stops(self, model: MDP) -> Stops:
        """The goal pays 1."""
        return Stops(self.stopping_states(model), Numbers(frozen(self.goal.astype(float))))

    def stopping_states(self, model: MDP) -> Array:
        """See `Criterion.stopping_states`."""
        return np.asarray(self.goal | self.avoid | model.choices.is_terminal)

    def game(self, problem: "RobustProblem", policy: Any, exact: bool, bits: int = BITS) -> Game:
        """Nature's sets may have brought rewards of their own."""
        has_rewards = problem.sets is not None and problem.sets.support.rewards.max_abs
        return super().game(unpaid(problem) if has_rewards else problem, policy, exact, bits)

    def value_word(self, model: MDP) -> str:
        """See `Criterion.value_word`."""
        return "probability"

    def headline(self, model: MDP) -> str:
        """See `Criterion.headline`."""
        return super().headline(model).removesuffix(model.reward_word) + "a probability"

    def description(self, model: MDP) -> list[str]:
        """The states to reach and to avoid."""
        extreme = "greatest" if model.sense == "max" else "least"
        text = f"Criterion: the {extreme} probability of ever reaching {_listed(model, self.goal)}"
        if self.avoid.any():
            text += f", without first entering {_listed(model, self.avoid)}"
        return [f"{text}. Rewards play no part."]


def _marked(model: MDP, states: Any, keyword: str) -> Array:
    """The mask of some states, or of those that carry a label."""
    mask = np.zeros(len(model.states), bool)
    with located(f"`{keyword}`"):
        if isinstance(states, str) and states in model.labels.positions:
            mask[model.labels.positions[states]] = True
            if states in model.states and model.labels[states] != (states,):
                raise InputError(
                    f"{states!r} is both a state and a label of other states. List the states."
                )
        elif states is not None:
            mask[positions_in(model.states, states)] = True
    return frozen(mask)


def _listed(model: MDP, mask: Array) -> str:
    states = np.flatnonzero(mask)
    if len(states) == 1:
        return f"state {model.states.text(states[0])}"
    names = ", ".join(map(model.states.text, states[:5]))
    return f"any of {counted(len(states), 'state')} ({names}{', ...' * (len(states) > 5)})"
