"""The limits of models and solves, each tried under a cap on memory and time."""

import pytest

import lpmdp
from lpmdp.model.geometry import Discrete

RING = """
from scipy.sparse import eye_array
size = 10**5
ring = lpmdp.MDP(eye_array(size, k=1) + eye_array(size, k=1 - size), np.ones((size, 1)), 0.5)
"""


def test_the_caps_catch_a_job_that_is_not_refused(refusal):
    with pytest.raises(AssertionError, match="MemoryError"):
        refusal("np.ones(10**9)")
    with pytest.raises(AssertionError, match="ended with"):
        refusal("while True: pass", seconds=1)


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("lpmdp.MDP.from_functions(range(10**12), [0], dict, max, 0.5)", "20,000,000"),
        ("lpmdp.MDP.from_functions(range(10**5), [0], dict, max, 0.5)", "calls of `reward`"),
        ("lpmdp.MDP([[[1]]], [[1]], '1e-99999999999')", "exponent"),
        ("lpmdp.MDP([[[1]]], [[1]], '0.' + '3' * 10**7)", "100,000"),
        ("lpmdp.MDP([[[1]]], [[1e101]], 0.5)", "1e+100"),
        ("lpmdp.MDP([[[1]]], [[1]], 0.5, states=[1e101])", "1e+100"),
        ("lpmdp.Wasserstein(0.5, order=10**9)", "1 to 100"),
        ("lpmdp.solve(lpmdp.MDP([[[1]]], [[1]], 1 - 1e-13))", "--exact"),
        ("from scipy.sparse import *; lpmdp.MDP(coo_array((10**9, 10**9)), 0, 0.5)", "20,000,000"),
        (
            "queue = lpmdp.load('queue-admission', capacity=12_000); "
            "lpmdp.solve(queue, lpmdp.Wasserstein(0.3), exact=True)",
            "steps of work in exact mode",
        ),
        ("ring.kernel.toarray()", "tocsr"),
        ("lpmdp.solve(ring, lpmdp.Wasserstein(0.5, metric=lambda x, y: 1))", "Use a graph"),
    ],
)
def test_past_a_limit_comes_a_refusal(refusal, code, words):
    assert words in refusal(RING + code if "ring" in code else code)


def test_value_iteration_gives_up_instead_of_answering():
    model = lpmdp.MDP([[[0, 1]], [[1, 0]]], [[0], [1]], 0.999999)
    with pytest.raises(lpmdp.ConvergenceError, match="1,000 sweeps"):
        lpmdp.solve(model, method="value-iteration", max_iterations=1000)


def test_exact_total_variation_compares_no_pairs_of_states(monkeypatch):
    """Its estimate of work counts none."""
    asked, power = [], Discrete.power
    monkeypatch.setattr(Discrete, "power", lambda *given: asked.append(given) or power(*given))
    model, ball = lpmdp.load("queue-admission", capacity=50), lpmdp.TotalVariation(0.1)
    exact = lpmdp.solve(model, ball, exact=True).value
    assert len(asked) <= 2
    assert exact.astype(float) == pytest.approx(lpmdp.solve(model, ball).value)
