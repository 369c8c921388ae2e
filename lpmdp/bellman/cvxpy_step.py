"""What the steps through cvxpy have in common. Each row, or each state, has its own program."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np

from lpmdp import limits
from lpmdp.ambiguity.sets import AmbiguitySets
from lpmdp.arithmetic.arrays import Array
from lpmdp.bellman.shared import SharedStep
from lpmdp.bellman.step import RowStep, Step, joined
from lpmdp.markov.laws import Laws
from lpmdp.progress import Progress

#: The variables in one cvxpy program. cvxpy and a solver need about a kilobyte for each.
PROGRAM_VARIABLES = 4_000_000


class ProgramStep(Step):
    """Records nature's law in each row, and the solvers that were run."""

    #: What to do when the programs are too large.
    remedy: ClassVar[str]

    def __init__(self, sets: AmbiguitySets, solver: str | None, sizes: Array | None) -> None:
        """`sizes` counts the variables of each program. None says that they are kept small."""
        super().__init__(sets.model, exact=False)
        self.sets, self._solver, self._sizes = sets, solver, sizes
        self._laws: dict[int, tuple[Array, Array]] = {}
        self._runs: Counter[str] = Counter()

    @property
    def backend(self) -> str:  # type: ignore[override]
        """For example `cvxpy with HIGHS`, naming each solver that ran."""
        return f"cvxpy with {' and '.join(self._runs)}" if self._runs else "cvxpy"

    def outcome_laws(self, rows: Array) -> Laws:
        """See `Step.outcome_laws`."""
        return joined([self._laws[row] for row in rows.tolist()])

    def _collected(self, programs: Array, answers: Iterator[tuple[float, float]]) -> Array:
        """The optima of `programs` and their errors. Raises if they are past the limits."""
        noun, results = self.sets.program_noun, []
        if self._sizes is not None:
            sizes, remedy = self._sizes[programs], self.remedy
            limits.require(sizes.max(), PROGRAM_VARIABLES, f"variables in one {noun}", remedy)
            limits.require(
                sizes.sum(), limits.CVXPY_BACKUP, "variables in one cvxpy backup", remedy
            )
        with Progress(f"Solving {noun}s", "programs", len(programs)) as progress:
            for answer in answers:
                results.append(answer)
                progress.advance()
        return np.array(results).T


class RowByRowStep(ProgramStep, RowStep):
    """A step that gives each row a program of its own."""

    @abstractmethod
    def solve_rows(self, v: Array, rows: list[int]) -> Iterator[tuple[float, float]]:
        """Each row's Q and its error."""

    def values(self, v: Array, rows: Array, slack: float = 0.0) -> tuple[Array, Any]:
        """See `Step.values`."""
        q, errors = self._collected(rows, self.solve_rows(v, rows.tolist()))
        return q, float(errors.max())


class StateAnswer(NamedTuple):
    """What a state's program gives. The last three have an entry for each action."""

    value: float
    error: float
    q: Array
    weight: Array
    #: The outcomes and their probabilities.
    laws: list[tuple[Array, Array]]


class StateByStateStep(ProgramStep, SharedStep):
    """A step that gives each state a program of its own."""

    remedy = "Use a built-in set with the compiled back end, or fewer states."

    def __init__(self, sets: AmbiguitySets, solver: str | None) -> None:
        sizes = np.add.reduceat(sets.program_sizes(), sets.model.choices.start[:-1])
        super().__init__(sets, solver, sizes)

    @abstractmethod
    def solve_state(self, v: Array, rows: range, weight: Array | None) -> StateAnswer:
        """Nature's reply to the policy `weight` or, without one, a saddle point."""

    def optima(self, v: Array, rows: Array) -> tuple[Array, Array]:
        """Only the states of `rows` are solved."""
        states, place = np.unique(self.model.choices.state[rows], return_inverse=True)
        values, errors = self._collected(states, self._solve_states(v, states, False))
        return values[place], errors[place]

    def _play(self, v: Array, is_given: bool, slack: float) -> tuple[Array, Any]:
        states = np.arange(len(v))
        values, errors = self._collected(states, self._solve_states(v, states, is_given))
        return values, float(errors.max())

    def _solve_states(
        self, v: Array, states: Array, is_given: bool
    ) -> Iterator[tuple[float, float]]:
        for rows in map(self.model.choices.rows_of, states.tolist()):
            found = self.solve_state(v, rows, self.weight[rows] if is_given else None)
            self.q[rows], self.weight[rows] = found.q, found.weight
            self._laws.update(zip(rows, found.laws, strict=True))
            yield found.value, found.error
