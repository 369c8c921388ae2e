"""Models and logs as people save them. Every layout gives the answer of the long table."""

import json
import re
from fractions import Fraction
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest

import lpmdp
from lpmdp.formats import grids

#: Two states that swap, earning 0 and 3. At discount 1/2 their values are 2 and 4.
MOVES = "state,action,next_state,probability\ncalm,hold,busy,1\nbusy,hold,calm,1\n"
BARE = "calm,hold,busy,1,0\nbusy,hold,calm,1,3\n"
POSITIONS = {"state": 1, "action": 2, "next_state": 3, "probability": 4, "reward": 5}
RECORDS = [
    {"state": "calm", "action": "hold", "next": "busy", "prob": 1.0, "reward": 0},
    {"state": "busy", "action": "hold", "next": "calm", "prob": "1/1", "reward": 3},
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load(text, name="t.csv", rewards=None, **settings):
    Path(name).write_text(text, encoding="utf-8")
    if rewards:
        Path("r.csv").write_text(rewards)
        settings["rewards"] = "r.csv"
    return lpmdp.load(name, **{"discount": 0.5} | settings)


def values(model):
    return dict(zip(model.states, lpmdp.solve(model, exact=True).value, strict=True))


SWAPS = {
    "wide": ("state,action,calm,busy,reward\ncalm,hold,0,1,0\nbusy,hold,1,-,3\n", {}),
    "wide, with extras": ("from,to Busy,P(calm),total,r,note\ncalm,1,,1,0,x\nbusy,,1,1,3,\n", {}),
    "wide, by spaces": ("state action calm busy r\ncalm go 0 1 0\nbusy go 1 0 3\n", {}),
    "matrix": ("Title\nnow,calm,busy\ncalm,0,1\nbusy,1,0\n", {"rewards": "now,r\nbusy,3\ncalm,0"}),
    "rewards by pair": (MOVES, {"rewards": "state,action,reward\nbusy,hold,3\ncalm,hold,0\n"}),
    "rewards by move": (MOVES, {"rewards": "s,sp,r\nbusy,calm,3\ncalm,busy,0\ncalm,calm,9\n"}),
    "rewards, wide": (MOVES, {"rewards": ",hold\nbusy,3\ncalm,0\n"}),
    "rewards, named": (MOVES, {"rewards": "s,gain\nbusy,3\ncalm,0", "columns": {"reward": "gain"}}),
    "no header": (BARE, {"columns": POSITIONS}),
    "positions under a header": ("x,u,y,q,g\n" + BARE, {"columns": POSITIONS}),
    "own headings": (
        "A title\nNow,Do,Then,p,Gain\n" + BARE,
        {"columns": {"state": "now", "action": "Do", "next_state": 3, "reward": "Gain"}},
    ),
    "chain": ("from,to,p,r\ncalm,busy,1,0\nbusy,calm,1,3\n", {}),
    "text": ("s a sp p r\n" + BARE.replace(",", " "), {"name": "t.txt"}),
    "records": (json.dumps(RECORDS), {"name": "t.json"}),
    "records in a document": (
        json.dumps({"discount": 0.5, "transitions": RECORDS}),
        {"name": "t.json", "discount": None},
    ),
}


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("name", SWAPS)
def test_each_layout_gives_the_same_values(name, large, monkeypatch):
    if large:
        monkeypatch.setattr(grids, "LARGE_BYTES", 0)
    text, settings = SWAPS[name]
    assert values(load(text, **settings)) == {"calm": 2, "busy": 4}


@pytest.mark.parametrize("seed", range(5))
def test_a_random_wide_table_is_its_array(seed):
    random = np.random.default_rng(seed)
    laws, rewards = random.multinomial(4, [0.25] * 4, (4, 2)) / 4, random.integers(9, size=(4, 2))
    index = pd.MultiIndex.from_product([range(4), range(2)], names=["state", "action"])
    wide = pd.DataFrame(laws.reshape(8, 4), index).replace(0, np.nan).reset_index()
    paid = pd.DataFrame(rewards).rename_axis("state").reset_index()
    model = lpmdp.from_dataframe(wide.sample(frac=1, random_state=seed), 0.5, rewards=paid)
    assert values(model) == values(lpmdp.MDP(laws, rewards, 0.5))


def test_states_may_have_the_names_of_roles():
    model = load(",S,R,done,cost\nS,0.5,0.5,,2\nR,,,1,4\n")
    assert values(model) == {"S": 4, "R": 4, "done": 0}


def test_numbers_stay_numbers_beside_an_ending():
    model = load("s,a,sp,p,r\n1,go,end,1,4\n0,go,1,1,0\n")
    assert list(values(model).items()) == [(0, 2), (1, 4), ("end", 0)]


def test_a_state_in_several_columns():
    text = "x,y,action,x2,y2,p,r\n0,0,go,0,1.0,1,0\n0,1,go,0,0,1,3\n"
    model = load(text, columns={"state": ["x", "y"], "next_state": "x2,y2"})
    assert values(model) == {(0, 0): 2, (0, 1): 4}
    assert values(load("s,a,sp,p,r\n(0 0),go,[0. 1.],1,0\n(0 1),go,(0 0),1,3")) == values(model)


@pytest.mark.parametrize("row", ["sold,,sold,1,6,true", "sold,,,,6,1"])
def test_a_terminal_row_needs_no_action(row):
    text = f"state,action,next_state,probability,reward,terminal\nopen,sell,sold,1,4,no\n{row}\n"
    assert values(load(text)) == {"open": 7, "sold": 6}


@pytest.mark.parametrize(
    ("cell", "amount"),
    {
        "$1,200": 1200,
        "6,00 €": 6,
        "(150)": -150,
        "($1,200.50)": -1200.5,
        "-£3": -3,
        "1.200,50 €": 1200.5,
        "$1,200,000": 1200000,
        "$ -": 0,
    }.items(),
)
def test_money(cell, amount):
    assert values(load(f's,a,sp,p,r\n0,a,0,1,"{cell}"\n')) == {0: 2 * amount}


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("s;a;sp;p;r\n0;a;0;1;1,200 €\n", {}, "thousands or a decimal"),
        ("s,a,sp,p,r\n0,a,0,1,1\nSource: mine\n", {}, "line 3"),
        (MOVES, {"rewards": "r,a\n1,hold\n"}, "no column `state`"),
        ("s,a,sp,p,r\n0,a,0,1,$1\n0,b,0,1,2 €\n", {}, "line 3: .* one currency"),
        ("s,a,x,y,r\nx,go,0.5,0.4,1\ny,go,1,,1\n", {}, "line 2 .* sum to 0.9"),
        ("s,a,x,y,r\nx,go,0.5,half,1\ny,go,1,,1\n", {}, "line 2, under 'y'"),
        ("s,a,x,y,r\nx,go,,,1\ny,go,1,,1\n", {}, "line 2: .* no probabilities"),
        ("s,do,x,r\nx,go,1,1\nx,stay,1,2\n", {}, "--column action="),
        (MOVES, {}, "--rewards FILE"),
        (MOVES, {"rewards": "s,r\ncalm,1\n"}, "line 3: .* none for state busy"),
        (MOVES, {"rewards": "s,r\ncalm,1\nbusy,1\ncalm,2\n"}, "r.csv: line 4: .* already"),
        (MOVES, {"rewards": "s,r\ncalm,1\nbusy,1\nend,2\n"}, "line 4: .* No transition"),
        (MOVES, {"rewards": "s,hold,sell\ncalm,1,1\nbusy,1,1\n"}, "the action 'sell'"),
        (MOVES, {"columns": {"reward": "gain"}}, "no such column"),
        (BARE, {}, "--column state=1"),
        ("discount: 0.9\nstates: 2\nactions: 1\nT: 0\nidentity\n", {"name": "t.txt"}, "Cassandra"),
        ('{"transitions": {"a": {"go": 1}}}', {"name": "t.json"}, "list of records"),
        ("no workbook", {"name": "t.xlsx"}, "Save it again"),
    ],
)
def test_refusals_name_the_cause(text, settings, message):
    with pytest.raises(lpmdp.InputError, match=message):
        load(text, **settings)


