"""Every criterion under every set and on every engine, against an independent solver.

`python tests/long_run.py 0 1000` runs those seeds, and at the end or on Ctrl-C prints what they
covered. Each value must lie within its own error bound of the oracle's, and each policy must earn
its value. A model too large for the oracle must meet the Bellman equation in a sample of its
states, which is necessary but not sufficient.
"""

import signal
import sys
import traceback
from argparse import ArgumentParser
from collections import Counter, defaultdict
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import differential
import gmpy2
import limit_of_discounted
import numpy as np
from gmpy2 import mpfr
from helpers import shared_budgets
from helpers.random_problems import CRITERIA, PAIRS, RATE, SETS, SOLVED, Problem
from tabulate import tabulate

import lpmdp
from lpmdp import jit

SIZES = [2, 3, 3, 4, 5, 5, 7, 7, 20, 20, 40, 70, 110, 110, 230, 2500, 2500]
BITS = 800
#: The oracle's own error, and what lies between its discount and 1.
SLACK = 1e-20
INFINITE = mpfr(RATE) ** -0.75
#: The documented reasons for which a well-posed problem may be refused.
REFUSALS = ["there is no exact answer", "cannot be finished exactly", "its value jumps at"]
#: The options of each engine, and how it runs the loops.
ENGINES = {
    "cvxpy": ({"backend": "cvxpy"}, nullcontext),
    "numba": ({}, partial(patch.object, jit, "INTERPRETED_WORK", -1)),
    "interpreted": ({}, partial(patch.object, jit, "compiled", lambda function: function)),
    "exact": ({"exact": True, "tolerance": 1e-15}, nullcontext),
}
SPECIAL = {
    "extreme scales, and verdicts": differential.compare,
    "cycles and ties without a discount": limit_of_discounted.check,
    "nature's shares of a budget": shared_budgets.check,
}


def drawn(seed, sizes):
    with gmpy2.context(precision=BITS):
        return Problem(seed, sizes)


def engines(problem):
    """Those that can solve the problem, and are quick at its size."""
    if problem.is_convex:
        return ["cvxpy"]
    most = {"cvxpy": 10, "numba": np.inf, "interpreted": 70, "exact": 20}
    most["exact"] *= problem.kind != "Kullback-Leibler"
    return [engine for engine in ENGINES if problem.size <= most[engine]]


def maximised(problem, values):
    return np.array([problem.sign * mpfr(value) for value in values], object)


def weights(problem, policy):
    """A policy of lpmdp's as the oracle takes it. Where play stops it may have no action."""
    mixed = []
    for decision, allowed in zip(policy, problem.allowed, strict=True):
        decision = decision if hasattr(decision, "get") else {decision or 0: 1}
        shares = np.array([mpfr(decision.get(a, 0)) for a in np.flatnonzero(allowed)])
        mixed.append(list(shares / shares.sum()))
    return mixed


def limit(problem, v):
    """What the oracle's discounted values say under the problem's criterion."""
    if problem.criterion == "average":
        return v * mpfr(RATE)
    return np.array([x if abs(x) < INFINITE else x * mpfr("inf") for x in v])


def require(what, found, wanted, allowed):
    for place, (x, y) in enumerate(zip(found, wanted, strict=True)):
        assert x == y or abs(x - y) <= allowed + SLACK, (
            f"{what}: entry {place} is {x:.15g}, not {y:.15g}; it is off by {abs(x - y):.3g}, "
            f"where {allowed:.3g} is allowed"
        )


def check_stages(problem, solution):
    game, error = problem.game, mpfr(solution.error_bound)
    best = earned = problem.last.astype(object) * mpfr(1)
    for stage in reversed(range(len(solution.policies))):
        best = game.image(best)
        earned = game.image(earned, weights(problem, solution.policies[stage]))
        require(f"stage {stage}", maximised(problem, solution.values[stage]), best, error)
        require(f"the policy from stage {stage}", earned, best, 2 * error)


def check_fixed_point(problem, solution, known):
    """`known` keeps the optimal value for the next engine. A guess only saves the oracle time."""
    game, error = problem.game, mpfr(solution.error_bound)
    guess = known.get("best", np.full(problem.size, mpfr(0)))
    earned = game.evaluate(weights(problem, solution.policy), guess)
    if not known:
        known["best"] = game.solve(earned)
    best = limit(problem, known["best"])
    require("the value", maximised(problem, solution.value), best, error)
    require("the policy's value", limit(problem, earned), best, 2 * error)


