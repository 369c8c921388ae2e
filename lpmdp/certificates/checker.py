"""Check an lpmdp certificate, with nothing but Python 3.11 or later: python checker.py FILE.

Exits with 0 if the proof is accepted, 1 if it is rejected, and 2 if the file is no certificate.
Parts 1 and 2 prove the value, part 3 the verdict, and part 4 measures distances. Part 5 only reads
and prints. All arithmetic is exact. An irrational number is held by two ends around it, and
each inequality takes the end that counts against it.

Each further kind of statement has a file of its own, which adds to `LAYOUT` and to `CRITERIA` or
`CLAIMS`. `lpmdp check --source` appends those to this one.
"""

import heapq
import json
import math
import re
import sys
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Iterator
from decimal import Decimal
from fractions import Fraction
from functools import cache, lru_cache
from itertools import accumulate, combinations, combinations_with_replacement, pairwise, product
from operator import ne, sub
from pathlib import Path
from typing import Any, NamedTuple

Record = dict[str, Any]
ZERO, ONE = Fraction(0), Fraction(1)
THEOREM = "Theorem 3.1"
#: By their key in the certificate: checks of a value that is no discounted sum, and of claims.
CRITERIA: dict[str, Callable[["Problem", Record], "Solved"]] = {}
CLAIMS: dict[str, Callable[["Problem", Record], Record]] = {}


class Ends(NamedTuple):
    """A number lies from `low` to `high`."""

    low: Fraction
    high: Fraction


class Rejected(Exception):
    """A line of the argument fails."""


def require(holds: object, step: str, failure: str) -> None:
    """One line of the argument."""
    if not holds:
        raise Rejected(f"{step}: {failure}.")


# 1. The problem is well defined ---------------------------------------------------------------


class Choice:
    """One (state, action): its laws, its rewards, and the outcomes that nature can reach.

    An outcome is a next state, unless the file lists the `outcomes` of a noise.
    """

    def __init__(self, record: Any, file: Record, states: set[str], outcomes: set[str]) -> None:
        self.record, self.name = record, f"state {record['state']!r}, action {record['action']!r}"
        self.radius, self.intervals = record.get("radius", ZERO), record.get("intervals")
        misplaced = "intervals" if "ball" in file else "radius"
        fits = self.radius >= 0 and misplaced not in record
        require(fits, self.name, "its radius or intervals do not fit the ball")
        self.centre = self.law(record["next"])
        self.true = self.law(record.get("true_next", record["next"]))
        is_free = file.get("ball", {}).get("support") == "all"
        self.reach = outcomes if is_free else record.get("intervals", record["next"]).keys()
        has_table = isinstance(record["reward"], dict)  # If not, one reward serves all next states.
        self.table = file.get("unlisted_reward", {}) | record["reward"] if has_table else {}
        rewarded = self.table.keys() if has_table else outcomes
        possible = {*self.reach, *record["next"], *self.true}
        fits = possible <= rewarded <= outcomes
        require(fits, self.name, "the rewards do not match the next states")
        self.leads_to = record.get("leads_to", {})
        is_led = possible <= self.leads_to.keys() and {*self.leads_to.values()} <= states
        fits = is_led if "outcomes" in file else "leads_to" not in record
        require(fits, self.name, "`leads_to` does not match the outcomes and the states")

    def law(self, masses: Record) -> Record:
        """A distribution, without its zeros."""
        is_law = sum(masses.values()) == 1 and min(masses.values()) >= 0
        require(is_law, self.name, "a law is not a distribution")
        return {y: mass for y, mass in masses.items() if mass}

    def is_within(self, law: Record) -> bool:
        """Whether a law keeps to nature's reach, and to the intervals if there are any."""
        boxes = (self.intervals or {}).items()
        return law.keys() <= self.reach and all(a <= law.get(y, 0) <= b for y, (a, b) in boxes)

    def reward(self, y: str) -> Any:
        """r(x, a, y)."""
        return self.table[y] if self.table else self.record["reward"]


