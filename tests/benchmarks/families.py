"""Seeded families of models, as the plain arrays that every tool starts from."""

from itertools import product
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
from scipy.sparse import csr_array
from scipy.stats import binom, norm, poisson

import lpmdp


class Arrays(NamedTuple):
    """`transitions` is (S, A, S) or sparse (S·A, S); `rewards` is (S, A) or shaped like it."""

    transitions: Any
    rewards: Any
    states: Any
    ball: dict

    def model(self, discount):
        return lpmdp.MDP(self.transitions, self.rewards, discount, states=self.states)

    def expected_rewards(self):
        size = len(self.states)
        if self.rewards.ndim == 3:
            return np.einsum("ijk,ijk->ij", self.transitions, self.rewards)
        if hasattr(self.rewards, "tocsr"):
            return self.transitions.multiply(self.rewards).sum(axis=1).reshape(size, -1)
        return self.rewards


def sparse(successors, values):
    """From two arrays of shape (S, A, K), or that broadcast to it."""
    size, actions, width = successors.shape
    values = np.broadcast_to(values, successors.shape).flatten()
    starts = np.arange(size * actions + 1, dtype=np.int32) * width
    matrix = csr_array(
        (values, successors.astype(np.int32).ravel(), starts), (size * actions, size)
    )
    matrix.sum_duplicates()
    return matrix


def coin_toss(size):
    x, a, y = np.meshgrid(np.arange(size), [-1, 0, 1], np.arange(size), indexing="ij")
    law = binom.pmf(np.arange(size), size - 1, 0.5)
    return Arrays(law[y], a * np.sign(y - x).astype(float), np.arange(size), {})


def random_dense(size):
    rng, actions = np.random.default_rng(size), 5 if size <= 10 else 10 if size <= 50 else 20
    laws = rng.dirichlet(np.ones(size), (size, actions))
    return Arrays(laws, rng.random(laws.shape), np.arange(size), {})


def inventory(size):
    """Order 0 to 18 units; demand is binomial; unsold stock costs."""
    stock, order, demand = np.ix_(np.arange(size), 2 * np.arange(10), np.arange(21))
    law, held = binom.pmf(demand, 20, 0.45), np.minimum(stock + order, size - 1)
    left = np.maximum(held - demand, 0)
    profit = 3 * np.minimum(held, demand) - order - 2 * (order > 0) - 20 * left / size
    return Arrays(sparse(left, law), (law * profit).sum(axis=2) / 10, np.arange(size), {})


def _grid_moves(side):
    cells = np.indices((side, side)).reshape(2, -1).T
    ways = np.array([(0, 1), (1, 0), (0, -1), (-1, 0)])
    slips = ways[(np.arange(4)[:, None] + [0, 1, 3]) % 4]
    reached = np.clip(cells[:, None, None] + slips, 0, side - 1)
    return cells, sparse(reached @ [side, 1], [0.8, 0.1, 0.1])


def _prizes_and_hazards(size, actions):
    draw = np.random.default_rng(0).random((size, 1))
    return np.select([draw < 0.005, draw > 0.95], [1.0, -1.0], -0.04).repeat(actions, axis=1)


def slippery_grid(size):
    """Each step costs a little; one cell in 200 holds a prize and one in 20 a hazard."""
    cells, moves = _grid_moves(round(size**0.5))
    return Arrays(moves, _prizes_and_hazards(len(cells), 4), cells, {})


def goal_grid(size):
    """A single prize in one corner, so values are smooth and information travels far."""
    cells, moves = _grid_moves(round(size**0.5))
    pay = np.zeros((len(cells), 4))
    pay[-1] = 1
    return Arrays(moves, pay, cells, {})


def lattice(size):
    """The slippery grid in three dimensions."""
    side, ways = round(size ** (1 / 3)), np.vstack([np.eye(3, dtype=int), -np.eye(3, dtype=int)])
    cells = np.indices((side,) * 3).reshape(3, -1).T
    slips = ways[(np.arange(6)[:, None] + [0, 1, 2, 4, 5]) % 6]
    reached = np.clip(cells[:, None, None] + slips, 0, side - 1)
    moves = sparse(reached @ [side**2, side, 1], [0.8, 0.05, 0.05, 0.05, 0.05])
    return Arrays(moves, _prizes_and_hazards(len(cells), 6), cells, {})


def network(size):
    """Walks on a small-world graph, under its shortest-path metric."""
    graph = nx.connected_watts_strogatz_graph(size, 6, 0.1, seed=0)
    rng = np.random.default_rng(0)
    successors = np.array([rng.choice(list(graph[x]), (4, 3)) for x in range(size)])
    moves = sparse(successors, rng.dirichlet(np.ones(3), (size, 4)))
    return Arrays(moves, rng.random((size, 4)), np.arange(size), {"metric": graph})