def workbook(name, **sheets):
    with pd.ExcelWriter(name) as writer:
        for title, rows in sheets.items():
            pd.DataFrame(map(dict, map(enumerate, rows))).to_excel(
                writer, sheet_name=title, header=False, index=False
            )
    return name


PUMP = {
    "About": [["A pump"], ["Year", 2020]],
    "Run": [["Pump"], [None, "Good", "Worn"], ["Good", 0.7, 1 - 0.7], ["Worn", None, 1]],
    "Repair": [[None, "Good", "Worn"], ["Good"], ["Worn", 1]],
    "Costs": [["State", "Run", "Repair"], ["Good", 0], ["Worn", "$1,200", 1300]],
}


@pytest.mark.parametrize("suffix", ["xlsx", "ods"])
def test_a_sheet_for_each_action(suffix):
    model = lpmdp.load(workbook(f"pump.{suffix}", **PUMP), discount=0.5)
    solution = lpmdp.solve(model, lpmdp.Wasserstein(0.2, metric="index"), exact=True)
    # Nature makes it 1/2 and 1/2 from Good, and lets a fifth of the repairs fail.
    assert solution.value.tolist() == [Fraction(13000, 23), Fraction(39000, 23)]
    assert solution.policy == ("Run", "Repair")
    assert "Ignored the sheet(s) 'About'." in model.notes


