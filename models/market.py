"""Predict the class of tomorrow's return from those of the last few days.

Returns are coded as -2 (a large fall), -1 (a small fall), 1 (a small rise) and 2 (a large rise).
The action is a prediction, and a right one pays 1. The nominal law is counted from a generated
series, not from any real market. Nature may change only the law of tomorrow's class.
"""

import random
from collections import Counter
from fractions import Fraction

from lpmdp import MDP
from lpmdp.formats.history import History, history_model
from lpmdp.model.parameters import Number, whole

CLASSES = (-2, -1, 1, 2)


def series(days: int, seed: int) -> list[int]:
    """Classes in which a direction tends to last a day, and large moves come in clusters."""
    draw, classes = random.Random(seed).random, [1, -1, 1, -1, 1]
    for _ in range(days):
        turbulence = sum(abs(past) == 2 for past in classes[-5:])
        direction = 1 if draw() < (0.62 if classes[-1] > 0 else 0.42) else -1
        classes.append(direction * (2 if draw() < 0.15 + 0.14 * turbulence else 1))
    return classes[5:]


def model(history: int = 2, days: int = 20_000, seed: int = 0, discount: Number = 0.45) -> MDP:
    """`history` is the number of days remembered, and `days` the length of the series."""
    length = whole(history, "history", 1, 5)
    classes = series(whole(days, "days", 0, 1_000_000), whole(seed, "seed", 0))
    seen = Counter(zip(*(classes[lag:] for lag in range(length + 1)), strict=False))

    def law(past: History, _: int) -> dict[int, Fraction]:
        counts = {y: seen[*past, y] + 1 for y in CLASSES}  # So that a rare history has a law too.
        return {y: Fraction(count, sum(counts.values())) for y, count in counts.items()}

    return history_model(
        CLASSES, CLASSES, law, lambda _, a, y: int(a == y), discount, length=length, name="market"
    )
