"""Conjectures as text. Python's `ast` parses them, and nothing is ever executed."""

import ast
import math
import operator
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from difflib import get_close_matches
from functools import partial, reduce
from typing import Any, NamedTuple, NoReturn

import numpy as np

from lpmdp import limits
from lpmdp.arithmetic.arrays import Array
from lpmdp.arithmetic.rationals import mpq, parse
from lpmdp.conjectures.conjecture import (
    RELATIONS,
    Conjecture,
    ExactResult,
    UserConjecture,
    compared,
    excess_of,
    margin,
    undecided,
)
from lpmdp.conjectures.exact_numbers import ExactNumber, TooLarge, Undecided, Undefined
from lpmdp.conjectures.quantities import (
    NAMES,
    PARAMETERS,
    PER_STATE,
    Estimates,
    ExactInstance,
    InState,
)
from lpmdp.conjectures.screen.estimates import ROUNDING
from lpmdp.errors import InputError, located

LONGEST, DEEPEST = 2_000, 100

_TOO_DEEP = f"it is nested more than {DEEPEST} deep."
_SPELLINGS = {"^": "**", "≤": "<=", "≥": ">=", "\N{MINUS SIGN}": "-", "×": "*", "·": "*"}
_ARITHMETIC = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**"}
_RELATIONS = {ast.LtE: "<=", ast.Lt: "<", ast.GtE: ">=", ast.Gt: ">", ast.Eq: "==", ast.NotEq: "!="}
_RANGES: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "radius": ("at least 0", lambda x: x >= 0),
    "discount": ("above 0, and at most 1", lambda x: 0 < x <= 1),
}
_OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "**": operator.pow,
    "negative": operator.neg,
    "abs": abs,
}


class Node(NamedTuple):
    """An operation on `parts`; or a leaf, whose `kind` is `name` or `number`.

    `at(E, radius=R)` is `Node("at", (E, Node("radius", (R,))))`, and `inf` is `Node("inf", ())`.
    """

    kind: str
    parts: tuple[Any, ...]

    def walk(self) -> Iterator["Node"]:
        """This node and all below it."""
        yield self
        for part in () if self.kind in ("name", "number") else self.parts:
            yield from part.walk()

    def names(self) -> set[str]:
        """The quantities that it mentions."""
        return {node.parts[0] for node in self.walk() if node.kind == "name"}

    def conjuncts(self) -> list["Node"]:
        """What it joins with `and` at the top level."""
        is_and = self.kind == "and"
        return [each for part in self.parts for each in part.conjuncts()] if is_and else [self]

    def terms(self) -> list["Node"]:
        """What it adds or subtracts at the top level."""
        is_sum = self.kind in ("+", "-", "negative")
        return [term for part in self.parts for term in part.terms()] if is_sum else [self]

    def value(
        self, look_up: Any, number: Callable[[Any], Any], maximum: Callable[[Any, Any], Any]
    ) -> Any:
        """The value of an arithmetic node, in the arithmetic that the three functions supply.

        `look_up` gives each name, and its `at` gives them at other parameters. `number` receives
        each constant, and the result of each operation.
        """
        if self.kind == "inf":
            return math.inf
        if self.kind == "at":
            inner, *given = self.parts
            changes = {each.kind: each.parts[0].value(look_up, number, maximum) for each in given}
            return inner.value(look_up.at(**changes), number, maximum)
        if self.kind in ("name", "number"):
            return (look_up if self.kind == "name" else number)(*self.parts)
        values = [part.value(look_up, number, maximum) for part in self.parts]
        if self.kind == "max":
            return reduce(maximum, values)
        if self.kind == "min":
            return -reduce(maximum, map(operator.neg, values))
        return number(_OPERATIONS[self.kind](*values))


def read(text: str, *, condition: bool) -> Node:
    """The tree of a `condition` (comparisons, `and`, `or`), or else of a number.

    >>> sorted(read("0 <= gap <= 0.9 * bound", condition=True).names())
    ['bound', 'gap']
    """
    limits.require(len(text), LONGEST, "characters in an expression", "Shorten it.")
    reader = _Reader(text)
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(reader.source, mode="eval").body
    except (SyntaxError, ValueError) as error:
        reader.refuse(f"it is not an expression ({getattr(error, 'msg', 'a stray character')}).")
    except (RecursionError, MemoryError):
        reader.refuse(_TOO_DEEP)
    if "#" in text:  # Python's parser would drop the rest, which the report would still print.
        reader.refuse("it has a '#'.")
    return reader.condition(tree, 0) if condition else reader.number(tree, 0)


