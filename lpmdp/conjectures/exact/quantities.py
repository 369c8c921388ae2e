"""Exact numbers that keep floats out of a conjecture's arithmetic."""

import math
import numbers
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from lpmdp.arithmetic.intervals import Interval
from lpmdp.arithmetic.rationals import Rational, rational
from lpmdp.errors import InputError
from lpmdp.theory.verdicts import decide

#: Powers are refused past these, which no conjecture needs and a tower of powers soon reaches.
HIGHEST_POWER, POWER_BITS = 1000, 1_000_000
#: A float that was computed, not typed, is trusted to this share of 1 + its size. That is ample
#: for a constant such as `math.pi`, and covers the tolerance of a solver.
_DOUBT = 1e-7


class Undecided(ArithmeticError):
    """Enclosures overlap, so a comparison cannot be called."""


class Undefined(ArithmeticError):
    """A quantity does not exist for this instance, which therefore does not count."""


def _operator(operation: Callable[[Interval, Interval], Interval]) -> Callable[[Any, Any], Any]:
    def method(self: "Quantity", other: Any) -> Any:
        if not isinstance(other, Quantity | numbers.Real):
            return NotImplemented  # An array then applies the operation to each of its entries.
        return Quantity(operation(self.size, Quantity.of(other).size))

    return method


def _quotient(top: Interval, bottom: Interval) -> Interval:
    if bottom.low <= 0 <= bottom.high:
        raise Undefined if bottom.is_point else Undecided
    return top / bottom


def _power(base: Interval, exponent: Interval) -> Interval:
    power = exponent.low
    if not exponent.is_point:
        raise Undecided
    bits = max(int(part).bit_length() for part in (base.high.numerator, base.high.denominator))
    if abs(power) > HIGHEST_POWER or bits * abs(power) > POWER_BITS:
        raise InputError(f"a power is too large. Keep exponents below {HIGHEST_POWER}.")
    if power <= 0:
        return _quotient(Interval.around(1), _power(base, -exponent) if power else exponent + 1)
    if base.low >= 0:
        return base.power(power)
    if power.denominator != 1:
        raise Undefined if base.high < 0 else Undecided
    ends = sorted([base.low ** int(power), base.high ** int(power)])
    return Interval(min(ends[0], 0 * power) if base.high > 0 else ends[0], ends[1])


def _meaning(value: float) -> Interval:
    """A short decimal or a simple fraction stands for itself. Any other float has been rounded."""
    if float(f"{value:.12g}") == value:
        return Interval.around(rational(value))
    simple = Fraction(value).limit_denominator(10**4)
    if float(simple) == value:
        return Interval.around(simple)
    return Interval.around(value, _DOUBT * (1 + abs(value)))


class Quantity:
    """An enclosure that acts as a number. A float that it meets means what was typed.

    >>> 0.1 * Quantity.of(3) == 0.3, 1 / 3 * Quantity.of(3) == 1
    (True, True)
    >>> Quantity.of(0.1 + 0.2).size.is_point
    False
    """

    def __init__(self, size: Interval) -> None:
        self.size = size

    @classmethod
    def of(cls, value: "Quantity | Rational | float") -> "Quantity":
        """`value` as a Quantity."""
        if isinstance(value, float) and math.isfinite(value):
            return cls(_meaning(value))
        return value if isinstance(value, cls) else cls(Interval.around(rational(value)))

    __add__ = __radd__ = _operator(lambda a, b: a + b)
    __mul__ = __rmul__ = _operator(lambda a, b: a * b)
    __sub__ = _operator(lambda a, b: a - b)
    __rsub__ = _operator(lambda a, b: b - a)
    __truediv__ = _operator(_quotient)
    __rtruediv__ = _operator(lambda a, b: _quotient(b, a))
    __pow__ = _operator(_power)
    __rpow__ = _operator(lambda a, b: _power(b, a))
    #: The larger of two, even where it cannot be told which that is.
    maximum = _operator(Interval.max)

    def __neg__(self) -> "Quantity":
        return Quantity(-self.size)

    def __abs__(self) -> "Quantity":
        return Quantity(self.size.max(-self.size).max(0))

    def __le__(self, other: Any) -> bool:
        holds = decide(self.size, Quantity.of(other).size)
        if holds is None:
            raise Undecided
        return holds

    def __ge__(self, other: Any) -> bool:
        return Quantity.of(other) <= self

    def __lt__(self, other: Any) -> bool:
        return not self >= other

    def __gt__(self, other: Any) -> bool:
        return not self <= other

    def __eq__(self, other: object) -> bool:
        return self <= other and self >= other

    def __bool__(self) -> bool:
        return self != 0

    def __index__(self) -> int:
        if not (self.size.is_point and self.size.low.denominator == 1):
            raise TypeError(f"{self} is not a whole number")
        return int(self.size.low)

    def __float__(self) -> float:
        raise InputError(
            "the conjecture turns an exact number into a float, and rounding could then pass for "
            "a counterexample. Keep to + - * / **, abs, min and max; a root is `x ** 0.5`."
        )

    def __repr__(self) -> str:
        return repr(self.size)
