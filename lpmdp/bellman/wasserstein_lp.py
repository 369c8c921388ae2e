"""The linear program of one robust Bellman step over a Wasserstein ball, in cvxpy.

Fix a state and an action. Outcome i has the nominal probability p_i, and outcome j is worth
f_j = r_j + αv[its next state]. Nature moves mass π_ij from i to j, pays c_ij = d(i, j)^q for each
unit, and has the budget B = ε^q. A `Row` (in row.py) holds these numbers. The step's value is

    primal    minimise  Σ_ij π_ij f_j   over π ≥ 0,  Σ_j π_ij = p_i,  Σ_ij π_ij c_ij ≤ B
    dual      maximise  Σ_i p_i min_j (f_j + λ c_ij) − λB   over λ ≥ 0

To get the dual, charge nature a price λ for each unit of budget in place of the constraint. The
sources then part company, and each goes where f_j + λ c_ij is least. So every feasible plan π
bounds the value from above (`Row.primal`), and every λ bounds it from below (`Row.dual`).

Read on in this order:

1. `textbook` is the primal as written.
2. `scaled` is the same program in variables that solvers can handle. It is the one that runs,
   in a large row on the moves that `shortlist` leaves.
3. `bracket` turns a solver's answer into those two bounds, so that no solver has to be trusted.
4. `CvxpyStep` does this in each row, for `verify` and for `solve(..., backend="cvxpy")`.

The default back end, in `compiled.py`, solves the same program by the greedy method of
`Row.segments`.
"""

from bisect import bisect
from collections.abc import Iterator
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from scipy.sparse import csr_array

from lpmdp.ambiguity.wasserstein import WassersteinBalls
from lpmdp.arithmetic.arrays import Array, magnitude, offsets
from lpmdp.arithmetic.rationals import ROUNDOFF
from lpmdp.bellman.costs import float_costs
from lpmdp.bellman.cvxpy_solvers import run_solver, solvers_to_try
from lpmdp.bellman.cvxpy_step import RowByRowStep
from lpmdp.bellman.row import Row
from lpmdp.bellman.step import Transport, rounding
from lpmdp.errors import SolverError

# 1. The textbook program


def textbook(row: Row) -> cp.Problem:
    """The primal, as written above."""
    plan = cp.Variable(row.cost.shape, nonneg=True, name="plan")
    return cp.Problem(
        cp.Minimize(cp.sum(plan @ row.f)),
        [cp.sum(plan, axis=1) == row.p, cp.sum(cp.multiply(row.cost, plan)) <= row.budget],
    )


# 2. The scaled program
#
# Solvers' tolerances are absolute. When masses, costs or rewards differ much in size, they get the
# textbook program wrong and still report `optimal`. So let all mass start at `Row.home`, and make
# the variables the *share* of each move's capacity that nature uses. Then no coefficient exceeds 1.


class Moves(NamedTuple):
    """The moves i → j of a row that lower f, and that the budget can pay for at least in part."""

    row: Row
    i: Array
    j: Array
    #: The most mass that each can carry: min(p_i, B / c_ij).
    capacity: Array
    #: What nature gains from each at full capacity.
    gain: Array
    #: A range that holds an optimal λ.
    prices: tuple[float, float] = 0.0, np.inf


def useful_moves(row: Row, allowed: Array | bool = True) -> Moves:
    """The variables of `scaled`. `allowed` may rule out some pairs (i, j)."""
    drop = row.f[row.home, None] - row.f
    i, j = np.nonzero((drop > 0) & allowed)
    capacity = np.minimum(row.p[i], row.budget / row.cost[i, j])
    gain = capacity * drop[i, j]
    return Moves(row, *(part[gain > 0] for part in (i, j, capacity, gain)))


