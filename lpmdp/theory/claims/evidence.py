"""Everything about one instance that the paper's claims speak of, computed once."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lpmdp.ambiguity.wasserstein import WassersteinBalls
from lpmdp.arithmetic.arrays import Array, Numbers, magnitude
from lpmdp.arithmetic.intervals import Interval
from lpmdp.arithmetic.rationals import ROUNDOFF, Rational, mpq, rational, spell
from lpmdp.bellman.backends import Setting
from lpmdp.model.kernel import Kernel
from lpmdp.model.rewards import ChoiceRewards, ListedRewards
from lpmdp.solvers.solution import Solution
from lpmdp.solvers.solving import solve_setting
from lpmdp.theory.claims.enclosing import enclosing_ball, holds_kernel, variation_balls
from lpmdp.theory.constants.distances import Distances, Farthest, Pairs
from lpmdp.theory.constants.scattered import Samples, steepest_samples
from lpmdp.theory.constants.slopes import Slopes
from lpmdp.theory.constants.smallest import (
    Constants,
    reward_table,
    smallest_constants,
    theorem_bound,
)
from lpmdp.theory.truth import under
from lpmdp.theory.verdicts import Hypothesis, decide


@dataclass(frozen=True, eq=False)
class Evidence:
    """Two solutions and the constants. All else follows from these, in interval arithmetic."""

    #: The sets of `robust` or, if those are of another kind, balls that contain them.
    balls: WassersteinBalls
    robust: Solution
    #: The ordinary solution under the true kernel.
    truth: Solution
    slopes: Slopes
    #: None for a large model whose actions depend on the state.
    constants: Constants | None
    state_constants: Constants | None
    #: The user's own starting functions for the lemmas.
    starts: tuple[Numbers, ...] = ()
    seed: int = 0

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
        sets, exact = robust.setting.sets, robust.is_rational
        assert sets is not None
        balls = enclosing_ball(sets) or variation_balls(sets, 1)
        true_model = under(true_kernel, balls)
        ordinary = Setting(true_model, horizon=robust.setting.horizon)
        truth = solve_setting(ordinary, exact=exact, tolerance=tolerance)
        slopes = Slopes(balls.geometry, exact)
        constants, state_constants = smallest_constants(true_model, slopes, balls.order)
        return cls(balls, robust, truth, slopes, constants, state_constants, starts, seed)

    @property
    def exact(self) -> bool:
        """Whether the arithmetic is rational."""
        return self.slopes.exact

    @property
    def discount(self) -> Rational:
        """α."""
        return rational(self.balls.model.discount)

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

    @cached_property
    def true_distance(self) -> Interval:
        """δ = max W_q(P^true, P̂): the smallest radius whose ball holds the true kernel."""
        if self.truth.model.kernel is self.balls.model.kernel:
            return Interval.around(0)
        return self._farthest(np.arange(len(self.balls.model.choices))).power.power(
            1 / self.balls.order
        )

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
        sets = self.robust.setting.sets
        return sets is not None and enclosing_ball(sets) is not None

    @property
    def robust_policy(self) -> Any:
        """The robust solution's policy, as `solve_setting` takes it."""
        return self.robust.played

    def start_name(self, number: int) -> str:
        """What messages call one of `starts`, counting from 1."""
        return f"start {number}"

    @property
    def factor(self) -> int:
        """1 for part (ii) of the theorem and of Lemma 4.2, and 2 for part (i)."""
        return 1 if self.is_centred else 2

    def bound(self, constants: Constants | None) -> Interval | None:
        """K or 2K from these constants, or None unless the theorem's hypotheses hold for them."""
        needed = (
            self.hypotheses["same-actions"],
            self.hypotheses["in-ball"],
            self._contraction(constants),
        )
        if constants is None or not all(hypothesis.holds for hypothesis in needed):
            return None
        return self.factor * theorem_bound(constants, self.balls.radius, self.discount)

    @cached_property
    def instance_bound(self) -> Interval:
        """(ε + δ) · max_x Lip_y(r(x, π(x), y) + αV^true(y)) / (1 − α), for an optimal π."""
        reach: Interval = (self.true_distance + self.balls.radius) / (1 - self.discount)
        return self.steepness(self.truth.played.rows, self.truth.fixed_point.shape) * reach

    def steepness(self, played: Array, v: Array) -> Interval:
        """max_x Lip_y(r(x, π(x), y) + αv(y)), for a policy's rows and a value from `truth`."""
        model, exact, point = self.truth.model, self.exact, self.truth.fixed_point
        rewards, rows = model.rewards, played[~model.choices.is_terminal]
        future = (self.discount if exact else float(self.discount)) * v
        error = (
            point.error
            if exact
            else point.error + 4 * ROUNDOFF * (rewards.size + magnitude(future))
        )
        if isinstance(rewards, ChoiceRewards) or not len(rows):
            slope = self.slopes.largest(future[None], error)
        elif isinstance(rewards, ListedRewards) and not rewards.is_complete:
            entries = rewards.listing.entries_of(rows)
            successor, row = rewards.listing.successor[entries], rewards.listing.row[entries]
            f = model.sign * rewards.values.of(exact)[entries] + future[successor]
            slope = steepest_samples(Samples(f, [(self.balls.geometry, successor)], row), error)
        else:
            slope = self.slopes.largest(
                model.sign * reward_table(model, rows, exact) + future, error
            )
        return slope.size

    @cached_property
    def policy_loss(self) -> Interval:
        """The most that the robust policy loses, in any state, if the true kernel is the law."""
        followed = solve_setting(self.truth.setting, self.robust_policy, exact=self.exact)
        loss = (self.balls.model.sign * (self.truth.value - followed.value)).max()
        return Interval.around(loss, self.truth.error_bound + followed.error_bound).max(0)

    @cached_property
    def hypotheses(self) -> dict[str, Hypothesis]:
        """The conditions that a finite model can fail, by id."""
        return {
            "same-actions": self._same_actions(),
            "in-ball": self._in_sets(),
            "contraction": self._contraction(self.constants),
            "centred": self._centred(),
            "lipschitz-start": self._lipschitz_starts(),
        }

    def _same_actions(self) -> Hypothesis:
        model, statement = self.balls.model, "every state has the same actions"
        if model.choices.is_full:
            return Hypothesis(statement, True)
        state, action = np.argwhere(~model.allowed)[0]
        witness = f"state {model.states.text(state)} lacks action {model.actions.text(action)}"
        return Hypothesis(
            statement, False, f"the paper needs the same actions everywhere, but {witness}"
        )

    def _contraction(self, constants: Constants | None) -> Hypothesis:
        statement = "discount * L_P < 1"
        if constants is None:
            return Hypothesis(statement, None, "L_P was not computed")
        product = constants.L_P.size * self.discount
        holds = decide(product, 1, strict=True)
        verdict = "is not below 1" if holds is False else "is too close to 1 to call"
        witness = (
            f"Assumption 2.4 (ii): discount * L_P = {float(product):.7g} {verdict}, from "
            f"{constants.L_P.witness}"
        )
        return Hypothesis(statement, holds, "" if holds else witness)

    def _centred(self) -> Hypothesis:
        statement, distance = "the true kernel is the centre", self.true_distance
        if self.is_centred:
            return Hypothesis(statement, True)
        witness = f"the true kernel is at distance {float(distance):.7g} from the centre"
        return Hypothesis(statement, False if distance.low > 0 else None, witness)

    def _in_sets(self) -> Hypothesis:
        sets = self.robust.setting.sets
        assert sets is not None
        if sets is self.balls:
            return self._in_ball()
        if not self.is_enclosed:
            witness = (
                "the theorem is about Wasserstein balls, and none is known to contain this set. "
                "To give one, intersect the set with it (&)"
            )
            return Hypothesis("the set lies in a Wasserstein ball", False, witness)
        return holds_kernel(sets, self.truth.model.kernel)

    def _in_ball(self) -> Hypothesis:
        statement, balls, true = (
            "the true kernel is in the ball",
            self.balls,
            self.truth.model.kernel,
        )
        if self.is_centred:
            return Hypothesis(statement, True)
        if balls.reach.listed_only:
            unlisted = (balls.model.kernel.find(true.row, true.successor) < 0) & (
                true.weights.defining > 0
            )
            for entry in np.flatnonzero(unlisted)[:1]:
                witness = (
                    f"Assumption 2.4 (i): the true kernel uses {true.describe(entry)}, which is "
                    "not listed"
                )
                return Hypothesis(statement, False, witness)
        # Rows of radius 0 must not differ at all; the others are measured against their radius.
        is_point = balls.radii.defining == 0
        checks = [
            (self._farthest(np.flatnonzero(is_point)), 0),
            (self._farthest(np.flatnonzero(~is_point), balls.radii), 1),
        ]
        for state, words in ((False, "beyond"), (None, "too close to call against")):
            for (power, row, _), limit in checks:
                if decide(power, limit) is state:
                    distance = self._distances.cost(row, row).power(1 / balls.order)
                    radius = spell(rational(balls.radii.defining[row]))
                    where = balls.model.choices.describe(row)
                    witness = (
                        f"at {where} the true law is {float(distance):.7g} from the centre, "
                        f"{words} the radius {radius}"
                    )
                    return Hypothesis(statement, state, f"Assumption 2.4 (i): {witness}")
        return Hypothesis(statement, True)

    def _lipschitz_starts(self) -> Hypothesis:
        statement, states = "each start is L_r-Lipschitz", self.balls.model.states
        for number, start in enumerate(self.starts if self.constants else (), 1):
            assert self.constants is not None
            slope = self.slopes.largest(start.of(self.exact)[None])
            holds = decide(slope.size, self.constants.L_r.size)
            if not holds:
                words = "above" if holds is False else "too close to call against"
                pair = f"states {states.text(slope.first)} and {states.text(slope.second)}"
                return Hypothesis(
                    statement,
                    holds,
                    f"{self.start_name(number)} has slope {float(slope.size):.7g} between {pair}, "
                    f"{words} L_r",
                )
        return Hypothesis(statement, True)

    @cached_property
    def _distances(self) -> Distances:
        balls = self.balls
        return Distances(
            balls.geometry, balls.order, self.truth.model.kernel, balls.model.kernel, self.exact
        )

    def _farthest(self, rows: Array, radii: Numbers | None = None) -> Farthest:
        """The largest W_q(P^true, P̂) among `rows`, as a share of each one's radius if given."""

        def scale(row: int, _: int) -> Interval:
            radius = mpq(1) if radii is None else rational(radii.defining[row])
            return Interval.around(radius).power(self.balls.order)

        scales = np.ones(len(rows)) if radii is None else np.maximum(radii.floats[rows], 1e-200)
        return self._distances.farthest([Pairs(rows, rows, scales)], scale, ROUNDOFF)
