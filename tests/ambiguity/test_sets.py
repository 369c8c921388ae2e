"""Total variation, intervals, divergence and order infinity, against independent optima."""

from fractions import Fraction as F
from itertools import permutations
from math import inf

import gmpy2
import numpy as np
import pytest
from helpers.sets import LAW, OUTCOMES, ball_of, repeated
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import euclidean, random_laws, random_points
from scipy.optimize import linprog
from scipy.sparse import csr_array

import lpmdp
from lpmdp import (
    MDP,
    ConvexSet,
    InputError,
    Intervals,
    KullbackLeibler,
    TotalVariation,
    Wasserstein,
)

KINDS = ["tv", "intervals", "kl", "order inf"]
seeds = st.integers(0, 10**9)


def divergence_optimum(p, f, radius):
    """The dual, max over λ of −λ log E exp(−f / λ) − λε, by ternary search in 400 bits."""
    with gmpy2.context(precision=400):
        pairs = [(gmpy2.mpfr(F(m)), gmpy2.mpfr(F(y))) for m, y in zip(p, f, strict=True) if m]
        least, total = min(y for _, y in pairs), sum(m for m, _ in pairs)

        def dual(log_price):
            price = gmpy2.exp(log_price)
            mean = sum(m * gmpy2.exp((least - y) / price) for m, y in pairs) / total
            return least - price * (gmpy2.log(mean) + gmpy2.mpfr(F(radius)))

        low, high = gmpy2.mpfr(-100), gmpy2.mpfr(100)
        for _ in range(70):
            left, right = (2 * low + high) / 3, (low + 2 * high) / 3
            low, high = (left, high) if dual(left) < dual(right) else (low, right)
        return F(*map(int, dual(low).as_integer_ratio()))


def optimum(kind, p, f, size):
    """The least mean of f in Fractions, by brute force or by duality."""
    states = range(len(p))
    if kind == "kl":
        return divergence_optimum(p, f, size)
    if kind == "order inf":
        return sum(p[i] * min(f[j] for j in states if abs(i - j) <= 4 * size) for i in states)
    if kind == "tv":  # The dual caps the outcomes at a level, and pays for the span below it.
        capped = ((sum(m * min(y, cap) for m, y in zip(p, f, strict=True)), cap) for cap in f)
        return max(mean - min(size, 1) * (cap - min(f)) for mean, cap in capped)
    means = []
    for order in permutations(states):  # Each order of filling gives a vertex.
        law = [max(m - size, 0) for m in p]
        for i in order:
            law[i] = min(p[i] + size, law[i] + 1 - sum(law))
        means.append(np.dot(law, f))
    return min(means)


def ways(kind):
    return [{}, {"backend": "cvxpy"}] + [{"exact": True}] * (kind != "kl")


@pytest.mark.parametrize(("radius", "answer"), [(0, F(23, 10)), ("1/2", F(11, 10)), (1, 1)])
def test_total_variation_by_hand(radius, answer):
    for way in ways("tv"):
        step = lpmdp.bellman_step(repeated(LAW, OUTCOMES), TotalVariation(radius), 0, 0, **way)
        assert abs(F(step.value) - answer) <= step.error_bound <= 1e-12


@pytest.mark.parametrize("kind", KINDS)
@given(seeds, st.integers(1, 5), st.integers(-9, 9), st.sampled_from([0, "1e-6", "1/4", "1/3", 50]))
def test_one_step_conforms(kind, seed, states, height, size):
    rng, size = np.random.default_rng(seed), F(size)
    p = list(random_laws(rng, (states,)))
    f = [F(10) ** height * y for y in rng.integers(-2, 3, states).tolist()]
    model, ball = repeated(p, f), ball_of(kind, [[p]] * states, size)
    answer, scale = optimum(kind, p, f, size), F(10) ** height
    for way in ways(kind):
        step = lpmdp.bellman_step(model, ball, 0, 0, **way)
        oracle = scale / 10**20 if kind == "kl" else 0
        assert abs(F(step.value) - answer) <= F(step.error_bound) + oracle
        assert step.error_bound <= scale * (1e-7 if "backend" in way else 1e-12)
        assert step.law.min() >= 0
        assert float(step.law.sum()) == pytest.approx(1, abs=1e-12)
        assert float(step.law @ f / scale) == pytest.approx(float(step.value / scale), abs=1e-12)


