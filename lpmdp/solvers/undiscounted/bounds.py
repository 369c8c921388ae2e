"""The float solver. Each value is bounded from both sides, and the policy earns the lower bound.

Two facts prove all bounds. With T the Bellman operator at α = 1:

- In a set of states that play never leaves, min(Th − h) ≤ gain ≤ max(Th − h) for any h.
- If TU < U, then total ≤ U, since play either stops or loses a fixed amount at every step. Likewise
  TL > L gives total ≥ L. Such vectors solve x = Tx ± η for an η just above the rounding.

A cycle that earns nothing allows no strict inequality, so each end component is first merged into
one block, in which the agent may stay for ever. A gain that differs by state is a total too: there
are no rewards, and staying in a component pays its gain.
"""

from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np

from lpmdp.arithmetic.arrays import Array, magnitude
from lpmdp.arithmetic.rationals import ROUNDOFF
from lpmdp.bellman.step import Step
from lpmdp.markov.chain import Chain
from lpmdp.progress import Progress
from lpmdp.solvers.undiscounted.components import Components, end_components, plateaus, routes
from lpmdp.solvers.undiscounted.game import Answer, Game
from lpmdp.solvers.undiscounted.newton import Newton, UnprovedError

#: In a probe, differences of the gain count this many times as much as those of the bias.
_GAIN_FIRST = 2.0**22
#: The steps until play stops that a first attempt allows for.
_USUAL_STEPS = 10_000
#: The differences of value, as shares of the largest, below which neighbours share a plateau.
_SPREADS = 1e-11, 1e-10, 1e-12, 1e-9, 1e-13
#: How often nature may answer a relaxation before corrections take over.
_RELAXATIONS = 12
#: The iterations of an average between two attempts to anchor it.
_ANCHOR_EVERY = 6
#: How often she may improve her laws against the final policy.
_REPLIES = 30


class _Bounds(NamedTuple):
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


class _Play(NamedTuple):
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
    staying: _Bounds

    def merged(self, parts: Components) -> Newton:
        """The equation with one unknown for each of the `parts`."""
        exits = np.flatnonzero(self.usable & ~parts.is_inside)
        return Newton(self.game, self.step, parts.block, exits)

    def by_block(self, paid: Array, block: Array) -> Array:
        """The most that is `paid` for staying in each block, or −∞ if it is impossible."""
        most = np.full(block.max() + 1, -np.inf)
        np.maximum.at(most, block[self.can_stay], paid[self.can_stay])
        return most


def average(game: Game, tolerance: float) -> Answer:
    """The gain. Raises `UnprovedError` where nature's moves decide which states are recurrent."""
    return _gain_answer(game, *_gains(game, tolerance), tolerance)


def _gain_answer(game: Game, bounds: _Bounds, h: Array, tolerance: float) -> Answer:
    answer = bounds.answer(h, h, h)
    answer = answer._replace(gain=answer.value, probe=_probe(game, answer.value, h))
    return _with_replies(game, answer, tolerance) if game.step.has_nature else answer


def _with_replies(game: Game, answer: Answer, tolerance: float) -> Answer:
    """`answer`, with a probe against which nature's laws hold the policy to its gain.

    An h that was found component by component says nothing of the other states, where nature could
    then stay for ever at another gain. So she improves her laws by policy iteration.
    """
    active, probe = np.flatnonzero(answer.chosen >= 0), answer.probe
    options, allowed = answer.chosen[active], 2 * answer.error + tolerance
    for _ in range(_REPLIES):
        q, _ = game.values(game.step, probe, options)
        if np.abs(q - probe[active] - answer.value[active]).max(initial=0) <= allowed:
            return answer._replace(probe=probe)
        laws, reward = game.laws(game.step, options), np.zeros(game.size)
        reward[active] = q - laws.mean(probe[laws.successor])
        chain = replace(Chain.of(laws.placed(active, game.size)), stop=1.0 * (answer.chosen < 0))
        gain = chain.gain(reward)
        if magnitude(gain - answer.value) <= allowed:
            return answer._replace(probe=probe, bias=chain.bias(reward, gain))
        probe = _probe(game, gain, chain.bias(reward, gain))
    raise UnprovedError(int(np.abs(gain - answer.value).argmax()))


