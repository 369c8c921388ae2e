"""What `lpmdp info` says of a model."""

import textwrap
from typing import Any

import numpy as np

from lpmdp.arithmetic.arrays import Array
from lpmdp.arithmetic.rationals import format_exact
from lpmdp.display import Block, Result, Table, counted, json_labels, json_ready
from lpmdp.formats.assembling import some
from lpmdp.markov.classes import Graph
from lpmdp.model.cells import position_of
from lpmdp.model.mdp import MDP


class ModelSummary(Result):
    """Its sizes and its structure. Unless it `has_discount`, the model's is a stand-in of 1/2."""

    def __init__(self, model: MDP, start: str | None, has_discount: bool) -> None:
        self.model, self.has_discount, choices = model, has_discount, model.choices
        self.starts = model.starts if model.initial else np.array([choices.is_terminal.argmin()])
        if start is not None:
            self.starts = np.array([position_of(start, model.states)])
        graph = Graph(len(model.states), *model.listing.edges())
        self.reachable = int(graph.reachable(self.starts).sum())
        self.classes = graph.classes().closed()
        self.pairs = int(choices.is_live.sum())
        self.transitions = int(model.listing.lengths[choices.is_live].sum())

    def blocks(self) -> list[Block]:
        """The headline, a row for each fact, and the notes."""
        headline = self.model.headline()
        if not self.has_discount:
            headline = headline.replace("discount 0.5,", "no discount,")
        notes = [("Note", textwrap.fill(note, 85)) for note in self.model.notes]
        return [f"{headline}.", Table([], [*self._facts().items(), *notes], "ll")]

    def to_dict(self) -> dict[str, Any]:
        """The labels, the sizes and the sets of states."""
        model, states = self.model, json_labels(self.model.states)

        def named(positions: Array) -> list[Any]:
            return [states[s] for s in positions]

        return json_ready(
            {
                "name": model.name,
                "states": states,
                "actions": json_labels(model.actions),
                "discount": float(model.discount) if self.has_discount else None,
                "sense": model.sense,
                "choices": self.pairs,
                "transitions": self.transitions,
                "terminal": named(np.flatnonzero(model.choices.is_terminal)),
                "initial": named(model.starts),
                "labels": {name: named(at) for name, at in model.labels.positions.items()},
                "payoffs": model.payoffs.floats[model.choices.is_terminal],
                "reachable": self.reachable,
                "recurrent_classes": list(map(named, self.classes)),
                "notes": model.notes,
            }
        )

    def _facts(self) -> dict[str, str]:
        model, states, starts, classes = self.model, self.model.states, self.starts, self.classes

        def listed(positions: Array) -> str:
            return some(states, np.bincount(positions))

        kind = "names or ids (see --metric)"
        if states.coordinates is not None:
            kind = f"points in dimension {states.coordinates.shape[1]}"
        allowed = "in every state" if model.choices.is_full else "vary by state"
        noise = (
            {"Noise": f"{model.outcomes}: a ball acts on its law"} if model.listing.noise else {}
        )
        pairs, transitions = counted(self.pairs, "pair"), counted(self.transitions, "transition")
        reached = counted(self.reachable, "state")
        closed = " ".join(f"{{{listed(members)}}}" for members in classes[:4])
        closed += " ..." * (len(classes) > 4)
        return {
            "States": f"{states}: {kind}",
            "Actions": f"{model.actions}: {allowed}",
            **noise,
            "Size": f"{pairs} of state and action, {transitions}",
            "Rewards" if model.sense == "max" else "Costs": _rewards(model),
            "Terminal": _terminal(model),
            "Initial": listed(model.starts) or "not stated",
            **{
                f"Label {name}": listed(at) or "none" for name, at in model.labels.positions.items()
            },
            "Reachable": f"{reached}, from state{'s' * (len(starts) > 1)} {listed(starts)}",
            "Recurrent": f"{len(classes):,} closed under all actions: {closed}",
            "Own ball": "none" if model.ball is None else str(model.ball),
            "True kernel": _true_kernel(model),
        }


def _terminal(model: MDP) -> str:
    states, paid = model.states, model.payoffs.as_given.nonzero()[0]
    text = some(states, model.choices.is_terminal) or "none"
    if not len(paid):
        return text
    amounts = zip(paid[:8], model.payoffs[paid[:8]].exact, strict=True)
    listed = ", ".join(f"{format_exact(amount)} in {states.text(s)}" for s, amount in amounts)
    return f"{text}; with a final {model.reward_word} of {listed}{', ...' * (len(paid) > 8)}"


def _rewards(model: MDP) -> str:
    if not model.rewards.depends_on_next_state:
        return "depend on the state and action only"
    if model.listing.noise:
        return "depend on the outcome of the noise"
    if model.rewards.is_complete:
        return "depend on the next state, and are given for every destination"
    return "depend on the next state, and are given for listed transitions only (see --support)"


def _true_kernel(model: MDP) -> str:
    if not model.has_law:
        return "unknown: the model has only intervals"
    return "the centre" if model.true_kernel is None else "given apart from the centre"
