"""The ordinary MDP as one linear program, and occupancy measures.

With start weights μ, for a model that maximises (for costs, swap min and max, and ≥ and ≤):

    primal    minimise  Σ_s μ(s) v(s)          with  v(s) − α Σ_y P(y | s, a) v(y) ≥ r(s, a)
    dual      maximise  Σ_sa r(s, a) x(s, a)   with  Σ_a x(y, a) − α Σ_sa P(y | s, a) x(s, a) = μ(y)

The dual's x ≥ 0 is the occupancy measure Σ_t α^t Prob(X_t = s, A_t = a) of an optimal policy.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from lpmdp import limits
from lpmdp.ambiguity.ball import Ball
from lpmdp.arithmetic.arrays import Array, Numbers, frozen, magnitude, offsets, published, zeros
from lpmdp.arithmetic.linear import solve_discounted
from lpmdp.arithmetic.rationals import ROUNDOFF, mpq
from lpmdp.bellman.backends import Setting
from lpmdp.bellman.step import Laws
from lpmdp.display import Block, Printable, Table, column, number, shown, with_gaps
from lpmdp.errors import InputError, SolverError, located
from lpmdp.model.kernel import SUM_TOLERANCE
from lpmdp.model.labels import Label
from lpmdp.model.mdp import MDP
from lpmdp.solvers.chains import solve_chain
from lpmdp.solvers.horizon import StagedSolution
from lpmdp.solvers.operators import Following
from lpmdp.solvers.policies import Policy, decision_text
from lpmdp.solvers.solution import Solution
from lpmdp.solvers.solving import solve

if TYPE_CHECKING:
    import cvxpy

#: The most transitions in one linear program.
LP_ENTRIES = 2_000_000
#: A solver's answer that is further than this from the truth, relatively, is refused.
_LOOSE = 1e-6


@dataclass(frozen=True, eq=False, repr=False)
class Occupancy(Printable):
    """Expected discounted visits. They sum to 1 / (1 − α), or to Σ_{t<N} α^t with a horizon."""

    setting: Setting
    #: The law of the first state.
    initial: Array
    #: Shape (S, A). `np.asarray` gives it too.
    measure: Array

    @property
    def by_state(self) -> Array:
        """The visits to each state."""
        return frozen(self.measure.sum(axis=1))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.measure, dtype=dtype)

    def table(self) -> Table:
        """A line for each (state, action) that is visited."""
        model, pairs = self.setting.model, np.argwhere(self.measure > 0)
        kept = shown(len(pairs))
        state, action = pairs[kept].T
        visits = column(self.measure[state, action].tolist())
        cells = zip(
            map(model.states.text, state), map(model.actions.text, action), visits, strict=True
        )
        return Table(["state", "action", "discounted visits"], with_gaps(kept, cells), "llr")

    def blocks(self) -> list[Block]:
        """The setting, the kernel that is meant, and the visits."""
        case = "best" if self.setting.is_optimistic else "worst"
        kernel = "model's" if self.setting.sets is None else f"{case}-case"
        return [f"{self.setting.description()}\nOccupancy under the {kernel} kernel.", self.table()]


@dataclass(frozen=True, eq=False, repr=False)
class LinearProgram(Printable):
    """Both programs, solved. The dual's variable has an entry for each allowed (state, action)."""

    primal: "cvxpy.Problem"
    dual: "cvxpy.Problem"
    #: V for each state, within `error_bound` by its Bellman residual.
    value: Array
    error_bound: float
    policy: tuple[Label, ...]
    occupancy: Occupancy

    def blocks(self) -> list[Block]:
        """The value and policy, the dual solution, and the two objectives."""
        setting = self.occupancy.setting
        states, indices = setting.model.states, shown(len(self.value))
        cells = zip(
            map(states.text, indices),
            column(self.value[indices].tolist()),
            (decision_text(self.policy[s]) for s in indices),
            strict=True,
        )
        word = "value" if setting.model.sense == "max" else "cost"
        return [
            setting.description(),
            Table(["state", word, "action"], with_gaps(indices, cells), "lrl"),
            self.occupancy.table(),
            f"Primal objective {number(float(self.primal.value))}, dual objective "
            f"{number(float(self.dual.value))} (cvxpy with {self.dual.solver_stats.solver_name}).\n"
            f"Error in the {word}s at most {self.error_bound * 1.05:.1e}.",
        ]


