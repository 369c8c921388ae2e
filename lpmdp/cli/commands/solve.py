"""`lpmdp solve`."""

from typing import Any

import click

from lpmdp.cli import options as shared
from lpmdp.cli.output import labels, print_json


@click.command("solve", short_help="Find the value, the policy and the worst case.")
@shared.model_options
@shared.ball_options
@shared.solver_options
@click.option(
    "--method",
    default="auto",
    metavar="NAME",
    help="policy-iteration (the default) or value-iteration.",
)
@click.option("--details", is_flag=True, help="Also print the Q-values and the worst-case kernel.")
@shared.json_option
def command(**options: Any) -> None:
    """Solve MODEL, a bundled name or a file. Without a radius this is the ordinary problem.

    \b
    Example:
      lpmdp solve machine-replacement --radius 1/4 --exact --details
    """
    from lpmdp.display import as_text
    from lpmdp.solvers.solving import solve

    model = shared.chosen_model(options)
    ball = shared.chosen_ball(options, model)
    solution = solve(model, ball, method=options["method"], **shared.solver_settings(options))
    if not options["as_json"]:
        click.echo(
            as_text(solution.blocks() + ([solution.choice_table()] if options["details"] else []))
        )
        return
    data = {
        "setting": solution.setting.description().splitlines(),
        "states": labels(model.states),
        "value": solution.value,
        "policy": labels(solution.policy),
        "error_bound": solution.error_bound,
        "exact": solution.is_exact,
        "backend": solution.backend,
        "iterations": solution.iterations,
        "cvxpy_steps": solution.cvxpy_steps,
    }
    if solution.is_rational and not solution.is_exact:
        data["enclosure"] = list(zip(*solution.enclosure, strict=True))
    if options["details"]:
        choices = model.choices
        pairs = [
            (model.states[s], model.actions[a])
            for s, a in zip(choices.state, choices.action, strict=True)
        ]
        data["actions"], data["q"] = labels(model.actions), solution.q
        data["optimal_actions"] = [labels(tied) for tied in solution.optimal_actions]
        data["worst_case"] = [
            dict(
                zip(
                    ("state", "action", "next"),
                    labels([*pair, solution.worst_case.law(*pair)]),
                    strict=True,
                )
            )
            for pair in pairs
        ]
    print_json(data)
