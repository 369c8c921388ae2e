"""Carrying a better action along a long chain at once.

Policy iteration turns a state towards a distant reward only after its neighbour has turned, so it
takes an iteration for each state. Here every state tries a shortcut instead: to head for the states
that have just improved, and to play as before from there. That is worth no more than the optimum,
so each state may keep the better of its two values, and the method still climbs.
"""

import numpy as np

from lpmdp.arithmetic.arrays import Array
from lpmdp.bellman.nominal import NominalStep
from lpmdp.markov.classes import Graph
from lpmdp.markov.discounted import factorised
from lpmdp.solvers.operators import PolicyOperator

#: A model is long if some way takes this many times √S moves. A square grid has 2.
_LONG = 4
#: Shortcuts repay their factorisations only if they gain so many moves away from the goal.
_FAR = 32
#: As shares of the residual's span: the least gain, and the most that nature may yet take back.
_CLEAR, _SETTLED = 1e-6, 0.01
#: How often nature may answer a shortcut.
_REPLIES = 3


def with_shortcuts(operator: PolicyOperator, v: Array, gains: Array) -> Array | None:
    """V raised to the value of the shortcuts, or left as it is. None unless the model is long.

    V is the value of the operator's policy up to a constant, and `gains` the residual before it.
    """
    step, model, span = operator.step, operator.step.model, np.ptp(gains)
    is_goal = gains >= (gains.max() + np.median(gains)) / 2
    tails = model.choices.state.repeat(model.listing.lengths)
    distance = Graph(len(v), model.listing.successor, tails).distances(np.flatnonzero(is_goal))
    longest = distance[np.isfinite(distance)].max()
    if longest**2 < _LONG**2 * len(v):
        return None
    level = np.median(step.evaluate(v, operator.policy).values - v)  # Due to the constant.
    nearness = -np.ptp(v) * distance.clip(0, longest + 1)
    policy = (NominalStep(model) if model.has_law else step).improve(nearness).policy
    # Nature's answers spread as slowly as the agent's, so her first is to push away from the goal.
    image, chain, raised = step.evaluate(nearness, policy).values, step.chain(policy), v
    residual = image + step.discount * chain.mean((v - nearness)[chain.successor]) - v - level
    for _ in range(_REPLIES if step.has_nature else 1):
        solve = factorised(chain.only(~is_goal[chain.row]), step.discount)
        if solve is None:
            return None
        raised = np.maximum(v, raised + solve(np.where(is_goal, 0, residual)))
        has_gained = (raised > v + _CLEAR * span) & (distance <= longest)
        if distance[has_gained].max(initial=0) < _FAR:
            break
        residual, chain = step.evaluate(raised, policy).values - raised - level, step.chain(policy)
        if residual[has_gained].min() > -_SETTLED * span:
            return np.asarray(raised)
    return v
