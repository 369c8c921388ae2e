"""Independent evidence: slow, plain computations that share no code with lpmdp."""

from fractions import Fraction
from itertools import combinations, product

import numpy as np
from scipy.optimize import linprog


def dual_optimum(p, f, cost, budget):
    """The step's value in Fractions: the dual at each λ where two of its lines cross."""
    sources = [i for i in range(len(p)) if p[i]]
    prices = {Fraction(0)} | {
        Fraction(f[j] - f[k]) / (cost[i][k] - cost[i][j])
        for i in sources
        for j, k in combinations(range(len(f)), 2)
        if cost[i][j] != cost[i][k]
    }
    return max(dual_value(p, f, cost, budget, price) for price in prices if price >= 0)


def dual_value(p, f, cost, budget, price):
    cheapest = [min(y + price * c for y, c in zip(f, row, strict=True)) for row in cost]
    return sum(mass * least for mass, least in zip(p, cheapest, strict=True)) - price * budget


def primal_optimum(p, f, cost, budget):
    """The step's value in floats, from the textbook program and SciPy's HiGHS."""
    p, cost = np.asarray(p, float), np.asarray(cost, float)
    p, cost = p[p > 0], cost[p > 0]
    rows = np.kron(np.eye(len(p)), np.ones(len(f)))
    return linprog(np.tile(f, len(p)), cost.reshape(1, -1), [float(budget)], rows, p).fun


def wasserstein(p, q, distance, order):
    size = len(p)
    marginals = np.vstack([np.kron(np.eye(size), np.ones(size)), np.tile(np.eye(size), size)])
    cost = (np.asarray(distance, float) ** order).ravel()
    optimum = linprog(cost, A_eq=marginals, b_eq=np.append(p, q).astype(float)).fun
    return max(optimum, 0) ** (1 / order)


def euclidean(points):
    points = np.asarray(points, float).reshape(len(points), -1)
    return np.linalg.norm(points[:, None] - points, axis=2)


def paper_constants(transitions, rewards, distance, actions, order):
    """L_r and L_P straight from Assumptions 2.1 and 2.4, over all pairs of arguments."""
    states, apart = range(len(distance)), euclidean(actions)
    pairs = list(product(states, range(len(actions))))
    triples = list(product(states, range(len(actions)), states))
    of_rewards = max(
        abs(rewards[x, a, y] - rewards[z, b, w]) / (distance[x, z] + apart[a, b] + distance[y, w])
        for (x, a, y), (z, b, w) in combinations(triples, 2)
    )
    of_kernel = max(
        wasserstein(transitions[x, a], transitions[z, b], distance, order)
        / (distance[x, z] + apart[a, b])
        for (x, a), (z, b) in combinations(pairs, 2)
    )
    return float(of_rewards), of_kernel


def random_laws(rng, shape, support=None):
    """Laws with small denominators, as Fractions; the last axis is the next state."""
    weights = np.zeros(shape, int)
    for index in np.ndindex(*shape[:-1]):
        count = support or rng.integers(1, shape[-1] + 1)
        weights[index][rng.choice(shape[-1], count, replace=False)] = rng.integers(1, 9, count)
    as_fraction = np.frompyfunc(lambda top, bottom: Fraction(int(top), int(bottom)), 2, 1)
    return as_fraction(weights, weights.sum(axis=-1, keepdims=True))


def random_points(rng, count, dimension):
    """Distinct whole points, in no order."""
    side = int(2 * count ** (1 / dimension)) + 1
    cells = rng.choice(side**dimension, count, replace=False)
    return np.column_stack(np.unravel_index(cells, (side,) * dimension))
