"""`save`: from a model to a file of the kind that its suffix names."""

import logging
from importlib import import_module
from pathlib import Path

from lpmdp.errors import InputError
from lpmdp.files import PathLike
from lpmdp.model.mdp import MDP

#: The module and function of each writer. A writer returns what its format cannot hold.
_WRITERS = {
    ".toml": ("document_writing", "write_toml"),
    ".json": ("document_writing", "write_json"),
}


def save(model: MDP, path: PathLike) -> None:
    """Write `model`, with its own ball, so that `load` gives it back exactly.

    What the format cannot hold is logged as a warning.
    """
    for loss in write_model(model, path):
        logging.getLogger("lpmdp").warning("%s: %s", path, loss)


def write_model(model: MDP, path: PathLike) -> list[str]:
    """Write the file, and return a sentence for each thing that it cannot hold."""
    suffix = Path(path).suffix.lower()
    if suffix not in _WRITERS:
        raise InputError(
            f"{path}: unknown kind of file to write. Use one that ends in {', '.join(_WRITERS)}."
        )
    module, function = _WRITERS[suffix]
    losses: list[str] = getattr(import_module(f"lpmdp.formats.{module}"), function)(
        model, Path(path)
    )
    return losses
