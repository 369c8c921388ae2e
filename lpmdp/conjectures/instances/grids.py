"""Every instance of a small rational grid, numbered, and made on demand."""

import math
from collections.abc import Sequence
from fractions import Fraction
from itertools import combinations_with_replacement, product
from typing import Any

import numpy as np

from lpmdp import limits
from lpmdp.arithmetic.rationals import spell
from lpmdp.conjectures.instances.drafts import Drafts, fraction_within
from lpmdp.conjectures.instances.families import Family, Shape
from lpmdp.errors import InputError

GRID_POINTS = 100_000_000
_REMEDY = "Use fewer states or actions, a smaller denominator, or narrower ranges."


class Grid(Sequence[Drafts]):
    """States at 0, 1, 2, ..., and all else in steps that the denominator n sets."""

    def __init__(self, family: Family, denominator: int) -> None:
        space, n = family.space, denominator
        if space.near or space.dimension != (1, 1):
            raise InputError("a grid has its states on a line. Leave out --near and --dimension.")
        self._family, self._denominator = family, n
        low, high = space.rewards
        self._rewards = sorted({low + (high - low) * Fraction(k, n) for k in range(n + 1)})
        self._discounts, self._radii = _multiples(space.discount, n), _multiples(space.radius, n)
        # A point travels as floats. The proof is for the stated grid only if each comes back whole.
        axes = {"discount": self._discounts, "radius": self._radii, "rewards": self._rewards}
        for name, ends in space.ranges.items():
            if any(fraction_within(ends, float(value)) != value for value in axes[name]):
                raise InputError(f"the grid's numbers are too fine. Give --{name} rounder ends.")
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
                return self._draft(shape, *picks)
            index -= size
        raise IndexError(index)

    def __str__(self) -> str:
        def listed(values: list[Fraction]) -> str:
            texts = [spell(value) for value in values]
            return (
                "{" + ", ".join(texts if len(texts) < 7 else [*texts[:2], "...", texts[-1]]) + "}"
            )

        return (
            f"states at 0, 1, ..., probabilities in steps of 1/{self._denominator}, rewards in "
            f"{listed(self._rewards)}, discount in {listed(self._discounts)}, radius in "
            f"{listed(self._radii)}"
            + (", and the iterates that `verify` follows" if self._family.has_start else "")
        )

    def _shapes(self) -> list[Shape]:
        """A shape off the centre includes its twin at the centre, which is therefore left out."""
        shapes = self._family.shapes
        return [
            s for s in shapes if s.is_off_centre or s._replace(is_off_centre=True) not in shapes
        ]

    def _axes(self, shape: Shape) -> list[Sequence[Any]]:
        size, rows, n = shape.states, shape.states * shape.actions, self._denominator
        count = min(math.comb(n + size - 1, n) ** rows, 10**30)
        limits.require(count, GRID_POINTS, "kernels in the grid", _REMEDY)
        cuts = combinations_with_replacement(range(n + 1), size - 1)
        laws = [np.diff([0, *cut, n]) / n for cut in cuts]
        masks = [mask for mask in product((True, False), repeat=shape.actions) if any(mask)]
        masks = masks if "allowed" in self._family.layout(shape) else masks[:1]
        kernels = [laws] * rows * (1 + shape.is_off_centre)
        return [
            self._discounts,
            self._radii,
            *[masks] * size,
            *[self._rewards] * rows * size,
            *kernels,
        ]

    def _draft(self, shape: Shape, discount: Fraction, radius: Fraction, *picks: Any) -> Drafts:
        size, rows = shape.states, shape.states * shape.actions
        allowed, rewards = picks[:size], picks[size : size + rows * size]
        laws = np.array(picks[size + rows * size :])[None]
        return Drafts(
            np.arange(size, dtype=float).reshape(1, size, 1),
            laws[:, :rows],
            laws[:, -rows:],
            np.array(rewards, float).reshape(1, rows, size),
            np.array(allowed).reshape(1, rows),
            np.array([discount], float),
            np.array([radius], float),
            np.zeros((1, size)),
            shape.order,
        )


def _multiples(ends: tuple[Fraction, Fraction], n: int) -> list[Fraction]:
    """The multiples of 1/n in a range; or its ends, if it holds none."""
    low, high = ends
    steps = range(math.ceil(low * n), math.floor(high * n) + 1)
    return [Fraction(k, n) for k in steps] or sorted({low, high})
