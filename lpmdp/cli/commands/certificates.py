"""`lpmdp certify` and `check`.

Without --model, `check` imports no numerical library, so that it starts at once.
"""

import re
import shlex
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

import lpmdp
from lpmdp.cli import options as shared
from lpmdp.cli.output import Exit, Output, emit
from lpmdp.errors import InputError
from lpmdp.files import refuse_overwriting

if TYPE_CHECKING:
    from lpmdp.certificates.checking import Proof


@click.command("certify", short_help="Write an exact proof that anyone can check.")
@shared.model_options
@shared.ball_options
@click.option("--out", required=True, metavar="FILE", help="The certificate to write, as JSON.")
@shared.true_options
@click.option(
    "--nature",
    default="pessimistic",
    metavar="pessimistic|optimistic",
    help="Whether nature picks the worst law or the best.",
)
@click.option("--claim", metavar="EXPR", help="A conjecture to refute.  [default: the model's own]")
@click.option(
    "--assume", multiple=True, metavar="EXPR|NAME", help="One of its hypotheses; may be repeated."
)
@click.option("--value-only", is_flag=True, help="Leave out Theorem 3.1, or the conjecture.")
@click.option(
    "--tolerance",
    default="1e-30",
    show_default=True,
    metavar="NUMBER",
    help="The width of the enclosure, where costs are irrational.",
)
@shared.backend_options
@shared.horizon_options
@shared.always_exact_option
@shared.json_option
def certify_command(**options: Any) -> None:
    """Solve MODEL exactly, and write a proof of its value, its policy and Theorem 3.1's verdict.

    \b
    Examples:
      lpmdp certify coin-toss --radius 0.5 --out proof.json
      lpmdp certify coin-toss --radius 0.5 --claim 'gap <= bound / 2' --out proof.json
    """
    out = options["out"]
    for source in filter(None, (options["model"], options["true_model"])):
        refuse_overwriting(source, out)
    model = shared.chosen_model(options)
    certificate = lpmdp.certify(
        model,
        shared.chosen_ball(options, model),
        shared.chosen_truth(options),
        nature=options["nature"],
        claim=options["claim"],
        assume=options["assume"],
        theorem=not options["value_only"],
        **shared.solver_settings(options),
        **shared.criterion_settings(options, model),
    )
    certificate.save(out)
    emit(proved(certificate.proof, certificate.document))
    click.echo(f"Wrote {out}. Check it with: lpmdp check {shlex.quote(out)}", err=True)


#: The states that are printed, and the longest fraction; --json gives all, in full.
_ROWS, _WIDTH = 24, 70


def _print_source(context: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        from lpmdp.certificates.checking import source

        click.echo(source().encode(), nl=False)
        context.exit()


@click.command("check", short_help="Check a certificate, trusting no solver.")
@click.argument("file")
@click.option(
    "--source",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_print_source,
    help="Print the checker, one file that runs with bare Python, and exit.",
)
@click.option("--model", metavar="MODEL", help="Also prove that FILE is about this model.")
@shared.parameter_options
@shared.ball_options
@shared.true_options
@shared.horizon_options
@shared.json_option
def check_command(file: str, **options: Any) -> None:
    """Follow the proof in FILE, and print what it proves or the first line that fails.

    Exits with 0 if the proof is accepted, 1 if it is rejected, and 2 if FILE is no certificate.
    The options after --model describe the problem as they do for `certify`. The ball, the true
    kernel and the criterion are the certificate's own, unless the model or an option states them.

    \b
    Examples:
      lpmdp check proof.json
      lpmdp check proof.json --model coin-toss
      lpmdp check --source > checker.py    # then, anywhere: python checker.py proof.json
    """
    from lpmdp.certificates.checking import RejectedError, checked

    if file.lower().endswith(".toml"):
        raise InputError(
            f"{file}: this is a model. Check its .certificate.json, or write one with `lpmdp "
            "certify`."
        )
    model = ball = true = None
    goal = {}
    if options["model"] is not None:
        model = shared.chosen_model(options)
        ball, true = shared.chosen_ball(options, model), shared.chosen_truth(options)
        goal = shared.criterion_settings(options, model)
        if click.get_current_context().get_parameter_source("criterion") is ParameterSource.DEFAULT:
            goal["criterion"] = None
    else:
        described = options.keys() - {"as_json"}
        shared.refuse_given(*described, because="it describes a --model, and none is given")
    try:
        proof, document = checked(file, model, ball, true, goal)
    except RejectedError as failure:
        reason = str(failure)
        emit(Output(lambda: reason, lambda: {"accepted": False, "reason": reason}), Exit.REFUTED)
    emit(proved(proof, document))


def proved(proof: "Proof", document: dict[str, Any]) -> Output:
    """What a certificate proves, with its numbers as the file spells them."""
    return Output(lambda: _proof_text(proof, document), lambda: _proof_dict(proof, document))


def _proof_dict(proof: "Proof", document: dict[str, Any]) -> dict[str, Any]:
    theorem = document.get("theorem", {})
    stated = theorem | theorem.get("constants", {})
    return {
        "accepted": True,
        "statement": proof.statement.splitlines(),
        **{key: document[key] for key in ("states", "value", "error_bound")},
        "policy": proof.policy,
        "claim": proof.claim,
        "verdict": proof.verdict,
        "enclosures": {name: stated[name] for name in proof.enclosures},
    }


def _proof_text(proof: "Proof", document: dict[str, Any]) -> str:
    from tabulate import tabulate

    from lpmdp.certificates.checker import short

    actions = ["(terminal)" if action is None else _shown(action) for action in proof.policy]
    spellings = zip(document["value"], proof.value, strict=True)
    values = [text if len(text) <= _WIDTH else short(value) for text, value in spellings]
    rows = list(zip(map(_shown, proof.states), values, actions, strict=True))
    if len(rows) > _ROWS:
        rows[_ROWS // 2 : -_ROWS // 2] = [("...",) * 3]
    headers = "state", "value" if document["sense"] == "max" else "cost", "action"
    text = f"Accepted.\n{proof.statement}\n\n{tabulate(rows, headers, disable_numparse=True)}"
    if values != document["value"]:
        text += "\nLong fractions are shown as decimals. The file and --json have them in full."
    return text


def _shown(name: str) -> str:
    """Anything but one word or a point is quoted, so that no name can pass for a conclusion."""
    return name if re.fullmatch(r"[\w/-]+|\([\d/, -]+\)", name) else repr(name)
