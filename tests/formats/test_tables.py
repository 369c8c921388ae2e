"""Transition tables and policy files, as programs, spreadsheets and people write them."""

import json
from fractions import Fraction
from pathlib import Path

import pandas as pd
import pytest

import lpmdp
from lpmdp.formats import columns, grids
from lpmdp.formats.policies import read_policy_option

HEADER = "state,action,next_state,probability,reward\n"
#: Puterman's two states, whose values at discount 0.95 are -60/7 and -20.
CLEAN = HEADER + "été,a,été,0.5,5\nété,a,hiver,0.5,5\nété,b,hiver,1,10\nhiver,a,hiver,1,-1\n"
VALUES = [Fraction(-60, 7), -20]


@pytest.fixture(params=["csv module", "pandas"])
def load(request, tmp_path, monkeypatch):
    """Loads a text, by the path of small files or by that of large ones."""
    if request.param == "pandas":
        monkeypatch.setattr(grids, "LARGE_BYTES", 0)
        monkeypatch.setattr(columns, "EXACT_ROWS", 0)

    def run(text, **settings):
        (tmp_path / "t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return lpmdp.load(tmp_path / "t.csv", **{"discount": 0.95} | settings)

    return run


def values(model):
    return lpmdp.solve(model, exact=True).value.tolist()


UNTIDY = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";").replace(".", ","),
    "semicolons and points": CLEAN.replace(",", ";"),
    "quoted commas": CLEAN.replace("0.5", '"0,5"'),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", "   "),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "headings": CLEAN.replace(HEADER, " STATE , Action,Next State ,PROB,Reward (€)\n"),
    "padding": CLEAN.replace(",", " , "),
    "blank rows": CLEAN.replace("\n", "\n\n,,,,\n"),
    "title": "Each state, action and reward,,,,\n\n" + CLEAN,
    "title of two lines": '"A model\nof the seasons",,,,\n' + CLEAN,
    "title with a quote": '"A model of 5 seasons\n' + CLEAN,
    "comment": CLEAN + "# the end\n",
    "index": "".join(f"{i or ''},{row}\n" for i, row in enumerate(CLEAN.splitlines())),
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "fractions": CLEAN.replace("0.5", "1/2"),
    "percentages": CLEAN.replace("0.5", "50%"),
    "repeats": CLEAN.replace("été,b,hiver,1,10", "été,b,hiver,0.25,4\nété,b,hiver,0.75,12"),
    "decomposed accents": CLEAN.replace("a,été", "a,e\u0301te\u0301"),
}


@pytest.mark.parametrize("name", UNTIDY)
def test_untidy_tables_give_the_clean_result(name, load):
    model = load(UNTIDY[name])
    assert (model.states, values(model)) == (["été", "hiver"], VALUES)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("1,10", "1,ten"), "line 4: the reward is 'ten'"),
        ("title\n\n" + CLEAN.replace("\nété,b,hiver,1", "\n\nété,b,hiver,"), "line 7: .* empty"),
        (CLEAN.replace("1,10", "-1,10"), "line 4: the probability"),
        (CLEAN.replace("1,10", "1,inf"), "line 4: the reward"),
        (CLEAN.replace("1,10", "0.9,10"), r"line 4 \(state été, action b\).* sum to 0.9"),
        (CLEAN.replace("hiver,0.5", "hiver,0,5"), "line 3 has 6 cells"),
        (CLEAN.replace("b,hiver", "b,Hiver"), "line 4: .*Did you mean 'hiver'"),
        (CLEAN.replace("b,hiver", ",hiver"), "line 4: the action is empty"),
        (UNTIDY["semicolons"].replace(";10", ";1.000"), "line 4: .*thousands"),
        (CLEAN.encode("cp1252"), "line 2 is not UTF-8"),
        (CLEAN.replace("next_state", "where"), "no column `next_state`"),
        (CLEAN.replace("reward", "gain"), "neither of the columns"),
        (CLEAN.replace("probability", "t"), "lpmdp fit"),
        (CLEAN.replace(HEADER, ""), "no header"),
        (HEADER, "no rows"),
        (HEADER + "0,a,1,1,0\n1,a,NaN,1,0\n", "line 3: the next state is 'NaN'"),
        (HEADER + "0,a,10,1,0\n10,a,1O,1,0\n", "line 3: the next state is '1O'"),
        ("idstatefrom,idaction,idstateto,probability,reward\n0,0,x,1,0\n", "line 2"),
    ],
)
def test_a_fault_is_named_with_its_line(text, message, load):
    with pytest.raises(lpmdp.InputError, match=message):
        load(text)


@pytest.mark.parametrize("cell", ["1,400.25", "1.400,25", "1\xa0400,25", "1'400.25", "1400,250"])
def test_clear_thousands_separators(cell, load):
    text = HEADER.replace(",", ";") + f"0;a;0;1;{cell}\n"
    assert values(load(text, discount=0.5)) == [2800.5]


