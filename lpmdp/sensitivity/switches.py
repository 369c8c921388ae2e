"""The radii at which the optimal action changes, and a search for them in floats.

A state switches when none of the actions that have been optimal since its last switch is optimal
any longer. So a tie is never a switch, and no optimal policy changes less often.
"""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from lpmdp.arithmetic.arrays import Array, magnitude
from lpmdp.model.choices import Choices
from lpmdp.model.labels import Label
from lpmdp.progress import Progress
from lpmdp.solvers.continuation import Continuation, Probe

#: A switch is bracketed this tightly; among radii below 1, relative to the largest.
RESOLUTION = 2e-8
#: Where only cvxpy solves the sets, to this share of the mean step between radii.
COARSE_RESOLUTION = 1e-3
#: A cell is halved while it holds more than this share of the value's whole fall.
_STEEP = 1 / 64
#: An action is often best only just before a tie begins, so that radius is found to this share.
_NEAR_TIES = 1e-4
#: Interpolation can converge slowly, so after this many cuts for one switch, cells are halved.
_GUESSES = 8


class Switch(NamedTuple):
    """In `state`, `before` is optimal up to `radius` ± `error`, and `after` takes over there."""

    radius: float
    state: Label
    before: Label
    after: Label
    error: float


class SwitchList(NamedTuple):
    """The switches over a range of radii, and the most that a missing one could gain."""

    switches: tuple[Switch, ...]
    loss: float


def steadiest(is_optimal: Sequence[Array], choices: Choices) -> Array:
    """From each of a series of sets of rows, one for each state, changing as seldom as can be."""
    lasts = np.array(is_optimal, np.int32)  # For how many sets, from each one on, a row stays.
    for k in reversed(range(len(lasts) - 1)):
        lasts[k] *= 1 + lasts[k + 1]
    played = [choices.best(lasts[0])]
    for span in lasts[1:]:
        played.append(np.where(span[played[-1]] > 0, played[-1], choices.best(span)))
    return np.array(played)


def changes(is_optimal: Sequence[Array], choices: Choices) -> Iterator[tuple[Any, ...]]:
    """(k, state, before, after) for each change of `steadiest` between sets k and k + 1."""
    for k, (old, new) in enumerate(pairwise(steadiest(is_optimal, choices))):
        yield from ((k, *change) for change in differences(old, new, choices))


def differences(old: Array, new: Array, choices: Choices) -> Iterator[tuple[Label, Label, Label]]:
    """(state, before, after) wherever two policies, given by their rows, differ."""
    actions, action = choices.actions, choices.action
    for s in np.flatnonzero(old != new).tolist():
        yield choices.states[s], actions[action[old[s]]], actions[action[new[s]]]


def search(
    path: Continuation, radii: Sequence[Fraction], most: int, resolution: float
) -> SwitchList:
    """Bisect for the switches between ascending radii, until there are more than `most`.

    An action may win and lose again inside a cell. But every policy's value falls as the radius
    grows, so one that is optimal at a cell's right end loses at most the fall of V across it.
    A cell that is known to hold a switch is cut at first where the Qs would cross if they were
    linear. Through cvxpy each solve is slow, so no other cell is cut.
    """
    choices, top, left = path.widest.model.choices, path.probe(radii[-1]), path.probe(radii[0])
    steep = _STEEP * magnitude(left.value - top.value)
    held, brackets, ahead, count, loss = [left.is_optimal], [], list[Probe](), 0, 0.0
    waiting, guesses = list(radii[:0:-1]), 0
    with Progress("Locating switches", "radii") as progress:
        while (ahead or waiting) and count <= most:
            ahead = ahead or [path.probe(waiting.pop())]
            right = ahead[-1]
            kept, half = held[-1] & right.is_optimal, (right.radius - left.radius) / 2
            beaten, noise = ~choices.maximum(kept), left.error + right.error
            fall = magnitude(left.value - right.value)
            is_wide = 2 * half > max(resolution, 1e-14 * right.radius)
            is_new = half > _NEAR_TIES * right.radius and (right.is_optimal > left.is_optimal).any()
            may_hide = path.is_compiled and (is_new or fall > steep + noise)
            if is_wide and (beaten.any() or may_hide):
                cut, guesses = half, guesses + bool(beaten.any())
                if beaten.any() and guesses <= _GUESSES:
                    share = _crossings(left, right, held[-1], choices)[beaten].min()
                    least = min(0.9 * resolution, half)
                    cut = float(np.clip(2 * half * share, least, 2 * half - least))
                ahead.append(path.probe(Fraction(left.radius + cut)))
                continue
            if beaten.any():
                held.append(np.where(beaten[choices.state], right.is_optimal, kept))
                brackets.append((left.radius + half, half))
                count, guesses = count + int(beaten.sum()), 0
            else:
                held[-1], loss = kept, max(loss, fall + noise)
            left = ahead.pop()
            progress.advance(switches=count)
    found = (
        Switch(brackets[k][0], state, before, after, brackets[k][1])
        for k, state, before, after in changes(held, choices)
    )
    return SwitchList(tuple(found), loss)


def _crossings(left: Probe, right: Probe, held: Array, choices: Choices) -> Array:
    """For each state, the share of a cell after which its `held` rows seem to be overtaken."""
    old, new = choices.best(np.where(held, right.q, -np.inf)), choices.best(right.q)
    lead, lag = abs(left.q[old] - left.q[new]), right.q[new] - right.q[old]
    return np.asarray(lead / np.where(lag > 0, lead + lag, 1))
