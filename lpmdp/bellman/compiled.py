"""The Wasserstein step solved through its structure: exact up to rounding, or in rationals."""

from collections.abc import Callable
from functools import cached_property, reduce
from typing import Any

import numpy as np

from lpmdp.ambiguity.wasserstein import WassersteinBalls
from lpmdp.arithmetic.arrays import Array, extremes, frozen, magnitude, unsigned, zeros
from lpmdp.arithmetic.intervals import BITS
from lpmdp.arithmetic.rationals import ROUNDOFF, mpq
from lpmdp.bellman.cost_index import (
    build_cost_index,
    index_for_listed,
    new_lower_bounds,
    new_scratch,
)
from lpmdp.bellman.costs import NEGLIGIBLE_MASS, ExactCosts, FloatCosts, float_costs
from lpmdp.bellman.loops.backup import BackupInputs, Scratch, backup_states
from lpmdp.bellman.loops.greedy import UNKNOWN
from lpmdp.bellman.loops.rows import Plans, Rows, gather_laws
from lpmdp.bellman.loops.search import prepare_search
from lpmdp.bellman.loops.search_data import GRAPH, TREE, Outcomes
from lpmdp.bellman.step import PruningStep, Transport, largest_in_runs, rounding
from lpmdp.jit import fastest, without
from lpmdp.markov.laws import Laws
from lpmdp.model.geometry import Points
from lpmdp.threads import BLOCK_WORK, in_background, in_blocks

_NONE = frozen(np.empty(0))
_NO_TABLE = frozen(np.empty((0, 0)))
#: On fewer states than this, the general method is as quick as the one for lines.
_SHORTEST_LINE = 16
#: Operations for each entry of the kernel, roughly.
_EFFORT, _LINE_EFFORT = 20, 4
#: Those of `prepare_search`, for each state.
_PREPARATION_EFFORT = {TREE: 20, GRAPH: 200}
_PLANE_ROUNDING = 160 * ROUNDOFF
#: A resizable step serves budgets down to this share of its own, far inside the range of costs.
_LEAST_SHARE = 1e-20


