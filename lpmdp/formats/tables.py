"""Transition tables: CSV and TSV files with one transition in each row."""

from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from lpmdp.ambiguity.ball import radii_by_row
from lpmdp.ambiguity.wasserstein import Wasserstein
from lpmdp.arithmetic.arrays import Array, Numbers
from lpmdp.errors import InputError, located
from lpmdp.formats.assembling import Listing, some
from lpmdp.formats.columns import lookalikes, misspellings, read_labels
from lpmdp.formats.sheets import Layout, Sheet, read_sheet
from lpmdp.formats.writing import Transitions, number_texts
from lpmdp.model.building import Entries
from lpmdp.model.cells import label_cell, write_cells
from lpmdp.model.mdp import MDP

TABLE = Layout(
    ("state", "action", "next_state"),
    ("probability", "lower", "upper", "reward", "cost", "radius", "terminated", "outcome"),
    "state, action, next_state, probability, reward",
)


def read_csv(path: Path, discount: Any, *, outcome: Any = None) -> MDP:
    """The model in a transition table. `outcome` picks one of several, or is `mean`."""
    return table_model(read_sheet(path, TABLE), discount, outcome, path.stem)


def table_model(sheet: Sheet, discount: Any, outcome: Any, name: str) -> MDP:
    """The model in the columns of a file or a DataFrame."""
    has_intervals = "lower" in sheet and "upper" in sheet and "probability" not in sheet
    if "probability" not in sheet and not has_intervals:
        raise InputError(
            "the header has no column `probability`. Add it; or, if the rows are observed steps, "
            "use `lpmdp fit`."
        )
    sheet, share, notes = _chosen_outcome(sheet, outcome)
    mass = sheet["lower" if has_intervals else "probability"].probabilities()
    if share < 1:
        if has_intervals:
            raise InputError("models with intervals are not averaged. Pick one outcome.")
        mass = Numbers.read(mass.exact * share, "the probabilities")
    listing, sense = read_listing(sheet, mass)
    listing.notes += notes
    if has_intervals:
        listing.upper = sheet["upper"].probabilities()
    elif "lower" in sheet or "upper" in sheet:
        listing.notes.append("Ignored the columns `lower` and `upper`, in favour of `probability`.")

    ends = _ends(sheet, listing) if "terminated" in sheet else np.zeros_like(listing.is_idle)
    _refuse_misspelt_ends(sheet, listing, listing.is_idle & ~ends)
    listing.note_terminal()
    is_terminal = listing.is_idle | ends
    model = listing.model(discount, is_terminal, sense=sense, name=name)
    return _with_radii(model, sheet, listing) if "radius" in sheet else model


def _refuse_misspelt_ends(sheet: Sheet, listing: Listing, is_unmarked: Array) -> None:
    """A state without rows is terminal, so a slip in a next state would end the episode."""
    if not is_unmarked.any():
        return
    states, successor = listing.states, listing.entries.successor
    is_entered_once = np.bincount(successor, minlength=len(states)) == 1
    twins = [way for pair in lookalikes(states) for way in (pair, pair[::-1])]
    for twin, known in *twins, *misspellings(states, is_unmarked & is_entered_once):
        if is_unmarked[twin]:
            sheet["next_state"].refuse(
                successor == twin,
                f"No row starts from it. Did you mean {states[known]!r}? If episodes do end "
                "there, write 1 in a column `terminated`.",
            )


def read_listing(sheet: Sheet, weight: Numbers) -> tuple[Listing, str]:
    """The transitions of a table or a log, and whether its numbers are to be `max` or `min`."""
    words = [word for word in ("reward", "cost") if word in sheet]
    if len(words) != 1:
        raise InputError(
            f"the header has {'both' if words else 'neither'} of the columns `reward` and `cost`. "
            "Give exactly one."
        )
    ids = {role: heading.startswith("id") for role, heading in sheet.headings.items()}
    states, (state, successor) = read_labels(
        [sheet["state"], sheet["next_state"]], "state", ids=ids["state"]
    )
    actions, (action,) = read_labels([sheet["action"]], "action", ids=ids["action"])
    notes = list(sheet.notes) + [
        f"Kept the {labels.noun}s {labels[i]!r} and {labels[j]!r} apart, though they look alike."
        for labels in (states, actions)
        for i, j in lookalikes(labels)[:3]
    ]
    entries = Entries(state, action, successor, weight)
    listing = Listing(states, actions, entries, sheet[words[0]].numbers(), sheet["state"].place)
    return replace(listing, notes=notes), "max" if words == ["reward"] else "min"