class Problem:
    """The model and nature's sets. `choices` is keyed by (state, action)."""

    def __init__(self, file: Record) -> None:
        self.states, self.actions, self.alpha = file["states"], file["actions"], file["discount"]
        self.sign = 1 if file["sense"] == "max" else -1
        self.is_pessimistic = file["nature"] == "pessimistic"
        ball, states = file.get("ball", {}), set(self.states)
        self.outcomes: list[str] = file["outcomes" if "outcomes" in file else "states"]
        count = len(file["choices"]) + len(file["terminal"]) * len(self.actions)
        is_wide = ball.get("support") == "all" or "unlisted_reward" in file
        afford(count * (len(self.outcomes) if is_wide else 5), "transitions", MOST_TRANSITIONS)
        for names in self.states, self.actions, self.outcomes:
            require(0 < len(names) == len(set(names)), "model", "a name is repeated or missing")
        require(0 < self.alpha <= 1, "model", "the discount is not between 0 and 1")
        require(ball.get("order", 1) >= 1, "model", "the order is below 1")

        if "unlisted_reward" in file:  # It is printed, so it must be the rule throughout.
            is_used = all(isinstance(row["reward"], dict) for row in file["choices"])
            fits = is_used and file["unlisted_reward"].keys() == {*self.outcomes}
            require(fits, "model", "`unlisted_reward` does not apply to every choice and state")

        ends = file["terminal"]
        self.payoffs = [*ends.items()] if isinstance(ends, dict) else [(x, ZERO) for x in ends]
        self.live = {(row["state"], row["action"]) for row in file["choices"]}
        records = file["choices"] + [  # To earn (1 − α)·g for ever is to have the value g.
            {"state": x, "action": a, "next": {x: ONE}, "reward": (1 - self.alpha) * g}
            for (x, g), a in product(self.payoffs, self.actions)
        ]
        for end in records[len(file["choices"]) :] if "outcomes" in file else []:
            end["next"] = {self.outcomes[0]: ONE}
            end["leads_to"] = dict.fromkeys(self.outcomes, end["state"])
        sets = states, set(self.outcomes)
        self.choices = {(r["state"], r["action"]): Choice(r, file, *sets) for r in records}
        require(len(self.choices) == len(records), "model", "a choice is repeated")
        owners = {x for x, _ in self.choices}
        require(owners == states, "model", "a state has no choice, or is unknown")
        require({a for _, a in self.choices} <= {*self.actions}, "model", "an action is unknown")
        tables = (c.table.values() or [c.record["reward"]] for c in self.choices.values())
        self.reward_unit = denominator(r for table in tables for r in table)
        self.has_all_rewards = all(len(c.table) in (0, len(states)) for c in self.choices.values())

        metric = ball.get("metric", "discrete")
        if metric == "graph":  # Each possible transition is an edge of length 1.
            require("outcomes" not in file, "metric", "a noise has no transition graph")
            metric = {x: {} for x in self.states}
            for (x, _), choice in self.choices.items():
                for y in choice.centre.keys() - {x}:
                    metric[min(x, y)][max(x, y)] = ONE
        self.metric = Metric(self.outcomes, metric, ball.get("order", ONE), file["bits"])
        self.steps = sum(len(c.centre) * len(c.reach) for c in self.choices.values())
        afford(self.steps, "steps", MOST_STEPS)


# 2. The value: |Tv − v| ≤ (1 − α)·error, and so |V − v| ≤ error --------------------------------


class Solved(NamedTuple):
    """What the check of a value proved: in words, and as each stage's result of `check_backup`."""

    lines: list[str]
    backups: list[dict[Any, Any]]


def check_value(problem: Problem, file: Record) -> Solved:
    """The stated value and policy, under the criterion that the file has."""
    require(len(CRITERIA.keys() & file) <= 1, "value", "it has two criteria")
    check = next((CRITERIA[key] for key in CRITERIA if key in file), check_discounted)
    return check(problem, file)


def check_discounted(problem: Problem, file: Record) -> Solved:
    """T contracts by α, and so does the policy's own operator."""
    require(problem.alpha < 1, "model", "the discount is not between 0 and 1")
    v, slack = file["value"], (1 - problem.alpha) * file["error_bound"]
    q = check_backup(problem, v, v, slack, file["policy"], file["choices"], "value")
    return Solved([f"Proved: the optimal value and the policy's value are {accuracy(file)}."], [q])