class CompiledStep(PruningStep):
    """See `loops.greedy` for the method, and `loops.line` for the one special case."""

    def __init__(
        self,
        balls: WassersteinBalls,
        exact: bool = False,
        bits: int = BITS,
        *,
        prices: bool = False,
    ) -> None:
        """With `prices`, multipliers are accurate too, which the method for lines does not give."""
        super().__init__(balls.model, exact)
        self.costs: FloatCosts | ExactCosts
        if exact:
            self.costs = ExactCosts(balls.geometry, balls.order, bits)
            budget = self.costs.budgets(balls.radii.exact)
        else:
            self.costs, budget = float_costs(balls)
        self.length_unit = self.costs.unit
        budget[~self.model.choices.is_live] = -mpq(1) if exact else -1.0
        self._read_rewards(balls, frozen(budget), prices)

        rows, count = self.rows, len(budget)
        # The ordinary value is a good first guess only up to a quarter of a law's width.
        is_weak = 4 * balls.radius <= self.model.kernel.widest * balls.geometry.separation
        is_dear = self.model.kernel.noise or not (rows.listed_only or len(rows.table))
        self.starts_ordinary = is_weak and bool(is_dear)
        on_line = len(rows.line) > 0
        searches = not rows.listed_only and not (on_line and budget.all())
        if rows.listed_only:
            self.cost_index = index_for_listed(self.costs, self.model.kernel)
        else:
            table = len(rows.table) > 0 and searches
            self.cost_index = build_cost_index(self.costs, table=table, search=searches)
        if on_line:
            self.cost_index = self.cost_index._replace(squared=balls.order == 2)
        needs = {
            "WITH_TREE": len(self.cost_index.members),
            "WITH_GRAPH": self.cost_index.kind == GRAPH,
            "WITH_LINE": on_line,
        }
        self._unused = [flag for flag, is_needed in needs.items() if not is_needed]
        first = rows.start[:-1].copy()
        self.plans = Plans(
            rows.outcome.copy(), first, rows.outcome[first], *zeros((2, count), exact)
        )
        self.lower_bounds = new_lower_bounds(self.cost_index) if searches else np.empty(0)
        self.upper_bound = np.full(count, np.inf, object if exact else float)
        self._drift, self._last_future, self._last_noise, self._unit = 0.0, _NONE, 0.0, 1.0
        self._scratch: dict[int, Scratch] = {}

    @cached_property
    def reward_sizes(self) -> Array:
        """See `RowStep.reward_sizes`."""
        rows = self.rows
        if not self.averaged_reward:
            return np.abs(rows.base)
        if len(rows.table):
            return np.asarray(np.maximum(rows.table.max(axis=1), -rows.table.min(axis=1)))
        elsewhere = 0.0 if self.arrival is None else magnitude(self.arrival)
        return np.maximum(largest_in_runs(rows.listed, self.model.kernel.start), elsewhere)

    def outcome_laws(self, rows: Array) -> Laws:
        """See `Step.outcome_laws`."""
        size = int(self.model.kernel.lengths[rows].sum()) + len(rows)
        start, successor = np.empty(len(rows) + 1, np.int64), np.empty(size, np.int32)
        probability = np.empty(size, self.rows.probability.dtype)
        gather = fastest(gather_laws, size, exact=self.exact)
        gather(self.rows, self.plans, frozen(rows), start, successor, probability)
        return Laws(start, successor[: start[-1]], probability[: start[-1]])

    def transport(self, row: int) -> Transport:
        """Nature's plan and multiplier in a row that the last call solved."""
        rows, plans, entries = self.rows, self.plans, self.model.kernel.entries(row)
        split = int(plans.split_entry[row])
        source = np.append(rows.outcome[entries], rows.outcome[split]).astype(int)
        target = np.append(plans.target[entries], plans.split_target[row]).astype(int)
        mass = np.append(rows.probability[entries], plans.split_mass[row])
        mass[split - entries.start] -= mass[-1]
        return Transport(source, target, mass, self.costs.price(plans.multiplier[row] / self._unit))

    @property
    def multipliers(self) -> Array:
        """See `Step.multipliers`."""
        prices: Array = self.plans.multiplier / self._unit
        return prices

    def _read_rewards(self, balls: WassersteinBalls, budget: Array, prices: bool) -> None:
        """Split r into what no move changes, what all rows share, and what is a row's own."""
        kernel, exact = self.model.kernel, self.exact
        rewards, listed_only, count = balls.support.rewards, balls.support.listed_only, len(budget)
        base, table, listed, line = zeros(count, exact), _NO_TABLE, _NONE, _NONE
        is_own = np.ones(count, bool)
        self.arrival, self.averaged_reward = None, rewards.max_abs
        if not rewards.depends_on_next_state:
            base, self.averaged_reward = rewards.values.of(exact), 0.0
            is_own[:] = listed_only
            listed = zeros(len(kernel.successor), exact) if listed_only else _NONE
        elif rewards.is_table and not listed_only:
            table, line = rewards.values.of(exact), _NONE if prices else self._line(balls)
        else:
            listed = rewards.along(kernel, exact)
            if rewards.elsewhere and not listed_only:
                self.arrival = rewards.elsewhere.of(exact)
                differs = listed != self.arrival[kernel.successor]
                is_own = np.logical_or.reduceat(differs, kernel.start[:-1])
        self.rows = Rows(
            unsigned(kernel.start),
            unsigned(kernel.outcome),
            unsigned(kernel.successor),
            kernel.probabilities(exact),
            budget,
            frozen(base),
            frozen(table),
            frozen(listed),
            is_own,
            listed_only,
            line,
            0 if exact else NEGLIGIBLE_MASS,
        )

    def _line(self, balls: WassersteinBalls) -> Array:
        """The positions for `loops.line`, if they ascend and are spaced evenly enough for it."""
        line, costs = balls.geometry, self.costs
        if not (isinstance(costs, FloatCosts) and isinstance(line, Points) and line.is_line):
            return _NONE
        x, gap = line.floats[:, 0] - line.floats[0, 0], line.separation
        suits = (
            balls.order in (1, 2) and line.size >= _SHORTEST_LINE and 1e-9 < gap / costs.unit < 1e9
        )
        if not (suits and x[-1] <= 4 * line.size * gap and (x[1:] > x[:-1]).all()):
            return _NONE
        return frozen(x / costs.unit)

    def _backup(
        self, v: Array, group_start: Array, chosen: Array, slack: float, reward_size: float
    ) -> tuple[Array, Any]:
        rows, kernel, exact = self.rows, self.model.kernel, self.exact
        future, unit = self.future(v)
        scale, self._unit = self.model.sign * unit, unit
        reward = mpq(reward_size) if exact else reward_size
        size = magnitude(future) + reward * unit
        if exact:
            tie = negligible = drift = mpq(0)
            self.upper_bound[:] = np.inf
        else:
            tie = rounding(kernel.widest, size)
            # Where f is linear, far moves tie with near ones up to the rounding of the planes.
            blur = (
                _PLANE_ROUNDING * size
                if self.cost_index.kind == TREE and self.costs.order == 1
                else 0
            )
            negligible, drift = max(slack, tie + blur), self._advance_drift(future)

        entries = len(kernel.successor) if len(group_start) else len(chosen) * kernel.widest
        work = entries * (_LINE_EFFORT if len(rows.line) else _EFFORT)
        if self.cost_index.kind == GRAPH and not len(self.cost_index.listed_start):
            work *= 1 + len(v) // 200  # One search may cross the whole graph.
        shared = future if self.arrival is None else future + scale * self.arrival
        lowest = self._prepare_search(shared)
        least = shared[lowest]
        if rows.listed_only:  # Unlisted outcomes are infinitely bad for nature.
            shared, least = np.full(len(kernel.outcomes), np.inf, shared.dtype), np.inf
            lowest = 0
        outcomes = Outcomes(shared, self.lower_bounds, lowest, least, negligible)
        best = np.empty(len(chosen), future.dtype)
        inputs = BackupInputs(
            future, outcomes, scale, tie, self.upper_bound, drift, group_start, chosen, best
        )
        moves, gap = self._run(inputs, work)

        if exact:
            return best / unit, 4 * self.costs.rounding * size / unit
        # Nature gains at most 2·size. Errors in the probabilities, the costs and the running
        # budget each change that gain by their own relative size. A pass along a line adds
        # errors that grow with its length.
        terms = 2 * kernel.widest + moves + 32 * len(rows.line)
        gain_error = 2 * size * (self.costs.rounding + 2 * terms * ROUNDOFF)
        self._last_noise = 2 * tie + gain_error + 4 * ROUNDOFF * magnitude(best)
        return best, self._last_noise + max(negligible, gap)

    def _prepare_search(self, f: Array) -> int:
        """See `prepare_search`. It has no blocks, so a long one runs aside, for Ctrl-C's sake."""
        index, bounds = self.cost_index, self.lower_bounds
        work = len(f) * (_PREPARATION_EFFORT.get(index.kind, 1) if len(bounds) else 1)
        prepare: Callable[..., int] = self._fastest(prepare_search, work)
        if work < 100 * BLOCK_WORK:
            return prepare(index, f, bounds)
        try:
            return in_background(prepare, index, f, bounds).result()
        except KeyboardInterrupt:
            self.lower_bounds = new_lower_bounds(index)  # The thread goes on writing the old ones.
            raise

    def _advance_drift(self, future: Array) -> float:
        """The sum over all backups of the largest rise in αv, and of their rounding errors."""
        if len(self._last_future):
            self._drift += extremes(future - self._last_future)[1] + self._last_noise
            self._drift += 8 * ROUNDOFF * abs(self._drift)
        self._last_future = future
        return self._drift

    def loop(self, work: int) -> Callable[..., None]:
        """The loop of a backup of about `work` operations."""
        return self._fastest(backup_states, work)

    def _fastest(self, loop: Callable[..., Any], work: int) -> Callable[..., Any]:
        trimmed: Callable[..., Any] = without(loop, *self._unused)
        return fastest(trimmed, work, exact=self.exact)

    def _run(self, inputs: BackupInputs, work: int) -> Array:
        """Run the backup on all cores. Return the worst of `Scratch.worst`."""
        loop = self.loop(work)
        ready: dict[int, Scratch] = {}

        def run_block(worker: int, first: int, last: int) -> None:
            if worker not in ready:
                ready[worker] = self.fresh_scratch(worker, inputs.shared.f)
            loop(self.rows, self.plans, self.cost_index, inputs, ready[worker], first, last)

        in_blocks(run_block, len(inputs.chosen), 0 if self.exact else work)
        worst: Array = reduce(np.maximum, (scratch.worst for scratch in ready.values()))
        return worst

    def fresh_scratch(self, worker: int, shared: Array) -> Scratch:
        """One thread's work space, reset for a backup in which all rows start from `shared`."""
        states = len(shared)
        if worker not in self._scratch:
            sizes = states, self.model.kernel.widest, len(self.rows.line)
            self._scratch[worker] = new_scratch(self.cost_index, *sizes, shared.dtype)
        scratch = self._scratch[worker]
        scratch.f[:] = shared
        scratch.hulls.onward[:states], scratch.hulls.used[0] = UNKNOWN, states
        scratch.worst[:] = 0
        return scratch


class ResizableStep(CompiledStep):
    """The step for balls of one positive radius, and for any smaller one that it `serves`.

    A larger ball holds all of nature's old plans and lowers every Q. So while the radius grows,
    the plans and upper bounds stay valid, and most actions are dismissed without being solved.
    """

    def __init__(self, balls: WassersteinBalls, prices: bool) -> None:
        super().__init__(balls, prices=prices)
        self._largest = self._radius = float(balls.radius)
        self._order, self._full_budget = float(balls.order), self.rows.budget

    def serves(self, radius: float) -> bool:
        """Whether `resize` can take this radius."""
        return radius <= self._largest and (radius / self._largest) ** self._order >= _LEAST_SHARE

    def resize(self, radius: float) -> None:
        """Give every row this radius. A terminal row's budget stays negative."""
        if radius < self._radius:
            self.plans.target[:] = self.rows.outcome
            self.plans.split_mass[:] = 0
            self.upper_bound[:] = float("inf")
        share, self._radius = (radius / self._largest) ** self._order, radius
        self.rows = self.rows._replace(budget=frozen(self._full_budget * share))
