"""`lpmdp fit`, `learn` and `simulate`."""

from typing import Any

import click

import lpmdp
from lpmdp.cli import options as shared
from lpmdp.cli.output import Output, emit, plot_on_exit
from lpmdp.files import refuse_overwriting


@click.command("fit", short_help="Estimate a model and its radii from a log.")
@click.argument("log")
@click.option("--out", metavar="FILE", help="Where to write the model: .toml, .json or .npz.")
@click.option("--discount", metavar="NUMBER", help="The discount, which no log holds.")
@shared.sense_option
@click.option(
    "--model", metavar="MODEL", help="Estimate only the law of its noise, from all steps together."
)
@shared.set_option(help="A parameter of --model.")
@click.option(
    "--confidence",
    metavar="NUMBER",
    help="Give the model radii that are proved to hold the truth with this probability.  "
    "[default: radii chosen on held-out data]",
)
@click.option("--order", default="1", metavar="NUMBER", help="The order q.  [default: 1]")
@shared.geometry_options
@shared.unlisted_option(help="The reward of transitions that the log does not show.")
@shared.table_options
@click.option(
    "--bins", metavar="N|E0,E1,...", help="Group raw readings in N equal bins, or by these edges."
)
@click.option("--states", metavar="A,B,C", help="All the states, in order.")
@click.option(
    "--terminal", multiple=True, metavar="STATE", help="Episodes end here; may be repeated."
)
@click.option(
    "--compare/--no-compare",
    default=True,
    help="Try both kinds of radii on held-out data, which takes a few hundred solves.",
)
@shared.criterion_option
@shared.reach_options
@shared.backend_options
@shared.seed_option
@shared.json_option
def fit_command(log: str, out: str | None, compare: bool, **options: Any) -> None:
    """Estimate a model from LOG, a table of observed steps: state, action, next_state, reward.

    Each (state, action) gets its own radius, which shrinks as it is seen more often. With
    --model, LOG may be one column of outcomes, and all pairs share one law and one radius.

    \b
    Examples:
      lpmdp fit log.csv --discount 0.9 --confidence 0.95 --out model.toml
      lpmdp fit demand.csv --model newsvendor --confidence 0.95 --out shop.toml
    """
    from lpmdp.formats.saving import kind_to_write, write_model

    if options["confidence"] is not None and not compare:
        reason = "with --confidence and --no-compare, no radii are tried on held-out data"
        shared.refuse_given("seed", "backend", "solver", because=reason)
    if out:
        refuse_overwriting(log, out)
        kind_to_write(out)  # Refuses a wrong suffix before the trials, which take a while.
    if options["model"]:
        options["model"] = shared.chosen_model(options)
    else:
        shared.refuse_given("parameters", because="there is no --model")
    del options["as_json"], options["parameters"]
    options["terminal"] = options["terminal"] or None
    options["columns"] = shared.typed_settings(options["columns"], "--column")
    result = lpmdp.fit(log, **options)
    model, lines = result.model, ["Nothing was written. To keep the model, add --out model.toml."]
    if out:
        lines = [f"Wrote {out}.", *(f"It cannot hold {loss}." for loss in write_model(model, out))]

    def to_dict() -> dict[str, Any]:
        data = result.to_dict(compare)
        return data | {"notes": data["notes"] + lines}

    emit(Output(lambda: [*result.blocks(compare), "\n".join(lines)], to_dict))


@click.command("learn", short_help="Estimate the value by robust Q-learning.")
@shared.model_options
@shared.ball_options
@click.option("--steps", metavar="COUNT", help="The transitions to draw.  [default: 1e6]")
@click.option("--exploration", metavar="P", help="The chance of a random action.  [default: 0.1]")
@click.option("--restart", metavar="P", help="The chance of a random state.  [default: 0.1]")
@click.option(
    "--schedule", metavar="rescaled|harmonic", help="The step sizes.  [default: rescaled]"
)
@shared.criterion_option
@shared.backend_options
@shared.seed_option
@shared.plot_option("error against steps")
@shared.json_option
def learn_command(**options: Any) -> None:
    """Learn MODEL from sampled transitions, and measure the error against its solution.

    Without a radius, or at radius 0, this is ordinary Q-learning. The result is an estimate;
    --backend and --solver concern the solution that it is measured against.

    \b
    Example:
      lpmdp learn coin-toss --radius 0.5 --steps 1e6 --plot error.png
    """
    model = shared.chosen_model(options)
    names = "steps", "exploration", "restart", "schedule", "backend", "solver", "seed", "criterion"
    given = {name: options[name] for name in names if options[name] is not None}
    result = lpmdp.learn(model, shared.chosen_ball(options, model), **given)
    plot_on_exit(result)
    emit(result)


