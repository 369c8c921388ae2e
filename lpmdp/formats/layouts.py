"""From the layouts in which people keep a model to one long table: a transition in each row."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lpmdp.arithmetic.arrays import Array, first_true
from lpmdp.display import counted
from lpmdp.errors import InputError, located, suggestion
from lpmdp.files import read_text
from lpmdp.formats.columns import Column, is_amount
from lpmdp.formats.documents.schema import parse_document
from lpmdp.formats.grids import (
    WORKBOOKS,
    Grid,
    Workbook,
    frame_grid,
    no_header,
    records_grid,
    text_grid,
)
from lpmdp.formats.headings import Layout, likeness, named_by, simplified
from lpmdp.formats.labelling import read_labels
from lpmdp.formats.sheets import CHAIN_ACTION, Sheet, listed
from lpmdp.model.kernel import SUM_TOLERANCE
from lpmdp.model.parameters import several

TABLE = Layout(
    ("state", "action", "next_state"),
    ("probability", "lower", "upper", "reward", "cost", "radius", "terminated", "outcome"),
    "state, action, next_state, probability, reward",
    across="state",
)
_REWARDS = Layout(
    ("state",), ("action", "next_state", "reward", "cost"), "state, action, reward", across="action"
)
_AMOUNTS = re.compile(r"(reward|cost|profit|payoff)s?", re.IGNORECASE)
#: In a matrix, each of these is an empty cell.
_DASHES = ["-", "–", "—"]
_KEYS = TABLE.required
#: Stands for the heading of the actions where a sheet's name gives the action.
_SHEET = "the sheet's name"


def read_grid(source: Any, layout: Layout) -> Grid:
    """The one table in a file of any kind, or in a DataFrame."""
    if not isinstance(source, str | os.PathLike):
        return source if isinstance(source, Grid) else frame_grid(source)
    path = Path(source)
    if path.suffix.lower() == ".json":
        return records_grid(parse_document(read_text(path), "JSON"), path.stem)
    if path.suffix.lower() not in WORKBOOKS:
        return text_grid(path, layout)
    book = Workbook(path)
    grids = [grid for name in book.sheets if (grid := book.grid(name, layout))]
    if len(grids) > 1:
        names = listed([grid.name for grid in grids])
        raise InputError(f"the sheets {names} each hold a table. Keep one, or hide the others.")
    if not grids:
        raise no_header(layout, " in any sheet")
    return grids[0]


def long_table(source: Any, columns: Any, rewards: Any) -> Sheet:
    """The transitions in a file or a DataFrame. See `lpmdp.load` for the other arguments."""
    layout = TABLE.naming(columns)
    own = layout if rewards is None else layout.without("reward", "cost")
    grid = read_grid(source, own)
    table = _transitions(grid, own) or _refuse_layout(grid, own)
    return _completed(replace(table, layout=layout), rewards)


def workbook_table(path: Path, columns: Any, rewards: Any, sheets: Any) -> Sheet:
    """The transitions in one sheet, or in a sheet for each action. Another may hold the rewards."""
    layout, book = TABLE.naming(columns), Workbook(path)
    names = list(book.sheets)
    if sheets is not None:
        is_list = isinstance(sheets, str) and sheets not in names
        names = [str(x).strip() for x in (sheets.split(",") if is_list else several(sheets))]
        for name in set(names) - book.sheets.keys():
            raise InputError(f"it shows no sheet {name!r}. {suggestion(name, book.sheets)}")
    own = layout if rewards is None else layout.without("reward", "cost")
    apart = rewards if isinstance(rewards, str) else None
    grids = {name: book.grid(name, own) for name in names if name != apart}
    tables = {}
    for name, grid in grids.items():
        is_rewards = len(names) > 1 and _AMOUNTS.fullmatch(name.strip())
        if grid and not is_rewards and (table := _transitions(grid, own, name)):
            tables[name] = table
    if not tables:
        for grid in filter(None, grids.values()):
            _refuse_layout(grid, own)
        raise no_header(layout, " in any sheet")

    unused = [name for name in [*book.sheets, *book.hidden] if name not in tables]
    table = replace(_stacked(tables), layout=layout)
    if rewards is None and not ("reward" in table or "cost" in table):
        found = [x for x in book.sheets if x in unused and _holds_rewards(book, x, layout)]
        if len(found) > 1:
            raise InputError(f"{listed(found)} may each hold the rewards. Add --rewards SHEET.")
        rewards = found[0] if found else None
    if isinstance(rewards, str) and rewards in unused and rewards in book.sheets:
        unused.remove(name := rewards)
        if (rewards := book.grid(name, _reward_layout(layout))) is None:
            raise no_header(_REWARDS, f" in the sheet {name!r}")
    for name in unused if sheets is None else ():
        grid = book.grid(name, _REWARDS) if name in book.sheets else None
        if grid and _naming(grid, table["state"], set()):
            raise InputError(
                f"the sheet {name!r} has states for headings, but is no table of transitions. If "
                "it is an action, give it a row and a column for each state; if not, list the "
                "sheets of transitions with --set sheet=A,B (in Python, sheet=)."
            )
    notes = [f"Ignored the sheet(s) {listed(unused)}."] if unused else []
    return _completed(table.having(*notes), rewards)


def _holds_rewards(book: Workbook, name: str, layout: Layout) -> bool:
    layout = _reward_layout(layout)
    grid = book.grid(name, layout)
    return bool(
        grid and (_AMOUNTS.search(name) or {"reward", "cost"} & {*layout.roles(grid.header)})
    )


def _stacked(tables: dict[str, Sheet]) -> Sheet:
    """One table from a sheet for each action."""
    (name, first), *others = tables.items()
    if not others:
        return first
    for other, table in tables.items():
        if table.headings["action"] != _SHEET:
            raise InputError(
                f"the sheets {listed([*tables])} each hold transitions, and {other!r} has actions "
                "of its own. Pick with --set sheet=NAME (in Python, sheet=)."
            )
        for role in sorted(table.columns.keys() ^ first.columns.keys()):
            raise InputError(
                f"only one of the sheets {name!r} and {other!r} has a column `{role}`. Give both "
                "the same columns, or list the sheets of the actions with --set sheet=A,B."
            )
    parts = list(tables.values())
    return replace(
        first,
        columns={role: Column.stacked([part[role] for part in parts]) for role in first.columns},
        spare=[column for part in parts for column in part.spare],
        notes=[f"Took the sheets {listed([*tables])} for the actions."]
        + [note for part in parts for note in part.notes],
        orders=first.orders if all(part.orders == first.orders for part in parts) else {},
    )


def _transitions(grid: Grid, layout: Layout, sheet: str | None = None) -> Sheet | None:
    """A long or a wide table as a long one, or None if it is neither."""
    roles = layout.roles(grid.header)
    is_long = "next_state" in roles and ("probability" in roles or "lower" in roles)
    table = None if is_long else _melted(grid, layout)
    if table is None and "next_state" not in roles:
        return None
    is_wide, table = table is not None, table or Sheet.of(grid, layout)
    if "action" in table:
        return table
    table = table.with_action(sheet or CHAIN_ACTION, is_sure=is_wide)
    return replace(table, headings={**table.headings, "action": _SHEET}) if sheet else table


def _refuse_layout(grid: Grid, layout: Layout) -> Sheet:
    table = Sheet.of(grid, layout)
    table.require("state")
    raise table.lacking(
        "next_state",
        " In a wide table, head a column of probabilities with each state. If the rows are "
        "observed steps, use `lpmdp fit`.",
    )


def _by_first_column(grid: Grid, layout: Layout) -> Layout:
    """A matrix needs no heading for its states, which are in the first column in use."""
    roles = layout.roles(grid.header)
    first = next((i for i, column in enumerate(grid.columns) if not column.is_blank.all()), 0)
    if "state" in roles:  # Unless that heading is itself a state, as `S` is beside `I` and `R`.
        column = grid.columns[first]
        if column.cells.dtype != object or grid.header[roles["state"][0]] not in column.distinct[0]:
            return layout
    elif roles.get("action") == [first]:
        first += 1
    return replace(layout, named={"state": [str(first + 1)], **layout.named})


def _melted(grid: Grid, layout: Layout) -> Sheet | None:
    """The long form of a table with a column for each next state, or None if it has none."""
    # States may be called `S`, `R` or `done`, and so they come before the roles of those names.
    layout = _by_first_column(grid, layout)
    roles = layout.roles(grid.header)
    if len(roles.get("state", ())) != 1:
        return None
    state = grid.columns[roles["state"][0]]
    taken = {i for role in ("state", *layout.named) for i in roles.get(role, ())}
    across = _naming(grid, state, taken)
    if not across:
        return None
    wide = replace(
        layout, required=("state",), optional=("action", "reward", "cost", "radius", "outcome")
    )
    table = Sheet.of(_without(grid, across), wide)
    if "action" not in table and "outcome" not in table:
        codes = state.distinct[1]
        if len(np.unique(codes)) < len(codes):
            raise table.lacking("action", " A chain without actions has one row for each state.")

    row, which, mass = _cells(grid, across)
    weights = mass.probabilities()
    sums = np.bincount(row, weights.floats, len(state.cells))
    if (sums < 1 - SUM_TOLERANCE).any():  # States that have no rows.
        more = [x for x in table.spare if _may_be_probabilities(x)]
        across |= {i: x.noun for i, x in enumerate(grid.columns) if x in more}
        across = dict(sorted(across.items()))
        table = replace(table, spare=[x for x in table.spare if x not in more])
        row, which, mass = _cells(grid, across)
        weights = mass.probabilities()
    if not weights.as_given.all():
        kept = np.flatnonzero(weights.as_given)
        row, which, mass = row[kept], which[kept], mass.only(kept)
    is_empty = np.bincount(row, minlength=len(state.cells)) == 0
    for word in table.columns.keys() & {"reward", "cost"}:
        table[word].refuse(
            is_empty & ~table[word].is_blank,
            "But its row has no probabilities. Fill them in; or, to forbid the action here, empty "
            "this cell.",
        )
    notes = []
    if (empty := first_true(is_empty)) is not None:
        count = counted(int(is_empty.sum()), "row")
        notes = [f"Left out {count} without probabilities, from {state.place(empty)} on."]
    if not len(row):
        raise InputError(f"{state.place(0)}: no row has any probability. Fill them in.")
    has_names = any(isinstance(label, str) for label in across.values())
    labels = np.fromiter(across.values(), object if has_names else state.cells.dtype)
    table = table.only(row).having(
        *notes, next_state=replace(mass, cells=labels[which]), probability=mass
    )
    return replace(table, layout=layout, orders={"next_state": list(map(str, labels))})


def _without(grid: Grid, across: dict[int, Any]) -> Grid:
    """With no heading over these columns, so that none of them gets a role."""
    columns = [replace(x, noun="") if i in across else x for i, x in enumerate(grid.columns)]
    return replace(grid, columns=columns)


def _naming(grid: Grid, labels: Column, taken: set[int]) -> dict[int, Any]:
    """The columns whose heading names a cell of `labels`, with that cell."""
    exact = {str(cell): cell for cell in labels.distinct[0]}
    alike = {likeness(text): cell for text, cell in exact.items()}
    across: dict[int, Any] = {}
    for index, heading in enumerate(grid.header):
        found = [exact[heading]] if heading in exact else []
        found += [alike[key] for key in named_by(heading) if key in alike]
        if heading and found and index not in taken:
            across[index] = found[0]
    if len(set(across.values())) < len(across):
        twice = max(across.values(), key=[*across.values()].count)
        raise InputError(f"two columns are headed {twice!r}. Keep one.")
    return across


def _cells(grid: Grid, across: dict[int, Any]) -> tuple[Array, Array, Column]:
    """The cells of these columns that are not empty, row by row: their rows, columns and values."""
    parts = [grid.columns[index] for index in across]
    parts = [
        x.filled(np.isin(x.cells, _DASHES), "") if x.cells.dtype == object else x for x in parts
    ]
    row, which = np.nonzero(~np.column_stack([part.is_blank for part in parts]))

    def place(k: int) -> str:
        return f"{parts[0].place(int(row[k]))}, under {parts[which[k]].noun!r}"

    cells = np.column_stack([part.cells for part in parts])[row, which]
    return row, which, replace(parts[0], cells=cells, noun="probability", place=place)


def _may_be_probabilities(column: Column) -> bool:
    cells = column.only(np.flatnonzero(~column.is_blank & ~np.isin(column.cells, _DASHES)))
    if simplified(column.noun) in ("total", "sum", "rowsum", "check") or not len(cells.cells):
        return False
    return all(is_amount(str(cell)) for cell in cells.distinct[0]) and bool(
        (cells.numbers().floats <= 1).all()
    )


def _completed(table: Sheet, rewards: Any) -> Sheet:
    table.require("state")
    if "probability" not in table and not ("lower" in table and "upper" in table):
        raise table.lacking(
            "probability",
            " Sure moves have the probability 1. For observed steps, use `lpmdp fit`.",
        )
    table = _with_endings(table)
    if isinstance(rewards, str) and rewards == "none":
        nothing = Column(np.zeros(len(table["state"].cells)), "reward", table["state"].place)
        return replace(table, columns={**table.columns, "reward": nothing}).finished()
    return with_rewards(table, rewards).finished()


def _with_endings(table: Sheet) -> Sheet:
    """Complete each row that has no action and only says that its state is terminal."""
    state, action, successor = table["state"], table["action"], table["next_state"]
    if not action.is_blank.any() or action.is_blank.all():
        return table
    codes = state.distinct[1]
    stays = successor.is_blank | (successor.cells.astype(str) == state.cells.astype(str))
    is_end = action.is_blank & stays & ~np.isin(codes, codes[~action.is_blank])
    is_end &= ~successor.is_blank | np.isin(state.cells.astype(str), successor.cells.astype(str))
    numbers = {"probability": 1, "lower": 1, "upper": 1, "reward": 0, "cost": 0, "radius": 0}
    filled = {
        role: table[role].filled(is_end & table[role].is_blank, value)
        for role, value in numbers.items()
        if role in table
    }
    flags = table["terminated"].flags() if "terminated" in table else np.zeros(len(codes), bool)
    for word in filled.keys() & {"reward", "cost"}:
        action.refuse(
            is_end & ~flags & (filled[word].numbers().floats != 0),
            f"Fill it in; or, if this state is terminal and its {word} a payoff, write 1 in a "
            "column `terminated`.",
        )
    notes = []
    if (row := first_true(is_end & ~flags)) is not None:
        count = counted(int((is_end & ~flags).sum()), "row")
        notes = [f"Took {count} without an action for terminal states, from {state.place(row)} on."]
    return table.having(
        *notes,
        action=action.filled(is_end, action.cells[action.is_blank.argmin()]),
        next_state=successor.filled(is_end, state.cells),
        terminated=replace(state, cells=(flags | is_end).astype(int)),
        **filled,
    )


def _reward_layout(layout: Layout) -> Layout:
    """A second table shares the user's headings, but not the positions."""
    others = set(layout.named).difference(_REWARDS.required, _REWARDS.optional)
    return replace(_REWARDS, named=layout.without(*layout.by_position, *others).named)


