"""Candidates with smaller fractions, fewer states or fewer actions than a given one.

These are only proposals. The search screens them, and judges the promising ones exactly.
"""

from collections.abc import Iterator
from itertools import permutations

import numpy as np

from lpmdp.arithmetic.arrays import Array
from lpmdp.conjectures.instances.space import SearchSpace
from lpmdp.conjectures.screen.batch import PARTS, InstanceBatch, fraction_of

_DENOMINATORS = np.array([1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 50, 100, 10**3, 10**4, 10**6])
_FAVOURITES = np.array([0, 1, 2, 1 / 2, 1 / 3, 2 / 3, 1 / 4, 3 / 4, 1 / 10, 9 / 10])
_TABLES = ("centre", "true", "rewards")
_NUMBERS = ("points", "rewards", "discount", "radius", "start")


def complexity(batch: InstanceBatch) -> list[tuple[float, ...]]:
    """What shrinking lowers: the sizes, then the denominators, then the numerators.

    Near a model, the number of rows that differ from it comes before the denominators.
    """
    count, near = len(batch), batch.near
    parts = [getattr(batch, part).reshape(count, -1) for part in PARTS if part != "allowed"]
    distinct, place = np.unique(np.hstack(parts), return_inverse=True)
    ratios = np.array([fraction_of(x).as_integer_ratio() for x in distinct.tolist()], float)
    tops, bottoms = np.moveaxis(ratios[place.reshape(count, -1)], 2, 0)
    changed = np.zeros(count)
    if near:
        for part in _TABLES:
            moved = np.abs(getattr(batch, part) - getattr(near.itself, part)) > 1e-12
            changed += moved.any(axis=2).sum(axis=1)
    sizes = batch.states, batch.actions, batch.points.shape[2], float(batch.order)
    columns = ~batch.is_centred, changed, bottoms.max(1), bottoms.sum(1), np.abs(tops).sum(1)
    return [(*sizes, *row) for row in np.transpose(columns).tolist()]


def rounded(candidate: InstanceBatch, space: SearchSpace, variants: int) -> InstanceBatch:
    """`candidate` rounded to each denominator: to nearest, and in `variants` − 1 random ways."""
    steps = np.repeat(_DENOMINATORS, variants)
    batch, random = candidate.copies(len(steps)), np.random.default_rng(0)

    def offsets() -> Array:
        return np.where(
            np.arange(len(steps)) % variants, random.uniform(0.01, 0.99, len(steps)), 0.5
        )

    def snap(values: Array, offset: Array) -> Array:
        return np.asarray((np.floor(values.T * steps + offset) / steps).T)

    # Rounding the cumulative sums alike keeps a law's total at 1, and equal laws equal.
    offset = offsets()
    parts = {
        name: _masses(snap(getattr(batch, name).cumsum(axis=2), offset))
        for name in ("centre", "true")
    }
    parts |= {name: snap(getattr(batch, name), offsets()) for name in _NUMBERS}
    for name, ends in space.ranges.items():
        parts[name] = parts[name].clip(*np.array(ends, float))
    batch = batch.but(**parts)
    if not candidate.near:
        return batch
    for name in _TABLES:  # What did not move keeps the model's own numbers.
        own = getattr(candidate.near.itself, name)[0]
        same = (np.abs(getattr(candidate, name)[0] - own) < 1e-12).all(axis=1)
        getattr(batch, name)[:, same] = own[same]
    return batch


