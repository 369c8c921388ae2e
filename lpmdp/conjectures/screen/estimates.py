"""The quantities of a whole batch of instances, in floats, each worked out when first asked for.

Nothing here is reported. It only chooses what is worth judging exactly.
"""

import math
from collections.abc import Iterator
from functools import cache, cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from lpmdp.arithmetic.arrays import Array, Numbers, frozen
from lpmdp.bellman.cost_index import build_cost_index, new_scratch
from lpmdp.bellman.costs import NEGLIGIBLE_MASS, FloatCosts
from lpmdp.bellman.loops.rows import Plans, Rows
from lpmdp.bellman.loops.search_data import CostIndex
from lpmdp.conjectures.screen import loops
from lpmdp.conjectures.screen.batch import InstanceBatch
from lpmdp.jit import fastest
from lpmdp.markov.laws import Laws
from lpmdp.model.geometry import Matrix
from lpmdp.theory.formulas import gain_bound, lemma_4_2_bounds, theorem_bound

#: A difference below this share of the numbers behind it is taken to be 0.
ROUNDING = 1e-11
#: The gain is extrapolated from the discounts 1 − δ and 1 − 2δ, for this δ.
_VANISHING = 2.0**-16


class Solved(NamedTuple):
    """The optimal values when nature has `radius` around `laws`."""

    laws: Array
    radius: Array
    #: Of shape (N, S).
    value: Array
    #: For each stage, the value after it. Without a horizon, one stage stands for all.
    continuations: list[Array]
    #: Nature's last laws.
    worst: Array


