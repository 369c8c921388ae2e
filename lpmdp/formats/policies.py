"""Policies as users give them: a typed list, a table with `state` and `action`, or JSON."""

import re
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np

from lpmdp.arithmetic.rationals import fraction
from lpmdp.errors import InputError, located
from lpmdp.files import read_text
from lpmdp.formats.columns import Column
from lpmdp.formats.documents.schema import parse_document
from lpmdp.formats.grids import text_grid
from lpmdp.formats.headings import Layout
from lpmdp.formats.sheets import Sheet
from lpmdp.formats.typed import typed_policy
from lpmdp.model.cells import position_of
from lpmdp.model.labels import Label, Labels
from lpmdp.model.mdp import MDP

_POLICY = Layout(("state", "action"), ("probability",), "state, action")


def read_policy_option(text: str, model: MDP, *, by_stage: bool = False) -> Any:
    """The policy that an option such as `--policy` gives, as `lpmdp.evaluate` takes it.

    `text` names a file, lists an action for each state (`keep,replace`), or is a TOML list or
    table, which can mix actions. What `solve --horizon N --json` printed has a policy for each
    stage. With `by_stage` these come as a `list`, and without it they are refused.
    """
    if text.lower().endswith(".json"):
        with located(text):
            data = parse_document(read_text(text), "JSON")
            if not (isinstance(data, dict) and isinstance(data.get("policies"), list)):
                return policy_of_json(data, model)
            if not by_stage:
                raise InputError(
                    "it has a policy for each stage. Give one policy, such as the result of a "
                    "solve without a horizon."
                )
            return [policy_of_json(data | {"policy": one}, model) for one in data["policies"]]
    if text.lower().endswith((".csv", ".tsv")):
        with located(text):
            return _of_table(Path(text), model)
    if not text.lstrip().startswith("{"):
        model.states.require_order("a list of actions", """name them: '{STATE = "ACTION", ...}'""")
    if re.match(r"\s*(\{|\[.*[{\[\"'])", text, re.DOTALL):
        with located("the policy"):
            return policy_of_json(parse_document(f"it = {text}", "TOML")["it"], model)
    return typed_policy(text, model)


def _of_table(file: Path, model: MDP) -> dict[Label, Any]:
    """A table has a row for each state, or with a column `probability` for each action played."""
    sheet = Sheet.of(text_grid(file, _POLICY), _POLICY).finished()
    states, actions = (
        _positions(sheet["state"], model.states),
        _positions(sheet["action"], model.actions),
    )
    rows = [row for row, action in enumerate(actions) if action is not None]
    weights: Any = [1] * len(rows)
    if rows and "probability" in sheet:
        weights = sheet.only(np.array(rows))["probability"].probabilities().exact
    policy: dict[Label, Any] = {}
    for row, weight in zip(rows, weights, strict=True):
        if states[row] is None:
            raise InputError(f"{sheet['state'].place(row)}: the state is empty. Fill it in.")
        law, action = policy.setdefault(model.states[states[row]], {}), model.actions[actions[row]]
        if action in law or (law and "probability" not in sheet):
            raise InputError(
                f"{sheet['state'].place(row)}: this state already has an action. Keep one row, or "
                "give each action once, with a column `probability`."
            )
        law[action] = fraction(weight)
    return policy


def _positions(column: Column, labels: Labels) -> list[Any]:
    """The position of each cell among `labels`, and None for an empty one."""
    cells, codes = column.distinct
    found: list[int | None] = []
    for code, cell in enumerate(cells):
        try:
            point = None if cell in labels else column.point_in(cell)
            if point is not None and point in labels:
                found.append(labels.index(point))
            else:
                found.append(None if cell == "" else position_of(str(cell), labels))
        except InputError as error:
            raise InputError(f"{column.place(int(np.argmax(codes == code)))}: {error}") from None
    return [found[code] for code in codes]


def policy_of_json(data: Any, model: MDP) -> dict[Label, Any]:
    """A list with an action for each state, or a mapping from states; perhaps under `policy`.

    A mapping from actions to probabilities may replace an action.
    """
    states: Any = model.states
    if isinstance(data, dict) and isinstance(data.get("policy"), list | dict):
        listed, data = data.get("states"), data["policy"]
        states = [_label(x, model.states) for x in listed] if isinstance(listed, list) else states
    if isinstance(data, dict):
        states, data = [_label(state, model.states) for state in data], list(data.values())
    if not isinstance(data, list) or len(data) != len(states):
        raise InputError(f"it needs one action for each of the {len(states)} states.")
    return {x: _decision(entry, model.actions) for x, entry in zip(states, data, strict=True)}


def _decision(entry: Any, actions: Labels) -> Any:
    if entry is None:
        return None
    if isinstance(entry, dict):
        entry = [list(pair) for pair in entry.items()]
    if isinstance(entry, list) and all(isinstance(x, list) and len(x) == 2 for x in entry):
        return {_label(action, actions): weight for action, weight in entry}
    is_row = isinstance(entry, list) and len(entry) == len(actions)
    if is_row and not any(isinstance(action, tuple) for action in actions):
        return dict(zip(actions, entry, strict=True))
    return {_label(entry, actions): 1}


def _label(written: Any, labels: Labels) -> Label:
    if isinstance(written, list) and not any(isinstance(part, list | dict) for part in written):
        if tuple(written) not in labels:  # JSON has its fractions in quotes.
            written = f"({', '.join(map(str, written))})"
    elif not isinstance(written, str | int | Decimal):
        raise InputError(f"expected a {labels.noun}: a number, a list of numbers or a name.")
    return labels[
        position_of(written, labels) if isinstance(written, str) else labels.index(written)
    ]
