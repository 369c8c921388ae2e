"""Single exact numbers. Inside lpmdp they are gmpy2's `mpq`; users receive `Fraction`."""

import math
import numbers
import re
import reprlib
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple, Self, TypeAlias, cast

import gmpy2

from lpmdp import limits
from lpmdp.errors import InputError

#: An `mpq`, or an `int` that meets one in arithmetic.
Rational: TypeAlias = Any
mpq: Any = gmpy2.mpq

#: The largest relative error of one float operation.
ROUNDOFF = 2.0**-53

_FRACTION = re.compile(r"([+-]?[0-9]+) */ *([0-9]+)")
_DECIMAL = re.compile(r"([+-]?)(?=\.?[0-9])([0-9]*)(?:\.([0-9]*))?(?:[eE]([+-]?[0-9]{1,18}))?")


class StandIn:
    """An object that stands for an `exact` number wherever lpmdp reads one."""

    exact: Rational


class Rounded(float, StandIn):
    """A float that knows the `exact` number from which rounding has taken it."""

    @classmethod
    def of(cls, value: float, exact: Rational) -> Self:
        """The float `value`, standing for `exact`."""
        rounded = cls(value)
        rounded.exact = exact
        return rounded


def rational(value: object, what: str = "the value") -> Rational:
    """The exact number that `value` stands for. A plain float means its shortest decimal form.

    A float that a user passes goes through `lpmdp.arithmetic.reading.meant` instead.

    >>> rational(0.45), rational("1/3")
    (mpq(9,20), mpq(1,3))
    """
    if type(value) is float and math.isfinite(value):
        return mpq(*Decimal(repr(value)).as_integer_ratio())
    if isinstance(value, numbers.Rational) and not isinstance(value, bool):
        return _as_mpq(value)
    if isinstance(value, StandIn):
        return value.exact
    if isinstance(value, str | Decimal | numbers.Real):
        parsed = parse(str(value))
        if parsed is not None:
            return parsed
    written = str(value) if isinstance(value, Decimal | numbers.Real) else reprlib.repr(value)
    raise InputError(
        f"{what} is {written}, which is not a finite number. "
        'Write an integer, a decimal such as 0.25, or a fraction such as "1/4".'
    )


def _as_mpq(value: Rational) -> Rational:
    """gmpy2 copies its own and Python's rationals without a gcd, but refuses NumPy's integers."""
    is_plain = type(value) is Fraction and type(value.numerator) is type(value.denominator) is int
    if is_plain or type(value) is mpq:
        return mpq(value)
    return mpq(int(value.numerator), int(value.denominator))


def parse(text: str) -> Rational | None:
    """The integer, decimal or fraction that `text` spells, or None if it spells none."""
    limits.require(len(text), limits.DIGITS, "characters in a number", "Round it.")
    text = text.strip().replace("\N{MINUS SIGN}", "-")
    if match := _FRACTION.fullmatch(text):
        denominator = gmpy2.mpz(match[2], 10)
        return mpq(gmpy2.mpz(match[1], 10), denominator) if denominator else None
    if match := _DECIMAL.fullmatch(text):
        sign, whole, decimals, exponent = match.groups("")
        power = int(exponent or 0)
        limits.require(abs(power), limits.EXPONENT, "as an exponent", "Rescale the number.")
        return gmpy2.mpz(sign + whole + decimals, 10) * mpq(10) ** (power - len(decimals))
    return None


class _LowestTerms(NamedTuple):
    """`Fraction` copies a rational like this without a gcd, whose time is quadratic."""

    numerator: int
    denominator: int


numbers.Rational.register(_LowestTerms)


def fraction(value: Rational) -> Fraction:
    """`value` as users receive it. A float has no numerator, so none can pass for exact."""
    top, bottom = int(value.numerator), int(value.denominator)
    if bottom.bit_length() < 256:  # The gcd is then quicker than the detour.
        return Fraction(top, bottom)
    return Fraction(cast(Fraction, _LowestTerms(top, bottom)))


def suits_rationals(size: int, bits: int = 64, effort: int = 1) -> bool:
    """Whether a job is quick enough in rationals for lpmdp to use them unasked.

    A system of `size` unknowns, or a product of `size` factors, whose inputs have denominators of
    `bits` bits (by default a float's) has fractions of about size · bits. `effort` times as many
    are accepted where floats have failed to decide.
    """
    return size * bits <= 4_000 * effort


def decimal_exponent(size: Rational) -> int:
    """The largest k with 10^k ≤ `size`, for a positive `mpq` of any length."""
    exponent = int(size.numerator.num_digits() - size.denominator.num_digits()) + 2
    while mpq(10) ** exponent > size:
        exponent -= 1
    return exponent


def fraction_text(value: Rational) -> str:
    """`195/17` or `3`, of any length: `str` refuses a Fraction of over 4,300 digits."""
    return str(_as_mpq(value))


def format_exact(value: Rational) -> str:
    """An input as a person would type it: `3`, `0.45`, `1e-09` or `1/3`. Always exact."""
    text = fraction_text(value)
    if len(text) < 300:
        decimal = repr(float(value))
        shortest = len(text) if value.denominator == 1 else max(len(text), 6)
        if len(decimal) <= shortest and parse(decimal) == value:
            return decimal
    return text
