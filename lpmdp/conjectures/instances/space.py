"""The instances that a search ranges over."""

import logging
import math
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

from lpmdp import limits
from lpmdp.arithmetic.rationals import format_exact
from lpmdp.conjectures.instances.structure import STRUCTURES
from lpmdp.conjectures.screen.batch import Setting
from lpmdp.errors import InputError, one_of
from lpmdp.model.mdp import MDP
from lpmdp.model.parameters import number, several, whole

MOST_STATES, MOST_ACTIONS, MOST_DIMENSIONS, HIGHEST_ORDER, LONGEST_HORIZON = 30, 10, 5, 8, 50
#: The screen works in floats, which past these ends would tell too little.
HIGHEST_DISCOUNT, LOWEST_DISCOUNT, LARGEST_NUMBER = "0.9999", "0.0001", 10_000

_DEFAULTS = {
    "states": "2:4",
    "actions": "1:2",
    "dimension": 1,
    "order": (1, 2),
    "discount": "0.05:0.95",
    "radius": "0:2",
    "rewards": "0:4",
}


@dataclass(frozen=True)
class SearchSpace:
    """Where to search. A range is one number, a pair `(low, high)` or the text `"low:high"`.

    Args:
        states: The range of the number of states; by default 2 to 4.
        actions: The range of the number of actions; by default 1 to 2.
        dimension: The range of the number of coordinates of a state; by default 1.
        order: One order q or a list of them, which may include `"inf"`; by default 1 and 2.
        discount: Its range; by default 0.05 to 0.95.
        radius: Its range; by default 0 to 2.
        rewards: Their range; by default 0 to 4.
        true_kernel: `centre`, `off` the centre, or `any`.
        near: A model to stay close to. It fixes the states, the actions and the metric, and its
            discount, radius and order become the defaults.
        within: How far a probability may be from that of `near`, and a reward as a share of the
            span of its rewards.
        ball: `wasserstein`, or `tv` for total variation, whose radius is by default 0 to 1.
        metric: `euclidean`, or `discrete`, under which any two states are 1 apart.
        criterion: `discounted`, or `average`, under which values are gains.
        horizon: A number of stages, with no terminal rewards. The discount then ranges up to 1.
        structure: Any of `state-action-rewards`, `monotone-kernel`, `monotone-rewards`, and
            `convex-rewards` or `concave-rewards`. Every instance is built to have it.

    >>> SearchSpace(states=3, discount="1/2:0.9").discount
    (Fraction(1, 2), Fraction(9, 10))
    """

    states: Any = None
    actions: Any = None
    dimension: Any = None
    order: Any = None
    discount: Any = None
    radius: Any = None
    rewards: Any = None
    true_kernel: str = "any"
    near: MDP | None = None
    within: Any = None
    ball: str = "wasserstein"
    metric: str | None = None
    criterion: str = "discounted"
    horizon: Any = None
    structure: Any = ()

    def __post_init__(self) -> None:
        defaults = _DEFAULTS if self.near is None else _DEFAULTS | self._defaults_near(self.near)
        if self.near is None and self.within is not None:
            raise InputError("`within` is a distance from a model. Add --near MODEL (near=).")
        unset = {name for name, value in vars(self).items() if value is None}
        given = defaults | self._read_setting()
        given |= {name: x for name, x in vars(self).items() if x is not None}
        highest = HIGHEST_DISCOUNT if self.criterion == "discounted" else 1
        place = str(self.true_kernel).lower().replace("center", "centre")
        vars(self).update(
            _unset=unset,
            states=_range(given, "states", whole, 1, MOST_STATES),
            actions=_range(given, "actions", whole, 1, MOST_ACTIONS),
            dimension=_range(given, "dimension", whole, 1, MOST_DIMENSIONS),
            order=_orders(given["order"]),
            discount=_range(given, "discount", number, LOWEST_DISCOUNT, highest),
            radius=_range(given, "radius", number, 0, LARGEST_NUMBER),
            rewards=_range(given, "rewards", number, -LARGEST_NUMBER, LARGEST_NUMBER),
            true_kernel=one_of(place, ("centre", "off", "any"), "place of the true kernel"),
            within=number(given.get("within", "0.1"), "within", 0, 1),
            structure=_structure(self.structure),
        )
        self._require_consistent()

    @property
    def setting(self) -> Setting:
        """What kind of problem each instance poses."""
        return Setting(self.ball, self.metric == "discrete", self.criterion, self.horizon)

    def _read_setting(self) -> dict[str, Any]:
        """Read the ball, the metric and the criterion. Return the defaults that they change."""
        ball = one_of(self.ball, ("wasserstein", "tv"), "ball of a search")
        metric = self.metric or ("discrete" if ball == "tv" else None)
        metric = metric and one_of(metric, ("euclidean", "discrete"), "metric of a search")
        criteria = ("discounted", "average", "finite-horizon")
        criterion, horizon = one_of(self.criterion, criteria, "criterion of a search"), self.horizon
        if horizon is not None and criterion == "average":
            raise InputError("the average criterion has no horizon. Leave out one of the two.")
        if horizon is not None:
            criterion, horizon = "finite-horizon", whole(horizon, "horizon", 1, LONGEST_HORIZON)
        elif criterion == "finite-horizon":
            raise InputError("this criterion needs a horizon. Add --horizon (horizon=).")
        vars(self).update(ball=ball, metric=metric, criterion=criterion, horizon=horizon)
        defaults: dict[str, Any] = {"radius": "0:1"} if metric == "discrete" else {}
        defaults |= {"order": 1} if ball == "tv" else {}
        defaults |= {"discount": "0.05:1"} if horizon and not self.near else {}
        return defaults | ({"discount": 1} if criterion == "average" else {})

    def _require_consistent(self) -> None:
        is_ordered = bool({*self.structure} - {"state-action-rewards"})
        conflicts = {
            "total variation has its own order and metric. Leave out --order and --metric": (
                self.ball == "tv" and (self.order != (1,) or self.metric != "discrete")
            ),
            "the average criterion has no discount. Leave out --discount": (
                self.criterion == "average" and self.discount != (1, 1)
            ),
            "this metric or structure needs states on a line. Leave out --dimension": (
                (is_ordered or self.metric == "discrete") and self.dimension != (1, 1)
            ),
            "a model to stay near fixes the metric and the structure. Leave out --near, or else "
            "--ball, --metric and --structure": self.near and (self.metric or self.structure),
            "terminal states are searched under a discount alone. Leave out --near, or else "
            "--horizon and --criterion": (
                self.near and self.near.terminal and self.criterion != "discounted"
            ),
        }
        for message in filter(conflicts.get, conflicts):
            raise InputError(f"{message}.")

    @property
    def ranges(self) -> dict[str, tuple[Fraction, Fraction]]:
        """The ends between which an instance's numbers lie. Near a model, rewards follow it."""
        names = ("discount", "radius") if self.near else ("discount", "radius", "rewards")
        return {name: getattr(self, name) for name in names}

    def for_grid(self) -> "SearchSpace":
        """The space with the least of each size and order that was left out: grids grow fast."""
        unset = vars(self)["_unset"] & {"states", "actions", "order"}
        least = {name: getattr(self, name)[0] for name in unset}
        return self if self.near else replace(self, within=None, **least)

    def _defaults_near(self, model: MDP) -> dict[str, Any]:
        if not isinstance(model, MDP):
            raise InputError(
                f"`near` is a {type(model).__name__}. Use `lpmdp.load` or `lpmdp.MDP`."
            )
        for name in ("states", "actions", "dimension", "rewards"):
            if getattr(self, name) is not None:
                raise InputError(f"a model to stay near fixes the {name}. Leave out --{name}.")
        remedy = "Search near a smaller model."
        limits.require(len(model.states), MOST_STATES, "states", remedy)
        limits.require(len(model.actions), MOST_ACTIONS, "actions", remedy)
        for note in model.notes:  # The search is near the model as repaired.
            logging.getLogger("lpmdp").warning(note)
        own = {"states": len(model.states), "actions": len(model.actions)}
        own |= {"order": getattr(model.ball, "order", 1)}
        radius = getattr(model.ball, "radius", None)
        extra = {"radius": radius} if isinstance(radius, Fraction) else {}
        return {**own, **extra, "discount": model.discount}

    def __str__(self) -> str:
        def span(ends: tuple[Any, Any]) -> str:
            return " to ".join(dict.fromkeys(map(format_exact, ends)))

        frame = (
            f"states {span(self.states)}, actions {span(self.actions)}, dimension "
            f"{span(self.dimension)}, rewards {span(self.rewards)}"
            if self.near is None
            else f"within {format_exact(self.within)} of {self.near.name or 'the given model'}"
        )
        places = {"centre": "at", "off": "off", "any": "at or off"}
        orders = " or ".join("inf" if q == math.inf else format_exact(q) for q in self.order)
        parts = [
            frame,
            "total variation" if self.ball == "tv" else f"order {orders}",
            "discrete metric" if self.metric == "discrete" else "",
            f"horizon {self.horizon}" if self.horizon else "",
            "average reward" if self.criterion == "average" else f"discount {span(self.discount)}",
            f"radius {span(self.radius)}",
            f"true kernel {places[self.true_kernel]} the centre",
        ]
        return "; ".join(
            [", ".join(filter(None, parts)), *map(STRUCTURES.__getitem__, self.structure)]
        )