def check_backup(
    problem: Problem, v: Any, image: Any, slack: Fraction, policy: Any, replies: Any, step: str
) -> dict[Any, Any]:
    """Against v, no action's Q is above `image`, and the policy's is not below, up to `slack`.

    `replies` has nature's plan and multiplier for each choice. No policy means that T is T^true.
    Returns (low, high, unit) for each choice: two ends around unit · Q, negated for costs.
    """
    sign, side = problem.sign, 1 if problem.is_pessimistic else -1
    if policy is not None:
        fits = policy.keys() == {x for x, _ in problem.live} and policy.items() <= problem.live
        require(fits, "policy", "it does not name one allowed action in each state")
    fits = len(v) == len(image) == len(problem.states) and slack >= 0
    require(fits, step, "its size or error is invalid")
    # Values and rewards are counted in a unit that makes them whole numbers, which add faster.
    unit = denominator([*v, *image]) * problem.alpha.denominator * problem.reward_unit
    future = {y: times(problem.alpha * v[k], unit) for k, y in enumerate(problem.states)}
    target = {x: sign * times(image[k], unit) for k, x in enumerate(problem.states)}
    replies, room = dict(zip(problem.choices, replies, strict=False)), slack * unit
    attained, q = set(), {}

    def f(choice: Choice, ys: Any) -> Record:  # Signed so that nature minimises its mean.
        worth = (times(choice.reward(y), unit) + future[choice.leads_to.get(y, y)] for y in ys)
        return {y: side * sign * size for y, size in zip(ys, worth, strict=True)}

    for (x, a), choice in problem.choices.items():
        where, is_played = f"{step}, {choice.name}", policy is None or policy.get(x, a) == a
        reply, metric = replies.get((x, a), {}), problem.metric
        if policy is None or (choice.radius == 0 and choice.intervals is None):
            law = choice.true if policy is None else choice.centre  # Nature has no say.
            least = most = mean(law, f(choice, law))
        elif metric.order == math.inf:  # Each source goes to the lowest point within the radius.
            heights = f(choice, choice.reach)
            lowest = {y: metric.lowest_within(y, choice.radius, heights) for y in choice.centre}
            least = most = mean(choice.centre, lowest)
        else:
            law = answer(metric, choice, reply.get("plan", []), where)
            least, most = -math.inf, mean(law, f(choice, law))
            if is_played or side < 0 or reply.get("multiplier", -1) >= 0:
                price = reply.get("multiplier", ZERO) * unit
                least = dual(metric, choice, f(choice, choice.reach), price, where)
        low, high = (least, most) if side > 0 else (-most, -least)  # Around sign · Q.
        fits = high <= target[x] + room
        require(fits, where, "its Q is not shown to be no better than the value")
        if is_played and low >= target[x] - room:
            attained.add(x)
        q[x, a] = low, high, unit
    for x in target:
        require(x in attained, f"{step}, state {x!r}", "no action played is shown to attain it")
    return q


def answer(metric: "Metric", choice: Choice, plan: list[Any], step: str) -> Record:
    """One law in nature's set. The mean under it is at least her minimum."""
    law = moved(choice.centre, plan, choice.reach, step)
    inside = choice.is_within(law)
    if choice.intervals is None:
        inside = inside and metric.spent(plan) <= metric.raised(choice.radius).low
    require(inside, step, "the plan leaves nature's set, or is too near its edge to tell")
    return law


def dual(metric: "Metric", choice: Choice, f: Record, price: Fraction, step: str) -> Any:
    """At most nature's minimum, by weak duality."""
    if choice.intervals is not None:
        boxes = choice.intervals.items()
        return price + sum(min(p * (f[y] - price) for p in box) for y, box in boxes)
    require(price >= 0, step, "the multiplier is negative")
    return metric.cheapest(choice.centre, f, price) - price * metric.raised(choice.radius).high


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


def mean(law: Record, f: Record) -> Any:
    """Σ_y law(y) f(y)."""
    return sum(mass * f[y] for y, mass in law.items())


# 3. Theorem 3.1 of Neufeld and Sester ---------------------------------------------------------


def judge(problem: Problem, file: Record) -> tuple[str, str, Any]:
    """The verdict, its reason, and the bound where the hypotheses hold."""
    theorem, alpha, choices = file["theorem"], problem.alpha, problem.choices.values()
    require("ball" in file and problem.is_pessimistic, "theorem", "it needs a ball, and pessimism")
    is_covered = problem.metric.order < math.inf and not file.keys() & {"outcomes", *CRITERIA}
    require(is_covered, "theorem", "it needs a discounted value, a finite order and no noise")
    truth = theorem["true_value"]
    check_backup(problem, truth, truth, ZERO, None, [], "true value")
    inside = {choice: in_ball(problem.metric, choice) for choice in choices}
    is_full = len(choices) == len(problem.states) * len(problem.actions)
    require(("constants" in theorem) == is_full, "theorem", "constants are missing or out of place")
    if not is_full:
        return "inapplicable", "the actions depend on the state", None
    constants, order = theorem["constants"], file["ball"]["order"]
    actions = Metric(problem.actions, constants["action_metric"], order, file["bits"])
    of_rewards, of_kernel = Ends(*constants["L_r"]), Ends(*constants["L_P"])
    found = reward_constant(problem, actions)
    fits = 0 <= of_rewards.low <= found.low and found.high <= of_rewards.high
    require(fits, "L_r", "the rewards have another constant, or one too near an end to tell")
    check_kernel_constant(problem, actions, of_kernel, constants)
    if outside := [choice.name for choice in choices if inside[choice] is False]:
        return "inapplicable", f"the true law at {outside[0]} is outside the ball", None
    if alpha * of_kernel.low >= 1:
        return "inapplicable", "discount * L_P is not below 1", None
    if alpha * of_kernel.high >= 1 or None in inside.values():
        return "undecided", "a hypothesis is neither proved nor refuted", None

    factor, part = (1, "ii") if all(c.true == c.centre for c in choices) else (2, "i")
    factor *= max(choice.radius for choice in choices) * (1 + alpha) / (1 - alpha)
    least = factor * of_rewards.low / (1 - alpha * of_kernel.low)
    most = factor * of_rewards.high / (1 - alpha * of_kernel.high)
    # No gap is negative, because the true kernel is one of those that nature may choose.
    gap = max(problem.sign * gap for gap in map(sub, truth, file["value"]))
    low, high = gap - file["error_bound"], gap + file["error_bound"]
    verdict = "holds" if high <= least else "violated" if low > most else "undecided"
    reason = f"the largest gap is {short(low, high)}, and part ({part}) allows {short(least, most)}"
    return verdict, reason, [least, most]


