"""Exercises keep their promises, and marking finds what is wrong."""

import json
import re
from fractions import Fraction as F
from itertools import product
from pathlib import Path

import oracles
import pytest
from helpers.worked_solutions import check_step, evaluated, section, tables

import lpmdp
from lpmdp.teaching.marking import mark, mark_number

MACHINE, QUARTER = lpmdp.load("machine-replacement"), lpmdp.Wasserstein("1/4")


class Student:
    """Knows only what the sheet says, and computes Q with the oracle."""

    def __init__(self, sheet):
        self.discount, self.radius = (
            evaluated(re.search(rf"\$\\{name} = (.*?)\$", sheet)[1], {})
            for name in ("alpha", "varepsilon")
        )
        self.rows = {(int(x), action): rest for x, action, *rest in tables(sheet)[0]}

    def q(self, state, action, v, radius):
        reward, *law = self.rows[state, action]
        cost = [[abs(i - j) for j in range(len(v))] for i in range(len(v))]
        return oracles.dual_optimum(law, [reward + self.discount * w for w in v], cost, radius)


@pytest.mark.parametrize(("seed", "states"), [*product(range(12), [3]), (0, 4), (1, 4), (0, 5)])
def test_solution_answers_the_sheet(seed, states):
    homework = lpmdp.exercise(seed, states=states)
    sheet, solution = homework.sheet.markdown(), homework.solution.markdown()
    student = Student(sheet)
    answers = re.findall(r"Answer: \$V = \((.*?)\)\$, with the policy \((.*?)\)", solution)
    values = [[evaluated(entry, {}) for entry in value.split(",")] for value, _ in answers]
    for v, (_, policy), radius in zip(values, answers, [0, student.radius], strict=True):
        assert max(entry.denominator for entry in v) <= 5
        for state, action in enumerate(policy.split(", ")):
            other = "ab".replace(action, "")
            assert student.q(state, action, v, radius) == v[state]
            assert student.q(state, other, v, radius) < v[state]
        assert homework.check(v, policy, robust=bool(radius))
        assert not homework.check(policy=policy, robust=not radius)
    assert answers[0][1] != answers[1][1]

    state, action = re.search(r"For state (\d), action (\w)", sheet).groups()
    check_step(solution, student.q(int(state), action, values[0], student.radius))
    assert len(tables(section(solution, "Nature's moves"))[0]) > 1
    assert solution.count("so it is optimal") == 2
    last = section(solution, "4. The robust problem")
    assert "Round 2" in last and "her moves" in last
    assert re.search("machine|shop|queue", sheet)
    # The sheet has the model's table and the inputs, and no other number.
    assert len(tables(sheet)) == 1
    assert not re.search("Answer|seed|V =|lambda", sheet + str(homework))


def test_files_that_would_be_lost_are_kept(cli):
    make = "exercise", "--out", "week", "--variants"
    assert cli(*make, 2).code == cli(*make, 3).code == 0
    Path("week/sheet-1.md").unlink()
    Path("week/sheet-3.tex").write_text("edited")
    code, _, err = cli(*make, 3)
    assert code == 2 and "sheet-3.tex" in err and "--force" in err
    assert Path("week/sheet-3.tex").read_text() == "edited"
    assert not Path("week/sheet-1.md").exists()
    assert cli(*make, 3, "--force").code == 0
    assert Path("week/sheet-3.tex").read_text() != "edited"


def test_a_full_disk_leaves_all_of_the_old_homework(cli, monkeypatch):
    def fill_up(path, text, **settings):
        if "Solution" in text:
            raise OSError(28, "No space left on device")
        path.write_bytes(text.encode())

    assert cli("exercise", "--out", "week").code == 0
    before = {path: path.read_bytes() for path in Path("week").iterdir()}
    monkeypatch.setattr(Path, "write_text", fill_up)
    assert "No space" in cli("exercise", "--out", "week", "--seed", 1, "--force").err
    assert {path: path.read_bytes() for path in Path("week").iterdir()} == before


def test_exercises_are_written_to_a_folder(cli):
    for folder in "one", "two":
        assert cli("exercise", "--seed", 1, "--variants", 3, "--out", folder).code == 0
    one, two = ({p.name: p.read_bytes() for p in Path(name).iterdir()} for name in ("one", "two"))
    assert one == two
    assert len(one) == 15
    assert len({str(tables(one[f"sheet-{k}.md"].decode())) for k in (1, 2, 3)}) == 3

    solved = json.loads(cli("solve", "one/model-2.toml", "--exact", "--json").out)
    value, policy = ", ".join(solved["value"]), ", ".join(solved["policy"])
    assert f"$V = ({value})$, with the policy ({policy})" in one["solution-2.md"].decode()
    check = "exercise", "--check", "one/model-2.toml"
    assert cli(*check, "--value", value, "--policy", policy).code == 0
    assert cli(*check, "--policy", policy, "--radius", 0).code == 1
    code, out, _ = cli(*check, "--value", f"{value}1", "--json")
    assert (code, json.loads(out)["state"]) == (1, 2)


