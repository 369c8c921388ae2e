"""The conformance suite: every way of solving one Wasserstein step, on the same problems."""

from fractions import Fraction as F
from math import comb

import cvxpy as cp
import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import dual_optimum, dual_value, euclidean, primal_optimum, random_laws, random_points
from scipy.sparse import csr_array

import lpmdp
from lpmdp.bellman import cvxpy_solvers, wasserstein_lp
from lpmdp.bellman.compiled import CompiledStep

WAYS = {
    "compiled": {},
    "exact": {"exact": True},
    "cvxpy": {"backend": "cvxpy"},
    **{
        name: {"solver": name}
        for name in ("ECOS", "CLARABEL", "HIGHS")
        if name in cp.installed_solvers()
    },
}
every_way = pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)

GRID = list(range(6))
LAW = [F(n, 20) for n in (2, 3, 5, 4, 1, 5)]
BUMPY = [3, -1, 4, 1, -5, 2]
HALF, NANO = F(1, 2), F(1, 10**9)


def times(factor, values):
    return [factor * value for value in values]


def binomial(n, p):
    return [comb(n, k) * p**k * (1 - p) ** (n - k) for k in range(n + 1)]


# law, outcomes, points, radius, order, and the answer.
HARD = {
    "no budget on a fine grid": (LAW, BUMPY, times(F(1, 1000), GRID), 0, 4, F(8, 5)),
    "twins trade for free": ([F(1, 4)] * 4, [2, -1, 0, 5], [0, 0, 1, 1], 0, 1, -HALF),
    "near twins do not": ([HALF, F(1, 4), F(1, 4)], [1, 0, 2], [0, 1000 * NANO, 1], 0, 2, 1),
    "tiny budget": ([HALF, 0, HALF], [1, 0, 2], [0, NANO, 1], NANO / 10, 1, F(7, 5)),
    "tiny, order 4": ([HALF, 0, HALF], [1, 0, 2], [0, 10 * NANO, 1], NANO, 4, F(14999, 10000)),
    "ball holds everything": (LAW, BUMPY, GRID, 10**9, 2, -5),
    "tiny outcomes": (LAW, times(NANO, BUMPY), GRID, HALF, 1, F(-8, 5) * NANO),
    "huge outcomes": (LAW, times(10**9, BUMPY), GRID, HALF, 2, -150_000_000),
    "common offset": (LAW, [10**6 + y for y in BUMPY], GRID, HALF, 2, 10**6 - F(3, 20)),
    "tiny points": (LAW, BUMPY, times(1000 * NANO, GRID), 500 * NANO, 2, F(-3, 20)),
    "huge points": (LAW, BUMPY, times(1000, GRID), 500, 4, F(93, 80)),
    "vanishing masses": (
        [F(1, 10**300), F(1, 10**100), HALF, HALF - F(1, 10**300) - F(1, 10**100)],
        [4, 0, 3, 1], GRID[:4], HALF, 2, F(5, 4) - F(1, 10**100) + F(2, 10**300),
    ),
    "binomial tails": (
        binomial(7, F(1, 100)), [5, 3, 4, 0, 2, -3, 1, -4], list(range(8)), F(1, 10), 4,
        F(48656262207583, 10**13),
    ),
    "two worst laws": ([0, 1, 0], [0, 1, 0], [0, 1, 2], HALF, 1, HALF),
    "budget ends on a vertex": ([0, HALF, HALF], [0, 2, 3], [0, 1, 3], HALF, 1, F(3, 2)),
    "constant outcomes": ([F(1, 3)] * 3, [7, 7, 7], [2, -1, F(1, 3)], 1, 2, 7),
    "one point": ([1], [3], [0], 1, 1, 3),
    "radius below floats": (LAW, BUMPY, GRID, F(1, 10**400), 1, F(8, 5) - F(7, 10**400)),
}  # fmt: skip


def assert_conforms(result, law, outcomes, points, radius, order, answer):
    """The value is right, and the plan and the multiplier each prove it."""
    cost = [[abs(x - y) ** order for y in points] for x in points]
    is_exact = isinstance(result.value, F)
    slack = F(0 if is_exact else 1, 10**11)
    allowed = slack * (max(outcomes) - min(outcomes) + F(max(map(abs, outcomes)), 1000))
    assert abs(F(result.value) - answer) <= min(F(result.error_bound), allowed)

    plan = np.full((len(law), len(law)), F(0))
    for pair, mass in result.plan.items():
        plan[pair] = F(mass)
    assert plan.min() >= 0
    assert abs(plan.sum(axis=1) - law).max() <= slack
    assert abs(plan.sum(axis=0) - [F(mass) for mass in result.law]).max() <= slack
    assert (plan * cost).sum() <= radius**order * (1 + slack)
    assert abs(plan.sum(axis=0) @ outcomes - answer) <= allowed
    assert result.multiplier >= 0
    assert dual_value(law, outcomes, cost, radius**order, F(result.multiplier)) >= answer - allowed


