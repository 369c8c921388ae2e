"""Sparse Markov chains that may stop, in floats or in rationals.

Discounting stops a chain at random, and a first-passage question stops it at some event. So
values, expected counts and hitting probabilities are all one thing: a total until the stop.
The probability of stopping is stored, never recovered as 1 − Σp, which keeps floats accurate at
discounts such as 1 − 10⁻³⁰.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lpmdp.arithmetic.arrays import Array, offsets, runs, zeros
from lpmdp.arithmetic.rationals import Rational, mpq
from lpmdp.markov.classes import Classes, Graph
from lpmdp.markov.elimination import ENTRIES, Elimination, TooLargeError
from lpmdp.markov.exact import solve_discounted
from lpmdp.markov.laws import Laws, sum_by

#: Multiplications in one product of chains, in rationals and in floats.
EXACT_PRODUCTS, FLOAT_PRODUCTS = 2_000_000, 2_000_000_000
#: A smaller probability is raised to this in floats, so that what can happen stays possible.
RAREST = 1e-290


@dataclass(frozen=True, eq=False)
class Chain:
    """State s moves by row s of `laws`, or else stops, with probability `stop[s]`.

    Entries are positive and distinct. Successors are numbered below `width`, which differs from
    the number of rows only in a factor of a product.
    """

    laws: Laws
    stop: Array
    width: int

    @classmethod
    def of(cls, laws: Laws, until: Array | None = None, width: int | None = None) -> "Chain":
        """The chain with these laws. It stops instead of taking an entry that `until` marks."""
        stop, width = zeros(laws.size, laws.exact), width or laws.size
        if until is not None:
            laws, stop = laws.only(~until), laws.mean(until.astype(int))
        return cls(laws.merged(), stop, width)

    # The graph.

    @cached_property
    def graph(self) -> Graph:
        """An edge for each entry."""
        return Graph(self.width, self.laws.row, self.laws.successor)

    @cached_property
    def classes(self) -> Classes:
        """The communicating classes."""
        return self.graph.classes()

    @cached_property
    def is_recurrent(self) -> Array:
        """Whether each state lies in a closed class in which the chain never stops."""
        if self.stop.all():
            return np.zeros(self.width, dtype=bool)
        label = self.classes.label
        never_stops = np.bincount(label, self.stop > 0) == 0
        is_recurrent: Array = (self.classes.is_closed & never_stops)[label]
        return is_recurrent

    def successors(self, states: Array) -> Array:
        """The successor of each entry of these states."""
        start, successor, _ = self.laws
        return np.concatenate([successor[start[s] : start[s + 1]] for s in states])

    # Chains made from this one.

    def discounted(self, rate: Rational) -> "Chain":
        """The chain that also stops at each time with probability `rate`: 1 less the discount."""
        rate, rest = (rate, 1 - rate) if self.laws.exact else (float(rate), float(1 - rate))
        laws = self.laws._replace(probability=rest * self.laws.probability)
        return Chain(laws, rate + rest * self.stop, self.width)

    def stopped_at(self, states: Array) -> "Chain":
        """The chain that stops instead of entering a state of this mask."""
        stop = self.stop + self.mean(states.astype(int))
        return Chain(self.laws.only(~states[self.laws.successor]), stop, self.width)

    def within(self, states: Array) -> "Chain":
        """The chain on the states of this mask, numbered afresh. It stops on leaving them."""
        if states.all():
            return self
        _, tails, heads = self.graph
        number, kept = np.cumsum(states) - 1, states[tails] & states[heads]
        stop = (self.stop + self.mean((~states).astype(int)))[states]
        entries = number[tails[kept]], number[heads[kept]], self.laws.probability[kept]
        return Chain(Laws.of_sorted(len(stop), *entries), stop, len(stop))

    def __matmul__(self, other: "Chain") -> "Chain":
        (_, middle, mass), exact = self.laws, self.laws.exact
        lengths = other.laws.lengths[middle]
        stop, count = self.stop + self.mean(other.stop), int(lengths.sum())
        most = EXACT_PRODUCTS if exact else FLOAT_PRODUCTS
        if count > most or min(count, len(stop) * other.width) > ENTRIES:
            raise TooLargeError(
                f"a power of the chain takes {count:,} multiplications, which is too many. Take "
                f"fewer time steps at once{', or leave out --exact' if exact else ''}."
            )
        if exact:
            entry = runs(other.laws.start[middle], lengths)
            mass = mass.repeat(lengths) * other.laws.probability[entry]
            laws = Laws(offsets(lengths)[self.laws.start], other.laws.successor[entry], mass)
            return Chain(laws.merged(), stop, other.width)
        product = self._matrix @ other._matrix
        laws = Laws(product.indptr, product.indices, product.data)
        # Squaring doubles the error of a row's sum, unless that is put back to 1.
        sums = stop + sum_by(laws.row, product.data, len(stop))
        laws = laws._replace(probability=product.data / sums.repeat(laws.lengths))
        return Chain(laws, stop / sums, other.width)

    def repeated(self, times: int, *rewards: Array) -> tuple["Chain", list[Array]]:
        """The chain that moves so many `times` at once, and each reward's total on the way."""
        power, totals = self, list(rewards)
        for bit in bin(times)[3:]:
            power, totals = power @ power, [total + power.mean(total) for total in totals]
            if bit == "1":
                power = self @ power
                totals = [r + self.mean(total) for r, total in zip(rewards, totals, strict=True)]
        return power, totals

    # Expectations until the stop.

    def mean(self, values: Array) -> Array:
        """Pv: the mean of `values` at the next state, counting 0 after a stop."""
        _, rows, successor = self.graph
        return sum_by(rows, self.laws.probability * values[successor], len(self.stop))

    def total(self, reward: Array) -> Array:
        """The expected sum of `reward` from each state, until a stop or a recurrent state."""
        return self._solve(reward, transposed=False)

    def visits(self, initial: Array) -> Array:
        """The expected visits to each transient state from the law `initial`; 0 for the others."""
        return self._solve(initial, transposed=True)

    def stopping_probability(self) -> Array:
        """From each state, the probability of ever stopping. A sure stop gets exactly 1."""
        may_last = self.graph.reversed().reachable(np.flatnonzero(self.is_recurrent))
        probability, chain = self._ones(), self.within(may_last)
        probability[may_last] = chain.total(chain.stop)
        return probability

    # The long run of a chain that never stops, with any number of classes and any periods.
    # Each closed class has a reference state, at whose visits the chain starts afresh.

    def gain(self, reward: Array) -> Array:
        """P*r: the long-run mean of `reward` from each state."""
        gain = zeros(self.width, self.laws.exact)
        if not reward[self.is_recurrent].any():
            return gain
        cycles, references = self._cycles
        gain[references] = cycles.total(reward)[references] / self.return_time[references]
        return cycles.total(self.mean(gain))

    def bias(self, reward: Array, gain: Array) -> Array:
        """The h with h = reward − gain + Ph and P*h = 0."""
        relative = self._cycles[0].total(reward - gain)
        bias: Array = relative - self.gain(relative)
        return bias

    def stationary(self) -> Array:
        """Each state's probability under the stationary law of its class; 0 if it is transient."""
        cycles, references = self._cycles
        first = zeros(self.width, self.laws.exact)
        first[references] = 1 / self.return_time[references]
        return cycles.visits(first)

    @cached_property
    def return_time(self) -> Array:
        """The mean time from each state until the next visit to a reference state."""
        return self._cycles[0].total(self._ones())

    @cached_property
    def _cycles(self) -> tuple["Chain", Array]:
        """The chain stopped at the reference states, and their mask.

        Floats choose the state that is visited most, since the way to another may take 10³⁰⁰ moves.
        """
        states, references = np.flatnonzero(self.is_recurrent), np.zeros(self.width, dtype=bool)
        if not self.laws.exact:
            patient = self.within(self.is_recurrent).discounted(mpq(1, 10**100))
            states = states[np.argsort(-patient.visits(np.ones(len(states))))]
        references[states[np.unique(self.classes.label[states], return_index=True)[1]]] = True
        return self.stopped_at(references), references

    def _solve(self, right: Array, transposed: bool) -> Array:
        """(I − P)⁻¹ or its transpose times `right`, on the transient states."""
        x, transient = zeros(self.width, self.laws.exact), ~self.is_recurrent
        if not right.any() or not transient.any():
            return x
        chain, right = self._transient, right[transient]
        if self.laws.exact:
            laws = chain.laws.transposed() if transposed else chain.laws
            x[transient] = solve_discounted(laws, 1, right)
        else:
            factors = chain._elimination
            x[transient] = factors.visits(right) if transposed else factors.total(right)
        return x

    def _ones(self) -> Array:
        return zeros(self.width, self.laws.exact) + 1

    @cached_property
    def _transient(self) -> "Chain":
        return self.within(~self.is_recurrent)

    @cached_property
    def _elimination(self) -> Elimination:
        return Elimination(self._matrix, self.stop)

    @cached_property
    def _matrix(self) -> Any:
        return self.laws.matrix(self.width)


def probability_of_ever(laws: Laws, event: Array) -> Array:
    """From each state, the probability of ever taking an entry that `event` marks."""
    if not event.any():
        return zeros(laws.size, laws.exact)
    return Chain.of(laws, until=event).stopping_probability()


def positive_masses(rationals: Any, exact: bool) -> Array:
    """Positive probabilities in either arithmetic. None underflows to 0."""
    return np.asarray(rationals, object) if exact else np.asarray(rationals, float).clip(RAREST)