def total(game: Game, tolerance: float) -> Answer:
    """The total. Raises `UnprovedError` if a cycle that is not merged may earn nothing."""
    if game.has_lost_rewards:
        _require(game.state)
    usable = np.ones(len(game.state), bool)
    try:
        return _total_answer(game, _totals(game, usable, tolerance))
    except UnprovedError:
        gains, h = _gains(game, tolerance)
        is_infinite = np.maximum(gains.low, -gains.high) > game.reward_roundings.max_abs
        if not is_infinite.any():
            raise

    # An option that surely lowers the gain is never played. The others must stay finite.
    q, errors = game.values(game.unpaid_step, gains.high, game.options)
    usable = ~is_infinite[game.state] & (q + errors >= gains.low[game.state])
    moves = game.moves
    may_leave = moves.lengths == 0
    may_leave[moves.row[is_infinite[moves.successor]]] = True
    _require(game.state[usable & may_leave])
    bounds, gain = _totals(game, usable, tolerance), np.where(is_infinite, gains.guess, 0)
    answer, least = _total_answer(game, bounds), np.abs(gain[is_infinite]).min()
    endless = _gain_answer(game, gains, h, min(tolerance, least / 2))
    return answer._replace(
        value=np.where(is_infinite, np.copysign(np.inf, gain), answer.value),
        chosen=np.where(is_infinite, gains.chosen, bounds.chosen),
        gain=gain,
        probe=_probe(game, gain, answer.probe + h * is_infinite),
        own_probes=((is_infinite, endless.probe), (~is_infinite, answer.probe)),
    )


def _total_answer(game: Game, bounds: _Bounds) -> Answer:
    """Nature's laws attain a total if they are best against the bound that she enforces."""
    zero = np.zeros(game.size)
    if game.problem.is_optimistic:
        return bounds.answer(zero, bounds.guess, bounds.low)._replace(distance=bounds.distance)
    return bounds.answer(zero, bounds.guess, bounds.high)


def _require(doubtful_states: Array) -> None:
    if len(doubtful_states):
        raise UnprovedError(int(doubtful_states[0]))


def _probe(game: Game, gain: Array, h: Array) -> Array:
    scale = (magnitude(h) + max(map(abs, game.reward_range))) / (np.ptp(gain) or np.inf)
    return np.asarray(h + _GAIN_FIRST * scale * (gain - gain.min()))


def _gains(game: Game, tolerance: float) -> tuple[_Bounds, Array]:
    """Bounds on the gain, and an h that proves those of the end components."""
    found = []
    for method in _one_gain, _gain_by_component:
        try:
            found.append(method(game, tolerance))
        except UnprovedError as error:
            doubt = error
        if found and _width(found[-1]) <= tolerance:
            break
    if not found:
        raise doubt
    return min(found, key=_width)


def _width(found: tuple[_Bounds, Array]) -> float:
    return float(magnitude(found[0].high - found[0].low))


def _one_gain(game: Game, tolerance: float) -> tuple[_Bounds, Array]:
    return _level_gains(game, np.zeros(game.size, int), game.options, tolerance)


def _gain_by_component(game: Game, tolerance: float) -> tuple[_Bounds, Array]:
    usable = np.ones(len(game.state), bool)
    components = end_components(game, usable)
    within, h = _level_gains(
        game, components.block, np.flatnonzero(components.is_inside), tolerance
    )
    can_stay = game.stops | (within.chosen >= 0)
    free = usable & (not game.step.has_nature)
    play = _Play(game, game.unpaid_step, usable, free, components, can_stay, within)
    return _until_staying(play, game.reward_range, tolerance), h


