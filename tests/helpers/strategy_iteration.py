"""Robust values to hundreds of digits, by Hoffman and Karp's method. It shares no code with lpmdp.

The agent maximises. Numbers are `mpfr`, and the caller sets their precision. A law is a mapping
from outcomes to masses, and a set is a function that returns the law with the least mean of `f`.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from gmpy2 import exp, fsum, log, mpfr, sqrt

#: What is this small is rounding, at the 800 bits that a discount near 1 needs.
NOISE = 1e-220


class Row(NamedTuple):
    """One action of one state."""

    law: dict
    #: One number, or one for each outcome.
    reward: Any
    #: The next state after each outcome, or None if the outcomes are the states.
    successor: Any
    #: A radius, the intervals, or the scenarios' laws: what this row's set needs.
    doubt: Any


class Outcomes:
    """What each outcome is worth. Rows that see the same numbers share the work done on them."""

    def __init__(self, f):
        self.f, self.hulls = f, {}

    @cached_property
    def rank(self):
        return np.argsort(sorted(range(len(self.f)), key=self.f.__getitem__))


def mean(law, f):
    return fsum([mass * f[y] for y, mass in law.items()])


def nominal(row, _):
    return row.law


def scenarios(row, outcomes):
    return min(row.doubt, key=lambda law: mean(law, outcomes.f))


def intervals(row, outcomes):
    """Move mass from high outcomes to low ones, within the bounds and up to a total."""
    (lower, upper, total), law = row.doubt, defaultdict(mpfr, row.law)
    ascending = sorted(upper, key=outcomes.f.__getitem__)
    while len(ascending) > 1 and total > 0:
        low, high = ascending[0], ascending[-1]
        room, spare = upper[low] - law[low], law[high] - lower[high]
        moved = min(room, spare, total)
        law[low], law[high], total = law[low] + moved, law[high] - moved, total - moved
        ascending.pop(0 if room <= spare else -1)
    return law


def kullback_leibler(row, outcomes):
    """The law is tilted by exp(−βf), with β found by Newton's method inside a bracket."""
    p = {y: mass for y, mass in row.law.items() if mass}
    least = min(outcomes.f[y] for y in p)
    f = {y: outcomes.f[y] - least for y in p}
    lowest = fsum([p[y] for y in p if not f[y]])
    if -log(lowest) <= row.doubt + NOISE:
        return {y: p[y] / lowest for y in p if not f[y]}
    if not row.doubt:
        return p
    gaps = [gap for gap in f.values() if gap]
    low, high = sqrt(row.doubt) / max(gaps), 1000 / min(gaps)
    beta = low
    for _ in range(1000):
        total = fsum((tilted := {y: p[y] * exp(-beta * f[y]) for y in p}).values())
        law = {y: mass / total for y, mass in tilted.items()}
        centre = mean(law, f)
        excess = -beta * centre - log(total) - row.doubt
        if abs(excess) < NOISE:
            return law
        low, high = (low, beta) if excess > 0 else (beta, high)
        slope = beta * mean(law, {y: (f[y] - centre) ** 2 for y in p})
        newton = beta - excess / slope if slope and high < 2 * low else 0
        beta = newton if low < newton < high else sqrt(low * high)
    raise AssertionError("The oracle found no tilt.")


def chi_squared(row, outcomes):
    """Under Σ (P − p)² / p ≤ radius, P / p is linear in f on the outcomes that keep some mass."""
    f = outcomes.f
    kept = sorted((y for y, mass in row.law.items() if mass), key=f.__getitem__)
    while True:
        total = fsum([row.law[y] for y in kept])
        law = {y: row.law[y] / total for y in kept}
        if f[kept[0]] == f[kept[-1]]:
            return law
        above = {y: f[y] - f[kept[0]] for y in kept}
        centre = mean(law, above)
        variance = mean(law, {y: (above[y] - centre) ** 2 for y in kept})
        slope = sqrt(max(total * (1 + row.doubt) - 1, 0) / variance)
        if slope * (above[kept[-1]] - centre) <= 1:
            return {y: law[y] * (1 - slope * (above[y] - centre)) for y in kept}
        kept.pop()


