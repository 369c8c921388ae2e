"""`lpmdp models`, `info` and `convert`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from lpmdp.cli import options as shared
from lpmdp.cli.output import Output, emit
from lpmdp.files import read_text, refuse_overwriting

if TYPE_CHECKING:
    from lpmdp.display import Table


@click.command("models", short_help="List the bundled models.")
@shared.json_option
def models_command(**options: Any) -> None:
    """List the bundled models and their parameters, which --set changes.

    \b
    Example:
      lpmdp models
    """
    from lpmdp.delegation.examples import BUNDLED
    from lpmdp.display import json_ready
    from lpmdp.formats.families import family_parameters
    from lpmdp.formats.loading import bundled_models

    models: list[dict[str, Any]] = [
        {
            "name": name,
            "description": read_text(path).splitlines()[0].strip('"# '),
            "parameters": family_parameters(path) if path.suffix == ".py" else {},
        }
        for name, path in bundled_models().items()
    ]
    problems = [
        {"name": name, "description": str(build.__doc__).splitlines()[0]}
        for name, build in BUNDLED.items()
    ]
    emit(
        Output(
            lambda: [_table(models), "Problems for `lpmdp delegate`:", _table(problems)],
            lambda: json_ready({"models": models, "delegation_problems": problems}),
        )
    )


def _table(entries: list[dict[str, Any]]) -> "Table":
    from lpmdp.display import Table

    rows = []
    for entry in entries:
        rows.append([entry["name"], entry["description"]])
        if settings := [f"{name}={x}" for name, x in entry.get("parameters", {}).items()]:
            rows.append(["", f"with {', '.join(settings)}"])
    return Table([], rows, "ll")


@click.command("info", short_help="Describe a model.")
@shared.model_options
@click.option(
    "--start",
    metavar="STATE",
    help="Where to reach from.  [default: the initial states, or the first that is not terminal]",
)
@shared.json_option
def info_command(**options: Any) -> None:
    """Describe MODEL: its sizes, its structure, and every repair made while reading it.

    \b
    Example:
      lpmdp info coin-toss --set coins=20
    """
    from lpmdp.cli.summary import ModelSummary
    from lpmdp.formats.loading import lacks_discount

    # No fact depends on the discount, so a file that holds none needs none.
    has_discount = options["discount"] is not None or not lacks_discount(options["model"])
    model = shared.chosen_model(options if has_discount else options | {"discount": "1/2"})
    emit(ModelSummary(model, options["start"], has_discount))


@click.command("convert", short_help="Translate a model into another format.")
@shared.model_options
@click.argument("out")
@shared.ball_options
@shared.json_option
def convert_command(**options: Any) -> None:
    """Write MODEL to OUT, a .toml, .json, .npz, .csv, .tsv, .tra or .drn file.

    The first three hold everything, so the options that complete a model need stating only once.
    For the others, the command says what they cannot hold.

    \b
    Example:
      lpmdp convert machine-replacement machine.csv
      lpmdp convert machine.csv machine.toml --discount 0.8 --radius 1/4
    """
    from lpmdp.formats.documents.schema import NO_RADIUS
    from lpmdp.formats.loading import lacks_discount
    from lpmdp.formats.saving import write_model

    source, out = options["model"], options["out"]
    refuse_overwriting(source, out)
    if options["discount"] is None and lacks_discount(source) and lacks_discount(out):
        options["discount"] = "1/2"  # Neither file holds one, so any will do.
    model = shared.chosen_model(options)
    ball: Any = shared.chosen_ball(options, model)
    if ball is not None:
        # Finds a missing metric or rule now, and not when the file is first used.
        if getattr(ball, "radius", 0) is not None:
            ball.around(model)
        elif getattr(ball, "metric", None) is not None:
            replace(ball, radius=0).around(model)
        model = model.replace(ball=ball)
    losses = write_model(model, out)
    notes = [note for note in model.notes if note != NO_RADIUS]  # It matters only to a solve.
    lines = [*notes, f"Wrote {out}.{'' if losses else ' It holds the whole model, exactly.'}"]
    lines += [f"It cannot hold {loss}." for loss in losses]
    emit(Output(lambda: ["\n".join(lines)], lambda: {"out": out, "notes": notes, "losses": losses}))
