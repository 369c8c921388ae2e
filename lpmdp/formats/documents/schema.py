"""What TOML and JSON files share: their parsing, and the heading of a model.

docs/model-files.md describes the schema, and `reading` reads the choices.
"""

import json
import re
import reprlib
import tomllib
import unicodedata
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from pkgutil import resolve_name
from typing import Any

import numpy as np

from lpmdp import limits
from lpmdp.ambiguity import BALL_NAMES
from lpmdp.arithmetic.arrays import Array
from lpmdp.arithmetic.rationals import parse, rational
from lpmdp.errors import InputError, NoDiscountError, located, one_of, suggestion
from lpmdp.model.cells import plain_number
from lpmdp.model.labels import Label, Labels

FORMAT = 1
#: A file that has one of these keys is format 2. Any other is still written as format 1.
FORMAT_2_KEYS = (
    "payoffs",
    "initial",
    "labels",
    "unordered",
    "conjecture",
    "assumptions",
    "outcomes",
    "scenarios",
)
#: tomllib needs memory in proportion to the square of the number of a key's parts.
_DEEP_KEY = re.compile(r"""\.(?:[ \t]*+(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+\.){100}""")
#: tomllib reads these at any length, but Python then refuses to print them.
_LONG_HEX = re.compile(r"0[xob][0-9a-fA-F_]{1000}")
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
    *FORMAT_2_KEYS,
)
_COMMON_KEYS = "discount", "states", "actions", "ids", "unordered", "terminal", "payoffs"
#: The kinds of ball that a file can hold: those with a radius.
BALLS: dict[str, Any] = {
    word: kind for word, path in BALL_NAMES.items() if hasattr(kind := resolve_name(path), "radius")
}
_BALL_KEYS = ("kind", "radius", "order", "metric", "support", "unlisted_reward", "on", "shared")
NO_RADIUS = "The file's [ball] has no radius of its own, and leaves that to --radius."


def parse_document(text: str, language: str) -> Any:
    """Tables and lists from `TOML` or `JSON` text, with every decimal kept exact."""
    try:
        if language == "TOML":
            if _DEEP_KEY.search(text):
                raise InputError("a key has over 100 dotted parts. Use the keys of a model file.")
            if _LONG_HEX.search(text):
                raise InputError("a number in base 2, 8 or 16 is too long. Write it in base 10.")
            return tomllib.loads(text, parse_float=Decimal)
        return json.loads(text, parse_float=Decimal, object_pairs_hook=_without_repeats)
    except InputError:
        raise
    except (ValueError, ArithmeticError) as error:
        raise InputError(f"not valid {language}: {error}. {_remedy(text, str(error))}") from None
    except RecursionError:
        raise InputError("the brackets are nested too deeply for a model file.") from None


def _remedy(text: str, error: str) -> str:
    """Text pasted from a page or a chat brings characters that the parsers do not name."""
    found = ""
    if place := re.search(r"line (\d+),? column (\d+)[^:]*$", error):
        found = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :]
    if found.startswith("```"):
        return "Remove the lines that begin with ```, which belong to Markdown."
    if found and not (found[0].isascii() or found[0].isalpha()):
        name = unicodedata.name(found[0], "control character").lower()
        return f"The character there is a {name}. Remove it, or type the plain one."
    return (
        'Names and fractions need quotes ("keep", "1/3"), and decimals a point with a digit on '
        "each side (0.5)."
    )


