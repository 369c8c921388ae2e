"""`verify`: solve the robust problem, gather the evidence, and judge each claim on it.

The way to the linear program: `verify` → `_Verifier.in_floats` → `crosscheck.solve_and_crosscheck`
→ `crosscheck.solve_through_cvxpy`, whose every step is `bellman.wasserstein_lp.CvxpyStep`.
"""

from dataclasses import replace
from typing import Any, Literal, NamedTuple, overload

import numpy as np

from lpmdp.ambiguity.ball import Ball
from lpmdp.ambiguity.variation import measuring_balls
from lpmdp.arithmetic.arrays import Numbers
from lpmdp.arithmetic.rationals import mpq, rational, suits_rationals
from lpmdp.errors import BeyondFloatsError, InputError
from lpmdp.model.by_state import in_label_order
from lpmdp.model.kernel import Kernel
from lpmdp.model.mdp import MDP
from lpmdp.model.parameters import whole
from lpmdp.solvers.criteria import read_criterion
from lpmdp.solvers.problem import RobustProblem, require_model
from lpmdp.solvers.solution import Solution
from lpmdp.solvers.solve import read_values, solve_problem
from lpmdp.theory.all_radii import AllRadii, verify_all_radii
from lpmdp.theory.claims import judge, theory_of
from lpmdp.theory.constants.smallest import require_measurable
from lpmdp.theory.crosscheck import require_same_values, solve_and_crosscheck
from lpmdp.theory.evidence import Evidence
from lpmdp.theory.truth import read_true_kernel, under
from lpmdp.theory.verdicts import Finding, Verdict
from lpmdp.theory.verification import Verification

#: Up to these sizes, a claim that floats cannot decide is redone in rationals unasked.
EXACT_ENTRIES, EXACT_STAGES = 10_000, 200

#: These claims do not speak of the robust value.
_OF_THE_TRUTH_ALONE = "lemma-4.1", "lemma-4.3"
_UNPROVED = "the set's gap is only an estimate, and the ball around the set does not settle this"


@overload
def verify(
    model: MDP, ball: Ball | None = None, *, all_radii: Literal[True], **options: Any
) -> AllRadii: ...
@overload
def verify(model: MDP, ball: Ball | None = None, **options: Any) -> Verification: ...
def verify(  # type: ignore[misc]
    model: MDP,
    ball: Ball | None = None,
    *,
    all_radii: bool = False,
    true: MDP | None = None,
    starts: Any = (),
    backend: str = "auto",
    solver: str | None = None,
    exact: bool = False,
    tolerance: Any = 1e-8,
    seed: int = 0,
    criterion: str = "discounted",
    horizon: int | None = None,
    terminal_rewards: Any = None,
) -> Verification | AllRadii:
    """Check the Neufeld–Sester bound on V^true − V, its hypotheses and its lemmas.

    Args:
        model: The problem. Its kernel is the centre of the ball.
        ball: By default the model's own. A set of another kind than Wasserstein is held to the
            bound of a Wasserstein ball that contains it.
        all_radii: Prove part (ii) exactly for every radius, in place of the ball's own. The result
            has the `verdict`, and the `supremum` of gap / bound with its `radius` and `state`.
        true: A model whose transitions are the true kernel, with the same rewards and discount.
            By default the true kernel is the file's `true_next`, or else the centre.
        starts: Your own L_r-Lipschitz functions for Lemmas 4.1 and 4.2 to start from.
        backend: By default cvxpy solves the robust steps of a small model, and the compiled solver
            those of a large one; the other checks. `cvxpy` is for every step in floats whatever
            the size, and `compiled` does without cvxpy.
        solver: The cvxpy solver.
        exact: Work in rationals, and report Fractions.
        tolerance: As for `solve`.
        seed: For the random start and kernel, and for the sample of steps.
        criterion: `discounted`; `finite-horizon`, which `horizon` implies; or `average`, for the
            theorem's limit as the discount tends to 1.
        horizon: As for `solve`. The bound is then that of Lemma 4.2 after so many steps.
        terminal_rewards: As for `solve`.

    >>> import lpmdp
    >>> result = verify(lpmdp.load("coin-toss"), lpmdp.Wasserstein(radius=0.5))
    >>> result.verdict, round(result.bound, 6)
    ('holds', 1.318182)
    """
    require_model(model)
    goal = read_criterion(model, criterion, horizon=horizon, terminal_rewards=terminal_rewards)
    if all_radii:
        if true or len(starts) or (backend, solver, seed, tolerance) != ("auto", None, 0, 1e-8):
            raise InputError(
                "--all-radii is exact, and is about the centre of the ball. Leave out any true "
                "model, starts, back end, solver, seed and tolerance."
            )
        return verify_all_radii(model, ball, goal)
    if ball is None and model.ball is None:
        raise InputError(
            "verifying needs a model and a ball. Add --radius (in Python, pass a ball)."
        )
    ball = ball or model.ball
    has_truth = model.has_law or true is not None or model.true_kernel is not None
    true_kernel = read_true_kernel(model, true) if has_truth else None
    if not model.has_law and true_kernel is not None:
        model = model.replace(kernel=true_kernel, true_kernel=None)  # As good a centre as any.
    problem = RobustProblem.of(model, ball, backend, solver, criterion=goal)
    theory = theory_of(problem)
    if true_kernel is None:
        return Verification.without_truth(solve_problem(problem, exact=exact, tolerance=tolerance))
    _require_measurable(problem, true_kernel, exact)
    starts, seed = _read_starts(starts, model), whole(seed, "seed", 0)
    if starts and problem.model.listing.noise:
        raise InputError("the lemmas do not cover a ball on the noise. Leave out the starts.")
    theory.evidence.starts_for(problem, starts)  # A refusal should not wait for the solve.
    return _Verifier(true_kernel, starts, backend.strip().lower(), tolerance, seed).run(
        problem, exact
    )


