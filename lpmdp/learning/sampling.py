"""Sampling: draws from sparse laws in compiled loops, and the returns of a Markov reward process.

The loops are handed uniform numbers from NumPy, so a seed gives one result on every engine.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from lpmdp import limits
from lpmdp.arithmetic.arrays import Array, frozen, magnitude, runs
from lpmdp.jit import compilable, fastest, inlined
from lpmdp.markov.discounted import solve_chain
from lpmdp.markov.laws import Laws
from lpmdp.model.policy import Policy
from lpmdp.progress import Progress
from lpmdp.solvers.problem import RobustProblem
from lpmdp.solvers.solve import solve_problem

#: The cost of one step of an episode, in the units by which `fastest` decides whether to compile.
_STEP_WORK = 3
#: Steps in one compiled call: enough to dwarf the call, few enough to keep Ctrl-C prompt.
BATCH = 50_000
#: The steps in all the episodes of one policy.
MOST_STEPS = 10**10
#: An episode ends when what is left of its value has fallen to this share.
TAIL = 1e-7


class CumulativeLaws(NamedTuple):
    """Law k has the entries `start[k]:start[k + 1]`; entry j owns `edges[j]` to `edges[j + 1]`."""

    start: Array
    edges: Array


def cumulative(start: Array, probability: Array) -> CumulativeLaws:
    """The laws with these entries."""
    return CumulativeLaws(
        frozen(start.astype(np.int64)), frozen(np.append(0.0, np.cumsum(probability)))
    )


@inlined
def draw(laws: CumulativeLaws, law: int, uniform: float) -> int:
    """The entry of `law` that a uniform number in [0, 1) selects. It has positive probability."""
    low, high = laws.start[law], laws.start[law + 1]
    top = laws.edges[high]
    point = laws.edges[low] + uniform * (top - laws.edges[low])
    while high - low > 1:
        middle = (low + high) // 2
        if laws.edges[middle] <= point and laws.edges[middle] < top:
            low = middle
        else:
            high = middle
    return int(low)


@dataclass(frozen=True, eq=False)
class RewardProcess:
    """A Markov chain, the reward of each entry of its laws, and its solved value.

    This is for the discounted criterion. `learning/undiscounted.py` has the others.
    """

    laws: Laws
    earned: Array
    discount: float
    value: Array

    @classmethod
    def of(cls, world: RobustProblem, played: Policy) -> Self:
        """The process of a policy in an ordinary problem."""
        discount = float(world.model.discount)
        _discounted_length(discount, 1)  # A refusal should not wait for the solve.
        return cls(*chain_of(world, played), discount, solve_problem(world, played).value)

    def length(self, starts: Array, episodes: int) -> int:
        """The steps of an episode: here, until the discount has fallen to `TAIL`."""
        return _discounted_length(self.discount, episodes)

    def cut_off(self, starts: Array, steps: int) -> float:
        """The most that ending the episodes can take from the expected return, or add to it."""
        return float(TAIL * magnitude(self.value))

    def truncation(self, steps: int, cut_off: float) -> str:
        """What ending the episodes does to the estimate, if that is worth a sentence."""
        return ""

    @property
    def widest(self) -> int:
        """The most entries in a law."""
        return int(self.laws.lengths.max())

    def deviation(self, starts: Array, steps: int) -> float:
        """The standard deviation of the return, from a state drawn uniformly from `starts`.

        The temporal differences r + αV(Y) − V(x) of different steps are uncorrelated. So the
        variance is itself a value: that of their square, at the discount α².
        """
        unit = max(magnitude(self.earned), magnitude(self.value)) or 1.0  # Squares may underflow.
        value = self.value / unit
        squared = self._squared_td_error(self.earned / unit, value)
        variance = solve_chain(self.laws, self.discount**2, squared, 1e-10 * squared.max())
        return float(unit * math.sqrt(max(variance[starts].mean(), 0) + value[starts].var()))

    def _squared_td_error(self, earned: Array, value: Array) -> Array:
        """The mean of (r + α·value(Y) − value(x))² in each state x."""
        laws = self.laws
        return laws.mean((earned + self.discount * value[laws.successor] - value[laws.row]) ** 2)

    def minus(self, rival: Self) -> Self:
        """Both chains moved by the same uniform numbers, earning the difference of their rewards.

        With n states, the pair (x, y) is state n·x + y. The ends of both laws' entries cut the
        unit interval into pieces, and each piece selects one entry of each law.
        """
        size = len(self.value)
        ours, theirs = self._cumulative(), rival._cumulative()
        ends = np.hstack([np.repeat(ours, size, axis=0), np.tile(theirs, (size, 1))])
        is_ours = ends.argsort(axis=1) < self.widest
        mass = np.diff(np.sort(ends, axis=1), axis=1, prepend=0)
        pair, piece = np.nonzero(mass)
        ours_passed = (is_ours.cumsum(axis=1) - is_ours)[pair, piece]
        first = self.laws.start[pair // size] + ours_passed
        second = rival.laws.start[pair % size] + piece - ours_passed
        successor = size * self.laws.successor[first] + rival.laws.successor[second]
        laws = Laws.of_sorted(size**2, pair, successor, mass[pair, piece])
        value = np.subtract.outer(self.value, rival.value).ravel()
        earned = self.earned[first] - rival.earned[second]
        return replace(self, laws=laws, earned=earned, value=value)

    def _cumulative(self) -> Array:
        """A row for each state: the running sums of its law, filled up with ones."""
        lengths = self.laws.lengths
        masses = np.zeros((len(lengths), self.widest))
        masses.flat[runs(self.widest * np.arange(len(lengths)), lengths)] = self.laws.probability
        sums = masses.cumsum(axis=1)
        return np.asarray(sums / sums[:, -1:])

    def sample(self, starts: Array, episodes: int, steps: int, seed: int) -> Array:
        """The discounted return of each episode. One seed gives every chain the same numbers."""
        laws = cumulative(self.laws.start, self.laws.probability)
        random = np.random.default_rng(seed)
        states, totals = random.choice(starts, episodes), np.zeros(episodes)
        chain = laws, self.laws.successor, self.earned, self.discount
        advance = fastest(_advance, _STEP_WORK * episodes * steps)
        per_call = math.ceil(BATCH / episodes)
        with Progress("Simulating", "steps", episodes * steps) as progress:
            for time in range(0, steps, per_call):
                uniforms = random.random((min(per_call, steps - time), episodes))
                advance(*chain, self.discount**time, uniforms, states, totals)
                progress.advance(uniforms.size)
        return totals


def _discounted_length(discount: float, episodes: int) -> int:
    # As a float, 1 − α may be 0 or 1, and the quotient below allows neither.
    shortfall = min(max(1 - discount, 1e-300), 1 - 1e-9)
    steps = math.ceil(math.log(TAIL) / math.log1p(-shortfall))
    remedy = "Use fewer episodes or a lower discount."
    limits.require(episodes * steps, MOST_STEPS, "steps to simulate", remedy)
    return steps


def chain_of(world: RobustProblem, played: Policy) -> tuple[Laws, Array]:
    """A policy's chain, which draws the action and the next state at once; and its rewards."""
    kernel, (rows, mixture) = world.model.kernel, played
    laws, entries = kernel.laws(rows)
    if mixture is not None:
        laws = laws.mixed(mixture.start, mixture.weights.floats)
    laws = laws._replace(successor=laws.successor.astype(np.int64))
    return laws, world.model.rewards.along(kernel)[entries]


@compilable
def _advance(
    laws: CumulativeLaws,
    successor: Array,
    earned: Array,
    discount: float,
    weight: float,
    uniforms: Array,
    states: Array,
    totals: Array,
) -> None:
    """Move every episode on by one step for each row of `uniforms`."""
    for time in range(len(uniforms)):
        for episode in range(len(states)):
            entry = draw(laws, states[episode], uniforms[time, episode])
            states[episode] = successor[entry]
            totals[episode] += weight * earned[entry]
        weight *= discount
