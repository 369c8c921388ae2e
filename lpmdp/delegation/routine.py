"""The delegation routine and the agent's step, written once for rationals and for floats.

An action is the row of its (state, action) pair. A set of hypotheses is a bit mask: `held` is the
support of the routine's belief ζ, and `dropped` is X, those that ζ ever lost.
"""

from typing import Any, NamedTuple

from lpmdp.arithmetic.arrays import Array
from lpmdp.jit import compilable, inlined

#: ⊥, the output that hands the choice to the advisor.
DELEGATE = -1

#: Who acts: the agent; the agent that is told the truth K; posterior sampling with no advisor.
AGENT, IDEALISED, BASELINE = range(3)
STRATEGIES = {"agent": AGENT, "idealised": IDEALISED, "baseline": BASELINE}

#: A belief that equals η must be kept, so in floats the threshold is lowered by this fraction.
FLOAT_MARGIN = 1e-9


class Tables(NamedTuple):
    """All that the agent knows."""

    #: The rows of state s are `first_row[s]:first_row[s + 1]`.
    first_row: Array
    #: For each row, the hypotheses whose advisor plays it at all; and with probability above ε.
    played: Array
    favoured: Array
    #: σᵏ, by row and hypothesis.
    advice: Array
    #: Pᵏ, by transition and hypothesis. The last line, of zeros, is for any unlisted transition.
    likelihood: Array
    #: The row of πᵏ, by hypothesis and state.
    policy: Array
    eta: Any


@inlined
def rule(tables: Tables, held: int, state: int, proposed: int) -> int:
    """D: the proposal if every held advisor plays it; else a safe substitute; else ⊥.

    There is a substitute only if no held advisor favours the proposal.
    """
    if tables.played[proposed] & held == held:
        return proposed
    if tables.favoured[proposed] & held == 0:
        for row in range(tables.first_row[state], tables.first_row[state + 1]):
            if tables.played[row] & held == held:
                return row
    return DELEGATE


@inlined
def informed_rule(
    tables: Tables, held: int, dropped: int, truth: int, state: int, proposed: int
) -> int:
    """Dᵏ for k = `truth`: like D until that is dropped, and from then on it trusts k alone."""
    return rule(tables, 1 << truth if dropped >> truth & 1 else held, state, proposed)


@inlined
def decide(
    tables: Tables, strategy: int, truth: int, held: int, dropped: int, state: int, proposed: int
) -> int:
    """What a strategy does with a proposal. Only the idealised agent reads `truth`."""
    if strategy == BASELINE:
        return proposed
    if strategy == IDEALISED:
        return informed_rule(tables, held, dropped, truth, state, proposed)
    return rule(tables, held, state, proposed)


@inlined
def prune(belief: Any, eta: Any) -> int:
    """Normalise, zero the entries strictly below η, and normalise again. Returns the survivors.

    If every weight is zero the belief starts again from uniform, and nobody has survived.
    """
    count, total = len(belief), 0 * eta
    for k in range(count):
        total += belief[k]
    if total == 0:
        for k in range(count):
            belief[k] = eta / eta / count
        return 0
    least, kept, survivors = eta * total, 0 * eta, 0
    for k in range(count):
        if belief[k] < least:
            belief[k] = 0 * eta
        else:
            kept += belief[k]
            survivors |= 1 << k
    for k in range(count):
        belief[k] /= kept
    return survivors


@compilable
def hear_advisor(tables: Tables, belief: Any, dropped: int, executed: int) -> tuple[int, int]:
    """Update ζ after the advisor played `executed`. Returns the new `held` and `dropped`."""
    everyone = (1 << len(belief)) - 1
    for k in range(len(belief)):
        belief[k] *= tables.advice[executed, k]
    survivors = prune(belief, tables.eta)
    return survivors if survivors else everyone, dropped | everyone & ~survivors


@inlined
def weigh_step(
    tables: Tables,
    strategy: int,
    truth: int,
    posterior: Any,
    held: int,
    dropped: int,
    state: int,
    proposed: int,
    output: int,
    executed: int,
    transition: int,
) -> int:
    """Update Z after one step, and return its support. `held` and `dropped` are from before."""
    for k in range(len(posterior)):
        posterior[k] *= tables.likelihood[transition, k]
        if output == DELEGATE:
            posterior[k] *= tables.advice[executed, k]
        # A hypothesis is refuted too if the routine would have acted otherwise, had it been true.
        if (
            strategy != BASELINE
            and posterior[k] > 0
            and informed_rule(tables, held, dropped, k, state, proposed) != output
        ):
            posterior[k] = 0 * tables.eta
    survivors = prune(posterior, tables.eta)
    if strategy == IDEALISED and not survivors >> truth & 1:
        for k in range(len(posterior)):
            posterior[k] = 0 * tables.eta
        posterior[truth] += 1
        return 1 << truth
    return survivors if survivors else (1 << len(posterior)) - 1


@inlined
def draw(weights: Any, first: int, last: int, uniform: float) -> int:
    """The index in `first:last` on which a uniform number falls. It never has weight 0."""
    chosen = first
    for index in range(first, last):
        if weights[index] > 0:
            chosen = index
            uniform -= weights[index]
            if uniform < 0:
                break
    return chosen
