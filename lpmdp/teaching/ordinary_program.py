"""The ordinary problem as a linear program and its dual, with the model's numbers.

The solutions come from `solve` and `occupancy`, and are printed only if they prove each other
optimal in the programs as written.
"""

import numpy as np

from lpmdp import limits
from lpmdp.arithmetic.arrays import Array, elementwise
from lpmdp.arithmetic.rationals import fraction_text, mpq, rational
from lpmdp.display import Block, Lines
from lpmdp.errors import InputError
from lpmdp.markup import maths
from lpmdp.solvers.occupancy import occupancy
from lpmdp.teaching.data import PAIRS
from lpmdp.teaching.lesson import Lesson
from lpmdp.teaching.typesetting import abridged, linear, program_lines


def worked_program(lesson: Lesson) -> list[Block]:
    """Min c·y with Ay ≥ b, and max b·x with Aᵀx = c and x ≥ 0; for costs, the reverse."""
    if lesson.balls:
        raise InputError("only the ordinary problem is one linear program. Leave out the ball.")
    model, choices, size = lesson.model, lesson.model.choices, len(lesson.model.states)
    limits.require(len(choices), PAIRS, "constraints on a page", "Use `lpmdp.linear_program`.")
    kernel, b = model.kernel, model.rewards.expected(model.kernel, exact=True)
    a, c = np.zeros((len(choices), size), object), np.full(size, mpq(1, size), object)
    np.add.at(a, (kernel.row, kernel.successor), -mpq(model.discount) * kernel.probabilities(True))
    if lesson.criterion == "total":
        a[~choices.is_live], b = 0, np.where(choices.is_live, b, lesson.start[choices.state])
    a[np.arange(len(choices)), choices.state] += 1
    visits = occupancy(lesson.solution, initial=list(c)).measure[choices.state, choices.action]
    y, unknowns = lesson.ahead(lesson.solution), [f"v({lesson.symbol(s)})" for s in range(size)]
    meaning = "visits" if model.discount == 1 else "discounted visits"
    meaning = f"expected {meaning} to that pair, from a state drawn uniformly"
    if lesson.criterion == "average":
        a, c = np.insert(a, 0, 1, axis=1), np.insert(0 * c, 0, 1)
        y, unknowns = np.insert(y, 0, lesson.optimum[0]), ["g", *unknowns]
        meaning = "long-run share of time in that pair"
    x, slack = (
        elementwise(lambda x: rational(0 if x == np.inf else x), visits),
        model.sign * (a @ y - b),
    )
    if slack.min() < 0 or (x @ a != c).any() or c @ y != b @ x:
        raise InputError(
            "this linear program needs a single gain or, for a total, an optimal policy that "
            "stops. Use another method."
        )
    flows = [f"x[{k}]" for k in range(1, len(choices) + 1)]

    def program(
        sign: int, weights: Array, names: list[str], rows: Array, ends: Array, relation: str
    ) -> Lines:
        objective, *lefts = (linear(zip(row, names, strict=True)) for row in (weights, *rows))
        lines = [
            maths(f"{left} {relation} {fraction_text(end)}")
            for left, end in zip(lefts, ends, strict=True)
        ]
        return program_lines(sign > 0, objective, lines)

    pairs = [
        [lesson.state_text(s), lesson.action_text(k), *map(maths, (flows[k], x[k], slack[k]))]
        for k, s in enumerate(choices.state)
    ]
    found = ", ".join(
        maths(f"{name} = {fraction_text(z)}") for name, z in zip(unknowns, y, strict=True)
    )
    return [
        "The primal program has free variables, and a constraint for each state and action.",
        program(model.sign, c, unknowns, a, b, "≥" if model.sign > 0 else "≤"),
        f"The dual has a variable {maths('x[k] ≥ 0')} for each constraint: the {meaning}.",
        program(-model.sign, b, flows, a.T, c, "="),
        f"The primal is solved by {found}. Here are its slacks, and the solution of the dual:",
        *abridged(["state", "action", "variable", "value", "slack"], pairs, "lllrr"),
        f"Both are feasible, and both objectives are {maths(c @ y)}, so both are optimal. A "
        "variable is positive only where its constraint has no slack.",
    ]
