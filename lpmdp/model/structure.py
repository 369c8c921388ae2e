"""The shape of a model's transition graph, which joins x to y if some action can lead there."""

from dataclasses import dataclass

import numpy as np

from lpmdp.arithmetic.arrays import Array
from lpmdp.model.kernel import Kernel


@dataclass(frozen=True, eq=False)
class Structure:
    """States are given by index."""

    #: The states that can be reached from the first one.
    reachable: Array
    #: The classes of states that lead to each other and that no action leaves.
    closed_classes: list[Array]

    @classmethod
    def of(cls, kernel: Kernel) -> "Structure":
        """Analyse the transitions of positive probability."""
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import breadth_first_order, connected_components

        size, possible = len(kernel.choices.states), kernel.weights.defining > 0
        tails, heads = kernel.choices.state[kernel.row[possible]], kernel.successor[possible]
        graph = csr_array((np.ones(len(tails)), (tails, heads)), shape=(size, size))
        _, component = connected_components(graph, connection="strong")
        closed = np.flatnonzero(
            ~np.isin(component, component[tails[component[tails] != component[heads]]])
        )
        closed = closed[np.argsort(component[closed], kind="stable")]
        classes = np.split(closed, np.flatnonzero(np.diff(component[closed])) + 1)
        reachable = np.sort(breadth_first_order(graph, 0, return_predecessors=False))
        return cls(reachable, sorted(classes, key=lambda states: states[0]))
