"""Large, exact, sparse models in which the next state is a function of (state, action, event)."""

from collections.abc import Sequence
from fractions import Fraction
from math import lcm
from typing import Any

import numpy as np

from lpmdp import limits
from lpmdp.arithmetic.arrays import Array, Numbers, elementwise, frozen
from lpmdp.arithmetic.rationals import mpq
from lpmdp.model.choices import Choices
from lpmdp.model.dynamics import noise_kernel
from lpmdp.model.kernel import Noise
from lpmdp.model.labels import Labels
from lpmdp.model.mdp import MDP
from lpmdp.model.noise import merged
from lpmdp.model.rewards import ChoiceRewards
from lpmdp.model.terminal import refuse_unclear_rewards, stated_payoffs, terminal_mask

#: Building takes about 230 bytes for each.
TRANSITIONS = 20_000_000
#: Pairs of an exact number and whole numbers that broadcast to the shape (S, A).
Terms = Sequence[tuple[Fraction | int, Any]]


def from_events(
    states: Any,
    actions: Any,
    events: Terms,
    rewards: Terms,
    discount: Any,
    *,
    allowed: Any = True,
    terminal: Any = None,
    **settings: Any,
) -> MDP:
    """Build a model from arrays of whole numbers, without a loop over its states.

    The events are a noise that is then merged away, so a ball acts on the next state.

    Args:
        events: Pairs (probability, position of the next state if this event happens). Events
            that lead to the same state are merged.
        rewards: Pairs (amount, how many times it is paid). The reward is their sum.
        allowed: A mask that broadcasts to (S, A). The other arguments are those of `MDP`.

    >>> x = np.arange(3)[:, None]
    >>> coin = [(Fraction(1, 3), x), (Fraction(2, 3), np.minimum(x + 1, 2))]
    >>> from_events(range(3), ["wait"], coin, [(5, x)], 0.9).kernel.law(2, "wait")
    {2: 1.0}
    """
    states, actions = Labels.of(states, "state"), Labels.of(actions, "action")
    shape = len(states), len(actions)
    events = [event for event in events if event[0]]
    size = shape[0] * shape[1] * len(events)
    limits.require(size, TRANSITIONS, "transitions", "Use smaller parameters.")
    mask = np.broadcast_to(np.asarray(allowed, bool), shape)
    is_terminal = terminal_mask(states, terminal)
    choices = Choices.of_pairs(states, actions, np.flatnonzero(mask), is_terminal)
    state = np.nonzero(mask)[0]
    ends = is_terminal[state]

    def by_pair(terms: Terms) -> Array:
        return np.stack([np.broadcast_to(x, shape)[mask] for _, x in terms], 1).astype(np.int64)

    times = by_pair(rewards)
    amounts, coin = _in_whole_units([amount for amount, _ in rewards], int(np.abs(times).max()))
    earned = _over(times @ amounts, coin)
    refuse_unclear_rewards(states, terminal, state[ends], earned[ends])
    live_row = np.where(choices.is_live, choices.is_live.cumsum() - 1, -1)

    successor = by_pair(events)[~ends]
    event = np.tile(np.arange(len(events)), len(successor))
    noise = Noise(Labels.of(None, "outcome", len(events)), event)
    weights = Numbers.read(np.array([p for p, _ in events], object), "the probabilities")[event]
    kernel = noise_kernel(choices, np.array(len(events)), noise, successor.ravel(), weights)
    parts = merged(kernel), ChoiceRewards(earned[~ends].gathered(live_row, 0))
    return MDP.from_parts(*parts, discount, payoffs=stated_payoffs(terminal), **settings)


def _in_whole_units(values: list[Fraction | int], most_times: int) -> tuple[Array, int]:
    """Numerators over one denominator: machine integers, if no sum of them can overflow."""
    unit = lcm(*(value.denominator for value in values))
    numerators = [int(value * unit) for value in values]
    fits = sum(map(abs, numerators)) * max(most_times, 1) < 2**63
    return np.array(numerators, dtype=np.int64 if fits else object), unit


def _over(numerators: Array, denominator: int) -> Numbers:
    distinct, place = np.unique(numerators, return_inverse=True)
    exact = elementwise(lambda numerator: mpq(numerator, denominator), distinct)
    return Numbers(frozen(exact.astype(float)), exact)[place]
