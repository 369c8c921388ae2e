"""PRISM's explicit files: transitions in .tra, and beside them .srew, .trew, .sta and .lab."""

import re
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from lpmdp import limits
from lpmdp.arithmetic.arrays import Array, Numbers, first_true
from lpmdp.errors import InputError, located
from lpmdp.files import read_text, writing_together
from lpmdp.formats.columns import Column
from lpmdp.formats.explicit.lines import Lines, indices
from lpmdp.formats.explicit.shared import (
    POMDP_NOTE,
    Explicit,
    action_words,
    count_in,
    require_count,
    state_count,
    zero_rewards,
)
from lpmdp.formats.writing import Transitions, number_texts, write_lines
from lpmdp.model.cells import point_in
from lpmdp.model.labels import Labels
from lpmdp.model.mdp import MDP

#: The endings of the files of state rewards and of transition rewards, in PRISM and in Storm.
_STATE_REWARDS, _TRANSITION_REWARDS = (".srew", ".state.rew"), (".trew", ".trans.rew")
#: Above the number of any choice within its state.
_CHOICES = 2**31
_ONE_RUN = "Export all its files in one run."
_WHOLE = re.compile(r"\((-?[0-9]{1,18},)*-?[0-9]{1,18}\)")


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

    if parsed.is_storm:
        parsed.require_every_state()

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


class _Transitions(Explicit):
    """A parsed .tra file."""

    def __init__(self, text: str) -> None:
        super().__init__()
        if re.search(r"^#.*\(CTMC\)|\A\s*(ctmc|ma)\b", text[:1000], re.MULTILINE | re.IGNORECASE):
            raise InputError("it holds rates, in continuous time. Export an MDP or a DTMC.")
        lines = Lines.of(text)
        number, header = next(iter(lines[:1]), (1, []))
        #: Storm's dialect names the kind of model, and has no counts.
        self.is_storm = len(header) == 1 and header[0].lower() in ("mdp", "dtmc")
        self.is_chain = len(header) == 2 or (self.is_storm and header[0].lower() == "dtmc")
        is_pomdp = len(header) == 4
        with located(f"line {number}"):
            if not self.is_storm and not 2 <= len(header) <= 4:
                raise InputError("expected the counts of states, choices and transitions.")
            self.size = limits.STATES if self.is_storm else state_count(header[0])
            counts = [count_in(word, "a count") for word in header[1:]]
        lines = lines[1:]
        if is_pomdp:  # A line that starts with a dash has the observation of the initial state.
            lines = lines[lines.column(0, "state").cells != "-"]
            self.notes.append(POMDP_NOTE)
        if any(":" in "".join(words[1:2]) for _, words in lines[:1]):
            self._read(_one_transition_a_line(lines), is_chain=False, is_pomdp=False)
        else:
            self._read(lines, self.is_chain, is_pomdp)
        if self.is_storm:
            self.size = int(max(self.owners.max(initial=0), self.successor.max(initial=0))) + 1
        else:
            require_count(counts[0 if self.is_chain else 1], len(self.choice), "transitions")
            require_count(None if self.is_chain else counts[0], len(self.owners), "choices")
        self.note_rounding(text)

    def _read(self, lines: Lines, is_chain: bool, is_pomdp: bool) -> None:
        width = 3 if is_chain else 4
        lines.refuse(
            ~np.isin(lines.count - width - is_pomdp, (0, 1)),
            f"expected `state {'' if is_chain else 'choice '}next-state probability`, and then at "
            "most an action.",
        )
        keys = self.states_in(lines.column(0, "state")) * _CHOICES
        if not is_chain:
            keys += indices(lines.column(1, "choice"), _CHOICES, "Write a whole number, from 0.")
        self._keys, first, self.choice = np.unique(keys, return_index=True, return_inverse=True)
        self.successor = self.states_in(lines.column(width - 2, "next state"))
        self.probability, self.line = lines.column(width - 1, "probability").cells, lines.number
        self.owners, self.names = self._keys // _CHOICES, np.full(len(first), "", object)
        if not self.is_chain:
            actions = lines.column(width + is_pomdp, "action")
            self.names = actions.cells[first]
            actions.refuse(
                actions.cells != self.names[self.choice],
                "An earlier line gives this choice another one. Give each choice its own number.",
            )

    def require_every_state(self) -> None:
        """Without counts, a deadlock that has no label looks just like a file cut short."""
        is_listed = np.bincount(self.owners, minlength=self.size) > 0
        is_listed[self.labels.get("deadlock", [])] = True
        if (state := first_true(~is_listed)) is not None:
            raise InputError(
                f"no line starts from state {state}. Check that the file is complete. If that is "
                "a deadlock, label it `deadlock` in the .lab file."
            )

    def read_rewards(self, base: Path) -> tuple[Numbers, Numbers]:
        """The rewards of the states and of the transitions, from the files named `base`."""
        of_state, of_transition = zero_rewards(self.size), zero_rewards(len(self.choice))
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
        choice = _positions(state * _CHOICES + (numbered[0] if numbered else 0), self._keys)
        wanted = self.choice * self.size + self.successor
        return _spread(rewards, choice * self.size + successor, wanted, "transition")

    def _reward_columns(self, file: Path, nouns: list[str]) -> tuple[list[Array], Column]:
        """The indices that `nouns` name and the rewards, from lines that hold one of each."""
        text = read_text(file)
        self.note_rounding(text)
        lines = Lines.of(text)
        if not (len(lines) or self.is_storm):
            raise InputError("it is empty, without even the line of counts. Export it again.")
        header, lines = (lines[:0], lines) if self.is_storm else (lines[:1], lines[1:])
        lines.refuse(lines.count != len(nouns) + 1, f"expected the {', '.join(nouns)} and reward.")
        for number, words in header:
            with located(f"line {number}"):
                require_count(count_in(words[0], "the number of states"), self.size, "states")
                require_count(count_in(words[-1], "the count"), len(lines), "rewards")
        remedy = f"The model has no such one. {_ONE_RUN}"
        return [
            indices(lines.column(index, noun), _CHOICES if noun == "choice" else self.size, remedy)
            for index, noun in enumerate(nouns)
        ], lines.column(len(nouns), "reward")


