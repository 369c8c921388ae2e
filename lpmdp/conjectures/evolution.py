"""The optimiser: it keeps the best point of every niche, and breeds from them all (MAP-Elites).

A false conjecture usually holds with equality on a large, trivial set, such as wherever L_P = 0.
Those ties outscore every instance on the way to a counterexample, so a population that only keeps
its highest scores fills with them. Here they cannot displace an instance of another niche, and they
have the fewest children.
"""

import numpy as np

from lpmdp.arithmetic.arrays import Array
from lpmdp.conjectures.problem import NOISE

#: The larger this is, the more of the children come from the highest scores.
_GREED = 2.5


class Elites:
    """The best row of genes so far in each niche, from the most promising on."""

    def __init__(self, donors: Array, groups: Array, random: np.random.Generator) -> None:
        """Children take genes from the random `donors`. Genes of one group change together."""
        self._donors, self._groups, self._random = donors, groups, random
        self._genes, self._scores, self._niches = donors[:0], np.empty(0), np.empty(0, int)

    def add(self, genes: Array, scores: Array, niches: Array, *, ties_last: bool) -> None:
        """Take in scored points. An equal score replaces an older one, which crosses plateaus."""
        is_tie = ties_last & (np.abs(scores) < NOISE)
        scores = np.concatenate([np.where(is_tie, -1, scores), self._scores])
        niches = np.concatenate([niches, self._niches])
        ranked = np.argsort(-scores, kind="stable")  # NaN comes last.
        kept = ranked[np.sort(np.unique(niches[ranked], return_index=True)[1])]
        self._genes = np.concatenate([genes, self._genes])[kept]
        self._scores, self._niches = scores[kept], niches[kept]

    def children(self, count: int) -> Array:
        """New points, each of which differs from an elite in a few groups of genes."""
        random, size, groups = self._random, len(self._genes), self._groups.max() + 1
        parents, mates = self._genes[(size * random.random((2, count)) ** _GREED).astype(int)]
        donors = self._donors[random.integers(len(self._donors), size=count)]
        coins = random.random(parents.shape, np.float32)

        rate = random.choice([0, 1 / groups, 3 / groups, 1], (count, 1), p=[0.4, 0.3, 0.2, 0.1])
        changes = random.random((count, groups), np.float32) < rate
        changes[np.arange(count), random.integers(groups, size=count)] = True
        changes = changes[:, self._groups]

        # Steps of every size, which mostly leave a gene at 0 or 1: the extremes are on the faces.
        steps = 10 ** random.uniform(-3, -0.2, (count, 1)) * (2 * coins - 1)
        is_free = (parents * (1 - parents) > 0) | (random.random((count, 1)) < 0.3)
        moves = [
            parents + steps * is_free,
            parents + random.uniform(-1, 1.5, (count, 1)) * (mates - parents),
            donors,
            np.where(coins < 0.4, 1 - np.rint(parents), parents),
            np.rint(parents),
            coins,
        ]
        move = random.choice(len(moves), (count, 1), p=[0.3, 0.2, 0.17, 0.13, 0.08, 0.12])
        return np.where(changes, np.choose(move, moves), parents).clip(0, 1)
