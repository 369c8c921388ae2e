"""The average, total and reaching criteria, against known values and discounted ones."""

import json
import math
import pickle
from contextlib import suppress
from fractions import Fraction as F

import numpy as np
import pytest
from helpers.random_problems import Problem
from limit_of_discounted import check, instance

import lpmdp
from lpmdp import MDP, KullbackLeibler, Wasserstein
from lpmdp.errors import ConvergenceError, InputError, SolverError
from lpmdp.solvers.undiscounted import bounds, newton, stopping

INF = math.inf


def of_laws(laws, reward, **settings):
    """A model from `{state: {action: law}}` and r(x, a)."""
    states = sorted({*laws, *settings.get("terminal", ())})
    actions = list(dict.fromkeys(action for own in laws.values() for action in own))
    return MDP.from_functions(
        states,
        actions,
        lambda x, a: laws[x][a],
        lambda x, a, y: reward(x, a),
        1,
        allowed=lambda x, a: a in laws.get(x, actions),
        **settings,
    )


def walk(size=3):
    laws = {x: {"go": {x - 1: F(3, 4), min(x + 1, size): F(1, 4)}} for x in range(1, size + 1)}
    return of_laws(laws, lambda x, a: 1, terminal={0: 0}, sense="min")


def gambler():
    def law(x, stake):
        return {x + stake: F(2, 5), x - stake: F(3, 5)} if stake else {x: 1}

    laws = {x: {a: law(x, a) for a in range(min(x, 4 - x) + 1)} for x in (1, 2, 3)}
    return of_laws(laws, lambda x, a: 0, terminal=[0, 4])


def fork():
    middle = {"cash": {0: 1}, "toss": {0: F(1, 2), 2: F(1, 2)}, "stay": {1: 1}}
    laws = {0: {"stay": {0: 1}}, 1: middle, 2: {"stay": {2: 1}}}
    return of_laws(laws, lambda x, a: {"cash": 5, "toss": 0, "stay": (0, 1, 3)[x]}[a])


def shop():
    return MDP.from_dynamics(
        range(4),
        range(4),
        dict(enumerate([F(1, 4), F(1, 2), F(1, 4), 0])),
        lambda x, a, w: max(x + a - w, 0),
        lambda x, a, w: 2 * (a > 0) + a + max(x + a - w, 0) + 6 * max(w - x - a, 0),
        allowed=lambda x, a: x + a <= 3,
        sense="min",
    )


def four_by_three():
    """Russell and Norvig's world, whose two exits pay ±1."""
    cells = [(x, y) for x in range(1, 5) for y in range(1, 4) if (x, y) != (2, 2)]

    def law(cell, way):
        masses = dict.fromkeys(cells, 0)
        for (dx, dy), p in (way, "4/5"), (way[::-1], "1/10"), ((-way[1], -way[0]), "1/10"):
            to = cell[0] + dx, cell[1] + dy
            masses[to if to in cells else cell] += F(p)
        return masses

    ways, exits = [(0, 1), (1, 0), (0, -1), (-1, 0)], {(4, 3): 1, (4, 2): -1}
    return MDP.from_functions(cells, ways, law, lambda *_: F(-1, 25), 1, terminal=exits)


def machine():
    return lpmdp.load("machine-replacement")


def coin():
    return lpmdp.load("coin-toss")


