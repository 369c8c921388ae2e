"""What the agent may play, how nature answers, and where play stops."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lpmdp.arithmetic.arrays import Array, Numbers, frozen, magnitude, offsets, runs, zeros
from lpmdp.arithmetic.intervals import BITS
from lpmdp.arithmetic.rationals import ROUNDOFF
from lpmdp.bellman.row import RowOutcomes
from lpmdp.bellman.step import RowStep, Step, joined, rounding
from lpmdp.errors import InputError
from lpmdp.markov.laws import Laws
from lpmdp.model.geometry import Discrete, Points
from lpmdp.model.mdp import MDP
from lpmdp.model.policy import Policy
from lpmdp.model.rewards import ChoiceRewards, Rewards

if TYPE_CHECKING:
    from lpmdp.solvers.problem import RobustProblem


class Stops(NamedTuple):
    """Marks the states at which play stops, and gives what each pays then."""

    states: Array
    payoffs: Numbers


class Answer(NamedTuple):
    """A solver's result, with costs negated."""

    #: The gain or the total of each state, and a bound on its error.
    value: Array
    error: Any
    #: The option of each state, or −1 at a stop.
    chosen: Array
    #: g and h. In floats, the g of a finite total is 0, and the h of a gain is only a guide.
    gain: Array
    bias: Array
    #: Nature's best laws against this vector are her best for the criterion.
    probe: Array
    #: Floats have too few digits for one vector to serve both finite and infinite totals. So each
    #: of these masks of states comes with another, for the options that are played there.
    own_probes: tuple[tuple[Array, Array], ...] = ()
    #: And on the way through an end component, a helpful nature must shorten this distance.
    distance: Array | None = None


def without_rewards(model: MDP) -> MDP:
    """The same transitions, with no rewards."""
    nothing = ChoiceRewards(Numbers(frozen(np.zeros(len(model.choices)))))
    return model.replace(rewards=nothing)


def rewards_in(problem: "RobustProblem") -> Rewards:
    """The rewards of all transitions, with those that only nature can make."""
    return (problem.model if problem.sets is None else problem.sets.support).rewards


def unpaid(problem: "RobustProblem") -> "RobustProblem":
    """The same problem with no rewards, not even on the transitions that only nature can make."""
    if (sets := problem.sets) is not None:
        model = without_rewards(sets.model)
        sets = replace(sets, model=model, support=replace(sets.support, rewards=model.rewards))
    return replace(problem, model=without_rewards(problem.model), sets=sets)


