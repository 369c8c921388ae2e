"""`lpmdp info`."""

from typing import Any

import click

from lpmdp.cli import options as shared
from lpmdp.cli.output import labels, print_json


@click.command("info", short_help="Describe a model.")
@shared.model_options
@shared.json_option
def command(**options: Any) -> None:
    """Describe MODEL: its sizes, its structure, and every repair made while reading it.

    \b
    Example:
      lpmdp info coin-toss --set coins=20
    """
    from lpmdp.display import Table, as_text, counted
    from lpmdp.model.labels import Labels
    from lpmdp.model.rewards import ChoiceRewards
    from lpmdp.model.structure import Structure

    model = shared.chosen_model(options)
    states, choices, structure = model.states, model.choices, Structure.of(model.kernel)
    pairs = int(choices.is_live.sum())
    transitions = int(model.kernel.lengths[choices.is_live].sum())
    classes = [[states[s] for s in members] for members in structure.closed_classes]
    if options["as_json"]:
        print_json(
            {
                "name": model.name,
                "states": labels(states),
                "actions": labels(model.actions),
                "discount": float(model.discount),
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
        ["Reachable", f"{counted(len(structure.reachable), 'state')}, from state {states.text(0)}"],
        ["Recurrent", f"{len(classes):,} closed under all actions: {listed}"],
        ["Own ball", "none" if model.ball is None else str(model.ball)],
        [
            "True kernel",
            "the centre" if model.true_kernel is None else "given apart from the centre",
        ],
        *(["Repair", note] for note in model.notes),
    ]
    click.echo(as_text([f"{model.headline()}.", Table([], rows, "ll")]))
