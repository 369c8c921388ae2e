"""The Wasserstein ball {P : W_q(P, P̂(x, a)) ≤ ε}, of finite order q or of order ∞."""

import math
from copy import deepcopy
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lpmdp import limits
from lpmdp.ambiguity.ball import Ball
from lpmdp.ambiguity.radii import radii_by_row, radii_text
from lpmdp.ambiguity.sets import AmbiguitySets, Candidate, Support
from lpmdp.ambiguity.shared import SharedBalls
from lpmdp.arithmetic.arrays import Array, Numbers, frozen, offsets, runs
from lpmdp.arithmetic.rationals import ROUNDOFF, Rational, format_exact, fraction, mpq, rational
from lpmdp.arithmetic.reading import meant
from lpmdp.errors import InputError, one_of
from lpmdp.model.geometry import Geometry, require_moves
from lpmdp.model.mdp import MDP
from lpmdp.model.metrics import NAMES, ground_metric


@dataclass(frozen=True, eq=False)
class Wasserstein(Ball):
    """The laws within Wasserstein distance `radius` of the nominal one.

    Args:
        radius: ε ≥ 0. One number, or one for each pair: an (S, A) array, a mapping from
            (state, action), or a function of the two.
        order: q ≥ 1. Moving mass m over a distance d costs m·d^q, and nature may spend ε^q.
            With `math.inf` or `"inf"`, all mass may move up to ε, and none further.
        metric: `euclidean` (the default for coordinates), `manhattan`, `index`, `discrete`,
            `graph`, a networkx graph on the states, a matrix, or a function of two states.
        support: `listed` keeps nature on the listed transitions; `all` is the default.
        unlisted_reward: A number, `destination` or `worst`, for models that give rewards only
            on their listed transitions.
        on: In a model with a noise, the ball is on the law of the `noise`, and the metric is
            between its outcomes. With `state` it is on the law of the next state.
        shared: The actions of a state share one budget: Σ_a W_q^q ≤ ε^q. The best policy may
            then be randomised, and its entries are `{action: probability}`.

    What is None is taken from the model's own ball, if it has one.
    """

    kind = "Wasserstein"

    radius: Any = None
    order: Any = 1
    _: KW_ONLY
    metric: Any = None
    support: str | None = None
    unlisted_reward: Any = None
    on: str | None = None
    shared: bool | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self).update(order=_read_order(self.order))
        if isinstance(self.metric, str):
            vars(self).update(metric=one_of(self.metric, NAMES, "metric"))
        elif hasattr(self.metric, "is_multigraph"):  # The caller may go on to change a graph,
            vars(self).update(metric=self.metric.copy())
        elif not (callable(self.metric) or isinstance(self.metric, Geometry)):  # or a matrix.
            vars(self).update(metric=deepcopy(self.metric))

    def around(self, model: MDP) -> Any:
        """`WassersteinBalls`, `SharedBalls`, or `Neighbourhoods` for order ∞. See `Ball.around`."""
        model.require_law()
        ball, model = self.placed(model)
        if self.radius is None and self.order == 1 != getattr(model.ball, "order", 1):
            raise InputError(
                "the model's own radius belongs to a ball of another order. Pass `model.ball`, or "
                "give a radius for order 1."
            )
        radii = radii_by_row(ball.radius, model.choices)
        geometry = ground_metric(ball.metric, model.kernel)
        support = Support.of(model, ball.support, ball.unlisted_reward, bool(radii.as_given.any()))
        if ball.order == math.inf:
            if ball.shared:
                raise InputError(
                    "a ball of order inf has no budget to share. Use a finite order, or leave out "
                    "--shared (shared=True)."
                )
            return Neighbourhoods(model, support, geometry, radii)
        balls = WassersteinBalls(model, support, geometry, radii, rational(ball.order))
        return SharedBalls.of(balls) if ball.shared else balls


def _read_order(given: Any) -> Any:
    """A Fraction, or `math.inf`."""
    if isinstance(given, str | float) and str(given).strip().lower() in ("inf", "infinity", "∞"):
        return math.inf
    order = meant(given, "the order")
    if not 1 <= order <= limits.ORDER:
        raise InputError(
            f"the order is {format_exact(order)}. Use a number from 1 to {limits.ORDER}, or inf."
        )
    return fraction(order)


