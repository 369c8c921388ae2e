"""Witnesses for the distance between two laws: a coupling above it, and a potential below."""

import numpy as np

from lpmdp.arithmetic.rationals import Rational, mpq
from lpmdp.bellman.costs import ExactCosts
from lpmdp.certificates.notation import Law, Plan
from lpmdp.model.geometry import Discrete, Geometry
from lpmdp.theory.constants.flows import cheapest_coupling
from lpmdp.theory.constants.transport import is_line


class Coupler:
    """Finds couplings on one geometry. Irrational costs are rounded up."""

    def __init__(self, geometry: Geometry, order: Rational, bits: int) -> None:
        self.geometry, self.costs = geometry, ExactCosts(geometry, order, bits)
        self._rank = list(range(geometry.size))
        self._quick_is_best = isinstance(geometry, Discrete)
        if is_line(geometry):
            self._rank, self._quick_is_best = np.argsort(geometry.ascending).tolist(), True

    def cost(self, plan: Plan) -> Rational:
        """Σ mass · d^q."""
        return sum((mass * self.costs[x, y] for x, y, mass in plan), mpq(0))

    def coupling(self, first: Law, second: Law, enough: Rational) -> Plan:
        """A coupling that costs less than `enough`, or else the cheapest. Masses are positive."""
        plan = self._in_order(first, second)
        if self._quick_is_best or self.cost(plan) < enough:
            return plan
        return cheapest_coupling(self.costs, first, second)

    def potential(self, plan: Plan) -> Law:
        """An f whose dual bound meets the cost of this cheapest coupling.

        Each move x → y must minimise f(y) + c(x, y) over y. Lowering f until that holds is the
        method of Bellman and Ford, which ends because no cycle of moves saves anything.
        """
        f = {y: mpq(0) for _, y, _ in plan}
        for _ in range(len(f)):
            before = dict(f)
            for x, y, _ in [*plan, *reversed(plan)]:
                f[y] = min(f[z] + self.costs[x, z] for z in f) - self.costs[x, y]
            if f == before:
                break
        return f

    def _in_order(self, first: Law, second: Law) -> Plan:
        """Match the masses from left to right; in the discrete metric, only those that differ."""
        plan, supply, demand = [], dict(first), dict(second)

        def move(x: int, y: int) -> None:
            if mass := min(supply[x], demand[y]):
                plan.append((x, y, mass))
                supply[x], demand[y] = supply[x] - mass, demand[y] - mass

        if isinstance(self.geometry, Discrete):
            for x in first.keys() & second.keys():
                move(x, x)
        targets = sorted(second, key=self._rank.__getitem__, reverse=True)
        for x in sorted(first, key=self._rank.__getitem__):
            while supply[x]:
                move(x, targets[-1])
                if not demand[targets[-1]]:
                    targets.pop()
        return plan
