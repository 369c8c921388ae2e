"""Returns without a discount: totals until play stops, and long-run means.

No discount bounds what an episode of finite length leaves out. So the law of the state is pushed
forward, which shows how long episodes must be, and how much their end still changes the mean.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self, cast

import numpy as np

from lpmdp.arithmetic.arrays import Array, magnitude
from lpmdp.display import error_text
from lpmdp.errors import InputError
from lpmdp.learning.sampling import MOST_STEPS, TAIL, RewardProcess, chain_of
from lpmdp.markov.chain import Chain
from lpmdp.markov.laws import Laws
from lpmdp.model.policy import Policy
from lpmdp.solvers.problem import RobustProblem
from lpmdp.solvers.solve import solve_problem
from lpmdp.solvers.undiscounted.solution import AverageSolution, TotalSolution

#: Episodes are lengthened up to this many steps, and to this many in all of them together.
_LONGEST, _LONGEST_IN_ALL = 100_000, MOST_STEPS // 10
#: A mean is first tried over this many steps, which the usual periods divide.
_WINDOW = 600


class _Undiscounted(RewardProcess):
    def _laws(self, starts: Array) -> Iterator[Array]:
        """The law of the state at the times 0, 1, 2, ..."""
        law = np.bincount(starts, minlength=len(self.value)) / len(starts)
        moves = self.laws.matrix().T.tocsr()
        while True:
            yield law
            law = moves @ law

    def _longest(self, episodes: int) -> int:
        return min(_LONGEST, _LONGEST_IN_ALL // max(episodes, len(self.earned)))


@dataclass(frozen=True, eq=False)
class TotalProcess(_Undiscounted):
    """Where play stops, it earns the payoff and moves to one more state, which it never leaves."""

    @classmethod
    def of(cls, world: RobustProblem, played: Policy) -> Self:
        """See `RewardProcess.of`."""
        solution = cast(TotalSolution, solve_problem(world, played))
        (laws, earned), (stops, payoffs) = chain_of(world, played), solution.stops
        ends, end = stops[laws.row], laws.size
        laws = Laws(
            np.append(laws.start, len(earned) + 1),
            np.append(np.where(ends, end, laws.successor), end),
            np.append(laws.probability, 1),
        )
        earned = np.append(np.where(ends, payoffs.floats[laws.row[:-1]], earned), 0)
        # `length` refuses to start where an infinite value can be met.
        value = np.nan_to_num(solution.value, posinf=0, neginf=0)
        return cls(laws, earned, 1.0, np.append(value, 0))

    def length(self, starts: Array, episodes: int) -> int:
        """Until the value that is still expected is negligible."""
        chain, laws = Chain.of(self.laws), self.laws
        is_met = chain.graph.reachable(starts)
        earning = laws.row[(self.earned != 0) & (laws.probability > 0)]
        if (is_met & chain.is_recurrent)[earning].any():
            raise InputError(
                "under this kernel, play may go on earning or paying for ever, so an episode has "
                "no total to sample. Use --criterion average, or `solve` with --policy."
            )
        sizes, longest = np.abs(self.value), self._longest(episodes)
        # A state of value 0 may still pay and then repay, so its rewards count as well.
        sizes = np.where(is_met, sizes + laws.mean(np.abs(self.earned)), 0)
        left = (law @ sizes for law in islice(self._laws(starts), 1, longest))
        enough = TAIL * sizes.max()
        return next((steps for steps, rest in enumerate(left, 1) if rest <= enough), longest)

    def cut_off(self, starts: Array, steps: int) -> float:
        """The value that is still expected when the episodes end."""
        return float(next(islice(self._laws(starts), steps, None)) @ np.abs(self.value))

    def truncation(self, steps: int, cut_off: float) -> str:
        """See `RewardProcess.truncation`."""
        return (
            "An episode that has not stopped by then is cut off. That moves a mean by at most "
            f"{error_text(cut_off)}, and its interval is widened to match."
        )

    def deviation(self, starts: Array, steps: int) -> float:
        """See `RewardProcess.deviation`."""
        unit = max(magnitude(self.earned), magnitude(self.value)) or 1.0
        value, visits = self.value / unit, sum(islice(self._laws(starts), steps))
        variance = visits @ self._squared_td_error(self.earned / unit, value)
        return float(unit * math.sqrt(variance + value[starts].var()))


@dataclass(frozen=True, eq=False)
class AverageProcess(_Undiscounted):
    """An episode's return is the mean reward over its second half. `value` is the gain."""

    bias: Array

    @classmethod
    def of(cls, world: RobustProblem, played: Policy) -> Self:
        """See `RewardProcess.of`."""
        solution = cast(AverageSolution, solve_problem(world, played))
        return cls(*chain_of(world, played), 1.0, solution.gain, solution.bias)

    def length(self, starts: Array, episodes: int) -> int:
        """Doubled until the chain has mixed by the middle of the episode."""
        longest = self._longest(episodes)
        steps = 2 * min(_WINDOW, longest // 2 or 1)
        enough = 100 * TAIL * (magnitude(self.value) or magnitude(self.earned))
        while 2 * steps <= longest and self.cut_off(starts, steps) > enough:
            steps *= 2
        return steps

    def cut_off(self, starts: Array, steps: int) -> float:
        """From time m to n, rewards are expected to add up to (n − m)·g + h(X_m) − h(X_n)."""
        middle, end = islice(self._laws(starts), steps // 2, steps + 1, steps // 2)
        return float(abs((middle - end) @ self.bias) / (steps // 2))

    def truncation(self, steps: int, cut_off: float) -> str:
        """See `RewardProcess.truncation`."""
        return (
            f"Each gives its mean over the last {steps // 2:,} steps. That is expected to differ "
            f"from the long run by at most {error_text(cut_off)}, and its interval is widened to "
            "match."
        )

    def deviation(self, starts: Array, steps: int) -> float:
        """That of the gain of the class which play ends up in, and that of a mean within it."""
        unit, window = magnitude(self.earned) or 1.0, steps // 2
        gain, law = self.value / unit, sum(islice(self._laws(starts), window, steps)) / window
        within = self._squared_td_error(self.earned / unit - gain[self.laws.row], self.bias / unit)
        return float(unit * math.sqrt(law @ ((gain - law @ gain) ** 2 + within / window)))

    def minus(self, rival: Self) -> Self:
        """See `RewardProcess.minus`."""
        return replace(super().minus(rival), bias=np.subtract.outer(self.bias, rival.bias).ravel())

    def sample(self, starts: Array, episodes: int, steps: int, seed: int) -> Array:
        """One seed gives the whole episode and its first half the same path."""
        whole, half = (
            RewardProcess.sample(self, starts, episodes, n, seed) for n in (steps, steps // 2)
        )
        return np.asarray((whole - half) / (steps // 2))
