"""Reading a TOML or JSON model file: from its [[choices]] tables to a model."""

from pathlib import Path
from typing import Any

import numpy as np

from lpmdp import limits
from lpmdp.ambiguity.intervals import interval_model
from lpmdp.ambiguity.scenarios import Scenarios
from lpmdp.ambiguity.wasserstein import Wasserstein
from lpmdp.arithmetic.arrays import Numbers, first_true, frozen
from lpmdp.arithmetic.rationals import rational
from lpmdp.arithmetic.reading import AS_WRITTEN
from lpmdp.errors import InputError, located
from lpmdp.files import read_text
from lpmdp.formats.documents.schema import (
    NO_RADIUS,
    Heading,
    Names,
    parse_document,
    read_list,
    read_number,
    read_table,
)
from lpmdp.model import building
from lpmdp.model.building import Entries
from lpmdp.model.choices import Choices
from lpmdp.model.dynamics import from_outcomes
from lpmdp.model.kernel import Kernel, Noise
from lpmdp.model.labels import Label
from lpmdp.model.mdp import MDP
from lpmdp.model.metrics import ground_metric
from lpmdp.model.noise import merged
from lpmdp.model.rewards import Rewards, TableRewards

_REWARD_KEYS = ("reward", "cost", "reward_elsewhere", "cost_elsewhere")
_CHOICE_KEYS = ("state", "action", "noise", "next", "true_next", "radius", *_REWARD_KEYS)
_LAW_EXAMPLE = '[[0, "1/2"], [1, "1/2"]]'

#: The positions of a state and an action.
_Pair = tuple[int, int]
#: The position of each next state, with its probability or the two ends of its interval.
_Law = list[tuple[int, Any]]


def read_toml(path: Path, discount: Any = None) -> MDP:
    """The model in a TOML file."""
    return from_document(parse_document(read_text(path), "TOML"), path.stem, discount)


def from_document(document: Any, name: str = "", discount: Any = None) -> MDP:
    """The model that a parsed file describes. A `discount` replaces its own, if it has one."""
    if discount is not None:
        is_absent = isinstance(document, dict) and "discount" not in map(str.lower, document)
        whole = document | {"discount": 1} if is_absent else document
        return from_document(whole, name).replace(discount=discount)
    top = Heading(document, name)
    choices = _ChoiceTables(top)
    if choices.word == "cost" and top.sense == "max":
        raise InputError(
            'the choices give a `cost`, but `sense` is "max". To maximise, write `reward`.'
        )
    sense = top.sense or ("min" if choices.word == "cost" else "max")
    settings: dict[str, Any] = {"name": top.name, "sense": sense, **top.marks}
    labels, ball = (top.states.labels, top.actions.labels), top.ball(choices.radii)
    reward = _numbers(choices.rewards)

    if any(isinstance(p, tuple) for law in choices.laws.values() for _, p in law):
        if ball or choices.true_laws or choices.elsewhere or top.outcomes or top.scenarios:
            raise InputError(
                "a model with intervals has no [ball], `scenarios`, `outcomes`, `radius`, "
                f"`true_next` or `{choices.word}_elsewhere`. Remove them."
            )
        bounds = _entries(choices.laws, end=0), _entries(choices.laws, end=1).probability
        return interval_model(*labels, *bounds, reward, top.is_terminal, top.discount, **settings)

    def with_noise(entries: Entries) -> tuple[Kernel, Rewards]:
        assert top.outcomes
        noise = Noise(top.outcomes.labels, np.array(choices.outcome, np.int64))
        return from_outcomes(labels, entries, noise, reward, top.is_terminal)

    nominal = _entries(choices.laws)
    kernel, rewards = (
        with_noise(nominal)
        if top.outcomes
        else building.from_entries(*labels, nominal, reward, top.is_terminal)
    )
    if choices.elsewhere:
        rewards = choices.reward_table(kernel.choices, nominal)
    if not isinstance(getattr(ball, "metric", None), str | None):
        with located("[ball]"):
            ground_metric(ball.metric, merged(kernel) if ball.on == "state" else kernel)
    if ball is not None and ball.radius is None:
        settings["notes"] = [NO_RADIUS]
    if choices.true_laws:
        with located("true_next"):
            true = _entries(choices.laws | choices.true_laws)
            settings["true_kernel"] = (
                with_noise(true)[0]
                if top.outcomes
                else building.kernel_from_entries(kernel.choices, true)
            )
    return with_scenarios(MDP.from_parts(kernel, rewards, top.discount, ball=ball, **settings), top)


