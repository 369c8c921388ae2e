"""The options that commands share, and the model and ball that they describe."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, TypeVar, cast

import click
from click.core import ParameterSource

import lpmdp
from lpmdp.ambiguity import BALL_NAMES
from lpmdp.errors import InputError, NoDiscountError, NoRewardsError
from lpmdp.files import require_folder
from lpmdp.solvers.criteria import CRITERIA

if TYPE_CHECKING:
    from lpmdp.ambiguity.ball import Ball
    from lpmdp.model.by_state import ByStage
    from lpmdp.model.labels import Labels
    from lpmdp.model.mdp import MDP

Command = TypeVar("Command", bound=Callable[..., Any])
Options = dict[str, Any]


def _together(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


# Each command gives these its own `help`.
set_option = partial(click.option, "--set", "parameters", multiple=True, metavar="NAME=VALUE")
policy_option = partial(click.option, "--policy", metavar="A0,A1,...|FILE")
format_option = partial(click.option, "--format", "style", metavar="text|markdown|latex")
unlisted_option = partial(click.option, "--unlisted-reward", metavar="VALUE|destination|worst")

sense_option = click.option(
    "--sense", metavar="max|min", help="Whether its numbers are rewards or costs."
)
table_options = _together(
    click.option(
        "--column",
        "columns",
        multiple=True,
        metavar="ROLE=HEADING",
        help="A table's own heading or position for a role, as in state=From; may be repeated.",
    ),
    click.option("--rewards", metavar="FILE", help="A second table that holds the rewards."),
)
# Numbers stay text until the library reads them, so that 0.45 and 1/3 are exact.
parameter_options = _together(
    set_option(help="A parameter of a family of models; may be repeated."),
    click.option("--discount", metavar="NUMBER", help="Replace the model's discount."),
    sense_option,
    table_options,
)
model_options = _together(click.argument("model"), parameter_options)
geometry_options = _together(
    click.option(
        "--metric", metavar="NAME", help="euclidean, manhattan, index, discrete or graph."
    ),
    click.option("--support", metavar="all|listed", help="Where nature may move mass."),
)
ball_options = _together(
    click.option(
        "--ball",
        type=click.Choice(list(BALL_NAMES), case_sensitive=False),
        help="The kind of ambiguity set.  [default: the model's own, or wasserstein]",
    ),
    click.option("--radius", metavar="NUMBER", help="The radius of the ball, such as 0.5 or 1/3."),
    click.option(
        "--order", metavar="NUMBER", help="The order q of the distance, or inf.  [default: 1]"
    ),
    click.option(
        "--shared/--no-shared", default=None, help="The actions of a state share one budget."
    ),
    click.option(
        "--on",
        metavar="noise|state",
        help="Whose law is in doubt, in a model with a noise.  [default: noise]",
    ),
    geometry_options,
    unlisted_option(help="The reward of transitions that the model does not list."),
)
true_options = _together(
    click.option(
        "--true",
        "true_model",
        metavar="MODEL",
        help="A model whose transitions are the true kernel.",
    ),
    click.option(
        "--true-set",
        multiple=True,
        metavar="NAME=VALUE",
        help="A parameter in which the true model differs from MODEL; may be repeated.",
    ),
    click.option(
        "--true-transitions-only",
        is_flag=True,
        help="Keep MODEL's rewards and discount, though the true model has others.",
    ),
)
exact_option = click.option("--exact", is_flag=True, help="Work in rational arithmetic.")
backend_options = _together(
    click.option(
        "--backend", default="auto", metavar="auto|compiled|cvxpy", help="Who solves each step."
    ),
    click.option("--solver", metavar="NAME", help="A cvxpy solver, such as ECOS or HIGHS."),
)
solver_options = _together(
    backend_options,
    exact_option,
    click.option(
        "--tolerance",
        default="1e-8",
        show_default=True,
        metavar="NUMBER",
        help="The error allowed in a value.",
    ),
)
criterion_option = click.option(
    "--criterion",
    type=click.Choice(list(CRITERIA), case_sensitive=False),
    default="discounted",
    show_default=True,
    help="How rewards add up over time. A command refuses those that it does not cover.",
)
horizon_options = _together(
    criterion_option,
    click.option("--horizon", metavar="N", help="Stop after N stages; the discount may then be 1."),
    click.option(
        "--terminal-rewards",
        metavar="V0,V1,...",
        help="What each state pays (or costs) at the horizon.  [default: 0]",
    ),
)
reach_options = _together(
    click.option(
        "--reach",
        metavar="STATES|LABEL",
        help="Find the probability of ever reaching these states, or those with a file's label.",
    ),
    click.option("--avoid", metavar="STATES|LABEL", help="States that may not be entered before."),
)
seed_option = click.option(
    "--seed",
    type=click.IntRange(min=0),
    default=0,
    show_default=True,
    help="Seed of all random choices.",
)
#: Commands that know no other arithmetic accept --exact for habit's sake.
always_exact_option = click.option("--exact", is_flag=True, hidden=True, expose_value=False)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON instead of tables.")


def _without_json(context: click.Context, _: click.Parameter, latex: bool) -> bool:
    if latex and context.params["as_json"]:
        raise InputError("--latex and --json are two forms of the output. Choose one.")
    return latex


json_or_latex_options = _together(
    click.option("--json", "as_json", is_flag=True, is_eager=True, help="Print JSON instead."),
    click.option("--latex", is_flag=True, callback=_without_json, help="Print tables for a paper."),
)


def _checked_plot(_: click.Context, __: click.Parameter, path: str | None) -> str | None:
    """Refuse a wrong name before the work begins."""
    if path is not None:  # Importing matplotlib takes longer than most solves.
        from lpmdp.plots.canvas import format_of

        format_of(path)
        require_folder(path)
    return path


def plot_option(what: str, flag: str = "--plot") -> Callable[[Command], Command]:
    """The option that saves a picture of `what`."""
    text = f"Save {what} as .png, .svg or .pdf."
    return click.option(flag, metavar="FILE", callback=_checked_plot, help=text)


def refuse_given(*names: str, because: str) -> None:
    """Refuse those of the named options that were typed, in a mode that would not use them."""
    context = click.get_current_context()
    for option in context.command.params:
        source = context.get_parameter_source(str(option.name))
        if option.name in names and source is ParameterSource.COMMANDLINE:
            raise InputError(f"{option.opts[0]} has no effect here: {because}. Leave it out.")


def chosen_model(options: Options) -> "MDP":
    """The model that `model_options` describe."""
    from lpmdp.solvers.problem import require_model

    require_model(model := chosen_stages(options))
    return cast("MDP", model)


def chosen_stages(options: Options) -> "MDP | ByStage":
    """The same, for a command that also takes a model for each stage."""
    from lpmdp.formats.loading import lacks_discount, load

    source, settings = options["model"], _model_settings(options)
    # What the criterion does not use may be missing from the file.
    stand_ins: dict[type[InputError], Options] = {}
    criterion = "reach" if options.get("reach") else options.get("criterion") or "discounted"
    if criterion != "discounted" and not resolve_name(CRITERIA[criterion].path).uses_discount:
        stand_ins[NoDiscountError] = {"discount": 1}
        if lacks_discount(source):  # Or a large file would be read twice.
            settings.setdefault("discount", 1)
    if options.get("reach"):
        stand_ins[NoRewardsError] = {"rewards": "none"}
    while True:
        try:
            return load(source, **settings)
        except tuple(stand_ins) as missing:
            settings |= stand_ins.pop(type(missing))


def other_model(options: Options, source: str | None, changes: Iterable[str], flag: str) -> "MDP":
    """A second model: `source`, or else MODEL again, with the `changes` of the option `flag`."""
    is_same = source in (None, options["model"])
    own = {"parameters": (), "columns": (), "rewards": None}
    inherited = _model_settings(options if is_same else options | own)
    settings = inherited | typed_settings(changes, flag)
    try:
        return lpmdp.load(source or options["model"], **settings)
    except InputError as error:  # A reader's advice to use --set would change the first model.
        raise InputError(str(error).replace("--set ", f"{flag} ")) from None


def _model_settings(options: Options) -> Options:
    names = "discount", "sense", "rewards"
    flags = [f"{name}={options[name]}" for name in names if options.get(name) is not None]
    columns = typed_settings(options.get("columns", ()), "--column")
    settings = typed_settings([*options["parameters"], *flags])
    return settings | {"columns": columns} if columns else settings


def chosen_ball(options: Options, model: "MDP") -> "Ball | None":
    """The model's own ball with `ball_options` laid over it, or None if neither gives a radius."""
    names = "radius", "order", "metric", "support", "unlisted_reward", "on", "shared"
    given = {name: options[name] for name in names if options.get(name) is not None}
    ball: Any = model.ball
    kind = resolve_name(BALL_NAMES[options["ball"]]) if options.get("ball") else None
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


