"""What a conjecture written in Python receives: in floats to screen, and exactly to judge."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from fractions import Fraction
from functools import cached_property, partial
from itertools import compress
from string import ascii_lowercase
from typing import Any

import numpy as np

from lpmdp.ambiguity.ball import Ball
from lpmdp.ambiguity.wasserstein import Wasserstein
from lpmdp.arithmetic.rationals import rational
from lpmdp.conjectures.exact_numbers import ExactNumber, Undefined
from lpmdp.conjectures.guard import Guard
from lpmdp.conjectures.quantities import (
    NAMES,
    PARAMETERS,
    PER_STATE,
    Estimates,
    ExactInstance,
    require_known_ties,
    require_name,
)
from lpmdp.conjectures.screen.batch import Setting, fraction_of
from lpmdp.conjectures.screen.estimates import BatchQuantities
from lpmdp.errors import one_of
from lpmdp.model.mdp import MDP
from lpmdp.routing import through
from lpmdp.solvers.solve import solve

#: A parameter that is a multiple of the instance's own in these steps is solved for a whole batch.
_STEPS = 2520
_OBJECTS = ("model", "true_model", "ball", "policy", "optimal_actions")


class Instance(ABC):
    """It has every name of an expression (`gap`, `value`, `L_P`, ...), `at`, and these.

    Attributes:
        model: The MDP at the centre of the `ball`. `true_model` has the true kernel.
        optimal_actions: For each state, all the actions that are best in the robust problem.
        policy: The first of them in each state. With a horizon, both belong to the first stage.
        exact: False while the search screens, when numbers are floats. When it confirms, they are
            exact numbers that stay so when they meet a float.
    """

    exact: bool

    def __getattr__(self, name: str) -> Any:
        if not (name in NAMES or name in PER_STATE or name in _OBJECTS):
            known = ", ".join([*NAMES, *PER_STATE, *_OBJECTS, "at", "exact"])
            raise AttributeError(f"an instance has no {name!r}. It has: {known}.")
        value = vars(self)[name] = self._number(name)
        return value

    def at(self, **changes: Any) -> "Instance":
        """The same kernels and rewards with another `radius`, `order` or `discount`."""
        for name, value in changes.items():
            one_of(name, PARAMETERS, "parameter")
            if isinstance(value, str):
                changes[name] = math.inf if (name, value) == ("order", "inf") else rational(value)
        return self._at(changes)

    @property
    def ball(self) -> Any:
        """Nature's sets."""
        return self.model.ball

    @property
    def true_model(self) -> Any:
        """The MDP whose transitions are the true kernel."""
        model = self.model
        return model.replace(kernel=model.true_kernel or model.kernel, true_kernel=None)

    @property
    def policy(self) -> tuple[Any, ...]:
        """The first optimal action of each state, and None for a terminal one."""
        return tuple(tied[0] if tied else None for tied in self.optimal_actions)

    @abstractmethod
    def _number(self, name: str) -> Any: ...

    @abstractmethod
    def _at(self, changes: dict[str, Any]) -> "Instance": ...