def neighbours(candidate: InstanceBatch, space: SearchSpace, most: int) -> Iterator[InstanceBatch]:
    """Batches of candidates, from the largest kind of change to the smallest."""
    if not candidate.near:
        yield from _smaller(candidate, space)
    for order in space.order:
        if order < candidate.order:
            yield candidate.but(order=order)
    changes = [
        candidate.but(centre=candidate.true),
        candidate.but(true=candidate.centre),
        candidate.but(start=0 * candidate.start),
    ]
    changes += [rounded(candidate, space, max(most // 256, 1)), *_edited(candidate, most)]
    yield _joined(
        [*changes, *_restored(candidate)] if candidate.near else [*changes, *_rescaled(candidate)]
    )


def _smaller(candidate: InstanceBatch, space: SearchSpace) -> Iterator[InstanceBatch]:
    size, count = candidate.states, candidate.actions
    rows = np.arange(size * count).reshape(size, count)

    def keeping(source: InstanceBatch, states: Array, actions: Array) -> InstanceBatch:
        kept = rows[states][:, actions].ravel()
        tables = {n: getattr(source, n)[:, kept][..., states] for n in _TABLES}
        points = source.points[:, states]
        return source.but(
            points=points - points[:, :1],
            allowed=source.allowed[:, kept],
            start=source.start[:, states],
            **tables,
        )

    def merged(removed: int, into: int) -> InstanceBatch:
        copy = candidate.copies(1)
        for laws in (copy.centre, copy.true):
            laws[..., into] += laws[..., removed]
        return keeping(copy, np.arange(size) != removed, np.arange(count))

    if size > space.states[0]:
        yield _joined([merged(*pair) for pair in permutations(range(size), 2)])
    if count > space.actions[0]:
        yield _joined(
            [keeping(candidate, np.arange(size), np.arange(count) != a) for a in range(count)]
        )
    if candidate.points.shape[2] > space.dimension[0]:
        flat = candidate.but(points=candidate.points[..., :-1])
        yield keeping(flat, np.argsort(flat.points[0, :, 0], kind="stable"), np.arange(count))


def _edited(candidate: InstanceBatch, most: int) -> Iterator[InstanceBatch]:
    """One number or one law replaced by a simple one, in at most about `most` ways."""
    random, share = np.random.default_rng(0), max(most // 4, 16)
    for name in _NUMBERS:
        old = getattr(candidate, name).reshape(-1, 1)
        if not old.any():
            continue
        near = [
            np.floor(old),
            np.ceil(old),
            np.ceil(old - 1),
            np.floor(old / 2),
            *(np.rint(old * n) / n for n in (2, 10, 100)),
        ]
        new = np.hstack([*near, np.tile([*_FAVOURITES, *candidate.radius], (len(old), 1))])
        picks = random.permutation(new.size)[:share]
        batch = candidate.copies(len(picks))
        values = getattr(batch, name).reshape(len(picks), -1)
        values[np.arange(len(picks)), picks // new.shape[1]] = new.ravel()[picks]
        yield batch.but(**{name: values.reshape(getattr(batch, name).shape)})

    rows = candidate.centre.shape[1]
    for names in [("centre", "true")] if candidate.is_centred[0] else [("centre",), ("true",)]:
        laws = getattr(candidate, names[0])[0]
        coarse = [_masses(np.rint(laws.cumsum(axis=1) * n) / n) for n in (2, 3, 4, 10)]
        offers = np.unique(
            np.vstack([np.eye(candidate.states), candidate.true[0], *coarse]), axis=0
        )
        row, offer = np.divmod(random.permutation(rows * len(offers))[:share], len(offers))
        batch = candidate.copies(len(row))
        for name in names:
            getattr(batch, name)[np.arange(len(row)), row] = offers[offer]
        yield batch


def _rescaled(candidate: InstanceBatch) -> Iterator[InstanceBatch]:
    """Most conjectures are invariant under a shift of rewards, and a change of either unit."""
    rewards = candidate.rewards - candidate.rewards.min()
    for unit in np.unique(np.append(rewards[rewards > 0], 1))[:8]:
        yield candidate.but(rewards=rewards / unit, start=candidate.start / unit)
    for unit in np.unique(candidate.points[candidate.points > 0])[:8]:
        yield candidate.but(points=candidate.points / unit, radius=candidate.radius / unit)


def _restored(candidate: InstanceBatch) -> Iterator[InstanceBatch]:
    """Laws or rewards put back to those of the model: in all rows, in half of them, or in one."""
    assert candidate.near
    rows = np.arange(candidate.centre.shape[1])
    masks = np.vstack(
        [rows >= 0, rows < len(rows) / 2, rows >= len(rows) / 2, np.eye(len(rows), dtype=bool)]
    )
    batch, own = candidate.copies(len(masks)), candidate.near.itself
    for names in (("centre", "true"), ("rewards",)):
        yield batch.but(
            **{n: np.where(masks[..., None], getattr(own, n), getattr(batch, n)) for n in names}
        )


def _masses(cumulative: Array) -> Array:
    return np.diff(cumulative, prepend=0)


def _joined(batches: list[InstanceBatch]) -> InstanceBatch:
    return batches[0].but(**{p: np.concatenate([getattr(b, p) for b in batches]) for p in PARTS})
