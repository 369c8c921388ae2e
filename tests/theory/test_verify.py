"""The verifier: its verdicts, its report, and that it can fail."""

import dataclasses
import json
from collections import Counter
from dataclasses import replace
from fractions import Fraction as F
from itertools import combinations

import cvxpy as cp
import numpy as np
import pytest
from helpers.verify import verdicts
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import euclidean, random_laws, random_points, wasserstein

import lpmdp
from lpmdp import MDP, Wasserstein, load, verify
from lpmdp.bellman.compiled import CompiledStep
from lpmdp.theory import lemmas
from lpmdp.theory import verify as verifying
from lpmdp.theory.constants.smallest import Constant

seeds = st.integers(0, 10**9)
either_arithmetic = pytest.mark.parametrize("exact", [False, True])


def two_states(law, discount="1/2"):
    return MDP([[law], [law]], [[[0, 1]], [[1, 2]]], discount, states=[0, 1])


def test_the_coin_toss():
    result = verify(load("coin-toss"), Wasserstein(0.5))
    assert result.constants == {"L_r": 1, "L_P": 0}
    assert result.bound == pytest.approx(29 / 22)
    assert result.claim("theorem-3.1-ii").ratio == pytest.approx(0.737869 * 22 / 29, abs=1e-6)
    assert set(verdicts(result).values()) == {"holds"}
    assert result.cvxpy_steps >= 33
    assert len(repr(result).splitlines()) <= 40


@either_arithmetic
@pytest.mark.parametrize(("slope", "gap"), [(0, F(3, 4)), ("1/2", 1)])
def test_the_bound_is_attained(exact, slope, gap):
    result = verify(load("sharp", slope=slope), exact=exact)
    assert list(result.gap) == [gap, gap]
    assert result.bound == result.instance_bound == gap
    assert result.claim("theorem-3.1-ii").ratio == 1
    assert set(verdicts(result).values()) == {"holds"}
    assert isinstance(result.bound, F if exact else float)


@either_arithmetic
def test_part_one_is_attained(exact):
    result = verify(two_states([0.5, 0.5]), Wasserstein(0.5), true=two_states([0, 1]), exact=exact)
    assert (result.bound, result.gap.max(), result.smallest_radius) == (3, 3, 0.5)
    assert result.claim("theorem-3.1-i").ratio == 1
    assert result.claim("theorem-3.1-ii").verdict == "inapplicable"
    assert result.verdict == "holds"


def test_floats_alone_leave_the_sharp_case_undecided(monkeypatch):
    monkeypatch.setattr(verifying, "EXACT_ENTRIES", 0)
    result = verify(load("sharp"))
    assert result.verdict == "undecided"
    assert "--exact" in repr(result)


def test_radius_zero_is_never_undecided(monkeypatch):
    monkeypatch.setattr(verifying, "EXACT_ENTRIES", 0)
    result = verify(load("coin-toss"), Wasserstein(0))
    assert result.bound == 0
    assert set(verdicts(result).values()) == {"holds"}


@settings(max_examples=15)
@given(seeds, st.sampled_from([1, 2]))
def test_a_true_kernel_apart_from_the_centre(seed, order):
    rng = np.random.default_rng(seed)
    centre, true = random_laws(rng, (2, 3, 2, 3))
    rewards, points = rng.integers(0, 5, (3, 2, 3)), random_points(rng, 3, 2)
    models = [MDP(laws, rewards, 0.1, states=points) for laws in (centre, true)]
    needed = max(
        wasserstein(centre[i], true[i], euclidean(points), order) for i in np.ndindex(3, 2)
    )
    for factor, inside in (1.01, True), (0.99, False):
        result = verify(
            models[0], Wasserstein(factor * needed, order), true=models[1], backend="compiled"
        )
        assert result.smallest_radius == pytest.approx(needed)
        assert result.evidence.hypotheses["in-ball"].holds is inside
        assert result.claim("lemma-4.2").verdict == ("holds" if inside else "inapplicable")
        assert result.claim("instance-bound").verdict == "holds"
    followed = lpmdp.evaluate(models[1], result.robust.policy)
    assert result.policy_loss == pytest.approx((result.true.value - followed.value).max(), abs=1e-9)


