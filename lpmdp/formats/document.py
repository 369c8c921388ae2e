"""The schema that TOML and JSON model files share. docs/model-files.md describes it."""

import json
import re
import reprlib
import tomllib
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np

from lpmdp import limits
from lpmdp.ambiguity.divergence import KullbackLeibler
from lpmdp.ambiguity.intervals import interval_model
from lpmdp.ambiguity.variation import TotalVariation
from lpmdp.ambiguity.wasserstein import Wasserstein
from lpmdp.arithmetic.arrays import Numbers, frozen
from lpmdp.arithmetic.rationals import parse, rational
from lpmdp.errors import InputError, located, one_of, suggestion
from lpmdp.files import read_text
from lpmdp.model import building
from lpmdp.model.building import Entries
from lpmdp.model.cells import plain_number
from lpmdp.model.choices import Choices
from lpmdp.model.labels import Label, Labels, label_text
from lpmdp.model.mdp import MDP
from lpmdp.model.metrics import ground_metric
from lpmdp.model.rewards import TableRewards

FORMAT = 1
#: tomllib needs memory in proportion to the square of the number of a key's parts.
_DEEP_KEY = re.compile(r"""\.(?:[ \t]*+(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+\.){100}""")
_MODEL_KEYS = (
    "format",
    "name",
    "discount",
    "sense",
    "states",
    "actions",
    "ids",
    "terminal",
    "ball",
    "choices",
)
BALLS: dict[str, Any] = {"wasserstein": Wasserstein, "tv": TotalVariation, "kl": KullbackLeibler}
_BALL_KEYS = ("kind", "radius", "order", "metric", "support", "unlisted_reward")
_REWARD_KEYS = ("reward", "cost", "reward_elsewhere", "cost_elsewhere")
_CHOICE_KEYS = ("state", "action", "next", "true_next", "radius", *_REWARD_KEYS)
NO_RADIUS = "The file's [ball] has no radius of its own, and leaves that to --radius."


def read_toml(path: Path) -> MDP:
    """The model in a TOML file."""
    return from_document(parse_document(read_text(path), "TOML"), path.stem)


def read_json(path: Path) -> MDP:
    """The model in a JSON file."""
    return from_document(parse_document(read_text(path), "JSON"), path.stem)


def parse_document(text: str, language: str) -> Any:
    """Tables and lists from `TOML` or `JSON` text, with every decimal kept exact."""
    try:
        if language == "TOML":
            if _DEEP_KEY.search(text):
                raise InputError("a key has over 100 dotted parts. Use the keys of a model file.")
            return tomllib.loads(text, parse_float=Decimal)
        return json.loads(text, parse_float=Decimal, object_pairs_hook=_without_repeats)
    except InputError:
        raise
    except (ValueError, ArithmeticError) as error:
        raise InputError(
            f'not valid {language}: {error}. Names and fractions need quotes ("keep", "1/3"), and '
            "decimals a point with a digit on each side (0.5)."
        ) from None
    except RecursionError:
        raise InputError("the brackets are nested too deeply for a model file.") from None


class Heading:
    """All of a parsed file but its choices."""

    def __init__(self, document: Any, name: str, required: Iterable[str] = ("choices",)) -> None:
        top = read_table(document, _MODEL_KEYS, ("discount", "states", "actions", *required))
        version = top.get("format", FORMAT)
        if not isinstance(version, int | Decimal):
            raise InputError(f"`format` is {_brief(version)}. Write {FORMAT}, without quotes.")
        if version != FORMAT:
            raise InputError(
                f"its format is {version}, and this lpmdp reads format {FORMAT}. Upgrade lpmdp."
            )
        ids = _list(top.get("ids", []), "`ids`", '["states"]')
        if not all(entry in ("states", "actions") for entry in ids):
            raise InputError('`ids` may list only "states" and "actions".')
        self.states, self.actions = (
            Names(top[f"{noun}s"], noun, f"{noun}s" in ids) for noun in ("state", "action")
        )
        self.is_terminal = np.zeros(len(self.states.labels), dtype=bool)
        with located("terminal"):
            for state in _list(top.get("terminal", []), "it", "[3]"):
                self.is_terminal[self.states.index(state)] = True
        self.name, self.discount = str(top.get("name", name)), top["discount"]
        self.sense = one_of(top["sense"], ("max", "min"), "sense") if "sense" in top else None
        self.choices, self._ball = top.get("choices"), top.get("ball")

    def ball(self, radii: dict[tuple[Label, Label], Any] | None = None) -> Any:
        """The ball, if there is one. `radii` has what each choice says, or None."""
        with located("[ball]"):
            return _read_ball(self._ball, self.states, radii or {})


