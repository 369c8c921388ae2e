"""Transition tables, with one transition in each row. `layouts.py` makes them of other tables."""

import re
import shlex
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np

from lpmdp.ambiguity.scenarios import Scenarios
from lpmdp.ambiguity.wasserstein import Wasserstein
from lpmdp.arithmetic.arrays import Array, Numbers, first_true
from lpmdp.display import counted
from lpmdp.errors import InputError, NoRewardsError, located
from lpmdp.files import read_text
from lpmdp.formats.assembling import TransitionTable, some
from lpmdp.formats.documents.reading import from_document
from lpmdp.formats.documents.schema import parse_document
from lpmdp.formats.grids import WORKBOOKS, records_grid
from lpmdp.formats.labelling import listed_states, read_labels, stated_order
from lpmdp.formats.layouts import long_table, workbook_table
from lpmdp.formats.sheets import Sheet, listed
from lpmdp.model.building import Entries
from lpmdp.model.cells import position_of
from lpmdp.model.labels import Label, Labels, label_text
from lpmdp.model.mdp import MDP
from lpmdp.model.terminal import stated_payoffs, terminal_mask

#: A state with one of these names needs no other mark to be terminal.
_ENDINGS = re.compile(r"end|done|goal|exit|stop|sink|terminal|absorbing", re.IGNORECASE)


def read_table(
    path: Path,
    discount: Any,
    *,
    sheet: Any = None,
    columns: Any = None,
    rewards: Any = None,
    outcome: Any = None,
    terminal: Any = None,
    states: Any = None,
) -> MDP:
    """The model in a table of text, a workbook, or JSON.

    `sheet` lists those that hold the transitions. `outcome` picks one of several models, or is
    `mean` or `worst`.
    """
    if path.suffix.lower() in WORKBOOKS:
        table = workbook_table(path, columns, rewards, sheet)
    elif sheet is not None:
        raise InputError("it has no parameter 'sheet', for it is no workbook. Leave that out.")
    elif path.suffix.lower() == ".json":
        return _read_json(path, discount, columns, rewards, outcome, terminal, states)
    else:
        table = long_table(path, columns, rewards)
    return table_model(table, discount, outcome, terminal, states, path.stem)


def _read_json(
    path: Path, discount: Any, columns: Any, rewards: Any, outcome: Any, terminal: Any, states: Any
) -> MDP:
    """A model file; or a table's records, alone or under the key `transitions`."""
    document = parse_document(read_text(path), "JSON")
    is_bare = isinstance(document, list) or (
        isinstance(document, dict)
        and all(isinstance(entry, dict) for entry in document.values())  # Nested by state.
        and len(document) > 0
    )
    top = {"transitions": document} if is_bare else document
    if not isinstance(top, dict) or "transitions" not in top or "choices" in top:
        if any(given is not None for given in (columns, rewards, outcome, terminal, states)):
            raise InputError("a model file has no parameters. Edit the file, and leave them out.")
        return from_document(document, path.stem, discount)
    given = {"discount": discount, "terminal": terminal, "states": states}
    discount, terminal, states = (top.get(key) if x is None else x for key, x in given.items())
    if rewards is None and "rewards" in top:
        with located("`rewards`"):
            rewards = records_grid(top["rewards"])
    table = long_table(records_grid(top["transitions"]), columns, rewards)
    if ignored := sorted(top.keys() - {"transitions", "rewards", "name", "sense", *given}):
        table = table.having(f"Ignored the key(s) {listed(ignored)}.")
    model = table_model(table, discount, outcome, terminal, states, top.get("name", path.stem))
    return model.replace(sense=top["sense"]) if "sense" in top else model


