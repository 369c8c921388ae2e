"""What a solver may ask of a Bellman step. Steps always maximise: costs arrive negated."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple

import gmpy2
import numpy as np

from lpmdp.arithmetic.arrays import Array, magnitude, offsets
from lpmdp.arithmetic.rationals import ROUNDOFF, mpq, rational
from lpmdp.errors import InputError
from lpmdp.markov.laws import Laws
from lpmdp.model.kernel import Kernel
from lpmdp.model.mdp import MDP
from lpmdp.model.policy import Policy

#: Added to every float error bound, to cover products that underflow.
UNDERFLOW = 1e-150
#: Rows share one bound on their rounding only if their sizes differ by about this factor or less.
SIMILAR = 256


class Transport(NamedTuple):
    """Nature's answer in one row: `mass[k]` goes from the outcome `source[k]` to `target[k]`."""

    source: Array
    target: Array
    mass: Array
    #: λ, the price of one unit of the budget ε^q.
    multiplier: Any


class Backup(NamedTuple):
    """An image of v under a Bellman operator, a bound on its error, and the policy that gave it."""

    values: Array
    error: Any
    policy: Policy


class Step(ABC):
    """The robust Bellman operators of a model and its sets, in floats or in rationals.

    Solvers call `improve` and `evaluate`. The other methods give witnesses of the last call: a step
    remembers nature's last answer in each row, so it serves one solve at a time. Any discount
    α ≤ 1 will do. `slack` is an error that the caller accepts if it saves work.
    """

    backend = "compiled"
    has_nature = True
    #: Whether backups are so costly, and nature so weak, that it pays to solve without her first.
    starts_ordinary = False
    #: The linear programs solved through cvxpy so far.
    programs = 0
    #: See `multipliers`.
    length_unit: Any = 1
    #: Where actions share a budget, the part of it that nature last spent on each row.
    budget_shares: Array | None = None

    def __init__(self, model: MDP, exact: bool) -> None:
        self.model, self.exact = model, exact
        self.discount = rational(model.discount) if exact else float(model.discount)

    @abstractmethod
    def improve(self, v: Array, guess: Policy | None = None, slack: float = 0.0) -> Backup:
        """Tv = max over policies of min over laws of E[r + αv], and a policy that attains it.

        `guess` is a policy that is probably good. The step may overwrite it with the new one.
        """

    @abstractmethod
    def evaluate(self, v: Array, policy: Policy, slack: float = 0.0) -> Backup:
        """T_π v = min over laws of E[r + αv], where actions are drawn from `policy`."""

    @abstractmethod
    def values(self, v: Array, rows: Array, slack: float = 0.0) -> tuple[Array, Any]:
        """Q of `rows`, which is E[r + αv] under nature's law, and one bound on all their errors."""

    def row_values(self, v: Array, rows: Array, slack: float = 0.0) -> tuple[Array, Array]:
        """Q of `rows`, and a bound on the error of each."""
        q, error = self.values(v, rows, slack)
        return q, np.full(len(rows), error, q.dtype)

    def reply(self, v: Array, policy: Policy | None) -> tuple[Array, Array]:
        """`row_values` of all rows, under nature's reply to `policy`: by default, to the best one.

        The policy matters only where actions share a set.
        """
        return self.row_values(v, np.arange(len(self.model.choices)))

    def optima(self, v: Array, rows: Array) -> tuple[Array, Array]:
        """The optimum of the program that each of `rows` is in, on which back ends must agree.

        That is the row's Q, or its state's Tv where actions share a set.
        """
        return self.row_values(v, rows)

    @abstractmethod
    def outcome_laws(self, rows: Array) -> Laws:
        """Nature's last laws in `rows`, with outcomes in the place of successors."""

    def laws(self, rows: Array) -> Laws:
        """Nature's last laws of the next state in `rows`."""
        laws, listing = self.outcome_laws(rows), self.model.listing
        if listing.noise is None:
            return laws
        row = np.repeat(rows, laws.lengths)
        return laws._replace(successor=listing.next_states(row, laws.successor))

    def kernel(self) -> Kernel:
        """Nature's last laws in all rows, for which `values` must have been asked."""
        choices = self.model.choices
        laws = self.outcome_laws(np.arange(len(choices)))
        return Kernel.of_laws(choices, laws).following(self.model.listing)

    def chain(self, policy: Policy) -> Laws:
        """The Markov chain of `policy` under nature's last laws: one law for each state."""
        laws = self.laws(policy.rows)
        if policy.mixture is None:
            return laws
        start, weights = policy.mixture
        return laws.mixed(start, weights.of(self.exact))

    def transport(self, row: int) -> Transport | None:
        """Nature's last plan in a row, if she moves mass at a cost and this step keeps plans."""
        return None

    @property
    def multipliers(self) -> Array | None:
        """Each row's last λ if this step keeps them all, for lengths in units of `length_unit`."""
        return None

    def optimistic(self, model: MDP) -> "Step":
        """The step in which nature helps in `model`, given this one for the opposite sense."""
        raise InputError("nature cannot be optimistic with this kind of set. Leave out the nature.")

    def future(self, v: Array) -> tuple[Array, Any]:
        """D·αv and D. Exact steps work in these units, where D clears all denominators.

        Adding rationals of a thousand digits costs a gcd; adding whole numbers does not.
        """
        future = self.discount * v
        if not self.exact:
            return future, 1.0
        unit = mpq(gmpy2.lcm(*{entry.denominator for entry in future}))
        return future * unit, unit


