"""The three ways to state a conjecture: an expression, a function, or a built-in claim.

Each gives a float score to a batch, and an exact ruling on one instance.
"""

import inspect
import numbers
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, reduce
from itertools import islice
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from lpmdp.arithmetic.arrays import Array
from lpmdp.arithmetic.intervals import Interval
from lpmdp.conjectures import expressions
from lpmdp.conjectures.expressions import Node
from lpmdp.conjectures.instances import Exact, Instance
from lpmdp.conjectures.outcome import figure_text
from lpmdp.conjectures.quantities import Quantity, Undecided, Undefined
from lpmdp.conjectures.screen import ROUNDING, Measures, largest
from lpmdp.errors import InputError
from lpmdp.theory.evidence import Evidence
from lpmdp.theory.verdicts import Check, Claim, Verdict

_RELATIONS = {
    "<=": operator.le, "<": operator.lt, ">=": operator.ge, ">": operator.gt,
    "==": operator.eq, "!=": operator.ne,
}  # fmt: skip
#: The iterates of Lemmas 4.1 and 4.2 that the screen looks at. The exact check follows them all.
_ITERATES = 8


class Ruling(NamedTuple):
    """Whether a condition holds (None if too close to call), its score, and its two sides."""

    holds: bool | None
    score: Interval
    detail: str = ""


class Goal(ABC):
    """A condition, whose score is positive where it fails; or a quantity to maximise."""

    statement: str
    #: What `statement` leaves unsaid.
    source = ""
    is_quantity = False
    #: By default, those of Theorem 3.1 (i).
    hypotheses: tuple[str, ...] = ("same-actions", "in-ball", "contraction")
    #: Whether it speaks of a series that diverges unless αL_P < 1.
    needs_contraction = False
    #: Whether it is quick enough for large batches.
    is_vectorised = True

    @abstractmethod
    def screen(self, measures: Measures) -> Array:
        """The score of each instance, or NaN where it is undefined."""

    @abstractmethod
    def rule(self, exact: Exact) -> Ruling:
        """The exact ruling. It may raise `Undefined` or `Undecided`."""


def goal_of(given: Any, role: str) -> Goal:
    """What the user gave as the argument `role` of `search`."""
    if isinstance(given, Claim):
        return BuiltIn(given)
    if isinstance(given, str):
        return Expression(given, role == "maximize")
    if callable(given):
        return Function(given, role == "maximize")
    raise InputError(f"`{role}` is {given!r}. Give an expression in quotes, or a function.")


def margin(left: Any, right: Any, scale: Any = None) -> Array:
    """The score of left ≤ right. Instances where all terms vanish tell nothing, and come last."""
    scale = np.abs(left) + np.abs(right) if scale is None else scale
    return np.where(scale == 0, -1.0, (left - right) / scale)


def _exact_margin(excess: Interval, terms: list[Interval]) -> Interval:
    scale = sum((term.max(-term).max(0) for term in terms), Interval.around(0))
    return excess / scale if scale.low > 0 else Interval.around(-1)


def _compared(relation: str, left: Quantity, right: Quantity, terms: list[Quantity]) -> Ruling:
    try:
        holds = bool(_RELATIONS[relation](left, right))
    except Undecided:
        holds = None
    size = _exact_margin(_excess(relation, left - right).size, [term.size for term in terms])
    detail = f"the left side is {figure_text(left.size)} and the right {figure_text(right.size)}"
    return Ruling(holds, size, detail)


def _excess(relation: str, difference: Any) -> Any:
    """Positive where the relation fails, ties apart."""
    if relation in ("==", "!="):
        return abs(difference) if relation == "==" else -abs(difference)
    return difference if "<" in relation else -difference


