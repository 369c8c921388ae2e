"""The limits of reports, plots, worked solutions, Q-learning and simulation."""

import numpy as np
import pytest

import lpmdp
from lpmdp import InputError, plots
from lpmdp.plots import nature, network

COIN = "lpmdp.load('coin-toss')"


@pytest.mark.parametrize(
    ("code", "limit"),
    [
        (f"lpmdp.report({COIN}, radii='0:1:1/201')", "201"),
        (f"lpmdp.learn({COIN}, steps=10**11 + 1)", "steps"),
        (f"lpmdp.simulate({COIN}, [0] * 11, episodes=10**7 + 1)", "episodes"),
        (f"lpmdp.simulate({COIN}.replace(discount='0.99999'), [0] * 11)", "10,000,000,000"),
        ("lpmdp.explain(lpmdp.load('forest', ages=201))", "200"),
        ("lpmdp.explain(lpmdp.load('coin-toss', coins=90), lpmdp.Wasserstein(1))", "2,000,000"),
        (
            "lpmdp.explain(lpmdp.MDP(np.ones((1, 20_001, 1)), np.ones((1, 20_001)), 0.5))",
            "20,000",
        ),
    ],
)
def test_too_large_a_job_is_refused_at_once(refusal, code, limit):
    assert limit in refusal(code)


@pytest.mark.parametrize(
    "arguments",
    [
        "explain forest --iterations 51",
        "exercise --states 6",
        "exercise --variants 1001",
        "exercise --check forest --policy wait,wait,wait --radius 1 --order 101",
    ],
)
def test_counts_are_limited(cli, arguments):
    assert cli(*arguments.split()).code == 2


def test_a_discount_that_is_one_in_floats_is_not_simulated():
    model = lpmdp.MDP(np.ones((1, 1, 1)), [[1]], "0." + "9" * 400)
    with pytest.raises(InputError, match="steps to simulate"):
        lpmdp.simulate(model, [0])


def test_a_plot_past_its_limit_is_refused_and_a_report_does_without_it(monkeypatch):
    monkeypatch.setattr(network, "MOST_EDGES", 1)
    monkeypatch.setattr(nature, "MOST_COSTS", 1)
    found = lpmdp.report(lpmdp.load("forest"), radii=[0.5], backend="compiled")
    for plot in plots.graph, plots.dual:
        with pytest.raises(InputError, match="past the limit"):
            plot(found.sweep.solutions[0])
    assert 'alt="The next state' in found.html and 'alt="The dual' not in found.html
