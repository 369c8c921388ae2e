"""What to do when rounding keeps a float solve from its tolerance.

The error bound is one number for all states. So where one state's value is huge, as behind a
penalty that cannot be escaped, floats may leave the others without a correct digit.
"""

from collections.abc import Callable, Iterable
from itertools import pairwise

import numpy as np

from lpmdp.arithmetic.arrays import Array
from lpmdp.display import error_text
from lpmdp.errors import InputError, SolverError
from lpmdp.model.mdp import MDP
from lpmdp.solvers.solution import Solution

#: An error below the default tolerance casts no doubt, even if a finer one was asked for.
_DEFAULT_TOLERANCE = 1e-8
#: The relative error, or absolute below 1, beyond which a value is too coarse to use.
_COARSE = 1e-4
#: Up to so many states times stages, rationals take a second or so.
_QUICK_IN_RATIONALS = 100

HUGE_VALUES = (
    "If a huge penalty stands for a forbidden action or state, forbid the actions instead: leave "
    "them out of the file, or out of `allowed`."
)


class DoubtfulPolicyError(SolverError):
    """The error of a solve is too large to tell which action is best."""


def is_coarse(model: MDP, value: Array, error: float) -> bool:
    """Whether this error leaves some state's value with fewer than four digits, or decimals."""
    if error <= _COARSE:
        return False
    least = np.abs(value).min(where=~model.choices.is_terminal, initial=np.inf)
    return bool(error > _COARSE * (least - error))


def smallest_reward(rewards: Iterable[Array]) -> float:
    """The least |r| that is not 0. It gives a model's scale, and no penalty changes it."""
    return float(min(np.abs(part[part != 0]).min(initial=np.inf) for part in rewards))


def is_swamped(value: Array, error: float, unit: float, share: float = _COARSE) -> Array:
    """For each state, whether the error is over that share of both its value and the `unit`.

    A value of 0 has no digits to lose, so in a model of large rewards it is judged by their size.
    """
    return np.asarray(error > share * np.maximum(np.abs(value) - error, max(unit, 1)))


def without_doubt(
    solution: Solution, tolerance: float, exactly: Callable[[], Solution]
) -> Solution:
    """A float `solution`, or the rounded result of `exactly` where floats have failed it.

    Within the tolerance, actions that cannot be told apart are ties. Beyond it they put the policy
    in doubt, which rationals settle on a small model, and on any model whose values are coarse.
    """
    error = solution.error_bound
    if error <= max(tolerance, _DEFAULT_TOLERANCE):
        return solution
    coarse = is_coarse(solution.model, solution.value, error)
    if not (coarse or (solution.stages()[0].size <= _QUICK_IN_RATIONALS and solution.has_ties)):
        return solution
    try:
        return exactly().rounded()
    except InputError:  # The set has no exact answer, or the model is too large for one.
        if coarse:
            _require_sure_policy(solution)
        return solution


def _require_sure_policy(solution: Solution) -> None:
    """Raise if the error swamps a state in which really different actions seem to tie."""
    problem, error = solution.problem, solution.error_bound
    unit = smallest_reward(problem.criterion.rewards(problem.model))
    # A cone solver's error is far above rounding in any model, so there one digit has to do.
    share = 1.0 if problem.backend == "cvxpy" else _COARSE
    if solution.given_policy or not any(
        _ties_differ(stage, is_swamped(stage.value, error, unit, share))
        for stage in solution.each_stage()
    ):
        return
    raise DoubtfulPolicyError(
        f"the values are known only to {error_text(error)}, which leaves the policy in doubt, and "
        f"this problem cannot be finished exactly. {HUGE_VALUES} Otherwise `solve` accepts that "
        "error with a larger --tolerance (tolerance=)."
    ) from None


def _ties_differ(solution: Solution, among: Array) -> bool:
    """Whether one of these states has tied actions that differ in a law, a reward or a set."""
    model, listing = solution.model, solution.model.listing
    rewards = model.rewards.along(listing)
    state = model.choices.state
    tied = np.flatnonzero(solution.is_optimal & among[state]).tolist()
    pairs = [(one, other) for one, other in pairwise(tied) if state[one] == state[other]]

    def outcomes(row: int) -> list[list[float]]:
        own, worst = (slice(*each.start[row : row + 2]) for each in (listing, solution.worst_case))
        parts = [rewards[own], listing.successor[own], solution.worst_case.successor[worst]]
        if model.has_law:
            parts.append(model.kernel.probabilities(exact=False)[own])
        return [part.tolist() for part in parts]

    if not pairs:
        return False
    if any(outcomes(one) != outcomes(other) for one, other in pairs):
        return True
    # Swamped values may all round to one float, which hides any difference between the sets.
    probe = np.random.default_rng(0).random(len(model.states))
    q, noise = solution.problem.step().reply(probe, None)
    return any(abs(q[one] - q[other]) > noise[one] + noise[other] for one, other in pairs)