def _orders(given: Any) -> tuple[Any, ...]:
    orders = given.split(",") if isinstance(given, str) else several(given)
    if not orders or (isinstance(given, str) and ":" in given):
        raise InputError(f"`order` is {given!r}. Give one order, or a list such as 1,2.")

    def read(order: Any) -> Any:
        is_infinite = str(order).strip().lower() in ("inf", "infinity", "∞")
        return math.inf if is_infinite else number(order, "order", 1, HIGHEST_ORDER)

    return tuple(sorted({*map(read, orders)}))


def _structure(given: Any) -> tuple[str, ...]:
    words = (word.strip() for each in several(given) for word in str(each).split(","))
    names = {one_of(word, STRUCTURES, "structure") for word in words}
    if {"convex-rewards", "concave-rewards"} <= names:
        raise InputError("rewards are built to be convex or concave, not both. Leave out one.")
    return tuple(name for name in STRUCTURES if name in names)


def _range(given: dict[str, Any], name: str, read: Any, least: Any, most: Any) -> tuple[Any, Any]:
    value = given[name]
    if isinstance(value, range) and value:
        value = value[0], value[-1]
    ends = value.split(":") if isinstance(value, str) else value
    ends = ends if isinstance(ends, list | tuple) else [ends]
    if len(ends) not in (1, 2) or any(isinstance(e, str) and "," in e for e in ends):
        raise InputError(f"`{name}` is {value!r}. Give one number, or a range such as 2:4.")
    low, high = (read(end, name, least, most) for end in (ends[0], ends[-1]))
    if low > high:
        raise InputError(
            f"`{name}` runs from {format_exact(low)} down to {format_exact(high)}. Swap the ends."
        )
    return low, high
