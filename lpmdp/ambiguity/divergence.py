"""The Kullback–Leibler ball {P : Σ_y P(y) log(P(y) / P̂(y)) ≤ ε}."""

import sys
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from lpmdp.ambiguity.ball import Ball
from lpmdp.ambiguity.radii import radii_by_row, radii_text
from lpmdp.ambiguity.sets import AmbiguitySets, Candidate, Support, completed_rewards
from lpmdp.ambiguity.variation import VariationBalls
from lpmdp.arithmetic.arrays import Array, Numbers, first_true
from lpmdp.arithmetic.rationals import ROUNDOFF
from lpmdp.errors import InputError
from lpmdp.model.mdp import MDP


@dataclass(frozen=True, eq=False)
class KullbackLeibler(Ball):
    """The laws P with KL(P ‖ P̂) ≤ `radius`, in natural logarithms.

    The arguments are those of `Wasserstein`. Such a law has no mass where P̂ has none, so
    `support` and `unlisted_reward` never change the answer.
    """

    kind = "Kullback-Leibler"

    radius: Any = None
    _: KW_ONLY
    support: str | None = None
    unlisted_reward: Any = None
    on: str | None = None

    def around(self, model: MDP) -> "DivergenceBalls":
        """See `Ball.around`."""
        ball, model = self.placed(model)
        kernel = model.kernel
        # A mass of 1e-400 cannot be neglected: a radius of 1 raises it to a thousandth.
        tiny = np.flatnonzero(kernel.probabilities() < sys.float_info.min)
        if (place := first_true(kernel.weights.as_given[tiny] > 0)) is not None:
            raise InputError(
                f"{kernel.describe(tiny[place])}: the probability is positive but below 2.3e-308, "
                "too small for floats, and a Kullback-Leibler ball depends on it. Make it 0."
            )
        rewards, _ = completed_rewards(model, ball.unlisted_reward)
        words = "Nature stays on the transitions of positive probability."
        if kernel.noise:
            words = "The ball is on the noise. Nature stays on outcomes of positive probability."
        support = Support(rewards, True, words)
        return DivergenceBalls(model, support, radii_by_row(ball.radius, model.choices))


@dataclass(frozen=True, eq=False)
class DivergenceBalls(AmbiguitySets):
    """A Kullback–Leibler ball around each law of a model."""

    not_exact = "the worst law in a Kullback-Leibler ball is made of exponentials, not fractions"
    compiled_step = "Kullback-Leibler"
    contains_centre = True

    radii: Numbers

    def enclosing_ball(self) -> VariationBalls:
        """Pinsker's inequality: TV ≤ √(KL / 2)."""
        radius = np.sqrt(self.radii.floats.max() / 2) if self.radii.as_given.any() else 0
        return VariationBalls.enclosing(self, radius)

    def _contains_law(self, candidate: Candidate, row: int) -> bool | None:
        """Whether KL(law ‖ nominal) ≤ ε, for two laws that differ."""
        law, nominal = candidate.kernel.exact_law(row), self.model.kernel.exact_law(row)
        q, ratio = np.array([(mass, mass / nominal[y]) for y, mass in law.items()], float).T
        terms, radius = q * np.log(np.maximum(ratio, 1e-308)), self.radii.floats[row]
        error = (len(q) + 8) * ROUNDOFF * (1 + np.abs(terms).sum() + radius)
        if not self.radii.as_given[row] or terms.sum() - error > radius:
            return False
        return True if terms.sum() + error <= radius else None

    def summary(self) -> str:
        """See `AmbiguitySets.summary`."""
        size = radii_text(self.radii, self.model.choices)
        return f"Kullback-Leibler ball: {size} (KL(P || nominal), in natural logarithms)"

    def destinations(self, row: int) -> Array:
        """See `AmbiguitySets.destinations`."""
        return self.centre(row)[0]

    def constraints(self, law: Any, row: int) -> list[Any]:
        """See `AmbiguitySets.constraints`."""
        import cvxpy as cp

        p, radius = self.centre(row)[1], self.radii.floats[row]
        if not radius:  # Cone solvers need a point strictly inside.
            return [law == p]
        # With log p as a coefficient, masses of any size are harmless.
        return [-cp.sum(cp.entr(law)) - law @ np.log(p) <= radius]
