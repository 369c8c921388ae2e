"""Check an lpmdp certificate, with nothing but Python 3.11 or later: python checker.py FILE.

Exits with 0 if the proof is accepted, 1 if it is rejected, and 2 if the file is no certificate.
The argument is parts 1 to 3; part 4 measures distances, and part 5 only reads and prints. All
arithmetic is exact. An irrational number is held as a pair (low, high) that encloses it, and each
inequality takes the end that counts against it.
"""

import heapq
import json
import math
import re
import sys
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from functools import cache
from itertools import combinations, pairwise, product
from operator import add, ne, sub
from pathlib import Path
from typing import Any

Law = dict[str, Fraction]
Record = dict[str, Any]
ZERO, ONE = Fraction(0), Fraction(1)


class Rejected(Exception):
    """A line of the argument fails."""


class Malformed(Exception):
    """The file is no certificate, or is past a limit."""


def require(holds: object, step: str, failure: str) -> None:
    """One line of the argument."""
    if not holds:
        raise Rejected(f"{step}: {failure}.")


# 1. The problem is well defined ---------------------------------------------------------------


class Problem:
    """The model and nature's sets. `rows` holds one record for each (state, action)."""

    def __init__(self, file: Record) -> None:
        self.states, self.actions, ball = file["states"], file["actions"], file["ball"]
        self.discount, self.bits, self.kind = file["discount"], file["bits"], ball["kind"]
        self.sign = {"max": 1, "min": -1}.get(file["sense"], 0)
        self.side = {"pessimistic": 1, "optimistic": -1}.get(ball.get("nature", "pessimistic"), 0)
        self.known, self.order = set(self.states), ball.get("order", ONE)
        self.anywhere = {"all": True, "listed": False}.get(ball.get("support", "listed"))
        for names in self.states, self.actions:
            require(0 < len(names) == len(set(names)), "model", "a name is repeated or missing")
        require(self.sign and 0 < self.discount < 1, "model", "the sense or discount is invalid")
        sound = sorted(ball) == BALL_KEYS.get(self.kind) and self.anywhere is not None
        sound = sound and self.side != 0 and self.order >= 1 and 0 < self.bits <= 4096
        require(sound, "model", "the ball is invalid")

        # A terminal state is one that no action leaves, and in which nothing is earned.
        afford(len(file["terminal"]) * len(self.actions), "pairs", 10**7)
        own = {"radius": ZERO} if self.kind == "wasserstein" else {}
        rows = file["choices"] + [
            {"state": x, "action": a, "next": {x: ONE}, "reward": ZERO, "is_loop": True, **own}
            for x, a in product(file["terminal"], self.actions)
        ]
        self.rows = {(row["state"], row["action"]): row for row in rows}
        require(len(self.rows) == len(rows), "model", "a choice is repeated")
        states, actions = {x for x, _ in self.rows}, {a for _, a in self.rows}
        sound = states == self.known and actions <= set(self.actions)
        require(sound, "model", "a state has no choice, or a choice has an unknown name")
        if self.anywhere or "unlisted_reward" in file:
            afford(len(states) * len(rows), "pairs of a choice and a state", 5 * 10**7)
        for row in rows:
            self.complete(row, file.get("unlisted_reward", {}), "theorem" in file)
        afford(sum(len(row["next"]) * len(row["reach"]) for row in rows), "steps", 2 * 10**9)

        metric = ball.get("metric", "discrete")
        if metric == "graph":  # Each possible transition is an edge of length 1.
            metric = {x: {} for x in self.states}
            for (x, _), row in self.rows.items():
                for y in row["centre"].keys() - {x}:
                    metric[min(x, y)][max(x, y)] = ONE
        self.metric = Metric(self.states, metric, self.order, self.bits)
        self.raised = cache(lambda x: power(x, self.order, self.bits))

    def complete(self, row: Record, unlisted: Law, has_theorem: bool) -> None:
        """Check one choice. Add its laws without their zeros, and the states in nature's reach."""
        row["where"] = f"state {row['state']}, action {row['action']}"
        step = f"model, {row['where']}"
        laws: Record = {"centre": row["next"], "true": row.get("true_next", row["next"])}
        for key, law in laws.items():
            masses, unit = whole(law.values())
            sound = sum(masses) == unit and min(masses) >= 0 and law.keys() <= self.known
            require(sound, step, "a law is not a distribution on the states")
            row[key] = {y: mass for y, mass in law.items() if mass}
        row["reach"] = self.states if self.anywhere else row.get("intervals", row["next"])
        sound = ("radius" in row) == (self.kind == "wasserstein") and row.get("radius", 0) >= 0
        sound &= ("intervals" in row) == (self.kind == "intervals" and "is_loop" not in row)
        require(sound and (has_theorem or "true_next" not in row), step, "it does not fit the ball")
        priced = self.known
        if isinstance(row["reward"], dict):
            row["reward"] = unlisted | row["reward"]
            priced = set(row["reward"])
        needed = {*row["reach"], *row["centre"], *row["true"]}
        require(needed <= priced <= self.known, step, "the rewards do not match the next states")


