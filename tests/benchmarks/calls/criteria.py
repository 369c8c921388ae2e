"""The criteria without a discount, and stages, under each kind of set and in each analysis."""

from functools import partial

import families
import numpy as np
from timing import Call

import lpmdp

BALL = lpmdp.Wasserstein(0.05)
QUESTIONS = {
    "average": {"criterion": "average"},
    "total": {"criterion": "total"},
    "reach": {"reach": "goal", "avoid": "trap"},
    "horizon": {"horizon": 20},
}


def errands(size, criterion, seed=0):
    """Three actions with four successors anywhere. Every tenth state is a goal, and one a trap."""
    rng = np.random.default_rng([size, seed])
    laws = families.sparse(rng.integers(size, size=(size, 3, 4)), [0.5, 0.25, 0.125, 0.125])
    labels = {"goal": range(9, size, 10), "trap": range(4, size, 10)}
    ends = dict.fromkeys(labels["goal"], 0) if criterion == "total" else None
    costs = np.random.default_rng(size).integers(1, 10, (size, 3))
    return lpmdp.MDP(laws, costs, 1, states=range(size), sense="min", terminal=ends, labels=labels)


SETS = {
    "no ball": lambda *_: None,
    "Wasserstein": lambda *_: BALL,
    "total variation": lambda *_: lpmdp.TotalVariation(0.05),
    "Kullback-Leibler": lambda *_: lpmdp.KullbackLeibler(0.01),
    "intervals": lambda x, _: lpmdp.Intervals(x.kernel.tocsr() / 2, x.kernel.tocsr().sqrt()),
    "scenarios": lambda x, criterion: lpmdp.Scenarios([x, errands(len(x.states), criterion, 1)]),
}


def call(name, job, criterion, usual, kind="Wasserstein"):
    """`job(model, ball, **question)` is timed, with the printing of its result."""

    def prepare(size):
        model = errands(size, criterion)
        ball = SETS[kind](model, criterion)
        return lambda: str(job(model, ball, **QUESTIONS[criterion]))

    return Call(f"{name}, {criterion}, {kind}", "states", 10, usual, prepare)


def sweep(model, ball, **question):
    return lpmdp.sweep(model, "0:0.1:0.02", ball, **question)


def simulate(model, ball, **question):
    policy = lpmdp.solve(model, ball, **question).policy
    return lpmdp.simulate(model, policy, episodes=200, **question)


def occupancy(model, ball, **question):
    return lpmdp.occupancy(lpmdp.solve(model, ball, **question))


def program(model, _, **question):
    return lpmdp.linear_program(model, **question)


def by_stage(size, count):
    models = [errands(size, "horizon", stage) for stage in range(count)]
    return lambda: lpmdp.solve(lpmdp.ByStage(models), BALL)


ENDLESS = "average", "total", "reach"
CALLS = [
    *(call("solve", lpmdp.solve, x, 1000, kind) for x in QUESTIONS for kind in SETS),
    *(call("solve(exact=True)", partial(lpmdp.solve, exact=True), x, 20) for x in QUESTIONS),
    *(call("sweep", sweep, x, 10) for x in QUESTIONS),
    *(call("simulate", simulate, x, 300) for x in ENDLESS),
    *(call("occupancy", occupancy, x, 1000) for x in ENDLESS),
    *(call("verify", lpmdp.verify, x, 300) for x in ("average", "horizon")),
    *(call("certify", lpmdp.certify, x, 10) for x in ("average", "horizon")),
    call("certify", lpmdp.certify, "average", 10, "intervals"),
    *(call("explain", lpmdp.explain, x, 10) for x in ("average", "total", "horizon")),
    *(call("report", lpmdp.report, x, 20) for x in QUESTIONS),
    call("linear_program", program, "average", 40, "no ball"),
    Call("solve(ByStage)", "states", 10, 1000, partial(by_stage, count=10)),
    Call("solve(ByStage)", "stages", 2, 50, partial(by_stage, 20)),
]