class _Reader:
    def __init__(self, text: str) -> None:
        self.text = " ".join(text.split())
        self.source = self.text.translate(str.maketrans(_SPELLINGS))

    def refuse(self, cause: str) -> NoReturn:
        raise InputError(
            f"cannot read {self.text[:200]!r}: {cause} Use numbers, + - * / **, min, max, abs, "
            f"sqrt, at and these names: {', '.join(NAMES | PER_STATE)}."
        ) from None

    def condition(self, tree: ast.expr, depth: int) -> Node:
        if isinstance(tree, ast.BoolOp):
            kind = "and" if isinstance(tree.op, ast.And) else "or"
            return Node(kind, tuple(self.condition(part, depth + 1) for part in tree.values))
        if not (isinstance(tree, ast.Compare) and all(type(op) in _RELATIONS for op in tree.ops)):
            self.number(tree, depth)
            self.refuse("it needs a comparison, as in 'gap <= 0.9 * bound'.")
        sides = [self.number(side, depth + 1) for side in (tree.left, *tree.comparators)]
        links = zip(tree.ops, sides, sides[1:], strict=False)
        return Node("and", tuple(Node(_RELATIONS[type(op)], tuple(pair)) for op, *pair in links))

    def number(self, tree: ast.expr, depth: int) -> Node:
        if depth > DEEPEST:
            self.refuse(_TOO_DEEP)

        def node(kind: str, *parts: ast.expr) -> Node:
            return Node(kind, tuple(self.number(part, depth + 1) for part in parts))

        written = ast.get_source_segment(self.source, tree) or ""
        match tree:
            case ast.Constant() if (value := parse(written.replace("_", ""))) is not None:
                if value and not 1 / limits.MAGNITUDE <= value <= limits.MAGNITUDE:
                    self.refuse(f"{written[:20]} is too large or too small.")
                return Node("number", (value,))
            case ast.Name(id=name):
                return Node("name", (self._name(name),))
            case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
                return node(_ARITHMETIC[type(op)], left, right)
            case ast.UnaryOp(ast.USub(), operand):
                return node("negative", operand)
            case ast.UnaryOp(ast.UAdd(), operand):
                return self.number(operand, depth + 1)
            case ast.Call(ast.Name(id="min" | "max" as kind), [_, _, *_] as parts, []):
                return node(kind, *parts)
            case ast.Call(ast.Name(id="abs"), [part], []):
                return node("abs", part)
            case ast.Call(ast.Name(id="sqrt"), [part], []):
                return Node("**", (self.number(part, depth + 1), Node("number", (mpq(1, 2),))))
            case ast.Call(ast.Name(id="at"), parts, keywords):
                names = [keyword.arg for keyword in keywords]
                if len(parts) != 1 or not 0 < len({*names} & {*PARAMETERS}) == len(names):
                    self.refuse("write `at` as in 'at(gap, radius=1, order=2, discount=0.5)'.")
                if not (inner := self.number(parts[0], depth + 1)).names():
                    self.refuse("`at` holds no name, so it would change nothing.")
                changes = (self._change(str(each.arg), each.value, depth + 1) for each in keywords)
                return Node("at", (inner, *changes))
            case ast.Tuple():
                self.refuse("it has a stray comma. Write decimals with a point, as in 0.9.")
        return self.refuse(f"{written[:60]!r} is not a number that lpmdp can work out.")

    def _change(self, parameter: str, tree: ast.expr, depth: int) -> Node:
        if parameter == "order" and isinstance(tree, ast.Name) and tree.id == "inf":
            return Node(parameter, (Node("inf", ()),))
        change = Node(parameter, (self.number(tree, depth),))
        if parameter == "order" and change.names() - {"order"}:
            self.refuse("the order in `at` may depend on no name but `order`.")
        if change.names() & PER_STATE.keys():
            self.refuse(f"the {parameter} in `at` must be the same in every state.")
        return change

    def _name(self, name: str) -> str:
        known = {known.lower(): known for known in NAMES | PER_STATE}
        if name.lower() not in known:
            close = get_close_matches(name.lower(), known, n=1)
            hint = f" Did you mean '{known[close[0]]}'?" if close else ""
            self.refuse(f"unknown name {name!r}.{hint}")
        return known[name.lower()]