def roads(size):
    """The slippery grid with one deep trap, under shortest paths along roads of random lengths."""
    moves, pay, cells, _ = slippery_grid(size)
    pay[len(cells) // 3] = -100
    graph, rng = nx.grid_2d_graph(*cells[-1] + 1), np.random.default_rng(0)
    nx.set_edge_attributes(graph, {edge: int(rng.integers(1, 4)) for edge in graph.edges}, "weight")
    return Arrays(moves, pay, cells, {"metric": graph})


def histories(size):
    """Remark 3.1: the state is the last h of 4 classes, and the agent predicts the next."""
    length, rng = round(np.log(size) / np.log(4)), np.random.default_rng(0)
    classes = np.array([-2, -1, 1, 2])
    successors = np.arange(size)[:, None, None] * 4 % size + np.zeros((4, 1), int) + np.arange(4)
    laws = rng.dirichlet(np.full(4, 3), (size, 1))
    states = np.array(list(product(classes, repeat=length)))
    rewards = sparse(successors, np.eye(4))
    return Arrays(sparse(successors, laws), rewards, states, {"support": "listed"})


# The families from here on are kept out of all tuning.


def tandem_queues(size):
    """Two queues in a row, with one server to place."""
    side = round(size**0.5)
    cells = np.indices((side, side)).reshape(2, -1).T
    events = np.array([[(1, 0), (-1, 1), (0, 0)], [(1, 0), (0, -1), (0, 0)]])
    reached = cells[:, None, None] + events
    inside = ((reached >= 0) & (reached < side)).all(axis=3, keepdims=True)
    moves = sparse(np.where(inside, reached, cells[:, None, None]) @ [side, 1], [0.25, 0.6, 0.15])
    return Arrays(moves, -np.repeat((cells @ [1, 1.5])[:, None], 2, axis=1) / side, cells, {})


def maintenance(size):
    """Three parts wear out, each the sooner the more worn. Replacing several shares a set-up."""
    side = round(size ** (1 / 3))
    wear, subsets = np.indices((side,) * 3).reshape(3, -1).T, np.array([*product((0, 1), repeat=3)])
    kept = (wear[:, None] * (1 - subsets))[:, :, None]
    chance = [0.2, 0.3, 0.4] + 0.4 * kept / side
    laws = np.where(subsets, chance, 1 - chance).prod(axis=3)
    moves = sparse(np.minimum(kept + subsets, side - 1) @ [side**2, side, 1], laws)
    is_down = (kept == side - 1).any(axis=(2, 3))
    cost = subsets @ [1, 0.7, 0.4] + 1.5 * subsets.any(axis=1) + 10 * is_down
    return Arrays(moves, -cost, wear, {"metric": "manhattan"})


def reservoirs(size):
    """Two dams on one river. Power grows with the head, and floods and a dry town cost."""
    side = round(size**0.5)
    levels = np.indices((side, side)).reshape(2, -1).T
    upper, lower = levels.T[:, :, None, None]
    wanted, inflow = np.array([*product((0, 3, 6), repeat=2)]).T[:, :, None], np.arange(10)
    law = poisson.pmf(inflow, 3) / poisson.cdf(9, 3)
    first, second = np.minimum(wanted[0], upper), np.minimum(wanted[1], lower)
    above = upper - first + inflow
    below = lower - second + first + np.maximum(above - side + 1, 0)
    power = (first * (1 + upper / side) + second * (1 + lower / side)) / 10
    profit = power - 0.5 * np.maximum(below - side + 1, 0) - 0.2 * np.maximum(2 - second, 0)
    moves = sparse(np.minimum(above, side - 1) * side + np.minimum(below, side - 1), law)
    return Arrays(moves, profit @ law, levels, {})


def epidemic(size):
    """Dense: the number infected, under five degrees of lockdown, and with full hospitals dear."""
    now, lockdown, then = np.ix_(np.arange(size), np.linspace(0, 0.8, 5), np.arange(size))
    share = now / (size - 1)
    caught = 1 - np.exp(-0.002 - 1.2 * (1 - lockdown) * share)
    laws = binom.pmf(then, size - 1, 0.5 * share + (1 - share) * caught)
    cost = then / size + 4 * np.maximum(then / size - 0.2, 0) + lockdown**2 + 0 * now
    return Arrays(laws, -cost, np.arange(size), {})


def fishery(size):
    """Ricker's growth with lognormal noise, from what is left by one of ten rates of harvest."""
    stock, rate = np.ix_(np.arange(size) / size, np.arange(10) / 15)
    left, shock = (stock * (1 - rate))[:, :, None], np.linspace(-3, 3, 25)
    grown = left * np.exp(0.8 * (1 - left / 0.6) + 0.15 * shock)
    law = norm.pdf(shock) / norm.pdf(shock).sum()
    moves = sparse(np.minimum(np.rint(grown * size), size - 1), law)
    return Arrays(moves, 10 * stock * rate + 0.8 * np.log(1 - rate), np.arange(size), {})
