"""Ordinary and robust solves against QuantEcon and mdpsolver, from arrays to values."""

import families
import numpy as np
import peers
from timing import duration, peer, show, timed, times

import lpmdp

# Family, states, discount, radius, order.
CASES = [
    ("coin_toss", 11, 0.5, 0.5, 1),
    ("coin_toss", 201, 0.9, 2, 1),
    ("coin_toss", 1001, 0.9, 2, 2),
    ("random_dense", 10, 0.9, 0.5, 1),
    ("random_dense", 50, 0.95, 0.5, 2),
    ("random_dense", 200, 0.999, 5, 1),
    ("random_dense", 500, 0.95, 0.5, 1),
    ("inventory", 1000, 0.95, 0.5, 1),
    ("inventory", 1000, 0.999, 5, 2),
    ("inventory", 30_000, 0.95, 2, 1),
    ("slippery_grid", 1024, 0.95, 0.2, 1),
    ("slippery_grid", 10_000, 0.5, 0.2, 1),
    ("slippery_grid", 10_000, 0.95, 2, 2),
    ("slippery_grid", 10_000, 0.999, 0.2, 2),
    ("slippery_grid", 99_856, 0.95, 0.2, 1),
    ("goal_grid", 10_000, 0.99, 0.2, 1),
    ("network", 10_000, 0.95, 0.2, 1),
    ("roads", 4096, 0.9, 0.1, 1),
    ("histories", 1024, 0.9, 0.2, 1),
    ("histories", 65_536, 0.99, 0.5, 2),
    ("tandem_queues", 10_000, 0.95, 0.3, 1),
    ("tandem_queues", 90_000, 0.99, 1, 2),
    ("maintenance", 3375, 0.98, 0.1, 1),
    ("reservoirs", 2500, 0.99, 0.5, 2),
    ("epidemic", 301, 0.97, 2, 1),
    ("fishery", 2000, 0.95, 10, 2),
]


def fastest_right(methods, ours, truth):
    """The least time among the methods that reach the same answer."""
    jobs = [lambda method=method: method for method in methods]
    return peer(jobs, ours, lambda value: np.abs(value - truth).max() < 1e-7)


def check_robust(model, ball, solution):
    """A few states must meet the Bellman equation when cvxpy solves their steps."""
    from lpmdp.bellman.wasserstein_lp import CvxpyStep

    balls, states = ball.around(model), np.linspace(0, len(model.states) - 1, 3).astype(int)
    rows = np.flatnonzero(np.isin(model.choices.state, states))
    q, _ = CvxpyStep(balls, limited=False).values(solution.value, rows)
    assert (
        np.abs(q.reshape(3, -1).max(axis=1) - solution.value[states]).max()
        <= 3 * solution.error_bound + 1e-9
    )


def solved(arrays, discount, ball):
    solution = lpmdp.solve(arrays.model(discount), ball)
    assert len(solution.value)  # It is computed on first use, and belongs in the time.
    return solution


def measure(family, size, discount, radius, order):
    arrays = getattr(families, family)(size)
    ball = lpmdp.Wasserstein(radius, order, **arrays.ball)
    ordinary, plain = timed(lambda: solved(arrays, discount, None))
    robust, solution = timed(lambda: solved(arrays, discount, ball))
    check_robust(solution.model, ball, solution)
    assert max(plain.error_bound, solution.error_bound) <= peers.TOLERANCE
    quantecon = fastest_right(peers.quantecon_methods(arrays, discount), ordinary, plain.value)
    mdpsolver = fastest_right(peers.mdpsolver_methods(arrays, discount), ordinary, plain.value)
    return [
        *map(duration, (quantecon, mdpsolver, ordinary, robust)),
        times(ordinary, min(quantecon, mdpsolver)),
        times(robust, quantecon),
    ]


def warm_up():
    for arrays in families.coin_toss(201), families.slippery_grid(400), families.network(400):
        for ball in None, lpmdp.Wasserstein(0.5, **arrays.ball):
            lpmdp.solve(arrays.model(0.9), ball)
        for method in peers.quantecon_methods(arrays, 0.9):
            method()


if __name__ == "__main__":
    warm_up()
    headers = "family", "states", "α", "ε", "q", "QuantEcon", "mdpsolver", "ordinary", "robust"
    show("Solves", [*headers, "ordinary / best peer", "robust / QuantEcon"], measure, CASES)
