"""Saving an instance that a search found, with a certificate of what it shows."""

import shlex
from pathlib import Path
from typing import Any

from lpmdp.arithmetic.rationals import fraction_text
from lpmdp.certificates.certify import certify
from lpmdp.conjectures.quantities import ExactInstance
from lpmdp.errors import InputError
from lpmdp.files import writing_together
from lpmdp.formats.saving import save


def certificate_path(path: Path) -> Path:
    """Where the certificate of the instance saved at `path` goes."""
    return path.with_suffix(".certificate.json")


def save_find(
    exact: ExactInstance, path: Path, conjecture: str | None, hypotheses: tuple[str, ...]
) -> list[str]:
    """Write both files, and return lines that say what they prove and how to replay them.

    `conjecture` is None if the instance refutes none. Like a hypothesis, it is empty if no
    expression states it.
    """
    setting, obstacle = exact.setting, ""
    goal: dict[str, Any] = {"criterion": setting.criterion, "horizon": setting.horizon}
    model = exact.model.replace(conjecture="", assumptions=())  # It may be near an earlier find.
    if conjecture and all(hypotheses):
        model = model.replace(conjecture=conjecture, assumptions=hypotheses)
    elif conjecture is not None:
        obstacle = "the checker reads only a claim and hypotheses that are expressions."
    certificate = None
    for proves_claim in [False] if obstacle else [True, False]:
        try:
            certificate = certify(model, model.ball, theorem=proves_claim, **goal)
            break
        except InputError as error:
            obstacle = str(error)

    proof = certificate_path(path)
    with writing_together():
        save(model, path)
        if certificate:
            certificate.save(proof)
    if not certificate:
        proof.unlink(missing_ok=True)  # It is about the model that was just replaced.
        return [f"Saved as {path}, without a certificate: {obstacle}"]
    options = [f"--start={','.join(map(fraction_text, start.exact))}" for start in exact.starts]
    if setting.criterion != "discounted":
        options += [f"--{name}={value}" for name, value in goal.items() if value]
    lines = [
        f"Saved as {path}, with a certificate. To replay them:",
        f"  {shlex.join(['lpmdp', 'verify', str(path), '--exact', *options])}",
        f"  {shlex.join(['lpmdp', 'check', str(proof)])}",
    ]
    if obstacle:
        lines.append(f"The certificate proves the value alone, not the refutation: {obstacle}")
    return lines