def claim(problem: Problem, file: Record) -> str:
    """What the verdict is about: the paper's theorem, or a variant with each departure named."""
    if "theorem" not in file:
        return THEOREM
    ball, apart = file["ball"], file["theorem"].get("constants", {}).get("action_metric")
    departures = {
        "state-only constants": apart == "none" and len(problem.actions) > 1,
        "another metric": ball["metric"] != "euclidean",
        "a fractional order": ball["order"].denominator > 1,
        "listed transitions": ball["support"] == "listed",
        "largest radius": len({row.get("radius", ZERO) for row in file["choices"]}) > 1,
        "terminal states": file["terminal"],
    }
    named = ", ".join(name for name, applies in departures.items() if applies)
    return f"Variant of {THEOREM} ({named})" if named else THEOREM


def in_ball(metric: "Metric", choice: Choice) -> bool | None:
    """Whether the true law is in nature's set, or None if the witnesses do not tell."""
    step, record = f"true kernel, {choice.name}", choice.record
    budget = metric.raised(choice.radius)
    if "outside" in record:
        far = metric.below(choice.centre, choice.true, record["outside"], step)
        require(far > budget.high, step, "the true law is not shown to be outside the ball")
        return False
    near = metric.above(choice.centre, choice.true, record.get("true_plan", []), step)
    if not choice.true.keys() <= choice.reach:
        return False
    return True if near <= budget.low else None


def reward_constant(problem: Problem, actions: "Metric") -> Ends:
    """Encloses the steepest slope of r: a rise, over the run in state, action and next state."""
    states, choices, unit = problem.metric, problem.choices, problem.reward_unit
    base, found = cache(states.base), [ZERO, ZERO]

    def r(choice: Choice, y: str) -> int:
        return times(choice.reward(y), unit)

    @cache
    def run(dx: int, da: int, dy: int) -> Ends:
        x, a, y = states.length(dx), actions.length(da), states.length(dy)
        return Ends(unit * (x.low + a.low + y.low), unit * (x.high + a.high + y.high))

    @cache
    def harmless(*apart: int) -> int:  # No such rise, over this run or more, beats what is found.
        return math.floor(found[0] * run(*apart).low)

    @cache
    def note(rise: int, *apart: int) -> None:
        low, high = rise / run(*apart).high, rise / run(*apart).low
        if low > found[0]:
            harmless.cache_clear()
        found[:] = max(found[0], low), max(found[1], high)

    is_full = len(choices) == len(states.names) * len(actions.names)
    if problem.has_all_rewards and is_full:  # On a full product, vary one argument along one link.
        varies = any(choice.table for choice in choices.values())
        axes = states.names, actions.names, states.names if varies else states.names[:1]
        afford(len(choices) * len(axes[2]), "rewards", MOST_LINKS)
        for k, metric in enumerate([states, actions, states][: 2 + varies]):
            slices: Record = {point: [] for point in axes[k]}
            for x, a, y in product(*axes):
                slices[(x, a, y)[k]].append(r(choices[x, a], y))
            ends = {point: (min(rs), max(rs)) for point, rs in slices.items()}
            for s, t in metric.links():
                apart = [0] * k + [metric.base(s, t)] + [0] * (2 - k)
                if max(ends[s][1] - ends[t][0], ends[t][1] - ends[s][0]) > harmless(*apart):
                    note(max(map(abs, map(sub, slices[s], slices[t]))), *apart)
        return Ends(*found)

    # Otherwise compare each two listed transitions, in groups that share action and next state.
    everywhere, groups = states.names if problem.has_all_rewards else [], dict[Any, Any]()
    known = {s: everywhere or c.table or c.record["next"] for s, c in choices.items()}
    afford(sum(map(len, known.values())), "listed rewards", MOST_LISTED)
    for (x, a), ys in known.items():
        for y in ys:
            groups.setdefault((a, y), []).append((r(choices[x, a], y), x))
    ranged = [(a, y, min(rs)[0], max(rs)[0], rs) for (a, y), rs in groups.items()]
    between = cache(actions.base)
    for one, two in combinations_with_replacement(ranged, 2):
        (a, y, low, high, ones), (b, t, least, most, others) = one, two
        if (a == b or actions.kind != "none") and (rise := max(high - least, most - low)):
            da, dy = between(a, b), base(y, t)
            for (u, x), (w, z) in product(ones, others) if rise > harmless(0, da, dy) else []:
                if abs(u - w) > harmless(base(x, z), da, dy):
                    note(abs(u - w), base(x, z), da, dy)
    return Ends(*found)


