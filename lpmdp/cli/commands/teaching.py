"""`lpmdp explain` and `exercise`."""

import math
from itertools import product
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING, Any

import click

import lpmdp
from lpmdp import limits
from lpmdp.cli import options as shared
from lpmdp.cli.output import Exit, Output, emit
from lpmdp.errors import InputError
from lpmdp.files import writing_together

if TYPE_CHECKING:
    from lpmdp.teaching.exercise import Exercise

_exact_option = click.option("--exact", is_flag=True, help="Keep long fractions in the working.")


@click.command("explain", short_help="Work a small problem in fractions, step by step.")
@shared.model_options
@shared.ball_options
@click.option("--state", help="The state of the step.  [default: where nature does most harm]")
@click.option("--action", help="The action of the step.  [default: a best one]")
@click.option(
    "--value",
    metavar="LIST|optimal",
    help='The value of the next state in the step, such as "0, 2, 9/2".',
)
@click.option(
    "--method",
    metavar="NAME",
    help="value-iteration, policy-iteration, backward-induction or linear-program.",
)
@click.option("--iterations", type=int, help="The most tables.  [default: 3 of value iteration]")
@shared.policy_option(help="Where policy iteration starts.")
@shared.format_option(help="How to typeset it.")
@click.option("--out", metavar="FILE", help="Write it to a .txt, .md or .tex file.")
@click.option("--export", metavar="FILE", help="Write the step's program to an .lp or .mps file.")
@shared.horizon_options
@_exact_option
@shared.json_option
def explain_command(**options: Any) -> None:
    """Work MODEL as by hand: its data, both programs of one robust step, and a method.

    \b
    Example:
      lpmdp explain machine-replacement --radius 1/4
      lpmdp explain machine-replacement --radius 1/4 --out solution.tex --export step.lp
    """
    from lpmdp.display import screen_width
    from lpmdp.formats.typed import typed_list

    model = shared.chosen_model(options)
    value = options["value"]
    explanation = lpmdp.explain(
        model,
        shared.chosen_ball(options, model),
        state=shared.chosen_label(options["state"], model.states),
        action=shared.chosen_label(options["action"], model.actions),
        value=value if value is None or value.isalpha() else typed_list(value),
        method=options["method"],
        iterations=options["iterations"],
        policy=shared.chosen_policy(options["policy"], model),
        exact=options["exact"],
        **shared.criterion_settings(options, model),
    )
    text = explanation.render(options["style"] or "text", screen_width())
    with writing_together():
        if options["export"]:
            explanation.export(options["export"])
        if options["out"]:
            explanation.save(options["out"], options["style"])
    for path in filter(None, [options["export"], options["out"]]):
        click.echo(f"Wrote {path}.", err=True)
    shown = "" if options["out"] else text.removesuffix("\n")
    emit(Output(lambda: shown, lambda: explanation.to_dict() | {"text": text}))


@click.command("exercise", short_help="Make problem sheets with solutions, or check an answer.")
@click.argument("model", required=False)
@click.option(
    "--vary",
    multiple=True,
    metavar="NAME=LIST",
    help="A parameter of MODEL, the radius or the discount, as in fire=0.1,0.2; may be repeated.",
)
@shared.seed_option
@click.option("--variants", type=int, help="How many problems.  [default: 1, or all of --vary]")
@click.option("--states", default=3, show_default=True, help="The states of each, from 3 to 5.")
@click.option(
    "--out", metavar="PATH", help="A folder for the sheets, or a .csv file for the marks."
)
@click.option("--force", is_flag=True, help="Replace files there that hold something else.")
@shared.format_option(help="By default, text on the screen, and Markdown and LaTeX in a folder.")
@click.option("--solution", is_flag=True, help="Print the solution instead of the sheet.")
@click.option("--check", metavar="MODEL|FOLDER", help="Check answers for this model or homework.")
@click.option("--value", metavar="LIST", help='The value to check, such as "4, 15/2, 9".')
@shared.policy_option(help='The policy to check, such as "a, b, a".')
@click.option(
    "--answer", multiple=True, metavar="PART=ANSWER", help="Any part of the sheet; may be repeated."
)
@click.option(
    "--answers", metavar="FILE.csv", help="A class's answers, with a row for each student."
)
@shared.parameter_options
@shared.ball_options
@shared.horizon_options
@_exact_option
@shared.json_option
def exercise_command(**options: Any) -> None:
    """Make homework from MODEL or from a seed, or mark it. One wrong answer exits with 1.

    An answer is checked in the model's own ball; add --radius 0 for the ordinary problem.

    \b
    Example:
      lpmdp exercise --seed 1 --variants 3 --out homework
      lpmdp exercise --check homework/model-1.toml --policy "b, a, b"
      lpmdp exercise forest --radius 1/4 --vary fire=0.1,0.2,0.3 --out forests
      lpmdp exercise --check homework --answers class.csv
    """
    if options["check"] is None:
        shared.refuse_given("value", "policy", "answer", "answers", because="to mark, add --check")
        _make(options)
        return
    making = "vary", "seed", "variants", "states", "force", "style", "solution"
    shared.refuse_given(*making, because="it is for making problems, and --check marks them")
    if options["model"]:
        raise InputError("--check names the model. Leave out the other one.")
    options["model"] = options["check"]
    if options["answers"]:
        _mark_class(options)
    elif Path(options["check"]).is_dir():
        raise InputError("a folder is marked with --answers. For one answer, name its model.")
    else:
        _check(options)


