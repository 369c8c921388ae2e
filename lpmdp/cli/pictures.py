"""The options that name a plot's file."""

from collections.abc import Callable
from typing import Any

from lpmdp.files import require_folder, writing_together


def plot_savers(**paths: str | None) -> Callable[[Any], None]:
    """A function that saves a result's plots, given as `name=path`. The names are checked now."""
    wanted = {name: path for name, path in paths.items() if path is not None}
    if not wanted:  # Importing matplotlib takes longer than most solves.
        return lambda result: None
    from lpmdp import plots
    from lpmdp.plots.canvas import format_of

    for path in wanted.values():
        format_of(path)
        require_folder(path)

    def save_all(result: Any) -> None:
        with writing_together():
            for name, path in wanted.items():
                plots.save(getattr(plots, name)(result), path)

    return save_all
