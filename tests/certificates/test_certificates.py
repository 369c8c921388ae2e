"""Certificates: every kind of problem is proved, and nothing false is accepted."""

import json
import subprocess
import sys
from dataclasses import replace
from fractions import Fraction
from itertools import product
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from helpers.certificates import FIXTURES, altered, places, stored
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import (
    dual_optimum,
    euclidean,
    paper_constants,
    random_laws,
    random_points,
    wasserstein,
)
from scipy.sparse import csr_array

import lpmdp
from lpmdp import MDP, InputError, Wasserstein
from lpmdp.certificates import checker, theorem
from lpmdp.certificates.checking import RejectedError


def instance(seed, dimension=1, size=4, actions=(0, 2), **settings):
    """A small model, and a second one with a nearby kernel."""
    rng = np.random.default_rng(seed)
    shape = size, len(actions), size
    common = random_laws(rng, (1, 1, size), size)
    laws = (3 * common + random_laws(rng, shape)) / 4 if seed % 2 else random_laws(rng, shape)
    rewards = rng.integers(-5, 6, shape if seed % 3 else shape[:2])
    settings |= {"states": random_points(rng, size, dimension), "actions": list(actions)}
    rewards[np.flatnonzero(settings.get("terminal", ()))] = 0
    nearby = (9 * laws + random_laws(rng, shape)) / 10
    return [MDP(kernel, rewards, "1/4", **settings) for kernel in (laws, nearby)]


def agrees_with_verify(model, ball, true=None):
    certificate = lpmdp.certify(model, ball, true)
    proof = lpmdp.check(json.loads(certificate.to_json()), model)
    lpmdp.check(certificate, model, ball, true)
    result = lpmdp.verify(model, ball, true=true, backend="compiled", exact=True)
    assert proof.verdict == certificate.verdict == result.verdict
    assert np.allclose(np.array(proof.value, float), lpmdp.solve(model, ball).value, atol=1e-7)
    stated = {**(result.constants or {}), "bound": result.bound}
    for name, (low, high) in proof.enclosures.items():
        assert float(low) == pytest.approx(float(stated[name])) and high - low < 1e-25
    return proof


def test_the_reference_values():
    proof = lpmdp.check(lpmdp.certify(lpmdp.load("coin-toss"), Wasserstein(0.5)))
    assert proof.value[5] == Fraction(670321705757178033, 18356279237158371328)
    assert proof.enclosures == {"L_r": (1, 1), "L_P": (0, 0), "bound": (Fraction(29, 22),) * 2}
    machine = lpmdp.load("machine-replacement")
    proof = lpmdp.check(lpmdp.certify(machine, Wasserstein(0.25)))
    assert [17 * value for value in proof.value] == [195, 260, 271, 339]
    assert proof.verdict == "inapplicable"
    proof = lpmdp.check(lpmdp.certify(machine))
    assert [29 * value for value in proof.value] == [220, 330, 350, 466]
    assert proof.verdict is None and proof.error_bound == 0


def test_the_sharp_instances_hold():
    rewards = [[[0, 1]], [[1, 2]]]
    shifted = MDP([[["3/4", "1/4"]], [["1/4", "3/4"]]], rewards, 0.5, states=[0, 1])
    certificate = lpmdp.certify(shifted, Wasserstein(0.25))
    assert "holds; the largest gap is 1, and part (ii) allows 1." in str(certificate)
    centre, true = (MDP([[law]] * 2, rewards, 0.5, states=[0, 1]) for law in ([0.5, 0.5], [0, 1]))
    certificate = lpmdp.certify(centre, Wasserstein(0.5), true)
    assert "holds; the largest gap is 3, and part (i) allows 3." in str(certificate)


