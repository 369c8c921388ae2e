"""Solving one problem at many radii, each solve starting where the last ones point."""

import math
from collections import deque
from dataclasses import fields, is_dataclass, replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from lpmdp.ambiguity.ball import Ball
from lpmdp.arithmetic.arrays import Array
from lpmdp.bellman.compiled import ResizableStep
from lpmdp.errors import InputError
from lpmdp.model.policy import Policy
from lpmdp.solvers.bracket import FixedPoint
from lpmdp.solvers.discounted import DiscountedSolution
from lpmdp.solvers.doubt import is_coarse
from lpmdp.solvers.iteration import policy_iteration
from lpmdp.solvers.operators import OptimalityOperator
from lpmdp.solvers.problem import RobustProblem
from lpmdp.solvers.solution import RowValues, Solution
from lpmdp.solvers.solve import solve_problem

#: A warm solve that needs more iterations than this is done again from nothing.
_MOST_ITERATIONS = 200
#: The solutions that a guess is extrapolated from: few near a kink, and many where V is smooth,
#: for there the guess can be good enough to need only the backup that checks it.
_NEAR_KINKS, _SMOOTH = 2, 5
#: Extrapolation with weights past this would magnify noise, so the last solution is the guess.
_LARGEST_WEIGHT = 100
#: The tolerance where the error decides what is a tie: about as small as floats allow.
FINEST = 1e-13


class Probe(NamedTuple):
    """At one radius: V with costs negated, its error, each row's Q, and which may be optimal."""

    radius: float
    value: Array
    error: float
    q: Array
    is_optimal: Array


class RadiusSolution(NamedTuple):
    """The answer at one radius. On a small model, a `Solution` takes as long to make as a solve."""

    radius: Fraction
    point: FixedPoint
    played: Policy
    backend: str
    programs: int = 0
    unrounded: Solution | None = None

    @property
    def maximised_value(self) -> Array:
        """As in a `Solution`."""
        value: Array = self.point.relative_value + self.point.offset
        return value

    @property
    def relative_value(self) -> Array:
        """As in a `Solution`."""
        return self.point.relative_value

    @property
    def value_error(self) -> Any:
        """As in a `Solution`."""
        return self.point.error

    @classmethod
    def of(cls, radius: Fraction, found: Solution) -> "RadiusSolution":
        """What a sweep keeps of a solution."""
        effort = found.backend, found.cvxpy_steps
        return cls(radius, found.fixed_point, found.played, *effort, found.unrounded)


def with_radius(ball: Ball, radius: Fraction) -> Ball:
    """`ball` with one radius for all pairs."""
    if not (is_dataclass(ball) and "radius" in {field.name for field in fields(ball)}):
        raise InputError(
            f"a ball of type {type(ball).__name__} has no radius to vary. Use a Wasserstein, "
            "total-variation or Kullback-Leibler ball."
        )
    return replace(ball, radius=radius)


class Continuation:
    """Solves `widest`, the problem at the largest radius, at any other radius.

    Every answer passes the same stopping rule as a cold solve. The guesses only save time.
    """

    def __init__(self, widest: RobustProblem) -> None:
        self.widest = widest
        #: Only a discounted fixed point is started from the last ones. `solve` needs this.
        self.starts_warm = widest.criterion.is_contraction
        self.is_compiled = widest.backend == "compiled"
        self._balls = widest.balls
        #: Those that came from cvxpy, which are too dear to repeat.
        self._probes: dict[Fraction, Probe] = {}
        #: The shared steps, by whether their multipliers are accurate.
        self._steps: dict[bool, ResizableStep] = {}
        self._rows = widest.model.choices.start[:-1]
        self._recent: deque[tuple[float, Array]] = deque(maxlen=_SMOOTH)

    def problem(self, radius: Fraction) -> RobustProblem:
        """The problem at one radius. All share one geometry, so a user's metric is read once."""
        assert self.widest.sets is not None
        return replace(self.widest, sets=self.widest.sets.resized(radius))

    def solve(
        self, radius: Fraction, tolerance: float, near: RadiusSolution | None = None
    ) -> RadiusSolution:
        """The answer in floats. `near` is that at almost the same radius, if it is known."""
        size = float(radius)
        guess = self._guess(size) if near is None else near.point.relative_value
        step, answer = self._resized(size), None
        if step is not None:
            operator = OptimalityOperator(step, self._rows)
            point = policy_iteration(operator, tolerance, _MOST_ITERATIONS, guess)
            is_usable = not is_coarse(step.model, point.relative_value + point.offset, point.error)
            if point.converged and is_usable:
                answer = RadiusSolution(radius, point, operator.policy, step.backend)
        if answer is None:
            start = None if guess is None else self.widest.model.sign * guess
            found = solve_problem(self.problem(radius), tolerance=tolerance, start=start)
            answer = RadiusSolution.of(radius, found)
        self._rows = answer.played.rows
        self._recent.append((size, answer.point.relative_value))
        # Between kinks the step is linear in v, so one Newton step and its check are enough.
        while len(answer.point.history) > 2 and len(self._recent) > _NEAR_KINKS:
            self._recent.popleft()
        return answer

    def solution(self, answer: RadiusSolution) -> Solution:
        """`answer` as `solve` would have returned it."""
        radius, point, played, backend, programs, unrounded = answer
        if unrounded:
            return unrounded.rounded()
        return DiscountedSolution(
            self.problem(radius), point, played, "policy-iteration", backend, programs
        )

    def probe(self, radius: Fraction) -> Probe:
        """The value and the optimal rows, as well as floats can tell, under any criterion."""
        if radius in self._probes:
            return self._probes[radius]
        choices = self.widest.model.choices
        found: RadiusSolution | Solution
        if self.starts_warm:
            found = self.solve(radius, FINEST)
            q, errors, _ = self.row_values(found, np.arange(len(choices)))
            is_optimal = choices.may_be_best(q, errors)
        else:
            found = solve_problem(self.problem(radius), tolerance=FINEST)
            q, is_optimal = found.best_row_values.q, found.is_optimal
        value, error = found.maximised_value, float(found.value_error)
        probe = Probe(float(radius), value, error, q, is_optimal | ~choices.is_live)
        if not self.is_compiled:
            self._probes[radius] = probe
        return probe

    def row_values(self, answer: RadiusSolution, rows: Array, prices: bool = False) -> RowValues:
        """Q of `rows` up to a constant, and the step that found it, good until the next solve."""
        if answer.unrounded:
            q, errors, exact_step = answer.unrounded.row_values
            return RowValues(q[rows], errors[rows], exact_step)
        step = self._resized(float(answer.radius), prices) or self.problem(answer.radius).step()
        q, noise = step.row_values(answer.relative_value, rows)
        return RowValues(q, step.discount * answer.value_error + noise, step)

    def _resized(self, radius: float, prices: bool = False) -> ResizableStep | None:
        """The shared step at this radius, if there can be one."""
        if self._balls is None or not self.is_compiled or not self._balls.radius:
            return None
        if prices not in self._steps:
            self._steps[prices] = ResizableStep(self._balls, prices)
        step = self._steps[prices]
        if not step.serves(radius):
            return None
        step.resize(radius)
        return step

    def _guess(self, radius: float) -> Array | None:
        """The polynomial through the recent solutions, at this radius."""
        known = dict(self._recent)
        if not known:
            return None
        weights = [
            math.prod([(radius - other) / (node - other) for other in known if other != node])
            for node in known
        ]
        if not sum(map(abs, weights)) <= _LARGEST_WEIGHT:
            return self._recent[-1][1]
        return np.asarray(np.einsum("k,ks->s", weights, list(known.values())))
