"""Enclosures as users receive them."""

from typing import Any

from lpmdp.arithmetic.intervals import Interval
from lpmdp.arithmetic.rationals import fraction
from lpmdp.display import number


def figure(size: Interval) -> Any:
    """A Fraction where the number is known exactly, and otherwise a float."""
    return fraction(size.low) if size.is_point else float(size)


def figure_text(size: Interval) -> str:
    """`3/4`; a longer fraction with its decimal value; or `~` and the decimal value alone."""
    if not size.is_point:
        return "~" + number(0.0 if size.low <= 0 <= size.high else float(size))
    text = number(size.low)
    decimal = f"~{number(float(size))}"
    return text if len(text) <= 7 else f"{text} ({decimal})" if len(text) <= 24 else decimal