class Move(NamedTuple):
    """Carrying `mass` on from one outcome to another lowers the mean by `rate` × `cost`."""

    rate: Any
    cost: Any
    mass: Any
    origin: int
    target: int


class Transport:
    """A Wasserstein ball. `keys(i)` are whole numbers, and `distance(key)` increases with them."""

    def __init__(self, keys, distance, order, listed):
        self.keys, self.order, self.listed = cache(keys), order, listed
        self.distance = cache(distance)
        self.cost = cache(lambda key: distance(key) ** order)

    def descents(self, source, row, outcomes):
        """The outcomes that are lower than all nearer ones, with their keys, nearest first."""
        keys, f = self.keys(source), outcomes.f
        if self.listed:
            found = [source]
            for y in sorted(row.law, key=lambda y: (keys[y], f[y])):
                found += [y] * (f[y] < f[found[-1]])
        else:
            nearest = np.lexsort((outcomes.rank, keys))
            ranks = outcomes.rank[nearest]
            found = nearest[ranks == np.minimum.accumulate(ranks)].tolist()
        return [(int(keys[y]), y) for y in found]

    def hull(self, source, row, outcomes):
        """The moves of a unit of mass along the lower convex hull of the points (cost, f)."""
        if self.listed or source not in outcomes.hulls:
            f, corners = outcomes.f, []

            def rate(first, second):
                return (f[first[1]] - f[second[1]]) / (second[0] - first[0])

            for key, y in self.descents(source, row, outcomes):
                point = self.cost(key), y
                while len(corners) > 1 and rate(*corners[-2:]) <= rate(corners[-1], point):
                    corners.pop()
                corners.append(point)
            moves = [(rate(a, b), b[0] - a[0], a[1], b[1]) for a, b in pairwise(corners)]
            outcomes.hulls[source] = [move for move in moves if move[0] > 0]
        return outcomes.hulls[source]

    def moves(self, row, outcomes):
        moves = [
            Move(rate, mass * cost, mass, *ends)
            for source, mass in row.law.items()
            if mass
            for rate, cost, *ends in self.hull(source, row, outcomes)
        ]
        return sorted(moves, key=lambda move: -move.rate)

    def __call__(self, row, outcomes):
        if self.order < np.inf:
            return self.shared([row], [outcomes], [1])[0]
        law = defaultdict(mpfr)
        for source, mass in row.law.items():
            descents = self.descents(source, row, outcomes)
            law[[y for key, y in descents if self.distance(key) <= row.doubt + NOISE][-1]] += mass
        return law

    def shared(self, rows, outcomes, weights):
        """The rows' laws of least weighted mean under one budget: the best rates come first."""
        laws, budget = [defaultdict(mpfr, row.law) for row in rows], rows[0].doubt ** self.order
        moves = [(k, move) for k, row in enumerate(rows) for move in self.moves(row, outcomes[k])]
        for k, move in sorted(moves, key=lambda pair: -weights[pair[0]] * pair[1].rate):
            moved = move.mass * min(1, budget / move.cost)
            laws[k][move.origin] -= moved
            laws[k][move.target] += moved
            if (budget := budget - move.cost) <= 0:
                break
        return laws

    def mixture(self, rows, outcomes, means):
        """The best weights under one budget. Nature presses the `means` down to a common level.

        An action then has a weight in proportion to what it costs her to lower it further.
        """
        pieces, floors = [], []
        for k, level in enumerate(means):
            for move in self.moves(rows[k], outcomes[k]):
                pieces.append((k, level, level := level - move.rate * move.cost, move.rate))
            floors.append(level)
        floor, weights = max(floors), [0] * len(rows)
        levels = {level for piece in pieces for level in piece[1:3] if level > floor} | {floor}
        for level in sorted(levels, reverse=True):
            costs = [(top - max(end, level)) / rate for _, top, end, rate in pieces if top > level]
            if fsum(costs) > rows[0].doubt ** self.order:
                for k, top, end, rate in pieces:
                    weights[k] += 1 / rate if top > level >= end else 0
                return [weight / fsum(weights) for weight in weights]
        return [int(k == floors.index(floor)) for k in range(len(rows))]