def with_rewards(table: Sheet, source: Any) -> Sheet:
    """`table` with the rewards or costs of a second one, if there is a `source`."""
    if source is None:
        return table
    if "reward" in table or "cost" in table:
        raise InputError("it has rewards or costs of its own. Remove them, or leave out --rewards.")
    with located(source if isinstance(source, str | os.PathLike) else "the rewards"):
        second, word = _reward_table(source, table)
        codes = {
            role: read_labels([table[role], second[role]], table[role].noun)[1]
            for role in _KEYS
            if role in second
        }
        ours, theirs = _keys(list(codes.values()))
        second["state"].refuse(
            ~np.isin(np.arange(len(theirs)), np.unique(theirs, return_index=True)[1]),
            f"An earlier row already gives this {word}. Keep one.",
        )
        amounts = second[word].numbers()
        for role in second.columns.keys() & {"state", "action"}:
            known, given = codes[role]
            second[role].refuse(
                ~np.isin(given, known) & (amounts.floats != 0),
                f"No transition is listed for this {role}. Correct it, or list its transitions: "
                "a terminal state's stay where they are.",
            )
    order = np.argsort(theirs)
    match = order[np.minimum(np.searchsorted(theirs[order], ours), len(order) - 1)]
    if (row := first_true(theirs[match] != ours)) is not None:
        what = ", ".join(f"{table[r].noun} {table[r].cells[row]}" for r in _KEYS if r in second)
        raise InputError(
            f"{table['state'].place(row)}: the table of {word}s has none for {what}. Add it there."
        )
    notes = [f"In the table of {word}s: {note}" for note in second.notes]
    if unused := len(theirs) - int(np.count_nonzero(np.bincount(match))):
        notes.append(f"Ignored {counted(unused, word)} for which no transition is listed.")
    return table.having(*notes, **{word: second[word].only(match)})


