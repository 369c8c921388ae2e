"""The public functions of `lpmdp.delegation`."""

import json
from fractions import Fraction
from pathlib import Path

import numpy as np
from timing import Call

import lpmdp
from lpmdp import delegation


def queue(size):
    return lpmdp.load("queue-admission", capacity=size - 1)


def corridor(size):
    """Each state has two doors, of which one leads on and the other is a trap; or one may wait."""

    def hypothesis(k):
        def choice(s, action):
            onward = {k: [[(s + 1) % size, "2/3"], [s, "1/3"]], 1 - k: [[size, 1]], 2: [[s, 1]]}
            law = onward[action] if s < size else [[size, 1]]
            return {
                "state": s,
                "action": action,
                "next": law,
                "reward": int(s % 3 == 1 and s < size),
            }

        return {
            "advisor": [{str(k): "1/2", "2": "1/2"}] * (size + 1),
            "policy": [k] * (size + 1),
            "choices": [choice(s, action) for s in range(size + 1) for action in range(3)],
        }

    top = {"discount": 0.99, "states": list(range(size + 1)), "actions": [0, 1, 2], "period": 4}
    Path("corridor.json").write_text(
        json.dumps(top | {"hypotheses": [hypothesis(0), hypothesis(1)]})
    )
    return "corridor.json"


def on_a_queue(job):
    def prepare(size):
        model = queue(size)
        return lambda: job(model)

    return prepare


def on_a_corridor(job):
    """Each call has a new problem, as a problem remembers what was worked out for it."""

    def prepare(size):
        problem = delegation.load(corridor(size))
        return lambda: job(problem.replace())

    return prepare


def loading(size):
    path = corridor(size)
    return lambda: delegation.load(path)


def stepping(steps):
    problem = delegation.load("doors")

    def job():
        agent = delegation.Agent(problem)
        for step in range(steps):
            agent.act(min(step, 1), lambda _: 0)
            agent.observe(1)

    return job


def sampling(runs):
    problem = delegation.load("ring")
    return lambda: delegation.evaluate(problem, method="monte-carlo", runs=runs)


def information(cells):
    count = round(cells**0.5)
    outcome = np.random.default_rng(0).integers(0, 5, (count, count)) / 4
    return lambda: delegation.verify_information([Fraction(1, count)] * count, outcome)


def plotting(count):
    problem = delegation.load("doors")
    return lambda: delegation.plot_regret(problem, np.geomspace(0.1, 1e-8, count))


def check_advisor(model):
    return delegation.check_advisor(model, ["reject"] * len(model.states))


CALLS = [
    Call(f"delegation.{name}", counting, small, usual, prepare)
    for name, counting, small, usual, prepare in [
        ("audit", "states", 5, 2_000, on_a_queue(lambda model: str(delegation.audit(model)))),
        (
            "audit(exact=True)",
            "states",
            5,
            40,
            on_a_queue(lambda model: delegation.audit(model, exact=True).bias),
        ),
        ("check_advisor", "states", 5, 2_000, on_a_queue(check_advisor)),
        ("load", "states", 3, 300, loading),
        ("Problem", "states", 3, 300, on_a_corridor(lambda problem: problem)),
        ("Agent.act, observe", "steps", 10, 5_000, stepping),
        ("evaluate", "states", 3, 300, on_a_corridor(delegation.evaluate)),
        (
            "evaluate(exact=True)",
            "states",
            3,
            10,
            on_a_corridor(lambda problem: delegation.evaluate(problem, exact=True)),
        ),
        ("evaluate(method='monte-carlo')", "runs", 100, 20_000, sampling),
        ("verify", "states", 3, 250, on_a_corridor(delegation.verify)),
        ("verify_information", "cells", 4, 1_600, information),
        ("plot_regret", "discounts", 2, 5, plotting),
    ]
]