AVERAGE, TOTAL = {"criterion": "average"}, {"criterion": "total"}
KNOWN = [
    (machine, AVERAGE, 0, [2] * 4),
    (machine, AVERAGE, "1/4", [3] * 4),
    (machine, AVERAGE, 1, ["38/7"] * 4),
    (coin, AVERAGE, 0, ["61567/131072"] * 11),
    (coin, AVERAGE, "1/2", ["58629780710279/363826374454272"] * 11),
    (shop, AVERAGE, 0, ["31/10"] * 4),
    (shop, AVERAGE, "1/4", ["25/6"] * 4),
    (shop, AVERAGE, 1, [5] * 4),
    (fork, AVERAGE, 0, [0, "3/2", 3]),
    (fork, AVERAGE, "1/100", [0, 0, 0]),
    (walk, TOTAL, 0, [0, "52/27", "100/27", "136/27"]),
    (walk, TOTAL, "1/4", [0, "7/2", "13/2", "17/2"]),
    (walk, TOTAL, "1/2", [0, 12, 20, 24]),
    (walk, TOTAL, "37/50", [0, 65100, 67700, 67800]),
    (walk, TOTAL, "3/4", [0, INF, INF, INF]),
    (walk, TOTAL, 2, [0, INF, INF, INF]),
    (gambler, {"reach": 4}, 0, [0, "4/25", "2/5", "16/25", 1]),
    (gambler, {"reach": 4}, "1/10", [0, "5/42", "5/14", "4/7", 1]),
]


@pytest.mark.parametrize(("build", "question", "radius", "values"), KNOWN)
def test_known_values(build, question, radius, values):
    model, expected = build(), [x if x == INF else F(x) for x in values]
    for ball in [Wasserstein(radius)] + [None] * (radius == 0):
        exact = lpmdp.solve(model, ball, exact=True, **question)
        assert list(exact.value) == expected and exact.is_exact
        floats = lpmdp.solve(model, ball, **question)
        for found, true in zip(floats.value, expected, strict=True):
            assert found == true or abs(F(found) - true) <= floats.error_bound <= 1e-8
        own = lpmdp.evaluate(model, floats.policy, ball, exact=True, **question)
        assert list(own.value) == expected


@pytest.mark.parametrize("case", [1, 11, 14, 17])
def test_known_values_through_cvxpy(case):
    build, question, radius, values = KNOWN[case]
    solution = lpmdp.solve(build(), Wasserstein(radius), backend="cvxpy", **question)
    assert solution.value == pytest.approx([x if x == INF else F(x) for x in values], abs=1e-8)
    assert solution.cvxpy_steps or INF in values


def test_a_radius_just_short_of_a_trap_is_told_from_one():
    value = lpmdp.solve(walk(), Wasserstein(F(3, 4) - F(1, 10**30)), **TOTAL).value
    assert 1e30 < value[1] < INF


def test_textbook_gains():
    def gain(laws, rewards, **settings):
        laws, rewards = (np.array(x).swapaxes(0, 1) for x in (laws, rewards))
        return set(lpmdp.solve(MDP(laws, rewards, 1, **settings), exact=True, **AVERAGE).gain)

    toymaker = [[[0.5, 0.5], [0.4, 0.6]], [[0.8, 0.2], [0.7, 0.3]]]
    assert gain(toymaker, [[6, -3], [4, -5]]) == {2}
    taxicab = np.array(
        [
            [[8, 4, 4], [8, 0, 8], [4, 4, 8]],
            [[1, 12, 3], [1, 14, 1], [2, 12, 2]],
            [[4, 2, 10], [8, 0, 8], [12, 1, 3]],
        ]
    )
    assert gain(taxicab / 16, [[8, 16, 7], [2.75, 15, 4], [4.25, 16, 4.5]]) == {F(1588, 119)}
    gardener = [[[2, 5, 3], [0, 5, 5], [0, 0, 10]], [[3, 6, 1], [1, 6, 3], [0.5, 4, 5.5]]]
    assert gain(np.array(gardener) / 10, [[5.3, 3, -1], [4.7, 3.1, 0.4]]) == {F(1331, 590)}

    wear = {0: {1: "7/8", 2: "1/16", 3: "1/16"}, 1: {1: "3/4", 2: "1/8", 3: "1/8"}}
    laws = {x: {"run": law} for x, law in (wear | {2: {2: 0.5, 3: 0.5}}).items()} | {3: {}}
    for x in 1, 2, 3:
        laws[x]["replace"] = {0: 1}
    laws[2]["overhaul"] = {1: 1}
    costs = {"replace": [6000] * 4, "overhaul": [4000] * 4, "run": [0, 1000, 3000, 0]}
    model = of_laws(laws, lambda x, a: costs[a][x], sense="min")
    assert set(lpmdp.solve(model, exact=True, **AVERAGE).gain) == {F(5000, 3)}

    inventory = MDP.from_dynamics(
        range(4),
        range(4),
        dict(enumerate([0.25, 0.5, 0.25])),
        lambda x, a, w: max(x + a - w, 0),
        lambda x, a, w: 8 * min(x + a, w) - (4 + 2 * a) * (a > 0) - (x + a),
        allowed=lambda x, a: x + a <= 3,
    )
    assert set(lpmdp.solve(inventory, exact=True, **AVERAGE).gain) == {F(97, 44)}


