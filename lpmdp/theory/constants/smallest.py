"""The smallest L_r and L_P of Assumptions 2.1 and 2.4, and the bounds built from them.

The paper's distance is a sum over the arguments. So on a full product of states and actions each
constant is the largest of those taken one argument at a time.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lpmdp import limits
from lpmdp.arithmetic.arrays import Array
from lpmdp.arithmetic.intervals import Interval
from lpmdp.arithmetic.rationals import Rational
from lpmdp.model.geometry import Geometry, Points
from lpmdp.model.mdp import MDP
from lpmdp.model.rewards import ChoiceRewards, ListedRewards
from lpmdp.theory.constants.distances import Distances, Pairs
from lpmdp.theory.constants.scattered import Samples, steepest_samples
from lpmdp.theory.constants.slopes import Slopes

_BLOCK = 200_000
#: Models with state-dependent actions, to which the theorem does not apply anyway, get their
#: constants only up to this many (state, action, next state) triples.
_RAGGED_TRIPLES = 5_000
_ZERO = Interval.around(0)


class Constant(NamedTuple):
    """An enclosure of a constant, and in words the pair that attains it."""

    size: Interval
    witness: str = ""

    def max(self, other: "Constant") -> "Constant":
        """The larger of the two."""
        larger = other if other.size.low > self.size.low else self
        return Constant(self.size.max(other.size), larger.witness)


class Constants(NamedTuple):
    """L_r, of the rewards, and L_P, of the true kernel in W_q."""

    L_r: Constant
    L_P: Constant


def double_sum(discount: Rational, kernel_constant: Interval) -> Interval:
    """Σ_i α^i Σ_{j≤i} L_P^j in closed form, for αL_P < 1 (Lemma 4.3)."""
    total: Interval = 1 / ((1 - discount * kernel_constant) * (1 - discount))
    return total


def theorem_bound(constants: Constants, radius: Rational, discount: Rational) -> Interval:
    """K = L_r ε (1 + α) / ((1 − α)(1 − αL_P)), the right side of (3.2)."""
    bound: Interval = constants.L_r.size * radius * (1 + discount)
    return bound * double_sum(discount, constants.L_P.size)


def smallest_constants(
    model: MDP, slopes: Slopes, order: Rational
) -> tuple[Constants, Constants] | tuple[None, None]:
    """The paper's constants, and the sharper ones that never compare two actions.

    Named actions count as infinitely far apart, so for them the two are the same. `model` holds
    the true kernel.
    """
    choices, geometry = model.choices, slopes.geometry
    per_row = 1 if isinstance(model.rewards, ChoiceRewards) else len(model.states)
    if not choices.is_full and max(per_row, model.kernel.widest) * len(choices) > _RAGGED_TRIPLES:
        return None, None
    coordinates = model.actions.coordinates if choices.is_full and len(model.actions) > 1 else None
    actions = None if coordinates is None else Points("euclidean", len(model.actions), coordinates)
    distances = Distances(geometry, order, model.kernel, model.kernel, slopes.exact)

    def kernel_constant(pairs: Iterator[Pairs], metric: Geometry, point: Array) -> Constant:
        def scale(first: int, second: int) -> Interval:
            return metric.power(point[first], point[second], order)

        power, *rows = distances.farthest(pairs, scale, metric.rounding)
        return Constant(
            power.power(1 / order), _between(power, model, "P", *((row,) for row in rows))
        )

    in_states, in_actions = _reward_constants(model, slopes, actions)
    sharper = Constants(
        in_states, kernel_constant(_state_pairs(model, geometry), geometry, choices.state)
    )
    if actions is None:
        return sharper, sharper
    kernel_in_actions = kernel_constant(_action_pairs(model, actions), actions, choices.action)
    return Constants(sharper.L_r.max(in_actions), sharper.L_P.max(kernel_in_actions)), sharper


def reward_table(model: MDP, rows: Array, exact: bool) -> Array:
    """R of `rows` for every next state; zero in terminal rows."""
    size = len(model.states)
    remedy = "Give rewards of shape (S, A), or verify a smaller model."
    limits.require(len(rows) * size, limits.DENSE_ENTRIES, "rewards to compare", remedy)
    table = model.rewards.at(rows[:, None], np.arange(size), exact)
    table[~model.choices.is_live[rows]] *= 0
    return table


def _reward_constants(
    model: MDP, slopes: Slopes, actions: Geometry | None
) -> tuple[Constant, Constant]:
    """L_r between transitions with the same action, and between ones with different actions."""
    if not (model.choices.is_full and model.rewards.is_complete):
        return _scattered(model, slopes, None), _scattered(
            model, slopes, actions
        ) if actions else Constant(_ZERO)
    size, count, exact = len(model.states), len(model.actions), slopes.exact
    if isinstance(model.rewards, ChoiceRewards):
        table = model.rewards.values.of(exact).reshape(size, count, 1)
    else:
        table = reward_table(model, np.arange(size * count), exact).reshape(size, count, size)

    def along(axis: int, finder: Slopes) -> Constant:
        functions = np.moveaxis(table, axis, -1)
        slope = finder.largest(functions.reshape(-1, table.shape[axis]))
        others = [int(k) for k in np.unravel_index(slope.column, functions.shape[:-1])]
        ends = [[*others[:axis], end, *others[axis:]] for end in (slope.first, slope.second)]
        places = [(x * count + a, y)[: 1 + (table.shape[2] > 1)] for x, a, y in ends]
        return Constant(slope.size, _between(slope.size, model, "r", *places))

    in_states = along(0, slopes).max(along(2, slopes)) if table.shape[2] > 1 else along(0, slopes)
    return in_states, along(1, Slopes(actions, exact)) if actions else Constant(_ZERO)


def _scattered(model: MDP, slopes: Slopes, actions: Geometry | None) -> Constant:
    """L_r where r is not given on a full product. It extends to one with the same constant."""
    choices, rewards = model.choices, model.rewards
    if isinstance(rewards, ChoiceRewards):
        row, successor = np.arange(len(choices)), np.zeros(len(choices), int)
    elif rewards.is_complete:
        row, successor = np.divmod(np.arange(len(choices) * len(model.states)), len(model.states))
    else:
        assert isinstance(rewards, ListedRewards)
        row, successor = rewards.listing.row, rewards.listing.successor
    arguments = [(slopes.geometry, choices.state[row]), (slopes.geometry, successor)]
    if actions:
        arguments.append((actions, choices.action[row]))
    group = np.zeros_like(row) if actions else choices.action[row]
    values = rewards.at(row, successor, slopes.exact)
    size, first, second, _ = steepest_samples(Samples(values, arguments, group))
    places = [
        (row[k], successor[k])[: 2 - isinstance(rewards, ChoiceRewards)] for k in (first, second)
    ]
    return Constant(size, _between(size, model, "r", *places))


def _state_pairs(model: MDP, geometry: Geometry) -> Iterator[Pairs]:
    """Rows with the same action in two states: linked states where that is enough, else all."""
    choices, size = model.choices, geometry.size
    row = choices.grid(np.arange(len(choices)), -1)

    def with_each_action(first: Array, second: Array) -> Pairs:
        shared = (row[first] >= 0) & (row[second] >= 0)
        lengths = np.broadcast_to(geometry.distances(first, second)[:, None], shared.shape)
        return Pairs(row[first][shared], row[second][shared], lengths[shared])

    step = max(_BLOCK // row.shape[1], 1)
    if geometry.links is not None and choices.is_full:
        first, second, _ = geometry.links
        for at in range(0, len(first), step):
            yield with_each_action(first[at : at + step], second[at : at + step])
        return
    pairs = size * (size - 1) // 2 * row.shape[1]
    limits.require(
        pairs,
        limits.LAW_PAIRS,
        "pairs of laws to compare",
        "Use a graph metric, or a smaller model.",
    )
    for at in range(0, size, max(step // size, 1)):
        states = np.arange(at, min(at + max(step // size, 1), size))
        first, second = np.nonzero(states[:, None] < np.arange(size))
        yield with_each_action(states[first], second)


def _action_pairs(model: MDP, actions: Geometry) -> Iterator[Pairs]:
    """Rows with two actions in the same state."""
    first, second = actions.links[:2] if actions.links else np.triu_indices(actions.size, 1)
    lengths, step = actions.distances(first, second), max(_BLOCK // len(first), 1)
    for at in range(0, len(model.states), step):
        base = model.choices.start[:-1][at : at + step, None]
        yield Pairs((base + first).ravel(), (base + second).ravel(), np.tile(lengths, len(base)))


def _between(size: Interval, model: MDP, symbol: str, *places: tuple[int, ...]) -> str:
    """For example `r(0, 1, 0) and r(0, 1, 1)`. A place is a row, and perhaps a next state."""
    if size.low == 0:
        return ""
    choices, states = model.choices, model.states
    written = []
    for row, *successor in places:
        parts = states.text(choices.state[row]), model.actions.text(choices.action[row])
        written.append(f"{symbol}({', '.join([*parts, *map(states.text, successor)])})")
    return " and ".join(written)
