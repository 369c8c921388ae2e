"""The average, total and reaching criteria against discounted values at α = 1 − 10⁻⁶⁰.

`long_run.py` runs many seeds; the test suite runs the first few.
The discounted solver shares only the steps with the criteria that it checks here.
"""

import math
from fractions import Fraction as F

import numpy as np

import lpmdp

RATE, CLOSE = F(1, 10**60), F(1, 10**25)


def instance(seed):
    """The arguments of a small model full of self-loops, cycles and ties; a ball; a nature."""
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    size, actions = pick(2, 3, 4, 5, 6, 7), pick(1, 2, 2, 3)
    laws = np.zeros((size, actions, size), object)
    for s, a in np.ndindex(size, actions):
        for _ in range(pick(1, 1, 2, 2, 3)):
            laws[s, a, pick(s, (s + 1) % size, *rng.integers(size, size=2))] += F(pick(1, 1, 2, 3))
    laws /= laws.sum(axis=2, keepdims=True)
    amounts = pick((0, 0, 0, 1), (0, 0, 1, 2), (1, 2, 3), (-1, 0, 0, 1), (-2, -1, 0, 1, F(1, 3)))
    shape = pick((size, actions), (size, actions), laws.shape)
    rewards = rng.choice(np.array(amounts, object), shape)
    terminal = {int(s): pick(0, 0, 1, -2) for s in rng.permutation(size)[: pick(0, 1, 1, 2)]}

    radius, support = pick(0, F(1, 100), F(1, 4), F(1, 3), F(1, 2), 1), pick("all", "listed")
    width = (laws > 0) * radius
    ball = pick(
        None,
        None,
        lpmdp.Wasserstein(radius, pick(1, 1, 2, "inf"), support=support),
        lpmdp.TotalVariation(radius, support=support),
        lpmdp.Intervals(np.maximum(laws - width, 0), np.minimum(laws + width, 1)),
    )
    settings = {"states": range(size), "sense": pick("max", "min"), "terminal": terminal}
    goal, trap = rng.permutation(size)[:2].tolist()
    targets = {"reach": [goal], "avoid": pick([], [trap])}
    return laws, rewards, settings, ball, pick("pessimistic", "pessimistic", "optimistic"), targets


def limit(values, criterion):
    """The limit that discounted values point to."""
    if criterion == "average":
        return [RATE * value for value in values]
    return [value if abs(value) < 1 / CLOSE else math.inf * np.sign(value) for value in values]


def agree(first, second, error):
    return all(a == b or abs(a - b) <= error for a, b in zip(first, second, strict=True))


def check(seed, backend="compiled"):
    """Compare everything for one seed. Returns what happened to each criterion in floats."""
    laws, rewards, settings, ball, nature, targets = instance(seed)
    model = discounted = lpmdp.MDP(laws, rewards, 1 - RATE, **settings)
    events = []
    for criterion in "average", "total", "reach":
        options = {"criterion": criterion, "nature": nature}
        if criterion == "reach":
            options |= targets
            stops = dict.fromkeys([*settings["terminal"], *targets["avoid"]], 0)
            stops |= dict.fromkeys(targets["reach"], 1)
            discounted = lpmdp.MDP(laws, 0 * rewards, 1 - RATE, **settings | {"terminal": stops})
        expected = limit(lpmdp.solve(discounted, ball, exact=True, nature=nature).value, criterion)
        exact = lpmdp.solve(model, ball, exact=True, **options)
        floats = lpmdp.solve(model, ball, backend=backend, **options)
        case = seed, criterion
        assert exact.is_exact and agree(exact.value, expected, CLOSE), case
        assert floats.error_bound <= 1e-8, case
        rounded = [value if math.isinf(value) else F(value) for value in floats.value]
        assert agree(rounded, exact.value, F(floats.error_bound)), case
        for solution, error in (exact, CLOSE), (floats, CLOSE + 2 * F(floats.error_bound)):
            own = lpmdp.evaluate(discounted, solution.policy, ball, exact=True, nature=nature)
            assert agree(limit(own.value, criterion), expected, error), case
        again = lpmdp.evaluate(model, exact.policy, ball, **options)
        assert agree(again.value, floats.value, 2e-8), case
        if criterion != "average":
            best = (np.max if model.sense == "max" else np.min)(floats.q, axis=1)
            assert agree(best, floats.value, 1e-5), case
        events.append(f"{criterion}: {'finished exactly' if floats.unrounded else 'floats alone'}")
        events += ["total: some value is infinite"] * any(map(math.isinf, floats.value))
    return events