def table_model(
    sheet: Sheet, discount: Any, outcome: Any, terminal: Any, states: Any, name: str
) -> MDP:
    """The model in a long table, whatever its source."""
    has_intervals = "probability" not in sheet
    sheet, combined, notes = _chosen_outcome(sheet, outcome)
    mass = sheet["lower" if has_intervals else "probability"].probabilities()
    listing, sense = read_listing(sheet, mass, states)
    listing.notes += notes
    scenarios: dict[Label, TransitionTable] = {}
    if combined:
        if has_intervals:
            raise InputError(
                "models with intervals are not averaged or combined. Pick one outcome."
            )
        if outcome == "worst":
            scenarios = _scenarios(listing, *combined)
        listing.entries = _averaged(listing, *combined, by_pair=outcome == "worst")
    if has_intervals:
        listing.upper = sheet["upper"].probabilities()
    elif "lower" in sheet or "upper" in sheet:
        listing.notes.append("Ignored the columns `lower` and `upper`, in favour of `probability`.")

    is_marked, payoffs = marked_terminal(sheet, listing, terminal)
    is_unmarked = listing.is_idle & ~is_marked
    if states is not None:
        is_entered = np.bincount(listing.entries.successor, minlength=len(is_marked)) > 0
        if (is_absent := is_unmarked & ~is_entered).any():
            absent = some(listing.states, is_absent)
            raise InputError(f"`states` lists {absent}, which no row mentions. Leave that out.")
    if not listing.states.ids:  # In CRAAM's layout, having no rows is the mark.
        _refuse_loose_ends(sheet, listing, is_unmarked)
    _check_lookalikes(sheet, listing)
    listing.note_terminal(is_unmarked)
    settings: dict[str, Any] = {
        "is_terminal": is_marked | is_unmarked,
        "payoffs": payoffs,
        "sense": sense,
    }
    if scenarios and "radius" in sheet:
        raise InputError(
            "it has a column `radius`, but outcome=worst is a set of its own. Keep one."
        )
    models = {}
    for label, table in scenarios.items():
        with located(f"outcome {label_text(label)}"):
            models[label] = table.model(discount, **settings)
    if models:
        settings["ball"] = Scenarios(models)
        own = [f"Outcome {label_text(k)}: {note}" for k, m in models.items() for note in m.notes]
        listing.notes += own[:3]
        listing.entries, listing.reward, _ = listing.merged()  # Across outcomes, none is a repeat.
    model = listing.model(discount, name=name, **settings)
    return _with_radii(model, sheet, listing) if "radius" in sheet else model


def read_listing(sheet: Sheet, weight: Numbers, order: Any) -> tuple[TransitionTable, str]:
    """The transitions of a table or a log, and whether its numbers are to be `max` or `min`.

    `order` lists the states, or is None.
    """
    words = [word for word in ("reward", "cost") if word in sheet]
    if len(words) != 1:
        raise (InputError if words else NoRewardsError)(
            f"the header has {'both' if words else 'neither'} of the columns `reward` and `cost`. "
            + (
                "Keep one: --column cost= or --column reward= leaves out the other."
                if words
                else "Add one, name it with --column reward=HEADING or --column cost=HEADING, or "
                "give a second table with --rewards FILE (in Python, columns= and rewards=)."
            )
        )
    ids = {role: heading.startswith("id") for role, heading in sheet.headings.items()}
    states, (state, successor) = read_labels(
        [sheet["state"], sheet["next_state"]], "state", ids=ids["state"]
    )
    actions, (action,) = read_labels([sheet["action"]], "action", ids=ids["action"])
    entries, reward = Entries(state, action, successor, weight), sheet[words[0]].numbers()
    listing = TransitionTable(
        states, actions, entries, reward, sheet["state"].place, notes=[*sheet.notes]
    )
    if (ordered := stated_order(sheet, states, order)) is not None:
        listing = listing.among(ordered)
    return listing, "max" if words == ["reward"] else "min"


def marked_terminal(
    sheet: Sheet, listing: TransitionTable, terminal: Any, *, is_log: bool = False
) -> tuple[Array, Mapping[Label, Any]]:
    """Marks the states that `terminal` names or `terminated` rows enter, and finds their payoffs.

    A row may start from one, but only to stay there. Its reward is the payoff, unless `terminal`
    states one. A log, though, shows that nothing follows a step that is `terminated`.
    """
    with located("terminal"):
        terminal = listed_states(terminal, listing.states)
    is_terminal = terminal_mask(listing.states, terminal)
    stated = stated_payoffs(terminal) or {}
    if not is_terminal.any() and "terminated" not in sheet:
        return is_terminal, stated
    state, _, successor, weight = listing.entries
    leaves = ((listing.upper or weight).as_given > 0) & (state != successor)
    sheet["state"].refuse(
        is_terminal[state] & leaves,
        "It is given as terminal, but this row leaves it. Do not give it as terminal; or remove "
        "the row; or, if its reward is a payoff, let the row stay in this state.",
    )
    if "terminated" in sheet:
        ends = sheet["terminated"].flags()
        is_terminal[successor[ends]] = True
        goes_on = is_terminal[state] & leaves
        if is_log:
            is_over = np.isin(state, successor[ends & (state != successor)])
            goes_on |= is_over & (listing.reward.floats != 0)
        if (row := first_true(goes_on)) is not None:
            entering = int(np.argmax(ends & (successor == state[row])))
            raise InputError(
                f"{sheet['state'].place(entering)} ends the episode in state "
                f"{listing.states.text(state[row])}, but {sheet['state'].place(row)} goes on from "
                "it. Give the ending a state of its own; or, if it was only a time limit, write 0 "
                f"under `{sheet.headings['terminated']}`."
            )
    is_open = is_terminal.copy()
    is_open[[listing.states.index(label) for label in stated]] = False
    return is_terminal, {**_row_payoffs(sheet, listing, is_open), **stated}


