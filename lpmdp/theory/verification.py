"""The result of `verify`, on one screen."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from lpmdp.arithmetic.arrays import Array, frozen, magnitude
from lpmdp.arithmetic.intervals import Interval
from lpmdp.arithmetic.rationals import ROUNDOFF, format_exact, fraction, rational
from lpmdp.display import (
    Block,
    Result,
    Table,
    at_most,
    column,
    error_text,
    json_labels,
    json_ready,
    number,
    shown,
)
from lpmdp.errors import InputError, one_of
from lpmdp.markup import maths
from lpmdp.model.labels import Labels
from lpmdp.solvers.solution import Solution
from lpmdp.theory.claims import CLAIMS
from lpmdp.theory.constants.slopes import require_exact_slopes
from lpmdp.theory.constants.smallest import Constants
from lpmdp.theory.evidence import Evidence
from lpmdp.theory.quantities import established
from lpmdp.theory.verdicts import Finding, Hypothesis, Verdict, verdict_table

_STATES_SHOWN = 12
#: The printed digits do not show an error below this share of a number.
_UNSEEN = 5e-7
#: The quantities in a result, under the names that `enclosures` gives them.
_REPORTED = (
    "largest_gap", "instance_bound", "policy_loss", "smallest_radius",
    "L_r", "L_P", "bound", "state_L_r", "state_L_P", "state_bound",
)  # fmt: skip
#: Those that `QUANTITIES` has under another name.
_QUANTITY_NAMES = {"largest_gap": "gap", "smallest_radius": "true_distance"}
_NO_TRUTH = (
    "the model has only intervals, so there is no true kernel to compare with. Name one with "
    "--true MODEL (in Python, true=)"
)
_MARKS = {True: "holds", False: "FAILS", None: "undecided"}


@dataclass(frozen=True, eq=False, repr=False)
class Verification(Result):
    """Constants, gaps, bounds and verdicts. Numbers are floats unless `exact` was asked for.

    The quantities named in `enclosures` are irrational or, in floats, known to fewer than nine
    digits. Each is given by its upper end, so a bound is always a true one. A model with only
    intervals has no true kernel: every claim is then inapplicable, and every figure is None.
    """

    #: The robust solution, V.
    robust: Solution
    findings: tuple[Finding, ...]
    #: The programs solved through cvxpy.
    cvxpy_steps: int
    #: Which solvers did what.
    method_note: str
    #: None without a true kernel.
    _evidence: Evidence | None = None
    #: The evidence in floats, where that was asked for but the verdicts needed rationals.
    float_evidence: Evidence | None = None

    @classmethod
    def of(
        cls,
        evidence: Evidence,
        findings: tuple[Finding, ...],
        cvxpy_steps: int,
        method_note: str,
        float_evidence: Evidence | None = None,
    ) -> "Verification":
        """The result of judging `evidence`."""
        robust = (float_evidence or evidence).robust
        return cls(robust, findings, cvxpy_steps, method_note, evidence, float_evidence)

    @classmethod
    def without_truth(cls, robust: Solution) -> "Verification":
        """The result for a model that has only intervals."""
        findings = tuple(Finding(name, Verdict.INAPPLICABLE, None, _NO_TRUTH) for name in CLAIMS)
        return cls(robust, findings, robust.cvxpy_steps, robust.accuracy())

    @property
    def evidence(self) -> Evidence:
        """What the claims were judged on."""
        if self._evidence is None:
            raise InputError(f"{_NO_TRUTH}.")
        return self._evidence

    @property
    def exact(self) -> bool:
        """Whether the numbers are Fractions."""
        return self.robust.is_rational

    @property
    def states(self) -> Labels:
        """The states, in the order of `gap`."""
        return self.robust.model.states

    @property
    def backend(self) -> str:
        """Who computed `robust`: cvxpy and its solvers, `compiled`, or `exact`."""
        return "exact" if self.exact else self.robust.backend

    @property
    def true(self) -> Solution:
        """The ordinary solution under the true kernel, V^true."""
        return (self.float_evidence or self.evidence).truth

    @cached_property
    def gap(self) -> Any:
        """What robustness costs in each state: V^true − V, or V − V^true for costs."""
        if self._evidence is None:
            return None
        return frozen(self.evidence.gap if self.exact else self.evidence.gap.astype(float))

    @property
    def bound(self) -> Any:
        """K of part (ii) if the true kernel is the centre, else 2K; None if inapplicable.

        With a horizon it is the bound of Lemma 4.2 after that many steps.
        """
        return self._number(self._quantities["bound"])

    @property
    def error_bound(self) -> Any:
        """A bound on the error of each entry of `gap`."""
        if self._evidence is None:
            return None
        error = self.evidence.gap_error
        return error if self.exact else float(error) + 2 * ROUNDOFF * magnitude(self.gap)

    @property
    def hypotheses(self) -> dict[str, Hypothesis]:
        """The conditions that a finite model can fail, by id."""
        if self._evidence is None:
            return {"in-ball": Hypothesis("the true kernel is in the set", False, _NO_TRUTH)}
        return self.evidence.hypotheses

    @property
    def enclosing_ball(self) -> dict[str, Any] | None:
        """The `radius`, `order` and `metric` that the theorem was applied with, if there is one."""
        if self._evidence is None or not self.evidence.is_enclosed:
            return None
        balls, public = self.evidence.balls, fraction if self.exact else float
        metric = balls.geometry.name
        return {"radius": public(balls.radius), "order": public(balls.order), "metric": metric}

    @property
    def constants(self) -> dict[str, Any]:
        """The smallest `L_r` and `L_P` of the paper."""
        return {name: self._number(self._quantities[name]) for name in Constants._fields}

    @property
    def state_constants(self) -> dict[str, Any]:
        """`L_r`, `L_P` and `bound` when actions are never compared: valid, and no larger."""
        return {
            name: self._number(self._quantities[f"state_{name}"])
            for name in (*Constants._fields, "bound")
        }

    @property
    def instance_bound(self) -> Any:
        """The bound from the slopes of this instance's own value function. It always applies."""
        return self._number(self._quantities["instance_bound"])

    @property
    def policy_loss(self) -> Any:
        """The most that the robust policy loses under the true kernel."""
        return self._number(self._quantities["policy_loss"])

    @property
    def smallest_radius(self) -> Any:
        """The smallest radius whose ball holds the true kernel."""
        if self._evidence is None:
            return None
        radius = self.evidence.true_distance.high
        if self.exact:
            return fraction(radius)
        nearest = float(radius)
        return nearest if rational(nearest) >= radius else math.nextafter(nearest, math.inf)

    @cached_property
    def claims(self) -> tuple[Finding, ...]:
        """Each claim's `id`, `verdict`, `ratio` and `detail`."""
        return tuple(
            replace(finding, ratio=self._number(finding.ratio)) for finding in self.findings
        )

    def claim(self, id: str) -> Finding:  # noqa: A002
        """One of `claims`, by its id."""
        by_id = {finding.id: finding for finding in self.claims}
        return by_id[one_of(id, by_id, "claim")]

    @property
    def verdict(self) -> Verdict:
        """`violated` if any claim is; else that on Theorem 3.1, or with a horizon Lemma 4.2."""
        if any(finding.verdict == Verdict.VIOLATED for finding in self.findings):
            return Verdict.VIOLATED
        if self._evidence is None:
            return Verdict.INAPPLICABLE
        return self.claim(self.evidence.main_claim).verdict

    @cached_property
    def enclosures(self) -> dict[str, tuple[Any, Any]]:
        """The ends of each quantity that is not known exactly or, in floats, to nine digits."""
        ratios = {f"{finding.id} ratio": finding.ratio for finding in self.findings}
        quantities = self._quantities | ratios
        public = fraction if self.exact else float
        return {
            name: (public(x.low), public(x.high))
            for name, x in quantities.items()
            if x and not (x.is_point if self.exact else x.is_known())
        }

    @cached_property
    def _quantities(self) -> dict[str, Interval | None]:
        if self._evidence is None:
            return dict.fromkeys(_REPORTED)
        found = {
            name: established(_QUANTITY_NAMES.get(name, name), self.evidence) for name in _REPORTED
        }
        unseen = _UNSEEN * min(magnitude(self.true.value.astype(float)) or 1, 1)
        # A loss that may be zero, and is surely too small to show, is reported as zero.
        loss = found["policy_loss"]
        if loss and not self.exact and loss.low == 0 and loss.high <= unseen:
            found["policy_loss"] = Interval.around(0)
        return found

    def _number(self, enclosure: Interval | None) -> Any:
        return enclosure and enclosure.to_number("up", exact=self.exact)

    def _text(self, enclosure: Interval | None) -> str:
        if enclosure is None or (self.exact and enclosure.is_point):
            return number(enclosure.low) if enclosure else "-"
        is_blurred = self.exact or enclosure.high - enclosure.low > _UNSEEN * enclosure.high
        return ("~" if is_blurred else "") + at_most(self._number(enclosure))

    def blocks(self) -> list[Block]:
        """The setting, the constants, gap against bound, and the verdicts."""
        if self._evidence is None:
            return [
                self.robust.problem.description(self.exact),
                f"Every claim is inapplicable: {_NO_TRUTH}.",
            ]
        claims, notes = verdict_table(self.findings)
        return [
            self.robust.problem.description(self.exact),
            "\n".join(self._constant_lines()),
            self._gap_table(),
            claims,
            "\n".join([*notes, *self._closing_lines()]),
        ]

    def to_dict(self) -> dict[str, Any]:
        """The verdicts, and the figures behind them."""
        figures = (
            "gap", "bound", "constants", "state_constants", "instance_bound", "policy_loss",
            "smallest_radius", "enclosing_ball", "error_bound",
        )  # fmt: skip
        return json_ready(
            {
                "setting": self.robust.problem.description(self.exact).splitlines(),
                "verdict": self.verdict,
                "states": json_labels(self.robust.model.states),
                **{name: getattr(self, name) for name in figures},
                "error_bound_proved": self.robust.is_proved,
                "enclosures": self.enclosures,
                "hypotheses": [
                    {"id": name, **found._asdict()} for name, found in self.hypotheses.items()
                ],
                "claims": [claim.to_dict() for claim in self.claims],
                "backend": self.backend,
                "cvxpy_steps": self.cvxpy_steps,
                "method": self.method_note,
            }
        )

    def _constant_lines(self) -> list[str]:
        evidence, quantities = self.evidence, self._quantities
        lines, balls = [], evidence.balls
        if balls is not self.robust.problem.sets:
            lines.append(
                "The constants and bounds are those of a Wasserstein ball that contains the set: "
                f"radius {format_exact(balls.radius)}, order {format_exact(balls.order)}, "
                f"{balls.geometry.name} metric."
            )
        pushed = evidence.pushforward
        if pushed and pushed.stretch is not None:
            lines.append(
                f"The next state is L-Lipschitz in the noise with L = {self._text(pushed.stretch)}"
                f", so the theorem is applied with radius {self._text(evidence.radius)}."
            )
        constants = evidence.constants._asdict() if evidence.constants else {}
        for name, (enclosure, witness) in constants.items():
            attained = f", attained by {witness}" if witness else ""
            lines.append(f"{name} = {self._text(enclosure)}{attained}.")

        hypotheses = evidence.hypotheses
        truth = "the true kernel is the centre"
        is_inside = hypotheses["in-ball"].holds
        if not evidence.is_centred:
            truth = f"the true kernel needs radius {self._text(quantities['smallest_radius'])}"
            truth += " in one pair by itself" * self.robust.problem.is_shared
        elif is_inside is False:
            truth += ", which is outside the set"
        first = f"Assumption 2.4 (i) {_MARKS[is_inside]}: {truth}."
        if not evidence.is_enclosed:
            first = "Assumption 2.4 (i) is not checked: no smaller ball is known to hold the set."
        if pushed and pushed.stretch is None:
            return [*lines, first]
        if evidence.remark:
            return [*lines, f"{first} {evidence.remark}"]
        product = evidence.constants and evidence.constants.L_P.enclosure * evidence.discount
        second = "is not checked, because the actions depend on the state"
        if product:
            mark = _MARKS[hypotheses["contraction"].holds]
            second = f"{mark}: discount * L_P = {self._text(product)}"
        return [
            *lines,
            "Assumptions 2.1 to 2.3 hold: the model is finite, and the discount is below 1.",
            first,
            f"Assumption 2.4 (ii) {second}.",
        ]

    def _gap_table(self) -> Table:
        indices = shown(len(self.states), _STATES_SHOWN)
        indices = sorted({*indices, int(self.gap.argmax())})

        def cells(values: Array, error: Any = 0) -> list[str]:
            return column([float(value) for value in values[indices]], float(error))

        table = {
            "state": [self.states.text(s) for s in indices],
            maths("V_true"): cells(self.true.value, self.error_bound),
            maths("V"): cells(self.robust.value, self.error_bound),
            "gap": cells(self.gap, self.error_bound),
        }
        bound = self._quantities["bound"]
        if bound is not None:
            table["bound"] = cells(np.full(len(self.states), float(bound.high)))
        if self.exact and self.evidence.robust.is_exact:
            table["gap, exactly"] = [number(gap) for gap in self.gap[indices]]
        return Table.of_columns(table, "l" + "r" * (len(table) - 1), indices)

    def _advice_on_floats(self) -> str:
        try:
            self.robust.problem.require_exact()
            require_exact_slopes(self.evidence.balls.geometry)
        except InputError:
            return "This is too large for exact arithmetic. A smaller --tolerance may decide."
        return "Exact arithmetic may decide: add --exact."

    def _closing_lines(self) -> list[str]:
        evidence, quantities = self.evidence, self._quantities
        lines = []
        sets = self.robust.problem.sets
        is_open = any(finding.verdict == Verdict.UNDECIDED for finding in self.findings)
        if is_open and sets and sets.not_exact:
            lines.append("This kind of set has no exact mode. A slightly larger set may decide.")
        elif is_open and not (evidence.exact and all(x.is_point for x in quantities.values() if x)):
            lines.append(
                "With --exact, a small enough --tolerance tells apart two sides that differ. Equal "
                "sides are decided only if they are rational, as with --metric manhattan and "
                "--order 1."
                if evidence.exact
                else self._advice_on_floats()
            )
        if self.exact and quantities["bound"]:
            lines.append(f"The bound is {self._text(quantities['bound'])}.")
        if quantities["state_bound"] and self._text(quantities["state_bound"]) != self._text(
            quantities["bound"]
        ):
            figures = (self._text(quantities[f"state_{name}"]) for name in ("L_r", "L_P", "bound"))
            lines.append(
                "Over states alone, L_r = {} and L_P = {}, which prove gap <= {}.".format(*figures)
            )
        loss = number(float(self.policy_loss))
        if "policy_loss" in self.enclosures:
            loss = f"at most {at_most(self.policy_loss)}"
        lines.append(f"The robust policy's largest loss under the true kernel is {loss}.")
        if evidence.gap_error:
            kind = "Gaps are enclosures," if self.exact else "Gaps are"
            kind += "" if self.robust.is_proved else " thought to be"
            lines.append(f"{self.method_note} {kind} correct to {error_text(evidence.gap_error)}.")
        else:
            lines.append(self.method_note)
        if any("~" in line for line in [*self._constant_lines(), *lines]):
            lines.append("A number marked ~ is the upper end of an enclosure.")
        return lines
