"""`lpmdp solve`."""

from typing import TYPE_CHECKING, Any

import click

from lpmdp.cli import options as shared
from lpmdp.cli.output import labels, print_json

if TYPE_CHECKING:
    from lpmdp.solvers.solution import Solution


@click.command("solve", short_help="Find the value, the policy and the worst case.")
@shared.model_options
@shared.ball_options
@click.option(
    "--nature",
    type=click.Choice(["pessimistic", "optimistic", "both"], case_sensitive=False),
    default="pessimistic",
    show_default=True,
    help="Whether nature picks the worst law or the best; both shows the two side by side.",
)
@shared.horizon_options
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
    Examples:
      lpmdp solve machine-replacement --radius 1/4 --exact --details
      lpmdp solve machine-replacement --ball kl --radius 0.1 --nature both
      lpmdp solve forest --horizon 3 --discount 1
    """
    from lpmdp.display import as_text
    from lpmdp.solvers.extremes import extremes
    from lpmdp.solvers.solving import solve

    model = shared.chosen_model(options)
    ball = shared.chosen_ball(options, model)
    settings = shared.solver_settings(options) | shared.horizon_settings(options)
    settings["method"] = options["method"]
    if options["nature"] == "both":
        both = extremes(model, ball, **settings)
        blocks, solutions = both.blocks, [both.worst, both.best]
    else:
        solution = solve(model, ball, nature=options["nature"], **settings)
        blocks, solutions = solution.blocks, [solution]

    if options["as_json"]:
        data, *best = (_data(solution, options["details"]) for solution in solutions)
        print_json(data | ({"optimistic": best[0]} if best else {}))
    else:
        details = [solution.choice_table() for solution in solutions if options["details"]]
        click.echo(as_text(blocks() + details))


def _data(solution: "Solution", details: bool) -> dict[str, Any]:
    from lpmdp.solvers.horizon import StagedSolution

    model = solution.model
    data = {
        "setting": solution.setting.description().splitlines(),
        "states": labels(model.states),
        "value": solution.value,
        "policy": labels(solution.policy),
        "error_bound": solution.error_bound,
        "error_bound_proved": solution.is_proved,
        "exact": solution.is_exact,
        "backend": solution.backend,
        "iterations": solution.iterations,
        "cvxpy_steps": solution.cvxpy_steps,
    }
    if isinstance(solution, StagedSolution):
        data["horizon"], data["values"] = solution.horizon, solution.values
        data["policies"] = [labels(policy) for policy in solution.policies]
    if solution.is_rational and not solution.is_exact:
        data["enclosure"] = list(zip(*solution.enclosure, strict=True))
    if details:
        choices = model.choices
        pairs = [
            (model.states[s], model.actions[a])
            for s, a in zip(choices.state, choices.action, strict=True)
        ]
        data["actions"], data["q"] = labels(model.actions), solution.q
        data["optimal_actions"] = [labels(tied) for tied in solution.optimal_actions]
        laws = (labels([*pair, solution.worst_case.law(*pair)]) for pair in pairs)
        data["worst_case"] = [
            dict(zip(("state", "action", "next"), law, strict=True)) for law in laws
        ]
    return data
