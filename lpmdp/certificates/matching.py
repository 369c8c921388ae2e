"""Whether the problem in a certificate is that of a given model.

The model is stated as `certify` would state it. The checker reads both statements, and what it
makes of them is compared, so the order of states and choices does not matter.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import Any, cast

from lpmdp.ambiguity.ball import Ball
from lpmdp.ambiguity.sets import completed_rewards
from lpmdp.certificates import checker
from lpmdp.certificates.checker import Choice, Metric, Problem, short
from lpmdp.certificates.problem import (
    Record,
    UncoveredError,
    laws_of,
    names_of,
    outcomes_of,
    spelt,
    spelt_metric,
    state_problem,
)
from lpmdp.certificates.theorem import action_metric, true_kernel_of
from lpmdp.model.mdp import MDP
from lpmdp.model.metrics import ground_metric
from lpmdp.model.noise import on_states
from lpmdp.solvers.criteria import Criterion, read_criterion
from lpmdp.solvers.horizon import FiniteHorizon
from lpmdp.solvers.problem import RobustProblem, require_model

_STEP = "the comparison with the model"


def match(document: Record, model: MDP, ball: Ball | None, true: MDP | None, goal: Record) -> str:
    """Raise `checker.Rejected` unless an accepted certificate is about `model`; else say so.

    `goal` has those of the keywords `criterion`, `horizon` and `terminal_rewards` that were given.
    """
    require_model(model)
    criterion = _criterion(document, model, goal)
    model = criterion.step_model(model)
    found, wanted = checker.parse(document["discount"]), model.discount
    failure = f"the discount is {short(found)} in the certificate, not {short(wanted)}"
    _require(found == wanted, failure)
    ball = ball or (model.ball if _has_size(model.ball) else None)
    if not ball and "ball" in document:  # Whether that is on the noise is then its own word too.
        _require(not getattr(model.ball, "shared", None), "the model's actions share a budget")
        on = getattr(model.ball, "on", None) or ("noise" if "outcomes" in document else "state")
        model = on_states(model) if on == "state" else model
    problem = RobustProblem.of(model, ball, criterion=criterion)
    has_noise = problem.model.listing.noise is not None
    owner = "model" if has_noise else "certificate"
    _require(has_noise == ("outcomes" in document), f"only the {owner}'s laws are on a noise")
    _require(true is None or _has_claim(document), "the certificate has no true kernel")
    has_truth = _has_claim(document) and (true is not None or model.true_kernel is not None)
    true_laws = laws_of(true_kernel_of(model, true)) if has_truth else []
    try:
        stated, records = state_problem(problem) if ball else _with_ball_of(document, problem)
    except UncoveredError:
        raise checker.Rejected(f"{_STEP}: no certificate covers the model's kind of set.") from None

    theirs = _read(document)
    rows = _by_pair(document["choices"])
    _require(theirs["sense"] == model.sense, f"the model's sense is {model.sense}")
    for key in "states", "actions", "outcomes", "terminal":
        noun = "terminal state" if key == "terminal" else key[:-1]
        _require_same(set(document.get(key, ())), set(stated.get(key, ())), noun)
    if "conjecture" in document:
        _match_conjecture(document, model)
    _require_same(set(rows), set(_by_pair(stated["choices"])), "choice")
    for row, record in records.items():
        own = rows[record["state"], record["action"]]
        record["next"] = record["next"] or own["next"]  # Intervals have no centre.
        if has_truth:
            law = {y: mass for y, mass in true_laws[row].items() if mass}
            record["true_next"] = spelt(law, stated["states"])

    ours = stated | {key: document[key] for key in ("value", "error_bound", "policy", "bits")}
    try:
        expected = Problem(_read(ours))
    except checker.Rejected as failure:
        raise checker.Rejected(f"{_STEP}, {failure}") from None
    for what, is_same in _comparisons(theirs, expected, has_truth):
        _require(is_same, f"{what} differs")

    unstated = {
        f"the {criterion.name} criterion": not goal and criterion.name != "discounted",
        "the ball": not ball and "ball" in document,
        "the intervals": not ball and any("intervals" in row for row in rows.values()),
        "the true kernel": not has_truth and any("true_next" in row for row in rows.values()),
    }
    own_parts = " and ".join(part for part, is_own in unstated.items() if is_own)
    source = f", with {own_parts} of the certificate" if own_parts else ""
    return f"Proved: this is the problem of the given model{source}."


def _criterion(document: Record, model: MDP, goal: Record) -> Criterion:
    """The criterion that was asked for, which must be the certificate's; or else that one."""
    horizon = document.get("horizon")
    name = "finite-horizon" if horizon else "average" if "gain" in document else "discounted"
    stages = horizon and len(horizon["later"]) + 1
    if not goal:
        return read_criterion(model, name, horizon=stages, terminal_rewards=None)
    keywords = {key: goal.get(key) for key in ("horizon", "terminal_rewards")}
    criterion = read_criterion(model, goal.get("criterion", "discounted"), **keywords)
    _require(criterion.name == name, f"the certificate has the {name} criterion")
    if horizon:
        _require(criterion.stages == stages, f"the certificate has {stages} stage(s)")
        paid = cast(FiniteHorizon, criterion).terminal_rewards.exact
        ours = dict(zip(names_of(model.states), paid, strict=True))
        theirs = zip(document["states"], map(checker.parse, horizon["final"]), strict=True)
        _require(all(ours.get(x, r) == r for x, r in theirs), "a terminal reward differs")
    return criterion