class Expression(UserConjecture):
    """A conjecture typed as text.

    A comparison may be undefined, as by a division by zero. `and` and `or` then are too, unless
    another part settles them: `radius > 0 and gap / radius <= 1` fails at radius 0.

    With a name of `PER_STATE`, the whole is read in each state, and is the `and` of those readings.
    A quantity is the largest of them.
    """

    #: The part of an `and` that gives the score, wherever no part fails.
    _conjunct: Node | None = None

    def __init__(self, text: str, is_quantity: bool) -> None:
        self.tree = read(text, condition=not is_quantity)
        self.statement, self.is_quantity = " ".join(text.split()), is_quantity
        self.expression = "" if is_quantity else self.statement
        with located(repr(self.statement[:200])):
            _check_constants(self.tree)
        self.needs_contraction = "bound" in self.tree.names()
        self.may_be_undefined = any(
            node.kind in ("/", "**", "discount") and node.names() for node in self.tree.walk()
        )

    def for_conjunct(self, turn: int) -> Conjecture:
        """`and` scores as its worst part, so a tie in one would hide progress in the others."""
        conjecture, parts = copy(self), self.tree.conjuncts()
        conjecture._conjunct = parts[turn % len(parts)] if len(parts) > 1 else None
        return conjecture

    def scores(self, estimates: Estimates) -> Array:
        """See `UserConjecture.scores`."""

        def value(node: Node) -> Any:
            return node.value(estimates, _finite, np.maximum)

        def score(node: Node) -> Any:
            if node.kind in ("and", "or"):
                return _joined([score(part) for part in node.parts], node.kind == "and")
            left, right = node.parts
            scale = sum(np.abs(value(term)) for term in left.terms() + right.terms())
            scores = margin(excess_of(node.kind, value(left) - value(right)), 0, scale)
            if node.kind in ("<", ">", "!="):  # A tie fails.
                return np.where((scale == 0) | (np.abs(scores) < ROUNDING), 1, scores)
            return scores

        def overall(scores: Any) -> Any:
            if np.ndim(scores) < 2:
                return scores
            if self.is_quantity:
                return scores.max(axis=0)
            # A tie in one state would hide progress in the others.
            is_tie = np.abs(scores) < ROUNDING
            return _joined(list(np.where(is_tie & ~is_tie.all(axis=0), -1, scores)), True)

        scores = overall(value(self.tree) if self.is_quantity else score(self.tree))
        if self._conjunct:
            scores = np.where(scores <= ROUNDING, overall(score(self._conjunct)), scores)
        return np.broadcast_to(scores, len(estimates.quantities.batch))

    def judge(self, exact: ExactInstance) -> ExactResult:
        """See `Conjecture.judge`."""
        is_per_state = bool(self.tree.names() & PER_STATE.keys())
        states = range(len(exact.model.states) if is_per_state else 1)
        if self.is_quantity:
            values = (_exactly(self.tree, InState(exact, state)) for state in states)
            return ExactResult(True, reduce(ExactNumber.maximum, values).size)

        def in_state(state: int) -> ExactResult:
            result = _judged(InState(exact, state), self.tree)
            place = f"in state {exact.model.states.text(state)}, " if is_per_state else ""
            return result._replace(detail=place + result.detail)

        return _joined_exactly(in_state, states, True)


def _joined(scores: list[Any], is_and: bool) -> Array:
    """The score of an `and` or an `or`, from those of its parts."""
    known = reduce(np.fmax if is_and else np.fmin, scores)
    is_settled = (known > ROUNDING) == is_and
    return np.where(is_settled | ~np.isnan(sum(scores)), known, np.nan)


def _judged(numbers: InState, node: Node) -> ExactResult:
    if node.kind not in RELATIONS:
        return _joined_exactly(partial(_judged, numbers), node.parts, node.kind == "and")
    left, right = (_exactly(side, numbers) for side in node.parts)
    terms = [_exactly(term, numbers) for side in node.parts for term in side.terms()]
    return compared(node.kind, left, right, terms)


def _joined_exactly(
    judge: Callable[[Any], ExactResult], parts: Sequence[Any], is_and: bool
) -> ExactResult:
    defined = []
    for part in parts:
        try:
            defined.append(judge(part))
        except Undecided as error:
            defined.append(undecided(error))
        except Undefined:
            continue
    # Unless a part settles it, or still might, an undefined part leaves it undefined.
    if len(defined) < len(parts) and all(result.holds is is_and for result in defined):
        raise Undefined
    rank = {True: 0, None: 1, False: 2}  # `and` is as bad as its worst part.
    return (max if is_and else min)(defined, key=lambda r: (rank[r.holds], r.score.low))


def _finite(value: Any) -> Array:
    """NaN for an infinity, which `min` or a further division would otherwise hide."""
    floats = np.asarray(value, float)
    return np.where(np.isinf(floats), np.nan, floats)


def _exactly(node: Node, look_up: Any) -> ExactNumber:
    return ExactNumber.of(node.value(look_up, ExactNumber.of, ExactNumber.maximum))


def _check_constants(node: Node) -> None:
    """Refuse at once what no instance could make work, such as `1 / 0` or `gap ** 2000`."""
    if node.kind in ("name", "number", "inf"):
        return
    if node.names() or node.kind in ("and", "or", *RELATIONS, *PARAMETERS):
        for part in node.parts:
            _check_constants(part)
        if node.kind in _RANGES and not node.names():
            words, admits = _RANGES[node.kind]
            with suppress(Undecided):
                if not admits(_exactly(node.parts[0], look_up=str)):
                    raise InputError(f"the {node.kind} in `at` must be {words}.")
        if node.kind != "**" or node.parts[1].names():
            return
        node = Node("**", (Node("number", (1,)), node.parts[1]))  # Tries the exponent alone.
    try:
        _exactly(node, look_up=str)  # It has no names.
    except TooLarge as error:
        raise InputError(f"{error}, which is past the limit. Scale it down.") from None
    except Undefined:
        raise InputError(
            "it divides by zero, or takes a root of a negative number. Check its constants."
        ) from None
    except Undecided:
        return
