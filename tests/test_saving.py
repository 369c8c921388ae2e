"""A saved model reads back as itself."""

from fractions import Fraction

import networkx as nx
import numpy as np
import pytest

import lpmdp
from lpmdp import MDP, Wasserstein
from lpmdp.ambiguity.ball import radii_by_row

WHOLE_FORMATS = ["toml", "json", "npz"]


def chain(ball=None, states=(0, Fraction(1, 3), 2.5), **settings):
    """Ragged actions, a terminal state, and rewards on transitions that have no mass."""
    third = Fraction(1, 3)
    laws = [[[third, 2 * third, 0], [0, 0, 1]], [[0.1, 0.2, 0.7], [0, 1, 0]], [[0, 0, 1]] * 2]
    return MDP(
        laws,
        np.arange(18).reshape(3, 2, 3) / 8 - 1,
        "9/11",
        states=states,
        actions=['é "x"', "stop"],
        allowed=[[1, 1], [1, 0], [1, 1]],
        terminal=states[2:],
        ball=ball,
        name="chain",
        **settings,
    )


def laws(kernel):
    return kernel.start.tolist(), kernel.successor.tolist(), kernel.weights.exact.tolist()


def assert_same(first, second):
    for field in "states", "actions", "terminal", "discount", "sense", "name":
        assert getattr(first, field) == getattr(second, field), field
    assert (first.states.ids, first.actions.ids) == (second.states.ids, second.actions.ids)
    assert laws(first.kernel) == laws(second.kernel)
    assert (first.true_kernel is None) == (second.true_kernel is None)
    if first.true_kernel is not None:
        assert laws(first.true_kernel) == laws(second.true_kernel)
    one, other = (lpmdp.solve(model, model.ball, exact=True) for model in (first, second))
    assert one.q.tolist() == other.q.tolist()


MODELS = {
    "plain": chain,
    "costs": lambda: chain(Wasserstein("1/7", 2), sense="min"),
    "listed": lambda: chain(Wasserstein(0.5, support="listed")),
    "radii": lambda: chain(Wasserstein([[0.1, "1/3"], [0.2, 0], [0, 0]])),
    "function": lambda: chain(Wasserstein(0.25, metric=lambda x, y: (x != y) * Fraction(2, 3))),
    "graph": lambda: chain(Wasserstein(0.25, metric=nx.path_graph("abc")), states=["a", "b", "c"]),
    "vectors": lambda: chain(Wasserstein(1, metric="manhattan"), states=[(0, 0), (0, 0.5), (1, 1)]),
    "ids": lambda: chain(
        Wasserstein(0.5, metric="index"),
        states=lpmdp.MDP(np.ones((3, 1, 3)) / 3, np.zeros((3, 1)), 0.5).states,
    ),
    "coins": lambda: lpmdp.load("coin-toss", coins=3).replace(
        true_kernel=lpmdp.load("coin-toss", coins=3, bias=0.4).kernel
    ),
    "machine": lambda: lpmdp.load("machine-replacement"),
}


@pytest.mark.parametrize("suffix", WHOLE_FORMATS)
@pytest.mark.parametrize("name", MODELS)
def test_round_trip(name, suffix, tmp_path, caplog):
    model, path = MODELS[name](), tmp_path / f"m.{suffix}"
    model = model.replace(name=model.name or "m")
    lpmdp.save(model, path)
    back = lpmdp.load(path)
    assert_same(model, back)
    assert not caplog.records
    if model.ball is not None:
        radii = (radii_by_row(m.ball.radius, m.choices).exact.tolist() for m in (model, back))
        assert next(radii) == next(radii)


def test_labels_that_no_file_holds_are_reported(tmp_path, caplog):
    lpmdp.save(chain(states=["1/2", "1/3", "1/4"]), tmp_path / "m.toml")
    assert "became names" in caplog.text
    assert lpmdp.load(tmp_path / "m.toml").states.coordinates is None