class Game:
    """A problem as a list of *options*, in order of their states. Stops have none.

    An option is a row or, if a `policy` is given, all that it plays in one state.
    """

    def __init__(
        self,
        problem: "RobustProblem",
        stops: Stops,
        policy: Policy | None,
        exact: bool,
        bits: int = BITS,
    ) -> None:
        self.problem, self.exact, self._policy, self._bits = problem, exact, policy, bits
        model = problem.model
        self.size, self.stops = len(model.states), stops.states
        self._rewards = rewards_in(problem)
        self.payoffs = model.sign * stops.payoffs.of(exact)
        owner = model.choices.state if policy is None else np.arange(self.size)
        self._source = np.flatnonzero(~self.stops[owner])
        #: The state of each option.
        self.state = owner[self._source]
        self.options = np.arange(len(self.state))
        step = problem.step(exact, bits, plans=False)
        if not isinstance(step, RowStep):
            raise InputError(
                f"the {problem.criterion.name} criterion needs a separate set for each action: "
                "with a shared one and no discount, no stationary policy need be optimal. "
                "Leave out --shared (shared=True), or use a discount."
            )
        self.step = step
        #: The backups so far, and the largest error of an exact one, which irrational costs cause.
        self.backups, self.irrationality = 0, 0
        #: What is added to the reward of each option.
        self.bonus: Array | None = None

    @cached_property
    def unpaid_step(self) -> Step:
        """The step with no rewards, which gives nature's best mean of a vector."""
        if self.reward_range == (0, 0):
            return self.step
        return unpaid(self.problem).step(self.exact, self._bits, plans=False)

    def values(self, step: Step, x: Array, options: Array) -> tuple[Array, Array]:
        """Q of `options` against x, and a bound on the error of each."""
        if not len(options):
            return x[:0], x[:0]
        rows, start, weights = self._played(options)
        q, errors = step.row_values(x, rows)
        self.backups += 1
        if self.exact:
            self.irrationality = max(self.irrationality, errors[0])
        if weights is not None:
            errors = np.maximum.reduceat(errors, start[:-1])
            if not self.exact:
                errors += rounding(np.diff(start).max(), magnitude(q))
            q = np.add.reduceat(q * weights, start[:-1])
        if self.bonus is not None and step is self.step:
            q = q + self.bonus[options]
        return q, errors

    def laws(self, step: Step, options: Array) -> Laws:
        """Nature's last laws in `options`."""
        if not len(options):
            return Laws(np.zeros(1, int), np.zeros(0, int), zeros(0, self.exact))
        rows, start, weights = self._played(options)
        return step.laws(rows) if weights is None else step.laws(rows).mixed(start, weights)

    def is_unpaid(self) -> Array:
        """For each option, whether all the rewards that it can earn are 0."""
        rows, start, _ = self._played(self.options)
        return np.asarray(np.diff(offsets(self._outcomes[1][rows])[start]) == 0)

    @cached_property
    def reward_range(self) -> tuple[float, float]:
        """Bounds on the rewards, with 0 counted among them."""
        rewards, scale = self._rewards, self.problem.model.sign * (1 + 4 * ROUNDOFF)
        parts = [scale * part.floats for part in (rewards.values, rewards.elsewhere) if part]
        return min(part.min(initial=0) for part in parts), max(p.max(initial=0) for p in parts)

    @property
    def has_lost_rewards(self) -> bool:
        """Whether some reward is 0 in floats only. Earned for ever, it makes a total infinite."""
        parts = self._rewards.values, self._rewards.elsewhere
        return any(part.as_given[part.floats == 0].any() for part in parts if part)

    @cached_property
    def reward_roundings(self) -> Rewards:
        """How far each reward may be from what was meant."""
        rewards = self._rewards
        elsewhere = rewards.elsewhere and rewards.elsewhere.roundings()
        return replace(rewards, values=rewards.values.roundings(), elsewhere=elsewhere)

    def roundings(self, h: Array) -> Array:
        """How far the long floats of each option may have moved E[r + h], under nature's laws."""
        (rows, start, weights), model = self._played(self.options), self.problem.model
        laws, successor = self.step.outcome_laws(rows), self.step.laws(rows).successor
        row, listing = rows[laws.row], model.listing
        moved = self.reward_roundings.at(row, laws.successor)
        is_rounded = np.logical_or.reduceat(listing.weights.roundings().floats, listing.start[:-1])
        rise = model.sign * self._rewards.at(row, laws.successor) + h[successor]
        rise = np.abs(rise - h[model.choices.state[row]])
        by_row = laws.mean(moved + is_rounded[row] * rounding(listing.widest, 1) * rise)
        by_row = by_row if weights is None else by_row * weights
        return np.add.reduceat(by_row, start[:-1]).astype(float)

    @cached_property
    def moves(self) -> Laws:
        """Each option's possible next states, with rough weights. An empty row means any state."""
        rows, start, _ = self._played(self.options)
        moves = self._outcomes[0].taken(rows)
        is_free = np.diff(offsets(moves.lengths == 0)[start]) > 0
        moves = moves._replace(start=moves.start[start])
        return moves.only(~is_free[moves.row])

    def policy(self, chosen: Array) -> Policy:
        """The policy that plays each state's `chosen` option, and the first action at a stop."""
        if self._policy is not None:
            return self._policy
        rows = self.problem.model.choices.start[:-1].copy()
        rows[chosen >= 0] = self._source[chosen[chosen >= 0]]
        return Policy(rows)

    def options_of(self, policy: Policy) -> Array:
        """The option that a policy of this game plays in each state that is no stop."""
        if self._policy is not None:
            return self.options
        return np.searchsorted(self._source, policy.rows[~self.stops])

    def _played(self, options: Array) -> tuple[Array, Array, Array | None]:
        """The rows of `options`, where those of each start, and their probabilities if not 1."""
        source, policy = self._source[options], self._policy
        if policy is None or policy.mixture is None:
            rows = source if policy is None else policy.rows[source]
            return rows, np.arange(len(rows) + 1), None
        start, weights = policy.mixture
        lengths = np.diff(start)[source]
        entries = runs(start[source], lengths)
        return policy.rows[entries], offsets(lengths), weights.of(self.exact)[entries]

    @cached_property
    def _outcomes(self) -> tuple[Laws, Array]:
        """For each row of the model its `moves`, and whether any has a reward."""
        sets, rows = self.problem.sets, np.arange(len(self.problem.model.choices))
        balls, box = (sets.wasserstein, sets.intervals) if sets else (None, None)
        if sets and not (balls or box):
            seen = [RowOutcomes.in_row(sets, row, self.payoffs) for row in rows.tolist()]
            moves = joined([(each.next_state, np.ones(len(each.reward))) for each in seen])
            return moves, np.array([each.reward.any() for each in seen])
        listing = box.listing if box else (sets or self.problem).model.listing
        weights = box.upper if box else listing.weights
        is_possible = weights.as_given > 0
        # At radius 0, other geometries may still let mass move at no cost.
        if balls and (balls.radius or not isinstance(balls.geometry, Points | Discrete)):
            is_possible[:] = balls.support.listed_only
        is_paid = is_possible & (self._rewards.along(listing) != 0)
        moves = Laws(listing.start, listing.successor, weights.floats).only(is_possible)
        return moves, np.logical_or.reduceat(is_paid, listing.start[:-1])
