"""A finite set of laws, each with its own rewards, from which nature picks one in every pair."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lpmdp.ambiguity.ball import Ball
from lpmdp.ambiguity.sets import AmbiguitySets, Candidate, Support
from lpmdp.ambiguity.variation import VariationBalls
from lpmdp.arithmetic.arrays import Array, Numbers, frozen, offsets
from lpmdp.arithmetic.rationals import ROUNDOFF
from lpmdp.display import counted
from lpmdp.errors import InputError, located
from lpmdp.model.kernel import Kernel, Noise
from lpmdp.model.labels import Labels
from lpmdp.model.mdp import MDP
from lpmdp.model.rewards import ListedRewards


@dataclass(frozen=True, eq=False, repr=False)
class Scenarios(Ball):
    """Nature picks one of several models' laws, with that model's rewards, in each pair.

    She may pick a different model in each (state, action). So the value can be worse than under
    any one of them, and this is not the problem in which a single unknown model holds throughout.

    Args:
        models: A list of models, or `{name: model}`. They need the states, actions, payoffs, sense
            and discount of the model that is solved, whose own law counts only if it is listed.

    >>> import lpmdp
    >>> coins = [lpmdp.load("coin-toss", coins=2, bias=bias) for bias in ("2/5", "3/5")]
    >>> lpmdp.solve(coins[0], Scenarios(coins), exact=True).policy
    (1, 0, -1)
    """

    kind, is_default = "scenarios", True

    models: Any

    def __post_init__(self) -> None:
        given = self.models
        named = dict(enumerate(given)) if isinstance(given, list | tuple) else given
        if not (isinstance(named, dict) and named and {*map(type, named.values())} == {MDP}):
            raise InputError("the scenarios must be a list of one or more models (`lpmdp.MDP`).")
        vars(self).update(models=dict(named))

    def __repr__(self) -> str:
        return counted(len(self.models), "scenario")

    __str__ = __repr__

    def around(self, model: MDP) -> "ScenarioSets":
        """See `Ball.around`."""
        model.require_law()
        is_own = getattr(model.ball, "models", None) == self.models
        for name, scenario in self.models.items():
            with located(f"scenario {name}"):
                model.choices.require_same(scenario.kernel.choices)
                # A new discount or sense for a model is meant for its own scenarios too, and a
                # criterion may have set the discount to 1.
                if not is_own and (
                    words := model.objective_difference(scenario, model.discount < 1)
                ):
                    raise InputError(
                        f"{words}. Scenarios may differ only in their laws and rewards."
                    )
        kernels = [replace(each.kernel, choices=model.choices) for each in self.models.values()]
        differ = not all(_has_rewards_of(model, scenario) for scenario in self.models.values())
        if differ:
            model, kernels = _with_scenarios_as_outcomes(model, self.models)
        words = (
            f"Nature picks one, with its {model.reward_word}s, and may pick another in each pair."
        )
        return ScenarioSets(model, Support(model.rewards, True, words), tuple(kernels), differ)


@dataclass(frozen=True, eq=False)
class ScenarioSets(AmbiguitySets):
    """The mixtures of the `kernels`' laws in each row. Nature gains nothing by mixing them."""

    kernels: tuple[Kernel, ...]
    rewards_differ: bool

    not_exact = None
    compiled_step = "scenarios"
    program_noun = "linear program"

    def summary(self) -> str:
        """See `AmbiguitySets.summary`."""
        return f"A set of {counted(len(self.kernels), 'scenario')}"

    def destinations(self, row: int) -> Array:
        """See `AmbiguitySets.destinations`."""
        return np.unique(np.concatenate([k.outcome[k.entries(row)] for k in self.kernels]))

    def constraints(self, law: Any, row: int) -> list[Any]:
        """See `AmbiguitySets.constraints`."""
        import cvxpy as cp

        outcomes = self.destinations(row)
        laws = np.array([kernel.mass_at(row, outcomes) for kernel in self.kernels])
        return [cp.Variable(len(laws), nonneg=True, name="scenario") @ laws == law]

    def enclosing_ball(self) -> VariationBalls:
        """The most mass that a scenario moves from a nominal law."""
        if self.rewards_differ:
            raise InputError(
                "the bounds compare laws under one reward function, but the scenarios' rewards "
                "are not the model's. Give them all the same rewards, or use `solve`."
            )
        nominal, radius = self.model.kernel, 0.0
        for kernel in self.kernels:
            gained = kernel.probabilities() - nominal.mass_at(kernel.row, kernel.outcome)
            moved = kernel.row_sums(np.maximum(gained, 0)).max()
            radius = max(radius, float(moved + 16 * (kernel.widest + nominal.widest) * ROUNDOFF))
        return VariationBalls.enclosing(self, radius)

    def _contains_law(self, candidate: Candidate, row: int) -> bool | None:
        is_one = candidate.kernel.exact_law(row) in (k.exact_law(row) for k in self.kernels)
        return is_one or super()._contains_law(candidate, row)


