"""Two proved bounds on the total of a play in which the agent may, in some states, stay for ever.

`bounds` brings each criterion to this form, and states the inequalities that prove them.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from lpmdp.arithmetic.arrays import Array, magnitude
from lpmdp.arithmetic.rationals import ROUNDOFF
from lpmdp.bellman.step import Step
from lpmdp.progress import Progress
from lpmdp.solvers.undiscounted.components import Components, plateaus, routes
from lpmdp.solvers.undiscounted.game import Answer, Game
from lpmdp.solvers.undiscounted.newton import Newton, UnprovedError

#: The steps until play stops that a first attempt allows for.
_USUAL_STEPS = 10_000
#: The differences of value, as shares of the largest, below which neighbours share a plateau.
_SPREADS = 1e-11, 1e-10, 1e-12, 1e-9, 1e-13
#: How often nature may answer a relaxation before corrections take over.
_RELAXATIONS = 12


class Bounds(NamedTuple):
    """For each state: two bounds, a guess between them, and an option that earns `low`."""

    low: Array
    high: Array
    guess: Array
    chosen: Array
    #: The moves to the exit of its end component, where the policy makes for one.
    distance: Array | None = None

    def answer(self, gain: Array, bias: Array, probe: Array) -> Answer:
        """A value that may be 0 is given as 0."""
        value = np.where((self.low <= 0) & (self.high >= 0), 0, self.guess.clip(*self[:2]))
        error = max(magnitude(self.high - value), magnitude(value - self.low)) * (1 + 4 * ROUNDOFF)
        return Answer(value, float(error), self.chosen, gain, bias, probe)


class Play(NamedTuple):
    """The agent takes `usable` options, until he stays where he `can_stay`."""

    game: Game
    step: Step
    usable: Array
    #: The options that a plateau may absorb. They earn nothing, and no cycle of them pays more
    #: than staying. Nature may close cycles that `components` lacks, so she needs a floor of 0.
    free: Array
    components: Components
    can_stay: Array
    #: What staying pays, and how it is done.
    staying: Bounds

    def merged(self, parts: Components) -> Newton:
        """The equation with one unknown for each of the `parts`."""
        exits = np.flatnonzero(self.usable & ~parts.is_inside)
        return Newton(self.game, self.step, parts.block, exits)

    def by_block(self, paid: Array, block: Array) -> Array:
        """The most that is `paid` for staying in each block, or −∞ if it is impossible."""
        most = np.full(block.max() + 1, -np.inf)
        np.maximum.at(most, block[self.can_stay], paid[self.can_stay])
        return most


def require_proved(doubtful_states: Array) -> None:
    """Raise `UnprovedError` for the first of these states, if there is one."""
    if len(doubtful_states):
        raise UnprovedError(int(doubtful_states[0]))


def until_staying(play: Play, limits: tuple[float, float], tolerance: float) -> Bounds:
    """The total of a `play` that cannot earn beyond the `limits`."""
    game, components, staying = play.game, play.components, play.staying
    block, (floor, ceiling), newton = components.block, limits, play.merged(components)
    stay, payoff = (play.by_block(each, block) for each in (staying.low, staying.guess))
    high, may_start_anew = np.full(game.size, np.inf), newton.may_relax and ceiling - floor < np.inf

    def start() -> Array:
        newton.x = np.where(np.isfinite(payoff), payoff, 0)
        if not newton.may_relax:
            newton.start_at_random()
        elif ceiling < np.inf and not play.step.has_nature:
            newton.x[newton.active] = ceiling  # Right at once wherever the best payoff is sure.
        return newton.x

    low = start()
    # The bounds lie η apart for each step until play stops. A larger η is quicker to reach.
    for least in tolerance / _USUAL_STEPS, 0:
        try:
            newton.x = low.copy()
            guess = _settled(newton, 0, payoff, ceiling, least)
            # A floor ends nature's unpaid cycles. Elsewhere it would hide the way to the stops.
            floors = np.maximum(stay, np.where(guess <= floor + tolerance, floor, -np.inf))
            low, choice, plays = _bound(newton, -1, floors, np.inf, least, tolerance)
            leaving = newton.options[choice[(plays | (floors > stay))[newton.active]]]
            high = np.minimum(high, _upper(play, newton, guess[block], ceiling, least, tolerance))
            if magnitude(high - low[block]) <= tolerance:
                break
        except UnprovedError:
            if np.isfinite(high).all():  # The first attempt stands.
                break
            if not (least and may_start_anew):
                raise
            newton.may_relax = False  # Relaxations take a set that is rarely left for a closed one.
            low = start()

    chosen, distance = staying.chosen.copy(), None
    if components.is_inside.any() and len(leaving):
        options, is_unsure, distance = routes(game, components, game.state[leaving])
        require_proved(game.state[options[is_unsure]])
        chosen[game.state[options]] = options
    chosen[game.state[leaving]] = leaving
    return Bounds(low[block], high, guess[block], chosen, distance)


def _upper(
    play: Play, newton: Newton, guess: Array, ceiling: float, least: float, tolerance: float
) -> Array:
    """An upper bound for each state, close to `guess` if floats allow.

    It pays η for each step of the slowest good policy, which can linger almost for ever where the
    value is flat. Steps within a merged plateau are not counted.
    """

    def bound(merged: Newton) -> Array:
        merged.x = np.full(len(merged.x), -np.inf)
        np.maximum.at(merged.x, merged.block, guess)
        stay = play.by_block(play.staying.high, merged.block)
        return np.asarray(_bound(merged, 1, stay, ceiling, least, tolerance)[0][merged.block])

    if not (newton.is_slow and play.free.any()):
        return bound(newton)
    # Too narrow a plateau leaves room to linger, and too wide a one hides a real loss.
    high = np.full(len(guess), np.inf)
    for spread in [100 * least] if least else magnitude(guess) * np.array(_SPREADS):
        coarse = play.merged(plateaus(play.game, play.free, guess, spread))
        coarse.may_relax = False
        with suppress(UnprovedError):
            high = np.minimum(high, bound(coarse))
        if np.isfinite(high).all() and (least or magnitude(high - guess) <= tolerance / 2):
            return high
    try:
        return np.asarray(np.minimum(high, bound(newton)))
    except UnprovedError:
        if np.isinf(high).any():
            raise
        return high


def _bound(
    newton: Newton, side: int, stay: Array, ceiling: float, least: float, tolerance: float
) -> tuple[Array, Array, Array]:
    """`_settled` from the guess in `newton`, its choices, and the blocks where these beat `stay`.

    If the least η leaves it far from the guess, what it lacks is bounded in turn, with the much
    smaller η of that small vector (iterative refinement).
    """
    guess = newton.x.copy()
    x = _settled(newton, side, stay, ceiling, least)
    is_far = np.abs(x - guess)[newton.active].max(initial=0) > tolerance / 2
    if is_far and not (least or newton.step.has_nature):
        rest = newton.rebased(side)
        below, above = (stay - x) * (1 - 4 * ROUNDOFF * side), (ceiling - x) * (1 + 4 * ROUNDOFF)
        with suppress(UnprovedError):
            lack = _settled(rest, side, below, above, 0)
            return np.nextafter(x + lack, side * np.inf), rest.choice, lack > below
    return x, newton.choice, x > stay


def _settled(newton: Newton, side: int, stay: Array, ceiling: float | Array, least: float) -> Array:
    """The x = min(`ceiling`, max(`stay`, Tx + `side`·η)): a proved upper or lower bound for ±1.

    η is the rounding of a backup or, for values of size 1 and more, `least` if that is larger.

    A bound needs only its inequality. Relaxations reach that long before the equation if they
    start on the safe side, so with a positive `least` they do, and stop there.

    A policy that lingers would drown a guess in roundings. So where play is slow, the guess is the
    value of a policy that *hurries*: the best one if each step costs η.
    """
    active, margin, relaxations = newton.active, 0.0, 0
    top = np.broadcast_to(ceiling, stay.shape)[active]
    loose = side if least and newton.may_relax else 0
    newton.x[active] += loose * least * _USUAL_STEPS / 16 * min(magnitude(newton.x), 1)
    newton.restart()
    with Progress("Solving", "iterations") as progress:
        while True:
            newton.x = np.minimum(np.maximum(newton.x, stay), ceiling)
            newton.look()
            needed = max(3 * newton.noise, least * min(magnitude(newton.x), 1))
            if not needed <= margin <= 16 * needed:
                margin = 1.25 * needed
            hurries = newton.is_slow and not (side or newton.step.has_nature)
            x, shift = newton.x[active], (side - hurries) * margin
            own = np.clip(newton.q[newton.choice] + shift, stay[active], top)
            newton.switch(np.abs(own - x).max(initial=0), margin / 8)
            q, errors = newton.q[newton.choice], newton.errors[newton.choice]
            target = np.minimum(stay, ceiling)
            target[active] = np.clip(q + shift, stay[active], top)
            if side > 0:
                holds = (x > newton.top) | (x >= top)
            else:
                holds = (x < q - errors) | (x <= stay[active]) | (side == 0)
            best = np.clip(newton.best + shift, stay[active], top)
            left = np.abs(best - x).max(initial=0)
            is_idle = np.ones(len(stay), bool)
            is_idle[active] = False
            is_settled = left <= 2 * margin or (loose and newton.may_relax)
            is_playing = target[active] == q + shift
            if is_settled and holds.all() and (newton.x == target)[is_idle].all():
                if hurries:
                    target[active] -= shift * is_playing
                    newton.restart()
                    newton.correct(target - newton.x, is_playing, margin / 16)
                return newton.x.copy()
            progress.advance(error=f"{left:.1e}")
            if newton.may_relax and (relaxations := relaxations + 1) <= _RELAXATIONS:
                goal = max(margin, least * min(left, 1) / 8) / 2
                newton.relax(shift, stay, float(ceiling), goal, loose)
                if not (newton.may_relax or side):
                    newton.start_at_random()
                continue
            newton.correct(target - newton.x, is_playing, margin / 16)
            is_idle[active[~is_playing]] = True
            newton.x[is_idle] = target[is_idle]
            if hurries:
                newton.look_ahead(shift, stay, float(ceiling))