@dataclass(frozen=True, eq=False)
class WassersteinBalls(AmbiguitySets):
    """A Wasserstein ball around each law of a model."""

    geometry: Geometry
    radii: Numbers
    order: Rational

    not_exact = None
    compiled_step = "wasserstein"
    program_noun = "linear program"
    contains_centre = True

    @property
    def wasserstein(self) -> "WassersteinBalls":
        """See `AmbiguitySets.wasserstein`."""
        return self

    def _contains_law(self, candidate: Candidate, row: int) -> bool | None:
        return candidate.is_within(self, row)

    @cached_property
    def radius(self) -> Rational:
        """The largest radius."""
        return rational(self.radii.as_given.max())

    def inputs(self) -> dict[str, Numbers | None]:
        """See `AmbiguitySets.inputs`."""
        return {"the radii": self.radii, "the metric": self.geometry.inputs}

    def _variable_counts(self) -> Array:
        """One for each source and destination."""
        counts: Array = self.model.kernel.lengths * super()._variable_counts()
        return counts

    def summary(self) -> str:
        """See `AmbiguitySets.summary`."""
        size = radii_text(self.radii, self.model.choices)
        return (
            f"Wasserstein ball: {size}, order {format_exact(self.order)}, "
            f"{self.geometry.name} metric"
        )

    def constraints(self, law: Any, row: int) -> list[Any]:
        """A plan within the budget leads to `law`, in the units of `wasserstein_lp.scaled`.

        Only intersections need this. A ball by itself is solved in `bellman/wasserstein_lp.py`.
        """
        import cvxpy as cp

        (sources, p), radius = self.centre(row), self.radii.floats[row]
        distance = self.geometry.distances(sources[:, None], self.destinations(row))
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            affordable = np.where(distance > 0, (radius / distance) ** float(self.order), np.inf)
        capacity = np.minimum(p[:, None], affordable)
        budget_used = np.divide(
            capacity, affordable, out=np.zeros_like(capacity), where=capacity > 0
        )
        share = cp.Variable(capacity.shape, nonneg=True, name="share")
        return [
            cp.sum(cp.multiply(capacity / p[:, None], share), axis=1) == 1,
            cp.sum(cp.multiply(capacity, share), axis=0) == law,
            cp.sum(cp.multiply(budget_used, share)) <= 1,
        ]


class Reachable(NamedTuple):
    """Entry k of the kernel reaches `state[start[n]:start[n + 1]]`, for n = `of_entry[k]`."""

    of_entry: Array
    start: Array
    state: Array

    def targets(self, entries: Array) -> tuple[Array, Array]:
        """How many states each of `entries` reaches, and those states end to end."""
        first = self.start[self.of_entry[entries]]
        counts = self.start[self.of_entry[entries] + 1] - first
        require_moves(counts.sum())
        return counts, self.state[runs(first, counts)]


