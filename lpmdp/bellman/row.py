"""Nature's problem in one row, that is, in one (state, action) pair.

She chooses a law on the row's *outcomes*, to minimise the mean of f = r + αv[next state]. An
outcome need not be its next state, and several may share one. As in every step, costs are negated,
and v must be too.
"""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lpmdp.ambiguity.sets import AmbiguitySets
from lpmdp.ambiguity.wasserstein import WassersteinBalls
from lpmdp.arithmetic.arrays import Array
from lpmdp.arithmetic.rationals import mpq, rational
from lpmdp.bellman.costs import NEGLIGIBLE_MASS, ExactCosts, FloatCosts


@dataclass(frozen=True, eq=False)
class RowOutcomes:
    """What can happen in a row, under any kind of set. Each array has an entry for each outcome."""

    #: The outcomes that nature may use, in ascending order, as the ground metric numbers them.
    outcomes: Array
    next_state: Array
    reward: Array
    #: αv[next_state].
    future: Array

    @staticmethod
    def in_row(sets: AmbiguitySets, index: int, v: Array, exact: bool = False) -> "RowOutcomes":
        """The outcomes of the row numbered `index`, where v is the value of the next state."""
        model = sets.model
        outcomes = sets.destinations(index)
        next_state = model.listing.next_states(np.array(index), outcomes)
        reward = model.sign * sets.support.rewards.at(np.array(index), outcomes, exact=exact)
        discount = rational(model.discount) if exact else float(model.discount)
        return RowOutcomes(outcomes, next_state, reward, discount * v[next_state])

    @cached_property
    def f(self) -> Array:
        """What each outcome is worth to the agent: r + αv[next state]."""
        f: Array = self.reward + self.future
        return f


class Segment(NamedTuple):
    """Mass of the i-th source that has reached the outcome at position `at` goes on to `to`."""

    i: int
    at: int
    to: int
    #: What nature gains and pays for each unit of mass.
    gain: Any
    price: Any
    #: How much goes, which is 0 once the budget is spent.
    mass: Any = 0

    @property
    def rate(self) -> Any:
        """The gain for each unit of budget."""
        return self.gain / self.price


@dataclass(frozen=True, eq=False)
class Row(RowOutcomes):
    """The data of the linear program in `wasserstein_lp`, in floats or in rationals.

    Nature may move the mass p[i] of the i-th source to the j-th outcome, at cost[i, j] for each
    unit, and may spend `budget` in all.
    """

    #: The outcomes of the nominal law, numbered like `outcomes`.
    sources: Array
    p: Array
    cost: Array
    budget: Any

    @staticmethod
    def of(
        balls: WassersteinBalls, index: int, v: Array, costs: FloatCosts | ExactCosts | None = None
    ) -> "Row":
        """The row numbered `index`, in the arithmetic and the unit of `costs`.

        Sources without mass are then left out. With no `costs` it is the row as the user wrote it:
        every listed source, and d^q and ε^q in floats.
        """
        kernel, exact = balls.model.kernel, costs is not None and costs.exact
        seen, entries = RowOutcomes.in_row(balls, index, v, exact), kernel.entries(index)
        sources, p = kernel.outcome[entries], kernel.probabilities(exact)[entries]
        if costs is not None:
            has_mass = p > (0 if exact else NEGLIGIBLE_MASS)
            sources, p = sources[has_mass], p[has_mass]
        radius = balls.radii.of(exact)[index : index + 1]
        if costs is None:
            cost = balls.geometry.distances(sources[:, None], seen.outcomes) ** float(balls.order)
            budget = radius ** float(balls.order)
        else:
            cost, budget = costs.between(sources, seen.outcomes), costs.budgets(radius)
        return Row(
            seen.outcomes, seen.next_state, seen.reward, seen.future, sources, p, cost, budget[0]
        )

    def shifted(self) -> tuple["Row", Any]:
        """The same problem with min f = 0, all counted as reward, and the constant taken out."""
        # Taking out each part's constant first keeps the digits that nature can change.
        reward, future = self.reward.min(), self.future.min()
        f = (self.reward - reward) + (self.future - future)
        return replace(self, reward=f - f.min(), future=0 * f), reward + future + f.min()

    @cached_property
    def home(self) -> Array:
        """For each source, the position of the lowest outcome that it reaches at no cost.

        That is the source itself, unless another lies at distance 0.
        """
        home: Array = np.where(self.cost == 0, self.f, np.inf).argmin(axis=1)
        return home

    def plan_to(self, positions: Array) -> Array:
        """The plan π that sends the whole of the i-th source to the outcome at `positions[i]`."""
        plan = np.zeros_like(self.cost)
        plan[np.arange(len(self.p)), positions] = self.p
        return plan

    def primal(self, plan: Array) -> Any:
        """Σ_ij π_ij f_j: an upper bound on the minimum, for any feasible plan π."""
        return plan.sum(axis=0) @ self.f

    def potentials(self, price: Any) -> Array:
        """min_j (f_j + λ c_ij): the best for each source, if the budget is charged at λ."""
        potentials: Array = (self.f + price * self.cost).min(axis=1)
        return potentials

    def dual(self, price: Any) -> Any:
        """Σ_i p_i min_j (f_j + λ c_ij) − λB: a lower bound on the minimum, for any λ ≥ 0."""
        return self.p @ self.potentials(price) - price * self.budget

    @cached_property
    def segments(self) -> list[Segment]:
        """Nature's greedy solution of an exact row: her useful moves, steepest first.

        The minimum is a convex, piecewise linear function of the budget, and these are its pieces.
        Each has the slope −`rate`, and ends at a breakpoint after p[i]·`price` more budget.
        """
        return list(self.moves())

    def moves(self) -> Iterator[Segment]:
        """The `segments`, each found only when it is asked for."""
        hulls, left = map(self._lower_hull, range(len(self.p))), self.budget
        # The merge is stable, so equally steep segments stay in the order of their sources.
        for offer in heapq.merge(*hulls, key=lambda offer: -offer.rate):
            mass = min(self.p[offer.i], left / offer.price)
            yield offer._replace(mass=mass)
            left -= mass * offer.price

    def _lower_hull(self, i: int) -> Iterator[Segment]:
        """The lower convex hull of the points (c_ij, f_j), from the source outward."""
        f, cost, at = self.f.tolist(), self.cost[i].tolist(), int(self.home[i])
        ahead = list(range(len(f)))
        while ahead := [j for j in ahead if f[j] < f[at]]:
            # The steepest, and of those the nearest.
            to = min([((f[j] - f[at]) / (cost[j] - cost[at]), cost[j], j) for j in ahead])[2]
            yield Segment(i, at, to, f[at] - f[to], cost[to] - cost[at])
            at = to

    @cached_property
    def greedy_plan(self) -> Array:
        """An optimal π: the plan after all the `segments`."""
        plan: Array = self.plan_to(self.home) + mpq(0)
        for segment in self.segments:
            plan[segment.i, segment.at] -= segment.mass
            plan[segment.i, segment.to] += segment.mass
        return plan

    @cached_property
    def greedy_price(self) -> Any:
        """An optimal λ: the rate of the first segment that nature cannot afford in full, or 0."""
        return next((each.rate for each in self.segments if each.mass < self.p[each.i]), mpq(0))
