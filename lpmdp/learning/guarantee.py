"""Radii whose balls all hold the true laws with a given confidence. See docs/from-data.md."""

from decimal import ROUND_CEILING, Context, Decimal

import numpy as np

from lpmdp.arithmetic.arrays import Array
from lpmdp.model.geometry import Discrete, Geometry, Points
from lpmdp.model.mdp import MDP

#: Past this many states, a diameter is bounded from above instead of found among all pairs.
DIAMETER_STATES = 2000


def guaranteed_shares(visits: Array, model: MDP, geometry: Geometry, confidence: float) -> Array:
    """For each row a number t such that, with this confidence, W_q^q ≤ t·diameter^q in all rows.

    t = √(log(c·S·A·n·(n + 1) / (1 − confidence)) / 2n) after n visits, where c is 2 on a line (the
    Dvoretzky–Kiefer–Wolfowitz inequality) and else 2^S (Hoeffding's, for each set of states). The
    factor n·(n + 1) makes it hold for every n at once, since in a trajectory n is random too.
    """
    states, n = model.states, np.maximum(visits, 1).astype(float)
    # Names come in an order that the log itself chose, which the first inequality does not allow.
    is_ordered = states.ids or states.coordinates is not None
    is_line = isinstance(geometry, Points) and geometry.is_line and is_ordered
    events = np.log(2) * (1 if is_line else len(states))
    chances = np.log(len(states) * len(model.actions) * n * (n + 1) / (1 - confidence))
    shares: Array = np.sqrt((events + chances) / (2 * n))
    return shares


def radii_of(shares: Array, visits: Array, diameter: float, order: float) -> Array:
    """diameter·share^(1/q), rounded up to four digits. A row never tried gets every law."""
    radii = diameter * np.where(visits > 0, np.minimum(shares, 1), 1) ** (1 / order)
    distinct, codes = np.unique(radii, return_inverse=True)
    upwards = Context(prec=4, rounding=ROUND_CEILING)
    return np.array([float(upwards.plus(Decimal(repr(x)))) for x in distinct.tolist()])[codes]


def diameter_of(geometry: Geometry) -> float:
    """The largest distance between two states or, for very many, a bound on it."""
    if isinstance(geometry, Discrete):
        return 1.0
    if isinstance(geometry, Points) and (geometry.is_line or geometry.size > DIAMETER_STATES):
        sides = np.ptp(geometry.floats, axis=0)
        return float(sides.sum() if geometry.manhattan else np.hypot.reduce(sides))
    if geometry.size > DIAMETER_STATES:
        return 2 * float(geometry.distances_from(0).max())
    return float(geometry.matrix.max())
