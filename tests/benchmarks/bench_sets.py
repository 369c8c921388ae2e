"""Intervals against Storm, total variation against the ordinary solve, and KL against cvxpy.

Each time runs from a built model to its value.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import stormpy
from scipy.sparse import csr_array
from timing import OPTIONS, duration, peer, show, timed, times

import lpmdp
from lpmdp.solvers.problem import RobustProblem

DISCOUNT, ACTIONS, TOLERANCE = 0.95, 4, 1e-8
SIZES = [1_000, 10_000] + [100_000] * OPTIONS.large
#: Rows that cvxpy solves, from which the time of its whole backup is extrapolated.
SAMPLE = 60
#: Models in which every transition is possible, with the number of axes of their rewards.
DENSE = {"dense, r(x, a)": 2, "dense, r(x, a, y)": 3}


def garnet(size, rng):
    """Five successors anywhere."""
    return (
        rng.integers(0, size, (size * ACTIONS, 1))
        + rng.integers(1, size // 5, (size * ACTIONS, 5)).cumsum(1)
    ) % size


def torus(size, rng):
    """Five successors: the cell itself and its neighbours."""
    side = round(size**0.5)
    return (np.arange(size).repeat(ACTIONS)[:, None] + [0, 1, -1, side, -side]) % size


def instance(family, size):
    rng = np.random.default_rng(size)
    successors = np.sort({"garnet": garnet, "torus": torus}[family](size, rng), axis=1)
    masses = 0.02 + 0.9 * rng.dirichlet(np.ones(5), len(successors))
    start = np.arange(len(successors) + 1) * 5
    laws = csr_array((masses.ravel(), successors.ravel(), start), (size * ACTIONS, size))
    return laws, rng.random((size, ACTIONS))


def storm_model(lower, upper, rewards):
    """Storm has no discount for intervals, so each step stops with probability 1 − α."""
    size = len(rewards)
    header = "@type: MDP\n@value_type: double-interval\n@parameters\n\n@reward_models\nr\n"
    lines = [f"{header}@nr_states\n{size + 1}\n@nr_choices\n{rewards.size + 1}\n@model"]
    bounds = zip(
        lower.indices.tolist(),
        (DISCOUNT * lower.data).tolist(),
        (DISCOUNT * upper.data).tolist(),
        strict=True,
    )
    for state, earned in enumerate(rewards.tolist()):
        lines.append(f"state {state} [0]" + " init" * (state == 0))
        for action, reward in enumerate(earned):
            lines.append(f"\taction {action} [{reward}]")
            lines += ["\t\t{} : [{}, {}]".format(*next(bounds)) for _ in range(5)]
            lines.append(f"\t\t{size} : [{1 - DISCOUNT}, {1 - DISCOUNT}]")
    lines.append(f"state {size} [0] stop\n\taction 0 [0]\n\t\t{size} : [1, 1]\n")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.drn")
        path.write_text("\n".join(lines))
        return stormpy.build_model_from_drn[stormpy.Interval](path)


def storm_values(model):
    """Robust value iteration, stopped at the residual that implies an error of `TOLERANCE`."""
    environment = stormpy.Environment()
    iteration = environment.solver().min_max()
    iteration.method = type(iteration.method).VALUE_ITERATION
    iteration.precision = stormpy.Rational(TOLERANCE * (1 - DISCOUNT) / DISCOUNT)
    iteration.relative_termination_criterion = False
    return stormpy.model_checking(
        model,
        stormpy.parse_property('Rmax=? [F "stop"]'),
        uncertainty_resolution_mode=stormpy.UncertaintyResolutionMode.ROBUST,
        environment=environment,
    )


def solved(model, ball=None):
    solution = lpmdp.solve(model, ball, tolerance=TOLERANCE)
    assert solution.error_bound <= TOLERANCE
    return solution


def against_storm(family, size):
    laws, rewards = instance(family, size)
    model, lower, upper = lpmdp.MDP(laws, rewards, DISCOUNT), laws * 0.8, (laws * 1.2).minimum(1)
    ours, solution = timed(partial(solved, model, lpmdp.Intervals(lower, upper)))

    def is_right(result):
        return abs(solution.value - [*map(result.get_value, range(size))]).max() <= 2 * TOLERANCE

    theirs = peer(
        [lambda: partial(storm_values, storm_model(lower, upper, rewards))], ours, is_right
    )
    return duration(ours), duration(theirs), times(theirs, ours)


def against_the_ordinary_solve(family, size):
    if family in DENSE:
        rng = np.random.default_rng(0)
        laws = rng.dirichlet(np.ones(size), (size, ACTIONS))
        model = lpmdp.MDP(laws, rng.random(laws.shape[: DENSE[family]]), DISCOUNT)
    else:
        model = lpmdp.MDP(*instance(family, size), DISCOUNT)
    ordinary, plain = timed(partial(solved, model))
    robust, solution = timed(partial(solved, model, lpmdp.TotalVariation(0.1)))
    assert (solution.value < plain.value).all()
    return duration(robust), duration(ordinary), times(robust, ordinary)


def against_cvxpy(family, size):
    """The estimate favours cvxpy: it leaves out building the programs, and the linear solves."""
    model, ball = lpmdp.MDP(*instance(family, size), DISCOUNT), lpmdp.KullbackLeibler(0.05)
    ours, solution = timed(partial(solved, model, ball), 0.3)
    step, rows = RobustProblem.of(model, ball, "cvxpy").step(), np.arange(SAMPLE)
    step.values(solution.value, rows)
    sample, (q, _) = timed(partial(step.values, solution.value, rows), 0.1)
    assert abs(q - solution.q.ravel()[rows]).max() <= 1e-6
    theirs = sample / SAMPLE * len(model.choices) * solution.iterations
    return [duration(ours), duration(theirs), times(theirs / ours)]


def main():
    laws, rewards = instance("garnet", 2_000)
    for ball in (
        lpmdp.TotalVariation(0.1),
        lpmdp.Intervals(laws / 2, laws),
        lpmdp.KullbackLeibler(1),
        None,
    ):
        solved(lpmdp.MDP(laws, rewards, DISCOUNT), ball)  # Loads the compiled loops.
    first, cases = ["model", "states"], [(x, size) for x in ("garnet", "torus") for size in SIZES]
    show("Intervals of ±20%, to 1e-8", [*first, "lpmdp", "Storm", "speed-up"], against_storm, cases)
    headers, dense = [*first, "robust", "ordinary", "ratio"], [(name, 1000) for name in DENSE]
    show("Total variation 0.1", headers, against_the_ordinary_solve, cases + dense)
    headers = [*first, "compiled", "cvxpy (estimated)", "speed-up"]
    show("Kullback-Leibler 0.05", headers, against_cvxpy, cases)


if __name__ == "__main__":
    main()