def check_residual(problem, solution):
    """A value within `error` of the truth moves by at most twice that in a backup."""
    game, sample, error = problem.game, problem.sample, mpfr(solution.error_bound)
    v = maximised(problem, solution.value)
    after = maximised(problem, solution.values[1]) if problem.criterion == "horizon" else v
    after = np.clip(after, -1 / mpfr(RATE), 1 / mpfr(RATE))
    if problem.criterion == "average" and np.ptp(v) <= 2 * error:
        after = maximised(problem, solution.bias)  # No bound covers it, hence the allowance.
        v, error = v + after, error + 1e-7 + 1e-12 * np.abs(after).max()
    elif problem.criterion == "average":  # Gains are a fixed point of the backup without rewards.
        rows = {s: [row._replace(reward=0) for row in game.rows[s]] for s in sample}
        game = replace(game, rows=rows, payoffs=dict.fromkeys(game.payoffs, mpfr(0)))
    for policy in None, weights(problem, solution.policy):
        image = game.image(after, policy, sample)
        image = image if problem.criterion == "average" else limit(problem, image)
        require("a backup of the value", v[sample], image, (4 if policy else 2) * error)


def is_irreducible(stationary_law):
    """Only then must a policy of best gain have the best bias."""
    return stationary_law.all() and stationary_law.sum() < 1.5


def check(problem, engine, known, **remedy):
    """Say how the engine fared, or raise at a fault."""
    options, loops = ENGINES[engine]
    options = options | remedy
    try:
        with loops():
            solution = lpmdp.solve(problem.model, problem.ball, **problem.question, **options)
            assert len(solution.value) == len(solution.policy)  # Both are computed on first use.
    except lpmdp.LpmdpError as refusal:
        if isinstance(refusal, lpmdp.ConvergenceError) and not remedy:
            check(problem, engine, known, tolerance=10 * refusal.partial.error_bound)
            return "right, at the tolerance that an error named"
        reason = next((reason for reason in REFUSALS if reason in str(refusal)), None)
        if reason is None:
            raise
        return f"refused: {reason}"
    with gmpy2.context(precision=BITS):
        if problem.size > SOLVED:
            try:
                check_residual(problem, solution)
            except AssertionError:
                if problem.criterion != "average" or is_irreducible(solution.stationary_law):
                    raise
                return "undecided: the bias of a reducible chain misses the Bellman equation"
        elif problem.criterion == "horizon":
            check_stages(problem, solution)
        else:
            check_fixed_point(problem, solution, known)
    return "right" if solution.error_bound <= 1e-8 else "right, with a bound above 1e-8"


def special(job, seed):
    job(seed)
    return "right"


def jobs(seed, sizes):
    """The checks of a seed, each with what it covers. Every fifth adds the special ones."""
    problem, known = drawn(seed, sizes), {}
    traits = {"criterion": problem.criterion, "set": problem.kind, "states": problem.size}
    for engine in engines(problem):
        yield traits | problem.traits | {"engine": engine}, partial(check, problem, engine, known)
    for name, job in SPECIAL.items() if seed % 5 == 0 else ():
        yield {"special": name}, partial(special, job, seed // 5)


def expire(*_):
    raise TimeoutError("not finished in the time that --patience allows")


def main(seeds, sizes, patience):
    covered, pairs, failed = defaultdict(Counter), Counter(), {}
    signal.signal(signal.SIGPROF, expire)
    with suppress(KeyboardInterrupt):
        for seed, (traits, job) in ((n, job) for n in seeds for job in jobs(n, sizes)):
            signal.setitimer(signal.ITIMER_PROF, patience)
            try:
                outcome = job()
            except Exception as fault:
                print(f"Seed {seed}: {traits}\n{traceback.format_exc(limit=-2)}", flush=True)
                outcome = "too slow" if isinstance(fault, TimeoutError) else "failed"
                failed[seed] = outcome
            covered["outcome"][outcome] += 1
            if outcome.startswith("right"):
                pairs[traits.get("set"), traits.get("criterion")] += 1
                for name, trait in traits.items():
                    covered[name][trait] += 1
    signal.setitimer(signal.ITIMER_PROF, 0)
    rows = [[kind, *(pairs[kind, criterion] for criterion in CRITERIA)] for kind in SETS]
    print(tabulate(rows, ["right answers", *CRITERIA]), end="\n\n")
    for name, counts in sorted(covered.items()):
        print(f"{name}:", "; ".join(f"{trait} ({n})" for trait, n in sorted(counts.items())))
    print(f"\nSeeds {seeds[0]} to {seed}. Faults: {failed or 'none'}")
    return bool(failed)


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("end", type=int, help="the seed after the last")
    parser.add_argument("--states", type=int, nargs="+", default=SIZES, help="the sizes to draw")
    parser.add_argument("--patience", type=int, default=30, help="processor seconds for a check")
    parser.add_argument("--criteria", nargs="+", default=CRITERIA, choices=CRITERIA)
    arguments = parser.parse_args()
    seeds = range(arguments.first, arguments.end)
    seeds = [seed for seed in seeds if PAIRS[seed % len(PAIRS)][0] in arguments.criteria]
    sys.exit(main(seeds, arguments.states, arguments.patience))