def test_an_error_in_a_workbook_is_no_empty_cell():
    broken = PUMP | {"Repair": [[None, "Good", "Worn"], ["Worn", 1, "#REF!"]]}
    with pytest.raises(lpmdp.InputError, match=r"sheet 'Repair', row 2, under 'Worn'.*#REF!"):
        lpmdp.load(workbook("pump.xlsx", **broken), discount=0.5)


def test_a_formula_without_a_value_is_no_empty_cell():
    scripted = PUMP | {"Repair": [[None, "Good", "Worn"], ["Good", "=2-1"], ["Worn", 1]]}
    scripted["Costs"] = [["State", "Run", "Repair"], ["Good", 0, 1], ["Worn", 2, 3]]
    with pytest.raises(lpmdp.InputError, match="the formula =2-1 was never calculated"):
        lpmdp.load(workbook("pump.xlsx", **scripted), discount=0.5)
    with ZipFile("pump.xlsx") as before, ZipFile("calculated.xlsx", "w") as after:
        for name in before.namelist():
            after.writestr(name, re.sub(rb"<v ?/>|<v></v>", b"<v>1</v>", before.read(name)))
    assert lpmdp.load("calculated.xlsx", discount=0.5).kernel.law("Good", "Repair") == {"Good": 1}


@pytest.mark.parametrize("stray", ["Z100", "XFD1048576"])
def test_a_stray_cell_far_from_the_table_is_refused(stray, monkeypatch):
    monkeypatch.setattr(grids, "SHEET_CELLS", 1000)
    with pd.ExcelWriter(workbook("pump.xlsx", **PUMP), mode="a", engine="openpyxl") as writer:
        writer.book["Run"][stray] = "x"
    with pytest.raises(lpmdp.InputError, match="Delete any stray cell"):
        lpmdp.load("pump.xlsx", discount=0.5)


def test_an_action_is_not_taken_for_a_sheet_of_notes():
    with pytest.raises(lpmdp.InputError, match="the sheet 'Swap' has states for headings"):
        lpmdp.load(workbook("pump.xlsx", **PUMP, Swap=[[None, "Good"], ["Worn", 1]]), discount=0.5)