def _one_transition_a_line(rows: Lines) -> Lines:
    """From the row form, which has a line `state p:y p:y ... action` for each choice."""
    words: list[str] = []
    numbers: list[int] = []
    seen: Counter[str] = Counter()
    for number, (state, *rest) in rows:
        name = "" if not rest or ":" in rest[-1] else rest.pop()
        if not rest or not all(":" in word for word in rest):
            raise InputError(
                f"line {number}: expected `state probability:next-state ...`, as in the first "
                "row, and then at most an action."
            )
        for probability, _, successor in (word.rpartition(":") for word in rest):
            words += state, str(seen[state]), successor, probability, name
            numbers.append(number)
        seen[state] += 1
    count = np.full(len(numbers), 5)
    return Lines(np.array(words, object), np.arange(0, len(words), 5), count, np.array(numbers))


def _spread(rewards: Column, keys: Array, wanted: Array, noun: str) -> Numbers:
    """The reward of each of the `wanted` keys, which is 0 unless it is among `keys`."""
    if np.array_equal(keys, wanted) and (keys[1:] > keys[:-1]).all():
        return rewards.numbers()
    distinct, first, code = np.unique(keys, return_index=True, return_inverse=True)
    slot = _positions(wanted, distinct)
    is_wanted = np.bincount(slot[slot >= 0], minlength=len(distinct)) > 0
    rewards.refuse(~is_wanted[code], f"The model has no such {noun}. {_ONE_RUN}")
    rewards.refuse(first[code] != np.arange(len(keys)), f"This {noun} has one already. Keep one.")
    return rewards.numbers()[first].gathered(slot, 0)


def _positions(keys: Array, ascending: Array) -> Array:
    """The position of each key in `ascending`, or -1 if it is not there."""
    position = np.searchsorted(ascending, keys)
    return np.where(np.append(ascending, -1)[position] == keys, position, -1)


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
    text = read_text(file).replace("true", "1").replace("false", "0")
    for number, line in enumerate(text.split("\n"), 1):
        index, colon, values = "".join(line.split()).partition(":")
        if colon and not index.startswith("#"):
            try:
                points[count_in(index, "the state")] = _variables(values)
            except InputError as error:
                raise InputError(f"line {number}: {error}") from None
    if len(points) != size or max(points, default=0) != size - 1:
        raise InputError(f"it must list the {size:,} states of the model. Export it again.")
    return Labels([points[state] for state in range(size)], "state")


def _variables(text: str) -> Any:
    """`(1,0)` as a vector and `(1)` as a number. Whole numbers, the usual kind, are read faster."""
    point = tuple(map(int, text[1:-1].split(","))) if _WHOLE.fullmatch(text) else point_in(text)
    if not isinstance(point, tuple):
        raise InputError("expected a state and its values, such as 3:(1,0).")
    return point[0] if len(point) == 1 else point


def _read_labels(file: Path, size: int) -> dict[str, list[int]]:
    text = read_text(file)
    names = dict(re.findall(r'\b([0-9]+)="([^"\n]*)"', text))
    labels: dict[str, list[int]] = {}
    for number, words in Lines.of(text):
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
    with writing_together():
        for suffix, lines in texts.items():
            write_lines(path.with_suffix(suffix), lines)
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