def linear_program(model: MDP, initial: Any = None, *, solver: str = "HIGHS") -> LinearProgram:
    """Solve the ordinary MDP through its primal and dual linear programs, in cvxpy.

    Args:
        model: The problem. Any ball of its own plays no part.
        initial: The law of the first state: a sequence, or `{state: probability}`. Uniform by
            default.
        solver: A cvxpy solver. HiGHS returns a vertex, and so a deterministic policy.

    >>> import lpmdp
    >>> round(float(linear_program(lpmdp.load("machine-replacement"), {0: 1}).dual.value), 6)
    7.586207
    """
    import cvxpy as cp
    from scipy.sparse import csr_array

    setting = Setting.of(model, None, "cvxpy", solver)
    choices, kernel, size = model.choices, model.kernel, len(model.states)
    limits.require(len(kernel.successor), LP_ENTRIES, "transitions in one LP", "Use `solve`.")
    start, discount = _read_initial(initial, model, exact=False), float(model.discount)
    rows, reward = np.arange(len(choices)), model.rewards.expected(kernel)
    here = csr_array((np.ones(len(rows)), (rows, choices.state)))
    flow = here - discount * kernel.tocsr()[choices.pairs]

    v, x = cp.Variable(size, name="value"), cp.Variable(len(rows), nonneg=True, name="occupancy")
    if model.sense == "max":
        primal_goal, dual_goal, bellman = cp.Minimize, cp.Maximize, [flow @ v >= reward]
    else:
        primal_goal, dual_goal, bellman = cp.Maximize, cp.Minimize, [flow @ v <= reward]
    # Only positive weights pin down the states that are never visited. The real primal comes
    # second, so that the variable and the multipliers are left holding its own solution.
    primal = cp.Problem(primal_goal(start @ v), bellman)
    _solved(primal if start.all() else cp.Problem(primal_goal(cp.sum(v)), bellman), solver)
    value, chosen = v.value + 0.0, choices.start[:-1].copy()
    if not start.all():
        _solved(primal, solver)
    dual = _solved(cp.Problem(dual_goal(reward @ x), [flow.T @ x == start]), solver)

    image, noise = setting.step().best(model.sign * value, chosen)
    residual = magnitude(image - model.sign * value) * (1 + 8 * ROUNDOFF)
    error = float((residual + noise) / float(1 - model.discount))
    visits = np.maximum(x.value, 0)
    apart = max(error, abs(reward @ visits - start @ value))
    if not apart <= _LOOSE * magnitude(reward) / (1 - discount) + 2 * noise / (1 - discount):
        raise SolverError(
            f"{solver}'s answer may be off by {apart:.1e}. Bring the rewards nearer to 1 in size, "
            "try another solver, or use `solve`."
        )
    # Where several actions are optimal, play the one that the occupancy measure plays.
    busiest = np.lexsort((-visits, choices.state))[choices.start[:-1]]
    chosen = np.where(visits[busiest] > _LOOSE, busiest, chosen)
    measure = Occupancy(setting, frozen(start), frozen(choices.grid(visits, 0)))
    return LinearProgram(
        primal, dual, frozen(value), error, Policy(chosen).labelled(choices), measure
    )


