"""Everything about one instance that the paper's claims speak of, computed once."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

from lpmdp.ambiguity.variation import measuring_balls
from lpmdp.ambiguity.wasserstein import WassersteinBalls
from lpmdp.arithmetic.arrays import Array, Numbers, magnitude
from lpmdp.arithmetic.intervals import Interval
from lpmdp.arithmetic.rationals import ROUNDOFF, Rational, rational
from lpmdp.model.kernel import Kernel
from lpmdp.model.policy import Policy
from lpmdp.solvers.problem import RobustProblem
from lpmdp.solvers.solution import Solution
from lpmdp.solvers.solve import solve_problem
from lpmdp.theory.constants.scattered import Samples, steepest_samples
from lpmdp.theory.constants.slopes import Slopes
from lpmdp.theory.constants.smallest import (
    Constants,
    reward_table,
    smallest_constants,
)
from lpmdp.theory.formulas import theorem_bound
from lpmdp.theory.hypotheses import Deviation, contraction, lipschitz, same_actions
from lpmdp.theory.membership import holds_kernel
from lpmdp.theory.noise import Pushforward
from lpmdp.theory.truth import under
from lpmdp.theory.verdicts import Check, Hypothesis


class Reply(NamedTuple):
    """A robust step in every row against `v`: each Q, its error, and who solved it."""

    v: Array
    q: Array
    error: Array
    backend: str
    programs: int


@dataclass(frozen=True, eq=False)
class Evidence:
    """Two solutions and the constants. All else follows from these, in interval arithmetic.

    This is for the discounted criterion. Another overrides what differs, as `StagedEvidence` does.
    """

    #: The statement that `bound` comes from, and the ids of its hypotheses.
    bound_source: ClassVar[str] = "Theorem 3.1"
    bound_hypotheses: ClassVar[tuple[str, ...]] = "same-actions", "contraction", "in-ball"

    #: The sets of `robust` or, if those are of another kind, balls that contain them.
    balls: WassersteinBalls
    robust: Solution
    #: The ordinary solution under the true kernel.
    truth: Solution
    deviation: Deviation
    slopes: Slopes
    #: None for a large model whose actions depend on the state.
    constants: Constants | None
    state_constants: Constants | None
    #: The user's own starting functions for the lemmas.
    starts: tuple[Numbers, ...] = ()
    seed: int = 0
    #: For a ball on the noise, how Theorem 3.1 reaches it. `slopes` are then between outcomes.
    pushforward: Pushforward | None = None
    #: The steps that claims have had cvxpy solve so far, kept to be counted and checked.
    replies: list[Reply] = field(default_factory=list, init=False)
    #: By claim, the checks made so far in which the radius has no part.
    at_any_radius: dict[str, Check] = field(default_factory=dict, init=False)

    @classmethod
    def gather(
        cls,
        robust: Solution,
        true_kernel: Kernel,
        tolerance: Any,
        starts: tuple[Numbers, ...] = (),
        seed: int = 0,
    ) -> "Evidence":
        """Complete a robust solution, in its own arithmetic."""
        sets, exact = robust.problem.sets, robust.is_rational
        assert sets is not None
        starts = cls.starts_for(robust.problem, starts)
        balls = measuring_balls(sets)
        true_model = under(true_kernel, balls)
        ordinary = RobustProblem(true_model, criterion=robust.problem.criterion)
        truth = solve_problem(ordinary, exact=exact, tolerance=tolerance)
        slopes = Slopes(balls.geometry, exact)
        pushed = None
        if balls.model.listing.noise:
            pushed = Pushforward.failing("this criterion has no bound for that")
            if robust.problem.criterion.name == "discounted":
                pushed = Pushforward.of(balls, true_model.kernel, exact)
        paper, sharper = (
            pushed.constants if pushed else smallest_constants(true_model, slopes, balls.order)
        )
        deviation = Deviation(true_model.kernel, balls, exact)
        return cls(balls, robust, truth, deviation, slopes, paper, sharper, starts, seed, pushed)

    def at(self, robust: Solution) -> Self:
        """The evidence for the same problem at a smaller radius, in the same arithmetic."""
        assert robust.problem.sets is not None
        moved = replace(self, balls=measuring_balls(robust.problem.sets), robust=robust)
        moved.at_any_radius.update(self.at_any_radius)
        return moved

    @classmethod
    def starts_for(cls, problem: RobustProblem, given: tuple[Numbers, ...]) -> tuple[Numbers, ...]:
        """`starts`, from those that the user gave. Raises if the criterion has no use for them."""
        return given

    @property
    def exact(self) -> bool:
        """Whether the arithmetic is rational."""
        return self.slopes.exact

    @property
    def discount(self) -> Rational:
        """α."""
        return rational(self.balls.model.discount)

    @property
    def radius(self) -> Any:
        """The ε of the paper's bounds, which for a ball on the noise is L times its radius."""
        stretch = self.pushforward and self.pushforward.stretch
        return self.balls.radius if stretch is None else stretch * self.balls.radius

    @cached_property
    def gap(self) -> Array:
        """V^true − V in each state. For costs it is V − V^true, so that it is never negative."""
        gap: Array = self.balls.model.sign * (self.truth.value - self.robust.value) + 0
        return gap

    @cached_property
    def gap_error(self) -> Any:
        """A bound on the error of each entry of `gap`."""
        error = self.truth.error_bound + self.robust.error_bound
        return error if self.exact else error + 2 * ROUNDOFF * magnitude(self.gap)

    @property
    def true_distance(self) -> Interval:
        """δ = max W_q(P^true, P̂)."""
        return self.deviation.enclosure

    @property
    def is_centred(self) -> bool:
        """Whether the true kernel is the centre of the ball."""
        return bool(self.true_distance.high == 0)

    @property
    def main_claim(self) -> str:
        """The id of the claim that `bound` belongs to."""
        return "theorem-3.1-ii" if self.is_centred else "theorem-3.1-i"

    @cached_property
    def is_enclosed(self) -> bool:
        """False if nothing smaller than the ball of all laws is known to contain the sets."""
        sets = self.robust.problem.sets
        return sets is not None and sets.enclosing_ball() is not None

    @property
    def named_starts(self) -> dict[str, Numbers]:
        """`starts`, by what messages call them."""
        return {f"start {number}": start for number, start in enumerate(self.starts, 1)}

    @property
    def factor(self) -> int:
        """1 for part (ii) of the theorem and of Lemma 4.2, and 2 for part (i)."""
        return 1 if self.is_centred else 2

    @property
    def remark(self) -> str:
        """What a result says in place of Assumption 2.4 (ii), if it needs another or none."""
        return ""

    def in_formulas(self, constants: Constants) -> tuple[Interval, Interval]:
        """The L_r and L_P that the bounds are computed from."""
        return constants.enclosures

    def bound(self, constants: Constants | None) -> Interval | None:
        """K or 2K from these constants, or None unless its series is known to converge."""
        if constants is None or not contraction(constants, self.discount).holds:
            return None
        return self.theorem_bound(constants, self.factor)

    def theorem_bound(self, constants: Constants, factor: int) -> Interval:
        """`factor` times K, for constants that meet Assumption 2.4 (ii)."""
        bound: Interval = theorem_bound(*constants.enclosures, self.discount, factor * self.radius)
        return bound

    @property
    def bound_applies(self) -> bool:
        """Whether the hypotheses hold under which `bound`, if there is one, bounds the gap."""
        return all(self.hypotheses[name].holds for name in ("same-actions", "in-ball"))

    @property
    def instance_bound(self) -> Interval:
        """The bound from this instance's own slopes."""
        return self.instance_bound_at(self.balls.radius)

    def instance_bound_at(self, radius: Rational) -> Interval:
        """(ε + δ) times `instance_rate`, plus `instance_floor` unless the two kernels are one."""
        apart = self.true_distance + radius
        bound: Interval = apart * self.instance_rate + (self.instance_floor if apart.high else 0)
        return bound

    @cached_property
    def instance_floor(self) -> Interval:
        """What the gap may be at the least of radii. Only a gain can jump there."""
        return Interval.around(0)

    @cached_property
    def instance_rate(self) -> Interval:
        """max_x Lip_y(r(x, π(x), y) + αV^true(y)) / (1 − α), for an optimal π."""
        slope = self.steepness(self.truth.played.rows, self.truth.relative_value)
        rate: Interval = slope / (1 - self.discount)
        return rate

    def steepness(self, played: Array, v: Array) -> Interval:
        """max_x Lip_y(r(x, π(x), y) + αv(y)), for a policy's rows and a value from `truth`."""
        model, exact, error = self.truth.model, self.exact, self.truth.value_error
        rewards, rows = model.rewards, played[~model.choices.is_terminal]
        future = (self.discount if exact else float(self.discount)) * v

        def blurred(f: Array) -> Any:
            """The error of f = r + future. Rewards of actions not played have no part in it."""
            return error if exact else error + 8 * ROUNDOFF * (magnitude(f) + magnitude(future))

        listing = None if rewards.is_complete else rewards.listing
        if listing := self.balls.model.listing if self.pushforward else listing:
            if not len(rows):
                return Interval.around(0)
            entries = listing.entries_of(rows)
            outcome, row = listing.outcome[entries], listing.row[entries]
            f = model.sign * rewards.at(row, outcome, exact) + future[listing.successor[entries]]
            slope = steepest_samples(Samples(f, [(self.balls.geometry, outcome)], row), blurred(f))
        elif not rewards.depends_on_next_state or not len(rows):
            slope = self.slopes.largest(future[None], blurred(future))
        else:
            f = model.sign * reward_table(model, rows, exact) + future
            slope = self.slopes.largest(f, blurred(f))
        return slope.enclosure

    @cached_property
    def policy_loss(self) -> Interval:
        """The most that the robust policy loses, in any state, if the true kernel is the law."""
        return self._loss(list(self.robust.stages()[1]))

    def loss_of(self, solution: Solution) -> Interval:
        """The same for a solution's first optimal actions, which its policy need not play."""
        first = solution.model.choices.best
        return self._loss([Policy(first(*at.row_values[:2])) for at in solution.each_stage()])

    def _loss(self, policies: list[Policy]) -> Interval:
        policy = policies[0] if self.robust.is_stationary else policies
        followed = solve_problem(self.truth.problem, policy, exact=self.exact)
        loss = (self.balls.model.sign * (self.truth.value - followed.value)).max()
        return Interval.around(loss, self.truth.error_bound + followed.error_bound).max(0)

    @cached_property
    def hypotheses(self) -> dict[str, Hypothesis]:
        """The conditions that a finite model can fail, by id."""
        model = self.balls.model
        return {
            **({"on-states": self.pushforward.hypothesis} if self.pushforward else {}),
            "same-actions": same_actions(model),
            "in-ball": self._in_sets(),
            "contraction": contraction(self.constants, self.discount),
            "centred": self.deviation.centred(),
            "lipschitz-start": lipschitz(
                self.named_starts, self.slopes, self.constants, model.states
            ),
        }

    def _in_sets(self) -> Hypothesis:
        sets = self.robust.problem.sets
        assert sets is not None
        if sets is self.balls:
            return self.deviation.within(self.balls)
        if not self.is_enclosed:
            witness = (
                "the theorem is about Wasserstein balls, and none is known to contain this set. "
                "To give one, intersect the set with it (&)"
            )
            return Hypothesis("the set lies in a Wasserstein ball", False, witness)
        return holds_kernel(sets, self.truth.model.kernel)
