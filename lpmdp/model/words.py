"""What a model's numbers are called, which depends on whether it maximises or minimises."""

from lpmdp.model.mdp import MDP


def reward_word(model: MDP) -> str:
    """`reward` or `cost`."""
    return "reward" if model.sense == "max" else "cost"


def value_word(model: MDP) -> str:
    """`value` or `cost`."""
    return "value" if model.sense == "max" else "cost"
