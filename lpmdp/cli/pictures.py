"""Options of the commands that draw or follow one state."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lpmdp.model.mdp import MDP


def plot_savers(**paths: str | None) -> Callable[[Any], None]:
    """A function that saves a result's plots, given as `name=path`. The names are checked now."""
    wanted = {name: path for name, path in paths.items() if path is not None}
    if not wanted:  # Importing matplotlib takes longer than most solves.
        return lambda result: None
    from lpmdp import plots
    from lpmdp.plots.canvas import format_of

    for path in wanted.values():
        format_of(path)

    def save_all(result: Any) -> None:
        for name, path in wanted.items():
            plots.save(getattr(plots, name)(result), path)

    return save_all


def chosen_state(text: str | None, model: "MDP") -> Any:
    """The state that `text` names: `idle`, `3`, `1/2`, `2,0` or `(2, 0)`."""
    from lpmdp.arithmetic.rationals import parse

    if text is None or text in model.states:
        return text
    numbers = tuple(parse(part) for part in text.strip("()[] ").split(","))
    label = text if None in numbers else numbers if len(numbers) > 1 else numbers[0]
    return model.states[model.states.index(label)]
