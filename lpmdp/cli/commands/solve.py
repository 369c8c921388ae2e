"""`lpmdp solve`."""

from typing import Any

import click

import lpmdp
from lpmdp.cli import options as shared
from lpmdp.cli.output import Output, emit, plot_on_exit, save_on_exit
from lpmdp.errors import InputError
from lpmdp.files import refuse_overwriting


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
@shared.reach_options
@shared.solver_options
@click.option(
    "--method",
    default="auto",
    metavar="NAME",
    help="policy-iteration (the default) or value-iteration.",
)
@click.option("--start", metavar="V0,V1,...", help="A guess at the value of each state.")
@click.option("--max-iterations", metavar="N", help="Give up after this many iterations.")
@shared.policy_option(
    help="Evaluate this policy instead: an action for each state, or a .csv or .json file."
)
@click.option("--out", metavar="FILE", help="Save the values and the policy as .csv or .tsv.")
@shared.plot_option("a picture of them")
@click.option("--details", is_flag=True, help="Also print the Q-values and the worst-case kernel.")
@shared.seed_option
@shared.json_or_latex_options
def solve_command(**options: Any) -> None:
    """Solve MODEL, a bundled name or a file. Without a radius this is the ordinary problem.

    Solving makes no random choice, so every seed gives the same result.

    \b
    Examples:
      lpmdp solve machine-replacement --radius 1/4 --exact --details
      lpmdp solve machine-replacement --ball kl --radius 0.1 --nature both
      lpmdp solve forest --horizon 3 --discount 1
      lpmdp solve machine-replacement --radius 1/4 --criterion average
    """
    from lpmdp import ByStage
    from lpmdp.formats.typed import typed_list

    _check_outputs(options)
    model = shared.chosen_stages(options)
    first = model[0] if isinstance(model, ByStage) else model
    ball: Any = shared.chosen_ball(options, first)
    if isinstance(model, ByStage) and any(each.ball for each in model):
        ball = ByStage(shared.chosen_ball(options, each) for each in model)
    settings = shared.solver_settings(options) | shared.criterion_settings(options, first)
    settings["method"] = options["method"]
    if options["policy"] is None:
        settings["start"] = None if options["start"] is None else typed_list(options["start"])
        settings["max_iterations"] = options["max_iterations"]
    else:
        shared.refuse_given("start", "max_iterations", because="--policy replaces the optimisation")
    policy = shared.chosen_policy(options["policy"], first, by_stage=True)
    result: Any
    if options["nature"] == "both":
        result = lpmdp.extremes(model, ball, policy=policy, **settings)
    elif policy is None:
        result = lpmdp.solve(model, ball, nature=options["nature"], **settings)
    else:
        result = lpmdp.evaluate(model, policy, ball, nature=options["nature"], **settings)

    plot_on_exit(result)
    if options["out"] is not None:
        save_on_exit(lambda: result.to_csv(options["out"]))
    solutions = [result.worst, result.best] if options["nature"] == "both" else [result]
    detailed = solutions if options["details"] else []
    emit(
        Output(
            lambda: [*result.blocks(), *(solution.choice_table() for solution in detailed)],
            lambda: result.to_dict(options["details"]),
        )
    )


def _check_outputs(options: shared.Options) -> None:
    if options["nature"] == "both" and (options["out"] or options["plot"]):
        raise InputError("--out and --plot save one solution. Run once for each --nature.")
    if options["out"] is not None:
        from lpmdp.solvers.solution import require_table

        require_table(options["out"])
        for source in filter(None, (options["model"], options["policy"])):
            refuse_overwriting(source, options["out"])
