"""One robust step on its own, for study and for checking."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from lpmdp.ambiguity.wasserstein import Wasserstein, WassersteinBalls
from lpmdp.arithmetic.arrays import Numbers, published, zeros
from lpmdp.arithmetic.rationals import fraction
from lpmdp.bellman.backends import Setting
from lpmdp.display import Block, Printable, Table, column, number
from lpmdp.errors import InputError
from lpmdp.model.geometry import Points
from lpmdp.model.labels import Label, label_text
from lpmdp.model.mdp import MDP
from lpmdp.solvers.solving import read_values

if TYPE_CHECKING:
    import cvxpy


@dataclass(frozen=True, eq=False, repr=False)
class WorstCase(Printable):
    """Nature's optimum in one step, with the witnesses of both linear programs."""

    value: Any
    error_bound: Any
    #: The worst law, with an entry for each state.
    law: np.ndarray[Any, Any]
    #: `{(source, destination): mass}`, including the mass that stays.
    plan: dict[tuple[Label, Label], Any]
    #: λ, the price of one unit of the budget ε^q.
    multiplier: Any
    setting: str

    def blocks(self) -> list[Block]:
        """The value, and the mass that nature moves."""
        moves = {pair: mass for pair, mass in self.plan.items() if pair[0] != pair[1]}
        masses = column(list(moves.values()))
        rows = [[*map(label_text, pair), mass] for pair, mass in zip(moves, masses, strict=True)]
        error = f" ± {float(self.error_bound) * 1.05:.1e}" if self.error_bound else ""
        return [
            self.setting,
            f"Worst case {number(self.value)}{error}, with multiplier {number(self.multiplier)}.",
            Table(["from", "to", "mass"], rows, "llr") if rows else "Nature moves nothing.",
        ]


def bellman_step(
    model: MDP,
    ball: Wasserstein,
    state: Label,
    action: Label,
    value: Any = None,
    *,
    backend: str = "auto",
    solver: str | None = None,
    exact: bool = False,
) -> WorstCase:
    """The worst E[r(state, action, Y) + α·value(Y)] over the ball. `value` is 0 by default."""
    setting = Setting.of(model, ball, backend, solver)
    row, sign = model.choices.row(state, action), model.sign
    step: Any = setting.step(exact)
    q, error = step.values(sign * _values(value, model).of(exact), np.array([row]))
    source, target, mass, multiplier = step.transport(row)
    public = fraction if exact else float
    law = zeros(len(model.states), exact)
    np.add.at(law, target, mass)
    plan: dict[tuple[Label, Label], Any] = {}
    for i, j, moved in sorted(zip(source.tolist(), target.tolist(), mass.tolist(), strict=True)):
        if moved:
            pair = model.states[i], model.states[j]
            plan[pair] = plan.get(pair, 0) + public(moved)
    description = _balls(setting).description()
    return WorstCase(
        public(sign * q[0]), public(error), published(law), plan, public(multiplier), description
    )


def step_problem(
    model: MDP,
    ball: Wasserstein,
    state: Label,
    action: Label,
    value: Any = None,
    *,
    scaled: bool = False,
) -> "cvxpy.Problem":
    """The linear program of `bellman_step`, as a cvxpy Problem.

    Its variable is the transport plan, from the listed next states to the states that nature may
    use, and its optimum is the step's value. With `scaled` it is the better-conditioned form that
    lpmdp itself hands to the solver (see `lpmdp.bellman.program`).
    """
    from lpmdp.bellman.program import Program

    balls, row = _balls(Setting.of(model, ball)), model.choices.row(state, action)
    entries, destinations = model.kernel.entries(row), balls.reach.destinations(model, row)
    p, sources, order = (
        model.kernel.probabilities()[entries],
        model.kernel.successor[entries],
        float(balls.order),
    )
    f = balls.reach.rewards.at(np.array(row), destinations)
    f = f + float(model.discount) * _values(value, model).floats[destinations]
    cost = balls.geometry.distances(sources[:, None], destinations) ** order
    budget = balls.radii.floats[row] ** order
    if not scaled:
        return Program(p, f, cost, budget).textbook(model.sense)
    program = Program(p, model.sign * f, cost, budget)
    if not len(program.moves.source):
        raise InputError("nature has no useful move here, so the scaled program is empty.")
    return program.scaled()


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
    if not (p.shape == f.shape == where.shape[:1] == (size,) and np.isfinite(where.floats).all()):
        raise InputError("the law, the outcomes and the points must be finite, and equally long.")
    # The step is any row of a model in which each state has this law and pays these outcomes.
    repeat = np.zeros((size, 1), int)
    laws, rewards = (part.rearranged(lambda row: row[None][repeat]) for part in (p, f))
    model = MDP(laws, rewards, "1/2")
    metric = Points("euclidean", size, where.rearranged(lambda array: array.reshape(size, -1)))
    ball = Wasserstein(radius, order, metric=metric)
    return bellman_step(model, ball, 0, 0, backend=backend, solver=solver, exact=exact)


def _values(value: Any, model: MDP) -> Numbers:
    return read_values(np.zeros(len(model.states)) if value is None else value, model, "`value`")


def _balls(setting: Setting) -> WassersteinBalls:
    if not isinstance(setting.sets, WassersteinBalls):
        raise InputError("a single step needs a Wasserstein ball.")
    return setting.sets
