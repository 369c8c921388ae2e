"""The part of a certificate that proves the value: nature's plans and multipliers."""

import copy
from collections.abc import Callable
from itertools import product
from typing import cast

import numpy as np

from lpmdp.arithmetic.arrays import Array, elementwise
from lpmdp.arithmetic.intervals import BITS
from lpmdp.arithmetic.rationals import Rational, mpq
from lpmdp.certificates import checker
from lpmdp.certificates.problem import (
    SPARE_BITS,
    Record,
    outcomes_of,
    power_of_ten,
    spelt,
    spelt_plan,
    texts,
)
from lpmdp.errors import InputError
from lpmdp.model.policy import Policy
from lpmdp.solvers.horizon import StagedSolution
from lpmdp.solvers.problem import RobustProblem
from lpmdp.solvers.solution import Solution
from lpmdp.solvers.solve import solve_problem
from lpmdp.solvers.undiscounted.solution import AverageSolution


class Witnesses:
    """Nature's replies in the problem of an exact solution, whose choices are `records`, by row."""

    def __init__(
        self, solution: Solution, document: Record, records: dict[int, Record], prices_all: bool
    ) -> None:
        self.solution, self.problem = solution, solution.problem
        self._records, self._outcomes = records, outcomes_of(document)
        # Against a pessimistic nature, a plan alone rules an action out.
        self._prices_all = prices_all or self.problem.is_optimistic
        self._document, self.bits = document, max(solution.bits, BITS) + SPARE_BITS
        self._step = self.problem.step(True, solution.bits)

    def backup(self, v: Array, image: Array, policy: Policy) -> Record:
        """What shows that `image` is Tv, and that `policy` attains it. Costs come negated."""
        played, sets = set(policy.rows.tolist()) & self._records.keys(), self.problem.sets
        chosen = [self._records[row] for row in sorted(played)]
        replies: list[Record] = []
        if sets and (sets.wasserstein or sets.intervals):
            self._step.values(v, np.arange(len(self.problem.model.choices)))
            for row, record in self._records.items():
                reply = self._law(v, row) if sets.intervals else self._plan(record, row)
                if not (self._prices_all or row in played):
                    reply.pop("multiplier", None)
                replies.append(reply)
        return {
            "value": texts(self.problem.model.sign * image),
            "policy": {record["state"]: record["action"] for record in chosen},
            "replies": replies,
        }

    def is_exact(self, backups: list[Record]) -> bool:
        """Irrational costs reach the value only through a budget that binds."""
        prices = (_price(reply) for each in backups for reply in each["replies"])
        return self.solution.is_exact or not any(prices)

    def binds(self, v: Array, near: Record) -> bool:
        """Whether the budget that is dearest in the backup `near` binds against v too."""
        prices = zip(map(_price, near["replies"]), self._records, strict=False)
        price, row = max(prices, default=(0, 0))
        self._step.values(v, np.array([row]))
        return bool(price and _price(self._plan(self._records[row], row)))

    def are_accepted(self, answer: Record) -> bool:
        """Whether the checker accepts the value with this answer."""
        draft = copy.deepcopy(self._document)
        add_answer(draft, answer | {"bits": self.bits})
        try:
            file = checker.read(draft, checker.LAYOUT, "certificate")
            checker.check_value(checker.Problem(file), file)
        except (checker.Rejected, checker.Malformed):
            return False
        return True

    def _plan(self, record: Record, row: int) -> Record:
        """Nature's plan in a Wasserstein ball, and the price of her budget."""
        if record["radius"] == "0":  # She has no choice.
            return {}
        transport = self._step.transport(row)
        assert transport is not None
        moves = list(zip(transport.source, transport.target, transport.mass, strict=True))
        return {"plan": spelt_plan(moves, self._outcomes), "multiplier": str(transport.multiplier)}

    def _law(self, v: Array, row: int) -> Record:
        """Nature's law within intervals, and the last outcome that she tops up.

        Intervals have no centre, so her first law stands in for one, and plans lead to the others.
        """
        sets, record, rows = self.problem.sets, self._records[row], np.array([row])
        assert sets is not None
        _, outcome, mass = self._step.outcome_laws(rows)
        successor = self._step.laws(rows).successor
        law = spelt(dict(zip(outcome, mass, strict=True)), self._outcomes)
        record["next"] = record["next"] or law
        rewards = sets.support.rewards.at(rows, outcome, exact=True)
        f = sets.model.sign * rewards + self._step.discount * v[successor]
        f = -f if self.problem.is_optimistic else f
        is_topped_up = [p != record["intervals"][y][0] for y, p in law.items()]
        reply = {"multiplier": str(max(f[is_topped_up], default=f.min()))}
        return reply if law == record["next"] else {"plan": _moves(record["next"], law)} | reply