def with_scenarios(model: MDP, top: Heading) -> MDP:
    """`model`, with the file's [[scenarios]] for its ball if there are any."""
    if not top.scenarios:
        return model
    if model.ball is not None:
        raise InputError("it has both `scenarios` and a ball, or a `radius`. Keep one.")
    names, models = [], []
    for number, given in enumerate(top.scenarios, 1):
        with located(f"[[scenarios]] table {number}"):
            table = read_table(given, ("name", "outcomes", "choices"), ("name", "choices"))
            names.append(table.pop("name"))
            models.append(scenario := from_document(top.common | table))
            model.choices.require_same(scenario.choices)
            has_law_alone = scenario.ball is None and scenario.true_kernel is None
            if not has_law_alone or scenario.sense != model.sense:
                raise InputError(f"each choice needs one law and a `{model.reward_word}`, no more.")
    labels = Names(names, "scenario", False).labels
    return model.replace(ball=Scenarios(dict(zip(labels, models, strict=True))))


class _ChoiceTables:
    """What the [[choices]] tables say, in the order of the file."""

    def __init__(self, top: Heading) -> None:
        self._top = top
        self.laws: dict[_Pair, _Law] = {}
        #: Only those that differ from the centre.
        self.true_laws: dict[_Pair, _Law] = {}
        #: One for each next state of each law.
        self.rewards: list[Any] = []
        #: Likewise, the position of the outcome that leads there, if there is a noise.
        self.outcome: list[int] = []
        #: For a pair, the reward of all the states that its `next` leaves out, or one for each.
        self.elsewhere: dict[_Pair, Any] = {}
        #: Each pair's own radius, or None.
        self.radii: dict[tuple[Label, Label], Any] = {}
        #: `reward` or `cost`, as the first choice has it.
        self.word: str | None = None
        tables = read_list(top.choices, "`choices`", "[[choices]] tables")
        for number, table in enumerate(tables, 1):
            pair = None
            try:  # `located` would spell out the place of every choice, which takes long.
                choice = read_table(table, _CHOICE_KEYS, required=("state", "action", "next"))
                pair = top.states.index(choice["state"]), top.actions.index(choice["action"])
                self._add(pair, choice)
            except InputError as error:
                raise InputError(f"{self._place(number, pair)}: {error}") from None

    def _place(self, number: int, pair: _Pair | None) -> str:
        if pair is None:
            return f"choice {number}"
        states, actions = self._top.states.labels, self._top.actions.labels
        return f"choice {number} (state {states.text(pair[0])}, action {actions.text(pair[1])})"

    def _add(self, pair: _Pair, choice: dict[str, Any]) -> None:
        if pair in self.laws:
            earlier = list(self.laws).index(pair) + 1
            raise InputError(f"choice {earlier} has the same pair. Keep one of them.")
        top, (state, action) = self._top, pair
        self.laws[pair] = law = self._law(choice["next"], "next")
        rewards = self._rewards(choice, len(law))
        self.rewards += rewards
        if top.is_terminal[state] and (any(rewards) or any(p and y != state for y, p in law)):
            raise InputError(
                "the state is terminal, so it has no choices. Remove this one, and give what the "
                "state pays as `payoffs = [[state, payoff]]`; or remove the state from `terminal` "
                "and `payoffs`."
            )
        if "true_next" in choice:
            true_law = self._law(choice["true_next"], "true_next")
            if any(isinstance(p, tuple) for _, p in true_law):
                raise InputError("`true_next` is one law. Give probabilities, and no intervals.")
            if true_law != law:
                self.true_laws[pair] = true_law
        if (key := f"{self.word}_elsewhere") in choice:
            self.elsewhere[pair] = self._elsewhere(choice[key], key, law)
        if top.outcomes or "noise" in choice:
            self.outcome += self._outcomes(pair, choice)
        radius = choice.get("radius")
        if radius is not None:  # The ball checks its range.
            radius = Wasserstein(rational(radius, "the radius")).radius
        self.radii[top.states.labels[state], top.actions.labels[action]] = radius

    def _outcomes(self, pair: _Pair, choice: dict[str, Any]) -> list[int]:
        """The outcome of each entry of `next`: by default, all of them in their order."""
        outcomes, law = self._top.outcomes, self.laws[pair]
        if outcomes is None:
            raise InputError("`noise` needs a list of all `outcomes` at the top of the file.")
        positions = list(range(len(outcomes.labels)))
        if "noise" in choice:
            positions = list(map(outcomes.index, read_list(choice["noise"], "`noise`", "[0, 1]")))
        if len(positions) != len(law):
            raise InputError(
                f"`next` has {len(law)} entries for {len(positions)} outcomes. Give one for each, "
                "or list the outcomes of this choice as `noise`."
            )
        if [y for y, _ in self.true_laws.get(pair, law)] != [y for y, _ in law]:
            raise InputError("with a noise, `true_next` must list the same states as `next`.")
        if pair in self.elsewhere:
            raise InputError(f"with a noise, no `{self.word}_elsewhere` is used. Remove it.")
        return positions

    def _law(self, listed: Any, key: str) -> _Law:
        outcomes = read_list(listed, f"`{key}`", _LAW_EXAMPLE)
        if not outcomes or not all(map(_is_pair, outcomes)):
            raise InputError(
                f"`{key}` must list [next state, probability] pairs, as in {_LAW_EXAMPLE}."
            )
        return [(self._top.states.index(y), _probability(p)) for y, p in outcomes]

    def _rewards(self, choice: dict[str, Any], count: int) -> list[Any]:
        word, other = ("cost", "reward") if "cost" in choice else ("reward", "cost")
        if word not in choice or other in choice or f"{other}_elsewhere" in choice:
            raise InputError("give exactly one of `reward` and `cost`, even where it is 0.")
        self.word = self.word or word
        if word != self.word:
            raise InputError(
                f"it gives a `{word}`, but earlier choices give a `{self.word}`. Use one "
                "throughout."
            )
        given = choice[word]
        if not isinstance(given, list):
            return [read_number(given, f"the {word}")] * count
        if len(given) != count:
            raise InputError(
                f"there are {len(given)} {word}s for {count} next states. Give one number, "
                "or one for each."
            )
        return [read_number(entry, f"a {word}") for entry in given]

    def _elsewhere(self, given: Any, key: str, law: _Law) -> Any:
        if not isinstance(given, list):
            return read_number(given, f"`{key}`")
        rewards = {
            self._top.states.index(y): read_number(reward, f"a {self.word}")
            for y, reward in filter(_is_pair, given)
        }
        if len(rewards) < len(given) or any(y in rewards for y, _ in law):
            raise InputError(
                f"`{key}` must be one number, or list [state, {self.word}] once for each state "
                "that `next` leaves out."
            )
        return rewards

    def reward_table(self, choices: Choices, nominal: Entries) -> TableRewards:
        """The reward of every destination: from `next` where it is listed, and else elsewhere."""
        size = len(choices.states)
        remedy = "Give `unlisted_reward` under [ball] instead."
        limits.require(len(choices) * size, limits.DENSE_ENTRIES, f"{self.word}s", remedy)
        # `source` holds each transition's position in `values`, or -1.
        values, source = list(self.rewards), np.full((len(choices), size), -1)
        rows = choices.rows(*np.array(list(self.elsewhere)).T)
        for row, given in zip(rows, self.elsewhere.values(), strict=True):
            if isinstance(given, dict):
                source[row, list(given)] = len(values) + np.arange(len(given))
                values += given.values()
            else:
                source[row] = len(values)
                values.append(given)
        listed = choices.rows(nominal.state, nominal.action), nominal.successor
        source[listed] = np.arange(len(self.rewards))
        source[~choices.is_live] = -1
        if (missing := first_true((source < 0) & choices.is_live[:, None])) is not None:
            row, successor = divmod(missing, size)
            raise InputError(
                f"{choices.describe(row)}: next state {choices.states.text(successor)} has no "
                f"{self.word}. Once a choice has `{self.word}_elsewhere`, all need one for every "
                "state that their `next` leaves out."
            )
        return TableRewards(_numbers(values).gathered(frozen(source), 0))


def _is_pair(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 2


def _probability(value: Any) -> Any:
    """A number, or the two ends of an interval."""
    if _is_pair(value):
        return tuple(read_number(end, "a bound") for end in value)
    return read_number(value, "a probability")


def _entries(laws: dict[_Pair, _Law], end: int = 0) -> Entries:
    """Of an interval, this takes the lower end (0) or the upper one (1)."""
    pairs = np.array(list(laws), np.int64).reshape(-1, 2)
    state, action = np.repeat(pairs, np.fromiter(map(len, laws.values()), int), axis=0).T
    successor = np.array([y for law in laws.values() for y, _ in law], np.int64)
    masses = [p[end] if isinstance(p, tuple) else p for law in laws.values() for _, p in law]
    return Entries(state, action, successor, _numbers(masses))


def _numbers(values: list[Any]) -> Numbers:
    """From what `read_number` returned."""
    return Numbers.read(values, "the file", reading=AS_WRITTEN)