def test_terminal_payoffs():
    solution = lpmdp.solve(four_by_three(), **TOTAL)
    top = [solution.value_of((x, 3)) for x in (1, 2, 3, 4)]
    assert top == pytest.approx([0.811558, 0.867808, 0.917808, 1], abs=5e-7)


@pytest.mark.parametrize("exact", [False, True])
def test_bias_and_stationary_law_of_a_periodic_chain(exact):
    laws = {0: {"go": {1: 1}}, 1: {"go": {2: 1}}, 2: {"go": {1: 1}}}
    solution = lpmdp.solve(of_laws(laws, lambda x, a: (7, 4, 0)[x]), exact=exact, **AVERAGE)
    assert solution.gain == pytest.approx([2, 2, 2])
    assert solution.bias == pytest.approx([6, 1, -1])
    assert solution.stationary_law == pytest.approx([0, 0.5, 0.5])


@pytest.mark.parametrize("exact", [False, True])
def test_the_worst_case_has_the_gain_the_bias_and_the_stationary_law(exact):
    model = machine()
    solution = lpmdp.solve(model, Wasserstein("1/4"), exact=exact, **AVERAGE)
    pairs = np.arange(4), [model.actions.index(action) for action in solution.policy]
    chain, law, h = solution.worst_case.toarray()[pairs], solution.stationary_law, solution.bias
    assert law @ chain == pytest.approx(law) and law.sum() == pytest.approx(1)
    assert law @ h == pytest.approx(0) and solution.q.min(axis=1) == pytest.approx(h)
    ordinary = lpmdp.evaluate(model.replace(kernel=solution.worst_case), solution.policy, **AVERAGE)
    assert ordinary.gain == pytest.approx([3] * 4) and ordinary.bias == pytest.approx(h)
    assert pickle.loads(pickle.dumps(solution)).q == pytest.approx(solution.q)


@pytest.mark.parametrize("nature", ["pessimistic", "optimistic"])
@pytest.mark.parametrize("sense", ["max", "min"])
@pytest.mark.parametrize("rewards", [(0, 0, 0), (0, 0, 1), (0, 0, -1)])
def test_the_worst_case_leaves_a_loop_that_ties_with_leaving(rewards, sense, nature):
    """Nature alone can move play from 0 to 1, from where it returns, stops or lasts for ever."""
    laws = {0: {"a": {0: 1}}, 1: {"a": {0: 1}, "b": {2: 1}, "c": {3: 1}}, 2: {"a": {2: 1}}}
    paid = {3: 1 if sense == "max" else -1}
    for own in laws, laws | {1: {"a": {2: 1}}}, laws | {1: {"a": {3: 1}}}:
        model = of_laws(own, lambda x, a: rewards[x], terminal=paid, sense=sense)
        low, high = np.array([model.kernel.toarray()] * 2)
        low[0, 0, 0], high[0, 0, 1] = 0, 1
        ball = lpmdp.Intervals(low, high)
        solution = lpmdp.solve(model, ball, nature=nature, **TOTAL)
        chain = model.replace(kernel=solution.worst_case)
        assert lpmdp.evaluate(chain, solution.policy, **TOTAL).value == pytest.approx(
            solution.value
        )


