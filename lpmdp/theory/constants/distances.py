"""The largest W_q(P, Q) / scale over many pairs of laws, solving few transport problems."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from lpmdp.arithmetic.arrays import Array, frozen, unsigned
from lpmdp.arithmetic.intervals import Interval
from lpmdp.arithmetic.rationals import ROUNDOFF, Rational, mpq
from lpmdp.bellman.cost_index import build_cost_index, monotone_costs
from lpmdp.bellman.costs import MAX_COST, FloatCosts
from lpmdp.jit import fastest
from lpmdp.markov.laws import Laws
from lpmdp.model.geometry import Discrete, Geometry, Paths, Points
from lpmdp.model.kernel import Kernel
from lpmdp.progress import Progress
from lpmdp.theory.constants.pairs import Pairs, are_equal, looked_up
from lpmdp.theory.constants.transport import Law, exact_cost, float_cost, is_line

#: Up to this many variables a transport problem is solved exactly, which spares importing POT.
_TINY = 150
#: Up to this many variables, a greedy coupling of many pairs at once is far quicker than POT.
_SHORT, _MOVES_AT_ONCE = 1_000, 500_000


class Farthest(NamedTuple):
    """`power` encloses the q-th power of the largest ratio, attained at these two rows."""

    power: Interval
    first: int = 0
    second: int = 0


class _Side:
    """One kernel, with each law listed from left to right if the states lie on a line."""

    def __init__(self, kernel: Kernel, geometry: Geometry) -> None:
        self.kernel, self.weights = kernel, kernel.weights
        successor, probability = kernel.outcome, kernel.probabilities()
        if is_line(geometry) and (np.diff(geometry.ascending) < 0).any():
            order = np.lexsort((np.argsort(geometry.ascending)[successor], kernel.row))
            successor, probability = successor[order], probability[order]
            self.weights = self.weights[order]
        self.laws = Laws(unsigned(kernel.start), unsigned(successor), frozen(probability))
        #: Each law lies within `extent` of its `anchor`.
        self.anchor = successor[kernel.start[:-1] + kernel.lengths // 2]
        if is_line(geometry):
            ends = successor[kernel.start[:-1]], successor[kernel.start[1:] - 1]
            self.extent = np.maximum(*(geometry.distances(self.anchor, end) for end in ends))
        else:
            distances = geometry.distances(np.repeat(self.anchor, kernel.lengths), successor)
            self.extent = np.maximum.reduceat(distances, kernel.start[:-1])

    def law(self, row: int, exact: bool) -> Law:
        entries = self.kernel.entries(row)
        if not exact:
            return self.laws.successor[entries], self.laws.probability[entries]
        weights = self.weights[entries].exact
        return self.laws.successor[entries], weights / weights.sum()

    def padded(self, rows: Array) -> Law:
        """The laws of `rows` in floats, filled up to one length with masses of 0."""
        count, places = self.kernel.lengths[rows, None], np.arange(self.kernel.widest)
        entries = self.kernel.start[rows, None] + np.minimum(places, count - 1)
        return self.laws.successor[entries], self.laws.probability[entries] * (places < count)


class Distances:
    """W_q between the laws of two kernels on the same states."""

    def __init__(
        self, geometry: Geometry, order: Rational, first: Kernel, second: Kernel, exact: bool
    ) -> None:
        self.geometry, self.order, self.exact = geometry, order, exact
        self._first = _Side(first, geometry)
        self._second = self._first if second is first else _Side(second, geometry)
        self._costs = FloatCosts(geometry, order, geometry.separation)
        self._index = build_cost_index(self._costs, table=isinstance(geometry, Paths), search=False)
        self._terms = first.widest + second.widest
        self._placed, self._shapes = cache(self._place), dict[Any, int]()
        self._solved: dict[Any, Interval] = {}

    def farthest(
        self, blocks: Iterable[Pairs], scale: Callable[[int, int], Interval], rounding: float = 0.0
    ) -> Farthest:
        """The largest ratio. `scale` encloses scale^q; the float scales err by `rounding`."""
        best = Farthest(Interval.around(0))
        # Pairs bounded by `cutoff` are passed over, and `passed` is the largest such bound.
        cutoff = passed = 0.0

        def solve(pairs: Pairs, bounds: Array, k: int) -> None:
            nonlocal best, cutoff
            if bounds[k] > cutoff:
                first, second = int(pairs.first[k]), int(pairs.second[k])
                power = self.cost(first, second) / scale(first, second)
                winner = Farthest(power, first, second) if power.low > best.power.low else best
                if (widest := best.power.max(power)) != best.power:
                    best, cutoff = winner._replace(power=widest), self._cutoff(widest)
                bounds[k] = 0  # This pair is now counted in `best`.

        slack = 1 + 2 * (rounding + self._costs.rounding) + 8 * self._terms * ROUNDOFF
        with Progress("Comparing laws", "pairs") as progress:
            for pairs in (pairs for pairs in blocks if len(pairs.first)):
                progress.advance(len(pairs.first))
                span, factor = self._span(pairs), slack / pairs.scale
                bounds = span * factor
                for couple in self._in_order, self._cheapest_first:
                    left = np.flatnonzero(bounds > cutoff)
                    finer = self._bound(couple, pairs.first[left], pairs.second[left], span[left])
                    bounds[left] = np.minimum(bounds[left], finer * factor[left])
                    solve(pairs, bounds, int(bounds.argmax()))
                left = np.flatnonzero(bounds > cutoff)
                for k in left[np.argsort(-bounds[left], kind="stable")]:
                    solve(pairs, bounds, k)
                passed = max(passed, bounds.max())
        if self.exact:
            return best
        high = Interval.around(passed).power(self.order).high
        return best._replace(power=Interval(best.power.low, max(best.power.high, high)))

    def _cutoff(self, power: Interval) -> float:
        """Floats do not chase ties to the last digit; they widen the answer instead."""
        root = power.power(1 / self.order, 64)
        return float(root.low) * (1 - 1e-15) if self.exact else float(root.high) * (1 + 1e-10)

    def cost(self, first_row: int, second_row: int) -> Interval:
        """Encloses W_q^q between two rows."""
        if not isinstance(self.geometry, Points) or self.geometry.is_line:
            return self._solve(first_row, second_row)
        # Grids and histories pose a few problems over and over, shifted to other places.
        one, here = self._placed(self._first, first_row)
        two, there = self._placed(self._second, second_row)
        if (key := (one, two, *(there - here))) not in self._solved:
            self._solved[key] = self._solve(first_row, second_row)
        return self._solved[key]

    def _place(self, side: _Side, row: int) -> tuple[int, Array]:
        """A number that a law shares with its translates alone, and its first point."""
        assert isinstance(self.geometry, Points)
        states, masses = side.law(row, True)
        points = self.geometry.coordinates.exact[states]
        shape = *masses, *(points - points[0]).flat
        return self._shapes.setdefault(shape, len(self._shapes)), points[0]

    def _solve(self, first_row: int, second_row: int) -> Interval:
        geometry, sides = self.geometry, ((self._first, first_row), (self._second, second_row))
        size = self._first.kernel.lengths[first_row] * self._second.kernel.lengths[second_row]
        is_easy = isinstance(geometry, Discrete) or is_line(geometry)
        if not (self.exact or is_easy or size <= _TINY):
            (sources, supply), (targets, demand) = (side.law(row, False) for side, row in sides)
            cost = self._costs.of(geometry.distances(sources[:, None], targets))
            low, high = float_cost(cost, supply, demand)
            # Costs of very different sizes defeat POT.
            if high - low <= 1e-9 * high and cost.max() < MAX_COST:
                unit = Interval.around(self._costs.unit).power(self.order)
                rounding = Interval.around(1, self._costs.rounding)
                return Interval(mpq(low), mpq(high)) * rounding * unit
        return exact_cost(geometry, self.order, *(side.law(row, True) for side, row in sides))

    def _span(self, pairs: Pairs) -> Array:
        """No move between the two laws of a pair is longer than this."""
        one, two = self._first, self._second
        span = self.geometry.distances(one.anchor[pairs.first], two.anchor[pairs.second])
        span = span + one.extent[pairs.first] + two.extent[pairs.second]
        return np.asarray(np.minimum(span, 1) if isinstance(self.geometry, Discrete) else span)

    def _bound(
        self, couple: Callable[[Array, Array], Array], first: Array, second: Array, span: Array
    ) -> Array:
        """At least W_q of each pair, up to relative rounding, from the cost of a coupling."""
        costs, kernels = self._costs, (self._first.kernel, self._second.kernel)
        coupled, ceiling = couple(frozen(first), frozen(second)), costs.of(span)
        # A root would blow rounding up, so the allowance goes in before it. Equal laws need none.
        free = np.flatnonzero(coupled == 0)
        ceiling[free[are_equal(*kernels, first[free], second[free])]] = 0
        coupled += 8 * self._terms * ROUNDOFF * ceiling
        # Where a cost was clipped, there is no such bound.
        return np.where(ceiling < MAX_COST, coupled ** (1 / costs.order) * costs.unit, np.inf)

    def _in_order(self, first: Array, second: Array) -> Array:
        """The cost of matching mass in the order of its listing, which is best on a line."""
        coupled, couple = np.empty(len(first)), fastest(monotone_costs, self._terms * len(first))
        couple(self._index, self._first.laws, self._second.laws, first, second, coupled, None)
        return coupled

    def _cheapest_first(self, first: Array, second: Array) -> Array:
        """The cost of using each move as far as it goes, from the cheapest on, for short laws."""
        moves = self._first.kernel.widest * self._second.kernel.widest
        if is_line(self.geometry) or moves > _SHORT:
            return np.full(len(first), np.inf)
        total, step = np.zeros(len(first)), _MOVES_AT_ONCE // moves
        for block in (slice(at, at + step) for at in range(0, len(first), step)):
            sources, supply = self._first.padded(first[block])
            targets, demand = self._second.padded(second[block])
            cost = self._costs.of(looked_up(self.geometry, sources[:, :, None], targets[:, None]))
            pair, ranking = np.arange(len(cost)), cost.reshape(len(cost), -1).argsort(axis=1)
            for i, j in zip(*np.divmod(ranking.T, targets.shape[1]), strict=True):
                mass = np.minimum(supply[pair, i], demand[pair, j])
                supply[pair, i] -= mass
                demand[pair, j] -= mass
                total[block] += mass * cost[pair, i, j]
        return total
