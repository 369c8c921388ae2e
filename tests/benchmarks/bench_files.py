"""Loading a million rows, beside `pandas.read_csv` on the same file. The target is within 3×.

The files of PRISM and Storm are loaded beside stormpy.
"""

import tempfile
import tracemalloc
from contextlib import chdir
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from timing import OPTIONS, duration, show, timed, times

import lpmdp
from lpmdp.formats.explicit.prism_writing import write_tra
from lpmdp.formats.explicit.storm import write_drn

ROWS = 1_000_000


def table(rows, random, shuffled=False, named=False, short=False):
    """Four actions with ten next states each."""
    size = rows // 40
    state, slot = np.repeat(np.arange(size), 40), np.arange(rows) % 40
    frame = pd.DataFrame(
        {
            "state": state,
            "action": slot // 10,
            "next_state": (state + 7 * (slot % 10)) % size,
            "probability": 0.1 if short else random.dirichlet(np.ones(10), size * 4).ravel(),
            "reward": random.integers(10, size=rows) if short else random.normal(size=rows),
        }
    )
    if named:
        for column in "state", "action", "next_state":
            frame[column] = "x" + frame[column].astype(str)
    return frame.sample(frac=1, random_state=0) if shuffled else frame


def log(rows, random, size, noisy=False):
    """Steps of a walk on a ring."""
    state, action = random.integers(size, size=rows), random.integers(4, size=rows)
    return pd.DataFrame(
        {
            "state": state,
            "action": action,
            "next_state": (state + action + random.integers(-2, 3, size=rows)) % size,
            "reward": state % 7 - action + (random.normal(size=rows) if noisy else 0),
        }
    )


def wide(rows, random, size=500):
    """A column for each next state, and `rows` cells in all."""
    frame = pd.DataFrame(random.dirichlet(np.ones(size), rows // size // size * size))
    return frame.assign(state=frame.index % size, action=frame.index // size, reward=1)


def load_table(path):
    return lpmdp.load(path, discount=0.9)


def load_log(path):
    return lpmdp.fit(path, 0.9, confidence=0.95).model


CASES = {
    "table, 17 digits": (load_table, table),
    "table, short numbers": (load_table, lambda n, random: table(n, random, short=True)),
    "table, shuffled": (load_table, lambda n, random: table(n, random, shuffled=True)),
    "table, named states": (load_table, lambda n, random: table(n, random, named=True)),
    "table, wide": (load_table, wide),
    "log, 100 states": (load_log, lambda n, random: log(n, random, 100)),
    "log, 10,000 states, noisy": (load_log, lambda n, random: log(n, random, 10_000, True)),
}


def check(model, frame):
    """The mean rewards of all pairs add up to what pandas finds."""
    if "probability" in frame:
        expected = (frame.probability * frame.reward).sum()
    else:  # A log, or a wide table.
        expected = frame.groupby(["state", "action"]).reward.mean().sum()
    assert np.isclose(model.rewards.expected(model.kernel).sum(), expected, rtol=1e-9)


def beside_pandas(name):
    job, make = CASES[name]
    make(ROWS, np.random.default_rng(0)).to_csv("rows.csv", index=False)
    theirs, frame = timed(lambda: pd.read_csv("rows.csv"))
    ours, model = timed(lambda: job("rows.csv"), 0.5)
    check(model, frame)
    return duration(theirs), duration(ours), times(ours, theirs)


def peak_bytes(name, rows):
    job, make = CASES[name]
    make(rows, np.random.default_rng(0)).to_csv("rows.csv", index=False)
    tracemalloc.start()
    job("rows.csv")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return [peak // rows]


@cache
def checkers_files():
    """Write the same million transitions for PRISM and Storm. Returns them, and Storm's time."""
    import stormpy

    frame = table(ROWS, np.random.default_rng(0)).assign(reward=lambda rows: rows.state % 7)
    model = lpmdp.from_dataframe(frame, 0.9)
    write_drn(model, Path("m.drn"))
    write_tra(model, Path("m.tra"))
    return frame, timed(lambda: stormpy.build_model_from_drn("m.drn"), 0.5)[0]


def beside_storm(suffix):
    frame, theirs = checkers_files()
    ours, model = timed(lambda: load_table(f"m{suffix}"), 0.5)
    check(model, frame)
    return duration(theirs), duration(ours), times(ours, theirs)


with tempfile.TemporaryDirectory() as folder, chdir(folder):
    headers = "file", "pandas.read_csv", "lpmdp", "ratio"
    show("Loading a million rows", headers, beside_pandas, zip(CASES))
    headers = "file", "stormpy, .drn", "lpmdp", "ratio"
    show("Loading a million transitions", headers, beside_storm, zip([".drn", ".tra"]))
    cases = [(name, rows) for name in CASES for rows in (ROWS // 4, ROWS)] * OPTIONS.large
    show("Peak memory", ["file", "rows", "bytes for each row"], peak_bytes, cases)
