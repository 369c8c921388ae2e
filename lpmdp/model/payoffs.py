"""Terminal payoffs, as rewards that every solver already understands.

A state that is never left, and earns (1 − α)·g at each step, has the value g. So a terminal state
of payoff g needs no special case in any step.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from lpmdp import limits
from lpmdp.arithmetic.arrays import Array, Numbers, first_true, frozen
from lpmdp.arithmetic.rationals import Rational
from lpmdp.errors import InputError, located
from lpmdp.model.by_state import in_state_order
from lpmdp.model.choices import Choices
from lpmdp.model.rewards import Rewards


def read_payoffs(payoffs: Any, choices: Choices) -> Numbers:
    """One number for each state, from a sequence, `{state: payoff}` or None."""
    states = choices.states
    if payoffs is None:
        return Numbers(frozen(np.zeros(len(states))))
    with located("the payoffs"):
        given = in_state_order(payoffs, states, 0)
    values = Numbers.read(given, "the payoffs")
    if values.shape != (len(states),):
        raise InputError(f"the payoffs have shape {values.shape}. Give one number for each state.")
    if (state := first_true(~(np.abs(values.floats) <= limits.MAGNITUDE))) is not None:
        raise InputError(
            f"state {states.text(state)}: the payoff is {values.floats[state]:g}. Use a finite "
            f"number below {limits.MAGNITUDE:g}."
        )
    if (state := first_true(~choices.is_terminal & (values.as_given != 0))) is not None:
        raise InputError(
            f"state {states.text(state)} has a payoff, but is not terminal. List it under "
            "`terminal`, or give it the payoff 0."
        )
    return values


def paying(rewards: Rewards, choices: Choices, payoffs: Numbers, discount: Rational) -> Rewards:
    """`rewards`, with (1 − α)·payoff in the rows of each terminal state, whatever they held."""
    values, state = rewards.values, choices.state
    if not (choices.has_terminal or isinstance(values, _WithPayoffs)):
        return rewards
    if rewards.listing is not None:
        state = state.repeat(rewards.listing.lengths)
    ends = choices.is_terminal[state]
    if not (
        payoffs.as_given.any() or isinstance(values, _WithPayoffs) or values.as_given[ends].any()
    ):
        return rewards
    owner = np.where(ends, state + 1, 0).reshape(-1, *[1] * (len(values.shape) - 1))
    floats = np.where(owner, float(1 - discount) * payoffs.floats[owner - 1], values.floats)
    others = values.others if isinstance(values, _WithPayoffs) else values
    paid = _WithPayoffs(
        frozen(floats),
        reading=others.reading,
        others=others,
        owner=np.broadcast_to(owner, values.shape),
        payoffs=payoffs,
        share=1 - discount,
    )
    return replace(
        rewards,
        values=paid if others.given is None else Numbers(paid.floats, paid.exact, paid.reading),
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class _WithPayoffs(Numbers):
    """Float rewards, some of which stand for share·payoff. Rationals are made only on request."""

    #: The rewards outside the terminal states.
    others: Numbers
    #: For each entry, 1 + the position of its terminal state; or 0.
    owner: Array
    payoffs: Numbers
    share: Rational

    @cached_property
    def exact(self) -> Array:
        """See `Numbers.exact`."""
        paid = self.share * self.payoffs.exact
        return frozen(np.where(self.owner, paid[self.owner - 1], self.others.exact))

    def rearranged(self, move: Callable[[Array], Array]) -> Numbers:
        """See `Numbers.rearranged`."""
        floats, others = frozen(move(self.floats)), self.others.rearranged(move)
        return replace(self, floats=floats, others=others, owner=move(self.owner))
