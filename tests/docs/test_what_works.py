"""Each cell of the manual's table of commands, criteria and sets: it works, or is refused."""

import inspect
import json
from functools import cache
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import pytest

import lpmdp
from lpmdp import plots
from lpmdp.display import Result
from lpmdp.solvers import criteria

PAGE = Path(__file__).parents[2] / "docs" / "what-works.md"
LAWS = np.array([[[0.75, 0.25], [0.5, 0.5]], [[0.5, 0.5], [0.25, 0.75]]])
POLICY = [0, 0]
CRITERIA = {
    "Discounted": {"criterion": "discounted"},
    "Horizon": {"criterion": "finite-horizon", "horizon": 2},
    "Stages": {},
    "Average": {"criterion": "average"},
    "Total": {"criterion": "total"},
    "Reach": {"criterion": "reach", "reach": [1]},
}
SETS = {
    "none": lambda _: None,
    "W": lambda _: lpmdp.Wasserstein(0.125),
    "TV": lambda _: lpmdp.TotalVariation(0.125),
    "KL": lambda _: lpmdp.KullbackLeibler(0.01),
    "intervals": lambda _: lpmdp.Intervals(LAWS - 0.125, LAWS + 0.125),
    "convex": lambda _: lpmdp.ConvexSet(lambda law, centre: [law >= centre - 0.125]),
    "shared": lambda _: lpmdp.Wasserstein(0.125, shared=True),
    "scenarios": lambda model: lpmdp.Scenarios([model, model]),
    "noise": lambda _: lpmdp.Wasserstein(0.125),
}


@cache
def model_for(is_noisy, is_total):
    """A total is finite because state 1 is terminal."""
    settings = {"discount": 0.25, "terminal": {1: 0} if is_total else None}
    if is_noisy:
        noise = {0: 0.5, 1: 0.5}
        return lpmdp.MDP.from_dynamics(
            [0, 1], [0, 1], noise, lambda x, a, w: w, lambda x, a, w: 1 + x + a + w, **settings
        )
    return lpmdp.MDP(LAWS, [[1, 2], [0, 3]], states=[0, 1], **settings)


def call(function, *arguments, **options):
    """Without the keywords that `function` lacks, since the criterion's name must be refused."""
    parameters = inspect.signature(function).parameters
    if "options" not in parameters:
        options = {name: value for name, value in options.items() if name in parameters}
    return function(*arguments, **options)


def fitted(model, ball, **options):
    if type(ball) is not lpmdp.Wasserstein or ball.shared:
        raise lpmdp.InputError("`fit` has no option for this set.")
    Path("log.csv").write_text("state,action,next_state,reward\n0,0,0,1\n0,0,1,1\n")
    source = {"log": "log.csv", "discount": 0.25, "terminal": [1]}
    if isinstance(model, lpmdp.ByStage) or model.listing.noise:
        source = {"log": [0, 1], "model": model}
    found = call(lpmdp.fit, **source, confidence=0.5, **options)
    return found.holdout.plan(found.estimate, lambda _: found.guaranteed)[0]


@cache
def solved(criterion, kind):
    return lpmdp.solve(*setting(criterion, kind), **CRITERIA[criterion])


def setting(criterion, kind):
    model = model_for(kind == "noise", criterion == "Total")
    return lpmdp.ByStage([model, model]) if criterion == "Stages" else model, SETS[kind](model)


#: What takes a solution. Plots go to mock axes, since drawing is slow and is tested elsewhere.
OF_SOLUTIONS = {
    "`solve`, `evaluate`": lambda solution: solution,
    "`occupancy`": lpmdp.occupancy,
    "`plots.value`": lambda solution: plots.value(solution, axes=MagicMock()),
    "`plots.law`": lambda solution: plots.law(solution, axes=MagicMock()),
    "`plots.dual`": lambda solution: plots.dual(solution, axes=MagicMock()),
}
COMMANDS = {
    "`solve`, `evaluate`": lambda m, b, **o: lpmdp.evaluate(m, POLICY, b, **o),
    "`solve --exact`": lambda m, b, **o: lpmdp.solve(m, b, exact=True, **o),
    "`simulate`": lambda m, b, **o: call(
        lpmdp.simulate, m, POLICY, b, under="worst" if b else "true", episodes=2, **o
    ),
    "`sweep`": lambda m, b, **o: call(lpmdp.sweep, m, [0.125], b, **o),
    "`curve`": lambda m, b, **o: call(lpmdp.curve, m, b, over="radius" if b else "discount", **o),
    "`verify`": lambda m, b, **o: call(lpmdp.verify, m, b, **o),
    "`certify`": lambda m, b, **o: call(lpmdp.certify, m, b, **o),
    "`report`": lambda m, b, **o: call(lpmdp.report, m, b, radii=[0.125], **o),
    "`explain`": lambda m, b, **o: call(lpmdp.explain, m, b, **o),
    "`learn`": lambda m, b, **o: call(lpmdp.learn, m, b, steps=10, **o),
    "`fit`": fitted,
    "`linear_program`": lambda m, b, **o: call(lpmdp.linear_program, m, b, **o),
}


def attempts(command, criterion, kind):
    if command in OF_SOLUTIONS:
        yield lambda: OF_SOLUTIONS[command](solved(criterion, kind))
    if command in COMMANDS:
        yield lambda: COMMANDS[command](*setting(criterion, kind), **CRITERIA[criterion])


def works(attempt):
    """Whether it gives a result that prints; if not, it must be refused in one line."""
    try:
        found = attempt()
    except lpmdp.InputError as error:
        assert "\n" not in str(error)
        return False
    if isinstance(found, Result):
        assert str(found)
        json.dumps(found.to_dict(), allow_nan=False)
    return True


def table():
    lines = [line for line in PAGE.read_text(encoding="utf-8").splitlines() if line[:2] == "| "]
    (_, *columns), *rows = (line[2:-2].split(" | ") for line in lines)
    return {command: dict(zip(columns, cells, strict=True)) for command, *cells in rows}


def sets_in(cell):
    named = set(cell.removeprefix("all").removeprefix(" but ").split(", ")) - {"", "–"}
    assert named <= SETS.keys()
    return SETS.keys() - named if cell.startswith("all") else named


@pytest.mark.parametrize("command", OF_SOLUTIONS | COMMANDS)
def test_each_cell_is_true(command, monkeypatch):
    monkeypatch.setattr("lpmdp.plots.page.Image.of", MagicMock())
    for module in "claims", "nature", "network", "solutions":
        monkeypatch.setattr(f"lpmdp.plots.{module}.new_axes", MagicMock())
    for criterion, cell in table()[command].items():
        for kind in SETS:
            for attempt in attempts(command, criterion, kind):
                assert works(attempt) == (kind in sets_in(cell)), (criterion, kind)


def test_the_table_has_every_criterion_and_no_untested_row():
    assert table().keys() == OF_SOLUTIONS.keys() | COMMANDS.keys()
    names = {CRITERIA[column].get("criterion") for column in table()["`fit`"]}
    assert names - {None} == criteria.CRITERIA.keys()
