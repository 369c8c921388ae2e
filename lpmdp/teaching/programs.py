"""The two linear programs of one step, solved as one would by hand.

The exact solver gives the value. `Row.segments` reaches it again move by move, and the result is
accepted only if the plan, the dual solution and the solver all give the same number.
"""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from lpmdp.arithmetic.arrays import Array
from lpmdp.arithmetic.rationals import Rational, fraction_text
from lpmdp.bellman.costs import ExactCosts
from lpmdp.bellman.row import Row
from lpmdp.errors import InputError, SolverError
from lpmdp.files import PathLike, replacing
from lpmdp.markup import maths
from lpmdp.teaching.lesson import IRRATIONAL, Lesson


@dataclass(frozen=True, eq=False)
class StepProgram:
    """A `Row` as a lesson shows it: here costs are not negated."""

    lesson: Lesson
    row: int
    v: Array
    data: Row

    @classmethod
    def of(cls, lesson: Lesson, row: int, v: Array) -> "StepProgram":
        """The program of `row`, where v is the value of the next state."""
        balls, signed = lesson.balls, lesson.model.sign * v
        assert balls
        costs = ExactCosts(balls.geometry, balls.order, bits=64)
        data = Row.of(balls, row, signed, costs)
        if not costs.is_rational:
            raise InputError(IRRATIONAL)
        solved, _ = lesson.step.values(signed, np.array([row]))
        if not data.primal(data.greedy_plan) == data.dual(data.greedy_price) == solved[0]:
            raise SolverError("the worked step disagrees with the solver. Please report this.")
        return cls(lesson, row, v, data)

    @classmethod
    def most_harmful(cls, lesson: Lesson, rows: Array, v: Array) -> "StepProgram":
        """The program of the one among `rows` in which nature does most harm."""
        rows = rows[lesson.model.choices.is_live[rows]]
        if not len(rows):
            raise InputError(
                "there is no such step: a terminal state has none, nor has an action that no state "
                "allows. Choose another --state or --action."
            )
        harm = lesson.model.sign * (lesson.ordinary.q(v) - lesson.q(v))
        return cls.of(lesson, int(rows[np.argmax(harm[rows])]), v)

    @property
    def sign(self) -> int:
        """1 if nature minimises, and -1 if she maximises."""
        return self.lesson.model.sign

    @cached_property
    def f(self) -> Array:
        """R + αv for each outcome."""
        return self.sign * self.data.f

    @property
    def nominal(self) -> Rational:
        """The mean of f if nothing moves."""
        return self.data.p @ self.f[self.data.home]

    @property
    def value(self) -> Rational:
        """The optimum of both programs."""
        return self.sign * self.data.primal(self.data.greedy_plan)

    @property
    def spent(self) -> Rational:
        """The cost of nature's plan."""
        return (self.data.greedy_plan * self.data.cost).sum()

    @cached_property
    def potentials(self) -> Array:
        """u[i]: nature's best outcome for source i, when budget is charged at λ."""
        return self.sign * self.data.potentials(self.data.greedy_price)

    @property
    def slack(self) -> Array:
        """By how much each dual constraint holds."""
        charge = self.data.greedy_price * self.data.cost
        slack: Array = self.sign * (self.f - self.potentials[:, None]) + charge
        return slack

    @cached_property
    def symbols(self) -> list[str]:
        """What formulas call each outcome."""
        return [self.lesson.symbol(w, self.lesson.model.outcomes) for w in self.data.outcomes]

    @property
    def law_text(self) -> str:
        """Nature's law, as formulas."""
        law = zip(self.symbols, self.data.greedy_plan.sum(axis=0), strict=True)
        return ", ".join(maths(f"P({j}) = {fraction_text(mass)}") for j, mass in law if mass)

    def export(self, path: PathLike) -> None:
        """Write the primal program as an .lp or .mps file, and check that HiGHS solves it."""
        import highspy

        if Path(path).suffix not in (".lp", ".mps"):
            raise InputError(f"{path}: unknown kind of program. Use a name ending in .lp or .mps.")
        highs = self._in_highs()
        with replacing(path) as scratch:
            scratch.touch()  # HiGHS would not say why a file cannot be written.
            highs.writeModel(str(scratch))
            if scratch.read_bytes().split()[-1:] not in ([b"end"], [b"ENDATA"]):
                raise OSError(0, "it was cut short")  # Nor does it notice a full disk.
            highs.readModel(str(scratch))
            highs.run()
            miss = abs(highs.getObjectiveValue() - self.value)
            solved = highs.getModelStatus() == highspy.HighsModelStatus.kOptimal
            if not (solved and miss <= 1e-6 * np.abs(self.f).max()):
                raise SolverError(
                    f"{path} was not written: in floats, HiGHS does not reach this step's value. "
                    "Rescale the rewards or the coordinates to be nearer 1."
                )

    def _in_highs(self) -> Any:
        import highspy

        data, highs = self.data, highspy.Highs()
        highs.silent()
        # Positions make the names: both formats forbid many characters, even a minus sign.
        for i in data.sources:
            for j, outcome in zip(data.outcomes, self.f, strict=True):
                highs.addVariable(obj=float(outcome), name=f"move_{i}_{j}")
        columns = np.arange(data.cost.size).reshape(data.cost.shape)
        rows = [
            (f"mass_{i}", mass, mass, own, np.ones(len(own)))
            for i, mass, own in zip(data.sources, data.p, columns, strict=True)
        ]
        paid = data.cost > 0
        rows.append(("budget", -np.inf, data.budget, columns[paid], data.cost[paid].astype(float)))
        for k, (name, low, high, indices, entries) in enumerate(rows):
            highs.addRow(float(low), float(high), len(indices), indices, entries)
            highs.passRowName(k, name)
        senses = highspy.ObjSense
        highs.changeObjectiveSense(senses.kMinimize if self.sign > 0 else senses.kMaximize)
        return highs
