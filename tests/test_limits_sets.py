"""The limits of exact mode, horizons, cvxpy and histories, under a cap on memory and time."""

from fractions import Fraction as F

import numpy as np
import pytest
from scipy.sparse import csr_array

import lpmdp
from lpmdp import InputError, limits
from lpmdp.bellman import exact_work

#: Code that defines `scattered(size)`, a model whose moves go anywhere, and `dense(size)`.
MODELS = """
from scipy.sparse import csr_array
rng = np.random.default_rng(0)
def scattered(size):
    moves = np.repeat(np.arange(2 * size), 4), rng.integers(0, size, 8 * size)
    laws = csr_array((np.full(8 * size, 0.25), moves), (2 * size, size))
    return lpmdp.MDP(laws, rng.random((size, 2)), 0.5, states=range(size))
def dense(size, actions=1):
    laws = np.full((size, actions, size), 1 / size)
    return lpmdp.MDP(laws, rng.random((size, actions)), 0.9, states=range(size))
"""


@pytest.mark.parametrize(
    ("job", "message"),
    [
        ("solve(dense(100, 20), horizon=2000, exact=True)", "steps of work in exact mode"),
        ("solve(scattered(100_000), exact=True)", "digits expected in all"),
        ("solve(scattered(8000), exact=True)", "states that lead to one another"),
        ("solve(dense(2), horizon=10**6, exact=True)", "digits expected in an exact value"),
        ("solve(scattered(1000), horizon=10**6)", "stages times states"),
        ("linear_program(scattered(20_000))", "steps expected in one LP"),
        ("linear_program(dense(1000, 3))", "transitions in one LP"),
        ("solve(dense(1000), lpmdp.Wasserstein(1), backend='cvxpy')", "in one cvxpy sweep"),
        ("worst_case([2e-4] * 5000, *[range(5000)] * 2, 1, backend='cvxpy')", "one linear program"),
        ("history_model([0, 1], [0], None, None, 0.5, length=22)", "2^23 × 1 transitions"),
    ],
)
def test_large_jobs_are_refused(refusal, job, message):
    assert message in refusal(f"{MODELS}lpmdp.{job}")


def test_exact_mode_counts_transitions_before_converting_them(monkeypatch):
    monkeypatch.setattr(exact_work, "EXACT_TRANSITIONS", 5)
    model = lpmdp.load("forest")
    with pytest.raises(InputError, match="transitions in exact mode"):
        lpmdp.solve(model, exact=True)
    assert "exact" not in vars(model.kernel.weights)


def test_quick_exact_jobs_are_not_refused(monkeypatch):
    monkeypatch.setattr(limits, "EXACT_STATES", 10)
    assert lpmdp.solve(lpmdp.load("forest", ages=200), exact=True).is_exact
    halving = lpmdp.MDP([[[1]]], [[1]], "1/2")
    assert lpmdp.solve(halving, horizon=2100, exact=True).value[0] == 2 - F(1, 2**2099)

    # One long probability does not lengthen the factors of all the other states.
    size = 2000
    laws = csr_array(([1.0] * size + [1e-300], ([*range(size), 0], [*range(size), 1])))
    assert lpmdp.solve(lpmdp.MDP(laws, np.ones((size, 1)), 0.5), exact=True).value[0] == 2


def test_one_law_needs_no_square_array():
    size = 20_000
    step = lpmdp.worst_case(np.full(size, 1 / size), np.arange(size), np.arange(size), 0)
    assert step.value == pytest.approx((size - 1) / 2)