def check_kernel_constant(problem: Problem, actions: "Metric", stated: Ends, proof: Record) -> None:
    """Each link has a coupling that is cheap enough, and on one link no coupling is cheaper."""
    metric, choices = problem.metric, problem.choices
    require(0 <= stated.low <= stated.high, "L_P", "its ends are out of order")
    lowest, highest = metric.raised(stated.low).high, metric.raised(stated.high).low
    allowed = cache(lambda dx, da: highest * link_cost(metric, actions, dx, da).low)
    plans = {tuple(coupling["link"]): coupling["plan"] for coupling in proof["couplings"]}
    strays = plans.keys() - {s + t for s, t, _, _ in links(metric, actions)} if plans else ()
    require(not strays, "L_P", "a coupling is on no link")
    patterns = Patterns(problem, proof["patterns"]) if "patterns" in proof else None
    witness, is_witnessed = tuple(proof.get("witness", {}).get("link", ())), not stated.low
    for s, t, dx, da in links(metric, actions):
        if not (patterns and patterns.couple(s, t, allowed(dx, da))):
            step = f"L_P, from {choices[s].name} to {choices[t].name}"
            near = metric.above(choices[s].true, choices[t].true, plans.get(s + t, []), step)
            require(near <= allowed(dx, da), step, "the coupling costs too much")
        if s + t == witness and not is_witnessed:
            potential, is_witnessed = proof["witness"]["potential"], True
            far = metric.below(choices[s].true, choices[t].true, potential, "L_P")
            needed = lowest * link_cost(metric, actions, dx, da).high
            require(far >= needed, "L_P", "the witness falls short")
    require(is_witnessed, "L_P", "no link witnesses its lower end")


class Patterns:
    """Couplings by position: [i, j, mass] goes from the i-th state of a law to the j-th of another.

    One serves any two laws that have its marginals as their masses, wherever their states lie.
    Masses and costs are held as whole numbers, and costs are rounded up.
    """

    def __init__(self, problem: Problem, patterns: list[Any]) -> None:
        metric, names = problem.metric, problem.states
        afford(len(names), "points to pair up", MOST_PAIRED)
        bases = [[metric.base(x, y) for y in names] for x in names]
        costs = {n: metric.cost(n).high for n in set().union(*bases)}
        self.unit, place = denominator(costs.values()), {x: k for k, x in enumerate(names)}
        wholes = {n: times(cost, self.unit) for n, cost in costs.items()}
        table = {x: [wholes[n] for n in row] for x, row in zip(names, bases, strict=True)}
        self.laws = {}  # The masses, each state's row of costs, and its place in such a row.
        for s, choice in problem.choices.items():
            ys = sorted(choice.true, key=place.__getitem__)  # The keys of JSON have no order.
            masses = tuple(whole([choice.true[y] for y in ys])[0])
            self.laws[s] = masses, [table[y] for y in ys], [place[y] for y in ys]
        self.by_marginals, self.steps = dict[Any, Any](), 0
        for pattern in patterns:
            self.add(pattern)

    def add(self, pattern: list[Any]) -> None:
        """File a pattern under its own marginals."""
        masses, total = whole([mass for _, _, mass in pattern])
        require(sum(masses) == total and min(masses) > 0, "L_P", "a pattern is not a distribution")
        marginals: list[Any] = [defaultdict(Fraction), defaultdict(Fraction)]
        for i, j, mass in pattern:
            marginals[0][i] += mass
            marginals[1][j] += mass
        require(all(max(m) < len(m) for m in marginals), "L_P", "a pattern skips a position")
        key = tuple(tuple(whole([m[k] for k in sorted(m)])[0]) for m in marginals)
        moves = [(i, j, mass) for (i, j, _), mass in zip(pattern, masses, strict=True)]
        self.by_marginals.setdefault(key, []).append((moves, total))

    def couple(self, s: Any, t: Any, allowed: Fraction) -> bool:
        """Whether matching two laws in order, or by a pattern, costs at most `allowed`."""
        (p, costs, _), (q, _, places) = self.laws[s], self.laws[t]
        top, bottom = allowed.as_integer_ratio()
        for moves, total in in_order(p, q), *self.by_marginals.get((p, q), ()):
            cost = sum([mass * costs[i][places[j]] for i, j, mass in moves])
            if cost * bottom <= top * self.unit * total:
                return True
            self.steps += len(moves)
            afford(self.steps, "steps", MOST_STEPS)
        return False


