"""`load`: a bundled problem, or a file of hypotheses and advisors. See docs/delegation.md."""

import inspect
from functools import partial
from pathlib import Path
from typing import Any

from lpmdp import limits
from lpmdp.delegation.examples import BUNDLED
from lpmdp.delegation.problem import HYPOTHESES, Problem
from lpmdp.delegation.worlds import Hypothesis
from lpmdp.errors import InputError, located, one_of, suggestion
from lpmdp.files import PathLike, read_text
from lpmdp.formats import loading
from lpmdp.formats.documents.reading import from_document
from lpmdp.formats.documents.schema import FORMAT, parse_document, read_table
from lpmdp.model.cells import position_of
from lpmdp.model.labels import Label, Labels
from lpmdp.model.mdp import MDP
from lpmdp.model.parameters import several

SETTINGS = ("discount", "epsilon", "eta", "period", "start", "name")
#: The keys that the hypotheses' models have in common.
_SHARED = ("discount", "sense", "states", "actions", "ids", "terminal")
_POLICIES = ("advisor", "policy", "true_advisor")
_REGIONS = ("dangerous", "corrupt", "lost")


def load(source: PathLike, /, **settings: Any) -> Problem:
    """`doors`, `ring`, `lock`, or the problem in a TOML or JSON file.

    Keywords are those of `Problem`, which replace the file's own; `ring` also takes `size`, and
    `lock` takes `length` and `slip`.
    """
    path = Path(source)
    settings = {key: value for key, value in settings.items() if value is not None}
    with located(source):
        if not path.suffix:
            build = BUNDLED[one_of(str(source), BUNDLED, "bundled problem")]
            own = [key for key in inspect.signature(build).parameters if key != "settings"]
            _require_known(settings, [*own, *SETTINGS])
            return build(**settings)
        _require_known(settings, list(SETTINGS))
        return _from_document(_parsed(path), path, settings)


def read_experiment(source: PathLike) -> dict[str, Any] | None:
    """The `prior` and `outcome` in a file for Proposition C.2; None for any other source."""
    path = Path(source)
    with located(source):
        document = _parsed(path) if path.suffix else None
        if not isinstance(document, dict) or "prior" not in map(str.lower, document):
            return None
        if "hypotheses" in map(str.lower, document):
            raise InputError("the agent's prior over hypotheses is always uniform. Remove `prior`.")
        table = read_table(document, ["format", "prior", "outcome"], ["prior", "outcome"])
        _require_format(table)
        return {key: table[key] for key in ("prior", "outcome")}


def read_decisions(given: Any, model: MDP) -> Any:
    """A policy as a file spells it, in the model's labels. A table's keys are always text.

    A list is left for `read_policy`, which tells a vector action from a row of probabilities.
    """
    states, actions = partial(_spelt, model.states), partial(_spelt, model.actions)

    def decision(entry: Any) -> Any:
        if isinstance(entry, dict):
            return {actions(action): chance for action, chance in entry.items()}
        if isinstance(entry, list) and any(isinstance(part, list | dict) for part in entry):
            raise InputError(
                'give each state an action, or a table such as { wait = "1/2", go = "1/2" }.'
            )
        return entry if isinstance(entry, list) else actions(entry)

    if isinstance(given, dict):
        return {states(state): decision(entry) for state, entry in given.items()}
    return [decision(entry) for entry in given] if isinstance(given, list) else given


def _spelt(labels: Labels, given: Any) -> Label:
    """The label that some text spells, such as 2 for "2". Anything else is left alone."""
    return labels[position_of(given, labels)] if isinstance(given, str) else given


def _require_known(settings: dict[str, Any], known: list[str]) -> None:
    if unknown := [key for key in settings if key not in known]:
        raise InputError(f"unknown parameter {unknown[0]!r}. {suggestion(unknown[0], known)}")


def _parsed(path: Path) -> Any:
    language = path.suffix[1:].upper()
    if language not in ("TOML", "JSON"):
        raise InputError("unknown kind of file. Use one that ends in .toml or .json.")
    return parse_document(read_text(path), language)


def _require_format(top: dict[str, Any]) -> None:
    if top.get("format", FORMAT) != FORMAT:
        raise InputError(
            f"its format is {top['format']}, and this lpmdp reads format {FORMAT}. Upgrade lpmdp."
        )


def _from_document(document: Any, path: Path, settings: dict[str, Any]) -> Problem:
    keys = dict.fromkeys(["format", "hypotheses", "choices", *SETTINGS, *_SHARED])
    if isinstance(document, dict) and "hypotheses" not in map(str.lower, document):
        raise InputError(
            "it has no [[hypotheses]] tables. Give each hypothesis one, with its `advisor` and "
            "its `choices` or `model`. To look for traps in a single model, use `lpmdp audit`."
        )
    top = read_table(document, keys, required=["hypotheses"]) | settings
    _require_format(top)
    tables = _tables(top["hypotheses"], "hypotheses")
    limits.require(len(tables), HYPOTHESES, "hypotheses", "Merge or remove some.")
    hypotheses = [_hypothesis(k, table, top, path.parent) for k, table in enumerate(tables)]
    chosen = {key: top[key] for key in SETTINGS if key in top}
    chosen["name"] = top.get("name", path.stem)
    if "start" in chosen and hypotheses:
        with located("start"):
            chosen["start"] = _spelt(hypotheses[0].model.states, chosen["start"])
    return Problem(hypotheses, **chosen)


def _hypothesis(number: int, table: Any, top: dict[str, Any], folder: Path) -> Hypothesis:
    with located(f"hypothesis {number}"):
        own = read_table(table, ["name", "model", "choices", *_POLICIES, *_REGIONS], ["advisor"])
    name = str(own.get("name", ""))
    with located(f"hypothesis {name if name and name.isprintable() else number}"):
        model = _model(own, top, folder)
        parts = {}
        for key in own.keys() & _POLICIES:
            with located(f"`{key}`"):
                parts[key] = read_decisions(own[key], model)
        for key in own.keys() & _REGIONS:
            if not isinstance(own[key], list):
                raise InputError(f"`{key}` must be a list of states.")
            with located(f"`{key}`"):
                parts[key] = [_spelt(model.states, state) for state in own[key]]
    return Hypothesis(model, name=name, **parts)


def _model(own: dict[str, Any], top: dict[str, Any], folder: Path) -> MDP:
    if "model" not in own:
        choices = [
            part for table in (own, top) for part in _tables(table.get("choices", []), "choices")
        ]
        return from_document(
            {key: top[key] for key in _SHARED if key in top} | {"choices": choices}
        )
    if "choices" in own or "choices" in top:
        raise InputError("it has both a `model` and `choices`. Keep one of them.")
    file = folder / str(own["model"])
    if file.suffix.lower() in ("", ".py"):
        raise InputError(
            "`model` must name a data file, such as left.toml. A problem's file never runs code."
        )
    model = loading.load(file, discount=top.get("discount"), sense=top.get("sense"))
    for key in "states", "actions", "terminal":
        if key in top:
            labels = model.actions if key == "actions" else model.states
            with located(f"`{key}`"):
                listed = [labels.index(_spelt(labels, label)) for label in several(top[key])]
            own_positions = [labels.index(label) for label in getattr(model, key)]
            if (sorted(listed) if key == "terminal" else listed) != own_positions:
                raise InputError(
                    f"`{key}` differs from that of its `model`. Leave it to the model."
                )
    return model


def _tables(value: Any, key: str) -> list[Any]:
    if not isinstance(value, list):
        raise InputError(f"`{key}` must be a list of tables. Head each one [[{key}]].")
    return value
