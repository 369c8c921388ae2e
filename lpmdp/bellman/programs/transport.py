"""The Wasserstein-ball linear program, modelled in cvxpy.

With the nominal law p, outcomes f, costs c = d^q and budget B = ε^q:

    primal    minimise  Σ_ij π_ij f_j   over π ≥ 0,  Σ_j π_ij = p_i,  Σ_ij π_ij c_ij ≤ B
    dual      maximise  Σ_i p_i min_j (f_j + λ c_ij) − λB   over λ ≥ 0

`textbook` is the primal as written. Solvers mishandle it when the numbers differ much in size, so
lpmdp solves `scaled`, the same program in other variables.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from scipy.sparse import csr_array

from lpmdp.arithmetic.arrays import Array

_SHORTLIST = 10


class Moves(NamedTuple):
    """The moves that lower f and that the budget can pay for, at least in part."""

    source: Array
    target: Array
    #: The most mass that each can carry: min(p_i, B / c_ij).
    capacity: Array
    #: What nature gains from each at full capacity.
    gain: Array


@dataclass(frozen=True, eq=False)
class Program:
    """One step's data. `cost` has a row for each source and a column for each destination."""

    p: Array
    f: Array
    cost: Array
    budget: float
    #: A guess at λ. With it, `scaled` keeps only the moves that are best at about that price.
    #: The dual still looks at all moves, so a wrong guess leaves the bracket loose.
    hint: float | None = None

    def textbook(self, sense: str = "max") -> cp.Problem:
        """The primal as written. If the agent minimises, f holds costs and nature maximises."""
        plan = cp.Variable(self.cost.shape, nonneg=True, name="plan")
        expectation = cp.sum(plan @ self.f)
        return cp.Problem(
            cp.Minimize(expectation) if sense == "max" else cp.Maximize(expectation),
            [cp.sum(plan, axis=1) == self.p, cp.sum(cp.multiply(self.cost, plan)) <= self.budget],
        )

    def scaled(self) -> cp.Problem:
        """The primal with π_ij = capacity_ij · share_ij, so that every coefficient is in [0, 1].

        Mass that takes no move stays at `home`, which turns Σ_j π_ij = p_i into an inequality.
        """
        source, target, capacity, gain = self.moves
        share = cp.Variable(len(source), nonneg=True, name="share")
        mass_used = csr_array(
            (capacity / self.p[source], (source, np.arange(len(source)))),
            shape=(len(self.p), len(source)),
        )
        budget_used = capacity * self.cost[source, target] / self.budget
        return cp.Problem(
            cp.Maximize(gain / gain.max() @ share),
            [mass_used @ share <= 1, budget_used @ share <= 1],
        )

    @cached_property
    def home(self) -> Array:
        """For each source, the lowest destination that costs nothing: itself, or a twin."""
        home: Array = np.where(self.cost == 0, self.f, np.inf).argmin(axis=1)
        return home

    @cached_property
    def moves(self) -> Moves:
        """The variables of `scaled`."""
        drop = self.f[self.home, None] - self.f
        useful = drop > 0
        if self.hint is not None and len(self.f) > _SHORTLIST:
            useful &= self._shortlist(self.hint)
        source, target = np.nonzero(useful)
        capacity = np.minimum(self.p[source], self.budget / self.cost[source, target])
        moves = source, target, capacity, capacity * drop[source, target]
        return Moves(*(part[moves[-1] > 0] for part in moves))

    def _shortlist(self, price: float) -> Array:
        """For each source, the best destinations at `price` and just on either side of it."""
        keep, sources = np.zeros(self.cost.shape, bool), np.arange(len(self.p))[:, None]
        best = np.argpartition(self.f + price * self.cost, _SHORTLIST, axis=1)[:, :_SHORTLIST]
        keep[sources, best] = True
        for nearby in (price * (1 - 1e-9), price * (1 + 1e-9)):
            keep[sources, (self.f + nearby * self.cost).argmin(axis=1, keepdims=True)] = True
        return keep

    def dual(self, price: float) -> float:
        """The dual objective at λ = `price`: a lower bound on the minimum for any λ ≥ 0."""
        return float(self.p @ (self.f + price * self.cost).min(axis=1) - price * self.budget)
