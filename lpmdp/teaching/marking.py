"""Checking a submitted value or policy, and saying where it first goes wrong."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from lpmdp.ambiguity.ball import Ball
from lpmdp.arithmetic.arrays import Array
from lpmdp.arithmetic.rationals import Rational, mpq, rational
from lpmdp.display import json_labels, json_ready
from lpmdp.errors import InputError
from lpmdp.formats.typed import typed_entries
from lpmdp.markup import maths
from lpmdp.model.labels import Label, label_text
from lpmdp.model.mdp import MDP
from lpmdp.solvers.solve import read_values
from lpmdp.teaching.lesson import Lesson
from lpmdp.teaching.typesetting import Document, readable

#: An entry with more digits than this comes from a solver, and may be off in this decimal place.
_SOLVER_DIGITS = 8


@dataclass(frozen=True, eq=False, repr=False)
class Mark(Document):
    """The verdict on an answer. It is true if the answer is right, and prints its reasons."""

    correct: bool
    #: The first state where the value, or else the policy, is wrong.
    state: Label

    def __bool__(self) -> bool:
        return self.correct

    def to_dict(self) -> dict[str, Any]:
        """The verdict, the first wrong state, and the reasons."""
        (state,), text = json_labels([self.state]), self.render("text").rstrip()
        return json_ready({"correct": self.correct, "state": state, "text": text})


class Finding(NamedTuple):
    """The verdict on one part of an answer."""

    correct: bool
    text: str
    #: The first wrong state, if the part has an entry for each.
    state: Label = None


def mark(
    model: MDP, ball: Ball | None = None, *, value: Any = None, policy: Any = None, **goal: Any
) -> Mark:
    """Compare an answer with the exact optimum. Any optimal policy is right.

    Args:
        model: The problem.
        ball: Nature's sets. Without one the answer is to the ordinary problem.
        value: A number for each state, as a list or as text such as `"1, 7/2, 4.33"`. A decimal is
            right if the true value rounds to it at three significant digits or more, or at two as
            in 0.33. So 4.3 counts as 4.30.
        policy: An action for each state, as a list or as text.
        goal: The criterion, as for `solve`.
    """
    lesson = Lesson.of(model, ball, **goal)
    parts = (mark_value, value), (mark_policy, policy)
    return verdict(lesson, [judge(lesson, given) for judge, given in parts if given is not None])


def verdict(lesson: Lesson, findings: list[Finding]) -> Mark:
    """The findings together, under the setting."""
    if not findings:
        raise InputError("there is no answer to check. Give a value, a policy, or both.")
    parts = readable([lesson.problem.description(), *(finding.text for finding in findings)])
    state = next((finding.state for finding in findings if finding.state is not None), None)
    return Mark(parts, all(finding.correct for finding in findings), state)


def mark_number(truth: Rational, entry: Any) -> Finding:
    """One number, as it is written."""
    miss = rational(entry, "the answer") - truth
    if abs(miss) <= _margin(entry):
        return Finding(True, f"{entry} is right.")
    text = f"{entry} is too {'high' if miss > 0 else 'low'}."
    if "/" not in str(entry) and abs(miss) <= _half_unit(entry):
        text += " If it is rounded, give at least three digits, or a fraction."
    return Finding(False, text)


def mark_vector(lesson: Lesson, truth: Array, answer: Any) -> Finding:
    """A number for each state."""
    entries = typed_entries(answer, lesson.model, "value")
    v = _numbers(lesson, entries)
    for state, exact, entry in zip(lesson.model.states, truth, entries, strict=True):
        if not (found := mark_number(exact, entry)).correct:
            text = f"The value first goes wrong in state {label_text(state)}: {found.text}"
            return Finding(False, text, state)
    return Finding(
        True, f"The value is right{'' if (v == truth).all() else ', to the digits given'}."
    )


def mark_value(lesson: Lesson, answer: Any) -> Finding:
    """The optimal value. A wrong discounted one is shown to fail the Bellman equation."""
    model, found = lesson.model, mark_vector(lesson, lesson.optimum, answer)
    if found.correct or lesson.criterion != "discounted":
        return found
    entries = typed_entries(answer, model, "value")
    v, first, text = _numbers(lesson, entries), model.states.index(found.state), found.text
    if model.choices.is_terminal[first]:
        payoff = maths(lesson.start[first])
        return found._replace(text=f"{text} This terminal state has the value {payoff}.")
    if lesson.balls and mark_vector(lesson, lesson.ordinary.optimum, entries).correct:
        text += " This is the value of the ordinary problem, in which nature moves nothing."

    # A wrong entry may fit its own equation, up to rounding, if other entries are wrong too.
    q, best = lesson.backup(v)
    residual = np.abs(best - v)
    state = first if residual[first] > 2 * max(map(_margin, entries)) else int(residual.argmax())
    return found._replace(
        text=f"{text} With your value as {maths('v')}, the Bellman equation fails in state "
        f"{model.states.text(state)}: {_q_values(lesson, q, state)}, so {maths('v')} would have to "
        f"be {maths(best[state])} there, not {entries[state]}."
    )


def _numbers(lesson: Lesson, entries: list[Any]) -> Array:
    numbers = [rational(entry, "an entry of the value") for entry in entries]
    return read_values(numbers, lesson.model, "the value").exact


def _decimal(entry: Any) -> Any:
    return Decimal(str(entry).replace("\N{MINUS SIGN}", "-")).as_tuple()


def _half_unit(entry: Any) -> Rational:
    return mpq(10) ** _decimal(entry).exponent / 2


def _margin(entry: Any) -> Rational:
    """How far from the truth an entry may be, by the way it is written."""
    if "/" in str(entry) or not any(_decimal(entry).digits):
        return mpq(0)
    _, digits, exponent = _decimal(entry)
    # A spreadsheet drops the zeros that end 4.30, and so does Python, so they are put back.
    while len(digits) < (3 if exponent > -2 else 2):
        digits, exponent = (*digits, 0), exponent - 1
    half_unit = mpq(10) ** exponent / 2
    if len(digits) > _SOLVER_DIGITS and exponent < 0:
        return max(half_unit, mpq(1, 10**_SOLVER_DIGITS))
    # The zeros that end a whole number may only fill places: 14900 has three digits.
    significant = max(len("".join(map(str, digits)).rstrip("0")), 3)
    return half_unit * 10 ** (len(digits) - significant if exponent == 0 else 0)


def mark_policy(lesson: Lesson, answer: Any) -> Finding:
    """An optimal policy or, with a horizon, first decision."""
    model, rows = lesson.model, lesson.rows_of(answer)

    def bettered(best: list[list[int]]) -> list[int]:
        return [s for s, tied in enumerate(best) if rows[s] not in tied]

    if lesson.problem.criterion.uses_discount:
        wrong = bettered(lesson.optimal_rows)
    else:  # An action whose Q ties with the best may still loop for ever.
        wrong = np.flatnonzero(lesson.solved(rows).value != lesson.solution.value).tolist()
    if not wrong:
        return Finding(True, "The policy is optimal.")
    first, label = wrong[0], model.states[wrong[0]]
    if not lesson.problem.criterion.uses_discount:
        return Finding(False, f"The policy is not optimal from state {label_text(label)}.", label)
    text = (
        f"The policy first goes wrong in state {label_text(label)}: "
        f"{lesson.action_text(rows[first])} is not optimal there."
    )
    if lesson.balls and not bettered(lesson.ordinary.optimal_rows):
        text += " This policy is optimal in the ordinary problem, in which nature moves nothing."
    if lesson.criterion == "discounted":
        # A policy that is not optimal improves on its own value somewhere, if not in that state.
        q = lesson.q(lesson.ahead(lesson.solved(rows)))
        improvable = bettered(lesson.best_rows(q))
        state = first if first in improvable else improvable[0]
        text += (
            f" With your policy's own value as {maths('v')}, it can be improved in state "
            f"{model.states.text(state)}: {_q_values(lesson, q, state)}."
        )
    return Finding(False, text, label)


def _q_values(lesson: Lesson, q: Array, state: int) -> str:
    rows = lesson.model.choices.rows_of(state)
    values = (f"{maths(q[row])} for {lesson.action_text(row)}" for row in rows)
    return f"{maths('Q')} is {' and '.join(values)}"
