"""Files are damaged at random. Each must be read as it then stands, or refused in one message.

In tests/, `python -m formats.test_fuzz FIRST LAST [SAMPLE...]` tries more seeds.
"""

import json
import os
import random
import re
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from functools import cache, partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import openpyxl
import pytest

import lpmdp
from lpmdp.formats import grids
from lpmdp.formats.documents.writing import inline, to_document
from lpmdp.formats.policies import read_policy_option
from lpmdp.teaching.gradebook import mark_class

STORED = Path(__file__).resolve().parents[1] / "stored"
#: One reward of each written sample, which stands nowhere else in it.
MARK = "731"
JUNK = [
    *re.findall(r"\S+", "0 1 -1 2 0.5 1e400 1e-400 nan inf 1/0 1,000 50% (1,2) [] [0,1] {}"),
    *re.findall(r"\S+", "x end true null state reward cost action low high"),
    *"$-#\"':,;=\\é²\0 \n\r\t",
    *["", "9" * 20, "9" * 5000],
]
WORD = re.compile(r"[\w.%/$-]+|\S")
NUMBER = re.compile(r"(?<![\w.-])-?\d+(\.\d+)?(?![\w.])")


def described(model):
    return inline(to_document(model)[0]), model.notes


def table(**settings):
    return lambda path: described(lpmdp.load(path, discount="0.9", **settings))


def log(**settings):
    return lambda path: described(lpmdp.fit(path, "0.9", confidence=0.9, **settings).model)


def stored(path):
    return described(lpmdp.load(path))


@cache
def forest():
    return lpmdp.exercise(model=lpmdp.load("forest"))


def policy(path):
    chosen = read_policy_option(path, forest().model)
    return repr(lpmdp.evaluate(forest().model, chosen).policy), ()


def marks(path):
    return repr(mark_class(path, forest().parts).students), ()


