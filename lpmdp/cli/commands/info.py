"""`lpmdp info`."""

import textwrap
from typing import Any

import click

from lpmdp.cli import options as shared
from lpmdp.cli.output import labels, print_json


@click.command("info", short_help="Describe a model.")
@shared.model_options
@click.option("--start", metavar="STATE", help="Where to reach from.  [default: the first state]")
@shared.json_option
def command(**options: Any) -> None:
    """Describe MODEL: its sizes, its structure, and every repair made while reading it.

    \b
    Example:
      lpmdp info coin-toss --set coins=20
    """
    from lpmdp.display import Table, as_text, counted
    from lpmdp.formats.loading import lacks_discount
    from lpmdp.model.cells import position_of
    from lpmdp.model.labels import Labels
    from lpmdp.model.rewards import ChoiceRewards
    from lpmdp.model.structure import Structure

    # Nothing below depends on the discount, so a file that holds none needs none.
    has_discount = options["discount"] is not None or not lacks_discount(options["model"])
    model = shared.chosen_model(options if has_discount else options | {"discount": "1/2"})
    states, choices = model.states, model.choices
    start = 0 if options["start"] is None else position_of(options["start"], states)
    structure = Structure.of(model.kernel, start)
    pairs = int(choices.is_live.sum())
    transitions = int(model.kernel.lengths[choices.is_live].sum())
    classes = [[states[s] for s in members] for members in structure.closed_classes]
    if options["as_json"]:
        print_json(
            {
                "name": model.name,
                "states": labels(states),
                "actions": labels(model.actions),
                "discount": float(model.discount) if has_discount else None,
                "sense": model.sense,
                "choices": pairs,
                "transitions": transitions,
                "terminal": labels(model.terminal),
                "reachable": len(structure.reachable),
                "recurrent_classes": [labels(members) for members in classes],
                "notes": model.notes,
            }
        )
        return

    rewards = "depend on the next state, and are given for " + (
        "every destination"
        if model.rewards.is_complete
        else "listed transitions only (see --support)"
    )
    coordinates = states.coordinates
    kind = (
        f"points in dimension {coordinates.shape[1]}"
        if coordinates
        else "names or ids (see --metric)"
    )
    listed = " ".join(f"{{{Labels(members, 'state')}}}" for members in classes[:4]) + " ..." * (
        len(classes) > 4
    )
    truth = "the centre" if model.true_kernel is None else "given apart from the centre"
    if not model.has_law:
        truth = "unknown: the model has only intervals"
    rows = [
        ["States", f"{states}: {kind}"],
        [
            "Actions",
            f"{model.actions}: {'in every state' if choices.is_full else 'vary by state'}",
        ],
        [
            "Size",
            f"{counted(pairs, 'pair')} of state and action, {counted(transitions, 'transition')}",
        ],
        [
            "Rewards" if model.sense == "max" else "Costs",
            "depend on the state and action only"
            if isinstance(model.rewards, ChoiceRewards)
            else rewards,
        ],
        ["Terminal", str(Labels(model.terminal, "state")) if model.terminal else "none"],
        [
            "Reachable",
            f"{counted(len(structure.reachable), 'state')}, from state {states.text(start)}",
        ],
        ["Recurrent", f"{len(classes):,} closed under all actions: {listed}"],
        ["Own ball", "none" if model.ball is None else str(model.ball)],
        [
            "True kernel",
            truth,
        ],
        *(["Note", textwrap.fill(note, 85)] for note in model.notes),
    ]
    headline = model.headline()
    if not has_discount:
        headline = headline.replace("discount 0.5,", "no discount,")
    click.echo(as_text([f"{headline}.", Table([], rows, "ll")]))
