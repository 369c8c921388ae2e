"""Exact solves against float ones and Storm's rational engine; checking and certifying."""

import json
import sys
import tempfile
from fractions import Fraction
from functools import partial
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array
from timing import OPTIONS, duration, peer, show, timed, times

import lpmdp
from lpmdp.certificates import checker
from lpmdp.solvers.problem import RobustProblem

DISCOUNT = Fraction(9, 10)
PATTERNS = "forest", "river", "band", "torus", "random"


def dense_model(size=50, actions=5):
    rng = np.random.default_rng(0)
    counts = 1 + rng.multinomial(1000 - size, np.ones(size) / size, (size, actions))
    rewards = rng.integers(0, 100, (size, actions, size))
    return lpmdp.MDP(counts / 1000, rewards, DISCOUNT, states=range(size))


def sparse_model(pattern, size, actions=3):
    """Three successors a row, near on a line, near on a torus, or anywhere."""
    rng = np.random.default_rng(size)
    state, side = np.repeat(np.arange(size), actions)[:, None], round(size**0.5)
    steps = {"band": [-2, -1, 0, 1, 2], "torus": [-side, -1, 0, 1, side], "random": size}[pattern]
    successor = state + [rng.choice(steps, 3, replace=False) for _ in state]
    successor = np.clip(successor, 0, size - 1) if pattern == "band" else successor % size
    counts = 1 + rng.multinomial(7, np.ones(3) / 3, len(state))
    rows = np.repeat(np.arange(len(state)), 3)
    laws = csr_array((counts.ravel(), (rows, successor.ravel())), shape=(len(state), size))
    laws = csr_array((laws.data / 10, laws.indices, laws.indptr), shape=laws.shape)
    return lpmdp.MDP(laws, rng.integers(0, 100, (size, actions)), DISCOUNT, states=range(size))


def storm_job(model):
    """Storm's solve alone. Each step ends the process with probability 1 - discount."""
    import stormpy

    kernel, size = model.kernel, len(model.states)
    lines = ["@type: MDP", "@parameters", "", "@reward_models", "r", "@nr_states", str(size + 1)]
    lines += ["@nr_choices", str(len(model.choices) + 1), "@model"]
    for row, (s, a) in enumerate(zip(model.choices.state, model.choices.action, strict=True)):
        lines += [f"state {s} [0]{' init' * (row == 0)}"] * int(a == 0)
        lines.append(f"\taction {a} [{model.rewards.values.exact[row]}]")
        law = kernel.successor[kernel.entries(row)], kernel.probabilities(True)[kernel.entries(row)]
        lines += [f"\t\t{y} : {p * DISCOUNT}" for y, p in zip(*law, strict=True)]
        lines.append(f"\t\t{size} : {1 - DISCOUNT}")
    lines += [f"state {size} [0] stop", "\taction 0 [0]", f"\t\t{size} : 1", ""]
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "model.drn").write_text("\n".join(lines))
        built = stormpy.build_model_from_drn[stormpy.Rational](path)
    return partial(stormpy.model_checking, built, stormpy.parse_property('Rmax=? [F "stop"]'))


def exactly(model, ball=None):
    return lpmdp.solve(model, ball, exact=True).value


BALL = lpmdp.Wasserstein(0.5)
MODELS = {
    "coin toss": lambda: (lpmdp.load("coin-toss"), BALL),
    "coin toss, 51 states": lambda: (lpmdp.load("coin-toss", coins=50), BALL),
    "dense, 50 × 5": lambda: (dense_model(), BALL),
    "band, 300 states": lambda: (sparse_model("band", 300), BALL),
    "random, 500 states, no ball": lambda: (sparse_model("random", 500), None),
}


def against_floats(name, other):
    model, ball = MODELS[name]()
    floats, job = lpmdp.solve(model, ball).value, partial(lpmdp.solve, model, ball)
    if other == "one cvxpy backup":
        lpmdp.bellman_step(model, ball, 0, 0, backend="cvxpy")  # Loads cvxpy.
        step = RobustProblem.of(model, ball, "cvxpy").step()
        job = partial(step.values, floats, np.arange(len(model.choices)))
    (ours, value), (theirs, _) = timed(partial(exactly, model, ball)), timed(job)
    assert np.allclose(value.astype(float), floats, atol=1e-7)
    return duration(ours), duration(theirs), times(ours, theirs)


def ordinary_model(pattern, size):
    if pattern == "forest":
        return lpmdp.load("forest", ages=size, discount=DISCOUNT)
    if pattern == "river":
        return lpmdp.load("river-swim", length=size, discount=DISCOUNT)
    return sparse_model(pattern, size)


def against_storm(pattern, size):
    model = ordinary_model(pattern, size)
    ours, value = timed(partial(exactly, model))
    assert np.allclose(value.astype(float), lpmdp.solve(model).value, atol=1e-7)

    def is_right(result):
        states = range(0, size, size // 20)
        return all(Fraction(str(result.get_value(s))) == value[s] for s in states)

    theirs = peer([partial(storm_job, model)], ours, is_right)
    digits = len(str(max(x.denominator for x in value)))
    return digits, duration(ours), duration(theirs), times(theirs, ours)


def checking(name):
    model, ball = MODELS[name]()
    writing, text = timed(lambda: lpmdp.certify(model, ball).to_json())
    reading, _ = timed(lambda: checker.prove(json.loads(text)))
    size = f"{len(text) / 1000:,.0f} kB"
    return size, duration(writing), duration(reading), times(reading, writing)


sys.set_int_max_str_digits(0)
lpmdp.solve(sparse_model("random", 5000)), exactly(sparse_model("random", 200))  # Loads the loops.
cases = ("coin toss", "float solve"), ("dense, 50 × 5", "one cvxpy backup")
headers = "model", "against", "exact", "its time", "exact / that"
show("Exact robust solves", headers, against_floats, cases)
headers = "model", "file", "certify (with its own check)", "check", "check / certify"
show("Certificates", headers, checking, zip(MODELS))
cases = [(x, size) for x in PATTERNS for size in [100, 300] + [1000, 2000] * OPTIONS.large]
headers = "pattern", "states", "digits", "lpmdp", "Storm", "Storm / lpmdp"
show("Exact ordinary solves", headers, against_storm, cases)
