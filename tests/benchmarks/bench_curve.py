"""A whole exact curve on [0, 1], against one solve through cvxpy at radius 1/2."""

import numpy as np
from timing import duration, show, timed, times

import lpmdp

BALL = lpmdp.Wasserstein("1/2")
MODELS = {"coin-toss": {}, "queue-admission": {"capacity": 29}}


def row(name, target):
    model = lpmdp.load(name, **MODELS[name])
    lpmdp.solve(model, BALL, backend="cvxpy")  # Loads cvxpy.
    once, solution = timed(lambda: lpmdp.solve(model, BALL, backend="cvxpy"))
    whole, found = timed(lambda: lpmdp.curve(model, up_to=1))
    assert np.abs(found.at("1/2").astype(float) - solution.value).max() <= 1e-7
    figures = duration(whole), duration(once), times(whole, once)
    return len(model.states), len(found.pieces), *figures


headers = "model", "target", "states", "pieces", "curve", "one cvxpy solve", "curve / solve"
show("The exact curve on [0, 1]", headers, row, [("coin-toss", "1×"), ("queue-admission", "100×")])
