"""Certificates of horizons, gains, noises and balls of order ∞."""

import json
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from helpers.certificates import altered, stored
from oracles import random_laws

import lpmdp
from lpmdp import MDP, InputError, TotalVariation, Wasserstein
from lpmdp.certificates.checking import RejectedError, source

BALLS = [
    None,
    Wasserstein("1/2"),
    Wasserstein("1/3", "3/2"),
    Wasserstein(1, "inf"),
    Wasserstein("1/2", 2, support="listed"),
    TotalVariation("1/5"),
    "intervals",
]
GOALS = [{"horizon": 3, "terminal_rewards": [1, "1/3", -2, 0]}, {"criterion": "average"}, {}]


def shop(**changes):
    def cost(x, a, w):
        return 2 * (a > 0) + a + max(x + a - w, 0) + 6 * max(w - x - a, 0)

    parts = {
        "noise": {0: "1/4", 1: "1/2", 2: "1/4", 3: 0},
        "next_state": lambda x, a, w: max(x + a - w, 0),
        "reward": cost,
        "allowed": lambda x, a: x + a <= 3,
    }
    return MDP.from_dynamics(range(4), range(4), discount="9/10", sense="min", **parts | changes)


def agrees_with_solve(model, ball, **options):
    certificate = lpmdp.certify(model, ball, **options)
    proof = lpmdp.check(json.loads(certificate.to_json()), model)
    assert np.allclose(np.array(proof.value, float), lpmdp.solve(model, ball, **options).value)
    return certificate


@pytest.mark.parametrize("goal", GOALS[:2], ids=["horizon", "average"])
@pytest.mark.parametrize(("seed", "ball"), list(enumerate(BALLS)))
def test_each_criterion_with_each_set(seed, ball, goal):
    rng, shape = np.random.default_rng(seed), (4, 2, 4)
    laws, rewards = random_laws(rng, shape, 3), rng.integers(-3, 4, shape)
    terminal = {3: 2} if seed % 3 == 1 else None
    if ball == "intervals":
        ball = lpmdp.Intervals(laws / 2, (laws + 1) / 2)
    for sense, nature in ("max", "pessimistic"), ("min", "pessimistic"), ("min", "optimistic"):
        model = MDP(laws, rewards, 1, states=[0, 1, 3, 4], sense=sense, terminal=terminal)
        paid = {"terminal_rewards": [1, "1/3", 0, -2]} if "horizon" in goal else {}
        assert agrees_with_solve(model, ball, nature=nature, **goal | paid).document["format"] == 2


def test_reference_gains():
    machine = lpmdp.load("machine-replacement")
    for radius, gain in (0, 2), ("1/4", 3), (1, Fraction(38, 7)):
        certificate = lpmdp.certify(machine, Wasserstein(radius), criterion="average")
        assert certificate.value == (gain,) * 4
    certificate = lpmdp.certify(shop(), Wasserstein("1/4"), criterion="average")
    assert certificate.value == (Fraction(25, 6),) * 4


def test_a_gain_that_differs_by_state():
    stay, half = np.eye(3, dtype=int).tolist(), ["1/2", 0, "1/2"]
    laws = [[stay[0]] * 3, [stay[0], half, stay[1]], [stay[2]] * 3]
    model = MDP(laws, [[0] * 3, [5, 0, 1], [3] * 3], 1, states=[0, 1, 2])
    assert lpmdp.certify(model, criterion="average").value == (0, Fraction(3, 2), 3)
    ball = Wasserstein("1/10", support="listed")
    assert agrees_with_solve(model, ball, criterion="average").value == (0, Fraction(27, 20), 3)


def test_a_rational_gain_with_an_irrational_bias():
    # All play ends in state 2. Until then, nature delays it by moves that cost 2^(3/2).
    model = MDP([[["1/2", "1/2"]], [[0, 1]]], [[0], [1]], 1, states=[0, 2])
    ball = Wasserstein("1/4", "3/2", support="listed")
    proof = lpmdp.certify(model, ball, criterion="average").proof
    assert proof.value == (1, 1) and proof.error_bound < 1e-30


