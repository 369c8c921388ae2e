"""Value iteration and policy iteration for the discounted criterion, in floats.

`Bracket` says when to stop and bounds the error. `InexactSchedule` says how accurately to work
until then. Both methods make at most `most` backups, and keep v only up to a constant.
"""

import numpy as np

from lpmdp.arithmetic.arrays import Array, extremes, magnitude
from lpmdp.bellman.nominal import NominalStep
from lpmdp.markov.discounted import DENSE_STATES, improve
from lpmdp.progress import Progress
from lpmdp.solvers.bracket import Bracket, FixedPoint
from lpmdp.solvers.operators import PolicyOperator
from lpmdp.solvers.schedule import InexactSchedule
from lpmdp.solvers.shortcuts import with_shortcuts

#: The tolerance of a first guess, and the ordinary backups that it may take.
_ROUGH, _MOST_ROUGH_BACKUPS = 0.01, 10_000
#: The products with the chain in nature's first answers.
_SHORT_SOLVE = 16


def value_iteration(
    operator: PolicyOperator, tolerance: float, most: int, start: Array | None = None
) -> FixedPoint:
    """V ← Tv."""
    model = operator.step.model
    bracket = Bracket(model, tolerance, most, accumulates=True)
    v = np.zeros(len(model.states)) if start is None else _centred(start)
    schedule = InexactSchedule(operator, v)
    with Progress("Solving", "iterations") as progress:
        while True:
            image, noise = operator.apply(v, schedule.slack)
            bracket.update(v, image, noise, schedule.slack)
            progress.advance(error=f"{bracket.error:.1e}")
            if bracket.is_final:
                return bracket.fixed_point()
            schedule.set_accuracy(bracket)
            v = _centred(image)


def policy_iteration(
    operator: PolicyOperator, tolerance: float, most: int, start: Array | None = None
) -> FixedPoint:
    """Improve the policies of both players against v, then move v to the value of their chain."""
    bracket = Bracket(operator.step.model, tolerance, most)
    v = _first_guess(operator) if start is None else _centred(start)
    schedule = InexactSchedule(operator, v)
    with Progress("Solving", "iterations") as progress:
        while True:
            image, noise = operator.apply(v, schedule.slack)  # Improvement.
            bracket.update(v, image, noise, schedule.slack)
            progress.advance(error=f"{bracket.error:.1e}")
            if bracket.is_final:
                return bracket.fixed_point()
            schedule.set_accuracy(bracket)
            schedule.set_damping(bracket.residual)
            residual = bracket.residual - bracket.middle
            v = _evaluate_chain(operator, v, residual, schedule, schedule.products)  # Evaluation.
            # These three do nothing unless progress has stalled.
            v = _let_nature_answer(operator, v, schedule)
            if schedule.tries_shortcuts:
                raised = with_shortcuts(operator, v, residual)
                schedule.note_shortcuts(is_long=raised is not None, have_gained=raised is not v)
                v = v if raised is None else _centred(raised)
            for _ in range(schedule.extra_backups):
                v = _centred(operator.apply(v, schedule.slack)[0])


def _first_guess(operator: PolicyOperator) -> Array:
    """Zero or, where that saves time, a rough value of the ordinary problem.

    Most backups of a large model only pass on the effect of distant rewards, and ordinary ones do
    that cheaply. They also leave the operator a good first policy.
    """
    model = operator.step.model
    if not (operator.step.starts_ordinary and len(model.states) > DENSE_STATES):
        return np.zeros(len(model.states))
    ordinary = operator.on(NominalStep(model))
    return _centred(policy_iteration(ordinary, _ROUGH, _MOST_ROUGH_BACKUPS).relative_value)


def _centred(v: Array) -> Array:
    centred: Array = v - sum(extremes(v)) / 2
    return centred


def _evaluate_chain(
    operator: PolicyOperator, v: Array, residual: Array, schedule: InexactSchedule, products: float
) -> Array:
    """V + (I − αP)⁻¹(Tv − v), the value of the chain P that attained Tv: a Newton step.

    A step size of 0 would give Tv, the step of value iteration.
    """
    chain, discount = operator.chain(), operator.step.discount
    correction, schedule.unsolved = improve(chain, discount, residual, schedule.accuracy, products)
    if schedule.step_size < 1:
        correction = residual + schedule.step_size * (correction - residual)
    return _centred(v + correction)


def _let_nature_answer(operator: PolicyOperator, v: Array, schedule: InexactSchedule) -> Array:
    """Nature's own policy iteration against the agent's current policy.

    Changing both players' policies at once is usually fastest, but it can cycle. Evaluating the
    agent's policy ever more accurately is the method of Hoffman and Karp, which cannot. Her answer
    may spread by only one state in a round, so solves stay short until they explain the residual.
    """
    against, products = PolicyOperator(operator.step, operator.policy), schedule.products
    for turn in range(schedule.nature_rounds):
        image, noise = against.apply(v, schedule.slack)
        size = magnitude(residual := _centred(image - v))
        lags = size <= schedule.unsolved
        if size <= max(schedule.accuracy, noise) or (lags and products == schedule.products):
            break
        products = min(products * (4 if lags else 1) if turn else _SHORT_SOLVE, schedule.products)
        v = _evaluate_chain(against, v, residual, schedule, products)
    return v
