"""The radii at which the optimal action changes.

Each state holds on to the actions that have been optimal ever since its last switch, and switches
when the last of them is beaten by more than the error bound. So a tie is never a switch, and no
optimal policy changes less often.

An action can also win and lose again between two radii at which it looks no different. The search
therefore halves every cell in which the margin between two actions heads for 0 from both sides.
"""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from lpmdp.arithmetic.arrays import Array, magnitude
from lpmdp.model.labels import Label
from lpmdp.model.mdp import MDP
from lpmdp.solvers.continuation import Continuation

#: Probes are solved about as well as floats allow, since their error decides what is a tie.
FINEST = 1e-13
#: A switch is bracketed this tightly; among radii below 1, relative to the largest.
RESOLUTION = 2e-8
#: However few radii are asked for, the range is cut into cells: many, unless the model is large.
_FEWEST_CELLS, _MOST_CELLS, _MESH_WORK = 32, 256, 2_000_000
#: A cell is halved while it holds more than this share of the value's whole fall.
_STEEP = 0.08
#: No cell narrower than this share of the range, or of 1, is halved in search of hidden switches.
_NARROWEST = 1e-7


class Switch(NamedTuple):
    """In `state`, `before` is optimal up to `radius` ± `error`, and `after` takes over there."""

    radius: float
    state: Label
    before: Label
    after: Label
    error: float


class Probe(NamedTuple):
    """All that the search needs to know of one radius."""

    radius: float
    value: Array
    #: How far each row's Q is below the best of its state.
    regret: Array
    #: A regret up to this may be 0.
    noise: float

    @property
    def is_optimal(self) -> Array:
        """For each row, whether it is best or tied for it."""
        return self.regret <= self.noise


def probe_work(model: MDP) -> int:
    """What it costs to solve every row once, in entries of the kernel."""
    return len(model.kernel.successor) + 20 * len(model.choices)