def ending_states(sheet: Sheet, listing: Listing, is_left: Array) -> Array:
    """Marks the states that the `terminated` rows enter. No row of `is_left` may leave one."""
    ends = np.zeros(len(listing.states), dtype=bool)
    flags, (state, _, successor, _) = sheet["terminated"].flags(), listing.entries
    ends[successor[flags]] = True
    for row in np.flatnonzero(ends[state] & is_left)[:1]:
        entering = int(np.argmax(flags & (successor == state[row])))
        raise InputError(
            f"{sheet['state'].place(entering)} ends the episode in state "
            f"{listing.states.text(state[row])}, but {sheet['state'].place(int(row))} goes on from "
            "it. Give the ending a state of its own; or, if it was only a time limit, write 0 "
            f"under `{sheet.headings['terminated']}`."
        )
    return ends


def _ends(sheet: Sheet, listing: Listing) -> Array:
    state, _, successor, _ = listing.entries
    ends = ending_states(sheet, listing, (state != successor) | (listing.reward.floats != 0))
    if (looping := ends & ~listing.is_idle).any():
        listing.notes.append(f"Episodes end in {some(listing.states, looping)}: made terminal.")
    return ends


def _chosen_outcome(sheet: Sheet, outcome: Any) -> tuple[Sheet, Fraction, list[str]]:
    """The rows of one of the models in a table, or all rows with the share of each model."""
    if "outcome" not in sheet:
        if outcome is not None:
            raise InputError("it has no column `idoutcome` or `outcome`. Leave out the outcome.")
        return sheet, Fraction(1), []
    outcomes, (codes,) = read_labels([sheet["outcome"]], "outcome")
    if len(outcomes) == 1 and outcome is None:
        return sheet, Fraction(1), []
    if outcome is None:
        raise InputError(
            f"it holds {len(outcomes):,} models, told apart by the column "
            f"`{sheet.headings['outcome']}` ({outcomes}). Pick one with --set outcome="
            f"{outcomes.text(0)}, or average them with --set outcome=mean (in Python, outcome=)."
        )
    if outcome == "mean" and outcome not in outcomes:
        return sheet, Fraction(1, len(outcomes)), [f"Averaged its {len(outcomes):,} models."]
    with located("--set outcome"):
        index = outcomes.index(str(outcome) if str(outcome) in outcomes else outcome)
    note = f"Read outcome {outcomes.text(index)} of {len(outcomes):,}."
    return sheet.only(np.flatnonzero(codes == index)), Fraction(1), [note]


def _with_radii(model: MDP, sheet: Sheet, listing: Listing) -> MDP:
    if not model.has_law:
        raise InputError("it has both intervals and a column `radius`. Keep one.")
    column, (state, action, _, _) = sheet["radius"], listing.entries
    radii, row = column.numbers(), model.choices.rows(state, action)
    source = np.zeros(len(model.choices), dtype=np.int64)
    source[row[::-1]] = np.arange(len(row))[::-1]
    column.refuse(radii.floats < 0, "A radius is at least 0.")
    column.refuse(
        radii.defining != radii.defining[source[row]],
        "An earlier row gives this state and action another one. Repeat the same radius.",
    )
    return model.replace(ball=Wasserstein(model.choices.grid(radii.defining[source], 0)))


def write_csv(model: MDP, path: Path) -> list[str]:
    """Write a transition table. Ids get the headings of CRAAM, which mark them as such."""
    listed = Transitions.of(model, with_unlisted=True)
    states, actions = (
        np.array([label_cell(label) for label in labels], dtype=object)
        for labels in (model.states, model.actions)
    )
    state_ids, action_ids = (
        labels.ids and all(type(label) is int and label >= 0 for label in labels)
        for labels in (model.states, model.actions)
    )
    choices = model.choices
    columns = {
        "idstatefrom" if state_ids else "state": states[choices.state[listed.row]],
        "idaction" if action_ids else "action": actions[choices.action[listed.row]],
        "idstateto" if state_ids else "next_state": states[listed.successor],
    }
    if listed.upper is None:
        columns["probability"] = number_texts(listed.probability)
    else:
        columns["lower"], columns["upper"] = map(number_texts, (listed.probability, listed.upper))
    columns["reward" if model.sense == "max" else "cost"] = number_texts(listed.reward)
    ball: Any = model.ball
    if _has_plain_radii(ball):
        columns["radius"] = number_texts(radii_by_row(ball.radius, choices))[listed.row]
    write_cells(path, list(columns), zip(*columns.values(), strict=True))
    return listed.losses


def _has_plain_radii(ball: Any) -> bool:
    """A column `radius` means a ball of order 1, whose metric is left to the coordinates."""
    if type(ball) is not Wasserstein or isinstance(ball.radius, Fraction | None):
        return False
    return ball.order == 1 and str(ball.metric) in ("None", "euclidean")
