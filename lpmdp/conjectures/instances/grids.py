"""Every instance of a small rational grid, numbered, and made on demand."""

import math
from collections.abc import Sequence
from fractions import Fraction
from itertools import combinations_with_replacement, product
from typing import Any

import numpy as np

from lpmdp import limits
from lpmdp.arithmetic.arrays import Array
from lpmdp.arithmetic.rationals import format_exact
from lpmdp.conjectures.instances.families import Family, Shape
from lpmdp.conjectures.screen.batch import InstanceBatch, fraction_within
from lpmdp.errors import InputError

GRID_POINTS = 100_000_000
_REMEDY = "Use fewer states or actions, a smaller denominator, or narrower ranges."


class Grid(Sequence[InstanceBatch]):
    """States at 0, 1, 2, ..., and all else in steps that the denominator n sets."""

    def __init__(self, family: Family, denominator: int) -> None:
        space, n = family.space, denominator
        if space.near or space.dimension != (1, 1):
            raise InputError("a grid has its states on a line. Leave out --near and --dimension.")
        self._family, self._denominator = family, n
        low, high = space.rewards
        rewards = sorted({low + (high - low) * Fraction(k, n) for k in range(n + 1)})
        # Points are held as floats, so the proof is for the stated grid only if each float gives
        # back its fraction. Multiples of 1/n always do.
        for name, ends in space.ranges.items():
            values = rewards if name == "rewards" else () if _steps(ends, n) else ends
            if any(fraction_within(ends, float(value)) != value for value in values):
                raise InputError(f"the grid's numbers are too fine. Give --{name} rounder ends.")
        self._values = {
            "rewards": np.array(rewards, float),
            "discount": _multiples(space.discount, n),
            "radius": _multiples(space.radius, n),
        }
        self._blocks = [(shape, self._axes(shape)) for shape in self._shapes()]
        self._sizes = [math.prod(map(len, axes)) for _, axes in self._blocks]
        limits.require(min(sum(self._sizes), 10**30), GRID_POINTS, "points in the grid", _REMEDY)

    def __len__(self) -> int:
        return sum(self._sizes)

    def __getitem__(self, index: Any) -> Any:
        for (shape, axes), size in zip(self._blocks, self._sizes, strict=True):
            if index < size:
                picks = []
                for axis in axes:
                    index, place = divmod(index, len(axis))
                    picks.append(axis[place])
                return self._instance(shape, *picks)
            index -= size
        raise IndexError(index)

    def __str__(self) -> str:
        def listed(name: str) -> str:
            values, ends = self._values[name], self._family.space.ranges[name]
            few = values if len(values) < 7 else values[[0, 1, -1]]
            texts = [format_exact(fraction_within(ends, value)) for value in few]
            if len(few) < len(values):
                texts.insert(2, "...")
            return f"{name} in {{{', '.join(texts)}}}"

        parts = ["states at 0, 1, ...", f"probabilities in steps of 1/{self._denominator}"]
        parts += map(listed, self._values)
        if self._family.has_start:
            parts.append("and the iterates that `verify` follows")
        return ", ".join(parts)

    def _shapes(self) -> list[Shape]:
        """A shape off the centre includes its twin at the centre, which is therefore left out."""
        shapes = self._family.shapes
        return [
            s for s in shapes if s.is_off_centre or s._replace(is_off_centre=True) not in shapes
        ]

    def _axes(self, shape: Shape) -> list[Any]:
        """The values of each coordinate of a point, in the order that `_instance` takes them."""
        size, rows, n = shape.states, shape.states * shape.actions, self._denominator
        count = min(math.comb(n + size - 1, n) ** rows, 10**30)
        limits.require(count, GRID_POINTS, "kernels in the grid", _REMEDY)
        cuts = combinations_with_replacement(range(n + 1), size - 1)
        laws = [np.diff([0, *cut, n]) / n for cut in cuts]
        masks = [mask for mask in product((True, False), repeat=shape.actions) if any(mask)]
        masks = masks if "allowed" in self._family.layout(shape) else masks[:1]
        kernels = [laws] * rows * (1 + shape.is_off_centre)
        return [
            self._values["discount"],
            self._values["radius"],
            *[masks] * size,
            *[self._values["rewards"]] * rows * size,
            *kernels,
        ]

    def _instance(self, shape: Shape, discount: float, radius: float, *picks: Any) -> InstanceBatch:
        size, rows = shape.states, shape.states * shape.actions
        allowed, rewards = picks[:size], picks[size : size + rows * size]
        laws = np.array(picks[size + rows * size :])[None]
        return InstanceBatch(
            np.arange(size, dtype=float).reshape(1, size, 1),
            laws[:, :rows],
            laws[:, -rows:],
            np.array(rewards, float).reshape(1, rows, size),
            np.array(allowed).reshape(1, rows),
            np.array([discount]),
            np.array([radius]),
            np.zeros((1, size)),
            shape.order,
            setting=self._family.space.setting,
        )


def _steps(ends: tuple[Fraction, Fraction], n: int) -> range:
    """Each k for which k/n lies in a range."""
    return range(math.ceil(ends[0] * n), math.floor(ends[1] * n) + 1)


def _multiples(ends: tuple[Fraction, Fraction], n: int) -> Array:
    """The multiples of 1/n in a range; or its ends, if it holds none."""
    steps = _steps(ends, n)
    return np.arange(steps.start, steps.stop) / n if steps else np.array(sorted({*ends}), float)
