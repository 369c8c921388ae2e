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


def end_components(game: Game, usable: Array) -> Components:
    """The largest sets that the `usable` options keep closed and can move around in."""
    if not usable.any():
        return Components(np.arange(game.size), usable)
    moves = game.moves
    option, heads = moves.row, moves.successor
    tails, inside = game.state[option], usable & (moves.lengths > 0)
    entering = Laws(moves.start, heads, moves.probability).only(tails != heads)
    leads_on = entering.lengths > 0
    columns = entering.matrix(game.size).tocsc()
    into = columns.indptr.astype(np.int64), columns.indices.astype(np.int64)
    discard = fastest(_discard_dead_ends, len(heads), exact=False)
    while True:
        exits = np.bincount(game.state[inside & leads_on], minlength=game.size)
        discard(*into, game.state, inside, exits, np.empty(game.size, np.int64))
        kept = inside[option]
        block = Graph(game.size, tails[kept], heads[kept]).classes().label
        leaving = option[kept & (block[tails] != block[heads])]
        if not len(leaving):
            return Components(block, inside)
        inside[leaving] = False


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
