"""Writing a model as TOML or JSON, in the form that `reading` takes."""

import json
import textwrap
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain, pairwise
from numbers import Rational, Real
from pathlib import Path
from typing import Any

import numpy as np

from lpmdp import limits
from lpmdp.ambiguity.radii import radii_by_row
from lpmdp.ambiguity.scenarios import Scenarios
from lpmdp.arithmetic.arrays import Array, Numbers
from lpmdp.arithmetic.rationals import Rounded
from lpmdp.errors import InputError
from lpmdp.formats.documents.schema import (
    BALLS,
    FORMAT,
    FORMAT_2_KEYS,
    NO_RADIUS,
    Names,
    parse_document,
)
from lpmdp.formats.writing import (
    TEXT_TRANSITIONS,
    bounds,
    needs_every_destination,
    true_listing,
    write_lines,
)
from lpmdp.model.cells import number_cell
from lpmdp.model.geometry import Matrix, Paths
from lpmdp.model.kernel import Kernel
from lpmdp.model.labels import Labels
from lpmdp.model.mdp import MDP
from lpmdp.model.metrics import NAMES, ground_metric


def write_toml(model: MDP, path: Path) -> list[str]:
    """Write the file, and return what it cannot hold."""
    top, radii, losses = heading(model)
    # How the model came about, such as the rules of `fit`, stays on record as comments.
    notes = [note for note in model.notes if note.isprintable() and note != NO_RADIUS]
    comments = [f"# {line}" for note in notes for line in textwrap.wrap(note, 98)]
    write_lines(path, chain(comments, _toml_lines(top | {"choices": _choices(model, top, radii)})))
    return losses


def write_json(model: MDP, path: Path) -> list[str]:
    """Write the file, and return what it cannot hold."""
    top, radii, losses = heading(model)
    write_lines(path, _json_lines(top, _choices(model, top, radii)))
    return losses


def toml_text(document: dict[str, Any]) -> str:
    """A document as TOML."""
    return "\n".join(_toml_lines(document)) + "\n"


def _toml_lines(document: dict[str, Any], path: str = "") -> Iterator[str]:
    """Each pair is a [[choices]] table, also within each scenario or hypothesis."""

    def lines(table: dict[str, Any]) -> str:
        return "\n".join([f"{key} = {inline(value, ' = ')}" for key, value in table.items()])

    parts = "hypotheses", "scenarios"
    yield lines({key: x for key, x in document.items() if key not in ("ball", "choices", *parts)})
    if "terminal" in document and len(document["terminal"]) == len(document["states"]):
        yield "choices = []"
    if "ball" in document:
        yield f"\n[ball]\n{lines(document['ball'])}"
    for choice in document.get("choices", ()):
        yield f"\n[[{path}choices]]\n{lines(choice)}"
    for key in parts:
        for part in document.get(key, ()):
            yield f"\n[[{key}]]"
            yield from _toml_lines(part, f"{key}.")


def _json_lines(top: dict[str, Any], choices: Iterable[dict[str, Any]]) -> Iterator[str]:
    yield "{"
    yield from (f"  {inline(key)}: {inline(value)}," for key, value in top.items())
    yield '  "choices": ['
    for line, following in pairwise(chain(map(inline, choices), [""])):
        yield f"    {line}," if following else f"    {line}"
    yield "  ]\n}"


def inline(value: Any, colon: str = ": ") -> str:
    """A value on one line. TOML and JSON spell it alike, but for the `colon` of a table.

    tomli-w would put each entry of an array on a line of its own, and `json` writes no exact
    decimals. Here a law takes one line, and a large file is written one choice at a time.

    >>> from fractions import Fraction
    >>> inline([Fraction(9, 20), Fraction(1, 3), "keep"])
    '[0.45, "1/3", "keep"]'
    """
    if isinstance(value, Rounded):
        return _exact_text(value.exact)
    if isinstance(value, float):
        return number_cell(float(value))
    if isinstance(value, int):
        return str(value).lower()  # It may be a truth value.
    if isinstance(value, list | tuple):
        return f"[{', '.join([inline(part, colon) for part in value])}]"
    if isinstance(value, dict):
        pairs = [f"{inline(key)}{colon}{inline(part, colon)}" for key, part in value.items()]
        return f"{{{', '.join(pairs)}}}"
    return _quoted(value) if isinstance(value, str) else _exact_text(value)


