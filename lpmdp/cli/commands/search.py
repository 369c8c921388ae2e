"""`lpmdp search`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import lpmdp
from lpmdp.cli import options as shared
from lpmdp.cli.output import Exit, Output, emit
from lpmdp.errors import InputError, located
from lpmdp.files import refuse_overwriting

if TYPE_CHECKING:
    from lpmdp.conjectures.result import SearchResult

_SPACE = (
    "states", "actions", "dimension", "order", "discount", "radius", "rewards", "true_kernel",
    "near", "within", "ball", "criterion", "horizon", "structure",
)  # fmt: skip
_SEARCH = (
    "maximize", "assume", "drop", "instances", "seconds", "exhaustive", "seed", "jobs", "cluster",
    "resume",
)  # fmt: skip


class _WithNames(click.Command):
    """Its help ends with the names of an expression, which are only imported for that."""

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        from lpmdp.conjectures.quantities import NAMES, PER_STATE

        with formatter.section("Names"):
            formatter.write_dl(
                [(name, entry.meaning) for name, entry in (NAMES | PER_STATE).items()]
            )


@click.command(
    "search", cls=_WithNames, short_help="Look for a small, exact counterexample to a conjecture."
)
@click.option("--claim", metavar="EXPR|ID", help="The conjecture, or the id of a built-in claim.")
@click.option("--maximize", "--maximise", metavar="EXPR", help="Find an extremal instance instead.")
@click.option(
    "--assume", multiple=True, metavar="EXPR", help="A further hypothesis; may be repeated."
)
@click.option(
    "--drop",
    multiple=True,
    metavar="HYPOTHESIS",
    help="Do without one, such as in-ball, centred or same-actions; may be repeated.",
)
@click.option("--states", metavar="LOW:HIGH", help="The number of states.  [default: 2:4]")
@click.option("--actions", metavar="LOW:HIGH", help="The number of actions.  [default: 1:2]")
@click.option("--dimension", metavar="LOW:HIGH", help="The coordinates of a state.  [default: 1]")
@click.option("--order", metavar="Q,Q,...", help="The orders, which may be inf.  [default: 1,2]")
@click.option("--discount", metavar="LOW:HIGH", help="The discount.  [default: 0.05:0.95]")
@click.option("--radius", metavar="LOW:HIGH", help="The radius.  [default: 0:2]")
@click.option("--rewards", metavar="LOW:HIGH", help="The rewards.  [default: 0:4]")
@click.option(
    "--true-kernel", metavar="centre|off|any", help="Where the true kernel is.  [default: any]"
)
@click.option("--ball", metavar="wasserstein|tv", help="The kind of ball.  [default: wasserstein]")
@click.option(
    "--metric", metavar="NAME", help="euclidean or discrete; with --near, any metric for MODEL."
)
@click.option("--criterion", metavar="discounted|average", help="[default: discounted]")
@click.option("--horizon", metavar="N", help="Stop after N decisions.")
@click.option(
    "--structure",
    multiple=True,
    metavar="NAME,...",
    help="Build instances with state-action-rewards, monotone-kernel, monotone-rewards, "
    "convex-rewards or concave-rewards.",
)
@click.option("--near", metavar="MODEL", help="Search the neighbourhood of this model.")
@click.option("--within", metavar="NUMBER", help="The size of that neighbourhood.  [default: 0.1]")
@shared.set_option(help="A parameter of MODEL.")
@shared.unlisted_option(help="The reward of what MODEL does not list.")
@click.option("--instances", metavar="COUNT", help="The most instances.  [default: up to 512000]")
@click.option("--seconds", metavar="NUMBER", help="The longest time to search.")
@click.option("--exhaustive", metavar="N", help="Judge a whole grid with steps of 1/N, exactly.")
@click.option("--jobs", default="1", metavar="N", help="The number of local processes.")
@click.option("--cluster", metavar="ADDRESS", help="The scheduler of a Dask cluster to run on.")
@click.option(
    "--resume", metavar="FILE", help="Keep the search's state here, and continue from it."
)
@click.option("--out", metavar="FILE", help="Save the find here, with a certificate beside it.")
@click.option("--latex", is_flag=True, help="Also print the instance as a LaTeX example.")
@shared.seed_option
@shared.json_option
def search_command(**options: Any) -> None:
    """Refute a conjecture with a tiny instance, proved exactly, or report what was tried.

    An expression may use the names below, with + - * / **, min, max, abs and sqrt, and
    at(EXPR, radius=R, order=Q, discount=D) for the same instance at other parameters. With
    `value`, it must hold in every state. Exits with 1 on a counterexample, and else with 0.

    \b
    Examples:
      lpmdp search --claim 'gap <= 0.9 * bound' --out found.toml
      lpmdp search --claim theorem-3.1-i --drop in-ball
      lpmdp search --maximize 'gap / bound' --assume 'L_P >= 1/2' --instances 10000
    """
    _check_output(options)
    if options["exhaustive"] is not None:
        shared.refuse_given("seed", because="--exhaustive makes no random choice")
    result = lpmdp.search(
        options["claim"], _space(options), **{name: options[name] for name in _SEARCH}
    )
    latex = result.instance.latex() if options["latex"] and result.instance else None

    def save() -> str | None:
        return options["out"] if options["out"] and _save(result, Path(options["out"])) else None

    shown = Output(
        lambda: f"{result}\n\n{latex}" if latex else result.blocks(),
        lambda: (
            result.to_dict() | {"file": save()} | ({"latex": latex} if options["latex"] else {})
        ),
    )
    try:
        emit(shown)
    finally:  # `| head` must not cost the find. JSON names the file, so it has saved it already.
        if not options["as_json"]:
            save()
    code = Exit.REFUTED if result.found else Exit.INTERRUPTED if result.interrupted else Exit.DONE
    click.get_current_context().exit(code)


def _save(result: "SearchResult", out: Path) -> bool:
    """Write the instance if it is worth keeping, and say what was done."""
    is_taken = out.exists() and out.stat().st_size > 0
    is_answer = result.found or (result.maximizing and not result.interrupted)
    # The best so far is worth a new file, but not the loss of an earlier answer.
    if result.instance and (is_answer or (result.interrupted and not is_taken)):
        click.echo(f"\n{result.save(out)}", err=True)
        return True
    cause = "The search was interrupted" if result.interrupted else "Nothing was found"
    effect = f"{out} is left as it was" if is_taken else "no file was written"
    click.echo(f"\n{cause}, so {effect}.", err=True)
    return False


def _space(options: shared.Options) -> "lpmdp.SearchSpace | None":
    given = {name: options[name] for name in _SPACE if options[name] not in (None, ())}
    rules = {n: options[n] for n in ("metric", "unlisted_reward") if options[n] is not None}
    if options["near"]:
        # A table holds no discount, so it is read with the lowest of those to search.
        is_set = "discount" in shared.typed_settings(options["parameters"])
        lowest = None if is_set or "discount" not in given else given["discount"].partition(":")[0]
        model = shared.chosen_model({**options, "model": options["near"], "discount": lowest})
        own = model.ball if isinstance(model.ball, lpmdp.Wasserstein) else lpmdp.Wasserstein()
        support = "all" if "unlisted_reward" in rules else own.support
        given["near"] = model.replace(ball=replace(own, support=support, **rules))
    elif options["unlisted_reward"] or options["parameters"]:
        raise InputError("--set and --unlisted-reward describe a model. Add --near MODEL.")
    else:
        given |= rules
    return lpmdp.SearchSpace(**given) if given else None


def _check_output(options: shared.Options) -> None:
    """A long search must not end at a file that cannot be written, or replace its own input."""
    if options["out"] is None:
        return
    from lpmdp.conjectures.saving import certificate_path

    out = Path(options["out"])
    if out.suffix.lower() not in (".toml", ".json"):
        raise InputError(f"{out}: a find is saved as TOML or JSON. End the name in .toml or .json.")
    if out.is_dir() or not out.parent.is_dir():
        raise InputError(f"{out}: cannot be written. Name a file in a folder that exists.")
    for name in filter(options.get, ("near", "resume")):
        with located(f"--{name}"):
            for written in (out, certificate_path(out)):
                refuse_overwriting(options[name], written)
