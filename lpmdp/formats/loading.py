"""`load`: from a bundled name, a path or a Gymnasium id to a model."""

import inspect
import os
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

from lpmdp.errors import InputError, located, suggestion
from lpmdp.files import PathLike, note_input
from lpmdp.formats.families import read_family
from lpmdp.model.mdp import MDP


class Kind(NamedTuple):
    """A format: its reader and writer in this package, which are imported when needed.

    A reader takes the path and perhaps the discount and the sense. Its keyword-only arguments are
    the user's to set. A writer returns what the format cannot hold.
    """

    reader: str
    writer: str
    #: Whether a file holds all of a model, such as its discount and its ball.
    is_whole: bool


KINDS = {
    ".toml": Kind("documents.reading:read_toml", "documents.writing:write_toml", True),
    ".json": Kind("tables:read_table", "documents.writing:write_json", True),
    ".npz": Kind("archive:read_npz", "archive:write_npz", True),
    ".csv": Kind("tables:read_table", "csv_writing:write_csv", False),
    ".tsv": Kind("tables:read_table", "csv_writing:write_csv", False),
    ".tra": Kind("explicit.prism:read_tra", "explicit.prism_writing:write_tra", False),
    ".drn": Kind("explicit.storm:read_drn", "explicit.storm:write_drn", False),
}
#: Tables are also read from files that are never written.
_READERS = {suffix: kind.reader for suffix, kind in KINDS.items()}
_READERS |= dict.fromkeys([".txt", ".xlsx", ".ods"], "tables:read_table")
_GYMNASIUM = "gym:"


def imported(name: str) -> Any:
    """The reader or writer that a `Kind` names."""
    return resolve_name(f"lpmdp.formats.{name}")


def bundled_models() -> dict[str, Path]:
    """The file of each bundled model, by name."""
    package = Path(__file__).parents[1]  # A wheel has the models inside it, and a clone beside it.
    folder = package / "_models" if (package / "_models").is_dir() else package.parent / "models"
    paths = sorted(folder.iterdir())
    return {
        path.stem.replace("_", "-"): path
        for path in paths
        if path.suffix in (".py", *KINDS) and not path.name.startswith("_")
    }


def lacks_discount(source: PathLike) -> bool:
    """Whether `source` is of a kind that never holds a discount."""
    suffix = Path(source).suffix.lower()
    is_whole = suffix in KINDS and KINDS[suffix].is_whole
    return str(source).startswith(_GYMNASIUM) or (suffix in _READERS and not is_whole)


def load(
    source: PathLike, /, *, discount: Any = None, sense: str | None = None, **parameters: Any
) -> MDP | Any:
    """A bundled model by name, the model in a file, or an environment such as `gym:Taxi-v4`.

    `discount` and `sense` replace the model's own. Other keywords set the parameters of a family
    or an environment, or choose within a file. Only a path that ends in `.py` is ever executed.
    A family may give a `ByStage` of models.

    For a table, `columns={"state": "From"}` gives its own headings, or positions from 1, or a list
    for a state in several columns. `rewards` is a second table, or a sheet of the workbook.

    >>> len(load("coin-toss", coins=20).states)
    21
    """
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"cannot load a value of type {type(source).__name__}. Give a path or a bundled name; "
            "for the objects of other libraries, use `lpmdp.from_dataframe` or the like."
        )
    path = Path(source)
    settings = {
        name: value
        for name, value in (("discount", discount), ("sense", sense))
        if value is not None
    }
    with located(source):
        if str(source).startswith(_GYMNASIUM):
            from lpmdp.formats.environments import read_environment

            model = read_environment(str(source).removeprefix(_GYMNASIUM), discount, parameters)
            return model if sense is None else model.replace(sense=sense)
        if not path.suffix:
            bundled = bundled_models()
            name = str(source).strip().lower().replace("_", "-")
            if name not in bundled:
                raise InputError(
                    "no bundled model has this name, and a file's name needs a suffix such as "
                    f".toml. {suggestion(name, bundled)}"
                )
            path = bundled[name]
        if path.suffix == ".py":
            return read_family(path, settings, parameters)
        return _read_file(path, settings, parameters)


def _read_file(path: Path, settings: dict[str, Any], parameters: dict[str, Any]) -> MDP:
    if (suffix := path.suffix.lower()) not in _READERS:
        from lpmdp.formats.grids import CASSANDRA

        remedy = f"Use one that ends in {', '.join(_READERS)} or .py."
        raise InputError(
            CASSANDRA if suffix in (".mdp", ".pomdp") else f"unknown kind of file. {remedy}"
        )
    note_input(path)
    reader = imported(_READERS[suffix])
    arguments = inspect.signature(reader).parameters
    known = [name for name, argument in arguments.items() if argument.kind is argument.KEYWORD_ONLY]
    if unknown := parameters.keys() - known:
        name = min(unknown)
        remedy = suggestion(name, known) if known else "This kind of file has none."
        raise InputError(f"it has no parameter {name!r}. {remedy}")
    taken = {name: settings.get(name) for name in ("discount", "sense") if name in arguments}
    model: MDP = reader(path, **taken, **parameters)
    changes = {name: value for name, value in settings.items() if name not in taken}
    return model.replace(**changes) if changes else model
