"""Models from the objects of other Python libraries, none of which is imported for this."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from lpmdp.arithmetic.arrays import Numbers
from lpmdp.errors import InputError
from lpmdp.formats.assembling import TransitionTable
from lpmdp.formats.columns import Column
from lpmdp.formats.environments import environment_model, read_environment
from lpmdp.formats.grids import frame_grid
from lpmdp.formats.layouts import long_table
from lpmdp.formats.tables import table_model
from lpmdp.model.building import Entries
from lpmdp.model.labels import Labels
from lpmdp.model.mdp import MDP
from lpmdp.model.terminal import stated_payoffs, terminal_mask
from lpmdp.model.textbook import interleaved, is_sparse, require_layout


def from_gymnasium(environment: Any, discount: Any, **parameters: Any) -> MDP:
    """A toy-text environment, or its table `P`, or its id with the `parameters` to make it with.

    States keep their order. They are (row, column) where they are the cells of a map, and else
    ids. The states in which episodes end are terminal. A time limit is no part of the model.
    """
    if isinstance(environment, str):
        return read_environment(environment, discount, parameters)
    if parameters:
        raise InputError(
            f"the environment is already made. Pass {next(iter(parameters))}= to `gymnasium.make`."
        )
    if isinstance(environment, Mapping | list):
        return environment_model(SimpleNamespace(P=environment), discount).replace(name="")
    return environment_model(environment, discount)


def from_dataframe(
    frame: Any,
    discount: Any,
    *,
    columns: Any = None,
    rewards: Any = None,
    outcome: Any = None,
    terminal: Any = None,
    states: Any = None,
    name: str = "",
) -> MDP:
    """A pandas DataFrame with the columns of a transition table: see docs/formats.md.

    `outcome` picks one of several models in it, and `terminal` lists the states that end episodes.
    `states` puts all states in order, as an ordered categorical does too. `columns` and `rewards`
    are as for `load`.
    """
    table = long_table(frame_grid(frame), columns, rewards)
    return table_model(table, discount, outcome, terminal, states, name)


def from_quantecon(
    problem: Any, *, states: Any = None, actions: Any = None, **settings: Any
) -> MDP:
    """QuantEcon's `DiscreteDP`, in either of its forms. A reward of −∞ forbids an action.

    The other arguments are those of `MDP`; a `discount` replaces the problem's own.
    """
    if not all(hasattr(problem, name) for name in ("R", "Q", "beta", "s_indices")):
        raise InputError(f"expected a DiscreteDP, but found a {type(problem).__name__}.")
    settings = {"discount": problem.beta, "states": states, "actions": actions} | settings
    if problem.s_indices is None:
        laws, rewards = problem.Q, np.asarray(problem.R, dtype=float)
    else:
        from scipy.sparse import coo_array

        listed, pairs = coo_array(problem.Q), (problem.s_indices, problem.a_indices)
        rewards = np.full((listed.shape[1], problem.a_indices.max() + 1), -np.inf)
        rewards[pairs] = problem.R
        row = np.ravel_multi_index(pairs, rewards.shape)[listed.row]
        laws = coo_array((listed.data, (row, listed.col)), shape=(rewards.size, len(rewards)))
    return MDP(laws, rewards, allowed=~np.isneginf(rewards), **settings)


def from_toolbox(transitions: Any, rewards: Any, discount: Any, **settings: Any) -> MDP:
    """The arrays of pymdptoolbox, which put the action first.

    `transitions` has shape (A, S, S), or is a list of A sparse matrices. `rewards` has shape (S,),
    (S, A) or (A, S, S), or is such a list; as in `MDP`, sparse rewards say nothing about the
    transitions that are not listed. With shape (S,), a terminal state's reward is its payoff. The
    other arguments are those of `MDP`.
    """
    if _is_sparse_list(transitions):
        laws = interleaved(transitions, "the transitions")
    else:
        laws = _stacked(transitions, "the transitions")
        require_layout(laws.floats, "(A, S, S)")
        laws = _action_second(laws, "the transitions")
    if _is_sparse_list(rewards):
        return MDP(laws, interleaved(rewards, "the rewards"), discount, **settings)
    earned = _stacked(rewards, "the rewards")
    if earned.shape == laws.shape[-1:]:
        if stated_payoffs(terminal := settings.get("terminal")) is None:
            states = Labels.of(settings.get("states"), "state", earned.shape[0])
            ends = np.flatnonzero(terminal_mask(states, terminal))
            payoffs = zip(ends.tolist(), earned[ends].exact, strict=True)
            settings["terminal"] = {states[s]: payoff for s, payoff in payoffs}
    elif len(earned.shape) == 3:
        earned = _action_second(earned, "the rewards")
    return MDP(laws, earned, discount, **settings)


def _is_sparse_list(matrices: Any) -> bool:
    is_list = isinstance(matrices, list | tuple | np.ndarray) and len(matrices) > 0
    return is_list and all(map(is_sparse, matrices))


def _stacked(values: Any, what: str) -> Numbers:
    """The toolbox also takes an object array that holds one matrix for each action."""
    holds_arrays = isinstance(values, np.ndarray) and values.dtype == object
    return Numbers.read(values.tolist() if holds_arrays else values, what)


def _action_second(values: Any, what: str) -> Numbers:
    numbers = _stacked(values, what)
    if len(numbers.shape) != 3 or numbers.shape[1] != numbers.shape[2]:
        raise InputError(f"{what} have shape {numbers.shape}. They need shape (A, S, S).")
    return numbers.rearranged(lambda array: array.swapaxes(0, 1))


def from_networkx(graph: Any, discount: Any, *, states: Any = None, **settings: Any) -> MDP:
    """A directed graph whose nodes are the states and whose edges are the transitions.

    Each edge has a `reward` or a `cost`, and an `action` with a `probability`. An edge without
    these two is a sure move, named after its end; parallel ones add their keys, as in `b (0)`.
    Nodes that no edge leaves are terminal, and their own `reward` or `cost` is their payoff.
    `states` puts the nodes in order. `settings` are `sense`, `name` and `ball`.
    """
    if not hasattr(graph, "is_directed") or not graph.is_directed():
        raise InputError("expected a directed networkx graph. Use `graph.to_directed()`.")
    nodes, edges = _nodes(graph), list(graph.edges(data=True))
    described = [data for *_, data in [*edges, *graph.nodes(data=True)]]
    words = {word for data in described for word in ("reward", "cost") if word in data}
    if len(words) != 1 or not edges:
        raise InputError(
            "give every edge a `reward`, or every edge a `cost`. Nodes may have only the same."
        )
    word = words.pop()

    def place(index: int) -> str:
        return f"the edge from {edges[index][0]!r} to {edges[index][1]!r}"

    def column(key: str, default: Any) -> Column:
        return Column.of([data.get(key, default) for *_, data in edges], key, place)

    moves = _moves(graph)
    actions = Labels(list(dict.fromkeys(moves)), "action")
    position = {node: index for index, node in enumerate(graph)}
    state, successor = np.array([(position[tail], position[head]) for tail, head, _ in edges]).T
    action = np.array([actions.index(move) for move in moves])
    entries = Entries(state, action, successor, column("probability", 1).probabilities())
    listing = TransitionTable(nodes, actions, entries, column(word, "").numbers(), place)
    if states is not None:
        listing = listing.among(Labels.of(states, "state", len(nodes)))
    payoffs = {node: amount for node, amount in graph.nodes(data=word) if amount}
    for node in payoffs:
        if graph.out_degree(node):
            raise InputError(
                f"the node {node!r} has a `{word}`, but is not terminal. Move that onto the edges "
                "that leave it; or, if it is a payoff, remove those edges."
            )
    listing.note_terminal(listing.is_idle & [state not in payoffs for state in listing.states])
    settings.setdefault("sense", "max" if word == "reward" else "min")
    return listing.model(discount, listing.is_idle, payoffs=payoffs, **settings)


def _nodes(graph: Any) -> Labels:
    """A graph lists nodes as edges first mention them, so only ascending points are in order."""
    nodes = Labels(list(graph), "state")
    if nodes.coordinates is not None and list(nodes) == sorted(nodes):
        return nodes
    return Labels(nodes, "state", is_ordered=False)


def _moves(graph: Any) -> list[Any]:
    """The action of each edge. Sure moves to the same node are told apart by their keys."""
    if not graph.is_multigraph():
        return [data.get("action", head) for _, head, data in graph.edges(data=True)]
    moves = []
    for tail, head, key, data in graph.edges(keys=True, data=True):
        is_twin = graph.number_of_edges(tail, head) > 1 and data.get("probability", 1) == 1
        moves.append(data.get("action", f"{head} ({key})" if is_twin else head))
    return moves
