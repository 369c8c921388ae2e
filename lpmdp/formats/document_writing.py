"""Writing a model as TOML or JSON, in the schema that `document` reads."""

import json
import textwrap
from collections.abc import Iterator
from numbers import Rational, Real
from pathlib import Path
from typing import Any

import numpy as np

from lpmdp import limits
from lpmdp.ambiguity.radii import radii_by_row
from lpmdp.arithmetic.arrays import Numbers
from lpmdp.arithmetic.rationals import rational, spell
from lpmdp.errors import InputError
from lpmdp.files import write_text
from lpmdp.formats.document import BALLS, FORMAT, NO_RADIUS, Names, parse_document
from lpmdp.formats.writing import bounds, needs_every_destination
from lpmdp.model.geometry import Matrix, Paths
from lpmdp.model.kernel import Kernel
from lpmdp.model.labels import Labels
from lpmdp.model.mdp import MDP
from lpmdp.model.metrics import NAMES, ground_metric

#: Transitions in a TOML or JSON file, which are read one Python object at a time.
DOCUMENT_ENTRIES = 10_000_000


def write_toml(model: MDP, path: Path) -> list[str]:
    """Write the file, and return what it cannot hold."""
    document, losses = to_document(model)
    # How the model came about, such as the rules of `fit`, stays on record as comments.
    notes = (line for note in model.notes if _is_lasting(note) for line in textwrap.wrap(note, 98))
    write_text(path, "".join(f"# {line}\n" for line in notes) + toml_text(document))
    return losses


def _is_lasting(note: str) -> bool:
    return note.isprintable() and note != NO_RADIUS


def write_json(model: MDP, path: Path) -> list[str]:
    """Write the file, and return what it cannot hold."""
    document, losses = to_document(model)
    choices = ",\n".join(f"    {inline(choice)}" for choice in document.pop("choices"))
    head = "".join(f"  {inline(key)}: {inline(value)},\n" for key, value in document.items())
    write_text(path, f'{{\n{head}  "choices": [\n{choices}\n  ]\n}}\n')
    return losses


def toml_text(document: dict[str, Any]) -> str:
    """A document as TOML, with one [[choices]] table for each pair."""

    def lines(table: dict[str, Any]) -> str:
        return "".join(f"{key} = {inline(value, ' = ')}\n" for key, value in table.items())

    top = dict(document)
    tables = [f"[ball]\n{lines(top.pop('ball'))}"] if "ball" in top else []
    if top["choices"]:
        tables += [f"[[choices]]\n{lines(choice)}" for choice in top.pop("choices")]
    return "\n".join([lines(top), *tables])


def inline(value: Any, colon: str = ": ") -> str:
    """A value on one line. TOML and JSON spell it alike, but for the `colon` of a table.

    The libraries that write these languages know no exact decimals.

    >>> inline([rational("0.45"), rational("1/3"), "keep"])
    '[0.45, "1/3", "keep"]'
    """
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    if isinstance(value, int):
        return str(value)
    if isinstance(value, list | tuple):
        return f"[{', '.join(inline(part, colon) for part in value)}]"
    if isinstance(value, dict):
        pairs = (f"{inline(key)}{colon}{inline(part, colon)}" for key, part in value.items())
        return f"{{{', '.join(pairs)}}}"
    text = spell(value if isinstance(value, Rational) else rational(value))
    return f'"{text}"' if "/" in text or len(text) > 300 else text


def to_document(model: MDP) -> tuple[dict[str, Any], list[str]]:
    """The model as tables and lists of exact numbers, and what these cannot hold."""
    document, radii, losses = heading(model)
    document["choices"] = list(_choices(model, document["states"], document["actions"], radii))
    return document, losses


