"""End components: sets of states that the agent can stay in, whichever moves nature makes."""

from typing import NamedTuple

import numpy as np

from lpmdp.arithmetic.arrays import Array
from lpmdp.jit import compilable, fastest
from lpmdp.markov.classes import Graph
from lpmdp.markov.laws import Laws
from lpmdp.solvers.undiscounted.game import Game


class Components(NamedTuple):
    """The maximal end components, each as one *block*. Any other state is a block by itself."""

    block: Array
    #: Marks the options that keep to their component.
    is_inside: Array


def end_components(game: Game, usable: Array, group: Array | None = None) -> Components:
    """The largest sets that the `usable` options keep closed and can move around in.

    States with the same number in `group` count as one.
    """
    group = np.arange(game.size) if group is None else group
    if not usable.any():
        return Components(group, usable)
    moves, state, size = game.moves, group[game.state], int(group.max()) + 1
    option, heads = moves.row, group[moves.successor]
    tails, inside = state[option], usable & (moves.lengths > 0)
    entering = Laws(moves.start, heads, moves.probability).only(tails != heads)
    leads_on = entering.lengths > 0
    columns = entering.matrix(size).tocsc()
    into = columns.indptr.astype(np.int64), columns.indices.astype(np.int64)
    discard = fastest(_discard_dead_ends, len(heads), exact=False)
    while True:
        exits = np.bincount(state[inside & leads_on], minlength=size)
        discard(*into, state, inside, exits, np.empty(size, np.int64))
        kept = inside[option]
        block = Graph(size, tails[kept], heads[kept]).classes().label
        leaving = option[kept & (block[tails] != block[heads])]
        if not len(leaving):
            return Components(block[group], inside)
        inside[leaving] = False


def plateaus(game: Game, usable: Array, value: Array, spread: float) -> Components:
    """The end components, if the agent could also pass at will between neighbours of like value."""
    moves = game.moves
    ends = np.array([game.state[moves.row], moves.successor])
    ends = ends[:, usable[moves.row] & (np.abs(value[ends[0]] - value[ends[1]]) < spread)]
    level = Graph(game.size, ends.ravel(), ends[::-1].ravel()).classes().label
    return end_components(game, usable, level.astype(np.int64))


@compilable
def _discard_dead_ends(
    start: Array, entering: Array, state: Array, inside: Array, exits: Array, stack: Array
) -> None:
    """Unmark the options that may enter a state without `exits`, until there are no more.

    A search for communicating classes would peel a long chain by one state at a time.
    """
    top = 0
    for s in range(len(exits)):
        if exits[s] == 0:
            stack[top], top = s, top + 1
    while top:
        top -= 1
        s = stack[top]
        for k in range(start[s], start[s + 1]):
            option = entering[k]
            if inside[option]:
                inside[option] = False
                exits[state[option]] -= 1
                if exits[state[option]] == 0:
                    stack[top], top = state[option], top + 1


def routes(game: Game, components: Components, exits: Array) -> tuple[Array, Array, Array]:
    """Options that lead, inside their components, to the states `exits`.

    The second array marks those in which nature may be able to prevent all progress. The third
    has the fewest moves from each state to an exit.
    """
    inside = np.flatnonzero(components.is_inside)
    moves, state = game.moves.taken(inside), game.state[inside]
    distance = Graph(game.size, moves.successor, state[moves.row]).distances(exits)
    ahead = np.minimum(distance, game.size)[moves.successor]
    useful = np.flatnonzero(np.minimum.reduceat(ahead, moves.start[:-1]) < distance[state])
    useful = useful[np.isfinite(distance[state[useful]])]
    mean = moves.mean(ahead) / moves.mean(np.ones(len(ahead)))
    useful = useful[np.argsort(mean[useful], kind="stable")]
    options = inside[useful[np.unique(state[useful], return_index=True)[1]]]

    is_unsure, far = np.zeros(len(options), bool), distance[game.state[options]]
    for layer in np.unique(far) if game.step.has_nature else ():
        q, errors = game.values(game.unpaid_step, 1.0 * (distance < layer), options[far == layer])
        is_unsure[far == layer] = q <= errors
    return options, is_unsure, distance
