"""Chains against dense linear algebra and closed forms, in both arithmetics."""

import numpy as np
import pytest

from lpmdp.arithmetic.rationals import mpq
from lpmdp.markov import laws as storage
from lpmdp.markov.chain import Chain, probability_of_ever
from lpmdp.markov.laws import Laws
from lpmdp.markov.rational_functions import polynomial, real_roots, resolvent


def halves(successors, exact):
    """Each state moves to each of its two successors with probability 1/2."""
    masses = np.full(successors.size, mpq(1, 2) if exact else 0.5)
    return Laws(2 * np.arange(len(successors) + 1), successors.ravel(), masses)


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("seed", range(10))
def test_the_long_run_is_that_of_the_limiting_matrix(seed, exact):
    rng, size = np.random.default_rng(seed), 12
    successors = np.clip(np.arange(size)[:, None] + rng.integers(-2, 3, (size, 2)), 0, size - 1)
    chain, P = Chain.of(halves(successors, exact)), halves(successors, False).matrix().toarray()
    limit = np.linalg.matrix_power((np.eye(size) + P) / 2, 2**20)
    reward, targets = rng.integers(10, size=size), np.arange(size) % 5 == 0
    gain = chain.gain(earned := reward * (mpq(1) if exact else 1.0))
    assert gain.astype(float) == pytest.approx(limit @ reward)
    bias = np.linalg.solve(np.eye(size) - P + limit, reward - limit @ reward)
    assert chain.bias(earned, gain).astype(float) == pytest.approx(bias, abs=1e-8)
    assert chain.stationary().astype(float) == pytest.approx(np.diag(limit), abs=1e-9)
    P[targets] = np.eye(size)[targets]
    hits = np.linalg.matrix_power(P, 2**20) @ targets
    found = probability_of_ever(chain.laws, targets[chain.laws.successor]).astype(float)
    assert found[~targets] == pytest.approx(hits[~targets])


@pytest.mark.parametrize(("size", "exact"), [(100_000, False), (10_000, True)])
def test_a_long_gamblers_ruin(size, exact):
    fortune = np.arange(size + 1)
    successors = fortune[:, None] + np.outer(fortune % size > 0, [-1, 1])
    laws = halves(successors, exact)
    wins = probability_of_ever(laws, laws.successor == size)
    assert abs(wins * size - fortune).max() <= (0 if exact else 1e-6)


def test_scipy_and_the_sort_merge_alike(monkeypatch):
    row, successor, mass = np.random.default_rng(0).integers(0, 4, (3, 30))
    row.sort()
    laws = Laws.of_sorted(5, row, successor, mass / 2)
    by_sort = laws.merged()
    monkeypatch.setattr(storage, "_MANY_ENTRIES", 0)
    assert all(map(np.array_equal, by_sort, laws.merged()))
    assert by_sort.mean(1).tolist() == np.bincount(row, mass / 2, 5).tolist()


def test_the_resolvent_of_a_cycle_and_the_roots_of_a_polynomial():
    cycle = halves(np.array([[1, 1], [0, 0]]), exact=True)
    top, bottom = resolvent(cycle, np.array([mpq(1), mpq(0)]))[0]
    assert top * polynomial(1, 0, -1) == bottom
    roots = real_roots(polynomial(-2, 0, 1) * polynomial(1, 0, 1))
    assert sorted(map(float, roots)) == [-(2**0.5), 2**0.5]
