"""Check an lpmdp certificate, with nothing but Python 3.11 or later: python checker.py FILE.

Exits with 0 if the proof is accepted, 1 if it is rejected, and 2 if the file is no certificate.
Parts 1 and 2 prove the value, part 3 the verdict, and part 4 measures distances. Part 5 only reads
and prints. All arithmetic is exact. An irrational number is held as a pair (low, high) around it,
and each inequality takes the end that counts against it.
"""

import heapq
import json
import math
import re
import sys
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from functools import cache, partial
from itertools import combinations, pairwise, product
from operator import ne, sub
from pathlib import Path
from typing import Any

Record = dict[str, Any]
ZERO, ONE = Fraction(0), Fraction(1)


class Rejected(Exception):
    """A line of the argument fails."""


def require(holds: object, step: str, failure: str) -> None:
    """One line of the argument."""
    if not holds:
        raise Rejected(f"{step}: {failure}.")


# 1. The problem is well defined ---------------------------------------------------------------


class Problem:
    """The model and nature's sets. `rows` holds one record for each (state, action)."""

    def __init__(self, file: Record) -> None:
        self.states, self.actions, self.alpha = file["states"], file["actions"], file["discount"]
        self.sign = 1 if file["sense"] == "max" else -1
        self.side = 1 if file["nature"] == "pessimistic" else -1
        ball, known = file.get("ball", {}), set(self.states)
        for names in self.states, self.actions:
            require(0 < len(names) == len(set(names)), "model", "a name is repeated or missing")
        require(0 < self.alpha < 1, "model", "the discount is not between 0 and 1")
        require(ball.get("order", 1) >= 1, "model", "the order is below 1")

        ends = product(file["terminal"], self.actions)  # These earn nothing, and are never left.
        loops = [{"state": x, "action": a, "next": {x: ONE}, "reward": ZERO} for x, a in ends]
        self.rows = {(row["state"], row["action"]): row for row in file["choices"] + loops}
        require(len(self.rows) == len(file["choices"] + loops), "model", "a choice is repeated")
        fits = {x for x, _ in self.rows} == known and {a for _, a in self.rows} <= {*self.actions}
        require(fits, "model", "a state has no choice, or a choice has an unknown name")
        for (x, a), row in self.rows.items():
            row["where"] = step = f"state {x!r}, action {a!r}"
            fits = row.get("radius", 0) >= 0 and ("intervals" if ball else "radius") not in row
            require(fits, step, "its radius or intervals do not fit the ball")
            for key, law in ("centre", row["next"]), ("true", row.get("true_next", row["next"])):
                is_law = sum(law.values()) == 1 and min(law.values()) >= 0
                require(is_law, step, "a law is not a distribution")
                row[key] = {y: mass for y, mass in law.items() if mass}
            listed = row.get("intervals", row["next"]).keys()
            row["reach"] = known if ball.get("support") == "all" else listed
            is_table = isinstance(row["reward"], dict)  # If not, one reward serves all next states.
            row["table"] = file.get("unlisted_reward", {}) | row["reward"] if is_table else {}
            priced = row["table"].keys() if is_table else known
            fits = {*row["reach"], *row["next"], *row["true"]} <= priced <= known
            require(fits, step, "the rewards do not match the next states")
        tables = (row["table"].values() or [row["reward"]] for row in self.rows.values())
        self.reward_unit = denominator(r for table in tables for r in table)

        metric = ball.get("metric", "discrete")
        if metric == "graph":  # Each possible transition is an edge of length 1.
            metric = {x: {} for x in self.states}
            for (x, _), row in self.rows.items():
                for y in row["centre"].keys() - {x}:
                    metric[min(x, y)][max(x, y)] = ONE
        self.metric = Metric(self.states, metric, ball.get("order", ONE), file["bits"])


# 2. The value: |Tv − v| ≤ (1 − α)·error, and so |V − v| ≤ error --------------------------------


