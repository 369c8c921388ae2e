"""Whether the true kernel lies in sets of any kind: Assumption 2.4 (i) beyond the paper."""

from functools import reduce
from operator import add

import numpy as np

from lpmdp.ambiguity.sets import AmbiguitySets
from lpmdp.ambiguity.wasserstein import WassersteinBalls
from lpmdp.arithmetic.intervals import Interval
from lpmdp.arithmetic.rationals import ROUNDOFF, rational
from lpmdp.model.kernel import Kernel
from lpmdp.theory.constants.distances import Distances
from lpmdp.theory.verdicts import Hypothesis, decide

#: A law that a solver finds further than this from a set, in L1, is outside.
_OUTSIDE = 1e-6


def holds_kernel(sets: AmbiguitySets, true: Kernel) -> Hypothesis:
    """Whether each law of `true` lies in its set."""
    statement = "the true kernel is in the set"
    holds, row = sets.contains(_TrueKernel(true))
    if holds:
        return Hypothesis(statement, True)
    words = "outside the set" if holds is False else "too close to the edge of the set to call"
    where = sets.place(row)
    return Hypothesis(statement, holds, f"Assumption 2.4 (i): at {where} the true law is {words}")


class _TrueKernel:
    """The `Candidate` that sets are asked about."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self._distances: dict[WassersteinBalls, Distances] = {}

    def is_within(self, balls: WassersteinBalls, *rows: int) -> bool | None:
        """Whether the cheapest transports to the nominal laws cost at most ε^q together."""
        if balls not in self._distances:
            kernels = self.kernel, balls.model.kernel
            self._distances[balls] = Distances(balls.geometry, balls.order, *kernels, exact=True)
        budget = Interval.around(rational(balls.radii.as_given[rows[0]])).power(balls.order)
        return decide(reduce(add, map(self._distances[balls].cost, rows, rows)), budget)

    def meets_constraints(self, sets: AmbiguitySets, row: int) -> bool | None:
        """Whether the true law meets the set's constraints, up to their rounding.

        A solver's tolerance proves nothing, so it only proposes values for the other variables.
        """
        import cvxpy as cp

        from lpmdp.bellman.convex_program import answers, row_constraints

        law, constraints = row_constraints(sets, row)
        wanted = self.kernel.mass_at(row, sets.destinations(row))

        def is_met(constraint: cp.Constraint) -> bool:
            size = max(1, *(np.max(abs(side.value)) for side in constraint.args))
            return bool(np.max(constraint.violation()) <= (law.size + 8) * ROUNDOFF * size < np.inf)

        def is_inside() -> bool:
            law.value = wanted
            with np.errstate(all="ignore"):
                return all(map(is_met, constraints))

        problem = cp.Problem(cp.Minimize(cp.norm1(law - wanted)), constraints)
        if len(problem.variables()) == 1 and is_inside():
            return True
        for found in answers(problem, law, None):
            if is_inside():
                return True
            if found.estimate < np.inf:
                return False if np.abs(found.law - wanted).sum() > _OUTSIDE else None
        return None