def test_the_reference_noise():
    certificate = lpmdp.certify(shop(), Wasserstein("1/4"))
    assert certificate.value == tuple(Fraction(n, 2563) for n in (110655, 107125, 102595, 97840))
    assert "outcome(s) of a noise" in str(certificate) and certificate.verdict is None


@pytest.mark.parametrize("goal", GOALS)
@pytest.mark.parametrize("ball", [*BALLS[:4], TotalVariation("1/5")])
def test_a_noise_with_each_criterion(ball, goal):
    agrees_with_solve(shop(terminal={3: 4} if not goal else None), ball, **goal)


@pytest.mark.parametrize("goal", GOALS)
def test_intervals_on_a_noise(goal):
    ball = lpmdp.Intervals({1: "1/4"}, {0: "1/2", 1: "1/2", 2: "1/2", 3: "1/8"})
    agrees_with_solve(shop(), ball, **goal)


def test_a_ball_on_the_next_state_of_a_noise():
    ball = Wasserstein("1/4", on="state", support="listed")
    certificate = agrees_with_solve(shop(), ball)
    assert "outcomes" not in certificate.document and certificate.verdict == "inapplicable"
    with pytest.raises(RejectedError, match="on a noise"):
        lpmdp.check(certificate, shop(), Wasserstein("1/4"))


def plus_one(text):
    return str(Fraction(text) + 1)


@pytest.mark.parametrize(
    ("name", "path", "change", "line"),
    [
        ("horizon", ("horizon", "final", 0), plus_one, "stage 2"),
        ("horizon", ("horizon", "final", 2), plus_one, "payoff"),
        ("horizon", ("horizon", "later"), lambda later: later[1:], "stage 0"),
        ("horizon", ("horizon", "later", 1, "value", 0), plus_one, "stage 1"),
        ("horizon", ("horizon", "later", 1, "policy"), lambda _: {}, "policy"),
        ("horizon", ("horizon", "later", 0, "replies"), lambda _: [], "stage 1"),
        ("horizon", ("error_bound",), lambda _: "0", "stage"),
        ("horizon", ("discount",), lambda _: "2", "discount"),
        ("gain", ("value",), lambda g: [*map(plus_one, g)], "bias"),
        ("gain", ("gain", "bias", 1), plus_one, "bias"),
        ("gain", ("gain", "multipliers"), lambda prices: ["0"] * len(prices), "gain, state"),
        ("gain", ("gain", "multipliers"), lambda _: [], "no multiplier"),
        ("gain", ("discount",), lambda _: "1/2", "discount 1"),
        ("gain", ("ball", "order"), lambda _: "inf", "bias|order inf"),
        ("noise", ("choices", 0, "leads_to", "1"), lambda _: "1", "value"),
        ("noise", ("choices", 0, "leads_to", "1"), lambda _: "9", "leads_to"),
        ("noise", ("ball", "metric"), lambda _: "graph", "no transition graph"),
        ("infinite", ("choices", 0, "radius"), lambda _: "99/100", "value"),
    ],
)
def test_each_line_of_the_argument_can_fail(name, path, change, line):
    with pytest.raises(RejectedError, match=line):
        lpmdp.check(altered(stored(name), path, change))


def test_a_bias_alone_does_not_prove_a_gain_that_differs_by_state():
    # State 0 leads to state 1, whose gain is 0. Yet Th = h + g holds for g = (1, 0) and h = 0.
    model = MDP([[[0, 1]], [[0, 1]]], [[1], [0]], 1)
    document = lpmdp.certify(model, criterion="average").document
    with pytest.raises(RejectedError, match="gain, state"):
        lpmdp.check(document | {"value": ["1", "0"], "gain": {"bias": ["0", "0"]}})


