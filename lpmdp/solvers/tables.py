"""A solution as a table: a pandas DataFrame, or a CSV file that is also a policy file."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from lpmdp.errors import InputError
from lpmdp.files import PathLike
from lpmdp.model.cells import label_cell, number_cell, write_cells

if TYPE_CHECKING:
    from lpmdp.solvers.solution import Solution


def solution_frame(solution: "Solution") -> Any:
    """The columns `state`, `value` and `action`, with the setting and the error bound in `attrs`.

    A randomised policy has a row for each action played, and a column `probability`.
    """
    import pandas as pd

    header, rows = _table(solution)
    frame = pd.DataFrame(rows, columns=header)
    if None in solution.policy:  # Or pandas would turn the action 1 into 1.0, beside a NaN.
        frame["action"] = pd.Series([row[2] for row in rows], dtype=object)
    frame.attrs["setting"] = solution.setting.description()
    frame.attrs[accuracy_name(solution)] = solution.error_bound
    return frame


def write_solution(solution: "Solution", path: PathLike) -> None:
    """Write the table of `solution_frame`, with a column `error_bound`, as CSV or TSV."""
    if Path(path).suffix.lower() not in (".csv", ".tsv"):
        raise InputError(f"{path}: a solution is written as a table. End the name in .csv or .tsv.")
    header, rows = _table(solution)
    error = number_cell(solution.error_bound)
    cells = (
        [
            label_cell(state),
            number_cell(value),
            "" if action is None else label_cell(action),
            *map(number_cell, weight),
            error,
        ]
        for state, value, action, *weight in rows
    )
    write_cells(path, [*header, accuracy_name(solution)], cells)


def accuracy_name(solution: "Solution") -> str:
    """What a table calls the error, which is no bound unless it is proved."""
    return "error_bound" if solution.is_proved else "error_estimate"


def _table(solution: "Solution") -> tuple[list[str], list[tuple[Any, ...]]]:
    rows = list(zip(solution.model.states, solution.value.tolist(), solution.policy, strict=True))
    if not any(isinstance(decision, dict) for decision in solution.policy):
        return ["state", "value", "action"], rows
    return ["state", "value", "action", "probability"], [
        (state, value, *played)
        for state, value, decision in rows
        for played in (decision if isinstance(decision, dict) else {decision: 1}).items()
    ]
