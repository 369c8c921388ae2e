"""`exercise`: a problem sheet, its solution and its model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import numpy as np

from lpmdp.ambiguity.ball import Ball
from lpmdp.arithmetic.rationals import fraction_text, rational
from lpmdp.display import FORMATS, ROWS, Block, Heading, Result
from lpmdp.errors import InputError, located, one_of
from lpmdp.files import PathLike, read_text, write_text, writing_together
from lpmdp.formats.documents.schema import parse_document, read_table
from lpmdp.formats.documents.writing import inline, to_document, toml_text
from lpmdp.markup import maths
from lpmdp.model.mdp import MDP
from lpmdp.model.parameters import whole
from lpmdp.solvers.horizon import FiniteHorizon
from lpmdp.teaching.data import restated
from lpmdp.teaching.gradebook import part_name
from lpmdp.teaching.iterations import ITERATIONS, action_texts, policy_iteration, value_iteration
from lpmdp.teaching.lesson import Lesson
from lpmdp.teaching.marking import (
    Finding,
    Mark,
    mark_number,
    mark_policy,
    mark_value,
    mark_vector,
    verdict,
)
from lpmdp.teaching.ordinary_program import worked_program
from lpmdp.teaching.problems import STORIES, draw_problem, instructive_step
from lpmdp.teaching.programs import StepProgram
from lpmdp.teaching.steps import worked_step
from lpmdp.teaching.typesetting import Document, readable, vector

#: The most states in a problem, and the most problems for one seed.
STATES, VARIANTS = 5, 1000
#: A model holds no criterion, so its file begins with this comment if the sheet has another.
_GOAL = "# `lpmdp exercise --check` reads this line: "


class Question(NamedTuple):
    """What a sheet asks, how it is worked, and how each part of the answer is marked."""

    title: str
    text: str
    work: Callable[[], list[Block]]
    parts: dict[str, Callable[[Any], Finding]]


@dataclass(frozen=True, eq=False, repr=False)
class Exercise(Result):
    """One variant of a homework. It prints as its sheet, which gives nothing away."""

    #: None for the instructor's own model.
    seed: int | None
    variant: int
    _lesson: Lesson
    _exact: bool = False

    @property
    def model(self) -> MDP:
        """The model, which carries the sheet's ball."""
        return self._lesson.model

    @property
    def ball(self) -> Ball | None:
        """The sheet's ball."""
        return self.model.ball

    @cached_property
    def sheet(self) -> Document:
        """The problem and its questions."""
        parts: list[Block] = [Heading(self._title, 1), *self._statement()]
        for k, question in enumerate(self._questions, 1):
            asked = f"{question.text} Hand in: {', '.join(question.parts)}."
            parts += [Heading(f"{k}. {question.title}"), asked]
        return Document(parts)

    @cached_property
    def solution(self) -> Document:
        """The questions, each with its answer and the work that leads to it."""
        seed = "" if self.seed is None else f" (seed {self.seed})"
        parts: list[Block] = []
        for k, question in enumerate(self._questions, 1):
            parts += [Heading(f"{k}. {question.title}"), question.text, *question.work()]
        title = Heading(f"Solution: {self._title}{seed}", 1)
        return Document([title, *self._statement(), *(parts if self._exact else readable(parts))])

    @cached_property
    def parts(self) -> dict[str, Callable[[Any], Finding]]:
        """What the sheet says to hand in, with the function that marks each."""
        return {name: judge for each in self._questions for name, judge in each.parts.items()}

    def check(
        self,
        value: Any = None,
        policy: Any = None,
        *,
        robust: bool = True,
        answers: Mapping[str, Any] | None = None,
    ) -> Mark:
        """Mark the optimal value and policy or, with `robust=False`, the ordinary ones.

        `answers` has any of the sheet's `parts`, such as `{"step": "7/2", "v1": [1, 2, 3]}`.
        """
        prefix = "ordinary-" if self.ball and not robust else ""
        given = [(f"{prefix}value", value), (f"{prefix}policy", policy), *(answers or {}).items()]
        findings = []
        for name, answer in given:
            if answer is not None:
                with located(part := part_name(name, self.parts)):
                    found = self.parts[part](answer)
                findings.append(found._replace(text=f"{part}: {found.text}"))
        return verdict(self._lesson, findings)

    def files(self, style: str | None = None) -> dict[str, str]:
        """The text of the sheet, the solution and the model, by the name of its file."""
        styles = ["markdown", "latex"] if style is None else [one_of(style, FORMATS, "format")]
        documents = {
            f"{name}-{self.variant}{FORMATS[each]}": document.render(each)
            for name, document in (("sheet", self.sheet), ("solution", self.solution))
            for each in styles
        }
        stored, losses = to_document(self.model)
        if losses:
            raise InputError(f"answers could not be checked against the model's file: {losses[0]}")
        return documents | {
            f"model-{self.variant}.toml": _goal_line(self._lesson) + toml_text(stored)
        }

    def save(
        self, folder: PathLike, style: str | None = None, *, force: bool = False
    ) -> list[Path]:
        """Write `files`, by default in both Markdown and LaTeX. See `write_folder`."""
        return write_folder(folder, self.files(style), force)

    def blocks(self) -> list[Block]:
        """The sheet."""
        return self.sheet.blocks()

    def to_dict(self) -> dict[str, Any]:
        """The seed, the variant and the text of the sheet."""
        return {"seed": self.seed, "variant": self.variant} | self.sheet.to_dict()

    def _repr_markdown_(self) -> str:
        return self.sheet.markdown()

    def _repr_html_(self) -> None:
        """Nothing, as for any `Document`."""

    @property
    def _title(self) -> str:
        name = self.model.name if self.seed is None else "Robust decisions"
        return f"{name or 'Exercise'}, variant {self.variant}"

    def _statement(self) -> list[Block]:
        lesson, model = self._lesson, self.model
        if self.seed is None:
            rule = "In the robust problem nature sees your action, and picks any law in the ball."
            return [*lesson.preamble(), *restated(lesson), *[rule] * bool(lesson.balls)]
        assert lesson.balls
        story = STORIES[(self.seed + self.variant) % len(STORIES)].format(top=model.states[-1])
        radius = maths(f"ε = {fraction_text(lesson.balls.radius)}")
        return [
            f"{story} You maximise the sum of these rewards, discounted by "
            f"{maths(f'α = {fraction_text(model.discount)}')} each period.",
            *restated(lesson),
            "In the robust problem nature sees your action, and may replace its law by any law on "
            f"the states within Wasserstein distance {radius} of it. The order is "
            f"{maths('q = 1')} and the metric is {maths('d(i,j) = |i - j|')}.",
        ]

    @cached_property
    def _questions(self) -> list[Question]:
        lesson = self._lesson
        iterates = [] if lesson.criterion == "finite-horizon" else [_iterates(lesson)]
        if lesson.balls:
            first = _optimum(
                lesson.ordinary, "The ordinary problem", "ordinary-", " if nature changes nothing"
            )
            return [
                first,
                _step(lesson),
                *iterates,
                _optimum(lesson, "The robust problem", "", " against nature"),
            ]
        questions = [*iterates, _optimum(lesson, "The optimum", "", "")]
        if lesson.criterion == "discounted" and len(self.model.choices) <= ROWS:
            questions.append(_program(lesson))
        return questions


