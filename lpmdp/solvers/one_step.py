"""One robust step on its own, for study and for checking."""

from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np

from lpmdp import limits
from lpmdp.ambiguity.ball import Ball
from lpmdp.ambiguity.sets import NO_PAIR_ALONE, AmbiguitySets
from lpmdp.ambiguity.wasserstein import Wasserstein
from lpmdp.arithmetic.arrays import Numbers, magnitude, to_public, zeros
from lpmdp.arithmetic.rationals import fraction
from lpmdp.display import (
    Block,
    Result,
    Table,
    column,
    error_text,
    json_labels,
    json_ready,
    number,
)
from lpmdp.errors import InputError
from lpmdp.model import building
from lpmdp.model.geometry import Points
from lpmdp.model.kernel import SUM_TOLERANCE
from lpmdp.model.labels import Label, Labels, label_text
from lpmdp.model.mdp import MDP
from lpmdp.solvers.horizon import FiniteHorizon
from lpmdp.solvers.problem import RobustProblem, require_model
from lpmdp.solvers.solve import read_values

if TYPE_CHECKING:
    import cvxpy


@dataclass(frozen=True, eq=False, repr=False)
class WorstCase(Result):
    """Nature's optimum in one step, with the witnesses of both linear programs."""

    value: Any
    error_bound: Any
    #: The worst law, with an entry for each outcome: each state, or each value of the noise.
    law: np.ndarray[Any, Any]
    #: `{(source, destination): mass}`, including the mass that stays. Empty unless the set is
    #: one of transport plans.
    plan: dict[tuple[Label, Label], Any]
    #: λ, the price of one unit of the budget ε^q; None for sets that have no such budget.
    multiplier: Any
    setting: str

    def blocks(self) -> list[Block]:
        """The value, and the mass that nature moves."""
        # The long fractions that stand in for irrational numbers must not pass for exact.
        kind = float if self.error_bound else Fraction
        moves = {pair: kind(mass) for pair, mass in self.plan.items() if pair[0] != pair[1]}
        masses = column(list(moves.values()))
        rows = [[*map(label_text, pair), mass] for pair, mass in zip(moves, masses, strict=True)]
        headline = f"Worst case {number(kind(self.value))}"
        if self.error_bound:
            headline += f" ± {error_text(self.error_bound)}"
        if self.multiplier is not None:
            headline += f", with multiplier {number(kind(self.multiplier))}"
        headline += "."
        if not self.plan:
            return [self.setting, headline, f"Worst law: {', '.join(map(number, self.law))}."]
        return [
            self.setting,
            headline,
            Table(["from", "to", "mass"], rows, "llr") if rows else "Nature moves nothing.",
        ]

    def to_dict(self) -> dict[str, Any]:
        """The value and the witnesses."""
        plan = [
            dict(zip(("from", "to", "mass"), [*json_labels(pair), mass], strict=True))
            for pair, mass in self.plan.items()
        ]
        names = "value", "error_bound", "law", "multiplier"
        figures = {name: getattr(self, name) for name in names}
        return json_ready({"setting": self.setting.splitlines(), **figures, "plan": plan})


def bellman_step(
    model: MDP,
    ball: Ball,
    state: Label,
    action: Label,
    value: Any = None,
    *,
    backend: str = "auto",
    solver: str | None = None,
    exact: bool = False,
) -> WorstCase:
    """The worst E[r(state, action, Y) + α·value(Y)] over the ball.

    `value` is a sequence or a mapping from states, and 0 where it is not given.
    """
    problem = _one_stage(model, ball, backend, solver)
    rows, sign = np.array([model.choices.row(state, action)]), model.sign
    step = problem.step(exact)
    q, error = step.values(sign * _values(value, model).of(exact), rows)
    public = fraction if exact else float
    outcomes = problem.model.outcomes
    law = zeros(len(outcomes), exact)
    np.add.at(law, *step.outcome_laws(rows)[1:])
    plan: dict[tuple[Label, Label], Any] = {}
    multiplier = None
    if transport := step.transport(int(rows[0])):
        *moves, multiplier = transport
        for i, j, moved in sorted(zip(*(part.tolist() for part in moves), strict=True)):
            if moved:
                pair = outcomes[i], outcomes[j]
                plan[pair] = plan.get(pair, 0) + public(moved)
    sets = _sets(problem)
    description = sets.description() + (
        "" if sets.has_compiled_step else "\nThe error is an estimate."
    )
    price = None if multiplier is None else public(multiplier)
    return WorstCase(public(sign * q[0]), public(error), to_public(law), plan, price, description)


