"""The options that name a true model."""

from typing import TYPE_CHECKING

import click

from lpmdp.cli.options import Command, Options, chosen_model

if TYPE_CHECKING:
    from lpmdp.model.mdp import MDP


def true_options(command: Command) -> Command:
    """Add --true and --true-set."""
    source = click.option(
        "--true",
        "true_model",
        metavar="MODEL",
        help="A model whose transitions are the true kernel.",
    )
    parameters = click.option(
        "--true-set",
        multiple=True,
        metavar="NAME=VALUE",
        help="A parameter in which the true model differs from MODEL; may be repeated.",
    )
    return source(parameters(command))


def chosen_truth(options: Options) -> "MDP | None":
    """The model of --true, or MODEL again with the parameters of --true-set."""
    if not (options["true_model"] or options["true_set"]):
        return None
    source = options["true_model"] or options["model"]
    inherited = options["parameters"] if source == options["model"] else ()
    changes = {"model": source, "parameters": [*inherited, *options["true_set"]]}
    return chosen_model(options | changes)
