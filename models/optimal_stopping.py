"""Sell an asset at today's price, or hold it in the hope of a better one.

The state is the price. While the asset is held, the price goes up by 1 with probability `rise`, to
at most `top`, and else down by 1. State 0 is terminal: the asset is sold, or worthless.
"""

import numpy as np

from lpmdp import MDP, limits
from lpmdp.model.events import from_events
from lpmdp.model.parameters import Number, number, whole


def model(top: int = 12, rise: Number = 0.8, discount: Number = 0.95) -> MDP:
    """Selling pays the price."""
    top = whole(top, "top", 1, limits.STATES - 1)
    up = number(rise, "rise", 0, 1)
    price, sell = np.arange(top + 1)[:, None], np.array([False, True])
    events = [
        (probability, np.where(sell, 0, np.clip(price + change, 0, top)))
        for probability, change in [(up, 1), (1 - up, -1)]
    ]
    return from_events(
        range(top + 1),
        ["hold", "sell"],
        events,
        rewards=[(1, sell * price)],
        discount=discount,
        terminal=[0],
        name="optimal-stopping",
    )