def test_a_failed_hypothesis_comes_with_a_witness():
    ragged = verify(load("machine-replacement"), Wasserstein(0.25))
    assert (ragged.verdict, ragged.bound) == ("inapplicable", None)
    assert "state 0 lacks action replace" in ragged.claim("theorem-3.1-i").detail
    assert ragged.claim("instance-bound").verdict == "holds"

    jumpy = MDP([[[1, 0, 0]], [[0, 0, 1]], [[0, 0, 1]]], [[0], [1], [2]], 0.5, states=[0, 1, 2])
    result = verify(jumpy, Wasserstein(0.1))  # αL_P is exactly 1.
    assert result.verdict == "inapplicable"
    assert "P(0, 0) and P(1, 0)" in result.claim("theorem-3.1-ii").detail


def test_a_large_model_follows_the_same_kernels(monkeypatch):
    evidence = verify(load("slippery-grid"), Wasserstein(0.5), backend="compiled").evidence
    small = lemmas._kernels_in_ball(evidence)
    monkeypatch.setattr(lemmas, "_SMALL", 0)
    large = lemmas._kernels_in_ball(evidence)
    assert len(large) == 2
    for name, kernel in large.items():
        assert kernel.toarray() == pytest.approx(small[name].toarray())


def test_the_users_own_start():
    assert "5 starts" in verify(load("sharp"), starts=[[0, 1]]).claim("lemma-4.1").detail
    steep = verify(load("sharp"), starts=[[0, 2]]).claim("lemma-4.1")
    assert steep.verdict == "inapplicable"
    assert "slope 2" in steep.detail


@pytest.fixture(params=[False, True], ids=["floats", "exact"])
def evidence(request, monkeypatch):
    monkeypatch.setattr(verifying, "EXACT_ENTRIES", 0)
    return verify(load("sharp", slope="1/2"), exact=request.param).evidence


def violated(evidence):
    return {finding.id for finding in verifying.judge(evidence) if finding.verdict == "violated"}


def scaled(evidence, name, factor):
    smaller = Constant(getattr(evidence.constants, name).enclosure * factor)
    return replace(evidence, constants=evidence.constants._replace(**{name: smaller}))


def shifted(evidence, amount):
    point = evidence.robust.fixed_point
    return replace(
        evidence,
        robust=replace(evidence.robust, fixed_point=point._replace(offset=point.offset + amount)),
    )


def test_a_planted_constant_is_caught(evidence):
    assert violated(evidence) == set()
    caught = {"theorem-3.1-ii", "lemma-4.1", "lemma-4.2"}
    assert violated(scaled(evidence, "L_r", F(1, 2))) == caught
    assert violated(scaled(evidence, "L_P", F(1, 2))) == caught
    assert violated(scaled(evidence, "L_r", F(1, 3))) == caught | {"theorem-3.1-i"}


def test_a_planted_value_is_caught(evidence):
    assert violated(shifted(evidence, -2)) == {"theorem-3.1-i", "theorem-3.1-ii", "instance-bound"}
    assert violated(shifted(evidence, 2)) == {"theorem-3.1-i", "theorem-3.1-ii"}


def test_a_planted_closed_form_is_caught(evidence, monkeypatch):
    monkeypatch.setattr(lemmas, "double_sum", lambda kernel, discount: 1 / (1 - discount * kernel))
    assert violated(evidence) == {"lemma-4.3"}


@pytest.mark.parametrize("coins", [10, 70])
def test_disagreeing_back_ends_are_an_error(coins, monkeypatch):
    honest = CompiledStep._backup

    def biased(*arguments):
        best, error = honest(*arguments)
        return best + 1e-6, error

    monkeypatch.setattr(CompiledStep, "_backup", biased)
    with pytest.raises(lpmdp.SolverError, match="differ"):
        verify(load("coin-toss", coins=coins), Wasserstein(0.5))


@pytest.fixture
def work(monkeypatch):
    """Counts the programs that reach a cvxpy solver, and the rows that the compiled step solves."""
    counts, unpack, sweep = Counter(), cp.Problem.unpack_results, CompiledStep._backup

    def unpacked(problem, *arguments):
        if not hasattr(problem, "is_counted"):  # Each linear program in it has one budget.
            counts["cvxpy"] += problem.constraints[1].size
        problem.is_counted = True
        return unpack(problem, *arguments)

    def swept(step, v, group_start, chosen, *arguments):
        counts["compiled"] += len(chosen)
        return sweep(step, v, group_start, chosen, *arguments)

    monkeypatch.setattr(cp.Problem, "unpack_results", unpacked)
    monkeypatch.setattr(CompiledStep, "_backup", swept)
    return counts