@pytest.mark.parametrize(
    ("p", "f", "radius"),
    [
        (LAW, OUTCOMES, 1e-40),
        (LAW, OUTCOMES, 1e-26),
        (LAW, OUTCOMES, 1e-12),
        (LAW, OUTCOMES, 0.9162907318741551),  # −log 0.4, where the lowest outcome takes all.
        (LAW, OUTCOMES, 0.91629073),
        (LAW, [10**9 + y for y in OUTCOMES], 0.1),
        ([F(1, 10**300), 1 - F(1, 10**300)], [0, 1], 1),
        ([F(1, 10**300), 1 - F(1, 10**300)], [0, 1], 1e-9),
        ([1 - F(1, 10**12), F(1, 10**12)], [0, 1], 1e-13),
        ([F(1, 10**20), F(1, 2), F(1, 2) - F(1, 10**20)], [0, F(1, 10**14), 1], 3),
        ([0, F(1, 2), F(1, 2)], [-100, 0, 1], 0.1),
    ],
)
def test_hard_divergence_steps(engine, p, f, radius):
    step = lpmdp.bellman_step(repeated(p, f), KullbackLeibler(radius), 0, 0)
    assert abs(F(step.value) - divergence_optimum(p, f, radius)) <= step.error_bound
    assert step.error_bound <= 1e-12 * max(map(abs, f))
    used = step.law > 0
    divergence = step.law[used] @ np.log(step.law[used] / np.array(p, float)[used])
    assert divergence <= radius + 1e-14


def random_problem(seed, states=4):
    rng = np.random.default_rng(seed)
    laws, shape = random_laws(rng, (states, 2, states)), (states, 2, states)[: rng.integers(2, 4)]
    rewards, sense = rng.integers(-5, 6, shape), str(rng.choice(["max", "min"]))
    model = MDP(
        laws,
        rewards,
        "4/5",
        states=range(states),
        sense=sense,
        terminal={0: 0} if seed % 2 else None,
    )
    return model, laws, np.broadcast_to(rewards.reshape(states, 2, -1), laws.shape)


@pytest.mark.parametrize("nature", ["pessimistic", "optimistic"])
@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=5)
@given(seeds)
def test_whole_solves_meet_the_bellman_equation(kind, nature, seed):
    (model, laws, rewards), size = random_problem(seed), F(1, 4)
    ball = ball_of(kind, laws, size)
    found = [lpmdp.solve(model, ball, nature=nature, **way) for way in ways(kind)]
    reference = found[-1] if kind != "kl" else found[0]
    v = np.array([F(x) for x in reference.value])
    side = model.sign * (1 if nature == "pessimistic" else -1)
    for s in range(len(model.terminal), 4):
        outcomes = [list(side * (rewards[s, a] + model.discount * v)) for a in range(2)]
        q = [side * optimum(kind, list(laws[s, a]), outcomes[a], size) for a in range(2)]
        best = max(q) if model.sense == "max" else min(q)
        assert abs(best - v[s]) <= 2 * reference.error_bound
    for solution in found:
        allowed = solution.error_bound + reference.error_bound
        assert abs(solution.value - v).max() <= allowed + 1e-15 <= 1e-6
        followed = lpmdp.evaluate(model, solution.policy, ball, nature=nature)
        assert followed.value == pytest.approx(v.astype(float), abs=1e-6)


@given(seeds, st.sampled_from(["all", "listed"]))
def test_total_variation_is_wasserstein_under_the_discrete_metric(seed, support):
    model, radii = random_problem(seed)[0], np.random.default_rng(seed).integers(0, 11, (4, 2)) / 10
    one = lpmdp.solve(model, TotalVariation(radii, support=support), exact=True)
    two = lpmdp.solve(model, Wasserstein(radii, metric="discrete", support=support), exact=True)
    assert (one.value == two.value).all()
    floats = lpmdp.solve(model, TotalVariation(radii, support=support))
    assert abs(floats.value - one.value).max() <= floats.error_bound + 1e-15


@pytest.mark.parametrize("kind", ["intervals", "kl", "tv"])
def test_large_models_with_wide_rows(kind):
    rng, size = np.random.default_rng(0), 150
    laws, rewards = rng.dirichlet(np.ones(size), (size, 3)), rng.normal(size=(size, 3, size))
    model = MDP(laws, rewards, 0.95)
    ball = Intervals(laws / 2, laws * 2) if kind == "intervals" else ball_of(kind, laws, 0.2)
    solution = lpmdp.solve(model, ball)
    assert solution.error_bound <= 1e-8
    steps = [lpmdp.step_problem(model, ball, 7, a, solution.value).solve() for a in range(3)]
    assert solution.q[7] == pytest.approx(steps, abs=1e-5)
    assert solution.value == pytest.approx(solution.q.max(axis=1), abs=2e-8)
    if kind == "intervals":
        f, box = rewards[7, 0] + 0.95 * solution.value, np.outer(laws[7, 0], [0.5, 2])
        lowest = linprog(f, A_eq=np.ones((1, size)), b_eq=[1], bounds=box).fun
        assert solution.q[7, 0] == pytest.approx(lowest, abs=1e-7)


@pytest.mark.parametrize("support", ["all", "listed"])
@pytest.mark.parametrize("size", [20, 250])
def test_order_infinity_in_the_plane(size, support):
    rng = np.random.default_rng(size)
    points, laws = random_points(rng, size, 2), random_laws(rng, (size, 1, size), 6).astype(float)
    rewards, radii = rng.normal(size=(size, 1)), rng.choice([0, 1, 2, 5], (size, 1))
    ball = Wasserstein(radii, "inf", support=support)
    v, distance = lpmdp.solve(MDP(laws, rewards, 0.9, states=points), ball).value, euclidean(points)
    for s in range(size):
        allowed = (distance <= radii[s] + 1e-9) & ((laws[s] > 0) | (support == "all"))
        worst = laws[s, 0] @ np.where(allowed, v, 1e9).min(axis=1)
        assert v[s] == pytest.approx(rewards[s, 0] + 0.9 * worst, abs=1e-7)


