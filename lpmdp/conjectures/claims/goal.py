"""What a conjecture gives the search: a float score for a batch, and an exact ruling on a draft."""

import operator
from abc import ABC, abstractmethod
from typing import Any, NamedTuple, cast

import numpy as np

from lpmdp.arithmetic.arrays import Array
from lpmdp.arithmetic.intervals import Interval
from lpmdp.conjectures.exact.figures import figure_text
from lpmdp.conjectures.exact.instance import Exact
from lpmdp.conjectures.exact.quantities import Quantity, Undecided
from lpmdp.conjectures.screen.measures import Measures, Nudged
from lpmdp.conjectures.subject import NOISE

RELATIONS = {
    "<=": operator.le, "<": operator.lt, ">=": operator.ge, ">": operator.gt,
    "==": operator.eq, "!=": operator.ne,
}  # fmt: skip
#: The lowest score that still gets an instance judged.
_DOUBTFUL = 3 * NOISE


class Ruling(NamedTuple):
    """Whether a condition holds (None if too close to call), its score, and its two sides."""

    holds: bool | None
    score: Interval
    detail: str = ""


def undecided(reason: object = "") -> Ruling:
    """The ruling where exact arithmetic cannot tell."""
    return Ruling(None, Interval.around(-1), str(reason))


class Goal(ABC):
    """A condition, whose score is positive where it fails; or a quantity to maximise."""

    statement: str
    is_quantity = False
    #: By default, those of Theorem 3.1 (i).
    hypotheses: tuple[str, ...] = ("same-actions", "in-ball", "contraction")
    #: Whether it speaks of a series that diverges unless αL_P < 1.
    needs_contraction = False
    #: Whether an instance can meet the hypotheses and still give it no value.
    may_be_undefined = False
    #: Whether it is quick enough for large batches.
    is_vectorised = True

    @abstractmethod
    def screen(self, measures: Measures) -> Array:
        """The score of each instance, or NaN where it is undefined."""

    def aimed(self, turn: int) -> "Goal":
        """See `Subject.aimed`."""
        return self

    def steadied(self, measures: Measures, scores: Array) -> Array:
        """`scores`, with instances that may fail by rounding alone ranked below other failures.

        Such ties are many, and only the best instance of a round is judged, so they would hide a
        real counterexample. A real one fails even when its numbers are nudged either way.
        """
        scores = scores.copy()
        for sign in (1, -1):
            failing = np.flatnonzero(scores > _DOUBTFUL)
            if len(failing):
                again = self.screen(cast(Measures, Nudged(measures, failing, sign)))
                scores[failing[~(again > NOISE)]] = _DOUBTFUL
        return scores

    @abstractmethod
    def rule(self, exact: Exact) -> Ruling:
        """The exact ruling. It may raise `Undefined` or `Undecided`."""

    def fingerprint(self) -> str:
        """What `statement` leaves unsaid. A search resumes only if this is unchanged."""
        return ""


def margin(left: Any, right: Any, scale: Any = None) -> Array:
    """The score of left ≤ right. Instances where all terms vanish tell nothing, and come last."""
    scale = np.abs(left) + np.abs(right) if scale is None else scale
    return np.where(scale == 0, -1.0, (left - right) / scale)


def exact_margin(excess: Interval, terms: list[Interval]) -> Interval:
    """Encloses the `margin` of a comparison whose sides are sums of `terms`."""
    scale = sum((term.max(-term).max(0) for term in terms), Interval.around(0))
    return excess / scale if scale.low > 0 else Interval.around(-1)


def compared(relation: str, left: Quantity, right: Quantity, terms: list[Quantity]) -> Ruling:
    """The ruling on one comparison, whose sides are sums of `terms`."""
    try:
        holds = bool(RELATIONS[relation](left, right))
    except Undecided:
        holds = None
    size = exact_margin(excess_of(relation, left - right).size, [term.size for term in terms])
    detail = f"the left side is {figure_text(left.size)} and the right {figure_text(right.size)}"
    return Ruling(holds, size, detail)


def excess_of(relation: str, difference: Any) -> Any:
    """Positive where the relation fails, ties apart."""
    if relation in ("==", "!="):
        return abs(difference) if relation == "==" else -abs(difference)
    return difference if "<" in relation else -difference
