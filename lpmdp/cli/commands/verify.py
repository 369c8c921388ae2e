"""`lpmdp verify` and `report`."""

from typing import Any

import click

import lpmdp
from lpmdp.cli import options as shared
from lpmdp.cli.output import Exit, Output, emit, plot_on_exit


@click.command("verify", short_help="Check the Neufeld-Sester bound and its lemmas.")
@shared.model_options
@shared.ball_options
@click.option("--all-radii", is_flag=True, help="Prove part (ii) exactly, for every radius.")
@shared.true_options
@click.option(
    "--start",
    "starts",
    multiple=True,
    metavar="V0,V1,...",
    help="Your own start for the lemmas; may be repeated.",
)
@shared.horizon_options
@shared.solver_options
@shared.seed_option
@shared.plot_option("gap against bound")
@shared.json_or_latex_options
def verify_command(**options: Any) -> None:
    """Check what robustness costs in MODEL against Theorem 3.1 of Neufeld and Sester.

    Exits with 0 if the theorem holds, 1 if any claim is violated, and 3 if the theorem is
    inapplicable or undecided. With --horizon, the N-step bound of Lemma 4.2 takes its place.

    \b
    Example:
      lpmdp verify coin-toss --radius 0.5
    """
    if options["all_radii"]:
        shared.refuse_given("radius", "plot", "tolerance", because="--all-radii covers all exactly")
        options |= {"radius": "1", "tolerance": 1e-8}
    model = shared.chosen_model(options)
    result = lpmdp.verify(
        model,
        shared.chosen_ball(options, model),
        all_radii=options["all_radii"],
        true=shared.chosen_truth(options),
        starts=[start.split(",") for start in options["starts"]],
        seed=options["seed"],
        **shared.criterion_settings(options, model),
        **shared.solver_settings(options),
    )
    plot_on_exit(result)
    codes = {"holds": Exit.DONE, "violated": Exit.REFUTED}
    emit(result, codes.get(result.verdict, Exit.NO_ANSWER))


@click.command("report", short_help="Write one offline page with verdicts, tables and plots.")
@shared.model_options
@shared.ball_options
@click.option(
    "--radii",
    metavar="START:STOP:STEP",
    help="The stops of the slider.  [default: ten steps, to twice --radius or the first switch]",
)
@shared.true_options
@click.option("--out", required=True, metavar="FILE.html", help="Where to write the page.")
@click.option("--title", metavar="TEXT", help="The page's heading.")
@click.option("--units", metavar="TEXT", help="What values are measured in, such as euros.")
@shared.horizon_options
@shared.reach_options
@shared.solver_options
@shared.seed_option
@shared.json_option
def report_command(**options: Any) -> None:
    """Write a page on MODEL with a slider for the radius. Exits with 1 if a claim is violated.

    \b
    Example:
      lpmdp report coin-toss --radius 0.5 --out report.html
    """
    model = shared.chosen_model(options)
    result = lpmdp.report(
        model,
        shared.chosen_ball(options, model),
        radii=options["radii"],
        true=shared.chosen_truth(options),
        out=options["out"],
        title=options["title"],
        units=options["units"],
        seed=options["seed"],
        **shared.criterion_settings(options, model),
        **shared.solver_settings(options),
    )
    click.echo(f"Wrote {options['out']}.", err=True)
    verdicts = [getattr(found, "verdict", None) for found in result.verifications]
    emit(Output(list, lambda: {"file": options["out"], "verdicts": verdicts}))
    if "violated" in verdicts:
        click.echo("A claim is violated; the page says which.", err=True)
        click.get_current_context().exit(Exit.REFUTED)
