"""How a certificate states the problem, and spells labels, laws and plans in all its parts."""

from collections.abc import Iterable
from itertools import combinations
from typing import Any

import numpy as np

from lpmdp import limits
from lpmdp.ambiguity.sets import AmbiguitySets
from lpmdp.arithmetic.arrays import Array, first_true
from lpmdp.arithmetic.rationals import Rational, decimal_exponent, fraction_text, mpq
from lpmdp.certificates import checker
from lpmdp.errors import InputError
from lpmdp.model.geometry import Geometry, Matrix, Paths
from lpmdp.model.kernel import Kernel
from lpmdp.model.labels import Labels
from lpmdp.model.rewards import Rewards
from lpmdp.solvers.problem import RobustProblem
from lpmdp.theory.constants.transport import Plan

#: An object of the JSON file.
Record = dict[str, Any]
#: Probabilities by the position of the state.
Law = dict[int, Rational]

#: The checker works this much more finely, so that its enclosures lie inside lpmdp's own.
SPARE_BITS = 32
#: The numbers that it may take to write down the model.
CERTIFICATE_ENTRIES = 10_000_000
#: The checker takes whole roots, so the order q = a/b has a small b.
ORDER_DENOMINATOR = 100


class UncoveredError(InputError):
    """Certificates have no words for this kind of set."""


def state_problem(problem: RobustProblem) -> tuple[Record, dict[int, Record]]:
    """The model and the sets; and, by row, the entries of `choices` among them."""
    _require_certifiable(problem)
    model, sets, rewards = problem.model, problem.sets, problem.rewards
    choices = model.choices
    states, actions = names_of(model.states), names_of(model.actions)
    outcomes = names_of(model.listing.outcomes)
    # Intervals have no centre. Nature's own law takes its place later, as her witness.
    laws = None if sets and sets.intervals else laws_of(model.kernel)
    payoffs = spelt(
        {s: model.payoffs.exact[s] for s in np.flatnonzero(choices.is_terminal).tolist()}, states
    )
    has_payoffs = model.has_payoffs and problem.criterion.name != "average"  # None moves a gain.
    document: Record = {
        "format": 1,
        "sense": model.sense,
        "discount": texts([model.discount])[0],
        "states": states,
        "actions": actions,
        "terminal": payoffs if has_payoffs else list(payoffs),
        "nature": problem.nature,
    }
    if rewards.elsewhere is not None:
        document["unlisted_reward"] = spelt(dict(enumerate(rewards.elsewhere.exact)), states)
    records = {
        row: {
            "state": states[choices.state[row]],
            "action": actions[choices.action[row]],
            "next": laws and spelt(laws[row], outcomes),
            "reward": _reward(rewards, row, outcomes),
        }
        for row in np.flatnonzero(choices.is_live).tolist()
    }
    if (listing := model.listing).noise:
        document["outcomes"] = outcomes
        for row, record in records.items():
            entries = listing.entries(row)
            moves = zip(listing.outcome[entries], listing.successor[entries], strict=True)
            record["leads_to"] = {outcomes[w]: states[y] for w, y in moves}
    if balls := metric_balls(sets):
        document["ball"] = {
            "order": str(balls.order) if balls.wasserstein else "inf",
            "metric": spelt_metric(balls.geometry, outcomes),
            "support": "listed" if balls.support.listed_only else "all",
        }
        for row, record in records.items():
            record["radius"] = str(balls.radii.exact[row])
    elif sets and (intervals := sets.intervals):
        boxes = np.column_stack(intervals.bounds(exact=True))
        for row, record in records.items():
            own = zip(
                intervals.destinations(row), boxes[intervals.listing.entries(row)], strict=True
            )
            record["intervals"] = {outcomes[y]: texts(box) for y, box in own}
    document["format"] = checker.format_of(document)
    return document | {"choices": list(records.values())}, records


def outcomes_of(document: Record) -> list[str]:
    """The names of what a certificate's laws are on."""
    return list(document.get("outcomes") or document["states"])


def metric_balls(sets: AmbiguitySets | None) -> Any:
    """The sets, if they are Wasserstein balls of any order, ∞ included."""
    return sets and (sets if sets.jumps_at_distances else sets.wasserstein)


