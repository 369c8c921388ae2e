"""The options that commands share, and the model and ball that they describe."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import click

from lpmdp.errors import InputError

if TYPE_CHECKING:
    from lpmdp.ambiguity.ball import Ball
    from lpmdp.model.mdp import MDP

Command = TypeVar("Command", bound=Callable[..., Any])
Options = dict[str, Any]

#: The public class behind each word of `--ball`.
_KINDS = {
    "wasserstein": "Wasserstein",
    "tv": "TotalVariation",
    "kl": "KullbackLeibler",
    "intervals": "Intervals",
}


def _together(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


# Numbers stay text until the library reads them, so that 0.45 and 1/3 are exact.
parameter_options = _together(
    click.option(
        "--set",
        "parameters",
        multiple=True,
        metavar="NAME=VALUE",
        help="A parameter of a family of models; may be repeated.",
    ),
    click.option("--discount", metavar="NUMBER", help="Replace the model's discount."),
    click.option("--sense", metavar="max|min", help="Whether its numbers are rewards or costs."),
)
model_options = _together(click.argument("model"), parameter_options)
ball_options = _together(
    click.option(
        "--ball",
        type=click.Choice(list(_KINDS), case_sensitive=False),
        help="The kind of ambiguity set.  [default: the model's own, or wasserstein]",
    ),
    click.option("--radius", metavar="NUMBER", help="The radius of the ball, such as 0.5 or 1/3."),
    click.option(
        "--order", metavar="NUMBER", help="The order q of the distance, or inf.  [default: 1]"
    ),
    click.option(
        "--metric", metavar="NAME", help="euclidean, manhattan, index, discrete or graph."
    ),
    click.option("--support", metavar="all|listed", help="Where nature may move mass."),
    click.option(
        "--unlisted-reward",
        metavar="VALUE|destination|worst",
        help="The reward of transitions that the model does not list.",
    ),
)
backend_options = _together(
    click.option(
        "--backend", default="auto", metavar="auto|compiled|cvxpy", help="Who solves each step."
    ),
    click.option("--solver", metavar="NAME", help="A cvxpy solver, such as ECOS or HIGHS."),
)
solver_options = _together(
    backend_options,
    click.option("--exact", is_flag=True, help="Work in rational arithmetic."),
    click.option(
        "--tolerance",
        default="1e-8",
        show_default=True,
        metavar="NUMBER",
        help="The error allowed in a value.",
    ),
)
horizon_options = _together(
    click.option("--horizon", metavar="N", help="Stop after N stages; the discount may then be 1."),
    click.option(
        "--terminal-rewards",
        metavar="V0,V1,...",
        help="What each state pays (or costs) at the horizon.  [default: 0]",
    ),
)
seed_option = click.option(
    "--seed",
    type=click.IntRange(min=0),
    default=0,
    show_default=True,
    help="Seed of all random choices.",
)
#: Commands that know no other arithmetic accept --exact for habit's sake.
always_exact_option = click.option("--exact", is_flag=True, hidden=True)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON instead of tables.")


def chosen_model(options: Options) -> "MDP":
    """The model that `model_options` describe."""
    from lpmdp.formats.loading import load

    settings = [
        f"{name}={options[name]}" for name in ("discount", "sense") if options[name] is not None
    ]
    return load(options["model"], **dict(map(parameter, [*options["parameters"], *settings])))


def chosen_ball(options: Options, model: "MDP") -> "Ball | None":
    """The model's own ball with `ball_options` laid over it, or None if neither gives a radius."""
    import lpmdp

    names = "radius", "order", "metric", "support", "unlisted_reward"
    given = {name: options[name] for name in names if options.get(name) is not None}
    ball: Any = model.ball
    kind = getattr(lpmdp, _KINDS[options["ball"]]) if options.get("ball") else None
    if kind is None and (ball is None or ("radius" in given and not hasattr(ball, "radius"))):
        kind = lpmdp.Wasserstein
    if kind and not isinstance(ball, kind):
        if options.get("ball") == "intervals":
            raise InputError(
                "--ball intervals: the model has none. Use a PRISM or DRN interval file, or a "
                "Python model with ball=lpmdp.Intervals(lower, upper)."
            )
        ball = kind().completed_by(model.ball)
    if meaningless := given.keys() - vars(ball).keys():
        flag = "--" + min(meaningless).replace("_", "-")
        raise InputError(f"{flag} has no meaning for this kind of set ({ball.kind}). Leave it out.")
    if "unlisted_reward" in given and hasattr(ball, "support"):
        given.setdefault("support", "all")
    has_size = getattr(ball, "radius", True) is not None
    return replace(ball, **given) if given or options.get("ball") or has_size else None


def backend_settings(options: Options) -> Options:
    """The keywords that `backend_options` stand for."""
    return {name: options[name] for name in ("backend", "solver")}


def solver_settings(options: Options) -> Options:
    """The keywords that `solver_options` stand for."""
    return {name: options[name] for name in ("backend", "solver", "exact", "tolerance")}


def horizon_settings(options: Options) -> Options:
    """The keywords that `horizon_options` stand for."""
    paid = options["terminal_rewards"]
    return {"horizon": options["horizon"], "terminal_rewards": paid and paid.split(",")}


def parameter(setting: str) -> tuple[str, Any]:
    """`coins=20` as a name and a value: a whole number, a Fraction, a truth value or text."""
    from lpmdp.arithmetic.rationals import fraction, parse

    name, equals, text = (part.strip() for part in setting.partition("="))
    if not equals:
        raise InputError(f"--set {setting}: write it as NAME=VALUE, for example --set coins=20.")
    value: Any = parse(text)
    if value is None:
        value = {"true": True, "false": False}.get(text.lower(), text)
    else:
        value = int(value) if value.denominator == 1 else fraction(value)
    return name.replace("-", "_"), value
