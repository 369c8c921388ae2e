"""What the explicit formats of the model checkers PRISM and Storm have in common."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lpmdp import limits
from lpmdp.arithmetic.arrays import Array, Numbers
from lpmdp.errors import InputError, suggestion
from lpmdp.formats.assembling import Listing, added
from lpmdp.formats.columns import Column
from lpmdp.model.building import Entries
from lpmdp.model.labels import Labels
from lpmdp.model.mdp import MDP

POMDP_NOTE = (
    "The file holds a POMDP. This is its underlying MDP, whose agent sees the state: the "
    "observations are ignored."
)
_INTERVAL = re.compile(r"\[([^,]*),([^,]*)\]")


def count_in(text: str, what: str) -> int:
    """A whole number of a file."""
    if not (text.isascii() and text.isdigit() and len(text) < 30):
        raise InputError(f"{what} is {text[:40]!r}. Write a whole number, from 0.")
    return int(text)


def state_count(text: str) -> int:
    """The number of states that a header claims, refused at once if it is out of reach."""
    count = count_in(text, "the number of states")
    limits.require(count, limits.STATES, "states", "Check the header, or use a smaller model.")
    return count


def zero_rewards(count: int) -> Numbers:
    """That many zeros."""
    return Numbers(np.zeros(count))


@dataclass(eq=False)
class Explicit:
    """A model as it is parsed: choices that belong to states, and transitions to choices."""

    size: int = 0
    #: For each choice, its state and its action's name, which may be empty.
    owners: list[int] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    #: For each transition: (choice, next state, probability, line), the middle two as text.
    transitions: list[tuple[int, str, str, int]] = field(default_factory=list)
    #: The states that carry each label.
    labels: dict[str, list[int]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def place(self, entry: int) -> str:
        """The line of a transition."""
        return f"line {self.transitions[entry][3]}"

    def ends(self) -> tuple[Array, Array]:
        """The choice and the next state of each transition."""
        choice = np.array([entry[0] for entry in self.transitions], dtype=np.int64)
        successors = Column.of([entry[1] for entry in self.transitions], "next state", self.place)
        return choice, successors.whole(self.size, f"States run from 0 to {self.size - 1}.")

    def chosen_rewards(
        self, structures: Mapping[str, Callable[[], tuple[Numbers, Numbers]]], wanted: Any
    ) -> tuple[Numbers, Numbers] | None:
        """The rewards of the states and of the transitions, from a structure or a label."""
        labels = [label for label, states in self.labels.items() if states]
        if wanted is None and len(structures) > 1:
            raise InputError(
                f"it has {len(structures)} reward structures: {', '.join(structures)}. Pick one "
                f"with --set rewards={next(iter(structures))} (in Python, rewards=)."
            )
        name = next(iter(structures), None) if wanted is None else str(wanted)
        if name is None:
            return None
        if name in structures:
            self.notes.append(f"Read the reward structure {name!r}.")
            return structures[name]()
        if name not in labels:
            known = [*structures, *labels]
            raise InputError(
                f"it has no reward structure or label {name!r}. "
                + (suggestion(name, known) if known else "It has none at all.")
            )
        self.notes.append(f"Each step in a state labelled {name!r} counts 1, and the others 0.")
        marked = np.zeros(self.size)
        marked[self.labels[name]] = 1
        return Numbers(marked), zero_rewards(len(self.transitions))

    def model(
        self,
        states: Labels,
        rewards: tuple[Numbers, Numbers] | None,
        discount: Any,
        sense: str | None,
        name: str,
    ) -> MDP:
        """Each step earns its state's reward plus its transition's."""
        of_state, of_transition = rewards or (
            zero_rewards(self.size),
            zero_rewards(len(self.transitions)),
        )
        if rewards is not None and sense is None:
            self.notes.append("Took the numbers as rewards. For costs, add --sense min.")
        loops = self._loop_paying_deadlocks(of_state)
        entry = np.arange(len(self.transitions))
        of_transition = of_transition.gathered(np.where(entry < len(entry) - loops, entry, -1), 0)

        choice, successor = self.ends()
        state = np.array(self.owners, dtype=np.int64)[choice]
        reward = added(of_state[state], of_transition)
        # Both tools give a deadlock a free self-loop and a label. That is a terminal state.
        is_stuck = np.zeros(self.size, dtype=bool)
        is_stuck[self.labels.get("deadlock", [])] = True
        is_stuck[state[(successor != state) | (reward.defining != 0)]] = False
        kept = np.flatnonzero(~is_stuck[state])
        if not len(kept):
            raise InputError("it has no transitions. Check that the file is complete.")
        actions, action = self._actions(is_stuck)
        lower, upper = self._probabilities()
        listing = Listing(
            states,
            actions,
            Entries(state[kept], action[choice[kept]], successor[kept], lower[kept]),
            reward[kept],
            lambda position: self.place(int(kept[position])),
            upper and upper[kept],
            self.notes,
        )
        listing.note_terminal()
        return listing.model(discount, sense=sense or "max", name=name)

    def _loop_paying_deadlocks(self, of_state: Numbers) -> int:
        """A state without choices stays where it is. If that pays, it cannot be terminal."""
        is_idle = np.bincount(np.array(self.owners, dtype=np.int64), minlength=self.size) == 0
        paying = np.flatnonzero(is_idle & (of_state.defining != 0)).tolist()
        for state in paying:
            self.transitions.append((len(self.owners), str(state), "1", 0))
            self.owners.append(state)
            self.names.append("")
        if paying:
            self.notes.append(f"Gave a self-loop to {len(paying):,} deadlock(s) with a reward.")
        return len(paying)

    def _probabilities(self) -> tuple[Numbers, Numbers | None]:
        cells = [entry[2] for entry in self.transitions]
        intervals = {cell: _INTERVAL.fullmatch(cell) for cell in set(cells) if cell[:1] == "["}
        if not any(intervals.values()):
            return Column.of(cells, "probability", self.place).probabilities(), None
        lower, upper = (
            Column.of(
                [match[end] if (match := intervals.get(cell)) else cell for cell in cells],
                noun,
                self.place,
            )
            for end, noun in ((1, "lower bound"), (2, "upper bound"))
        )
        low, high = lower.probabilities(), upper.probabilities()
        upper.refuse(high.floats < low.floats, "It must be at least the lower bound.")
        return low, high

    def _actions(self, is_stuck: Array) -> tuple[Labels, Array]:
        """A choice is known by its action's name, and else by its number within its state."""
        seen: Counter[Any] = Counter()
        names: list[Any] = []
        for state, name in zip(self.owners, self.names, strict=True):
            text = name or str(seen[state])
            seen[state] += 1
            seen[state, text] += 1
            repeat = seen[state, text]
            names.append(None if is_stuck[state] else text if repeat == 1 else f"{text}#{repeat}")
        distinct = [name for name in dict.fromkeys(names) if name is not None]
        if any("#" in name for name in distinct):
            self.notes.append(
                "Told apart the choices of one state that share a name by #2, #3, ..."
            )
        ids = all(re.fullmatch("0|[1-9][0-9]{0,17}", name) for name in distinct)
        distinct = sorted(distinct, key=int) if ids else distinct
        position = {name: index for index, name in enumerate(distinct)}
        actions = Labels([int(name) for name in distinct] if ids else distinct, "action", ids=ids)
        return actions, np.array([position.get(name, -1) for name in names])


def require_count(claimed: int | None, found: int, what: str) -> None:
    """A count that differs from the header's is the mark of a file cut short."""
    if claimed is not None and claimed != found:
        raise InputError(
            f"the header promises {claimed:,} {what}, but there are {found:,}. Check that the "
            "file is complete, or correct the header."
        )


def action_words(actions: Labels) -> list[str]:
    """Each action as one word, as both formats need."""
    return [re.sub(r"[^\w.+/-]", "_", actions.text(index)) or "_" for index in range(len(actions))]
