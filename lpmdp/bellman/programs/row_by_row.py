"""What the two cvxpy steps share: one program for each row, solved in turn."""

from abc import abstractmethod
from collections import Counter
from typing import Any, ClassVar

import numpy as np

from lpmdp import limits
from lpmdp.arithmetic.arrays import Array
from lpmdp.bellman.step import Laws, Step, joined
from lpmdp.model.mdp import MDP
from lpmdp.progress import Progress

#: The variables in one program. cvxpy and a solver need about a kilobyte for each.
PROGRAM_VARIABLES = 4_000_000


class RowByRowStep(Step):
    """Subclasses solve a row, and record its law and the solvers that they used."""

    #: What the programs are called, and what to do when they are too large.
    noun: ClassVar[str]
    remedy: ClassVar[str]

    def __init__(self, model: MDP, sizes: Array | None) -> None:
        """`sizes` counts the variables of each row. None says that the programs are kept small."""
        super().__init__(model, exact=False)
        self._sizes = sizes
        self._laws: dict[int, tuple[Array, Array]] = {}
        self._runs: Counter[str] = Counter()

    @abstractmethod
    def _solve(self, v: Array, row: int) -> tuple[float, float]:
        """The row's Q, and its error."""

    def values(self, v: Array, rows: Array, slack: float = 0.0) -> tuple[Array, Any]:
        """See `Step.values`."""
        if self._sizes is not None:
            sizes, remedy = self._sizes[rows], self.remedy
            limits.require(sizes.max(), PROGRAM_VARIABLES, f"variables in one {self.noun}", remedy)
            limits.require(sizes.sum(), limits.CVXPY_SWEEP, "variables in one cvxpy sweep", remedy)
        results = []
        with Progress(f"Solving {self.noun}s", "programs", len(rows)) as progress:
            for row in rows.tolist():
                results.append(self._solve(v, row))
                progress.advance()
        q, errors = np.array(results).T
        return q, float(errors.max())

    def laws(self, rows: Array) -> Laws:
        """See `Step.laws`."""
        return joined([self._laws[row] for row in rows.tolist()])