def check_value(problem: Problem, value: list[Fraction], error: Fraction, policy: Any) -> None:
    """No action's Q is above v, and the policy's is not below. No policy means T is T^true."""
    step, sign, side = "true value" if policy is None else "value", problem.sign, problem.side
    require(len(value) == len(problem.states) and error >= 0, step, "its size or error is invalid")
    v, attained = dict(zip(problem.states, value, strict=True)), set()
    # Multiplying values and rewards by `unit` makes them whole numbers, which add faster.
    unit = denominator(value) * problem.alpha.denominator * problem.reward_unit
    future = {y: times(problem.alpha * v[y], unit) for y in v}
    slack = (1 - problem.alpha) * error * unit

    def outcome(row: Record, y: str) -> int:  # Signed so that nature minimises its mean.
        return side * sign * (times(row["table"].get(y, row["reward"]), unit) + future[y])

    for (x, a), row in problem.rows.items():
        where, f = f"{step}, {row['where']}", partial(outcome, row)
        is_played = policy is None or policy.get(x, a) == a
        if policy is None or not (row.get("radius") or "intervals" in row):  # One law is possible.
            least = most = mean(row["true" if policy is None else "centre"], f)
        else:
            most = mean(answer(problem, row, where), f)
            least = dual(problem, row, f, unit, where) if is_played or side < 0 else None
        low, high = (least, most) if side > 0 else (-most, -least)  # Around sign · Q.
        target = sign * times(v[x], unit)
        require(high <= target + slack, where, "its Q is not shown to be no better than the value")
        if is_played and low >= target - slack:
            attained.add(x)
    for x in v:
        require(x in attained, f"{step}, state {x!r}", "no action played is shown to attain it")


def answer(problem: Problem, row: Record, step: str) -> Record:
    """One law in nature's set. The mean under it is at least her minimum."""
    plan = row.get("plan", [])
    law = moved(row["centre"], plan, row["reach"], step)
    if "intervals" in row:
        inside = all(low <= law.get(y, 0) <= high for y, (low, high) in row["intervals"].items())
    else:
        inside = problem.metric.spent(plan) <= problem.metric.raised(row["radius"])[0]
    require(inside and law.keys() <= row["reach"], step, "the plan leaves nature's set")
    return law


def dual(problem: Problem, row: Record, f: Any, unit: int, step: str) -> Any:
    """At most nature's minimum, by weak duality."""
    price = row.get("multiplier", ZERO) * unit
    if "intervals" in row:
        boxes = row["intervals"].items()
        return price + sum(min(p * (f(y) - price) for p in box) for y, box in boxes)
    require(price >= 0, step, "the multiplier is negative")
    least = problem.metric.cheapest(row["centre"], {y: f(y) for y in row["reach"]}, price)
    return least - price * problem.metric.raised(row["radius"])[1]


def moved(law: Record, plan: list[Any], allowed: Any, step: str) -> Record:
    """The law after each [from, to, mass] of a plan. All other mass stays where it is."""
    left = dict(law)
    for x, y, mass in plan:
        require(0 <= mass <= left.get(x, -1), step, "the plan takes mass that is not there")
        require(y in allowed, step, "the plan moves mass out of nature's reach")
        left[x] -= mass
    for _, y, mass in plan:
        left[y] = left.get(y, ZERO) + mass
    return {y: mass for y, mass in left.items() if mass}


def mean(law: Record, f: Any) -> Any:
    """Σ_y law(y) f(y)."""
    return sum(mass * f(y) for y, mass in law.items())


# 3. Theorem 3.1 of Neufeld and Sester ---------------------------------------------------------


