"""Conjectures written in Python, and the guards that keep rounding from deciding them."""

import inspect
import numbers
from collections.abc import Callable
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

from lpmdp.arithmetic.arrays import Array
from lpmdp.arithmetic.intervals import Interval
from lpmdp.conjectures.claims.goal import Goal, Ruling, compared, margin
from lpmdp.conjectures.claims.parsing import NAMES
from lpmdp.conjectures.exact.instance import PER_STATE, Exact
from lpmdp.conjectures.exact.quantities import Quantity, Undefined
from lpmdp.conjectures.screen.measures import Measures
from lpmdp.errors import InputError

_ATTRIBUTES = (*NAMES, *PER_STATE, "model", "ball", "exact")
_REMEDY = "Use the instance's own numbers, or pass `exact=instance.exact` to `lpmdp.solve`."


class Instance:
    """What a conjecture written in Python receives.

    It has every name of an expression (`gap`, `bound`, `L_P`, ...); `value`, `true_value` and
    `gaps`, with an entry for each state; and the `model` and its `ball`. While the search screens,
    numbers are floats. When it confirms, `exact` is true, and they are exact numbers that stay so
    when they meet a float.
    """

    def __init__(self, look_up: Callable[[str], Any]) -> None:
        self._look_up = look_up

    def __getattr__(self, name: str) -> Any:
        if name not in _ATTRIBUTES:
            raise AttributeError(f"an instance has no {name!r}. It has: {', '.join(_ATTRIBUTES)}.")
        vars(self)[name] = self._look_up("model").ball if name == "ball" else self._look_up(name)
        return vars(self)[name]


class Function(Goal):
    """A function of an `Instance`."""

    is_vectorised = False

    def __init__(self, function: Callable[[Instance], Any], is_quantity: bool) -> None:
        self.function, self.is_quantity = function, is_quantity
        name = getattr(function, "__name__", "<lambda>")
        self.statement = "value of the function" if is_quantity else "the conjecture"
        self.statement += "" if name == "<lambda>" else f" `{name}`"

    def fingerprint(self) -> str:
        """See `Goal.fingerprint`."""
        inner = getattr(self.function, "func", self.function)
        return repr(_makeup(self.function, getattr(inner, "__module__", None)))

    def screen(self, measures: Measures) -> Array:
        """See `Goal.screen`."""

        def sides(index: int) -> tuple[Any, Any]:
            try:
                answer = self._answer(Instance(partial(_estimate, measures, index)))
            except (Undefined, ZeroDivisionError, OverflowError):
                return np.nan, np.nan
            return (not answer, answer) if isinstance(answer, bool) else answer

        # Python makes the root of a negative number complex.
        pairs = np.array([sides(index) for index in range(len(measures.drafts))], complex)
        left, right = np.where(pairs.imag == 0, pairs.real, np.nan).T
        return np.asarray(left) if self.is_quantity else margin(left, right)

    def rule(self, exact: Exact) -> Ruling:
        """See `Goal.rule`."""
        answer = self._answer(Instance(exact.look_up))
        if isinstance(answer, bool):
            return Ruling(answer, Interval.around(-1 if answer else 1))
        if all(isinstance(side, float) for side in answer[: 1 if self.is_quantity else 2]):
            raise InputError(
                f"{self.statement} is worked out in floats, where rounding could pass for a "
                f"result. {_REMEDY}"
            )
        left, right = map(Quantity.of, answer)
        if self.is_quantity:
            return Ruling(True, left.size)
        return compared("<=", left, right, [left, right])

    def _answer(self, instance: Instance) -> bool | tuple[Any, Any]:
        answer = self.function(instance)
        if isinstance(answer, bool | np.bool_) and not self.is_quantity:
            # The model is the one source of floats, and a bool does not show what it came from.
            if "model" in vars(instance) and "exact" not in vars(instance):
                raise InputError(
                    f"{self.statement} reads `instance.model` and returns True or False, which "
                    f"rounding may have decided. {_REMEDY} Or return a pair (left, right)."
                )
            return bool(answer)
        pair = (answer, 0) if self.is_quantity else answer
        is_pair = isinstance(pair, tuple | list) and len(pair) == 2
        if is_pair and all(isinstance(side, Quantity | numbers.Number) for side in pair):
            return pair[0], pair[1]
        wanted = "a number" if self.is_quantity else "True or False, or a pair (left, right)"
        raise InputError(f"the function returned {answer!r}. It must return {wanted}.")


def _estimate(measures: Measures, index: int, name: str) -> Any:
    """An attribute of an `Instance` while the search screens."""
    drafts = measures.drafts
    if name == "exact":
        return False
    if name == "model":
        return drafts[[index]].model()
    if name in ("states", "actions"):
        return getattr(drafts, name)
    entry = getattr(measures, name)[index]
    if name in PER_STATE:
        return entry * (drafts.near.model.sign if drafts.near and name != "gaps" else 1)
    if np.isnan(entry):
        raise Undefined
    return float(f"{entry:.13g}")  # So that most ties are ties in floats too.


def _makeup(part: Any, home: str | None, above: frozenset[int] = frozenset()) -> Any:
    """The code and data behind `part`, as far as the module `home` defines them.

    Unlike a pickle, it leaves out where the code stands, and looks inside an importable function.
    """
    if isinstance(part, numbers.Number | str | bytes | np.generic | None):
        return part
    if id(part) in above:
        return "itself"
    match part:
        case CodeType():
            inside: Any = part.co_code, part.co_names, part.co_consts
        case FunctionType() if part.__module__ == home:
            used = {name: part.__globals__.get(name) for name in _names(part.__code__)}
            outer = inspect.getclosurevars(part).nonlocals
            inside = part.__code__, part.__defaults__, part.__kwdefaults__, outer, used
        case partial():
            inside = part.func, part.args, part.keywords
        case MethodType():
            inside = part.__func__, part.__self__
        case np.ndarray():
            inside = [part.tolist()]
        case dict():
            inside = part.items()
        case list() | tuple():
            inside = part
        case set() | frozenset():
            inside = sorted(part, key=repr)
        case _ if type(part).__module__ == home:
            inside = getattr(part, "__dict__", None), dict(vars(type(part)))
        case _:
            return getattr(part, "__name__", type(part).__name__)
    return [_makeup(each, home, above | {id(part)}) for each in inside]


def _names(code: CodeType) -> list[str]:
    """The global names and attributes in `code`, and in the lambdas and generators within it."""
    nested = (each for each in code.co_consts if isinstance(each, CodeType))
    return [*code.co_names, *(name for each in nested for name in _names(each))]