def _has_rewards_of(model: MDP, scenario: MDP) -> bool:
    """Whether each outcome of `scenario` has the same reward and next state in `model`."""
    ours, theirs = model.kernel, scenario.kernel
    entries = np.flatnonzero(scenario.choices.is_live[theirs.row])
    row, outcome = theirs.row[entries], theirs.outcome[entries]
    if bool(ours.noise) != bool(theirs.noise) or ours.outcomes != theirs.outcomes:
        return False
    if ours.noise and (ours.find(row, outcome) < 0).any():
        return False
    if not model.rewards.is_known(row, outcome).all():
        return False
    one, other = (each.rewards.numbers_at(row, outcome) for each in (model, scenario))
    exact = not (one.are_decimals and other.are_decimals)
    leads_alike = np.array_equal(ours.next_states(row, outcome), theirs.successor[entries])
    return leads_alike and np.array_equal(one.of(exact), other.of(exact))


def _with_scenarios_as_outcomes(model: MDP, scenarios: dict[Any, MDP]) -> tuple[MDP, list[Kernel]]:
    """The same model with a noise that names the scenario too, and each scenario's kernel on it.

    One table of rewards by outcome then serves for them all.
    """
    if model.true_kernel is not None:
        raise InputError(
            "the scenarios' rewards differ, so the model's true kernel has none. Leave it out."
        )
    parts = {f"scenario {name}": scenario for name, scenario in scenarios.items()}
    own = [k for k, each in enumerate(parts.values()) if each.kernel is model.kernel]
    own = [k for k in own if _has_rewards_of(model, list(parts.values())[k])]
    if not own:
        parts["nominal"] = model
    names = [
        f"{m.outcomes.text(w)} ({name})"
        for name, m in parts.items()
        for w in range(len(m.outcomes))
    ]
    outcomes, first = (
        Labels(names, "outcome"),
        offsets(np.array([len(m.outcomes) for m in parts.values()])),
    )
    choices, kernels = model.choices, []
    for offset, kernel in zip(first, (each.kernel for each in parts.values()), strict=False):
        outcome = np.where(choices.is_live[kernel.row], offset + kernel.outcome, 0).astype(np.int32)
        kernels.append(replace(kernel, choices=choices, noise=Noise(outcomes, frozen(outcome))))

    # The model lists the entries of all the parts, and gives weight to those of its own.
    nominal = own[0] if own else len(parts) - 1
    row = np.concatenate([kernel.row for kernel in kernels])
    part = np.repeat(np.arange(len(kernels)), [len(kernel.row) for kernel in kernels])
    order = np.flatnonzero(choices.is_live[row] | (part == nominal))
    order = order[np.argsort(row[order], kind="stable")]
    in_own = np.where(part[order] == nominal, order - np.argmax(part == nominal), -1)
    listing = Kernel(
        choices,
        frozen(offsets(np.bincount(row[order]))),
        frozen(np.concatenate([kernel.successor for kernel in kernels])[order]),
        model.kernel.weights.gathered(in_own, 0),
        noise=Noise(outcomes, frozen(np.concatenate([k.outcome for k in kernels])[order])),
    )
    earned = [m.rewards.numbers_at(m.kernel.row, m.kernel.outcome) for m in parts.values()]
    floats = frozen(np.concatenate([numbers.floats for numbers in earned]))
    are_decimals = all(numbers.are_decimals for numbers in earned)
    exact = None if are_decimals else frozen(np.concatenate([numbers.exact for numbers in earned]))
    rewards = ListedRewards(Numbers(floats, exact)[order], listing)
    return model.replace(kernel=listing, rewards=rewards), kernels[: len(scenarios)]
