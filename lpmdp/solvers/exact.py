"""Finishing a float answer in rationals, by policy iteration for both players.

Nature improves her plans until none improves; then the agent improves his policy. Values move
strictly one way in each loop and both players have finitely many vertices, so this ends, with
Tv = v exactly. From a good float answer it usually takes one linear solve.
"""

import math

import numpy as np

from lpmdp.arithmetic.arrays import Array, Numbers, elementwise, frozen, zeros
from lpmdp.arithmetic.linear import solve_discounted
from lpmdp.arithmetic.rationals import Rational, mpq, rational
from lpmdp.bellman.nominal import NominalStep
from lpmdp.model.mdp import MDP
from lpmdp.model.rewards import ChoiceRewards
from lpmdp.progress import Progress
from lpmdp.solvers.iteration import FixedPoint, iterate
from lpmdp.solvers.operators import Following, Optimising

#: With 1 − α below this, a float solve has too few digits to guide a second look.
_LEAST_RATE = 1e-6


def bits_for(model: MDP, reward_size: float, width: Rational) -> int:
    """How finely to enclose irrational costs, for an enclosure of the value that narrow."""
    rate = 1 - rational(model.discount)
    needed = 512 * max(mpq(reward_size), 1) / (rate**2 * width)
    return max(int(needed).bit_length(), 64)


def finish(operator: Following, start: Array) -> FixedPoint:
    """The fixed point of an exact operator. Its error is 0 unless some cost is irrational."""
    against = Following(operator.step, operator.policy)
    step, gain_to_beat = operator.step, math.inf
    sweeps, evaluated = 0, not step.has_nature
    if step.has_nature:
        v = elementwise(mpq, start)
    else:  # The policy alone fixes the chain, whose rewards are the image of 0.
        rewards, _ = against.apply(zeros(len(start), exact=True))
        v = solve_discounted(*against.chain(), step.discount, rewards)
    can_magnify = isinstance(operator, Optimising) and not step.has_nature
    with Progress("Solving exactly", "sweeps") as progress:
        while True:
            image, error = operator.apply(v)
            sweeps += 1
            if (image == v).all():
                return FixedPoint(v, 0, error / (1 - operator.step.discount), (0.0,) * sweeps)
            if can_magnify:
                # Floats may mislead, so they are dropped for good once the gain stops shrinking.
                gain = (image - v).max()
                can_magnify = gain < gain_to_beat and 1 - step.discount > _LEAST_RATE
                if can_magnify:
                    image, gain_to_beat = _magnified(operator, v, gain), gain / 2
            while True:
                v = _value_of_chain(operator, v, image)
                progress.advance()
                # The first guess is usually right: test that at once.
                if not (evaluated and step.has_nature):
                    break
                image, _ = against.apply(v)
                if (image == v).all():
                    break
            evaluated = True


def _magnified(operator: Following, v: Array, gain: Rational) -> Array:
    """Set the policy by a float solve of what is left to gain, and return its image of v.

    With Q − v as its rewards, an ordinary problem has the value V − v and the same best policies.
    Dividing by the largest `gain` lets floats see differences far below the last digit of v, which
    policy iteration would otherwise pass along a chain one state at a time.
    """
    step, model = operator.step, operator.step.model
    q, _ = step.values(v, np.arange(len(model.choices)))
    hopeless = -2 / (1 - step.discount)  # No action that loses this much is ever best.
    advantage = np.maximum((q - v[model.choices.state]) / gain, hopeless).astype(float)
    rest = model.replace(rewards=ChoiceRewards(Numbers(frozen(advantage))), sense="max")
    floats = Optimising(NominalStep(rest), operator.policy.rows)
    iterate(floats, 1e-13, True, len(v) + 100)
    operator.policy.rows[:] = floats.policy.rows
    image: Array = q[floats.policy.rows]
    return image


def _value_of_chain(operator: Following, v: Array, image: Array) -> Array:
    """The value of the chain that took v to `image`."""
    chain = operator.chain()
    future, unit = operator.step.future(v)
    mean = np.add.reduceat(chain.probability * future[chain.successor], chain.start[:-1])
    return solve_discounted(*chain, operator.step.discount, image - mean / unit)