@given(
    seed=st.integers(0, 10**6),
    dimension=st.sampled_from([1, 2]),
    order=st.sampled_from([1, 2, "3/2"]),
    metric=st.sampled_from(["euclidean", "manhattan", "index", "discrete", "matrix", "edges"]),
    radius=st.sampled_from([0, "1/10", "2/3", 50, "each"]),
    support=st.sampled_from(["all", "listed"]),
    sense=st.sampled_from(["max", "min"]),
    actions=st.sampled_from([(0, 2), ("left", "right"), ((0, 0), (1, 1), (2, 0))]),
    terminal=st.sampled_from([None, 0, "-7/2"]),
    has_truth=st.booleans(),
)
@settings(max_examples=60)
def test_every_kind_of_ball_is_proved(
    seed, dimension, order, metric, radius, support, sense, actions, terminal, has_truth
):
    mask = [terminal is not None, False, False, False]
    model, true = instance(seed, dimension, actions=actions, sense=sense, terminal=mask)
    model, true = (each.replace(payoffs=[terminal or 0, 0, 0, 0]) for each in (model, true))
    if metric == "matrix":
        metric = [[0, 2, 3, 2], [2, 0, 2, "5/2"], [3, 2, 0, 4], [2, "5/2", 4, 0]]
    elif metric == "edges":
        metric, states = nx.Graph(), list(model.states)
        metric.add_weighted_edges_from(
            zip(states, states[1:] + states, [1, 0.5, 2, 9], strict=False)
        )
    if radius == "each":
        radius = np.arange(4 * len(actions)).reshape(4, -1) / 4
    ball = Wasserstein(radius, order, metric=metric, support=support)
    agrees_with_verify(model, ball, true if has_truth else None)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "rule", [{"support": "listed"}, {"unlisted_reward": "destination"}, {"unlisted_reward": -3}]
)
def test_rewards_on_listed_transitions_and_the_transition_graph(seed, rule):
    rng = np.random.default_rng(seed)
    laws = np.zeros((24, 12))
    for row in range(24):
        laws[row, [(row // 2 + 1) % 12, (row // 2 + 2 + row % 2) % 12]] = 0.75, 0.25
    rewards = csr_array((laws > 0) * rng.integers(1, 9, laws.shape))
    terminal = {3: 50 * (seed - 1)} if seed % 2 else []
    model = MDP(
        csr_array(laws), rewards, 0.2, terminal=terminal, actions=[0, 1] if seed < 2 else None
    )
    proof = agrees_with_verify(model, Wasserstein("1/3", metric="graph", **rule))
    words = {"listed": "stays on the listed", "destination": "by destination", -3: "it is -3."}
    assert words[next(iter(rule.values()))] in proof.statement


def intervals_around(model):
    laws = replace(model.kernel, is_exact=True).toarray()
    return lpmdp.Intervals(laws * Fraction(2, 3), np.minimum(laws + Fraction(1, 5), 1))


@given(
    seed=st.integers(0, 10**6),
    kind=st.sampled_from(["variation", "intervals", "wasserstein", "irrational"]),
    nature=st.sampled_from(["pessimistic", "optimistic"]),
    sense=st.sampled_from(["max", "min"]),
    terminal=st.booleans(),
)
@settings(max_examples=60)
def test_other_sets_and_an_optimistic_nature(seed, kind, nature, sense, terminal):
    model, _ = instance(seed, 2, sense=sense, terminal=[False, terminal, False, False])
    ball = {
        "variation": lpmdp.TotalVariation("1/3"),
        "intervals": intervals_around(model),
        "wasserstein": Wasserstein("2/3", 2),
        "irrational": Wasserstein("2/3"),
    }[kind]
    certificate = lpmdp.certify(model, ball, nature=nature)
    value = np.array(lpmdp.check(json.loads(certificate.to_json()), model).value, float)
    assert np.allclose(value, lpmdp.solve(model, ball, nature=nature).value, atol=1e-7)
    assert (certificate.verdict is None) == (kind == "intervals" or nature == "optimistic")
    for shift in Fraction(1, 10**20), Fraction(-1, 10**20):
        forged = altered(
            certificate.document, ("value", 0), lambda v, by=shift: str(Fraction(v) + by)
        )
        with pytest.raises(RejectedError):
            lpmdp.check(forged)


def test_a_model_that_has_only_intervals():
    bounds = lpmdp.Intervals([[[0.2, 0.5]], [[0, 1]]], [[[0.5, 0.8]], [[0, 1]]])
    model = bounds.model([[1], [0]], "1/2")
    assert lpmdp.certify(model).value == (Fraction(10, 9), 0)
    assert lpmdp.certify(model, nature="optimistic").value == (Fraction(4, 3), 0)


def test_a_large_model_is_certified_without_the_theorem(monkeypatch, caplog):
    monkeypatch.setattr(theorem, "THEOREM_SIZE", 10)
    certificate = lpmdp.certify(lpmdp.load("coin-toss"), Wasserstein(0.5))
    assert certificate.verdict is None and "Theorem 3.1: not covered" in str(certificate)
    assert "the value and the policy alone" in caplog.text


@settings(max_examples=12)
@given(st.integers(0, 10**9), st.sampled_from(["1", "2", "3/2"]), st.booleans())
def test_patterns_prove_the_constants_of_the_paper(seed, order, is_listed):
    rng, cells = np.random.default_rng(seed), np.indices((2, 3)).reshape(2, -1).T
    laws = rng.permuted(np.tile([0.5, 0.25, 0.25, 0, 0, 0], (6, 2, 1)), axis=2)
    rewards = rng.integers(-3, 4, laws.shape)
    given = csr_array(np.where(laws > 0, rewards + 4, 0).reshape(12, 6)) if is_listed else rewards
    model = MDP(laws, given, "1/8", states=cells, actions=[0, 2])
    ball = Wasserstein("1/4", order, support="listed")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(theorem, "FEW_LINKS", 0)
        patch.setattr(theorem, "LINKS_PER_STATE", 0)
        certificate = lpmdp.certify(model, ball)
    assert certificate.document["format"] == 2
    for name, size in lpmdp.verify(model, ball, backend="compiled").constants.items():
        assert float(certificate.proof.enclosures[name][0]) == pytest.approx(size)


def test_a_grid_needs_few_patterns():
    cells = np.indices((5, 5)).reshape(2, -1).T
    laws = np.zeros((25, 1, 25))
    for step, mass in ((-1, 0), 0.8), ((0, 1), 0.1), ((0, -1), 0.1):
        laws[range(25), 0, np.clip(cells + step, 0, 4) @ (5, 1)] += mass
    model = MDP(laws, cells[:, :1], "1/2", states=cells)
    certificate = lpmdp.certify(model, Wasserstein("1/10", metric="manhattan"))
    constants = certificate.document["theorem"]["constants"]
    assert (constants["L_P"], certificate.verdict) == (["1", "1"], "holds")
    assert not constants["couplings"] and len(constants["patterns"]) < 10


@pytest.mark.parametrize(
    ("key", "forged", "line"),
    [
        ("patterns", [], "ends in another law"),
        ("patterns", [[[0, 1, "1/3"], [1, 0, "2/3"]]], "ends in another law"),
        ("patterns", [[[0, 1, "1/6"], [1, 0, "1/6"], [1, 1, "1/6"]]], "not a distribution"),
        ("patterns", [[[0, 0, "-1/3"], [0, 1, "2/3"], [1, 0, "2/3"]]], "not a distribution"),
        ("patterns", [[]], "not a distribution"),
        ("patterns", [[[0, 0, "1/3"], [2, 1, "2/3"]]], "skips a position"),
        ("L_P", ["2", "2"], "ends in another law"),
        ("L_P", ["5/2", "5/2"], "falls short"),
    ],
)
def test_forged_patterns_fail(key, forged, line):
    with pytest.raises(RejectedError, match=line):
        lpmdp.check(altered(stored("patterns"), ("theorem", "constants", key), lambda _: forged))


def test_patterns_outlive_a_tool_that_reorders_keys():
    document = stored("patterns")
    for choice in document["choices"][::2]:
        choice["next"] = dict(reversed(choice["next"].items()))
    assert lpmdp.check(document).verdict == lpmdp.check(stored("patterns")).verdict


def test_patterns_need_format_2():
    with pytest.raises(InputError, match="format must be 2"):
        lpmdp.check(stored("patterns") | {"format": 1})


@pytest.mark.parametrize("tolerance", ["1e-3", "1e-80"])
def test_an_enclosure_has_the_requested_width(tolerance):
    # Mass m = 1/√2 goes to the state that pays nothing, so V = (1 - m)(1 + V/2).
    model = MDP([[[1, 0]], [[0, 1]]], [[[1, 0]], [[0, 0]]], 0.5, states=[(0, 0), (1, 1)])
    proof = lpmdp.check(lpmdp.certify(model, Wasserstein(1), tolerance=tolerance))
    assert 0 < 2 * proof.error_bound <= Fraction(tolerance) and "enclosure" in str(proof)
    ends = proof.value[0] - proof.error_bound, proof.value[0] + proof.error_bound
    most, least = (1 - value / (1 + value / 2) for value in ends)
    assert least**2 < Fraction(1, 2) < most**2


def test_irrational_costs_that_do_not_bind_leave_the_value_exact():
    model = MDP([[[1, 0]], [[0, 1]]], [[[1, 0]], [[0, 0]]], 0.5, states=[(0, 0), (1, 1)])
    for radius, value in (0, 2), (2, 0):
        proof = lpmdp.certify(model, Wasserstein(radius)).proof
        assert (proof.value, proof.error_bound, proof.verdict) == ((value, 0), 0, "holds")


@given(x=st.fractions(0, 1000, max_denominator=50), top=st.integers(1, 7), bottom=st.integers(1, 5))
def test_powers_are_enclosed(x, top, bottom):
    low, high = checker.power(x, Fraction(top, bottom), 40)
    assert low**bottom <= x**top <= high**bottom and high - low <= high * Fraction(1, 2**36)
    assert checker.power(x**bottom, Fraction(top, bottom), 40) == (x**top, x**top)


def assert_true(document):
    """Test what a certificate on a line states by brute force, without its witnesses."""
    states, actions, theorem = document["states"], document["actions"], document["theorem"]
    size, order = len(states), Fraction(document["ball"]["order"])
    discount, points = Fraction(document["discount"]), [Fraction(x) for x in states]
    if order.denominator > 1:
        order = float(order)
    cost = [[abs(x - y) ** order for y in points] for x in points]
    shape = size, len(actions), size
    centre, true, reward = (np.zeros(shape, object) for _ in range(3))
    radius = np.zeros(shape[:2], object)
    for row in document["choices"]:
        at = states.index(row["state"]), actions.index(row["action"])
        tables = row["next"], row.get("true_next", row["next"]), row["reward"]
        for array, table in zip((centre, true, reward), tables, strict=True):
            array[at] = [Fraction(table.get(y, 0)) for y in states]
        radius[at] = Fraction(row["radius"])
    assert (centre.sum(axis=2) == 1).all() and (true.sum(axis=2) == 1).all()

    v, error = np.array([Fraction(x) for x in document["value"]]), Fraction(document["error_bound"])
    q = np.zeros(shape[:2], object)
    for at in product(*map(range, shape[:2])):
        q[at] = dual_optimum(centre[at], reward[at] + discount * v, cost, radius[at] ** order)
    played = q[range(size), [actions.index(document["policy"][x]) for x in states]]
    assert max(abs(np.append(q.max(axis=1) - v, played - v))) <= error * (1 - discount)
    truth = np.array([Fraction(x) for x in theorem["true_value"]])
    assert ((true * (reward + discount * truth)).sum(axis=2).max(axis=1) == truth).all()

    numeric = [float(Fraction(a)) for a in actions]
    found = paper_constants(true, reward, euclidean(points), numeric, float(order))
    for name, constant in zip(("L_r", "L_P"), found, strict=True):
        low, high = map(Fraction, theorem["constants"][name])
        assert low - 1e-7 <= constant <= high + 1e-7
    bound = (
        2 * found[0] * radius.max() * (1 + discount) / (1 - discount) / (1 - discount * found[1])
    )
    low, high = map(Fraction, theorem["bound"])
    assert low - 1e-6 <= bound <= high + 1e-6
    assert theorem["verdict"] == "holds" and 0 <= min(truth - v) <= max(truth - v) <= bound
    for at in product(*map(range, shape[:2])):
        assert wasserstein(centre[at], true[at], euclidean(points), order) <= radius[at] + 1e-7


@pytest.fixture(scope="module", params=[1, 2])
def document(request):
    model, true = instance(1, size=3)
    document = lpmdp.certify(model, Wasserstein("3/4", request.param), true).document
    assert_true(document)
    return document


def is_number(text):
    return isinstance(text, int) or checker.FRACTION.fullmatch(text)


@given(
    data=st.data(),
    shift=st.sampled_from(["1e-40", "1/7", 1, 100]),
    sign=st.sampled_from([1, -1]),
)
@settings(max_examples=150)
def test_one_altered_number_is_rejected_unless_all_is_still_true(document, data, shift, sign):
    def change(number):
        if isinstance(number, int) or not is_number(number):
            return number + sign if isinstance(number, int) else number + "x"
        return str(Fraction(number) + sign * Fraction(shift))

    forged = altered(document, data.draw(st.sampled_from(places(document))), change)
    try:
        lpmdp.check(forged)
    except (RejectedError, InputError):
        return
    assert_true(forged)


def test_no_answer_can_be_altered_at_all(document):
    paths = [path for path in places(document) if {"value", "true_value", "bound"} & set(path)]
    paths += [path for path in places(document) if {"L_r", "L_P", "discount"} & set(path)]
    for path, shift in product(paths, (Fraction(1, 10**50), Fraction(-1, 10**50))):
        with pytest.raises(RejectedError):
            lpmdp.check(altered(document, path, lambda text, by=shift: str(Fraction(text) + by)))


@pytest.mark.parametrize("file", sorted(FIXTURES.glob("*.json")), ids=lambda file: file.stem)
def test_stored_certificates_stay_accepted(file):
    stated = json.loads(file.read_text())
    assert lpmdp.check(file).value == tuple(map(Fraction, stated["value"]))


@pytest.mark.parametrize("file", sorted(FIXTURES.glob("*.json")), ids=lambda file: file.stem)
def test_any_damage_gives_one_of_the_two_errors(file):
    document, outcomes = json.loads(file.read_text()), set()
    junk = "0", "-1", "none", "all", [], {}, None, 1.5
    prefixes = {path[:length] for path in places(document) for length in range(1, len(path) + 1)}
    for number, path in enumerate(sorted(prefixes, key=str)):
        for thing in junk[number % 2 :: 2]:
            try:
                lpmdp.check(altered(document, path, lambda _, thing=thing: thing))
            except (RejectedError, InputError) as error:
                outcomes.add(type(error))
    assert outcomes == {RejectedError, InputError}


def without(key):
    return lambda record: {name: part for name, part in record.items() if name != key}


@pytest.mark.parametrize(
    ("name", "path", "change", "line"),
    [
        ("matrix", ("ball", "metric"), lambda _: {"2": {"0": "2"}}, "not connected"),
        ("matrix", ("ball", "metric", "2", "0"), lambda _: "0", "edge from '2' to '0'"),
        ("matrix", ("ball", "metric", "2", "0"), lambda _: "5/2", "leaves nature's set"),
        ("matrix", ("ball", "order"), lambda _: "1/2", "order is below 1"),
        ("matrix", ("discount",), lambda _: "1", "discount"),
        ("matrix", ("choices", 0, "radius"), lambda _: "-1/2", "do not fit"),
        ("matrix", ("choices", 0), lambda row: row | {"intervals": {}}, "do not fit"),
        ("intervals", ("choices", 0), lambda row: row | {"radius": "1"}, "do not fit"),
        ("matrix", ("choices", 0, "next"), lambda _: {"2": "2", "0": "-1"}, "distribution"),
        ("matrix", ("choices", 0, "plan", 0, 2), lambda _: "-1/4", "mass that is not there"),
        ("matrix", ("choices", 0, "plan"), lambda plan: plan * 2, "mass that is not there"),
        ("matrix", ("choices", 0, "plan", 0, 1), lambda _: "7", "out of nature's reach"),
        ("matrix", ("policy", "0"), lambda _: "up", "policy"),
        ("matrix", ("policy",), without("0"), "policy"),
        ("matrix", ("nature",), lambda _: "optimistic", "value"),
        ("matrix", ("theorem", "constants", "couplings", 0, "link", 0), lambda _: "7", "no link"),
        ("matrix", ("choices", 0, "radius"), lambda _: "1/1000", "leaves nature's set"),
        ("matrix", ("choices",), lambda rows: [*rows, rows[0]], "a choice is repeated"),
        (
            "matrix",
            ("choices",),
            lambda rows: [without("multiplier")(row) for row in rows],
            "attain",
        ),
        ("matrix", ("choices",), lambda rows: [without("plan")(row) for row in rows], "no better"),
        (
            "matrix",
            ("choices",),
            lambda rows: [without("true_plan")(row) for row in rows],
            "true kernel",
        ),
        (
            "matrix",
            ("choices",),
            lambda rows: [row | {"multiplier": "-1"} for row in rows],
            "negative",
        ),
        (
            "matrix",
            ("choices", 0),
            lambda row: row | {"outside": row["true_next"]},
            "not shown to be outside",
        ),
        ("matrix", ("theorem", "verdict"), lambda _: "violated", "stated verdict"),
        ("matrix", ("theorem",), without("constants"), "constants are missing"),
        ("matrix", ("theorem", "constants"), without("witness"), "no link witnesses"),
        ("matrix", ("theorem", "constants", "couplings"), lambda plans: plans[1:], "another law"),
        ("matrix", ("theorem", "constants", "L_P"), lambda _: ["0", "0"], "costs too much"),
        ("matrix", ("theorem", "constants", "L_P"), lambda _: ["9", "9"], "falls short"),
        ("matrix", ("theorem", "constants", "L_r"), lambda _: ["99", "99"], "L_r"),
        ("enclosure", ("error_bound",), lambda _: "0", "value"),
        ("enclosure", ("bits",), lambda _: 20, "value"),
        ("enclosure", ("ball", "metric"), lambda _: "manhattan", "value"),
        ("listed", ("ball", "support"), lambda _: "all", "rewards do not match"),
        (
            "intervals",
            ("choices", 0, "intervals"),
            lambda boxes: {y: ["0", "0"] for y in boxes},
            "leaves",
        ),
        (
            "intervals",
            ("choices",),
            lambda rows: [
                row | {"intervals": {y: ["0", "1"] for y in row["next"]}} for row in rows
            ],
            "attain",
        ),
        ("intervals", ("nature",), lambda _: "optimistic", "no better"),
        ("listed", ("terminal",), lambda _: [], "no choice"),
    ],
)
def test_each_line_of_the_argument_can_fail(name, path, change, line):
    with pytest.raises(RejectedError, match=line):
        lpmdp.check(altered(stored(name), path, change))


def test_a_reward_rule_is_printed_only_if_it_is_used():
    model = MDP([[[1, 0]], [[0, 1]]], [[1], [2]], "1/2", states=[0, 1])
    plain = lpmdp.certify(model, Wasserstein("1/4")).document
    priced = lpmdp.certify(model, Wasserstein("1/4", unlisted_reward=-100))
    assert priced.value == (Fraction(-193, 4), Fraction(-189, 4)) and "is -100." in str(priced)
    with pytest.raises(RejectedError, match="unlisted_reward"):
        lpmdp.check(plain | {"unlisted_reward": priced.document["unlisted_reward"]})
    with pytest.raises(RejectedError, match="unlisted_reward"):
        lpmdp.check(stored("listed") | {"unlisted_reward": {"low": "-100"}})


def test_a_variant_does_not_pass_for_the_theorem(cli):
    # The action is the next state. Actions 1/4 apart make L_P = 4, and names make it 0.
    def certified(actions):
        model = MDP([np.eye(2)] * 2, [[0, 0], [1, 1]], "1/2", states=[0, 1], actions=actions)
        return lpmdp.certify(model, Wasserstein("1/4"))

    assert "\nTheorem 3.1: inapplicable" in str(certified([0, 0.25]))
    text = certified(["left", "right"]).to_json()
    Path("proof.json").write_text(text.replace("left", "0").replace("right", "1/4"))
    claim = "Variant of Theorem 3.1 (state-only constants)"
    out = cli("check", "proof.json").out
    assert f"{claim}: holds" in out and "Theorem 3.1: holds" not in out
    assert json.loads(cli("check", "proof.json", "--json").out)["claim"] == claim
    listed = lpmdp.check(stored("listed"))
    assert "another metric, listed transitions, terminal states" in listed.claim
    assert "L_r is taken over the listed transitions" in listed.statement


def test_an_enclosure_is_not_printed_as_the_value(capsys):
    assert checker.main([str(FIXTURES / "enclosure.json")]) == 0
    lines = [line for line in capsys.readouterr().out.splitlines() if line.startswith("V(")]
    assert len(lines) == 3 and all(f" +/- 1/{10**31}," in line for line in lines)


def test_payoffs_need_format_2():
    # Nature moves 1/4 of the mass from home to the pit: V = 1 + (3/4 · 8 − 1/4 · 4)/2.
    laws, states = [[[0, 1, 0]], [[0, 1, 0]], [[0, 0, 1]]], ["path", "home", "pit"]
    model = MDP(laws, [[1], [0], [0]], "1/2", states=states, terminal={"home": 8, "pit": -4})
    ball = lpmdp.TotalVariation("1/4")
    certificate, document = lpmdp.certify(model, ball), stored("payoffs")
    assert certificate.value == (Fraction(7, 2), 8, -4) and certificate.document == document
    assert "Their value is the payoff in the file." in str(certificate)
    assert lpmdp.certify(model.replace(payoffs=None), ball).document["format"] == 1
    with pytest.raises(RejectedError, match="value"):
        lpmdp.check(altered(document, ("terminal", "pit"), lambda _: "-5"))
    with pytest.raises(InputError, match="format must be"):
        lpmdp.check(document | {"format": 1})
    with pytest.raises(RejectedError, match="state 'pit'"):
        lpmdp.check(document, model.replace(payoffs={"home": 8, "pit": -5}))


def test_repairs_are_reported(caplog):
    lpmdp.certify(MDP([[[0.499999, 0.5]], [[0, 1]]], [[1], [0]], 0.9))
    assert "escaled" in caplog.text


def test_names_that_run_together_cannot_hide_a_true_law_outside_the_ball():
    # Joined into one phrase, the first choice and the last would read alike.
    states, actions = ["x", "x, action y"], ["y, action z", "z"]
    centre, rewards = np.tile([1, 0], (2, 2, 1)), np.tile([0, 1], (2, 2, 1))
    true = centre.copy()
    true[0, 0] = 0, 1
    centre, true = (MDP(p, rewards, "1/4", states=states, actions=actions) for p in (centre, true))
    certificate = lpmdp.certify(centre, Wasserstein(0, metric="discrete"), true)
    assert certificate.verdict == "inapplicable" and "outside the ball" in str(certificate)


def test_a_name_cannot_pass_for_a_conclusion(cli, capsys):
    lpmdp.certify(MDP([[[1]]], [[1]], 0.5, states=["Theorem 3.1: holds. α"])).save("proof.json")
    assert checker.main(["proof.json"]) == 0
    alone = capsys.readouterr().out
    assert alone.isascii()  # Any terminal can print it.
    for out in alone, cli("check", "proof.json").out:
        claims = [line for line in out.splitlines() if line.startswith("Theorem")]
        assert claims == ["Theorem 3.1: not covered."]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text[: len(text) // 2], "cut short"),
        (lambda text: "", "cut short"),
        (lambda text: "[]", "must be an object"),
        (lambda text: "[" * 100_000, "nested too deeply"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "format must be 1"),
        (lambda text: text.replace('"format": 1', '"format": true'), "must be 1"),
        (lambda text: text.replace('"format": 1', '"format": 1.0'), "must be 1"),
        (
            lambda text: text.replace('"format": 1', '"format": 1, "note": "x"'),
            "unknown key 'note'",
        ),
        (lambda text: text.replace('"format": 1', '"format": 1, "value": []'), "repeated"),
        (lambda text: text.replace('"format": 1,', ""), "lacks the key 'format'"),
        (lambda text: text.replace('"discount": "1/4"', '"discount": 0.25'), "discount must be"),
        (lambda text: text.replace('"discount": "1/4"', '"discount": "1e-999999999"'), "fraction"),
        (lambda text: text.replace('"discount": "1/4"', '"discount": "1/0"'), "fraction"),
        (lambda text: text.replace('"order": "1"', '"order": "999999999999"'), "limit"),
        (lambda text: text.replace('"left"', '"\\u001b[2J"'), "printable"),
    ],
)
def test_a_malformed_file_exits_2(cli, capsys, change, cause):
    Path("bad.json").write_text(change((FIXTURES / "matrix.json").read_text()))
    code, out, err = cli("check", "bad.json")
    assert (code, out) == (2, "") and "bad.json" in err and cause in err
    assert checker.main(["bad.json"]) == 2 and cause in capsys.readouterr().err


def test_the_certify_and_check_commands(cli):
    assert cli("certify", "machine-replacement", "--radius", "1/4", "--out", "proof.json").code == 0
    code, out, _ = cli("check", "proof.json", "--json")
    assert code == 0 and json.loads(out)["value"] == ["195/17", "260/17", "271/17", "339/17"]
    Path("forged.json").write_text(Path("proof.json").read_text().replace("195/17", "196/17"))
    code, out, _ = cli("check", "forged.json")
    assert code == 1 and out.startswith("Rejected at value, state ")
    assert json.loads(cli("check", "forged.json", "--json").out)["accepted"] is False
    assert cli("check", "absent.json").code == 2

    Path("checker.py").write_text(cli("check", "--source").out, encoding="utf-8")
    for file, expected in ("proof.json", 0), ("forged.json", 1), ("absent.json", 2):
        bare = [sys.executable, "-I", "-S", "checker.py", file]  # No packages at all.
        assert subprocess.run(bare, capture_output=True).returncode == expected


def test_long_fractions_are_shortened_in_the_table_alone(cli):
    out = cli("certify", "market", "--radius", "1/4", "--out", "proof.json").out
    assert "about 0.288906" in out and max(map(len, out.splitlines())) < 100
    assert len(json.loads(cli("check", "proof.json", "--json").out)["value"][0]) > 100


def test_checking_loads_no_numerical_library():
    script = (
        "import sys; from lpmdp.cli.main import program;"
        f"program(['check', {str(FIXTURES / 'matrix.json')!r}], standalone_mode=False);"
        "assert not {'numpy', 'gmpy2'} & set(sys.modules)"
    )
    assert b"Accepted" in subprocess.check_output([sys.executable, "-c", script])


def test_the_model_is_never_overwritten(cli):
    lpmdp.save(lpmdp.load("machine-replacement"), "model.json")
    before = Path("model.json").read_text()
    code, _, err = cli("certify", "model.json", "--out", "./model.json")
    assert code == 2 and "also the input" in err and Path("model.json").read_text() == before


def test_what_cannot_be_proved_is_refused():
    model, true = instance(1, size=3)
    nearly = [[0, 1, "2.0000000000001"], [1, 0, 1], ["2.0000000000001", 1, 0]]
    with pytest.raises(InputError, match="triangle inequality exactly"):
        lpmdp.certify(model, Wasserstein(1, metric=nearly))
    with pytest.raises(InputError, match="denominator"):
        lpmdp.certify(model, Wasserstein(1, 1.2345))
    with pytest.raises(InputError, match="certificates cover"):
        lpmdp.certify(model, lpmdp.KullbackLeibler(1))
    with pytest.raises(InputError, match="true model"):
        lpmdp.certify(model, None, true)


def test_either_back_end_leads_to_the_same_proved_value(cli):
    line = "certify machine-replacement --radius 1/4 --json --out proof.json --backend"
    values = [json.loads(cli(*line.split(), name).out)["value"] for name in ("compiled", "cvxpy")]
    assert values[0] == values[1] and values[0][0] == "195/17"