def _reward_table(source: Any, table: Sheet) -> tuple[Sheet, str]:
    """The long form of a table of rewards, which may have a column for each action."""
    layout = _reward_layout(table.layout)
    grid = read_grid(source, layout)
    found = layout.roles(grid.header)
    layout = replace(layout, named={r: x for r, x in layout.named.items() if r in found})
    layout = _by_first_column(grid, layout)
    words = sorted({"reward", "cost"} & found.keys())
    states = {*layout.roles(grid.header)["state"]}
    across = _naming(grid, table["action"], states)
    # In a matrix, `cost` may head the states, or be an action.
    if len(words) == 1 and not (across and {*across, *states}.intersection(found[words[0]])):
        second = Sheet.of(grid, layout)
        if words[0] not in second:  # It was the first column, and so was taken for the states.
            raise InputError("it has no column `state`. Add one.")
        return second.finished(), words[0]
    if not across:
        raise InputError(
            "it needs one column `reward` or `cost`, or a column for each action. Its columns are "
            f"{listed(grid.header)}."
        )
    second = Sheet.of(_without(grid, across), replace(layout, optional=()))
    for column in second.spare:
        if all(is_amount(str(cell)) for cell in column.distinct[0] if cell != ""):
            raise InputError(
                f"no transition has the action {column.noun!r}. Correct it, or remove the column."
            )
    word = "cost" if "cost" in f"{grid.name} {grid.header[0]}".lower() else "reward"
    row, which, amounts = _cells(grid, across)
    if not len(row):
        raise InputError(f"it has no {word}s. Fill them in.")
    action = replace(amounts, cells=np.fromiter(across.values(), object)[which])
    return second.only(row).having(action=action, **{word: amounts}).finished(), word


def _keys(codes: Sequence[Sequence[Array]]) -> Sequence[Array]:
    """For the rows of two tables, numbers that agree where their codes for all labels do."""
    keys, *others = (np.concatenate(pair, dtype=np.int64) for pair in codes)
    for column in others:
        size = int(column.max()) + 1
        if int(keys.max()) * size > 2**62:
            keys = np.unique(keys, return_inverse=True)[1]
        keys = keys * size + column
    return np.split(keys, [len(codes[0][0])])