class BatchQuantities:
    """The arrays from which `quantities.NAMES` and the built-in claims take their estimates."""

    #: False for an instance that `at` could not give the parameters asked for.
    is_defined: Any = True

    def __init__(self, batch: InstanceBatch) -> None:
        self.batch, self.discount, self.radius = batch, batch.discount, batch.radius
        self._shape = len(batch), batch.states, batch.actions, batch.states
        self._apart = batch.near.action_distances if batch.near else None
        self._is_order_infinite = batch.order == math.inf
        #: The order in which L_P and δ are measured. As in `verify`, it is 1 for order ∞.
        self._power = 1.0 if self._is_order_infinite else float(batch.order)

    def at(self, **changes: Any) -> "BatchQuantities":
        """The quantities at another radius, order or discount. What stays the same is shared."""
        batch = self.batch.but(**changes)
        admitted = batch.setting.admits(batch.radius, batch.discount)
        radius, discount = (np.where(admitted, x, 0.5) for x in (batch.radius, batch.discount))
        other = BatchQuantities(batch.but(radius=radius, discount=discount))
        other.is_defined = admitted & self.is_defined
        shared = ["distances", "L_r"]
        shared += [] if "order" in changes else ["L_P", "row_distances", "_costs"]
        shared += [] if "discount" in changes or not admitted.all() else ["truth", "nominal"]
        vars(other).update((name, vars(self)[name]) for name in shared if name in vars(self))
        return other

    def constant(self, number: float) -> Array:
        """The same number for each instance."""
        return np.full(len(self.batch), float(number))

    @property
    def order(self) -> Array:
        """q, or NaN for ∞."""
        return self.constant(np.nan if self._is_order_infinite else self._power)

    @cached_property
    def distances(self) -> Array:
        """(N, S, S)."""
        batch, (count, size, *_) = self.batch, self._shape
        if batch.near or batch.setting.is_discrete:
            matrix = batch.near.distances if batch.near else 1 - np.eye(size)
            return frozen(np.broadcast_to(matrix, (count, size, size)))
        gaps = batch.points[:, :, None] - batch.points[:, None]
        return frozen(np.sqrt(np.einsum("nxyd,nxyd->nxy", gaps, gaps)))

    @cached_property
    def is_within_radius(self) -> Array:
        """(N, S, S): where a ball of order ∞ lets mass move."""
        return np.asarray(self.distances <= self.radius[:, None, None] * (1 + ROUNDING))

    @property
    def diameter(self) -> Array:
        """The largest of `distances`."""
        return largest(self.distances.reshape(len(self.batch), -1))

    @property
    def reward_span(self) -> Array:
        """The largest reward of an allowed pair, less the smallest."""
        batch = self.batch
        highest, lowest = (
            largest(np.where(batch.allowed[..., None], r, -np.inf).reshape(len(batch), -1))
            for r in (batch.rewards, -batch.rewards)
        )
        return np.asarray(highest + lowest)

    @cached_property
    def L_r(self) -> Array:
        """The smallest Lipschitz constant of the rewards, taken one argument at a time."""
        batch, (count, size, *_) = self.batch, self._shape
        rewards = np.where(batch.allowed[..., None], batch.rewards, np.nan)
        in_state = _steepest(rewards.reshape(count, 1, size, -1), self.distances)
        slope = np.maximum(in_state, _steepest(rewards[..., None], self.distances))
        if self._apart is not None:
            apart = np.broadcast_to(self._apart, (count, *self._apart.shape))
            slope = np.maximum(slope, _steepest(rewards.reshape(self._shape), apart))
        return np.asarray(slope)

    @cached_property
    def L_P(self) -> Array:
        """The smallest Lipschitz constant of the true kernel, in W_q."""
        batch = self.batch
        # On a line, the triangle inequality puts the steepest pair among neighbours.
        reach = 1 if batch.is_on_line and batch.allowed.all() else batch.states
        pairs = _row_pairs(batch.states, batch.actions, reach, self._apart is not None)
        (x, y), (a, b) = np.divmod(pairs, batch.actions)
        lengths = self.distances[:, x, y] + (0 if self._apart is None else self._apart[a, b])
        both = batch.allowed[:, pairs[0]] & batch.allowed[:, pairs[1]]
        lengths = np.where(both, lengths, np.inf)
        powers = self._transport(self._costs, batch.true, pairs, lengths**self._power)
        return largest(powers ** (1 / self._power) / lengths)

    @cached_property
    def row_distances(self) -> Array:
        """W_q between the true law and the centre in each row."""
        return np.asarray(self._deviations(self._costs) ** (1 / self._power))

    @cached_property
    def true_distance(self) -> Array:
        """δ."""
        return largest(self.row_distances)

    @cached_property
    def truth(self) -> Solved:
        """The ordinary problem under the true kernel."""
        return self._solve(self.batch.true, 0 * self.radius)

    @cached_property
    def nominal(self) -> Solved:
        """The ordinary problem under the centre."""
        return self._solve(self.batch.centre, 0 * self.radius)

    @cached_property
    def robust(self) -> Solved:
        """The robust problem. It starts from the true values, if those are known."""
        start = self.truth.continuations[0] if "truth" in vars(self) else None
        return self._solve(self.batch.centre, self.radius, start=start)

    def optimal_actions(self, solved: Solved) -> Iterator[Array]:
        """For each stage, the (N, S, A) mask of the actions that seem optimal."""
        for v in solved.continuations:
            q = self._backup(solved.laws, solved.radius, self.batch.allowed, v)
            yield self.cleaned(q - q.max(axis=2, keepdims=True)) == 0

    @cached_property
    def is_optimal(self) -> Array:
        """The first of `optimal_actions` in the robust problem."""
        return next(self.optimal_actions(self.robust))

    def loss(self, solved: Solved) -> Array:
        """The most that the policy of `solved` loses under the true kernel."""
        own = np.eye(self.batch.actions, dtype=bool)
        played = [
            own[tied.argmax(axis=2)].reshape(self.batch.allowed.shape)
            for tied in self.optimal_actions(solved)
        ]
        followed = self._solve(self.batch.true, 0 * self.radius, played)
        return largest(self.cleaned(self.truth.value - followed.value))

    @cached_property
    def gaps(self) -> Array:
        """V^true − V in each state."""
        return self.cleaned(self.truth.value - self.robust.value)

    @cached_property
    def gap(self) -> Array:
        """The largest of `gaps`."""
        return largest(self.gaps)

    @cached_property
    def K(self) -> Array:
        """The bound of Theorem 3.1 (ii), or NaN where its series diverges.

        With a horizon, it is that of Lemma 4.2, and for a gain it is the theorem's limit.
        """
        if horizon := self.batch.setting.horizon:
            sums = lemma_4_2_bounds(self.L_r, self.L_P, self.discount, self.radius)
            return np.asarray(next(islice(sums, horizon - 1, None)).bound)
        if self.batch.setting.criterion == "average":
            bound = gain_bound(self.L_r, self.L_P, self.radius)
        else:
            bound = theorem_bound(self.L_r, self.L_P, self.discount, self.radius)
        room = 1 - self.discount * self.L_P
        return np.where(room > ROUNDING, bound, np.nan)

    @cached_property
    def factor(self) -> Array:
        """1 at the centre, and 2 off it."""
        return np.where(self.true_distance > 0, 2.0, 1.0)

    @cached_property
    def bound(self) -> Array:
        """K or 2K."""
        return np.asarray(self.factor * self.K)

    @cached_property
    def instance_bound(self) -> Array:
        """See `Evidence.instance_bound`."""
        batch, rate = self.batch, np.zeros(len(self.batch))
        for v in reversed(self.truth.continuations):
            f = batch.rewards + self.discount[:, None, None] * v[:, None]
            q = np.where(batch.allowed, np.einsum("nry,nry->nr", batch.true, f), -np.inf)
            policy = q.reshape(self._shape[:3]).round(10).argmax(axis=2)
            instances, states = np.arange(len(batch))[:, None], np.arange(batch.states)
            played = f.reshape(self._shape)[instances, states, policy]
            if batch.near:
                played = played[:, ~batch.near.model.choices.is_terminal]
            rate = self.discount * rate + self.cleaned(_steepest(played[..., None], self.distances))
        rate = rate if batch.setting.horizon else rate / (1 - self.discount)
        return np.asarray(rate * (self.radius + self.true_distance))

    def slope(self, functions: Array) -> Array:
        """The smallest Lipschitz constant of one function for each instance."""
        return self.cleaned(_steepest(functions[:, None, :, None], self.distances))

    def lipschitz_rewards(self, shares: Array, offsets: Array) -> Array:
        """Rewards with L_r ≤ 1, in the shape of `shares`. See `loops.lipschitz_all`."""
        tables = np.empty(self._shape)
        loop = fastest(loops.lipschitz_all, tables.size * self.batch.states)
        loop(frozen(shares.reshape(self._shape)), self.distances, frozen(offsets), tables)
        return tables.reshape(shares.shape)

    def iterates(self, *, worst_case: bool = False) -> Iterator[Array]:
        """Tⁿ start for n = 1, 2, ..., under the true kernel or under nature's last laws."""
        batch, v = self.batch, self.batch.start
        laws = self.robust.worst if worst_case else batch.true
        earned = np.where(batch.allowed, np.einsum("nry,nry->nr", laws, batch.rewards), -np.inf)
        while True:
            q = earned + np.einsum("nry,ny->nr", laws, self.discount[:, None] * v)
            v = largest(q.reshape(-1, batch.actions)).reshape(v.shape)
            yield v

    def meets(self, hypothesis: str) -> Array:
        """Whether each instance seems to meet a hypothesis of `Evidence.hypotheses`."""
        tests = {
            "same-actions": lambda: self.batch.allowed.all(axis=1),
            "in-ball": self._is_in_ball,
            "contraction": lambda: self.discount * self.L_P < 1 - ROUNDING,
            "centred": lambda: self.true_distance == 0,
            "lipschitz-start": lambda: self.slope(self.batch.start) <= self.L_r * (1 + ROUNDING),
        }
        return np.asarray(tests[hypothesis]())  # type: ignore[no-untyped-call]

    def cleaned(self, sizes: Array) -> Array:
        """`sizes`, with 0 for those that are lost in the rounding of the values."""
        return np.where(np.abs(sizes.T) <= self._noise, 0, sizes.T).T

    @cached_property
    def _noise(self) -> Array:
        setting, each = self.batch.setting, ROUNDING * np.abs(self.batch.rewards).max()
        if setting.criterion == "discounted":
            return np.asarray(each / (1 - self.discount))
        return np.asarray(each * (setting.horizon or 1 / _VANISHING))

    def _is_in_ball(self) -> Array:
        if not self._is_order_infinite:
            return np.asarray(self.true_distance <= self.radius * (1 + ROUNDING))
        # Only moves past the radius cost anything. On a line, that cost is still convex.
        excess = np.where(self.is_within_radius, 0, self.distances - self.radius[:, None, None])
        return np.asarray(largest(self._deviations(frozen(excess))) == 0)

    @cached_property
    def _costs(self) -> Array:
        return frozen(self.distances**self._power)

    def _solve(
        self, laws: Array, radius: Array, allowed: Any = None, start: Array | None = None
    ) -> Solved:
        """Solve under the batch's criterion, with the `allowed` rows of each stage."""
        setting, zeros = self.batch.setting, np.zeros(self._shape[:2])
        allowed = allowed or [self.batch.allowed] * (setting.horizon or 1)
        if setting.horizon:
            values = [zeros]
            for rows in reversed(allowed):
                values.insert(0, self._backup(laws, radius, rows, values[0]).max(axis=2))
            return Solved(laws, radius, values[0], values[1:], laws)
        worst = np.empty(laws.shape)

        def iterated(discount: Array, start: Array) -> Array:
            arrays, v = self._arrays(laws, radius, allowed[0], discount), start.copy()
            fastest(loops.solve_all, 40 * laws.size)(arrays, _workspace(laws.shape[2]), v, worst)
            return v

        if setting.criterion == "discounted":
            value = iterated(self.discount, zeros if start is None else start)
            return Solved(laws, radius, value, [value], worst)
        # (1 − α)V is the gain, plus a term in 1 − α that the two discounts cancel.
        near = iterated(self.discount - _VANISHING, zeros)
        far = iterated(self.discount - 2 * _VANISHING, near / 2)
        return Solved(laws, radius, 2 * _VANISHING * (near - far), [near], worst)

    def _backup(self, laws: Array, radius: Array, allowed: Array, v: Array) -> Array:
        """Q against `v`, of shape (N, S, A)."""
        arrays, q = self._arrays(laws, radius, allowed, self.discount), np.empty(allowed.shape)
        loop = fastest(loops.backup_all, 10 * laws.size)
        loop(arrays, _workspace(laws.shape[2]), frozen(v), np.empty(laws.shape), q)
        return q.reshape(self._shape[:3])

    def _arrays(
        self, laws: Array, radius: Array, allowed: Array, discount: Array
    ) -> loops.BatchArrays:
        batch = self.batch
        is_live = batch.near.is_live if batch.near else np.ones(laws.shape[1])
        budget = radius * (1 + ROUNDING) if self._is_order_infinite else radius**self._power
        parts = laws, batch.rewards, allowed, discount, self._costs, budget[:, None] * is_live
        return loops.BatchArrays._make([*map(frozen, parts), self._is_order_infinite])

    def _deviations(self, costs: Array) -> Array:
        """The cheapest transport between the true law and the centre in each row."""
        batch, rows = self.batch, np.arange(self.batch.centre.shape[1])
        if np.array_equal(batch.true, batch.centre):
            return np.zeros(batch.allowed.shape)
        laws = np.concatenate([batch.true, batch.centre], axis=1)
        totals = self._transport(costs, laws, np.array([rows, rows + len(rows)]))
        return np.asarray(totals * batch.allowed)

    def _transport(self, costs: Array, laws: Array, pairs: Array, scales: Any = 0.0) -> Array:
        """The least cost for each pair of rows. With `scales`, all but the steepest may get 0."""
        _, rows, size = laws.shape
        totals = np.empty((len(laws), pairs.shape[1]))
        given, work = (costs, frozen(laws), frozen(pairs)), 5 * size * totals.size
        if self.batch.is_on_line:
            successor = np.tile(np.arange(size), rows)
            dense = Laws(np.arange(rows + 1) * size, successor, np.empty(rows * size))
            fastest(loops.transport_on_lines, work)(*given, _table(size), dense, totals)
        else:
            scratch = np.empty((size + 4, size)), np.empty((2, size), np.int64)
            scales = frozen(np.broadcast_to(scales, totals.shape))
            fastest(loops.transport_all, 10 * size * work)(*given, scales, *scratch, totals)
        # A root would blow rounding up: 1e-16 becomes 1e-8.
        totals[totals <= 1e-14 * largest(costs.reshape(len(laws), -1))[:, None]] = 0
        return totals


