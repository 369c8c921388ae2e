"""Models with a noise: building them, and each analysis with a ball on the noise."""

from functools import partial

import numpy as np
from timing import Call

import lpmdp

BALL, DEMAND = lpmdp.Wasserstein(0.25), {0: 0.25, 1: 0.5, 2: 0.25, 3: 0}


def shop(size, noise=DEMAND, states=None):
    def left(x, a, w):
        return np.clip(x + a - w, 0, size - 1)

    def cost(x, a, w):
        return 2 * (a > 0) + a + left(x, a, w) + 6 * np.maximum(w - x - a, 0)

    states = range(size) if states is None else states
    return lpmdp.MDP.from_dynamics(states, [0, 1, 3], noise, left, cost, 0.9, sense="min")


def with_fields(size):
    def deliver(x, order, wanted):
        return {"stock": np.clip(x.stock + x.due - wanted, 0, size // 3 - 1), "due": order}

    fields = {"stock": range(size // 3), "due": range(3)}
    return lpmdp.MDP.from_dynamics(fields, range(3), DEMAND, deliver, lambda x, *_: -x.stock, 0.9)


def building(name, build, usual):
    return Call(f"from_dynamics, {name}", "states", 9, usual, lambda size: partial(build, size))


def analysis(name, job, usual):
    def prepare(size):
        model = shop(size)
        return lambda: str(job(model))

    return Call(f"{name}, noise", "states", 4, usual, prepare)


def under(function, ball=BALL, **options):
    return lambda model: function(model, ball, **options)


def outcomes(count):
    model = shop(100, dict.fromkeys(range(count), 1 / count))
    return partial(lpmdp.solve, model, BALL)


def pooling(samples):
    demands, model = np.random.default_rng(0).binomial(3, 0.4, samples).tolist(), shop(10)
    return lambda: lpmdp.fit(demands, model=model).model


def stored(suffix):
    return lambda model: (lpmdp.save(model, f"m.{suffix}"), lpmdp.load(f"m.{suffix}"))


BOUNDS = lpmdp.Intervals(dict.fromkeys(DEMAND, 0.1), dict.fromkeys(DEMAND, 0.5))
CALLS = [
    building("a list", shop, 1000),
    building("a start", partial(shop, states=0), 1000),
    building("a law for each pair", partial(shop, noise=lambda *_: DEMAND), 1000),
    building("fields", with_fields, 1000),
    analysis("solve", under(lpmdp.solve), 10_000),
    analysis("solve, on the state", under(lpmdp.solve, lpmdp.KullbackLeibler(1, on="state")), 3000),
    analysis("solve, intervals", under(lpmdp.solve, BOUNDS), 3000),
    analysis("solve, shared", under(lpmdp.solve, lpmdp.Wasserstein(0.25, shared=True)), 3000),
    analysis("solve, average", under(lpmdp.solve, criterion="average"), 1000),
    analysis("solve(exact=True)", under(lpmdp.solve, exact=True), 30),
    analysis("verify", under(lpmdp.verify), 1000),
    analysis("certify", under(lpmdp.certify), 20),
    analysis("explain", under(lpmdp.explain), 15),
    analysis("sweep", lambda model: lpmdp.sweep(model, "0:1:0.1"), 300),
    analysis("curve", lambda model: lpmdp.curve(model, up_to=1), 3),
    analysis("report", under(lpmdp.report), 30),
    analysis("save and load, .toml", stored("toml"), 200),
    analysis("save and load, .json", stored("json"), 300),
    analysis("save and load, .npz", stored("npz"), 10_000),
    Call("solve, noise", "outcomes", 4, 100, outcomes),
    Call("fit(model=)", "samples", 100, 10_000, pooling),
]
