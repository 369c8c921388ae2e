"""Admit a job to a queue for a fee, or turn it away to keep the queue short.

The state is the number of jobs, each of which costs `holding` a period. A job arrives with
probability `arrival` and, if admitted, brings `fee`, counted at its mean; a full queue must
reject. Then, with probability `service`, one job leaves.
"""

import numpy as np

from lpmdp import MDP
from lpmdp.model.events import TRANSITIONS, from_events
from lpmdp.model.parameters import Number, number, whole


def model(
    capacity: int = 8,
    arrival: Number = 0.5,
    service: Number = 0.6,
    fee: Number = 12,
    holding: Number = 1,
    discount: Number = 0.95,
) -> MDP:
    """The states run from 0 to `capacity`."""
    most_states = TRANSITIONS // 8  # Each has two actions with four outcomes.
    capacity = whole(capacity, "capacity", 1, most_states - 1)
    come, go = number(arrival, "arrival", 0, 1), number(service, "service", 0, 1)
    jobs, admit = np.arange(capacity + 1)[:, None], np.array([0, 1])
    events = [
        (p * q, np.maximum(jobs + admit * arrived - served, 0))
        for p, arrived in [(come, 1), (1 - come, 0)]
        for q, served in [(go, 1), (1 - go, 0)]
    ]
    return from_events(
        range(capacity + 1),
        ["reject", "admit"],
        events,
        rewards=[(come * number(fee, "fee"), admit), (-number(holding, "holding"), jobs)],
        discount=discount,
        allowed=jobs + admit <= capacity,
        name="queue-admission",
    )