def _has_claim(document: Record) -> bool:
    """Whether it speaks of the true kernel, and of all rewards and distances."""
    return "theorem" in document or "conjecture" in document


def _match_conjecture(document: Record, model: MDP) -> None:
    """What else a conjecture depends on, and the conjecture itself if the model has one."""
    _require(document["actions"] == names_of(model.actions), "the actions are in another order")
    is_same = document["refutation"]["action_metric"] == action_metric(model)
    _require(is_same, "the metric of the actions differs")
    if model.conjecture:
        is_same = document["conjecture"].split() == model.conjecture.split()
        _require(is_same, f"the model's conjecture is {model.conjecture!r}")
        for text in model.assumptions:
            is_proved = text.split() in map(str.split, document["hypotheses"])
            _require(is_proved, f"only the model has the hypothesis {text!r}")


def _has_size(ball: Ball | None) -> bool:
    """A model may give a metric alone, for any ball that is put around it."""
    return ball is not None and getattr(ball, "radius", True) is not None


def _with_ball_of(document: Record, problem: RobustProblem) -> tuple[Record, dict[int, Record]]:
    """`state_problem` in the certificate's own sets, but for what the model says about any ball."""
    model, rows = problem.model, _by_pair(document["choices"])
    metric, support, rule = (
        getattr(model.ball, name, None) if "ball" in document else None
        for name in ("metric", "support", "unlisted_reward")
    )
    is_own_rule = rule is None and "unlisted_reward" in document
    rewards, _ = completed_rewards(model, 0 if is_own_rule else rule)
    stated, records = state_problem(replace(problem, model=model.replace(rewards=rewards)))
    if is_own_rule and "unlisted_reward" in stated:
        stated["unlisted_reward"] = document["unlisted_reward"]
    if "ball" in document:
        stated["ball"] = document["ball"] | ({"support": support} if support else {})
    if metric is not None:
        geometry = ground_metric(metric, model.kernel)
        stated["ball"]["metric"] = spelt_metric(geometry, outcomes_of(stated))
    for pair, record in _by_pair(stated["choices"]).items():
        own = rows.get(pair, {})
        record |= {key: own[key] for key in ("radius", "intervals") if key in own}
    return stated, records


def _comparisons(file: Record, expected: Problem, has_truth: bool) -> Iterator[tuple[str, bool]]:
    """Each part of the problem on which the certificate's conclusions depend."""
    found, has_claim = Problem(file), _has_claim(file)
    payoffs = dict(expected.payoffs)
    for x, payoff in found.payoffs:  # At the discount 1, no reward shows it.
        yield f"the payoff of state {x!r}", payoffs[x] == payoff
    for pair, ours in expected.choices.items():
        theirs = found.choices[pair]
        yield f"the radius at {ours.name}", theirs.radius == ours.radius
        yield f"an interval at {ours.name}", theirs.intervals == ours.intervals
        if ours.intervals is None:
            yield f"the law at {ours.name}", theirs.centre == ours.centre
        else:
            yield f"the law at {ours.name}", ours.is_within(ours.centre)
        yield f"a next state at {ours.name}", theirs.leads_to == ours.leads_to
        if has_truth:
            yield f"the true law at {ours.name}", theirs.true == ours.true
        if ours.radius or "conjecture" in file:  # `at` may give it a radius.
            yield f"nature's reach at {ours.name}", theirs.reach == ours.reach
        moves = ours.radius or ours.intervals
        # L_r depends on all rewards, and the value only on those that can be earned.
        ys = found.states if has_claim else ours.reach if moves else ours.centre
        yield f"a reward or cost at {ours.name}", _has_same_rewards(theirs, ours, ys)
    if any(choice.radius for choice in found.choices.values()) or has_claim:
        yield "the order", found.metric.order == expected.metric.order
        yield "the metric", _has_same_distances(found.metric, expected.metric)


def _has_same_rewards(one: Choice, other: Choice, ys: Any) -> bool:
    """A reward that neither gives is the same in both."""
    if not (one.table or other.table):
        return bool(one.record["reward"] == other.record["reward"])
    first, second = (c.table or dict.fromkeys(ys, c.record["reward"]) for c in (one, other))
    return all(first.get(y) == second.get(y) for y in ys)


def _has_same_distances(one: Metric, other: Metric) -> bool:
    if (one.kind, one.names) == (other.kind, other.names):
        return True
    pairs = combinations(one.names, 2)
    return all(one.length(one.base(*pair)) == other.length(other.base(*pair)) for pair in pairs)


def _read(document: Record) -> Record:
    file: Record = checker.read(document, checker.LAYOUT, "certificate")
    return file


def _by_pair(records: list[Record]) -> dict[tuple[str, str], Record]:
    return {(record["state"], record["action"]): record for record in records}


def _require_same(theirs: set[Any], ours: set[Any], noun: str) -> None:
    for owner, extra in ("certificate", theirs - ours), ("model", ours - theirs):
        _require(not extra, f"only the {owner} has the {noun} {min(extra, default=None)!r}")


def _require(holds: bool, failure: str) -> None:
    checker.require(holds, _STEP, failure)
