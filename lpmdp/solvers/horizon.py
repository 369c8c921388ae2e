"""Finite horizons: V_0 is the terminal reward, and V_n = T V_{n−1} with n stages to go."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from lpmdp import limits
from lpmdp.arithmetic.arrays import Array, Numbers, magnitude, published
from lpmdp.arithmetic.rationals import ROUNDOFF, Rational, mpq, rational
from lpmdp.bellman.backends import Horizon, Setting, require_model
from lpmdp.display import Block, Table, counted, shown, with_gaps
from lpmdp.errors import InputError, located
from lpmdp.files import PathLike
from lpmdp.model.mdp import MDP
from lpmdp.progress import Progress
from lpmdp.solvers.iteration import FixedPoint
from lpmdp.solvers.operators import Following, Optimising
from lpmdp.solvers.policies import ByStage, Policy, decision_text
from lpmdp.solvers.solution import RowValues, Solution, require_table

#: The longest horizon in floats, and in rationals, whose digits grow with every stage.
STAGES, EXACT_STAGES = 1_000_000, 2_000
_PERIODS_SHOWN = 6


def read_horizon(stages: Any, terminal_rewards: Any, model: MDP) -> Horizon | None:
    """See `lpmdp.solve` for the arguments."""
    require_model(model)
    if stages is None:
        if terminal_rewards is not None:
            raise InputError("terminal rewards need a horizon. Add --horizon (horizon=).")
        return None
    count, states = rational(stages, "the horizon"), model.states
    if count.denominator != 1 or not 1 <= count <= STAGES:
        raise InputError(f"the horizon is {stages}. Use a whole number from 1 to {STAGES:,}.")
    limits.require(
        int(count) * len(states), limits.DENSE_ENTRIES, "stages times states", "Use fewer stages."
    )
    if isinstance(terminal_rewards, Mapping):
        with located("the terminal rewards"):
            given = {states.index(state): paid for state, paid in terminal_rewards.items()}
        terminal_rewards = [given.get(s, 0) for s in range(len(states))]
    paid = Numbers.read(
        np.zeros(len(states)) if terminal_rewards is None else terminal_rewards,
        "the terminal rewards",
    )
    if paid.shape != (len(states),) or not magnitude(paid.floats) <= limits.MAGNITUDE:
        raise InputError(
            f"the terminal rewards need one finite number for each of the {len(states)} states."
        )
    for state in np.flatnonzero(model.choices.is_terminal & (paid.defining != 0))[:1]:
        raise InputError(
            f"state {states.text(state)} is terminal, so its value is 0 at every stage. Give it "
            "the terminal reward 0, and put any payment on the transitions into it."
        )
    return Horizon(int(count), paid)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class StagedSolution(Solution):
    """A solution over N stages, numbered from 0 in the order in which they are played.

    `value`, `policy`, `q` and `worst_case` belong to stage 0, with N stages to go. `error_bound`
    holds for every stage.
    """

    #: Row t is the maximised value at stage t, and row N the terminal reward.
    stage_values: Array
    stage_policies: tuple[Policy, ...]

    @property
    def horizon(self) -> int:
        """N."""
        return len(self.stage_policies)

    @cached_property
    def values(self) -> Array:
        """Shape (N + 1, S): row t is the value with N − t stages to go."""
        return published(self._shortened(self.model.sign * self.stage_values))

    @cached_property
    def policies(self) -> ByStage:
        """For each stage, the action of each state. `lpmdp.evaluate` takes it as a policy."""
        return ByStage(policy.labelled(self.model.choices) for policy in self.stage_policies)

    def at_stage(self, stage: int) -> "StagedSolution":
        """The solution from that stage on, with its own Q-values and worst case."""
        if not (isinstance(stage, int | np.integer) and 0 <= stage < self.horizon):
            raise InputError(f"there is no stage {stage!r}. Stages are 0 to {self.horizon - 1}.")
        assert self.setting.horizon is not None
        left = self.setting.horizon._replace(stages=self.horizon - stage)
        return replace(
            self,
            setting=replace(self.setting, horizon=left),
            fixed_point=self.fixed_point._replace(shape=self.stage_values[stage]),
            played=self.stage_policies[stage],
            stage_values=self.stage_values[stage:],
            stage_policies=self.stage_policies[stage:],
        )

    def to_frame(self) -> Any:
        """The table of every stage in turn, with a first column `stage`."""
        import pandas as pd

        frames = [Solution.to_frame(self.at_stage(stage)) for stage in range(self.horizon)]
        frame = pd.concat(frames, keys=range(self.horizon), names=["stage"]).reset_index("stage")
        frame.attrs = frames[0].attrs
        return frame.reset_index(drop=True)

    def to_csv(self, path: PathLike) -> None:
        """Write a line for each stage and state, as a .csv or .tsv file."""
        from lpmdp.model.cells import label_cell, number_cell, write_cells
        from lpmdp.solvers.tables import accuracy_name

        def action_cell(decision: Any) -> str:
            if decision is None:
                return ""
            return label_cell(decision_text(decision) if isinstance(decision, dict) else decision)

        require_table(path)
        states, error = list(map(label_cell, self.model.states)), number_cell(self.error_bound)
        cells = (
            [str(stage), state, number_cell(value), action_cell(decision), error]
            for stage, policy in enumerate(self.policies)
            for state, value, decision in zip(
                states, self.values[stage].tolist(), policy, strict=True
            )
        )
        write_cells(path, ["stage", "state", "value", "action", accuracy_name(self)], cells)

    @cached_property
    def row_values(self) -> RowValues:
        """Every row solved against the value of the next stage."""
        step = self.setting.step(self.is_rational, self.bits)
        q, noise = step.values(self.stage_values[1], np.arange(len(self.model.choices)))
        return RowValues(q, step.discount * self.fixed_point.error + noise, step)

    def blocks(self) -> list[Block]:
        """The first stage as in any solution, then the policy of every stage."""
        setting, first, accuracy = super().blocks()
        rows = [policy.rows for policy in self.stage_policies]
        changes = [t for t in range(1, self.horizon) if not np.array_equal(rows[t - 1], rows[t])]
        heading = f"With {counted(self.horizon, 'stage')} to go:"
        if not changes:
            return [setting, heading, first, f"The policy is the same at every stage.\n{accuracy}"]
        states, indices = self.model.states, shown(len(self.model.states))
        periods = list(pairwise([0, *changes, self.horizon]))
        kept = shown(len(periods), _PERIODS_SHOWN)
        columns = []
        for begin, end in (periods[k] for k in kept):
            most, least = self.horizon - begin, self.horizon - end + 1
            decisions = self.stage_policies[begin].labelled(self.model.choices)
            title = f"{most} to go" if most == least else f"{most}-{least} to go"
            columns.append([title, *(decision_text(decisions[s]) for s in indices)])
        labels = ["state", *(states.text(s) for s in indices)]
        headers, *cells = zip(labels, *with_gaps(kept, columns), strict=True)
        table = Table(headers, with_gaps(indices, cells), "l" * len(headers))
        return [setting, heading, first, "The policy by stage:", table, accuracy]


def induct(
    setting: Setting, policies: Sequence[Policy] | None, exact: bool, tolerance: Rational
) -> StagedSolution:
    """Backward induction, optimising or following one policy for each stage.

    T does not stretch distances, so a stage's error is its step's plus α times the next stage's.
    """
    assert setting.horizon is not None
    model, (stages, paid) = setting.model, setting.horizon
    if exact:
        limits.require(stages, EXACT_STAGES, "stages in exact mode", "Leave out --exact.")
    rewards = model.rewards if setting.sets is None else setting.sets.reach.rewards
    largest = max(mpq(stages * rewards.size + magnitude(paid.floats)), 1)
    bits = max(int(5120 * stages * largest / tolerance).bit_length(), 64)
    step = setting.step(exact, bits, plans=False)
    optimising = Optimising(step)

    values = np.empty((stages + 1, len(model.states)), object if exact else float)
    values[stages] = model.sign * paid.of(exact)
    error = 0 if exact else ROUNDOFF * magnitude(paid.floats)
    played, errors = [], [error]
    with Progress("Working backwards", "stages", stages) as progress:
        for stage in reversed(range(stages)):
            operator = optimising if policies is None else Following(step, policies[stage])
            values[stage], noise = operator.apply(values[stage + 1])
            error = step.discount * error + noise
            errors.append(error if exact else float(error) * (1 + 4 * stages * ROUNDOFF))
            played.append(operator.policy._replace(rows=operator.policy.rows.copy()))
            progress.advance()
    return StagedSolution(
        setting,
        FixedPoint(values[0], 0, max(errors), tuple(map(float, errors[1:]))),
        played[-1],
        "backward-induction" if policies is None else "evaluation",
        step.backend,
        step.programs,
        bits,
        stage_values=values,
        stage_policies=tuple(reversed(played)),
    )
