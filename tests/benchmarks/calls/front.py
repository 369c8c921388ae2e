"""Reports, plots, worked solutions, exercises, Q-learning and simulation."""

import numpy as np
from scipy.sparse import csr_array
from timing import Call

import lpmdp
from lpmdp import plots

BALL = lpmdp.Wasserstein(0.5)


def ring(size):
    """Two actions, each with a random law on three neighbours, and rewards in eighths."""
    random, rows = np.random.default_rng(size), np.repeat(np.arange(2 * size), 3)
    columns = (rows // 2 + rows % 2 + np.tile([-2, -1, 0], 2 * size)) % size
    masses = random.multinomial(5, [1 / 3] * 3, 2 * size).ravel() + 1
    kernel = csr_array((masses / 8, (rows, columns)), shape=(2 * size, size))
    return lpmdp.MDP(kernel, random.integers(0, 9, (size, 2)) / 8, 0.75, states=range(size))


def solved(size):
    return lpmdp.solve(ring(size), BALL)


def in_the_plane(size):
    side = round(size**0.5)
    return lpmdp.solve(lpmdp.load("slippery-grid", width=side, height=side))


def swept(size):
    return lpmdp.sweep(ring(size), "0:1:0.2", max_switches=10)


def verified(size):
    return lpmdp.verify(ring(size).replace(discount=0.001), BALL, backend="compiled")


def learned(steps):
    return lpmdp.learn(ring(100), BALL, steps=steps)


def simulated(episodes):
    return lpmdp.simulate(ring(100), [0] * 100, against=[1] * 100, episodes=episodes)


def on_a_ring(function, **settings):
    def prepare(size):
        model = ring(size)
        return lambda: repr(function(model, BALL, **settings))

    return prepare


def plot(name, result, counting="states", small=9, usual=1000):
    def prepare(size):
        drawn = result(size)
        return lambda: plots.save(getattr(plots, name)(drawn), "plot.png")

    return Call(f"plots.{name}", counting, small, usual, prepare)


def homework(variants):
    return lambda: [lpmdp.exercise(3, variant + 1).files() for variant in range(variants)]


def own_homework(size):
    model = ring(size)
    return lambda: lpmdp.exercise(model=model, ball=BALL).files()


CALLS = [
    Call("exercise(model=)", "states", 4, 10, own_homework),
    Call("report", "states", 9, 40, on_a_ring(lpmdp.report, backend="compiled")),
    Call("explain", "states", 4, 20, on_a_ring(lpmdp.explain)),
    Call("exercise", "variants", 1, 2, homework),
    Call("learn", "steps", 1000, 100_000, lambda steps: lambda: learned(steps)),
    Call("simulate", "episodes", 100, 10_000, lambda episodes: lambda: simulated(episodes)),
    *(plot(name, solved) for name in ("value", "law", "dual", "graph", "convergence")),
    plot("grid", in_the_plane),
    *(plot(name, swept, usual=100) for name in ("gap", "policy")),
    plot("lipschitz", verified, usual=100),
    plot("learning", learned, "steps", 1000, 10_000),
    plot("returns", simulated, "episodes", 100, 10_000),
]
