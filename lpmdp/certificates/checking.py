"""`check`: the stand-alone checker, behind lpmdp's errors. It loads no numerical library."""

import os
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from lpmdp.certificates import checker
from lpmdp.errors import InputError, LpmdpError, located
from lpmdp.files import PathLike, read_text

if TYPE_CHECKING:
    from lpmdp.certificates.writing import Certificate


class RejectedError(LpmdpError):
    """A well-formed certificate does not prove what it states."""


@dataclass(frozen=True, repr=False)
class Proof:
    """What an accepted certificate proves. States and actions are named as in the file."""

    states: tuple[str, ...]
    value: tuple[Fraction, ...]
    #: No entry of `value` is further than this from the true one. It is 0 unless some cost is
    #: irrational.
    error_bound: Fraction
    #: The action of each state, and None for a terminal one.
    policy: tuple[str | None, ...]
    #: The verdict on Theorem 3.1, or None if the certificate does not speak of it.
    verdict: str | None
    #: Fractions below and above each of `L_r`, `L_P` and `bound`, where these are stated.
    enclosures: dict[str, tuple[Fraction, Fraction]]
    #: The setting and the conclusions, in words.
    statement: str

    @classmethod
    def of(cls, proved: dict[str, Any]) -> "Proof":
        """From what `checker.prove` returned."""
        stated = proved | proved.get("theorem", {}).get("constants", {})
        return cls(
            tuple(proved["states"]),
            tuple(proved["value"]),
            proved["error_bound"],
            tuple(map(proved["policy"].get, proved["states"])),
            proved["verdict"],
            {name: tuple(stated[name]) for name in ("L_r", "L_P", "bound") if stated.get(name)},
            "\n".join(checker.statement(proved)),
        )

    def __repr__(self) -> str:
        return self.statement


def check(certificate: "PathLike | Certificate | dict[str, Any]") -> Proof:
    """Follow the proof in a certificate, given as a path, a `Certificate` or parsed JSON.

    Raises:
        RejectedError: Naming the first line of the argument that fails.
        InputError: If it is no certificate at all.
    """
    if isinstance(certificate, str | os.PathLike):
        return check_file(certificate)[0]
    return _proof(getattr(certificate, "document", certificate))


def check_file(path: PathLike) -> tuple[Proof, dict[str, Any]]:
    """The proof in a file, and the file's JSON."""
    with located(path):
        try:
            document = checker.load(read_text(path))
        except checker.Malformed as error:
            raise _malformed(error) from None
        return _proof(document), document


def _proof(document: Any) -> Proof:
    try:
        return Proof.of(checker.prove(document))
    except checker.Rejected as failure:
        raise RejectedError(f"Rejected at {failure}") from None
    except checker.Malformed as error:
        raise _malformed(error) from None


def _malformed(error: checker.Malformed) -> InputError:
    return InputError(f"{error} Use a whole, unedited file from `lpmdp certify`.")