@lru_cache(1000)
def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")  # TOML forbids DEL.


@lru_cache(10_000, typed=True)
def _exact_text(number: Any) -> str:
    """Fractions need quotes, and so do whole numbers too long for the parsers."""
    text = number_cell(number)
    return f'"{text}"' if "/" in text or len(text) > 300 else text


def to_document(model: MDP) -> tuple[dict[str, Any], list[str]]:
    """The model as tables and lists of exact numbers, and what these cannot hold."""
    document, radii, losses = heading(model)
    document["choices"] = list(_choices(model, document, radii))
    return document, losses


def heading(model: MDP) -> tuple[dict[str, Any], Numbers | None, list[str]]:
    """All of a document but its choices; the radius of each row, if these vary; and the losses."""
    losses: list[str] = []
    states, actions = _storable(model.states, losses), _storable(model.actions, losses)
    outcomes = _storable(model.outcomes, losses) if model.listing.noise else []
    is_on_noise = bool(outcomes) and getattr(model.ball, "on", None) != "state"
    ball, radii = _ball(model, outcomes if is_on_noise else states)
    has_matrix = isinstance(ball.get("metric"), list) and not is_on_noise
    paid = np.flatnonzero(model.payoffs.as_given)
    document = {
        "format": FORMAT,
        "name": model.name,
        "discount": model.discount,
        "sense": "min" if model.sense == "min" and not model.choices.is_live.any() else "",
        "states": states,
        "actions": actions,
        "outcomes": outcomes,
        "ids": [f"{labels.noun}s" for labels in (model.states, model.actions) if labels.ids],
        # A matrix of distances goes by the file's order, and so states it.
        "unordered": [] if model.states.is_ordered or has_matrix else ["states"],
        "terminal": [states[s] for s in np.flatnonzero(model.choices.is_terminal)],
        "payoffs": [[states[s], x] for s, x in zip(paid, model.payoffs[paid].exact, strict=True)],
        "initial": [states[s] for s in model.starts],
        "labels": {name: [states[s] for s in at] for name, at in model.labels.positions.items()},
        "conjecture": model.conjecture,
        "assumptions": list(model.assumptions),
        "ball": ball,
        "scenarios": _scenarios(model, losses) if isinstance(model.ball, Scenarios) else [],
    }
    if any(document[key] for key in FORMAT_2_KEYS) or ball.keys() & {"on", "shared"}:
        document["format"] = 2
    return {key: value for key, value in document.items() if value}, radii, losses


def _storable(labels: Labels, losses: list[str]) -> list[Any]:
    """The labels if they read back as themselves, and else names made from them."""
    listed = list(labels)
    parts = [part for x in listed for part in (x if isinstance(x, tuple) else (x,))]
    if set(map(type, parts)) == {int}:
        return listed
    if all(isinstance(part, str | Real) and not isinstance(part, bool) for part in parts):
        try:
            if Names(parse_document(inline(listed), "JSON"), labels.noun, False).labels == labels:
                return listed
        except InputError:  # Two of them read back as one.
            pass
    losses.append(
        f"these {labels.noun}s as they are (only numbers, vectors and names): they became names"
    )
    return [repr(x) if isinstance(x, str) else labels.text(i) for i, x in enumerate(listed)]


def _scenarios(model: MDP, losses: list[str]) -> list[dict[str, Any]]:
    ball: Any = model.ball
    ball.around(model)  # The file has one list of states for them all.
    tables, names = [], _storable(Labels(list(ball.models), "scenario"), losses)
    for name, scenario in zip(names, ball.models.values(), strict=True):
        own, lost = to_document(scenario.replace(ball=None, true_kernel=None, sense=model.sense))
        tables.append({"name": name} | {k: own[k] for k in ("outcomes", "choices") if k in own})
        losses += [loss for loss in lost if loss not in losses]
    return tables


