"""A sweep under a criterion without a discount, where values may be infinite or jump.

An action whose Q ties with the best may still loop for ever. So no policy is put together from
ties: a whole policy is held for as long as its own evaluation attains the value.
"""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cached_property

import numpy as np

from lpmdp.arithmetic.arrays import Array, difference, frozen
from lpmdp.model.policy import Policy
from lpmdp.sensitivity.result import Sweep
from lpmdp.sensitivity.switches import Switch, SwitchList, differences
from lpmdp.solvers.solution import Solution
from lpmdp.solvers.solve import solve_problem

#: The tolerance that decides whether a policy is still optimal, as a share of the values.
_FINE = 1e-11
#: Secants can converge slowly, so after this many losses the bracket is halved.
_SECANTS = 12
#: A cut stays this share short of a secant's root, since only a loss gives a new secant.
_SHORT = 1 / 32
#: A cell in which a tie begins is halved this many times towards that radius.
_TOWARDS_TIES = 5


class UndiscountedSweep(Sweep):
    """Its policy changes only where it is no longer optimal, though not always least often."""

    @cached_property
    def played(self) -> Array:
        """See `Sweep.played`."""
        return frozen(np.array(self._switches_and_rows[1]))

    @cached_property
    def switch_list(self) -> SwitchList:
        """See `Sweep.switch_list`."""
        return self._switches_and_rows[0]

    @property
    def has_ordinary_ties(self) -> bool:
        """Never reported, since Q does not tell which policies tie."""
        return False

    @cached_property
    def _switches_and_rows(self) -> tuple[SwitchList, list[Array]]:
        return self._follow(self.grid, self.max_switches)

    def _search(self, radii: Sequence[Fraction], most: int) -> SwitchList:
        return self._follow(radii, most)[0]

    def _follow(self, radii: Sequence[Fraction], most: int) -> tuple[SwitchList, list[Array]]:
        """The switches, until there are more than `most`; and the rows played at each radius."""
        choices = self.model.choices
        left, switches, played, loss = self._solved(radii[0]), list[Switch](), list[Array](), 0.0
        low, held, earlier = radii[0], left.played.rows, list[Fraction]()
        for radius, right in self._checkpoints(radii, left):
            while len(switches) <= most and not self._attains(held, right):
                low, high, beyond = self._bracket(held, low, radius, right)
                better = self._nearest_optimal(held, beyond)
                at, error = (low + high) / 2, (high - low) / 2
                # A tie at the first radius is no switch, if the winner has been optimal all along.
                if not switches and all(self._attains(better, self._solved(r)) for r in earlier):
                    played = [better] * len(played)
                else:
                    switches += [
                        Switch(float(at), *change, float(error))
                        for change in differences(held, better, choices)
                    ]
                low, held = high, better
            if len(switches) > most:
                held = self._nearest_optimal(held, right)
            # Every policy's value falls as the radius grows, so the fall bounds what is missed.
            fall = difference(left.maximised_value, right.maximised_value).max()
            loss = max(loss, float(fall + left.value_error + right.value_error))
            low, left = radius, right
            earlier.append(radius)
            if radius == radii[len(played)]:
                played.append(held)
        return SwitchList(tuple(switches), loss), played

    def _checkpoints(
        self, radii: Sequence[Fraction], left: Solution
    ) -> Iterator[tuple[Fraction, Solution]]:
        """The radii with their solutions, and more of them just before a tie begins.

        Once nature wins whatever is played, all policies tie, which hides the switches before that.
        """
        low = radii[0]
        for radius in radii:
            found, high, ties = {radius: self._solved(radius)}, radius, left.is_optimal.sum()
            for _ in range(_TOWARDS_TIES if found[radius].is_optimal.sum() > ties else 0):
                cut = (low + high) / 2
                found[cut] = self._solved(cut)
                low, high = (low, cut) if found[cut].is_optimal.sum() > ties else (cut, high)
            yield from sorted(found.items())
            low, left = radius, found[radius]

    def _bracket(
        self, rows: Array, low: Fraction, high: Fraction, beyond: Solution
    ) -> tuple[Fraction, Fraction, Solution]:
        """Close in on where the policy of `rows` stops being optimal, and solve just beyond.

        From there on its loss is about linear, so the secant through two losses suggests the cut.
        A loss shows only once it has outgrown the rounding, so the bracket starts that much sooner.
        """
        first, resolution = low, self.resolution
        losses = [(float(high), float(self._loss(rows, beyond).max()))]
        loss = 0.0
        while high - low > (width := max(resolution, 1e-14 * high)):
            cut = float(low + high) / 2
            if 2 <= len(losses) <= _SECANTS and 0 < loss < losses[-2][1] < np.inf:
                far, more = losses[-2]
                root = max(high - (far - high) * loss / (more - loss), float(low))
                cut = min(root + _SHORT * (high - root), high - 0.9 * width)
            found = self._solved(Fraction(cut))
            if (loss := float(self._loss(rows, found).max())) <= 0:
                low = Fraction(cut)
            else:
                high, beyond, losses = Fraction(cut), found, [*losses, (cut, loss)]
        hidden = 4 * float(beyond.value_error)
        delays = (hidden * (at - low) / loss for at, loss in reversed(losses) if loss > 2 * hidden)
        return max(low - Fraction(next(delays, low)), first), high, beyond

    @cached_property
    def _fine_tolerance(self) -> float:
        """Just within the reach of floats. A finer one would have small models solved exactly."""
        value = np.abs(self._answers[-1].maximised_value.astype(float))
        return _FINE * float(np.clip(value[value < np.inf].max(initial=0), 1, 1000))

    def _solved(self, radius: Fraction) -> Solution:
        return solve_problem(self._in_floats().problem(radius), tolerance=self._fine_tolerance)

    def _loss(self, rows: Array, best: Solution) -> Array:
        """For each state, the least that the policy of these rows loses against `best`."""
        if np.array_equal(rows, best.played.rows):
            return np.zeros(len(rows))
        own = solve_problem(best.problem, Policy(rows), tolerance=self._fine_tolerance)
        loss = difference(best.maximised_value, own.maximised_value)
        return np.asarray(loss - (best.value_error + own.value_error))

    def _attains(self, rows: Array, best: Solution) -> bool:
        return bool(self._loss(rows, best).max() <= 0)

    def _nearest_optimal(self, rows: Array, best: Solution) -> Array:
        """An optimal policy, which keeps those of `rows` whose Q still ties, if that is safe."""
        for is_kept in best.is_optimal[rows], self._loss(rows, best) <= 0:
            if self._attains(mixed := np.where(is_kept, rows, best.played.rows), best):
                return mixed
        return best.played.rows
