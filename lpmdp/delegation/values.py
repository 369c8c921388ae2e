"""What a stationary policy is worth, with rewards in [0, 1] and values scaled by 1 − γ."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lpmdp.arithmetic.arrays import Array, elementwise, magnitude, offsets, zeros
from lpmdp.arithmetic.intervals import Interval
from lpmdp.arithmetic.rationals import Rational, format_exact, mpq, suits_rationals
from lpmdp.errors import InputError
from lpmdp.markov.chain import Chain, positive_masses
from lpmdp.markov.elimination import TooRareError
from lpmdp.markov.laws import Laws, sum_by
from lpmdp.markov.rational_functions import (
    RationalFunction,
    in_lowest_terms,
    is_plainly_nonnegative,
    polynomial,
    real_roots,
    resolvent,
)
from lpmdp.model.choices import Choices
from lpmdp.model.kernel import Kernel
from lpmdp.model.mdp import MDP
from lpmdp.solvers.policies import read_policy

#: Factors on the size up to which `suits_rationals` accepts a job: one for a whole chain, whose
#: classes are solved one at a time, and a further one where floats cannot break a tie.
CHAIN_EFFORT, TIE_EFFORT = 25, 5
#: Past this many states τ is only bracketed: its critical points are roots of degree about 3S.
SLOPE_STATES = 30
#: The relative error allowed for a total that was solved in floats. About 10⁻¹⁴ is usual.
FLOAT_ERROR = 1e-10
#: The bias sums differences that cancel, and each move of a cycle may add this error.
BIAS_ERROR = 1e-14


class RewardScale(NamedTuple):
    """The map r → (r − worst) / (best − worst), which takes rewards or costs into [0, 1]."""

    worst: Rational
    best: Rational

    @classmethod
    def of(cls, models: Iterable[MDP]) -> "RewardScale":
        """One scale for all `models`. Rewards that lie in [0, 1] already are left alone."""
        ends, sign = [], 1
        for model in models:
            if model.has_payoffs:
                raise InputError(
                    "a terminal state has a payoff. Traps are judged by the mean reward in the "
                    "long run, in which a sum paid once counts for nothing. Make it an ordinary "
                    "state that leads to itself, with a reward for each step."
                )
            sign = model.sign
            for kernel in model.kernel, model.true_kernel or model.kernel:
                earned = model.rewards.along(kernel, True)[kernel.weights.as_given > 0]
                ends += [earned.min(), earned.max()]
        low, high = min(ends), max(ends)
        if sign == 1 and low >= 0 and high <= 1:
            return cls(mpq(0), mpq(1))
        high = high if high > low else low + 1
        return cls(low, high) if sign == 1 else cls(high, low)

    def rewards(self, model: MDP, kernel: Kernel) -> Array:
        """The rescaled mean reward of each row."""
        expected = model.rewards.expected(kernel, True)
        return np.asarray((expected - self.worst) / (self.best - self.worst))

    def description(self) -> str:
        """The scale in words."""
        unit = "A value is (1 − γ) times the discounted sum."
        if self == (0, 1):
            return f"Rewards lie in [0, 1] as given. {unit}"
        noun = "Rewards" if self.best > self.worst else "Costs"
        return (
            f"{noun} are rescaled to rewards in [0, 1]: {format_exact(self.worst)} becomes 0 and "
            f"{format_exact(self.best)} becomes 1. {unit}"
        )


def row_probabilities(policy: Any, choices: Choices, what: str) -> Array:
    """The exact probability that `policy`, in any form of `lpmdp.evaluate`, gives each row."""
    rows, mixture = read_policy(policy, choices, what)
    if mixture and magnitude(mixture.weights.given.floats - mixture.weights.floats) > 1e-12:
        logging.getLogger("lpmdp").warning("Rescaled the probabilities of %s to sum to 1.", what)
    probabilities = zeros(len(choices), True)
    probabilities[rows] = mpq(1) if mixture is None else mixture.weights.exact
    return probabilities


def fraction_bits(kernel: Kernel, *others: Rational) -> int:
    """The bits of the longest denominator, but at least 20: even short fractions cost that."""
    fractions = *kernel.probabilities(True), *others
    return max(20, *(int(entry.denominator.bit_length()) for entry in fractions))


class SignedEstimate(NamedTuple):
    """Numbers whose signs matter, and a bound on the error of each."""

    size: Array
    error: Any

    @property
    def is_positive(self) -> Array:
        """Where that is certain."""
        return np.asarray(self.size > self.error)

    @property
    def is_doubtful(self) -> Array:
        """Where floats cannot tell whether the number is positive."""
        return np.asarray((self.size > -self.error) & ~self.is_positive)


@dataclass(frozen=True, eq=False)
class Valuation:
    """A policy in a model. `reward` and `policy` hold a rational for each row.

    A huge penalty on an action that is not played rescales all other rewards to near 1, where
    floats cannot tell them apart. So differences are taken from `excess`, with errors relative to
    `span`.
    """

    kernel: Kernel
    reward: Array
    policy: Array
    #: α = 1 − γ.
    rate: Rational
    exact: bool = True

    def affordable(self, effort: int = 1) -> "Valuation":
        """In rationals where those are quick, or at most `effort` times longer; else in floats."""
        floats, size = replace(self, exact=False), len(self.kernel.choices.states)
        bits = fraction_bits(self.kernel, *self.policy, self.rate)
        is_quick = suits_rationals(size, bits, CHAIN_EFFORT * effort) and (
            suits_rationals(size, bits, effort)
            or suits_rationals(floats.chain.classes.largest, bits, effort)
        )
        return replace(self, exact=True) if is_quick else floats

    def dependable(self) -> "Valuation":
        """`affordable`, but in rationals too where floats cannot give the limit and the bias."""
        quick = self.affordable()
        with suppress(TooRareError):
            if quick.exact or quick.bias_error <= 1e-6 * max(quick.span, magnitude(quick.bias)):
                return quick
        return replace(self, exact=True)

    @property
    def error(self) -> float:
        """The error allowed for values and limits."""
        return 0 if self.exact else FLOAT_ERROR

    @property
    def bias_error(self) -> float:
        """The same for the bias."""
        return 0 if self.exact else BIAS_ERROR * self.span * self.chain.return_time.max()

    @cached_property
    def least(self) -> Rational:
        """The least reward of a row that the policy plays."""
        return self.reward[self.policy > 0].min()

    @cached_property
    def excess(self) -> Array:
        """The reward of each row, less `least`."""
        excess: Array = self.reward - self.least
        return excess

    @cached_property
    def span(self) -> float:
        """The largest `excess` that the policy plays, but never so small that errors underflow."""
        return max(float(self.excess[self.policy > 0].max()), 1e-100)

    def numbers(self, rationals: Array) -> Array:
        """An array of rationals in this arithmetic."""
        return rationals if self.exact else rationals.astype(float)

    @cached_property
    def moves(self) -> tuple[Laws, Array]:
        """The policy's laws, with an entry for each action and next state; and the kernel's."""
        kernel, rows = self.kernel, np.flatnonzero(self.policy > 0)
        laws, entry = kernel.laws(rows, self.exact)
        first_row = offsets(np.bincount(kernel.choices.state[rows]))
        possible = kernel.weights.as_given[entry] > 0
        laws = laws.mixed(first_row, self.numbers(self.policy[rows])).only(possible)
        masses = positive_masses(laws.probability, self.exact)
        return laws._replace(probability=masses), entry[possible]

    @cached_property
    def chain(self) -> Chain:
        """Pπ."""
        return Chain.of(self.moves[0])

    @cached_property
    def discounted(self) -> Chain:
        """γPπ."""
        return self.chain.discounted(self.rate)

    @cached_property
    def earned(self) -> Array:
        """The mean reward in each state."""
        return self.averaged(self.numbers(self.reward))

    @cached_property
    def value(self) -> Array:
        """V = α(I − γPπ)⁻¹R; at a discount of 1, its limit."""
        return self.discounted_mean(self.reward) if self.rate else self.limit

    @cached_property
    def excess_value(self) -> Array:
        """V − `least`."""
        return self.discounted_mean(self.excess)

    @cached_property
    def q(self) -> Array:
        """Q = αR + γPV, for each row."""
        rate = self.rate if self.exact else float(self.rate)
        q: Array = rate * self.numbers(self.reward) + (1 - rate) * self.next_mean(self.value)
        return q

    @cached_property
    def gaps(self) -> tuple[Array, Array]:
        """The positive and negative parts of (V − Q)/α for each row, as rationals.

        By Proposition B.1, another policy's regret is its discounted mean of the first less that
        of the second. Both are sums of terms ≥ 0, so each keeps its relative accuracy in floats.
        """
        gap = elementwise(mpq, self.value[self.kernel.choices.state] - self.q) / self.rate
        return np.maximum(gap, mpq(0)), np.maximum(-gap, mpq(0))

    @cached_property
    def limit(self) -> Array:
        """V⁰, the limit of V as γ → 1."""
        limit: Array = self._excess_limit + (self.least if self.exact else float(self.least))
        return limit

    @cached_property
    def bias(self) -> Array:
        """h, with V = V⁰ + αh + O(α²)."""
        return self.chain.bias(self._excess_earned, self._excess_limit)

    @cached_property
    def loss(self) -> SignedEstimate:
        """V⁰(s) − Σ P(t|s,a)V⁰(t) for each row: what the action gives up for ever.

        Floats leave out the terms that are surely 0, so that even a rare trap has a certain sign.
        """
        kernel, limit = self.kernel, self._excess_limit
        if self.exact:
            return SignedEstimate(limit[kernel.choices.state] - self.next_mean(limit), 0)
        origin, group = kernel.choices.state[kernel.row], self._limit_groups()
        matters = (group[origin] != group[kernel.successor]) & (self.policy != 1)[kernel.row]
        weight = positive_masses(kernel.probabilities(), False) * (
            matters & (kernel.weights.as_given > 0)
        )
        error = 2 * FLOAT_ERROR * self.span
        terms = weight * (limit[origin] - limit[kernel.successor]), weight * error
        loss = SignedEstimate(*(np.add.reduceat(term, kernel.start[:-1]) for term in terms))
        if loss.is_doubtful.any() and (finer := self.affordable(TIE_EFFORT)).exact:
            return finer.loss
        return loss

    @cached_property
    def advantage(self) -> SignedEstimate:
        """Q − V for each row: what the action would add to the policy's value."""
        state = self.kernel.choices.state
        if self.exact:
            return SignedEstimate(self.q - self.value[state], 0)
        now, value = self.numbers(self.rate * self.excess), self.excess_value
        gain = now + float(1 - self.rate) * self.next_mean(value) - value[state]
        is_other = self.policy != 1
        estimate = SignedEstimate(
            gain * is_other, 2 * FLOAT_ERROR * (self.span + abs(now)) * is_other
        )
        if estimate.is_doubtful.any() and (finer := self.affordable(TIE_EFFORT)).exact:
            return finer.advantage
        return estimate

    @cached_property
    def is_trap(self) -> Array:
        """Whether each row is shown to lie outside A⁰. `loss.is_doubtful` marks any left open."""
        return self.loss.is_positive

    @cached_property
    def tau(self) -> Interval:
        """Encloses sup |dV/dγ|."""
        return _steepest_slope(self.chain, self._excess_earned, self.bias, self.bias_error)

    def discounted_mean(self, per_row: Array) -> Array:
        """(1 − γ) Σ γⁿ E[`per_row` at step n] from each state, for an array of rationals."""
        return self.discounted.total(self.discounted.stop * self.averaged(self.numbers(per_row)))

    def averaged(self, per_row: Array) -> Array:
        """The policy's mean of `per_row` in each state."""
        choices = self.kernel.choices
        return sum_by(choices.state, self.numbers(self.policy) * per_row, len(choices.states))

    def next_mean(self, per_state: Array) -> Array:
        """The mean of `per_state` at the next state, for each row."""
        kernel = self.kernel
        terms = kernel.probabilities(self.exact) * per_state[kernel.successor]
        return np.add.reduceat(terms, kernel.start[:-1])

    @cached_property
    def _excess_earned(self) -> Array:
        return self.averaged(self.numbers(self.excess))

    @cached_property
    def _excess_limit(self) -> Array:
        return self.chain.gain(self._excess_earned)

    def _limit_groups(self) -> Array:
        """A number for each state. States that share one surely have the same V⁰."""
        chain, earned = self.chain, replace(self, exact=True).earned
        group, by_reward = np.arange(chain.width), dict[Rational, int]()
        for states in chain.classes.ordered():
            if chain.is_recurrent[states[0]]:
                rewards, first = set(earned[states]), states[0]
                is_constant = len(rewards) == 1
                group[states] = by_reward.setdefault(rewards.pop(), first) if is_constant else first
            elif len(onward := set(group[chain.successors(states)]) - set(states)) == 1:
                group[states] = onward.pop()
        return group


