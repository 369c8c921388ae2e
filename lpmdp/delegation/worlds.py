"""One hypothesis: as the user gives it, and as a world in which the agent may find itself."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from lpmdp.arithmetic.arrays import Array, first_true, zeros
from lpmdp.arithmetic.intervals import Interval
from lpmdp.arithmetic.rationals import Rational, format_exact, mpq
from lpmdp.delegation.advisors import AdvisorCheck, reference_policy, require_deterministic
from lpmdp.delegation.values import RewardScale, Valuation, row_probabilities
from lpmdp.errors import InputError, located
from lpmdp.markov.chain import probability_of_ever
from lpmdp.model.labels import Label, Labels
from lpmdp.model.mdp import MDP


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """A model of the world, and of the advisor who would live in it.

    Args:
        model: Its kernel is the one that the agent believes. If it has a `true_kernel`, the world
            follows that instead.
        advisor: σ, a stationary policy in any form that `lpmdp.evaluate` takes.
        policy: π, the deterministic policy to compete with. By default the optimal one that the
            advisor is likeliest to follow.
        name: For printed results. By default its number.
        true_advisor: What the advisor really does, where that is not what the agent believes.
        dangerous: The dangerous states of the catastrophe theorem.
        corrupt: Its corrupt states, where neither the advisor nor the reward is trusted.
        lost: States whose entry counts as falling into a trap, whichever action led there.
    """

    model: MDP
    advisor: Any
    policy: Any = None
    _: KW_ONLY
    name: str = ""
    true_advisor: Any = None
    dangerous: Sequence[Label] = ()
    corrupt: Sequence[Label] = ()
    lost: Sequence[Label] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.model, MDP):
            raise InputError(f"a hypothesis needs an `lpmdp.MDP`, not {type(self.model).__name__}.")


class World:
    """A hypothesis by rows, in rationals, with its rewards rescaled."""

    def __init__(self, hypothesis: Hypothesis, model: MDP, scale: RewardScale, name: str) -> None:
        self.model, self.scale, self.name = model, scale, name
        #: The kernel that the world follows.
        self.kernel = model.true_kernel or model.kernel
        choices = model.choices
        with located(f"hypothesis {name}"):
            self.advice = row_probabilities(hypothesis.advisor, choices, "the advisor")
            self.true_advice = self.advice
            if (actual := hypothesis.true_advisor) is not None:
                self.true_advice = row_probabilities(actual, choices, "the true advisor")
            policy = hypothesis.policy
            if policy is None:
                real = model.replace(kernel=self.kernel) if model.true_kernel else model
                policy = reference_policy(real, hypothesis.advisor)
            self.policy = row_probabilities(policy, choices, "the policy")
            require_deterministic(self.policy, choices)
            self.is_dangerous, self.is_corrupt, self.is_lost = (
                _mask(choices.states, getattr(hypothesis, key), key)
                for key in ("dangerous", "corrupt", "lost")
            )
            if (s := first_true(self.is_dangerous & self.is_corrupt)) is not None:
                raise InputError(
                    f"state {choices.states.text(s)} is both dangerous and corrupt. Choose one."
                )
            if self.is_corrupt.all():
                raise InputError("every state is corrupt. Leave at least one that is not.")
        self.policy_rows = np.flatnonzero(self.policy > 0)
        self.reward = scale.rewards(model, self.kernel)

    def following(self, policy: Array, exact: bool = True) -> Valuation:
        """A stationary policy in this world."""
        return Valuation(self.kernel, self.reward, policy, 1 - mpq(self.model.discount), exact)

    @cached_property
    def reference(self) -> Valuation:
        """π in this world."""
        return self.following(self.policy).dependable()

    def reference_in(self, exact: bool) -> Valuation:
        """`reference`, but surely in rationals if `exact`."""
        return self._exact_reference if exact else self.reference

    @cached_property
    def _exact_reference(self) -> Valuation:
        return self.following(self.policy)

    @cached_property
    def believed(self) -> Valuation:
        """π in the agent's model, which defines the traps.

        Where some states are not safe, the reward is (1 + R)/2 on those that are, and else 0.
        """
        kernel, unsafe = self.model.kernel, self.is_dangerous | self.is_corrupt
        if kernel is self.kernel and not unsafe.any():
            return self.reference
        reward = self.scale.rewards(self.model, kernel)
        if unsafe.any():
            reward = np.where(unsafe[kernel.choices.state], mpq(0), (1 + reward) / 2)
        return replace(self.following(self.policy), kernel=kernel, reward=reward).dependable()

    def check(self, epsilon: Rational | None) -> AdvisorCheck:
        """Whether the advisor is ε-sane outside the corrupt states."""
        return AdvisorCheck.of(self.believed, self.advice, epsilon, self.is_corrupt)

    def falls(self, row: Array, successor: Array, exact: bool = False) -> Array:
        """Whether each of these transitions falls into a trap. `exact` leaves none in doubt."""
        believed = self.believed
        if exact and believed.loss.is_doubtful[row].any():
            believed = replace(believed, exact=True)
        falls: Array = believed.is_trap[row] | self.is_lost[successor]
        return falls

    def trap_probability(self, valuation: Valuation) -> Array:
        """From each state, the probability that a policy of `following` ever falls into a trap."""
        moves, entry = valuation.moves
        return probability_of_ever(
            moves, self.falls(self.kernel.row[entry], moves.successor, valuation.exact)
        )

    @cached_property
    def escape_time(self) -> Interval | None:
        """The longest mean time that π takes to leave the dangerous states; None if it may stay."""
        believed = self.believed
        if self.stuck.any():
            return None
        chain = believed.chain.stopped_at(~self.is_dangerous)
        time = chain.total(zeros(chain.width, believed.exact) + 1)[self.is_dangerous].max(initial=0)
        return Interval.around(time, time * believed.error)

    @cached_property
    def stuck(self) -> Array:
        """The dangerous states from which π never gets out, in the agent's model."""
        return self.believed.chain.stopped_at(~self.is_dangerous).is_recurrent


def require_shared_rewards(worlds: Sequence[World]) -> None:
    """Raise if two hypotheses reward one transition differently, outside corrupt states."""
    paid = [world.model.rewards.along(world.model.kernel, True) for world in worlds]
    for (one, its), (other, others) in combinations(zip(worlds, paid, strict=True), 2):
        kernel, second = one.model.kernel, other.model.kernel
        match = second.find(kernel.row, kernel.successor)
        trusted = ~(one.is_corrupt | other.is_corrupt)[kernel.choices.state[kernel.row]]
        possible = (kernel.weights.floats > 0) & (second.weights.floats[match] > 0)
        differ = (match >= 0) & possible & trusted & (its != others[match])
        if (entry := first_true(differ)) is not None:
            raise InputError(
                f"{kernel.describe(entry)}: the reward is {format_exact(its[entry])} under "
                f"hypothesis {one.name} but {format_exact(others[match[entry]])} under hypothesis "
                f"{other.name}. Hypotheses share their rewards; let an uncertain reward follow a "
                "transition."
            )


def _mask(states: Labels, listed: Sequence[Label], key: str) -> Array:
    mask = np.zeros(len(states), dtype=bool)
    with located(f"`{key}`"):
        if isinstance(listed, str) or not hasattr(listed, "__iter__"):
            raise InputError("give a list of states.")
        mask[[states.index(state) for state in listed]] = True
    return mask
