"""The Wasserstein step with one cvxpy linear program for each row."""

import numpy as np

from lpmdp.ambiguity.wasserstein import WassersteinBalls
from lpmdp.arithmetic.arrays import Array, magnitude
from lpmdp.arithmetic.rationals import ROUNDOFF
from lpmdp.bellman.costs import DUST, float_costs
from lpmdp.bellman.programs.bracketing import bracket
from lpmdp.bellman.programs.row_by_row import RowByRowStep
from lpmdp.bellman.programs.running import solvers_to_try
from lpmdp.bellman.programs.transport import Program
from lpmdp.bellman.step import Transport, rounding
from lpmdp.errors import SolverError


class CvxpyStep(RowByRowStep):
    """Builds each row's `Program`, and accepts its solution only inside a tight bracket."""

    noun = "linear program"
    remedy = 'Use --backend compiled (backend="compiled"), which solves the same programs.'

    def __init__(
        self, balls: WassersteinBalls, solver: str | None = None, hints: Array | None = None
    ) -> None:
        """`hints` are guesses at each row's multiplier, for programs too large to solve whole."""
        super().__init__(balls.model, balls.program_sizes() if hints is None else None)
        self._balls, self._solvers = balls, solvers_to_try(solver)
        self._hints = hints
        self.costs, self._budget = float_costs(balls)
        self._transport: dict[int, Transport] = {}

    @property
    def backend(self) -> str:  # type: ignore[override]
        """For example `cvxpy with ECOS`, naming each solver that ran."""
        return f"cvxpy with {' and '.join(self._runs or self._solvers[:1])}"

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
        self._laws[row] = self._transport[row][1:3]
        value = reward.min() + future.min() + f.min() + found.upper
        error = (
            abs(found.upper - found.lower)
            + rounding(2 * len(p) + len(f), f.max())
            + self.costs.rounding * f.max()
            + 8 * ROUNDOFF * (magnitude(reward) + magnitude(future))
        )
        return value, error
