"""A conjecture typed as text: its score in floats, and its exact ruling."""

from collections.abc import Callable
from copy import copy
from functools import partial, reduce
from typing import Any

import numpy as np

from lpmdp.arithmetic.arrays import Array
from lpmdp.conjectures.claims import parsing
from lpmdp.conjectures.claims.goal import (
    RELATIONS,
    Goal,
    Ruling,
    compared,
    excess_of,
    margin,
    undecided,
)
from lpmdp.conjectures.claims.parsing import Node
from lpmdp.conjectures.exact.instance import Exact
from lpmdp.conjectures.exact.quantities import Quantity, TooLarge, Undecided, Undefined
from lpmdp.conjectures.screen.measures import ROUNDING, Measures
from lpmdp.errors import InputError, located


class Expression(Goal):
    """A conjecture typed as text.

    A comparison may be undefined, as by a division by zero. `and` and `or` then are too, unless
    another part settles them: `radius > 0 and gap / radius <= 1` fails at radius 0.
    """

    #: The part of an `and` that gives the score, wherever no part fails.
    _aim: Node | None = None

    def __init__(self, text: str, is_quantity: bool) -> None:
        self.tree = parsing.read(text, condition=not is_quantity)
        self.statement, self.is_quantity = " ".join(text.split()), is_quantity
        with located(repr(self.statement[:200])):
            _check_constants(self.tree)
        self.needs_contraction = "bound" in self.tree.names()
        self.may_be_undefined = any(
            node.kind in ("/", "**") and node.names() for node in self.tree.walk()
        )

    def aimed(self, turn: int) -> Goal:
        """`and` scores as its worst part, so a tie in one would leave the others no slope."""
        goal, parts = copy(self), self.tree.conjuncts()
        goal._aim = parts[turn % len(parts)] if len(parts) > 1 else None
        return goal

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
            scores = margin(excess_of(node.kind, value(left) - value(right)), 0, scale)
            if node.kind in ("<", ">", "!="):  # A tie fails.
                return np.where((scale == 0) | (np.abs(scores) < ROUNDING), 1, scores)
            return scores

        scores = value(self.tree) if self.is_quantity else score(self.tree)
        if self._aim:
            scores = np.where(scores <= ROUNDING, score(self._aim), scores)
        return np.broadcast_to(scores, len(measures.drafts))

    def rule(self, exact: Exact) -> Ruling:
        """See `Goal.rule`."""
        value = partial(_exactly, look_up=exact.look_up)

        def ruling(node: Node) -> Ruling:
            if node.kind in RELATIONS:
                terms = [value(term) for side in node.parts for term in side.terms()]
                return compared(node.kind, value(node.parts[0]), value(node.parts[1]), terms)
            defined, is_and = [], node.kind == "and"
            for part in node.parts:
                try:
                    defined.append(ruling(part))
                except Undecided as error:
                    defined.append(undecided(error))
                except Undefined:
                    continue
            # Unless a part settles it, or still might, an undefined part leaves it undefined.
            if len(defined) < len(node.parts) and all(r.holds is is_and for r in defined):
                raise Undefined
            rank = {True: 0, None: 1, False: 2}  # `and` is as bad as its worst part.
            return (max if is_and else min)(defined, key=lambda r: (rank[r.holds], r.score.low))

        return Ruling(True, value(self.tree).size) if self.is_quantity else ruling(self.tree)


def _finite(value: Any) -> Array:
    """NaN for an infinity, which `min` or a further division would otherwise hide."""
    floats = np.asarray(value, float)
    return np.where(np.isinf(floats), np.nan, floats)


def _exactly(node: Node, look_up: Callable[[str], Any]) -> Quantity:
    return Quantity.of(node.value(look_up, Quantity.of, Quantity.maximum))


def _check_constants(node: Node) -> None:
    """Refuse at once what no instance could make work, such as `1 / 0` or `gap ** 2000`."""
    if node.kind in ("name", "number"):
        return
    if node.names() or node.kind in ("and", "or", *RELATIONS):
        for part in node.parts:
            _check_constants(part)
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
