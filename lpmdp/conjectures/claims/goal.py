"""What a conjecture gives the search: a float score for a batch, and an exact ruling on one draft.

Here it is an expression. It may also be one of the user's `functions`, or a `built_in` claim.
"""

import operator
from abc import ABC, abstractmethod
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from lpmdp.arithmetic.arrays import Array
from lpmdp.arithmetic.intervals import Interval
from lpmdp.conjectures.claims import parsing
from lpmdp.conjectures.claims.parsing import Node
from lpmdp.conjectures.exact.instance import Exact
from lpmdp.conjectures.exact.quantities import Quantity, Undecided, Undefined
from lpmdp.conjectures.outcome import figure_text
from lpmdp.conjectures.screen.measures import ROUNDING, Measures
from lpmdp.errors import InputError

_RELATIONS = {
    "<=": operator.le, "<": operator.lt, ">=": operator.ge, ">": operator.gt,
    "==": operator.eq, "!=": operator.ne,
}  # fmt: skip
#: Larger numbers could be neither screened nor printed as floats.
_LARGEST = 1e300


class Ruling(NamedTuple):
    """Whether a condition holds (None if too close to call), its score, and its two sides."""

    holds: bool | None
    score: Interval
    detail: str = ""


TOO_CLOSE = Ruling(None, Interval.around(-1))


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
        holds = bool(_RELATIONS[relation](left, right))
    except Undecided:
        holds = None
    size = exact_margin(_excess(relation, left - right).size, [term.size for term in terms])
    detail = f"the left side is {figure_text(left.size)} and the right {figure_text(right.size)}"
    return Ruling(holds, size, detail)


def _excess(relation: str, difference: Any) -> Any:
    """Positive where the relation fails, ties apart."""
    if relation in ("==", "!="):
        return abs(difference) if relation == "==" else -abs(difference)
    return difference if "<" in relation else -difference


class Expression(Goal):
    """A conjecture typed as text.

    A comparison may be undefined, as by a division by zero. `and` and `or` then are too, unless
    another part settles them: `radius > 0 and gap / radius <= 1` fails at radius 0.
    """

    def __init__(self, text: str, is_quantity: bool) -> None:
        self.tree = parsing.read(text, condition=not is_quantity)
        self.statement, self.is_quantity = " ".join(text.split()), is_quantity
        self.needs_contraction = "bound" in self.tree.names()
        self.may_be_undefined = any(
            node.kind in ("/", "**") and node.names() for node in self.tree.walk()
        )

    def screen(self, measures: Measures) -> Array:
        """See `Goal.screen`."""

        def value(node: Node) -> Any:
            return node.value(partial(getattr, measures), _finite, np.maximum)

        def score(node: Node) -> Any:
            if node.kind in ("and", "or"):
                parts, is_and = [score(part) for part in node.parts], node.kind == "and"
                known = reduce(np.fmax if is_and else np.fmin, parts)
                is_settled = (known > ROUNDING) == is_and
                return np.where(is_settled | ~np.isnan(sum(parts)), known, np.nan)
            left, right = node.parts
            scale = sum(np.abs(value(term)) for term in left.terms() + right.terms())
            scores = margin(_excess(node.kind, value(left) - value(right)), 0, scale)
            if node.kind in ("<", ">", "!="):  # A tie fails.
                return np.where((scale == 0) | (np.abs(scores) < ROUNDING), 1, scores)
            return scores

        scores = value(self.tree) if self.is_quantity else score(self.tree)
        return np.broadcast_to(scores, len(measures.drafts))

    def rule(self, exact: Exact) -> Ruling:
        """See `Goal.rule`."""

        def value(node: Node) -> Quantity:
            return Quantity.of(node.value(exact.look_up, _moderate, Quantity.maximum))

        def ruling(node: Node) -> Ruling:
            if node.kind in _RELATIONS:
                terms = [value(term) for side in node.parts for term in side.terms()]
                return compared(node.kind, value(node.parts[0]), value(node.parts[1]), terms)
            defined, is_and = [], node.kind == "and"
            for part in node.parts:
                try:
                    defined.append(ruling(part))
                except Undecided:
                    defined.append(TOO_CLOSE)
                except Undefined:
                    continue
            # Unless a part settles it, or still might, an undefined part leaves it undefined.
            if len(defined) < len(node.parts) and all(r.holds is is_and for r in defined):
                raise Undefined
            rank = {True: 0, None: 1, False: 2}
            return (max if is_and else min)(defined, key=lambda r: (rank[r.holds], r.score.low))

        return Ruling(True, value(self.tree).size) if self.is_quantity else ruling(self.tree)


def _finite(value: Any) -> Array:
    """NaN for an infinity, which `min` or a further division would otherwise hide."""
    floats = np.asarray(value, float)
    return np.where(np.isinf(floats), np.nan, floats)


def _moderate(value: Any) -> Quantity:
    quantity = Quantity.of(value)
    if abs(quantity).size.low > _LARGEST:
        raise InputError(f"the expression reaches a number above {_LARGEST:g}. Scale it down.")
    return quantity