def _optimum(lesson: Lesson, title: str, prefix: str, when: str) -> Question:
    is_staged = lesson.criterion == "finite-horizon"

    def work() -> list[Block]:
        tied = action_texts(lesson, lesson.optimal_rows)
        policy = ", ".join(
            text.replace(", ", " or ") if len(rows) > 1 else text
            for text, rows in zip(tied, lesson.optimal_rows, strict=True)
        )
        answer = f"Answer: {maths(f'V = {vector(lesson.optimum)}')}, with the policy ({policy})."
        return [answer, *(value_iteration if is_staged else policy_iteration)(lesson, ITERATIONS)]

    word = lesson.problem.criterion.value_word(lesson.model)
    text = f"Find the optimal {word} and policy{' at the first stage' * is_staged}{when}."
    parts = {"value": mark_value, "policy": mark_policy}
    return Question(title, text, work, {prefix + x: partial(f, lesson) for x, f in parts.items()})


def _step(lesson: Lesson) -> Question:
    v, choices = lesson.ahead(lesson.ordinary.solution), lesson.model.choices
    program = instructive_step(lesson, v)
    program = program or StepProgram.most_harmful(lesson, np.arange(len(choices)), v)
    data = program.data

    def mark_multiplier(entry: Any) -> Finding:
        price = rational(entry, "the answer")
        is_optimal = price >= 0 and data.dual(price) == data.dual(data.greedy_price)
        return mark_number(price if is_optimal else data.greedy_price, entry)

    answer = (
        f"Answer: both programs have the value {maths(program.value)}, with "
        f"{maths(f'λ = {fraction_text(data.greedy_price)}')}."
    )
    return Question(
        "One step",
        f"Let {maths('v')} be {lesson.ahead_words} from question 1. For "
        f"{choices.describe(program.row)}, write the worst mean of {lesson.summand} "
        "over nature's laws as a linear program, "
        "and write its dual. Solve both, for the step's value and the multiplier of the budget "
        f"{maths('ε^q')}, and check complementary slackness.",
        lambda: [answer, *worked_step(program, 3)],
        {"step": partial(mark_number, program.value), "multiplier": mark_multiplier},
    )


