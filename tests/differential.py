"""Compiled against cvxpy against exact, on extreme random models.

`long_run.py` runs many seeds; the test suite runs the first few.
"""

from fractions import Fraction as F

import numpy as np
from oracles import dual_optimum, random_laws, random_points

import lpmdp
from lpmdp.theory.evidence import Evidence
from lpmdp.theory.verify import judge


def instance(seed):
    """A model, a ball, and the rewards as an (S, A, S) array."""
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    size, actions = pick(1, 2, 2, 3, 3, 4, 5, 7, 17), pick(1, 2, 2, 3)
    actions = 1 if size > 7 else actions
    laws = random_laws(rng, (size, actions, size))
    if pick(0, 0, 1):  # Masses of very different sizes.
        laws = laws * np.array([pick(1, 1, F(1, 10**6), F(1, 10**18)) for _ in range(size)], object)
        laws /= laws.sum(axis=2, keepdims=True)
    spread = pick(1, 1, 5, 1000)  # Few distinct rewards make ties.
    rewards = rng.integers(-spread, spread + 1, (size, actions, pick(1, size))).astype(object)
    rewards = (rewards + pick(0, 0, 0, 1000) * spread) * F(10) ** int(rng.integers(-9, 10)) / spread
    if actions > 1 and pick(0, 0, 1):
        laws[:, 1], rewards[:, 1] = laws[:, 0], rewards[:, 0]
    unit = pick(1, 1, F(1, 10**6), F(1, 3), 1000)
    points = random_points(rng, size, pick(1, 1, 2)).astype(object) * unit
    points = np.sort(points, axis=0) if points.shape[1] == 1 and pick(0, 1) else points
    model = lpmdp.MDP(
        laws,
        rewards if rewards.shape[2] > 1 else rewards[:, :, 0],
        pick("0.01", "0.3", "0.5", "0.9", "0.99", "0.999", "0.999999"),
        states=points.tolist(),
        sense=pick("max", "min"),
        terminal={tuple(points[0]): 0} if size > 1 and pick(0, 0, 0, 1) else None,
    )
    radius = unit * pick(0, F(1, 10**12), F(1, 1000), F(1, 4), F(1, 2), 1, 3, 10**9)
    ball = lpmdp.Wasserstein(
        radius, pick(1, 1, 2, 4, F(3, 2)), support=pick("all", "all", "listed")
    )
    return model, ball, np.broadcast_to(rewards, laws.shape)


def check_against_the_dual(solution, ball, rewards):
    """The exact and the compiled step share code, so the last state is redone by the oracle."""
    model, s = solution.model, len(solution.value) - 1
    x = [point[0] for point in model.states]
    for a in range(len(model.actions)):
        entries = model.kernel.entries(model.choices.row(model.states[s], a))
        listed, masses = model.kernel.successor[entries], model.kernel.probabilities(True)[entries]
        law = {
            y: F(int(p.numerator), int(p.denominator)) for y, p in zip(listed, masses, strict=True)
        }
        usable = list(listed) if ball.support == "listed" else list(range(len(x)))
        f = [model.sign * (rewards[s, a, y] + model.discount * solution.value[y]) for y in usable]
        cost = [[abs(x[i] - x[j]) ** ball.order for j in usable] for i in usable]
        best = dual_optimum([law.get(y, 0) for y in usable], f, cost, ball.radius**ball.order)
        assert solution.q[s, a] == model.sign * best


def compare(seed):
    """Raise if an error is outside its bound or a verdict is wrong. Return the float verdicts."""
    model, ball, rewards = instance(seed)
    truth = lpmdp.solve(model, ball, exact=True, tolerance="1e-60")
    size, dimension = model.states.coordinates.shape
    if dimension == 1 and size <= 5 and ball.order.denominator == 1:
        check_against_the_dual(truth, ball, rewards)
    for backend in "cvxpy", "compiled":
        solution = lpmdp.solve(model, ball, backend=backend)
        error = max(abs(F(x) - y) for x, y in zip(solution.value, truth.value, strict=True))
        assert error <= F(solution.error_bound) + truth.error_bound, backend
    for found, tied in zip(solution.optimal_actions, truth.optimal_actions, strict=True):
        assert set(tied) <= set(found)

    rough, exact = (Evidence.gather(each, model.kernel, "1e-60") for each in (solution, truth))
    for one, other in zip(rough.constants, exact.constants, strict=True):
        assert (
            one.enclosure.low <= other.enclosure.high and other.enclosure.low <= one.enclosure.high
        )
    for name, hypothesis in rough.hypotheses.items():
        assert hypothesis.holds in (None, exact.hypotheses[name].holds), name
    # Every claim is a theorem, so with the right hypotheses only `violated` can be wrong.
    verdicts = [finding.verdict for finding in judge(rough)]
    assert "violated" not in verdicts
    return verdicts
