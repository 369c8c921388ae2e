"""A saved model reads back as itself."""

import json
from fractions import Fraction
from fractions import Fraction as F
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from helpers.payoffs import PAYOFFS, balls, pair

import lpmdp
from lpmdp import MDP, Intervals, KullbackLeibler, TotalVariation, Wasserstein
from lpmdp.ambiguity.radii import radii_by_row

WHOLE_FORMATS = ["toml", "json", "npz"]


def chain(ball=None, states=(0, Fraction(1, 3), 2.5), unit=1, **settings):
    """Ragged actions, a terminal state, and rewards on transitions that have no mass."""
    third = Fraction(1, 3)
    laws = [[[third, 2 * third, 0], [0, 0, 1]], [[0.1, 0.2, 0.7], [0, 1, 0]], [[0, 0, 1]] * 2]
    return MDP(
        laws,
        (np.arange(18).reshape(3, 2, 3) / 8 - 1) * [[[unit]], [[1]], [[0]]],
        "9/11",
        states=states,
        actions=['é "x"', "stop"],
        allowed=[[1, 1], [1, 0], [1, 1]],
        terminal=states[2:],
        ball=ball,
        name="chain",
        **settings,
    )


def intervals():
    bounds = Intervals([[["1/5", 0.5]], [[0, 1]]], [[["2/3", 0.8]], [[0, 1]]])
    return bounds.model([[1], [0]], "1/2", terminal=[1])


def laws(kernel):
    return kernel.start.tolist(), kernel.successor.tolist(), kernel.weights.exact.tolist()


