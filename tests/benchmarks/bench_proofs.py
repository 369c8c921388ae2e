"""What the theorem adds to a solve, in `verify`, in a report and in a certificate."""

from fractions import Fraction
from itertools import product
from math import log

import families
from timing import OPTIONS, duration, show, timed, times

import lpmdp

MOVES = list(product([-1, 0, 1], repeat=2))


def two_assets(size):
    """Hold each of two assets long, short or not at all. Their returns tend to repeat."""

    def law(history, _):
        weights = {y: 4 + y[0] * history[-1][0] + 2 * y[1] * history[-1][1] for y in MOVES}
        return {y: Fraction(weight, 36) for y, weight in weights.items()}

    def profit(_, a, y):
        return Fraction(a[0] * y[0] + a[1] * y[1], 50)

    return lpmdp.history_model(MOVES, MOVES, law, profit, "1/2", length=round(log(size, 9)))


def problem(family, size):
    if family == "two_assets":
        return two_assets(size), lpmdp.Wasserstein("1/10")
    arrays = getattr(families, family)(size)
    return arrays.model("1/2"), lpmdp.Wasserstein("1/10", **arrays.ball)


def verifying(family, size):
    building, (model, ball) = timed(lambda: problem(family, size), 0)
    solving, _ = timed(lambda: lpmdp.solve(model, ball))
    checking, result = timed(lambda: lpmdp.verify(model, ball, backend="compiled"), 1)
    assert result.verdict in ("holds", "inapplicable")
    ratios = times(checking, solving), times(building + checking, building + solving)
    return duration(building), duration(solving), duration(checking), *ratios


def certifying(family, size):
    model, ball = problem(family, size)
    alone, _ = timed(lambda: lpmdp.certify(model, ball, theorem=False), 0)
    both, certificate = timed(lambda: lpmdp.certify(model, ball), 0)
    assert certificate.verdict in ("holds", "inapplicable")
    return duration(alone), duration(both), times(both, alone)


def reporting(family, size):
    model, ball = problem(family, size)
    return [duration(timed(lambda: lpmdp.report(model, ball), 0)[0])]


lpmdp.verify(*problem("slippery_grid", 144))
first = "family", "states"
headers = *first, "build", "solve", "verify", "verify / solve", "with the build in both"
cases = [("two_assets", 81), ("two_assets", 729), ("histories", 1024), ("slippery_grid", 625)]
show("Verifying without cvxpy", headers, verifying, cases + [("two_assets", 6561)] * OPTIONS.large)
headers = *first, "value alone", "with the theorem", "ratio"
show("Certifying", headers, certifying, [("two_assets", 81), ("slippery_grid", 484)])
show("An HTML report", (*first, "time"), reporting, [("slippery_grid", 625)])
