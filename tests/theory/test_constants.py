"""The Lipschitz constants, against brute force."""

from fractions import Fraction as F
from itertools import combinations

import networkx as nx
import numpy as np
import pytest
from helpers.verify import verdicts
from helpers.walks import walk
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import euclidean, paper_constants, random_laws, random_points, wasserstein
from scipy.sparse import csr_array

from lpmdp import MDP, Wasserstein, verify

seeds = st.integers(0, 10**9)
either_arithmetic = pytest.mark.parametrize("exact", [False, True])


@settings(max_examples=20)
@given(seeds, st.sampled_from([1, 2]), st.sampled_from([1, 2, 1.5]), st.booleans())
def test_constants_against_brute_force(seed, dimension, order, exact):
    rng = np.random.default_rng(seed)
    laws, rewards = random_laws(rng, (4, 2, 4)), rng.integers(-5, 6, (4, 2, 4))
    points, actions = random_points(rng, 4, dimension), [0, int(rng.integers(1, 4))]
    model = MDP(laws, rewards, 0.2, states=points, actions=actions)
    result = verify(model, Wasserstein(0.4, order), backend="compiled", exact=exact)
    expected = paper_constants(laws, rewards, euclidean(points), actions, order)
    assert [float(size) for size in result.constants.values()] == pytest.approx(expected, rel=1e-6)
    apart = paper_constants(laws, rewards, euclidean(points), [0, 1e9], order)
    assert [float(result.state_constants[name]) for name in ("L_r", "L_P")] == pytest.approx(
        apart, rel=1e-6
    )
    assert "violated" not in verdicts(result).values()
    if result.bound is not None:
        assert (
            result.instance_bound <= result.state_constants["bound"] + 1e-9 <= result.bound + 2e-9
        )


@pytest.mark.parametrize("kind", ["plane", "graph", "discrete"])
@pytest.mark.parametrize(("size", "support"), [(14, 14), (66, 2)])
def test_constants_under_other_metrics(kind, size, support):
    import ot

    rng = np.random.default_rng(1)
    points, graph = random_points(rng, size, 2), nx.cycle_graph(size)
    states, metric, distance = {
        "plane": (points, None, euclidean(points)),
        "graph": (range(size), graph, nx.floyd_warshall_numpy(graph)),
        "discrete": (None, "discrete", 1 - np.eye(size)),
    }[kind]
    laws, rewards = random_laws(rng, (size, 1, size), support).astype(float), rng.random((size, 1))
    result = verify(
        MDP(laws, rewards, 0.01, states=states), Wasserstein(0.3, metric=metric), backend="compiled"
    )
    pairs = list(zip(*np.triu_indices(size, 1), strict=True))
    assert result.constants == pytest.approx(
        {
            "L_r": max(abs(rewards[x, 0] - rewards[y, 0]) / distance[x, y] for x, y in pairs),
            "L_P": max(
                ot.emd2(laws[x, 0], laws[y, 0], distance) / distance[x, y] for x, y in pairs
            ),
        }
    )


@either_arithmetic
def test_rewards_known_only_where_listed(exact):
    laws = csr_array([[0.5, 0.5, 0], [0, 0.5, 0.5], [0, 0.5, 0.5]])
    rewards = csr_array([[0, 1, 0], [0, 2, 3], [0, 4, 9]])
    model = MDP(laws, rewards, 0.5, states=[0, 1, 2])
    result = verify(model, Wasserstein(0.1, support="listed"), exact=exact)
    assert result.constants == {"L_r": 6, "L_P": 1}
    assert result.verdict == "holds"


@given(seeds)
def test_listed_rewards_against_brute_force(seed):
    rng = np.random.default_rng(seed)
    laws, points = random_laws(rng, (10, 5), support=3).astype(float), random_points(rng, 5, 2)
    rewards, d = rng.random((10, 5)) * (laws > 0), euclidean(points)
    model = MDP(csr_array(laws), csr_array(rewards), 0.01, states=points, actions=[0, 0.1])
    result = verify(model, Wasserstein(0.1, support="listed"), backend="compiled")
    slopes = [
        abs(rewards[i, y] - rewards[j, z]) / (d[i // 2, j // 2] + abs(i % 2 - j % 2) / 10 + d[y, z])
        for (i, y), (j, z) in combinations(np.argwhere(laws), 2)
    ]
    assert result.constants["L_r"] == pytest.approx(max(slopes))


@either_arithmetic
@pytest.mark.parametrize("seed", range(3))
def test_repeated_and_shifted_laws_hide_no_larger_constant(seed, exact):
    rng, cells = np.random.default_rng(seed), np.indices((3, 3)).reshape(2, -1).T
    masses = random_laws(rng, (2, 3))
    few = np.array([np.kron(row, masses[k]) for row in np.eye(3, dtype=int) for k in (0, 1)])
    laws, d = few[rng.integers(0, 4, (9, 1))], euclidean(cells)
    model = MDP(laws.repeat(2, axis=1), np.zeros((9, 2)), 0.01, states=cells, actions=["a", "b"])
    found = verify(model, Wasserstein(0.1), backend="compiled", exact=exact).constants["L_P"]
    pairs = combinations(range(9), 2)
    ratios = (wasserstein(laws[x, 0], laws[z, 0], d, 1) / d[x, z] for x, z in pairs)
    assert float(found) == pytest.approx(max(ratios))


def test_the_constant_of_the_kernel_counts_a_near_tie_in_a_late_block():
    """αL_P is just below 1 in the first pairs and just above it in the last."""
    size, gap = 500, F(1, 10**11)
    points = [(100 * k, 0) for k in range(size)]
    points[1], points[-1] = (1 + gap, 0), (100 * (size - 2) + 1 - gap, 0)
    points[2:4] = [(50, 1), (50, -1)]
    successors = np.full((size, 1, 1), 2)
    successors[[1, -1]] = 3
    result = verify(
        walk(successors, np.zeros((size, 1)), 0.5, points), Wasserstein(0.1), backend="compiled"
    )
    assert result.verdict != "holds"
    assert result.evidence.constants.L_P.enclosure.high >= 2 / (1 - gap)


def test_a_transport_problem_that_pot_fails_is_solved_exactly(monkeypatch):
    import ot

    rng = np.random.default_rng(0)
    laws, points = rng.dirichlet(np.ones(13), (13, 1)), [(k, k * k % 7) for k in range(13)]
    model = MDP(laws, np.zeros((13, 1)), 0.1, states=points)
    expected, calls = verify(model, Wasserstein(0.1), backend="compiled").constants, []
    monkeypatch.setattr(ot, "emd", lambda *_, **__: (calls.append(1), {"result_code": 3}))
    found = verify(model, Wasserstein(0.1), backend="compiled").constants
    assert calls and found == pytest.approx(expected)
