"""The float solver. Each value is bounded from both sides, and the policy earns the lower bound.

Two facts prove all bounds. With T the Bellman operator at α = 1:

- In a set of states that play never leaves, min(Th − h) ≤ gain ≤ max(Th − h) for any h.
- If TU < U, then total ≤ U, since play either stops or loses a fixed amount at every step. Likewise
  TL > L gives total ≥ L. Such vectors solve x = Tx ± η for an η just above the rounding.

A cycle that earns nothing allows no strict inequality, so each end component is first merged into
one block, in which the agent may stay for ever. A gain that differs by state is a total too: there
are no rewards, and staying in a component pays its gain.
"""

from dataclasses import replace
from itertools import count

import numpy as np

from lpmdp.arithmetic.arrays import Array, magnitude
from lpmdp.arithmetic.rationals import ROUNDOFF
from lpmdp.markov.chain import Chain
from lpmdp.progress import Progress
from lpmdp.solvers.undiscounted.components import end_components
from lpmdp.solvers.undiscounted.game import Answer, Game
from lpmdp.solvers.undiscounted.newton import Newton, UnprovedError
from lpmdp.solvers.undiscounted.stopping import Bounds, Play, require_proved, until_staying

#: In a probe, differences of the gain count this many times as much as those of the bias.
_GAIN_FIRST = 2.0**22
#: The iterations of an average between two attempts to anchor it.
_ANCHOR_EVERY = 6
#: How often nature may improve her laws against the final policy.
_REPLIES = 30


def average(game: Game, tolerance: float) -> Answer:
    """The gain. Raises `UnprovedError` where nature's moves decide which states are recurrent."""
    return _gain_answer(game, *_gains(game, tolerance), tolerance)


def _gain_answer(game: Game, bounds: Bounds, h: Array, tolerance: float) -> Answer:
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
        require_proved(game.state)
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
    require_proved(game.state[usable & may_leave])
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


def _total_answer(game: Game, bounds: Bounds) -> Answer:
    """Nature's laws attain a total if they are best against the bound that she enforces."""
    zero = np.zeros(game.size)
    if game.problem.is_optimistic:
        return bounds.answer(zero, bounds.guess, bounds.low)._replace(distance=bounds.distance)
    return bounds.answer(zero, bounds.guess, bounds.high)


def _probe(game: Game, gain: Array, h: Array) -> Array:
    scale = (magnitude(h) + max(map(abs, game.reward_range))) / (np.ptp(gain) or np.inf)
    return np.asarray(h + _GAIN_FIRST * scale * (gain - gain.min()))


def _gains(game: Game, tolerance: float) -> tuple[Bounds, Array]:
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


def _width(found: tuple[Bounds, Array]) -> float:
    return float(magnitude(found[0].high - found[0].low))


def _one_gain(game: Game, tolerance: float) -> tuple[Bounds, Array]:
    return _level_gains(game, np.zeros(game.size, int), game.options, tolerance)


def _gain_by_component(game: Game, tolerance: float) -> tuple[Bounds, Array]:
    usable = np.ones(len(game.state), bool)
    components = end_components(game, usable)
    within, h = _level_gains(
        game, components.block, np.flatnonzero(components.is_inside), tolerance
    )
    can_stay = game.stops | (within.chosen >= 0)
    free = usable & (not game.step.has_nature)
    play = Play(game, game.unpaid_step, usable, free, components, can_stay, within)
    return until_staying(play, game.reward_range, tolerance), h


def _level_gains(
    game: Game, block: Array, options: Array, tolerance: float
) -> tuple[Bounds, Array]:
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
    return Bounds(low - slack, high + slack, middle, chosen), newton.x


def _totals(game: Game, usable: Array, tolerance: float) -> Bounds:
    """Finite totals under the `usable` options. A state without any stops."""
    unpaid = usable & game.is_unpaid()
    components = end_components(game, unpaid)
    inside, chosen = np.flatnonzero(components.is_inside), np.full(game.size, -1)
    chosen[game.state[inside[::-1]]] = inside[::-1]
    can_stay = (chosen >= 0) | (np.bincount(game.state[usable], minlength=game.size) == 0)
    paid, (least, most) = game.payoffs, game.reward_range
    slack = np.where(paid == np.rint(paid), 0, 2 * ROUNDOFF * np.abs(paid))
    slack[np.abs(paid) > 2**53] = 2 * ROUNDOFF * magnitude(paid)
    staying = Bounds(paid - slack, paid + slack, paid, chosen)
    limits = (
        -np.inf if least < 0 else staying.low.min(initial=0),
        np.inf if most > 0 else staying.high.max(initial=0),
    )
    free = unpaid & (limits[0] >= 0 or not game.step.has_nature)
    play = Play(game, game.step, usable, free, components, can_stay, staying)
    return until_staying(play, limits, tolerance)
