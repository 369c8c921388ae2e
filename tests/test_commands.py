"""The command line, on bundled models and on files as people type them."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import lpmdp
from lpmdp import progress
from lpmdp.cli.main import program
from lpmdp.theory.claims import statements

TYPED = """
discount = 0.8
states = [0, 0.5, 1]
actions = ["stay", "go"]

[ball]
radius = "1/8"
""" + "".join(
    f"""
[[choices]]
state = {state}
action = "{action}"
next = [[{state}, {stay}], [{other}, "{10 - int(10 * stay)}/10"]]
reward = {state}
"""
    for state, other in ((0, 0.5), (0.5, 1), (1, 0.5))
    for action, stay in (("stay", 0.9), ("go", 0.5))
)


@pytest.fixture
def on_file(cli):
    def run(text, command, *options, name="typed.toml"):
        Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return cli(command, name, *options)

    return run


def test_verify_as_json(cli):
    code, out, _ = cli("verify", "coin-toss", "--radius", "0.5", "--json")
    data = json.loads(out)
    assert code == 0
    assert data["states"] == list(range(11))
    assert data["gap"][4] == pytest.approx(0.737869, abs=1e-6)
    assert data["bound"] == pytest.approx(29 / 22)
    assert data["constants"] == {"L_r": 1, "L_P": 0}
    assert data["cvxpy_steps"] >= 33
    assert {claim["verdict"] for claim in data["claims"]} == {"holds"}


def test_exact_numbers_are_strings(cli):
    data = json.loads(
        cli(
            "solve", "machine-replacement", "--radius", "0.25", "--exact", "--json", "--details"
        ).out
    )
    assert data["value"] == ["195/17", "260/17", "271/17", "339/17"]
    assert data["policy"] == ["keep", "keep", "replace", "replace"]
    assert data["q"][0] == ["195/17", None]
    assert data["worst_case"][0]["next"] == [[0, "1/4"], [1, "3/4"]]


def test_exit_codes(cli, monkeypatch):
    assert cli("verify", "sharp").code == 0
    assert cli("verify", "sharp", "--radius", "-1").code == 2
    assert cli("verify", "machine-replacement", "--radius", "1").code == 3
    honest = statements.theorem_bound
    monkeypatch.setattr(statements, "theorem_bound", lambda *parts: honest(*parts) / 2)
    assert cli("verify", "sharp").code == 1


def test_a_true_kernel_from_the_same_family(cli):
    options = "--set", "coins=4", "--true-set", "bias=0.6", "--radius", "0.5", "--exact", "--json"
    assert json.loads(cli("verify", "coin-toss", *options).out)["smallest_radius"] == "2/5"


def test_a_typed_file(on_file):
    code, out, _ = on_file(TYPED, "verify", "--json")
    assert (code, json.loads(out)["states"]) == (0, [0, 0.5, 1])
    assert "radius 0.125, order 1, euclidean metric" in on_file(TYPED, "solve").out
    assert (
        "radius 2, order 3, discrete metric"
        in on_file(TYPED, "solve", "--radius=2", "--order=3", "--metric=discrete").out
    )


@pytest.mark.parametrize(
    "retyped",
    [
        "\ufeff" + TYPED.replace("\n", "\r\n"),
        TYPED.replace("discount", "Discount").replace("reward", "REWARD"),
        TYPED.replace("states = [0, 0.5, 1]", 'states = ["0", "1/2", 1.0]'),
        TYPED.replace("reward = 1\n", "reward = [1, 1]\n"),
        TYPED + "\n\n# The end.",
    ],
)
def test_other_spellings_give_the_same_answer(on_file, retyped):
    assert on_file(retyped, "solve", "--exact") == on_file(TYPED, "solve", "--exact")


def test_json_shares_the_schema(on_file):
    as_json = on_file(json.dumps(tomllib.loads(TYPED)), "solve", "--exact", name="typed.json")
    assert as_json == on_file(TYPED, "solve", "--exact")


def test_a_true_kernel_in_the_file(on_file):
    text = TYPED + "true_next = [[1, 0.6], [0.5, 0.4]]\n"
    data = json.loads(on_file(text, "verify", "--exact", "--json").out)
    assert data["smallest_radius"] == "1/20"
    assert [claim["verdict"] for claim in data["claims"][:2]] == ["holds", "inapplicable"]
    assert on_file(text, "verify", "--radius", "0.04").code == 3


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("discount", "discont", "Did you mean 'discount'"),
        ("discount = 0.8", "discount = 1.5", "the discount is 1.5"),
        ("discount = 0.8", "discount = 0,8", "line 2"),
        ("reward = 1\n", "reward = nan\n", "choice 5 (state 1, action stay): the reward is NaN"),
        ("reward = 1\n", "cost = 1\n", "Use one throughout"),
        ("reward = 1\n", "reward = [1, 2, 3]\n", "3 rewards for 2 next states"),
        ("reward = 1\n", "reward = [1, 2]\n", "--support listed"),
        ("reward = 1\n", "", "exactly one of"),
        ("0.9]", "0.8]", "state 0, action stay: the probabilities sum to 0.9"),
        ("[[1, 0.9]", "[[7, 0.9]", "unknown state 7"),
        ("[[1, 0.9]", "[[0.5, 0.9]", "next state 0.5 is listed twice"),
        ("[0, 0.5, 1]", "[0, 0.5, 1, 0.50]", "state 0.5 is listed twice"),
        ("[0, 0.5, 1]", "[0, 0.5, 1, 2]", "state 2 has no action"),
        ('action = "go"', 'action = "stay"', "has the same pair"),
        ('"1/8"', '"-1/8"', "the radius is -0.125"),
        ('"1/8"', '"1/0"', "not a finite number"),
        ('"1/8"', '"1/8"\nterminal = [1]', "misplaced"),
        ('"1/8"', '"1/8"\nmetric = [[0, 1, 5], [1, 0, 1], [5, 1, 0]]', "triangle"),
        ("discount = 0.8", 'discount = 0.8\nids = ["states"]', "--metric"),
        ("discount = 0.8", "discount = 0.8\nformat = 99", "Upgrade"),
        ("discount = 0.8", "discount = " + "[" * 5000, "nested too deeply"),
    ],
)
def test_bad_files_get_one_message(on_file, old, new, message):
    assert old in TYPED
    code, out, err = on_file(TYPED.replace(old, new), "verify")
    assert (code, out) == (2, "")
    assert message in err
    assert err.count("\n") == 1


def test_files_that_cannot_be_read(cli, on_file):
    assert "Save the file as UTF-8" in on_file(TYPED.encode("utf-16"), "solve").err
    assert "cannot be read" in cli("solve", "missing.toml").err
    assert "Did you mean 'coin-toss'" in cli("solve", "cointoss").err


def test_only_a_python_file_runs(on_file):
    family = (
        "import lpmdp\nopen('ran', 'w').close()\ndef model(pay=1):\n    return "
        "lpmdp.MDP([[[1]]], [[1 / pay]], 0.5)\n"
    )
    assert on_file(family, "solve", name="family.toml").code == 2
    assert not Path("ran").exists()
    assert json.loads(on_file(family, "solve", "--set", "pay=4", "--json", name="family.py").out)[
        "value"
    ] == [0.5]
    assert (
        "line 4: ZeroDivisionError"
        in on_file(family, "solve", "--set", "pay=0", name="family.py").err
    )


def test_a_narrow_terminal_wraps_results_but_not_documents(monkeypatch):
    model, ball = lpmdp.load("forest"), lpmdp.Wasserstein(0.5)
    worked = lpmdp.explain(model, ball)
    document = worked.render("text")
    monkeypatch.setenv("COLUMNS", "40")
    assert max(map(len, str(lpmdp.solve(model, ball)).splitlines())) > 40
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert max(map(len, str(lpmdp.solve(model, ball)).splitlines())) <= 40
    assert worked.render("text") == document
    assert str(worked) + "\n" == worked.render("text", 40) != document


@pytest.mark.parametrize(("total", "shown"), [(None, "3,000 rows ["), (4000, "75%|")])
def test_progress_appears_only_on_a_terminal(monkeypatch, capsys, total, shown):
    def work():
        with progress.Progress("Reading", "rows", total) as line:
            line.advance(3000)
            monkeypatch.setattr(line, "_due", 0)
            line.advance(error=1)
        return capsys.readouterr().err

    monkeypatch.setattr(progress, "QUIET_SECONDS", 1e9)
    assert not work()
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert shown in work()


def test_info_and_models(cli):
    assert (
        json.loads(cli("info", "coin-toss", "--set", "coins=3", "--json").out)["transitions"] == 48
    )
    names = [model["name"] for model in json.loads(cli("models", "--json").out)["models"]]
    assert {"coin-toss", "machine-replacement", "sharp"} <= set(names)
    for name in names:
        assert cli("solve", name, "--radius", "0.1").code == 0


@pytest.mark.parametrize("name", program.list_commands(None))
def test_each_help_has_an_example(cli, name):
    assert f"lpmdp {name}" in cli(name, "--help").out.partition("Example")[2]


@pytest.mark.parametrize(
    ("arguments", "unneeded"),
    [(["--help"], "numpy"), (["verify", "coin-toss", "--radius", "0.5"], "numba")],
)
def test_small_jobs_import_little(arguments, unneeded):
    command = [sys.executable, "-X", "importtime", "-m", "lpmdp", *arguments]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    assert "click" in imports
    assert unneeded not in imports