def occupancy(
    problem: MDP | Solution, ball: Ball | None = None, *, initial: Any = None, **options: Any
) -> Occupancy:
    """The occupancy measure of a policy, under the worst-case kernel if there is a ball.

    Args:
        problem: What `solve` or `evaluate` returned, or a model to solve first.
        ball: For a model, as for `solve`; so are the other options.
        initial: As for `linear_program`.

    An exact solution gives Fractions. Where nature has several worst kernels, the measure is that
    of `solution.worst_case`.
    """
    if isinstance(problem, Solution) and (ball is not None or options):
        raise InputError("a solution already has its ball and options. Give only `initial`.")
    solution = problem if isinstance(problem, Solution) else solve(problem, ball, **options)
    model, exact = solution.model, solution.is_rational
    if exact and not solution.is_exact:
        raise InputError("some costs are irrational, so no exact measure exists. Solve in floats.")
    start = _read_initial(initial, model, exact)
    discount = mpq(model.discount) if exact else float(model.discount)
    visits = zeros(len(model.choices), exact)
    if isinstance(solution, StagedSolution):
        present = start
        for stage in map(solution.at_stage, range(solution.horizon)):
            _add_visits(visits, stage.played, present)
            chain, onward = _chain(stage), zeros(len(start), exact)
            np.add.at(
                onward,
                chain.successor,
                np.repeat(present, np.diff(chain.start)) * chain.probability,
            )
            present = discount * onward
    else:
        _add_visits(visits, solution.played, _state_visits(_chain(solution), discount, start))
    return Occupancy(
        solution.setting,
        published(start),
        published(model.choices.grid(visits, mpq(0) if exact else 0)),
    )


def _solved(problem: "cvxpy.Problem", solver: str) -> "cvxpy.Problem":
    from lpmdp.bellman.bracketing import run_solver

    status = run_solver(problem, solver.upper())
    if status != "optimal":
        raise SolverError(f"{solver} did not solve the linear program ({status}). Use `solve`.")
    return problem


def _read_initial(initial: Any, model: MDP, exact: bool) -> Array:
    size = len(model.states)
    if initial is None:
        return zeros(size, exact) + (mpq(1, size) if exact else 1 / size)
    with located("the initial law"):
        if isinstance(initial, Mapping):
            given = {model.states.index(state): mass for state, mass in initial.items()}
            initial = [given.get(s, 0) for s in range(size)]
        law = Numbers.read(initial, "its masses")
        if not (
            law.shape == (size,)
            and law.floats.min() >= 0
            and abs(law.floats.sum() - 1) <= SUM_TOLERANCE
        ):
            raise InputError(
                f"it needs {size} probabilities that sum to 1, or {{state: probability}}."
            )
    masses: Array = law.of(exact) / law.of(exact).sum()
    return masses


def _chain(solution: Solution) -> Laws:
    return Following(solution.row_values.step, solution.played).chain()


def _add_visits(visits: Array, policy: Policy, by_state: Array) -> None:
    if policy.mixture is not None:
        start, weights = policy.mixture
        by_state = np.repeat(by_state, np.diff(start)) * weights.of(visits.dtype == object)
    visits[policy.rows] += by_state


def _state_visits(chain: Laws, discount: Any, start: Array) -> Array:
    """The x with x = μ + αPᵀx."""
    size, order = len(start), np.argsort(chain.successor, kind="stable")
    source = np.repeat(np.arange(size, dtype=np.int32), np.diff(chain.start))[order]
    arrivals = offsets(np.bincount(chain.successor, minlength=size))
    backward = Laws(arrivals, source, chain.probability[order])
    if start.dtype == object:
        return solve_discounted(*backward, discount, start)
    # The L1 norm of the residual, over 1 − α, bounds that of the error.
    x, residual = np.zeros(size), start
    for _ in range(10):
        x = np.maximum(x + solve_chain(backward, discount, residual, 1e-8 * magnitude(residual)), 0)
        inflow = np.bincount(chain.successor[order], backward.probability * x[source], size)
        residual = start + discount * inflow - x
        if np.abs(residual).sum() <= 1e-12 * x.sum():
            return x
    raise SolverError("the occupancy measure did not converge. Solve with exact=True.")
