"""Finite horizons: V_0 is the terminal reward, and V_n = T V_{n−1} with n stages to go.

A terminal state starts from its payoff, and so keeps that value at every stage.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, cast

import numpy as np

from lpmdp import limits
from lpmdp.arithmetic.arrays import Array, Numbers, first_true, magnitude, to_public
from lpmdp.arithmetic.rationals import ROUNDOFF, Rational, format_exact, mpq, rational
from lpmdp.display import Block, Table, counted, json_labels, json_ready, shown, with_gaps
from lpmdp.errors import InputError, located
from lpmdp.model.by_state import ByStage, in_state_order
from lpmdp.model.mdp import MDP
from lpmdp.model.policy import Policy
from lpmdp.progress import Progress
from lpmdp.solvers.bracket import FixedPoint
from lpmdp.solvers.criteria import Criterion, SolveOptions
from lpmdp.solvers.operators import OptimalityOperator, PolicyOperator
from lpmdp.solvers.policies import decision_text
from lpmdp.solvers.problem import RobustProblem
from lpmdp.solvers.solution import RowValues, Solution

#: The longest horizon.
STAGES = 1_000_000
_PERIODS_SHOWN = 6


@dataclass(frozen=True, eq=False, kw_only=True)
class FiniteHorizon(Criterion):
    """The process stops after `stages` decisions, so any discount will do."""

    name = "finite-horizon"

    stages: int
    #: What each state pays after the last decision, stored like a reward.
    terminal_rewards: Numbers

    @classmethod
    def read(
        cls, model: MDP, horizon: Any = None, terminal_rewards: Any = None, **_: Any
    ) -> "FiniteHorizon":
        """See `lpmdp.solve` for the arguments."""
        if horizon is None:
            who = "this criterion needs" if terminal_rewards is None else "terminal rewards need"
            raise InputError(f"{who} a horizon. Add --horizon (horizon=).")
        count = rational(horizon, "the horizon")
        if count.denominator != 1 or not 1 <= count <= STAGES:
            raise InputError(f"the horizon is {horizon}. Use a whole number from 1 to {STAGES:,}.")
        entries = int(count) * len(model.states)
        limits.require(entries, limits.DENSE_ENTRIES, "stages times states", "Use fewer stages.")
        paid = _read_terminal_rewards(terminal_rewards, model)
        return cls(stages=int(count), terminal_rewards=_with_payoffs(paid, model))

    def problem_at(self, problem: RobustProblem, stage: int) -> RobustProblem:
        """The model and the sets of one stage."""
        return problem

    def from_stage(self, stage: int) -> "FiniteHorizon":
        """What is left of the horizon at that stage."""
        return replace(self, stages=self.stages - stage)

    def validate(self, problem: RobustProblem) -> None:
        """A finite sum always exists."""

    def check_options(self, options: SolveOptions) -> None:
        """Backward induction takes only the tolerance."""
        if options.method != "auto" or options.max_iterations is not None:
            raise InputError(
                "a horizon is solved by backward induction, in one pass. Leave out the method and "
                "any limit on iterations."
            )
        if options.start is not None:
            raise InputError(
                "a start has no meaning with a horizon. Use --terminal-rewards (terminal_rewards=)."
            )

    def solve_in_floats(
        self, problem: RobustProblem, policy: Policy | list[Policy] | None, options: SolveOptions
    ) -> "StagedSolution":
        """Backward induction."""
        return backward_induction(problem, self, policy, False, options.tolerance)

    def solve_exactly(
        self, problem: RobustProblem, policy: Policy | list[Policy] | None, options: SolveOptions
    ) -> "StagedSolution":
        """The same, in rationals."""
        return backward_induction(problem, self, policy, True, options.tolerance)

    def rewards(self, model: MDP) -> list[Array]:
        """The terminal rewards count too."""
        return [*super().rewards(model), self.terminal_rewards.floats]

    def denominator_bits(self, by_state: Array) -> float:
        """A value gains one factor in each stage."""
        return float(self.stages * by_state.max())

    def description(self, model: MDP) -> list[str]:
        """The stages, and whether anything is paid after them."""
        word = "rewards" if model.sense == "max" else "costs"
        paid = self.terminal_rewards.as_given[~model.choices.is_terminal]
        given = "the given" if paid.any() else "no"
        return [f"Horizon: {counted(self.stages, 'stage')}, with {given} terminal {word}."]


def _read_terminal_rewards(terminal_rewards: Any, model: MDP) -> Numbers:
    states = model.states
    with located("the terminal rewards"):
        given = in_state_order(terminal_rewards, states, 0)
    paid = Numbers.read(np.zeros(len(states)) if given is None else given, "the terminal rewards")
    if paid.shape != (len(states),) or not magnitude(paid.floats) <= limits.MAGNITUDE:
        raise InputError(
            f"the terminal rewards need one finite number for each of the {len(states)} states."
        )
    return paid


def _with_payoffs(paid: Numbers, model: MDP) -> Numbers:
    """The terminal rewards, with its payoff for each terminal state that they leave at 0."""
    is_terminal, payoffs = model.choices.is_terminal, model.payoffs
    stated = np.flatnonzero(is_terminal & (paid.as_given != 0))
    if (wrong := first_true(paid[stated].exact != payoffs[stated].exact)) is not None:
        state = stated[wrong]
        raise InputError(
            f"state {model.states.text(state)} is terminal, so its value is its payoff, "
            f"{format_exact(payoffs.exact[state])}, at every stage. Give it the terminal reward 0, "
            "or change its payoff in the model."
        )
    if not model.has_payoffs:
        return paid
    exact = not (paid.are_decimals and payoffs.are_decimals)
    return Numbers.read(np.where(is_terminal, payoffs.of(exact), paid.of(exact)), "the payoffs")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class StagedSolution(Solution):
    """A solution over N stages, numbered from 0 in the order in which they are played.

    `value`, `policy`, `q` and `worst_case` belong to stage 0, with N stages to go. `error_bound`
    holds for every stage.
    """

    #: Row t is the maximised value at stage t, and row N the terminal reward.
    stage_values: Array
    #: Neighbouring stages that have the same policy share one object.
    stage_policies: tuple[Policy, ...]
    unrounded: "StagedSolution | None" = None

    @property
    def horizon(self) -> int:
        """N."""
        return len(self.stage_policies)

    @cached_property
    def values(self) -> Array:
        """Shape (N + 1, S): row t is the value with N − t stages to go."""
        return to_public(self._with_payoffs(self._shortened(self.model.sign * self.stage_values)))

    @cached_property
    def policies(self) -> ByStage:
        """For each stage, the action of each state. `lpmdp.evaluate` takes it as a policy."""
        return ByStage(
            chain.from_iterable(
                [self._decisions(begin)] * (end - begin) for begin, end in self._periods
            )
        )

    def _decisions(self, stage: int) -> tuple[Any, ...]:
        return self.stage_policies[stage].labelled(self.model_at(stage).choices)

    def model_at(self, stage: int) -> MDP:
        """See `Solution.model_at`."""
        return self._criterion.problem_at(self.problem, stage).model

    @property
    def _criterion(self) -> FiniteHorizon:
        return cast(FiniteHorizon, self.problem.criterion)

    @cached_property
    def _periods(self) -> list[tuple[int, int]]:
        """The runs `begin:end` of stages that have the same policy."""
        policies = self.stage_policies
        changes = [t for t in range(1, self.horizon) if policies[t] is not policies[t - 1]]
        return list(pairwise([0, *changes, self.horizon]))

    def at_stage(self, stage: int) -> "StagedSolution":
        """The solution from that stage on, with its own Q-values and worst case."""
        if not (isinstance(stage, int | np.integer) and 0 <= stage < self.horizon):
            raise InputError(f"there is no stage {stage!r}. Stages are 0 to {self.horizon - 1}.")
        problem = self._criterion.problem_at(self.problem, stage)
        return replace(
            self,
            problem=replace(problem, criterion=self._criterion.from_stage(stage)),
            fixed_point=self.fixed_point._replace(relative_value=self.stage_values[stage]),
            played=self.stage_policies[stage],
            stage_values=self.stage_values[stage:],
            stage_policies=self.stage_policies[stage:],
            unrounded=self.unrounded and self.unrounded.at_stage(stage),
        )

    def each_stage(self) -> Iterable[Solution]:
        """See `Solution.each_stage`."""
        return chain([self], map(self.at_stage, range(1, self.horizon)))

    def rounded(self) -> "StagedSolution":
        """See `Solution.rounded`."""
        point, values = super().rounded().fixed_point, self.stage_values.astype(float)
        return replace(self, fixed_point=point, stage_values=values, unrounded=self)

    @property
    def is_stationary(self) -> bool:
        """See `Solution.is_stationary`."""
        return False

    def stages(self) -> tuple[Array, Sequence[Policy]]:
        """See `Solution.stages`."""
        return self.values[:-1], self.stage_policies

    @cached_property
    def row_values(self) -> RowValues:
        """Every row solved against the value of the next stage."""
        step = self.problem.step(self.is_rational, self.bits)
        q, noise = step.reply(self.stage_values[1], self.given_policy)
        return RowValues(q, step.discount * self.fixed_point.error + noise, step)

    def blocks(self) -> list[Block]:
        """The first stage as in any solution, then the policy of every stage."""
        setting, first, accuracy = super().blocks()
        periods = self._periods
        heading = f"With {counted(self.horizon, 'stage')} to go:"
        if len(periods) == 1:
            return [setting, heading, first, f"The policy is the same at every stage.\n{accuracy}"]
        states, indices = self.model.states, shown(len(self.model.states))
        kept = shown(len(periods), _PERIODS_SHOWN)
        columns = []
        for begin, end in (periods[k] for k in kept):
            most, least = self.horizon - begin, self.horizon - end + 1
            decisions = self._decisions(begin)
            title = f"{most} to go" if most == least else f"{most}-{least} to go"
            columns.append([title, *(decision_text(decisions[s]) for s in indices)])
        labels = ["state", *(states.text(s) for s in indices)]
        headers, *cells = zip(labels, *with_gaps(kept, columns), strict=True)
        table = Table(headers, with_gaps(indices, cells), "l" * len(headers))
        return [setting, heading, first, "The policy by stage:", table, accuracy]

    def to_dict(self, details: bool = False) -> dict[str, Any]:
        """The first stage's entries, and the values and the policy of every stage."""
        policies = [json_labels(policy) for policy in self.policies]
        stages = {"horizon": self.horizon, "values": self.values, "policies": policies}
        return super().to_dict(details) | json_ready(stages)