def test_no_discount_is_assumed(load):
    with pytest.raises(lpmdp.InputError, match="--discount"):
        load(CLEAN, discount=None)


def test_numbers_are_coordinates_and_ids_are_not(load):
    rows = "10,0,2,1,1\n2,0,2,1/2,0\n2,0,7,1/2,0\n"
    plain = load(HEADER + rows, terminal=7)
    assert (plain.states, plain.terminal) == ([2, 7, 10], (7,))
    assert "euclidean" in repr(lpmdp.solve(plain, lpmdp.Wasserstein(0.1)))
    ids = load("idstatefrom,idaction,idstateto,probability,reward\n" + rows)
    assert (ids.states, ids.terminal) == ([2, 7, 10], (7,))
    with pytest.raises(lpmdp.InputError, match="--metric"):
        lpmdp.solve(ids, lpmdp.Wasserstein(0.1))
    assert load(HEADER + '"(1, 0.5)",a,"(0,2)",1,0\n', terminal="(0,2)").states == [
        (0, 2),
        (1, 0.5),
    ]


def test_every_digit_of_a_small_table_counts(tmp_path):
    (tmp_path / "t.csv").write_text(HEADER + "0,a,0,1,0.12345678901234567890123\n")
    model = lpmdp.load(tmp_path / "t.csv", discount=0.5)
    assert values(model) == [2 * Fraction("0.12345678901234567890123")]


def test_several_models_need_a_choice(load):
    text = "idoutcome," + HEADER + "0,0,a,0,1,1\n1,0,a,0,1,3\n"
    with pytest.raises(lpmdp.InputError, match="--set outcome=0"):
        load(text)
    assert [values(load(text, outcome=x)) for x in (0, 1, "mean")] == [[20], [60], [40]]


def test_a_dataframe_reads_as_a_file_does():
    rows = [[0, "a", 0, Fraction(1, 2), 5], [0, "a", 1, 0.5, 5], [1, "a", 1, 1, -1]]
    frame = pd.DataFrame(rows, columns=HEADER.strip().split(","), index=list("xyz"))
    assert values(lpmdp.from_dataframe(frame, 0.95)) == VALUES
    with pytest.raises(lpmdp.InputError, match="row y: the reward"):
        lpmdp.from_dataframe(frame.assign(reward=[5, None, 1]), 0.95)


def grid():
    states, actions = [(0, 0), (0, 0.5), (1, Fraction(1, 3))], [(1, 0), (0, -1)]
    laws = [[[0.5, 0.5, 0], [0, 0, 1]], [[1, 0, 0], [0, 0.5, 0.5]], [[0, 0, 1]] * 2]
    rewards = [[1, 2], [3, 0], [0, 0]]
    return lpmdp.MDP(laws, rewards, 0.5, states=states, actions=actions, terminal=states[2:])


@pytest.mark.parametrize("policy", [[(1, 0), (0, -1), None], [[0.25, 0.75], (1, 0), None]])
def test_a_written_solution_is_a_policy_file(policy, tmp_path):
    model = grid()
    solution = lpmdp.evaluate(model, policy, exact=True)
    solution.to_csv(tmp_path / "s.csv")
    again = lpmdp.evaluate(model, read_policy_option(str(tmp_path / "s.csv"), model), exact=True)
    assert (again.policy, again.value.tolist()) == (solution.policy, solution.value.tolist())
    frame = solution.to_frame()
    assert frame.drop_duplicates("state").value.tolist() == solution.value.tolist()
    assert "ordinary problem" in frame.attrs["setting"]


def test_the_json_of_solve_is_a_policy_file(cli):
    lpmdp.save(grid(), "m.toml")
    Path("p.json").write_text(cli("solve", "m.toml", "--json").out)
    policy = read_policy_option("p.json", grid())
    assert lpmdp.evaluate(grid(), policy).policy == lpmdp.solve(grid()).policy


def test_typed_policies(tmp_path):
    model = lpmdp.load("machine-replacement")
    mixed = {"0": "keep", "1": {"keep": "1/2", "replace": 0.5}, "2": "replace", "3": "replace"}
    (tmp_path / "p.json").write_text(json.dumps(mixed))
    rows = "State;Action;Probability\n3;replace;1\n0;keep;1\n1;keep;0,5\n1;replace;0,5\n2;replace;1"
    (tmp_path / "p.csv").write_text(rows)
    first, second = (
        lpmdp.evaluate(model, read_policy_option(str(tmp_path / name), model)).policy
        for name in ("p.json", "p.csv")
    )
    assert first == second
    assert first[1] == {"keep": 0.5, "replace": 0.5}
    for text, message in ("0,keep\n1,kep\n", "line 3: .*'keep'"), ("0,keep\n0,replace\n", "line 3"):
        (tmp_path / "p.csv").write_text("state,action\n" + text)
        with pytest.raises(lpmdp.InputError, match=message):
            read_policy_option(str(tmp_path / "p.csv"), model)