# 2. The value: |Tv − v| ≤ (1 − α)·error, and so |V − v| ≤ error --------------------------------


def check_value(problem: Problem, value: list[Fraction], error: Fraction, policy: Any) -> None:
    """No action's Q is above v, and the policy's is not below. No policy means T is T^true."""
    step, alpha = "true value" if policy is None else "value", problem.discount
    require(len(value) == len(problem.states) and error >= 0, step, "its size or error is invalid")
    numerators, unit = whole(value)
    unit *= alpha.denominator  # From here on, values are whole multiples of 1 / unit.
    v = dict(zip(problem.states, numerators, strict=True))
    future = {x: n * alpha.numerator for x, n in v.items()}
    slack, sign, side, attained = (1 - alpha) * error * unit, problem.sign, problem.side, set()
    for (x, a), row in problem.rows.items():
        # Nature minimises the mean of f = ±(r + αv)·parts. A constant r is added afterwards.
        reward, targets = row["reward"], row["true" if policy is None else "reach"]
        if isinstance(reward, dict):
            (earned, parts), constant = whole([reward[y] for y in targets]), ZERO
        else:
            earned, parts, constant = [0] * len(targets), 1, reward
        outcomes = zip(targets, earned, strict=True)
        f = {y: side * sign * (r * unit + future[y] * parts) for y, r in outcomes}
        where, is_fixed = f"{step}, {row['where']}", policy is None or "is_loop" in row
        is_played = is_fixed or policy[x] == a
        if is_fixed or problem.kind == "none":
            least = most = mean(row["true" if policy is None else "centre"], f)
        else:
            least = most = primal(problem, row, f, where)
            if is_played or side < 0:  # In the other rows, `low` below is never looked at.
                least = dual(problem, row, f, row.get("multiplier", ZERO) * unit * parts, where)
        base = sign * (constant * unit - v[x] * alpha.denominator)
        low, high = (base + side * m / parts for m in (least, most)[::side])  # Around Q − v(x).
        require(high <= slack, where, "its Q is not shown to be no better than the value")
        if is_played and low >= -slack:
            attained.add(x)
    for x in problem.states:
        require(x in attained, f"{step}, state {x}", "no action played is shown to attain it")


def primal(problem: Problem, row: Record, f: Record, step: str) -> Fraction:
    """At least nature's minimum: the mean of f under one law in her set."""
    plan = row.get("plan", [])
    law = moved(row["centre"], plan, f, step)
    if problem.kind == "wasserstein":
        inside = problem.metric.spent(plan) <= problem.raised(row["radius"])[0]
    else:
        boxed = (low <= law.get(y, 0) <= high for y, (low, high) in row["intervals"].items())
        inside = all(boxed) and law.keys() <= row["intervals"].keys()
    require(inside, step, "the plan leaves nature's set")
    return mean(law, f)


