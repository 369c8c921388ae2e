"""The linear program of one state whose actions share a Wasserstein budget, in cvxpy.

Action a has the data of `wasserstein_lp`, and a plan π^a with the mean Q_a = Σ_ij π^a_ij f^a_j.

    primal    minimise  u   over plans with  Q_a ≤ u for each a,  Σ_a Σ_ij π^a_ij c_ij ≤ B
    dual      maximise  Σ_a Σ_i p^a_i min_j (w_a f^a_j + λ c_ij) − λB   over policies w and λ ≥ 0

The multipliers w of the constraints Q_a ≤ u are the best policy. Against a given policy w the
primal minimises Σ_a w_a Q_a, and the dual chooses only λ. As for a single pair, the solver's answer
counts only through the bounds that the two objectives give.
"""

from typing import NamedTuple

import cvxpy as cp
import numpy as np
from scipy.sparse import csr_array

from lpmdp.ambiguity.shared import SharedBalls
from lpmdp.arithmetic.arrays import Array, magnitude, offsets
from lpmdp.arithmetic.rationals import ROUNDOFF
from lpmdp.bellman.costs import float_costs
from lpmdp.bellman.cvxpy_solvers import run_solver, solvers_to_try
from lpmdp.bellman.cvxpy_step import StateAnswer, StateByStateStep
from lpmdp.bellman.row import Row
from lpmdp.bellman.step import rounding
from lpmdp.bellman.wasserstein_lp import LOOSE, TIGHT, Moves, made_feasible, too_loose, useful_moves


def scaled(actions: list[Moves], q: Array, weight: Array | None) -> cp.Problem:
    """The primal in the variables of `wasserstein_lp.scaled`, where `q` is Q before any move.

    Its objective is in units of the largest gain. Its first constraint is the budget.
    """
    unit, columns = _largest_gain(actions), np.arange(sum(len(m.i) for m in actions))
    action = np.repeat(np.arange(len(actions)), [len(m.i) for m in actions])
    source = np.concatenate([m.i for m in actions]) * len(actions) + action
    gain = np.concatenate([m.gain / unit for m in actions])
    mass_used = np.concatenate([m.capacity / m.row.p[m.i] for m in actions])
    budget_used = np.concatenate(
        [m.capacity * m.row.cost[m.i, m.j] / m.row.budget for m in actions]
    )

    share = cp.Variable(len(columns), nonneg=True, name="share")
    plans = [budget_used @ share <= 1, csr_array((mass_used, (source, columns))) @ share <= 1]
    drop = csr_array((gain, (action, columns)), (len(actions), len(columns))) @ share
    if weight is not None:
        return cp.Problem(cp.Minimize(-weight @ drop), plans)
    level = cp.Variable(name="level")
    return cp.Problem(cp.Minimize(level), [*plans, (q - q.max()) / unit - drop <= level])


def _largest_gain(actions: list[Moves]) -> float:
    return float(max(moves.gain.max(initial=0) for moves in actions))


class Saddle(NamedTuple):
    """Feasible `plans`, with the means `q`, and a policy that is sure of `lower`."""

    plans: list[Array]
    q: Array
    upper: float
    weight: Array
    lower: float


class _State(NamedTuple):
    """The actions that matter. Each has min f = 0, and `constant` is what that took out."""

    actions: list[Moves]
    constant: Array
    #: The policy, if it is given.
    weight: Array | None

    def means(self, plans: list[Array]) -> Array:
        means = [m.row.primal(plan) for m, plan in zip(self.actions, plans, strict=True)]
        return np.asarray(self.constant + means)

    def primal(self, q: Array) -> float:
        return float(q.max() if self.weight is None else self.weight @ q)

    def dual(self, weight: Array, price: float) -> float:
        rows = [moves.row for moves in self.actions]
        parts = [
            r.p @ r.potentials(price / w) if w else 0 for r, w in zip(rows, weight, strict=True)
        ]
        noise = 4 * sum(len(row.p) for row in rows) * ROUNDOFF  # It grows with λB.
        return float(weight @ (self.constant + parts) - (1 + noise) * price * rows[0].budget)

    def without_moves(self) -> Saddle:
        """Staying at home, which is optimal if nature has no useful move."""
        plans = [moves.row.plan_to(moves.row.home) for moves in self.actions]
        q = self.means(plans)
        weight = np.eye(len(q))[q.argmax()] if self.weight is None else self.weight
        lower = self.dual(weight, 0) if _largest_gain(self.actions) else self.primal(q)
        return Saddle(plans, q, self.primal(q), weight, lower)

    def tightened(self, known: Saddle, solver: str) -> tuple[Saddle, str]:
        """Run `solver`, and keep each of its bounds that is better. Also return its status."""
        actions, home = self.actions, self.without_moves()
        problem, budget = scaled(actions, home.q, self.weight), actions[0].row.budget
        status, share = run_solver(problem, solver), problem.var_dict["share"].value
        price, weight = (problem.constraints[k].dual_value for k in (0, -1))
        if share is None or price is None or not np.isfinite([*share, *weight, price]).all():
            return known, status

        shares = np.split(share, offsets(np.array([len(moves.i) for moves in actions]))[1:-1])
        plans = list(map(made_feasible, actions, shares))
        spent = sum((plan * m.row.cost).sum() for m, plan in zip(actions, plans, strict=True))
        kept = budget / max(spent, budget)
        plans = [kept * a + (1 - kept) * b for a, b in zip(plans, home.plans, strict=True)]
        if (upper := self.primal(q := self.means(plans))) < known.upper:
            known = known._replace(plans=plans, q=q, upper=upper)

        # An interior-point solver gives every action some weight.
        weight = np.where(weight > 1e-10, weight, 0) if self.weight is None else self.weight
        price = max(float(price), 0) * _largest_gain(actions) / budget
        for nearby in _NEARBY if weight.any() else ():
            if (lower := self.dual(weight / weight.sum(), nearby * price)) > known.lower:
                known = known._replace(weight=weight / weight.sum(), lower=lower)
        return known, status