@every_way
@pytest.mark.parametrize("case", HARD.values(), ids=HARD)
def test_hard_cases(case, way):
    assert_conforms(lpmdp.worst_case(*case[:5], **way), *case)


@pytest.mark.parametrize("case", HARD.values(), ids=HARD)
def test_hard_cases_on_a_shortlist(case, monkeypatch):
    monkeypatch.setattr(wasserstein_lp, "_WHOLE_ROW", 0)
    assert_conforms(lpmdp.worst_case(*case[:5], backend="cvxpy"), *case)


@given(st.integers(0, 10**9), st.sampled_from([1, 2, 3]), st.integers(-4, 2))
def test_a_large_row_loses_nothing_by_its_shortlist(seed, order, reach):
    rng = np.random.default_rng(seed)
    law, points = list(random_laws(rng, (24,))), rng.integers(0, 40, 24).tolist()
    shapes = rng.integers(-4, 5, 24), np.array(points), np.square(points), np.eye(24)[0] * -1e9
    outcomes = (shapes[rng.integers(4)] + shapes[rng.integers(3)]).astype(int).tolist()
    case = law, outcomes, points, int(rng.integers(1, 9)) * F(10) ** reach, order
    answer = lpmdp.worst_case(*case, exact=True).value
    assert_conforms(lpmdp.worst_case(*case, backend="cvxpy"), *case, answer)


@every_way
@given(
    st.integers(0, 10**9),
    st.integers(1, 6),
    st.sampled_from([1, 2, 3]),
    st.integers(-9, 9),
    st.integers(-4, 2),
)
def test_against_the_exact_dual(way, seed, size, order, height, reach):
    rng = np.random.default_rng(seed)
    law = list(random_laws(rng, (size,)))
    outcomes = times(F(10) ** height, rng.integers(-4, 5, size).tolist())
    points = times(F(1, 3), rng.integers(0, 8, size).tolist())
    radius = int(rng.integers(0, 9)) * F(10) ** reach
    cost = [[abs(x - y) ** order for y in points] for x in points]
    case = law, outcomes, points, radius, order, dual_optimum(law, outcomes, cost, radius**order)
    assert_conforms(lpmdp.worst_case(*case[:5], **way), *case)


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("radius", [0, F(1, 1000), F(2, 3), 3, 100])
def test_search_on_the_multiplier_along_a_line(engine, order, radius):
    rng = np.random.default_rng(order)
    points = np.cumsum(rng.integers(1, 4, 18)).tolist()
    for outcomes in (rng.integers(-9, 9, 18).tolist(), [0] * 9 + [1] * 9, points):
        law = random_laws(rng, (18,))
        model = lpmdp.MDP([[law]] * 18, [[outcomes]] * 18, 0.5, states=points)
        step = CompiledStep(lpmdp.Wasserstein(radius, order).around(model))
        (value,), error = step.values(np.zeros(18), np.array([0]))
        assert (
            abs(F(value) - lpmdp.worst_case(law, outcomes, points, radius, order, exact=True).value)
            <= error
            < 1e-10
        )
        source, target, mass, _ = step.transport(0)
        assert mass @ np.take(outcomes, target) == pytest.approx(value, abs=1e-10)
        assert mass @ euclidean(points)[source, target] ** order <= float(radius**order) * (
            1 + 1e-12
        )


def geometry_of(kind, size, rng):
    """States, the `metric` argument, and the distances."""
    points = random_points(rng, size, 1 if kind == "line" else 2)
    if kind == "graph":
        graph = nx.connected_watts_strogatz_graph(size, 4, 0.2, seed=1)
        nx.set_edge_attributes(
            graph, {edge: int(rng.integers(1, 4)) for edge in graph.edges}, "weight"
        )
        return range(size), graph, nx.floyd_warshall_numpy(graph)
    if kind == "discrete":
        return None, kind, 1 - np.eye(size)
    if kind == "manhattan":
        return points, kind, np.abs(points[:, None] - points).sum(axis=2)
    return points, euclidean(points) if kind == "matrix" else None, euclidean(points)


