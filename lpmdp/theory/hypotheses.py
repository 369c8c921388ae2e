"""The hypotheses that a finite model can fail, each with a witness if it does."""

from functools import cached_property

import numpy as np

from lpmdp.ambiguity.wasserstein import WassersteinBalls
from lpmdp.arithmetic.arrays import Array, Numbers, first_true
from lpmdp.arithmetic.intervals import Interval
from lpmdp.arithmetic.rationals import ROUNDOFF, Rational, format_exact, mpq, rational
from lpmdp.model.kernel import Kernel
from lpmdp.model.labels import Labels
from lpmdp.model.mdp import MDP
from lpmdp.theory.constants.distances import Distances, Farthest
from lpmdp.theory.constants.pairs import Pairs
from lpmdp.theory.constants.slopes import Slopes
from lpmdp.theory.constants.smallest import Constants
from lpmdp.theory.verdicts import Hypothesis, decide


def same_actions(model: MDP) -> Hypothesis:
    """The paper has one set of actions for all states."""
    statement = "every state has the same actions"
    if model.choices.is_full:
        return Hypothesis(statement, True)
    state, action = np.argwhere(~model.allowed)[0]
    lack = f"state {model.states.text(state)} lacks action {model.actions.text(action)}"
    return Hypothesis(statement, False, f"the paper needs the same actions everywhere, but {lack}")


def contraction(constants: Constants | None, discount: Rational) -> Hypothesis:
    """Assumption 2.4 (ii), which at the discount 1 is its limit."""
    term = "L_P" if discount == 1 else "discount * L_P"
    statement = f"{term} < 1"
    if constants is None:
        return Hypothesis(statement, None, "L_P was not computed")
    product = constants.L_P.enclosure * discount
    holds = decide(product, 1, strict=True)
    if holds:
        return Hypothesis(statement, True)
    words = "is not below 1" if holds is False else "is too close to 1 to call"
    witness = f"{term} = {float(product):.7g} {words}, from {constants.L_P.witness}"
    return Hypothesis(statement, holds, f"Assumption 2.4 (ii): {witness}")


def lipschitz(
    starts: dict[str, Numbers], slopes: Slopes, constants: Constants | None, states: Labels
) -> Hypothesis:
    """The lemmas start from an L_r-Lipschitz function."""
    statement = "each start is L_r-Lipschitz"
    if constants is None:
        return Hypothesis(statement, True)
    for name, start in starts.items():
        slope = slopes.largest(start.of(slopes.exact)[None])
        holds = decide(slope.enclosure, constants.L_r.enclosure)
        if not holds:
            words = "above" if holds is False else "too close to call against"
            pair = f"states {states.text(slope.first)} and {states.text(slope.second)}"
            witness = f"{name} has slope {float(slope.enclosure):.7g} between {pair}, {words} L_r"
            return Hypothesis(statement, holds, witness)
    return Hypothesis(statement, True)


class Deviation:
    """How far the true laws are from the centres of some balls, whatever their radius."""

    def __init__(self, true: Kernel, balls: WassersteinBalls, exact: bool) -> None:
        self._true, self._centre = true, balls.model.kernel
        self._geometry, self._order, self._exact = balls.geometry, balls.order, exact

    @cached_property
    def enclosure(self) -> Interval:
        """δ = max W_q(P^true, P̂): the smallest radius whose ball holds the true kernel."""
        if self._true is self._centre:
            return Interval.around(0)
        return self._farthest(np.arange(len(self._centre.choices))).power.power(1 / self._order)

    def centred(self) -> Hypothesis:
        """What part (ii) of the theorem adds."""
        statement = "the true kernel is the centre"
        if self.enclosure.high == 0:
            return Hypothesis(statement, True)
        witness = f"the true kernel is at distance {float(self.enclosure):.7g} from the centre"
        return Hypothesis(statement, False if self.enclosure.low > 0 else None, witness)

    def within(self, balls: WassersteinBalls) -> Hypothesis:
        """Assumption 2.4 (i)."""
        holds, witness = (True, "") if self.enclosure.high == 0 else self._membership(balls)
        statement = "the true kernel is in the ball"
        return Hypothesis(statement, holds, "" if holds else f"Assumption 2.4 (i): {witness}")

    def _membership(self, balls: WassersteinBalls) -> tuple[bool | None, str]:
        true, choices, radii = self._true, self._centre.choices, balls.radii
        if balls.support.listed_only:
            is_unlisted = self._centre.find(true.row, true.outcome) < 0
            entry = first_true(is_unlisted & (true.weights.as_given > 0))
            if entry is not None:
                return False, f"the true kernel uses {true.describe(entry)}, which is not listed"
        if self.enclosure.high <= rational(radii.as_given[choices.is_live].min()):
            return True, ""
        # Rows of radius 0 must not differ at all; the others are measured against their radius.
        is_point = radii.as_given == 0
        checks = [
            (self._farthest(np.flatnonzero(is_point)), 0),
            (self._farthest(np.flatnonzero(~is_point), radii), 1),
        ]
        for holds, words in ((False, "beyond"), (None, "too close to call against")):
            for (power, row, _), limit in checks:
                if decide(power, limit) is holds:
                    distance = float(self._distances.cost(row, row).power(1 / self._order))
                    return holds, (
                        f"at {choices.describe(row)} the true law is {distance:.7g} from the "
                        f"centre, {words} the radius {format_exact(rational(radii.as_given[row]))}"
                    )
        return True, ""

    @cached_property
    def _distances(self) -> Distances:
        return Distances(self._geometry, self._order, self._true, self._centre, self._exact)

    def _farthest(self, rows: Array, radii: Numbers | None = None) -> Farthest:
        """The largest W_q(P^true, P̂) among `rows`, as a share of each one's radius if given."""

        def scale(row: int, _: int) -> Interval:
            radius = mpq(1) if radii is None else rational(radii.as_given[row])
            return Interval.around(radius).power(self._order)

        scales = np.ones(len(rows)) if radii is None else np.maximum(radii.floats[rows], 1e-200)
        return self._distances.farthest([Pairs(rows, rows, scales)], scale, ROUNDOFF)