@lru_cache(10_000)
def in_order(p: tuple[int, ...], q: tuple[int, ...]) -> Any:
    """Lay the masses of each law along one segment. Each piece between two cuts is a move."""
    first, second = [n * sum(q) for n in accumulate(p)], [n * sum(p) for n in accumulate(q)]
    cuts = sorted({0, *first, *second})
    return [(bisect(first, a), bisect(second, a), b - a) for a, b in pairwise(cuts)], cuts[-1]


def link_cost(states: "Metric", actions: "Metric", dx: int, da: int) -> Any:
    """Encloses the length of a link to the power q."""
    return states.cost(dx) if dx else actions.cost(da)


def links(states: "Metric", actions: "Metric") -> Iterator[Any]:
    """Each two choices that are one link apart, and how far apart their states and actions are."""
    afford(len(states.links()) * len(actions.names), "links between states", MOST_LINKS)
    afford(len(actions.links()) * len(states.names), "links between actions", MOST_LINKS)
    for x, y in states.links():
        apart = states.base(x, y)
        yield from (((x, a), (y, a), apart, 0) for a in actions.names)
    for (a, b), x in product(actions.links(), states.names):
        yield (x, a), (x, b), 0, actions.base(a, b)


# 4. Distances ---------------------------------------------------------------------------------


