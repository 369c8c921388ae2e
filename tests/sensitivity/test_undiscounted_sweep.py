"""Sweeps under the criteria without a discount."""

import json
from fractions import Fraction as F

import numpy as np
import pytest

import lpmdp


def test_totals_switch_and_become_infinite_where_the_closed_form_says():
    """A stop costs 1 / (1/2 − ε) by bus and 3 / (1 − ε) on foot."""
    found = lpmdp.sweep(lpmdp.load("commute", stops=2), "0,0.2,0.5,1", criterion="total")
    assert found.value[:, 1] == pytest.approx([2, 10 / 3, 6, np.inf])
    assert found.stable_radius == pytest.approx(0.25, abs=1e-7)
    assert [(s.state, s.after) for s in found.switches] == [(1, "walk"), (2, "walk")]
    data = json.loads(json.dumps(found.to_dict(), allow_nan=False))
    assert data["value"][-1] == data["gap"][-1] == [0, "inf", "inf"]
    assert "an infinite gap" in lpmdp.plots.gap(found).get_legend_handles_labels()[1]
    assert len(lpmdp.plots.value(found.solutions[-1]).collections[0].get_offsets()) == 2


def test_a_gain_that_jumps_at_zero_stays_below_the_instance_bound():
    laws = [[[1, 0, 0]] * 3, [[1, 0, 0], [0.5, 0, 0.5], [0, 1, 0]], [[0, 0, 1]] * 3]
    model = lpmdp.MDP(laws, [[0] * 3, [5, 0, 1], [3] * 3], 1, states=[0, 1, 2])
    found = lpmdp.sweep(model, "0,0.01", criterion="average", exact=True)
    assert found.value.tolist() == [[0, F(3, 2), 3], [0, 0, 0]]
    assert found.gap[-1].max() <= found.instance_bound[-1]
    assert "may jump" in str(found)


def test_the_policy_of_a_sweep_never_loops_where_a_loop_ties():
    """A gambler may stake 0, which ties with every best stake and never reaches the goal."""
    model = lpmdp.MDP.from_functions(
        range(5),
        range(3),
        lambda x, stake: {x + stake: 0.4, x - stake: 0.6} if stake else {x: 1},
        lambda *_: 0,
        1,
        allowed=lambda x, stake: stake <= min(x, 4 - x),
        terminal=[0, 4],
    )
    found = lpmdp.sweep(model, "0,0.1", reach=[4])
    assert found.value[:, 1:4] == pytest.approx(
        np.array([[0.16, 0.4, 0.64], [5 / 42, 5 / 14, 4 / 7]])
    )
    assert found.policy == ((None, 1, 2, 1, None),) * 2
    assert not found.switches


@pytest.mark.parametrize("visits", [F(1, 2), F(1, 10**7)])
def test_the_bracket_holds_the_switch_of_a_state_that_is_seldom_visited(visits):
    """In state 0 a bet pays 1 with probability 3/4 − ε, against a sure 2/5."""
    home, bets = 10**9, {"bet": {1: F(3, 4), 2: F(1, 4)}, "pass": {3: 1}}
    model = lpmdp.MDP.from_functions(
        [0, 1, 2, 3, home],
        list(bets),
        lambda x, a: {0: bets[a], home: {home: 1 - visits, 0: visits}}.get(x, {home: 1}),
        lambda x, _: {1: 1, 3: F(2, 5)}.get(x, 0),
        1,
    )
    ball = lpmdp.Wasserstein(support="listed")
    [switch] = lpmdp.sweep(model, [0, 0.5], ball, criterion="average").switches
    assert abs(switch.radius - 0.35) <= switch.error < 1e-4


def test_a_tie_of_all_policies_hides_no_switch_before_it():
    """At radius 1 both totals are infinite, so the bus is optimal at both ends."""
    found = lpmdp.sweep(lpmdp.load("commute", stops=2), "0,1", criterion="total")
    assert found.stable_radius == pytest.approx(0.25, abs=1e-7)
    assert len(found.policy) == 2
