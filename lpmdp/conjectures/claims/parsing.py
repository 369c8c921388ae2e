"""Conjectures as text. Python's `ast` parses them, and nothing is ever executed."""

import ast
import operator
import warnings
from collections.abc import Callable, Iterator
from difflib import get_close_matches
from functools import reduce
from typing import Any, NamedTuple, NoReturn

from lpmdp import limits
from lpmdp.arithmetic.rationals import mpq, parse
from lpmdp.errors import InputError

NAMES = (
    "gap", "bound", "instance_bound", "radius", "discount", "order", "states", "actions",
    "L_r", "L_P", "L_V", "L_V_true", "true_distance",
)  # fmt: skip
LONGEST, DEEPEST = 2_000, 100

_TOO_DEEP = f"it is nested more than {DEEPEST} deep."
_SPELLINGS = {"^": "**", "≤": "<=", "≥": ">=", "\N{MINUS SIGN}": "-", "×": "*", "·": "*"}
_ARITHMETIC = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**"}
_RELATIONS = {ast.LtE: "<=", ast.Lt: "<", ast.GtE: ">=", ast.Gt: ">", ast.Eq: "==", ast.NotEq: "!="}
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
    """An operation on `parts`; or a leaf, whose `kind` is `name` or `number`."""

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
        self,
        look_up: Callable[[str], Any],
        number: Callable[[Any], Any],
        maximum: Callable[[Any, Any], Any],
    ) -> Any:
        """The value of an arithmetic node, in the arithmetic that the three functions supply.

        `number` receives each constant, and the result of each operation.
        """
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
            f"sqrt and these names: {', '.join(NAMES)}."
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
            case ast.Tuple():
                self.refuse("it has a stray comma. Write decimals with a point, as in 0.9.")
        return self.refuse(f"{written[:60]!r} is not a number that lpmdp can work out.")

    def _name(self, name: str) -> str:
        known = {known.lower(): known for known in NAMES}
        if name.lower() not in known:
            close = get_close_matches(name.lower(), known, n=1)
            hint = f" Did you mean '{known[close[0]]}'?" if close else ""
            self.refuse(f"unknown name {name!r}.{hint}")
        return known[name.lower()]
