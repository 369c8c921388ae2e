"""Sparse Markov chains that may stop, in floats or in rationals.

Discounting stops a chain at random, and a first-passage question stops it at some event. So
values, expected counts and hitting probabilities are all one thing: a total until the stop.
The probability of stopping is stored, never recovered as 1 − Σp, which keeps floats accurate at
discounts such as 1 − 10⁻⁹.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lpmdp import limits
from lpmdp.arithmetic.arrays import Array, magnitude, offsets, runs, zeros
from lpmdp.arithmetic.linear import solve_discounted
from lpmdp.arithmetic.rationals import Rational
from lpmdp.errors import InputError, SolverError
from lpmdp.model.kernel import Kernel

#: Multiplications in one product of chains, in rationals and in floats; and its entries.
EXACT_PRODUCTS, FLOAT_PRODUCTS, ENTRIES = 2_000_000, 2_000_000_000, 50_000_000


class TooLargeError(InputError):
    """A chain is past a limit, so that only simulation can answer."""


class Class(NamedTuple):
    """States that lead to each other. A closed class is never left, and never stops."""

    states: Array
    is_closed: bool


@dataclass(frozen=True, eq=False)
class Chain:
    """`source[i]` moves to `target[i]` with probability `weight[i]`; s stops with `stop[s]`.

    Entries are positive, distinct and sorted by source. Targets are numbered below `width`.
    """

    source: Array
    target: Array
    weight: Array
    stop: Array
    width: int

    @classmethod
    def of(
        cls, source: Array, target: Array, weight: Array, stop: Array, width: int | None = None
    ) -> "Chain":
        """From entries in any order. Repeats are added up."""
        width = len(stop) if width is None else width
        possible = weight > 0
        keys = (source.astype(np.int64) * width + target)[possible]
        order = np.argsort(keys, kind="stable")
        first = np.flatnonzero(np.diff(keys[order], prepend=-1))
        keys = keys[order[first]]
        merged = np.add.reduceat(weight[possible][order], first)
        return cls(keys // width, keys % width, merged, stop, width)

    @property
    def exact(self) -> bool:
        """Whether the probabilities are rationals."""
        return self.stop.dtype == object

    @cached_property
    def start(self) -> Array:
        """Where each state's entries begin."""
        return offsets(np.bincount(self.source, minlength=len(self.stop)))

    @cached_property
    def classes(self) -> list[Class]:
        """The communicating classes, each after all those that it leads to."""
        import networkx as nx

        graph: nx.DiGraph[int] = nx.empty_graph(self.width, nx.DiGraph)
        graph.add_edges_from(zip(self.source.tolist(), self.target.tolist(), strict=True))
        condensed = nx.condensation(graph)
        classes = []
        for node in reversed(list(nx.topological_sort(condensed))):
            states = np.array(sorted(condensed.nodes[node]["members"]))
            classes.append(Class(states, not (condensed.succ[node] or self.stop[states].any())))
        return classes

    def discounted(self, rate: Rational) -> "Chain":
        """The chain that also stops at each step with probability `rate`, which is 1 − γ."""
        rate, rest = (rate, 1 - rate) if self.exact else (float(rate), float(1 - rate))
        stop = rate + rest * self.stop
        return Chain(self.source, self.target, rest * self.weight, stop, self.width)

    def stopped_at(self, states: Array) -> "Chain":
        """The chain that stops instead of entering a state of this mask."""
        kept = ~states[self.target]
        stop = self.stop + self.mean(states.astype(int))
        return Chain(self.source[kept], self.target[kept], self.weight[kept], stop, self.width)

    def successors(self, states: Array) -> Array:
        """The target of each entry of these states."""
        return np.concatenate([self.target[self.start[s] : self.start[s + 1]] for s in states])

    def mean(self, values: Array) -> Array:
        """The mean of `values` at the next state, counting 0 after a stop."""
        return sum_by(self.source, self.weight * values[self.target], len(self.stop))

    def __matmul__(self, other: "Chain") -> "Chain":
        lengths = np.diff(other.start)[self.target]
        stop, count = self.stop + self.mean(other.stop), int(lengths.sum())
        most = EXACT_PRODUCTS if self.exact else FLOAT_PRODUCTS
        if count > most or min(count, len(stop) * other.width) > ENTRIES:
            raise TooLargeError(
                f"a power of the chain takes {count:,} multiplications, which is too many. Use a "
                f"shorter period{', or leave out --exact' if self.exact else ''}."
            )
        if self.exact:
            entry = runs(other.start[self.target], lengths)
            weight = np.repeat(self.weight, lengths) * other.weight[entry]
            source = np.repeat(self.source, lengths)
            return Chain.of(source, other.target[entry], weight, stop, other.width)
        product = (self._matrix @ other._matrix).tocoo()
        # Squaring doubles the error of a row's sum, unless that is put back to 1.
        sums = stop + sum_by(product.row, product.data, len(stop))
        weight = product.data / sums[product.row]
        return Chain(product.row, product.col, weight, stop / sums, other.width)

    def repeated(self, steps: int, *rewards: Array) -> tuple["Chain", list[Array]]:
        """The chain of `steps` steps at a time, and the total of each reward over those steps."""
        power, totals = self, list(rewards)
        for bit in bin(steps)[3:]:
            power, totals = power @ power, [total + power.mean(total) for total in totals]
            if bit == "1":
                power = self @ power
                totals = [r + self.mean(total) for r, total in zip(rewards, totals, strict=True)]
        return power, totals

    def total(self, reward: Array) -> Array:
        """The expected sum of `reward` from each state, until a stop or a closed class."""
        if not reward.any():
            return zeros(self.width, self.exact)
        return self._exact_total(reward) if self.exact else self._float_total(reward)

    def limit(self, reward: Array) -> Array:
        """The long-run mean of `reward` from each state, in a chain that never stops."""
        returns, marked = self._until_return
        cycle = returns.total(reward)
        gain = zeros(self.width, self.exact)
        gain[marked] = cycle[marked] / self._return_time[marked]
        return returns.total(self.mean(gain))

    def bias(self, reward: Array, limit: Array) -> Array:
        """The h with h = reward − limit + Ph whose own long-run mean is 0."""
        relative = self._until_return[0].total(reward - limit)
        bias: Array = relative - self.limit(relative)
        return bias

    @cached_property
    def is_recurrent(self) -> Array:
        """Whether each state lies in a closed class."""
        recurrent = np.zeros(self.width, dtype=bool)
        if not self.stop.all():
            for states, is_closed in self.classes:
                recurrent[states] = is_closed
        return recurrent

    def reachable(self, first: int) -> tuple["Chain", Array]:
        """The chain on the states that `first` leads to, with `first` as 0; and those states."""
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import breadth_first_order

        shape = self.width, self.width
        graph = csr_array((np.ones(len(self.target)), self.target, self.start), shape=shape)
        states = breadth_first_order(graph, first, return_predecessors=False)
        number = np.full(self.width, -1)
        number[states] = np.arange(len(states))
        kept = number[self.source] >= 0
        source, target = number[self.source[kept]], number[self.target[kept]]
        return Chain.of(source, target, self.weight[kept], self.stop[states]), states

    @cached_property
    def _until_return(self) -> tuple["Chain", Array]:
        """The chain stopped at one marked state of each closed class."""
        marked = np.zeros(self.width, dtype=bool)
        marked[[states[0] for states, is_closed in self.classes if is_closed]] = True
        return self.stopped_at(marked), marked

    @cached_property
    def _return_time(self) -> Array:
        return self._until_return[0].total(zeros(self.width, self.exact) + 1)

    @cached_property
    def _matrix(self) -> Any:
        from scipy.sparse import csr_array

        return csr_array((self.weight, self.target, self.start), (len(self.stop), self.width))

    def _exact_total(self, reward: Array) -> Array:
        """Class by class, so that no system is larger than a class."""
        total, place = zeros(self.width, True), np.full(self.width, -1)
        start, target, weight = self.start.tolist(), self.target.tolist(), self.weight.tolist()
        for states, is_closed in self.classes:
            if is_closed:
                continue
            if len(states) == 1:
                s = int(states[0])
                law = {target[i]: weight[i] for i in range(start[s], start[s + 1])}
                staying = law.pop(s, 0)
                total[s] = (reward[s] + sum(p * total[y] for y, p in law.items())) / (1 - staying)
                continue
            limits.require(
                len(states), limits.EXACT_STATES, "states in one exact system", "Use floats."
            )
            lengths = self.start[states + 1] - self.start[states]
            entry, row = runs(self.start[states], lengths), np.arange(len(states))
            place[states] = row
            row, column = np.repeat(row, lengths), place[self.target[entry]]
            place[states] = -1
            known = sum_by(row, self.weight[entry] * total[self.target[entry]], len(states))
            inner = column >= 0
            inner_start = offsets(np.bincount(row[inner], minlength=len(states)))
            total[states] = solve_discounted(
                inner_start, column[inner], self.weight[entry[inner]], 1, reward[states] + known
            )
        return total

    def _float_total(self, reward: Array) -> Array:
        """Sparse LU, refined on a residual of differences, in which nothing large cancels."""
        from scipy.sparse import csc_array, diags_array
        from scipy.sparse.linalg import splu

        moving, unknown = self.source != self.target, np.flatnonzero(~self.is_recurrent)
        source, target, weight = self.source[moving], self.target[moving], self.weight[moving]
        total = np.zeros(self.width)
        if not len(unknown):
            return total
        leaving = self.stop + sum_by(source, weight, self.width)
        moves = csc_array((weight, (source, target)), shape=(self.width, self.width))
        failure = SolverError(
            "the chain is left too rarely for floats to tell. Use exact arithmetic (--exact), or a "
            "discount further from 1."
        )
        try:
            factors = splu(csc_array(diags_array(leaving) - moves)[unknown][:, unknown])
        except RuntimeError:
            raise failure from None
        scale = magnitude(reward)
        for _ in range(40):
            flow = sum_by(source, weight * (total[source] - total[target]), self.width)
            correction = factors.solve((reward - self.stop * total - flow)[unknown])
            total[unknown] += correction
            if magnitude(correction) <= 1e-13 * max(magnitude(total), scale):
                return total
        raise failure


