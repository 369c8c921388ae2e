"""`fit`: from a log of observed steps to a model with a radius for each (state, action)."""

from typing import Any

from lpmdp import limits
from lpmdp.ambiguity.wasserstein import Wasserstein
from lpmdp.errors import InputError
from lpmdp.formats.labelling import listed_states
from lpmdp.learning.fitted import Fit, PooledFit
from lpmdp.learning.holdout import Holdout
from lpmdp.learning.logs import estimate
from lpmdp.learning.pooling import pooled
from lpmdp.learning.radii import RadiusRules, read_confidence
from lpmdp.model import parameters
from lpmdp.model.mdp import MDP
from lpmdp.model.metrics import ground_metric
from lpmdp.solvers.criteria import UNDISCOUNTED, read_criterion, require_criterion
from lpmdp.solvers.problem import RobustProblem

DEFAULT_CONFIDENCE = 0.95


def fit(
    log: Any,
    discount: Any = None,
    *,
    model: MDP | None = None,
    confidence: Any = None,
    order: Any = 1,
    metric: Any = None,
    support: str | None = None,
    unlisted_reward: Any = None,
    sense: str | None = None,
    states: Any = None,
    terminal: Any = None,
    columns: Any = None,
    rewards: Any = None,
    bins: Any = None,
    criterion: str = "discounted",
    reach: Any = None,
    avoid: Any = None,
    seed: int = 0,
    backend: str = "auto",
    solver: str | None = None,
) -> Fit:
    """Estimate a model from observed steps, with a Wasserstein radius for each pair.

    An action never tried in a state is forbidden there. A state that no step starts from earns the
    worst reward of the log for ever, unless it is terminal.

    Args:
        log: A file or a DataFrame, with the columns `state`, `action`, `next_state`, `reward`
            or `cost`, and perhaps `terminated` and `count`. Without `next_state`, each row leads
            to the next one of its `episode`.
        discount: α, which no log holds.
        model: A model with a noise whose law is the same in all pairs. Only that law is then
            estimated, from all steps together, and it gets one radius. The log is a list of
            outcomes, or has a column `noise`, or has steps that each fit just one outcome.
        confidence: With it, the model gets radii whose balls all hold the true laws with at least
            this probability. Without it, the model gets radii chosen on held-out data.
        order: As for `Wasserstein`, like `metric`, `support` and `unlisted_reward`.
        sense: Replaces the one that the header implies.
        states: All the states in order, even those that the log does not show.
        terminal: The states in which episodes end, besides those that `terminated` marks; or
            `{state: payoff}`.
        columns: The log's own headings, as for `load`, like `rewards`.
        bins: Groups raw readings of the state: a number of equal bins, or their edges.
        criterion: As for `solve`, like `reach` and `avoid`: the value by which radii are tried.
            Only `discounted` needs a discount, and a horizon is not covered.
        seed: Of the random halves in which radii are tried.
        backend: Who solves the robust problems of those trials, as for `solve`, like `solver`.
    """
    confidence = None if confidence is None else read_confidence(confidence)
    order = parameters.number(order, "order", 1, limits.ORDER)
    shape = Wasserstein(
        None, order, metric=metric, support=support, unlisted_reward=unlisted_reward
    )
    seed = parameters.whole(seed, "seed", 0)
    require_criterion(criterion, "`fit`", "discounted", *UNDISCOUNTED)
    if discount is None and model is None and (criterion != "discounted" or reach is not None):
        discount = 1
    reading = {"columns": columns, "rewards": rewards, "bins": bins}
    if model is None:
        found = estimate(log, discount, sense, states, terminal, **reading)
    elif any(given is not None for given in (states, terminal, rewards, unlisted_reward)):
        raise InputError(
            "the model already has its states, terminal states and rewards. Leave those out."
        )
    else:
        found = pooled(log, model, discount, sense, columns, bins)
    reach, avoid = (
        given if str(given) in found.model.labels else listed_states(given, found.model.states)
        for given in (reach, avoid)
    )
    goal = read_criterion(found.model, criterion, reach=reach, avoid=avoid)
    if goal.uses_discount and found.model.discount == 1:
        raise InputError(
            "the discount is 1. Use one below 1, such as 0.9, so that values are finite; or use "
            "--criterion average or --criterion total (criterion=)."
        )
    # This refuses a wrong name before any trial.
    RobustProblem.of(found.model, None, backend, solver, criterion=goal)
    geometry = ground_metric(shape.metric, found.model.kernel)
    kind = Fit if model is None else PooledFit
    rules = RadiusRules(shape, geometry, float(confidence or DEFAULT_CONFIDENCE))
    return kind(found, rules, confidence, Holdout(found, seed, backend, solver, goal))