@click.command("simulate", short_help="Compare the robust and the ordinary policy in some world.")
@shared.model_options
@shared.ball_options
@click.option(
    "--under",
    metavar="true|nominal|worst|MODEL",
    help="The world; worst is each policy's own worst case.  [default: true]",
)
@click.option(
    "--under-set",
    multiple=True,
    metavar="NAME=VALUE",
    help="A parameter in which the world differs from MODEL; may be repeated.",
)
@shared.policy_option(
    help="Your own policy, in place of the robust one: a list, or a .csv or .json file."
)
@click.option(
    "--against", metavar="A0,A1,...|FILE", help="A rival policy, in place of the ordinary one."
)
@click.option(
    "--state",
    "--start",
    metavar="STATE",
    help="The first state.  [default: a random one, of the initial states if any]",
)
@click.option(
    "--episodes", default="10000", show_default=True, metavar="COUNT", help="The sample size."
)
@click.option(
    "--confidence", default="0.95", show_default=True, metavar="P", help="Of the intervals."
)
@shared.criterion_option
@shared.reach_options
@shared.backend_options
@shared.seed_option
@shared.plot_option("the returns")
@shared.json_option
def simulate_command(**options: Any) -> None:
    """Sample what the robust policy of MODEL earns, against the ordinary one, if MODEL is wrong.

    \b
    Example:
      lpmdp simulate coin-toss --radius 1 --under-set bias=0.7
    """
    from lpmdp.learning.simulate import require_simulable

    require_simulable(options["criterion"])
    model = shared.chosen_model(options)
    ball, backend = shared.chosen_ball(options, model), shared.solver_settings(options)
    under, goal, policies = _world(options), shared.criterion_settings(options, model), {}
    if options["policy"] is not None:
        policies["given"] = shared.chosen_policy(options["policy"], model)
        if under != "worst":
            _refuse_idle_ball(options)
    elif ball is not None:
        policies["robust"] = lpmdp.solve(model, ball, **backend, **goal).policy
    if options["against"] is not None:
        policies = policies or {"ordinary": lpmdp.solve(model, **goal).policy}
        policies["rival"] = shared.chosen_policy(options["against"], model)
    elif model.has_law:  # A model that has only intervals has no ordinary policy.
        policies["ordinary"] = lpmdp.solve(model, **goal).policy
    policy, *rivals = policies.values()
    result = lpmdp.simulate(
        model,
        policy,
        ball,
        under=under,
        against=rivals[0] if rivals else None,
        names=tuple(policies),
        start=shared.chosen_label(options["state"], model.states),
        **{name: options[name] for name in ("episodes", "confidence", "seed")},
        **goal,
        **backend,
    )
    plot_on_exit(result)
    emit(result)


def _refuse_idle_ball(options: shared.Options) -> None:
    """With neither a robust policy nor a worst case to find, a ball can only price transitions."""
    idle = ["backend", "solver"]
    if options["unlisted_reward"] is None:
        idle += ["ball", "radius", "order", "metric", "support"]
    shared.refuse_given(*idle, because="with --policy, only --under worst solves in the ball")


def _world(options: shared.Options) -> Any:
    """What `simulate` takes as `under`."""
    under, changes = options["under"], options["under_set"]
    if under is not None and under.lower() in ("true", "nominal", "worst"):
        shared.refuse_given("under_set", because=f"--under {under} has no parameters")
        return under.lower()
    return (
        shared.other_model(options, under, changes, "--under-set") if under or changes else "true"
    )
