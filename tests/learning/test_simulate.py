"""Simulation, against solved expectations."""

import json

import numpy as np
import pytest

import lpmdp
from lpmdp import (
    MDP,
    InputError,
    Wasserstein,
    load,
    simulate,
    solve,
)
from lpmdp.learning import simulate as simulation
from lpmdp.learning.sampling import RewardProcess, cumulative, draw
from lpmdp.solvers.policies import read_policy
from lpmdp.solvers.problem import RobustProblem

COIN = load("coin-toss")


def test_an_entry_without_mass_is_never_drawn():
    laws = cumulative(np.array([0, 1, 6]), np.array([1, 0, 0.5, 0, 0.5, 0]))
    assert [draw(laws, 1, u) for u in (0, 0.49, 0.5, 1 - 2**-53)] == [2, 2, 4, 4]


def test_intervals_cover_the_expectation_as_often_as_they_say():
    model = MDP([[[0.5, 0.5]], [[0, 1]]], [[5], [-1]], 0.5)
    truth = (5 + 0.25 * -2) / 0.75
    found = [
        simulate(model, [0, 0], start=0, episodes=200, confidence=0.8, seed=seed).estimate
        for seed in range(200)
    ]
    assert found[0].expected == pytest.approx(truth)
    assert 0.72 < np.mean([low <= truth <= high for _, low, high, _ in found]) < 0.88


@pytest.mark.parametrize("name", ["machine-replacement", "slippery-grid"])
def test_a_policy_earns_its_robust_value_in_its_worst_case(name):
    model, ball = load(name), Wasserstein(0.25)
    solution = solve(model, ball)
    for world in "worst", solution.worst_case:
        settings = {"start": model.states[0], "episodes": 2000, "confidence": 0.999}
        found = simulate(model, solution.policy, ball, under=world, **settings).estimate
        assert found.low < solution.value[0] < found.high < found.low * 1.2
        assert found.expected == pytest.approx(solution.value[0])


def test_simulating_a_randomised_policy():
    policy = [{1: "1/4", -1: "3/4"}] * 11
    found = simulate(COIN, policy, start=2, confidence=0.999).estimate
    assert found.low < lpmdp.evaluate(COIN, policy).value[2] < found.high < found.low + 0.1


def test_two_policies_meet_the_same_luck():
    ordinary, robust = solve(COIN).policy, solve(COIN, Wasserstein(1)).policy
    bent = load("coin-toss", bias=0.7)
    assert simulate(COIN, robust, under=bent, against=ordinary).difference.low > 0
    assert simulate(COIN, robust, against=ordinary).difference.high < 0
    assert simulate(COIN, robust, against=robust).difference.high < 1e-6


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"under": "worst"}, "needs a ball"),
        ({"under": load("forest")}, "states"),
        ({"under": load("forest").kernel}, "states"),
        ({"confidence": 95}, "between 0 and 1"),
        ({"against": [1] * 11, "names": "alone"}, "a name for each"),
        ({"backend": "fast"}, "back end"),
        ({"episodes": 1}, "episodes"),
        ({"start": 11}, "unknown state"),
    ],
)
def test_bad_simulations_are_refused(wrong, cause):
    with pytest.raises(InputError, match=cause):
        simulate(COIN, [0] * 11, **wrong)


def test_an_interval_allows_for_a_rare_reward_that_was_never_drawn():
    # One step in a million pays a million. The steps are independent, so the variance is known.
    law, prize = [1 - 1e-6, 1e-6], [0, 1e6]
    model = MDP([[law, law]] * 2, [[prize, [0, 0]]] * 2, 0.5, states=[0, 1])
    run = simulate(model, [0, 0], against=[1, 1], start=0, episodes=1000)
    assert not run.returns.any()
    deviation = np.sqrt(1e6 / (1 - 0.5**2))
    for found in run.estimate, run.difference:
        assert found.low < found.expected == pytest.approx(2)
        assert found.high == pytest.approx(1.96 * deviation / np.sqrt(1000), rel=0.01)