def dual(problem: Problem, row: Record, f: Record, price: Fraction, step: str) -> Any:
    """At most nature's minimum, by weak duality."""
    if problem.kind == "intervals":
        boxes = row["intervals"].items()
        return price + sum(min(p * (f[y] - price) for p in box) for y, box in boxes)
    require(price >= 0, step, "the multiplier is negative")
    budget = problem.raised(row["radius"])[1]
    return problem.metric.cheapest(row["centre"], f, price) - price * budget


def moved(law: Law, plan: list[Any], allowed: Any, step: str) -> Law:
    """The law after each [from, to, mass] of a plan. All other mass stays where it is."""
    left = dict(law)
    for x, y, mass in plan:
        require(0 <= mass <= left.get(x, -1), step, "the plan takes mass that is not there")
        require(y in allowed, step, "the plan moves mass out of nature's reach")
        left[x] -= mass
    for _, y, mass in plan:
        left[y] = left.get(y, ZERO) + mass
    return {y: mass for y, mass in left.items() if mass}


def mean(law: Law, f: Record) -> Fraction:
    """Σ_y law(y) f(y)."""
    masses, unit = whole(law.values())
    return Fraction(sum([mass * f[y] for y, mass in zip(law, masses, strict=True)]), unit)


# 3. Theorem 3.1 of Neufeld and Sester ---------------------------------------------------------


def judge(problem: Problem, file: Record) -> tuple[str, str, Any]:
    """The verdict, its reason, and the bound where the hypotheses hold."""
    theorem, alpha, rows = file["theorem"], problem.discount, problem.rows.values()
    sound = problem.kind == "wasserstein" and problem.side > 0
    require(sound, "theorem", "it is about a pessimistic nature in a Wasserstein ball")
    check_value(problem, theorem["true_value"], ZERO, None)
    inside = {row["where"]: in_ball(problem, row) for row in rows}
    same_actions = len(rows) == len(problem.states) * len(problem.actions)
    sound = ("constants" in theorem) == same_actions
    require(sound, "theorem", "constants are stated just when all states have all actions")
    if not same_actions:
        return "inapplicable", "the actions depend on the state", None
    constants = theorem["constants"]
    actions = Metric(problem.actions, constants["action_metric"], problem.order, problem.bits)
    check_reward_constant(problem, actions, *constants["L_r"])
    check_kernel_constant(problem, actions, constants)
    for where in (where for where, answer in inside.items() if answer is False):
        return "inapplicable", f"the true law at {where} is outside the ball", None
    if alpha * constants["L_P"][0] >= 1:
        return "inapplicable", "discount * L_P is not below 1", None
    if alpha * constants["L_P"][1] >= 1 or None in inside.values():
        return "undecided", "a hypothesis is neither proved nor refuted", None

    factor, part = (1, "ii") if all(row["true"] == row["centre"] for row in rows) else (2, "i")
    factor *= max(row["radius"] for row in rows) * (1 + alpha) / (1 - alpha)
    ends = zip(constants["L_r"], constants["L_P"], strict=True)
    bound = [factor * of_rewards / (1 - alpha * of_kernel) for of_rewards, of_kernel in ends]
    # No gap is negative, because the true kernel is one of those that nature may choose.
    gap = max(problem.sign * gap for gap in map(sub, theorem["true_value"], file["value"]))
    low, high = gap - file["error_bound"], gap + file["error_bound"]
    verdict = "holds" if high <= bound[0] else "violated" if low > bound[1] else "undecided"
    reason = f"the largest gap is {short(low, high)}, and part ({part}) allows {short(*bound)}"
    return verdict, reason, bound


def nearer(problem: Problem, law: Law, other: Law, plan: list[Any], step: str) -> Any:
    """At least W_q(law, other)^q: the cost of a plan that turns one into the other."""
    require(moved(law, plan, problem.known, step) == other, step, "the plan ends in another law")
    return problem.metric.spent(plan)


def farther(problem: Problem, law: Law, other: Law, potential: Law, step: str) -> Any:
    """At most W_q(law, other)^q, by weak duality."""
    require(potential.keys() == other.keys(), step, "the potential is on the wrong states")
    return problem.metric.cheapest(law, potential, ONE) - mean(other, potential)


