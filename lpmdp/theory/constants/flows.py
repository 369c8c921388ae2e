"""The cheapest coupling of two rational laws, exactly."""

import math

from lpmdp.arithmetic.rationals import Rational, mpq
from lpmdp.bellman.costs import ExactCosts


def cheapest_coupling(
    costs: ExactCosts, first: dict[int, Rational], second: dict[int, Rational]
) -> list[tuple[int, int, Rational]]:
    """Its moves (from, to, mass). Networkx's network simplex is exact on whole numbers."""
    import networkx as nx

    edges = {(~x, y): costs[x, y] for x in first for y in second}  # Sources are the nodes ~x < 0.
    demands = {~x: -mass for x, mass in first.items()} | second
    mass_unit, cost_unit = (
        math.lcm(*(int(number.denominator) for number in numbers.values()))
        for numbers in (demands, edges)
    )
    network: nx.DiGraph[int] = nx.DiGraph()
    network.add_nodes_from((x, {"demand": int(p * mass_unit)}) for x, p in demands.items())
    network.add_weighted_edges_from((*edge, int(c * cost_unit)) for edge, c in edges.items())
    flow = nx.network_simplex(network)[1]
    return [(~x, y, mpq(flow[x][y], mass_unit)) for x, y in edges if flow[x][y]]
