"""Finishing a float answer in rationals, by policy iteration for both players.

Nature improves her plans until none improves; then the agent improves his policy. Values move
strictly one way in each loop and both players have finitely many vertices, so this ends, with
Tv = v exactly. From a good float answer it usually takes one linear solve. `enclose` is for an
agent who randomises.

`require_affordable` refuses, under any criterion, a solve with too many fractions or too long ones.
"""

import math

import gmpy2
import numpy as np

from lpmdp import limits
from lpmdp.ambiguity.sets import AmbiguitySets
from lpmdp.arithmetic.arrays import Array, Numbers, elementwise, frozen, magnitude, zeros
from lpmdp.arithmetic.intervals import BITS
from lpmdp.arithmetic.rationals import Rational, fraction, mpq, rational
from lpmdp.bellman.nominal import NominalStep
from lpmdp.bellman.step import Step
from lpmdp.markov.exact import solve_discounted
from lpmdp.model.geometry import Discrete
from lpmdp.model.mdp import MDP
from lpmdp.model.policy import Policy
from lpmdp.model.rewards import ChoiceRewards
from lpmdp.progress import Progress
from lpmdp.solvers.bracket import FixedPoint
from lpmdp.solvers.criteria import Criterion
from lpmdp.solvers.iteration import policy_iteration
from lpmdp.solvers.operators import OptimalityOperator, PolicyOperator

#: With 1 − α below this, a float solve has too few digits to choose the next policy.
_LEAST_RATE = 1e-6
#: Transitions. Each takes some hundred bytes as a fraction.
EXACT_TRANSITIONS = 20_000_000
#: Transitions times stages.
EXACT_STAGE_TRANSITIONS = 200_000_000
#: States under a Wasserstein ball, where each may be compared with all the others.
EXACT_BALL_STATES = 15_000
_REMEDY = (
    "Use shorter numbers or a smaller problem, or leave out --exact (exact=True): the float answer "
    "states its error."
)


def bits_for(model: MDP, reward_size: float, width: Rational) -> int:
    """How finely to enclose irrational costs, for an enclosure of the value that narrow."""
    rate = 1 - rational(model.discount)
    needed = 512 * max(mpq(reward_size), 1) / (rate**2 * width)
    return max(int(needed).bit_length(), 64)


def finish(operator: PolicyOperator, start: Array) -> FixedPoint:
    """The fixed point of an exact operator. Its error is 0 unless some cost is irrational."""
    step = operator.step
    v = elementwise(mpq, start) if step.has_nature else _value_of_policy(operator)
    may_use_floats = (
        isinstance(operator, OptimalityOperator)
        and not step.has_nature
        and 1 - step.discount > _LEAST_RATE
    )
    gain_to_beat, backups = math.inf, 0
    with Progress("Solving exactly", "iterations") as progress:
        while True:
            image, error = operator.apply(v)
            backups += 1
            if (image == v).all():
                return FixedPoint(v, 0, error / (1 - step.discount), (0.0,) * backups)
            if may_use_floats:
                # Floats may mislead, so they are dropped for good once the gain stops shrinking.
                gain = (image - v).max()
                may_use_floats, gain_to_beat = gain < gain_to_beat, gain / 2
                if may_use_floats:
                    image = _improved_in_floats(operator, v, gain)
            v = _value_of_chain(operator, v, image)
            # Nature's first plans are usually right, which the next backup tests at once.
            if step.has_nature and backups > 1:
                v = _robust_value(PolicyOperator(step, operator.policy), v)
            progress.advance()


def enclose(step: Step, policy: Policy, v: Array, width: Rational) -> tuple[FixedPoint, Policy]:
    """The fixed point of T where the best policy is randomised, to within `width`.

    It may be irrational, so `finish` need not end. But against one policy nature still has finitely
    many vertices. So round the probabilities, find that policy's exact value v ≤ V, and improve it
    until V ≤ v + max(Tv − v) / (1 − α) is close enough. This is the method of Hoffman and Karp,
    with errors that shrink. It starts from a guess, and returns v and its policy.
    """
    choices, rate = step.model.choices, 1 - step.discount
    # The first rounding recovers simple fractions from floats, and then the answer may be exact.
    denominator, backups = 10**6, 0
    while True:
        weight = zeros(len(choices), exact=True)
        weight[policy.rows] = [
            mpq(fraction(share).limit_denominator(denominator))
            for share in (
                policy.mixture.weights.given.exact if policy.mixture else policy.probabilities()
            )
        ]
        rounded = Policy.in_proportion(choices, weight)
        v, _, below, history, _ = finish(PolicyOperator(step, rounded), v)
        image, error, policy = step.improve(v)
        backups += len(history) + 1
        gain = max((image - v).max(), 0)
        if gain <= width * rate:
            return FixedPoint(v, 0, max(below, (gain + error) / rate), (0.0,) * backups), rounded
        # Twice the digits that the gain has, since near its end the method doubles them.
        denominator = max(2 * denominator, int((1 + magnitude(v)) / (gain * rate)) ** 2)


