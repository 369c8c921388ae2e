"""`lpmdp models`."""

from typing import Any

import click

from lpmdp.cli import options as shared
from lpmdp.cli.output import print_json


@click.command("models", short_help="List the bundled models.")
@shared.json_option
def command(as_json: bool) -> None:
    """List the bundled models and their parameters, which --set changes.

    \b
    Example:
      lpmdp models
    """
    from lpmdp.display import Table, as_text
    from lpmdp.files import read_text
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
    if as_json:
        print_json({"models": models})
        return
    rows = []
    for model in models:
        rows.append([model["name"], model["description"]])
        if model["parameters"]:
            rows.append(
                [
                    "",
                    "with "
                    + ", ".join(f"{name}={value}" for name, value in model["parameters"].items()),
                ]
            )
    click.echo(as_text([Table([], rows, "ll")]))