class Heading:
    """All of a parsed file but its choices."""

    def __init__(self, document: Any, name: str, required: Iterable[str] = ("choices",)) -> None:
        top = read_table(document, _MODEL_KEYS, ("discount", "states", "actions", *required))
        version = top.get("format", FORMAT)
        if not isinstance(version, int | Decimal):
            raise InputError(f"`format` is {_brief(version)}. Write {FORMAT}, without quotes.")
        if version not in (1, 2):
            raise InputError(
                f"its format is {version}, and this lpmdp reads formats 1 and 2. Upgrade lpmdp."
            )
        ids = read_list(top.get("ids", []), "`ids`", '["states"]')
        if not all(entry in ("states", "actions") for entry in ids):
            raise InputError('`ids` may list only "states" and "actions".')
        self.states, self.actions = (
            Names(top[f"{noun}s"], noun, f"{noun}s" in ids) for noun in ("state", "action")
        )
        #: The values of the noise, if there is one.
        self.outcomes = Names(top["outcomes"], "outcome", False) if "outcomes" in top else None
        if (unordered := top.get("unordered", [])) not in ([], ["states"]):
            raise InputError('`unordered` may list only "states".')
        self.states.labels.is_ordered = not unordered
        self.is_terminal = np.zeros(len(self.states.labels), dtype=bool)
        with located("terminal"):
            terminal = read_list(top.get("terminal", []), "it", "[3]")
            if len(terminal) > 2 and all(state in (0, 1) for state in terminal):
                raise InputError("it looks like a mask. List the terminal states, each once.")
            self.is_terminal[[self.states.index(state) for state in terminal]] = True
        with located("payoffs"):
            self.payoffs = _read_payoffs(top.get("payoffs", []), self.states)
        self.is_terminal[[self.states.labels.index(state) for state in self.payoffs]] = True
        self.initial = self.states.subset(top.get("initial", []), "`initial`")
        if not isinstance(labels := top.get("labels", {}), dict):
            raise InputError(f"`labels` is {_brief(labels)}. Give a table, such as {{goal = [3]}}.")
        self.labels = {
            name: self.states.subset(listed, f"the label {name!r}")
            for name, listed in labels.items()
        }
        self.conjecture = top.get("conjecture", "")
        self.assumptions = read_list(top.get("assumptions", []), "`assumptions`", '["in-ball"]')
        if not all(isinstance(text, str) for text in [self.conjecture, *self.assumptions]):
            raise InputError(
                "`conjecture` and each of the `assumptions` is text. Put it in quotes."
            )
        self.name, self.discount = str(top.get("name", name)), top["discount"]
        self.sense = one_of(top["sense"], ("max", "min"), "sense") if "sense" in top else None
        self.choices, self._ball = top.get("choices"), top.get("ball")
        self.scenarios = read_list(top.get("scenarios", []), "`scenarios`", "[[scenarios]] tables")
        #: What the scenarios have in common with the model.
        self.common = {key: top[key] for key in _COMMON_KEYS if key in top}

    @property
    def marks(self) -> dict[str, Any]:
        """The fields of the model that single out states, or say what it refutes."""
        names = "payoffs", "initial", "labels", "conjecture", "assumptions"
        return {name: getattr(self, name) for name in names}

    def ball(self, radii: dict[tuple[Label, Label], Any] | None = None) -> Any:
        """The ball, if there is one. `radii` has what each choice says, or None."""
        with located("[ball]"):
            return _read_ball(self._ball, self, radii or {})


def _read_payoffs(listed: Any, states: "Names") -> dict[Label, Any]:
    example, payoffs = '[["home", 20], ["pit", -20]]', {}
    for entry in read_list(listed, "it", example):
        if not isinstance(entry, list) or len(entry) != 2:
            raise InputError(f"it must list [state, payoff] pairs, as in {example}.")
        position = states.index(entry[0])
        if (state := states.labels[position]) in payoffs:
            raise InputError(f"state {states.labels.text(position)} is listed twice. Keep one.")
        payoffs[state] = rational(read_number(entry[1], "a payoff"))
    return payoffs


def read_table(value: Any, keys: Iterable[str], required: Iterable[str] = ()) -> dict[str, Any]:
    """A table with known keys. Their letter case does not matter, and null means left out."""
    if not isinstance(value, dict):
        raise InputError(f"expected a table of keys and values, but found {_brief(value)}.")
    if value.keys() - keys:
        value = _without_repeats(
            [(key.strip().lower().replace("-", "_"), entry) for key, entry in value.items()]
        )
    table = {key: entry for key, entry in value.items() if entry is not None}
    unknown = [key for key in value if key not in keys]
    missing = [key for key in required if key not in table]
    if not (unknown or missing):
        return table
    misplaced = [key for key in unknown if key in _MODEL_KEYS and key != "actions"]
    misplaced += [key for key in missing if _is_in_inner_table(key, table)]
    if misplaced:
        raise InputError(
            f"the key '{misplaced[0]}' is misplaced. Move it above the first [table] line."
        )
    if unknown:
        raise InputError(f"unknown key {unknown[0]!r}. {suggestion(unknown[0], keys)}")
    kind = NoDiscountError if missing == ["discount"] else InputError
    raise kind(f"the key '{missing[0]}' is missing. Add it.")


def _is_in_inner_table(key: str, table: dict[str, Any]) -> bool:
    """In TOML, a key typed below a [table] line belongs to that table."""
    choices = table.get("choices")
    inner = [table.get("ball"), *(choices if isinstance(choices, list) else ())]
    return any(isinstance(part, dict) and key in part for part in inner)


