"""A finite set of models, against trying every way for nature to pick among them."""

from fractions import Fraction
from itertools import product

import numpy as np
import pytest

import lpmdp
from lpmdp.errors import InputError

TABLE = """state,action,outcome,next_state,probability,reward
low,wait,dry,low,0.8,1
low,wait,dry,high,0.2,0
low,wait,wet,high,1,0
low,sell,dry,low,1,1.2
high,wait,dry,high,0.5,4
high,wait,dry,low,0.5,4
high,wait,wet,high,1,2
"""


def arrays(seed):
    """Two scenarios on three states, of which the last ends play. Odd seeds share their rewards."""
    rng = np.random.default_rng(seed)
    weights = rng.integers(0, 3, (2, 3, 2, 3)) + np.eye(3, dtype=int)[2]
    rewards = rng.integers(-3, 4, weights.shape) * (np.arange(3) < 2)[:, None, None]
    rewards[1] = rewards[1 - seed % 2]
    return weights * Fraction(1) / weights.sum(axis=3, keepdims=True), rewards


def built(laws, rewards, **options):
    return lpmdp.MDP(laws, rewards, "9/10", states=range(3), terminal={2}, **options)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "criterion", [{}, {"criterion": "total"}, {"reach": [1]}], ids=["discounted", "total", "reach"]
)
def test_against_every_pair_of_strategies(seed, criterion):
    (laws, rewards), sense = arrays(seed), ("max", "min")[seed // 2]
    models = [built(*each, sense=sense) for each in zip(laws, rewards, strict=True)]

    def value(actions, picks):
        p, r = (each[picks, [0, 1], actions].astype(float) for each in (laws, rewards))
        if "reach" in criterion:
            return np.array([p[0, 1] / (1 - p[0, 0]), 1])
        return np.linalg.solve(np.eye(2) - (1 if criterion else 0.9) * p[:, :2], (p * r).sum(1))

    ways, sign = list(map(list, product((0, 1), repeat=2))), models[0].sign
    values = sign * np.array([[value(actions, picks) for picks in ways] for actions in ways])
    for options in {}, {"exact": True}, {"backend": "cvxpy"}:
        found = lpmdp.solve(models[0], lpmdp.Scenarios(models), **criterion, **options)
        assert sign * found.value[:2].astype(float) == pytest.approx(values.min(1).max(0))
        assert found.is_exact == ("exact" in options)
    best = lpmdp.solve(models[0], lpmdp.Scenarios(models), nature="optimistic", **criterion)
    assert sign * best.value[:2] == pytest.approx(values.max(axis=(0, 1)))


def test_a_table_in_which_pairs_list_different_outcomes(tmp_path):
    """Nature keeps `low` dry and `high` wet, which is worse than either throughout."""
    (path := tmp_path / "weather.csv").write_text(TABLE)
    model = lpmdp.load(path, discount=0.9, outcome="worst")
    found = lpmdp.solve(model, exact=True)
    assert list(found.value) == [Fraction(110, 7), 20]
    assert found.worst_case.law("high", "wait") == {"high": 1}
    assert list(lpmdp.solve(model, horizon=1, exact=True).value) == [Fraction(6, 5), 2]
    assert list(lpmdp.solve(model, criterion="average", exact=True).value) == [Fraction(12, 7)] * 2
    played = lpmdp.simulate(model, found.policy, under="worst", start="low", episodes=500).estimate
    assert played.low < 110 / 7 < played.high
    assert "Outcome wet has no rows for 1 pair, such as state low, action sell" in str(found)
    assert "Merged" not in str(found)
    with pytest.raises(InputError, match="cannot be intersected"):
        lpmdp.solve(model, model.ball & lpmdp.TotalVariation(1, support="listed"))
    path.write_text(TABLE + "low,wait,wet,high,0,0\n")
    assert "Outcome wet: Merged 1" in str(lpmdp.load(path, discount=0.9, outcome="worst").notes)
    path.write_text(TABLE.replace("wet,high,1,2", "wet,high,0.5,2"))
    with pytest.raises(InputError, match=r"outcome wet: line 8"):
        lpmdp.load(path, discount=0.9, outcome="worst")


def test_the_models_own_law_counts_only_if_it_is_listed():
    one, other = map(built, *arrays(0))
    found = lpmdp.solve(one, lpmdp.Scenarios([other]), exact=True)
    assert list(found.value) == list(lpmdp.solve(other, exact=True).value)


def test_verify():
    fair, *bent = (lpmdp.load("coin-toss", coins=2, bias=b) for b in ("1/2", "2/5", "3/5"))
    assert lpmdp.verify(fair, lpmdp.Scenarios([fair, *bent])).verdict == "holds"
    assert lpmdp.verify(fair, lpmdp.Scenarios(bent)).verdict == "inapplicable"
    models = list(map(built, *arrays(0)))
    with pytest.raises(InputError, match="one reward function"):
        lpmdp.verify(models[0], lpmdp.Scenarios(models))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda model: model.replace(discount=0.5), "its discount is 0.5"),
        (lambda model: model.replace(sense="min"), "it has costs"),
        (lambda model: model.replace(payoffs={2: 1}), "other payoffs"),
        (lambda model: lpmdp.load("coin-toss"), "its states are"),
        (lambda model: model.kernel, "list of one or more models"),
    ],
)
def test_refusals(change, words):
    model = built(*(each[0] for each in arrays(0)))
    with pytest.raises(InputError, match=words):
        lpmdp.solve(model, lpmdp.Scenarios([model, change(model)]))


def test_laws_of_a_noise_are_not_intersected_with_a_set_on_the_state():
    models = [
        lpmdp.MDP.from_dynamics(
            range(3), [0], dict(enumerate(law)), lambda x, a, w: (w + 2) % 3, lambda x, a, w: x, 0.5
        )
        for law in ([0.5, 0.25, 0.25], [0, 1, 0])
    ]
    ball = lpmdp.Scenarios(models) & lpmdp.TotalVariation(0.25, on="state")
    with pytest.raises(InputError, match="a set on the state"):
        lpmdp.solve(models[0], ball)