@pytest.mark.parametrize("exact", [False, True])
def test_randomised_policies(exact):
    mixed = [{"stay": 1}, {"cash": "1/3", "toss": "1/3", "stay": "1/3"}, {"stay": 1}]
    solution = lpmdp.evaluate(fork(), mixed, exact=exact, **AVERAGE)
    assert solution.gain == pytest.approx([0, 0.75, 3])
    assert solution.bias == pytest.approx([0, 15 / 8, 0])


@pytest.mark.parametrize("seed", range(25))
def test_the_limit_of_discounted_values(seed):
    check(seed)


@pytest.mark.parametrize("seed", range(25, 37))
def test_the_relaxations_of_large_models_give_the_same_limit(seed, monkeypatch):
    monkeypatch.setattr("lpmdp.solvers.undiscounted.newton.DENSE_STATES", 0)
    check(seed)


@pytest.mark.parametrize("nature", ["pessimistic", "optimistic"])
@pytest.mark.parametrize("seed", range(6))
def test_kullback_leibler_balls(seed, nature):
    laws, rewards, settings, *_ = instance(seed)
    model, ball, rate = MDP(laws, rewards, 1, **settings), KullbackLeibler(0.05), 1e-6
    near = lpmdp.solve(model.replace(discount=1 - rate), ball, nature=nature).value
    gain, total = (lpmdp.solve(model, ball, nature=nature, **each) for each in (AVERAGE, TOTAL))
    assert gain.value == pytest.approx(rate * near, abs=1e-3)
    assert total.value == pytest.approx(
        np.where(abs(near) > 1e3, np.copysign(INF, near), near), abs=1e-2
    )


def test_what_floats_cannot_decide_is_refused_with_a_state():
    with pytest.raises(SolverError, match=r"state \d: floats cannot bound its total cost"):
        lpmdp.solve(walk(), KullbackLeibler(2), **TOTAL)


def test_irrational_costs_give_an_enclosure():
    ball = Wasserstein("1/10")
    exact, floats = (lpmdp.solve(four_by_three(), ball, exact=x, **TOTAL) for x in (True, False))
    assert not exact.is_exact and exact.error_bound < 1e-20 and not floats.unrounded
    assert exact.value.astype(float) == pytest.approx(floats.value, abs=floats.error_bound)


def test_a_search_that_goes_nowhere_proves_nothing(monkeypatch):
    monkeypatch.setattr(newton.Newton, "_add", lambda *_: None)
    problem = lpmdp.solve(walk(), exact=True, **TOTAL).problem
    with pytest.raises(newton.UnprovedError):
        bounds.total(problem.criterion.game(problem, None, exact=False), 1e-8)


def test_a_long_chain_with_loops_is_solved_in_floats():
    x, size = np.arange(3001)[:, None], 3000
    stake = np.array([[0, 1]])
    coin = [(F(1, 2), np.minimum(x + stake, size)), (F(1, 2), np.maximum(x - stake, 0))]
    model = lpmdp.from_events(range(size + 1), [0, 1], coin, [(0, x)], 1, terminal=[0, size])
    solution = lpmdp.solve(model, reach=size, tolerance=1e-6)
    assert np.abs(solution.value - x[:, 0] / size).max() <= solution.error_bound <= 1e-6
    assert set(solution.policy[1:-1]) == {1} and not solution.unrounded


def test_the_best_average_reaches_the_far_end_of_a_chain_in_few_iterations():
    solution = lpmdp.solve(lpmdp.load("river-swim", length=150, discount=1), **AVERAGE)
    assert solution.gain == pytest.approx(40 / 3) and solution.iterations < 40


def test_an_average_settles_where_the_two_players_would_chase_each_other():
    problem = Problem(84, [3, 5, 7, 20, 20, 40, 40, 70, 110, 230, 2500])
    near = lpmdp.solve(problem.model.replace(discount=1 - 1e-5), problem.ball, tolerance=1e-2)
    solution = lpmdp.solve(problem.model, problem.ball, **AVERAGE)
    assert solution.gain == pytest.approx(1e-5 * near.value, abs=1e-4) and not solution.unrounded


