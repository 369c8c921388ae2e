"""Other tools' ordinary solves, from arrays to values, each by all of its plausible methods."""

from functools import partial
from itertools import pairwise

import mdpsolver
import numpy as np
from quantecon.markov import DiscreteDP

TOLERANCE = 1e-8


def quantecon(arrays, discount, **method):
    rewards = arrays.expected_rewards()
    if arrays.transitions.ndim == 3:
        problem = DiscreteDP(rewards, arrays.transitions, discount)
    else:
        state, action = np.indices(rewards.shape).reshape(2, -1)
        problem = DiscreteDP(rewards.ravel(), arrays.transitions, discount, state, action)
    # Its epsilon bounds the policy's loss; the value is then within half of it.
    return problem.solve(epsilon=2 * TOLERANCE, **method).v


def quantecon_methods(arrays, discount):
    methods = [{"method": "mpi", "k": k, "max_iter": 10**6} for k in (20, 100)]
    # Policy iteration factorises, which pays on bands and otherwise only on smaller models.
    is_banded = np.ndim(arrays.states) == 1 and not arrays.ball
    if is_banded or len(arrays.states) <= (20_000 if discount > 0.98 else 2000):
        methods.append({"method": "pi", "max_iter": 100})
    return [partial(quantecon, arrays, discount, **method) for method in methods]


def mdpsolver_values(arrays, discount, **method):
    """It takes nested lists only, so making those is part of its way from arrays to values."""
    problem, rewards, laws = mdpsolver.model(), arrays.expected_rewards(), arrays.transitions
    if laws.ndim == 3:
        problem.mdp(discount, rewards.tolist(), tranMatWithZeros=laws.tolist())
    else:
        actions, cuts = rewards.shape[1], laws.indptr.tolist()

        def nested(flat):
            rows = [flat[first:last] for first, last in pairwise(cuts)]
            return [rows[at : at + actions] for at in range(0, len(rows), actions)]

        columns, masses = nested(laws.indices.tolist()), nested(laws.data.tolist())
        problem.mdp(discount, rewards.tolist(), tranMatProbs=masses, tranMatColumns=columns)
    problem.solve(tolerance=2 * TOLERANCE, **method)
    return np.array(problem.getValueVector())


def mdpsolver_methods(arrays, discount):
    methods = [{"parallel": True}, {"parallel": False}, {"update": "gs"}, {"algorithm": "pi"}]
    if len(arrays.states) > 500_000:  # Each method takes long here, so only its default runs.
        del methods[1:]
    return [partial(mdpsolver_values, arrays, discount, **method) for method in methods]
