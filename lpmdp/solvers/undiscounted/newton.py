"""Policy iteration without a discount, in floats. It proposes; `bounds` and `stopping` prove."""

import math
import zlib
from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any

import numpy as np

from lpmdp.arithmetic.arrays import Array, magnitude, offsets, unsigned
from lpmdp.bellman.step import Step, rounding
from lpmdp.errors import SolverError
from lpmdp.jit import compilable, fastest
from lpmdp.markov.discounted import DENSE_STATES, MOST_PRODUCTS, factorised, improve
from lpmdp.markov.laws import Laws
from lpmdp.solvers.undiscounted.game import Game

#: A chain that never stops makes I − P singular, so corrections solve with (1 − rate)P for a small
#: rate. Residuals are those of the undiscounted equation, and so is the limit.
_FIRST_RATE, _LEAST_RATE = 2.0**-6, 2.0**-33
#: The products with P in one correction, until the chain proves to mix slowly.
_PRODUCTS = 96
#: Values that still fall steadily after so many sweeps are approached from below instead.
_FALLING = 12
#: The sweeps between two factorisations, which together cost less than one.
_AHEAD = 10
#: An anchored x is accurate to this share of the range of the rewards.
_ROUGH = 1e-3
#: The iterations without progress or a switch, after which to give up.
_PATIENCE = 6
#: The iterations without progress before a retreat, and the most backups in one.
_WANDERING, _MOST_HALVES = 16, 1024
#: Takes out of a vector the constants that do not matter.
Centring = Callable[[Array], Array]


class UnprovedError(SolverError):
    """Floats have not bounded the value of the state at this position."""

    def __init__(self, state: int) -> None:
        super().__init__(state)
        self.state = state