def test_the_difference_allows_for_rare_rewards_of_both_policies(monkeypatch):
    # The two prizes come at opposite ends of the uniform number, so they never cancel.
    laws = [[1 - 1e-6, 1e-6], [1e-6, 1 - 1e-6]]
    model = MDP([laws] * 2, [[[0, 1e6], [-1e6, 0]]] * 2, 0.5, states=[0, 1])
    one = 1.96 * np.sqrt(1e6 / (1 - 0.5**2) / 1000)
    run = simulate(model, [0, 0], against=[1, 1], start=0, episodes=1000)
    assert not run.returns.any() and run.difference.expected == pytest.approx(4)
    assert run.difference.high == pytest.approx(np.sqrt(2) * one, rel=0.001)

    monkeypatch.setattr(simulation, "_PAIR_ENTRIES", 0)
    run = simulate(model, [0, 0], against=[1, 1], start=0, episodes=1000)
    assert run.difference.high == pytest.approx(2 * one, rel=0.001) and "widest" in str(run)


@pytest.mark.parametrize("name", ["coin-toss", "slippery-grid"])
def test_the_solved_deviation_of_a_difference_is_that_of_a_large_sample(name):
    model = load(name)
    mixed = [dict.fromkeys(model.actions[:2], 0.5)] * len(model.states)
    policies = solve(model).policy, mixed
    first, second = (
        RewardProcess.of(RobustProblem(model), read_policy(each, model.choices))
        for each in policies
    )
    starts, size = np.array([0, 2]), len(model.states)
    ours, theirs = (chain.sample(starts, 20_000, 120, seed=1) for chain in (first, second))
    solved = first.minus(second).deviation((size + 1) * starts, 120)
    assert solved == pytest.approx((ours - theirs).std(), rel=0.03)


@pytest.mark.parametrize("unit", [1e-200, 1, 1e99])
def test_an_interval_ignores_the_unit_and_the_actions_not_played(unit):
    model = MDP(np.full((2, 2, 2), 0.5), [[unit, -1e100], [-unit, -1e100]], 0.5)
    found = simulate(model, [0, 0], episodes=400).estimate
    assert (found.high - found.mean) / unit == pytest.approx(1.96 * np.sqrt(4 / 3) / 20, rel=0.1)


def test_a_policy_file_and_another_back_end(cli):
    ball = "machine-replacement", "--radius", "1/4"
    value = json.loads(cli("solve", *ball, "--out", "policy.csv", "--json").out)["value"]
    settings = "--under", "worst", "--state", 0, "--episodes", 9, "--backend", "cvxpy", "--json"
    found = json.loads(cli("simulate", *ball, "--policy", "policy.csv", *settings).out)
    assert found["policies"][0]["expected"] == pytest.approx(value[0])
    learned = json.loads(cli("learn", *ball, "--steps", 9, "--solver", "HIGHS", "--json").out)
    assert learned["is_estimate"] and learned["solved_value"] == pytest.approx(value)
    assert cli("learn", *ball, "--solver", "none").code == 2


def test_a_discount_that_is_one_in_floats_is_not_simulated():
    model = lpmdp.MDP(np.ones((1, 1, 1)), [[1]], "0." + "9" * 400)
    with pytest.raises(InputError, match="steps to simulate"):
        lpmdp.simulate(model, [0])


def test_simulations_and_occupancies_start_from_the_initial_states():
    stay = np.eye(3)[:, None]
    model = lpmdp.MDP(stay, [[1], [2], [4]], 0.5, initial=[1, 2])
    assert lpmdp.simulate(model, [0] * 3, episodes=10).estimate.expected == pytest.approx(6)
    assert lpmdp.simulate(model, [0] * 3, episodes=10, start=0).estimate.expected == pytest.approx(
        2
    )
    assert lpmdp.occupancy(model, exact=True).by_state.tolist() == [0, 1, 1]
    program = lpmdp.linear_program(model)
    assert program.occupancy.initial.tolist() == [0, 0.5, 0.5]
    assert program.value == pytest.approx([2, 4, 8])
