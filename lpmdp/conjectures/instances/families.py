"""From genes to instances that meet the hypotheses by construction.

W_q^q is convex. So mixing all laws with one common law, in the share 1 − t, multiplies W_q between
any two by at most t^(1/q). That brings αL_P below 1, and the centre within the radius.
"""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from itertools import accumulate, product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from lpmdp.arithmetic.arrays import Array
from lpmdp.conjectures.instances.space import SearchSpace
from lpmdp.conjectures.instances.structure import slacks, structured
from lpmdp.conjectures.screen.batch import InstanceBatch, Neighbourhood
from lpmdp.conjectures.screen.estimates import BatchQuantities, largest
from lpmdp.errors import InputError
from lpmdp.model.mdp import MDP
from lpmdp.theory.constants.smallest import reward_table

#: Genes count in these steps, so that no quantity is so small that rounding could dominate it.
_STEPS = 5040
#: Neighbours along the first axis are this far apart, or up to the largest radius if that is more.
_CLOSEST, _FARTHEST = 0.25, 2.0
#: The laws of a kernel that is no contraction are mixed until αL_P is at most this.
_CONTRACTED = 0.95


class Shape(NamedTuple):
    """What the instances of one batch share."""

    states: int
    actions: int
    dimension: int
    is_off_centre: bool
    #: A Fraction, or `math.inf`.
    order: Any


