"""Models saved in format 1 must open, whole, in every later release."""

from fractions import Fraction as F
from pathlib import Path

import pytest

import lpmdp


def original():
    """The model that the files in `stored/` were saved from."""

    def kernel(slip):
        def law(x, a):
            return {(0, 0): 1} if a == "back" else {x: slip, (x[0] + 1, 0): 1 - slip}

        return lpmdp.MDP.from_functions(
            [(0, 0), (1, 0), (2, 0)],
            ["on", "back"],
            law,
            lambda x, a, y: F(x[0] + 2 * y[0], 3) + (a == "back"),
            "0.9",
            sense="min",
            allowed=lambda x, a: x != (0, 0) or a == "on",
            terminal={(2, 0): 0},
        )

    radii = {((0, 0), "on"): "1/4", ((1, 0), "on"): "1/7", ((1, 0), "back"): 0}
    ball = lpmdp.Wasserstein(radii, 2, metric="manhattan")
    return kernel(F(1, 3)).replace(ball=ball, true_kernel=kernel(F(2, 5)).kernel, name="stored")


@pytest.mark.parametrize("suffix", ["toml", "json", "npz"])
def test_format_1(suffix):
    models = lpmdp.load(Path(__file__).parents[1] / "stored" / f"format-1.{suffix}"), original()
    stored, fresh = (lpmdp.verify(model, exact=True, backend="compiled") for model in models)
    assert repr(stored) == repr(fresh)
    assert stored.robust.q.tolist() == fresh.robust.q.tolist()


@pytest.mark.parametrize("suffix", ["toml", "json", "npz"])
def test_format_2_has_a_shared_budget(suffix):
    stored = lpmdp.load(Path(__file__).parents[1] / "stored" / f"format-2-shared.{suffix}")
    assert lpmdp.solve(stored, stored.ball, exact=True).value[0] == 1.5


@pytest.mark.parametrize("suffix", ["toml", "json", "npz"])
def test_format_2_has_payoffs(suffix):
    stored = lpmdp.load(Path(__file__).parents[1] / "stored" / f"format-2-payoffs.{suffix}")
    fresh = original().replace(payoffs={(2, 0): F(-10, 3)})
    assert stored.payoffs.exact.tolist() == [0, 0, F(-10, 3)]
    assert (lpmdp.solve(stored, exact=True).q == lpmdp.solve(fresh, exact=True).q).all()


@pytest.mark.parametrize("suffix", ["toml", "json", "npz"])
def test_format_2_has_scenarios(suffix):
    stored = lpmdp.load(Path(__file__).parents[1] / "stored" / f"format-2-scenarios.{suffix}")
    assert list(stored.ball.models) == ["calm", "storm"]
    # In the storm, V = 1 + V / 8.
    assert lpmdp.solve(stored, stored.ball, exact=True).value[0] == F(8, 7)


@pytest.mark.parametrize(("payoff", "number"), [(0, 1), (5, 2)])
def test_format_2_is_written_only_where_needed(tmp_path, payoff, number):
    lpmdp.save(original().replace(payoffs={(2, 0): payoff}), tmp_path / "model.toml")
    assert (tmp_path / "model.toml").read_text().startswith(f"format = {number}\n")


MARKS = {"initial": [(1, 0)], "labels": {"Far end": [(1, 0), (2, 0)], "never": []}}


@pytest.mark.parametrize("suffix", ["toml", "json", "npz"])
def test_format_2_has_initial_states_and_labels(suffix):
    stored = lpmdp.load(Path(__file__).parents[1] / "stored" / f"format-2-labels.{suffix}")
    assert stored.initial == ((1, 0),)
    assert stored.labels == {"Far end": ((1, 0), (2, 0)), "never": ()}


@pytest.mark.parametrize("field", MARKS)
def test_initial_states_and_labels_each_need_format_2(tmp_path, field):
    lpmdp.save(original().replace(**{field: MARKS[field]}), tmp_path / "model.toml")
    assert (tmp_path / "model.toml").read_text().startswith("format = 2\n")