class ScreenedInstance(Instance):
    """Instance `index` of a batch."""

    exact = False

    def __init__(self, estimates: Estimates, index: int) -> None:
        self._estimates, self._index = estimates, index

    @cached_property
    def model(self) -> MDP:
        """See `Instance`."""
        model = object.__new__(_UnbuiltModel)
        vars(model)["_instance"] = self
        return model

    @cached_property
    def ball(self) -> Any:
        """See `Instance`."""
        batch = self._estimates.quantities.batch
        return batch.ball(fraction_of(float(batch.radius[self._index])))

    @cached_property
    def optimal_actions(self) -> tuple[tuple[Any, ...], ...]:
        """See `Instance`."""
        quantities = self._estimates.quantities
        require_name("policy", quantities.batch.setting)
        near, tied = quantities.batch.near, quantities.is_optimal[self._index]
        if near:
            tied = tied & ~near.model.choices.is_terminal[:, None]
        actions = near.model.actions if near else ascii_lowercase
        return tuple(tuple(compress(actions, row)) for row in tied.tolist())

    def built_model(self) -> MDP:
        """The model with all its Fractions, which take longer than screening it many times."""
        with through(None):
            return self._estimates.quantities.batch[[self._index]].model()

    def under(self, ball: Any) -> "Instance | None":
        """The instance whose robust problem is `solve(self.model, ball)`, if the screen has one."""
        batch = self._estimates.quantities.batch
        if batch.near or batch.setting != Setting():
            return None
        if ball is None:
            return self._at({"radius": 0})
        given = {name for name, value in vars(ball).items() if value is not None}
        is_plain = type(ball) is Wasserstein and given == {"radius", "order"}
        if is_plain and type(ball.radius) is Fraction:
            order = {} if ball.order == batch.order else {"order": ball.order}
            return self._at({"radius": ball.radius, **order})
        return None

    def _number(self, name: str) -> Any:
        if name in ("states", "actions"):
            return getattr(self._estimates.quantities.batch, name)
        values = self._estimates(name)
        entry = values[:, self._index].copy() if name in PER_STATE else values.item(self._index)
        if math.isnan(entry[0] if name in PER_STATE else entry):
            raise Undefined
        # Rounded, so that most ties are ties in floats too.
        return entry if name in PER_STATE else float(f"{entry:.13g}")

    def _at(self, changes: dict[str, Any]) -> Instance:
        """A simple multiple of its own radius or discount is solved for the whole batch at once.

        The function will ask the same of the other instances. Any other value is solved alone.
        """
        estimates, index = self._estimates, self._index
        numbers = {name: float(value) for name, value in changes.items()}
        for_all: dict[str, Any] = dict(numbers)
        for name in numbers.keys() - {"order"}:
            own = getattr(estimates.quantities.batch, name)
            steps = _STEPS * numbers[name] / (own.item(index) or 1)
            if not abs(steps % 1 - 0.5) > 0.5 - 1e-9 or (steps and not own[index]):
                alone = BatchQuantities(estimates.quantities.batch[[index]])
                return ScreenedInstance(Estimates(alone).at(**numbers), 0)
            for_all[name] = own * (round(steps) / _STEPS)
        return ScreenedInstance(estimates.at(**for_all), index)


class _UnbuiltModel(MDP):
    """An instance's model, whose fields are filled in when one is first read."""

    def __getattr__(self, name: str) -> Any:
        own = vars(self)
        if "_instance" not in own or "listing" in own or name.startswith("__"):
            raise AttributeError(f"a model has no {name!r}")
        own.update(vars(own["_instance"].built_model()))
        return getattr(self, name)


class _ScreenedSolution:
    """The screen's value. Anything else comes from the solver, which then runs."""

    def __init__(self, value: Any, solver: Callable[[], Any]) -> None:
        self.value, self._solver = value, solver

    @cached_property
    def solution(self) -> Any:
        return self._solver()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.solution, name)


class ScreenRoute:
    """Lets the screen answer `solve(instance.model, ball)`. It is a `routing.Route`."""

    takes_constructors = False

    def call(self, function: Callable[..., Any], args: Any, options: Any) -> Any:
        """See `Route.call`."""

        def plain(x: Any) -> Any:
            return x.solution if isinstance(x, _ScreenedSolution) else x

        call = partial(function, *map(plain, args), **{k: plain(x) for k, x in options.items()})
        is_simple = options.keys() <= {"exact", "tolerance"} and not options.get("exact")
        if function is solve and is_simple and len(args) in (1, 2):
            model, ball = args[0], args[1] if len(args) == 2 else None
            instance = type(model) is _UnbuiltModel and vars(model).get("_instance")
            if instance and isinstance(ball, Ball | None) and (other := instance.under(ball)):
                return _ScreenedSolution(other.value, call)
        return call()


class JudgedInstance(Instance):
    """An exact instance, seen through a guard."""

    exact = True

    def __init__(self, instance: ExactInstance, guard: Guard) -> None:
        self._instance, self._guard = instance, guard

    @property
    def model(self) -> Any:
        """See `Instance`."""
        return self._guard.wrap(self._instance.model)

    @property
    def optimal_actions(self) -> Any:
        """See `Instance`."""
        require_name("policy", self._instance.setting)
        with through(None):
            tied = require_known_ties(self._instance.evidence.robust).optimal_actions
        return self._guard.wrap(tied)

    @through(None)
    def _number(self, name: str) -> Any:
        if name in PER_STATE:
            return np.array([*map(ExactNumber, self._instance.per_state(name))], object)
        return ExactNumber(self._instance.enclosure(name))

    @through(None)
    def _at(self, changes: dict[str, Any]) -> Instance:
        return JudgedInstance(self._instance.at(**changes), self._guard)