class RowStep(Step):
    """A step over sets that are separate for each row, where a deterministic policy is best."""

    def improve(self, v: Array, guess: Policy | None = None, slack: float = 0.0) -> Backup:
        """See `Step.improve`."""
        if guess is None or guess.mixture is not None:
            guess = Policy(self.model.choices.start[:-1].copy())
        return Backup(*self._best_rows(v, guess.rows, slack), guess)

    def evaluate(self, v: Array, policy: Policy, slack: float = 0.0) -> Backup:
        """See `Step.evaluate`."""
        q, error = self.values(v, policy.rows, slack)
        if policy.mixture is None:
            return Backup(q, error, policy)
        start, weights = policy.mixture
        if not self.exact:
            error += rounding(np.diff(start).max(), magnitude(q))
        return Backup(np.add.reduceat(q * weights.of(self.exact), start[:-1]), error, policy)

    def row_values(self, v: Array, rows: Array, slack: float = 0.0) -> tuple[Array, Array]:
        """Q of `rows`, and a bound on the error of each.

        Rounding grows with a row's rewards. Rows of very different sizes are solved apart, so that
        a huge penalty in one of them costs the others no digits.
        """
        if self.exact or self.reward_sizes.max() <= SIMILAR * magnitude(v):
            return super().row_values(v, rows, slack)
        sizes = np.maximum(self.reward_sizes[rows], magnitude(v) + UNDERFLOW)
        scale = np.floor(np.log(sizes / sizes.min()) / np.log(SIMILAR))
        q, errors = np.empty((2, len(rows)))
        for similar in (scale == each for each in np.unique(scale)):
            q[similar], errors[similar] = self.values(v, rows[similar], slack)
        return q, errors

    def optimistic(self, model: MDP) -> Step:
        """See `Step.optimistic`."""
        return OptimisticStep(model, self)

    def _best_rows(self, v: Array, chosen: Array, slack: float) -> tuple[Array, Any]:
        """Tv and its error bound. Overwrites `chosen`, a guess, with each state's best row."""
        choices = self.model.choices
        q, errors = self.row_values(v, np.arange(len(choices)), slack)
        # Saved effort must not blur ties: the chosen row has to attain the image.
        chosen[:] = choices.best(q, np.maximum(errors - slack, 0) if slack else errors)
        return choices.maximum(q), errors[choices.may_be_best(q, errors)].max()

    @cached_property
    def reward_sizes(self) -> Array:
        """The largest |r| that each row involves."""
        listing = self.model.listing
        return largest_in_runs(self.model.rewards.along(listing), listing.start)


class PruningStep(RowStep):
    """A step whose loop finds each state's best row without solving all the others."""

    #: The largest |r| that is averaged, and not merely added to a mean. It scales the rounding.
    averaged_reward = 0.0

    @abstractmethod
    def _backup(
        self, v: Array, group_start: Array, chosen: Array, slack: float, reward_size: float
    ) -> tuple[Array, Any]:
        """The best Q of each group (see `loops.rows`), whose averaged |r| ≤ `reward_size`."""

    def values(self, v: Array, rows: Array, slack: float = 0.0) -> tuple[Array, Any]:
        """See `Step.values`."""
        size = self.averaged_reward
        if size and not self.exact:
            size = float(self.reward_sizes[rows].max(initial=0))
        return self._backup(v, self.model.choices.start[:0], np.array(rows, np.int64), slack, size)

    def _best_rows(self, v: Array, chosen: Array, slack: float) -> tuple[Array, Any]:
        size = self.averaged_reward
        best, error = self._backup(v, self.model.choices.start, chosen, slack, size)
        if size and not self.exact and size > SIMILAR * (magnitude(v) + magnitude(best)):
            return super()._best_rows(v, chosen, slack)  # A penalised row set the rounding.
        return best, error


class OptimisticStep(RowStep):
    """max E[r + αv] = −min E[−r − αv], so `mirror` is the usual step for the opposite sense.

    Every row is solved. A law that is merely in the set now bounds Q from below, and so cannot
    rule an action out.
    """

    def __init__(self, model: MDP, mirror: RowStep) -> None:
        super().__init__(model, mirror.exact)
        self.mirror = mirror

    def values(self, v: Array, rows: Array, slack: float = 0.0) -> tuple[Array, Any]:
        """See `Step.values`."""
        q, error = self.mirror.values(-v, rows, slack)
        self.backend, self.programs = self.mirror.backend, self.mirror.programs
        return -q, error

    def outcome_laws(self, rows: Array) -> Laws:
        """See `Step.outcome_laws`."""
        return self.mirror.outcome_laws(rows)

    def transport(self, row: int) -> Transport | None:
        """See `Step.transport`."""
        return self.mirror.transport(row)

    @cached_property
    def reward_sizes(self) -> Array:
        """See `RowStep.reward_sizes`."""
        return self.mirror.reward_sizes


def largest_in_runs(values: Array, start: Array) -> Array:
    """The largest absolute value in each run `start[k]:start[k + 1]`."""
    return np.maximum.reduceat(np.abs(values), start[:-1])


def joined(laws: list[tuple[Array, Array]]) -> Laws:
    """`Laws` from a list of (successors, probabilities)."""
    successor, probability = map(np.concatenate, zip(*laws, strict=True))
    start = offsets(np.array([len(law[0]) for law in laws]))
    return Laws(start, successor.astype(np.int32), probability)


def rounding(terms: float, size: float) -> float:
    """Bounds the float error of a mean over `terms` outcomes, each at most `size` in magnitude.

    The probabilities are off by at most 2·terms + 2 roundings, the sum adds `terms` more, and
    forming an outcome r + αv from the exact inputs adds four.
    """
    return (3 * terms + 8) * ROUNDOFF * size + UNDERFLOW