def chosen_truth(options: Options) -> "MDP | None":
    """The model of --true, or MODEL again with the parameters of --true-set."""
    from lpmdp.theory.truth import require_same_choices

    if not (options["true_model"] or options["true_set"]):
        refuse_given("true_transitions_only", because="there is no --true or --true-set")
        return None
    true = other_model(options, options["true_model"], options["true_set"], "--true-set")
    if not options["true_transitions_only"]:
        return true
    model = chosen_model(options)
    require_same_choices(model, true)
    return model.replace(kernel=true.kernel, notes=true.notes)


def chosen_policy(text: str | None, model: "MDP", *, by_stage: bool = False) -> Any:
    """The policy of an option such as --policy, as `evaluate` takes it; None if there is none."""
    from lpmdp.formats.policies import read_policy_option

    policy = None if text is None else read_policy_option(text, model, by_stage=by_stage)
    return lpmdp.ByStage(policy) if isinstance(policy, list) else policy


def chosen_label(text: str | None, labels: "Labels") -> Any:
    """The state or action that an option names, or None."""
    from lpmdp.formats.typed import typed_label

    return None if text is None else typed_label(text, labels)


def solver_settings(options: Options) -> Options:
    """The keywords for those of `solver_options` that the command has."""
    return {
        key: options[key] for key in ("backend", "solver", "exact", "tolerance") if key in options
    }