def test_the_average_of_a_play_that_ends_takes_few_iterations():
    solution = lpmdp.solve(long_walk(50, F(3, 4)), **AVERAGE)
    assert not solution.gain.any() and solution.iterations < 6


def test_a_large_chain_finds_its_stationary_law_by_iteration():
    rng, size = np.random.default_rng(0), 1500
    events = [(F(1, 3), rng.integers(size, size=(size, 1))) for _ in range(3)]
    rewards = rng.integers(9, size=(size, 1))
    model = lpmdp.from_events(range(size), ["go"], events, [(1, rewards)], 1)
    solution = lpmdp.solve(model, **AVERAGE)
    law, h, chain = solution.stationary_law, solution.bias, model.kernel.tocsr()
    assert law @ rewards[:, 0] == pytest.approx(solution.gain[0], abs=1e-8)
    assert rewards[:, 0] + chain @ h - h == pytest.approx(solution.gain, abs=1e-8)
    assert law @ h == pytest.approx(0, abs=1e-8)


def test_a_penalty_costs_the_bias_no_digits():
    laws = {0: {"go": {0: 1}}, 1: {"go": {2: 1}, "never": {1: 1}}, 2: {"go": {2: 1}}}
    model = of_laws(laws, lambda x, a: -1e6 if a == "never" else (0, 1.3, 1)[x])
    solution = lpmdp.solve(model, **AVERAGE)
    assert solution.bias == pytest.approx([0, 0.3, 0]) and not solution.unrounded


def long_walk(size, down, cost=1):
    x = np.arange(size + 1)[:, None]
    moves = [(down, np.maximum(x - 1, 0)), (1 - down, np.minimum(x + 1, size))]
    return lpmdp.from_events(
        range(size + 1), ["go"], moves, [(cost, 1 + 0 * x)], 1, terminal={0: 0}
    )


def test_the_bias_of_a_large_chain_that_ends_slowly():
    x = np.arange(1201)
    solution = lpmdp.solve(long_walk(1200, F(1, 2), 1000), **AVERAGE)
    assert solution.bias == pytest.approx(1000 * x * (2401 - x))


def fair_game(size):
    x = np.arange(size + 1)[:, None]
    coin = [(F(1, 2), np.minimum(x + 1, size)), (F(1, 2), np.maximum(x - 1, 0))]
    return lpmdp.from_events(
        range(size + 1), [0], coin, [(1, 1 + 0 * x)], 1, terminal={0: 0, size: 0}
    )


def test_refinement_bounds_a_walk_of_many_million_steps():
    x, model = np.arange(8193), fair_game(8192)
    for question, true, most in ({"reach": 8192}, x / 8192, 1e-8), (TOTAL, x * (8192 - x), 1e-3):
        solution = lpmdp.solve(model, **question)
        assert np.abs(solution.value - true).max() <= solution.error_bound <= most
        assert not solution.unrounded


def test_a_missed_tolerance_is_an_error_with_a_remedy():
    model, ball = fair_game(1500), Wasserstein(1e-7, support="listed")
    with pytest.raises(ConvergenceError, match="play can last very long") as refusal:
        lpmdp.solve(model, ball, reach=1500)
    tolerance = float(str(refusal.value).split("(tolerance=) ")[1].split(",")[0])
    solution = lpmdp.solve(model, ball, reach=1500, tolerance=tolerance)
    odds = math.log1p(1e-7) - math.log1p(-1e-7)
    true = np.expm1(odds * np.arange(1501)) / np.expm1(odds * 1500)
    assert np.abs(solution.value - true).max() <= solution.error_bound <= tolerance


def lingering(size, sense):
    """The agent may drift away from the one exit, a toss of a coin, for some 9^`size` steps."""
    laws = {
        x: {
            way: {max(x - 1, 0): 1 - up, min(x + 1, size): up}
            for way, up in (("away", F(9, 10)), ("back", F(1, 10)))
        }
        for x in range(1, size + 1)
    }
    laws[0] = {"back": {size + 1: F(1, 3), size + 2: F(2, 3)}}
    return of_laws(laws, lambda x, a: 0, terminal=[size + 1, size + 2], sense=sense)


