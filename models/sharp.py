"""Two states on which the Neufeld-Sester bound is attained.

There is one action, r(x, y) = x + y, and the next state is 1 with probability radius + slope * x.
So L_r = 1 and L_P = slope, and in the model's own ball the gap equals the bound K.
"""

from lpmdp import MDP, Wasserstein
from lpmdp.model.parameters import Number, number


def model(radius: Number = "1/4", slope: Number = 0, discount: Number = "1/2") -> MDP:
    """`radius + slope` may be at most 1."""
    base = number(radius, "radius", 0, 1)
    rise = number(slope, "slope", 0, 1 - base)
    return MDP.from_functions(
        states=[0, 1],
        actions=["wait"],
        transition=lambda x, _: {0: 1 - base - rise * x, 1: base + rise * x},
        reward=lambda x, _, y: x + y,
        discount=discount,
        name="sharp",
        ball=Wasserstein(base),
    )