def judge(problem: Problem, file: Record) -> tuple[str, str, Any]:
    """The verdict, its reason, and the bound where the hypotheses hold."""
    theorem, alpha, rows = file["theorem"], problem.alpha, problem.rows.values()
    require("ball" in file and problem.side > 0, "theorem", "it needs a ball, and pessimism")
    check_value(problem, theorem["true_value"], ZERO, None)
    inside = {pair: in_ball(problem, row) for pair, row in problem.rows.items()}
    is_full = len(rows) == len(problem.states) * len(problem.actions)
    require(("constants" in theorem) == is_full, "theorem", "constants are missing or out of place")
    if not is_full:
        return "inapplicable", "the actions depend on the state", None
    constants, order = theorem["constants"], file["ball"]["order"]
    actions = Metric(problem.actions, constants["action_metric"], order, file["bits"])
    check_reward_constant(problem, actions, *constants["L_r"])
    check_kernel_constant(problem, actions, constants)
    if outside := [problem.rows[pair]["where"] for pair in inside if inside[pair] is False]:
        return "inapplicable", f"the true law at {outside[0]} is outside the ball", None
    if alpha * constants["L_P"][0] >= 1:
        return "inapplicable", "discount * L_P is not below 1", None
    if alpha * constants["L_P"][1] >= 1 or None in inside.values():
        return "undecided", "a hypothesis is neither proved nor refuted", None

    factor, part = (1, "ii") if all(row["true"] == row["centre"] for row in rows) else (2, "i")
    factor *= max(row.get("radius", ZERO) for row in rows) * (1 + alpha) / (1 - alpha)
    bound = [factor * constants["L_r"][k] / (1 - alpha * constants["L_P"][k]) for k in (0, 1)]
    # No gap is negative, because the true kernel is one of those that nature may choose.
    gap = max(problem.sign * gap for gap in map(sub, theorem["true_value"], file["value"]))
    low, high = gap - file["error_bound"], gap + file["error_bound"]
    verdict = "holds" if high <= bound[0] else "violated" if low > bound[1] else "undecided"
    reason = f"the largest gap is {short(low, high)}, and part ({part}) allows {short(*bound)}"
    return verdict, reason, bound


def in_ball(problem: Problem, row: Record) -> bool | None:
    """Whether the true law is in nature's set, or None if the witnesses do not tell."""
    step, metric = f"true kernel, {row['where']}", problem.metric
    low, high = metric.raised(row.get("radius", ZERO))
    if "outside" in row:
        far = metric.below(row["centre"], row["true"], row["outside"], step)
        require(far > high, step, "the true law is not shown to be outside the ball")
        return False
    near = metric.above(row["centre"], row["true"], row.get("true_plan", []), step)
    return row["true"].keys() <= row["reach"] and (True if near <= low else None)


def check_reward_constant(problem: Problem, actions: "Metric", low: Any, high: Any) -> None:
    """The steepest slope of r lies from `low` to `high`."""
    states, rows, unit = problem.metric, problem.rows, problem.reward_unit

    def r(row: Record, y: str) -> int:
        return times(row["table"].get(y, row["reward"]), unit)

    sizes = {len(row["table"]) for row in rows.values()} - {0}
    if sizes <= {len(states.names)}:  # On a full product, vary one argument along one link.
        ys = states.names if sizes else states.names[:1]
        afford(len(rows) * len(ys), "rewards", 10**7)
        line = {pair: [r(row, y) for y in ys] for pair, row in rows.items()}
        column = dict(zip(ys, zip(*line.values(), strict=True), strict=True))
        sides = [(line[s], line[t], dx, da) for s, t, dx, da in links(states, actions)]
        sides += [(column[y], column[z], states.base(y, z), 0) for y, z in states.links() if sizes]
        slopes = {(max(map(abs, map(sub, u, w))), dx, da, 0) for u, w, dx, da in sides}
    else:  # Otherwise compare each two listed transitions.
        listed = [
            (*s, y, r(row, y)) for s, row in rows.items() for y in row["table"] or row["next"]
        ]
        afford(len(listed), "listed rewards", 2500)
        base = cache(states.base)
        slopes = {
            (abs(u - w), base(x, z), actions.base(a, b), base(y, t))
            for (x, a, y, u), (z, b, t, w) in combinations(listed, 2)
            if u != w and (a == b or actions.kind != "none")
        }
    least = most = ZERO
    for rise, dx, da, dy in slopes:
        run = [states.length(dx)[k] + actions.length(da)[k] + states.length(dy)[k] for k in (0, 1)]
        least, most = max(least, rise / run[1] / unit), max(most, rise / run[0] / unit)
    require(0 <= low <= least and most <= high, "L_r", "the rewards have another constant")