def shortlist(row: Row) -> Moves:
    """The useful moves that an optimal plan may need, once bisection has narrowed λ down.

    At the price λ a source goes where f_j + λ c_ij is least. Nature then spends less as λ rises,
    and at most B from λ = max f / B on. Between the best outcomes at two prices, any other that is
    ever best lies below their chord in the plane (c, f). The bracket does not rely on all this.
    """
    sources, f, cost = np.arange(len(row.p)), row.f, row.cost

    def best(price: float) -> Array:
        return np.asarray((f + price * cost).argmin(axis=1))

    def is_affordable(price: float) -> bool:
        return bool(row.p @ cost[sources, best(price)] <= row.budget)

    prices = np.append(0, f.max() / row.budget * 2.0 ** np.arange(-62, 1))
    for _ in range(20):  # First to a factor of 2, then to an eighth of the range each time.
        k = bisect(prices, False, 1, len(prices) - 1, key=is_affordable)
        low, high = prices[k - 1 : k + 1]
        far, near = best(low), best(high)
        extra = cost[sources, far] - cost[sources, near]
        slope = np.divide(f[near] - f[far], extra, out=np.full(len(extra), high), where=extra > 0)
        height = f + slope[:, None] * cost
        allowed = height < height[sources, near, None] - 16 * ROUNDOFF * f.max()
        allowed[sources, near] = allowed[sources, far] = True
        if np.count_nonzero(allowed) <= _SPARE_MOVES + 2 * len(sources):
            break
        prices = np.linspace(low, high, 9)
    moves = useful_moves(row, allowed)._replace(prices=(low, high))
    return moves if len(moves.i) else useful_moves(row)


def scaled(blocks: list[Moves]) -> cp.Problem:
    """The primal with π_ij = capacity_ij · share_ij, for one row or for several side by side.

        maximise  Σ gain · share   over share ≥ 0,  Σ_j π_ij / p_i ≤ 1,  Σ_ij π_ij c_ij / B ≤ 1

    The rows have no variable in common, so an optimum of their sum is an optimum of each.
    """
    gain = np.concatenate([m.gain / m.gain.max() for m in blocks])
    mass_used = _side_by_side([(m.i, m.capacity / m.row.p[m.i]) for m in blocks])
    budget_used = _side_by_side(
        [(0 * m.i, m.capacity * m.row.cost[m.i, m.j] / m.row.budget) for m in blocks]
    )
    share = cp.Variable(len(gain), nonneg=True, name="share")
    return cp.Problem(cp.Maximize(gain @ share), [mass_used @ share <= 1, budget_used @ share <= 1])


def _side_by_side(blocks: list[tuple[Array, Array]]) -> csr_array:
    """A block-diagonal matrix. Each column has one entry, so a block is (positions, entries)."""
    places, entries = zip(*blocks, strict=True)
    first = offsets(np.array([place.max() + 1 for place in places]))
    place = np.concatenate([start + place for start, place in zip(first, places, strict=False)])
    return csr_array((np.concatenate(entries), (place, np.arange(len(place)))))


# 3. The bracket
#
# Whatever a solver returns is made into a feasible plan and a price λ ≥ 0. The value lies between
# their objectives, and is accepted only if the two meet. From here on rows have min f = 0
# (`Row.shifted`), so that rounding is relative to the part of f that nature can change.

#: As shares of max f − min f: a bracket wider than TIGHT is tried again with the next solver, and
#: one that stays wider than LOOSE is an error.
TIGHT, LOOSE = 1e-13, 1e-9

#: Prices at which to look for the optimal vertex, as multiples of the solver's λ, descending.
_NEARBY = (2, 1 + 1e-2, 1 + 1e-5, 1 + 1e-8, 1 - 1e-8, 1 - 1e-5, 1 - 1e-2, 0.5)


class Bracket(NamedTuple):
    """`plan` is feasible and has the mean `upper`; the multiplier `price` proves `lower`."""

    lower: float
    price: float
    upper: float
    plan: Array

    def is_within(self, share: float, row: Row) -> bool:
        """Whether its width is at most this share of the range of f."""
        return bool(self.upper - self.lower <= share * row.f.max())


def bracket_without_solver(moves: Moves) -> Bracket:
    """Staying at home gives a first bracket, which is tight if nature has no useful move."""
    row = moves.row
    plan = row.plan_to(row.home)
    mean = float(row.primal(plan))
    if len(moves.i):
        return Bracket(0.0, 0.0, mean, plan)
    # Without a budget, λ must be high enough to deter the steepest move.
    drop = row.f[row.home, None] - row.f
    slopes = np.divide(drop, row.cost, out=np.zeros_like(drop), where=drop > 0)
    return Bracket(mean, 0.0 if row.budget else float(slopes.max()), mean, plan)


