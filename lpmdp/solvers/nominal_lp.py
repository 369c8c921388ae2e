"""The ordinary MDP as one linear program.

With start weights μ, for a model that maximises (for costs, swap min and max, and ≥ and ≤):

    primal    minimise  Σ_s μ(s) v(s)          with  v(s) − α Σ_y P(y | s, a) v(y) ≥ r(s, a)
    dual      maximise  Σ_sa r(s, a) x(s, a)   with  Σ_a x(y, a) − α Σ_sa P(y | s, a) x(s, a) = μ(y)

The dual's x ≥ 0 is the occupancy measure Σ_t α^t Prob(X_t = s, A_t = a) of an optimal policy.
Under the average criterion, with any number of recurrent classes:

    primal    minimise  μ·g   with  g ≥ Pg  and  g + h − Ph ≥ r  in each (s, a)
    dual      maximise  r·x   with  x balanced,  and  Σ_a x + (outflow − inflow of y) = μ

Then x holds the long-run frequencies, and y ≥ 0 carries the mass from μ to the states of x.
A side constraint c·x ≤ b has a price p in the primal, which pays p·b and earns r − p·c.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from lpmdp import limits
from lpmdp.ambiguity.ball import Ball
from lpmdp.arithmetic.arrays import Array, magnitude
from lpmdp.display import (
    Block,
    Result,
    Table,
    column,
    error_text,
    json_labels,
    json_ready,
    number,
    shown,
)
from lpmdp.errors import InputError, SolverError
from lpmdp.markov.classes import Graph
from lpmdp.markov.discounted import envelope
from lpmdp.model.choices import Choices
from lpmdp.model.kernel import Kernel
from lpmdp.model.labels import Label, label_text
from lpmdp.model.mdp import MDP
from lpmdp.model.policy import Policy
from lpmdp.solvers.criteria import read_criterion, require_criterion
from lpmdp.solvers.doubt import HUGE_VALUES, is_swamped, smallest_reward
from lpmdp.solvers.occupancy import Occupancy, occupancy, read_initial
from lpmdp.solvers.policies import decision_text
from lpmdp.solvers.problem import RobustProblem, require_model
from lpmdp.solvers.side_constraints import SideConstraints
from lpmdp.solvers.solution import Solution
from lpmdp.solvers.solve import solve_problem

if TYPE_CHECKING:
    import cvxpy

#: The most transitions in one linear program, and the most `_simplex_work`: a quarter of an hour.
LP_ENTRIES, LP_WORK = 2_000_000, 200_000_000_000
#: A solver's answer that is further than this from the truth, relatively, is refused.
_LOOSE = 1e-6
#: A smaller entry of a solver's measure is taken for its residue.
_RESIDUE = 1e-10
_NOT_ROBUST = "Robust constrained problems are not covered."


@dataclass(frozen=True, eq=False, repr=False)
class LinearProgram(Result):
    """Both programs, solved, and the policy that the dual gives, evaluated apart from them.

    The dual's first variable has an entry for each allowed (state, action).
    """

    primal: "cvxpy.Problem"
    dual: "cvxpy.Problem"
    #: The policy's value (or gain) in each state. Without side constraints, it is the optimal one.
    value: Array
    error_bound: float
    #: With side constraints, the entry of a state that randomises is `{action: probability}`.
    policy: tuple[Label, ...]
    occupancy: Occupancy
    solver: str
    constraints: SideConstraints
    #: For each side constraint by name, what the policy adds up to.
    totals: dict[Label, float]
    #: For each, the rate at which the optimal objective grows with its limit.
    shadow_prices: dict[Label, float]

    def blocks(self) -> list[Block]:
        """The value and policy, the dual solution, any constraints, and the two objectives."""
        problem, side = self.occupancy.problem, self.constraints
        states, indices = problem.model.states, shown(len(self.value))
        word = problem.criterion.value_word(problem.model)
        columns = {
            "state": [states.text(s) for s in indices],
            word: column(self.value[indices].tolist()),
            "action": [decision_text(self.policy[s]) for s in indices],
        }
        table = Table.of_columns(columns, "lrl", indices)
        blocks: list[Block] = [problem.description(), table, self.occupancy.table()]
        closing = (
            f"Primal objective {number(float(self.primal.value))}, dual objective "
            f"{number(float(self.dual.value))} (cvxpy with {self.solver}).\n"
            f"Error in the {word}s at most {error_text(self.error_bound)}."
        )
        if side.names:
            rows = zip(
                map(label_text, side.names),
                column(list(self.totals.values())),
                map("{} {}".format, side.relations, map(number, side.limits.tolist())),
                column(list(self.shadow_prices.values())),
                strict=True,
            )
            blocks.append(Table(["constraint", "total", "limit", "shadow price"], [*rows], "lrlr"))
            closing += f"\nThe policy is optimal for this initial law only. {_NOT_ROBUST}"
        return [*blocks, closing]

    def to_dict(self) -> dict[str, Any]:
        """The occupancy's entries, the value, the policy and the side constraints."""
        found: dict[str, Any] = {"value": self.value, "policy": json_labels(self.policy)}
        found |= {"error_bound": self.error_bound, "solver": self.solver}
        found["objective"] = float(self.dual.value)
        found["constraints"] = [
            {"name": label_text(name), "total": total, "shadow_price": self.shadow_prices[name]}
            for name, total in self.totals.items()
        ]
        return self.occupancy.to_dict() | json_ready(found)