@pytest.mark.parametrize("backend", ["auto", "cvxpy"])
@pytest.mark.parametrize(("horizon", "kernels"), [(None, 3), (3, 0)])
def test_the_robust_steps_go_through_cvxpy(work, backend, horizon, kernels):
    model, ball = load("coin-toss", coins=4), Wasserstein(0.5)
    alone = lpmdp.solve(model, ball, backend="cvxpy", solver="HIGHS", horizon=horizon)
    lpmdp.solve(model, ball, horizon=horizon)
    to_solve = work.copy()
    work.clear()
    result = verify(model, ball, backend=backend, solver="HIGHS", horizon=horizon)
    # Each back end finds V once, and solves all 15 rows for each kernel of Lemma 4.2.
    assert work == {name: count + 15 * kernels for name, count in to_solve.items()}
    assert (result.verdict, result.backend) == ("holds", "cvxpy with HIGHS")
    assert result.robust.value.tolist() == alone.value.tolist()
    assert result.cvxpy_steps == work["cvxpy"]
    assert f"({work['cvxpy']} linear programs)" in result.method_note


def test_other_sets_take_their_kernels_from_cvxpy_too():
    for ball in Wasserstein(0.5), lpmdp.TotalVariation(0.1), Wasserstein(1, np.inf):
        result = verify(load("coin-toss", coins=2), ball)
        assert result.claim("lemma-4.2").verdict == "holds"
        assert result.backend.startswith("cvxpy with")
        assert len((result.float_evidence or result.evidence).replies) == 3


def test_the_back_ends_must_agree_on_the_kernels_of_lemma_4_2(monkeypatch):
    monkeypatch.setattr(
        lemmas, "Reply", lambda v, q, *rest, honest=lemmas.Reply: honest(v, q + 1e-9, *rest)
    )
    with pytest.raises(lpmdp.SolverError, match="differ"):
        verify(load("coin-toss", coins=2), Wasserstein(0.5))


@pytest.mark.parametrize(
    ("options", "backend", "words"),
    [
        ("coin-toss --radius 0.5", "cvxpy with", "Every robust step went through cvxpy"),
        ("coin-toss --radius 0.5 --backend compiled", "compiled", "compiled solver alone"),
        ("coin-toss --radius 0.5 --horizon 70", "compiled", "a sample of 20 steps"),
        ("sharp --exact", "exact", "exact arithmetic, without cvxpy"),
        ("sharp", "cvxpy with", "too coarse for theorem-3.1-ii"),
    ],
)
def test_the_report_says_who_solved_what(cli, work, options, backend, words):
    report = json.loads(cli("verify", *options.split(), "--json")[1])
    assert report["backend"].startswith(backend)
    assert words in report["method"]
    assert ("Every robust step went through cvxpy" in report["method"]) == ("Every" in words)
    assert report["cvxpy_steps"] == work["cvxpy"]


def staying(offset):
    """Lip(Tⁿ0) = (1 − αⁿ) / (1 − α), with L_r = L_P = 1."""
    return MDP([[[1, 0]], [[0, 1]]], [[offset], [offset + 1]], "0.9999", states=[0, 1])


@pytest.mark.parametrize("offset", [0, 10**6, 10**10, 10**12, 10**15])
def test_rounding_error_is_not_taken_for_convergence(offset):
    """With L_P = 0.99 the right side stays below 198, and the left passes it at n = 160."""
    result = verify(staying(offset), Wasserstein("1/10"), backend="compiled")
    assert result.claim("lemma-4.1").detail == "every n; 4 starts"
    for evidence in filter(None, (result.float_evidence, result.evidence)):
        (found,) = verifying.judge(scaled(evidence, "L_P", F(99, 100)), ["lemma-4.1"])
        assert found.verdict != "holds"
    assert found.verdict == "violated"


