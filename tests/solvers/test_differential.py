"""The short version of the differential run."""

import gmpy2
import long_run
import numpy as np
import pytest
from differential import compare
from helpers import strategy_iteration as oracle
from helpers.random_problems import PAIRS, precise
from helpers.shared_budgets import state_optimum
from oracles import random_laws

import lpmdp


@pytest.mark.parametrize("first", [0, 20, 40])
def test_back_ends_agree_on_extreme_models_and_most_bounds_are_proved(first):
    """The last claim, the instance bound, has no hypothesis: only rounding can leave it open."""
    verdicts = [compare(seed)[-1] for seed in range(first, first + 20)]
    assert verdicts.count("holds") >= 15


@pytest.mark.parametrize("seed", range(0, len(PAIRS), 8))
def test_a_criterion_under_a_set_agrees_with_the_oracle(seed):
    problem = long_run.drawn(seed, [4])
    engine = "cvxpy" if problem.is_convex else "interpreted"
    assert long_run.check(problem, engine, {}).startswith("right")


@pytest.mark.parametrize("solved", [4, 0], ids=["by the value", "by the residual"])
@pytest.mark.parametrize("criterion", long_run.CRITERIA)
def test_the_long_run_sees_a_radius_that_is_off_by_a_thousandth(criterion, solved, monkeypatch):
    monkeypatch.setattr(long_run, "SOLVED", solved)

    def is_caught(seed):
        problem = long_run.drawn(seed, [4])
        settings = vars(problem.ball) | {"radius": 0.999 * problem.ball.radius}
        problem.ball = lpmdp.TotalVariation(**settings)
        try:
            long_run.check(problem, "interpreted", {})
        except AssertionError as fault:
            return "it is off by" in str(fault)

    first = PAIRS.index((criterion, "total variation"))
    assert any(map(is_caught, range(first, 20 * len(PAIRS), len(PAIRS))))


@pytest.mark.parametrize("seed", range(10))
def test_the_oracle_solves_the_textbook_program(seed):
    rng, keys = np.random.default_rng(seed), np.abs(np.arange(5)[:, None] - np.arange(5))
    laws, f = random_laws(rng, (1 + seed % 3, 5)), rng.integers(0, 9, (1 + seed % 3, 5))
    with gmpy2.context(precision=long_run.BITS):
        rows = [
            oracle.Row(dict(enumerate(map(precise, law))), pay.astype(object), None, precise("3/4"))
            for law, pay in zip(laws, f, strict=True)
        ]
        ball = oracle.Transport(keys.__getitem__, gmpy2.mpfr, 2, listed=False)
        game = oracle.Game({0: rows}, {}, 0, ball, is_shared=True)
        [value] = game.image(np.full(5, gmpy2.mpfr(0)), states=[0])
    assert float(value) == pytest.approx(state_optimum(laws.astype(float), f, keys**2, 9 / 16))
