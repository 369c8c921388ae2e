"""Simulating the delegative agent against stepping it from Python, and evaluating it exactly."""

import bisect
from fractions import Fraction
from functools import partial

import numpy as np
from timing import duration, show, timed, times

from lpmdp import MDP, delegation
from lpmdp.delegation import simulation
from lpmdp.delegation.routine import AGENT

HORIZON = 1_000


def drifting(count, size, actions=3):
    """Hypotheses so alike that hardly any run settles, so that every step is simulated."""
    random = np.random.default_rng(0)
    base, rewards = random.uniform(1, 2, (size, actions, size)), random.random((size, actions))

    def hypothesis():
        weights = base * random.uniform(0.99, 1.01, base.shape)
        model = MDP(weights / weights.sum(axis=2, keepdims=True), rewards, 0.99)
        advisor = [[Fraction(1, actions)] * actions] * size
        return delegation.Hypothesis(model, advisor, random.integers(actions, size=size))

    hypotheses = [hypothesis() for _ in range(count)]
    return delegation.Problem(hypotheses, eta=1e-6, period=4)


def stepped(problem, lengths):
    """A user's own loop, with as cheap a world as Python allows: its time and its delegations."""
    world, choices, random = problem.worlds[0], problem.choices, np.random.default_rng(0)
    laws = np.asarray(world.kernel).cumsum(axis=2).tolist()
    advice = choices.grid(world.true_advice.astype(float), 0).cumsum(axis=1).tolist()
    agents = [delegation.Agent(problem, seed=random) for _ in lengths]

    def advisor(state):
        return bisect.bisect(advice[state], random.random())

    def loop():
        for agent, length in zip(agents, lengths, strict=True):
            state = 0
            for _ in range(length):
                action = agent.act(state, advisor).action
                state = bisect.bisect(laws[state][action], random.random())
                agent.observe(state)
            if length % problem.period == 0 and length < HORIZON:
                random.random()  # The simulator draws a hypothesis before it finds a run settled.
        return sum(agent.delegations for agent in agents)

    return timed(loop, 0)


PROBLEMS = {
    "doors": lambda: delegation.load("doors"),
    "ring, 1 − γ = 10⁻²": lambda: delegation.load("ring"),
    "ring, 1 − γ = 10⁻⁸": lambda: delegation.load("ring", discount=1 - Fraction(1, 10**8)),
    "lock": lambda: delegation.load("lock"),
    "2 alike, 5 states": partial(drifting, 2, 5),
    "8 alike, 20 states": partial(drifting, 8, 20),
}


def against_a_loop(name, runs):
    """Both take the very same steps, from one random stream."""
    problem = PROBLEMS[name]()
    simulator = simulation.Simulator(problem, HORIZON)
    records = np.zeros((runs, simulation.STEPS + 1))

    def compiled():
        simulator.run(AGENT, 0, np.random.default_rng(0), records, 10**9)

    compiled()
    fast, _ = timed(compiled, 0.3)
    lengths = records[:, simulation.STEPS].astype(int).tolist()
    slow, delegations = stepped(problem, lengths)
    assert delegations == records[:, simulation.DELEGATIONS].sum()
    steps = sum(lengths)
    cells = (f"{seconds / steps * 1e9:,.0f} ns" for seconds in (fast, slow))
    return [steps, *cells, times(slow / fast)]


def both_methods(name):
    problem = PROBLEMS[name]()
    slow, solved = timed(partial(delegation.evaluate, problem), 0.2)
    fast, sampled = timed(partial(delegation.evaluate, problem, method="monte-carlo"), 0.2)
    low, high = sampled.agent.interval.regret
    assert low <= solved.regret <= high
    estimate = f"{sampled.regret:.5f} ± {max(high - sampled.regret, sampled.regret - low):.5f}"
    return [f"{solved.regret:.6f}", duration(slow), estimate, duration(fast)]


headers = "problem", "runs", "steps", "simulation", "Python loop", "ratio"
cases = ("ring, 1 − γ = 10⁻⁸", 500), ("2 alike, 5 states", 30), ("8 alike, 20 states", 30)
show("Delegative agent: time of a step, on one core", headers, against_a_loop, cases)
headers = "problem", "enumeration", "time", "Monte Carlo, 20,000 runs each", "time"
show("Delegative agent: mean regret", headers, both_methods, zip(list(PROBLEMS)[:4]))
