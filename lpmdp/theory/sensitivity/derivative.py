"""The derivative of the value in the radius, from the multipliers of nature's linear programs.

With B = ε^q, a step's value falls by λ for each unit of B. Differentiating V = TV along the optimal
actions, whose worst-case kernel is P and whose multipliers are λ, gives

    dV/dB = −(I − αP)⁻¹ λ,    dV/dε = q ε^(q−1) dV/dB.

At a kink, such as ε = 0 or a switch, the actions, plans or multipliers are not unique, and only
some belong to the side that is asked for. Those of a slightly larger radius belong to the right.
"""

from fractions import Fraction

import numpy as np

from lpmdp.ambiguity.wasserstein import WassersteinBalls
from lpmdp.arithmetic.arrays import Array, magnitude
from lpmdp.bellman.compiled import CompiledStep
from lpmdp.solvers.chains import solve_chain
from lpmdp.solvers.continuation import Continuation, Stop
from lpmdp.theory.sensitivity.switches import FINEST

#: The step to the right, as a share of the radius or, if that is more, of the least distance.
NUDGE = 1e-8


def right_derivative(
    path: Continuation, balls: WassersteinBalls, radius: Fraction, known: Stop | None
) -> Array:
    """dV/dε in each state. `path` uses the compiled back end, and starts from `known`."""
    model, order, size = balls.model, float(balls.order), float(radius)
    if size == 0 and order > 1:  # λ is finite, and B grows more slowly than ε.
        return np.zeros(len(model.states))
    # Above order 1 a radius far below the least distance has a budget too small to matter.
    nudged = size + NUDGE * (max(size, balls.geometry.separation) if order == 1 else size)
    stop = path.solve(Fraction(nudged), FINEST, known)
    step = path.row_values(stop, stop.played.rows, prices=True).step
    assert isinstance(step, CompiledStep)
    # The step measures ε in its own unit, in which no power overflows.
    unit = float(getattr(step.costs, "unit", 1))
    prices = step.multipliers[stop.played.rows] * (order * (nudged / unit) ** (order - 1) / unit)
    chain, accuracy = step.laws(stop.played.rows), 1e-12 * magnitude(prices)
    fall = solve_chain(chain, float(model.discount), prices, accuracy)
    return np.where(model.choices.is_terminal, 0.0, 0.0 - model.sign * fall)