class Metric:
    """Distances between named points, held as whole numbers n = base(x, y) = unit · d(x, y)^degree.

    `length(n)` encloses d, and `cost(n)` encloses d^q. Every distance is the length of a chain of
    links, so a map that is L-Lipschitz on those is L-Lipschitz. The metric `none` has no links.
    """

    def __init__(self, names: list[str], kind: Any, order: Fraction, bits: int) -> None:
        self.names, self.kind, self.order, self.unit, self.degree = names, kind, order, 1, 1
        self.base: Any = ne
        self.edges: list[Any] | None = [] if kind == "none" else None
        if isinstance(kind, dict):
            self.graph(kind)
        elif kind not in ("discrete", "none"):
            self.points([str(k) for k in range(len(names))] if kind == "index" else names)
        self.length = cache(lambda n: power(Fraction(n, self.unit), ONE / self.degree, bits))
        self.cost = cache(lambda n: power(Fraction(n, self.unit), order / self.degree, bits))
        self.raised = cache(lambda x: power(x, order, bits))
        self.least_costs = cache(lambda x, ys: whole([self.cost(self.base(x, y)).low for y in ys]))

    def links(self) -> list[Any]:
        """Neighbours on a line, the edges of a graph, and otherwise all pairs."""
        afford(len(self.names) if self.edges is None else 0, "points to pair up", MOST_PAIRED)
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
        afford(len(self.names), "states on a graph", MOST_ON_GRAPH)
        afford(len(self.names) * len(lengths), "steps", MOST_STEPS // 4)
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
        return sum(mass * self.cost(self.base(x, y)).high for x, y, mass in plan)

    def cheapest(self, law: Record, f: Record, price: Fraction) -> Any:
        """At most Σ_x law(x) min_y (f(y) + price · d(x, y)^q), for a price ≥ 0."""
        total, (heights, unit) = ZERO, whole(f.values())
        for x, mass in law.items():
            costs, cost_unit = self.least_costs(x, tuple(f))
            up, down = (price * unit / cost_unit).as_integer_ratio()
            least = min([h * down + c * up for h, c in zip(heights, costs, strict=True)])
            total += mass * least / down
        return total / unit

    def lowest_within(self, x: str, radius: Fraction, f: Record) -> Any:
        """The least f(y) with d(x, y) ≤ radius."""
        farthest = self.unit * radius**self.degree
        return min(height for y, height in f.items() if self.base(x, y) <= farthest)

    def above(self, law: Record, other: Record, plan: list[Any], step: str) -> Any:
        """At least W_q(law, other)^q: the cost of a plan that turns one into the other."""
        require(moved(law, plan, other, step) == other, step, "the plan ends in another law")
        return self.spent(plan)

    def below(self, law: Record, other: Record, potential: Record, step: str) -> Any:
        """At most W_q(law, other)^q, by weak duality."""
        afford(len(law) * len(other), "steps", MOST_TRANSITIONS)
        require(potential.keys() == other.keys(), step, "the potential is on the wrong states")
        return self.cheapest(law, potential, ONE) - mean(other, potential)


def power(x: Fraction, exponent: Fraction, bits: int) -> Ends:
    """Encloses x^exponent for x ≥ 0. Both ends are equal if it is rational."""
    degree, scale = exponent.denominator, x.denominator << bits
    size = x.numerator.bit_length() + (x.denominator if degree == 1 else scale).bit_length()
    afford(size * max(exponent.numerator, degree), "bits in a power", MOST_POWER_BITS)
    afford(degree, "as the degree of a root", MOST_DEGREE)
    if degree == 1 or x == 0:
        return Ends(x**exponent.numerator, x**exponent.numerator)
    target = times(x, scale**degree)  # A whole number, whose whole root Newton's method finds.
    root = 1 << (target.bit_length() // degree + 1)
    while root**degree > target:
        root = ((degree - 1) * root + target // root ** (degree - 1)) // degree
    low, high = Fraction(root, scale), Fraction(root + (root**degree < target), scale)
    return Ends(low**exponent.numerator, high**exponent.numerator)


def denominator(numbers: Any) -> int:
    """The least common denominator."""
    unit = 1
    for part in {x.denominator for x in numbers}:
        unit = math.lcm(unit, part)
        afford(unit.bit_length(), "bits in a common denominator", MOST_DENOMINATOR_BITS)
    return unit


def times(x: Fraction, unit: int) -> int:
    """The whole number x · unit, where `unit` is a multiple of the denominator of x."""
    return x.numerator * (unit // x.denominator)


def whole(numbers: Any) -> tuple[list[int], int]:
    """The numbers times their common denominator, and that."""
    unit = denominator(numbers)
    return [times(x, unit) for x in numbers], unit


# 5. Reading and printing ----------------------------------------------------------------------

# The layout of a file. "?" marks an optional key, and a set or a tuple lists alternatives.
NUMBER, NAME, ORDER = "a fraction in quotes", "a printable name in quotes", "a fraction or inf"
LAW, PAIR, PLAN, LINK = {NAME: NUMBER}, [NUMBER] * 2, [[NAME, NAME, NUMBER]], [NAME] * 4
REPLIES = [{"plan?": PLAN, "multiplier?": NUMBER}]
LAYOUT: Record = {
    "format": {1, 2}, "sense": {"max", "min"}, "discount": NUMBER, "states": [NAME],
    "actions": [NAME], "terminal": ([NAME], LAW), "nature": {"pessimistic", "optimistic"},
    "ball?": {"order": ORDER, "support": {"all", "listed"},
              "metric": ({"euclidean", "manhattan", "index", "discrete", "graph"}, {NAME: LAW})},
    "unlisted_reward?": LAW, "outcomes?": [NAME],
    "choices": [{"state": NAME, "action": NAME, "next": LAW, "reward": (NUMBER, LAW),
                 "leads_to?": {NAME: NAME},
                 "radius?": NUMBER, "intervals?": {NAME: PAIR}, "plan?": PLAN,
                 "multiplier?": NUMBER, "true_next?": LAW, "true_plan?": PLAN, "outside?": LAW}],
    "value": [NUMBER], "error_bound": NUMBER, "policy": {NAME: NAME}, "bits": range(1, 4097),
    "theorem?": {"true_value": [NUMBER], "verdict": NAME, "bound?": PAIR,
                 "constants?": {"action_metric": {"euclidean", "none"}, "L_r": PAIR, "L_P": PAIR,
                                "witness?": {"link": LINK, "potential": LAW},
                                "couplings": [{"link": LINK, "plan": PLAN}],
                                "patterns?": [[[range(10_000), range(10_000), NUMBER]]]}},
}  # fmt: skip
FRACTION = re.compile(r"-?[0-9]{1,100000}(/[1-9][0-9]{0,99999})?")

MOST_BYTES, MOST_TRANSITIONS, MOST_STEPS = 2**30, 50_000_000, 2_000_000_000
MOST_LINKS, MOST_PAIRED, MOST_LISTED, MOST_ON_GRAPH = 10_000_000, 2_000, 20_000, 5_000
MOST_POWER_BITS, MOST_DEGREE, MOST_DENOMINATOR_BITS = 400_000, 200, 1_000_000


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
        case str(), _ if layout is ORDER:
            return math.inf if data == "inf" else read(data, NUMBER, place)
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


def accuracy(file: Record) -> str:
    """How near the stated values are to the true ones."""
    error = file["error_bound"]
    return f"within {short(error)} of those stated, an enclosure" if error else "exactly as stated"


def statement(file: Record) -> Iterator[str]:
    """What has been proved, in words."""
    word, rows = "reward" if file["sense"] == "max" else "cost", file["choices"]
    sizes = f"{len(file['states'])} state(s), {len(file['actions'])} action(s)"
    yield f"Model: {sizes}, discount {short(file['discount'])}, {file['sense']}imising {word}."
    if ends := file["terminal"]:
        worth = "the payoff in the file" if isinstance(ends, dict) else "0"
        yield f"Terminal: {len(ends)} state(s), which nature cannot leave. Their value is {worth}."
    nature = "Nature" if file["nature"] == "pessimistic" else "An optimistic nature"
    place, listed = ("outcome", "outcomes") if "outcomes" in file else ("state", "transitions")
    if "outcomes" in file:
        yield f"Laws are on the {len(file['outcomes'])} outcome(s) of a noise, not on next states."
    if ball := file.get("ball"):
        radii = [row.get("radius", ZERO) for row in rows] or [ZERO]
        size = " to ".join(map(short, sorted({min(radii), max(radii)})))
        metric = ball["metric"] if isinstance(ball["metric"], str) else "given"
        order = "inf" if ball["order"] == math.inf else short(ball["order"])
        yield f"Wasserstein ball: radius {size}, order {order}, {metric} metric."
        anywhere = f"{nature} may move mass to any {place}; each has its {word} in the file."
        yield anywhere if ball["support"] == "all" else f"{nature} stays on the listed {listed}."
    else:
        boxed = f"{nature} keeps each probability in its interval."
        yield boxed if any("intervals" in row for row in rows) else "No ball: the ordinary problem."
    if unlisted := set(file.get("unlisted_reward", {}).values()):
        size = short(*unlisted) if len(unlisted) == 1 else "given by destination in the file"
        yield f"Where a choice gives no {word} for a transition, it is {size}."
    yield from file["conclusions"]


def check_theorem(problem: Problem, file: Record, is_draft: bool) -> Record:
    """The verdict, if there is a theorem. Only a draft need not state what follows."""
    unjudged, theorem = (None, "not covered", None), file.get("theorem", {})
    verdict, reason, bound = judge(problem, file) if theorem else unjudged
    for key, found in [] if is_draft else [("verdict", verdict), ("bound", bound)]:
        failure = f"the stated {key} is not the one that follows"
        require(theorem.get(key) == found, "theorem", failure)
    name, lines = claim(problem, file), []
    if theorem and any("true_next" in row for row in file["choices"]):
        lines.append("The true kernel, to which L_P and the gap refer, is given in the file.")
    if constants := theorem.get("constants"):
        sizes = f"L_r = {short(*constants['L_r'])} and L_P = {short(*constants['L_P'])}"
        apart = "never compared" if constants["action_metric"] == "none" else "as coordinates"
        lines.append(f"Proved: the smallest constants are {sizes}, with actions {apart}.")
        if not problem.has_all_rewards:
            lines.append("L_r is taken over the listed transitions alone.")
        if isinstance(file["terminal"], dict):
            word = "reward" if problem.sign > 0 else "cost"
            lines.append(f"For L_r, a terminal state's {word} is (1 - discount) times its payoff.")
    # A variant's name is long, so its reason has a line of its own.
    separator = "; " if name == THEOREM else ";\n  "
    lines.append(f"{name}: {separator.join(filter(None, (verdict, reason)))}.")
    return {"claim": name, "verdict": verdict, "bound": bound, "conclusions": lines}


def format_of(file: Record) -> int:
    """2 if a checker of format 1 could not read it."""
    is_infinite = file.get("ball", {}).get("order") in ("inf", math.inf)
    is_new = file.keys() & {"outcomes", *CRITERIA, *CLAIMS} or isinstance(file["terminal"], dict)
    has_patterns = "patterns" in file.get("theorem", {}).get("constants", {})
    return 2 if is_new or is_infinite or has_patterns else 1


def prove(data: Any, is_draft: bool = False) -> Record:
    """Follow the whole argument, and return the file with what was concluded."""
    file: Record = read(data, LAYOUT, "certificate")
    if file["format"] != format_of(file):
        raise Malformed(f"certificate.format must be {format_of(file)} for what the file holds.")
    problem = Problem(file)
    solved = check_value(problem, file)
    other = next((CLAIMS[key] for key in CLAIMS if key in file), None)
    require(not (other and "theorem" in file), "theorem", "the file has another claim")
    judged = other(problem, file) if other else check_theorem(problem, file, is_draft)
    return file | judged | {"conclusions": solved.lines + judged["conclusions"]}


def main(arguments: list[str]) -> int:
    """Check one file, and return the exit code. Names are quoted, so that none can forge a line."""
    try:
        if len(arguments) != 1:
            raise Malformed("give one file: python checker.py FILE")
        afford(Path(arguments[0]).stat().st_size, "bytes", MOST_BYTES)
        data = load(Path(arguments[0]).read_text(encoding="utf-8-sig"))
        code, lines = 0, ["Accepted.", *statement(proved := prove(data))]
        margin = f" +/- {data['error_bound']}" if proved["error_bound"] else ""
        for x, value in zip(data["states"], data["value"], strict=True):
            lines.append(f"V({x!r}) = {value}{margin}, action {data['policy'].get(x)!r}")
    except Rejected as failure:
        code, lines = 1, [f"Rejected at {failure}"]
    except (Malformed, OSError, UnicodeError) as error:
        code, lines = 2, [f"Error: {error}"]
    text = "\n".join(lines).encode("ascii", "backslashreplace").decode()
    print(text, file=sys.stderr if code == 2 else sys.stdout)
    return code


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