@pytest.mark.parametrize("penalty", [-1e12, -1e20])
@pytest.mark.parametrize("horizon", [None, 2])
def test_a_penalty_on_an_action_never_chosen_changes_no_figure(penalty, horizon):
    def found(*rewards):
        laws = [[[0.5, 0.5]] * len(rewards), [[0.25, 0.75]] * len(rewards)]
        names = [f"action {k}" for k in range(len(rewards))]
        model = MDP(laws, np.stack(rewards, axis=1), 0.5, states=[0, 1], actions=names)
        result = verify(model, Wasserstein(0.1), horizon=horizon)
        assert result.error_bound < 1e-12
        figures = *result.gap, result.bound, result.instance_bound, *result.constants.values()
        return verdicts(result), [*figures, result.policy_loss]

    usual = np.array([[0, 1], [2, 5]])
    expected, figures = found(usual)
    assert found(usual, np.full((2, 2), penalty)) == (expected, pytest.approx(figures, rel=1e-9))


def test_every_n_is_said_only_where_proved():
    result = verify(load("sharp", slope="1/2"), exact=True)
    for name in "lemma-4.1", "lemma-4.2":  # Both sides have one limit.
        assert "later n to 9 digits" in result.claim(name).detail
    assert "every n" in verify(load("sharp"), Wasserstein(0)).claim("lemma-4.2").detail


def test_a_loss_within_a_large_error_is_not_called_zero(monkeypatch):
    monkeypatch.setattr(verifying, "EXACT_ENTRIES", 0)
    result = verify(staying(10**9), Wasserstein(0.1), backend="compiled")
    assert result.enclosures["policy_loss"] == (0, result.policy_loss)
    assert "L_r = ~1.000001" in str(verify(staying(3 * 10**9), Wasserstein(0.1)))
    assert "true kernel is at most" in " ".join(str(result).split())


def test_outside_the_ball_the_loss_can_exceed_the_gap():
    def bet(win):
        laws = [[[1 - win, win], [1, 0]]] * 2
        return MDP(laws, [[[-1, 1], [0, 0]]] * 2, "1/2", states=[0, 1])

    result = verify(bet(1), Wasserstein("1/4"), true=bet(0), exact=True)
    assert (result.policy_loss, result.gap.max(), result.verdict) == (2, -1, "inapplicable")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("discount=0.5", "its discount is 0.5 and the model's is 0.9"),
        ("wait_reward=9", "its reward is 9 and the model's is 4"),
        ("sense=min", "it has costs"),
    ],
)
def test_a_true_model_differs_in_its_transitions_alone(cli, change, words):
    command = [
        "verify",
        "forest",
        "--radius",
        "0.2",
        "--backend",
        "compiled",
        "--true-set",
        "fire=0.12",
    ]
    code, _, message = cli(*command, "--true-set", change)
    assert code == 2 and words in " ".join(message.split())
    assert cli(*command, "--true-set", change, "--true-transitions-only") == cli(*command)

    model, other = load("forest"), load("forest", fire=0.12, **dict([change.split("=")]))
    with pytest.raises(lpmdp.InputError, match=words):
        verify(model, Wasserstein(0.2), true=other)
    kept = verify(model, Wasserstein(0.2), true=model.replace(kernel=other.kernel))
    assert kept.true.value == pytest.approx(lpmdp.solve(load("forest", fire=0.12)).value)


@pytest.mark.parametrize("sense", ["max", "min"])
def test_a_middling_model_goes_through_cvxpy_from_the_compiled_value(sense):
    rng = np.random.default_rng(0)
    laws, rewards = rng.dirichlet(np.ones(60), (60, 1)), rng.random((60, 1, 60))
    model = MDP(laws, rewards, 0.1, states=range(60), sense=sense)
    result = verify(model, Wasserstein(0.5))
    assert result.backend.startswith("cvxpy") and result.cvxpy_steps in (60, 4 * 60)
    assert "Every robust step went through cvxpy" in result.method_note
    assert "its V was cvxpy's starting point" in result.method_note


def test_a_sample_without_programs_does_not_credit_cvxpy():
    result = verify(load("coin-toss", coins=101), Wasserstein(0))
    assert result.cvxpy_steps == 0
    assert result.method_note.endswith("and cvxpy nothing to solve.")