def in_ball(problem: Problem, row: Record) -> bool | None:
    """Whether the true law is in nature's set, or None if the witnesses do not tell."""
    step, (low, high) = f"true kernel, {row['where']}", problem.raised(row["radius"])
    if "outside" in row:
        far = farther(problem, row["centre"], row["true"], row["outside"], step)
        require(far > high, step, "the true law is not shown to be outside the ball")
        return False
    near = nearer(problem, row["centre"], row["true"], row.get("true_plan", []), step)
    if not (problem.anywhere or row["true"].keys() <= row["next"].keys()):
        return False
    return True if near <= low else None


def check_reward_constant(problem: Problem, actions: "Metric", low: Any, high: Any) -> None:
    """The steepest slope of r lies from `low` to `high`."""
    states, axes = problem.states, [problem.metric, actions, problem.metric]
    tables = [row["reward"] for row in problem.rows.values() if isinstance(row["reward"], dict)]
    is_product, rewards = all(len(table) == len(states) for table in tables), {}
    afford(len(problem.rows) * (len(states) if tables and is_product else 1), "rewards", 10**7)
    for x, a in product(states, problem.actions):
        row = problem.rows[x, a]
        table = row["reward"] if isinstance(row["reward"], dict) else {}
        for y in (states if tables else states[:1]) if is_product else table or row["next"]:
            rewards[x, a, y] = table.get(y, row["reward"])
    numbers, unit = whole(rewards.values())
    r = dict(zip(rewards, numbers, strict=True))
    slopes: set[Any] = {(0, ONE, ONE)}  # A rise, and the two ends of its run.
    if is_product:  # Then it is enough to vary one argument at a time, along its links.
        for axis, metric in enumerate(axes if tables else axes[:2]):
            cut: dict[str, list[int]] = {}
            for triple, number in r.items():
                cut.setdefault(triple[axis], []).append(number)
            for u, w in metric.links():
                slopes.add((max(map(abs, map(sub, cut[u], cut[w]))), *metric.distance(u, w)))
    else:
        afford(len(r), "listed rewards", 2500)
        apart, kinds = cache(problem.metric.base), {}  # One pair for each rise and run.
        for s, t in combinations(r, 2):
            if r[s] != r[t] and (s[1] == t[1] or actions.kind != "none"):
                kinds[abs(r[s] - r[t]), apart(s[0], t[0]), s[1], t[1], apart(s[2], t[2])] = s, t
        for (rise, *_), (s, t) in kinds.items():
            legs = [axes[k].distance(s[k], t[k]) for k in range(3)]
            slopes.add((rise, *map(sum, zip(*legs, strict=True))))
    least, most = (max(slope[0] / slope[end] for slope in slopes) / unit for end in (2, 1))
    require(0 <= low <= least and most <= high, "L_r", "the rewards have another constant")


def check_kernel_constant(problem: Problem, actions: "Metric", constants: Record) -> None:
    """Each link has a coupling that is cheap enough, and on one link no coupling is cheaper."""
    states, (low, high) = problem.metric, constants["L_P"]
    costs = {(x, a, y, a): states.cost(x, y) for x, y in states.links() for a in problem.actions}
    costs |= {(x, a, x, b): actions.cost(a, b) for a, b in actions.links() for x in problem.states}
    plans = {tuple(coupling["link"]): coupling["plan"] for coupling in constants["couplings"]}
    sound = plans.keys() <= costs.keys() and len(plans) == len(constants["couplings"])
    require(sound and 0 <= low <= high, "L_P", "its ends or the links of its couplings are invalid")
    (_, floor), (ceiling, _) = problem.raised(low), problem.raised(high)
    for link, cost in costs.items():
        first, second = problem.rows[link[:2]], problem.rows[link[2:]]
        step = f"L_P, from {first['where']} to {second['where']}"
        near = nearer(problem, first["true"], second["true"], plans.get(link, []), step)
        require(near <= ceiling * cost[0], step, "the coupling costs too much")
    if low:
        link = tuple(constants.get("witness", {}).get("link", ()))
        require(link in costs, "L_P", "no link witnesses its lower end")
        first, second = problem.rows[link[:2]]["true"], problem.rows[link[2:]]["true"]
        far = farther(problem, first, second, constants["witness"]["potential"], "L_P")
        require(far >= floor * costs[link][1], "L_P", "the witness falls short of its lower end")


