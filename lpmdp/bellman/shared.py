"""Steps over sets that tie the actions of a state together.

In each state

    Tv = max over policies π of min over (P_a) of Σ_a π_a Q_a = min over (P_a) of max_a Q_a,

where Q_a is the mean of r + αv under P_a. The two are equal by the minimax theorem, and a best π is
in general randomised. `SharedBudgetStep` is the compiled step.
"""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from lpmdp.ambiguity.sets import NO_PAIR_ALONE
from lpmdp.ambiguity.shared import SharedBalls
from lpmdp.arithmetic.arrays import Array, magnitude, zeros
from lpmdp.arithmetic.rationals import mpq
from lpmdp.bellman.compiled import CompiledStep
from lpmdp.bellman.cost_index import new_move_log
from lpmdp.bellman.loops.backup import BackupInputs, Scratch
from lpmdp.bellman.loops.shared import Division, backup_shared
from lpmdp.bellman.step import SIMILAR, Backup, Step, rounding
from lpmdp.errors import InputError
from lpmdp.markov.laws import Laws
from lpmdp.model.mdp import MDP
from lpmdp.model.policy import Policy


class SharedStep(Step):
    """A step that solves each state as a whole."""

    def __init__(self, model: MDP, exact: bool) -> None:
        super().__init__(model, exact)
        #: For each row: a multiple of its Q in the last backup, and its weight in the policy.
        self.q, self.weight = zeros((2, len(model.choices)), exact)

    @abstractmethod
    def _play(self, v: Array, is_given: bool, slack: float) -> tuple[Array, Any]:
        """Each state's value, and their error. Writes `q` and, unless it `is_given`, `weight`."""

    def improve(self, v: Array, guess: Policy | None = None, slack: float = 0.0) -> Backup:
        """See `Step.improve`."""
        values, error = self._play(v, False, slack)
        return Backup(values, error, Policy.in_proportion(self.model.choices, self.weight))

    def evaluate(self, v: Array, policy: Policy, slack: float = 0.0) -> Backup:
        """See `Step.evaluate`."""
        self.weight[:] = 0
        self.weight[policy.rows] = policy.mixture.weights.of(self.exact) if policy.mixture else 1
        values, error = self._play(v, True, slack)
        if not self.exact:
            error += rounding(len(self.model.actions), magnitude(self.q[policy.rows]))
        return Backup(values, error, policy)

    def values(self, v: Array, rows: Array, slack: float = 0.0) -> tuple[Array, Any]:
        """A row's Q depends on how the other rows are played: see `reply`."""
        raise InputError(NO_PAIR_ALONE)

    def reply(self, v: Array, policy: Policy | None) -> tuple[Array, Array]:
        """See `Step.reply`."""
        error = (self.improve(v) if policy is None else self.evaluate(v, policy)).error
        return self.q.copy(), np.full(len(self.q), error, self.q.dtype)

    def optima(self, v: Array, rows: Array) -> tuple[Array, Array]:
        """See `Step.optima`."""
        values, error, _ = self.improve(v)
        return values[self.model.choices.state[rows]], np.full(len(rows), error, values.dtype)


class _DividingStep(CompiledStep):
    """The step for a ball in each pair, with `loops.shared` in the place of its backup."""

    division: Division
    _log_length = 0

    def loop(self, work: int) -> Callable[..., None]:
        return partial(self._fastest(backup_shared, work), self.division)

    def _run(self, inputs: BackupInputs, work: int) -> Array:
        self._log_length = self._log_length or 32 * self.model.kernel.widest
        while (worst := super()._run(inputs, work))[0] > self._log_length:
            self._log_length = 2 * int(worst[0])  # Loops cannot allocate.
        return worst

    def fresh_scratch(self, worker: int, shared: Array) -> Scratch:
        scratch = super().fresh_scratch(worker, shared)
        log = new_move_log(self._log_length, shared.dtype)
        return scratch._replace(next_moves=scratch.next_moves._replace(log=log))


class SharedBudgetStep(SharedStep):
    """See `loops.shared` for the method. It is exact up to rounding, or in rationals."""

    def __init__(self, sets: SharedBalls, exact: bool, bits: int) -> None:
        super().__init__(sets.model, exact)
        choices, self._bits = self.model.choices, bits
        self._pairs = _DividingStep(sets.balls, exact, bits, prices=True)
        self._pairs.division = Division(
            False,
            self.weight,
            self.q,
            *zeros((2, len(choices)), exact),
            *np.zeros((3, len(choices)), np.int64),
        )
        self.starts_ordinary = self._pairs.starts_ordinary
        self._incumbents = choices.start[:-1].copy()

    def improve(self, v: Array, guess: Policy | None = None, slack: float = 0.0) -> Backup:
        """See `Step.improve`."""
        if guess is not None and guess.mixture is None:
            self._incumbents[:] = guess.rows
        values, error, policy = super().improve(v, guess, slack)
        if self.exact:
            # A state that mixes divides by a function of v, so its digits would multiply with
            # every backup.
            unit, mixes = 2**self._bits, np.bincount(self.model.choices.state[policy.rows]) > 1
            long = [state for state in np.flatnonzero(mixes) if values[state].denominator > unit]
            values[long] = [mpq(round(values[state] * unit), unit) for state in long]
            error += mpq(bool(long), unit)
        return Backup(values, error, policy)

    def reply(self, v: Array, policy: Policy | None) -> tuple[Array, Array]:
        """See `Step.reply`."""
        self._pairs.upper_bound[:] = np.inf  # So that no row is skipped.
        (q, errors), budget = super().reply(v, policy), self._pairs.rows.budget
        self.budget_shares = self._pairs.division.spent / np.where(budget > 0, budget, 1)
        return q / self.future(v)[1], errors  # The loop works in the units of `future`.

    def outcome_laws(self, rows: Array) -> Laws:
        """See `Step.outcome_laws`."""
        return self._pairs.outcome_laws(rows)

    def _play(self, v: Array, is_given: bool, slack: float) -> tuple[Array, Any]:
        pairs, choices = self._pairs, self.model.choices
        pairs.division = pairs.division._replace(is_given=is_given)
        backup = partial(pairs._backup, v, choices.start, self._incumbents, slack)
        values, error = backup(size := pairs.averaged_reward)
        if not self.exact and size > SIMILAR * (magnitude(v) + magnitude(values)):
            # A penalised row set the rounding. Once it is ruled out, it need not.
            matters = self.weight > 0 if is_given else self.q + 4 * error >= values[choices.state]
            pairs.upper_bound[:] = np.inf  # They carry that rounding, which `q` must not inherit.
            values, error = backup(float(pairs.reward_sizes[matters].max()))
            pairs.upper_bound[:] = np.inf
        # Once for the curves, and once for the sums that combine them, which have fewer terms.
        return values, 2 * error
