"""Both back ends against what a user would write: one parametrised cvxpy program for each row."""

import cvxpy as cp
import families
import numpy as np
from timing import OPTIONS, duration, show, timed, times

import lpmdp
from lpmdp.bellman.wasserstein_lp import CvxpyStep

DISCOUNT, RADIUS = 0.9, 0.5


def cvxpy_backup(arrays, solver):
    size = len(arrays.states)
    cost = np.abs(np.subtract.outer(arrays.states, arrays.states))
    p, f = cp.Parameter(size), cp.Parameter(size)
    plan = cp.Variable((size, size), nonneg=True)
    constraints = [cp.sum(plan, axis=1) == p, cp.sum(cp.multiply(cost, plan)) <= RADIUS]
    problem = cp.Problem(cp.Minimize(cp.sum(plan, axis=0) @ f), constraints)

    def backup(v):
        q = np.empty(arrays.rewards.shape[:2])
        for pair in np.ndindex(q.shape):
            p.value, f.value = arrays.transitions[pair], arrays.rewards[pair] + DISCOUNT * v
            q[pair] = problem.solve(solver=solver)
        return q.max(axis=1)

    return backup


def value_iteration(backup, size, by_span):
    """Stop at an error of 1e-8 by the textbook test on max |Tv − v|, or by its span."""
    v = np.zeros(size)
    for _ in range(1000):
        change = backup(v) - v
        v += change
        middle = (change.max() + change.min()) / 2 if by_span else 0
        if np.abs(change - middle).max() * DISCOUNT / (1 - DISCOUNT) <= 1e-8:
            break
    return v + middle * DISCOUNT / (1 - DISCOUNT)


def measure(family, size):
    arrays, ball = getattr(families, family)(size), lpmdp.Wasserstein(RADIUS)
    compiled, solution = timed(lambda: lpmdp.solve(arrays.model(DISCOUNT), ball))
    backups = [cvxpy_backup(arrays, solver) for solver in ("ECOS", "HIGHS")]
    runs = [(*timed(lambda backup=backup: backup(solution.value)), backup) for backup in backups]
    once, image, backup = min(runs, key=lambda run: run[0])
    assert np.allclose(image, solution.value, atol=1e-6)
    row = [duration(compiled), duration(once), times(once, compiled)]
    if size > 20:  # The loop would take minutes.
        return row
    ours, other = timed(lambda: lpmdp.solve(arrays.model(DISCOUNT), ball, backend="cvxpy"))
    loops = [
        timed(lambda by_span=by_span: value_iteration(backup, size, by_span))
        for by_span in (False, True)
    ]
    for value in other.value, loops[0][1], loops[1][1]:
        assert np.allclose(value, solution.value, atol=1e-6)
    return [*row, duration(ours), *(times(seconds / ours) for seconds, _ in loops)]


def own_backup(family, size):
    """The cvxpy back end builds and brackets one program for each row."""
    model, ball = getattr(families, family)(size).model(DISCOUNT), lpmdp.Wasserstein(RADIUS)
    compiled, solution = timed(lambda: lpmdp.solve(model, ball))
    step, rows = CvxpyStep(ball.around(model)), np.arange(len(model.choices))
    once, (q, _) = timed(lambda: step.values(solution.value, rows))
    assert np.allclose(q, solution.q.ravel(), atol=1e-8)
    return duration(compiled), duration(once), times(once, compiled)


def whole(family, size):
    """`verify` sends every step through cvxpy at these sizes."""
    model, ball = getattr(families, family)(size).model(DISCOUNT), lpmdp.Wasserstein(RADIUS)
    solving, solution = timed(lambda: lpmdp.solve(model, ball, backend="cvxpy"))
    verifying, result = timed(lambda: lpmdp.verify(model, ball))
    assert np.allclose(solution.value, lpmdp.solve(model, ball).value, atol=1e-7)
    assert result.method_note.startswith("Every robust step went through cvxpy")
    return duration(solving), solution.cvxpy_steps, duration(verifying), result.cvxpy_steps


lpmdp.solve(families.coin_toss(101).model(DISCOUNT), lpmdp.Wasserstein(RADIUS))
cases = [("coin_toss", 11), ("random_dense", 20), ("coin_toss", 51), ("random_dense", 50)]
first = "family", "states", "compiled solve", "one backup", "backup / compiled"
show("Against one backup of the cvxpy back end, with the model built", first, own_backup, cases)
headers = *first, "cvxpy back end", "textbook loop / back end", "span-tested loop / back end"
show("Against a loop over cvxpy", headers, measure, cases if OPTIONS.large else cases[:1])
headers = "family", "states", "cvxpy solve", "programs", "verify", "programs"
cases = [("coin_toss", 11), ("coin_toss", 101), ("slippery_grid", 100), ("inventory", 100)]
show("Every step through cvxpy", headers, whole, cases)