def _moves(law: Record, other: Record) -> list[list[str]]:
    """A plan between two laws: each surplus is shared out in proportion to the shortfalls."""
    change = {y: mpq(other.get(y, 0)) - mpq(law.get(y, 0)) for y in law | other}
    gains = {y: gain for y, gain in change.items() if gain > 0}
    losses, total = ((x, -gain) for x, gain in change.items() if gain < 0), sum(gains.values())
    return [[x, y, str(loss * gains[y] / total)] for x, loss in losses for y in gains]


def _rounded(values: Array, slack: Rational) -> Array:
    """Decimals so near that a backup's residual grows by at most half of `slack`."""
    grain = power_of_ten(slack / 2)
    return elementwise(lambda value: round(value / grain) * grain, values)


def _discounted(witnesses: Witnesses, error: Rational) -> Record:
    """A fixed point."""
    solution = witnesses.solution
    v = solution.maximised_value
    if not solution.is_exact:
        # The digits of v grow with the number of states, so a whole backup of it is dear.
        short = _rounded(v, error * (1 - mpq(solution.model.discount)))
        near = witnesses.backup(short, short, solution.played) | {"error_bound": str(error)}
        if witnesses.binds(v, near):
            return near
    answer = witnesses.backup(v, v, solution.played)
    return answer | {"error_bound": "0"} if witnesses.is_exact([answer]) else near


def _by_stage(witnesses: Witnesses, error: Rational) -> Record:
    """A backup for each stage."""
    solution = cast(StagedSolution, witnesses.solution)
    *values, final = solution.stage_values

    def backups(values: list[Array]) -> list[Record]:
        return list(map(witnesses.backup, [*values[1:], final], values, solution.stage_policies))

    if witnesses.is_exact(stages := backups(values)):
        error = mpq(0)
    else:
        stages = backups([_rounded(v, error / len(values)) for v in values])
    horizon = {"final": texts(solution.model.sign * final), "later": stages[1:]}
    return stages[0] | {"error_bound": str(error), "horizon": horizon}


def _average(witnesses: Witnesses, error: Rational) -> Record:
    """A backup of the bias h, to which a gain that differs by state is added often enough.

    For large t, nature's plans against h + tg are also her best against g, and her multipliers grow
    with t at the rate of those for g. The checker tells when t is large enough.
    """
    solution = cast(AverageSolution, witnesses.solution)
    gain, bias, sign = solution.maximised_value, solution.answer.bias, solution.model.sign
    # Irrational costs can leave the gain rational and the bias not, so it takes trying to tell.
    near = (
        gain if solution.is_exact else _rounded(gain, error / 2),
        _rounded(bias, error / 2),
        error,
    )
    multiples = [0, *(2**2**k for k in range(12))] if len(set(gain)) > 1 else [0]
    for (g, h, stated), t in product([(gain, bias, 0), near], multiples):
        answer = witnesses.backup(h + t * g, g, solution.played)
        answer |= {"error_bound": str(stated), "gain": {"bias": texts(sign * (h + t * g))}}
        if answer["replies"] and len(multiples) > 1:
            later = witnesses.backup(h + (t + 1) * g, g, solution.played)["replies"]
            rises = (_price(b) - _price(a) for a, b in zip(answer["replies"], later, strict=True))
            answer["gain"]["multipliers"] = texts(list(rises))
        if witnesses.are_accepted(answer):
            return answer
    raise InputError(
        "no proof of the gain was found. One that differs by state needs a finite order, and must "
        "not depend on irrational costs. Use a whole order on a line, or `solve`."
    )


def _price(reply: Record) -> Rational:
    return mpq(reply.get("multiplier", 0))


#: The criteria that certificates cover. Each takes the error to state if the value is irrational.
ANSWERS: dict[str, Callable[[Witnesses, Rational], Record]] = {
    "discounted": _discounted,
    "finite-horizon": _by_stage,
    "average": _average,
}


def answer_of(
    problem: RobustProblem,
    document: Record,
    records: dict[int, Record],
    width: Rational,
    prices_all: bool = False,
    policy: Policy | None = None,
) -> Record:
    """Solve exactly, or follow `policy`, in the problem that `state_problem` has stated.

    With `prices_all`, every Q is bounded from both sides, which shows the actions that tie.
    """
    prove = problem.criterion.choose("`certify`", ANSWERS)
    solution = solve_problem(problem, policy, exact=True, tolerance=width / 10)
    witnesses = Witnesses(solution, document, records, prices_all)
    answer = prove(witnesses, power_of_ten(width / 2))
    first = {key: answer.pop(key) for key in ("value", "error_bound", "policy")}
    return first | {"bits": witnesses.bits} | answer


def add_answer(document: Record, answer: Record) -> None:
    """Add an answer to a certificate, with each of nature's replies in its own choice."""
    document |= answer
    for record, reply in zip(document["choices"], document.pop("replies"), strict=False):
        record |= reply
