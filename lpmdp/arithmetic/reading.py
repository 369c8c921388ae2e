"""Which number a float from Python means, when arithmetic has left it a few roundings off.

A float means a decimal or a fraction near it if that number is so simple that the nearness is no
chance: numbers as simple lie 10^7 times further apart than the distance allowed. Any other float
means its shortest decimal form. docs/exact.md has the rule for users.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lpmdp.arithmetic.rationals import ROUNDOFF, Rational, Rounded, format_exact, mpq, rational
from lpmdp.jit import compilable, fastest

Floats = NDArray[np.float64]

#: The distance allowed from a candidate, as a share of the distance between candidates.
_CHANCE = 1e-7
#: A longer array is sampled first, since one of measured or random floats has nothing to find.
_LONG, _SAMPLE = 1000, 128
#: Where the sample is taken. Multiples of the golden ratio fall in step with no array's shape.
_PLACES = np.arange(_SAMPLE) * (5**0.5 - 1) / 2 % 1
#: The most roundings that a grid is taken to have gathered.
_MOST_STEPS = 100_000
#: A sample with so few different floats is not of measured data.
_FEW = 16
#: The floats whose replacements are remembered. It is a prime, so all their bits choose a slot.
_RECENT = np.uint64(4093)
#: The powers of ten that floats hold exactly.
_TENS = tuple(float(10**k) for k in range(23))


@dataclass(frozen=True, eq=False)
class Reading:
    """The ascending floats `given` mean `top / bottom`, and all others their shortest decimals."""

    given: Floats
    top: Floats
    bottom: Floats
    #: Two different floats that mean one number, if there are such; or a float and 0.
    merged: tuple[float, float] | None = None
    #: In an array that also has strings or fractions, the entries that came as floats.
    plain: tuple[float, ...] = ()

    @classmethod
    def of(cls, floats: Floats, steps: int = 0, is_law: bool = False) -> "Reading":
        """What the entries of an array mean. On a grid, each of its `steps` may add a rounding.

        A tiny float may be a rare event or a tie-breaker, so it means 0 only where it cannot be
        either: as a point of a grid, or as a negative entry of a law.
        """
        flat = floats.ravel()
        if flat.size > _LONG and not steps:
            if all((np.rint(part) == part).all() for part in (flat[:_SAMPLE], *blocks(flat))):
                return AS_WRITTEN
            drawn = _sample(flat)
            sample = _distinct(drawn)
            if len(sample) > _FEW:
                top = _meanings(sample, steps, is_law)[0][sample[:-1].searchsorted(drawn)]
                if np.count_nonzero(np.isnan(top)) > len(drawn) / 2:
                    return AS_WRITTEN
            flat = np.concatenate([_distinct(block) for block in blocks(flat)])
        if not flat.size:
            return AS_WRITTEN
        values = _distinct(flat)
        top, bottom = _meanings(values, steps, is_law)
        if not len(k := bottom.nonzero()[0]):
            return AS_WRITTEN
        given, top, bottom, nearest = values[k], top[k], bottom[k], top[k] / bottom[k]
        # Equal rewards make ties, but nothing turns on two probabilities being equal.
        matters = top == 0 if is_law else (top == 0) | _would_merge(values, k, nearest)
        first = matters.argmax()
        merged = (given.item(first), nearest.item(first)) if matters[first] else None
        return cls(given, top, bottom, merged)

    def __len__(self) -> int:
        return len(self.given)

    def applied(self, floats: Floats, copy: bool = True) -> Floats:
        """The floats nearest to the numbers meant. Float error bounds count on that."""
        if not (self and np.count_nonzero(self.given != self._nearest)):
            return floats
        floats = np.array(floats, float, copy=copy or not floats.flags.writeable or None, order="C")
        replace, recent = fastest(_replace, floats.size), np.zeros((2, _RECENT))
        for block in blocks(floats.reshape(-1)):
            replace(block, block.view(np.uint64), self.given, self._nearest, recent)
        return floats

    @cached_property
    def fractions(self) -> dict[float, Rational]:
        """The numbers meant that are not the shortest decimals of their floats, by those floats."""
        k = np.flatnonzero(~np.isin(self.bottom, _TENS))
        exact = map(self._meant, k.tolist())
        return dict(zip(self._nearest[k].tolist(), exact, strict=True))

    def exact(self, nearest: float) -> Rational:
        """The number that an entry of `applied` stands for."""
        return self.fractions.get(nearest) or rational(nearest)

    def roundings(self, floats: Floats) -> Floats:
        """How far arithmetic may have left each entry of `applied` from what it was to be.

        That is 0 unless the float is long. A difference keeps the roundings of its terms, and its
        last binary digit shows their size.
        """
        values, repeat = np.unique(floats, return_inverse=True)
        is_long = (_meanings(values, 0, False)[0] != 0) & ~np.isin(values, [*self.fractions])
        mantissa, exponent = np.frexp(values)
        digits = (mantissa * 2.0**53).astype(np.int64)
        last_digit = np.ldexp(digits & -digits, exponent - 53)
        most = _MOST_STEPS * ROUNDOFF * abs(values).max(initial=1)
        return np.asarray(is_long * np.minimum(16 * last_digit, most))[repeat]

    def marked(self, value: Any) -> Any:
        """`value`, or a `Rounded` float that equals it if it is one of `given`."""
        k = self._places.get(value) if isinstance(value, float) else None
        return value if k is None else Rounded.of(value, self._meant(k))

    def text(self, what: str) -> str:
        """The reading in one sentence, for a result that depends on it."""
        others = len(self) - 1
        rest = f", and {others:,} more likewise" if others else ""
        return (
            f"In {what}, read the float {self.given.item(0)!r} as "
            f"{format_exact(self._meant(0))}{rest}."
        )

    def note(self, what: str) -> list[str]:
        """A sentence if a float became 0 or two became one, which can change any result."""
        if self.merged is None:
            return []
        given, nearest = self.merged
        number = self._meant(int(self.given.searchsorted(given)))
        effect = ", so that it equals another entry" if nearest else ""
        return [
            f"In {what}, took {given!r} for {format_exact(number)} with a rounding "
            f"error{effect}. To keep such a number, give it as a string or a Fraction."
        ]

    def _meant(self, k: int) -> Rational:
        return mpq(int(self.top[k]), int(self.bottom[k]))

    @cached_property
    def _nearest(self) -> Floats:
        return self.top / self.bottom

    @cached_property
    def _places(self) -> dict[float, int]:
        return {value: k for k, value in enumerate(self.given.tolist())}


#: For floats that were made from text: each means its shortest decimal form.
AS_WRITTEN = Reading(*np.empty((3, 0)))


def meant(value: object, what: str = "the value") -> Rational:
    """The exact number that a user means by one `value`.

    >>> meant(1 - 0.7), meant(1 / 3), meant("0.30000000000000004")
    (mpq(3,10), mpq(1,3), mpq(7500000000000001,25000000000000000))
    """
    return rational(reading_of(value).marked(value), what)


def reading_of(value: object) -> Reading:
    """The reading of one `value`, which is empty unless that is a computed float."""
    is_plain_float = isinstance(value, float) and not isinstance(value, Rounded)
    is_computed = is_plain_float and float(f"{value:.12g}") != value
    return Reading.of(np.array([value])) if is_computed else AS_WRITTEN


def blocks(flat: Floats) -> list[Floats]:
    """Views short enough to stay in the cache, along with the arrays computed from them."""
    return [flat[first : first + 2**16] for first in range(0, len(flat), 2**16)]


def _distinct(flat: Floats) -> Floats:
    """The different finite entries, ascending."""
    ordered = np.sort(flat)
    is_new = np.isfinite(ordered)
    is_new[1:] &= ordered[1:] != ordered[:-1]
    return ordered[is_new]


def _sample(flat: Floats) -> Floats:
    """The same entries every time: some of those that are not 0, or all if these are not many."""
    sample: Floats = flat[(_PLACES * len(flat)).astype(int)]
    if np.count_nonzero(sample) > _SAMPLE / 2:
        return sample
    flat = flat[flat != 0]
    return np.asarray(flat[(_PLACES * len(flat)).astype(int)] if len(flat) > _LONG else flat)


def _meanings(values: Floats, steps: int, is_law: bool) -> tuple[Floats, Floats]:
    """The numerators and denominators that the ascending `values` mean.

    The denominator is 0 for a float that means its shortest decimal form. The numerator is then 0
    if the float is short, and NaN if it is long but near nothing simple.
    """
    found = np.zeros((4, len(values)))
    top, bottom = found[0], found[1]
    largest = max(-values.item(0), values.item(-1)) if len(values) else 0.0
    if not fastest(_find_simple, 16 * len(values))(values, largest, steps, found):
        return top, bottom
    if steps or (is_law and values[0] < 0):
        for residues in found[2:]:
            # The tail of a binomial law has entries of few binary digits too, but no gap above.
            above = abs(values)[abs(values) > residues.max()]
            if len(above) and above.min() > residues.max() / _CHANCE:
                is_zero = (residues > 0) & np.isnan(top) & ((values < 0) | bool(steps))
                top[is_zero], bottom[is_zero] = 0, 1
    if not steps:  # Only the roundings of its own size can make an entry tie with another.
        k = bottom.nonzero()[0]
        given, nearest = values[k], top[k] / bottom[k]
        is_far = abs(nearest - given) > 8 * ROUNDOFF * np.maximum(abs(given), 1)
        if np.count_nonzero(is_far):
            k = k[is_far & _would_merge(values, k, nearest)]
            top[k], bottom[k] = np.nan, 0
    return top, bottom


def _would_merge(values: Floats, k: NDArray[Any], nearest: Floats) -> NDArray[np.bool_]:
    """Whether moving each of `values[k]` to `nearest` makes it equal to another of the values."""
    moved = values.copy()
    moved[k] = nearest
    moved.sort()
    count = moved.searchsorted(nearest, "right") - moved.searchsorted(nearest)
    merges: NDArray[np.bool_] = (count > 1) & (nearest != values[k])
    return merges


@compilable
def _replace(floats: Floats, bits: NDArray[Any], old: Floats, new: Floats, recent: Floats) -> None:
    """Put `new[k]` for each `old[k]`. Most floats repeat a `recent` one, which saves the search."""
    for i in range(len(floats)):
        x, slot = floats[i], bits[i] % _RECENT
        if recent[0, slot] != x:
            low, high = 0, len(old) - 1
            while low < high:
                middle = (low + high) // 2
                low, high = (middle + 1, high) if old[middle] < x else (low, middle)
            recent[0, slot], recent[1, slot] = x, new[low] if old[low] == x else x
        floats[i] = recent[1, slot]


@compilable
def _find_simple(values: Floats, largest: float, steps: int, found: Floats) -> bool:
    """Try three tolerances on each value, from strict to generous. Return whether any may fit.

    The first two rows of `found` get the result of `_meanings`. The others get, for the two wider
    tolerances, the size of each value that may be what cancellation leaves of 0.
    """
    terms = max(min(max(largest, 1.0), 1000.0), 256 * largest if steps else 0.0)
    summed, may_fit = 2 * ROUNDOFF * min(steps, _MOST_STEPS) * largest, False
    for i in range(len(values)):
        x = float(values[i])
        size = abs(x)
        if size >= 2.0**52 or x == round(x):
            continue
        top, bottom = _decimal(x, size * 1e-12)
        if top / bottom == x:  # A float of up to twelve digits was typed, and means what it says.
            continue
        # A difference keeps the roundings of its terms, and its last binary digit shows their size.
        own, last_digit = 8 * ROUNDOFF * size, _last_digit(x)
        cancelled = min(max(4 * last_digit, 2 * ROUNDOFF), 8 * ROUNDOFF * terms)
        found[0, i] = math.nan
        for attempt in range(3):
            wider = own if attempt == 0 else cancelled if attempt == 1 else summed
            allowed = min(wider, _CHANCE)  # The cents of a large amount are no rounding.
            if not allowed or (attempt and wider <= own):
                continue
            if ROUNDOFF / 32 * min(largest, 1.0) < size <= min(allowed, 2**16 * last_digit):
                found[1 + attempt, i], may_fit = size, True
            if not found[1, i]:
                top, bottom = _decimal(x, allowed / _CHANCE)
                if not (top and abs(top / bottom - x) <= allowed):
                    top, bottom = _fraction(x, allowed / _CHANCE)
                if top and abs(top / bottom - x) <= allowed:
                    found[0, i], found[1, i], may_fit = top, bottom, True
    return may_fit


@compilable
def _decimal(x: float, spacing: float) -> tuple[float, float]:
    """The nearest multiple of the first power of ten from `spacing` up, as a quotient."""
    power = max(math.ceil(math.log10(max(spacing, 1e-22))), -22)
    unit, bottom = _TENS[max(power, 0)], _TENS[max(-power, 0)]
    return round(x * bottom / unit) * unit, bottom


@compilable
def _fraction(x: float, spacing: float) -> tuple[float, float]:
    """The last convergent p/q of the continued fraction with 1/q² ≥ `spacing`, which is ≤ 1."""
    most, before, q, rest = 1 / math.sqrt(spacing), 0.0, 1.0, x - round(x)
    while abs(rest) * (most + 2) > 1:  # Otherwise the next term alone is too large.
        term = float(round(1 / rest))
        if abs(term * q + before) > most:
            break
        before, q, rest = q, term * q + before, 1 / rest - term
    return float(round(x * abs(q))), abs(q)


@compilable
def _last_digit(x: float) -> float:
    """The largest power of two of which x is a multiple."""
    mantissa, exponent = math.frexp(x)
    digits = int(mantissa * 2.0**53)
    return math.ldexp(float(digits & -digits), exponent - 53)
