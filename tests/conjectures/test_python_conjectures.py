"""Conjectures in Python: lpmdp follows the instance's arithmetic, and rounding proves nothing."""

import functools
import importlib
import math
import pickle
import sys
from fractions import Fraction

import numpy as np
import pytest

import lpmdp
from lpmdp import InputError, SearchSpace, search
from lpmdp.conjectures import quantities
from lpmdp.conjectures.search import search_problem

TINY = SearchSpace(states=2, actions=1, order=1, true_kernel="centre")
GRID = SearchSpace(radius=1, discount="1/2", true_kernel="centre")
PLANE = SearchSpace(states=3, actions=1, dimension=2, order=1, radius="0.1:0.2")


def start_value(i, *ball, **options):
    return lpmdp.solve(i.model, *ball, **options).value[0]


def test_a_true_claim_is_not_refuted_by_the_tolerance_of_its_solves():
    def robust_is_worse(i):
        tolerance = 1e-12 if i.exact else 1e-8
        robust = lpmdp.solve(i.model, i.ball, tolerance=tolerance, backend="compiled")
        return bool((robust.value <= lpmdp.solve(i.model, tolerance=tolerance).value).all())

    result = search(robust_is_worse, TINY, instances=300)
    assert (result.found, result.seemed_to_fail) == (False, True)


@pytest.mark.parametrize(
    "identity",
    [
        lambda i: start_value(i, i.ball) == i.value[0],
        lambda i: start_value(i, lpmdp.Wasserstein(i.radius, i.order), exact=i.exact) == i.value[0],
        lambda i: lpmdp.evaluate(i.model, ["a", "a"]).value[0] == i.true_value[0],
        lambda i: lpmdp.extremes(i.model, i.ball).worst.value[0] == i.value[0],
        lambda i: np.asarray(lpmdp.occupancy(lpmdp.solve(i.model))).sum() * (1 - i.discount) == 1,
        lambda i: lpmdp.bellman_step(i.model, i.ball, 0, "a", i.value).value == i.value[0],
        lambda i: lpmdp.solve(i.model.replace(discount=i.discount)).value[0] == i.true_value[0],
        lambda i: lpmdp.verify(i.model, backend="compiled").verdict == "holds",
        lambda i: isinstance(i.model, lpmdp.MDP) and isinstance(i.ball, lpmdp.Wasserstein),
        lambda i: np.asarray(i.model.kernel)[0, 0].sum() * 0.1 * 3 == 0.3,
    ],
)
def test_public_functions_are_exact_without_being_told(identity):
    space = SearchSpace(radius="1/3", discount="2/3", rewards="1:2", true_kernel="centre")
    result = search(identity, space, exhaustive=1, instances=6)
    assert (result.found, result.met, result.undecided) == (False, 6, 0)


def test_a_plain_false_is_a_proof_where_all_was_exact():
    result = search(lambda i: start_value(i) < 1, TINY, instances=8)
    assert "proved in exact arithmetic" in str(result)
    assert lpmdp.solve(result.instance.model, exact=True).value[0] >= 1


def test_a_ball_takes_the_numbers_of_the_instance():
    def half_the_radius_is_no_better(i):
        return start_value(i, lpmdp.Wasserstein(i.radius / 2)), i.value[0]

    case = search(half_the_radius_is_no_better, TINY, instances=16).instance
    half, whole = (lpmdp.Wasserstein(case.ball.radius / n) for n in (2, 1))
    assert case.refutes
    assert start_value(case, half, exact=True) > start_value(case, whole, exact=True)


@pytest.mark.parametrize(
    "number", [start_value, lambda i: i.ball.radius, lambda i: i.model.discount]
)
def test_a_number_of_the_model_stays_exact_when_it_meets_a_float(number):
    assert search(
        lambda i: number(i) == 0.3 * number(i) + 0.7 * number(i), GRID, exhaustive=1
    ).proved
    assert search(lambda i: number(i) <= 0.3, GRID, exhaustive=1).found


def test_an_infinite_side_is_compared():
    assert search(lambda i: -math.inf < start_value(i) < math.inf, GRID, exhaustive=1).proved


@pytest.mark.parametrize(
    "claim",
    [
        lambda i: (float(start_value(i)), 1.0),
        lambda i: start_value(i, exact=False) <= 1,
        lambda i: lpmdp.linear_program(i.model).value[0] <= 1,
        lambda i: np.asarray(i.model.kernel, float).max() < 0,
        lambda i: i.model.rewards.values.floats.max() < 0,
        lambda i: lpmdp.verify(i.model, backend="compiled").bound < 0,
    ],
)
def test_an_answer_that_rounding_may_have_decided_is_refused(claim):
    with pytest.raises(InputError, match="rounding may have decided"):
        search(claim, GRID, exhaustive=1)


def test_a_random_search_refuses_a_rounded_truth_value_too():
    with pytest.raises(InputError, match="rounding may have decided"):
        search(lambda i: math.sqrt(i.gap) <= 0.1, TINY, instances=8)


def test_an_answer_cached_while_screening_proves_nothing():
    identity = functools.cache(lambda x: x / 10 * 3 * 10 / 3 == x)
    with pytest.raises(InputError, match="Cache nothing"):
        search(lambda i: identity(i.reward_span + 1), TINY, instances=64)


class Record:
    largest = 0

    def __call__(self, i):
        self.largest = max(self.largest, int(100 * i.gap))
        return 100 * i.gap + 1 >= self.largest


def by_default(i, first={}):  # noqa: B006
    return first.setdefault("gap", int(100 * i.gap)) <= 100 * i.gap


