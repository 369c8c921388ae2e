"""`explain`: a worked solution of any small model."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from lpmdp.ambiguity.ball import Ball
from lpmdp.arithmetic.arrays import Array, first_true
from lpmdp.arithmetic.rationals import format_exact, fraction
from lpmdp.display import Block, Heading, json_labels, json_ready
from lpmdp.errors import InputError, one_of
from lpmdp.files import PathLike
from lpmdp.markup import maths
from lpmdp.model.labels import Label
from lpmdp.model.mdp import MDP
from lpmdp.model.parameters import whole
from lpmdp.solvers.solve import read_values
from lpmdp.teaching.data import restated
from lpmdp.teaching.iterations import ITERATIONS, action_texts, policy_iteration, value_iteration
from lpmdp.teaching.lesson import METHODS, Lesson
from lpmdp.teaching.ordinary_program import worked_program
from lpmdp.teaching.programs import StepProgram
from lpmdp.teaching.steps import worked_step
from lpmdp.teaching.typesetting import Document, abridged, readable

#: By default the step is taken at the optimal value only if that has so few digits.
_EASY_DIGITS = 6
_NO_STEP = "without a ball a step is no linear program. Add --radius (in Python, a ball)."


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Document):
    """A worked solution. It prints as text, and has `markdown`, `latex` and `save`."""

    #: The step that is worked, or None in the ordinary problem.
    program: StepProgram | None

    @property
    def value(self) -> Fraction:
        """The optimum of the step's two programs."""
        return fraction(self._step().value)

    @property
    def multiplier(self) -> Fraction:
        """λ, the price of one unit of the budget ε^q."""
        return fraction(self._step().data.greedy_price)

    @property
    def choice(self) -> tuple[Label, Label]:
        """The state and the action of the step."""
        program = self._step()
        choices = program.lesson.model.choices
        row = program.row
        return choices.states[choices.state[row]], choices.actions[choices.action[row]]

    @property
    def moves(self) -> list[tuple[Label, Label, Label, Fraction]]:
        """(source, from, to, mass) for each of nature's moves, in her order."""
        program = self._step()
        outcomes = program.lesson.model.outcomes
        sources, ends = (
            [outcomes[w] for w in of] for of in (program.data.sources, program.data.outcomes)
        )
        return [
            (sources[move.i], ends[move.at], ends[move.to], fraction(move.mass))
            for move in program.data.segments
            if move.mass
        ]

    def to_dict(self) -> dict[str, Any]:
        """The step's optimum and nature's moves, if a step is worked, and the text."""
        data: dict[str, Any] = {}
        if self.program:
            data["state"], data["action"] = json_labels(self.choice)
            data["value"], data["multiplier"] = self.value, self.multiplier
            data["moves"] = [
                dict(
                    zip(("source", "from", "to", "mass"), [*json_labels(route), mass], strict=True)
                )
                for *route, mass in self.moves
            ]
        return json_ready(data) | super().to_dict()

    def export(self, path: PathLike) -> None:
        """Write the step's primal program as an .lp or .mps file."""
        self._step().export(path)

    def _step(self) -> StepProgram:
        if self.program is None:
            raise InputError(_NO_STEP)
        return self.program


