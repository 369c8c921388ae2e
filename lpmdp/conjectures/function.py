"""Conjectures written in Python."""

import numbers
from collections.abc import Callable
from pickle import PicklingError
from typing import Any

import numpy as np

from lpmdp.arithmetic.arrays import Array
from lpmdp.arithmetic.intervals import Interval
from lpmdp.conjectures.conjecture import ExactResult, UserConjecture, compared, margin
from lpmdp.conjectures.exact_numbers import ExactNumber, Undefined, doubted
from lpmdp.conjectures.guard import Guard
from lpmdp.conjectures.instance import Instance, JudgedInstance, ScreenedInstance, ScreenRoute
from lpmdp.conjectures.quantities import Estimates, ExactInstance
from lpmdp.conjectures.snapshot import Snapshot, digest
from lpmdp.errors import InputError
from lpmdp.routing import through

_REMEDY = (
    "Keep to + - * / **, abs, min and max (a root is `x ** 0.5`). Take numbers from the instance, "
    "`solve` or `evaluate`, without `float`, `dtype=float` or `exact=False`. Cache nothing, and "
    "do not catch an `ArithmeticError`."
)


class PythonConjecture(UserConjecture):
    """A function of an `Instance`, given as the argument `role` of `search`."""

    is_vectorised = False

    def __init__(self, function: Callable[[Instance], Any], role: str, on_grid: bool) -> None:
        self.function, self.is_quantity = function, role == "maximize"
        self._is_hypothesis, self._on_grid = role == "assume", on_grid
        self._uncalled = Snapshot(function)
        name = getattr(function, "__name__", "<lambda>")
        nouns = {"maximize": "value of the function", "assume": "the hypothesis"}
        self.statement = nouns.get(role, "the conjecture")
        self.statement += "" if name == "<lambda>" else f" `{name}`"

    def fingerprint(self) -> str:
        """See `Conjecture.fingerprint`."""
        try:
            return digest(self.function)
        except (PicklingError, TypeError) as error:
            raise InputError(
                f"{self.statement} cannot be saved ({error}). Leave out --resume (resume=)."
            ) from None

    def scores(self, estimates: Estimates) -> Array:
        """See `UserConjecture.scores`."""
        batch = estimates.quantities.batch

        def sides(index: int) -> tuple[Any, Any]:
            instance = ScreenedInstance(estimates, index)
            try:
                answer = self._answer(self.function, instance)
            except (Undefined, ZeroDivisionError, OverflowError):
                return np.nan, np.nan
            # As a pair, True is 0 ≤ 1 and False is 1 ≤ 0.
            return (not answer, answer) if isinstance(answer, bool) else answer

        with through(ScreenRoute()):  # Python makes the root of a negative number complex.
            pairs = np.array([sides(index) for index in range(len(batch))], complex)
        left, right = np.where(pairs.imag == 0, pairs.real, np.nan).T
        return np.asarray(left) if self.is_quantity else margin(left, right)

    def judge(self, exact: ExactInstance) -> ExactResult:
        """See `Conjecture.judge`. A copy of the function that was never called must agree."""
        result = self._judged(self.function, exact)
        if result[:2] != self._judged(self._uncalled.restored(), exact)[:2]:
            raise InputError(
                f"{self.statement} gives two answers for one instance, so it depends on its "
                "earlier calls or on chance. Let it depend on the instance alone."
            )
        return result

    def _judged(self, function: Callable[[Instance], Any], exact: ExactInstance) -> ExactResult:
        guard = Guard()
        with guard.active():
            answer = self._answer(function, JudgedInstance(exact, guard))
        if isinstance(answer, bool):
            is_rounded, has_exact_side = guard.saw_rounding, False
        else:
            sides = answer[: 1 if self.is_quantity else 2]
            has_exact_side = not all(isinstance(side, float) for side in sides)
            is_rounded = guard.saw_rounding or not has_exact_side
        # A hypothesis only filters, and a pair shows how clearly it fails. So a random search
        # can go on with either, and report its find as not proved.
        if is_rounded and (self._on_grid or not (self._is_hypothesis or has_exact_side)):
            raise InputError(
                f"{self.statement} works in floats or other rounded numbers, so rounding may have "
                f"decided its answer. {_REMEDY}"
            )
        if isinstance(answer, bool):
            return ExactResult(answer, Interval.around(-1 if answer else 1), "", is_rounded)
        left, right = map(ExactNumber.of, answer)
        if self.is_quantity:
            return ExactResult(
                True, doubted(left.size) if is_rounded else left.size, "", is_rounded
            )
        result = compared("<=", left, right, [left, right])
        if is_rounded and not self._is_hypothesis:
            fails_clearly = doubted(left.size).low > right.size.high
            result = result._replace(holds=False if fails_clearly else None)
        return result._replace(is_rounded=is_rounded)

    def _answer(
        self, function: Callable[[Instance], Any], instance: Instance
    ) -> bool | tuple[Any, Any]:
        """What `function` returns for `instance`, as a truth value or a pair."""
        answer = function(instance)
        if isinstance(answer, bool | np.bool_) and not self.is_quantity:
            return bool(answer)
        pair = (answer, 0) if self.is_quantity else answer
        is_pair = isinstance(pair, tuple | list) and len(pair) == 2
        if is_pair and all(isinstance(side, ExactNumber | numbers.Number) for side in pair):
            return pair[0], pair[1]
        wanted = "a number" if self.is_quantity else "True or False, or a pair (left, right)"
        raise InputError(f"the function returned {answer!r}. It must return {wanted}.")