def from_document(document: Any, name: str = "") -> MDP:
    """The model that a parsed file describes."""
    top = Heading(document, name)
    choices = _Choices(top.states, top.actions, top.is_terminal)
    for number, choice in enumerate(_list(top.choices, "`choices`", "[[choices]] tables"), 1):
        choices.add(number, choice)
    if choices.word == "cost" and top.sense == "max":
        raise InputError(
            'the choices give a `cost`, but `sense` is "max". To maximise, write `reward`.'
        )
    sense = top.sense or ("min" if choices.word == "cost" else "max")
    settings: dict[str, Any] = {"name": top.name, "sense": sense}
    labels, ball = (top.states.labels, top.actions.labels), top.ball(choices.radii)
    reward = Numbers.read(choices.rewards, "the rewards")

    if any(isinstance(entry[3], tuple) for entry in choices.nominal):
        if ball is not None or choices.true != choices.nominal or choices.elsewhere:
            raise InputError(
                "a model with intervals has no [ball], `radius`, `true_next` or "
                f"`{choices.word}_elsewhere`. Remove them."
            )
        lower, upper = (
            _entries([(s, a, y, _ends(p)[end]) for s, a, y, p in choices.nominal]) for end in (0, 1)
        )
        bounds = lower, upper.probability
        return interval_model(*labels, *bounds, reward, top.is_terminal, top.discount, **settings)

    nominal = _entries(choices.nominal)
    kernel, rewards = building.from_entries(*labels, nominal, reward, top.is_terminal)
    if choices.elsewhere:
        rewards = choices.reward_table(kernel.choices, nominal)
    if not isinstance(getattr(ball, "metric", None), str | None):
        with located("[ball]"):
            ground_metric(ball.metric, kernel)
    if ball is not None and ball.radius is None:
        settings["notes"] = [NO_RADIUS]
    if choices.true != choices.nominal:
        with located("true_next"):
            true = _entries(choices.true)
            settings["true_kernel"] = building.kernel_from_entries(kernel.choices, true)
    return MDP.from_parts(kernel, rewards, top.discount, ball=ball, **settings)


def read_table(value: Any, keys: Iterable[str], required: Iterable[str] = ()) -> dict[str, Any]:
    """A table with known keys. Their letter case does not matter, and null means left out."""
    if not isinstance(value, dict):
        raise InputError(f"expected a table of keys and values, but found {_brief(value)}.")
    table = _without_repeats(
        [(key.strip().lower().replace("-", "_"), entry) for key, entry in value.items()]
    )
    strays = [key for key in table if key in _MODEL_KEYS and key not in keys and key != "actions"]
    missing = [key for key in required if table.get(key) is None]
    for key in strays or [key for key in missing if _is_in_inner_table(key, table)]:
        raise InputError(f"the key '{key}' is misplaced. Move it above the first [table] line.")
    for key in table:
        if key not in keys:
            raise InputError(f"unknown key {key!r}. {suggestion(key, keys)}")
    for key in missing:
        raise InputError(f"the key '{key}' is missing. Add it.")
    return {key: entry for key, entry in table.items() if entry is not None}


def _is_in_inner_table(key: str, table: dict[str, Any]) -> bool:
    """In TOML, a key typed below a [table] line belongs to that table."""
    choices = table.get("choices")
    inner = [table.get("ball"), *(choices if isinstance(choices, list) else ())]
    return any(isinstance(part, dict) and key in part for part in inner)