class Newton:
    """Moves x, which has one entry for each block of states, towards x = max over options of Q."""

    def __init__(self, game: Game, step: Step, block: Array, options: Array) -> None:
        self.game, self.step, self.block = game, step, block
        owner = block[game.state[options]]
        order = np.argsort(owner, kind="stable")
        self.options, self.owner = options[order], owner[order]
        counts = np.bincount(owner, minlength=block.max() + 1)
        #: The blocks that have options, and where those of each start.
        self.active = np.flatnonzero(counts)
        self._start = offsets(counts[self.active])
        #: The position in `options` of each active block's choice.
        self.choice = self._start[:-1].copy()
        self.x = np.zeros(len(counts))
        #: Whether `relax` has always settled, and the blocks are too many for a dense solve.
        self.may_relax = len(counts) > DENSE_STATES
        #: What is added to the Q of each option, once x is measured from a base.
        self._advantage: Array | None = None
        #: The gains at the last `anchor`.
        self._anchored = np.array(-np.inf)
        #: The least span so far, its x and the iterations since.
        self._closest = math.inf, self.x, 0
        #: The backups of the next `retreat`, and the span from which the last one set out.
        self._retreat = 2 * _WANDERING, math.inf
        self._mixes_slowly, self.rate = False, _LEAST_RATE
        self._factors: tuple[tuple[Any, ...], Callable[[Array], Array] | None] | None = None
        self.restart()

    @property
    def is_slow(self) -> bool:
        """Whether the model is large, and play lasts too long for relaxations."""
        return len(self.x) > DENSE_STATES and not self.may_relax

    def restart(self) -> None:
        """Forget the progress so far, because the equation has changed."""
        self._last, self._repeats, self._seen = math.inf, 0, set[int]()
        self._least, self._stalls, self._idle, self._has_switched = math.inf, 0, 0, False

    def look(self) -> None:
        """Set `q` and `errors` for all options, and let the agent switch to the best ones."""
        self.q, self.errors = q, errors = self.game.values(
            self.step, self.x[self.block], self.options
        )
        if self._advantage is not None:
            q += self._advantage
        #: The best Q of each active block, and a bound on Q plus its error.
        self.best, self.top = np.empty((2, len(self.active)))
        self._greedy = np.empty_like(self.choice)
        fastest(_maxima, len(q))(q, errors, self._start, self.best, self.top, self._greedy)
        self.noise = float((self.top - self.best).max(initial=0))

    def rebased(self, side: int) -> "Newton":
        """The equation for what x still lacks, with its roundings put on the `side` of ±1.

        Its rewards are E[r + x(Y) − x(X)], whose rounding goes by the differences and not by x.
        Nature's laws would change with x, so there must be no nature.
        """
        game, rest = self.game, copy(self)
        reward, errors = game.values(self.step, np.zeros(game.size), self.options)
        laws = game.laws(self.step, self.options)
        rise = self.x[self.block[laws.successor]] - self.x[self.owner[laws.row]]
        errors += rounding(2 * laws.lengths.max(), 1) * (laws.mean(np.abs(rise)) + np.abs(reward))
        rest._advantage = reward + laws.mean(rise) + side * errors
        rest.step, rest.x, rest.may_relax = game.unpaid_step, np.zeros_like(self.x), False
        return rest

    def switch(self, unsettled: float, negligible: float) -> None:
        """Switch to the best options, unless nature has yet to answer the present ones.

        `unsettled` is their residual. Moving both players at once is fastest but can cycle, so
        each policy that recurs makes the agent wait for a more exact answer.
        """
        gains = self.best - self.q[self.choice]
        switches, caution = gains > negligible, min(self._repeats + self._stalls // 100, 60)
        allowed = gains.max(initial=0) * 0.5**caution + 8 * negligible
        waits = self.step.has_nature and caution > 0 and unsettled > allowed
        self._has_switched = bool(switches.any()) and not waits
        if self._has_switched:
            self.choice = np.where(switches, self._greedy, self.choice)
            key = zlib.crc32(self.choice.data)
            self._repeats += key in self._seen
            self._seen.add(key)

    def correct(
        self, residual: Array, is_playing: Array, goal: float, centred: Centring | None = None
    ) -> None:
        """Add (I − P)⁻¹`residual` to x. P follows the choices of the active blocks `is_playing`.

        Raises if there has long been no progress.
        """
        size = magnitude(residual)
        is_progress = size < 0.7 * self._least
        self._least = size if is_progress else self._least
        self._stalls = 0 if is_progress else self._stalls + 1
        is_moving = is_progress or self._has_switched or size < self._last / 2
        self._idle = 0 if is_moving else self._idle + 1
        if self._idle > _PATIENCE or self._stalls > 50 + len(residual) or not size < 1e200:
            raise UnprovedError(int(np.argmax(np.abs(residual)[self.block])))
        if centred:
            # An average feels even the rarest escape from a cycle, so full steps overshoot.
            factor = 4 if size > 2 * self._last and self._has_switched else 1 / 4
            factor = factor if self._has_switched else 2.0**-10
            self.rate = min(max(self.rate * factor, _LEAST_RATE), _FIRST_RATE)
            self.rate = _FIRST_RATE if self._last == math.inf else self.rate
        self._last = size
        laws = self.game.laws(self.step, self.options[self.choice[is_playing]])
        accuracy = max(goal, size * (1e-2 if self._has_switched else 1e-9))
        self._add(laws, self.active[is_playing], residual, accuracy, centred)

    def retreat(self, span: float) -> bool:
        """Return to the best x so far and take half backups from there, if corrections wander.

        With two players they may do so for ever, while a half backup never widens the `span` of
        Tx − x, and shrinks it to 0 if there is one gain. Retreats lengthen while they help.
        """
        least, x, waited = self._closest
        self._closest = (span, self.x.copy(), 0) if span < 0.7 * least else (least, x, waited + 1)
        halves, earlier = self._retreat
        may_help = self.step.has_nature and least < 0.7 * earlier and halves <= _MOST_HALVES
        if self._closest[2] < _WANDERING or not may_help:
            return False
        self.x = x
        for _ in range(halves):
            self.look()
            self.x[self.active] = (self.x[self.active] + self.best) / 2
        self._closest, self._retreat = (math.inf, x, 0), (2 * halves, least)
        self.restart()
        return True

    def relax(self, shift: float, stay: Array, ceiling: float, goal: float, side: int) -> None:
        """Update x in place, block by block, with nature's laws held (Gauss and Seidel's method).

        Where play stops soon, that is far cheaper than corrections. It ends once no change
        exceeds `goal`, where a `side` of ±1 counts only the changes of that sign.
        """
        most = 50 + 5 * math.isqrt(len(self.x))
        sweep = self._sweep(shift, stay, ceiling, side, most)
        change = sweep()
        goal = max(goal, change / 1000 * self.step.has_nature)  # She will answer anew.
        last, first = None, change
        for turn in range(most):
            if change <= goal:
                return
            before = self.x.copy()
            if (change := sweep()) > goal and not side:
                move = self.x - before
                ratio = 1.0 if last is None else _ratio(move, last)
                if turn == _FALLING and change > first / 4 and move.max() <= 0:
                    # Costs pile up one step at a time, but a way to a stop spreads in one sweep.
                    np.maximum(self.x + most * move, stay, out=self.x)
                last = None if ratio < 1 else move
                if ratio < 1:  # The moves to come are a geometric series (Aitken's method).
                    np.clip(self.x + move * (ratio / (1 - ratio)), stay, ceiling, out=self.x)
        self.may_relax = False

    def look_ahead(self, shift: float, stay: Array, ceiling: float) -> None:
        """While the agent still switches, relax a little, so that one switch leads to the next."""
        if self._has_switched and not self._repeats:  # Infinite totals would keep him switching.
            self.look()
            sweep = self._sweep(shift, stay, ceiling, 0, 10 * _AHEAD)
            for _ in range(_AHEAD):
                sweep()

    def anchor(self, is_best: Array, gain: Array) -> bool:
        """Make x the total of reward less `gain` until a state that `is_best`, if the gain is new.

        A region with a better gain draws in only its neighbours at each correction. Relaxations
        from below reach all states at once.
        """
        scale, most = float(np.ptp(self.game.reward_range)), 50 + math.isqrt(len(self.x))
        is_far = 0 < scale < np.ptp(self.best - self.x[self.active])
        if not (is_far and (gain > self._anchored + _ROUGH**2 * scale).any()):
            return False
        before, start = self.x.copy(), self.x.copy()
        floor = start.min() - 100 * scale * len(start)
        start[self.active[~is_best[self.active]]] = floor
        sweep = self._sweep(-gain[self.owner], start, np.inf, 1, most)
        self.x[:], self._anchored = start, gain
        # A region with a still better gain rises for ever, so only states left behind prolong this.
        behind, earlier = len(start), math.inf
        while 0 < behind < earlier:
            for _ in range(most):
                if sweep() <= _ROUGH * scale:
                    break
            behind, earlier = int(np.sum(self.x < (floor + before.min()) / 2)), behind
        if behind:  # Some state cannot get there.
            self.x = before
        self.restart()
        return True

    def _sweep(
        self, shift: float | Array, stay: Array, ceiling: float, side: int, turns: int
    ) -> Callable[[], float]:
        """`_there_and_back` on x, with the laws of the last `look`, for about so many `turns`."""
        laws = self.game.laws(self.step, self.options)
        laws = laws._replace(successor=self.block[laws.successor].astype(np.int32))
        reward = self.q - laws.matrix(len(self.x)) @ self.x + shift
        laws = Laws(unsigned(laws.start), unsigned(laws.successor), laws.probability)
        inputs = laws, reward, unsigned(self._start), self.active, stay, ceiling, side, self.x
        return partial(fastest(_there_and_back, turns * len(laws.successor)), *inputs)

    def start_at_random(self) -> None:
        """Give the active blocks the value of playing all their options alike.

        That policy feels every stop, however far, while a greedy one might find no reason to move.
        """
        self.look()
        counts, residual = np.diff(self._start), np.zeros(len(self.x))
        mean = np.add.reduceat(self.q, self._start[:-1]) / counts
        residual[self.active] = mean - self.x[self.active]
        laws = self.game.laws(self.step, self.options).mixed(self._start, 1 / counts.repeat(counts))
        self._add(laws, self.active, residual, 1e-2 * magnitude(residual), None)

    def _add(
        self, laws: Laws, blocks: Array, b: Array, accuracy: float, centred: Centring | None
    ) -> None:
        chain = laws._replace(successor=self.block[laws.successor]).placed(blocks, len(b))
        if centred and len(blocks) < len(b):  # A constant drops out only if stops loop.
            chain = _with_loops(chain, chain.lengths == 0)
        x, is_direct = self._solved(chain, b, accuracy, relative=centred is not None)
        if centred and is_direct:  # A constant of about b / (1 − damping) has cost x its digits.
            x, _ = self._solved(chain, b - self.rate * (x - centred(x)), accuracy, True)
        self.x = self.x + x if centred is None else centred(self.x + centred(x))

    def _solved(self, chain: Laws, b: Array, accuracy: float, relative: bool) -> tuple[Array, bool]:
        """(I − P)⁻¹b, and whether it came from a factorisation and not from a series."""
        size, damping = len(b), 1 - self.rate
        if not self._mixes_slowly:
            x, left = improve(chain, damping, b, accuracy, _PRODUCTS, up_to_constant=relative)
            if left <= max(accuracy, magnitude(b) / 4):
                return x, size <= DENSE_STATES
            self._mixes_slowly = True
        system: tuple[Any, ...] = (*chain, damping)
        if self._factors is None or not all(map(np.array_equal, system, self._factors[0])):
            self._factors = system, factorised(chain, damping)
        if solve := self._factors[1]:
            return solve(b), True
        # (I + P) / 2 has the same solutions, and no period that would keep a series from settling.
        lazy = _with_loops(chain, np.ones(size, bool))
        lazy = lazy._replace(probability=lazy.probability / 2)
        x, _ = improve(lazy, damping, b / 2, accuracy / 2, MOST_PRODUCTS, up_to_constant=relative)
        return x, False


def _with_loops(chain: Laws, where: Array) -> Laws:
    """P with 1 added on the diagonal, in the rows that `where` marks."""
    ends = chain.start[1:][where]
    return Laws(
        chain.start + offsets(where),
        np.insert(chain.successor, ends, np.flatnonzero(where)),
        np.insert(chain.probability, ends, 1),
    )


def _ratio(move: Array, last: Array) -> float:
    """The r with `move` ≈ r·`last`, or 1 unless the fit is close compared with 1 − r."""
    size = magnitude(move)
    ratio = size / (magnitude(last) or math.inf)
    return float(ratio if magnitude(move - ratio * last) < (1 - ratio) * size / 4 else 1)


@compilable
def _maxima(q: Array, errors: Array, start: Array, best: Array, top: Array, first: Array) -> None:
    """In each run of options: the `best` Q, the `first` with it, and the `top` Q plus error."""
    for k in range(len(best)):
        winner, most, bound = start[k], -math.inf, -math.inf
        for option in range(max(start[k], 0), start[k + 1]):
            winner = option if q[option] > most else winner
            most, bound = max(most, q[option]), np.maximum(bound, q[option] + errors[option])
        first[k], best[k], top[k] = winner, most, bound


@compilable
def _there_and_back(
    laws: Laws,
    reward: Array,
    start: Array,
    active: Array,
    stay: Array,
    ceiling: float,
    side: int,
    x: Array,
) -> float:
    """Update the `active` blocks in both orders. Returns the largest change on the way back."""
    change, count = 0.0, len(active)
    for turn in range(2 * count):
        k = max(min(turn, 2 * count - 1 - turn), 0)
        block = max(active[k], 0)
        best = stay[block]
        for option in range(start[k], start[k + 1]):
            q = reward[option]
            for entry in range(laws.start[option], laws.start[option + 1]):
                q += laws.probability[entry] * x[laws.successor[entry]]
            best = q if q > best else best
        best = min(best, ceiling)
        if turn >= count:
            change = max(change, side * (best - x[block]) if side else abs(best - x[block]))
        x[block] = best
    return change
