"""How a certificate spells labels, laws and plans."""

from typing import Any

from lpmdp.arithmetic.arrays import Array
from lpmdp.arithmetic.intervals import Interval
from lpmdp.arithmetic.rationals import Rational, decimal_exponent, fraction_text, mpq
from lpmdp.errors import InputError
from lpmdp.model.kernel import Kernel
from lpmdp.model.labels import Labels

#: An object of the JSON file.
Record = dict[str, Any]
#: Probabilities by the position of the state.
Law = dict[int, Rational]
#: Moves (from, to, mass). All other mass stays where it is.
Plan = list[tuple[int, int, Rational]]

#: The checker works this much more finely, so that its enclosures lie inside lpmdp's own.
SPARE_BITS = 32
#: The significant digits of the ends of an irrational constant.
_DIGITS = 32


def names_of(labels: Labels) -> list[str]:
    """One name for each label. Coordinates are spelt as fractions, for the checker to read."""
    if labels.coordinates is not None:
        points = [list(map(fraction_text, point)) for point in labels.coordinates.exact]
        names = [point[0] if len(point) == 1 else f"({', '.join(point)})" for point in points]
    else:
        names = [labels.text(position) for position in range(len(labels))]
    if len(set(names)) < len(names):
        raise InputError(
            f"two {labels.noun}s print alike, so a certificate could not tell them apart. "
            "Rename one."
        )
    return names


def laws_of(kernel: Kernel) -> list[Law]:
    """The exact law of each row, with its listed zeros."""
    successor, mass = kernel.successor.tolist(), kernel.probabilities(exact=True).tolist()
    rows = map(kernel.entries, range(len(kernel.choices)))
    return [dict(zip(successor[row], mass[row], strict=True)) for row in rows]


def spelt(numbers: dict[int, Rational], states: list[str]) -> dict[str, str]:
    """A number for each of some states."""
    return {states[y]: str(number) for y, number in numbers.items()}


def spelt_plan(plan: Plan, states: list[str]) -> list[list[str]]:
    """The moves that move something."""
    return [[states[x], states[y], str(mass)] for x, y, mass in plan if mass and x != y]


def texts(numbers: Array | list[Any]) -> list[str]:
    """Exact numbers as fraction strings."""
    return [fraction_text(number) for number in numbers]


def power_of_ten(size: Rational) -> Rational:
    """The largest power of ten that is at most `size` > 0."""
    return mpq(10) ** decimal_exponent(size)


def widened(size: Interval) -> Interval:
    """An enclosure with decimal ends, and with room for the checker's own rounding."""
    if size.is_point:
        return size
    grain = power_of_ten(mpq(size.high)) / 10**_DIGITS
    return Interval(max(size.low // grain - 1, 0) * grain, (size.high // grain + 2) * grain)