class Names:
    """The states or actions of a file, where a number may be typed as `0.5` or as `"1/2"`."""

    def __init__(self, listed: Any, noun: str, ids: bool) -> None:
        labels = _list(listed, f"`{noun}s`", '[0, 1, 2] or ["low", "high"]')
        self._noun, self._numeric = noun, True
        if set(map(type, labels)) == {int} and (array := np.array(labels)).dtype.kind == "i":
            self.labels = Labels(array, noun, ids=ids)  # A million states need no closer look.
            return
        # Quoted whole numbers alone are names. With a fraction or a bare number they are numbers.
        parts = [
            part for label in labels for part in (label if isinstance(label, list) else [label])
        ]
        quoted = [part for part in parts if isinstance(part, str)]
        self._numeric = all(parse(part) is not None for part in quoted) and (
            len(quoted) < len(parts) or any("/" in part for part in quoted)
        )
        self.labels = Labels([self._label(label) for label in labels], noun, ids=ids)

    def index(self, label: Any) -> int:
        """The position of a label, as the file spells it."""
        try:
            return self.labels.index(self._label(label))
        except InputError:
            if isinstance(label, int | Decimal) and str(label) in self.labels:
                raise InputError(
                    f"the {self._noun} {label} is a number, but `{self._noun}s` has the name "
                    f'"{label}": quotes make names. Use them in both places, or in neither.'
                ) from None
            raise

    def _label(self, label: Any, depth: int = 0) -> Label:
        if isinstance(label, list) and depth == 0:
            return tuple(self._label(part, 1) for part in label)
        if isinstance(label, bool) or not isinstance(label, int | Decimal | str):
            raise InputError(
                f"{_brief(label)} is no {self._noun}. Use a number, a list of numbers or a name."
            )
        if isinstance(label, int) or (
            isinstance(label, str) and not (self._numeric and parse(label) is not None)
        ):
            return label
        return plain_number(_number(label, f"a {self._noun}"))


class _Choices:
    """Collects the [[choices]] tables as (state, action, next state, probability) entries."""

    def __init__(self, states: Names, actions: Names, is_terminal: Any) -> None:
        self.states, self.actions, self.is_terminal = states, actions, is_terminal
        self.nominal: list[tuple[int, int, int, Any]] = []
        self.true: list[tuple[int, int, int, Any]] = []
        self.rewards: list[Any] = []
        #: For a pair, the reward of all the states that its `next` leaves out, or one for each.
        self.elsewhere: dict[tuple[int, int], Any] = {}
        self.radii: dict[tuple[Label, Label], Any] = {}
        self.word: str | None = None
        self._numbers: dict[tuple[int, int], int] = {}

    def add(self, number: int, table: Any) -> None:
        with located(f"choice {number}"):
            choice = read_table(table, _CHOICE_KEYS, required=("state", "action", "next"))
            pair = self.states.index(choice["state"]), self.actions.index(choice["action"])
        state, action = self.states.labels[pair[0]], self.actions.labels[pair[1]]
        with located(f"choice {number} (state {label_text(state)}, action {label_text(action)})"):
            if self._numbers.setdefault(pair, number) != number:
                raise InputError(
                    f"choice {self._numbers[pair]} has the same pair. Keep one of them."
                )
            law = self._law(choice["next"], "next")
            rewards = self._rewards(choice, len(law))
            if self.is_terminal[pair[0]] and (
                any(rewards) or any(p and y != pair[0] for y, p in law)
            ):
                raise InputError(
                    "the state is terminal, so it earns nothing and is never left. Remove this "
                    "choice, or the state from `terminal`."
                )
            true_law = self._law(choice["true_next"], "true_next") if "true_next" in choice else law
            if (key := f"{self.word}_elsewhere") in choice:
                self.elsewhere[pair] = self._elsewhere(choice[key], key, law)
            self.nominal += [(*pair, *outcome) for outcome in law]
            self.true += [(*pair, *outcome) for outcome in true_law]
            self.rewards += rewards
            self.radii[state, action] = (
                Wasserstein(rational(choice["radius"], "the radius")).radius
                if "radius" in choice
                else None
            )

    def _law(self, listed: Any, key: str) -> list[tuple[int, Any]]:
        example = '[[0, "1/2"], [1, "1/2"]]'
        outcomes = _list(listed, f"`{key}`", example)
        if not outcomes or not all(isinstance(pair, list) and len(pair) == 2 for pair in outcomes):
            raise InputError(f"`{key}` must list [next state, probability] pairs, as in {example}.")
        return [(self.states.index(y), _probability(p)) for y, p in outcomes]

    def _elsewhere(self, given: Any, key: str, law: list[tuple[int, Any]]) -> Any:
        if not isinstance(given, list):
            return _number(given, f"`{key}`")
        pairs = [pair for pair in given if isinstance(pair, list) and len(pair) == 2]
        rewards = {self.states.index(y): _number(r, f"a {self.word}") for y, r in pairs}
        if len(rewards) < len(given) or any(y in rewards for y, _ in law):
            raise InputError(
                f"`{key}` must be one number, or list [state, {self.word}] once for each state "
                "that `next` leaves out."
            )
        return rewards

    def reward_table(self, choices: Choices, nominal: Entries) -> TableRewards:
        """The reward of every destination: from `next` where it is listed, and else elsewhere."""
        shape = len(choices), len(choices.states)
        remedy = "Give `unlisted_reward` under [ball] instead."
        limits.require(shape[0] * shape[1], limits.DENSE_ENTRIES, f"{self.word}s", remedy)
        values, source = list(self.rewards), np.full(shape, -1)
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
        for row, successor in np.argwhere((source < 0) & choices.is_live[:, None])[:1]:
            raise InputError(
                f"{choices.describe(row)}: next state {choices.states.text(successor)} has no "
                f"{self.word}. Once a choice has `{self.word}_elsewhere`, all need one for every "
                "state that their `next` leaves out."
            )
        return TableRewards(Numbers.read(values, "the rewards").gathered(frozen(source), 0))

    def _rewards(self, choice: dict[str, Any], count: int) -> list[Any]:
        words = sorted({key.removesuffix("_elsewhere") for key in _REWARD_KEYS if key in choice})
        if len(words) != 1 or words[0] not in choice:
            raise InputError("give exactly one of `reward` and `cost`, even where it is 0.")
        self.word = self.word or words[0]
        if words[0] != self.word:
            raise InputError(
                f"it gives a `{words[0]}`, but earlier choices give a `{self.word}`. Use one "
                "throughout."
            )
        given = choice[self.word]
        if not isinstance(given, list):
            return [_number(given, f"the {self.word}")] * count
        if len(given) != count:
            raise InputError(
                f"there are {len(given)} {self.word}s for {count} next states. Give one number, "
                "or one for each."
            )
        return [_number(entry, f"a {self.word}") for entry in given]


