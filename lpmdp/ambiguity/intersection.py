"""The laws that lie in each of several sets, of any kinds."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from lpmdp.ambiguity.sets import AmbiguitySets, Candidate, Membership, widened, worst_answer
from lpmdp.arithmetic.arrays import Array
from lpmdp.errors import InputError
from lpmdp.model.mdp import MDP

if TYPE_CHECKING:
    from lpmdp.ambiguity.wasserstein import WassersteinBalls


@dataclass(frozen=True, eq=False)
class Intersections(AmbiguitySets):
    """The laws that lie in every one of `parts`."""

    not_exact = "an intersection of sets is solved only by a floating-point solver"

    parts: tuple[AmbiguitySets, ...]

    @classmethod
    def of(cls, model: MDP, sets: tuple[AmbiguitySets, ...]) -> "Intersections":
        """Refuses sets that cannot be intersected."""
        if any(part.is_shared for part in sets):
            raise InputError(
                "a shared set cannot be intersected. Write all the constraints in one "
                "`ConvexSet(..., shared=True)`."
            )
        if any(part.model.outcomes not in (model.outcomes, model.states) for part in sets):
            raise InputError(
                "scenarios with rewards of their own cannot be intersected with another set. Give "
                "them all the model's rewards, or use one of the sets."
            )
        if len({part.model.listing.noise is None for part in sets}) > 1:
            raise InputError(
                "the scenarios are laws of the noise, so they cannot be intersected with a set on "
                'the state. Give that one on="noise", or build the models without a noise.'
            )
        owners: dict[int, int] = {}  # The parts are copied one by one, so they may share nothing.
        sets = tuple(part.as_part(owners) for part in sets)
        narrowest = max(sets, key=lambda part: part.support.listed_only)
        return cls(narrowest.model, narrowest.support, sets)

    def summary(self) -> str:
        """See `AmbiguitySets.summary`."""
        return "The intersection of:\n" + ";\n".join(f"- {part.summary()}" for part in self.parts)

    def enclosing_ball(self) -> "WassersteinBalls | None":
        """That of some part. One with a metric of its own is the one that the user has in mind."""
        parts = sorted(self.parts, key=lambda part: not hasattr(part, "geometry"))
        ball = next(filter(None, (part.enclosing_ball() for part in parts)), None)
        return ball and replace(ball, support=self.support)

    def contains(self, candidate: Candidate) -> Membership:
        """The worst of the parts' answers."""
        return worst_answer(part.contains(candidate) for part in self.parts)

    def settle(self) -> None:
        """See `AmbiguitySets.settle`."""
        for part in self.parts:
            part.settle()

    def program_sizes(self) -> Array:
        """See `AmbiguitySets.program_sizes`."""
        sizes: Array = np.maximum.reduce([part.program_sizes() for part in self.parts])
        return sizes

    def destinations(self, row: int) -> Array:
        """See `AmbiguitySets.destinations`."""
        return reduce(np.intersect1d, (part.destinations(row) for part in self.parts))

    def constraints(self, law: Any, row: int) -> list[Any]:
        """See `AmbiguitySets.constraints`."""
        shared = self.destinations(row)
        return [
            constraint
            for part in self.parts
            for constraint in part.constraints(widened(law, shared, part.destinations(row)), row)
        ]