def backward_induction(
    problem: RobustProblem,
    horizon: FiniteHorizon,
    given: Policy | list[Policy] | None,
    exact: bool,
    tolerance: Rational,
) -> StagedSolution:
    """Optimise, or follow the `given` policy, from the last stage to the first.

    T does not stretch distances, so a stage's error is its step's plus α times the next stage's.
    """
    model, stages, paid = problem.model, horizon.stages, horizon.terminal_rewards
    policies = [given] * stages if isinstance(given, Policy) else given
    problems = [horizon.problem_at(problem, stage) for stage in range(stages)]
    reward = max(each.rewards.max_abs for each in set(problems))
    largest = max(mpq(stages * reward + magnitude(paid.floats)), 1)
    bits = max(int(5120 * stages * largest / tolerance).bit_length(), 64)
    programs = 0
    backends: dict[str, None] = {}

    values = np.empty((stages + 1, len(model.states)), object if exact else float)
    values[stages] = model.sign * paid.of(exact)
    error = 0 if exact else ROUNDOFF * magnitude(paid.floats)
    played: list[Policy] = []
    errors = [error]
    with Progress("Working backwards", "stages", stages) as progress:
        for stage in reversed(range(stages)):
            own, later = problems[stage], problems[stage + 1] if played else None
            if own is not later:
                step = own.step(exact, bits, plans=False)
                optimising = OptimalityOperator(step)
            operator = optimising if policies is None else PolicyOperator(step, policies[stage])
            values[stage], noise = operator.apply(values[stage + 1])
            error = step.discount * error + noise
            errors.append(error if exact else float(error) * (1 + 4 * stages * ROUNDOFF))
            policy = operator.policy  # The next backup overwrites its rows.
            has_same_rows = later and (
                own is later or np.array_equal(own.model.choices.pairs, later.model.choices.pairs)
            )
            is_new = not (has_same_rows and policy.plays_like(played[-1]))
            played.append(policy._replace(rows=policy.rows.copy()) if is_new else played[-1])
            if stage == 0 or problems[stage - 1] is not own:
                programs, backends[step.backend] = programs + step.programs, None
            progress.advance()
    return StagedSolution(
        problem,
        FixedPoint(values[0], 0, max(errors), tuple(map(float, errors[1:]))),
        played[-1],
        "backward-induction" if policies is None else "evaluation",
        "; ".join(backends),
        programs,
        bits,
        stage_values=values,
        stage_policies=tuple(reversed(played)),
    )