def _number(value: Any, what: str) -> Any:
    number = rational(value, what)
    if abs(number) > limits.MAGNITUDE:
        raise InputError(f"{what} is beyond {limits.MAGNITUDE:g}. Rescale it.")
    return number


def _probability(value: Any) -> Any:
    """A rational, or the two ends of an interval."""
    if isinstance(value, list) and len(value) == 2:
        return tuple(_number(end, "a bound") for end in value)
    return _number(value, "a probability")


def _ends(probability: Any) -> Any:
    return probability if isinstance(probability, tuple) else (probability, probability)


def _entries(rows: list[tuple[int, int, int, Any]]) -> Entries:
    state, action, successor = np.array([row[:3] for row in rows], np.int64).reshape(-1, 3).T
    return Entries(
        state, action, successor, Numbers.read([row[3] for row in rows], "the probabilities")
    )


def _read_ball(table: Any, states: Names, radii: dict[tuple[Label, Label], Any]) -> Any:
    per_pair = any(radius is not None for radius in radii.values())
    if table is None and not per_pair:
        return None
    settings = read_table({} if table is None else table, _BALL_KEYS)
    kind = one_of(settings.pop("kind", "wasserstein"), BALLS, "kind of ball")
    for key in sorted(settings.keys() - vars(BALLS[kind]()).keys()):
        raise InputError(f"a ball of the kind '{kind}' has no `{key}`. Remove it.")
    radius = rational(settings["radius"], "the radius") if "radius" in settings else None
    if per_pair:
        filled = {pair: radius if own is None else own for pair, own in radii.items()}
        settings["radius"] = {pair: size for pair, size in filled.items() if size is not None}
    if isinstance(settings.get("metric"), dict):
        import networkx as nx

        graph: Any = nx.MultiGraph()
        for edge in _list(
            read_table(settings["metric"], ["edges"], ["edges"])["edges"],
            "`edges`",
            "[[0, 1], [1, 2, 0.5]]",
        ):
            if not isinstance(edge, list) or len(edge) not in (2, 3):
                raise InputError(
                    f"the edge {_brief(edge)} must be [state, state] or [state, state, length]."
                )
            graph.add_edge(
                *(states.labels[states.index(end)] for end in edge[:2]), weight=[*edge, 1][2]
            )
        settings["metric"] = graph
    return BALLS[kind](**settings)


def _list(value: Any, what: str, example: str) -> list[Any]:
    if not isinstance(value, list):
        raise InputError(f"{what} is {_brief(value)}. It must be a list, such as {example}.")
    return value


def _brief(value: Any) -> str:
    return str(value)[:40] if isinstance(value, Decimal) else reprlib.repr(value)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value in pairs:
        if key in table:
            raise InputError(f"the key {key!r} is given twice. Keep one.")
        table[key] = value
    return table
