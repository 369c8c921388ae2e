"""The exact solver: strategy iteration on the first three terms of the value near α = 1.

With ρ = (1 − α) / α, a pair of stationary strategies has the value (1 + ρ)(g/ρ + h + ρy + …), where

    g = Pg,    g + h = r + Ph,    h + y = Py.

Each player switches to whatever is strictly better in the first of these right sides that differs
(Veinott's method). When neither can, the three terms miss the discounted equation by O(ρ²), so g
and h are those of the value. The third term is what tells a loop from an exit that ties with it.

Before the agent moves, nature answers in full (the method of Hoffman and Karp), and to one more
term, y + z = Pz. Then y too depends on his policy alone, so no policy recurs: docs/mathematics.md.
"""

from typing import NamedTuple

import numpy as np

from lpmdp.arithmetic.arrays import Array, elementwise, first_true, magnitude, zeros
from lpmdp.arithmetic.rationals import mpq
from lpmdp.markov.chain import Chain
from lpmdp.markov.laws import Laws
from lpmdp.progress import Progress
from lpmdp.solvers.undiscounted.game import Answer, Game


class _Offers(NamedTuple):
    """Nature's best answer in each option: the right sides that it gives, and its Q at `probe`."""

    sides: list[Array]
    q: Array
    probe: Array


def solve_exactly(game: Game, chosen: Array, guess: Array, is_total: bool) -> Answer:
    """Start from a `chosen` option for each state but the stops, and the laws best at `guess`.

    The game's bonus counts in the value of the answer, but not in its gain.
    """
    live, nothing = np.flatnonzero(~game.stops), zeros(game.size, exact=True)
    q, _ = game.values(game.step, guess, chosen)
    laws = game.laws(game.step, chosen)
    reward = q - laws.mean(guess[laws.successor])
    is_opposed = game.step.has_nature and not game.problem.is_optimistic
    with Progress("Solving exactly", "iterations") as progress:
        while True:
            chain = Chain.of(laws.placed(live, game.size))
            chain = Chain(chain.laws, nothing + game.stops.astype(int), game.size)
            earned = game.payoffs.copy()
            earned[live] = reward
            g = chain.gain(earned)
            terms = [g, h := chain.bias(earned, g)]
            if not game.step.has_nature:
                offers, sign = _compared(game, terms)
            if game.step.has_nature or _may_gain_by_looping(game, sign, h):
                terms.append(chain.bias(-h, nothing))
                offers, sign = _compared(game, terms)

            switches, better = sign[chosen] < 0, np.flatnonzero(sign > 0)
            if not (switches.any() or len(better)):
                break
            if is_opposed and not switches.any():
                offers, sign = _compared(game, [*terms, chain.bias(-terms[2], nothing)])
                switches = sign[chosen] < 0
            if not switches.any():
                better = better[np.argsort(offers.q[better], kind="stable")]
                places = np.searchsorted(live, game.state[better])
                chosen = chosen.copy()
                chosen[places], switches[places] = better, True
            new = game.laws(game.step, chosen)
            paid = offers.q[chosen] - new.mean(offers.probe[new.successor])
            laws, reward = _either(switches, new, laws), np.where(switches, paid, reward)
            progress.advance()

    value = np.where(g == 0, h, np.where(g > 0, np.inf, -np.inf).astype(object)) if is_total else g
    if game.bonus is not None:
        nothing[live] = game.bonus[chosen]
        g = g - chain.gain(nothing)
    options = np.full(game.size, -1)
    options[live] = chosen
    return Answer(value, 0, options, g, h, offers.probe)


def resting_on_rounding(game: Game, answer: Answer) -> int | None:
    """A state whose total turns on a gain that is not 0, but within the rounding of long floats.

    The gain rises with the rewards, so its sign is sure if it survives moving them all up by their
    rounding, and all down. A cycle that earns exactly nothing changes sign too, but casts no doubt.
    """
    if not any(game.reward_range):
        return None
    roundings = game.roundings(answer.bias.clip(-1e200, 1e200).astype(float))
    chosen = answer.chosen[~game.stops]
    for side in -1, 1:
        may_turn = (side * answer.gain <= 0) & (abs(answer.gain) <= roundings.max()) & ~game.stops
        if not (roundings.any() and may_turn.any()):
            continue
        game.bonus = elementwise(mpq, side * roundings)
        moved, game.bonus = solve_exactly(game, chosen, answer.probe, True), None
        turns = (moved.value != answer.value) & (
            (answer.gain != 0) | ((abs(moved.value) == np.inf) & (moved.gain != 0))
        )
        if turns.any():
            return first_true(turns)
    return None


def _may_gain_by_looping(game: Game, sign: Array, h: Array) -> bool:
    """Without nature, y matters only if options tie for best and staying for ever may beat h."""
    return bool(
        sign.max(initial=0) == 0
        and np.count_nonzero(sign == 0) > np.count_nonzero(~game.stops)
        and h.min() < 0
    )


def _compared(game: Game, terms: list[Array]) -> tuple[_Offers, Array]:
    """The offers, and for each option 1, 0 or −1 as it beats, ties with or loses to the terms."""
    offers, sign = _offers(game, terms), np.zeros(len(game.state), int)
    for k, side in enumerate(offers.sides):
        tied = np.flatnonzero(sign == 0)
        left = (terms[k] + terms[k - 1] if k else terms[0])[game.state[tied]]
        sign[tied] = (side[tied] > left).astype(int) - (side[tied] < left)
    return offers, sign


def _offers(game: Game, terms: list[Array]) -> _Offers:
    """Nature's best laws for Pg, among those for r + Ph, among those for Py, and so on.

    A law is such if it is best against each partial sum of tg + h + y/t + z/t². That is checked,
    and in a polytope it holds for all large t.
    """
    (g, h, *rest), step, options = terms, game.step, game.options
    is_level = (g == g[0]).all()
    first = g[game.state] if is_level else game.values(game.unpaid_step, g, options)[0]
    t = mpq(2**32) * (1 + int(max(map(magnitude, terms))))
    while True:
        probe = h if is_level else t * g + h
        q, _ = game.values(step, probe, options)
        sides = [first, q if is_level else q - t * first]
        for k, term in enumerate(rest, 1):
            before, probe = q, probe + term / t**k
            q, _ = game.values(step, probe, options)
            sides.append(t**k * (q - before))
        if not step.has_nature:
            return _Offers(sides, q, probe)
        laws = game.laws(step, options)
        checks = [*zip(rest, sides[2:], strict=True)] + ([] if is_level else [(g, first)])
        if all((laws.mean(x[laws.successor]) == s).all() for x, s in checks):
            return _Offers(sides, q, probe)
        t *= t


def _either(first: Array, one: Laws, other: Laws) -> Laws:
    """The rows of `one` that a mask marks, and those of `other` elsewhere."""
    start = np.append(one.start[:-1], other.start + one.start[-1])
    both = Laws(start, *(np.append(a, b) for a, b in zip(one[1:], other[1:], strict=True)))
    return both.taken(np.arange(one.size) + np.where(first, 0, one.size))
