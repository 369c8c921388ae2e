"""The average, total and reaching criteria against mdpsolver and Storm, and robust against not.

Times are of the solve alone, with each tool's model already built. Storm's is that of its faster
sound method, or of its rational engine.
"""

import logging
import sys
import tempfile
from fractions import Fraction
from functools import partial
from itertools import pairwise, product
from pathlib import Path

import mdpsolver
import numpy as np
import stormpy
from families import goal_grid, sparse
from timing import OPTIONS, duration, peer, show, timed, times

import lpmdp

TOLERANCE = 1e-6
BALL = lpmdp.Wasserstein(0.05)


def family(pattern, size, criterion):
    """A model, and the keywords of its question. State 0 is far from the goal."""
    rng = np.random.default_rng(size)
    if pattern == "grid":
        laws, _, states, _ = goal_grid(size)
        laws.data, size = laws.data.round(1), len(states)
        goal = [size - 1]
    else:
        laws = sparse(rng.integers(size, size=(size, 4, 4)), [0.5, 0.25, 0.125, 0.125])
        states, goal = np.arange(size), list(range(99, size, 100))
    traps = np.setdiff1d(np.flatnonzero(rng.random(size) < 0.1), [0, *goal]).tolist()
    ends = {"average": [], "total": goal, "reach": goal + traps}[criterion]
    costs = rng.integers(1, 10, (size, 4)) * (criterion != "reach")
    is_terminal = np.isin(np.arange(size), ends)
    costs[is_terminal] = 0
    sense = "min" if criterion == "total" else "max"
    model = lpmdp.MDP(laws, costs, 1, states=states, sense=sense, terminal=is_terminal)
    model = model.replace(labels={"goal": [model.states[s] for s in goal]})
    return model, {"reach": "goal"} if criterion == "reach" else {"criterion": criterion}


def intervals(model):
    laws = model.kernel.tocsr()
    return lpmdp.Intervals(laws * 0.875, (laws * 1.125).minimum(1))


def mdpsolver_job(model, algorithm):
    laws, problem = model.kernel.tocsr(), mdpsolver.model()
    rewards, cuts = model.rewards.values.floats.reshape(-1, 4), laws.indptr.tolist()

    def nested(flat):
        rows = [flat[first:last] for first, last in pairwise(cuts)]
        return [rows[at : at + 4] for at in range(0, len(rows), 4)]

    masses, columns = nested(laws.data.tolist()), nested(laws.indices.tolist())
    problem.mdp(0.5, rewards.tolist(), tranMatProbs=masses, tranMatColumns=columns)

    def job():
        problem.solve(algorithm, TOLERANCE, criterion="average", parallel=False)
        v = np.array(problem.getValueVector())
        return (rewards + (laws @ v).reshape(-1, 4)).max(axis=1)[0] - v[0]

    return job


def storm_job(model, criterion, number, method):
    build, environment = stormpy.build_model_from_drn, stormpy.Environment()
    with tempfile.TemporaryDirectory() as folder:
        lpmdp.save(model, path := Path(folder, "model.drn"))
        built = (build[number] if number else build)(path)
    settings = {"environment": environment}
    if method:
        iteration = environment.solver().min_max()
        iteration.method = getattr(type(iteration.method), method)
        iteration.precision = stormpy.Rational(TOLERANCE)
        iteration.relative_termination_criterion = False
    if number is stormpy.Interval:
        settings["uncertainty_resolution_mode"] = stormpy.UncertaintyResolutionMode.ROBUST
        iteration.precision = stormpy.Rational(TOLERANCE / 1000)  # It bounds only a residual.
    query = stormpy.parse_property(f'{"Pmax" if criterion == "reach" else "Rmin"}=? [F "goal"]')
    return lambda: Fraction(str(stormpy.model_checking(built, query, **settings).get_value(0)))


def solved(model, question, ball=None, exact=False):
    job = partial(lpmdp.solve, model, ball, tolerance=TOLERANCE, exact=exact, **question)
    seconds, solution = timed(job)
    assert solution.error_bound <= TOLERANCE and not solution.unrounded
    return seconds, solution.value[0]


def against_a_peer(pattern, size, criterion, rival):
    model, question = family(pattern, size, criterion)
    storm, ball, error = partial(partial, storm_job, model, criterion), None, 4 * TOLERANCE
    if rival == "mdpsolver":
        methods = [partial(mdpsolver_job, model, name) for name in ("mpi", "vi")]
    elif rival == "Storm, sound":
        methods = [storm(None, f"{name}_VALUE_ITERATION") for name in ("OPTIMISTIC", "SOUND")]
    elif rival == "Storm, rational":
        methods, error = [storm(stormpy.Rational, None)], 0
    else:
        ball, error = intervals(model), 1e-4
        bounds = ball.model(
            model.choices.grid(model.rewards.values.floats, 0),
            1,
            terminal=model.choices.is_terminal,
            labels={"goal": model.labels.positions["goal"]},
        )
        methods = [partial(storm_job, bounds, criterion, stormpy.Interval, "VALUE_ITERATION")]
    ours, value = solved(model, question, ball, exact=not error)
    theirs = peer(methods, ours, lambda answer: abs(answer - value) <= error)
    return duration(ours), duration(theirs), times(theirs, ours)


def against_the_ordinary_solve(pattern, size, criterion):
    model, question = family(pattern, size, criterion)
    ordinary, *robust = (solved(model, question, x)[0] for x in (None, intervals(model), BALL))
    return duration(ordinary), *(times(seconds, ordinary) for seconds in robust)


def warm_up():
    """Compile the loops and import the libraries, on models that take every path."""
    for pattern in PATTERNS:
        for criterion in PEERS:
            model, question = family(pattern, 400, criterion)
            for sets in None, BALL, intervals(model):
                lpmdp.solve(model, sets, **question)
        lpmdp.solve(model, exact=True, **question)


PATTERNS, STORM = ["random", "grid"], ["Storm, sound", "Storm, intervals"]
PEERS = {"average": ["mdpsolver"], "total": STORM, "reach": STORM}
CASES = list(product(PATTERNS, [1000, 10_000] + [100_000] * OPTIONS.large, PEERS))

if __name__ == "__main__":
    sys.set_int_max_str_digits(0)
    logging.disable()  # What a .drn file cannot hold does not matter here.
    warm_up()
    first = "pattern", "states", "criterion"
    cases = [(*case, rival) for case in CASES for rival in PEERS[case[2]]]
    cases += [(pattern, 1000, "reach", "Storm, rational") for pattern in PATTERNS]
    headers = *first, "peer", "lpmdp", "its time", "peer / lpmdp"
    show("Without a discount", headers, against_a_peer, cases)
    headers = *first, "ordinary", "intervals", "Wasserstein"
    show("Robust against ordinary", headers, against_the_ordinary_solve, CASES)
