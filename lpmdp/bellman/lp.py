"""The Wasserstein step with one cvxpy linear program for each row."""

from collections import Counter
from typing import Any

import numpy as np

from lpmdp import limits
from lpmdp.ambiguity.wasserstein import WassersteinBalls
from lpmdp.arithmetic.arrays import Array, magnitude
from lpmdp.arithmetic.rationals import ROUNDOFF
from lpmdp.bellman.bracketing import bracket
from lpmdp.bellman.costs import DUST, float_costs
from lpmdp.bellman.program import Program
from lpmdp.bellman.running import solvers_to_try
from lpmdp.bellman.step import Laws, Step, Transport, joined, rounding
from lpmdp.errors import SolverError
from lpmdp.progress import Progress


class CvxpyStep(Step):
    """Builds each row's `Program`, and accepts its solution only inside a tight bracket."""

    def __init__(
        self, balls: WassersteinBalls, solver: str | None = None, hints: Array | None = None
    ) -> None:
        """`hints` are guesses at each row's multiplier, for programs too large to solve whole."""
        super().__init__(balls.model, exact=False)
        self._balls, self._solvers = balls, solvers_to_try(solver)
        self._hints = hints
        self.costs, self._budget = float_costs(balls)
        self._transport: dict[int, Transport] = {}
        self._runs: Counter[str] = Counter()

    @property
    def backend(self) -> str:  # type: ignore[override]
        """For example `cvxpy with ECOS`, naming each solver that ran."""
        return f"cvxpy with {' and '.join(self._runs or self._solvers[:1])}"

    def values(self, v: Array, rows: Array, slack: float = 0.0) -> tuple[Array, Any]:
        """See `Step.values`."""
        limits.require(
            self._balls.program_sizes()[rows].sum() if self._hints is None else 0,
            limits.CVXPY_SWEEP,
            "LP variables in one sweep",
            'Use --backend compiled (backend="compiled"), which solves the same programs.',
        )
        results = []
        with Progress("Solving linear programs", "LPs", len(rows)) as progress:
            for row in rows.tolist():
                results.append(self._solve(v, row))
                progress.advance()
        q, errors = np.array(results).T
        return q, float(errors.max())

    def laws(self, rows: Array) -> Laws:
        """See `Step.laws`."""
        return joined([self._transport[row][1:3] for row in rows.tolist()])

    def transport(self, row: int) -> Transport:
        """Nature's plan and multiplier in a row that has been solved."""
        return self._transport[row]

    def _solve(self, v: Array, row: int) -> tuple[float, float]:
        model, balls = self.model, self._balls
        entries = model.kernel.entries(row)
        p = model.kernel.probabilities()[entries]
        sources, p = model.kernel.successor[entries][p > DUST], p[p > DUST]
        destinations = balls.reach.destinations(model, row)
        reward = model.sign * balls.reach.rewards.at(np.array(row), destinations)
        future = self.discount * v[destinations]
        # Taking out the constant parts first keeps the digits of the part that nature can change.
        f = (reward - reward.min()) + (future - future.min())
        cost = self.costs.of(balls.geometry.distances(sources[:, None], destinations))
        hint = None if self._hints is None else self._hints[row]
        program = Program(p, f - f.min(), cost, self._budget[row], hint)
        try:
            found, solvers = bracket(program, self._solvers)
        except SolverError as failure:
            raise SolverError(f"{model.choices.describe(row)}: {failure}") from None
        self._runs.update(solvers)
        self.programs += bool(solvers)

        source, target = np.nonzero(found.plan)
        self._transport[row] = Transport(
            sources[source],
            destinations[target],
            found.plan[source, target],
            self.costs.price(found.price),
        )
        value = reward.min() + future.min() + f.min() + found.upper
        error = (
            abs(found.upper - found.lower)
            + rounding(2 * len(p) + len(f), f.max())
            + self.costs.rounding * f.max()
            + 8 * ROUNDOFF * (magnitude(reward) + magnitude(future))
        )
        return value, error
