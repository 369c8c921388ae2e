"""What the claims about a problem share."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeVar

from lpmdp.arithmetic.intervals import Interval
from lpmdp.delegation.claims.conditions import decide
from lpmdp.delegation.evaluation import Evaluation
from lpmdp.delegation.values import FLOAT_ERROR
from lpmdp.theory.verdicts import Check, Claim

#: The (state, ζ, X) nodes that Proposition C.1 follows for one advisor. The rest stay open.
ROUTINE_STATES = 3_000

ZERO = Interval.around(0)
Part = TypeVar("Part")


class Evidence:
    """A problem with its evaluation. At most `routine_states` beliefs are followed for C.1."""

    def __init__(self, evaluation: Evaluation, routine_states: int = ROUTINE_STATES) -> None:
        self.evaluation, self.problem, self.exact = evaluation, evaluation.problem, evaluation.exact
        self.routine_states, self.count = routine_states, len(self.problem.worlds)
        #: Decides a condition by its id, when it is first needed.
        self.condition = cache(partial(decide, problem=self.problem, exact=self.exact))
        self._parts: dict[object, Any] = {}

    def once(self, compute: Callable[["Evidence"], Part]) -> Part:
        """`compute(self)`, which is kept for the next claim that needs it."""
        if compute not in self._parts:
            self._parts[compute] = compute(self)
        part: Part = self._parts[compute]
        return part


def claim(
    name: str, statement: str, *conditions: str
) -> Callable[[Callable[[Evidence], Check]], Claim[Evidence]]:
    """Makes a claim of the function that checks it."""
    return lambda check: Claim(name, statement, conditions, check)


def enclosed(total: Any) -> Interval:
    """A total of rewards ≥ 0: a rational as a point, and a float with its relative error."""
    # Where a float is 0, so may be something that underflowed.
    return Interval.around(total, FLOAT_ERROR * total + 1e-80 if isinstance(total, float) else 0)


def enclosed_difference(difference: Any) -> Interval:
    """The same for a difference of two values in [0, 1], whose error is absolute."""
    return Interval.around(difference, 2 * FLOAT_ERROR if isinstance(difference, float) else 0)
