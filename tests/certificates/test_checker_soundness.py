"""Valid certificates are mutated at random, and whatever the checker still accepts must be true.

Truth is decided from the model in the file alone, by brute force and without the witnesses.
In tests/, `python -m certificates.test_checker_soundness FIRST LAST` tries more seeds.
"""

import copy
import json
import random
import sys
from collections import Counter
from contextlib import suppress
from decimal import Decimal, localcontext
from fractions import Fraction
from functools import cache
from itertools import product
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from oracles import dual_optimum, random_laws, wasserstein

import lpmdp
from lpmdp.certificates import checker

#: Irrational costs are taken to 120 digits, and distances between laws come from a float LP.
NEGLIGIBLE_MASS, LP_DUST = Fraction(1, 10**100), 1e-6


@cache
def originals():
    stored = sorted(Path(__file__).parent.glob("*.json"))
    documents = [json.loads(file.read_text()) for file in stored]
    for seed, (states, ball, nature) in enumerate(
        [
            ([0, 1, 3], lpmdp.Wasserstein("1/2"), "pessimistic"),
            ([2, 0, 1], lpmdp.Wasserstein("1/20", 2), "pessimistic"),
            ([(0, 0), (1, 0), (1, 1)], lpmdp.Wasserstein(1, "3/2"), "pessimistic"),
            ([0, 1, 2], lpmdp.Wasserstein(1, metric="graph", support="listed"), "pessimistic"),
            ([0, 1, 2], lpmdp.TotalVariation("1/3"), "pessimistic"),
            ([0, 1, 2], lpmdp.Wasserstein("1/2"), "optimistic"),
        ]
    ):
        rng, shape = np.random.default_rng(seed), (3, 2, 3)
        laws, rewards = random_laws(rng, shape, 2), rng.integers(-3, 4, shape[: 3 - seed // 4 % 2])
        model, true = (
            lpmdp.MDP(
                p, rewards, "1/4", states=states, actions=[0, 2], sense=["max", "min"][seed % 2]
            )
            for p in (laws, (7 * laws + random_laws(rng, shape)) / 8)
        )
        true = true if seed < 3 else None
        documents.append(lpmdp.certify(model, ball, true, nature=nature).document)
    return documents


def slots(data):
    """Each (holder, key) in a document."""
    if isinstance(data, dict | list):
        for key in list(data) if isinstance(data, dict) else range(len(data)):
            yield data, key
            yield from slots(data[key])


def mutate(document, rng):
    donors = list(slots(rng.choice([document, rng.choice(originals())])))
    # The few keys at the top decide the most, so they are drawn as often as all the rest.
    places = list(slots(document))
    holder, key = rng.choice(rng.choice([places, [p for p in places if _is_major(*p, document)]]))
    old, other = (
        holder[key],
        rng.choice(list(holder) if isinstance(holder, dict) else range(key + 1)),
    )
    match rng.randrange(10):
        case 0:
            del holder[key]
        case 1 if isinstance(holder, list):
            holder.insert(key, copy.deepcopy(old))
        case 2:
            holder[key], holder[other] = holder[other], old
        case 3:
            holder[key] = rng.choice([True, False, None, -1, 0, 1, 0.5, [], {}, [old], "", "-1"])
        case 4 | 5:  # What stands under the same key elsewhere.
            holder[key] = copy.deepcopy(rng.choice([h[k] for h, k in donors if k == key] or [old]))
        case 6 if isinstance(holder, dict):  # A key that a similar object has.
            similar = [(h, k) for h, k in donors if isinstance(h, dict) and other in h]
            source, name = rng.choice(similar or [(holder, key)])
            holder[name] = copy.deepcopy(source[name])
        case 7:  # Weaker claims let a changed model past the first checks.
            document["error_bound"] = rng.choice(["1/100", "1", "1000"])
            for holder, key in places:
                if key in ("L_r", "L_P") and isinstance(holder[key], list) and rng.random() < 0.5:
                    holder[key] = rng.choice([["0", *holder[key][1:]], [*holder[key][:1], "3"]])
        case _ if isinstance(old, str) and checker.FRACTION.fullmatch(old):
            x, step = Fraction(old), Fraction(rng.choice(["1e-40", "1/8", "1"]))
            holder[key] = str(rng.choice([x + step, x - step, -x, 2 * x, x / 2, 0]))
        case _:
            words = "max min all listed none euclidean manhattan index discrete graph optimistic"
            holder[key] = rng.choice(words.split())


def _is_major(holder, key, document):
    rows = ("radius", "reward", "next", "true_next", "intervals", "outside", "leads_to", "final")
    rows += ("action_metric", "bias")
    return holder is document or holder is document.get("ball") or key in rows


def power(x, exponent):
    if exponent.denominator == 1:
        return x**exponent
    with localcontext(prec=120):
        base, exponent = (Decimal(y.numerator) / y.denominator for y in (x, exponent))
        return Fraction(base**exponent)


def distances(names, metric, rows=()):
    if metric == "discrete":
        return {(x, y): Fraction(x != y) for x, y in product(names, names)}
    if metric == "graph" or isinstance(metric, dict):
        graph = nx.MultiGraph()
        graph.add_nodes_from(names)
        if metric == "graph":
            edges = [(r["state"], y, 1) for r in rows for y, p in r["next"].items() if Fraction(p)]
        else:
            edges = [(x, y, length) for x in metric for y, length in metric[x].items()]
        graph.add_weighted_edges_from((x, y, Fraction(length)) for x, y, length in edges)
        paths = dict(nx.all_pairs_dijkstra_path_length(graph))
        return {(x, y): Fraction(paths[x][y]) for x, y in product(names, names)}
    texts = map(str, range(len(names))) if metric == "index" else names
    points = (np.array([*map(Fraction, text.strip("()").split(","))]) for text in texts)
    at = dict(zip(names, points, strict=True))
    gaps = {(x, y): abs(at[x] - at[y]) for x, y in product(names, names)}
    if metric == "manhattan" or len(at[names[0]]) == 1:
        return {pair: gap.sum() for pair, gap in gaps.items()}
    return {pair: power(gap @ gap, Fraction(1, 2)) for pair, gap in gaps.items()}


class Meaning:
    """What a certificate is about, read as the manual describes the format."""

    def __init__(self, document):
        self.document, self.states, ball = document, document["states"], document.get("ball", {})
        ends, rate = document["terminal"], 1 - Fraction(document["discount"])
        payoffs = ends if isinstance(ends, dict) else dict.fromkeys(ends, 0)
        rows = document["choices"] + [
            {"state": x, "action": a, "next": {x: 1}, "reward": rate * Fraction(payoffs[x])}
            for x, a in product(ends, document["actions"])
        ]
        self.rows = {(row["state"], row["action"]): row for row in rows}
        assert len(self.rows) == len(rows)
        self.alpha, order = Fraction(document["discount"]), ball.get("order", 1)
        self.order = np.inf if order == "inf" else Fraction(order)
        self.outcomes = document.get("outcomes", self.states)
        self.sign = {"max": 1, "min": -1}[document["sense"]]
        self.is_free = ball.get("support") == "all"
        self.d = distances(self.outcomes, ball.get("metric", "discrete"), rows)
        assert 0 < self.alpha <= 1 <= self.order
        assert all((length > 0) == (x != y) for (x, y), length in self.d.items())

    def law(self, row, is_true=False):
        masses = row.get("true_next", row["next"]) if is_true else row["next"]
        law = {y: Fraction(masses.get(y, 0)) for y in self.outcomes}
        assert sum(law.values()) == 1 and min(law.values()) >= 0
        return law

    def reward(self, row, y):
        if not isinstance(row["reward"], dict):
            return Fraction(row["reward"])
        return Fraction((self.document.get("unlisted_reward", {}) | row["reward"])[y])

    def q(self, row, v, is_true):
        """Q, negated for costs."""
        side = -1 if self.document["nature"] == "optimistic" else 1
        if row["state"] in self.document["terminal"]:
            return self.sign * (row["reward"] + self.alpha * v[row["state"]])
        law = self.law(row, is_true)

        def f(y):
            following = row["leads_to"][y] if "outcomes" in self.document else y
            return side * self.sign * (self.reward(row, y) + self.alpha * v[following])

        if is_true or not ("radius" in row or "intervals" in row):
            return side * sum(mass * f(y) for y, mass in law.items() if mass)
        if "intervals" in row:
            boxes = {y: [*map(Fraction, box)] for y, box in row["intervals"].items()}
            law = {y: max(low, 0) for y, (low, _) in boxes.items()}
            for y in sorted(law, key=f):
                law[y] += min(boxes[y][1] - law[y], 1 - sum(law.values()))
            assert sum(law.values()) == 1
            return side * sum(mass * f(y) for y, mass in law.items())
        reach = self.outcomes if self.is_free else list(row["next"])
        if self.order == np.inf:
            near = {x: [y for y in reach if self.d[x, y] <= Fraction(row["radius"])] for x in reach}
            return side * sum(law[x] * min(map(f, near[x])) for x in reach)
        cost = [[power(self.d[x, y], self.order) for y in reach] for x in reach]
        budget = power(Fraction(row["radius"]), self.order)
        return side * dual_optimum([law[y] for y in reach], [*map(f, reach)], cost, budget)

    def assert_backup(self, value, image, slack, policy):
        v, w = (dict(zip(self.states, map(Fraction, u), strict=True)) for u in (value, image))
        q = {pair: self.q(row, v, policy is None) for pair, row in self.rows.items()}
        for x in self.states:
            own = {a: size for (state, a), size in q.items() if state == x}
            best = max(own.values())
            played = best if policy is None or x in self.document["terminal"] else own[policy[x]]
            for size in best, played:
                assert abs(size - self.sign * w[x]) <= slack + NEGLIGIBLE_MASS

    def assert_value(self, value, error, policy=None):
        assert self.alpha < 1
        self.assert_backup(value, value, (1 - self.alpha) * error, policy)

    def assert_stages(self, error):
        horizon = self.document["horizon"]
        v, stages = horizon["final"], [self.document, *horizon["later"]]
        for stage in reversed(stages):
            self.assert_backup(v, stage["value"], error / len(stages), stage["policy"])
            v = stage["value"]

    def assert_gain(self, error):
        """T(h + tg) = h + (t + 1)g for large t."""
        file, t = self.document, 10**20
        g, h = (np.array([*map(Fraction, v)]) for v in (file["value"], file["gain"]["bias"]))
        assert self.alpha == 1
        self.assert_backup(h + t * g, h + (t + 1) * g, error, file["policy"])

    def apart(self, first, second):
        table = [[float(self.d[x, y]) for y in self.states] for x in self.states]
        if first == second:
            return 0
        return wasserstein([*first.values()], [*second.values()], table, float(self.order))

    def constants(self, action_metric):
        """Over all pairs of arguments, as the paper defines them."""
        actions = self.document["actions"]
        da = distances(actions, "euclidean" if action_metric != "none" else "discrete")
        is_listed = any(self._is_partial(row) for row in self.rows.values())
        of_rewards = of_kernel = 0
        for ((x, a), one), ((z, b), two) in product(self.rows.items(), repeat=2):
            if a == b or action_metric != "none":
                run = self.d[x, z] + da[a, b]
                if (x, a) < (z, b):
                    laws = self.law(one, True), self.law(two, True)
                    of_kernel = max(of_kernel, self.apart(*laws) / run)
                for y, w in product(self._known(one, is_listed), self._known(two, is_listed)):
                    if rise := abs(self.reward(one, y) - self.reward(two, w)):
                        of_rewards = max(of_rewards, rise / (run + self.d[y, w]))
        return of_rewards, of_kernel

    def _known(self, row, is_listed):
        if isinstance(row["reward"], dict):
            return self.document.get("unlisted_reward", {}) | row["reward"]
        return row["next"] if is_listed else self.states

    def _is_partial(self, row):
        return len(self._known(row, False)) < len(self.states)

    def excess(self, row):
        """How far the true law is outside its ball."""
        true = self.law(row, True)
        if not self.is_free and any(mass and y not in row["next"] for y, mass in true.items()):
            return np.inf
        return self.apart(self.law(row), true) - float(Fraction(row.get("radius", 0)))


def assert_true(document, verdict, bound):
    meaning, error = Meaning(document), Fraction(document["error_bound"])
    if "horizon" in document:
        meaning.assert_stages(error)
    elif "gain" in document:
        meaning.assert_gain(error)
    else:
        meaning.assert_value(document["value"], error, document["policy"])
    if (theorem := document.get("theorem")) is None:
        assert verdict == ("refuted" if "conjecture" in document else None)
        return
    meaning.assert_value(theorem["true_value"], 0)
    rows, alpha = meaning.rows.values(), meaning.alpha
    if len(rows) < len(document["states"]) * len(document["actions"]):
        assert verdict == "inapplicable"
        return
    stated = theorem["constants"]
    of_rewards, of_kernel = meaning.constants(stated["action_metric"])
    for name, size, dust in ("L_r", of_rewards, NEGLIGIBLE_MASS), ("L_P", of_kernel, LP_DUST):
        assert Fraction(stated[name][0]) - dust <= size <= Fraction(stated[name][1]) + dust
    failure = max(alpha * of_kernel - 1, *map(meaning.excess, rows))
    if verdict == "inapplicable":
        assert failure >= -LP_DUST
    elif verdict != "undecided":
        assert verdict == "holds" and failure <= LP_DUST
        factor = 1 if all(meaning.law(row) == meaning.law(row, True) for row in rows) else 2
        factor *= max(Fraction(row.get("radius", 0)) for row in rows) * (1 + alpha) / (1 - alpha)
        size = factor * of_rewards / (1 - alpha * of_kernel)
        assert bound[0] - LP_DUST <= size <= bound[1] + LP_DUST
        for truth, robust in zip(theorem["true_value"], document["value"], strict=True):
            gap = meaning.sign * (Fraction(truth) - Fraction(robust))
            assert -error <= gap <= size - error + LP_DUST


def outcome(seed):
    """As a draft, a file is accepted whatever verdict it states, which tests more of them."""
    rng = random.Random(seed)
    original = rng.choice(originals())
    document = copy.deepcopy(original)
    for _ in range(rng.choice([1, 1, 2, 3, 4])):
        mutate(document, rng)
    with suppress(AttributeError, KeyError, TypeError):  # It is then malformed in any format.
        document["format"] = document["format"] and checker.format_of(document)
    try:
        proved = checker.prove(document, is_draft=True)
    except (checker.Rejected, checker.Malformed) as refusal:
        return type(refusal).__name__
    if document == original:
        return "unchanged"
    assert_true(document, proved["verdict"], proved.get("bound"))
    return "accepted"


def test_what_is_accepted_is_true():
    outcomes = Counter(map(outcome, range(600)))
    assert min(outcomes[name] for name in ("accepted", "Rejected", "Malformed")) > 25


@pytest.mark.parametrize(
    "line", ["not shown to be no better", "attain", "leaves nature", "another constant"]
)
def test_a_checker_that_skips_a_line_is_caught(line, monkeypatch):
    honest = checker.require
    originals()
    monkeypatch.setattr(
        checker, "require", lambda ok, step, why: honest(ok or line in why, step, why)
    )
    with pytest.raises(AssertionError):
        for seed in range(3000):
            outcome(seed)


if __name__ == "__main__":
    tally = Counter()
    for number in range(*map(int, sys.argv[1:])):
        try:
            tally[outcome(number)] += 1
        except Exception as fault:
            fault.add_note(f"seed {number}")
            raise
    print(dict(tally))