def _value_of_policy(operator: PolicyOperator) -> Array:
    """Without nature, the policy alone fixes the chain and its rewards."""
    step, policy, model = operator.step, operator.policy, operator.step.model
    following = PolicyOperator(step, policy)
    if not model.rewards.depends_on_next_state and policy.mixture is None:
        rewards = model.sign * model.rewards.values.exact[policy.rows]
    else:
        rewards, _ = following.apply(zeros(len(model.states), exact=True))
    return solve_discounted(following.chain(), step.discount, rewards)


def _robust_value(following: PolicyOperator, v: Array) -> Array:
    """The value of a policy, by nature's own policy iteration from the value `v` of her plans."""
    while True:
        image, _ = following.apply(v)
        if (image == v).all():
            return v
        v = _value_of_chain(following, v, image)


def _improved_in_floats(operator: PolicyOperator, v: Array, gain: Rational) -> Array:
    """Set the policy by a float solve of what is left to gain, and return its image of v.

    With Q − v as its rewards, an ordinary problem has the value V − v and the same best policies.
    Dividing by the largest `gain` lets floats see differences far below the last digit of v, which
    policy iteration would otherwise pass along a chain one state at a time.
    """
    step, model = operator.step, operator.step.model
    q, _ = step.values(v, np.arange(len(model.choices)))
    hopeless = -2 / (1 - step.discount)  # No action that loses this much is ever best.
    advantage = np.maximum((q - v[model.choices.state]) / gain, hopeless).astype(float)
    rewards = ChoiceRewards(Numbers(frozen(advantage)))
    rest = model.replace(rewards=rewards, payoffs=None, sense="max")
    floats = OptimalityOperator(NominalStep(rest), operator.policy.rows)
    policy_iteration(floats, 1e-13, len(v) + 100)
    operator.policy.rows[:] = floats.policy.rows
    image: Array = q[floats.policy.rows]
    return image


def _value_of_chain(operator: PolicyOperator, v: Array, image: Array) -> Array:
    """The value of the chain that took v to `image`."""
    chain = operator.chain()
    future, unit = operator.step.future(v)
    mean = np.add.reduceat(chain.probability * future[chain.successor], chain.start[:-1])
    return solve_discounted(chain, operator.step.discount, image - mean / unit)


def require_affordable(
    model: MDP, sets: AmbiguitySets | None, criterion: Criterion, bits: int
) -> None:
    """Raise unless an exact solve fits the limits. Irrational costs are enclosed to `bits`."""
    states, listing = len(model.states), model.listing
    if sets and sets.intervals:
        listing = sets.intervals.listing
    transitions, stages = len(listing.successor), criterion.stages
    limits.require(transitions, EXACT_TRANSITIONS, "transitions in exact mode", _REMEDY)
    what = "transitions times stages in exact mode"
    limits.require(transitions * stages, EXACT_STAGE_TRANSITIONS, what, _REMEDY)

    by_state = np.maximum.reduceat(
        _probability_bits(model, sets), listing.start[model.choices.start[:-1]]
    )
    by_state += model.discount.denominator.bit_length() + max(bits - 2 * BITS, 0)
    if sets and (balls := sets.enclosing_ball() if sets.is_shared else sets.wasserstein):
        if not (sets.support.listed_only or isinstance(balls.geometry, Discrete)):
            limits.require(states, EXACT_BALL_STATES, "states in a ball in exact mode", _REMEDY)
        by_state += int(balls.order * (int(_denominator_bits(balls.radii.exact).max()) - 1))
    digits = math.log10(2) * criterion.denominator_bits(by_state)
    limits.require(digits, limits.EXACT_DIGITS, "digits expected in an exact value", _REMEDY)
    total = digits * states * (stages + 1) / 2  # The digits grow evenly over the stages.
    limits.require(total, limits.EXACT_TOTAL, "digits expected in all exact values", _REMEDY)


def _probability_bits(model: MDP, sets: AmbiguitySets | None) -> Array:
    if sets and (box := sets.intervals):
        return np.maximum(_denominator_bits(box.lower.exact), _denominator_bits(box.upper.exact))
    return _denominator_bits(model.kernel.probabilities(exact=True))


def _denominator_bits(rationals: Array) -> Array:
    return np.fromiter(map(gmpy2.bit_length, map(gmpy2.denom, rationals.tolist())), np.int64)