def test_order_infinity_compares_distances_exactly():
    def worst(radius):  # In floats, 0.4 − 0.1 is above 0.3.
        return lpmdp.worst_case([0, 1], [0, 1], [0.1, 0.4], radius, inf).value

    assert (worst(0.3), worst(F(3, 10) - F(1, 10**30))) == (0, 1)


def test_a_model_of_intervals_has_no_ordinary_problem():
    lower, upper = csr_array([[0.1, 0], [0, 1]]), csr_array([[0.9, 0.9], [0, 1]])
    model = Intervals(lower, upper).model([[1], [0]], 0.5)
    both = lpmdp.extremes(model, exact=True)
    assert (both.worst.value[0], both.best.value[0]) == (F(20, 19), F(20, 11))
    assert "Intervals" in str(lpmdp.solve(model))
    for job in (
        lambda: lpmdp.solve(model, TotalVariation(0.1)),
        lambda: lpmdp.solve(model, KullbackLeibler(0.1)),
        lambda: lpmdp.linear_program(model),
        lambda: np.asarray(model.kernel),
    ):
        with pytest.raises(InputError, match="only intervals"):
            job()


@pytest.mark.parametrize(
    ("lower", "upper", "message"),
    [
        ([0.6, 0.6], [1, 1], "state 0, action 0: the set is empty.*sum to 1.2"),
        ([0, 0], [0.4, 0.4], "state 0, action 0: the set is empty"),
        ([0, 0], [0, 0], "state 0, action 0: every upper bound is 0"),
        ([0.5, 0], [0.4, 1], r"next state 0: the interval is \[0.5, 0.4\]"),
        ([0.5, 0], [0, 1], r"next state 0: the interval is \[0.5, 0\]"),
        ([F(1, 2) + F(1, 10**30), 0], [F(1, 2), 1], "next state 0: the interval"),
        ([0, 0], [np.nan, 1], "next state 0: the interval"),
    ],
)
def test_bad_intervals(lower, upper, message):
    with pytest.raises(InputError, match=message):
        Intervals([[lower], [[0, 1]]], [[upper], [[0, 1]]]).model([[1], [0]], 0.5)


@pytest.mark.parametrize("third", [0.333333, 0.333334])
def test_rounded_intervals_are_rescaled(third):
    bounds = np.full((3, 1, 3), third)
    solution = lpmdp.solve(Intervals(bounds, bounds).model([[3], [0], [0]], 0.5), exact=True)
    assert solution.value.tolist() == [4, 1, 1]
    assert "rescaled" in str(solution)


def test_intersections():
    model, points = repeated([0, 1, 0], [0, 4, 2]), np.arange(3)
    same_mean = ConvexSet(lambda law, nominal: [points @ law == points @ nominal])
    for ball, answer in (
        (Wasserstein(0.5) & same_mean, 2.5),  # A quarter goes each way.
        (same_mean & Wasserstein(0.5, 2) & TotalVariation(0.1), 3.7),
        (Wasserstein(1, inf) & Intervals([[[0, 0, 0]]] * 3, [[[0, 1, 0.5]]] * 3), 3),
        (same_mean & KullbackLeibler(1), 4),
    ):
        step = lpmdp.bellman_step(model, ball, 0, 0)
        assert abs(step.value - answer) <= step.error_bound <= 1e-7


@pytest.mark.parametrize("ball", [KullbackLeibler(1), ConvexSet(lambda law: [])])
def test_exact_mode_says_why_not(ball):
    with pytest.raises(InputError, match="no exact answer, because"):
        lpmdp.solve(lpmdp.load("machine-replacement"), ball, exact=True)


def test_sets_on_the_command_line(cli):
    base = "solve", "machine-replacement", "--radius", "1/4"
    assert "Total-variation ball: radius 0.25" in cli(*base, "--ball", "TV").out
    assert "order inf" in cli(*base, "--order", "inf", "--seed", "3").out
    assert "best case" in cli(*base, "--ball", "kl", "--nature", "both").out
    assert '"optimistic": {' in cli(*base, "--nature", "both", "--json").out
    for extra, message in (
        (["--ball", "kl", "--metric", "index"], "--metric has no meaning"),
        (["--ball", "intervals"], "the model has none"),
    ):
        code, _, error = cli(*base, *extra)
        assert (code, message in error) == (2, True)


def test_bounds_that_sum_to_one_over_the_actions_are_not_taken_for_transposed():
    lower = [[[0.25, 0], [0.75, 0]], [[0, 0.5], [0, 0.5]]]
    bounds = lpmdp.Intervals(lower, np.ones((2, 2, 2)))
    found = lpmdp.solve(bounds.model([[1, 1], [0, 0]], 0.5), exact=True)
    assert found.policy[0] == 1 and found.value[0] * 5 == 8
