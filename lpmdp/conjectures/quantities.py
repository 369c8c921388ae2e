"""The names that a conjecture may use, and their values in floats and in exact arithmetic.

A new name is one entry of `NAMES`. The parser, the help, the Python instance, the screen, the
exact judge and the report all read that table.

Where actions tie, a policy plays the first of them in the order of the model's actions.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, reduce
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from lpmdp.ambiguity.wasserstein import Wasserstein
from lpmdp.arithmetic.arrays import Array, Numbers
from lpmdp.arithmetic.intervals import Interval
from lpmdp.arithmetic.rationals import fraction, mpq
from lpmdp.conjectures.exact_numbers import ExactNumber, Undecided, Undefined
from lpmdp.conjectures.screen.batch import Setting, fraction_of
from lpmdp.conjectures.screen.estimates import BatchQuantities
from lpmdp.errors import InputError
from lpmdp.model.mdp import MDP
from lpmdp.solvers.criteria import read_criterion
from lpmdp.solvers.problem import RobustProblem
from lpmdp.solvers.solution import Solution
from lpmdp.solvers.solve import solve_problem
from lpmdp.theory import quantities as reported
from lpmdp.theory.claims import theory_of
from lpmdp.theory.constants.smallest import reward_table
from lpmdp.theory.evidence import Evidence

#: What `at` may change.
PARAMETERS = ("radius", "order", "discount")
TIE_RULE = "Where actions tie, a policy plays the first of them."
#: The names whose value that rule may decide.
TIE_NAMES = ("policy_loss", "nominal_loss", "instance_bound")

#: The names that a gain has no use for: they rest on a discount or on one optimal policy.
_NOT_FOR_AVERAGE = (
    "discount", "instance_bound", "L_V", "L_V_true", "policy", "policy_loss", "nominal_loss",
)  # fmt: skip
#: Where costs are irrational, values are enclosed this tightly.
_TOLERANCE = mpq(1, 10**30)
#: A relative change that is a little more than rounding could make.
_NUDGE = 1e-9


class Definition(NamedTuple):
    """What a name means, and how to work it out in both arithmetics."""

    meaning: str
    #: In floats, for a whole batch. NaN where an instance has no such number.
    estimate: Callable[[BatchQuantities], Array]
    #: Exactly, for one instance: an Interval, or one for each state. None if there is none.
    enclose: Callable[[Evidence], Any]
    #: Whether it is a whole number or a given fraction, which no rounding has touched.
    is_discrete: bool = False


def _as_verify_reports(
    name: str, estimate: Callable[[BatchQuantities], Array], *, is_discrete: bool = False
) -> dict[str, Definition]:
    """A number that `verify` knows too keeps the meaning and the enclosure that it has there."""
    known = reported.QUANTITIES.get(name) or reported.PER_STATE[name]
    return {name: Definition(known.meaning, estimate, known.enclose, is_discrete)}


def require_known_ties(solution: Solution) -> Solution:
    """`solution`, unless irrational costs leave open which of its actions tie."""
    if not solution.is_exact and solution.has_ties:
        raise Undecided("costs are irrational, and two actions are too close to call")
    return solution


def _loss(evidence: Evidence, solution: Solution) -> Interval:
    return evidence.loss_of(require_known_ties(solution))


def nominal_solution(evidence: Evidence) -> Solution:
    """The ordinary solution under the centre."""
    problem = evidence.robust.problem
    return solve_problem(RobustProblem(problem.model, criterion=problem.criterion), exact=True)


def _order(evidence: Evidence) -> Interval | None:
    """A ball of order ∞ has none that is a number."""
    balls = evidence.robust.problem.balls
    return Interval.around(balls.order) if balls else None


def _reward_span(evidence: Evidence) -> Interval:
    model = evidence.truth.model
    rewards = reward_table(model, np.arange(len(model.choices)), True)
    return Interval.around(rewards.max() - rewards.min())


def _diameter(evidence: Evidence) -> Interval:
    geometry = evidence.balls.geometry
    distances = (geometry.power(x, y, mpq(1)) for x, y in combinations(range(geometry.size), 2))
    return reduce(Interval.max, distances, Interval.around(0))


NAMES: dict[str, Definition] = {
    **_as_verify_reports("gap", lambda q: q.gap),
    **_as_verify_reports("bound", lambda q: q.bound),
    **_as_verify_reports("instance_bound", lambda q: q.instance_bound),
    **_as_verify_reports("radius", lambda q: q.radius),
    **_as_verify_reports("discount", lambda q: q.discount),
    "order": Definition("the order of the ball, if it is finite", lambda q: q.order, _order, True),
    **_as_verify_reports("states", lambda q: q.constant(q.batch.states), is_discrete=True),
    **_as_verify_reports("actions", lambda q: q.constant(q.batch.actions), is_discrete=True),
    **_as_verify_reports("L_r", lambda q: q.L_r),
    **_as_verify_reports("L_P", lambda q: q.L_P),
    **_as_verify_reports("L_V", lambda q: q.slope(q.robust.value)),
    **_as_verify_reports("L_V_true", lambda q: q.slope(q.truth.value)),
    **_as_verify_reports("true_distance", lambda q: q.true_distance),
    "policy_loss": Definition(
        reported.QUANTITIES["policy_loss"].meaning,
        lambda q: q.loss(q.robust),
        lambda e: _loss(e, e.robust),
    ),
    "nominal_loss": Definition(
        "the most that the centre's optimal policy loses under the true kernel",
        lambda q: q.loss(q.nominal),
        lambda e: _loss(e, nominal_solution(e)),
    ),
    "reward_span": Definition(
        "the largest reward less the smallest", lambda q: q.reward_span, _reward_span
    ),
    "diameter": Definition(
        "the largest distance between two states", lambda q: q.diameter, _diameter
    ),
}

#: These have an entry for each state. An expression that uses one must hold in every state.
PER_STATE: dict[str, Definition] = {
    **_as_verify_reports("value", lambda q: q.batch.sign * q.cleaned(q.robust.value)),
    **_as_verify_reports("true_value", lambda q: q.batch.sign * q.cleaned(q.truth.value)),
    **_as_verify_reports("gaps", lambda q: q.gaps),
}


def definition(name: str) -> Definition:
    """The entry of either table."""
    return NAMES.get(name) or PER_STATE[name]


def names_in(setting: Setting) -> list[str]:
    """Those of `NAMES` that have a meaning under the setting's criterion."""
    return [n for n in NAMES if setting.criterion != "average" or n not in _NOT_FOR_AVERAGE]


