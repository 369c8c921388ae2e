"""The story of one step: its numbers, both programs, nature's moves and the proof of optimality."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lpmdp.arithmetic.rationals import Rational, fraction_text
from lpmdp.display import Block, Heading, Lines
from lpmdp.markup import maths
from lpmdp.teaching.programs import StepProgram
from lpmdp.teaching.typesetting import abridged, factor, linear, program_lines

#: Programs with more variables than this are stated with Σ, and not term by term.
VARIABLES = 48
#: The most terms in a printed sum of numbers, and the most columns of costs.
TERMS, COST_COLUMNS = 12, 6


def worked_step(program: StepProgram, level: int) -> list[Block]:
    """All five sections, under headings of this level."""
    story = _Story(program)
    return [
        Heading("The numbers", level),
        *story.numbers(),
        Heading("The primal program", level),
        *story.primal(),
        Heading("The dual program", level),
        *story.dual(),
        Heading("Nature's moves", level),
        *story.moves(),
        Heading("Complementary slackness", level),
        *story.slackness(),
    ]


def products(weights: Sequence[Rational], values: Sequence[Rational], in_symbols: str) -> str:
    """Σ weight·value with its numbers, or `in_symbols` if there are too many."""
    terms = [f"{factor(w)}·{factor(x)}" for w, x in zip(weights, values, strict=True) if w]
    return " + ".join(terms) if len(terms) <= TERMS else in_symbols


class _Story:
    def __init__(self, program: StepProgram) -> None:
        self.program, self.lesson = program, program.lesson
        self.outcomes = self.lesson.model.outcomes
        self.i = [self.lesson.symbol(w, self.outcomes) for w in program.data.sources]
        self.j = program.symbols
        self.has_noise = self.lesson.model.listing.noise is not None
        self.one = "an outcome" if self.has_noise else "a state"
        self.pairs = list(np.ndindex(*program.data.cost.shape))
        self.is_small = len(self.pairs) <= VARIABLES
        self.minimises = program.sign > 0

    def unknown(self, i: int, j: int) -> str:
        return f"π[{self.i[i]},{self.j[j]}]"

    def numbers(self) -> list[Block]:
        program, lesson = self.program, self.lesson
        assert lesson.balls
        p = np.zeros(len(self.j), object)
        p[program.data.home] = program.data.p
        ahead = "y[j]" if self.has_noise else "j"
        reached = [lesson.symbol(y) for y in program.data.next_state]
        columns: dict[str, Any] = {
            "p[j]": p,
            "r[j]": program.sign * program.data.reward,
            **({ahead: reached} if self.has_noise else {}),
            f"v({ahead})": program.v[program.data.next_state],
            "f[j]": program.f,
        }
        if len(self.i) <= COST_COLUMNS:
            columns |= {
                f"c[{i},j]": cost for i, cost in zip(self.i, program.data.cost, strict=True)
            }
        rows = [
            [lesson.state_text(w, self.outcomes), *(maths(each[j]) for each in columns.values())]
            for j, w in enumerate(program.data.outcomes)
        ]
        future = linear([(lesson.model.discount, f"v({ahead})")])
        order = fraction_text(lesson.balls.order)
        subject = f"The next state {maths('j')}"
        if self.has_noise:
            subject = f"The outcome {maths('j')}, which leads to the state {maths(ahead)},"
        return [
            f"{subject} has nominal probability {maths('p[j]')} and "
            f"{lesson.noun} {maths('r[j]')}, so reaching it comes to "
            f"{maths(f'f[j] = r[j] + {future}')}. Moving a unit of mass from "
            f"{maths('i')} to {maths('j')} costs nature {maths('c[i,j] = d(i,j)^q')} with "
            f"{maths(f'q = {order}')}, out of a budget of "
            f"{maths(f'B = ε^q = {fraction_text(program.data.budget)}')}.",
            *abridged(
                [f"{self.outcomes.noun} {maths('j')}", *map(maths, columns)],
                rows,
                "l" + "r" * len(columns),
            ),
        ]

    def primal(self) -> list[Block]:
        program = self.program
        objective, spending = "Σ[i,j] f[j]·π[i,j]", "Σ[i,j] c[i,j]·π[i,j]"
        masses = [f"{maths('Σ[j] π[i,j] = p[i]')} for each {maths('i')}"]
        if self.is_small:
            objective = linear((program.f[j], self.unknown(i, j)) for i, j in self.pairs)
            spending = linear((program.data.cost[i, j], self.unknown(i, j)) for i, j in self.pairs)
            masses = [
                maths(" + ".join(self.unknown(i, j) for j in range(len(self.j))) + f" = {mass}")
                for i, mass in enumerate(map(fraction_text, program.data.p))
            ]
        budget = maths(f"{spending} ≤ {fraction_text(program.data.budget)}")
        note = (
            f"Abridged: its {len(self.pairs):,} variables are not written out. "
            "An exported .lp or .mps file has them all."
        )
        return [
            f"Nature chooses the mass {maths('π[i,j] ≥ 0')} to carry from {maths('i')} to "
            f"{maths('j')}, where {maths('i')} is {self.one} of positive nominal probability.",
            program_lines(self.minimises, objective, [*masses, budget]),
            *([] if self.is_small else [note]),
        ]

    def dual(self) -> list[Block]:
        program, relation = self.program, "≤" if self.minimises else "≥"
        sign = "-" if self.minimises else "+"
        objective = f"Σ[i] p[i]·u[i] {sign} B·λ"
        lines = [f"{maths(f'u[i] {sign} c[i,j]·λ {relation} f[j]')} for each {maths('i, j')}"]
        if self.is_small:
            u = [f"u[{i}]" for i in self.i]
            objective = linear(
                [*zip(program.data.p, u, strict=True), (-program.sign * program.data.budget, "λ")]
            )
            lines = [
                ",   ".join(
                    maths(f"{linear([(1, u[i]), (-program.sign * c, 'λ')])} {relation} {f}")
                    for c, f in zip(cost, map(fraction_text, program.f), strict=True)
                )
                for i, cost in enumerate(program.data.cost)
            ]
        return [
            f"Each mass constraint has a free variable {maths('u[i]')}, the budget has "
            f"{maths('λ ≥ 0')}, and each {maths('π[i,j]')} gives one constraint.",
            program_lines(not self.minimises, objective, lines),
        ]

    def moves(self) -> list[Block]:
        program = self.program
        mean = products(list(program.data.p), list(program.f[program.data.home]), "Σ[j] p[j]·f[j]")
        start = (
            f"If nothing moves, the mean of {maths('f')} is "
            f"{maths(f'{mean} = {fraction_text(program.nominal)}')}."
        )
        made = [move for move in program.data.segments if move.mass]
        if not made:
            reason = "has no budget" if program.data.segments else "has no move that would help her"
            return [f"{start} Nature {reason}, so that is the value of the step."]
        rows, left, value = [], program.data.budget, program.nominal
        for k, move in enumerate(made, 1):
            left -= move.mass * move.price
            value -= program.sign * move.mass * move.gain
            numbers = move.gain, move.price, move.rate, move.mass, left, value
            route = self.i[move.i], self.j[move.at], self.j[move.to]
            rows.append([str(k), *map(maths, [*route, *numbers])])
        headers = ["move", "source", "from", "to", "gain", "price", "rate", "mass"]
        return [
            f"{start} A move takes the mass of one source from where it now is to {self.one} of "
            f"{'lower' if self.minimises else 'higher'} {maths('f')}. For each unit of mass, its "
            f"gain is the change in {maths('f')} and its price is the rise in {maths('c')}. Nature "
            "always makes the move with the best rate, gain over price, as far as her budget goes.",
            *abridged([*headers, "budget left", "mean"], rows, "r" * 10),
            f"{'No useful move is left' if left else 'The budget is spent'}. "
            f"The worst law is {program.law_text}.",
        ]

    def slackness(self) -> list[Block]:
        program = self.program
        best, sign = ("min", "+") if self.minimises else ("max", "-")
        price, budget = fraction_text(program.data.greedy_price), fraction_text(program.data.budget)
        reason = (
            "the rate of the first move that nature cannot afford in full"
            if program.data.greedy_price
            else "since more budget would not help nature"
        )
        rows = []
        for (i, j), slack in np.ndenumerate(program.slack):
            mass, u = program.data.greedy_plan[i, j], program.potentials[i]
            if self.is_small or mass:
                cells = self.i[i], self.j[j], mass, u + program.sign * slack, u, slack
                rows.append(list(map(maths, cells)))
        abridgement = "" if self.is_small else " Abridged: the table has only pairs with mass."
        charged = f"f[j] {sign} λ·c[i,j]"
        headers = [*map(maths, ["i", "j", "π[i,j]", charged, "u[i]"]), "slack"]
        value, spent = fraction_text(program.value), fraction_text(program.spent)
        primal = products(
            list(program.data.greedy_plan.sum(axis=0)), list(program.f), "Σ[j] P(j)·f[j]"
        )
        dual = products(list(program.data.p), list(program.potentials), "Σ[i] p[i]·u[i]")
        dual += f" {'-' if self.minimises else '+'} {budget}·{price}"
        return [
            f"Take {maths(f'λ = {price}')}, {reason}, and "
            f"{maths(f'u[i] = {best}[j] ({charged})')}, which satisfies every dual constraint. "
            f"Mass travels only where the constraint has no slack.{abridgement}",
            *abridged(headers, rows, "r" * 6),
            f"The budget has a positive price only if it is spent: "
            f"{maths(f'λ·(B - Σ[i,j] c[i,j]·π[i,j]) = {price}·({budget} - {spent}) = 0')}. "
            "So the two objectives meet, and both solutions are optimal.",
            Lines(
                [f"primal: {maths(f'{primal} = {value}')}", f"dual: {maths(f'{dual} = {value}')}"]
            ),
        ]
