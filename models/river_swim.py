"""Drift to a small sure reward, or swim against the current to a large one.

The state is the position in the river. Going down always works, and pays `small` at position 0.
Going up pays `large` at the last position; it gains a place with probability `advance`, loses one
with probability `setback`, and otherwise stays.
"""

import numpy as np

from lpmdp import MDP
from lpmdp.model.events import TRANSITIONS, from_events
from lpmdp.model.parameters import Number, number, whole


def model(
    length: int = 6,
    advance: Number = 0.3,
    setback: Number = 0.1,
    small: Number = 1,
    large: Number = 20,
    discount: Number = 0.95,
) -> MDP:
    """`advance + setback` may be at most 1."""
    most_states = TRANSITIONS // 6  # Each has two actions with three outcomes.
    last = whole(length, "length", 2, most_states) - 1
    gain = number(advance, "advance", 0, 1)
    loss = number(setback, "setback", 0, 1 - gain)
    x, up = np.arange(last + 1)[:, None], np.array([False, True])
    events = [
        (probability, np.clip(x + np.where(up, progress, -1), 0, last))
        for probability, progress in [(gain, 1), (1 - gain - loss, 0), (loss, -1)]
    ]
    rewards = [(number(small, "small"), ~up & (x == 0)), (number(large, "large"), up & (x == last))]
    return from_events(
        range(last + 1), ["down", "up"], events, rewards, discount, name="river-swim"
    )
