"""PRISM's explicit files: transitions in .tra, and beside them .srew, .trew, .sta and .lab."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from lpmdp import limits
from lpmdp.arithmetic.arrays import Array, Numbers
from lpmdp.errors import InputError, located
from lpmdp.files import read_text, write_text
from lpmdp.formats.columns import Column
from lpmdp.formats.explicit import (
    POMDP_NOTE,
    Explicit,
    action_words,
    count_in,
    require_count,
    state_count,
    zero_rewards,
)
from lpmdp.formats.writing import Transitions, number_texts
from lpmdp.model.cells import point_in
from lpmdp.model.labels import Labels
from lpmdp.model.mdp import MDP

#: The endings of the files of state rewards and of transition rewards, in PRISM and in Storm.
_STATE_REWARDS, _TRANSITION_REWARDS = (".srew", ".state.rew"), (".trew", ".trans.rew")


def read_tra(path: Path, discount: Any, sense: str | None, *, rewards: Any = None) -> MDP:
    """The model in a .tra file and its companions.

    `rewards` is a reward structure's name, the number or base name of its files, or a label.
    """
    parsed = _Transitions(read_text(path))
    states = Labels.of(None, "state", parsed.size)
    if (file := path.with_suffix(".sta")).exists():
        with located(file.name):
            states = _read_states(file, parsed.size)
        parsed.notes.append(f"The states are the values of the variables in {file.name}.")
    if (file := path.with_suffix(".lab")).exists():
        with located(file.name):
            parsed.labels = _read_labels(file, parsed.size)

    bases = _reward_bases(path)
    if rewards is not None and str(rewards) not in bases:
        stem = re.sub(r"\.[st]rew$", "", str(rewards))
        for base in path.parent / stem, path.parent / f"{path.stem}{stem}":
            if _reward_files(base):
                bases[str(rewards)] = base
    chosen = parsed.chosen_rewards(
        {name: partial(parsed.read_rewards, base) for name, base in bases.items()}, rewards
    )
    if chosen is None:
        parsed.notes.append(
            f"All rewards are 0: found no {path.stem}.srew or {path.stem}.trew. Name other files "
            "by their base name, or a label, with --set rewards=NAME."
        )
    return parsed.model(states, chosen, discount, sense, path.stem)


def _lines(text: str) -> Iterator[tuple[int, list[str]]]:
    """The number and the words of each line that is neither blank nor a comment."""
    text = re.sub(r"\[[^][\n]*\]", lambda match: "".join(match[0].split()), text)
    for number, line in enumerate(text.split("\n"), 1):
        if (words := line.split()) and words[0][0] != "#":
            yield number, words


class _Transitions(Explicit):
    """A parsed .tra file."""

    def __init__(self, text: str) -> None:
        super().__init__()
        if re.search(r"^#.*\(CTMC\)|\A\s*(ctmc|ma)\b", text[:1000], re.MULTILINE | re.IGNORECASE):
            raise InputError("it holds rates, in continuous time. Export an MDP or a DTMC.")
        lines = _lines(text)
        number, header = next(lines, (1, []))
        #: Storm's dialect names the kind of model, and has no counts.
        self.is_storm = len(header) == 1 and header[0].lower() in ("mdp", "dtmc")
        self.is_chain = len(header) == 2 or (self.is_storm and header[0].lower() == "dtmc")
        self._is_pomdp = len(header) == 4
        #: The choice that each (state, number within the state) is.
        self._choices: dict[tuple[int, int], int] = {}
        self._row_counts: dict[int, int] = {}
        with located(f"line {number}"):
            if not self.is_storm and not 2 <= len(header) <= 4:
                raise InputError("expected the counts of states, choices and transitions.")
            self.size = limits.STATES if self.is_storm else state_count(header[0])
            counts = [count_in(word, "a count") for word in header[1:]]
        try:
            for number, words in lines:
                self._add(number, words)
        except InputError as error:
            raise InputError(f"line {number}: {error}") from None
        if self.is_storm:
            self.size = max(*self.owners, int(self.ends()[1].max()), 0) + 1 if self.owners else 1
        else:
            require_count(counts[0 if self.is_chain else 1], len(self.transitions), "transitions")
            require_count(None if self.is_chain else counts[0], len(self.owners), "choices")
        self.notes += [POMDP_NOTE] * self._is_pomdp

    def _add(self, number: int, words: list[str]) -> None:
        if self._is_pomdp and words[0] == "-":  # The observation of the initial state.
            return
        state = count_in(words[0], "the state")
        if state >= self.size:
            raise InputError(f"the state is {state}. States run from 0 to {self.size - 1}.")
        if len(words) > 1 and ":" in words[1]:
            outcomes = [word.rpartition(":")[::-2] for word in words[1:] if ":" in word]
            local = self._row_counts[state] = self._row_counts.get(state, -1) + 1
            rest = [word for word in words[1:] if ":" not in word]
        else:
            width = 3 if self.is_chain else 4
            if not 0 <= len(words) - width - self._is_pomdp <= 1:
                raise InputError(
                    f"expected `state {'' if self.is_chain else 'choice '}next-state probability`, "
                    "and then at most an action."
                )
            outcomes = [(words[width - 2], words[width - 1])]
            local = 0 if self.is_chain else count_in(words[1], "the choice")
            rest = words[width + self._is_pomdp :]
        choice = self._choices.setdefault((state, local), len(self.owners))
        name = "" if self.is_chain or not rest else rest[0]
        if choice == len(self.owners):
            self.owners.append(state)
            self.names.append(name)
        elif name != self.names[choice]:
            raise InputError(
                f"the action is {name!r}, but an earlier line calls this choice "
                f"{self.names[choice]!r}. Give each choice its own number."
            )
        self.transitions += [(choice, successor, p, number) for successor, p in outcomes]

    def read_rewards(self, base: Path) -> tuple[Numbers, Numbers]:
        """The rewards of the states and of the transitions, from the files named `base`."""
        of_state, of_transition = zero_rewards(self.size), zero_rewards(len(self.transitions))
        for file in _reward_files(base):
            with located(file.name):
                if file.name.endswith(_STATE_REWARDS):
                    (state,), rewards = self._reward_columns(file, ["state"])
                    of_state = _spread(rewards, state, np.arange(self.size), "state")
                else:
                    of_transition = self._transition_rewards(file)
        return of_state, of_transition

    def _transition_rewards(self, file: Path) -> Numbers:
        nouns = ["state", "next state"] if self.is_chain else ["state", "choice", "next state"]
        (state, *numbered, successor), rewards = self._reward_columns(file, nouns)
        local = numbered[0] if numbered else np.zeros_like(state)
        pairs = zip(state.tolist(), local.tolist(), strict=True)
        choice = np.array([self._choices.get(pair, -1) for pair in pairs], dtype=np.int64)
        own_choice, own_successor = self.ends()
        wanted = own_choice * self.size + own_successor
        return _spread(rewards, choice * self.size + successor, wanted, "transition")

    def _reward_columns(self, file: Path, nouns: list[str]) -> tuple[list[Array], Column]:
        """The indices that `nouns` name and the rewards, from lines that hold one of each."""
        lines, width = _lines(read_text(file)), len(nouns) + 1
        first, header = (0, []) if self.is_storm else next(lines, (0, []))
        numbers, cells = [], []
        for number, words in lines:
            if len(words) != width:
                raise InputError(f"line {number}: expected the {', '.join(nouns)} and reward.")
            numbers.append(number)
            cells += words
        if header:
            with located(f"line {first}"):
                require_count(count_in(header[0], "the number of states"), self.size, "states")
                require_count(count_in(header[-1], "the count"), len(numbers), "rewards")
        *indices, rewards = (
            Column.of(cells[index::width], noun, lambda row: f"line {numbers[row]}")
            for index, noun in enumerate([*nouns, "reward"])
        )
        ends = [2**53 if noun == "choice" else self.size for noun in nouns]
        remedy = "The model has no such one. Export all its files in one run."
        return [x.whole(end, remedy) for x, end in zip(indices, ends, strict=True)], rewards


def _spread(rewards: Column, keys: Array, wanted: Array, noun: str) -> Numbers:
    """The reward of each of the `wanted` keys, which is 0 unless it is among `keys`."""
    distinct, first = np.unique(keys, return_index=True)
    remedy = f"The model has no such {noun}. Export all its files in one run."
    rewards.refuse(~np.isin(keys, wanted), remedy)
    rewards.refuse(~np.isin(np.arange(len(keys)), first), f"This {noun} has one already. Keep one.")
    row = np.append(first, -1)[np.searchsorted(distinct, wanted)]
    return rewards.numbers().gathered(np.where(np.isin(wanted, distinct), row, -1), 0)


def _reward_files(base: Path) -> list[Path]:
    files = (Path(f"{base}{ending}") for ending in (*_STATE_REWARDS, *_TRANSITION_REWARDS))
    return [file for file in files if file.is_file()]


def _reward_bases(path: Path) -> dict[str, Path]:
    """The reward structures of robot.tra are robot, robot1, robot2, ..., or as their files say."""
    pattern = re.compile(rf"({re.escape(path.stem)}[0-9]*)\.([st]rew|state\.rew|trans\.rew)")
    stems = {match[1] for file in path.parent.iterdir() if (match := pattern.fullmatch(file.name))}
    bases: dict[str, Path] = {}
    for stem in sorted(stems):
        base = path.parent / stem
        if _reward_files(base) and (stem == path.stem or not Path(f"{base}.tra").exists()):
            with located(stem):
                named = re.match(r'# Reward structure:? "(.+)"', read_text(_reward_files(base)[0]))
            bases[named[1] if named and named[1] not in bases else stem] = base
    return bases


def _read_states(file: Path, size: int) -> Labels:
    points: dict[int, Any] = {}
    for number, words in _lines(read_text(file)):
        index, colon, values = "".join(words).partition(":")
        if colon:
            with located(f"line {number}"):
                point = point_in(values.replace("true", "1").replace("false", "0"))
                if not isinstance(point, tuple):
                    raise InputError("expected a state and its values, such as 3:(1,0).")
                points[count_in(index, "the state")] = point[0] if len(point) == 1 else point
    if len(points) != size or max(points, default=0) != size - 1:
        raise InputError(f"it must list the {size:,} states of the model. Export it again.")
    return Labels([points[state] for state in range(size)], "state")


def _read_labels(file: Path, size: int) -> dict[str, list[int]]:
    text = read_text(file)
    names = dict(re.findall(r'\b([0-9]+)="([^"\n]*)"', text))
    labels: dict[str, list[int]] = {}
    for number, words in _lines(text):
        if re.fullmatch(r"[0-9]{1,20}:?", words[0]):
            if (state := int(words[0].rstrip(":"))) >= size:
                raise InputError(f"line {number}: the model has no state {state}. Export it again.")
            for word in words[1:]:
                labels.setdefault(names.get(word, word), []).append(state)
    return labels


def write_tra(model: MDP, path: Path) -> list[str]:
    """Write the .tra, .trew and .lab files, and .sta if the states have whole coordinates."""
    listed, choices, size = Transitions.of(model), model.choices, len(model.states)
    points = model.states.coordinates
    has_variables = points is not None and (points.exact % 1 == 0).all()
    _require_room(path, (".trew", ".lab", ".sta") if has_variables else (".trew", ".lab"))

    state = choices.state[listed.row]
    keys = _joined(state, listed.row - choices.start[state], listed.successor)
    actions = np.array(action_words(model.actions), dtype=object)[choices.action[listed.row]]
    counts = f"{size} {choices.is_live.sum()}"
    paying = listed.reward.defining != 0
    marks = {int(s): "1" for s in np.flatnonzero(choices.is_terminal)}
    marks[0] = "0 1" if 0 in marks else "0"
    texts = {
        ".trew": [f"{counts} {paying.sum()}", *_joined(keys, number_texts(listed.reward))[paying]],
        ".lab": ['0="init" 1="deadlock"', *(f"{s}: {marks[s]}" for s in sorted(marks))],
    }
    if points is not None and has_variables:
        texts[".sta"] = [
            f"({','.join(f'x{axis}' for axis in range(points.shape[1]))})",
            *(f"{s}:({','.join(map(str, point))})" for s, point in enumerate(points.exact)),
        ]
    texts[path.suffix] = [
        f"{counts} {len(keys)}",
        *_joined(keys, listed.probability_texts(), actions),
    ]
    for suffix, lines in texts.items():
        write_text(path.with_suffix(suffix), "\n".join(lines) + "\n")
    return listed.losses


def _require_room(path: Path, suffixes: tuple[str, ...]) -> None:
    """Replace only the companions of an earlier `path`, and leave none to be read by mistake."""
    replaced = [path.with_suffix(suffix) for suffix in suffixes] if path.exists() else []
    bases = _reward_bases(path).values() if path.parent.is_dir() else ()
    rewards = [file for base in bases for file in _reward_files(base)]
    for file in *rewards, path.with_suffix(".sta"), path.with_suffix(".lab"):
        if file.exists() and file not in replaced:
            raise InputError(
                f"{file} exists, and would become a part of {path}. Remove it, or choose another "
                "name."
            )


def _joined(*columns: Array) -> Array:
    rows = zip(*(map(str, column.tolist()) for column in columns), strict=True)
    return np.array(list(map(" ".join, rows)), dtype=object)