# 4. Distances ---------------------------------------------------------------------------------


class Metric:
    """Distances between named points: d(x, y)^degree = base(x, y) / unit, in whole numbers.

    Every finite distance is the length of a chain of `links()`, so a map that is L-Lipschitz on
    those is L-Lipschitz. In the metric `none`, all points are infinitely far apart.
    """

    def __init__(self, names: list[str], kind: Any, order: Fraction, bits: int) -> None:
        self.kind, self.unit, self.degree = kind, 1, 1
        self.base: Callable[[str, str], int] = ne
        self.pairs: Any = [] if kind == "none" else None
        self.names = names
        if kind in ("euclidean", "manhattan", "index"):
            self.points([str(k) for k in range(len(names))] if kind == "index" else names)
        elif isinstance(kind, list):
            self.matrix(kind)
        elif isinstance(kind, dict):
            self.graph(kind)
        length = cache(lambda n: power(Fraction(n, self.unit), ONE / self.degree, bits))
        cost = cache(lambda n: power(Fraction(n, self.unit), order / self.degree, bits))
        self.distance: Callable[[str, str], Any] = lambda x, y: length(self.base(x, y))
        self.cost: Callable[[str, str], Any] = lambda x, y: cost(self.base(x, y))
        self.least_costs = cache(lambda x, ys: whole([cost(self.base(x, y))[0] for y in ys]))

    def links(self) -> Any:
        """Neighbours on a line, the edges of a graph, and otherwise all pairs."""
        afford(len(self.names) if self.pairs is None else 0, "points to compare in pairs", 2000)
        return combinations(self.names, 2) if self.pairs is None else self.pairs

    def points(self, texts: list[str]) -> None:
        """The names, such as 1/2 or (0, 3), are the coordinates."""
        parts = [text.strip("()").split(", ") for text in texts]
        size = len(parts[0])
        sound = all(len(part) == size and all(map(FRACTION.fullmatch, part)) for part in parts)
        require(sound, "metric", "the names are not coordinates of one length")
        flat, self.unit = whole([parse(number) for part in parts for number in part])
        at = {x: tuple(flat[k * size : (k + 1) * size]) for k, x in enumerate(self.names)}
        require(len(set(at.values())) == len(at), "metric", "two points coincide")
        self.base = lambda x, y: sum(map(abs, map(sub, at[x], at[y])))
        if size == 1:
            self.pairs = list(pairwise(sorted(at, key=at.__getitem__)))
        elif self.kind == "euclidean":
            self.degree, self.unit = 2, self.unit**2
            self.base = lambda x, y: sum([gap * gap for gap in map(sub, at[x], at[y])])

    def matrix(self, rows: list[list[Fraction]]) -> None:
        """Distances given one by one, which must obey the axioms."""
        size, place = len(self.names), {x: k for k, x in enumerate(self.names)}
        require({len(rows), *map(len, rows)} == {size}, "metric", "the matrix has the wrong shape")
        afford(size, "rows in a matrix", 1000)
        flat, self.unit = whole([entry for row in rows for entry in row])
        d = [flat[k * size : (k + 1) * size] for k in range(size)]
        for (x, i), (y, j) in product(place.items(), repeat=2):
            positive = d[i][j] == 0 if i == j else d[i][j] == d[j][i] > 0
            triangle = d[i][j] <= min(map(add, d[i], d[j]))
            require(positive and triangle, "metric", f"d({x}, {y}) breaks an axiom of a metric")
        self.base = lambda x, y: d[place[x]][place[y]]

    def graph(self, edges: dict[str, Law]) -> None:
        """Shortest paths along undirected edges, by Dijkstra's method."""
        self.pairs = [(x, y) for x in edges for y in sorted(edges[x])]
        lengths, self.unit = whole([edges[x][y] for x, y in self.pairs])
        near: dict[str, list[tuple[int, str]]] = {x: [] for x in self.names}
        for (x, y), length in zip(self.pairs, lengths, strict=True):
            sound = x in near and y in near and x != y and length > 0
            require(sound, "metric", f"the edge from {x} to {y} is invalid")
            near[x].append((length, y))
            near[y].append((length, x))

        @cache
        def reached(source: str) -> dict[str, int]:
            found, queue = {}, [(0, source)]
            while queue:
                far, x = heapq.heappop(queue)
                if x not in found:
                    found[x] = far
                    for length, y in near[x]:
                        heapq.heappush(queue, (far + length, y))
            return found

        afford(len(near) * len(lengths), "steps", 10**8)
        require(len(reached(self.names[0])) == len(near), "metric", "the graph is not connected")
        self.base = lambda x, y: reached(x)[y]

    def spent(self, plan: list[Any]) -> Any:
        """At least the cost of a plan, Σ mass · d^q."""
        return sum(mass * self.cost(x, y)[1] for x, y, mass in plan)

    def cheapest(self, law: Law, f: Record, price: Fraction) -> Any:
        """At most Σ_x law(x) min_y (f(y) + price · d(x, y)^q), for a price ≥ 0."""
        total, targets, (heights, unit) = ZERO, tuple(f), whole(f.values())
        for x, mass in law.items():
            costs, cost_unit = self.least_costs(x, targets)
            up, down = (price * unit / cost_unit).as_integer_ratio()
            least = min([h * down + c * up for h, c in zip(heights, costs, strict=True)])
            total += mass * least / down
        return total / unit