@pytest.mark.parametrize("name", ["horizon", "gain", "noise", "infinite", "conjecture"])
def test_a_new_statement_needs_format_2_and_runs_on_bare_python(name, tmp_path):
    with pytest.raises(InputError, match="format must be 2"):
        lpmdp.check(stored(name) | {"format": 1})
    (tmp_path / "checker.py").write_text(source(), encoding="utf-8")
    file = Path(__file__).with_name(f"{name}.json")
    out = subprocess.check_output([sys.executable, "-I", "-S", tmp_path / "checker.py", file])
    assert set(lpmdp.check(file).statement.splitlines()) <= set(out.decode().splitlines())


@pytest.mark.parametrize("name", ["horizon", "gain", "noise", "infinite", "conjecture"])
def test_the_theorem_is_not_claimed_beside_it(name):
    theorem = {"true_value": stored(name)["value"], "verdict": "holds"}
    with pytest.raises(RejectedError, match="theorem"):
        lpmdp.check(stored(name) | {"theorem": theorem})


def test_the_model_is_compared_with_what_is_new():
    ball, paid = Wasserstein("1/4"), [1, 0, 0, 0]
    staged = lpmdp.certify(shop(), ball, horizon=2, terminal_rewards=paid)
    assert "criterion of the certificate" in str(lpmdp.check(staged, shop(), ball))
    assert "of the cert" not in str(
        lpmdp.check(staged, shop(), ball, horizon=2, terminal_rewards=paid)
    )
    for model, goal, line in [
        (shop(), {"horizon": 3, "terminal_rewards": paid}, "2 stage"),
        (shop(), {"horizon": 2}, "terminal reward"),
        (shop(), {"criterion": "discounted"}, "finite-horizon criterion"),
        (shop(), {"criterion": "average"}, "finite-horizon criterion"),
        (shop(next_state=lambda x, a, w: max(x + a - w, 0) if w < 3 else 1), {}, "a next state"),
        (shop(noise={0: "1/4", 1: "1/2", 2: "1/4"}), {}, "outcome '3'"),
        (shop(noise={0: "1/4", 1: "1/2", 2: 0, 3: "1/4"}), {}, "the law"),
    ]:
        with pytest.raises(RejectedError, match=line):
            lpmdp.check(staged, model, **goal)
    ended = MDP([[[0, 1]], [[0, 1]]], [[1], [0]], 1, terminal={1: 5})
    with pytest.raises(RejectedError, match="payoff of state '1'"):
        lpmdp.check(lpmdp.certify(ended, horizon=1), ended.replace(payoffs={1: 6}))


def test_what_no_certificate_covers_is_refused():
    model = lpmdp.load("machine-replacement")
    certificate = lpmdp.certify(model, Wasserstein("1/4"))
    for ball in Wasserstein("1/4", shared=True), lpmdp.Scenarios([model, model]):
        with pytest.raises(InputError, match="by itself"):
            lpmdp.certify(model, ball)
        with pytest.raises(RejectedError, match="kind of set"):
            lpmdp.check(certificate, model, ball)
    with pytest.raises(RejectedError, match="share a budget"):
        lpmdp.check(certificate, model.replace(ball=Wasserstein(shared=True)))
    for criterion in "total", "reach":
        with pytest.raises(InputError, match=f"not work with the {criterion} criterion"):
            lpmdp.certify(model, criterion=criterion)
    with pytest.raises(InputError, match=r"stage|ByStage"):
        lpmdp.certify(lpmdp.ByStage([model, model]))
    with pytest.raises(InputError, match=r"stage|ByStage"):
        lpmdp.check(certificate, lpmdp.ByStage([model, model]))
    with pytest.raises(InputError, match="on the next state"):
        lpmdp.certify(shop(), Wasserstein("1/4"), claim="gap < 0")
    with pytest.raises(InputError, match="numbers in a certificate"):
        lpmdp.certify(lpmdp.load("coin-toss"), horizon=400_000)
