"""From what the user asks for to the subject of a search."""

import re
from collections.abc import Sequence
from typing import Any

from lpmdp.conjectures.claims.built_in import BuiltIn
from lpmdp.conjectures.claims.expression import Expression
from lpmdp.conjectures.claims.function import Function
from lpmdp.conjectures.claims.goal import Goal
from lpmdp.conjectures.claims.parsing import NAMES
from lpmdp.conjectures.instances.space import SearchSpace
from lpmdp.conjectures.robust import RobustSubject
from lpmdp.conjectures.subject import Subject
from lpmdp.errors import InputError
from lpmdp.theory.claims.statements import CLAIMS
from lpmdp.theory.verdicts import Claim


def subject_of(
    claim: Any,
    maximize: Any,
    space: SearchSpace | None,
    assume: Sequence[Any],
    drop: Sequence[str],
    on_grid: bool,
) -> Subject[Any]:
    """See `search` for the arguments. `claim` may also be a `Subject` of the user's own."""
    if (claim is None) == (maximize is None):
        raise InputError(
            "give either a claim or a quantity to maximise, such as --claim 'gap <= 0.9 * bound' "
            "or --maximize 'gap / bound'."
        )
    if not isinstance(space, SearchSpace | None):
        raise InputError(f"the space is a {type(space).__name__}. Use `lpmdp.SearchSpace`.")
    if isinstance(claim, str) and re.fullmatch(r"[a-zA-Z]+(-[\w.]+)+", claim.strip()):
        claim = _built_in(claim.strip().lower())
    if isinstance(claim, Subject):
        if assume:
            raise InputError(f"{claim.statement} takes no further hypotheses. Leave out --assume.")
        subject = claim if space is None else claim.within(space)
    else:
        goal = _goal_of(maximize, "maximize") if claim is None else _goal_of(claim, "claim")
        assumed = tuple(_goal_of(hypothesis, "assume") for hypothesis in assume)
        space = space or SearchSpace()
        subject = RobustSubject(goal, assumed, space.for_grid() if on_grid else space)
    return subject.without([str(name).strip().lower() for name in drop]) if drop else subject


def _goal_of(given: Any, role: str) -> Goal:
    """What the user gave as the argument `role` of `search`."""
    if isinstance(given, Claim):
        return BuiltIn(given)
    if isinstance(given, str):
        return Expression(given, role == "maximize")
    if callable(given):
        return Function(given, role == "maximize")
    raise InputError(f"`{role}` is {given!r}. Give an expression in quotes, or a function.")


def _built_in(name: str) -> Any:
    if name in CLAIMS:
        return CLAIMS[name]
    from lpmdp.conjectures.delegation.subjects import SUBJECTS

    if name in SUBJECTS:
        return SUBJECTS[name]
    raise InputError(
        f"unknown claim {name!r}. Choose from: {', '.join([*CLAIMS, *SUBJECTS])}. Or write a "
        f"comparison of: {', '.join(NAMES)}."
    )