def verify_solution(
    solution: Solution,
    true_kernel: Kernel,
    backend: str,
    tolerance: Any,
    seed: int,
    wider: Verification | None = None,
) -> Verification:
    """`verify` for a problem that has been solved, which is solved again only to check it.

    `wider` is the result at a larger radius, which spares finding the constants again.
    """
    problem, exact = solution.problem, solution.is_rational
    theory_of(problem)
    _require_measurable(problem, true_kernel, exact)
    evidence = (wider.float_evidence or wider.evidence) if wider else None
    verifier = _Verifier(true_kernel, (), backend, tolerance, seed, solution, evidence)
    return verifier.run(problem, exact)


def _require_measurable(problem: RobustProblem, true_kernel: Kernel, exact: bool) -> None:
    if exact:
        problem.require_exact()
    assert problem.sets is not None
    balls = measuring_balls(problem.sets)
    require_measurable(under(true_kernel, balls), balls.geometry, exact)


class _Verifier(NamedTuple):
    """The arguments of `verify`, and the three ways to its verdicts."""

    true_kernel: Kernel
    starts: tuple[Numbers, ...]
    backend: str
    tolerance: Any
    seed: int
    #: The problem's solution, if the caller has it.
    known: Solution | None = None
    #: The evidence for that problem at a larger radius.
    wider: Evidence | None = None

    def run(self, problem: RobustProblem, exact: bool) -> Verification:
        """The verdicts, in the way that suits the arithmetic and the set."""
        assert problem.sets is not None
        if exact:
            return self.exactly(problem)
        return (self.in_floats if problem.sets.has_compiled_step else self.by_enclosing_ball)(
            problem
        )

    def in_floats(self, problem: RobustProblem) -> Verification:
        """Rationals take up the claims that floats leave in doubt, if the model is small."""
        solution, float_evidence, findings, programs, route = solve_and_crosscheck(
            problem, self.backend, self.tolerance, self.seed, self._examine, self.known
        )
        assert float_evidence is not None
        doubtful = _doubtful(float_evidence, findings)
        if not (doubtful and _may_redo_exactly(problem)):
            return Verification.of(float_evidence, findings, programs, f"Every robust step {route}")
        finer = self._replace(known=None, tolerance=min(rational(self.tolerance), mpq(1, 10**30)))
        evidence = finer._in_rationals(problem, solution)
        redone = {finding.id: finding for finding in judge(evidence, doubtful)}
        method_note = (
            f"In floats, each robust step {route} That gave V, but was too coarse for "
            f"{', '.join(doubtful)}. Those verdicts, the gaps and the constants come from exact "
            "arithmetic, without cvxpy."
        )
        findings = tuple(redone.get(finding.id, finding) for finding in findings)
        return Verification.of(evidence, findings, programs, method_note, float_evidence)

    def exactly(self, problem: RobustProblem) -> Verification:
        """Everything in rationals, with a solve in floats as the check."""
        try:
            solution, _, _, programs, route = solve_and_crosscheck(
                problem, self.backend, self.tolerance, self.seed, lambda _: (None, ())
            )
            check = f"V agrees with a solve in floats, where each step {route}"
        except BeyondFloatsError:
            solution, programs, check = None, 0, "This is beyond floats, which gave no check."
        evidence = self._in_rationals(problem, solution)
        method_note = f"The numbers and verdicts come from exact arithmetic, without cvxpy. {check}"
        return Verification.of(evidence, judge(evidence), programs, method_note)

    def by_enclosing_ball(self, problem: RobustProblem) -> Verification:
        """For a set that only cvxpy can solve, whose error is an estimate."""
        solution = self.known or solve_problem(problem, tolerance=self.tolerance)
        evidence, findings = self._examine(solution)
        programs = solution.cvxpy_steps + sum(reply.programs for reply in evidence.replies)
        method_note = "Only cvxpy can solve this set, so the gaps and ratios are estimates."
        enclosing = _enclosing_problem(evidence)
        proved: tuple[Finding, ...] = ()
        if enclosing and any(map(_rests_on_estimate, findings)):
            ball = self._replace(known=None).in_floats(enclosing)
            programs, proved = programs + ball.cvxpy_steps, ball.findings
            method_note += (
                f" The verdicts rest on the ball around it, solved thus. {ball.method_note}"
            )
        findings = verdicts_from_enclosing_ball(findings, proved)
        return Verification.of(evidence, findings, programs, method_note)

    def _examine(self, solution: Solution) -> tuple[Evidence, tuple[Finding, ...]]:
        evidence = self._gather(solution)
        return evidence, judge(evidence)

    def _in_rationals(self, problem: RobustProblem, in_floats: Solution | None) -> Evidence:
        problem = replace(problem, backend="compiled")
        solution = self.known or solve_problem(problem, exact=True, tolerance=self.tolerance)
        if in_floats is not None:
            require_same_values(in_floats, solution, "floats and exact arithmetic")
        return self._gather(solution)

    def _gather(self, solution: Solution) -> Evidence:
        if self.known and self.wider and self.wider.exact == solution.is_rational:
            return self.wider.at(solution)
        gather = theory_of(solution.problem).evidence.gather
        return gather(solution, self.true_kernel, self.tolerance, self.starts, self.seed)


