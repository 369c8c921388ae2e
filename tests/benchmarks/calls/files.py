"""Reading, writing and fitting models, and taking them from other libraries."""

import logging
from functools import partial
from types import SimpleNamespace

import networkx as nx
import numpy as np
import openpyxl
import pandas as pd
from scipy.sparse import csr_array
from timing import Call

import lpmdp

ACTIONS, BRANCHES = 3, 4
logging.getLogger("lpmdp").setLevel(logging.ERROR)  # `save` warns of what a format cannot hold.


def table(transitions):
    """Random laws on a ring, with a random reward for each transition."""
    random, size = np.random.default_rng(0), transitions // (ACTIONS * BRANCHES)
    state, action, branch = np.indices((size, ACTIONS, BRANCHES)).reshape(3, -1)
    return pd.DataFrame(
        {
            "state": state,
            "action": action,
            "next_state": (state + action + branch) % size,
            "probability": random.dirichlet(np.ones(BRANCHES), size * ACTIONS).ravel(),
            "reward": random.normal(size=len(state)).round(3),
        }
    )


def saving(suffix, transitions):
    return partial(lpmdp.save, lpmdp.from_dataframe(table(transitions), 0.9), f"m.{suffix}")


def loading(suffix, transitions):
    saving(suffix, transitions)()
    return partial(lpmdp.load, f"m.{suffix}", discount=0.9)


def family(cells):
    return partial(lpmdp.load, "slippery-grid", width=cells // 4, height=4)


def fitting(steps, **settings):
    """A log of a walk on a ring, with about 50 visits to each pair."""
    random, size = np.random.default_rng(0), steps // 100
    state, action = random.integers(size, size=steps), random.integers(2, size=steps)
    after = (state + action + random.integers(-1, 2, size=steps)) % size
    log = pd.DataFrame({"state": state, "action": action, "next_state": after, "reward": state % 5})
    return lambda: lpmdp.fit(log, 0.9, **settings).model


def dataframe(transitions):
    return partial(lpmdp.from_dataframe, table(transitions), 0.9)


def gymnasium(transitions):
    steps = {}
    for state, action, after, probability, reward in table(transitions).itertuples(index=False):
        steps.setdefault(state, {}).setdefault(action, []).append((probability, after, reward, 0))
    return partial(lpmdp.from_gymnasium, SimpleNamespace(P=steps), 0.9)


def networkx(transitions):
    rows = table(transitions)
    graph = nx.from_pandas_edgelist(rows, "state", "next_state", True, nx.MultiDiGraph)
    return partial(lpmdp.from_networkx, graph, 0.9)


def toolbox(transitions):
    parts = [rows for _, rows in table(transitions).groupby("action")]
    laws, rewards = (
        [csr_array((rows[column], (rows.state, rows.next_state))) for rows in parts]
        for column in ("probability", "reward")
    )
    return partial(lpmdp.from_toolbox, laws, rewards, 0.9)


def quantecon(transitions):
    """The attributes of a `DiscreteDP` in its form of pairs."""
    rows = table(transitions)
    laws = csr_array((rows.probability, (rows.index // BRANCHES, rows.next_state)))
    state, action, reward = (rows[x].to_numpy()[::BRANCHES] for x in ("state", "action", "reward"))
    problem = SimpleNamespace(R=reward, Q=laws, beta=0.9, s_indices=state, a_indices=action)
    return partial(lpmdp.from_quantecon, problem)


def as_saved(write, name="t.csv", **options):
    """`write(table, name)` saves a table in another layout."""

    def prepare(transitions):
        write(table(transitions), name)
        return partial(lpmdp.load, name, discount=0.9, **options)

    return prepare


def with_money(rows, name):
    rows.assign(reward=(rows.reward.abs() * 1000).map("${:,.2f}".format)).to_csv(name, index=False)


def with_rewards_apart(rows, name):
    rows.drop(columns="reward").to_csv(name, index=False)
    rows.drop(columns="probability").to_csv("rewards.csv", index=False)


def with_two_columns(rows, name):
    (x, y), (x2, y2) = divmod(rows.pop("state"), 10), divmod(rows.pop("next_state"), 10)
    rows.assign(x=x, y=y, x2=x2, y2=y2).to_csv(name, index=False)


def with_intervals(rows, name):
    mass = rows.pop("probability")
    rows.assign(lower=(mass / 2).round(4), upper=(mass**0.5).round(4)).to_csv(name, index=False)


def with_scenarios(rows, name):
    both = rows.assign(outcome=0), rows.assign(outcome=1, probability=1 / BRANCHES)
    pd.concat(both).to_csv(name, index=False)


LAYOUTS = {
    "money": as_saved(with_money),
    "rewards in a second table": as_saved(with_rewards_apart, rewards="rewards.csv"),
    "states in two columns": as_saved(
        with_two_columns, columns={"state": ["x", "y"], "next_state": ["x2", "y2"]}
    ),
    "intervals": as_saved(with_intervals),
    "scenarios": as_saved(with_scenarios, outcome="worst"),
    "decimal commas": as_saved(lambda rows, name: rows.to_csv(name, sep=";", decimal=",")),
    "JSON records": as_saved(lambda rows, name: rows.to_json(name, orient="records"), "t.json"),
}


def workbook(cells):
    """A sheet for each action, with a column for each next state."""
    size, book = round((cells / ACTIONS) ** 0.5), openpyxl.Workbook(write_only=True)
    for action in range(ACTIONS):
        sheet = book.create_sheet(f"action {action}")
        sheet.append(["state", *range(size), "reward"])
        counts = np.random.default_rng(action).multinomial(1000, np.ones(size) / size, size)
        for state, law in enumerate((counts / 1000).tolist()):
            sheet.append([state, *law, state % 5])
    book.save("t.xlsx")
    return partial(lpmdp.load, "t.xlsx", discount=0.9)


def readings(steps):
    """A log of raw readings, in which each row leads to the next of its episode."""
    random = np.random.default_rng(0)
    log = {"state": random.random(steps), "action": random.integers(2, size=steps), "cost": 1}
    pd.DataFrame(log | {"episode": np.arange(steps) // 50}).to_csv("log.csv", index=False)
    return lambda: lpmdp.fit("log.csv", 0.9, bins=5, confidence=0.95).model


USUAL = {"toml": 1800, "json": 3000, "npz": 60_000, "csv": 6000, "tra": 6000, "drn": 3000}
CALLS = [
    Call("load, a family", "states", 20, 4000, family),
    *(
        Call(f"{name}, .{suffix}", "transitions", 60, usual, partial(prepare, suffix))
        for name, prepare in [("load", loading), ("save", saving)]
        for suffix, usual in USUAL.items()
    ),
    Call("fit, guaranteed radii", "steps", 500, 100_000, partial(fitting, confidence=0.95)),
    Call("fit, held-out radii", "steps", 500, 2000, fitting),
    Call("fit, held-out, average", "steps", 500, 1000, partial(fitting, criterion="average")),
    Call("fit, episodes and bins", "steps", 500, 20_000, readings),
    *(Call(f"load, {name}", "transitions", 60, 6000, job) for name, job in LAYOUTS.items()),
    Call("load, .xlsx", "cells", 60, 6000, workbook),
    Call("from_dataframe", "transitions", 60, 60_000, dataframe),
    Call("from_gymnasium", "transitions", 60, 6000, gymnasium),
    Call("from_networkx", "transitions", 60, 3000, networkx),
    Call("from_quantecon", "transitions", 60, 60_000, quantecon),
    Call("from_toolbox", "transitions", 60, 6000, toolbox),
]