@pytest.mark.parametrize(
    ("sense", "radius", "value"), [("max", 0, 1 / 3), ("min", 0, 1 / 3), ("max", "1/30", 0.3)]
)
def test_a_plateau_is_bounded_however_long_play_may_linger(sense, radius, value):
    ball = Wasserstein(radius, support="listed") if radius else None
    solution = lpmdp.solve(lingering(300, sense), ball, reach=301)
    assert np.abs(solution.value[:301] - value).max() <= solution.error_bound <= 1e-8
    assert not solution.unrounded


@pytest.mark.parametrize("seed", range(40))
def test_any_plateaus_and_refinement_keep_the_bounds_true(seed, monkeypatch):
    """Half of the kernels are floats, whose rows sum to 1 only roughly."""
    laws, rewards, settings, ball, nature, targets = instance(seed)
    if seed % 2:
        laws = laws.astype(float) * np.random.default_rng(seed).random(laws.shape) ** 3
        laws, ball = laws / laws.sum(axis=2, keepdims=True) * (1 + 1e-13), None
    model, found, answer = MDP(laws, rewards, 1, **settings), [], stopping.Bounds.answer
    questions = AVERAGE, TOTAL, targets
    exact = [lpmdp.solve(model, ball, nature=nature, exact=True, **each) for each in questions]
    monkeypatch.setattr(newton.Newton, "is_slow", True)
    monkeypatch.setattr(stopping, "_SPREADS", [(1e-12, 0.3, 3)[seed % 3]])
    monkeypatch.setattr(stopping.Bounds, "answer", lambda *x: found.append(x[0]) or answer(*x))
    for solution, solver in zip(exact, (bounds.average, bounds.total, bounds.total), strict=True):
        problem = solution.problem
        found.clear()
        with suppress(newton.UnprovedError):
            solver(problem.criterion.game(problem, None, exact=False), 1e-20)
            for low, true, high in zip(found[0].low, solution.value, found[0].high, strict=True):
                assert abs(true) == INF or F(low) <= model.sign * true <= F(high)


def test_a_sum_too_large_for_floats_is_refused():
    with pytest.raises(InputError, match=r"state 1: .* Add --exact"):
        lpmdp.solve(long_walk(40, F(1, 10**9)), **TOTAL)


def test_a_reward_too_small_for_floats_still_adds_up():
    assert lpmdp.solve(MDP([[[1]]], [[F(1, 10**400)]], 1), **TOTAL).value[0] == INF