def by_closure():
    calls = 0

    def claim(i):
        nonlocal calls
        calls += 1
        return calls < 5

    return claim


@pytest.mark.parametrize("claim", [Record(), by_default, by_closure()])
def test_a_function_that_remembers_earlier_calls_proves_nothing(claim):
    """Each is true on its first call, whatever the instance."""
    with pytest.raises(InputError, match="earlier calls"):
        search(claim, TINY, instances=64)


def test_a_function_may_keep_a_log(tmp_path):
    seen = []
    with (tmp_path / "log").open("w") as file:

        def claim(i):
            seen.append(i.exact)
            print(i.gap, file=file)
            return i.gap, 0

        assert search(claim, TINY, instances=16).found and any(seen)


def test_a_number_that_a_set_of_floats_cannot_find_proves_nothing():
    def identity(i):
        return i.radius * 0 + 0.1 in {0.1} and i.gap > 1e9

    with pytest.raises(InputError, match="round"):
        search(identity, TINY, instances=64)


def test_an_undecided_comparison_that_is_caught_proves_nothing():
    def identity(i):
        try:
            return (i.radius + 1) ** 0.5 <= (i.radius + 1) ** 0.5
        except ArithmeticError:
            return False

    with pytest.raises(InputError, match="do not catch"):
        search(identity, GRID, exhaustive=1)


def test_a_pair_with_a_rounded_side_is_never_called_proved():
    assert not search(lambda i: (float(i.gap), i.gap), TINY, instances=64).found
    text = str(search(lambda i: (math.sqrt(i.gap), i.bound / 10), TINY, instances=64))
    assert "Apparent counterexample" in text
    assert "proved in exact" not in text


def test_a_hypothesis_in_floats_filters_but_proves_nothing():
    def monotone(i):
        kernel = np.asarray(i.model.kernel, float)
        rewards = i.model.rewards.values.floats.reshape(kernel.shape)
        rises = [np.diff(rewards, axis=0), np.diff(rewards, axis=2)]
        rises.append(1e-12 - np.diff(kernel.cumsum(2), axis=0))
        return all((rise >= 0).all() for rise in rises)

    increasing = search(lambda i: (i.value[0], i.value[1]), TINY, assume=monotone, instances=256)
    assert not increasing.found
    assert 0 < increasing.met < increasing.tried
    result = search("gap <= 0", TINY, assume=monotone, instances=128)
    assert (result.found, result.instance.rounded_in) == (True, ["the hypothesis `monotone`"])
    assert "not proved" in str(result)
    with pytest.raises(InputError, match="rounding may have decided"):
        search("gap >= 0", GRID, assume=monotone, exhaustive=1)


@pytest.mark.parametrize(
    "claim",
    [
        lambda i: (start_value(i, i.ball), i.value[0]),
        lambda i: (i.value[0], start_value(i, i.ball)),
        lambda i: start_value(i, i.ball) == i.value[0],
        lambda i: lpmdp.solve(i.model, i.ball).q[0, 0] == i.value[0],
    ],
)
def test_the_error_of_a_solve_with_irrational_costs_refutes_nothing(claim):
    assert not search(claim, PLANE, instances=16).found


def test_a_clear_failure_is_proved_though_costs_are_irrational():
    problem = search_problem(
        lambda i: start_value(i, i.ball) >= start_value(i), None, PLANE, (), (), False
    )
    genes = np.random.default_rng(0).integers(1, 5, (1, problem.shapes[0])) / 4
    case = problem.judge(problem.family.batch(problem.family.shapes[0], genes))
    assert (case.refutes, type(case.figures["gap"])) == (True, float)


def test_a_search_leaves_the_functions_as_they_were():
    with pytest.raises(KeyError):
        search(lambda i: {}[start_value(i)], GRID, exhaustive=1)
    model = lpmdp.load("coin-toss")
    assert lpmdp.solve(model).value.dtype == float
    assert type(lpmdp.solve(model, exact=True).value[0]) is Fraction
    assert pickle.loads(pickle.dumps(lpmdp.solve)) is lpmdp.solve


@pytest.mark.parametrize(
    ("old", "new"), [("SHARE = 2", "SHARE = 0.5"), ("i.bound", "i.radius * 1")]
)
def test_an_edited_function_does_not_inherit_a_proof(tmp_path, monkeypatch, old, new):
    source = (
        "SHARE = 2\nlimit = lambda i: SHARE * i.bound\ndef claim(i): return i.gap <= limit(i)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)

    def run(text):
        (tmp_path / "my_claim.py").write_text(text)
        importlib.invalidate_caches()
        try:
            claim = importlib.import_module("my_claim").claim
            search(claim, TINY, exhaustive=1, instances=5, resume=tmp_path / "state.json")
        finally:
            del sys.modules["my_claim"]

    run(source)
    run(source)
    with pytest.raises(InputError, match="another function"):
        run(source.replace(old, new))


def test_a_new_name_is_one_definition(monkeypatch, cli):
    patience = quantities.Definition(
        "the effective horizon",
        lambda q: 1 / (1 - q.discount),
        lambda e: 1 / (1 - quantities.NAMES["discount"].enclose(e)),
    )
    monkeypatch.setitem(quantities.NAMES, "patience", patience)
    assert "the effective horizon" in cli("search", "--help").out
    for claim in "patience <= 3", lambda i: i.patience <= 3:
        case = search(claim, TINY, instances=64).instance
        assert case.figures["patience"] == 1 / (1 - case.model.discount) > 3
        assert "patience=" in str(case)
