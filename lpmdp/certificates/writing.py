"""`certify`: an exact answer, with the witnesses from which the checker proves it."""

import json
import logging
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from itertools import combinations
from typing import Any

import numpy as np

from lpmdp import limits
from lpmdp.ambiguity.ball import Ball
from lpmdp.ambiguity.intervals import IntervalSets
from lpmdp.ambiguity.wasserstein import WassersteinBalls
from lpmdp.arithmetic.arrays import first_true
from lpmdp.arithmetic.rationals import mpq, rational
from lpmdp.bellman.backends import Setting
from lpmdp.certificates import checker
from lpmdp.certificates.answer import add_answer
from lpmdp.certificates.checking import Proof
from lpmdp.certificates.notation import Record, laws_of, names_of, spelt, texts
from lpmdp.certificates.theorem import THEOREM_SIZE, add_theorem, theorem_size
from lpmdp.errors import InputError, SolverError
from lpmdp.files import PathLike, write_text
from lpmdp.model.geometry import Geometry, Matrix, Paths
from lpmdp.model.mdp import MDP
from lpmdp.model.rewards import ChoiceRewards, ListedRewards, Rewards
from lpmdp.solvers.solving import ball_for, solve_setting
from lpmdp.theory.truth import read_true_kernel

FORMAT = 1
#: The numbers that it may take to write down the model.
CERTIFICATE_ENTRIES = 10_000_000
#: The checker takes whole roots, so the order q = a/b has a small b.
ORDER_DENOMINATOR = 100


@dataclass(frozen=True, eq=False, repr=False)
class Certificate:
    """A proof that the checker has accepted. `save` writes it for others to check."""

    #: The JSON of the file.
    document: Record
    #: What the checker concluded.
    proof: Proof

    @property
    def value(self) -> tuple[Fraction, ...]:
        """V in each state: exact, or within `proof.error_bound`."""
        return self.proof.value

    @property
    def verdict(self) -> str | None:
        """The verdict on Theorem 3.1, or None if the certificate does not speak of it."""
        return self.proof.verdict

    def to_json(self) -> str:
        """The text of the file, with a line for each choice and each coupling."""
        return _laid_out(self.document) + "\n"

    def save(self, path: PathLike) -> None:
        """Write the file, whole or not at all."""
        write_text(path, self.to_json())

    def __repr__(self) -> str:
        return self.proof.statement


def certify(
    model: MDP,
    ball: Ball | None = None,
    true: MDP | None = None,
    *,
    nature: str = "pessimistic",
    theorem: bool = True,
    tolerance: Any = "1e-30",
    backend: str = "auto",
    solver: str | None = None,
) -> Certificate:
    """Solve exactly, and gather a proof of the value, the policy and the verdict on Theorem 3.1.

    Args:
        model: The problem.
        ball: Nature's sets. Without one this is the ordinary MDP, or the model's own intervals.
        true: A model whose transitions are the true kernel, as for `verify`.
        nature: As for `solve`.
        theorem: False leaves the theorem out. So does a ball that it does not speak of, or a
            model too large for a coupling between each two neighbouring laws.
        tolerance: Where costs are irrational, the width of the enclosure of the value.
        backend: Who finds the policies in floats, before rationals take over; as for `solve`.
        solver: As for `solve`.

    >>> import lpmdp
    >>> certificate = certify(lpmdp.load("coin-toss"), lpmdp.Wasserstein(radius=0.5))
    >>> certificate.value[5], certificate.verdict
    (Fraction(670321705757178033, 18356279237158371328), 'holds')
    """
    setting = Setting.of(model, ball_for(model, ball), backend, solver, nature)
    width = rational(tolerance, "the tolerance")
    if not mpq(1, 10**500) <= width <= 1:
        raise InputError(f"the tolerance is {tolerance}. Use a number from 1e-500 to 1.")
    sets, true_kernel = setting.sets, read_true_kernel(model, true)
    _require_certifiable(setting)
    document, records = _problem(setting)
    solution = solve_setting(setting, exact=True, tolerance=width / 10)
    add_answer(document, records, solution, width)

    if theorem and isinstance(sets, WassersteinBalls) and not setting.is_optimistic:
        size = theorem_size(sets, true_kernel)
        if true is not None:
            remedy = "Certify the value alone, without a true model."
            limits.require(size, THEOREM_SIZE, "witnesses for the constants", remedy)
        if size <= THEOREM_SIZE:
            add_theorem(document, records, sets, true_kernel)
        else:
            logging.getLogger("lpmdp").warning(
                "The constants would need too many witnesses, so the certificate proves the value "
                "and the policy alone. `lpmdp verify` checks the theorem."
            )
    elif true is not None:
        raise InputError(
            "a true model matters only to the theorem, which this certificate would not cover: "
            "it needs a pessimistic nature in a Wasserstein or total-variation ball. "
            "Leave the true model out."
        )
    return _checked(document)


def _require_certifiable(setting: Setting) -> None:
    """Refuse what could not be written or checked, before any time goes into solving it."""
    model, sets, remedy = setting.model, setting.sets, "Use a smaller model."
    if not isinstance(sets, WassersteinBalls | IntervalSets | None):
        raise InputError(
            "certificates cover Wasserstein balls of finite order, total variation and intervals. "
            "Use one of those, or `solve`."
        )
    rewards = model.rewards if sets is None else sets.reach.rewards
    # Listed rewards are written as they are listed, and a table in full.
    size = max(len(model.kernel.successor), rewards.values.floats.size)
    limits.require(size, CERTIFICATE_ENTRIES, "numbers in a certificate", remedy)
    limits.require(len(model.states), limits.EXACT_STATES, "states in a certificate", remedy)
    if not isinstance(sets, WassersteinBalls):
        return
    if sets.order.denominator > ORDER_DENOMINATOR:
        raise InputError(
            f"a certificate needs an order whose denominator is at most {ORDER_DENOMINATOR}. "
            "Round it to two decimals, or write a fraction such as 4/3."
        )
    if not sets.reach.listed_only:
        states, remedy = len(model.states), "Use --support listed, or a smaller model."
        moves, steps = len(model.choices) * states, len(model.kernel.successor) * states
        limits.require(moves, checker.MOST_TRANSITIONS, "transitions to check", remedy)
        limits.require(steps, checker.MOST_STEPS, "steps of checking", remedy)


