"""Closed intervals with rational ends: how lpmdp holds a number that it knows only nearly.

A float result enters with its error bound and an exact one as a single point. From there on
nothing is rounded, so a comparison of intervals is a proof.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import gmpy2

from lpmdp.arithmetic.rationals import (
    Rational,
    decimal_exponent,
    format_exact,
    fraction,
    fraction_text,
    mpq,
    rational,
)

#: Irrational numbers are enclosed to this many bits unless the caller needs more.
BITS = 128

#: Which one number stands for an interval. An upper bound is rounded up, so that it stays one.
Rounding: TypeAlias = Literal["nearest", "up", "down"]
_TO_WHOLE: dict[Rounding, Callable[[Any], Any]] = {
    "nearest": round,
    "up": math.ceil,
    "down": math.floor,
}


@dataclass(frozen=True)
class Interval:
    """All numbers from `low` to `high`."""

    low: Rational
    high: Rational

    @classmethod
    def around(cls, centre: Any, error: Any = 0) -> "Interval":
        """`centre ± error`. Floats count at their binary value here, not their decimal one."""
        return cls(mpq(centre) - mpq(error), mpq(centre) + mpq(error))

    @property
    def is_point(self) -> bool:
        """Whether the number is known exactly."""
        return bool(self.low == self.high)

    @property
    def middle(self) -> Rational:
        """The best single estimate."""
        return (self.low + self.high) / mpq(2)

    def is_known(self, digits: int = 9, unit: Rational = 0) -> bool:
        """Whether the ends agree to so many digits: their own, or those of `unit` if larger."""
        return bool(self.high - self.low <= max(abs(mpq(self.high)), mpq(unit)) / 10**digits)

    @property
    def is_sharp(self) -> bool:
        """Whether one printed number can stand for the interval."""
        return self.is_known(7, unit=1)

    def to_number(self, rounding: Rounding = "nearest", *, exact: bool = True) -> Any:
        """The number that users receive. With `exact`, a point or a bound is a Fraction.

        A bound in floats that is known to nine digits is given by a short decimal between its ends.
        """
        chosen = self._chosen(rounding)
        if exact and (self.is_point or rounding != "nearest"):
            return fraction(chosen)
        if rounding != "nearest" and self.is_known():
            for digits in 9, 12, 15:
                short = float(f"{float(self):.{digits}g}")
                if self.low <= rational(short) <= self.high:
                    return short
        return float(chosen)

    def text(self, rounding: Rounding = "nearest", *, mark: str = "") -> str:
        """A short fraction in full, or else `mark` and seven digits.

        An interval that is not sharp has no nearest number, and is given by its ends.

        >>> third = Interval.around(mpq(1, 3), 1e-12)
        >>> third.text(mark="~"), third.text("up"), Interval.around(mpq(1, 3), 0.25).text()
        ('~0.3333333', '0.3333334', '[0.08333, 0.5834]')
        """
        if self.is_point and len(whole := fraction_text(self.low)) <= 12:
            return whole
        if rounding != "nearest":
            return mark + decimal_text(self._chosen(rounding), 7, rounding)
        if not self.is_sharp:
            return f"[{decimal_text(self.low, 4, 'down')}, {decimal_text(self.high, 4, 'up')}]"
        return mark + decimal_text(0 if self.low <= 0 <= self.high else self.middle, 7, rounding)

    def _chosen(self, rounding: Rounding) -> Rational:
        return {"nearest": self.middle, "up": self.high, "down": self.low}[rounding]

    def shortened(self) -> "Interval":
        """A slightly wider interval with short ends, so that long recurrences stay cheap."""
        if self.is_point:
            return self
        with gmpy2.context(precision=2 * BITS, round=gmpy2.RoundDown):
            return Interval(mpq(gmpy2.mpfr(self.low)), -mpq(gmpy2.mpfr(-self.high)))

    def max(self, other: "Interval | Rational") -> "Interval":
        """Encloses the larger of the two numbers."""
        other = _interval(other)
        return Interval(max(self.low, other.low), max(self.high, other.high))

    def power(self, exponent: Rational, bits: int = BITS) -> "Interval":
        """Encloses x^exponent, for x ≥ 0 and a positive exponent; a point where it is rational."""
        low = _power(max(mpq(self.low), mpq(0)), mpq(exponent), bits)
        high = low if self.is_point else _power(mpq(self.high), mpq(exponent), bits)
        return Interval(low.low, high.high)

    def __add__(self, other: "Interval | Rational") -> "Interval":
        other = _interval(other)
        return Interval(self.low + other.low, self.high + other.high)

    def __neg__(self) -> "Interval":
        return Interval(-self.high, -self.low)

    def __sub__(self, other: "Interval | Rational") -> "Interval":
        return self + -_interval(other)

    def __rsub__(self, other: Rational) -> "Interval":
        return _interval(other) - self

    def __mul__(self, other: "Interval | Rational") -> "Interval":
        other = _interval(other)
        ends = [a * b for a in (self.low, self.high) for b in (other.low, other.high)]
        return Interval(min(ends), max(ends))

    def __truediv__(self, other: "Interval | Rational") -> "Interval":
        other = _interval(other)
        if other.low <= 0 <= other.high:
            raise ZeroDivisionError("the divisor may be zero")
        return self * Interval(1 / mpq(other.high), 1 / mpq(other.low))

    def __rtruediv__(self, other: Rational) -> "Interval":
        return _interval(other) / self

    __radd__ = __add__
    __rmul__ = __mul__

    def __float__(self) -> float:
        return float(self.middle)

    def __repr__(self) -> str:
        return (
            format_exact(self.low)
            if self.is_point
            else f"[{format_exact(self.low)}, {format_exact(self.high)}]"
        )


def logarithm(value: Interval | Rational) -> Interval:
    """Encloses the natural logarithm. It is increasing, so every rounding goes outwards."""
    value = _interval(value)
    with gmpy2.context(precision=BITS, round=gmpy2.RoundDown):
        low = gmpy2.log(gmpy2.mpfr(value.low))
    with gmpy2.context(precision=BITS, round=gmpy2.RoundUp):
        high = gmpy2.log(gmpy2.mpfr(value.high))
    return Interval(mpq(low), mpq(high))


def decimal_text(value: Rational, digits: int, rounding: Rounding) -> str:
    """`value` to so many significant digits, even past the range of floats."""
    if not value:
        return "0"
    exponent = decimal_exponent(abs(mpq(value)))
    unit = mpq(10) ** (exponent - digits + 1)
    value = _TO_WHOLE[rounding](value / unit) * unit
    if abs(exponent) < 300:
        return f"{float(value):.{digits}g}"
    return f"{gmpy2.mpfr(value):.{digits - 1}e}"


def _interval(value: Interval | Rational) -> Interval:
    return value if isinstance(value, Interval) else Interval(mpq(value), mpq(value))


def _power(base: Rational, exponent: Rational, bits: int) -> Interval:
    if base in (0, 1):
        return Interval(base, base)
    degree = int(exponent.denominator)
    if degree <= max(base.numerator, base.denominator).bit_length():
        (top, top_is_whole), (bottom, bottom_is_whole) = (
            gmpy2.iroot(part, degree) for part in (base.numerator, base.denominator)
        )
        if top_is_whole and bottom_is_whole:
            return _interval(mpq(top, bottom) ** int(exponent.numerator))

    # MPFR rounds each conversion and the power correctly. With guard bits for the conditioning
    # of x^e, which is e(1 + |ln x|), the total relative error stays below 2^-bits.
    size = base.numerator.bit_length() + base.denominator.bit_length()
    guard = int(exponent * size + 2).bit_length() + 8
    with gmpy2.context(precision=bits + guard):
        estimate = mpq(gmpy2.mpfr(base) ** gmpy2.mpfr(exponent))
    return Interval.around(estimate, estimate / 2**bits)