def require_name(name: str, setting: Setting) -> None:
    """Refuse a name that has no meaning under the setting's criterion."""
    if setting.criterion == "average" and name in _NOT_FOR_AVERAGE:
        known = ", ".join([*names_in(setting), *PER_STATE])
        raise InputError(f"a search of the average criterion has no {name}. It has: {known}.")


def _require_order(order: Any, is_wasserstein: bool) -> Any:
    """The order that `at` was given, as a ball holds it."""
    if not is_wasserstein:
        raise InputError("total variation has no order. Use the discrete metric (--metric).")
    return Wasserstein(order=order).order


class Estimates:
    """The screen's values by name, each worked out once.

    With a `nudge` of ±1, each name moves by a tiny share of its own, which breaks ties.
    """

    def __init__(self, quantities: BatchQuantities, nudge: int = 0, path: bytes = b"") -> None:
        self.quantities, self._nudge, self._path = quantities, nudge, path
        self._values: dict[str, Array] = {}
        self._others: dict[Any, Estimates] = {}

    def __call__(self, name: str) -> Array:
        """Of shape (N,), or (S, N) for a name of `PER_STATE`."""
        if name not in self._values:
            require_name(name, self.quantities.batch.setting)
            entry = definition(name)
            values = entry.estimate(self.quantities)
            if self._nudge and not entry.is_discrete:
                random = np.random.default_rng([*name.encode(), *self._path])
                shares = random.uniform(-1, 1, values.shape[1:])
                values = values * (1 + self._nudge * _NUDGE * shares)
            self._values[name] = np.where(self.quantities.is_defined, values.T, np.nan)
        return self._values[name]

    def at(self, order: Any = None, **changes: Any) -> "Estimates":
        """The same instances with one other `order`, or another radius or discount for each."""
        batch = self.quantities.batch
        changes = {name: np.full(len(batch), x, float) for name, x in changes.items()}
        key = repr(order), *((name, x.tobytes()) for name, x in changes.items())
        if key not in self._others:
            for name in changes:
                require_name(name, batch.setting)
            if order is not None and np.isnan(order := np.ravel(order)[0]):
                changes["radius"] = np.full(len(batch), np.nan)
            elif order is not None:
                order = order if order == math.inf else fraction_of(float(order))
                changes["order"] = _require_order(order, batch.setting.ball != "tv")
            path = self._path + bytes([len(self._others) % 256])
            self._others[key] = Estimates(self.quantities.at(**changes), self._nudge, path)
        return self._others[key]