def largest(array: Array) -> Array:
    """The maximum of each row, or 0 if rows are empty. NumPy's own is slow on short rows."""
    if not array.shape[1]:
        return np.zeros(len(array))
    return np.asarray(np.ascontiguousarray(array.T).max(axis=0))


def _steepest(functions: Array, lengths: Array) -> Array:
    slopes = np.empty(len(functions))
    loop = fastest(loops.steepest_all, 2 * functions.size * functions.shape[2])
    loop(frozen(functions), frozen(lengths), slopes)
    return slopes


@cache
def _row_pairs(states: int, actions: int, reach: int, across_actions: bool) -> Array:
    """The pairs of rows whose states are up to `reach` places apart, the nearest first.

    They have the same action or, if `across_actions`, the same state.
    """
    pairs = np.array(np.triu_indices(states * actions, 1))
    pairs = pairs[:, np.argsort(pairs[1] - pairs[0], kind="stable")]
    (x, y), (a, b) = np.divmod(pairs, actions)
    return frozen(pairs[:, ((a == b) & (y - x <= reach)) | ((x == y) & across_actions)])


def _table(size: int) -> CostIndex:
    """A table of costs to write into. With a `disorder` of 0, its states need not be sorted."""
    return _blank_table(size)._replace(costs=np.empty((size, size)), disorder=0.0)


@cache
def _blank_table(size: int) -> CostIndex:
    return build_cost_index(FloatCosts(Matrix("", size, Numbers(np.zeros((size, size)))), 1))


def _workspace(size: int) -> loops.Workspace:
    def whole(count: int = size) -> Array:
        return np.zeros(count, np.int64)

    def real(*shape: int) -> Array:
        return np.zeros(shape)

    space, states = _table(size), np.arange(size)
    rows = Rows(
        start=np.array([0, size]), outcome=states, next_state=states, probability=real(size),
        budget=real(1), base=real(1), table=real(1, size), listed=real(0), is_own=np.ones(1, bool),
        listed_only=False, line=real(0), negligible_mass=NEGLIGIBLE_MASS,
    )  # fmt: skip
    plans = Plans(
        target=whole(), split_entry=whole(1), split_target=whole(1), split_mass=real(1),
        multiplier=real(1),
    )  # fmt: skip
    return loops.Workspace(
        rows, plans, space, new_scratch(space, size, size),
        system=real(size, size), chosen=whole(), best=real(size),
    )  # fmt: skip