#: The multiples of the solver's λ at which the dual is tried.
_NEARBY = 1, 1 + 1e-12, 1 + 1e-9, 0


class SharedCvxpyStep(StateByStateStep):
    """Solves each state's linear program, and accepts its value only inside a tight bracket."""

    budget_shares: Array

    def __init__(self, sets: SharedBalls, solver: str | None) -> None:
        super().__init__(sets, solver)
        self._balls, (self._costs, _) = sets.balls, float_costs(sets.balls)
        self.budget_shares = np.zeros(len(self.q))

    def solve_state(self, v: Array, rows: range, weight: Array | None) -> StateAnswer:
        """See `StateByStateStep.solve_state`."""
        given = [Row.of(self._balls, row, v, self._costs) for row in rows]
        shifted, constants = zip(*(row.shifted() for row in given), strict=True)
        actions, constant = list(map(useful_moves, shifted)), np.array(constants)
        plans = [row.plan_to(row.home) for row in shifted]
        q = np.array([row.primal(plan) for row, plan in zip(given, plans, strict=True)])
        sizes = np.array([magnitude(row.reward) + magnitude(row.future) for row in given])
        terms = np.array([2 * len(row.p) + len(row.f) for row in given])
        # An action that starts below what another is sure of would only spoil the scaling. Each
        # has its own doubt, since one with a penalty is known less well.
        doubt = 2 * sizes * (rounding(terms.max(), 1) + self._costs.rounding)
        sure = (np.maximum(constant, q - [moves.gain.sum() for moves in actions]) - doubt).max()
        kept = np.flatnonzero(q + doubt >= sure if weight is None else weight).tolist()
        state = _State(
            [actions[a] for a in kept],
            constant[kept] - sure,
            None if weight is None else weight[kept],
        )
        spread = max(shifted[a].f.max() for a in kept)
        noise = rounding(len(kept) + 2, sizes[kept].max() + abs(sure))
        found = self._bracketed(state, spread, noise, rows[0])

        q[kept], played, laws = sure + found.q, np.zeros(len(q)), []
        played[kept] = found.weight
        for a, plan in zip(kept, found.plans, strict=True):
            plans[a] = plan
        for number, row, plan in zip(rows, given, plans, strict=True):
            self.budget_shares[number] = (plan * row.cost).sum() / (row.budget or 1)
            i, j = np.nonzero(plan)
            laws.append((row.outcomes[j], plan[i, j]))
        error = abs(found.upper - found.lower) + noise + rounding(terms[kept].sum(), spread)
        return StateAnswer(
            sure + found.upper, error + self._costs.rounding * spread, q, played, laws
        )

    def _bracketed(self, state: _State, spread: float, noise: float, row: int) -> Saddle:
        found, tried = state.without_moves(), {}
        # HiGHS gives a vertex, so goes first.
        for solver in reversed(solvers_to_try(self._solver)):
            if found.upper - found.lower > TIGHT * spread:
                found, tried[solver] = state.tightened(found, solver)
                self._runs[solver] += 1
        self.programs += bool(tried)
        if not found.upper - found.lower <= LOOSE * spread + noise:
            raise too_loose(self.sets.place(row), (found.upper - found.lower) / spread, tried)
        return found