def _doubtful(evidence: Evidence, findings: tuple[Finding, ...]) -> list[str]:
    """The undecided claims; and those that state the bound, if huge rewards have blurred L_r."""
    is_blurred = evidence.constants and not evidence.constants.L_r.enclosure.is_known()
    stating = ("theorem-3.1-i", evidence.main_claim) if is_blurred else ()
    return [
        finding.id
        for finding in findings
        if finding.verdict == Verdict.UNDECIDED or (finding.id in stating and finding.ratio)
    ]


def _may_redo_exactly(problem: RobustProblem) -> bool:
    model, sets = problem.model, problem.sets
    return (
        suits_rationals(len(model.states))
        and len(model.kernel.successor) <= EXACT_ENTRIES
        and not (sets and sets.not_exact)
        and problem.criterion.stages <= EXACT_STAGES
    )


def _read_starts(starts: Any, model: MDP) -> tuple[Numbers, ...]:
    """From one function on the states, or several."""
    if isinstance(starts, list | tuple):
        starts = [in_label_order(start, model.states) for start in starts]
    given = Numbers.read(() if starts is None else in_label_order(starts, model.states), "`starts`")
    rows = given.rearranged(np.atleast_2d) if given.floats.size else given
    return tuple(read_values(rows[k], model, "a start") for k in range(rows.shape[0]))


def _rests_on_estimate(finding: Finding) -> bool:
    """Whether the claim was compared with something that the set's solver found."""
    return finding.ratio is not None and finding.id not in _OF_THE_TRUTH_ALONE


def verdicts_from_enclosing_ball(
    findings: tuple[Finding, ...], for_ball: tuple[Finding, ...]
) -> tuple[Finding, ...]:
    """`findings`, where the ball decides each claim that was compared with an estimate.

    The set lies in the ball, so its gap is at most the ball's, whose error bound is proved.
    """
    proved = {found.id: found for found in for_ball if found.verdict == Verdict.HOLDS}

    def decided(finding: Finding) -> Finding:
        if finding.id in proved and finding.verdict != Verdict.VIOLATED:
            return replace(proved[finding.id], ratio=finding.ratio)
        return replace(finding, verdict=Verdict.UNDECIDED, detail=_UNPROVED)

    return tuple(decided(found) if _rests_on_estimate(found) else found for found in findings)


def _enclosing_problem(evidence: Evidence) -> RobustProblem | None:
    """The problem of the enclosing ball, or None if that cannot reach all that the set can."""
    balls = evidence.balls
    rewards, kernel = balls.support.rewards, balls.model.kernel
    # Intervals may leave the model's own listing, so the ball goes wherever rewards are known.
    listed_only = bool(kernel.noise) or not rewards.is_complete
    listing = rewards.listing
    if listed_only and listing and (kernel.find(listing.row, listing.outcome) < 0).any():
        return None
    balls = replace(balls, support=replace(balls.support, listed_only=listed_only))
    return replace(evidence.robust.problem, sets=balls)
