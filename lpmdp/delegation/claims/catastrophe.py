"""The five conditions of the catastrophe theorem. Its conclusion has no constant to check."""

import numpy as np

from lpmdp.arithmetic.arrays import Array
from lpmdp.arithmetic.rationals import Rational, mpq
from lpmdp.delegation.problem import Problem
from lpmdp.delegation.worlds import World


def slack(problem: Problem, world: World) -> Rational:
    """The least δ with P ≥ (1 − δ)P̃ and σ ≥ (1 − δ)σ̃ in the dangerous states."""
    least = mpq(1)
    for real, believed, state in _laws(problem, world):
        listed = world.is_dangerous[state] & (believed > 0)
        least = min(least, (real[listed] / believed[listed]).min(initial=least))
    return 1 - least


def strays(problem: Problem, world: World) -> str:
    """Condition 1: the world is near the model in dangerous states, and equals it elsewhere."""
    for noun, (real, believed, state) in zip(
        ("kernel", "advisor"), _laws(problem, world), strict=True
    ):
        dangerous = world.is_dangerous[state]
        for wrong, fault in (
            (~dangerous & (real != believed), "differs from the model's, and it is not dangerous"),
            (
                dangerous & (real == 0) & (believed > 0),
                "rules out what the model expects, so δ = 1",
            ),
        ):
            for s in state[wrong][:1]:
                return f"state {problem.choices.states.text(s)}: the true {noun} {fault}"
    return ""


def worsens(problem: Problem, world: World) -> str:
    """Condition 2: in the model, π and the advisor never leave safety or become corrupt."""
    kernel = world.model.kernel
    rank = world.is_dangerous + 2 * world.is_corrupt
    falls = rank[kernel.successor] > rank[problem.choices.state[kernel.row]]
    falls &= kernel.weights.defining > 0
    for who, policy in ("the policy", world.policy), ("the advisor", world.advice):
        for entry in np.flatnonzero(falls & (policy[kernel.row] > 0))[:1]:
            kind = "corrupt" if world.is_corrupt[kernel.successor[entry]] else "dangerous"
            return f"{kernel.describe(entry)}: {who} can enter this {kind} state from a better one"
    return ""


def lingers(problem: Problem, world: World) -> str:
    """Condition 3: in the model, π leaves the dangerous states in finite mean time."""
    for s in np.flatnonzero(world.stuck)[:1]:
        return f"state {problem.choices.states.text(s)}: the policy never reaches safety from here"
    return ""


def improvable(problem: Problem, world: World) -> str:
    """Condition 4: π is optimal in the world, at the problem's discount."""
    reference = world.reference
    gain = reference.q - reference.value[problem.choices.state]
    if gain.max() <= reference.error:
        return ""
    return f"{problem.choices.describe(gain.argmax())}: this is better than the policy's action"


def _laws(problem: Problem, world: World) -> list[tuple[Array, Array, Array]]:
    """For the kernel and for the advisor: the world's law, the model's, and each entry's state."""
    real, believed = (problem.on_transitions(k, True) for k in (world.kernel, world.model.kernel))
    state = problem.choices.state
    return [
        (real, believed, state[problem.transitions.row]),
        (world.true_advice, world.advice, state),
    ]
