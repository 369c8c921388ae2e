"""The search against a loop through cvxpy, and on many instances of the true claims."""

import time
from functools import cache

import numpy as np
from timing import OPTIONS, duration, show, timed, times

import lpmdp
from lpmdp.conjectures.screen.estimates import BatchQuantities
from lpmdp.conjectures.search import search_problem

FOUR_BY_TWO = lpmdp.SearchSpace(states=4, actions=2)
LEMMA = "L_r * (1 + L_P * (1 + discount) / (1 - discount * L_P))"
REFUTATIONS = {
    "the bound times 0.999": {"claim": "gap <= 0.999 * bound"},
    "(i) without its factor 2": {"claim": "theorem-3.1-ii", "drop": "centred"},
    "the bound without (1 + α)": {"claim": "gap <= bound / (1 + discount)"},
    "the bound without its L_P factor": {"claim": "gap <= bound * (1 - discount * L_P)"},
    "Lemma 4.1 times 0.999": {"claim": f"L_V_true <= 0.999 * {LEMMA}"},
    "true kernel outside the ball": {"claim": "theorem-3.1-i", "drop": "in-ball"},
    "state-dependent actions": {"claim": "theorem-3.1-i", "drop": "same-actions"},
}


@cache
def cvxpy_loop(count=24):
    """Seconds an instance. The loop is spared building the models and finding the constants."""
    subject, random = (
        search_problem("gap <= bound", None, FOUR_BY_TWO, (), (), False),
        np.random.default_rng(0),
    )
    spent = []
    for number in range(count + 1):
        shape = number % len(subject.shapes)
        genes = random.integers(1, 12, (1, subject.shapes[shape])) / 12
        with np.errstate(all="ignore"):
            draft = subject.family.batch(subject.family.shapes[shape], genes)
        model = draft.model()
        began = time.perf_counter()
        value = lpmdp.solve(model, model.ball, backend="cvxpy").value
        spent.append(time.perf_counter() - began)
        assert np.allclose(value, BatchQuantities(draft).robust.value[0], atol=1e-6)
    return np.mean(spent[1:])  # The first pays for importing cvxpy.


def rate(count):
    seconds, result = timed(lambda: lpmdp.search("gap <= bound", FOUR_BY_TWO, instances=count))
    assert not result.found
    ours, theirs = result.met / seconds, 1 / cvxpy_loop()
    return f"{ours:,.0f}", f"{theirs:,.1f}", times(ours, theirs)


def refutation(name):
    seconds, result = timed(lambda: lpmdp.search(**REFUTATIONS[name], seed=1))
    states = len(result.instance.model.states)
    assert result.found and states <= 3
    return states, result.tried, duration(seconds), f"{seconds / cvxpy_loop():.1f}"


def true_claim(claim):
    result = lpmdp.search(claim, instances=1_000_000 if OPTIONS.large else 50_000)
    assert not result.found
    return result.tried, result.met, duration(result.seconds)


assert lpmdp.search(maximize="gap / bound", instances=20_000).value == 1
headers = "instances", "a second", "a loop through cvxpy", "ratio"
show("Instances of 4 states and 2 actions", headers, rate, [(100_000,)])
headers = "conjecture", "states", "tried", "time", "in cvxpy instances"
show("Refutations, shrunk and proved", headers, refutation, zip(REFUTATIONS))
claims = zip(["theorem-3.1-i", "theorem-3.1-ii", "lemma-4.1"])
show("No counterexample", ["claim", "tried", "met the hypotheses", "time"], true_claim, claims)