def linear_program(
    model: MDP,
    initial: Any = None,
    *,
    constraints: Any = None,
    solver: str = "HIGHS",
    criterion: str = "discounted",
) -> LinearProgram:
    """Solve the ordinary MDP through its primal and dual linear programs, in cvxpy.

    Args:
        model: The problem. Any ball of its own plays no part: robust constrained problems are not
            covered.
        initial: The law of the first state: a sequence, or `{state: probability}`. By default
            it is uniform on the model's initial states or, if it names none, on all.
        constraints: `{name: (amounts, relation, limit)}`, where the relation is `<=`, `>=` or
            `==`. Amounts are `{(state, action): amount}`, a function of state and action, or an
            (S, A) array. They add up as rewards do, and terminal states have none.
        solver: A cvxpy solver. HiGHS returns a vertex, and so randomises in few states.
        criterion: `discounted` or `average`.

    >>> import lpmdp
    >>> round(float(linear_program(lpmdp.load("machine-replacement"), {0: 1}).dual.value), 6)
    7.586207
    """
    from lpmdp.bellman.cvxpy_solvers import solvers_to_try

    require_model(model)
    require_criterion(criterion, "`linear_program`", "discounted", "average")
    if isinstance(initial, Ball):
        raise InputError(f"`linear_program` takes no ball: use `solve` for that. {_NOT_ROBUST}")
    problem = RobustProblem.of(model, None, criterion=read_criterion(model, criterion))
    model, (solver,) = problem.model, solvers_to_try(solver)
    choices, kernel = model.choices, model.kernel
    limits.require(len(kernel.successor), LP_ENTRIES, "transitions in one LP", "Use `solve`.")
    limits.require(_simplex_work(kernel), LP_WORK, "steps expected in one LP", "Use `solve`.")
    start = read_initial(initial, model, exact=False)
    side = SideConstraints.read(constraints, choices)

    programs = _Programs(problem, start, side, solver)
    dual = programs.dual()
    primal, prices = programs.primal()
    # With the constraints priced in, the best of all policies bounds the best of those allowed.
    priced = _solve_for(problem, programs.reward - prices @ side.amounts)
    policy = _policy_of(programs.flows(dual), priced.played.rows, choices, bool(side.names))
    played = solve_problem(problem, policy, tolerance=1e-12 * programs.scale)
    measure = occupancy(played, initial=start)
    x, error = measure.measure[choices.state, choices.action], played.error_bound
    if not side.names:
        error = max(error, magnitude(played.value - priced.value) + priced.error_bound)
        unit = smallest_reward(problem.criterion.rewards(model))
        if is_swamped(played.value[~choices.is_terminal], error, unit).any():
            raise SolverError(
                f"{solver}'s values may be off by {error:.1e}, which is too much for the smallest "
                f"of them. Use `solve`. {HUGE_VALUES}"
            )
    bound = start @ priced.value + prices @ side.limits
    programs.require_attained(x, bound, [float(primal.value), float(dual.value)])
    totals, shadow_prices = (
        dict(zip(side.names, by_name.tolist(), strict=True))
        for by_name in (side.amounts @ x, prices)
    )
    decisions = tuple(
        _decision(entry) if isinstance(entry, dict) else entry for entry in played.policy
    )
    return LinearProgram(
        primal,
        dual,
        played.value,
        error,
        decisions,
        measure,
        programs.solvers,
        side,
        totals,
        shadow_prices,
    )


def _solve_for(problem: RobustProblem, reward: Array) -> Solution:
    """The solution with another `reward` in each row."""
    model = problem.model
    table = model.choices.grid(reward, 0)
    laws = model.kernel.tocsr()
    other = MDP(laws, table, model.discount, allowed=model.allowed, sense=model.sense)
    tolerance = 1e-12 * min(smallest_reward([reward]), 1)
    return solve_problem(RobustProblem(other, criterion=problem.criterion), tolerance=tolerance)