def _own(options: shared.Options, variant: int = 1) -> "Exercise":
    model = shared.chosen_model(options)
    ball = shared.chosen_ball(options, model)
    goal = _goal(options, model)
    return lpmdp.exercise(variant=variant, model=model, ball=ball, exact=options["exact"], **goal)


def _goal(options: shared.Options, model: "lpmdp.MDP") -> shared.Options:
    """The criterion as given or, for marking, else as the sheet had it."""
    from lpmdp.teaching.exercise import sheet_goal

    goal = shared.criterion_settings(options, model)
    if options["check"] is None or goal["criterion"] != "discounted":
        return goal
    return sheet_goal(options["model"]) | {k: x for k, x in goal.items() if x and k != "criterion"}


def _variations(options: shared.Options) -> list[shared.Options]:
    """The options of each variant: all combinations of --vary, or a seeded sample of them."""
    from lpmdp.formats.typed import typed_list

    lists = {
        x: typed_list(text) for x, text in shared.typed_settings(options["vary"], "--vary").items()
    }
    own = lists.keys() & {"radius", "order", "horizon"}
    shared.refuse_given(*own, because="--vary sets it")
    total = math.prod(map(len, lists.values()))
    limits.require(total, 1_000_000, "combinations of --vary", "List fewer values.")
    chosen, count = list(product(*lists.values())), options["variants"] or total
    if not 0 < count <= total:
        raise InputError(
            f"the number of variants of this model is {total}, not {count}. List more values with "
            "--vary, as in --vary discount=0.8,0.9."
        )
    if count == total:
        shared.refuse_given("seed", because="it draws a model, or some of the variants of --vary")
    else:
        chosen = Random(options["seed"]).sample(chosen, count)
    variations = []
    for values in chosen:
        named = dict(zip(lists, values, strict=True))
        settings = [f"{name}={named.pop(name)}" for name in lists if name not in own]
        variations.append(options | named | {"parameters": [*options["parameters"], *settings]})
    return variations


def _make(options: shared.Options) -> None:
    from lpmdp.display import counted, screen_width
    from lpmdp.model.parameters import whole
    from lpmdp.progress import tracked
    from lpmdp.teaching.exercise import VARIANTS, exercise, write_folder

    if options["out"] is None:
        shared.refuse_given("force", because="without --out no file is written")
    else:
        shared.refuse_given("solution", because="--out writes the solutions beside the sheets")
    count = whole(
        1 if options["variants"] is None else options["variants"], "variants", 1, VARIANTS
    )
    if options["model"]:
        shared.refuse_given("states", because="the model has its own")
        variations = _variations(options)
        count = whole(len(variations), "variants", 1, VARIANTS)
    else:
        drawing = "seed", "variants", "states", "out", "force", "style", "solution", "exact"
        others = options.keys() - {*drawing, "as_json"}
        shared.refuse_given(*others, because="it is for a MODEL of your own")
    files: dict[str, str] = {}
    folder, texts = options["out"], []
    for variant in tracked(range(1, count + 1), "Making problems", "variants"):
        if options["model"]:
            made = _own(variations[variant - 1], variant)
        else:
            made = exercise(
                options["seed"], variant, states=options["states"], exact=options["exact"]
            )
        if folder is None:
            document = made.solution if options["solution"] else made.sheet
            texts.append(document.render(options["style"] or "text", screen_width()))
        else:
            files |= made.files(options["style"])
    written = [str(path) for path in write_folder(folder, files, options["force"])] if files else []
    text = "\n".join(texts)
    shown = text.removesuffix("\n") or (
        f"Wrote {counted(count, 'variant')} to {folder}. Hand out sheet-* and model-*, and keep "
        "solution-*."
    )
    emit(Output(lambda: shown, lambda: {"seed": options["seed"], "files": written, "text": text}))


def _check(options: shared.Options) -> None:
    from lpmdp.teaching.marking import mark

    shared.refuse_given("out", because="only the marks of --answers are written to a file")
    model, value = shared.chosen_model(options), options["value"]
    policy = shared.chosen_policy(options["policy"], model)
    if options["answer"]:
        answers = shared.typed_settings(options["answer"], "--answer")
        verdict = _own(options).check(value, policy, answers=answers)
    else:
        ball, goal = shared.chosen_ball(options, model), _goal(options, model)
        verdict = mark(model, ball, value=value, policy=policy, **goal)
    emit(verdict, Exit.DONE if verdict.correct else Exit.REFUTED)


def _mark_class(options: shared.Options) -> None:
    from lpmdp.teaching.gradebook import mark_class

    shared.refuse_given("value", "policy", "answer", because="the table has the answers")
    source = options["model"]
    if Path(source).is_dir():
        marks = mark_class(
            options["answers"],
            lambda k: _own(options | {"model": str(Path(source, f"model-{k}.toml"))}).parts,
        )
    else:
        marks = mark_class(options["answers"], _own(options).parts)
    if options["out"]:
        marks.to_csv(options["out"])
    emit(marks)
