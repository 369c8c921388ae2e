"""The true kernel, from which gaps are measured."""

from lpmdp.ambiguity.ball import Ambiguity
from lpmdp.errors import InputError, located
from lpmdp.model.kernel import Kernel
from lpmdp.model.mdp import MDP


def read_true_kernel(model: MDP, true: MDP | None) -> Kernel:
    """The transitions of `true` if it is given, else the model's own true kernel or centre."""
    if true is None:
        return model.true_kernel or model.kernel
    with located("the true model"):
        if not isinstance(true, MDP):
            raise InputError(f"it is a {type(true).__name__}. Use `lpmdp.load` or `lpmdp.MDP`.")
        true.require_law()
        for theirs, ours in ((true.states, model.states), (true.actions, model.actions)):
            if theirs != ours:
                raise InputError(
                    f"its {ours.noun}s are {theirs}. They must be {ours}, in that order."
                )
        if true.terminal != model.terminal or (true.allowed != model.allowed).any():
            raise InputError(
                "it must have the same allowed actions and terminal states as the model."
            )
    return true.kernel


def under(kernel: Kernel, sets: Ambiguity) -> MDP:
    """The ordinary problem in which the world follows `kernel`, with the rewards of `sets`."""
    model = sets.model
    if kernel is model.kernel and sets.reach.rewards is model.rewards:
        return model
    return model.replace(kernel=kernel, rewards=sets.reach.rewards, true_kernel=None)