def _require_certifiable(problem: RobustProblem) -> None:
    """Refuse what could not be written or checked, before any time goes into solving it."""
    model, sets, remedy = problem.model, problem.sets, "Use a smaller model."
    if sets and not (metric_balls(sets) or sets.intervals):
        raise UncoveredError(
            "certificates cover a Wasserstein ball, a total-variation ball or intervals for each "
            "(state, action) by itself. Use one of those, or `solve`."
        )
    # Listed rewards are written as they are listed, and a table in full.
    size = max(len(model.listing.successor), problem.rewards.values.floats.size)
    stages = problem.criterion.stages  # Each has a plan for every choice.
    size = max(size, stages * len(model.choices))
    limits.require(size, CERTIFICATE_ENTRIES, "numbers in a certificate", remedy)
    limits.require(len(model.states), limits.EXACT_STATES, "states in a certificate", remedy)
    if not (sets and metric_balls(sets)):
        return
    if (balls := sets.wasserstein) and balls.order.denominator > ORDER_DENOMINATOR:
        raise InputError(
            f"a certificate needs an order whose denominator is at most {ORDER_DENOMINATOR}. "
            "Round it to two decimals, or write a fraction such as 4/3."
        )
    if not sets.support.listed_only:
        states, remedy = len(model.states), "Use --support listed, or a smaller model."
        moves, steps = len(model.choices) * states, len(model.listing.successor) * states * stages
        limits.require(moves, checker.MOST_TRANSITIONS, "transitions to check", remedy)
        limits.require(steps, checker.MOST_STEPS, "steps of checking", remedy)


def _reward(rewards: Rewards, row: int, states: list[str]) -> str | dict[str, str]:
    """One number for the row, or one for each next state that has its own."""
    earned = rewards.values.exact
    if not rewards.depends_on_next_state:
        return str(earned[row])
    if rewards.listing is not None:
        entries = rewards.listing.entries(row)
        listed = zip(rewards.listing.outcome[entries], earned[entries], strict=True)
        return spelt(dict(listed), states)
    return spelt(dict(enumerate(earned[row])), states)


def spelt_metric(geometry: Geometry, states: list[str]) -> Any:
    """A name from which the checker derives the distances, or else the edges of a graph."""
    edges: Iterable[tuple[int, int, Any]]
    if isinstance(geometry, Matrix):
        _require_triangles(geometry, states)
        pairs = combinations(range(len(states)), 2)
        edges = ((x, y, geometry.entries.exact[x, y]) for x, y in pairs)
    elif isinstance(geometry, Paths) and geometry.name != "graph":
        edges = zip(geometry.tails, geometry.heads, geometry.lengths.exact, strict=True)
    else:
        return geometry.name
    lengths: dict[str, dict[str, str]] = {}
    for x, y, length in edges:
        lengths.setdefault(states[x], {})[states[y]] = str(length)
    return lengths


def _require_triangles(matrix: Matrix, states: list[str]) -> None:
    """The checker takes shortest paths, which are the matrix's entries only if no detour pays."""
    floats, d = matrix.entries.floats, matrix.entries.exact
    for k in range(len(states)):
        x, y = np.nonzero(np.triu(floats * (1 + 1e-9) > floats[:, k, None] + floats[k]))
        at = first_true(d[x, y] > d[x, k] + d[k, y])
        if at is not None:
            raise InputError(
                f"the distance from {states[x[at]]} to {states[y[at]]} is slightly longer than the "
                f"way through {states[k]}. A proof needs the triangle inequality exactly, and "
                "rounded distances can break it. Give coordinates, a graph, or exact fractions."
            )


def names_of(labels: Labels) -> list[str]:
    """One name for each label. Coordinates are spelt as fractions, for the checker to read."""
    if labels.coordinates is not None:
        points = [list(map(fraction_text, point)) for point in labels.coordinates.exact]
        names = [point[0] if len(point) == 1 else f"({', '.join(point)})" for point in points]
    else:
        names = [labels.text(position) for position in range(len(labels))]
    if len(set(names)) < len(names):
        raise InputError(
            f"two {labels.noun}s print alike, so a certificate could not tell them apart. "
            "Rename one."
        )
    return names


def laws_of(kernel: Kernel) -> list[Law]:
    """The exact law of each row on its outcomes, with its listed zeros."""
    successor, mass = kernel.outcome.tolist(), kernel.probabilities(exact=True).tolist()
    rows = map(kernel.entries, range(len(kernel.choices)))
    return [dict(zip(successor[row], mass[row], strict=True)) for row in rows]


def spelt(numbers: dict[int, Rational], states: list[str]) -> dict[str, str]:
    """A number for each of some states."""
    return {states[y]: str(number) for y, number in numbers.items()}


def spelt_plan(plan: Plan, states: list[str]) -> list[list[str]]:
    """The moves that move something."""
    return [[states[x], states[y], str(mass)] for x, y, mass in plan if mass and x != y]


def texts(numbers: Array | list[Any]) -> list[str]:
    """Exact numbers as fraction strings."""
    return [fraction_text(number) for number in numbers]


def power_of_ten(size: Rational) -> Rational:
    """The largest power of ten that is at most `size` > 0."""
    return mpq(10) ** decimal_exponent(size)