class Names:
    """The states or actions of a file, where a number may be typed as `0.5` or as `"1/2"`."""

    def __init__(self, listed: Any, noun: str, ids: bool) -> None:
        labels = read_list(listed, f"`{noun}s`", '[0, 1, 2] or ["low", "high"]')
        self._noun, self._numeric = noun, True
        parts = [
            part for label in labels for part in (label if isinstance(label, list) else [label])
        ]
        if set(map(type, parts)) == {int} and (array := _whole_array(labels)) is not None:
            self.labels = Labels(array, noun, ids=ids)  # A million states need no closer look.
            return
        # Quoted whole numbers alone are names. With a fraction or a bare number they are numbers.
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

    def subset(self, listed: Any, what: str) -> list[Label]:
        """The labels in a list of the file."""
        with located(what):
            return [self.labels[self.index(label)] for label in read_list(listed, "it", "[3]")]

    def _label(self, label: Any, depth: int = 0) -> Label:
        if type(label) is int:
            return label
        if isinstance(label, list) and depth == 0:
            return tuple(self._label(part, 1) for part in label)
        if not isinstance(label, Decimal | str):
            raise InputError(
                f"{_brief(label)} is no {self._noun}. Use a number, a list of numbers or a name."
            )
        if isinstance(label, str) and (not self._numeric or parse(label) is None):
            return label
        return plain_number(rational(read_number(label, f"a {self._noun}")))


def _whole_array(labels: list[Any]) -> Array | None:
    """None if the labels differ in length, or are too large for machine integers."""
    try:
        return np.array(labels, dtype=np.int64)
    except (ValueError, OverflowError):
        return None


def read_number(value: Any, what: str) -> Any:
    """An int, a rational, or a float that stands for its shortest decimal form."""
    if type(value) is Decimal and Decimal(repr(float(value))) == value:
        number = float(value)  # Several times cheaper than a rational, in time and in memory.
    else:
        number = value if type(value) is int else rational(value, what)
    if abs(number) > limits.MAGNITUDE:
        raise InputError(f"{what} is beyond {limits.MAGNITUDE:g}. Rescale it.")
    return number


def _read_ball(table: Any, top: Heading, radii: dict[tuple[Label, Label], Any]) -> Any:
    per_pair = any(radius is not None for radius in radii.values())
    if table is None and not per_pair:
        return None
    settings = read_table({} if table is None else table, _BALL_KEYS)
    kind = one_of(settings.pop("kind", "wasserstein"), BALLS, "kind of ball")
    if unknown := settings.keys() - vars(BALLS[kind]()).keys():
        raise InputError(f"a ball of the kind '{kind}' has no `{min(unknown)}`. Remove it.")
    radius = rational(settings["radius"], "the radius") if "radius" in settings else None
    if per_pair:
        filled = {pair: radius if own is None else own for pair, own in radii.items()}
        settings["radius"] = {pair: size for pair, size in filled.items() if size is not None}
    if isinstance(settings.get("metric"), dict):
        is_on_states = BALLS[kind](on=settings.get("on")).on == "state"
        nodes = top.states if is_on_states else top.outcomes or top.states
        settings["metric"] = _read_graph(settings["metric"], nodes)
    return BALLS[kind](**settings)


def _read_graph(table: Any, states: Names) -> Any:
    import networkx as nx

    graph: Any = nx.MultiGraph()
    edges = read_table(table, ["edges"], required=["edges"])["edges"]
    for edge in read_list(edges, "`edges`", "[[0, 1], [1, 2, 0.5]]"):
        if not isinstance(edge, list) or len(edge) not in (2, 3):
            raise InputError(
                f"the edge {_brief(edge)} must be [state, state] or [state, state, length]."
            )
        tail, head = (states.labels[states.index(end)] for end in edge[:2])
        graph.add_edge(tail, head, weight=edge[2] if len(edge) == 3 else 1)
    return graph


def read_list(value: Any, what: str, example: str) -> list[Any]:
    """`value`, which must be a list such as `example`."""
    if not isinstance(value, list):
        raise InputError(f"{what} is {_brief(value)}. It must be a list, such as {example}.")
    return value


def _brief(value: Any) -> str:
    return str(value)[:40] if isinstance(value, Decimal) else reprlib.repr(value)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table = dict(pairs)
    if len(table) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise InputError(f"the key {key!r} is given twice. Keep one.")
    return table