def _policy_of(flows: list[Array], otherwise: Array, choices: Choices, randomise: bool) -> Policy:
    """Each state follows the first of `flows` that passes through it, or else plays `otherwise`."""
    weights = np.bincount(otherwise, minlength=len(choices)).astype(float)
    for flow in reversed(flows):
        weights = np.where(choices.maximum(flow)[choices.state] > 0, flow, weights)
    return Policy.in_proportion(choices, weights) if randomise else Policy(choices.best(weights))


def _decision(law: dict[Label, Any]) -> Label:
    return law if len(law) > 1 else next(iter(law))


def _simplex_work(kernel: Kernel) -> float:
    """A pivot for each state, times the entries of the constraints and of a basis's factors."""
    graph = Graph(kernel.shape[0], kernel.choices.state[kernel.row], kernel.successor)
    return graph.size * float(len(graph.heads) + envelope(graph.matrix()).sum())


class _Programs:
    """Builds and solves the two programs. `_flow` has the row e_s − αP(· | s, a) for each pair.

    Solvers' tolerances are absolute, so each gets a twin whose rewards of size `scale` become about
    1, and whose penalties are moderate. That changes neither solution, and the twin's is then put
    into the real program. The unit is a power of two, which loses no digit.
    """

    def __init__(
        self, problem: RobustProblem, start: Array, side: SideConstraints, solver: str
    ) -> None:
        from scipy.sparse import csr_array

        model, choices = problem.model, problem.model.choices
        self._problem, self._start, self._side, self._solver = problem, start, side, solver
        #: Those that gave an answer.
        self.solvers = solver
        self._sign, self._is_average = model.sign, not problem.criterion.uses_discount
        self._here = csr_array((np.ones(len(choices)), (np.arange(len(choices)), choices.state)))
        self._flow = self._here - float(model.discount) * model.kernel.tocsr()[choices.pairs]
        self.reward = self._moderate = model.rewards.expected(model.kernel)
        reward = model.sign * self.reward
        best = choices.maximum(reward)
        self.scale = float(magnitude(best)) or float(np.abs(reward[reward != 0]).min(initial=1))
        self._unit = math.ldexp(1, math.frexp(self.scale)[1])
        if not (self._is_average or side.names):
            # V lies between min best / (1 − α) and max best / (1 − α), so no future makes up for a
            # greater loss than their difference.
            floor = best[choices.state] - self.scale - np.ptp(best) / float(1 - model.discount)
            self._moderate = model.sign * np.maximum(reward, floor)

    def primal(self) -> tuple["cvxpy.Problem", Array]:
        """The program in v, or in g and h, solved; and the price of each side constraint."""
        import cvxpy as cp

        side, size, signs = self._side, len(self._start), self._sign * self._side.signs
        v = cp.Variable(size, name="gain" if self._is_average else "value")
        objective, left, others = self._start @ v, self._flow @ v, []
        if self._is_average:
            others.append(self._sign * left >= 0)
            left = self._here @ v + self._flow @ cp.Variable(size, name="relative value")
        if side.names:
            price = cp.Variable(len(signs), name="shadow price")
            objective, left = objective + side.limits @ price, left + side.amounts.T @ price
            others.append(cp.multiply(signs, price) >= 0)

        def build(reward: Array) -> cp.Problem:
            if self._sign > 0:
                return cp.Problem(cp.Minimize(objective), [left >= reward, *others])
            return cp.Problem(cp.Maximize(objective), [left <= reward, *others])

        # HiGHS's default, the dual simplex, stalls on the free variables g and h. 4 is the primal.
        method = {"simplex_strategy": 4} if self._is_average and self._solver == "HIGHS" else {}
        solved = self._solved(build, variable_unit=self._unit, price_unit=1, **method)
        prices = price.value if side.names else np.zeros(0)
        return solved, np.where(signs * prices < 0, 0, prices) + 0.0

    def dual(self) -> "cvxpy.Problem":
        """The program in x, or in x and y, solved."""
        import cvxpy as cp

        side, x = self._side, cp.Variable(len(self.reward), nonneg=True, name="occupancy")
        constraints = [self._flow.T @ x == self._start]
        if self._is_average:
            y = cp.Variable(len(self.reward), nonneg=True, name="transient flow")
            constraints = [
                self._here.T @ x + self._flow.T @ y == self._start,
                self._flow.T @ x == 0,
            ]
        for amounts, sign, limit in zip(side.amounts, side.signs, side.limits, strict=True):
            total = amounts @ x
            constraints.append(sign * total <= sign * limit if sign else total == limit)
        goal = cp.Maximize if self._sign > 0 else cp.Minimize

        def build(reward: Array) -> cp.Problem:
            return cp.Problem(goal(reward @ x), constraints)

        # A solver's residue on a penalised pair would swamp the real objective.
        is_playable = self._moderate == self.reward
        return self._solved(build, variable_unit=is_playable, price_unit=self._unit)

    def flows(self, dual: "cvxpy.Problem") -> list[Array]:
        """The dual's x and, under the average criterion, a y that goes with it.

        A stationary policy cannot both stay in a recurrent class and pass through it. So y is found
        again, to leave the states of x by other actions as little as it can, and by a short way.
        """
        import cvxpy as cp

        from lpmdp.bellman.cvxpy_solvers import run_solver

        found = [variable.value for variable in dual.variables()]
        if self._is_average:
            x, y = found[0], cp.Variable(len(self.reward), nonneg=True)
            leaves = (self._here @ (self._here.T @ x) > _RESIDUE) & (x <= _RESIDUE)
            balance = self._here.T @ x + self._flow.T @ y == self._start
            routes = cp.Problem(cp.Minimize((leaves + _LOOSE) @ y), [balance])
            if run_solver(routes, self._solver) == "optimal":
                found[1] = y.value
        return [np.where(flow > _RESIDUE, flow, 0) for flow in found]

    def require_attained(self, x: Array, bound: float, objectives: list[float]) -> None:
        """Raise unless a policy's own measure x meets the constraints and earns the optimum."""
        side, earned = self._side, self.reward @ x
        allowed = _LOOSE * max(self.scale * x.sum(), abs(bound))
        if not (apart := np.ptp([bound, *objectives])) <= allowed:
            raise SolverError(
                f"{self._solver}'s answer may be off by {apart:.1e}. Try another solver."
            )
        sizes = np.abs(side.amounts)
        is_broken = side.excess(x) > _LOOSE * sizes @ x + 1e-12 * sizes.max(axis=1)
        if abs(earned - bound) <= allowed and not is_broken.any():
            return
        fault = f"gets {number(float(earned))}"
        if is_broken.any():
            fault = f"breaks the constraint {side.names[is_broken.argmax()]!r}"
        remedy = "Try another solver."
        if self._is_average and side.names:
            remedy = (
                "With several recurrent classes, it may take a policy that changes with time. Use "
                "the discounted criterion, where a stationary one always suffices."
            )
        raise SolverError(
            f"the optimum is {number(float(bound))}, but the stationary policy read from "
            f"{self._solver}'s solution {fault}. {remedy}"
        )

    def _solved(
        self,
        build: Callable[[Array], "cvxpy.Problem"],
        variable_unit: Any,
        price_unit: float,
        **method: int,
    ) -> "cvxpy.Problem":
        from cvxpy.reductions.solution import Solution

        from lpmdp.bellman.cvxpy_solvers import run_solver

        twin, problem = build(self._moderate / self._unit), build(self.reward)
        status = run_solver(twin, self._solver, **method)
        # HiGHS's presolve calls some feasible programs of the average criterion infeasible.
        if status.startswith("infeasible") and run_solver(twin, "CLARABEL") == "optimal":
            status, self.solvers = "optimal", f"{self._solver} and CLARABEL"
        if status.startswith("infeasible") and self._side.names:
            raise InputError(self._infeasible())
        if status != "optimal":
            raise SolverError(
                f"{self._solver} did not solve the linear program ({status}). Try another solver "
                "or, without side constraints, `solve`."
            )
        found = {variable.id: variable_unit * variable.value for variable in twin.variables()}
        prices = {
            real.id: price_unit * solved.dual_value
            for real, solved in zip(problem.constraints, twin.constraints, strict=True)
        }
        # Users read `.value` and `.dual_value` of the program in their own units, which a solver
        # may fail on. `unpack` is how cvxpy itself fills those in, and `.value` has no setter.
        problem.unpack(Solution(status, self._unit * twin.value, found, prices, {}))
        return problem

    def _infeasible(self) -> str:
        """The message for constraints that cannot be met, with the range of each on its own."""
        ranges = []
        for name, amounts in zip(self._side.names, self._side.amounts, strict=True):
            ends = (k * self._start @ _solve_for(self._problem, k * amounts).value for k in (1, -1))
            ranges.append("{!r} from {:z.7g} to {:z.7g}".format(name, *sorted(ends)))
        return (
            f"{self._solver} finds no policy that meets the constraints. Loosen a limit: on its "
            f"own, each total can range as follows: {'; '.join(ranges)}."
        )
