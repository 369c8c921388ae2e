"""A sweep under a criterion without a discount, where values may be infinite or jump.

An action whose Q ties with the best may still loop for ever. So no policy is put together from
ties: a whole policy is held for as long as its own evaluation attains the value.
"""

from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property

import numpy as np

from lpmdp.arithmetic.arrays import Array, difference, frozen
from lpmdp.model.policy import Policy
from lpmdp.sensitivity.result import Sweep
from lpmdp.sensitivity.switches import Switch, SwitchList, differences
from lpmdp.solvers.continuation import FINEST
from lpmdp.solvers.solution import Solution
from lpmdp.solvers.solve import solve_problem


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
        choices, resolution = self.model.choices, self.resolution
        left, switches, played, loss = self._solved(radii[0]), list[Switch](), list[Array](), 0.0
        low, held = radii[0], left.played.rows
        for radius in radii:
            right = self._solved(radius)
            while len(switches) <= most and not self._attains(held, right):
                high, beyond = radius, right
                while high - low > max(resolution, 1e-14 * high):
                    middle = Fraction(float(low + high) / 2)
                    if self._attains(held, found := self._solved(middle)):
                        low = middle
                    else:
                        high, beyond = middle, found
                better, at, error = (
                    self._nearest_optimal(held, beyond),
                    (low + high) / 2,
                    (high - low) / 2,
                )
                # A tie at the first radius is no switch, if the winner has been optimal all along.
                earlier = radii[: len(played)]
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
            played.append(held)
        return SwitchList(tuple(switches), loss), played

    def _solved(self, radius: Fraction) -> Solution:
        return solve_problem(self._in_floats().problem(radius), tolerance=FINEST)

    def _is_kept(self, rows: Array, best: Solution) -> Array:
        """For each state, whether the policy of these rows may attain its value in `best`."""
        own = solve_problem(best.problem, Policy(rows), tolerance=FINEST)
        loss = difference(best.maximised_value, own.maximised_value)
        return np.asarray(loss <= best.value_error + own.value_error)

    def _attains(self, rows: Array, best: Solution) -> bool:
        return np.array_equal(rows, best.played.rows) or bool(self._is_kept(rows, best).all())

    def _nearest_optimal(self, rows: Array, best: Solution) -> Array:
        """An optimal policy, which keeps those of `rows` whose Q still ties, if that is safe."""
        for is_kept in best.is_optimal[rows], self._is_kept(rows, best):
            if self._attains(mixed := np.where(is_kept, rows, best.played.rows), best):
                return mixed
        return best.played.rows
