"""The true kernel, from which gaps are measured."""

import logging

import numpy as np

from lpmdp.ambiguity.sets import AmbiguitySets
from lpmdp.arithmetic.arrays import first_true
from lpmdp.errors import InputError, located
from lpmdp.model.kernel import Kernel
from lpmdp.model.mdp import MDP
from lpmdp.model.noise import true_law

#: Two ways to compute one reward may differ by this share of it.
_ROUNDING = 1e-12


def read_true_kernel(model: MDP, true: MDP | None) -> Kernel:
    """The transitions of `true` if it is given, else the model's own true kernel or centre."""
    if true is None:
        return model.true_kernel or model.kernel
    require_same_choices(model, true)
    _require_same_dynamics(model, true)
    if difference := model.objective_difference(true) or _reward_difference(model, true):
        raise InputError(
            f"the true model: {difference}, but the bound compares two kernels of one problem. "
            "Make them equal, or take its transitions alone with --true-transitions-only (in "
            "Python, true=model.replace(kernel=other.kernel))."
        )
    for note in true.notes:
        if note not in model.notes:  # Results state the model's own.
            logging.getLogger("lpmdp").warning("True model: %s", note)
    return true.kernel


def require_same_choices(model: MDP, true: MDP) -> None:
    """Raise unless the kernel of `true` can take the place of the model's."""
    with located("the true model"):
        if not isinstance(true, MDP):
            raise InputError(f"it is a {type(true).__name__}. Use `lpmdp.load` or `lpmdp.MDP`.")
        true.require_law()
        model.choices.require_same(true.choices)


def _require_same_dynamics(model: MDP, true: MDP) -> None:
    """Only the law of a noise may differ."""
    ours, theirs = model.listing, true.listing
    if not (ours.noise or theirs.noise):
        return
    if ours.noise and theirs.noise and ours.outcomes == theirs.outcomes:
        entry = ours.find(theirs.row, theirs.outcome)
        if ((entry >= 0) & (ours.successor[entry] == theirs.successor)).all():
            return
    raise InputError(
        "the true model must have the same outcomes of its noise as the model, and each must lead "
        "to the same state. Build both with one `next_state` and one list of `outcomes`."
    )


def _reward_difference(model: MDP, true: MDP) -> str | None:
    """In words, the first transition that the two models pay differently."""
    kernel, rewards = true.kernel, model.rewards
    is_compared = kernel.weights.floats > 0
    is_compared &= rewards.is_known(kernel.row, kernel.outcome)
    entries = np.flatnonzero(is_compared)
    theirs = true.rewards.along(kernel)[entries]
    ours = rewards.at(kernel.row[entries], kernel.outcome[entries])
    if (k := first_true(~np.isclose(theirs, ours, _ROUNDING, 0))) is None:
        return None
    return (
        f"at {kernel.describe(entries[k])} its {model.reward_word} is {theirs[k]:.12g} and the "
        f"model's is {ours[k]:.12g}"
    )


def under(kernel: Kernel, sets: AmbiguitySets) -> MDP:
    """The ordinary problem in which the world follows `kernel`, with the rewards of `sets`."""
    model, kernel = sets.model, true_law(kernel, sets.model)
    if kernel is model.kernel and sets.support.rewards is model.rewards:
        return model
    return model.replace(kernel=kernel, rewards=sets.support.rewards, true_kernel=None)