class Expression(Goal):
    """A conjecture typed as text."""

    def __init__(self, text: str, is_quantity: bool) -> None:
        self.tree = expressions.read(text, condition=not is_quantity)
        self.statement, self.is_quantity = " ".join(text.split()), is_quantity
        self.needs_contraction = "bound" in self.tree.names()

    def screen(self, measures: Measures) -> Array:
        """See `Goal.screen`."""

        def value(node: Node) -> Any:
            return node.value(partial(getattr, measures), np.float64, np.maximum)

        def score(node: Node) -> Any:
            if node.kind in ("and", "or"):
                return reduce(
                    np.maximum if node.kind == "and" else np.minimum, map(score, node.parts)
                )
            left, right = node.parts
            scale = sum(np.abs(value(term)) for term in left.terms() + right.terms())
            scores = margin(_excess(node.kind, value(left) - value(right)), 0, scale)
            is_strict = node.kind in ("<", ">", "!=")
            return (
                np.where((scale == 0) | (np.abs(scores) < ROUNDING), 1, scores)
                if is_strict
                else scores
            )

        return np.broadcast_to(
            (value if self.is_quantity else score)(self.tree), len(measures.drafts)
        )

    def rule(self, exact: Exact) -> Ruling:
        """See `Goal.rule`."""

        def value(node: Node) -> Quantity:
            return Quantity.of(node.value(exact.look_up, Quantity.of, Quantity.maximum))

        def ruling(node: Node) -> Ruling:
            if node.kind in _RELATIONS:
                terms = [value(term) for side in node.parts for term in side.terms()]
                return _compared(node.kind, value(node.parts[0]), value(node.parts[1]), terms)
            rank = {True: 0, None: 1, False: 2}
            choose = max if node.kind == "and" else min
            return choose(map(ruling, node.parts), key=lambda r: (rank[r.holds], r.score.low))

        return Ruling(True, value(self.tree).size) if self.is_quantity else ruling(self.tree)


class Function(Goal):
    """A conjecture written in Python. See `Instance` for its argument."""

    is_vectorised = False

    def __init__(self, function: Callable[[Instance], Any], is_quantity: bool) -> None:
        self.function, self.is_quantity = function, is_quantity
        name = getattr(function, "__name__", "<lambda>")
        self.statement = "value of the function" if is_quantity else "the conjecture"
        self.statement += "" if name == "<lambda>" else f" `{name}`"
        if isinstance(function, FunctionType):  # Its code, and the numbers that it refers to.
            code, outer = function.__code__, inspect.getclosurevars(function)
            used = *code.co_consts, *outer.nonlocals.values(), *outer.globals.values()
            numeric = [
                x for x in (*used, *(function.__defaults__ or ())) if isinstance(x, numbers.Number)
            ]
            self.source = repr((code.co_code, code.co_names, numeric))

    def screen(self, measures: Measures) -> Array:
        """See `Goal.screen`."""
        sign = measures.drafts.near.model.sign if measures.drafts.near else 1

        def look_up(index: int, name: str) -> Any:
            if name == "model":
                return measures.drafts[[index]].model()
            entry = getattr(measures, name)[index]
            if np.ndim(entry):
                return entry * (1 if name == "gaps" else sign)
            if np.isnan(entry):
                raise Undefined
            return float(f"{entry:.13g}")  # So that most ties are ties in floats too.

        def sides(index: int) -> tuple[Any, Any]:
            try:
                answer = self._answer(Instance(partial(look_up, index), exact=False))
            except (Undefined, ZeroDivisionError, OverflowError):
                return np.nan, np.nan
            return (not answer, answer) if isinstance(answer, bool) else answer

        pairs = np.array([sides(index) for index in range(len(measures.drafts))], complex)
        left, right = np.where(pairs.imag == 0, pairs.real, np.nan).T
        return np.asarray(left) if self.is_quantity else margin(left, right)

    def rule(self, exact: Exact) -> Ruling:
        """See `Goal.rule`."""
        answer = self._answer(Instance(exact.look_up, exact=True))
        if isinstance(answer, bool):
            return Ruling(answer, Interval.around(-1 if answer else 1))
        if all(isinstance(side, float) for side in answer[: 1 if self.is_quantity else 2]):
            raise InputError(
                f"{self.statement} is worked out in floats, where rounding could pass for a "
                "result. Use the instance's own numbers, or pass `exact=instance.exact` to "
                "`lpmdp.solve`."
            )
        left, right = map(Quantity.of, answer)
        return (
            Ruling(True, left.size)
            if self.is_quantity
            else _compared("<=", left, right, [left, right])
        )

    def _answer(self, instance: Instance) -> bool | tuple[Any, Any]:
        answer = self.function(instance)
        if isinstance(answer, bool | np.bool_) and not self.is_quantity:
            return bool(answer)
        pair = (answer, 0) if self.is_quantity else answer
        is_pair = isinstance(pair, tuple | list) and len(pair) == 2
        if is_pair and all(isinstance(side, Quantity | numbers.Number) for side in pair):
            return pair[0], pair[1]
        wanted = "a number" if self.is_quantity else "True or False, or a pair (left, right)"
        raise InputError(f"the function returned {answer!r}. It must return {wanted}.")


