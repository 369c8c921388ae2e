"""The results of the criteria without a discount."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lpmdp.arithmetic.arrays import Array, frozen, magnitude, to_public
from lpmdp.arithmetic.rationals import ROUNDOFF
from lpmdp.bellman.step import Step
from lpmdp.display import Block, Table, column, json_ready, shown, spelt_infinities, with_gaps
from lpmdp.markov.chain import Chain
from lpmdp.markov.laws import Laws
from lpmdp.solvers.policies import decision_text
from lpmdp.solvers.solution import RowValues, Solution
from lpmdp.solvers.undiscounted.game import Answer, Stops, rewards_in

#: Past this many states, a stationary law is first sought in so many moves of the chain.
_MANY_STATES, _MOVES = 1000, 1000


class _Replies(NamedTuple):
    """Nature's best law in each row, its mean reward, the error of that, and her step."""

    laws: Laws
    reward: Array
    errors: Array
    step: Step


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TotalSolution(Solution):
    """Expected totals or probabilities of reaching. An infinite one is the float `inf` or `-inf`.

    `error_bound` covers the finite values, and `policy` earns them. An action whose Q ties with
    the best need not: it may loop for ever.
    """

    answer: Answer
    stops: Stops

    @cached_property
    def row_values(self) -> RowValues:
        """Q is the total after an action."""
        (laws, reward, errors, step), gain = self._replies, self.answer.gain
        state = self.model.choices.state
        q = reward + laws.mean(self.answer.bias[laws.successor])
        drift = laws.mean(gain[laws.successor])
        doubt = 0 if self.is_rational else 8 * ROUNDOFF * laws.mean(np.abs(gain)[laws.successor])
        q[drift > doubt], q[drift < -doubt] = math.inf, -math.inf
        q = np.where(self.stops.states[state], self.maximised_value[state], q)
        return RowValues(q, errors + self.fixed_point.error, step)

    def blocks(self) -> list[Block]:
        """The setting, a row for each state, and the accuracy."""
        states, indices = self.model.states, shown(len(self.model.states))
        actions = [
            "(stops)" if self.stops.states[s] and action is not None else decision_text(action)
            for s, action in zip(indices, map(self.policy.__getitem__, indices), strict=True)
        ]
        table = {"state": [states.text(s) for s in indices], **self._numbers(indices)}
        words = {"action": actions, **self._noise_column(indices)}
        rows = with_gaps(indices, zip(*table.values(), *words.values(), strict=True))
        return [
            self.problem.description(self.is_rational),
            Table([*table, *words], rows, "l" + "r" * (len(table) - 1) + "l" * len(words)),
            self.accuracy(),
        ]

    def to_dict(self, details: bool = False) -> dict[str, Any]:
        """See `Solution.to_dict`. Infinite values are the strings `inf` and `-inf`."""
        data = {"criterion": self.problem.criterion.name, "value": spelt_infinities(self.value)}
        if details:
            data["q"] = spelt_infinities(np.where(self.model.allowed, self.q, np.array(None)))
        return super().to_dict(details) | json_ready(data)

    def __getstate__(self) -> dict[str, Any]:
        return {name: part for name, part in super().__getstate__().items() if name != "_replies"}

    def _numbers(self, indices: list[int]) -> dict[str, list[str]]:
        return {self.problem.criterion.value_word(self.model): self.cells(self.value[indices])}

    def _with_payoffs(self, values: Array, state: Any = slice(None)) -> Array:
        """The solvers have left no rounding at the stops."""
        return values

    @cached_property
    def _replies(self) -> _Replies:
        step, answer = self.problem.step(self.is_rational, self.bits), self.answer
        choices, played = self.model.choices, self.played.rows
        rows, state = np.arange(len(choices)), choices.state[played]
        _, errors = step.row_values(answer.probe, rows)
        for states, probe in answer.own_probes:
            if len(own := played[states[state]]):
                step.row_values(probe, own)
        if answer.distance is not None:
            far = answer.distance[state]
            for layer in np.unique(far[np.isfinite(far) & (far > 0)]):
                step.row_values(1.0 * (answer.distance < layer), played[far == layer])
        # A probe is too large for the reward to be read from its Q.
        laws = step.outcome_laws(rows)
        laws = laws.only(choices.is_live[laws.row])
        earned = rewards_in(self.problem).at(laws.row, laws.successor, self.is_rational)
        reward = self.model.sign * laws.mean(earned)
        return _Replies(step.laws(rows), reward, errors, step)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class AverageSolution(TotalSolution):
    """`value` is the gain of each state, which `error_bound` covers and `policy` earns.

    `bias` and `stationary_law` are those of the chain that `policy` and `worst_case` make.
    """

    unrounded: "AverageSolution | None" = None

    @property
    def gain(self) -> Array:
        """The long-run mean reward, or cost, of a step: another name for `value`."""
        return self.value

    @cached_property
    def bias(self) -> Array:
        """The expected sum over all steps of the reward less the gain, with any terminal payoff."""
        if self.unrounded:
            return frozen(self.unrounded.bias.astype(float))
        return to_public(self._shortened(self.model.sign * self._bias))

    @cached_property
    def stationary_law(self) -> Array:
        """The long-run share of time in each state, once play is in its recurrent class.

        It sums to 1 over each such class, and is 0 at transient states.
        """
        if self.unrounded:
            return frozen(self.unrounded.stationary_law.astype(float))
        return to_public(self._chain.stationary() if self._mixed is None else self._mixed)

    @cached_property
    def row_values(self) -> RowValues:
        """Q is the bias after an action, and infinitely bad where the action lowers the gain."""
        (laws, reward, errors, step), gain = self._replies, self.maximised_value
        own = gain[self.model.choices.state]
        q = reward - own + laws.mean(self._bias[laws.successor])
        doubt = 2 * self.fixed_point.error
        if not self.is_rational:
            doubt += 4 * laws.lengths * ROUNDOFF * magnitude(gain)
        drift = laws.mean(gain[laws.successor]) - own
        q[drift > doubt], q[drift < -doubt] = math.inf, -math.inf
        return RowValues(q, errors + doubt, step)

    def to_dict(self, details: bool = False) -> dict[str, Any]:
        """The gain as `value`, with `bias` and `stationary_law`."""
        more = {"bias": self.bias, "stationary_law": self.stationary_law}
        return super().to_dict(details) | json_ready(more)

    def _numbers(self, indices: list[int]) -> dict[str, list[str]]:
        law = self.stationary_law[indices]
        return super()._numbers(indices) | {
            "bias": self.cells(self.bias[indices], is_bounded=False),
            "stationary law": column((law if self.is_exact else law.astype(float)).tolist()),
        }

    @cached_property
    def _chain(self) -> Chain:
        return Chain.of(self._replies.step.chain(self.played))

    @cached_property
    def _bias(self) -> Array:
        if self.is_rational:
            return self.answer.bias
        gain, h, chain = self.maximised_value, self.answer.bias, self._chain
        payoffs = self.model.sign * self.stops.payoffs.floats
        reward, mixture = self._replies.reward[self.played.rows], self.played.mixture
        if mixture is not None:
            reward = np.add.reduceat(reward * mixture.weights.floats, mixture.start[:-1])
        # An h that was found component by component says nothing of the other states.
        allowed = 4 * self.fixed_point.error + 16 * ROUNDOFF * magnitude(h)
        if self._mixed is not None and magnitude(reward + chain.mean(h) - h - gain) <= allowed:
            return np.asarray(h - (self._mixed * (h - payoffs)).sum())
        return np.asarray(chain.bias(reward, chain.gain(reward)) + chain.gain(payoffs))

    @cached_property
    def _mixed(self) -> Array | None:
        """The stationary law of a large chain with one recurrent class, if it mixes quickly.

        Elimination fills in on just such chains.
        """
        chain = self._chain
        if self.is_rational or chain.width <= _MANY_STATES or chain.classes.is_closed.sum() > 1:
            return None
        law, moves = chain.is_recurrent / chain.is_recurrent.sum(), chain.laws.matrix().T.tocsr()
        for _ in range(_MOVES):
            change = moves @ law - law
            if np.abs(change).sum() < 64 * ROUNDOFF:
                return np.asarray(law / law.sum())
            law += 0.75 * change
        return None
