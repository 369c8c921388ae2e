"""The compiled searches for the worst destination: on a line, in a tree and on a graph."""

import networkx as nx
import numpy as np
import pytest
from helpers.walks import walk
from oracles import euclidean, primal_optimum, random_points

from lpmdp import MDP, Wasserstein, bellman_step, solve
from lpmdp.bellman.compiled import CompiledStep


@pytest.mark.parametrize("metric", ["line", "euclidean", "manhattan", "grid graph", "ring"])
@pytest.mark.parametrize("order", [1, 2, 1.25])
@pytest.mark.parametrize("shape", ["linear", "convex", "concave", "rough"])
def test_pruned_searches_miss_nothing(metric, order, shape):
    """Smooth functions are where planes prune, and where a wrong bound would show."""
    rng, size = np.random.default_rng(3), 400
    points = random_points(rng, size, 1 if metric == "line" else 2)
    distance, ground = euclidean(points), None
    if metric == "manhattan":
        distance, ground = np.abs(points[:, None] - points).sum(axis=2), metric
    if metric in ("grid graph", "ring"):
        points = np.indices((20, 20)).reshape(2, -1).T
        ground = nx.grid_2d_graph(20, 20)
        ground = nx.cycle_graph(list(ground)) if metric == "ring" else ground
        distance = nx.floyd_warshall_numpy(ground)
    height = points @ [1, 0.4][: points.shape[1]] / points.max()
    v = {
        "linear": height,
        "convex": height**2,
        "concave": -(height**2),
        "rough": height + rng.random(size) / 20,
    }[shape]
    model = walk(rng.integers(0, size, (size, 1, 2)), np.zeros((size, 1)), 0.5, points)
    for s, radius in zip(range(0, size, 80), [0.1, 1, 3, 8, 30], strict=True):
        step = bellman_step(
            model, Wasserstein(radius, order, metric=ground), model.states[s], 0, 2 * v
        )
        assert step.value == pytest.approx(
            primal_optimum(model.kernel[s, 0], v, distance**order, radius**order), abs=1e-7
        )


def test_the_graph_search_survives_outgrowing_its_buffer():
    size = 600
    model = walk(np.arange(size)[:, None, None], np.zeros((size, 1)), 0.5, range(size))
    v = np.sqrt(np.arange(size)) + np.random.default_rng(0).random(size) / 100
    for s in 5, 300, 599:
        on_line, on_graph = (
            bellman_step(model, Wasserstein(3, 2, metric=metric), s, 0, v).value
            for metric in (None, nx.path_graph(size))
        )
        assert on_graph == pytest.approx(on_line, abs=1e-12)


def test_multipliers_on_a_line_are_accurate():
    x = np.arange(20)
    model = MDP(np.eye(20)[:, None], np.tile(np.sqrt(x + 1), (20, 1, 1)), 0.9, states=x)
    for radius in 1e-7, 1:
        where = model, Wasserstein(radius, 2), 19, 0
        assert bellman_step(*where).multiplier == pytest.approx(
            float(bellman_step(*where, exact=True).multiplier)
        )


def test_the_worst_case_stays_in_the_ball_at_a_high_order():
    model = MDP(np.eye(3)[:, None], [[1], [1], [0]], 0.5, states=[0, 1, 1000])
    assert solve(model, Wasserstein(1, 50)).worst_case.law(1, 0) == {1: 1}


def dense_line(seed, size):
    rng = np.random.default_rng(seed)
    laws = rng.dirichlet(np.ones(size), (size, 1))
    return MDP(laws, rng.random(laws.shape), 0.5, states=range(size)), rng


def test_a_long_row_finds_moves_far_less_steep_than_its_last():
    model, rng = dense_line(0, 20)
    step, row = CompiledStep(Wasserstein(0.3).around(model), prices=True), np.array([0])
    distance = np.abs(np.arange(20)[:, None] - np.arange(20))
    for v in 1000 * rng.random(20), rng.random(20):
        f = model.rewards.values.floats[0] + v / 2
        expected = primal_optimum(model.kernel[0, 0], f, distance, 0.3)
        assert step.values(v, row)[0][0] == pytest.approx(expected, abs=1e-6)


def test_a_line_is_searched_until_its_plan_is_within_the_slack():
    model, _ = dense_line(1, 40)
    for slack in 1e-2, 1e-3, 1e-4:
        step = CompiledStep(Wasserstein(1).around(model))
        assert step.values(np.zeros(40), np.arange(40), slack)[1] < 1.001 * slack