def _row_payoffs(sheet: Sheet, listing: TransitionTable, is_terminal: Array) -> dict[Label, Any]:
    """The reward in the rows of these states. Those that stay count, or else all of them."""
    state, _, successor, _ = listing.entries
    rows = np.flatnonzero(is_terminal[state])
    stays = state[rows] == successor[rows]
    rows = rows[stays | ~np.isin(state[rows], state[rows[stays]])]
    owners, first, owner = np.unique(state[rows], return_index=True, return_inverse=True)
    reward = listing.reward[rows]
    differs = np.zeros(len(state), bool)
    differs[rows] = reward.as_given != reward.as_given[first[owner]]
    sheet["state"].refuse(
        differs,
        "It is terminal, so it has one payoff, but an earlier row gives it another. Give all its "
        "rows the same one. Or, if it has a choice, make it not terminal, and let its rows lead to "
        "a new state `end`.",
    )
    paid = np.flatnonzero(reward.as_given[first])
    if len(paid):
        listing.notes.append(
            f"Took the rows of {counted(len(paid), 'terminal state')} for payoffs, which are paid "
            f"once: {some(listing.states, np.bincount(owners[paid]))}."
        )
    labels = [listing.states[s] for s in owners[paid].tolist()]
    return dict(zip(labels, reward[first[paid]].exact, strict=True))


def _refuse_loose_ends(sheet: Sheet, listing: TransitionTable, is_unmarked: Array) -> None:
    """A slip in a next state, or a file cut short, must not pass for the end of an episode."""
    states, successor = listing.states, listing.entries.successor
    is_loose = is_unmarked.copy()
    for state in np.flatnonzero(is_unmarked).tolist():
        is_loose[state] = not _ENDINGS.fullmatch(str(states[state]))
    if not is_loose.any():
        return
    loose = states[successor[np.argmax(is_loose[successor])]]
    remedy = "No row starts from it"
    if (count := int(is_loose.sum())) > 1:
        remedy += f", nor from {counted(count - 1, 'other state')}"
    remedy += ". "
    if isinstance(loose, str):
        known = {states.text(s).lower(): states[s] for s in np.flatnonzero(~listing.is_idle)[:1000]}
        if close := get_close_matches(loose[:100].lower(), known, n=1, cutoff=0.75):
            remedy += f"Did you mean {known[close[0]]!r}? "
    example = some(states, is_loose) if count <= 8 else "STATE, STATE"
    sheet["next_state"].refuse(
        is_loose[successor],
        f"{remedy}Check that the table is complete. If episodes do end there, write 1 in a column "
        f"`terminated`, or add --set {shlex.quote(f'terminal={example}')} (in Python, terminal=).",
    )


def _check_lookalikes(sheet: Sheet, listing: TransitionTable) -> None:
    """Beside `high`, refuse a state `High` or `#high` that no row leads to. Note other twins."""
    state, _, successor, _ = listing.entries
    if twins := listing.lookalikes["state"]:
        is_entered = np.bincount(successor, minlength=len(listing.states)) > 0
        for known, stray in *twins, *(pair[::-1] for pair in twins):
            if not is_entered[stray]:
                sheet["state"].refuse(
                    state == stray,
                    f"No row leads to it, and others have {listing.states[known]!r}. Spell them "
                    "alike or clearly apart, or remove the row.",
                )
    listing.notes += [
        f"Kept the {labels.noun}s {labels[i]!r} and {labels[j]!r} apart, though they look alike."
        for labels in (listing.states, listing.actions)
        for i, j in listing.lookalikes[labels.noun][:3]
    ]


