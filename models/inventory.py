"""Order stock against random demand, at the least cost.

The state is the stock, where a negative one is a backlog; demand beyond the largest backlog is
lost. An order arrives at once and must fit the store. Demand is Binomial(`customers`, 1/2). Each
period costs `holding` a unit held, `shortage` a unit owed, and `delivery` plus 1 a unit ordered.
"""

from fractions import Fraction
from math import comb

import numpy as np

from lpmdp import MDP, limits
from lpmdp.model.events import TRANSITIONS, Terms, from_events
from lpmdp.model.parameters import Number, number, whole


def model(
    capacity: int = 6,
    backlog: int = 2,
    max_order: int = 4,
    customers: int = 2,
    holding: Number = 1,
    shortage: Number = 6,
    delivery: Number = 2,
    discount: Number = 0.9,
) -> MDP:
    """The states run from -`backlog` to `capacity`, and the actions from 0 to `max_order`."""
    capacity = whole(capacity, "capacity", 1, limits.STATES)
    backlog = whole(backlog, "backlog", 0, limits.STATES)
    max_order = whole(max_order, "max_order", 1, 1000)
    n = whole(customers, "customers", 1, 1000)
    levels, orders = range(-backlog, capacity + 1), range(max_order + 1)
    size = len(levels) * len(orders) * (n + 1)
    limits.require(size, TRANSITIONS, "transitions", "Use smaller parameters.")

    stock, order = np.array(levels)[:, None], np.array(orders)
    events = [
        (Fraction(comb(n, demand), 2**n), np.maximum(backlog + stock + order - demand, 0))
        for demand in range(n + 1)
    ]
    costs: Terms = [
        (number(holding, "holding"), np.maximum(stock, 0)),
        (number(shortage, "shortage"), np.maximum(-stock, 0)),
        (number(delivery, "delivery"), order > 0),
        (1, order),
    ]
    fits = stock + order <= capacity
    return from_events(
        levels, orders, events, costs, discount, allowed=fits, sense="min", name="inventory"
    )