@pytest.mark.parametrize(
    ("ball", "options"),
    [
        (Wasserstein(), {}),
        (Wasserstein(), {"horizon": 3}),
        (Wasserstein(), {"exact": True}),
        (lpmdp.TotalVariation(0.1), {}),
    ],
)
def test_a_report_shares_only_what_the_radius_leaves_alone(ball, options):
    model, options = load("coin-toss", coins=3), options | {"backend": "compiled"}
    report = lpmdp.report(model, ball, radii=[0, 0.1, 0.7], **options)
    for radius, found in zip(report.sweep.grid, report.verifications, strict=True):
        alone = verify(model, dataclasses.replace(ball, radius=radius), **options)
        assert (found.bound, found.instance_bound) == (alone.bound, alone.instance_bound)
        assert [x.verdict for x in found.findings] == [x.verdict for x in alone.findings]


def test_the_instance_bound_of_a_gain_is_0_at_radius_0():
    swept = lpmdp.sweep(load("forest"), [0, 0.1], criterion="average")
    assert swept.instance_bound[0] == 0 < swept.gap[1].max() <= swept.instance_bound[1]


def test_a_large_model_is_sampled_and_says_so():
    result = verify(load("coin-toss", coins=101), Wasserstein(0.5, 2))
    assert 0 < result.cvxpy_steps <= 20
    assert "sample of 20 steps" in repr(result)
    assert result.constants == {"L_r": 1, "L_P": 0}
    assert result.verdict == "holds"


def test_floats_that_come_from_rationals_keep_an_error_bound():
    result = verify(load("sharp", radius="1/3", discount=0.7))
    assert 0 < abs(F(result.gap[0]) - F(17, 9)) <= result.error_bound < 1e-15
    assert result.robust.value.dtype == float


def test_reported_bounds_are_rounded_up():
    models = two_states(["2/3", "1/3"]), two_states([1, 0])
    needed = verify(models[0], Wasserstein(1), true=models[1]).smallest_radius
    assert verify(models[0], Wasserstein(needed), true=models[1]).verdict == "holds"
    assert "gap <= 0.3333334" in repr(verify(load("sharp", radius="1/9")))


def test_close_states_do_not_blur_the_constants():
    points = [0, 1e-9, *range(1, 100)]
    rewards = 1e4 + np.minimum(np.floor(points), 5)[:, None]
    model = MDP(np.full((101, 1, 101), 1 / 101), rewards, 0.99, states=points)
    result = verify(model, Wasserstein(0.1), backend="compiled")
    assert result.constants["L_r"] == pytest.approx(1, rel=1e-8)
    low, high = result.enclosures["instance_bound"]
    assert low <= 9.9 <= high == result.instance_bound


def test_exact_mode_goes_where_floats_cannot():
    result = verify(load("sharp", discount=1 - F(1, 10**14)), exact=True)
    assert (result.verdict, result.cvxpy_steps) == ("holds", 0)


def test_a_lemma_whose_iterates_never_settle_is_undecided(monkeypatch):
    monkeypatch.setitem(lemmas._MOST_STEPS, True, 40)
    result = verify(load("sharp", radius=0.01, slope=0.99, discount=0.999))
    assert result.claim("lemma-4.1").verdict == "undecided"
    assert result.verdict == "holds"


@given(seed=seeds, order=st.sampled_from([1, 2]), odd_rows=st.integers(0, 3))
@settings(max_examples=12)
def test_shifted_laws_on_a_lattice_hide_no_larger_constant(seed, order, odd_rows):
    rng, cells = np.random.default_rng(seed), np.indices((4, 3)).reshape(2, -1).T
    laws = np.zeros((12, 1, 12))
    for step, mass in ((1, 0), 0.75), ((0, 0), 0.25):
        laws[range(12), 0, np.minimum(cells + step, (3, 2)) @ (3, 1)] += mass
    laws[rng.choice(12, odd_rows)] = random_laws(rng, (odd_rows, 1, 12), 2)
    model = MDP(laws, np.zeros((12, 1)), 0.1, states=cells)
    found = verify(model, Wasserstein(0.1, order), backend="compiled").constants["L_P"]
    distance = euclidean(cells)
    assert found == pytest.approx(
        max(
            wasserstein(laws[x, 0], laws[z, 0], distance, order) / distance[x, z]
            for x, z in combinations(range(12), 2)
        )
    )


def test_a_start_is_read_by_its_labels():
    import pandas as pd

    start = pd.Series({state: state for state in (0, 10, *range(1, 10))})  # Steep if read in order.
    for starts in start, [start]:
        result = verify(load("coin-toss"), Wasserstein(0.5), starts=starts)
        assert result.hypotheses["lipschitz-start"].holds
