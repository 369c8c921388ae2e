"""A sweep against cold solves, and Q-learning against a NumPy loop with SciPy's minimiser."""

from fractions import Fraction

import numpy as np
from scipy.optimize import minimize_scalar
from timing import duration, show, timed, times

import lpmdp
from lpmdp import Wasserstein


def random_dense(size, actions):
    rng = np.random.default_rng(0)
    laws = rng.dirichlet(np.ones(size), (size, actions))
    return lpmdp.MDP(laws, rng.random(laws.shape), 0.95, states=np.arange(size), name="random")


#: Each model, with the largest radius of its sweep.
SWEPT = {
    "coin toss, 11 states": lambda: (lpmdp.load("coin-toss"), 1),
    "inventory": lambda: (lpmdp.load("inventory"), 1),
    "coin toss, 101 states": lambda: (lpmdp.load("coin-toss", coins=100), 1),
    "random, 50 × 10": lambda: (random_dense(50, 10), 1),
    "slippery grid, 40 × 40": lambda: (lpmdp.load("slippery-grid", width=40, height=40), "1/4"),
}


def sweep_row(name):
    model, top = SWEPT[name]()
    radii = [Fraction(top) * k / 99 for k in range(100)]
    sample = radii[5::10]
    lpmdp.sweep(model, radii[:3]).slope  # noqa: B018 (loads the compiled loops)
    cold, values = timed(lambda: [lpmdp.solve(model, Wasserstein(r)).value for r in sample], 0.3)
    cold /= len(sample)
    warm, found = timed(lambda: lpmdp.sweep(model, radii).value, 0.3)
    assert np.abs(found[5::10] - values).max() <= 2e-8
    with_slopes, _ = timed(lambda: lpmdp.sweep(model, radii).slope, 0.1)
    return [duration(cold), duration(warm), f"{warm / cold:.0f}", f"{with_slopes / cold:.0f}"]


def plain_q_learning(model, radius, steps):
    """The published method as one would first write it."""
    laws, size = np.asarray(model.kernel), len(model.states)
    rewards = model.rewards.at(np.arange(len(model.choices))[:, None], np.arange(size))
    rewards, discount = rewards.reshape(laws.shape), float(model.discount)
    cost, cumulative = np.abs(np.arange(size)[:, None] - np.arange(size)), laws.cumsum(axis=2)
    rng, x = np.random.default_rng(0), 0
    q, visits = np.zeros((2, *laws.shape[:2]))
    for jump, explore, chance in rng.random((steps, 3)):
        x = rng.integers(size) if jump < 0.1 else x
        a = rng.integers(q.shape[1]) if explore < 0.1 else q[x].argmax()
        p, f = laws[x, a], rewards[x, a] + discount * q.max(axis=1)
        price = minimize_scalar(
            lambda price, p=p, f=f: price * radius - p @ (f + price * cost).min(axis=1),
            bounds=(0, np.ptp(f) + 1e-9),
            method="bounded",
        ).x
        y = min(np.searchsorted(cumulative[x, a], chance), size - 1)
        target = (f + price * cost[y]).min() - price * radius
        q[x, a] += (target - q[x, a]) / (1 + (1 - discount) * visits[x, a])
        visits[x, a] += 1
        x = y
    return q.max(axis=1)


def learning_row(coins, steps, plain_steps=2000):
    model, ball = lpmdp.load("coin-toss", coins=coins), Wasserstein(0.5)
    exact = lpmdp.learn(model, ball, steps=10).solution.value
    ours, learned = timed(lambda: lpmdp.learn(model, ball, steps=steps))
    theirs, value = timed(lambda: plain_q_learning(model, 0.5, plain_steps))
    # The short run has learned little outside the likeliest states.
    middle = slice(coins // 2 - 2, coins // 2 + 3)
    assert learned.error < 0.2 and np.abs(value - exact)[middle].max() < 0.3
    rate, plain_rate = steps / ours, plain_steps / theirs
    return f"{rate:,.0f}", f"{plain_rate:,.0f}", times(rate, plain_rate), f"{learned.error:.2g}"


headers = "model", "cold solve", "sweep", "in cold solves", "with slopes"
show("A sweep of 100 radii (target: at most 30 cold solves)", headers, sweep_row, zip(SWEPT))
headers = "coins", "steps", "lpmdp", "NumPy and SciPy", "ratio", "error"
cases = (10, 1_000_000), (100, 200_000)
show("Robust Q-learning, in steps a second (target: 100×)", headers, learning_row, cases)
