"""Let a forest grow at the risk of fire, or cut it.

The state is its age. Waiting adds one to it, up to the oldest, unless a fire resets it to 0.
Cutting resets it too. The oldest forest pays `wait_reward` or `cut_reward`; cutting a younger one
pays 1, or nothing at age 0.
"""

import numpy as np

from lpmdp import MDP, limits
from lpmdp.model.events import Terms, from_events
from lpmdp.model.parameters import Number, number, whole


def model(
    ages: int = 3,
    fire: Number = 0.1,
    wait_reward: Number = 4,
    cut_reward: Number = 2,
    discount: Number = 0.9,
) -> MDP:
    """`fire` is the probability of a fire in one period."""
    oldest = whole(ages, "ages", 2, limits.STATES) - 1
    risk = number(fire, "fire", 0, 1)
    age, cut = np.arange(oldest + 1)[:, None], np.array([False, True])
    events = [(risk, 0), (1 - risk, np.where(cut, 0, np.minimum(age + 1, oldest)))]
    rewards: Terms = [
        (number(wait_reward, "wait_reward"), ~cut & (age == oldest)),
        (number(cut_reward, "cut_reward"), cut & (age == oldest)),
        (1, cut & (age > 0) & (age < oldest)),
    ]
    return from_events(range(oldest + 1), ["wait", "cut"], events, rewards, discount, name="forest")