class Search:
    """Follows the optimal actions of one problem along the radius."""

    def __init__(self, path: Continuation) -> None:
        self._path, self._choices = path, path.widest.model.choices

    def probe(self, radius: float | Fraction) -> Probe:
        """Solve every row at one radius."""
        stop = self._path.solve(Fraction(radius), FINEST)
        q, error, _ = self._path.row_values(stop, np.arange(len(self._choices)))
        regret = self._each_state(np.maximum, q)[self._choices.state] - q
        return Probe(float(radius), stop.point.shape + stop.point.level, regret, 2 * error)

    def switches(self, radii: Sequence[float]) -> Iterator[Switch]:
        """The switches between the first and the last of some ascending radii, in order."""
        mesh = self._mesh(radii)
        left = next(mesh)
        held = left.is_optimal
        for end in mesh:
            ahead, cuts = [end], 0
            while ahead:
                right = ahead[-1]
                width = max(RESOLUTION * min(radii[-1], 1), 1e-14 * right.radius)
                beaten = ~self._each_state(np.logical_or, held & right.is_optimal)
                if beaten.any() and right.radius - left.radius > width:
                    cuts += 1
                    ahead.append(self.probe(self._cut(left, right, held, beaten, width, cuts)))
                    continue
                if beaten.any():
                    states = np.flatnonzero(beaten).tolist()
                    found = [self._switch(state, held, left, ahead) for state in states]
                    # States that switch together, up to rounding, stay in their own order.
                    yield from sorted(found, key=lambda switch: round(1e3 * switch.radius / width))
                    cuts = 0
                held = right.is_optimal & (held | beaten[self._choices.state])
                left = ahead.pop()

    def steadiest(self, radii: Sequence[Fraction]) -> Array:
        """For each radius an optimal row of each state, changing as seldom as ties allow."""
        choices = self._choices
        # How many radii, from each one on, a row stays optimal for.
        lasts = np.array([self.probe(radius).is_optimal for radius in radii], np.int32)
        for k in reversed(range(len(radii) - 1)):
            lasts[k] *= 1 + lasts[k + 1]
        played = np.empty((len(radii), len(choices.states)), np.int64)
        for k, span in enumerate(lasts):
            played[k] = self._first_best(span)
            if k:
                played[k] = np.where(span[played[k - 1]] > 0, played[k - 1], played[k])
        return played

    def _each_state(self, combine: np.ufunc, by_row: Array) -> Array:
        return combine.reduceat(by_row, self._choices.start[:-1])

    def _first_best(self, score: Array) -> Array:
        best = np.flatnonzero(score == self._each_state(np.maximum, score)[self._choices.state])
        return best[np.searchsorted(best, self._choices.start[:-1])]

    def _mesh(self, radii: Sequence[float]) -> Iterator[Probe]:
        """Ascending probes, at `radii` and wherever else a switch could hide."""
        span = radii[-1] - radii[0]
        cells = min(
            max(_MESH_WORK // probe_work(self._path.widest.model), _FEWEST_CELLS), _MOST_CELLS
        )
        coarse = (
            self.probe(radius)
            for low, high in pairwise(radii)
            if high > low
            for radius in np.linspace(low, high, math.ceil(cells * (high - low) / span) + 1)[1:]
        )
        top, left, before = self.probe(radii[-1]), self.probe(radii[0]), None
        fall = magnitude(top.value - left.value)
        yield left
        ahead = deque(islice(coarse, 2))
        while ahead:
            right, after = ahead[0], ahead[1] if len(ahead) > 1 else None
            is_steep = magnitude(right.value - left.value) > _STEEP * fall + 1e-9 * magnitude(
                top.value
            )
            narrowest = max(_NARROWEST * min(span, max(right.radius, 1)), 1e-14 * right.radius)
            if right.radius - left.radius > narrowest and (
                is_steep or self._may_hide(before, left, right, after)
            ):
                ahead.appendleft(self.probe((left.radius + right.radius) / 2))
                continue
            yield right
            before, left = left, ahead.popleft()
            ahead.extend(islice(coarse, max(2 - len(ahead), 0)))

    def _may_hide(
        self, before: Probe | None, left: Probe, right: Probe, after: Probe | None
    ) -> bool:
        """Whether a margin could cross 0 more often in a cell than its two ends show.

        A convex margin stays above the chords of the neighbouring cells, drawn on into this one.
        So it can dip below 0 only if both of them do. To allow for other shapes, the chords are
        taken twice as steep.
        """
        length, noise = right.radius - left.radius, 2 * max(left.noise, right.noise)
        leader = self._first_best(-left.regret)[self._choices.state]

        def margin(probe: Probe) -> Array:
            behind: Array = probe.regret - probe.regret[leader]
            return behind

        def inward_fall(outer: Probe | None, end: Probe) -> Array:
            if outer is None:
                return np.array(np.inf)
            fall = np.maximum(margin(outer) - margin(end) - noise, 0)
            return np.asarray(2 * fall * (length / abs(outer.radius - end.radius)))

        first, last = margin(left), margin(right)
        from_left, from_right = inward_fall(before, left), inward_fall(after, right)
        # An end at a tie counts as heading for 0, unless both are: that is a lasting tie.
        dips = (first - from_left <= noise) & (last - from_right <= noise)
        dips &= np.maximum(first, last) > noise
        # A margin that ends below 0 has crossed once for sure. More is possible if it turns.
        turns = (after is not None) & (from_right > 0)
        return bool(np.where(last < -noise, turns, dips).any())

    def _lead(self, probe: Probe, held: Array) -> Array:
        """For each state, by how much its best held row beats the best of the others."""
        ours, theirs = (
            self._each_state(np.minimum, np.where(rows, probe.regret, np.inf))
            for rows in (held, ~held)
        )
        lead: Array = theirs - ours
        return lead

    def _cut(
        self, left: Probe, right: Probe, held: Array, beaten: Array, width: float, cuts: int
    ) -> float:
        """The next radius to probe: where a chord first crosses 0, or now and then the middle."""
        if cuts > 4 and cuts % 2:  # Chords get nowhere from a tie.
            return (left.radius + right.radius) / 2
        before, after = (self._lead(probe, held)[beaten] for probe in (left, right))
        before = np.maximum(before, 0)
        root = left.radius + (right.radius - left.radius) * (before / (before - after)).min()
        return float(np.clip(root, left.radius + width / 2, right.radius - width / 2))

    def _switch(self, state: int, held: Array, left: Probe, ahead: list[Probe]) -> Switch:
        """The switch of one state, which is beaten at `ahead[-1]` and was not at `left`."""
        choices, right = self._choices, ahead[-1]
        rows = np.arange(choices.start[state], choices.start[state + 1])
        ours, winners = rows[held[rows]], rows[right.is_optimal[rows]]

        def lead(probe: Probe) -> float:
            return float(probe.regret[winners].min() - probe.regret[ours].min())

        # Of the rows that take over together, name one that stays ahead.
        onward = ahead[-2:][0]
        before, after = ours[0], winners[onward.is_optimal[winners].argmax()]

        # The slope of the lead is taken over a stretch long enough to rise above the noise.
        noise, start = max(left.noise, right.noise), lead(left)
        far = next((p for p in reversed(ahead) if start - lead(p) > 8 * noise), None)
        far = far or min(ahead, key=lead)
        run = (far.radius - left.radius) / max(start - lead(far), noise / 8)
        radius = min(left.radius + start * run, right.radius)
        error = right.radius - left.radius + noise * run
        old, new = (choices.actions[choices.action[row]] for row in (before, after))
        return Switch(max(radius, 0.0), choices.states[state], old, new, float(error))