@pytest.mark.parametrize("kind", ["line", "plane", "manhattan", "matrix", "graph", "discrete"])
@pytest.mark.parametrize("rewards", ["by choice", "table", "listed", "filled"])
@pytest.mark.parametrize(("size", "order"), [(7, 1), (80, 1), (80, 2), (70, 1.5)])
def test_each_search_with_each_form_of_reward(kind, rewards, size, order):
    rng = np.random.default_rng(size)
    states, metric, distance = geometry_of(kind, size, rng)
    laws = random_laws(rng, (size, 1, size), support=4).astype(float)
    table = rng.integers(-9, 9, (size, 1, size)) / 4
    given, settings = table, {}
    if rewards == "by choice":
        given, table = table[:, :, 0], np.repeat(table[:, :, :1], size, axis=2)
    elif rewards != "table":
        given = csr_array(np.where(laws > 0, table, 0)[:, 0])
        settings = {"support": "listed"} if rewards == "listed" else {"unlisted_reward": -1}
        table = np.where(laws > 0, table, 1e4 if rewards == "listed" else -1)
    model = lpmdp.MDP(laws, given, 0.9, states=states)
    radii = rng.choice([0.1, 0.5, 2], (size, 1))
    ball = lpmdp.Wasserstein(radii, order, metric=metric, **settings)

    solution = lpmdp.solve(model, ball)
    for s in range(0, size, size // 7):
        f = table[s, 0] + 0.9 * solution.value
        expected = primal_optimum(laws[s, 0], f, distance**order, radii[s, 0] ** order)
        assert solution.value[s] == pytest.approx(expected, abs=1e-7)
        assert solution.worst_case[s, 0] @ f == pytest.approx(expected, abs=1e-7)
    for way in WAYS["cvxpy"], WAYS["exact"]:
        step = lpmdp.bellman_step(model, ball, model.states[1], 0, solution.value, **way)
        assert float(step.value) == pytest.approx(solution.value[1], abs=1e-7)


@pytest.mark.parametrize("name", ["coin-toss", "machine-replacement"])
def test_the_cvxpy_problem_has_the_value_of_the_step(name):
    model, ball = lpmdp.load(name), lpmdp.Wasserstein(0.5, 2)
    where = model, ball, 1, model.actions[0], lpmdp.solve(model).value
    assert lpmdp.step_problem(*where).solve() == pytest.approx(lpmdp.bellman_step(*where).value)


@pytest.mark.parametrize("radius", [0.1, 0.5, 2])
def test_the_scaled_problem_has_natures_gain_in_units_of_the_best_single_move(radius):
    p, f = np.array(LAW, float), np.array(BUMPY, float)
    cost = np.subtract.outer(GRID, GRID) ** 2
    best_move = max(
        min(p[i], radius**2 / cost[i, j]) * (f[i] - f[j]) for i in GRID for j in GRID if i != j
    )
    gain = p @ f - primal_optimum(p, f, cost, radius**2)
    model = lpmdp.MDP([[LAW]] * 6, [[BUMPY]] * 6, 0.5, states=GRID)
    scaled = lpmdp.step_problem(model, lpmdp.Wasserstein(radius, 2), 0, 0, [0] * 6, scaled=True)
    assert scaled.solve() == pytest.approx(gain / best_move)


@pytest.fixture
def first_solver_lies(monkeypatch):
    """Every solver but HiGHS reports `optimal` with a useless plan and multiplier."""
    honest = wasserstein_lp.run_solver

    def run(problem, solver, tolerance):
        status = honest(problem, solver, tolerance)
        if solver != "HIGHS":
            problem.variables()[0].value *= 0.5
            problem.constraints[1].save_dual_value(np.full(problem.constraints[1].shape, 50.0))
        return status

    monkeypatch.setattr(wasserstein_lp, "run_solver", run)
    monkeypatch.setattr(cvxpy_solvers, "_installed", lambda: ["ECOS", "CLARABEL", "HIGHS"])


@pytest.mark.skipif("ECOS" not in WAYS, reason="needs ECOS")
def test_a_loose_answer_is_solved_again(first_solver_lies):
    solution = lpmdp.solve(lpmdp.load("machine-replacement"), lpmdp.Wasserstein(1), backend="cvxpy")
    assert solution.backend == "cvxpy with ECOS and HIGHS"
    assert solution.value == pytest.approx([21, 25, 26, 30], abs=1e-9)


def test_a_loose_answer_from_a_named_solver_is_an_error(first_solver_lies):
    with pytest.raises(lpmdp.SolverError, match="stayed loose"):
        lpmdp.worst_case(LAW, BUMPY, GRID, HALF, solver="CLARABEL")


def test_ctrl_c_inside_ecos_is_not_taken_for_a_failure(monkeypatch):
    ecos = pytest.importorskip("ecos")
    monkeypatch.setattr(ecos, "solve", lambda *_, **__: {"info": {"exitFlag": -4}})
    with pytest.raises(KeyboardInterrupt):
        lpmdp.worst_case(LAW, BUMPY, GRID, HALF, backend="cvxpy")


def test_worst_case_of_one_law_needs_no_square_array():
    size = 20_000
    step = lpmdp.worst_case(np.full(size, 1 / size), np.arange(size), np.arange(size), 0)
    assert step.value == pytest.approx((size - 1) / 2)