def _ball(model: MDP, states: list[Any]) -> tuple[dict[str, Any], Numbers | None]:
    ball: Any = model.ball
    if isinstance(ball, Scenarios | None) or not model.has_law:
        return {}, None
    kinds = [word for word, kind in BALLS.items() if type(ball) is kind]
    if not kinds:
        raise InputError(
            f"a model file cannot hold the model's set ({ball.kind}). Keep the Python that builds "
            "it, or save `model.replace(ball=None)`."
        )
    table: dict[str, Any] = {} if kinds == ["wasserstein"] else {"kind": kinds[0]}
    table |= {name: value for name, value in vars(ball).items() if value is not None}
    if table.get("order") == np.inf:
        table["order"] = "inf"
    radii = None
    if not isinstance(table.get("radius", 0), Rational):
        radii = radii_by_row(table.pop("radius"), model.choices)
    if not isinstance(table.get("metric", ""), str):
        table["metric"] = _metric(table["metric"], ball.placed(model)[1].kernel, states)
    return table, radii


def _metric(metric: Any, kernel: Kernel, states: list[Any]) -> Any:
    geometry = ground_metric(metric, kernel)
    if geometry.name in NAMES:
        return geometry.name
    if isinstance(geometry, Paths):
        edges = zip(geometry.tails, geometry.heads, geometry.lengths.exact, strict=True)
        return {"edges": [[states[tail], states[head], length] for tail, head, length in edges]}
    return (geometry.entries.exact if isinstance(geometry, Matrix) else geometry.matrix).tolist()


def _choices(model: MDP, top: dict[str, Any], radii: Numbers | None) -> Iterator[dict[str, Any]]:
    """The [[choices]] tables. Floats stay floats, which spell the same numbers."""
    choices, listing, true = model.choices, model.listing, true_listing(model)
    states, actions = top["states"], top["actions"]
    word = model.reward_word
    everywhere = needs_every_destination(model) and model.has_law  # Nature stays in intervals.
    size = len(choices) * len(states) if everywhere else len(listing.successor)
    limits.require(size, TEXT_TRANSITIONS, "transitions in TOML or JSON", "Write an .npz file.")
    listed_rewards = model.rewards.numbers_at(listing.row, listing.outcome).as_given
    radii = radii and radii.spelt_out()
    lower, upper = bounds(model)
    weights = lower.spelt_out().as_given
    if upper is not None:
        weights = np.stack([lower.exact, upper.exact], axis=1)

    def by_state(positions: Array, values: Array) -> list[list[Any]]:
        return [[states[y], x] for y, x in zip(positions.tolist(), values.tolist(), strict=True)]

    for row in np.flatnonzero(choices.is_live).tolist():
        entries = listing.entries(row)
        successors = listing.successor[entries]
        choice = {"state": states[choices.state[row]], "action": actions[choices.action[row]]}
        if listing.noise and len(successors) < len(listing.outcomes):
            choice["noise"] = [top["outcomes"][w] for w in listing.outcome[entries].tolist()]
        choice["next"] = by_state(successors, weights[entries])
        if true is not None:
            own = true.entries(row)
            true_law = by_state(true.successor[own], true.weights.exact[own])
            if true_law != by_state(successors, lower.exact[entries]):
                choice["true_next"] = true_law
        earned = listed_rewards[entries].tolist()
        choice[word] = earned[0] if earned.count(earned[0]) == len(earned) else earned
        if everywhere and len(successors) < len(states):
            others = np.delete(np.arange(len(states)), successors)
            earned = model.rewards.numbers_at(np.array(row), others).as_given
            is_constant = (earned == earned[0]).all()
            choice[f"{word}_elsewhere"] = earned[0] if is_constant else by_state(others, earned)
        if radii is not None:
            choice["radius"] = radii.as_given[row]
        yield choice