@dataclass
class Game:
    """`rows[s]` lists the actions of a state. A state with a payoff has that value."""

    rows: dict
    payoffs: dict
    discount: Any
    least: Any
    is_shared: bool = False
    is_optimistic: bool = False

    def backup(self, v, policy=None, states=None):
        """For each state: its new value, the actions' weights, and the next state's law."""
        sign, ahead = -1 if self.is_optimistic else 1, self.discount * v
        common = Outcomes(sign * ahead)

        def seen(row):
            """A reward that does not depend on the outcome, and the rest."""
            if row.successor is None and not isinstance(row.reward, np.ndarray):
                return row.reward, common
            after = ahead if row.successor is None else ahead[row.successor]
            return 0, Outcomes(sign * (row.reward + after))

        for s in range(len(v)) if states is None else states:
            if s in self.payoffs:
                yield self.payoffs[s], [], {}
                continue
            played = [k for k in range(len(self.rows[s])) if not policy or policy[s][k]]
            rows = [self.rows[s][k] for k in played]
            weights = policy and [policy[s][k] for k in played]
            bases, outcomes = zip(*map(seen, rows), strict=True)
            if self.is_shared:
                means = [bases[k] + mean(row.law, outcomes[k].f) for k, row in enumerate(rows)]
                weights = weights or self.least.mixture(rows, outcomes, means)
                laws = self.least.shared(rows, outcomes, weights)
            else:
                laws = list(map(self.least, rows, outcomes))
            q = [bases[k] + sign * mean(law, outcomes[k].f) for k, law in enumerate(laws)]
            weights = weights or [int(k == q.index(max(q))) for k in range(len(q))]
            onward = defaultdict(mpfr)
            for row, law, weight in zip(rows, laws, weights, strict=True):
                for y, mass in law.items() if weight else ():
                    onward[y if row.successor is None else row.successor[y]] += weight * mass
            yield mean(dict(enumerate(weights)), q), weights, onward

    def image(self, v, policy=None, states=None):
        return np.array([value for value, _, _ in self.backup(v, policy, states)], object)

    def is_settled(self, change):
        """By contraction, the value is then within 1e-30."""
        return np.abs(change).max() <= 1e-30 * (1 - self.discount)

    def evaluate(self, policy, v):
        """Nature's policy iteration, from the guess `v`."""
        for _ in range(500):
            image, _, laws = zip(*self.backup(v, policy), strict=True)
            if self.is_settled(image - v):
                return v
            v = v + solve_chain(laws, self.discount, image - v)
        raise AssertionError("The oracle's nature did not settle.")

    def solve(self, v):
        """The optimal value, from that of some policy."""
        for _ in range(500):
            image, policy, _ = zip(*self.backup(v), strict=True)
            if self.is_settled(image - v):
                return v
            v = self.evaluate(policy, v)
        raise AssertionError("The oracle's agent did not settle.")


def solve_chain(laws, discount, right):
    """Solve x = right + discount × laws x. A dominant diagonal needs no pivoting."""
    size = len(laws)
    system = np.column_stack([np.eye(size, dtype=int) * mpfr(1), right])
    for s, law in enumerate(laws):
        for y, mass in law.items():
            system[s, y] -= discount * mass
    for k in range(size):
        below, columns = (
            k + 1 + np.flatnonzero(system[k + 1 :, k]),
            k + np.flatnonzero(system[k, k:]),
        )
        system[k, columns] /= system[k, k]
        system[np.ix_(below, columns)] -= np.outer(system[below, k], system[k, columns])
    for k in reversed(range(size)):
        system[:k, -1] -= system[:k, k] * system[k, -1]
    return system[:, -1]
