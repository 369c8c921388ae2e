"""The discounted value of a Markov chain."""

from unittest.mock import Mock

import numpy as np
import pytest
from helpers.walks import walk

from lpmdp import solve
from lpmdp.markov import discounted
from lpmdp.markov.laws import Laws


def test_a_slow_chain_that_would_fill_in_is_not_factorised(monkeypatch):
    """The thresholds are lowered, so that a small chain counts as slow and as filling in."""
    monkeypatch.setattr(discounted, "FEW_PRODUCTS", 10)
    monkeypatch.setattr(discounted, "_MOST_ELIMINATION", 1e4)
    monkeypatch.setattr(discounted, "envelope", envelope := Mock(wraps=discounted.envelope))
    monkeypatch.setattr("scipy.sparse.linalg.splu", None)
    rng, size = np.random.default_rng(0), 120
    successors = rng.integers(0, size, (size, 1, 3))
    successors[:30] = (np.arange(1, 31) % 30)[:, None, None]
    model = walk(successors, rewards := rng.random((size, 1)), 0.99, None)
    truth = np.linalg.solve(np.eye(size) - 0.99 * model.kernel[:, 0], rewards[:, 0])
    assert solve(model).value == pytest.approx(truth, abs=1e-7)
    assert envelope.called


@pytest.mark.parametrize("scale", [1e-250, 1, 1e250])
def test_the_series_needs_few_products_for_several_closed_classes(scale):
    """The plain series would need about 20,000."""
    rng, size = np.random.default_rng(0), 300
    successor = np.arange(size).repeat(8) // 100 * 100 + rng.integers(100, size=8 * size)
    chain = Laws(8 * np.arange(size + 1), successor, np.full(8 * size, 1 / 8))
    b = rng.random(size)
    x, _ = discounted.improve(chain, 0.999, scale * b, scale * 1e-9, 400, up_to_constant=False)
    truth = np.linalg.solve(np.eye(size) - 0.999 * chain.matrix().toarray(), b)
    assert x / scale == pytest.approx(truth, rel=1e-8)


def test_classes_that_drift_apart_get_more_products_and_not_more_backups():
    """Each prize on a lattice makes a nearly closed class of its own."""
    side, ways = 14, np.vstack([np.eye(3, dtype=int), -np.eye(3, dtype=int)])
    cells = np.indices((side,) * 3).reshape(3, -1).T
    slips = ways[(np.arange(6)[:, None] + ([0] * 16 + [1, 2, 4, 5])) % 6]
    successors = np.clip(cells[:, None, None] + slips, 0, side - 1) @ [side**2, side, 1]
    draw = np.random.default_rng(0).random((len(cells), 1)).repeat(6, axis=1)
    rewards = np.select([draw < 0.005, draw > 0.95], [1.0, -1.0], -0.04)
    assert solve(walk(successors, rewards, 0.999, None)).iterations < 40
