"""A huge penalty must act like forbidding the action: it costs the other rows no digits."""

from fractions import Fraction

import numpy as np
import pytest
from helpers.penalties import twins, with_pit

import lpmdp
from lpmdp.errors import SolverError

BALLS = {
    "none": None,
    "order 1": lpmdp.Wasserstein(0.4),
    "order 2": lpmdp.Wasserstein(0.7, 2),
    "order inf": lpmdp.Wasserstein(1, "inf"),
    "listed": lpmdp.Wasserstein(0.4, support="listed"),
    "tv": lpmdp.TotalVariation(0.2),
    "kl": lpmdp.KullbackLeibler(0.1),
}
each_ball = pytest.mark.parametrize("ball", BALLS.values(), ids=BALLS)


def assert_alike(found, expected):
    assert found.error_bound <= 1e-8
    assert found.unrounded is None
    assert found.optimal_actions == expected.optimal_actions
    assert found.policy == expected.policy
    assert found.value == pytest.approx(expected.value, abs=2e-8)
    assert found.q[:, 1:] == pytest.approx(expected.q[:, 1:], abs=3e-8)


@each_ball
@pytest.mark.parametrize("form", ["pair", "table", "transition"])
@pytest.mark.parametrize("penalty", [1e9, 1e20])
@pytest.mark.parametrize("options", [{}, {"horizon": 5}], ids=["discounted", "horizon"])
def test_a_penalised_action_is_as_good_as_forbidden(ball, form, penalty, options):
    for sense in "max", "min":
        penalised, forbidden = twins(penalty, form, sense=sense)
        assert_alike(*(lpmdp.solve(m, ball, **options) for m in (penalised, forbidden)))


@pytest.mark.parametrize(
    "options", [{"backend": "cvxpy"}, {"nature": "optimistic"}, {"method": "value-iteration"}]
)
def test_every_method_ignores_a_penalty(options):
    penalised, forbidden = twins(1e20, size=4)
    assert_alike(*(lpmdp.solve(m, BALLS["order 1"], **options) for m in (penalised, forbidden)))


def test_a_penalty_on_a_long_line_in_compiled_loops(engine):
    penalised, forbidden = twins(1e15, size=20)
    assert_alike(*(lpmdp.solve(m, BALLS["order 1"]) for m in (penalised, forbidden)))


@each_ball
def test_evaluating_a_policy_that_avoids_the_penalty(ball):
    policy = [{1: 0.5, 2: 0.5}] * 6
    found, expected = (lpmdp.evaluate(m, policy, ball) for m in twins(1e20))
    assert found.error_bound <= 1e-8
    assert found.value == pytest.approx(expected.value, abs=2e-8)


@pytest.mark.parametrize("ball", [None, BALLS["listed"]])
@pytest.mark.parametrize("options", [{}, {"horizon": 5}], ids=["discounted", "horizon"])
def test_a_huge_value_elsewhere_is_finished_exactly(ball, options):
    found, expected = (lpmdp.solve(m, ball, **options) for m in with_pit(1e20))
    assert found.value.dtype == found.q.dtype == float
    assert found.value[:4] == pytest.approx(expected.value, abs=1e-8)
    assert found.q[:4, 1:] == pytest.approx(expected.q[:, 1:], abs=2e-8)
    assert found.optimal_actions[:4] == expected.optimal_actions
    assert "finished in rational arithmetic" in str(found)
    visits = [lpmdp.occupancy(each, initial={0: 1}).measure for each in (found, expected)]
    assert visits[0][:4] == pytest.approx(visits[1])


def test_a_doubtful_policy_is_refused_where_nothing_is_exact():
    model, _ = with_pit(1e20)
    with pytest.raises(SolverError, match="leaves the policy in doubt"):
        lpmdp.solve(model, BALLS["kl"])
    assert lpmdp.solve(model, BALLS["kl"], tolerance=1e12).error_bound <= 1e12
    with pytest.raises(SolverError, match="forbid the actions"):
        lpmdp.linear_program(model)


@pytest.mark.parametrize("penalty", [1e14, 1e20])
def test_actions_that_differ_only_in_their_radius_are_in_doubt_too(penalty):
    laws, radii = np.eye(4)[:, None].repeat(2, axis=1), np.zeros((4, 2))
    laws[0], radii[0, 0] = [0, 0.5, 0.5, 0], 0.5
    model = lpmdp.MDP(laws, [0, 1, 0, -penalty], 0.5)
    with pytest.raises(SolverError, match="leaves the policy in doubt"):
        lpmdp.solve(model, lpmdp.KullbackLeibler(radii))
    assert lpmdp.solve(model, lpmdp.KullbackLeibler(0.5)).has_ties


def test_a_difference_below_the_last_digit_decides_the_policy():
    rewards = [[10**15, 10**15 + Fraction(1, 100)]]
    assert lpmdp.solve(lpmdp.MDP([[[1], [1]]], rewards, 0.5)).optimal_actions == ((1,),)


def money(scale, first_reward=None):
    """State 2 is absorbing and worth 0, but not marked terminal, so its actions tie."""
    laws = [[[0.9, 0.1, 0], [0.5, 0.3, 0.2]], [[0.2, 0.7, 0.1], [0, 0.5, 0.5]], [[0, 0, 1]] * 2]
    rewards = [[first_reward or scale, 2 * scale], [3 * scale, scale], [0, 0]]
    return lpmdp.MDP(laws, rewards, 0.95, states=[0, 1, 2])


def test_large_rewards_are_no_penalty():
    import cvxpy as cp

    near = lpmdp.ConvexSet(lambda law, centre: [cp.norm1(law - centre) <= 0.1], support="listed")
    for ball, scale in (near, 1e3), (BALLS["kl"], 1e8):
        small = lpmdp.solve(money(1), ball).value
        assert lpmdp.solve(money(scale), ball).value / scale == pytest.approx(small, abs=1e-5)
    small = lpmdp.solve(money(1)).value
    assert lpmdp.linear_program(money(1e8)).value / 1e8 == pytest.approx(small, abs=1e-10)
    assert lpmdp.verify(money(1e5), BALLS["kl"]).verdict == "holds"


def test_identical_actions_leave_no_doubt():
    found = lpmdp.solve(money(1e10, first_reward=1), BALLS["kl"])
    assert found.error_bound > 1e-4 and found.optimal_actions[2] == (0, 1)


def test_a_pit_is_refused_with_a_horizon_and_through_cvxpy():
    model, _ = with_pit(1e20)
    for options in {"horizon": 5}, {"backend": "cvxpy"}:
        with pytest.raises(SolverError):
            lpmdp.solve(model, BALLS["kl"], **options)
