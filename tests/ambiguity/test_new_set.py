"""A kind of set that states only its summary and its constraints works everywhere."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lpmdp
from lpmdp.ambiguity import BALL_NAMES
from lpmdp.ambiguity.ball import Ball
from lpmdp.ambiguity.radii import radii_by_row
from lpmdp.ambiguity.sets import AmbiguitySets, Support
from lpmdp.ambiguity.variation import VariationBalls
from lpmdp.arithmetic.arrays import Numbers
from lpmdp.cli.options import chosen_ball
from lpmdp.solvers import continuation


@dataclass(frozen=True, eq=False)
class ContaminatedSets(AmbiguitySets):
    """The laws (1 − ε) P̂ + ε Q, for any law Q."""

    radii: Numbers

    def summary(self):
        return "Contaminated laws"

    def constraints(self, law, row):
        nominal = np.bincount(*self.centre(row), len(self.model.states))
        return [law >= (1 - self.radii.floats[row]) * nominal[self.destinations(row)]]


class EnclosedSets(ContaminatedSets):
    def enclosing_ball(self):
        return VariationBalls.enclosing(self, self.radii.exact.max())


@dataclass(frozen=True, eq=False)
class Contamination(Ball):
    kind = "contamination"
    radius: float | None = None
    sets: type = ContaminatedSets

    def around(self, model):
        support = Support.of(model, None, None, moves=True)
        return self.sets(model, support, radii_by_row(self.radius, model.choices))


LAWS = np.array([[[0.75, 0.25], [0.25, 0.75]], [[0.5, 0.5], [0.125, 0.875]]])
REWARDS = np.array([[0, -0.125], [1, 0.75]])
MODEL = lpmdp.MDP(LAWS, REWARDS, 0.5)


def closed_form(radius, pick=np.min, policy=None, stages=60):
    v = np.zeros(2)
    for _ in range(stages):
        q = REWARDS + 0.5 * ((1 - radius) * LAWS @ v + radius * pick(v))
        v = q.max(axis=1) if policy is None else (q * policy).sum(axis=1)
    return v


@pytest.mark.parametrize(
    ("options", "known"),
    [({}, {}), ({"nature": "optimistic"}, {"pick": np.max}), ({"horizon": 2}, {"stages": 2})],
)
def test_it_solves(options, known):
    solution = lpmdp.solve(MODEL, Contamination(0.25), **options)
    assert_allclose(solution.value, closed_form(0.25, **known), atol=1e-7)
    assert not solution.is_proved
    assert "Contaminated laws" in str(solution)


@pytest.mark.parametrize("options", [{}, {"horizon": 2}])
def test_a_sweep_locates_its_switch_in_a_few_solves(options, monkeypatch):
    solves, solve = [], continuation.solve_problem
    monkeypatch.setattr(
        continuation, "solve_problem", lambda *a, **k: solves.append(a) or solve(*a, **k)
    )
    result = lpmdp.sweep(MODEL, [0.1, 0.9], Contamination(), **options)
    assert "may have been missed" in str(result) and len(solves) <= 14
    (switch,) = result.switches
    for side, action in (-1, switch.before), (1, switch.after):
        radius = switch.radius + side * (switch.error + 1e-6)
        v = closed_form(radius, stages=options.get("horizon", 61) - 1)
        assert (REWARDS + 0.5 * (1 - radius) * LAWS @ v).argmax(axis=1)[switch.state] == action
    assert switch.error <= 4e-4


def test_it_evaluates_a_randomised_policy():
    policy = np.full((2, 2), 0.5)
    found = lpmdp.evaluate(MODEL, policy, Contamination(0.25))
    assert_allclose(found.value, closed_form(0.25, policy=policy), atol=1e-7)


def test_one_table_entry_names_it_for_the_command_line(monkeypatch):
    monkeypatch.setitem(BALL_NAMES, "contamination", f"{__name__}:Contamination")
    ball = chosen_ball({"ball": "contamination", "radius": "1/4"}, MODEL)
    assert_allclose(lpmdp.solve(MODEL, ball).value, closed_form(0.25), atol=1e-7)


def test_it_sweeps():
    found = lpmdp.sweep(MODEL, [0.125, 0.5], Contamination(0))
    assert_allclose(found.value, [closed_form(0.125), closed_form(0.5)], atol=1e-7)


def test_it_simulates():
    solution = lpmdp.solve(MODEL, Contamination(0.5))
    run = lpmdp.simulate(MODEL, solution.policy, under=solution.worst_case, start=0, episodes=4000)
    assert run.estimate.mean == pytest.approx(closed_form(0.5)[0], abs=0.03)


@pytest.mark.parametrize(
    ("sets", "shift", "verdict"),
    [
        (ContaminatedSets, 0, "inapplicable"),  # No ball is known to hold it.
        (EnclosedSets, 0.125, "holds"),
        (EnclosedSets, 0.5, "inapplicable"),  # The true kernel is outside.
    ],
)
def test_it_verifies(sets, shift, verdict):
    true = lpmdp.MDP((1 - shift) * LAWS + shift * np.array([1, 0]), REWARDS, 0.5)
    assert lpmdp.verify(MODEL, Contamination(Fraction(1, 4), sets), true=true).verdict == verdict


def test_verify_says_why_the_centre_does_not_meet_the_assumption():
    assert "2.4 (i) is not checked" in str(lpmdp.verify(MODEL, Contamination(0.25)))
    away = lpmdp.TotalVariation(0.5) & lpmdp.ConvexSet(lambda law: [law[0] == 0.4])
    assert "the centre, which is outside the set" in str(lpmdp.verify(MODEL, away))


@pytest.mark.parametrize(
    ("job", "options", "reason"),
    [
        (lpmdp.solve, {"exact": True}, "no exact answer"),
        (lpmdp.verify, {"exact": True}, "no exact answer"),
        (lpmdp.solve, {"backend": "compiled"}, "only cvxpy"),
        (lpmdp.certify, {}, "certificates cover"),
    ],
)
def test_what_needs_more_than_constraints_is_refused(job, options, reason):
    with pytest.raises(lpmdp.InputError, match=reason):
        job(MODEL, Contamination(0.25), **options)