class ExactInstance:
    """One instance in rationals, with the `Evidence` that `verify` gathers."""

    def __init__(self, model: MDP, setting: Setting, starts: tuple[Numbers, ...] = ()) -> None:
        self.model, self.setting, self.starts = model, setting, starts
        #: What `at` has given so far, by the values of the parameters that it changed.
        self.others: dict[tuple[tuple[str, Any], ...], ExactInstance] = {}

    @cached_property
    def evidence(self) -> Evidence:
        """Both solutions and the constants."""
        model, criterion = self.model, read_criterion(self.model, **self.setting.criterion_options)
        problem = RobustProblem.of(model, model.ball, criterion=criterion)
        robust = solve_problem(problem, exact=True, tolerance=_TOLERANCE)
        kernel = model.true_kernel or model.kernel
        return theory_of(problem).evidence.gather(robust, kernel, _TOLERANCE, self.starts)

    def enclosure(self, name: str) -> Interval:
        """Encloses one of `NAMES`. Raises `Undefined` if the instance has no such number."""
        require_name(name, self.setting)
        evidence = self.evidence
        enclosure: Interval | None = NAMES[name].enclose(evidence)
        if enclosure is None:
            is_close = evidence.constants and evidence.hypotheses["contraction"].holds is None
            raise Undecided if is_close else Undefined
        return enclosure

    def per_state(self, name: str) -> list[Interval]:
        """Encloses the entries of one of `PER_STATE`."""
        return list(PER_STATE[name].enclose(self.evidence))

    def at(self, **given: Any) -> "ExactInstance":
        """The same kernels and rewards with other `PARAMETERS`. Hypotheses are not tested again.

        Raises `Undefined` for a negative radius, or a discount at which no value exists.
        """
        changes = {
            name: math.inf if value == math.inf else fraction(ExactNumber.of(value).exact)
            for name, value in given.items()
        }
        key = tuple(sorted(changes.items()))
        if key not in self.others:
            for name in changes:
                require_name(name, self.setting)
            ball: Any = self.model.ball
            discount = changes.pop("discount", self.model.discount)
            if not self.setting.admits(changes.get("radius", 0), discount):
                raise Undefined
            if "order" in changes:
                _require_order(changes["order"], self.setting.ball != "tv")
            model = self.model.replace(ball=replace(ball, **changes), discount=discount)
            self.others[key] = ExactInstance(model, self.setting)
        return self.others[key]


class InState(NamedTuple):
    """An instance's exact numbers by name, with those of `PER_STATE` taken in one state."""

    instance: ExactInstance
    state: int = 0

    def __call__(self, name: str) -> ExactNumber:
        """See `ExactInstance.enclosure`."""
        if name in PER_STATE:
            return ExactNumber(self.instance.per_state(name)[self.state])
        return ExactNumber(self.instance.enclosure(name))

    def at(self, **changes: Any) -> "InState":
        """See `ExactInstance.at`."""
        return InState(self.instance.at(**changes), self.state)
