"""The one number that stands for an enclosure in a result."""

from typing import Any

from lpmdp.arithmetic.intervals import Interval
from lpmdp.arithmetic.rationals import fraction, rational


def is_known(size: Interval, exact: bool) -> bool:
    """Whether the number is known exactly or, in floats, to nine digits."""
    return size.is_point or (not exact and size.high - size.low <= size.high / 10**9)


def reported(size: Interval | None, exact: bool) -> Any:
    """A known number in few digits, and any other by its upper end, so that a bound stays one."""
    if size is None:
        return None
    if exact:
        return fraction(size.high)
    if is_known(size, exact):
        for digits in 9, 12, 15:
            short = float(f"{float(size):.{digits}g}")
            if size.low <= rational(short) <= size.high:
                return short
    return float(size.high)