def criterion_settings(options: Options, model: "MDP") -> Options:
    """The keywords for those of `horizon_options` and `reach_options` that the command has."""
    from lpmdp.formats.typed import typed_label, typed_list

    def states(text: str) -> Any:
        if text in model.labels:
            return text
        with suppress(InputError):  # One state, perhaps with commas in its name.
            return [typed_label(text, model.states)]
        try:
            entries = re.findall(r"\([^()]*\)", text) or typed_list(text)
            return [typed_label(entry, model.states) for entry in entries]
        except InputError as error:
            labels = f" The labels are: {', '.join(model.labels)}." if model.labels else ""
            raise InputError(f"{text!r}: {error}{labels}") from None

    readers: Options = {"terminal_rewards": typed_list, "reach": states, "avoid": states}
    names = "criterion", "horizon", *readers
    settings = {name: options[name] for name in names if name in options}
    given = [name for name in readers if options.get(name) is not None]
    return settings | {name: readers[name](options[name]) for name in given}


def typed_settings(settings: Iterable[str], flag: str = "--set") -> Options:
    """Each `NAME=VALUE` by name. Values stay text, since only their receiver knows their type."""
    from lpmdp.formats.typed import Typed

    found: Options = {}
    for setting in settings:
        name, equals, text = (part.strip() for part in setting.partition("="))
        if not equals:
            raise InputError(f"{flag} {setting}: write it as NAME=VALUE, such as coins=20.")
        if (first := found.setdefault(name.replace("-", "_"), Typed(text))) != text:
            raise InputError(
                f"`{name}` is given twice, as {first} and as {text}. Give it once; the entries of "
                "a list take commas between them."
            )
    return found
