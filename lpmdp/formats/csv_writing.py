"""Writing a model as a transition table."""

from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from lpmdp.ambiguity.radii import radii_by_row
from lpmdp.ambiguity.wasserstein import Wasserstein
from lpmdp.formats.writing import Transitions, number_texts, write_lines
from lpmdp.model.cells import csv_lines, label_cell
from lpmdp.model.mdp import MDP


def write_csv(model: MDP, path: Path) -> list[str]:
    """Write a transition table. Ids get the headings of CRAAM, which mark them as such."""
    listed = Transitions.of(model, with_unlisted=True)
    paid = np.flatnonzero(model.payoffs.as_given)  # Each gets a row that stays, and ends there.
    states, actions = (
        np.array([label_cell(label) for label in labels], dtype=object)
        for labels in (model.states, model.actions)
    )
    state_ids, action_ids = (
        labels.ids and all(type(label) is int and label >= 0 for label in labels)
        for labels in (model.states, model.actions)
    )
    choices = model.choices
    row, successor = np.append(listed.row, choices.start[paid]), np.append(listed.successor, paid)
    columns = {
        "idstatefrom" if state_ids else "state": states[choices.state[row]],
        "idaction" if action_ids else "action": actions[choices.action[row]],
        "idstateto" if state_ids else "next_state": states[successor],
    }
    masses = {"probability": listed.probability}
    if listed.upper is not None:
        masses = {"lower": listed.probability, "upper": listed.upper}
    for heading, mass in masses.items():
        columns[heading] = np.append(number_texts(mass), ["1"] * len(paid))
    rewards = number_texts(listed.reward), number_texts(model.payoffs[paid])
    columns[model.reward_word] = np.concatenate(rewards)
    if len(paid) or (choices.is_terminal.any() and not state_ids):
        columns["terminated"] = choices.is_terminal[successor].astype(int)
    ball: Any = model.ball
    if _has_plain_radii(ball):
        columns["radius"] = number_texts(radii_by_row(ball.radius, choices))[row]
    write_lines(path, csv_lines(path, columns, zip(*columns.values(), strict=True)))
    return listed.losses


def _has_plain_radii(ball: Any) -> bool:
    """A column `radius` means a ball of order 1, whose metric is left to the coordinates."""
    if type(ball) is not Wasserstein or isinstance(ball.radius, Fraction | None):
        return False
    return ball.order == 1 and not ball.shared and str(ball.metric) in ("None", "euclidean")
