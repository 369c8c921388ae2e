"""`lpmdp sweep` and `curve`."""

from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import click

import lpmdp
from lpmdp.cli import options as shared
from lpmdp.cli.output import Output, emit, plot_on_exit
from lpmdp.errors import InputError, one_of

if TYPE_CHECKING:
    from lpmdp.sensitivity.curve import Curve


@click.command("sweep", short_help="Follow the value, the gap and the policy along the radius.")
@shared.model_options
@click.option(
    "--radii",
    metavar="START:STOP:STEP",
    help="A range with both its ends, or a list such as 0,0.5,2.  [required]",
)
@shared.ball_options
@shared.true_options
@click.option("--state", metavar="STATE", help="The state whose value and slope the table shows.")
@click.option("--max-switches", type=click.IntRange(min=0), help="The most switches to locate.")
@shared.horizon_options
@shared.reach_options
@shared.solver_options
@shared.plot_option("gap against bound")
@shared.plot_option("the action by state and radius", "--policy-plot")
@shared.json_or_latex_options
def sweep_command(**options: Any) -> None:
    """Solve MODEL at many radii, and find where its optimal action changes.

    \b
    Example, which draws Figure 1 of Neufeld and Sester:
      lpmdp sweep coin-toss --radii 0:1:0.1 --plot figure.png
    """
    if options["radii"] is None or options["radius"] is not None:
        raise InputError(
            "a sweep takes --radii, not --radius. Write, for example, --radii 0:1:0.1."
        )
    if options["as_json"]:
        shared.refuse_given("state", because="the JSON holds every state")
    model = shared.chosen_model(options)
    state = shared.chosen_label(options["state"], model.states)
    result = lpmdp.sweep(
        model,
        options["radii"],
        shared.chosen_ball(options | {"radius": "0"}, model),
        true=shared.chosen_truth(options),
        max_switches=options["max_switches"],
        **shared.criterion_settings(options, model),
        **shared.solver_settings(options),
    )
    plot_on_exit(result)
    emit(Output(lambda: result.blocks(state), result.to_dict))


@click.command("curve", short_help="Give the value as an exact formula in the radius or discount.")
@shared.model_options
@shared.ball_options
@click.option("--over", default="radius", metavar="radius|discount", help="The variable.")
@click.option("--up-to", metavar="NUMBER", help="Where to stop.  [default: once nothing changes]")
@shared.policy_option(help="Follow this policy, as in `solve`.")
@shared.horizon_options
@click.option(
    "--state",
    "states",
    multiple=True,
    metavar="STATE",
    help="A state whose formulas to print; may be repeated.  [default: the first]",
)
@click.option("--all-states", is_flag=True, help="Print the formulas of every state.")
@click.option("--at", metavar="NUMBER", help="Print the values and slopes at this point instead.")
@click.option("--digits", type=click.IntRange(1, 10_000), default=12, help="Of irrational points.")
@shared.format_option(help="How to typeset it.")
@shared.plot_option("the curve and its breakpoints")
@shared.always_exact_option
@shared.json_option
def curve_command(**options: Any) -> None:
    """Give the value of MODEL as exact formulas, with every breakpoint and switch.

    \b
    Examples:
      lpmdp curve machine-replacement --plot curve.png
      lpmdp curve machine-replacement --over discount
    """
    from lpmdp.display import FORMATS, render, screen_width

    over, at = one_of(options["over"], ("radius", "discount"), "variable"), options["at"]
    shared.refuse_given(over, because=f"the curve runs over the {over}, as far as --up-to")
    if options["as_json"]:
        shared.refuse_given("style", because="the output is JSON")
    if options["as_json"] or at is not None:
        shared.refuse_given(
            "states", "all_states", "digits", because="every state is given exactly"
        )
    if options["all_states"]:
        shared.refuse_given("states", because="--all-states includes it")
    style = one_of(options["style"] or "text", FORMATS, "format")
    model = shared.chosen_model(options)
    states = [shared.chosen_label(state, model.states) for state in options["states"]]
    if not (states or options["all_states"]):
        states = [model.states[int(model.choices.is_terminal.argmin())]]
    result = lpmdp.curve(
        model,
        shared.chosen_ball(options | ({"radius": "0"} if over == "radius" else {}), model),
        over=over,
        up_to=options["up_to"],
        policy=shared.chosen_policy(options["policy"], model, by_stage=True),
        **shared.criterion_settings(options, model),
    )
    shown = Output(partial(result.blocks, states, options["digits"]), result.to_dict)
    blocks, to_dict = shown if at is None else _at_point(result, at)
    plot_on_exit(result)
    emit(Output(lambda: render(blocks(), style, screen_width()).rstrip(), to_dict))


def _at_point(result: "Curve", at: str) -> Any:
    """The blocks and the dictionary of `--at`."""
    from lpmdp.display import Table, json_ready
    from lpmdp.markup import maths

    figures = {"value": result.at(at)}
    for side in "left", "right":
        with suppress(InputError):  # An end has only one side.
            figures[f"{side}_slope"] = result.slope(at, side)
    model, names = result.problem.model, [name.replace("_", " ") for name in figures]
    rows = [
        [model.states.text(s), *(maths(column[s]) for column in figures.values())]
        for s in range(len(model.states))
    ]
    table = Table(["state", model.value_word, *names[1:]], rows, "l" + "r" * len(names))
    return (
        lambda: [result.description(), f"At {result.over} {at}, exactly:", table],
        lambda: result.to_dict() | {"at": json_ready(figures)},
    )