def heading(model: MDP) -> tuple[dict[str, Any], Numbers | None, list[str]]:
    """All of a document but its choices; the radius of each row, if these vary; and the losses."""
    losses: list[str] = []
    states, actions = storable(model.states, losses), storable(model.actions, losses)
    ball, radii = _ball(model, states, losses)
    document = {
        "format": FORMAT,
        "name": model.name,
        "discount": model.discount,
        "sense": "min" if model.sense == "min" and not model.choices.is_live.any() else "",
        "states": states,
        "actions": actions,
        "ids": [f"{labels.noun}s" for labels in (model.states, model.actions) if labels.ids],
        "terminal": [states[s] for s in np.flatnonzero(model.choices.is_terminal)],
        "ball": ball,
    }
    return {key: value for key, value in document.items() if value}, radii, losses


def storable(labels: Labels, losses: list[str]) -> list[Any]:
    """The labels if they read back as themselves, and else names made from them."""
    listed = list(labels)
    if all(type(label) is int for label in listed):
        return listed
    parts = [part for x in listed for part in (x if isinstance(x, tuple) else (x,))]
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


def _ball(
    model: MDP, states: list[Any], losses: list[str]
) -> tuple[dict[str, Any], Numbers | None]:
    ball = model.ball
    kinds = [word for word, kind in BALLS.items() if type(ball) is kind]
    if not kinds:
        if ball is not None and model.has_law:
            losses.append(f"the ball ({ball.kind})")
        return {}, None
    table: dict[str, Any] = {} if kinds == ["wasserstein"] else {"kind": kinds[0]}
    table |= {name: value for name, value in vars(ball).items() if value is not None}
    if table.get("order") == np.inf:
        table["order"] = "inf"
    radii = None
    if not isinstance(table.get("radius", 0), Rational):
        radii = radii_by_row(table.pop("radius"), model.choices)
    if not isinstance(table.get("metric", ""), str):
        table["metric"] = _metric(table["metric"], model.kernel, states)
    return table, radii


def _metric(metric: Any, kernel: Kernel, states: list[Any]) -> Any:
    geometry = ground_metric(metric, kernel)
    if geometry.name in NAMES:
        return geometry.name
    if isinstance(geometry, Paths):
        edges = zip(geometry.tails, geometry.heads, geometry.lengths.exact, strict=True)
        return {"edges": [[states[tail], states[head], length] for tail, head, length in edges]}
    return (geometry.entries.exact if isinstance(geometry, Matrix) else geometry.matrix).tolist()


def _choices(
    model: MDP, states: list[Any], actions: list[Any], radii: Numbers | None
) -> Iterator[dict[str, Any]]:
    choices, kernel, rewards = model.choices, model.kernel, model.rewards
    word = "reward" if model.sense == "max" else "cost"
    everywhere = needs_every_destination(model) and model.has_law  # Nature stays in intervals.
    size = len(choices) * len(states) if everywhere else len(kernel.successor)
    limits.require(size, DOCUMENT_ENTRIES, "transitions in TOML or JSON", "Write an .npz file.")
    listed_rewards = rewards.along(kernel, exact=True)

    lower, upper = bounds(model)

    def law(successors: Any, weights: Any) -> list[list[Any]]:
        return [[states[y], p] for y, p in zip(successors.tolist(), weights, strict=True)]

    for row in np.flatnonzero(choices.is_live).tolist():
        entries = kernel.entries(row)
        successors, weights = kernel.successor[entries], lower.exact[entries]
        if upper is not None:
            weights = np.fromiter(zip(weights, upper.exact[entries], strict=True), object)
        own = law(successors, weights)
        choice = {"state": states[choices.state[row]], "action": actions[choices.action[row]]}
        choice["next"] = own
        if (true := model.true_kernel) is not None:
            true_law = law(true.successor[true.entries(row)], true.weights.exact[true.entries(row)])
            if true_law != own:
                choice["true_next"] = true_law
        earned = listed_rewards[entries]
        choice[word] = earned[0] if (earned == earned[0]).all() else earned.tolist()
        if everywhere and len(others := np.setdiff1d(np.arange(len(states)), successors)):
            earned = rewards.at(np.array(row), others, exact=True)
            is_constant = (earned == earned[0]).all()
            choice[f"{word}_elsewhere"] = earned[0] if is_constant else law(others, earned)
        if radii is not None:
            choice["radius"] = radii.exact[row]
        yield choice