def test_reaching_takes_labels_and_states_to_avoid():
    model = gambler().replace(labels={"rich": [3, 4]})
    solution = lpmdp.solve(model, reach="rich", avoid=[1], exact=True)
    assert list(solution.value) == [0, 0, F(2, 5), 1, 1]
    assert not lpmdp.solve(model.replace(sense="min"), reach=4).value[:4].any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "--criterion average.* or .*--criterion total"),
        ({"avoid": 0}, "no goal to reach"),
        ({"reach": []}, "has no states"),
        ({"reach": 4, "avoid": 4}, "both to reach and to avoid"),
        ({"reach": 9}, "`reach`"),
        ({"reach": 4, **TOTAL}, "takes no --reach"),
        ({"reach": 4, "horizon": 3}, "takes no --reach"),
        ({"method": "value-iteration", **TOTAL}, "one algorithm"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(InputError, match=message):
        lpmdp.solve(gambler(), **options)


def test_infinite_values_in_tables_and_files(tmp_path):
    for exact in False, True:
        solution = lpmdp.solve(walk(), Wasserstein(1), exact=exact, **TOTAL)
        assert json.loads(json.dumps(solution.to_dict(details=True)))["value"][1:] == ["inf"] * 3
        assert "inf  go" in str(solution) and solution.enclosure[0][1] == INF
        solution.to_csv(tmp_path / "out.csv")
        assert "1,inf,go" in (tmp_path / "out.csv").read_text()


def cycle(rewards, exit_reward=None, others=0):
    """A cycle through the first states. The `others` earn a random reward each, and stop."""
    size, rng = len(rewards), np.random.default_rng(0)
    end = size + others
    laws = {x: {"on": {(x + 1) % size if x < size else end: 1}} for x in range(end)}
    if exit_reward is not None:
        laws[0]["out"] = {end: 1}
    paid = [*rewards, *rng.random(others).tolist()]
    return of_laws(laws, lambda x, a: paid[x] if a == "on" else exit_reward, terminal={end: 0})


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        lambda: cycle([0.1 + 0.2, -0.3], others=1500),
        lambda: cycle([math.pi, 2**0.5, -math.pi - 2**0.5]),
        lambda: cycle([math.pi, 2**0.5, -math.pi - 2**0.5], exit_reward=F(-5)),
        lambda: cycle([-math.pi, -(2**0.5), math.pi + 2**0.5], exit_reward=-5),
        lambda: cycle([math.pi + 5000 - 5000, -math.pi]),
        lambda: cycle([0.1 + 0.2 - 0.3], others=3),
        lambda: MDP(
            [[[1 - math.pi / 4, math.pi / 4]], [[math.pi / 8, 1 - math.pi / 8]]], [[2], [-1]], 1
        ),
    ],
)
def test_a_total_never_rests_on_a_rounding(model, exact):
    with pytest.raises(SolverError, match=r"state 0: .* within the rounding"):
        lpmdp.solve(model(), exact=exact, **TOTAL)


def test_exact_numbers_and_cycles_that_cancel_exactly_keep_their_totals():
    def total(*rewards, **settings):
        return lpmdp.solve(cycle(rewards, **settings), **TOTAL).value[0]

    assert total("0.30000000000000004", -0.3, others=3) == INF
    assert total(F(math.pi), F(2**0.5), -F(math.pi) - F(2**0.5)) == pytest.approx(
        (2 * math.pi + 2**0.5) / 3
    )
    assert total(math.pi, -math.pi, exit_reward=-5) == pytest.approx(math.pi / 2)
    assert total(math.pi * 1e-20, -math.e * 1e-20) == INF


def test_the_rounding_of_a_large_potential_is_no_reward():
    laws, potential = np.array([[0.25, 0.75], [0, 1 - 2**-52]]), np.array([1e6, 1e7]) * math.pi
    with pytest.raises(SolverError, match="within the rounding"):
        lpmdp.solve(MDP(laws[:, None], -(laws @ potential - potential)[:, None], 1), **TOTAL)


@pytest.mark.parametrize("exact", [False, True])
def test_intervals_can_bring_an_outcome_that_the_noise_never_has(exact):
    model = MDP.from_dynamics(
        [0, 1], ["wait"], {0: 1, 1: 0}, lambda x, _, w: max(x, w), lambda x, *_: x, 1, sense="min"
    )
    doubt = lpmdp.Intervals({0: 0.9}, {0: 1, 1: 0.1})
    for question in {"reach": [1]}, {"criterion": "average"}:
        assert list(lpmdp.solve(model, doubt, exact=exact, **question).value) == pytest.approx(
            [1, 1]
        )


def test_a_huge_gain_elsewhere_leaves_the_worst_case_of_a_divergence_accurate():
    laws = [[[0.2, 0.5, 0.3, 0]], [[0.3, 0.3, 0.4, 0]], [[0.6, 0.1, 0.3, 0]], [[0, 0, 0, 1]]]
    model = lpmdp.MDP(laws, [[0], [1], [3], [10**6]], 1)
    found = lpmdp.solve(model, lpmdp.KullbackLeibler(0.02), criterion="average")
    under = lpmdp.solve(model.replace(kernel=found.worst_case), criterion="average")
    assert under.value[0] == pytest.approx(found.value[0], abs=1e-8)