def step_problem(
    model: MDP,
    ball: Ball,
    state: Label,
    action: Label,
    value: Any = None,
    *,
    scaled: bool = False,
) -> "cvxpy.Problem":
    """The linear program of `bellman_step`, as a cvxpy Problem.

    Its variable is the transport plan, from the listed next states to the states that nature may
    use, and its optimum is the step's value. With `scaled` it is the better-conditioned form that
    lpmdp itself hands to the solver (see `lpmdp.bellman.wasserstein_lp`). For sets that are not
    Wasserstein balls of a finite order, the variable is the law itself.
    """
    import cvxpy as cp

    from lpmdp.bellman import wasserstein_lp
    from lpmdp.bellman.convex_program import row_constraints
    from lpmdp.bellman.row import Row, RowOutcomes

    sets, row = _sets(_one_stage(model, ball)), model.choices.row(state, action)
    size = sets.program_sizes()[row]
    limits.require(size, limits.DENSE_ENTRIES, "variables in one program", "Use `bellman_step`.")
    v = model.sign * _values(value, model).floats
    if (balls := sets.wasserstein) is None:
        law, constraints = row_constraints(sets, row)
        problem = cp.Problem(cp.Minimize(RowOutcomes.in_row(sets, row, v).f @ law), constraints)
    elif scaled:
        moves = wasserstein_lp.useful_moves(Row.of(balls, row, v))
        if not len(moves.i):
            raise InputError("nature has no useful move here, so the scaled program is empty.")
        return wasserstein_lp.scaled([moves])
    else:
        problem = wasserstein_lp.textbook(Row.of(balls, row, v))
    # A row holds costs negated. In the user's own terms, nature maximises them.
    return problem if model.sense == "max" else cp.Problem(-problem.objective, problem.constraints)


def worst_case(
    law: Any,
    outcomes: Any,
    points: Any,
    radius: Any,
    order: Any = 1,
    *,
    backend: str = "auto",
    solver: str | None = None,
    exact: bool = False,
) -> WorstCase:
    """The least mean of `outcomes` over the laws on `points` within W_order `radius` of `law`.

    Points are numbers or vectors, under the Euclidean metric, and may repeat. The result names
    them by position.

    >>> worst_case(["1/2", "1/2"], [0, 4], points=[0, 2], radius="1/2", exact=True).value
    Fraction(1, 1)
    """
    p, f = Numbers.read(law, "the law"), Numbers.read(outcomes, "the outcomes")
    where = Numbers.read(points, "the points")
    size = p.floats.size
    if not (size and p.shape == f.shape == where.shape[:1] == (size,)):
        raise InputError("the law, the outcomes and the points must be lists of the same length.")
    if not all(magnitude(part.floats) <= limits.MAGNITUDE for part in (f, where)):
        raise InputError(f"the outcomes and the points must be numbers below {limits.MAGNITUDE:g}.")
    if not (p.floats.min() >= 0 and abs(p.floats.sum() - 1) <= SUM_TOLERANCE):
        raise InputError("the law must be probabilities that sum to 1.")
    # The step is that of state 0 in a model where it has this law, and all others stay put.
    states, actions = Labels.of(None, "state", size), Labels.of(None, "action", 1)
    others = np.arange(1, size)
    state, successor = np.append(np.zeros(size, int), others), np.append(np.arange(size), others)
    masses = p.gathered(np.where(state == 0, successor, -1), 1)
    entries = building.Entries(state, np.zeros_like(state), successor, masses)
    nothing = Numbers(np.zeros(len(state)))
    parts = building.from_entries(states, actions, entries, nothing, np.zeros(size, bool))
    model = MDP.from_parts(*parts, 1)
    metric = Points("euclidean", size, where.rearranged(lambda array: array.reshape(size, -1)))
    ball = Wasserstein(radius, order, metric=metric)
    return bellman_step(model, ball, 0, 0, f, backend=backend, solver=solver, exact=exact)


def _values(value: Any, model: MDP) -> Numbers:
    return read_values(np.zeros(len(model.states)) if value is None else value, model, "`value`")


def _one_stage(
    model: MDP, ball: Ball, backend: str = "auto", solver: str | None = None
) -> RobustProblem:
    require_model(model)
    problem = RobustProblem.of(model, ball, backend, solver, criterion=FiniteHorizon.read(model, 1))
    if problem.is_shared:
        raise InputError(NO_PAIR_ALONE)
    return problem


def _sets(problem: RobustProblem) -> AmbiguitySets:
    if problem.sets is None:
        raise InputError("a single step needs a ball, such as `lpmdp.Wasserstein(radius=0.5)`.")
    return problem.sets
