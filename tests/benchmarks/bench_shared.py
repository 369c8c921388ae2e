"""A shared budget against a ball for each pair, from a built model to its value."""

from functools import partial
from itertools import product

import numpy as np
from families import sparse
from timing import duration, show, timed, times

import lpmdp

ACTIONS, DISCOUNT = 5, 0.95
DENSE, SPARSE = 200, 10_000


def dense_model(rng, rewards):
    laws = rng.dirichlet(np.ones(DENSE), (DENSE, ACTIONS))
    return lpmdp.MDP(laws, rng.random(laws.shape[:rewards]), DISCOUNT, states=range(DENSE))


def sparse_model(rng):
    """Ten successors anywhere."""
    gaps = rng.integers(1, SPARSE // 10, (SPARSE, ACTIONS, 10)).cumsum(axis=2)
    successors = (rng.integers(0, SPARSE, (SPARSE, ACTIONS, 1)) + gaps) % SPARSE
    laws = sparse(successors, rng.dirichlet(np.ones(10), (SPARSE, ACTIONS)))
    return lpmdp.MDP(laws, rng.random((SPARSE, ACTIONS)), DISCOUNT, states=range(SPARSE))


rng = np.random.default_rng(0)
MODELS = {
    f"dense {DENSE:,}, r(x, a)": dense_model(rng, 2),
    f"dense {DENSE:,}, r(x, a, y)": dense_model(rng, 3),
    f"sparse {SPARSE:,}, r(x, a)": sparse_model(rng),
}
BALLS = {
    "total variation 0.1": partial(lpmdp.TotalVariation, 0.1),
    "the same, listed": partial(lpmdp.TotalVariation, 0.1, support="listed"),
    "Wasserstein 0.5": partial(lpmdp.Wasserstein, 0.5),
}


def measure(name, kind):
    model, ball = MODELS[name], BALLS[kind]
    lower, found = (lpmdp.solve(model, ball(shared=shared)) for shared in (False, True))
    own, nominal = lpmdp.evaluate(model, found.policy, ball(shared=True)), lpmdp.solve(model)
    assert np.abs(own.value - found.value).max() < 1e-7
    assert (lower.value <= found.value + 1e-7).all() and (found.value <= nominal.value + 1e-7).all()
    by_pairs, _ = timed(partial(lpmdp.solve, model, ball()))
    shared, _ = timed(partial(lpmdp.solve, model, ball(shared=True)))
    mixing = f"{np.mean([len(decision) > 1 for decision in found.policy]):.0%}"
    return duration(by_pairs), duration(shared), times(shared, by_pairs), mixing


headers = ["model", "ball", "by pairs", "shared", "ratio", "states that randomise"]
show(f"Shared budgets, {ACTIONS} actions", headers, measure, product(MODELS, BALLS))
