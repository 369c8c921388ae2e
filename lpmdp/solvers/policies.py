"""Stationary policies, between the user's labels and the rows of a model."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from lpmdp.arithmetic.arrays import Array, Numbers, offsets
from lpmdp.arithmetic.rationals import fraction, rational, spell
from lpmdp.display import number
from lpmdp.errors import InputError, located
from lpmdp.model.choices import Choices
from lpmdp.model.kernel import SUM_TOLERANCE
from lpmdp.model.labels import Label, label_text


class Mixture(NamedTuple):
    """State s plays the rows `start[s]:start[s + 1]` of a policy, with these probabilities."""

    start: Array
    weights: Numbers


class Policy(NamedTuple):
    """The rows that a policy plays: one for each state, unless there is a `mixture`."""

    rows: Array
    mixture: Mixture | None = None

    def labelled(self, choices: Choices) -> tuple[Label, ...]:
        """For each state its action, or `{action: probability}`; None if it is terminal."""
        labels = tuple(choices.actions)
        played: list[Label] = [labels[a] for a in choices.action[self.rows].tolist()]
        if self.mixture is not None:
            start, weights = self.mixture
            played = [
                {played[k]: fraction(weights.exact[k]) for k in range(start[s], start[s + 1])}
                for s in range(len(choices.states))
            ]
        for state in np.flatnonzero(choices.is_terminal):
            played[state] = None
        return tuple(played)


class ByStage(tuple[Any, ...]):
    """One policy for each stage of a finite horizon, in the order in which they are played."""


def decision_text(decision: Label) -> str:
    """One entry of `Policy.labelled`, for a table."""
    if isinstance(decision, dict):
        return ", ".join(f"{label_text(action)}: {number(p)}" for action, p in decision.items())
    return "(terminal)" if decision is None else label_text(decision)


def read_policy(policy: Any, choices: Choices) -> Policy:
    """See `lpmdp.evaluate` for the forms that `policy` may take."""
    states = choices.states
    with located("the policy"):
        if isinstance(policy, Mapping):
            by_state = {states.index(state): decision for state, decision in policy.items()}
            policy = [by_state.get(s) for s in range(len(states))]
        if isinstance(policy, str) or not hasattr(policy, "__len__") or len(policy) != len(states):
            raise InputError(f"it needs one entry for each of the {len(states)} states.")
        state: list[int] = []
        action: list[int] = []
        weight: list[Any] = []
        for s, decision in enumerate(policy):
            with located(f"state {states.text(s)}"):
                law = {0: 1} if choices.is_terminal[s] else _read_decision(decision, choices)
            state += [s] * len(law)
            action += law.keys()
            weight += law.values()
        rows = choices.rows(np.array(state), np.array(action))
    if len(rows) == len(states):
        return Policy(rows)
    return Policy(rows, Mixture(offsets(np.bincount(state)), Numbers.read(weight, "the policy")))


def _read_decision(decision: Any, choices: Choices) -> dict[int, Any]:
    """The positive probabilities of one state's actions, by index."""
    actions = choices.actions
    if decision is None:
        raise InputError("it has no action. Give one for every state that is not terminal.")
    if isinstance(decision, Mapping):
        given = {actions.index(action): weight for action, weight in decision.items()}
    elif np.ndim(decision) == 1 and len(decision) == len(actions) and decision not in actions:
        given = dict(enumerate(decision))
    else:
        return {actions.index(decision): 1}
    law = {action: rational(weight, "a probability") for action, weight in given.items()}
    total = sum(law.values())
    if min(law.values(), default=0) < 0 or abs(total - 1) > SUM_TOLERANCE:
        written = ", ".join(map(spell, law.values()))
        raise InputError(f"the probabilities are {written}. They must be ≥ 0 and sum to 1.")
    return {action: weight / total for action, weight in sorted(law.items()) if weight}