def test_two_models_in_a_workbook_need_a_choice():
    one, two = ([["s", "a", "sp", "p", "r"], [0, "go", 0, 1, r]] for r in (1, 2))
    with pytest.raises(lpmdp.InputError, match="--set sheet="):
        lpmdp.load(workbook("m.xlsx", one=one, two=two), discount=0.5)
    assert values(lpmdp.load("m.xlsx", discount=0.5, sheet="two")) == {0: 4}


def fit(text, **settings):
    Path("log.csv").write_text(text)
    return lpmdp.fit("log.csv", 0.5, confidence=0.9, metric="discrete", **settings).model


@pytest.mark.parametrize(
    "text",
    [
        "week,state,action,reward\n1,a,go,0\n2,b,go,3\n3,a,go,0\n",
        "unit,t,s,a,r\n1,1,a,go,0\n2,1,b,go,3\n1,2,b,go,9\n2,2,a,,\n",
        "date,state,reward\n2020-01-31,a,0\n2020-02-29,b,3\n2020-03-31,a,0\n",
    ],
)
def test_the_next_state_is_the_next_row_of_the_episode(text):
    assert values(fit(text)) == {"a": 2, "b": 4}


@pytest.mark.parametrize(
    "rows",
    ["a,go,2,0\nb,go,4,1\n", "a,go,2,0\nb,go,4,1\nend,,,\n", "a,go,2,0\nb,go,4,0\nend,,,1\n"],
)
def test_no_step_leads_from_one_episode_to_the_next(rows):
    assert values(fit("s,a,r,done\n" + rows * 2)) == {"a": 4, "b": 4, "end": 0}


def test_unclear_sequences_are_refused():
    text = "bus,s,a,r\n7,a,go,0\n7,b,go,3\n8,b,go,3\n8,a,go,0\n"
    with pytest.raises(lpmdp.InputError, match="--column episode=HEADING"):
        fit(text)
    assert values(fit(text, columns={"episode": "bus"})) == {"a": 2, "b": 4}
    assert fit(text, columns={"episode": ""}).kernel.law("b", "go") == {"a": 0.5, "b": 0.5}
    with pytest.raises(lpmdp.InputError, match=r"line 4: the time .* Sort"):
        fit("t,s,a,r\n1,a,go,0\n2,b,go,3\n1,b,go,3\n")


def test_raw_readings_need_bins():
    text = "s,a,r\n" + "".join(f"{t % 2 * 10 + t / 10},go,{t % 2 * 3}\n" for t in range(41))
    with pytest.raises(lpmdp.InputError, match="--bins"):
        fit(text)
    assert values(fit(text, bins="0,10,20")) == {5: 2, 15: 4}
    assert list(values(fit(text, bins=2)).values()) == [2, 4]
    with pytest.raises(lpmdp.InputError, match=r"line 3: .* Widen"):
        fit(text, bins=[0, 5, 10])


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize("notes", [('"5 inch', "", ""), ('"', '"', ""), ("", "", '"last')])
def test_a_quote_that_is_left_open_drops_no_rows(notes, is_large, monkeypatch):
    monkeypatch.setattr(grids, "LARGE_BYTES", 0 if is_large else grids.LARGE_BYTES)
    text = "s,a,next,p,r,note\n0,a,0,1,1,{}\n0,b,0,1,2,{}\n0,c,0,1,3,{}\n"
    with pytest.raises(lpmdp.InputError, match=r"line \d opens a quote"):
        load(text.format(*notes))
    assert len(load(text.format('"two,\nlines"', '5"', "")).actions) == 3


def test_a_column_without_a_heading_is_not_ignored_in_silence():
    model = load(",s,a,next,p,r,,\n0,0,a,0,1,1,,7\n")
    assert model.notes == ("Ignored the column(s) 'column 8'.",)


def test_a_number_below_all_floats_is_kept_in_a_large_file(monkeypatch):
    monkeypatch.setattr(grids, "LARGE_BYTES", 0)
    assert values(load("s,a,next,p,r\n0,a,0,1,1e-400\n")) == {0: Fraction(2, 10**400)}