def bracket(moves: Moves, share: Array, dual: float, known: Bracket) -> Bracket:
    """Tighten `known` with a solver's answer to `scaled`: its shares, and its budget's dual."""
    row = moves.row
    price = float(np.clip(dual * moves.gain.max() / row.budget, *moves.prices))
    found = _tightened(known, row, *_vertex_near(row, price))
    if found.is_within(TIGHT, row):
        return found
    return _tightened(found, row, made_feasible(moves, share), price)


def _tightened(known: Bracket, row: Row, plan: Array, price: float) -> Bracket:
    """Take each new bound if it wins by more than rounding."""
    noise = 4 * len(row.p) * ROUNDOFF
    upper = float(row.primal(plan))
    if upper * (1 + noise) < known.upper:
        known = known._replace(upper=upper, plan=plan)
    # The dual subtracts λB, so its rounding error grows with λ.
    lower = float(row.dual(price) - noise * price * row.budget)
    if lower * (1 - noise) > known.lower:
        known = known._replace(lower=lower, price=price)
    return known


def _vertex_near(row: Row, price: float) -> tuple[Array, float]:
    """The plan and multiplier that complementary slackness gives, if `price` is nearly optimal.

    An optimal plan sends each source to a j of least f_j + λ c_ij. Just above the optimal λ such
    a plan is within the budget and just below it is beyond, and a mixture of the two is optimal.
    This recovers the digits that an interior-point solver leaves out.
    """
    sources, within, spent_within = np.arange(len(row.p)), row.home, 0.0
    for factor in _NEARBY:
        best = (row.f + factor * price * row.cost).argmin(axis=1)
        spent = float(row.p @ row.cost[sources, best])
        if spent > row.budget:
            cheap, dear = row.plan_to(within), row.plan_to(best)
            weight = (row.budget - spent_within) / (spent - spent_within)
            slope = float(row.primal(cheap - dear)) / (spent - spent_within)
            return (1 - weight) * cheap + weight * dear, max(slope, 0.0)
        within, spent_within = best, spent
    return row.plan_to(within), 0.0


def made_feasible(moves: Moves, share: Array) -> Array:
    """The solver's own plan, shrunk just enough to meet the constraints."""
    row, plan = moves.row, np.zeros(moves.row.cost.shape)
    plan[moves.i, moves.j] = np.clip(share, 0, 1) * moves.capacity
    plan /= np.maximum(plan.sum(axis=1) / row.p, 1)[:, None]
    plan /= max((plan * row.cost).sum() / row.budget, 1)
    plan[np.arange(len(plan)), row.home] = np.maximum(row.p - plan.sum(axis=1), 0)
    return plan


def solve_scaled(
    blocks: list[Moves], known: list[Bracket], solver: str, tolerance: float | None = None
) -> tuple[list[Bracket], str]:
    """Run `solver` on `scaled`. Return each row's bracket, tightened, and the solver's status."""
    problem = scaled(blocks)
    status = run_solver(problem, solver, tolerance)
    share, duals = problem.variables()[0].value, problem.constraints[1].dual_value
    if share is None or duals is None or not np.isfinite(np.append(share, duals)).all():
        return known, status
    shares = np.split(share, np.cumsum([len(moves.i) for moves in blocks])[:-1])
    return list(map(bracket, blocks, shares, np.ravel(duals).tolist(), known)), status


def too_loose(place: str, width: float, statuses: dict[str, str]) -> SolverError:
    """The error for a bracket that no solver made narrower than this share of the range of f."""
    tried = "; ".join(f"{solver}: {status}" for solver, status in statuses.items())
    return SolverError(
        f"{place}: the linear program stayed loose by {width:.1e} of its range ({tried}). Use "
        "another solver, or the compiled back end."
    )


# 4. The step

#: cvxpy takes longer to set up a small program than to solve it. So rows are solved side by side,
#: until they have this many variables, or a hundred times as many pairs (i, j).
_BATCH = 2_500
#: A row with more pairs (i, j) than this goes to the solver as a `shortlist`, which aims at two
#: moves for each source and so many more.
_WHOLE_ROW, _SPARE_MOVES = 200, 30
#: The solver's tolerance in a batch. `_vertex_near` nearly always recovers the other digits.
_ROUGH = 1e-7


