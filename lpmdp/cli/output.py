"""What commands print and how they exit."""

import json
from collections.abc import Callable
from enum import IntEnum
from typing import TYPE_CHECKING, Any, NamedTuple

import click

import lpmdp
from lpmdp.files import writing_together

if TYPE_CHECKING:
    from lpmdp.display import Block, Result


class Exit(IntEnum):
    """The exit codes."""

    DONE = 0
    REFUTED = 1
    BAD_INPUT = 2
    NO_ANSWER = 3
    INTERRUPTED = 130
    CLOSED_PIPE = 141


def save_on_exit(save: Callable[[], object]) -> None:
    """Call `save` when the command ends, even if a closed pipe cuts its printing short."""
    click.get_current_context().call_on_close(save)


def plot_on_exit(result: Any) -> None:
    """Save the plots of `result` that --plot and --policy-plot ask for."""
    asked = click.get_current_context().params
    paths = {"draw": asked["plot"], "policy": asked.get("policy_plot")}

    def save_all() -> None:
        with writing_together():
            for name in filter(paths.get, paths):
                lpmdp.plots.save(getattr(lpmdp.plots, name)(result), paths[name])

    save_on_exit(save_all)


class Output(NamedTuple):
    """Stands in for a `Result` where a command adds to one, or has none.

    Only the function that is needed is called. `blocks` may also give finished text.
    """

    blocks: Callable[[], "list[Block] | str"]
    to_dict: Callable[[], dict[str, Any]]


def emit(result: "Result | Output", code: Exit = Exit.DONE) -> None:
    """Print `result` in the form that the command was asked for. A `code` above 0 then ends it."""
    asked = click.get_current_context().params
    if asked["as_json"]:
        items = result.to_dict().items()
        lines = (f"  {json.dumps(key)}: {json.dumps(x, allow_nan=False)}" for key, x in items)
        click.echo("{\n" + ",\n".join(lines) + "\n}")
    elif shown := result.blocks():
        if not isinstance(shown, str):
            from lpmdp import display  # It loads gmpy2, which `check` does without.

            shown = (display.as_paper_tables if asked.get("latex") else display.as_text)(shown)
        click.echo(shown)
    if code != Exit.DONE:
        click.get_current_context().exit(code)
