"""`lpmdp simulate`."""

from typing import TYPE_CHECKING, Any

import click

from lpmdp.cli import options as shared
from lpmdp.cli.output import finally_do, labels, print_json
from lpmdp.errors import InputError

if TYPE_CHECKING:
    from lpmdp.model.mdp import MDP


@click.command("simulate", short_help="Compare the robust and the ordinary policy in some world.")
@shared.model_options
@shared.ball_options
@click.option(
    "--under",
    metavar="true|nominal|worst|MODEL",
    help="The world's kernel; worst is each policy's own worst case.  [default: true]",
)
@click.option(
    "--under-set",
    multiple=True,
    metavar="NAME=VALUE",
    help="A parameter in which the world differs from MODEL; may be repeated.",
)
@click.option(
    "--policy",
    metavar="A0,A1,...|FILE",
    help="Your own policy, in place of the robust one: a list, or a .csv or .json file.",
)
@click.option("--state", metavar="STATE", help="The first state.  [default: a random one]")
@click.option(
    "--episodes", default="10000", show_default=True, metavar="COUNT", help="The sample size."
)
@click.option(
    "--confidence", default="0.95", show_default=True, metavar="P", help="Of the intervals."
)
@shared.backend_options
@shared.seed_option
@click.option("--plot", metavar="FILE", help="Save the returns as .png, .svg or .pdf.")
@shared.json_option
def command(**options: Any) -> None:
    """Sample what the robust policy of MODEL earns, against the ordinary one, if MODEL is wrong.

    \b
    Example:
      lpmdp simulate coin-toss --radius 1 --under-set bias=0.7
    """
    from lpmdp.cli.pictures import plot_savers
    from lpmdp.learning.simulation import simulate
    from lpmdp.solvers.solving import solve
    from lpmdp.teaching.typed import typed_label

    save_plots = plot_savers(returns=options["plot"])
    model = shared.chosen_model(options)
    ball, backend = shared.chosen_ball(options, model), shared.backend_settings(options)
    # A model that has only intervals has no ordinary policy.
    policies = {"ordinary": solve(model, **backend).policy} if model.has_law else {}
    if options["policy"] is not None:
        policies = {"given": _given_policy(options["policy"], model), **policies}
    elif ball is not None:
        policies = {"robust": solve(model, ball, **backend).policy, **policies}
    (name, policy), *rivals = policies.items()
    result = simulate(
        model,
        policy,
        ball,
        under=_world(options),
        against=policies["ordinary"] if rivals else None,
        names=(name, "ordinary"),
        start=None if options["state"] is None else typed_label(options["state"], model.states),
        **{name: options[name] for name in ("episodes", "confidence", "seed")},
        **backend,
    )
    finally_do(save_plots, result)
    if options["as_json"]:
        print_json(
            {
                "setting": [*result.setting.description().splitlines(), result.account],
                "states": labels(model.states),
                "confidence": result.confidence,
                "policies": [
                    {"name": name, **estimate._asdict(), "policy": labels(policies[name])}
                    for name, estimate in zip(result.names, result.estimates, strict=True)
                ],
                "difference": result.difference and result.difference._asdict(),
            }
        )
    else:
        click.echo(result)


def _given_policy(text: str, model: "MDP") -> tuple[Any, ...]:
    from lpmdp.formats.policies import is_policy_file, read_policy_file
    from lpmdp.solvers.policies import read_policy
    from lpmdp.teaching.typed import typed_policy

    if not is_policy_file(text):
        return typed_policy(text, model)
    return read_policy(read_policy_file(text, model), model.choices).labelled(model.choices)


def _world(options: shared.Options) -> Any:
    """What `simulate` takes as `under`."""
    under, changes = options["under"], options["under_set"]
    if under is None and changes:
        return shared.chosen_model(options | {"parameters": [*options["parameters"], *changes]})
    if under is None or under.lower() in ("true", "nominal", "worst"):
        if changes:
            raise InputError(f"--under {under} has no parameters. Leave it or --under-set out.")
        return under or "true"
    return shared.chosen_model(options | {"model": under, "parameters": changes})