@pytest.mark.parametrize("slip", ["hievr", "hivr", "hivver"])
def test_a_slip_does_not_end_the_episode(slip, load):
    text = CLEAN.replace("b,hiver", f"b,{slip}")
    with pytest.raises(lpmdp.InputError, match=r"line 4: .* Did you mean 'hiver'"):
        load(text)
    marked = text.replace("reward\n", "reward,terminated\n").replace(",10\n", ",10,1\n")
    assert load(marked).terminal == (slip,)


def test_a_table_cut_short_is_refused(load):
    with pytest.raises(lpmdp.InputError, match=r"line 3: .* complete.* --set terminal=hiver "):
        load(CLEAN.removesuffix("hiver,a,hiver,1,-1\n"))
    with pytest.raises(lpmdp.InputError, match=r"line 3: .* No row starts from it"):
        load(HEADER + "0,a,1,1,0\n1,a,11,1,5\n")


def test_the_ways_to_mark_an_ending(load):
    text = HEADER + "a,go,b,0.5,1\na,go,c,0.5,1\n"
    assert load(text, terminal="b, c").terminal == load(text, terminal=["b", "c"]).terminal
    assert load(text.replace(",c,", ",Goal,"), terminal="b").terminal == ("b", "Goal")
    with pytest.raises(lpmdp.InputError, match=r"line 2: .* given as terminal"):
        load(text, terminal="a")


def test_an_outcome_must_list_every_pair(load):
    text = "idoutcome,idstatefrom,idaction,idstateto,probability,reward\n"
    text += "0,0,0,1,1,0\n1,0,0,1,1,0\n0,1,0,1,1,5\n"
    assert values(load(text, outcome=0)) == [95, 100]
    with pytest.raises(lpmdp.InputError, match=r"line 4: .* Outcome 1 has no row"):
        load(text, outcome=1)


def test_large_whole_numbers_stay_apart():
    large = [2**60, 2**60 + 1]
    frame = pd.DataFrame({"s": large, "a": 0, "next": large, "p": 1, "r": [0, 1]})
    model = lpmdp.from_dataframe(frame.astype({"next": "uint64"}), 0.5)
    assert (model.states, values(model)) == (large, [0, 2])


def test_a_long_table_says_what_it_rounds(tmp_path):
    def long(rows, reward):
        lines = "".join(
            f"{x},going,0,0.5,{reward}\n{x},going,{x},0.5,0\n" for x in range(rows // 2)
        )
        (tmp_path / "t.csv").write_text(HEADER + lines)
        return lpmdp.load(tmp_path / "t.csv", discount=0.5)

    digits = "0.10000000000000000001"
    model = long(20_000, digits)
    assert (tmp_path / "t.csv").stat().st_size > grids.LARGE_BYTES
    assert Fraction(digits) in model.rewards.values.exact
    assert "floats" not in " ".join(model.notes)
    assert "16 digits" in " ".join(long(50_002, digits).notes)
    notes = " ".join(long(50_002, 0.1).notes)
    assert "16 digits" not in notes
    assert "repeated transitions are rounded" in notes


def test_intervals_are_not_averaged(load):
    text = "outcome,state,action,next_state,lower,upper,reward\n0,a,x,a,1,1,1\n1,a,x,b,1,1,0\n"
    with pytest.raises(lpmdp.InputError, match="Pick one outcome"):
        load(text, outcome="mean")


@pytest.mark.parametrize("stray", ["#hiver", "Hiver"])
def test_a_stray_row_makes_no_state(stray, load):
    with pytest.raises(lpmdp.InputError, match=r"line 6: .* others have 'hiver'"):
        load(CLEAN + f"{stray},b,hiver,1,3\n")
    assert load(HEADER + "R,a,r,1,0\nr,a,r,1,1\n").notes == ()


@pytest.mark.parametrize("offset", range(8))
def test_a_long_decimal_is_found_anywhere(offset):
    start = b"0.5;" * 5000 + b" " * offset
    assert columns.has_long_decimals(start + b"1.234567890123456")
    assert not columns.has_long_decimals(start + b"1.23456789012345")


def test_an_impossible_row_does_not_leave_a_terminal_state(load):
    rows = "a,go,a,0.5,1\na,go,b,0.5,1\nb,go,a,0,7\nb,go,b,1,0\n"
    model = load(HEADER + rows, terminal="b", discount=0.5)
    assert lpmdp.solve(model, exact=True).value.tolist() == [Fraction(4, 3), 0]