class _Posed(NamedTuple):
    """A row's number and program, and what `Row.shifted` took out of its f."""

    number: int
    moves: Moves
    constant: float
    #: The largest |r| + |αv|, which scales the rounding of `constant`.
    size: float


class CvxpyStep(RowByRowStep):
    """Solves each row's linear program, and accepts its value only inside a tight bracket."""

    remedy = 'Use --backend compiled (backend="compiled"), which solves the same programs.'

    def __init__(
        self, balls: WassersteinBalls, solver: str | None = None, *, limited: bool = True
    ) -> None:
        """A caller that solves only a few rows need not be `limited` in their size."""
        super().__init__(balls, solver, balls.program_sizes() if limited else None)
        self._balls, self._solvers = balls, solvers_to_try(solver)
        self.costs, _ = float_costs(balls)
        self._transport: dict[int, Transport] = {}

    @property
    def backend(self) -> str:  # type: ignore[override]
        """For example `cvxpy with ECOS`, naming each solver that ran."""
        return f"cvxpy with {' and '.join(self._runs or self._solvers[:1])}"

    def transport(self, row: int) -> Transport:
        """Nature's plan and multiplier in a row that has been solved."""
        return self._transport[row]

    def solve_rows(self, v: Array, rows: list[int]) -> Iterator[tuple[float, float]]:
        """Pose the rows' programs, bracket their values a batch at a time, and record them."""
        batch, size = [], 0
        for count, number in enumerate(rows, 1):
            batch.append(self._pose(number, v))
            moves = batch[-1].moves
            size += max(len(moves.i), moves.row.cost.size // 100)
            if size > _BATCH or count == len(rows):
                yield from map(self._record, batch, self._brackets(batch))
                batch, size = [], 0

    def _pose(self, number: int, v: Array) -> _Posed:
        given = Row.of(self._balls, number, v, self.costs)
        row, constant = given.shifted()
        moves = shortlist(row) if row.budget and row.cost.size > _WHOLE_ROW else useful_moves(row)
        size = magnitude(given.reward) + magnitude(given.future)
        return _Posed(number, moves, constant, size)

    def _brackets(self, batch: list[_Posed]) -> Iterator[Bracket]:
        """Solve the rows side by side, and then by itself any whose bracket is not yet tight."""
        blocks = [posed.moves for posed in batch if len(posed.moves.i)]
        found = list(map(bracket_without_solver, blocks))
        if blocks:
            found, _ = solve_scaled(blocks, found, self._solvers[0], _ROUGH)
            self._runs[self._solvers[0]] += 1
            self.programs += len(blocks)
        solved = iter(found)
        for posed in batch:
            yield (
                self._retried(posed, next(solved))
                if len(posed.moves.i)
                else bracket_without_solver(posed.moves)
            )

    def _retried(self, posed: _Posed, found: Bracket) -> Bracket:
        """Run each solver at its finest until the bracket is tight. Raise if it stays loose."""
        row, tried = posed.moves.row, {}
        for solver in self._solvers:
            if not found.is_within(TIGHT, row):
                [found], tried[solver] = solve_scaled([posed.moves], [found], solver)
                self._runs[solver] += 1
        if not found.is_within(LOOSE, row):
            width = (found.upper - found.lower) / row.f.max()
            raise too_loose(self.sets.place(posed.number), width, tried)
        return found

    def _record(self, posed: _Posed, found: Bracket) -> tuple[float, float]:
        """Keep nature's plan and law. Return Q, and its error: the bracket's width and rounding."""
        row = posed.moves.row
        i, j = np.nonzero(found.plan)
        mass, price = found.plan[i, j], self.costs.price(found.price)
        self._transport[posed.number] = Transport(row.sources[i], row.outcomes[j], mass, price)
        self._laws[posed.number] = row.outcomes[j], mass
        spread = row.f.max()
        error = (
            abs(found.upper - found.lower)
            + rounding(2 * len(row.p) + len(row.f), spread)
            + self.costs.rounding * spread
            + 8 * ROUNDOFF * posed.size
        )
        return posed.constant + found.upper, error
