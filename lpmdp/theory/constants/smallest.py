"""The smallest L_r and L_P of Assumptions 2.1 and 2.4.

The paper's distance is a sum over the arguments. So on a full product of states and actions each
constant is the largest of those taken one argument at a time.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from lpmdp import limits
from lpmdp.arithmetic.arrays import Array
from lpmdp.arithmetic.intervals import Interval
from lpmdp.arithmetic.rationals import Rational
from lpmdp.model.geometry import Geometry, Points
from lpmdp.model.mdp import MDP
from lpmdp.theory.constants.distances import Distances
from lpmdp.theory.constants.pairs import Pairs, action_pairs, state_pairs
from lpmdp.theory.constants.scattered import Samples, steepest_samples
from lpmdp.theory.constants.slopes import Slopes, require_exact_slopes

#: Models with state-dependent actions, to which the theorem does not apply anyway, get their
#: constants only up to this many (state, action, next state) triples.
_RAGGED_TRIPLES = 5_000


class Constant(NamedTuple):
    """An enclosure of a constant, and in words the pair that attains it."""

    enclosure: Interval
    witness: str = ""

    def max(self, other: "Constant") -> "Constant":
        """The larger of the two."""
        larger = other if other.enclosure.low > self.enclosure.low else self
        return Constant(self.enclosure.max(other.enclosure), larger.witness)


_ZERO = Constant(Interval.around(0))


class Constants(NamedTuple):
    """L_r, of the rewards, and L_P, of the true kernel in W_q."""

    L_r: Constant
    L_P: Constant

    @property
    def enclosures(self) -> tuple[Interval, Interval]:
        """The two without their witnesses, as the formulas take them."""
        return self.L_r.enclosure, self.L_P.enclosure


def require_measurable(model: MDP, geometry: Geometry, exact: bool) -> None:
    """Refuse a model that is too large for its constants, before any time goes into solving it."""
    if exact:
        require_exact_slopes(geometry)
    if model.choices.is_full and not model.listing.noise:
        state_pairs(model.kernel, geometry)


def action_geometry(model: MDP) -> Points | None:
    """The actions as points, or None if they are names, which count as infinitely far apart."""
    coordinates = model.actions.coordinates
    return None if coordinates is None else Points("euclidean", len(model.actions), coordinates)


def smallest_constants(
    model: MDP, slopes: Slopes, order: Rational
) -> tuple[Constants, Constants] | tuple[None, None]:
    """The paper's constants, and the sharper ones that never compare two actions.

    For named actions the two are the same. `model` holds the true kernel.
    """
    choices, kernel = model.choices, model.kernel
    per_row = len(model.states) if model.rewards.depends_on_next_state else 1
    if not choices.is_full and max(per_row, kernel.widest) * len(choices) > _RAGGED_TRIPLES:
        return None, None
    actions = action_geometry(model) if choices.is_full and len(model.actions) > 1 else None
    on_product = choices.is_full and model.rewards.is_complete
    reward_constants = _on_product if on_product else _on_listed
    of_rewards = reward_constants(model, slopes, actions)
    of_kernel = kernel_constants(model, slopes.geometry, actions, order, slopes.exact)
    sharper = Constants(of_rewards[0], of_kernel[0])
    return Constants(Constant.max(*of_rewards), Constant.max(*of_kernel)), sharper


def kernel_constants(
    model: MDP, states: Geometry, actions: Geometry | None, order: Rational, exact: bool
) -> tuple[Constant, Constant]:
    """L_P with the action held fixed, and between actions."""
    choices, kernel = model.choices, model.kernel
    distances = Distances(states, order, kernel, kernel, exact)

    def steepest(pairs: Iterable[Pairs], metric: Geometry, point_of_row: Array) -> Constant:
        def scale(first: int, second: int) -> Interval:
            return metric.power(point_of_row[first], point_of_row[second], order)

        power, *rows = distances.farthest(pairs, scale, metric.rounding)
        return _attained(power.power(1 / order), (f"P({_choice(model, row)})" for row in rows))

    in_states = steepest(state_pairs(kernel, states), states, choices.state)
    if actions is None:
        return in_states, _ZERO
    return in_states, steepest(action_pairs(kernel, actions), actions, choices.action)


def reward_table(model: MDP, rows: Array, exact: bool) -> Array:
    """The rewards of `rows` for every next state. A terminal row has its own for all of them."""
    size = len(model.states)
    remedy = "Give rewards of shape (S, A), or verify a smaller model."
    limits.require(len(rows) * size, limits.DENSE_ENTRIES, "rewards to compare", remedy)
    table = model.rewards.at(rows[:, None], np.arange(size), exact)
    ends = ~model.choices.is_live[rows]
    table[ends] = table[ends, model.choices.state[rows[ends]]][:, None]
    return table


def _on_product(model: MDP, slopes: Slopes, actions: Geometry | None) -> tuple[Constant, Constant]:
    """L_r with the action held fixed, and between actions, where r is known at all (x, a, y)."""
    if not model.rewards.depends_on_next_state:
        table = model.rewards.values.of(slopes.exact)
    else:
        table = reward_table(model, np.arange(len(model.choices)), slopes.exact)
    table = table.reshape(len(model.states), len(model.actions), -1)

    def along(axis: int, finder: Slopes) -> Constant:
        functions = np.moveaxis(table, axis, -1)
        slope = finder.largest(functions.reshape(-1, table.shape[axis]))
        fixed = np.unravel_index(slope.column, functions.shape[:-1])
        ends = (np.insert(fixed, axis, end) for end in (slope.first, slope.second))
        places = (_reward(model, model.choices.start[x] + a, int(y)) for x, a, y in ends)
        return _attained(slope.enclosure, places)

    in_states = along(0, slopes)
    if model.rewards.depends_on_next_state:
        in_states = in_states.max(along(2, slopes))
    return in_states, along(1, Slopes(actions, slopes.exact)) if actions else _ZERO


def _on_listed(model: MDP, slopes: Slopes, actions: Geometry | None) -> tuple[Constant, Constant]:
    """The same where r is known at only some. It extends to all with the same constant.

    The second is found only if it is the larger.
    """
    choices, rewards, size = model.choices, model.rewards, len(model.states)
    if not rewards.depends_on_next_state:
        row, successor = np.arange(len(choices)), np.zeros(len(choices), int)
    elif rewards.is_complete:
        row, successor = np.divmod(np.arange(len(choices) * size), size)
    else:
        assert rewards.listing is not None
        row, successor = rewards.listing.row, rewards.listing.successor
    values, action = rewards.at(row, successor, slopes.exact), choices.action[row]
    states = [(slopes.geometry, choices.state[row]), (slopes.geometry, successor)]

    def steepest(samples: Samples, floor: Rational = 0) -> Constant:
        slope = steepest_samples(samples, floor=floor)
        places = (_reward(model, row[k], successor[k]) for k in (slope.first, slope.second))
        return _attained(slope.enclosure, places)

    in_states = steepest(Samples(values, states, group=action))
    if actions is None:
        return in_states, _ZERO
    # Only pairs with two different actions can be steeper than those.
    across = Samples(values, [*states, (actions, action)], group=0 * row)
    return in_states, steepest(across, in_states.enclosure.low)


def _attained(enclosure: Interval, places: Iterable[str]) -> Constant:
    return Constant(enclosure, " and ".join(places) if enclosure.low > 0 else "")


def _choice(model: MDP, row: int) -> str:
    state, action = model.choices.state[row], model.choices.action[row]
    return f"{model.states.text(state)}, {model.actions.text(action)}"


def _reward(model: MDP, row: int, successor: int) -> str:
    """For example `r(0, 1, 0)`, or `r(0, 1)` if the next state does not matter."""
    if not model.rewards.depends_on_next_state:
        return f"r({_choice(model, row)})"
    return f"r({_choice(model, row)}, {model.states.text(successor)})"
