"""The radii of a fitted model. Both rules give a number t, for the radius diameter·t^(1/q)."""

from dataclasses import replace
from decimal import ROUND_CEILING, Context, Decimal
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from lpmdp.ambiguity.wasserstein import Wasserstein
from lpmdp.arithmetic.arrays import Array
from lpmdp.arithmetic.rationals import format_exact
from lpmdp.errors import InputError
from lpmdp.learning.logs import EmpiricalModel
from lpmdp.model.geometry import Discrete, Geometry, Points
from lpmdp.model.parameters import number

#: Past this many states, a diameter is bounded from above instead of found among all pairs.
DIAMETER_STATES = 2000


def read_confidence(given: Any) -> Fraction:
    """A confidence level, which even as a float lies strictly between 0 and 1."""
    level = number(given, "confidence")
    if not 0 < float(level) < 1:
        raise InputError(
            f"the confidence is {format_exact(level)}. Use a number strictly between 0 and 1, "
            "such as 0.95."
        )
    return level


class RadiusRules:
    """Balls of one `shape` and `geometry`, for a whole log or a part of it."""

    def __init__(self, shape: Wasserstein, geometry: Geometry, confidence: float) -> None:
        self.shape, self.geometry, self.confidence = shape, geometry, confidence

    def guaranteed(self, data: EmpiricalModel) -> Wasserstein:
        """With probability `confidence`, W_q^q ≤ t·diameter^q in all rows at once.

        After n visits, t = √(log(c·m / (1 − confidence)) / 2n). Here c is 2 on a line (the
        Dvoretzky–Kiefer–Wolfowitz inequality) and else 2^S (Hoeffding's, for each set of states),
        and m is the factor of the union bound over rows.
        """
        geometry, n = self.geometry, np.maximum(data.visits, 1).astype(float)
        is_line = isinstance(geometry, Points) and geometry.is_line and data.has_fixed_order
        events = np.log(2) * (1 if is_line else geometry.size)
        events += np.log(data.union_factor(n) / (1 - self.confidence))
        return self._ball(np.sqrt(events / (2 * n)), data)

    def scaled(self, scale: float, data: EmpiricalModel) -> Wasserstein:
        """The rule t = `scale` / √n."""
        return self._ball(scale / np.sqrt(np.maximum(data.visits, 1)), data)

    def _ball(self, t: Array, data: EmpiricalModel) -> Wasserstein:
        """Radii are rounded up to four digits. A row never tried gets every law."""
        t = np.where(data.visits > 0, np.minimum(t, 1), 1)
        radii, codes = np.unique(
            self._diameter * t ** (1 / float(self.shape.order)), return_inverse=True
        )
        upwards = Context(prec=4, rounding=ROUND_CEILING)
        radii = np.array([float(upwards.plus(Decimal(repr(x)))) for x in radii.tolist()])
        return replace(self.shape, radius=data.ball_radius(radii[codes]), metric=self.geometry)

    @cached_property
    def _diameter(self) -> float:
        """The largest distance between two states or, for very many, a bound on it."""
        geometry = self.geometry
        if isinstance(geometry, Discrete):
            return 1.0
        if isinstance(geometry, Points) and (geometry.is_line or geometry.size > DIAMETER_STATES):
            sides = np.ptp(geometry.floats, axis=0)
            return float(sides.sum() if geometry.manhattan else np.hypot.reduce(sides))
        if geometry.size > DIAMETER_STATES:
            return 2 * float(geometry.distances_from(0).max())
        return float(geometry.matrix.max())
