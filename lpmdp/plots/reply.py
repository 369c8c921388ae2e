"""Nature's reply to one (state, action), as the plots and the report show it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from lpmdp.arithmetic.arrays import Array, first_true
from lpmdp.bellman.step import Transport
from lpmdp.errors import InputError
from lpmdp.model.labels import Label
from lpmdp.plots.axes import expect, likeliest_rows
from lpmdp.solvers.criteria import UNDISCOUNTED
from lpmdp.solvers.horizon import StagedSolution
from lpmdp.solvers.solution import Solution

#: Up to this many states are all shown. Of more, those with this share of the largest mass.
_ALL_SHOWN, _VISIBLE = 15, 1e-3


class Transfer(NamedTuple):
    """Mass that nature carries between two outcomes, which are given by their positions."""

    source: int
    target: int
    mass: float


@dataclass(frozen=True, eq=False)
class Reply:
    """What nature does in one row of a solution."""

    solution: Solution
    row: int

    @classmethod
    def to(cls, solution: Solution, state: Label = None, action: Label = None) -> "Reply":
        """Of the rows that fit what is asked, the one in which nature changes Q most."""
        expect(solution, Solution, "lpmdp.solve")
        solution.problem.criterion.require(
            "the plot of a step", "discounted", "finite-horizon", *UNDISCOUNTED
        )
        model, choices = solution.model, solution.model.choices
        model.require_law()
        if state is not None and action is not None:
            return cls(solution, choices.row(state, action))
        if state is not None:
            return cls(solution, int(likeliest_rows(solution)[model.states.index(state)]))
        if action is None:
            rows = likeliest_rows(solution)
        else:
            rows = np.flatnonzero((choices.action == model.actions.index(action)) & choices.is_live)
        stops = solution.problem.criterion.stopping_states(model)
        effect = np.where(stops[choices.state], -1, _effects(solution))[rows]
        # The first of those that tie up to rounding, so that every back end picks the same.
        first = first_true(effect >= effect.max(initial=0) * (1 - 1e-7))
        if action is not None and first is None:
            raise InputError(f"no state allows the action {action!r}. Choose another.")
        return cls(solution, int(rows[first or 0]))

    @property
    def subject(self) -> str:
        """What the laws are of, to begin a title that ends with the pair."""
        return "The noise in" if self.solution.model.listing.noise else "The next state from"

    @cached_property
    def laws(self) -> Array:
        """The nominal law and nature's, with a column for each outcome."""
        model = self.solution.model
        laws = np.zeros((2, len(model.outcomes)))
        for law, kernel in zip(laws, (model.kernel, self.solution.worst_case), strict=True):
            entries = kernel.entries(self.row)
            law[kernel.outcome[entries]] = kernel.probabilities()[entries]
        return laws

    @property
    def visible_outcomes(self) -> Array:
        """The positions of the outcomes that are worth a place on an axis."""
        masses = self.laws.max(axis=0)
        return np.flatnonzero((masses > _VISIBLE * masses.max()) | (len(masses) <= _ALL_SHOWN))

    @property
    def has_plan(self) -> bool:
        """Whether nature's law comes with a transport plan."""
        problem = self.solution.problem
        return problem.balls is not None and not problem.is_optimistic

    @cached_property
    def plan(self) -> Transport:
        """The plan and its multiplier. See `has_plan`."""
        step: Any = self.solution.best_row_values.step
        plan: Transport = step.transport(self.row)
        return plan

    @cached_property
    def moves(self) -> list[Transfer]:
        """The mass that the plan, if any, carries between outcomes, with the largest first."""
        if not self.has_plan:
            return []
        source, target, mass, _ = self.plan
        moves = map(Transfer, source.tolist(), target.tolist(), mass.astype(float).tolist())
        real = [move for move in moves if move.source != move.target and move.mass > 0]
        return sorted(real, key=lambda move: -move.mass)


def _effects(solution: Solution) -> Array:
    """For each row, how far Q lies from what the nominal law would give.

    Without a discount Q may be infinite, so this is how far nature's law lies from the nominal one.
    """
    model, kernel = solution.model, solution.model.kernel
    if not solution.problem.criterion.uses_discount:
        moved = abs(solution.worst_case.tocsr() - kernel.tocsr()).sum(axis=1)
        return np.ravel(moved)[model.choices.pairs]
    later = solution.value if solution.is_stationary else cast(StagedSolution, solution).values[1]
    future = float(model.discount) * later.astype(float)[kernel.successor]
    outcomes = (model.rewards.along(kernel) + future) * kernel.probabilities()
    nominal = np.add.reduceat(outcomes, kernel.start[:-1])
    effects: Array = np.abs(model.sign * nominal - solution.best_row_values.q.astype(float))
    return effects
