"""Seeded problems of every kind, each stated twice: for lpmdp, and for `strategy_iteration`."""

from fractions import Fraction
from itertools import product

import cvxpy as cp
import networkx as nx
import numpy as np
from gmpy2 import mpfr, sqrt
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

import lpmdp
from helpers import strategy_iteration as oracle

CRITERIA = ["discounted", "horizon", "average", "total", "reach"]
SETS = [
    "none",
    "order 1",
    "order 2",
    "order 3/2",
    "order inf",
    "total variation",
    "Kullback-Leibler",
    "chi-squared",
    "intervals",
    "scenarios",
    "intersection",
    "shared",
]
#: A shared budget needs a discount or a horizon. Consecutive seeds go through these pairs.
PAIRS = [x for x in product(CRITERIA, SETS) if x[1] != "shared" or x[0] in CRITERIA[:2]]
#: Gains and totals are limits of discounted values, and are read at the discount 1 − RATE.
RATE = 1e-60
#: Above this many states the oracle does not solve, and checks the Bellman equation instead.
SOLVED = 300
#: Probabilities are whole numbers of these parts, and rewards are whole numbers of tenths.
PARTS = 1000


def precise(number):
    """The number that lpmdp is to read: a float is its shortest decimal."""
    fraction = Fraction(str(number))
    return mpfr(fraction.numerator) / fraction.denominator


