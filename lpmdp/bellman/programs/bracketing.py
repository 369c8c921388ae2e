"""Solving one `Program` without trusting the solver.

Whatever comes back is turned into a feasible plan, which bounds the minimum from above, and a
multiplier, which bounds it from below. The answer is accepted only if the two bounds meet.
"""

from typing import NamedTuple

import numpy as np

from lpmdp.arithmetic.arrays import Array
from lpmdp.arithmetic.rationals import ROUNDOFF
from lpmdp.bellman.programs.running import run_solver
from lpmdp.bellman.programs.transport import Program
from lpmdp.errors import SolverError

#: As shares of max f − min f: a wider bracket than TIGHT goes to the next solver, if there is
#: one, and one that stays wider than LOOSE is an error.
TIGHT, LOOSE = 1e-13, 1e-9

#: Prices at which to look for the optimal vertex, as multiples of the solver's λ, descending.
_NEARBY = (2, 1 + 1e-2, 1 + 1e-5, 1 + 1e-8, 1 - 1e-8, 1 - 1e-5, 1 - 1e-2, 0.5)


class Bracket(NamedTuple):
    """`plan` is feasible and has the mean `upper`; the multiplier `price` proves `lower`."""

    lower: float
    price: float
    upper: float
    plan: Array


def bracket(program: Program, solvers: list[str]) -> tuple[Bracket, list[str]]:
    """A tight bracket on the minimum, and the solvers that were run. Needs min f = 0."""
    spread = float(program.f.max())
    if not len(program.moves.source):
        drop = program.f[program.home, None] - program.f
        slopes = np.divide(drop, program.cost, out=np.zeros_like(drop), where=drop > 0)
        plan = _plan_to(program, program.home)
        mean = float(plan.sum(axis=0) @ program.f)
        return Bracket(mean, 0.0 if program.budget else float(slopes.max()), mean, plan), []

    plans, prices, outcomes = [_plan_to(program, program.home)], [0.0], {}
    for solver in solvers:
        problem = program.scaled()
        outcomes[solver] = run_solver(problem, solver)
        share, dual = problem.variables()[0].value, problem.constraints[1].dual_value
        if share is not None and dual is not None and np.isfinite(np.append(share, dual)).all():
            price = max(float(dual), 0.0) * program.moves.gain.max() / program.budget
            vertex, vertex_price = _vertex_near(program, price)
            plans += [vertex, _repaired(program, share)]
            prices += [vertex_price, price]
        found = _tightest(program, plans, prices)
        if found.upper - found.lower <= TIGHT * spread:
            break
    if found.upper - found.lower > LOOSE * spread:
        tried = "; ".join(f"{solver}: {outcome}" for solver, outcome in outcomes.items())
        raise SolverError(
            f"the linear program stayed loose by {(found.upper - found.lower) / spread:.1e} of "
            f"its range ({tried}). Use another solver, or the compiled back end."
        )
    return found, list(outcomes)


def _tightest(program: Program, plans: list[Array], prices: list[float]) -> Bracket:
    """The best of the bounds. A later candidate must win by more than rounding."""
    noise = 4 * len(program.p) * ROUNDOFF
    means = np.array([plan.sum(axis=0) @ program.f for plan in plans])
    # The dual subtracts λB, so its rounding error grows with λ.
    duals = np.array([program.dual(price) - noise * price * program.budget for price in prices])
    plan = int(np.argmax(means <= means.min() * (1 + noise)))
    price = int(np.argmax(duals >= duals.max() * (1 - noise)))
    return Bracket(float(duals[price]), prices[price], float(means[plan]), plans[plan])


def _plan_to(program: Program, destination: Array) -> Array:
    plan = np.zeros(program.cost.shape)
    plan[np.arange(len(program.p)), destination] = program.p
    return plan


def _repaired(program: Program, share: Array) -> Array:
    """The solver's plan, shrunk just enough to be feasible."""
    moves, plan = program.moves, np.zeros(program.cost.shape)
    plan[moves.source, moves.target] = np.clip(share, 0, 1) * moves.capacity
    plan /= np.maximum(plan.sum(axis=1) / program.p, 1)[:, None]
    plan /= max((plan * program.cost).sum() / program.budget, 1)
    plan[np.arange(len(plan)), program.home] = np.maximum(program.p - plan.sum(axis=1), 0)
    return plan


def _vertex_near(program: Program, price: float) -> tuple[Array, float]:
    """The plan and multiplier that complementary slackness gives, if `price` is nearly optimal.

    An optimal plan sends each source to a j of least f_j + λ c_ij. Just above the optimal λ such
    a plan is within the budget and just below it is beyond, and a mixture of the two is optimal.
    This recovers the digits that an interior-point solver leaves out.
    """
    cheap, cheap_cost = _plan_to(program, program.home), 0.0
    for factor in _NEARBY:
        plan = _plan_to(program, (program.f + factor * price * program.cost).argmin(axis=1))
        cost = float((plan * program.cost).sum())
        if cost > program.budget:
            weight = (program.budget - cheap_cost) / (cost - cheap_cost)
            slope = float((cheap - plan).sum(axis=0) @ program.f) / (cost - cheap_cost)
            return (1 - weight) * cheap + weight * plan, max(slope, 0.0)
        cheap, cheap_cost = plan, cost
    return cheap, 0.0