def assert_same(first, second):
    for field in "states", "actions", "terminal", "discount", "sense", "name":
        assert getattr(first, field) == getattr(second, field), field
    assert (first.states.ids, first.actions.ids) == (second.states.ids, second.actions.ids)
    assert laws(first.listing) == laws(second.listing)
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
    "variation": lambda: chain(TotalVariation([[0.1, "1/3"], [0.2, 0], [0, 0]], support="listed")),
    "intervals": lambda: intervals(),
    "scenarios": lambda: lpmdp.load("coin-toss", coins=2).replace(
        ball=lpmdp.Scenarios([lpmdp.load("coin-toss", coins=2, bias=b) for b in ("2/5", "3/5")])
    ),
    "scenarios with rewards": lambda: chain(lpmdp.Scenarios({"a": chain(), "b": chain(unit=-3)})),
    "scenarios with a noise": lambda: lpmdp.load("newsvendor").replace(
        ball=lpmdp.Scenarios([lpmdp.load("newsvendor")] * 2)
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
    if hasattr(model.ball, "radius"):
        radii = (radii_by_row(m.ball.radius, m.choices).exact.tolist() for m in (model, back))
        assert next(radii) == next(radii)


def test_labels_that_no_file_holds_are_reported(tmp_path, caplog):
    lpmdp.save(chain(states=["1/2", "1/3", "1/4"]), tmp_path / "m.toml")
    assert "became names" in caplog.text
    assert lpmdp.load(tmp_path / "m.toml").states.coordinates is None


@pytest.mark.parametrize("suffix", WHOLE_FORMATS)
def test_a_set_that_no_file_holds_is_refused(suffix, tmp_path):
    with pytest.raises(lpmdp.InputError, match="ball=None"):
        lpmdp.save(chain(lpmdp.ConvexSet(lambda law: [])), tmp_path / f"m.{suffix}")
    assert not list(tmp_path.iterdir())


def test_a_divergence_ball_is_kept(tmp_path):
    lpmdp.save(chain(KullbackLeibler(0.1)), tmp_path / "m.toml")
    ball = lpmdp.load(tmp_path / "m.toml").ball
    assert (type(ball), ball.radius) == (KullbackLeibler, Fraction(1, 10))


@pytest.mark.parametrize("suffix", ["csv", "tsv", "tra", "drn"])
@pytest.mark.parametrize("name", ["plain", "costs", "vectors", "coins", "machine", "intervals"])
def test_flat_formats_keep_the_values(name, suffix, tmp_path):
    model, path = MODELS[name](), tmp_path / f"m.{suffix}"
    lpmdp.save(model, path)
    back = lpmdp.load(path, discount=model.discount, sense=model.sense)
    values = [
        lpmdp.solve(m, None if m.has_law else m.ball, exact=True).value.tolist()
        for m in (model, back)
    ]
    # A .tra file holds doubles.
    assert values[1] == (pytest.approx(values[0], rel=1e-14) if suffix == "tra" else values[0])
    assert back.choices.is_terminal.tolist() == model.choices.is_terminal.tolist()


@pytest.mark.parametrize(
    ("name", "suffix", "loss"),
    [
        ("machine", "csv", "the discount"),
        ("machine", "tra", "--sense min"),
        ("machine", "drn", "coordinates or only ids"),
        ("plain", "csv", "rows of probability 0"),
        ("plain", "tra", "changes the robust ones"),
        ("plain", "tra", "the labels of the states"),
        ("plain", "drn", "changes the robust ones"),
        ("costs", "csv", "the ball"),
        ("coins", "csv", "the true kernel"),
    ],
)
def test_losses_are_named(name, suffix, loss, tmp_path, caplog):
    lpmdp.save(MODELS[name](), tmp_path / f"m.{suffix}")
    assert loss in caplog.text


def test_a_table_keeps_radii_and_ids(tmp_path):
    for name in "radii", "ids":
        lpmdp.save(MODELS[name](), tmp_path / f"{name}.csv")
    model, back = MODELS["radii"](), lpmdp.load(tmp_path / "radii.csv", discount="9/11")
    assert (back.ball.radius[0, 1], back.ball.radius[1, 0]) == (Fraction(1, 3), Fraction(1, 5))
    values = [lpmdp.solve(m, m.ball, exact=True).value.tolist() for m in (model, back)]
    assert values[0] == values[1]
    assert lpmdp.load(tmp_path / "ids.csv", discount=0.5).states.coordinates is None


def test_names_stay_text_in_a_spreadsheet(tmp_path):
    names = ["=1+1", "'@a", "-x"]
    lpmdp.save(chain(states=names), tmp_path / "m.csv")
    rows = (tmp_path / "m.csv").read_text().splitlines()
    assert not any(row[0] in "=@-" for row in rows)
    assert lpmdp.load(tmp_path / "m.csv", discount=0.5).states == names
    lpmdp.save(chain(states=["a\r=1+1", "b", "c"]), tmp_path / "m.csv")
    assert lpmdp.load(tmp_path / "m.csv", discount=0.5).states == ["a\n=1+1", "b", "c"]


def test_storm_agrees_with_a_written_file(tmp_path):
    stormpy = pytest.importorskip("stormpy")
    model = chain()
    lpmdp.save(model, tmp_path / "m.drn")
    read = stormpy.build_model_from_drn(str(tmp_path / "m.drn"))
    assert (read.nr_states, read.nr_choices) == (3, 4)
    assert [entry.value for entry in read.transition_matrix.get_row(0)] == [1 / 3, 2 / 3]
    earned = read.reward_models["reward"].state_action_rewards
    assert earned[:3] == pytest.approx(model.rewards.expected(model.kernel)[:3])


def test_convert_completes_a_model_once(cli):
    Path("t.csv").write_text(
        "state,action,next_state,probability,reward\na,go,a,1/3,1\na,go,b,2/3,0\nb,go,end,1,0\n"
    )
    options = "--discount", "0.5", "--metric", "discrete", "--unlisted-reward", "-1"
    assert cli("convert", "t.csv", "t.toml", *options).code == 0
    direct, stored = (
        json.loads(cli("solve", *source, "--radius", "0.1", "--exact", "--json").out)["value"]
        for source in (("t.csv", *options), ("t.toml",))
    )
    assert direct == stored
    assert "--metric" in cli("convert", "t.csv", "u.toml", "--discount", 0.5, "--radius", 1).err
    assert "--discount" in cli("convert", "t.csv", "u.toml").err
    assert not Path("u.toml").exists()
    assert cli("convert", "t.csv", "t.drn").code == 0
    assert "also the input" in cli("convert", "t.csv", "./t.csv").err


def test_a_stale_companion_is_not_adopted(cli):
    Path("m.srew").write_text("4 1\n0 100\n")
    outcome = cli("convert", "machine-replacement", "m.tra")
    assert outcome.code == 2
    assert "m.srew" in outcome.err
    for _ in range(2):
        assert cli("convert", "machine-replacement", "n.tra").code == 0
    Path("n.trew").rename("n2.trew")  # Still a part of n.tra, and so an input.
    assert "n2.trew exists" in cli("convert", "n.tra", "n2.tra").err


def test_plain_arrays_and_damaged_archives(tmp_path):
    path = tmp_path / "m.npz"
    np.savez(path, transitions=[[[0.5, 0.5]], [[0, 1]]], rewards=[[5], [-1]], discount=0.95)
    assert lpmdp.solve(lpmdp.load(path), exact=True).value.tolist() == [Fraction(-60, 7), -20]
    np.savez(path, transitions=np.array([Fraction(1)]), rewards=[1])
    with pytest.raises(lpmdp.InputError, match="Python objects"):
        lpmdp.load(path)
    lpmdp.save(chain(), path)
    whole, arrays = path.read_bytes(), dict(np.load(path))
    path.write_bytes(whole[:-100])
    with pytest.raises(lpmdp.InputError, match="not a whole"):
        lpmdp.load(path)
    np.savez(path, **arrays | {"next_state": arrays["next_state"] + 9})
    with pytest.raises(lpmdp.InputError, match="`next_state`"):
        lpmdp.load(path)


@pytest.mark.parametrize("suffix", WHOLE_FORMATS)
@pytest.mark.parametrize("shape", [(2, 1), (2, 1, 2)])
def test_a_rule_for_unlisted_rewards_means_the_same_after_saving(shape, suffix, tmp_path):
    """The rule replaces rewards of pairs, but not a table, even one that holds the same numbers."""
    ball = Wasserstein("1/2", unlisted_reward=-9)
    model = MDP(np.eye(2)[:, None], np.ones(shape), "1/2", states=[0, 1], ball=ball, name="m")
    lpmdp.save(model, tmp_path / f"m.{suffix}")
    back = lpmdp.load(tmp_path / f"m.{suffix}")
    assert_same(model, back)
    assert lpmdp.solve(back, ball, exact=True).value[0] == (2 if len(shape) == 3 else -8)


@pytest.mark.parametrize("suffix", ["toml", "json", "npz"])
@pytest.mark.parametrize("form", ["choice", "table", "listed"])
def test_files_keep_payoffs(tmp_path, form, suffix):
    model, _ = pair(form, "min")
    lpmdp.save(model, tmp_path / f"model.{suffix}")
    models = model, lpmdp.load(tmp_path / f"model.{suffix}")
    own, back = (lpmdp.solve(each, balls(form)["wasserstein"], exact=True) for each in models)
    assert own.q.tolist() == back.q.tolist()


@pytest.mark.parametrize("states", [None, range(5)], ids=["ids", "points"])
def test_a_table_keeps_payoffs(tmp_path, states):
    laws = np.asarray(pair()[0].kernel)
    model = lpmdp.MDP(laws, np.arange(10).reshape(5, 2), 0.9, states=states, terminal=PAYOFFS)
    lpmdp.save(model, tmp_path / "model.csv")
    back = lpmdp.load(tmp_path / "model.csv", discount=0.9)
    assert back.payoff_of == {2: F("-7.3"), 4: F("11.9")}
    assert (lpmdp.solve(back, exact=True).q == lpmdp.solve(model, exact=True).q).all()