def _steepest_slope(chain: Chain, reward: Array, bias: Array, bias_error: float) -> Interval:
    """Encloses τ = sup |dV/dγ| over all states and 0 < γ < 1, where V = (1 − γ)(I − γP)⁻¹R.

    With the stochastic matrix Q = (1 − γ)(I − γP)⁻¹P, the slope is −(I − Q)²h. So it is at most
    twice the span of the bias h. It is PR − R at γ = 0, and tends to −h at γ = 1.
    """
    at_ends = mpq(max(magnitude(chain.mean(reward) - reward), magnitude(bias)))
    bracket = Interval(at_ends, max(at_ends, 2 * mpq(bias.max() - bias.min())))
    if not chain.laws.exact:
        return (bracket + Interval.around(0, 4 * bias_error)).max(0)
    if chain.width > SLOPE_STATES or bracket.is_point:
        return bracket
    steepest, sums = Interval.around(at_ends), resolvent(chain.laws, reward)
    for top, bottom in (f for s, f in enumerate(sums) if f not in sums[:s]):
        slope = in_lowest_terms(polynomial(1, -1) * top, bottom).derivative()
        for point in _critical_points(slope, at_ends):
            height = slope.over(point)
            height = Interval(mpq(0), bracket.high) if height is None else height.max(-height)
            # A root that may lie just outside the range proves no lower bound.
            is_inside = point.low > 0 and point.high < 1
            steepest = steepest.max(height if is_inside else Interval(mpq(0), height.high))
    return Interval(steepest.low, min(steepest.high, bracket.high))


def _critical_points(slope: RationalFunction, floor: Rational) -> list[Interval]:
    """Those that may lie in (0, 1); none if it is plain that the slope stays within ±`floor`."""
    # V has no pole in [0, 1], so its denominator keeps the sign that it has at 0.
    level = polynomial(floor) * slope.bottom * (1 if slope.bottom[0] > 0 else -1)
    if is_plainly_nonnegative(level - slope.top) and is_plainly_nonnegative(level + slope.top):
        return []
    return [root for root in real_roots(slope.derivative().top) if root.high > 0 and root.low < 1]