MOVES = "low,buy,high,0.75{}\nlow,buy,low,1/4{}\nlow,wait,low,1{}\nhigh,wait,low,1{}\n"
LONG = "state,action,next_state,probability,reward\n" + MOVES.format(",731", ",3", ",4", ",5")
PLAIN = "state,action,next_state,probability\n" + MOVES.format(*[""] * 4)
WIDE = "Action,State,low,high,Cost\nbuy,low,25%,75%,$731\nwait,low,1,,4\nwait,high,0.5,0.5,(5)\n"
RECORDS = [dict(zip(LONG.split()[0].split(","), x.split(","), strict=True)) for x in LONG.split()]
#: How to read the first file, and the text of each. A workbook has a sheet after each `==`.
SAMPLES = {
    "long": (table(), {"t.csv": LONG}),
    "wide": (table(), {"t.csv": WIDE}),
    "semicolons": (table(), {"t.csv": "Shop\n\n" + LONG.replace(",", ";").replace(".", ",")}),
    "endings": (
        table(),
        {"t.tsv": "s a next p r done radius\n0 go 1 0.5 731 0 2\n0 go 2 0.5 3 1 2\n1 go 2 1 4 1 5"},
    ),
    "intervals": (
        table(),
        {"t.csv": "s,a,next,lower,upper,r\n0,0,0,0.2,0.7,731\n0,0,1,0.4,0.6,3\n1,0,0,1,1,4\n"},
    ),
    "scenarios": (
        table(outcome="worst"),
        {"t.csv": "model,s,a,next,p,r\na,0,0,1,1,731\na,1,0,0,1,3\nb,0,0,0,1,4\nb,1,0,1,1,5\n"},
    ),
    "two tables": (
        table(rewards="r.csv"),
        {"t.csv": PLAIN, "r.csv": "state,action,reward\nlow,buy,731\nlow,wait,4\nhigh,wait,5\n"},
    ),
    "wide rewards": (
        table(rewards="r.csv"),
        {"t.csv": PLAIN, "r.csv": "cost,buy,wait,note\nlow,731,4,new\nhigh,,5\n"},
    ),
    "records": (table(), {"t.json": json.dumps({"transitions": RECORDS[1:]}, indent=1)}),
    "workbook": (
        table(),
        {
            "t.xlsx": "==buy\n,low,high\nlow,0.25,0.75\nhigh,,\n==wait\n,low,high\nlow,1,\n"
            "high,0.5,0.5\n==Costs\nstate,buy,wait\nlow,731,4\nhigh,,5\n"
        },
    ),
    "log": (log(), {"t.csv": "s,a,next,reward,count\n0,a,1,731,4\n1,a,0,3,2\n1,b,1,5,7\n"}),
    "trajectories": (
        log(bins=[0, 1, 2], columns={"time": ""}),
        {"t.csv": "unit,state,action,cost\nx,0.5,a,731\nx,1.5,b,3\nx,0.5,,\ny,1.5,a,4\ny,1.5,,\n"},
    ),
    "dates": (
        log(metric="discrete"),
        {"t.csv": "date,s,a,r,done\n2026-01-01,0,a,731,0\n2026-01-02,1,a,3,1\n2026-01-03,0,b,4,1"},
    ),
    "policy": (policy, {"p.csv": "state,action,p\n0,wait,1\n1,cut,0.5\n1,wait,0.5\n2,cut,1\n"}),
    "JSON policy": (
        policy,
        {"p.json": '{"0": "wait", "1": {"cut": 0.5, "wait": 0.5}, "2": "cut"}'},
    ),
    "class": (marks, {"c.csv": "Week one\nstudent,policy,v1\nAda,wait wait wait,0 1 4\nBo,cut,\n"}),
    "PRISM": (
        table(),
        {
            "m.tra": "3 4 5\n0 0 1 0.5 a\n0 0 2 0.5 a\n0 1 0 1 b\n1 0 2 1 a\n2 0 2 1\n",
            "m.trew": "3 4 2\n0 0 1 731\n0 1 0 4\n",
            "m.srew": "3 1\n1 5\n",
            "m.sta": "(x,y)\n0:(0,true)\n1:(1,false)\n2:(2,false)\n",
            "m.lab": '0="init" 1="deadlock" 2="goal"\n0: 0\n2: 1 2\n',
        },
    ),
    "Storm": (
        table(),
        {
            "m.drn": "@type: MDP\n@parameters\n\n@reward_models\ntime\n@nr_states\n2\n@nr_choices\n"
            "3\n@model\nstate 0 [0] init\n\taction a [731]\n\t\t0 : 0.5\n\t\t1 : 0.5\n"
            "\taction b [3]\n\t\t1 : 1\nstate 1 [4] goal\n\taction a [5]\n\t\t0 : 1\n"
        },
    ),
}
SAMPLES |= {
    path.name: (stored, {path.name: path.read_text()})
    for path in sorted(STORED.glob("format-2*"))
    if path.suffix == ".toml" or path.name == "format-2-scenarios.json"
}
ARCHIVES = sorted(path.name for path in STORED.glob("*.npz"))


def write(name, text):
    if not name.endswith(".xlsx"):
        Path(name).write_bytes(text.encode())
        return
    book = openpyxl.Workbook()
    for title, *rows in (part.split("\n") for part in text.split("==") if part):
        sheet = book.create_sheet(re.sub(r"\W", "", title)[:30])
        for row in rows:
            cells = row.replace("\0", "").split(",")
            sheet.append([float(x) if NUMBER.fullmatch(x) and len(x) < 99 else x for x in cells])
    book.save(name)


def attempt(read):
    """What is read, or None if that is refused."""
    try:
        with warnings.catch_warnings(action="error"):
            return read()
    except lpmdp.InputError as refusal:
        assert "\n" not in str(refusal), refusal
        return None


def reading(sample, **changed):
    read, files = SAMPLES[sample]
    for name, text in (files | changed).items():
        write(name, text)
    return attempt(partial(read, next(iter(files))))


def replaced(text, found, new):
    return text[: found.start()] + new + text[found.end() :]


