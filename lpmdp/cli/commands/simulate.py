"""`lpmdp simulate`."""

from typing import Any

import click

from lpmdp.cli import options as shared
from lpmdp.cli.output import finally_do, labels, print_json
from lpmdp.errors import InputError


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
@click.option("--policy", metavar="A0,A1,...", help="Your own policy, in place of the robust one.")
@click.option("--state", metavar="STATE", help="The first state.  [default: a random one]")
@click.option(
    "--episodes", default="10000", show_default=True, metavar="COUNT", help="The sample size."
)
@click.option(
    "--confidence", default="0.95", show_default=True, metavar="P", help="Of the intervals."
)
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
    from lpmdp.teaching.typed import typed_label, typed_policy

    save_plots = plot_savers(returns=options["plot"])
    model = shared.chosen_model(options)
    ball = shared.chosen_ball(options, model)
    # A model that has only intervals has no ordinary policy.
    policies = {"ordinary": solve(model).policy} if model.has_law else {}
    if options["policy"] is not None:
        policies = {"given": typed_policy(options["policy"], model), **policies}
    elif ball is not None:
        policies = {"robust": solve(model, ball).policy, **policies}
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


def _world(options: dict[str, Any]) -> Any:
    under, changes = options["under"], options["under_set"]
    if under is None and changes:
        return shared.chosen_model(options | {"parameters": [*options["parameters"], *changes]})
    if under is None or under.lower() in ("true", "nominal", "worst"):
        if changes:
            raise InputError(f"--under {under} has no parameters. Leave it or --under-set out.")
        return under or "true"
    return shared.chosen_model(options | {"model": under, "parameters": changes})