def test_an_answer_is_checked_in_the_model_that_the_options_describe(cli):
    check = "exercise", "--check", "forest", "--set", "ages=2", "--policy", "wait, wait"
    assert cli(*check).code == 0
    assert cli(*check, "--sense", "min").code == 1
    assert cli("exercise", "--set", "ages=2").code == 2


@pytest.mark.parametrize(
    "value",
    [
        "195/17, 260/17, 271/17, 339/17",
        " (195 / 17; 260/17; 271/17; 339/17) ",
        "11.5, 15.3, 15.9, 1.99e1",
        "11.47 15.294 15.94 19.9412",
        lpmdp.solve(MACHINE, QUARTER).value,
    ],
)
def test_right_values_are_marked_right(value):
    assert mark(MACHINE, QUARTER, value=value)


@pytest.mark.parametrize(
    ("value", "state", "message"),
    [
        ("195/17, 260/17, 16, 339/17", 2, "have to be 271/17 there, not 16"),
        ("11.47, 15.30, 15.94, 19.94", 1, "too high"),
        ("11, 15, 16, 20", 0, "give at least three digits"),
        ([F(n, 29) for n in (220, 330, 350, 466)], 0, "value of the ordinary problem"),
    ],
)
def test_wrong_values_are_marked_wrong(value, state, message):
    verdict = mark(MACHINE, QUARTER, value=value)
    assert (bool(verdict), verdict.state) == (False, state)
    assert message in " ".join(str(verdict).split())


def test_every_policy_is_marked_by_its_value():
    model, ball = lpmdp.load("forest"), lpmdp.Wasserstein(1)  # Both actions tie in state 0.
    best, right = list(lpmdp.solve(model, ball, exact=True).value), 0
    for policy in product(model.actions, repeat=3):
        verdict = mark(model, ball, policy=" ".join(policy).upper())
        assert bool(verdict) == (
            list(lpmdp.evaluate(model, policy, ball, exact=True).value) == best
        )
        right += bool(verdict)
    assert right == 2
    assert mark(model, ball, policy="wait wait wait").state == 1


def test_any_entry_does_for_a_terminal_state():
    assert mark(lpmdp.load("optimal-stopping", top=2), policy="-, hold, sell")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--check forest", "no answer"),
        ("--check forest --value 1,2", "each of the 3 states"),
        ("--check forest --value 1,5;2;3", "not a finite number"),
        ("--check forest --value 1e999,2,3", "too large"),
        ("--check forest --policy wait,cutt,cut", "Did you mean 'cut'"),
        ("--check forest --policy wait,cut,cut --seed 1", "making problems"),
        ("--check forest --answer step=1", "unknown part"),
        ("forest --variants 3", "--vary"),
        ("forest --vary fyre=0,1", "unknown parameter"),
        ("--vary fire=0,1", "MODEL of your own"),
        ("--value 1,2,3", "add --check"),
        ("--states 9", "at most 5"),
        ("--variants 0", "at least 1"),
        ("--format pdf --out a", "unknown format"),
    ],
)
def test_refusals_of_exercise(arguments, message, cli):
    code, _, err = cli("exercise", *arguments.split())
    assert code == 2
    assert message in err
    assert not list(Path().iterdir())


def test_a_student_is_quoted_and_told_to_round_less(cli):
    check = "exercise", "--check", "machine-replacement", "--radius", "1/4", "--value"
    code, out, _ = cli(*check, "11, 15.3, 15.9, 19.9")
    assert code == 1 and "11 is too low. If it is rounded" in out
    assert "rounded" not in cli(*check, "12.5, 15.3, 15.9, 19.9").out
    assert cli(*check, "V = (11.47, 15.29, 15.94, 19.94)").code == 0


@pytest.mark.parametrize(
    ("truth", "right", "wrong"),
    [
        ("14949.3", "14949", "14948"),
        ("14949", "14900", "15000"),
        ("14949", "14950", "14900.0"),
        ("22.24", "22.2", "22"),
        ("575.46", "575.5", "575.50"),
        ("0.004", "0.0040", "0.00"),
        ("1/70", "0.014", "0.01"),
        ("1/3", "0.33", "0.3"),
        ("4.302", "4.3", "4.300"),
        ("22.04", "22", "22.00"),
        ("4e-9", "4.00e-9", "1.00e-9"),
        ("0", "1.1102230246251565e-16", "0.001"),
    ],
)
def test_an_answer_is_right_to_the_digits_given(truth, right, wrong):
    assert mark_number(F(truth), right).correct and not mark_number(F(truth), wrong).correct