@dataclass(frozen=True)
class Family:
    """The instances of a space that meet some `hypotheses`."""

    space: SearchSpace
    hypotheses: tuple[str, ...]
    #: Whether an instance includes a start for the lemmas.
    has_start: bool

    @cached_property
    def near(self) -> Neighbourhood | None:
        """The model to stay near, prepared."""
        return Neighbourhood(self.space.near, self.space.within) if self.space.near else None

    @cached_property
    def shapes(self) -> list[Shape]:
        """All shapes, from the fewest states. Any few in a row differ in the other respects."""
        space = self.space
        states, actions, dimensions = (
            range(low, high + 1) for low, high in (space.states, space.actions, space.dimension)
        )
        places = {"centre": [False], "off": [True], "any": [False, True]}[space.true_kernel]
        if "centred" in self.hypotheses:
            places = [place for place in places if not place]
        if not places:
            raise InputError("this claim is about a true kernel at the centre. Add --drop centred.")
        kinds = product(states, dimensions, space.order, places, actions)
        return [Shape(size, count, axes, off, q) for size, axes, q, off, count in kinds]

    def layout(self, shape: Shape) -> dict[str, tuple[int, ...]]:
        """The arrays of genes that one instance takes."""
        size, rows = shape.states, shape.states * shape.actions
        layout: dict[str, tuple[int, ...]] = {
            "discount": (),
            "radius": (),
            "spread": (),
            "shrink": (),
        }
        layout["true"] = layout["rewards"] = rows, size
        if not self.near:
            layout["points"], layout["form"] = (size - 1, shape.dimension), ()
        if shape.is_off_centre:
            layout["centre"] = rows, size
        if not (self.near or "same-actions" in self.hypotheses or shape.actions == 1):
            layout["allowed"] = size, shape.actions
        if self.has_start:
            layout["start"] = (size,)
        return layout

    def groups(self, shape: Shape) -> Array:
        """See `SearchProblem.groups`. A row of a table is one, and so is each lone number."""
        layout = self.layout(shape).values()
        lengths = [sizes[-1] if sizes else 1 for sizes in layout for _ in range(prod(sizes[:-1]))]
        return np.repeat(np.arange(len(lengths)), lengths)

    def sharpen(self, shape: Shape, cube: Array, random: np.random.Generator) -> None:
        """Give most rows of `cube` extreme kernels and rewards, which uniform draws seldom do."""
        genes, count, size = self._split(shape, cube), len(cube), shape.states
        rows, states = size * shape.actions, np.arange(size).repeat(shape.actions)

        def some(share: float) -> Array:
            return random.random(count) < share

        def by_action(low: int, high: int) -> Array:
            return np.tile(random.integers(low, high, (count, shape.actions)), size)

        for name in filter(genes.__contains__, ("true", "centre")):
            anywhere = random.integers(size, size=(count, rows))
            shifted = (states + by_action(-1, 2)).clip(0, size - 1)
            maps = [states, shifted, by_action(0, size), np.sort(anywhere), anywhere]
            target = np.choose(random.integers(len(maps), size=(count, 1)), maps)
            vertices = np.eye(size)[np.where(random.random((count, rows)) < 0.1, anywhere, target)]
            # Some keep part of their random laws, and the others become deterministic.
            kept = random.random((count, rows, 1)) < random.choice([0, 0, 0.3, 1], (count, 1, 1))
            rest = kept * genes[name] * (random.random((count, 1, size)) < 0.6)
            chosen = some(0.7)
            genes[name][chosen] = np.maximum(vertices, rest)[chosen]
        genes["spread"][some(0.6)] = 1
        for name in "radius", "discount":
            genes[name][some(0.15)] *= 0.1
        if not self.near:
            chosen = some(0.3)
            genes["rewards"][chosen] = np.rint(genes["rewards"][chosen])
            # As shares of `lipschitz_rewards`, these are planes of slope ±1 in both states.
            chosen, planes = some(0.25), by_action(0, 2)[..., None].repeat(size, axis=2)
            planes[:, shape.actions :, 0] = by_action(0, 2)[:, shape.actions :]
            genes["rewards"][chosen], genes["form"][chosen] = planes[chosen], 1

    def _split(self, shape: Shape, cube: Array) -> dict[str, Array]:
        """Views of `cube`, by the names of `layout`."""
        layout = self.layout(shape)
        ends = accumulate(map(prod, layout.values()))
        return {
            name: cube[:, end - prod(sizes) : end].reshape(len(cube), *sizes)
            for (name, sizes), end in zip(layout.items(), ends, strict=True)
        }

    def batch(self, shape: Shape, cube: Array) -> InstanceBatch:
        """The instance of each row of genes."""
        genes, space = self._split(shape, np.rint(cube * _STEPS) / _STEPS), self.space
        batch = self._nearby(self.near, genes) if self.near else self._free(shape, genes)
        batch = batch.but(
            discount=_between(space.discount, genes["discount"]),
            radius=_between(space.radius, genes["radius"]),
            order=shape.order,
            setting=space.setting,
        )
        power = 1 if shape.order == math.inf else float(shape.order)
        if "contraction" in self.hypotheses and not self.near:
            growth = batch.discount * BatchQuantities(batch).L_P
            share = np.where(
                growth < 1 - 1e-6, 1, (_CONTRACTED * genes["shrink"] / growth) ** power
            )
            batch = batch.but(true=_mixed(batch.true[:, :1], batch.true, share[:, None]))
        if not shape.is_off_centre:
            batch = batch.but(centre=batch.true)
        elif "in-ball" in self.hypotheses:
            batch = self._into_ball(batch)
        return self._started(batch, genes["start"]) if self.has_start else batch

    def contains(self, batch: InstanceBatch) -> Array:
        """Whether each instance lies in the space. Its hypotheses are another matter."""
        space, near, count = self.space, self.near, len(batch)

        def inside(ends: tuple[object, object], values: Array) -> Array:
            low, high = np.array(ends, float)
            beyond = np.maximum(low - values, values - high).reshape(count, -1)
            return np.asarray(largest(beyond) <= 1e-13 * max(-low, high, 1))

        tests = [inside(ends, getattr(batch, name)) for name, ends in space.ranges.items()]
        if space.true_kernel != "any":
            tests.append(batch.is_centred == (space.true_kernel == "centre"))
        if near:
            own, mass, room = near.itself, near.within, near.reward_room
            tests.append(inside((-mass, mass), batch.true - own.true))
            tests.append(inside((-mass, mass), batch.centre - own.centre))
            tests.append(inside((-room, room), batch.rewards - own.rewards))
            return np.asarray(np.all(tests, axis=0))
        if space.structure:
            shape = count, batch.states, batch.actions, batch.states
            rewards, *laws = (x.reshape(shape) for x in (batch.rewards, batch.true, batch.centre))
            for slack in slacks(space.structure, batch.points[..., 0], rewards, laws):
                tests.append(np.asarray((slack >= -1e-10).all(axis=(1, 2, 3))))
        if batch.points.shape[2] == 1:
            tests.append(inside((1e-6, 1e6), np.diff(batch.points[..., 0], prepend=-1)))
        else:
            tests.append(
                inside((1e-6, 1e6), BatchQuantities(batch).distances + np.eye(batch.states))
            )
        if not batch.allowed.all():
            tests.append(inside((1, 1), batch.allowed.reshape(count, batch.states, -1).max(2)))
        return np.asarray(np.all(tests, axis=0))

    def has_structure(self, model: MDP) -> bool:
        """What `contains` tests of the structure, but exactly."""
        if not self.space.structure:
            return True
        laws = (model.kernel, model.true_kernel or model.kernel)
        kernels = [np.asarray(replace(kernel, is_exact=True))[None] for kernel in laws]
        rewards = reward_table(model, np.arange(len(model.choices)), True).reshape(kernels[0].shape)
        points = np.array([list(model.states)], object)
        return all((s >= 0).all() for s in slacks(self.space.structure, points, rewards, kernels))

    def _into_ball(self, batch: InstanceBatch) -> InstanceBatch:
        """Draw each law of the centre towards the true one, until that is within the radius."""
        quantities, structure = BatchQuantities(batch), self.space.structure
        if batch.order == math.inf:
            # Each mass of the true law spreads over the states in its reach, as the centre does.
            moves = quantities.is_within_radius[:, None] * batch.centre[:, :, None]
            moves += (moves.sum(axis=3, keepdims=True) == 0) * np.eye(batch.states)
            centre = np.einsum("nrx,nrxy->nry", batch.true / moves.sum(axis=3), moves)
            return structured(batch.but(centre=centre), {"monotone-kernel"} & {*structure})
        share = np.fmin((batch.radius[:, None] / quantities.row_distances) ** float(batch.order), 1)
        if "monotone-kernel" in structure:  # Only a common share keeps the rows in order.
            share = share.min(axis=1, keepdims=True)
        return batch.but(centre=_mixed(batch.true, batch.centre, share))

    def _free(self, shape: Shape, genes: dict[str, Array]) -> InstanceBatch:
        count, rows, size = genes["true"].shape
        points = np.zeros((count, size, shape.dimension))
        points[:, 1:] = max(_FARTHEST, float(self.space.radius[1])) * genes["points"]
        points[:, 1:, 0] = np.maximum(points[:, 1:, 0], _CLOSEST).cumsum(axis=1)
        if self.space.metric == "discrete":
            points[..., 0] = np.arange(size)
        true = _laws(genes["true"])
        true = _mixed(true[:, :1], true, np.minimum(4 * genes["spread"], 1)[:, None])
        allowed = np.ones((count, rows), bool)
        if "allowed" in genes:
            wish = genes["allowed"]
            is_allowed = (wish > 0.3) | (wish == wish.max(axis=2, keepdims=True))
            allowed = is_allowed.reshape(count, rows)
        centre = _laws(genes["centre"]) if shape.is_off_centre else true
        zeros = np.zeros(count)
        batch = InstanceBatch(
            points, centre, true, genes["rewards"], allowed, discount=zeros, radius=zeros,
            start=np.zeros((count, size)), order=shape.order, setting=self.space.setting,
        )  # fmt: skip
        # Random rewards are steep in one place only, which leaves every bound in L_r slack. So in
        # half of the genes' range they are read as a point of the polytope L_r ≤ 1. That leaves
        # the differences between actions free: they are up to 1 to 30 times the states' extent.
        offsets = points[:, -1, 0] * 900 ** (1 - genes["form"])
        lipschitz = _stretched(BatchQuantities(batch).lipschitz_rewards(batch.rewards, offsets))
        heights = np.where(genes["form"][:, None, None] > 0.5, lipschitz, batch.rewards)
        batch = structured(batch.but(rewards=heights), self.space.structure)
        highest = np.maximum(largest(batch.rewards.reshape(count, -1)), 1)[:, None, None]
        return batch.but(rewards=_between(self.space.rewards, batch.rewards / highest))

    def _nearby(self, near: Neighbourhood, genes: dict[str, Array]) -> InstanceBatch:
        """Laws and rewards each go their own share of the way to the edge of the neighbourhood."""
        own = near.itself.copies(len(genes["true"]))
        moves = own.allowed * near.is_live
        share = near.within * genes["spread"][:, None] * moves
        reach = near.reward_room * genes["shrink"][:, None] * moves
        return own.but(
            true=_mixed(own.true, _laws(genes["true"]), share),
            centre=_mixed(own.centre, _laws(genes.get("centre", genes["true"])), share),
            rewards=own.rewards + reach[..., None] * (2 * genes["rewards"] - 1),
        )

    def _started(self, batch: InstanceBatch, heights: Array) -> InstanceBatch:
        """Scale the start to the slope L_r, or to well above it if that is no hypothesis."""
        quantities = BatchQuantities(batch)
        slope = quantities.L_r if "lipschitz-start" in self.hypotheses else 4 * quantities.L_r + 1
        own = quantities.slope(heights)
        start = (heights - heights[:, :1]) * np.where(own > 0, slope / own, 0)[:, None]
        return batch.but(start=start)


def _between(ends: tuple[Fraction, Fraction], genes: Array) -> Array:
    low, high = map(float, ends)
    return low + (high - low) * genes


def _stretched(tables: Array) -> Array:
    """Each table moved and scaled to run from 0 to 1. One that is flat becomes 0."""
    flat = tables.reshape(len(tables), -1)
    flat = flat + largest(-flat)[:, None]
    span = largest(flat)[:, None]
    return np.asarray(flat / np.where(span > 1e-9, span, np.inf)).reshape(tables.shape)


def _laws(weights: Array) -> Array:
    """Each row over its sum. A row of zeros becomes the uniform law."""
    ones = np.ones(weights.shape[2])
    weights = weights + (weights @ ones == 0)[..., None]
    return np.asarray(weights / (weights @ ones)[..., None])


def _mixed(anchor: Array, laws: Array, share: Array) -> Array:
    """The `share` of each row of `laws`, and the rest from `anchor`."""
    return np.asarray((1 - share[..., None]) * anchor + share[..., None] * laws)
