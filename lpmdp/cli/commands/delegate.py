"""`lpmdp delegate`."""

from typing import Any

import click

import lpmdp
from lpmdp.cli import options as shared
from lpmdp.cli.output import Exit, Output, emit
from lpmdp.errors import InputError, located


@click.command("delegate", short_help="Learn among traps, with an advisor to ask.")
@click.argument("problem")
@shared.set_option(help="start; size for ring; length or slip for lock.")
@click.option("--discount", metavar="NUMBER", help="Replace the problem's discount γ.")
@click.option(
    "--epsilon", metavar="NUMBER", help="Advisors play the best action with probability above this."
)
@click.option("--eta", metavar="NUMBER", help="Drop a hypothesis below this probability.")
@click.option("--period", metavar="STEPS", help="Draw a hypothesis this often.")
@click.option("--exact", is_flag=True, help="Work in rational arithmetic; never sample.")
@click.option(
    "--method",
    default="auto",
    metavar="enumeration|monte-carlo",
    help="By default, enumeration where the beliefs are few enough.",
)
@click.option("--runs", metavar="COUNT", help="Monte Carlo runs for each hypothesis.")
@click.option("--horizon", metavar="STEPS", help="Cut off a run that has not settled by then.")
@shared.seed_option
@click.option("--claims", is_flag=True, help="Check claims drawn from the essay instead.")
@click.option("--drop", multiple=True, metavar="CONDITION", help="With --claims: do without it.")
@click.option(
    "--trace",
    type=click.IntRange(1, 100_000),
    metavar="STEPS",
    help="Show one run of the agent instead, with its reasons.",
)
@click.option("--truth", metavar="NAME", help="With --trace: the true hypothesis.")
@shared.plot_option("regret against 1 − γ")
@shared.json_option
def delegate_command(**options: Any) -> None:
    """Run Kosoy's delegative agent on PROBLEM: doors, ring, lock, or a file of hypotheses.

    Compares its regret, delegations and trap probability with those of the advisor alone, and of
    posterior sampling with no advisor. With --claims, exits with 1 if a claim is violated.
    PROBLEM may then also be a file with the `prior` and `outcome` of Proposition C.2.

    \b
    Example:
      lpmdp delegate doors --discount 0.9 --epsilon 1/4 --eta 1/10 --period 1 --exact
    """
    from lpmdp import delegation
    from lpmdp.delegation.agent import Trace
    from lpmdp.delegation.reading import read_experiment
    from lpmdp.formats.typed import guess

    _refuse_unused(options)
    if experiment := read_experiment(options["problem"]):
        with located(options["problem"]):
            if not options["claims"]:
                raise InputError("it is a table for Proposition C.2. Check it with --claims.")
            unused = options.keys() - {"problem", "claims", "exact", "as_json"}
            shared.refuse_given(*unused, because="this is a table for Proposition C.2")
            report = delegation.verify_information(**experiment)
        emit(report, Exit.REFUTED if report.violated else Exit.DONE)
        return

    names = "discount", "epsilon", "eta", "period"
    flags = [f"{name}={options[name]}" for name in names if options[name] is not None]
    typed = shared.typed_settings([*options["parameters"], *flags])
    settings = {name: guess(text) for name, text in typed.items()}
    problem = delegation.load(options["problem"], **settings)
    how = {name: options[name] for name in ("exact", "method", "runs", "horizon", "seed")}
    is_violated = False
    if options["claims"]:
        report = delegation.verify(problem, drop=options["drop"], **how)
        emit(Output(report.blocks, lambda: problem.to_dict(options["exact"]) | report.to_dict()))
        is_violated = bool(report.violated)
    elif options["trace"]:
        spelt = {problem.names.text(k): name for k, name in enumerate(problem.names)}
        truth = spelt.get(options["truth"], options["truth"] or problem.names[0])
        emit(Trace(problem, truth, options["trace"], options["seed"]))
    else:
        emit(delegation.evaluate(problem, **how))
    if options["plot"]:
        how["exact"] = False  # A picture has no use for fractions.
        lpmdp.plots.save(delegation.plot_regret(problem, **how), options["plot"])
    click.get_current_context().exit(Exit.REFUTED if is_violated else Exit.DONE)


def _refuse_unused(options: shared.Options) -> None:
    for extra, main in ("drop", "claims"), ("truth", "trace"):
        if options[extra] and not options[main]:
            raise InputError(f"--{extra} belongs with --{main}. Add that, or leave it out.")
    if options["trace"]:
        shared.refuse_given("claims", "exact", because="--trace shows one run, in floats")
        if not options["plot"]:
            shared.refuse_given("method", "runs", "horizon", because="--trace shows one run")
    elif options["method"] == "enumeration" or (options["exact"] and not options["plot"]):
        shared.refuse_given("seed", because="nothing is sampled")
