"""`load`: from a bundled name or a path to a model."""

from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import Any

from lpmdp.errors import InputError, located, suggestion
from lpmdp.files import PathLike
from lpmdp.formats.document import read_json, read_toml
from lpmdp.formats.families import read_family
from lpmdp.model.mdp import MDP

_READERS: dict[str, Callable[[Path], MDP]] = {".toml": read_toml, ".json": read_json}


def bundled_models() -> dict[str, Path]:
    """The file of each bundled model, by name."""
    paths = sorted(Path(str(files("lpmdp._models"))).iterdir())
    return {
        path.stem.replace("_", "-"): path
        for path in paths
        if path.suffix in (".py", *_READERS) and not path.name.startswith("_")
    }


def load(
    source: PathLike, /, *, discount: Any = None, sense: str | None = None, **parameters: Any
) -> MDP:
    """A bundled model by name, or the model in a file. Keywords set a family's parameters.

    `discount` and `sense` replace the model's own. Only a path that ends in `.py` is ever executed.

    >>> len(load("coin-toss", coins=20).states)
    21
    """
    path = Path(source)
    settings = {
        name: value
        for name, value in (("discount", discount), ("sense", sense))
        if value is not None
    }
    with located(source):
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
        if path.suffix.lower() not in _READERS:
            raise InputError(
                f"unknown kind of file. Use one that ends in {', '.join(_READERS)} or .py."
            )
        for name in parameters:
            raise InputError(f"it has no parameter {name!r}: only Python families have parameters.")
        model = _READERS[path.suffix.lower()](path)
        return model.replace(**settings) if settings else model