@dataclass(frozen=True, eq=False)
class Neighbourhoods(AmbiguitySets):
    """A ball of order ∞ around each law of a model: mass may move up to ε, and no further."""

    geometry: Geometry
    radii: Numbers

    not_exact = None
    compiled_step = "wasserstein of order inf"
    jumps_at_distances = True
    contains_centre = True

    def enclosing_ball(self) -> WassersteinBalls:
        """W_1 ≤ W_∞."""
        return WassersteinBalls(self.model, self.support, self.geometry, self.radii, mpq(1))

    def _contains_law(self, candidate: Candidate, row: int) -> bool:
        """Whether moves within the radius turn the nominal law into this: an exact maximum flow."""
        import networkx as nx

        kernel, law = self.model.kernel, candidate.kernel.exact_law(row)
        graph: Any = nx.DiGraph()
        for entry in range(kernel.start[row], kernel.start[row + 1]):
            graph.add_edge("from", ("entry", entry), capacity=kernel.probabilities(True)[entry])
            _, targets = self.reachable.targets(np.array([entry]))
            graph.add_edges_from((("entry", entry), y) for y in targets.tolist() if y in law)
        graph.add_edges_from((y, "to", {"capacity": mass}) for y, mass in law.items())
        return bool(nx.maximum_flow_value(graph, "from", "to") == 1)

    def summary(self) -> str:
        """See `AmbiguitySets.summary`."""
        size = radii_text(self.radii, self.model.choices)
        return f"Wasserstein ball: {size}, order inf, {self.geometry.name} metric"

    def inputs(self) -> dict[str, Numbers | None]:
        """See `AmbiguitySets.inputs`."""
        return {"the radii": self.radii, "the metric": self.geometry.inputs}

    def _variable_counts(self) -> Array:
        """One for each possible move."""
        of_entry, start, _ = self.reachable
        return np.add.reduceat(np.diff(start)[of_entry], self.model.kernel.start[:-1])

    def destinations(self, row: int) -> Array:
        """See `AmbiguitySets.destinations`."""
        return np.unique(self.reachable.targets(self.model.kernel.entries_of(np.array([row])))[1])

    def constraints(self, law: Any, row: int) -> list[Any]:
        """Each source shares its mass out among the states within its reach."""
        import cvxpy as cp
        from scipy.sparse import csr_array

        entries = self.model.kernel.entries_of(np.array([row]))
        counts, targets = self.reachable.targets(entries)
        source, move = np.repeat(np.arange(len(entries)), counts), np.arange(len(targets))
        mass = self.model.kernel.probabilities()[entries][source]
        share = cp.Variable(len(move), nonneg=True, name="share")
        return [
            csr_array((np.ones(len(move)), (source, move))) @ share == 1,
            csr_array((mass, (np.searchsorted(self.destinations(row), targets), move))) @ share
            == law,
        ]

    @cached_property
    def reachable(self) -> Reachable:
        """Entries with the same next state and radius share a list, where nature is free."""
        kernel, size = self.model.kernel, self.geometry.size
        radii, radius_of_row = np.unique(self.radii.as_given, return_inverse=True)
        if self.support.listed_only:
            of_entry = np.arange(len(kernel.successor))
            source, radius = kernel.outcome, radius_of_row[kernel.row]
            counts = kernel.lengths[kernel.row]
            limits.require(counts.sum(), limits.DENSE_ENTRIES, "possible moves", "Thin the laws.")
            owner = np.repeat(of_entry, counts)
            target = kernel.outcome[kernel.entries_of(kernel.row)]
            distance = self.geometry.distances(source[owner], target)
        else:
            keys = radius_of_row[kernel.row] * size + kernel.successor
            keys, of_entry = np.unique(keys, return_inverse=True)
            radius, source = np.divmod(keys, size)
            reach = radii.astype(float)[radius] * (1 + self._rounding)
            owner, target, distance = self.geometry.near(source, reach)
        near = self._is_within(source[owner], target, distance, radii, radius[owner])
        start = offsets(np.bincount(owner[near], minlength=len(source)))
        return Reachable(frozen(of_entry), frozen(start), frozen(target[near].astype(np.int32)))

    @property
    def _rounding(self) -> float:
        """Floats cannot compare a distance with a radius that is relatively this close to it."""
        return 4 * self.geometry.rounding + 64 * ROUNDOFF

    def _is_within(
        self, source: Array, target: Array, distance: Array, radii: Array, radius: Array
    ) -> Array:
        """Whether d(source, target) ≤ `radii[radius]`, exactly: the value jumps at equality."""
        geometry, allowed = self.geometry, radii.astype(float)[radius]
        within: Array = distance <= allowed
        close = np.flatnonzero(
            (abs(distance - allowed) <= self._rounding * allowed) & (distance > 0)
        )
        # On a lattice, equal floats are equal distances, so one pair decides for all like it.
        pair = source[close].astype(int) * geometry.size + target[close]
        alike = distance[close] if geometry.is_lattice else pair
        cases = alike + 1j * radius[close]  # As complex numbers, pairs are quick to sort.
        _, first, repeat = np.unique(cases, return_index=True, return_inverse=True)
        decided = [
            geometry.power(source[k], target[k], 2).high <= rational(radii[radius[k]]) ** 2
            for k in close[first]
        ]
        within[close] = np.array(decided, bool)[repeat]
        return within