def power(x: Fraction, exponent: Fraction, bits: int) -> tuple[Fraction, Fraction]:
    """Encloses x^exponent for x ≥ 0. Both ends are equal if it is rational."""
    degree, scale = exponent.denominator, x.denominator << bits
    size = x.numerator.bit_length() + (x.denominator if degree == 1 else scale).bit_length()
    afford(size * max(exponent.numerator, degree), "bits in a power", 400_000)
    if degree == 1 or x == 0:
        return x**exponent.numerator, x**exponent.numerator
    target = int(x * scale**degree)  # A whole number, whose whole root Newton's method finds.
    root = 1 << (target.bit_length() // degree + 1)
    while root**degree > target:
        root = ((degree - 1) * root + target // root ** (degree - 1)) // degree
    low, high = Fraction(root, scale), Fraction(root + (root**degree < target), scale)
    return low**exponent.numerator, high**exponent.numerator


def whole(numbers: Any) -> tuple[list[int], int]:
    """The numbers times their common denominator, and that. Whole numbers add faster."""
    unit = 1
    for denominator in {x.denominator for x in numbers}:
        unit = math.lcm(unit, denominator)
        afford(unit.bit_length(), "bits in a common denominator", 10**6)
    return [x.numerator * (unit // x.denominator) for x in numbers], unit


# 5. Reading and printing ----------------------------------------------------------------------

# The layout of format 1. "?" marks an optional key, and a tuple lists the alternatives.
NUMBER, NAME = "a fraction in quotes", "a printable name in quotes"
LAW, PAIR, PLAN, LINK = {NAME: NUMBER}, [NUMBER] * 2, [[NAME, NAME, NUMBER]], [NAME] * 4
METRIC = ({"euclidean", "manhattan", "index", "discrete", "graph"}, [[NUMBER]], {NAME: LAW})
LAYOUT = {
    "format": 1, "sense": NAME, "discount": NUMBER, "states": [NAME], "actions": [NAME],
    "terminal": [NAME], "unlisted_reward?": LAW,
    "ball": {"kind": NAME, "nature?": NAME, "support?": NAME, "order?": NUMBER, "metric?": METRIC},
    "choices": [{"state": NAME, "action": NAME, "next": LAW, "reward": (NUMBER, LAW),
                 "radius?": NUMBER, "intervals?": {NAME: PAIR}, "plan?": PLAN,
                 "multiplier?": NUMBER, "true_next?": LAW, "true_plan?": PLAN, "outside?": LAW}],
    "value": [NUMBER], "error_bound": NUMBER, "policy": {NAME: NAME}, "bits": 0,
    "theorem?": {"true_value": [NUMBER], "verdict": NAME, "bound?": PAIR,
                 "constants?": {"action_metric": {"euclidean", "none"}, "L_r": PAIR, "L_P": PAIR,
                                "witness?": {"link": LINK, "potential": LAW},
                                "couplings": [{"link": LINK, "plan": PLAN}]}},
}  # fmt: skip
BALL_KEYS = {"none": ["kind"], "intervals": ["kind", "nature"],
             "wasserstein": ["kind", "metric", "nature", "order", "support"]}  # fmt: skip
FRACTION = re.compile(r"-?[0-9]{1,100000}(/[1-9][0-9]{0,99999})?")
KINDS = {int: "a whole number", list: "a list", dict: "an object"}


def afford(size: int, what: str, limit: int) -> None:
    """Refuse a file that would take hours."""
    if size > limit:
        raise Malformed(f"it needs more than {limit:,} {what}, which is the checker's limit.")


def parse(text: str) -> Fraction:
    """A fraction of any length: `int` refuses a long string, but not a long Decimal."""
    top, _, bottom = text.partition("/")
    return Fraction(int(Decimal(top)), int(Decimal(bottom or 1)))


def load(text: str) -> Any:
    """The JSON in `text`. A repeated key could show a reader one number and the checker another."""

    def unique(pairs: list[tuple[str, Any]]) -> Record:
        if len(record := dict(pairs)) < len(pairs):
            raise Malformed(f"a key is repeated in the object that begins {pairs[0][0][:40]!r}.")
        return record

    try:
        return json.loads(text, object_pairs_hook=unique)
    except RecursionError:
        raise Malformed("it is nested too deeply.") from None
    except ValueError as error:
        raise Malformed(f"it is cut short or is not JSON ({error}).") from None


def read(data: Any, layout: Any, place: str) -> Any:
    """`data` with its numbers as Fractions, if it has exactly this layout."""
    kind = type(data)
    if kind is str and layout is NUMBER and FRACTION.fullmatch(data):
        return parse(data)
    if kind is str and layout is NAME and data.isprintable():
        return data
    if isinstance(layout, tuple):
        return read(data, next((part for part in layout if type(part) is kind), layout[0]), place)
    if kind is type(layout) is int or (kind is str and type(layout) is set and data in layout):
        return data
    if kind is type(layout) is list:
        parts = layout * len(data) if len(layout) == 1 else layout
        if len(parts) != len(data):
            raise Malformed(f"{place} must have {len(parts)} entries.")
        return [read(data[k], part, f"{place}[{k}]") for k, part in enumerate(parts)]
    if kind is type(layout) is dict and NAME in layout:
        return {read(k, NAME, place): read(data[k], layout[NAME], f"{place}.{k}") for k in data}
    if kind is type(layout) is dict:
        keys = {key.rstrip("?"): part for key, part in layout.items()}
        for key in [*keys, *data]:
            if key not in keys or (key in layout and key not in data):
                fault = "lacks the" if key in keys else "has the unknown"
                raise Malformed(f"{place} {fault} key {str(key)[:40]!r}.")
        return {key: read(data[key], keys[key], f"{place}.{key}") for key in data}
    wanted = " or ".join(sorted(layout)) if type(layout) is set else KINDS.get(type(layout), layout)
    raise Malformed(f"{place} must be {wanted}.")


def short(*ends: Fraction) -> str:
    """A short fraction as it is, and any other number or enclosure to nine digits."""
    if len(set(ends)) == 1 and max(abs(ends[0].numerator), ends[0].denominator) < 10**12:
        return str(ends[0])
    texts = (f"{(Decimal(x.numerator) / x.denominator).normalize():.9g}" for x in ends)
    return "about " + " to ".join(dict.fromkeys(texts))


def setting(file: Record) -> list[str]:
    """The problem that the certificate is about, in words."""
    ball, word = file["ball"], "reward" if file["sense"] == "max" else "cost"
    sizes = f"{len(file['states'])} state(s), {len(file['actions'])} action(s)"
    lines = [f"Model: {sizes}, discount {short(file['discount'])}, {file['sense']}imising {word}."]
    nature = "An optimistic nature" if ball.get("nature") == "optimistic" else "Nature"
    rule = f"the model gives the {word} of every destination"
    if unlisted := set(file.get("unlisted_reward", {}).values()):
        size = short(*unlisted) if len(unlisted) == 1 else "by destination (`unlisted_reward`)"
        rule = f"unlisted transitions have {word} {size}"
    if ball["kind"] == "none":
        return [*lines, "No ball: the ordinary problem."]
    if ball["kind"] == "intervals":
        note = f"; {rule}" if unlisted else ""
        return [*lines, f"{nature} keeps each probability in its interval{note}."]
    radii, metric = [row["radius"] for row in file["choices"]] or [ZERO], ball["metric"]
    size = " to ".join(map(short, sorted({min(radii), max(radii)})))
    if not isinstance(metric, str):
        metric = "given matrix" if isinstance(metric, list) else "given graph"
    alias = " (total variation)" if (metric, ball["order"]) == ("discrete", 1) else ""
    reach = f"may move mass to any state; {rule}"
    return [
        *lines,
        f"Wasserstein ball: radius {size}, order {short(ball['order'])}, {metric} metric{alias}.",
        f"{nature} {reach if ball['support'] == 'all' else 'stays on the listed transitions'}.",
    ]


def follow(data: Any) -> Record:
    """The certificate as numbers, with the `statement`, `verdict` and `bound` that follow."""
    if isinstance(data, dict) and type(data.get("format")) is int and data["format"] != 1:
        raise Malformed("its format is not 1. A later format needs a later checker.")
    file: Record = read(data, LAYOUT, "certificate")
    problem, policy, error = Problem(file), file["policy"], file["error_bound"]
    sound = policy.keys() == problem.known - set(file["terminal"])
    sound = sound and policy.items() <= problem.rows.keys()
    require(sound, "policy", "it does not name one allowed action in each state")
    check_value(problem, file["value"], error, policy)
    gap = (
        f"within {short(error)} of the stated value, an enclosure" if error else "exactly as stated"
    )
    lines = [*setting(file), f"Proved: the optimal value and the policy's value are {gap}."]
    verdict, reason, bound = judge(problem, file) if "theorem" in file else (None, "", None)
    if constants := file.get("theorem", {}).get("constants"):
        sizes = f"L_r = {short(*constants['L_r'])} and L_P = {short(*constants['L_P'])}"
        apart = "never compared" if constants["action_metric"] == "none" else "as coordinates"
        lines.append(f"Proved: the smallest constants are {sizes}, with actions {apart}.")
    lines.append(f"Theorem 3.1: {f'{verdict}; {reason}' if verdict else 'not covered'}.")
    return file | {"statement": "\n".join(lines), "verdict": verdict, "bound": bound}


def prove(data: Any) -> Record:
    """Follow the argument, and compare its conclusions with those that the file states."""
    file = follow(data)
    for key in "verdict", "bound":
        stated = file.get("theorem", {}).get(key)
        require(stated == file[key], "theorem", f"the stated {key} is not the one that follows")
    return file


def main(arguments: list[str]) -> int:
    """Check one file, and return the exit code."""
    try:
        if len(arguments) != 1:
            raise Malformed("give one file: python checker.py FILE")
        afford(Path(arguments[0]).stat().st_size, "bytes", 2**30)
        data = load(Path(arguments[0]).read_text(encoding="utf-8-sig"))
        print("Accepted.", prove(data)["statement"], sep="\n")
    except Rejected as failure:
        print(f"Rejected at {failure}")
        return 1
    except (Malformed, OSError, UnicodeError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    for state, value in zip(data["states"], data["value"], strict=True):
        print(state, value, data["policy"].get(state, "(terminal)"), sep="\t")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