def _chosen_outcome(
    sheet: Sheet, outcome: Any
) -> tuple[Sheet, tuple[Labels, Array] | None, list[str]]:
    """The rows of one of the models in a table; or all rows, the outcomes, and that of each row."""
    if "outcome" not in sheet:
        if outcome is not None:
            raise InputError("it has no column `idoutcome` or `outcome`. Leave out the outcome.")
        return sheet, None, []
    outcomes, (codes,) = read_labels([sheet["outcome"]], "outcome")
    if len(outcomes) == 1 and outcome is None:
        return sheet, None, []
    if outcome is None:
        raise InputError(
            f"it holds {len(outcomes):,} models, told apart by the column "
            f"`{sheet.headings['outcome']}` ({outcomes}). Pick one with --set outcome="
            f"{outcomes.text(0)}, average them with --set outcome=mean, or let nature pick with "
            "--set outcome=worst (in Python, outcome=)."
        )
    if outcome == "mean" and outcome not in outcomes:
        return sheet, (outcomes, codes), [f"Averaged its {len(outcomes):,} models."]
    if outcome == "worst" and outcome not in outcomes:
        return sheet, (outcomes, codes), ["Its nominal law is the mean of its scenarios."]
    with located("--set outcome"):
        index = position_of(str(outcome), outcomes)
    # A pair that only other outcomes list would be forbidden, or its state would end the episode.
    _, (state,) = read_labels([sheet["state"]], "state")
    actions, (action,) = read_labels([sheet["action"]], "action")
    pair = state * len(actions) + action
    sheet["state"].refuse(
        ~np.isin(pair, pair[codes == index]),
        f"Outcome {outcomes.text(index)} has no row for it and this action. Add that row; or, if "
        "the models differ in their actions, give each a file of its own.",
    )
    note = f"Read outcome {outcomes.text(index)} of {len(outcomes):,}."
    return sheet.only(np.flatnonzero(codes == index)), None, [note]


def _pairs(listing: TransitionTable) -> Array:
    """For each entry, the position of its (state, action) among those that are listed."""
    state, action, _, _ = listing.entries
    return np.unique(state * len(listing.actions) + action, return_inverse=True)[1]


def _averaged(listing: TransitionTable, outcomes: Labels, codes: Array, by_pair: bool) -> Entries:
    """The entries of the mean over all outcomes or, `by_pair`, over those that each pair lists."""
    count: Any = len(outcomes)
    if by_pair:
        pair = _pairs(listing)
        count = np.bincount(np.unique(pair * count + codes) // count)[pair].astype(object)
    mass = Numbers.read(listing.entries.probability.exact / count, "the probabilities")
    return listing.entries._replace(probability=mass)


def _scenarios(
    listing: TransitionTable, outcomes: Labels, codes: Array
) -> dict[Label, TransitionTable]:
    """The transitions of each outcome. A pair that it lacks repeats one that nature has anyway."""
    pair, scenarios, gaps = _pairs(listing), {}, []
    first = np.unique(pair, return_index=True)[1]
    state, action = listing.entries.state[first], listing.entries.action[first]
    for code, label in enumerate(outcomes):
        used = codes[first]
        used[pair[codes == code]] = code
        scenarios[label] = listing.only(np.flatnonzero(codes == used[pair]))
        if len(lacking := np.flatnonzero(used != code)):
            gaps.append(
                f"Outcome {label_text(label)} has no rows for {counted(len(lacking), 'pair')}, "
                f"such as state {listing.states.text(state[lacking[0]])}, action "
                f"{listing.actions.text(action[lacking[0]])}. There it repeats the first listed."
            )
    listing.notes += gaps[:3]
    if len(gaps) > 3:
        listing.notes.append(f"In all, {len(gaps):,} outcomes lack some pair.")
    return scenarios


def _with_radii(model: MDP, sheet: Sheet, listing: TransitionTable) -> MDP:
    if not model.has_law:
        raise InputError("it has both intervals and a column `radius`. Keep one.")
    column, (state, action, _, _) = sheet["radius"], listing.entries
    radii, row = column.numbers(), model.choices.rows(state, action)
    source = np.zeros(len(model.choices), dtype=np.int64)
    listed, first = np.unique(row, return_index=True)
    source[listed] = first
    column.refuse(radii.floats < 0, "A radius is at least 0.")
    column.refuse(
        radii.as_given != radii.as_given[source[row]],
        "An earlier row gives this state and action another one. Repeat the same radius.",
    )
    return model.replace(ball=Wasserstein(model.choices.grid(radii[source].as_argument(), 0)))