def check_kernel_constant(problem: Problem, actions: "Metric", constants: Record) -> None:
    """Each link has a coupling that is cheap enough, and on one link no coupling is cheaper."""
    metric, rows, (low, high) = problem.metric, problem.rows, constants["L_P"]
    pairs = links(metric, actions)
    costs = {s + t: metric.cost(dx) if dx else actions.cost(da) for s, t, dx, da in pairs}
    plans = {tuple(coupling["link"]): coupling["plan"] for coupling in constants["couplings"]}
    require(plans.keys() <= costs.keys(), "L_P", "a coupling is on no link")
    require(0 <= low <= high, "L_P", "its ends are out of order")
    for link, cost in costs.items():
        first, second = rows[link[:2]], rows[link[2:]]
        step = f"L_P, from {first['where']} to {second['where']}"
        near = metric.above(first["true"], second["true"], plans.get(link, []), step)
        require(near <= metric.raised(high)[0] * cost[0], step, "the coupling costs too much")
    if low:
        link = tuple(constants.get("witness", {}).get("link", ()))
        require(link in costs, "L_P", "no link witnesses its lower end")
        laws = rows[link[:2]]["true"], rows[link[2:]]["true"]
        far = metric.below(*laws, constants["witness"]["potential"], "L_P")
        require(far >= metric.raised(low)[1] * costs[link][1], "L_P", "the witness falls short")


def links(states: "Metric", actions: "Metric") -> Iterator[Any]:
    """Each two choices that are one link apart, and how far apart their states and actions are."""
    afford(len(states.links()) * len(actions.names), "links between states", 10**7)
    afford(len(actions.links()) * len(states.names), "links between actions", 10**7)
    for (x, y), a in product(states.links(), actions.names):
        yield (x, a), (y, a), states.base(x, y), 0
    for (a, b), x in product(actions.links(), states.names):
        yield (x, a), (x, b), 0, actions.base(a, b)


# 4. Distances ---------------------------------------------------------------------------------


class Metric:
    """Distances between named points, held as whole numbers n = base(x, y) = unit · d(x, y)^degree.

    `length(n)` encloses d, and `cost(n)` encloses d^q. Every distance is the length of a chain of
    links, so a map that is L-Lipschitz on those is L-Lipschitz. The metric `none` has no links.
    """

    def __init__(self, names: list[str], kind: Any, order: Fraction, bits: int) -> None:
        self.names, self.kind, self.unit, self.degree = names, kind, 1, 1
        self.base: Any = ne
        self.edges: list[Any] | None = [] if kind == "none" else None
        if isinstance(kind, dict):
            self.graph(kind)
        elif kind not in ("discrete", "none"):
            self.points([str(k) for k in range(len(names))] if kind == "index" else names)
        self.length = cache(lambda n: power(Fraction(n, self.unit), ONE / self.degree, bits))
        self.cost = cache(lambda n: power(Fraction(n, self.unit), order / self.degree, bits))
        self.raised = cache(lambda x: power(x, order, bits))
        self.least_costs = cache(lambda x, ys: whole([self.cost(self.base(x, y))[0] for y in ys]))

    def links(self) -> list[Any]:
        """Neighbours on a line, the edges of a graph, and otherwise all pairs."""
        afford(len(self.names) if self.edges is None else 0, "points to pair up", 2000)
        return list(combinations(self.names, 2)) if self.edges is None else self.edges

    def points(self, texts: list[str]) -> None:
        """The names, such as 1/2 or (0, 3), are the coordinates."""
        parts = [text.strip("()").split(", ") for text in texts]
        size = len(parts[0])
        are_points = all(len(part) == size and all(map(FRACTION.fullmatch, part)) for part in parts)
        require(are_points, "metric", "the names are not coordinates of one length")
        flat, self.unit = whole([parse(number) for part in parts for number in part])
        at = {x: tuple(flat[k * size : (k + 1) * size]) for k, x in enumerate(self.names)}
        require(len(set(at.values())) == len(at), "metric", "two points coincide")
        self.base = lambda x, y: sum(map(abs, map(sub, at[x], at[y])))
        if size == 1:
            self.edges = list(pairwise(sorted(at, key=at.__getitem__)))
        elif self.kind == "euclidean":
            self.degree, self.unit = 2, self.unit**2
            self.base = lambda x, y: sum([gap * gap for gap in map(sub, at[x], at[y])])

    def graph(self, edges: Record) -> None:
        """Shortest paths along undirected edges, by Dijkstra's method."""
        self.edges = [(x, y) for x in edges for y in edges[x]]
        lengths, self.unit = whole([edges[x][y] for x, y in self.edges])
        afford(len(self.names) * len(lengths), "steps", 5 * 10**8)
        near: Record = {x: [] for x in self.names}
        for (x, y), length in zip(self.edges, lengths, strict=True):
            is_edge = x in near and y in near and x != y and length > 0
            require(is_edge, "metric", f"the edge from {x!r} to {y!r} is invalid")
            near[x].append((y, length))
            near[y].append((x, length))

        @cache
        def reached(source: str) -> dict[str, int]:
            best, queue = {source: 0}, [(0, source)]
            while queue:
                far, x = heapq.heappop(queue)
                for y, length in near[x] if far == best[x] else []:
                    if y not in best or far + length < best[y]:
                        best[y] = far + length
                        heapq.heappush(queue, (best[y], y))
            return best

        require(len(reached(self.names[0])) == len(near), "metric", "the graph is not connected")
        self.base = lambda x, y: reached(x)[y]

    def spent(self, plan: list[Any]) -> Any:
        """At least the cost of a plan, Σ mass · d^q."""
        return sum(mass * self.cost(self.base(x, y))[1] for x, y, mass in plan)

    def cheapest(self, law: Record, f: Record, price: Fraction) -> Any:
        """At most Σ_x law(x) min_y (f(y) + price · d(x, y)^q), for a price ≥ 0."""
        total, (heights, unit) = ZERO, whole(f.values())
        for x, mass in law.items():
            costs, cost_unit = self.least_costs(x, tuple(f))
            up, down = (price * unit / cost_unit).as_integer_ratio()
            least = min([h * down + c * up for h, c in zip(heights, costs, strict=True)])
            total += mass * least / down
        return total / unit

    def above(self, law: Record, other: Record, plan: list[Any], step: str) -> Any:
        """At least W_q(law, other)^q: the cost of a plan that turns one into the other."""
        require(moved(law, plan, other, step) == other, step, "the plan ends in another law")
        return self.spent(plan)

    def below(self, law: Record, other: Record, potential: Record, step: str) -> Any:
        """At most W_q(law, other)^q, by weak duality."""
        require(potential.keys() == other.keys(), step, "the potential is on the wrong states")
        return self.cheapest(law, potential, ONE) - mean(other, potential.get)