def test_every_question_is_marked_for_a_whole_class(cli):
    assert cli("exercise", "--variants", 2, "--out", "week").code == 0
    homework = lpmdp.exercise(0, 2)
    student, solution = Student(homework.sheet.markdown()), homework.solution.markdown()
    state, action = re.search(r"For state (\d), action (\w)", solution).groups()
    ordinary, robust = (lpmdp.solve(homework.model, b, exact=True) for b in (None, homework.ball))
    iterates = [[0] * 3]
    for _ in range(2):
        q = [[student.q(s, a, iterates[-1], student.radius) for a in "ab"] for s in range(3)]
        iterates.append(list(map(max, q)))
    step = student.q(int(state), action, list(ordinary.value), student.radius)
    price = evaluated(re.search(r"\\lambda = (.*?)\$", solution)[1], {})
    right = [
        ordinary.value,
        ordinary.policy,
        [step],
        [price],
        *iterates[1:],
        robust.value,
        robust.policy,
    ]
    cells = ",".join(" ".join(map(str, answer)) for answer in right)
    header = f"Student,Variant,{','.join(homework.parts).replace('-', ' ')}"
    wrong = "0 0 0,what,999,999,,0 0 0,0 0 0"
    Path("class.csv").write_text(f"{header},\nAda,2,{cells},\n\n=Bo,2,{wrong}\nCy,1,{cells}\n")
    out = cli(
        "exercise", "--check", "week", "--answers", "class.csv", "--json", "--out", "m.csv"
    ).out
    ada, bo, cy = json.loads(out)["students"]
    assert (ada["score"], bo["score"], bo["v1"], bo["ordinary-policy"]) == (
        8,
        0,
        "blank",
        "unreadable",
    )
    assert cy["score"] < 8 and "\n=" not in Path("m.csv").read_text()
    check = "exercise", "--check", "week/model-2.toml", "--answer"
    assert [cli(*check, f"step={x}").code for x in (step, step + 1)] == [0, 1]


@pytest.mark.parametrize(
    ("model", "goal"),
    [
        ("forest --vary fire=0.1,0.2 --radius 1/4", ""),
        ("newsvendor --vary radius=0.1,0.2", "--horizon 2"),
        ("newsvendor --vary radius=0.1,0.2 --on state --unlisted-reward worst", ""),
        ("forest --vary fire=0.1,0.2", "--horizon 2 --terminal-rewards 0,1/3,2.5"),
        ("service-rate --vary capacity=2,3,4 --variants 2", "--criterion average"),
        ("commute --vary bus=0.5,0.7 --radius 0.1", "--criterion total"),
    ],
)
def test_homework_from_ones_own_model(model, goal, cli):
    made = cli("exercise", *model.split(), *goal.split(), "--out", "week")
    assert made.code == 0, made.err
    sheets = [Path(f"week/sheet-{k}.md").read_text(encoding="utf-8") for k in (1, 2)]
    assert sheets[0].partition("\n")[2] != sheets[1].partition("\n")[2]
    solved = json.loads(cli("solve", "week/model-2.toml", *goal.split(), "--json").out)
    value = ",".join(f"{x:.4f}" for x in solved["value"])
    policy = ",".join(map(str, solved["policy"]))
    for k in 1, 2:
        check = "exercise", "--check", f"week/model-{k}.toml"
        assert (cli(*check, "--answer", f"value={value}", "--policy", policy).code == 0) == (k == 2)


@pytest.mark.parametrize("separator", ",;\t")
def test_a_class_table_may_have_a_title(separator, cli):
    rows = ["Student answers", "", "Student|Policy|ID", "Ada|wait wait wait|07", "Bo|cut cut cut|"]
    Path("class.csv").write_text("\n".join(rows).replace("|", separator))
    out = cli("exercise", "--check", "forest", "--answers", "class.csv", "--json").out
    marks = [(student["id"], student["policy"]) for student in json.loads(out)["students"]]
    assert marks == [("07", "right"), ("", "wrong")]
    Path("class.csv").write_text("student,value,polcy\nAda,1 2 3,cut cut cut")
    assert "'policy'?" in cli("exercise", "--check", "forest", "--answers", "class.csv").err