class Problem:
    """`model`, `ball` and `question` are for `lpmdp.solve`, and `game` is for the oracle."""

    def __init__(self, seed, sizes):
        self.rng, self.traits = np.random.default_rng(seed), {}
        self.criterion, self.kind = PAIRS[seed % len(PAIRS)]
        self.is_convex = self.kind in ("chi-squared", "intersection")
        self.size = self.pick(2, 3, 5, 7) if self.is_convex else self.pick(*sizes)
        self.actions = self.pick(1, 2, 2, 3, 3)
        self.is_noise = self.trait("doubt about", "next state", "next state", "noise") == "noise"
        self.count = self.pick(2, 3, 4, 6, 18) if self.is_noise else self.size
        self.sign = 1 if self.trait("sense", "max", "min") == "max" else -1
        natures = ["pessimistic"] * 2 + ["optimistic"] * (self.kind not in ("none", "shared"))
        self.question = {"nature": self.trait("nature", *natures)}
        self.draw_points()
        self.draw_laws()
        self.draw_rewards()
        self.draw_question()
        self.model = self.build(self.parts)
        self.draw_set()
        self.state_game()

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def trait(self, name, *options):
        """Pick, and note it for the account of what was covered."""
        return self.traits.setdefault(name, self.pick(*options))

    def draw_points(self):
        """The outcomes are `unit` times whole points."""
        count, layout = self.count, self.trait("points", "line", "uneven line", "grid", "cloud")
        dimension = self.pick(2, 2, 3) if layout in ("grid", "cloud") else 1
        is_full = layout in ("line", "grid")
        self.side = int(np.ceil(count ** (1 / dimension) - 1e-9)) * (1 if is_full else 3)
        cells = np.arange(count) if is_full else self.rng.permutation(self.side**dimension)[:count]
        cells = self.pick(cells, np.sort(cells), np.sort(cells))
        self.points = np.column_stack(np.unravel_index(cells, (self.side,) * dimension))
        self.unit = self.pick(1, 1, 0.5, 100)
        scaled = (self.points * self.unit).tolist()
        self.outcomes = [x[0] if dimension == 1 else tuple(x) for x in scaled]
        self.states = list(range(self.size)) if self.is_noise else self.outcomes

    def draw_parts(self, shape, empty=False):
        """Laws on the last axis, often with ties. Each outcome has some mass unless `empty`."""
        coarse = self.pick(*(n for n in (4, 8, 20, PARTS) if n >= shape[-1]))
        least, chances = int(not empty), self.rng.dirichlet(np.ones(shape[-1]), shape[:-1])
        return (least + self.rng.multinomial(coarse - least * shape[-1], chances)) * (
            PARTS // coarse
        )

    def draw_laws(self):
        """Entry k of a pair has the mass `parts[s, a, k]` and leads to `successors[s, a, k]`."""
        size, is_small = self.size, self.size <= 40 and not self.is_noise
        moves = self.trait("moves", "near", "near", "anywhere", *["everywhere"] * is_small)
        width = self.count if self.is_noise else min(size, self.pick(1, 2, 3, 4, 4))
        shape = size, self.actions, size if moves == "everywhere" else width
        near = {step % size for step in (0, 1, -1, 2, self.side, -self.side)}
        options = sorted(near) if moves == "near" else range(size)
        if self.is_noise:  # Only the outcomes of a noise may share a successor.
            steps = self.rng.choice(options, shape)
        elif len(options) > 40:
            steps = self.rng.integers(1, size // 4, shape).cumsum(axis=2)
        else:
            steps = self.rng.permuted(np.tile(options, (*shape[:2], 1)), axis=2)[..., : shape[2]]
        self.successors = (np.arange(size)[:, None, None] + steps) % size
        self.parts = self.draw_law()

    def draw_law(self):
        shape = self.successors.shape
        if self.is_noise:
            return np.broadcast_to(self.draw_parts(shape[2:], empty=True), shape)
        return self.draw_parts(shape)

    def draw_rewards(self):
        """`tenths` has an entry for each pair, listed transition or state. They are maximised."""
        size, forms = self.size, ["by pair", "by listed transition"]
        forms += ["by next state"] * (size <= 120 and not self.is_noise)
        self.form = self.trait("rewards", *forms)
        last = dict(zip(forms, (1, self.successors.shape[2], size), strict=False))[self.form]
        amounts = self.pick(
            [0, 0, 0, 10], [0, -10, -20], [-10, -25, -30], [-10, 0, 10], range(-99, 99)
        )
        self.tenths = self.rng.choice(amounts, (size, self.actions, last))
        self.unlisted = int(self.rng.choice(amounts))
        huge = self.pick(10**6, 10**9, 10**12)
        penalty = self.trait(
            "penalty", "none", "none", "on actions", "on a state", "on transitions"
        )
        if penalty == "on actions":
            self.tenths[self.rng.random(size) < 0.3, 1:2] = -10 * huge
        elif penalty == "on a state":
            self.tenths[self.rng.integers(size)] = -10 * huge
        elif penalty == "on transitions":
            self.tenths[self.rng.random(self.tenths.shape) < 0.05] = -10 * huge
        endings = ["small", "huge"] + ["none"] * (1 if self.criterion == "total" else 3)
        amounts = {"none": [], "small": [0, 0, 1, -2], "huge": [0, huge, -huge]}
        amounts = amounts[self.trait("payoffs", *endings)]
        ends = self.some_states() if amounts else []
        self.payoffs = {s: self.pick(*amounts) for s in ends}
        self.allowed = self.rng.random((size, self.actions)) < self.pick(1, 1, 0.7)
        self.allowed[:, 0] = True

    def some_states(self):
        count = self.pick(1, 1 + self.size // 10)
        return self.rng.choice(self.size, count, replace=False).tolist()

    def draw_question(self):
        self.discount, self.last = 1, np.zeros(self.size, int)
        if self.criterion == "discounted":
            self.discount = self.trait("discount", 0.3, 0.9, 0.9, 0.95, 0.99, 0.999, 0.99999)
        elif self.criterion == "horizon":
            self.discount = self.pick(0.5, 0.9, 1)
            self.last = self.rng.integers(-5, 6, self.size) * self.pick(0, 1, 10**6)
            self.last[list(self.payoffs)] = list(self.payoffs.values())
            self.question |= {
                "horizon": self.pick(1, 2, 5),
                "terminal_rewards": self.sign * self.last,
            }
        elif self.criterion == "reach":
            self.goal = self.some_states()
            self.traps = [s for s in self.pick([], self.some_states()) if s not in self.goal]
            for name, states in ("reach", self.goal), ("avoid", self.traps):
                self.question[name] = [self.states[s] for s in states]
        else:
            self.question["criterion"] = self.criterion

    def matrix(self, entries):
        """Numbers for the listed transitions, in the form in which the model is given."""
        pairs, width = self.size * self.actions, self.successors.shape[2]
        where = np.arange(pairs).repeat(width), self.successors.ravel()
        matrix = csr_array((entries.ravel(), where), (pairs, self.size))
        may_be_dense = self.size <= SOLVED and self.form != "by listed transition"
        forms = ["sparse"] * (self.form != "by next state") + ["dense"] * may_be_dense
        is_dense = self.trait("input", *forms) == "dense"
        return matrix.toarray().reshape(self.size, self.actions, -1) if is_dense else matrix

    def build(self, parts):
        rewards = self.sign * self.tenths / 10
        settings = {
            "sense": self.traits["sense"],
            "allowed": self.allowed,
            "terminal": {self.states[s]: self.sign * x for s, x in self.payoffs.items()},
        }
        if self.is_noise:
            number = {w: k for k, w in enumerate(self.outcomes)}
            return lpmdp.MDP.from_dynamics(
                self.states,
                range(self.actions),
                dict(zip(self.outcomes, parts[0, 0] / PARTS, strict=True)),
                lambda x, a, w: self.successors[x, a, number[w]],
                lambda x, a, w: rewards[x, a, number[w] % rewards.shape[2]],
                self.discount,
                **settings,
            )
        if self.form != "by next state":
            rewards = rewards[:, :, 0] if self.form == "by pair" else self.matrix(rewards)
        laws = self.matrix(parts / PARTS)
        return lpmdp.MDP(laws, rewards, self.discount, states=self.states, **settings)

    def law(self, parts, s, a):
        """Whole `parts` of one pair, as a law for the oracle."""
        outcomes = range(self.count) if self.is_noise else self.successors[s, a].tolist()
        return {y: mpfr(n) / PARTS for y, n in zip(outcomes, parts[s, a].tolist(), strict=True)}

    def draw_metric(self):
        """The metric for lpmdp, and for the oracle its whole keys and the distance of a key."""
        points, count, unit = self.points, self.count, precise(self.unit)
        names = ["euclidean"] * 3 + ["manhattan", "index", "discrete", "graph"]
        name = self.trait("metric", *names, *["matrix", "function"] * (count <= 120))
        if name == "euclidean":
            return name, lambda i: ((points - points[i]) ** 2).sum(axis=1), lambda k: unit * sqrt(k)
        if name == "manhattan":
            return name, lambda i: abs(points - points[i]).sum(axis=1), lambda key: unit * key
        if name == "index":
            return name, lambda i: abs(np.arange(count) - i), mpfr
        if name == "discrete":
            return name, lambda i: np.arange(count) != i, mpfr
        graph = nx.path_graph(count)
        graph.add_edges_from(self.rng.integers(count, size=(self.pick(0, count // 2), 2)).tolist())
        graph.remove_edges_from(list(nx.selfloop_edges(graph)))
        longest = self.pick(1, 3)
        for edge in graph.edges.values():
            edge["weight"] = int(self.rng.integers(1, longest + 1))
        lengths = nx.to_scipy_sparse_array(graph)
        lengths.indices, lengths.indptr = (
            x.astype(np.int32) for x in (lengths.indices, lengths.indptr)
        )
        metric = nx.relabel_nodes(graph, dict(enumerate(self.outcomes)))
        if name != "graph":
            table, number = dijkstra(lengths), {w: k for k, w in enumerate(self.outcomes)}
            metric = table if name == "matrix" else lambda x, y: table[number[x], number[y]]
        return metric, lambda i: dijkstra(lengths, indices=i).astype(int), mpfr

    def draw_radii(self, *options):
        """The radius for lpmdp. The oracle gets each pair's as its `doubt`."""
        radii = np.full((self.size, self.actions), self.pick(*options))
        is_one = (
            self.kind in ("shared", "chi-squared")
            or self.trait("radius", "one", "one", "by pair") == "one"
        )
        radii = radii if is_one else self.rng.choice([0, *options], radii.shape)
        self.doubt = lambda s, a: precise(radii[s, a])
        return radii[0, 0] if is_one else radii

    def draw_support(self):
        """The keywords that say where nature may go, and whether that is only where listed."""
        if self.is_noise:
            return {}, False
        is_by_entry = self.form == "by listed transition"
        if self.trait("support", "all", "all", "listed") == "listed":
            return {"support": "listed"}, True
        return {"unlisted_reward": self.sign * self.unlisted / 10} if is_by_entry else {}, False

    def draw_set(self):
        kind, self.ball, self.least, self.doubt = self.kind, None, oracle.nominal, lambda s, a: None
        shared = {"shared": True} if kind == "shared" else {}
        if shared:
            kind = self.pick("order 1", "order 2", "total variation")
        if kind.startswith("order"):
            order = kind.removeprefix("order ")
            metric, keys, distance = self.draw_metric()
            radii = (0.5, 1, 2) if order == "inf" else (0.001, 0.05, 0.25, 0.5, 1, 3)
            radius = self.draw_radii(*(round(x * float(distance(1)), 6) for x in radii))
            support, listed = self.draw_support()
            self.ball = lpmdp.Wasserstein(radius, order, metric=metric, **support, **shared)
            order = np.inf if order == "inf" else precise(order)
            self.least = oracle.Transport(keys, distance, order, listed)
        elif kind == "total variation":
            support, listed = self.draw_support()
            self.ball = lpmdp.TotalVariation(
                self.draw_radii(0.001, 0.05, 0.25, 1), **support, **shared
            )
            self.least = oracle.Transport(lambda i: np.arange(self.count) != i, mpfr, 1, listed)
        elif kind == "Kullback-Leibler":
            self.ball = lpmdp.KullbackLeibler(self.draw_radii(0.0001, 0.02, 0.3, 2))
            self.least = oracle.kullback_leibler
        elif kind == "chi-squared":
            self.ball = chi_squared(
                self.draw_radii(0.01, 0.3, 1.7), None if self.is_noise else "listed"
            )
            self.least = oracle.chi_squared
        elif kind == "scenarios":
            rivals = [self.draw_law() for _ in range(self.pick(1, 2, 3))]
            self.ball = lpmdp.Scenarios([self.build(parts) for parts in rivals])
            self.doubt = lambda s, a: [self.law(parts, s, a) for parts in rivals]
            self.least = oracle.scenarios
        elif kind != "none":
            self.draw_intervals(self.pick(0.05, 0.25) if kind == "intersection" else 1)

    def draw_intervals(self, variation):
        """Intervals, and with a `variation` below 1 their intersection with a ball of that size."""
        width = self.pick(10, 125, 250, 500)
        lower, upper = (np.clip(self.parts + change, 0, PARTS) for change in (-width, width))
        bounds = [
            dict(zip(self.outcomes, x[0, 0] / PARTS, strict=True))
            if self.is_noise
            else self.matrix(x / PARTS)
            for x in (lower, upper)
        ]
        self.ball, self.least = lpmdp.Intervals(*bounds), oracle.intervals
        if variation < 1:
            self.ball &= lpmdp.TotalVariation(
                variation, support=None if self.is_noise else "listed"
            )
        self.doubt = lambda s, a: (self.law(lower, s, a), self.law(upper, s, a), precise(variation))

    def row(self, s, a):
        successor = self.successors[s, a] if self.is_noise else None
        reward = self.tenths[s, a].astype(object) / mpfr(10)
        if self.criterion == "reach" or self.form == "by pair":
            reward = reward[0] * (self.criterion != "reach")
        elif self.form == "by listed transition" and not self.is_noise:
            listed, reward = reward, np.full(self.size, mpfr(self.unlisted) / 10)
            reward[self.successors[s, a]] = listed
        return oracle.Row(self.law(self.parts, s, a), reward, successor, self.doubt(s, a))

    def state_game(self):
        """A large game gets rows only in a sample of its states."""
        self.sample = range(self.size)
        if self.size > SOLVED:
            count = 200 if self.form == "by pair" or self.is_noise else 40
            self.sample = self.rng.choice(self.size, count, replace=False).tolist()
        rows = {s: [self.row(s, a) for a in np.flatnonzero(self.allowed[s])] for s in self.sample}
        payoffs = self.payoffs
        if self.criterion == "reach":
            payoffs = dict.fromkeys([*payoffs, *self.traps], 0) | dict.fromkeys(
                self.goal, self.sign
            )
        is_limit = self.criterion not in ("discounted", "horizon")
        self.game = oracle.Game(
            rows,
            {s: mpfr(payoff) for s, payoff in payoffs.items()},
            1 - mpfr(RATE) if is_limit else precise(self.discount),
            self.least,
            self.kind == "shared",
            self.question["nature"] == "optimistic",
        )


def chi_squared(radius, support):
    def constraints(law, nominal):
        seen = nominal > 0
        change = (law[seen] - nominal[seen]) / nominal[seen] ** 0.5
        return [cp.norm2(change) <= radius**0.5, cp.sum(law[seen]) == 1]

    return lpmdp.ConvexSet(constraints, support=support)