def power(x: Fraction, exponent: Fraction, bits: int) -> tuple[Fraction, Fraction]:
    """Encloses x^exponent for x ≥ 0. Both ends are equal if it is rational."""
    degree, scale = exponent.denominator, x.denominator << bits
    size = x.numerator.bit_length() + (x.denominator if degree == 1 else scale).bit_length()
    afford(size * max(exponent.numerator, degree), "bits in a power", 400_000)
    if degree == 1 or x == 0:
        return x**exponent.numerator, x**exponent.numerator
    target = times(x, scale**degree)  # A whole number, whose whole root Newton's method finds.
    root = 1 << (target.bit_length() // degree + 1)
    while root**degree > target:
        root = ((degree - 1) * root + target // root ** (degree - 1)) // degree
    low, high = Fraction(root, scale), Fraction(root + (root**degree < target), scale)
    return low**exponent.numerator, high**exponent.numerator


def denominator(numbers: Any) -> int:
    """The least common denominator."""
    unit = 1
    for part in {x.denominator for x in numbers}:
        unit = math.lcm(unit, part)
        afford(unit.bit_length(), "bits in a common denominator", 10**6)
    return unit


def times(x: Fraction, unit: int) -> int:
    """The whole number x · unit, where `unit` is a multiple of the denominator of x."""
    return x.numerator * (unit // x.denominator)


def whole(numbers: Any) -> tuple[list[int], int]:
    """The numbers times their common denominator, and that."""
    unit = denominator(numbers)
    return [times(x, unit) for x in numbers], unit


# 5. Reading and printing ----------------------------------------------------------------------

# The layout of format 1. "?" marks an optional key, and a set or a tuple lists alternatives.
NUMBER, NAME = "a fraction in quotes", "a printable name in quotes"
LAW, PAIR, PLAN, LINK = {NAME: NUMBER}, [NUMBER] * 2, [[NAME, NAME, NUMBER]], [NAME] * 4
LAYOUT = {
    "format": {1}, "sense": {"max", "min"}, "discount": NUMBER, "states": [NAME],
    "actions": [NAME], "terminal": [NAME], "nature": {"pessimistic", "optimistic"},
    "ball?": {"order": NUMBER, "support": {"all", "listed"},
              "metric": ({"euclidean", "manhattan", "index", "discrete", "graph"}, {NAME: LAW})},
    "unlisted_reward?": LAW,
    "choices": [{"state": NAME, "action": NAME, "next": LAW, "reward": (NUMBER, LAW),
                 "radius?": NUMBER, "intervals?": {NAME: PAIR}, "plan?": PLAN,
                 "multiplier?": NUMBER, "true_next?": LAW, "true_plan?": PLAN, "outside?": LAW}],
    "value": [NUMBER], "error_bound": NUMBER, "policy": {NAME: NAME}, "bits": range(1, 4097),
    "theorem?": {"true_value": [NUMBER], "verdict": NAME, "bound?": PAIR,
                 "constants?": {"action_metric": {"euclidean", "none"}, "L_r": PAIR, "L_P": PAIR,
                                "witness?": {"link": LINK, "potential": LAW},
                                "couplings": [{"link": LINK, "plan": PLAN}]}},
}  # fmt: skip
FRACTION = re.compile(r"-?[0-9]{1,100000}(/[1-9][0-9]{0,99999})?")


class Malformed(Exception):
    """The file is no certificate, or is past a limit."""


def afford(size: int, what: str, limit: int) -> None:
    """Refuse a file that would take hours."""
    if size > limit:
        raise Malformed(f"it needs more than {limit:,} {what}, which is the checker's limit.")


def parse(text: str) -> Fraction:
    """A fraction of any length: `int` refuses a long string, but not a long Decimal."""
    return Fraction(*(int(Decimal(part)) for part in text.split("/")))


def load(text: str) -> Any:
    """The JSON in `text`. A repeated key could show a reader one number and the checker another."""

    def unique(pairs: list[tuple[str, Any]]) -> Record:
        if len(record := dict(pairs)) < len(pairs):
            raise Malformed(f"a key is repeated in the object that begins {pairs[0][0][:40]!r}.")
        return record

    try:
        return json.loads(text, object_pairs_hook=unique)
    except (ValueError, RecursionError) as error:
        raise Malformed(f"it is cut short, nested too deeply or not JSON ({error}).") from None


def read(data: Any, layout: Any, place: str) -> Any:
    """`data` with its numbers as Fractions, if it has exactly this layout."""
    match layout, data:
        case tuple(), _:
            return read(data, layout[isinstance(data, dict)], place)
        case str(), str() if FRACTION.fullmatch(data) if layout is NUMBER else data.isprintable():
            return parse(data) if layout is NUMBER else data
        case set() | range(), str() | int() if data in layout and data is not True:
            return data
        case list(), list() if len(layout) in (1, len(data)):
            return [read(x, layout[k % len(layout)], f"{place}[{k}]") for k, x in enumerate(data)]
        case dict(), dict() if NAME in layout:
            return {read(k, NAME, place): read(data[k], layout[NAME], f"{place}.{k}") for k in data}
        case dict(), dict():
            keys = {key.rstrip("?"): part for key, part in layout.items()}
            found = {k: read(data[k], keys[k], f"{place}.{k}") for k in keys if k in data}
            for key in [*keys, *data]:
                if key not in found and (key in layout or key in data):
                    fault = "has the unknown" if key in data else "lacks the"
                    raise Malformed(f"{place} {fault} key {key!r:.40}.")
            return found
        case range(), _:
            layout = f"a whole number from {layout[0]} to {layout[-1]}"
        case set(), _:
            layout = " or ".join(sorted(map(str, layout)))
        case dict() | list(), _:
            layout = "an object" if isinstance(layout, dict) else "a list of the right length"
    raise Malformed(f"{place} must be {layout}.")


def short(*ends: Fraction) -> str:
    """A short fraction as it is, and any other number or enclosure to nine digits."""
    if len(set(ends)) == 1 and max(abs(ends[0].numerator), ends[0].denominator) < 10**12:
        return str(ends[0])
    texts = (f"{(Decimal(x.numerator) / x.denominator).normalize():.9g}" for x in ends)
    return "about " + " to ".join(dict.fromkeys(texts))


def statement(file: Record) -> Iterator[str]:
    """What has been proved, in words."""
    word, rows = "reward" if file["sense"] == "max" else "cost", file["choices"]
    sizes = f"{len(file['states'])} state(s), {len(file['actions'])} action(s)"
    yield f"Model: {sizes}, discount {short(file['discount'])}, {file['sense']}imising {word}."
    nature = "Nature" if file["nature"] == "pessimistic" else "An optimistic nature"
    if ball := file.get("ball"):
        radii = [row.get("radius", ZERO) for row in rows] or [ZERO]
        size = " to ".join(map(short, sorted({min(radii), max(radii)})))
        metric = ball["metric"] if isinstance(ball["metric"], str) else "given"
        yield f"Wasserstein ball: radius {size}, order {short(ball['order'])}, {metric} metric."
        anywhere = f"{nature} may move mass to any state; each has its {word} in the file."
        yield anywhere if ball["support"] == "all" else f"{nature} stays on the listed transitions."
    else:
        boxed = f"{nature} keeps each probability in its interval."
        yield boxed if any("intervals" in row for row in rows) else "No ball: the ordinary problem."
    if unlisted := set(file.get("unlisted_reward", {}).values()):
        size = short(*unlisted) if len(unlisted) == 1 else "set by destination"
        yield f"Where a choice gives no {word} for a transition, it is {size}."
    error = file["error_bound"]
    gap = f"within {short(error)} of those stated, an enclosure" if error else "exactly as stated"
    yield f"Proved: the optimal value and the policy's value are {gap}."
    if constants := file.get("theorem", {}).get("constants"):
        sizes = f"L_r = {short(*constants['L_r'])} and L_P = {short(*constants['L_P'])}"
        apart = "never compared" if constants["action_metric"] == "none" else "as coordinates"
        yield f"Proved: the smallest constants are {sizes}, with actions {apart}."
    yield f"Theorem 3.1: {'; '.join(filter(None, (file['verdict'], file['reason'])))}."


def prove(data: Any, is_draft: bool = False) -> Record:
    """Follow the whole argument. Only a draft need not state the verdict and bound that follow."""
    file: Record = read(data, LAYOUT, "certificate")
    count = len(file["choices"]) + len(file["terminal"]) * len(file["actions"])
    is_wide = file.get("ball", {}).get("support") == "all" or "unlisted_reward" in file
    afford(count * (len(file["states"]) if is_wide else 5), "transitions", 5 * 10**7)
    problem, policy = Problem(file), file["policy"]
    afford(sum(len(x["next"]) * len(x["reach"]) for x in problem.rows.values()), "steps", 2 * 10**9)
    live = {(row["state"], row["action"]) for row in file["choices"]}
    is_policy = policy.keys() == {x for x, _ in live} and policy.items() <= live
    require(is_policy, "policy", "it does not name one allowed action in each state")
    check_value(problem, file["value"], file["error_bound"], policy)
    unjudged = None, "not covered", None
    verdict, reason, bound = judge(problem, file) if "theorem" in file else unjudged
    for key, found in [] if is_draft else [("verdict", verdict), ("bound", bound)]:
        stated = file.get("theorem", {}).get(key)
        require(stated == found, "theorem", f"the stated {key} is not the one that follows")
    return file | {"verdict": verdict, "reason": reason, "bound": bound}


def main(arguments: list[str]) -> int:
    """Check one file, and return the exit code. Names are quoted, so that none can forge a line."""
    try:
        if len(arguments) != 1:
            raise Malformed("give one file: python checker.py FILE")
        afford(Path(arguments[0]).stat().st_size, "bytes", 2**30)
        data = load(Path(arguments[0]).read_text(encoding="utf-8-sig"))
        code, lines = 0, ["Accepted.", *statement(prove(data))]
        for x, value in zip(data["states"], data["value"], strict=True):
            lines.append(f"V({x!r}) = {value}, action {data['policy'].get(x)!r}")
    except Rejected as failure:
        code, lines = 1, [f"Rejected at {failure}"]
    except (Malformed, OSError, UnicodeError) as error:
        code, lines = 2, [f"Error: {error}"]
    text = "\n".join(lines).encode("ascii", "backslashreplace").decode()
    print(text, file=sys.stderr if code == 2 else sys.stdout)
    return code


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