def _level_gains(
    game: Game, block: Array, options: Array, tolerance: float
) -> tuple[_Bounds, Array]:
    """One gain for each block, which `options` must keep closed. States without any earn 0."""
    newton = Newton(game, game.step, np.arange(game.size), options)
    active, order = newton.active, np.argsort(block, kind="stable")
    first, anchored = np.flatnonzero(np.diff(block[order], prepend=-1)), newton.x.copy()

    def by_block(extreme: np.ufunc, values: Array) -> Array:
        return np.asarray(extreme.reduceat(values[order], first)[block])

    def centred(x: Array) -> Array:
        return np.asarray(x - (by_block(np.minimum, x) + by_block(np.maximum, x)) / 2)

    def peak(values: Array, gains: Array) -> tuple[Array, Array]:
        is_top = values == by_block(np.maximum, values)
        return is_top, by_block(np.maximum, np.where(is_top, gains, -np.inf))

    def residual(q: Array) -> Array:
        difference = np.zeros(game.size)
        difference[active] = q - newton.x[active]
        return difference

    with Progress("Solving", "iterations") as progress:
        for turn in count(1):
            newton.look()
            own = residual(newton.q[newton.choice])
            # The best gain is where x is greatest, or else where it has risen most.
            is_due = turn % _ANCHOR_EVERY == 0 and newton.may_relax
            if is_due and any(newton.anchor(*peak(newton.x - x, own)) for x in (0, anchored)):
                anchored = newton.x.copy()
                continue
            newton.switch(2 * magnitude(centred(own)), newton.noise / 2)
            q, errors = newton.q[newton.choice], newton.errors[newton.choice]
            low = by_block(np.minimum, residual(q - errors))
            high = by_block(np.maximum, residual(newton.top))
            middle = (low + high) / 2
            goal = max(tolerance / 16 * min(magnitude(middle), 1), 6 * newton.noise)
            if magnitude(high - low) <= goal:
                break
            if not newton.retreat(magnitude(centred(residual(newton.best)))):
                newton.correct(residual(q) - middle, np.ones(len(active), bool), goal / 16, centred)
            progress.advance(error=f"{magnitude(high - low):.1e}")
    chosen = np.full(game.size, -1)
    chosen[active] = newton.options[newton.choice]
    slack = 4 * ROUNDOFF * (magnitude(newton.x) + magnitude(middle))
    slack *= by_block(np.maximum, chosen) >= 0
    return _Bounds(low - slack, high + slack, middle, chosen), newton.x


def _totals(game: Game, usable: Array, tolerance: float) -> _Bounds:
    """Finite totals under the `usable` options. A state without any stops."""
    unpaid = usable & game.is_unpaid()
    components = end_components(game, unpaid)
    inside, chosen = np.flatnonzero(components.is_inside), np.full(game.size, -1)
    chosen[game.state[inside[::-1]]] = inside[::-1]
    can_stay = (chosen >= 0) | (np.bincount(game.state[usable], minlength=game.size) == 0)
    paid, (least, most) = game.payoffs, game.reward_range
    slack = np.where(paid == np.rint(paid), 0, 2 * ROUNDOFF * np.abs(paid))
    slack[np.abs(paid) > 2**53] = 2 * ROUNDOFF * magnitude(paid)
    staying = _Bounds(paid - slack, paid + slack, paid, chosen)
    limits = (
        -np.inf if least < 0 else staying.low.min(initial=0),
        np.inf if most > 0 else staying.high.max(initial=0),
    )
    free = unpaid & (limits[0] >= 0 or not game.step.has_nature)
    play = _Play(game, game.step, usable, free, components, can_stay, staying)
    return _until_staying(play, limits, tolerance)


def _until_staying(play: _Play, limits: tuple[float, float], tolerance: float) -> _Bounds:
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
        _require(game.state[options[is_unsure]])
        chosen[game.state[options]] = options
    chosen[game.state[leaving]] = leaving
    return _Bounds(low[block], high, guess[block], chosen, distance)


def _upper(
    play: _Play, newton: Newton, guess: Array, ceiling: float, least: float, tolerance: float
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