def _iterates(lesson: Lesson) -> Question:
    first = lesson.backup(lesson.start)[1]
    iterates = {"v1": first, "v2": lesson.backup(first)[1]}
    ends = ", but for the terminal states' payoffs" * lesson.model.has_payoffs
    return Question(
        "Value iteration",
        f"Starting from {maths('v[0] = 0')}{ends}, find the iterates {maths('v[1]')} and "
        f"{maths('v[2]')}{' of the robust problem' * bool(lesson.balls)}.",
        partial(value_iteration, lesson, 2),
        {name: partial(mark_vector, lesson, v) for name, v in iterates.items()},
    )


def _program(lesson: Lesson) -> Question:
    return Question(
        "The linear program",
        "Write the problem as a linear program whose objective is the mean of the value over the "
        "states, and write its dual. Solve both.",
        partial(worked_program, lesson),
        {"objective": partial(mark_number, lesson.optimum.sum() / len(lesson.optimum))},
    )


def exercise(
    seed: int = 0,
    variant: int = 1,
    *,
    states: int = 3,
    model: MDP | None = None,
    ball: Ball | None = None,
    criterion: str = "discounted",
    horizon: int | None = None,
    terminal_rewards: Any = None,
    exact: bool = False,
) -> Exercise:
    """A homework on your own model, or on a seeded one whose policy the ball changes.

    Args:
        seed: The same seed and variant always give the same problem.
        variant: Which of the seed's problems, counted from 1. It also names the files.
        states: From 3 to 5.
        model: Your own model, in place of a seeded one. The other arguments are as for `explain`.

    >>> homework = exercise(seed=1)
    >>> bool(homework.check(value=[0, 0, 0]))
    False
    """
    if isinstance(seed, MDP):
        raise InputError("the first argument is the seed. Write `exercise(model=..., ball=...)`.")
    seed, variant = whole(seed, "seed", 0), whole(variant, "variant", 1, VARIANTS)
    goal = {"criterion": criterion, "horizon": horizon, "terminal_rewards": terminal_rewards}
    if model is not None:
        if (seed, states) != (0, 3):
            raise InputError(
                "a seed and a number of states draw a model. Leave them out, or yours."
            )
        if Lesson.of(model, ball, **goal).balls and ball:
            ball = ball.completed_by(model.ball)
        return Exercise(None, variant, Lesson.of(model.replace(ball=ball), ball, **goal), exact)
    if ball or horizon or terminal_rewards is not None or criterion != "discounted":
        raise InputError("a drawn problem is discounted, and has its own ball. Give a model too.")
    random, states = Random(f"{seed}/{variant}"), whole(states, "states", 3, STATES)
    return Exercise(seed, variant, draw_problem(random, states, f"variant-{variant}"), exact)


def _goal_line(lesson: Lesson) -> str:
    criterion = lesson.problem.criterion
    goal: dict[str, Any] = {"criterion": lesson.criterion}
    if isinstance(criterion, FiniteHorizon):
        goal = {"horizon": criterion.stages, "terminal_rewards": list(lesson.start)}
    return f"{_GOAL}{inline(goal, ' = ')}\n" * (lesson.criterion != "discounted")


def sheet_goal(source: str) -> dict[str, Any]:
    """The keywords of the criterion that a sheet asks about, if `source` is its model's file."""
    with located(source):
        line = read_text(source).partition("\n")[0] if source.endswith(".toml") else ""
        if not line.startswith(_GOAL):
            return {}
        goal = parse_document(line.replace(_GOAL, "goal = ").rstrip(), "TOML")["goal"]
        return read_table(goal, ["criterion", "horizon", "terminal_rewards"])


def write_folder(folder: PathLike, files: dict[str, str], force: bool) -> list[Path]:
    """Write all the files or, if that would lose an edited sheet or another seed's, none."""
    texts = {Path(folder, name): text for name, text in files.items()}
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
        for path, text in texts.items():
            if not force and path.exists() and path.read_bytes() != text.encode():
                raise InputError(
                    f"{path} exists and holds something else, so nothing was written. Choose "
                    "another folder, or add --force (force=True) to replace it."
                )
    except OSError as error:
        raise InputError(
            f"{folder}: the folder cannot be used ({error.strerror}). Choose another."
        ) from None
    with writing_together():
        for path, text in texts.items():
            write_text(path, text)
    return list(texts)
