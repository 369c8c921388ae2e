"""Admit a job to a queue for a fee, or turn it away to keep the queue short.

The state is the number of jobs. Each period offers one more, which pays `fee` if admitted; a full
queue must reject it. Every job then in the queue costs `holding`, and one of them leaves with
probability `service`.
"""

import numpy as np

from lpmdp import MDP, limits
from lpmdp.model.events import from_events
from lpmdp.model.parameters import Number, number, whole


def model(
    capacity: int = 8,
    service: Number = 0.7,
    fee: Number = 12,
    holding: Number = 1,
    discount: Number = 0.95,
) -> MDP:
    """The states run from 0 to `capacity`."""
    capacity = whole(capacity, "capacity", 1, limits.STATES - 1)
    done = number(service, "service", 0, 1)
    admit = np.array([0, 1])
    jobs = np.arange(capacity + 1)[:, None] + admit
    return from_events(
        range(capacity + 1),
        ["reject", "admit"],
        events=[(done, np.maximum(jobs - 1, 0)), (1 - done, jobs)],
        rewards=[(number(fee, "fee"), admit), (-number(holding, "holding"), jobs)],
        discount=discount,
        allowed=jobs <= capacity,
        name="queue-admission",
    )