def _problem(setting: Setting) -> tuple[Record, dict[int, Record]]:
    """The model and the sets; and, by row, the entries of `choices` among them."""
    model, sets, choices = setting.model, setting.sets, setting.model.choices
    rewards = model.rewards if sets is None else sets.reach.rewards
    states, actions = names_of(model.states), names_of(model.actions)
    # Intervals have no centre. Nature's own law takes its place later, as her witness.
    laws = None if isinstance(sets, IntervalSets) else laws_of(model.kernel)
    document: Record = {
        "format": FORMAT,
        "sense": model.sense,
        "discount": texts([model.discount])[0],
        "states": states,
        "actions": actions,
        "terminal": [states[s] for s in np.flatnonzero(choices.is_terminal)],
        "nature": setting.nature,
    }
    if isinstance(rewards, ListedRewards) and rewards.elsewhere is not None:
        document["unlisted_reward"] = spelt(dict(enumerate(rewards.elsewhere.exact)), states)
    records = {
        row: {
            "state": states[choices.state[row]],
            "action": actions[choices.action[row]],
            "next": laws and spelt(laws[row], states),
            "reward": _reward(rewards, row, states),
        }
        for row in np.flatnonzero(choices.is_live).tolist()
    }
    if isinstance(sets, WassersteinBalls):
        document["ball"] = {
            "order": str(sets.order),
            "metric": _metric(sets.geometry, states),
            "support": "listed" if sets.reach.listed_only else "all",
        }
        for row, record in records.items():
            record["radius"] = str(sets.radii.exact[row])
    elif isinstance(sets, IntervalSets):
        boxes = np.column_stack(sets.bounds(exact=True))
        for row, record in records.items():
            own = zip(sets.destinations(row), boxes[sets.listing.entries(row)], strict=True)
            record["intervals"] = {states[y]: texts(box) for y, box in own}
    return document | {"choices": list(records.values())}, records


def _reward(rewards: Rewards, row: int, states: list[str]) -> str | dict[str, str]:
    """One number for the row, or one for each next state that has its own."""
    earned = rewards.values.exact
    if isinstance(rewards, ChoiceRewards):
        return str(earned[row])
    if isinstance(rewards, ListedRewards):
        entries = rewards.listing.entries(row)
        listed = zip(rewards.listing.successor[entries], earned[entries], strict=True)
        return spelt(dict(listed), states)
    return spelt(dict(enumerate(earned[row])), states)


def _metric(geometry: Geometry, states: list[str]) -> Any:
    """A name from which the checker derives the distances, or else the edges of a graph."""
    edges: Iterable[tuple[int, int, Any]]
    if isinstance(geometry, Matrix):
        _require_triangles(geometry, states)
        pairs = combinations(range(len(states)), 2)
        edges = ((x, y, geometry.entries.exact[x, y]) for x, y in pairs)
    elif isinstance(geometry, Paths) and geometry.name != "graph":
        edges = zip(geometry.tails, geometry.heads, geometry.lengths.exact, strict=True)
    else:
        return geometry.name
    lengths: dict[str, dict[str, str]] = {}
    for x, y, length in edges:
        lengths.setdefault(states[x], {})[states[y]] = str(length)
    return lengths


def _require_triangles(matrix: Matrix, states: list[str]) -> None:
    """The checker takes shortest paths, which are the matrix's entries only if no detour pays."""
    floats, d = matrix.entries.floats, matrix.entries.exact
    for k in range(len(states)):
        x, y = np.nonzero(np.triu(floats * (1 + 1e-9) > floats[:, k, None] + floats[k]))
        at = first_true(d[x, y] > d[x, k] + d[k, y])
        if at is not None:
            raise InputError(
                f"the distance from {states[x[at]]} to {states[y[at]]} is slightly longer than the "
                f"way through {states[k]}. A proof needs the triangle inequality exactly, and "
                "rounded distances can break it. Give coordinates, a graph, or exact fractions."
            )


def _checked(document: Record) -> Certificate:
    """Let the checker draw the conclusions, so that no unproved certificate is ever written."""
    try:
        proof = Proof.of(checker.prove(document, is_draft=True))
    except checker.Malformed as error:
        raise InputError(f"no certificate can be written: {error} Use a smaller model.") from None
    except checker.Rejected as failure:
        raise SolverError(f"the checker rejects lpmdp's own proof, at {failure}") from None
    if "theorem" in document:
        document["theorem"]["verdict"] = proof.verdict
        if "bound" in proof.enclosures:
            document["theorem"]["bound"] = texts(list(proof.enclosures["bound"]))
    return Certificate(document, proof)


def _laid_out(data: Any, key: str = "", indent: str = "") -> str:
    inner = indent + " "
    if key in ("choices", "couplings") and data:
        lines = (inner + json.dumps(entry, ensure_ascii=False) for entry in data)
        return "[\n" + ",\n".join(lines) + f"\n{indent}]"
    if key in ("", "theorem", "constants"):
        lines = (f'{inner}"{name}": {_laid_out(data[name], name, inner)}' for name in data)
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    return json.dumps(data, ensure_ascii=False)
