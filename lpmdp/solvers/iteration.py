"""Finding a fixed point in floats, with a true bound on the error.

For any v, with lo and hi the least and greatest entry of Tv − v,

    α·lo / (1 − α)  ≤  V − Tv  ≤  α·hi / (1 − α).

This bracket is the only stopping rule, so nothing that steers v can make an answer wrong. It does
not change when a constant is added to v. So v is kept centred on zero, and the large constant that
a discount near 1 brings is added once, at the end, and never eats the digits of a step.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from lpmdp.arithmetic.arrays import Array, magnitude
from lpmdp.arithmetic.rationals import ROUNDOFF
from lpmdp.errors import InputError
from lpmdp.progress import Progress
from lpmdp.solvers.chains import solve_chain
from lpmdp.solvers.operators import Following, Optimising

#: Closer to 1 than this, a discount leaves floats no correct digit to speak of.
LEAST_HORIZON_RATE = 1e-12
#: Smaller kernels are solved to the last digit in every step, which costs them little.
_LARGE = 20_000
#: Rounds without a new least residual, after which nature is made to finish her own iteration.
_STALLS = 3


class FixedPoint(NamedTuple):
    """`shape + level` is within `error` of the fixed point."""

    shape: Array
    level: Any
    error: Any
    #: The error bound after each sweep.
    history: tuple[float, ...]
    converged: bool = True


def iterate(
    operator: Following, tolerance: float, newton: bool, most: int, start: Array | None = None
) -> FixedPoint:
    """Value iteration or, with `newton`, policy iteration, for at most `most` sweeps."""
    model = operator.step.model
    discount, rate = float(model.discount), float(1 - model.discount)
    if rate < LEAST_HORIZON_RATE:
        raise InputError("the discount is too close to 1 for floats. Add --exact (exact=True).")
    is_large = len(model.kernel.successor) > _LARGE
    v = np.zeros(len(model.states)) if start is None else _centred(start)
    history: list[float] = []
    record, stalls, slack = math.inf, 0, 0.0

    with Progress("Solving", "sweeps") as progress:
        while True:
            image, noise = operator.apply(v, slack)
            residual = image - v
            low, high = residual.min(), residual.max()
            span, middle, size = high - low, (low + high) / 2, magnitude(image)
            noise += 2 * ROUNDOFF * max(high, -low)
            level = discount * middle / rate
            error = (discount * span / 2 + noise) / rate + 6 * ROUNDOFF * (abs(level) + size)
            history.append(float(error))
            progress.advance(error=f"{error:.1e}")

            # Small values get as many correct digits as values near 1 do.
            target = tolerance * min(1.0, size + abs(level) or 1.0)
            record, stalls = (span, 0) if span < record else (record, stalls + 1)
            # Value iteration lets rounding errors pile up before it forgets them.
            stuck = stalls >= (2 if newton else 1 / rate) and span <= 4 * noise / (
                1 if newton else rate
            )
            at_floor = slack <= noise / 4 and (span <= noise / 4 or stuck)
            if error <= target or at_floor or len(history) >= most:
                converged = bool(error <= tolerance or at_floor)
                return FixedPoint(image, level, float(error), tuple(history), converged)

            enough = max(target * rate, (noise - slack) / 8)
            if is_large:
                slack = max(min(record, span) * 1e-3 * rate, target * rate / 8)
            if not newton:
                v = _centred(image)
                continue
            accuracy = max(record * 0.03 * 0.8**stalls, enough / 2)
            v = _newton_step(operator, v, residual - middle, accuracy)
            if stalls >= _STALLS and isinstance(operator, Optimising):
                v = _let_nature_finish(operator, v, accuracy, slack)


def _centred(v: Array) -> Array:
    centred: Array = v - (v.min() + v.max()) / 2
    return centred


def _newton_step(operator: Following, v: Array, residual: Array, accuracy: float) -> Array:
    """The value, up to a constant, of the chain that gave `residual`."""
    return _centred(v + solve_chain(operator.chain(), operator.step.discount, residual, accuracy))


def _let_nature_finish(operator: Optimising, v: Array, accuracy: float, slack: float) -> Array:
    """Nature's own policy iteration against the agent's current policy.

    Changing both players' policies at once is usually fastest, but it can cycle. Evaluating the
    agent's policy ever more accurately is the method of Hoffman and Karp, which cannot.
    """
    if not operator.step.has_nature:
        return v
    against = Following(operator.step, operator.policy)
    for _ in range(50):
        image, noise = against.apply(v, slack)
        residual = _centred(image - v)
        if residual.max() <= max(2 * accuracy, noise):
            break
        v = _newton_step(against, v, residual, accuracy)
    return v
