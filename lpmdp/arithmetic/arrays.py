"""Arrays of numbers that serve both arithmetics: floats for speed, rationals on request."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lpmdp.arithmetic.rationals import Rational, fraction, mpq, rational
from lpmdp.arithmetic.reading import AS_WRITTEN, Reading, blocks
from lpmdp.errors import InputError
from lpmdp.threads import on_all_cores

Array: TypeAlias = NDArray[Any]
#: An array of up to so many floats stays in the cache from one pass to the next.
_CACHED = 2**18


def frozen(array: Array) -> Array:
    """A read-only, contiguous view of `array`."""
    view = np.ascontiguousarray(array).view()
    view.setflags(write=False)
    return view


def unsigned(indices: Array) -> Array:
    """Indices for a compiled loop, which runs twice as fast if it knows that none is negative."""
    return frozen(indices.view(np.uint32) if indices.itemsize == 4 else indices.astype(np.uint32))


def elementwise(function: Callable[[Any], Any], array: Array) -> Array:
    """An object array of `function` applied to each entry."""
    results = map(function, array.ravel().tolist())
    return np.fromiter(results, dtype=object, count=array.size).reshape(array.shape)


def zeros(shape: int | tuple[int, ...], exact: bool) -> Array:
    """Zeros that keep their arithmetic: dividing an exact one never gives a float."""
    return np.full(shape, mpq(0), dtype=object) if exact else np.zeros(shape)


def to_public(array: Array) -> Array:
    """`array` as users receive it: read-only, and with Fractions if it is exact."""
    return frozen(elementwise(_public, array) if array.dtype == object else array)


def _public(value: Any) -> Any:
    """No Fraction is infinite, so ±∞ stays a float."""
    return value if type(value) is float and math.isinf(value) else fraction(value)


def extremes(array: Array) -> tuple[Any, Any]:
    """The least and the greatest entry. On short arrays this is far quicker than min and max."""
    if array.size > (20_000 if array.flags.writeable else 5000):  # argmin copies a frozen one.
        return array.min(), array.max()
    return array.item(array.argmin()), array.item(array.argmax())


def difference(first: Array, second: Array) -> Array:
    """First − second, where two equal infinities differ by 0."""
    is_same = (first == second) & (np.abs(first) == np.inf)
    return np.asarray(np.where(is_same, 0, first) - np.where(is_same, 0, second))


def magnitude(array: Array) -> Any:
    """The largest absolute value, without a temporary array."""
    least, greatest = extremes(array)
    return max(greatest, -least)


def first_true(mask: Array) -> int | None:
    """The flat position of the first true entry, or None."""
    return int(mask.argmax()) if np.count_nonzero(mask) else None


def offsets(lengths: Array) -> Array:
    """Where each run starts when runs of these `lengths` are laid end to end, and the total."""
    start = np.zeros(len(lengths) + 1, dtype=np.int64)
    lengths.cumsum(out=start[1:])
    return start


def runs(first: Array, lengths: Array) -> Array:
    """The concatenation of `range(first[i], first[i] + lengths[i])`."""
    start = offsets(lengths)
    indices: Array = np.repeat(first - start[:-1], lengths) + np.arange(start[-1])
    return indices


class KeepsFrozen:
    """Read-only arrays stay so through pickling. Numba compiles a loop anew for writeable ones."""

    def __getstate__(self) -> tuple[dict[str, Any], list[Array]]:
        arrays = [x for x in vars(self).values() if isinstance(x, np.ndarray)]
        return vars(self), [array for array in arrays if not array.flags.writeable]

    def __setstate__(self, state: tuple[dict[str, Any], list[Array]]) -> None:
        vars(self).update(state[0])
        for array in state[1]:
            array.setflags(write=False)


@dataclass(frozen=True, eq=False)
class Numbers(KeepsFrozen):
    """Floats, and the exact inputs that they round where the inputs were not floats."""

    floats: Array
    given: Array | None = None
    #: What the floats among the inputs were taken to mean.
    reading: Reading = AS_WRITTEN

    @classmethod
    def read(
        cls,
        values: Any,
        what: str,
        *,
        copy: bool = True,
        reading: Reading | None = None,
        steps: int = 0,
        is_law: bool = False,
    ) -> "Numbers":
        """Take an array or nested lists of floats, integers, Fractions or fraction strings.

        Floats mean what `Reading.of` finds with `steps` and `is_law`, unless a `reading` is given.
        Without `copy`, the array is kept, and may be overwritten.
        """
        if isinstance(values, Numbers):
            return values
        try:
            array = np.asarray(values)
        except ValueError:
            raise InputError(f"the rows of {what} differ in length. Make them equal.") from None
        kind = array.dtype.kind
        if kind == "f" and array.itemsize < 8:
            array = array.astype(str).astype(float)  # Keeps the shortest decimal form.
        # Floats cannot hold large whole numbers, and NumPy rounds those that share a list with one.
        may_round = kind in "iu" or (kind == "f" and array is not values)
        if may_round and array.size and 2**53 <= magnitude(array) < np.inf:
            array = np.array(values, dtype=object)
        elif kind in "fbiu":
            floats = array.astype(float, copy=False)
            if reading is None:
                reading = Reading.of(floats, steps, is_law) if kind == "f" else AS_WRITTEN
            floats = reading.applied(floats, copy and floats is array)
            if copy and floats is array and array.size > _CACHED:
                return cls._copied(array, reading)
            floats = floats.copy() if copy and floats is array else floats
            return cls(frozen(floats).reshape(array.shape), None, reading)

        # Large exact arrays mostly repeat a few objects, so each is converted once.
        entries = array.ravel().tolist()
        _, first, repeat = np.unique(
            np.fromiter(map(id, entries), np.uint64), return_index=True, return_inverse=True
        )
        entries = [entries[i] for i in first]
        if reading is None:
            plain = [x for x in entries if isinstance(x, float | int) and abs(x) < 1e300]
            reading = replace(Reading.of(np.array(plain, float), steps, is_law), plain=tuple(plain))
        marked = map(reading.marked, entries) if reading else entries
        exact = np.array([rational(entry, f"an entry of {what}") for entry in marked], object)
        if any(abs(entry) > 1e300 for entry in exact):
            raise InputError(f"an entry of {what} is too large for floats. Rescale the model.")
        floats, given = exact.astype(float)[repeat], exact[repeat]
        return cls(frozen(floats).reshape(array.shape), frozen(given).reshape(array.shape), reading)

    @classmethod
    def _copied(cls, floats: Array, reading: Reading) -> "Numbers":
        """A copy of a long array, whose `extremes` are found while each block is in the cache."""
        copy, ends = np.empty(floats.shape), list[float]()
        pairs = list(zip(blocks(floats.ravel()), blocks(copy.ravel()), strict=True))

        def fill(first: int, last: int) -> None:
            for source, target in pairs[first:last]:
                target[:] = source
                ends.extend(extremes(target))

        on_all_cores(fill, len(pairs), floats.size // 2)
        numbers = cls(frozen(copy), None, reading)
        vars(numbers)["extremes"] = extremes(np.array(ends))
        return numbers

    @cached_property
    def extremes(self) -> tuple[float, float]:
        """The least and the greatest float. Both are NaN if any is."""
        return extremes(self.floats)

    @cached_property
    def exact(self) -> Array:
        """The rationals."""
        if self.given is not None:
            return self.given
        distinct, repeat = np.unique(self.floats, return_inverse=True)
        return frozen(elementwise(self.reading.exact, distinct)[repeat.ravel()]).reshape(self.shape)

    def roundings(self) -> "Numbers":
        """See `Reading.roundings`. Strings and fractions have none."""
        is_float = self.given is None or np.isin(self.floats, self.reading.plain)
        return Numbers(frozen(self.reading.roundings(self.floats) * is_float))

    def exact_entries(self, index: Any) -> list[Rational]:
        """`exact[index]` as a list, without converting the others."""
        entries = self.as_given[index].tolist()
        return list(map(self.reading.exact, entries) if self.given is None else entries)

    @property
    def are_decimals(self) -> bool:
        """Whether each number is the shortest decimal form of its float."""
        return self.given is None and not self.reading.fractions

    def spelt_out(self) -> "Numbers":
        """The same numbers, such that `rational` and `number_cell` can take `as_given` as it is."""
        return self if self.are_decimals else Numbers(self.floats, self.exact, self.reading)

    def as_argument(self) -> Array:
        """An array that `read` takes for exactly these numbers."""
        return self.floats if self.are_decimals and not Reading.of(self.floats) else self.exact

    @property
    def as_given(self) -> Array:
        """The cheapest array whose entries are equal exactly when the exact numbers are."""
        return self.floats if self.given is None else self.given

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of both arrays."""
        return self.floats.shape

    def of(self, exact: bool) -> Array:
        """The numbers in the chosen arithmetic."""
        return self.exact if exact else self.floats

    def rearranged(self, move: Callable[[Array], Array]) -> "Numbers":
        """Apply an indexing or reshaping function to both arrays."""
        given = None if self.given is None else frozen(move(self.given))
        return Numbers(frozen(move(self.floats)), given, self.reading)

    def reshaped(self, *shape: int) -> "Numbers":
        """The same entries in another shape."""
        numbers = self.rearranged(lambda array: array.reshape(shape))
        if "extremes" in vars(self):
            vars(numbers)["extremes"] = self.extremes
        return numbers

    def __getitem__(self, index: Any) -> "Numbers":
        return self.rearranged(lambda array: array[index])

    def gathered(self, index: Array, fill: int) -> "Numbers":
        """`self[index]`, with the number `fill` wherever `index` is negative."""

        def gather(array: Array) -> Array:
            if not len(array):
                array = np.zeros((1, *array.shape[1:]), array.dtype)
            result: Array = array[index]
            result[index < 0] = mpq(fill) if array.dtype == object else fill
            return result

        return self.rearranged(gather)