def damaged(text, rng):
    lines, words = text.splitlines(keepends=True), list(WORD.finditer(text))
    if not words:
        return text
    i, j = (rng.randrange(len(lines)) for _ in range(2))
    word, other = rng.choices(words, k=2)
    match rng.randrange(10):
        case 0:
            return text[: rng.randrange(len(text))]
        case 1:
            del lines[i]
        case 2:
            lines.insert(i, lines[j])
        case 3:
            lines[i], lines[j] = lines[j], lines[i]
        case 4:
            return replaced(text, word, word[0] + rng.choice(JUNK))
        case 5 | 6:
            return replaced(text, word, other[0])
        case _:
            return replaced(text, word, rng.choice(JUNK))
    return "".join(lines)


def outcome(sample, seed):
    rng = random.Random(seed)
    if sample in ARCHIVES:
        return archive_outcome(sample, rng)
    name, text = rng.choice(list(SAMPLES[sample][1].items()))
    for _ in range(rng.choice([1, 1, 2, 3])):
        text = damaged(text, rng)
    found = reading(sample, **{name: text})
    if name.endswith("sv"):  # A large table has a reader of its own, which may not differ.
        with patch.object(grids, "LARGE_BYTES", 0):
            assert reading(sample, **{name: text}) in (found, None)
    return "read" if found else "refused"


def archive_outcome(sample, rng):
    with np.load(STORED / sample) as archive:
        arrays = dict(archive)
    key, other = rng.choices(list(arrays), k=2)
    array = arrays[key].copy()
    if rng.random() < 0.3 or key == "lpmdp":
        text = damaged(arrays["lpmdp"].tobytes().decode(), rng)
        arrays["lpmdp"] = np.frombuffer(text.encode(), np.uint8)
    elif rng.random() < 0.6:
        extremes = [np.nan, np.inf, -1, 0, 1e300] if array.dtype == float else [0, 1, 2, 47, 100]
        array.flat[rng.randrange(array.size)] = rng.choice(extremes)
        arrays[key] = array
    else:
        forms = [array[1:], array[:0], array[None], array[::-1], array.astype(str), arrays[other]]
        arrays[key] = rng.choice(forms)
        if rng.random() < 0.2:
            del arrays[key]
    np.savez("m.npz", **arrays)
    return "read" if attempt(partial(stored, "m.npz")) else "refused"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("sample", [*SAMPLES, *ARCHIVES])
def test_damage_is_read_or_refused(sample):
    assert "refused" in {outcome(sample, seed) for seed in range(10)}


@pytest.mark.parametrize("sample", [name for name in SAMPLES if "format" not in name])
def test_every_number_counts(sample):
    original = reading(sample)
    assert original
    for name, text in SAMPLES[sample][1].items():
        for found in NUMBER.finditer(text):
            if found[0] == MARK:
                new = reading(sample, **{name: replaced(text, found, "829")})
                assert new != original and new[0].replace("829", MARK) == original[0]
            elif sample not in ("dates", "PRISM"):  # Times and choices only have to ascend.
                new = reading(sample, **{name: replaced(text, found, "6")})
                assert new != original, text[: found.end()]


if __name__ == "__main__":
    tally, faults = Counter(), set()
    with tempfile.TemporaryDirectory() as scratch:
        for each in sys.argv[3:] or [*SAMPLES, *ARCHIVES]:
            os.chdir(tempfile.mkdtemp(dir=scratch))
            for number in range(*map(int, sys.argv[1:3])):
                try:
                    tally[outcome(each, number)] += 1
                except Exception as fault:
                    tally["faults"] += 1
                    *_, last = traceback.extract_tb(fault.__traceback__)
                    if (
                        place := f"{Path(last.filename).name}:{last.lineno} {fault!r:.60}"
                    ) not in faults:
                        faults.add(place)
                        print(f"{each}, seed {number}: {place}")
    print(dict(tally))
    sys.exit(bool(faults))
