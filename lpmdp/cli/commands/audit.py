"""`lpmdp audit`."""

from typing import Any

import click

import lpmdp
from lpmdp.cli import options as shared
from lpmdp.cli.output import Exit, Output, emit
from lpmdp.errors import InputError, located


@click.command("audit", short_help="Find the actions that do lasting harm.")
@shared.model_options
@shared.policy_option(
    help="An action for each state, or a .csv or .json file.  [default: an optimal policy]"
)
@click.option(
    "--advisor",
    metavar="A0,A1,...|FILE",
    help="An advisor to check. A TOML list can mix: '[{ keep = 0.5, replace = 0.5 }, ...]'.",
)
@click.option("--epsilon", metavar="NUMBER", help="The ε for which the advisor must be sane.")
@shared.exact_option
@shared.json_option
def audit_command(**options: Any) -> None:
    """Audit a policy in MODEL for traps: actions that lower its value as the discount tends to 1.

    The model's own kernel is used, with no ball around it. Exits with 1 if the advisor is not sane,
    and with 3 if floats cannot tell.

    \b
    Example:
      lpmdp audit machine-replacement --exact
    """
    from lpmdp.delegation.advisors import reference_policy

    if options["epsilon"] is not None and options["advisor"] is None:
        raise InputError("--epsilon belongs with --advisor. Add that, or leave it out.")
    model, exact = shared.chosen_model(options), options["exact"]
    with located("--policy"):
        policy = shared.chosen_policy(options["policy"], model)
    with located("--advisor"):
        advisor = shared.chosen_policy(options["advisor"], model)
    if advisor is None:
        emit(lpmdp.delegation.audit(model, policy, exact=exact))
        return
    policy = reference_policy(model, advisor, exact) if policy is None else policy
    check = lpmdp.delegation.check_advisor(model, advisor, policy, options["epsilon"], exact=exact)
    result = lpmdp.delegation.audit(model, policy, exact=exact)
    both = Output(
        lambda: result.blocks() + check.blocks(),
        lambda: result.to_dict() | {"advisor": check.to_dict(exact)},
    )
    emit(both, {True: Exit.DONE, False: Exit.REFUTED, None: Exit.NO_ANSWER}[check.is_sane])
