"""A proof that one policy stays optimal, or nearly, between two radii.

A step g(B, v) is convex in the budget B = ε^q and concave in v. Across a cell, let both move along
a line, v from the value at one end to that at the other. Steps at the ends and middles of the two
lines then hold every Q in a band around its chord, whose width falls with the square of the cell's.
docs/sensitivity.md has the argument.
"""

import heapq
from typing import NamedTuple

import numpy as np

from lpmdp.ambiguity.divergence import DivergenceBalls
from lpmdp.ambiguity.wasserstein import WassersteinBalls
from lpmdp.arithmetic.arrays import Array
from lpmdp.bellman.backends import Setting
from lpmdp.theory.sensitivity.probes import Probe, Prober


class Cell(NamedTuple):
    """Between two probes, and what a policy may lose there. The largest loss sorts first."""

    negated_loss: float
    radius: float
    left: Probe
    right: Probe


def budget_order(setting: Setting) -> float | None:
    """The q for which a step is convex in ε^q, or None if the argument does not apply."""
    if setting.horizon is not None:
        return None
    if isinstance(setting.sets, WassersteinBalls):
        return float(setting.sets.order)
    return 1.0 if isinstance(setting.sets, DivergenceBalls) else None


class Audit:
    """Bounds V − V^π over stretches of radii, each with its own policy π."""

    def __init__(self, prober: Prober, order: float, goal: float) -> None:
        self._prober, self._order, self._goal = prober, order, goal
        #: The bound for all stretches so far.
        self.loss = 0.0
        #: Radii at which a policy turned out not to be optimal.
        self.missed: list[float] = []

    def cover(self, left: Probe, right: Probe, played: Array, halvings: int) -> None:
        """Add a stretch, halving its worst cell at most `halvings` times."""

        def cell(left: Probe, right: Probe) -> Cell:
            return Cell(-self._loss(left, right, played), left.radius, left, right)

        cells = [cell(left, right)]
        for _round in range(halvings):
            worst, _, left, right = cells[0]
            radius = (left.radius + right.radius) / 2
            if -worst <= max(self._goal, self.loss) or not left.radius < radius < right.radius:
                break
            middle = self._prober.probe(radius)
            heapq.heapreplace(cells, cell(left, middle))
            heapq.heappush(cells, cell(middle, right))
            if not middle.is_optimal[played].all():
                self.missed.append(radius)
        self.loss = max(self.loss, -cells[0].negated_loss)

    def _loss(self, left: Probe, right: Probe, played: Array) -> float:
        model, (below, above) = self._prober.setting.model, self._band(left, right)
        alpha, rate = float(model.discount), float(1 - model.discount)
        own = played[model.choices.state]
        # The spread of V^π around the line of v follows from that of π's residual.
        residual = max(np.ptp(end.q[played] - end.stop.point.shape) for end in (left, right))
        spread = (residual + above[played].max() + below[played].max()) / rate
        lead = np.maximum(left.q - left.q[own], right.q - right.q[own]) + above + below[own]
        lead[played] = -np.inf
        by_leads = max(lead.max() + alpha * spread, 0) / rate
        # Values only fall as the radius grows, which says more of a wide cell.
        fall = (left.value - right.value).max() + left.stop.point.error + right.stop.point.error
        by_fall = fall + (right.regret[played].max() + right.noise) / rate
        return float(min(by_leads, by_fall))

    def _band(self, left: Probe, right: Probe) -> tuple[Array, Array]:
        """How far each row's step can be below and above its chord from `left.q` to `right.q`."""
        noises = [left.noise, right.noise]

        def g(radius: float, v: Array) -> Array:
            q, noise = self._prober.step(left, radius, v)
            noises.append(noise)
            return q

        low, high, order = left.radius, right.radius, self._order
        halfway = high * ((1 + (low / high) ** order) / 2) ** (1 / order)
        first, last = left.stop.point.shape, right.stop.point.shape
        mean = (first + last) / 2
        low_mean, low_last = g(low, mean), g(low, last)
        halfway_last, halfway_first = g(halfway, last), g(halfway, first)
        high_first, high_mean = g(high, first), g(high, mean)
        # A convex or concave function strays from its chord by at most twice as much as midway.
        sag = np.maximum(
            left.q + high_first - 2 * halfway_first, low_last + right.q - 2 * halfway_last
        )
        bulge = np.maximum(2 * low_mean - left.q - low_last, 2 * high_mean - high_first - right.q)
        twist = (low_last + high_first - left.q - right.q) / 4
        noise = 8 * max(noises)
        return sag + np.maximum(-twist, 0) + noise, bulge + np.maximum(twist, 0) + noise
