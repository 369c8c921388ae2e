"""Finishing a float answer in rationals, by policy iteration for both players.

Nature improves her plans until none improves; then the agent improves his policy. Values move
strictly one way in each loop and both players have finitely many vertices, so this ends, with
Tv = v exactly. From a good float answer it usually takes one linear solve.
"""

import numpy as np

from lpmdp.arithmetic.arrays import Array, elementwise
from lpmdp.arithmetic.linear import solve_discounted
from lpmdp.arithmetic.rationals import Rational, mpq, rational
from lpmdp.model.mdp import MDP
from lpmdp.progress import Progress
from lpmdp.solvers.iteration import FixedPoint
from lpmdp.solvers.operators import Following


def bits_for(model: MDP, reward_size: float, width: Rational) -> int:
    """How finely to enclose irrational costs, for an enclosure of the value that narrow."""
    rate = 1 - rational(model.discount)
    needed = 512 * max(mpq(reward_size), 1) / (rate**2 * width)
    return max(int(needed).bit_length(), 64)


def finish(operator: Following, start: Array) -> FixedPoint:
    """The fixed point of an exact operator. Its error is 0 unless some cost is irrational."""
    against = Following(operator.step, operator.policy)
    v = elementwise(mpq, start)
    sweeps, evaluated = 0, False
    with Progress("Solving exactly", "sweeps") as progress:
        while True:
            image, error = operator.apply(v)
            sweeps += 1
            if (image == v).all():
                return FixedPoint(v, 0, error / (1 - operator.step.discount), (0.0,) * sweeps)
            while True:
                v = _value_of_chain(operator, v, image)
                progress.advance()
                if not evaluated:  # The first guess is usually right: test that at once.
                    break
                image, _ = against.apply(v)
                if (image == v).all():
                    break
            evaluated = True


def _value_of_chain(operator: Following, v: Array, image: Array) -> Array:
    """The value of the chain that took v to `image`."""
    chain = operator.chain()
    future, unit = operator.step.future(v)
    mean = np.add.reduceat(chain.probability * future[chain.successor], chain.start[:-1])
    return solve_discounted(*chain, operator.step.discount, image - mean / unit)