class BuiltIn(Goal):
    """One of `CLAIMS`. Its exact ruling is the claim's own; only the screen is written here."""

    def __init__(self, claim: Claim[Evidence]) -> None:
        self.claim, self.hypotheses = claim, claim.hypotheses
        self.statement = f"{claim.id} ({claim.statement})"
        self.needs_contraction = "contraction" in claim.hypotheses

    def screen(self, measures: Measures) -> Array:
        """See `Goal.screen`."""
        return np.asarray(reduce(np.maximum, _SCREENS[self.claim.id](measures)))

    def rule(self, exact: Exact) -> Ruling:
        """See `Goal.rule`. The subject has seen to the hypotheses that are kept."""
        comparisons = list(self.claim.check(exact.evidence).comparisons)
        bare = replace(self.claim, hypotheses=(), check=lambda _: Check(comparisons))
        finding = bare.judge(exact.evidence, {})
        margins = (
            _exact_margin(c.left - c.right, [c.left, c.right])
            for c in comparisons
            if not c.lenient or c.verdict == Verdict.VIOLATED
        )
        holds = {Verdict.HOLDS: True, Verdict.VIOLATED: False}.get(finding.verdict)
        ratio = (
            f"the largest left side over its right side is {figure_text(finding.ratio.shortened())}"
        )
        return Ruling(
            holds, reduce(Interval.max, margins), ratio if holds else f"at {finding.detail}"
        )


def _theorem(factor: int, m: Measures) -> Iterator[Array]:
    yield margin(m.gap, factor * m.K)
    yield np.where(largest(-m.gaps) > 0, 1.0, -1.0)


def _lemma_4_1(m: Measures) -> Iterator[Array]:
    right, term = m.L_r, m.L_r * m.L_P * (1 + m.discount)
    for v in islice(m.iterates(), _ITERATES):
        right, term = right + term, term * m.discount * m.L_P
        yield margin(m.slope(v), right)


def _double_sums(m: Measures) -> Iterator[Array]:
    """Σ_{i<n} α^i Σ_{j≤i} L_P^j for n = 1, 2, ..."""
    total, term, power = 0 * m.discount, 1 + 0 * m.discount, 1
    while True:
        power = power * m.discount * m.L_P
        total, term = total + term, term * m.discount + power
        yield total


def _lemma_4_2(m: Measures) -> Iterator[Array]:
    scale = m.factor * m.L_r * m.radius * (1 + m.discount)
    steps = zip(m.iterates(worst_case=True), m.iterates(), _double_sums(m), strict=True)
    for one, two, total in islice(steps, _ITERATES):
        yield margin(m.cleaned(largest(np.abs(one - two))), scale * total)


def _lemma_4_3(m: Measures) -> Iterator[Array]:
    closed = 1 / ((1 - m.discount) * (1 - m.discount * m.L_P))
    yield margin(next(islice(_double_sums(m), 100, None)), closed)


_SCREENS: dict[str, Callable[[Measures], Any]] = {
    "theorem-3.1-i": partial(_theorem, 2),
    "theorem-3.1-ii": partial(_theorem, 1),
    "lemma-4.1": _lemma_4_1,
    "lemma-4.2": _lemma_4_2,
    "lemma-4.3": _lemma_4_3,
    "instance-bound": lambda m: [margin(m.gap, m.instance_bound)],
}