def explain(
    model: MDP,
    ball: Ball | None = None,
    *,
    state: Label = None,
    action: Label = None,
    value: Any = None,
    method: str | None = None,
    iterations: int | None = None,
    policy: Any = None,
    criterion: str = "discounted",
    horizon: int | None = None,
    terminal_rewards: Any = None,
    exact: bool = False,
) -> Explanation:
    """Restate a problem, and work a method and one robust step as one would by hand.

    Args:
        model: The problem.
        ball: A Wasserstein ball. Without one only the method is worked.
        state: The state of the step. By default, the one where nature does most harm.
        action: Its action. By default, a best one.
        value: The value v of the next state in that step: a number for each state, or `optimal`.
            By default the optimal value if its fractions are short, and else the first iterate.
        method: `value-iteration`, `policy-iteration`, `backward-induction` with a horizon, or
            `linear-program` without a ball.
        iterations: The most tables to show. By default 3 of value iteration, and else 50.
        policy: Where policy iteration starts: an action for each state.
        criterion: `discounted`, `average` or `total`. It and the horizon are as for `solve`.
        exact: Keep fractions however long they are, in place of decimals.

    >>> import lpmdp
    >>> model, ball = lpmdp.load("machine-replacement"), lpmdp.Wasserstein("1/4")
    >>> explain(model, ball, state=0).value
    Fraction(195, 17)
    """
    goal = {"criterion": criterion, "horizon": horizon, "terminal_rewards": terminal_rewards}
    lesson = Lesson.of(model, ball, **goal)
    methods = METHODS[lesson.criterion]
    if method is None:
        method = "policy-iteration" if policy is not None and len(methods) > 1 else methods[0]
    method = one_of(
        str(method).replace("_", "-"), methods, f"method of the {lesson.criterion} criterion"
    )
    if policy is not None and method != "policy-iteration":
        raise InputError(f"only policy iteration starts from a policy, not {method}. Leave it out.")
    if iterations is not None and method == "linear-program":
        raise InputError("the linear program has no iterations. Leave them out.")
    usual = 3 if method == "value-iteration" else ITERATIONS
    count = whole(usual if iterations is None else iterations, "iterations", 1, ITERATIONS)
    parts: list[Block] = [Heading("Worked solution", 1), *lesson.preamble()]
    parts += [Heading("The data"), *restated(lesson)]
    program = None
    if lesson.balls:
        v, origin = _next_value(lesson, value)
        program = StepProgram.most_harmful(lesson, _rows(lesson, v, state, action), v)
        parts += [
            Heading(f"One step: {model.choices.describe(program.row)}"),
            f"Here {maths('v')} is {origin}. The step finds {maths('Q')}, the mean of "
            f"{lesson.summand} under the worst law in the ball.",
            *worked_step(program, 3),
        ]
    elif any(asked is not None for asked in (state, action, value)):
        raise InputError(_NO_STEP)
    parts.append(Heading(method.replace("-", " ").capitalize()))
    if method == "linear-program":
        parts += worked_program(lesson)
    elif method == "policy-iteration":
        parts += policy_iteration(lesson, count, None if policy is None else lesson.rows_of(policy))
    else:
        parts += value_iteration(lesson, count)
    parts += [Heading("The answer"), *_answer(lesson)]
    return Explanation(parts if exact else readable(parts), program)


def _next_value(lesson: Lesson, value: Any) -> tuple[Array, str]:
    """The v of the worked step, and what to call it."""
    if value is not None and not isinstance(value, str):
        v, states = read_values(value, lesson.model, "the value").exact, lesson.model.states
        wrong = lesson.model.choices.is_terminal & (v != lesson.start)
        if (state := first_true(wrong)) is not None:
            payoff = format_exact(lesson.start[state])
            raise InputError(f"state {states.text(state)} is terminal. Give it the value {payoff}.")
        return v, "the given value"
    if value is not None:
        one_of(value, ["optimal"], "value (or list of numbers)")
    v = lesson.ahead(lesson.solution)
    if value is not None or all(max(abs(x.numerator), x.denominator) < 10**_EASY_DIGITS for x in v):
        return v, lesson.ahead_words
    return lesson.backup(lesson.start)[1], f"the first iterate {maths('v[1]')} of value iteration"


def _rows(lesson: Lesson, v: Array, state: Label, action: Label) -> Array:
    """The rows that fit what was asked."""
    model, q = lesson.model, lesson.q(v)
    choices = model.choices
    if action is None:
        rows = np.concatenate(lesson.best_rows(q))
    elif state is None:
        rows = np.flatnonzero(choices.action == model.actions.index(action))
    else:
        rows = np.array([choices.row(state, action)])
    if state is not None:
        rows = rows[choices.state[rows] == model.states.index(state)]
    return rows


def _answer(lesson: Lesson) -> list[Block]:
    states = map(lesson.state_text, range(len(lesson.optimum)))
    best = action_texts(lesson, lesson.optimal_rows)
    rows = list(zip(states, map(maths, lesson.optimum), best, strict=True))
    word = lesson.problem.criterion.value_word(lesson.model)
    stage = ", at the first stage" * (lesson.criterion == "finite-horizon")
    return [f"The optimum{stage}:", *abridged(["state", word, "optimal action"], rows, "lrl")]
