"""The routine and the agent as their definitions read, on whole trees of histories.

Nothing here is shared with the package: sets are sets, numbers are Fractions, and no history is
merged with another.
"""

from collections import Counter
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from lpmdp import MDP, delegation


class Plain(NamedTuple):
    kernels: list  # [k][s][a][t]
    advisors: list  # [k][s][a]
    policies: list  # [k][s]
    rewards: list  # [s]
    discount: Fraction
    epsilon: Fraction
    eta: Fraction
    period: int

    def problem(self):
        rewards = [[r] * len(self.advisors[0][0]) for r in self.rewards]
        hypotheses = [
            delegation.Hypothesis(MDP(kernel, rewards, self.discount), advisor, policy)
            for kernel, advisor, policy in zip(*self[:3], strict=True)
        ]
        return delegation.Problem(
            hypotheses, epsilon=self.epsilon, eta=self.eta, period=self.period
        )


def random_law(random, size, weights=(0, 1, 2)):
    picked = random.choice(weights, size)
    picked[random.integers(size)] += not picked.any()
    return [Fraction(int(weight), int(picked.sum())) for weight in picked]


def random_plain(seed, count=2, states=2, actions=3, discount=Fraction(1, 8)):
    random = np.random.default_rng(seed)
    kernels = [
        [[random_law(random, states, (0, 1)) for _ in range(actions)] for _ in range(states)]
        for _ in range(count)
    ]
    advisors = [[random_law(random, actions, (0, 1)) for _ in range(states)] for _ in range(count)]
    policies = [[int(np.argmax(law)) for law in advisor] for advisor in advisors]
    rewards = [Fraction(s, max(states - 1, 1)) for s in range(states)]
    period = int(random.integers(1, 4))
    return Plain(
        kernels, advisors, policies, rewards, discount, Fraction(1, 4), Fraction(1, 4), period
    )


def update(belief, likelihoods, eta):
    """The new belief, and the hypotheses that it does not keep."""
    count = len(belief)
    weights = [w * x for w, x in zip(belief, likelihoods, strict=True)]
    if not any(weights):
        return [Fraction(1, count)] * count, set(range(count))
    weights = [w if w / sum(weights) >= eta else Fraction(0) for w in weights]
    return [w / sum(weights) for w in weights], {k for k in range(count) if not weights[k]}


def rule(plain, held, s, b):
    laws = [plain.advisors[k][s] for k in held]
    if all(law[b] > 0 for law in laws):
        return b
    if all(law[b] <= plain.epsilon for law in laws):
        return next((a for a in range(len(laws[0])) if all(law[a] > 0 for law in laws)), None)
    return None


def routine(plain, belief, dropped, s, b, knowing=None):
    held = [knowing] if knowing in dropped else [k for k, w in enumerate(belief) if w]
    return rule(plain, held, s, b)


def outcomes(kernel, advisor, s, output):
    for c, chance in enumerate(advisor[s]) if output is None else [(output, 1)]:
        for t, p in enumerate(kernel[s][c]):
            if chance * p:
                yield c, t, chance * p


def truncated(plain, truth, strategy, steps):
    """The utility and the discounted share of delegations within the first `steps` steps."""
    count, gamma = len(plain.kernels), plain.discount

    def visit(n, s, belief, dropped, posterior, sampled):
        if n == steps:
            return np.zeros(2, dtype=object)
        if n % plain.period == 0 and sampled is None:
            return sum(
                w * visit(n, s, belief, dropped, posterior, j) for j, w in enumerate(posterior) if w
            )
        b = plain.policies[sampled][s]
        knowing = truth if strategy == "idealised" else None
        a = b if strategy == "baseline" else routine(plain, belief, dropped, s, b, knowing)
        total = (1 - gamma) * np.array([plain.rewards[s], int(a is None)], dtype=object)
        for c, t, chance in outcomes(plain.kernels[truth], plain.advisors[truth], s, a):
            advice = [advisor[s][c] if a is None else 1 for advisor in plain.advisors]
            likelihoods = [
                (strategy == "baseline" or routine(plain, belief, dropped, s, b, k) == a)
                * plain.kernels[k][s][c][t]
                * advice[k]
                for k in range(count)
            ]
            later, lost = update(posterior, likelihoods, plain.eta)
            if knowing in lost:
                later = [Fraction(k == truth) for k in range(count)]
            heard, gone = update(belief, advice, plain.eta) if a is None else (belief, set())
            kept = sampled if (n + 1) % plain.period else None
            total = total + gamma * chance * visit(n + 1, t, heard, dropped | gone, later, kept)
        return total

    uniform = [Fraction(1, count)] * count
    return visit(0, 0, uniform, set(), uniform, None)


def total_variation(plain, steps):
    """Between the averaged laws of histories under D and Dᴷ, on the first kernel and policy."""
    count, difference = len(plain.kernels), Counter()

    def visit(history, s, belief, dropped, mass, truth, knowing):
        if len(history) == steps:
            difference[history] += mass
            return
        a = routine(plain, belief, dropped, s, plain.policies[0][s], knowing)
        for c, t, chance in outcomes(plain.kernels[0], plain.advisors[truth], s, a):
            advice = [advisor[s][c] for advisor in plain.advisors]
            heard, gone = update(belief, advice, plain.eta) if a is None else (belief, set())
            visit((*history, (a, c, t)), t, heard, dropped | gone, mass * chance, truth, knowing)

    for k in range(count):
        for sign, knowing in (1, None), (-1, k):
            visit((), 0, [Fraction(1, count)] * count, set(), Fraction(sign, count), k, knowing)
    return sum(map(abs, difference.values())) / 2
