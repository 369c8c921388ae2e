"""Value and policy iteration on models too large for a dense solve."""

import tracemalloc
from fractions import Fraction as F

import numpy as np
import pytest
import scipy.sparse.linalg
from helpers.walks import grid, value_of_grid, walk

import lpmdp
from lpmdp import Wasserstein, evaluate, load, solve


@pytest.mark.parametrize("discount", ["0.5", "0.99", "0.999999"])
@pytest.mark.parametrize("chain", ["cycle", "diffusion", "scattered", "islands"])
@pytest.mark.parametrize("radius", [None, 0.3])
def test_solve_is_within_its_bound_on_slowly_mixing_chains(chain, discount, radius):
    rng, size = np.random.default_rng(0), 110
    states = np.arange(size)[:, None, None]
    successors = {
        "cycle": (states + np.array([[1], [7]])) % size,
        "diffusion": np.clip(states + np.array([[-1, 1], [-2, 2]]), 0, size - 1),
        "scattered": rng.integers(0, size, (size, 2, 1)),
        "islands": states // 10 * 10 + rng.integers(0, 10, (size, 2, 2)),
    }[chain]
    model = walk(successors, rng.integers(0, 20, (size, 2)), discount, range(size))
    ball = radius and Wasserstein(radius)
    floats, exact = solve(model, ball), solve(model, ball, exact=True)
    assert (
        max(abs(F(x) - y) for x, y in zip(floats.value, exact.value, strict=True))
        <= floats.error_bound
    )
    assert floats.error_bound <= max(
        1e-8, 1e-12 / float(1 - model.discount) * np.ptp(floats.value) + 1e-11 * floats.value.max()
    )


@pytest.mark.parametrize("order", [1, 2])
def test_inexact_backups_are_counted_in_the_error_bound(order):
    model, ball = grid(75), Wasserstein(0.4, order)
    rough, fine = (solve(model, ball, tolerance=tolerance) for tolerance in (1e-2, 1e-11))
    assert fine.error_bound <= 1e-11 < np.abs(rough.value - fine.value).max() <= rough.error_bound
    assert np.abs(fine.q.max(axis=1) - fine.value).max() <= 1e-11


def test_solve_needs_no_memory_for_pairs_of_states():
    value_of_grid()
    tracemalloc.start()
    value_of_grid(150)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150**4 / 4  # Not even a byte for each pair of states.


@pytest.mark.parametrize("radius", [0.2, 30])
def test_starting_from_the_ordinary_value_changes_no_answer(radius):
    model, ball = grid(12, "0.999"), Wasserstein(radius, metric="manhattan")
    truth = solve(model, ball, exact=True)
    for found in solve(model, ball), evaluate(model, truth.policy, ball):
        errors = [abs(F(x) - y) for x, y in zip(found.value, truth.value, strict=True)]
        assert max(errors) <= found.error_bound <= 1e-8


def test_near_ties_at_the_rounding_floor_end_the_solve():
    """Far from the goal, all actions are equal up to rounding, and flip in every round."""
    model = load("slippery-grid", width=316, height=316)
    solution = solve(model, tolerance=1e-13, max_iterations=150)
    assert solution.error_bound < 1e-10
    assert np.abs(solution.value - solve(model).value).max() <= 1e-8


def test_policy_iteration_crosses_a_long_chain_in_few_iterations():
    """Policy iteration alone would turn one state upstream in each round."""
    model = load("river-swim", length=1000, discount="0.9999")
    solution = solve(model, max_iterations=50)
    assert set(solution.policy) == {"up"}
    upstream = np.eye(1000) - 0.9999 * model.kernel[:, 1]
    truth = np.linalg.solve(upstream, 20.0 * (np.arange(1000) == 999))
    assert solution.value == pytest.approx(truth, rel=1e-10)


def test_shortcuts_move_a_robust_threshold_far_from_the_ordinary_one():
    model, ball = load("river-swim", length=1500, discount="0.9997"), Wasserstein(0.05)
    robust = solve(model, ball, max_iterations=30)
    assert robust.policy.count("down") > solve(model).policy.count("down") + 200
    image = solve(model, ball, horizon=1, terminal_rewards=robust.value)
    assert image.value == pytest.approx(robust.value, abs=1e-8)


def test_a_long_ring_with_scattered_prizes_is_not_factorised_in_every_round(monkeypatch):
    """There nature's answer undoes each shortcut, and short solves serve her as well."""
    rng, splu, calls = np.random.default_rng(0), scipy.sparse.linalg.splu, []
    monkeypatch.setattr(
        "scipy.sparse.linalg.splu", lambda *a, **k: calls.append(1) or splu(*a, **k)
    )
    laws = np.eye(600)[(np.arange(600)[:, None, None] + rng.integers(-3, 4, (600, 3, 4))) % 600]
    model = lpmdp.MDP(laws.mean(axis=2), rng.integers(100, size=(600, 3)), 0.99, states=range(600))
    solve(model, Wasserstein(2, "inf"))
    assert len(calls) < 30


def test_a_long_chain_with_only_intervals_gets_shortcuts_too():
    river = load("river-swim", length=400, discount="0.9999")
    laws = np.asarray(river.kernel)
    bounds, rewards = lpmdp.Intervals(0.99 * laws, np.minimum(1.01 * laws, 1)), river.rewards[:]
    alone = solve(bounds.model(rewards, river.discount), max_iterations=50)
    assert alone.value == pytest.approx(solve(river, bounds).value, rel=1e-10)


def test_value_iteration_gives_up_instead_of_answering():
    model = lpmdp.MDP([[[0, 1]], [[1, 0]]], [[0], [1]], 0.999999)
    with pytest.raises(lpmdp.ConvergenceError, match="1,000 iterations"):
        lpmdp.solve(model, method="value-iteration", max_iterations=1000)
