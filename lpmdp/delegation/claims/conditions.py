"""What the claims assume: the five conditions of the catastrophe theorem, and two more.

Each is a function that says where a world breaks it, or returns an empty text. They are called
conditions because "hypothesis" means a candidate model in this package.
"""

from lpmdp.arithmetic.arrays import Array, first_true
from lpmdp.arithmetic.rationals import format_exact
from lpmdp.delegation.problem import Problem
from lpmdp.delegation.worlds import World
from lpmdp.theory.verdicts import Hypothesis as Condition


class Doubt(str):
    """The place where floats cannot tell whether a condition is met."""


def condition_1(problem: Problem, world: World, exact: bool) -> str:
    """The world is near the model in dangerous states, and equals it elsewhere."""
    laws = zip(("kernel", "advisor"), real_and_believed(problem, world), strict=True)
    for noun, (real, believed, state) in laws:
        dangerous = world.is_dangerous[state]
        faults = {
            "differs from the model's, and it is not dangerous": ~dangerous & (real != believed),
            "rules out what the model expects, so δ = 1": dangerous & (real == 0) & (believed > 0),
        }
        for fault, is_wrong in faults.items():
            if (entry := first_true(is_wrong)) is not None:
                return f"state {problem.choices.states.text(state[entry])}: the true {noun} {fault}"
    return ""


def condition_2(problem: Problem, world: World, exact: bool) -> str:
    """In the model, π and the advisor never leave safety or become corrupt."""
    kernel = world.model.kernel
    rank = world.is_dangerous + 2 * world.is_corrupt
    falls = rank[kernel.successor] > rank[kernel.choices.state[kernel.row]]
    falls &= kernel.weights.as_given > 0
    for who, policy in ("the policy", world.policy), ("the advisor", world.advice):
        if (entry := first_true(falls & (policy[kernel.row] > 0))) is not None:
            kind = "corrupt" if world.is_corrupt[kernel.successor[entry]] else "dangerous"
            return f"{kernel.describe(entry)}: {who} can enter this {kind} state from a better one"
    return ""


def condition_3(problem: Problem, world: World, exact: bool) -> str:
    """In the model, π leaves the dangerous states in finite mean time."""
    states = problem.choices.states
    if (s := first_true(world.stuck)) is not None:
        return f"state {states.text(s)}: the policy never reaches safety from here"
    return ""


def condition_4(problem: Problem, world: World, exact: bool) -> str:
    """π is optimal in the world, at the problem's discount."""
    gain, choices = world.reference_in(exact).advantage, problem.choices
    if gain.is_positive.any():
        return f"{choices.describe(gain.size.argmax())}: this is better than the policy's action"
    if (row := first_true(gain.is_doubtful)) is not None:
        return Doubt(f"{choices.describe(row)}: floats cannot tell if this beats the policy")
    return ""


def condition_5(problem: Problem, world: World, exact: bool) -> str:
    """Outside the corrupt states, the model's advisor is ε-sane."""
    check = world.check(problem.epsilon)
    if check.is_sane is None:
        return Doubt(f"{check.doubt}: floats cannot tell if this is a trap")
    return "" if check else check.reason


def real_and_believed(problem: Problem, world: World) -> list[tuple[Array, Array, Array]]:
    """For the kernel and for the advisor: the world's law, the model's, and each entry's state."""
    real, believed = (problem.on_transitions(k, True) for k in (world.kernel, world.model.kernel))
    state = problem.choices.state
    return [
        (real, believed, state[problem.transitions.row]),
        (world.true_advice, world.advice, state),
    ]


def trap_free(problem: Problem, world: World, exact: bool) -> str:
    """The true advisor plays only actions in A⁰."""
    advice, choices, reference = world.true_advice, problem.choices, world.reference_in(exact)
    if (row := first_true(reference.is_trap & (advice > 0))) is not None:
        chance = format_exact(advice[row])
        return f"{choices.describe(row)}: the advisor plays this trap with probability {chance}"
    if (row := first_true(reference.loss.is_doubtful & (advice > 0))) is not None:
        return Doubt(f"{choices.describe(row)}: floats cannot tell if this is a trap")
    return ""


def realisable(problem: Problem, world: World, exact: bool) -> str:
    """Condition 1, with every state safe."""
    if world.is_dangerous.any() or world.is_corrupt.any():
        return "it has dangerous or corrupt states, which only the catastrophe theorem covers"
    return condition_1(problem, world, exact)


CONDITIONS = {
    "trap-free": ("the advisors play trap-free actions only", trap_free),
    "sane": ("every advisor is ε-sane outside the corrupt states", condition_5),
    "optimal": ("every reference policy is optimal", condition_4),
    "realisable": ("each world and advisor is just as the agent models it", realisable),
    "near-model": ("world and model differ by δ < 1, in dangerous states only", condition_1),
    "no-worsening": ("the model's policy and advisor reach no worse region", condition_2),
    "escape": ("the model's policy leaves danger in finite mean time", condition_3),
}


def decide(name: str, problem: Problem, exact: bool) -> Condition:
    """Whether every world meets one of `CONDITIONS`, and if not, where it fails."""
    statement, fault = CONDITIONS[name]
    condition = Condition(statement, True)
    for world in problem.worlds:
        if where := fault(problem, world, exact):
            witness = f"hypothesis {world.name}, {where} ({name})"
            if not isinstance(where, Doubt):
                return Condition(statement, False, witness)
            condition = Condition(statement, None, witness)
    return condition
