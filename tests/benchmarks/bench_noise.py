"""A shop with 10 orders and 20 demands: building it, and solving it with and without a ball.

The peer is the same ordinary problem as a sparse matrix with mean costs, merged by hand.
"""

from functools import partial

import numpy as np
from scipy import stats
from timing import duration, show, timed, times

import lpmdp
from lpmdp.solvers.problem import RobustProblem

DISCOUNT, BALL = 0.95, lpmdp.Wasserstein(0.5)


def shop(size):
    def left(x, a, w):
        return np.clip(x + a - w, 0, size - 1)

    def cost(x, a, w):
        return 2 * (a > 0) + a + 0.001 * left(x, a, w) + 6 * np.maximum(w - x - a, 0)

    demand = stats.binom(19, 0.45)
    return lpmdp.MDP.from_dynamics(
        range(size), range(0, 20, 2), demand, left, cost, DISCOUNT, outcomes=range(20), sense="min"
    )


def by_hand(model):
    costs = model.rewards.expected(model.kernel).reshape(len(model.states), -1)
    return lpmdp.MDP(model.kernel.tocsr(), costs, DISCOUNT, sense="min")


def check(robust):
    """Repeat through cvxpy the steps that the policy takes in some states."""
    states = np.linspace(0, len(robust.value) - 1, 20, dtype=int)
    step = RobustProblem.of(robust.model, BALL, "cvxpy").step()
    q, _ = step.values(-robust.value, robust.played.rows[states])
    assert np.allclose(-q, robust.value[states], rtol=0, atol=1e-6)


def measure(size):
    building, model = timed(partial(shop, size))
    plain, wanted = timed(partial(lpmdp.solve, by_hand(model)))
    ordinary, found = timed(partial(lpmdp.solve, model))
    seconds, robust = timed(partial(lpmdp.solve, model, BALL))
    assert np.allclose(found.value, wanted.value, rtol=0, atol=1e-6)
    check(robust)
    durations = map(duration, (building, plain, ordinary, seconds))
    return *durations, times(seconds, ordinary), times(seconds, plain), times(building, ordinary)


lpmdp.solve(shop(2000), BALL), lpmdp.solve(shop(2000))  # Loads the compiled loops.
headers = ["states", "build", "by hand, no ball", "no ball", "ball", "÷ no ball", "÷ by hand"]
show("A ball on the noise", [*headers, "build ÷ no ball"], measure, zip([10_000, 100_000]))
