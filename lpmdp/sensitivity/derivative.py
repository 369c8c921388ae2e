"""The derivative of the value in the radius, from the multipliers of nature's linear programs.

With B = ε^q, a step's value falls by λ for each unit of B. Differentiating V = TV along the optimal
actions, whose worst-case kernel is P and whose multipliers are λ, gives

    dV/dB = −(I − αP)⁻¹ λ,    dV/dε = q ε^(q−1) dV/dB.

With a horizon, each stage adds its λ to αP times the fall of the next.

At a kink, such as ε = 0 or a switch, the actions, plans or multipliers are not unique, and only
some belong to the side that is asked for. Those of a slightly larger radius belong to the right.
"""

from fractions import Fraction

import numpy as np

from lpmdp.arithmetic.arrays import Array, magnitude
from lpmdp.bellman.step import Step
from lpmdp.markov.discounted import solve_chain
from lpmdp.markov.laws import Laws
from lpmdp.solvers.continuation import FINEST, Continuation, RadiusSolution
from lpmdp.solvers.horizon import StagedSolution
from lpmdp.solvers.solve import solve_problem

#: The step to the right, as a share of the radius or, if that is more, of the least distance.
NUDGE = 1e-8


def right_derivative(path: Continuation, radius: Fraction, known: RadiusSolution | None) -> Array:
    """dV/dε in each state. `path` uses the compiled back end, and starts from `known`."""
    balls = path.widest.balls
    assert balls is not None
    model, order, size = balls.model, float(balls.order), float(radius)
    discount = float(model.discount)
    if size == 0 and order > 1:  # λ is finite, and B grows more slowly than ε.
        return np.zeros(len(model.states))
    # Above order 1 a radius far below the least distance has a budget too small to matter.
    nudged = size + NUDGE * (max(size, balls.geometry.separation) if order == 1 else size)

    def prices(step: Step, rows: Array) -> Array:
        """λ · dB/dε. The step measures ε in its own unit, in which no power overflows."""
        assert step.multipliers is not None
        unit, multipliers = step.length_unit, step.multipliers[rows].astype(float)
        return np.asarray(multipliers * (order * (nudged / unit) ** (order - 1) / unit))

    def chain(step: Step, rows: Array) -> Laws:
        laws = step.laws(rows)
        return laws._replace(probability=np.asarray(laws.probability, float))

    if path.widest.criterion.choose("the slope", {"discounted": True, "finite-horizon": False}):
        stop = path.solve(Fraction(nudged), FINEST, known)
        rows = stop.played.rows
        step = path.row_values(stop, rows, prices=True).step
        paid = prices(step, rows)
        fall = solve_chain(chain(step, rows), discount, paid, 1e-12 * magnitude(paid))
    else:
        staged = solve_problem(path.problem(Fraction(nudged)))
        assert isinstance(staged, StagedSolution)
        staged = staged.unrounded or staged
        step = staged.problem.step(staged.is_rational, staged.bits)
        fall = np.zeros(len(model.states))
        for stage in reversed(range(staged.horizon)):
            rows = staged.stage_policies[stage].rows
            step.values(staged.stage_values[stage + 1], rows)
            laws = chain(step, rows)
            fall = prices(step, rows) + discount * laws.mean(fall[laws.successor])
    return np.where(model.choices.is_terminal, 0.0, 0.0 - model.sign * fall)