class Moves(NamedTuple):
    """Every way in which a process on `size` states can take a step, with its probability."""

    size: int
    source: Array
    target: Array
    probability: Array

    @classmethod
    def of_policy(cls, kernel: Kernel, policy: Array) -> tuple["Moves", Array]:
        """For a policy that gives each row a probability; with the kernel's entry of each move."""
        probability = policy[kernel.row] * kernel.probabilities(policy.dtype == object)
        entry = np.flatnonzero(probability > 0)
        choices = kernel.choices
        source = choices.state[kernel.row[entry]]
        return cls(len(choices.states), source, kernel.successor[entry], probability[entry]), entry

    def mean(self, values: Array) -> Array:
        """For each state, the mean of `values`, which has a number or a flag for each move."""
        return sum_by(self.source, self.probability * values, self.size)

    def chain(self, until: Array | None = None) -> Chain:
        """The chain of these moves, which stops at those marked in `until`."""
        until = np.zeros(len(self.source), dtype=bool) if until is None else until
        kept, stop = ~until, self.mean(until.astype(int))
        return Chain.of(self.source[kept], self.target[kept], self.probability[kept], stop)

    def ever(self, event: Array) -> Array:
        """From each state, the probability of ever making a move marked in `event`."""
        chain = self.chain(until=event)
        return chain.total(chain.stop)


def sum_by(group: Array, values: Array, count: int) -> Array:
    """The sum of `values` within each of `count` groups."""
    sums = zeros(count, values.dtype == object)
    np.add.at(sums, group, values)
    return sums
