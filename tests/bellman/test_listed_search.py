"""Graph distances found near their sources, and long rows, against plain tables and scans."""

import networkx as nx
import numpy as np
import pytest
from oracles import primal_optimum
from scipy import sparse

from lpmdp import MDP, Wasserstein, solve
from lpmdp.bellman import cost_index
from lpmdp.bellman.sampled import sampled_step, sampled_target
from lpmdp.model import geometry
from lpmdp.model.metrics import ground_metric

SIZE = 260


@pytest.fixture(scope="module")
def ring():
    """Short rows and two long ones, each with its own rewards, and a graph with a hub."""
    rng, shape = np.random.default_rng(0), (SIZE, SIZE)
    laws = sparse.diags_array([1.0, 2.0, 1.0], offsets=[-3, 0, 2], shape=shape).toarray()
    laws[0], laws[9, :50], laws[9, 160:] = 1, 1, 1
    laws = sparse.csr_array(laws / laws.sum(axis=1, keepdims=True))
    rewards = sparse.csr_array((rng.normal(size=laws.nnz), laws.indices, laws.indptr), shape)
    graph = nx.cycle_graph(SIZE)
    graph.add_edges_from((0, x) for x in range(7, 100, 7))
    for edge in graph.edges:
        graph.edges[edge]["weight"] = rng.integers(1, 5) / 10
    return MDP(laws, rewards, 0.3, states=range(SIZE)), graph, nx.floyd_warshall_numpy(graph)


def test_local_searches_give_the_distances_of_the_table(ring, monkeypatch):
    monkeypatch.setattr(geometry, "_BLOCK", 100)
    model, graph, table = ring
    paths, (first, second) = ground_metric(graph, model.kernel), np.indices(table.shape)
    for pairs in abs(first - second) < 6, (first * second) % 17 == 1:
        assert paths.distances(first[pairs], second[pairs]) == pytest.approx(table[pairs])
    source, target, length = paths.near(np.arange(SIZE), np.full(SIZE, 0.65))
    assert np.array_equal([source, target], np.nonzero(table <= 0.65))
    assert length == pytest.approx(table[source, target])
    assert [10 * paths.power(3, y, 1).high for y in range(SIZE)] == np.rint(10 * table[3]).tolist()


@pytest.mark.parametrize(("on_graph", "order"), [(0, 1), (0, 2), (1, 1), (1, "inf")])
def test_listed_support_agrees_with_a_scan_of_the_table(ring, monkeypatch, on_graph, order):
    model, graph, table = ring
    states = np.arange(SIZE)
    metric, table = (graph, table) if on_graph else (None, abs(states[:, None] - states))
    found = solve(model, Wasserstein(0.3, order, metric=metric, support="listed"))
    monkeypatch.setattr(cost_index, "_longest_scan", lambda states: states)
    wanted = solve(model, Wasserstein(0.3, order, metric=table.round(1), support="listed"))
    assert found.value == pytest.approx(wanted.value, abs=1e-7)


@pytest.mark.parametrize("ball", [{"support": "listed"}, {"unlisted_reward": 9}])
def test_the_sampled_steps_of_a_long_row_average_to_its_step(monkeypatch, ball):
    monkeypatch.setattr(cost_index, "_longest_scan", lambda states: 4)
    laws, states = np.eye(70), np.arange(8)
    laws[0, :8] = 1 / 8
    laws = sparse.csr_array(laws)
    rewards = sparse.csr_array((np.cos(np.arange(laws.nnz)), laws.indices, laws.indptr))
    balls = Wasserstein(1, **ball).around(MDP(laws, rewards, 0.5, states=range(70)))
    step = sampled_step(balls, np.zeros(70))
    wanted = primal_optimum(laws.data[:8], rewards.data[:8], abs(states[:, None] - states), 1)
    assert np.mean([sampled_target(step, 0, k) for k in states]) == pytest.approx(wanted)
