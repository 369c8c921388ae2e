"""The results of `fit`: the model, its two choices of radii, and how they fare."""

from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from lpmdp.ambiguity.wasserstein import Wasserstein
from lpmdp.arithmetic.arrays import Array, frozen
from lpmdp.arithmetic.rationals import format_exact
from lpmdp.display import (
    Block,
    Result,
    Table,
    column,
    counted,
    json_labels,
    json_ready,
    number,
    shown,
    spelt_infinities,
)
from lpmdp.errors import InputError
from lpmdp.learning.holdout import HALVINGS, Holdout, Rule, Trials, cautious_mean
from lpmdp.learning.logs import EmpiricalModel
from lpmdp.learning.radii import RadiusRules
from lpmdp.model.labels import Label
from lpmdp.model.mdp import MDP


class Performance(NamedTuple):
    """How one choice of radii fares. Values are averaged over the log's own states."""

    #: The robust value of the model fitted to the whole log.
    promised: float
    #: The mean value of a policy planned on half the log, in the other half.
    earned: float
    #: In how many of those trials it earned at least what its half had promised.
    kept: int


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Result):
    """A fitted model, and two choices of radii. What needs solving is done when first asked for."""

    estimate: EmpiricalModel
    rules: RadiusRules
    #: None if the model's own radii are the held-out ones.
    confidence: Fraction | None
    holdout: Holdout

    _averaged: ClassVar[str] = "the log's states"

    @cached_property
    def model(self) -> MDP:
        """The empirical model. Its `ball` is `guaranteed` if a confidence was given."""
        ball = self.held_out if self.confidence is None else self.guaranteed
        return self.estimate.model.replace(ball=ball)

    @cached_property
    def visits(self) -> Array:
        """How often each (state, action) was tried, as an (S, A) array."""
        return frozen(self.estimate.model.choices.grid(self.estimate.visits, 0))

    @cached_property
    def guaranteed(self) -> Wasserstein:
        """Balls that all hold the true laws, with probability `confidence` (or 0.95) at least."""
        return self._named(self.rules.guaranteed(self.estimate))

    @cached_property
    def held_out(self) -> Wasserstein:
        """Radii chosen on held-out data, as `Holdout.choose` describes. These prove nothing."""
        return self._named(self.rules.scaled(self.scale, self.estimate))

    @cached_property
    def scale(self) -> float:
        """The s of the held-out radii, diameter·(s / √visits)^(1/q)."""
        return self._chosen[0]

    @cached_property
    def obstacle(self) -> str | None:
        """Why the model cannot be solved robustly yet, or None if it can."""
        try:
            self.rules.guaranteed(self.estimate).around(self._solved_model)
        except InputError as error:
            return str(error)
        return None

    @cached_property
    def comparison(self) -> dict[str, Performance]:
        """How the radii `none`, `held out` and `guaranteed` fare."""
        rules: dict[str, Rule] = {
            "none": lambda _: None,
            "held out": partial(self.rules.scaled, self.scale),
            "guaranteed": self.rules.guaranteed,
        }
        table = {}
        for name, rule in rules.items():
            earned, kept = self._chosen[1] if name == "held out" else self.holdout.trials(rule)
            _, promised = self.holdout.plan(self.estimate, rule)
            mean = cautious_mean(earned, self.estimate.model.sign)
            table[name] = Performance(promised, mean, kept)
        return table

    @cached_property
    def _chosen(self) -> tuple[float, Trials]:
        if self.obstacle:
            raise InputError(self.obstacle)
        return self.holdout.choose(self.rules)

    @cached_property
    def _solved_model(self) -> MDP:
        return self.holdout.criterion.step_model(self.estimate.model)

    def _named(self, ball: Wasserstein) -> Wasserstein:
        """`ball` with its metric as the user named it, which a model file can hold."""
        return replace(ball, metric=self.rules.shape.metric)

    def blocks(self, compare: bool = True) -> list[Block]:
        """The setting, the visits and radii of each pair, and how the radii fare."""
        model, is_compared = self.estimate.model, compare and not self.obstacle
        balls = {"guaranteed radius": self.guaranteed}
        if is_compared or self.confidence is None:
            balls["held-out radius"] = self.held_out
        summary, tables = self._data_blocks(balls)
        criterion = self.holdout.criterion
        lines = [f"{criterion.headline(model)}.", *criterion.description(model), summary]
        heading = "\n".join([*lines, self.setting(), *self._solved_model.notes])
        comparison = self._comparison_blocks() if is_compared else []
        return [heading, *tables, *comparison, self.verdict()]

    def _data_blocks(self, balls: dict[str, Wasserstein]) -> tuple[str, list[Block]]:
        """What the log holds in one line, and in detail with the radii."""
        model, visits = self.estimate.model, self.estimate.visits
        live = np.flatnonzero(model.choices.is_live)
        indices = shown(len(live))
        state, action = model.choices.state[live[indices]], model.choices.action[live[indices]]
        table = {
            "state": map(model.states.text, state),
            "action": map(model.actions.text, action),
            "visits": map("{:,}".format, visits[live[indices]]),
            **{name: map(number, x.radius[state, action].tolist()) for name, x in balls.items()},
        }
        tried = visits[visits > 0]
        summary = (
            f"{counted(int(tried.sum()), 'step')} tried {counted(len(tried), 'pair')} of state and "
            f"action, {tried.min():,} to {tried.max():,} times each (median {np.median(tried):g})."
        )
        return summary, [Table.of_columns(table, "llr" + "r" * len(balls), indices)]

    def to_dict(self, compare: bool = True) -> dict[str, Any]:
        """The visits and the radii. `compare` adds the trial on held-out data."""
        data = {
            "setting": self.setting().splitlines(),
            "states": json_labels(self.model.states),
            "actions": json_labels(self.model.actions),
            "visits": self.visits,
            "confidence": self.confidence and float(self.confidence),
            "metric": self.rules.geometry.name,
            "radii": (self.guaranteed if self.confidence else self.held_out).radius,
            "guaranteed_radii": self.guaranteed.radius,
            "notes": [*self.model.notes, *self.verdict().splitlines()],
        }
        if compare and not self.obstacle:
            data["held_out_radii"] = self.held_out.radius
            data["comparison"] = {
                name: dict(zip(row._fields, spelt_infinities(row), strict=True))
                for name, row in self.comparison.items()
            }
        return json_ready(data)

    def setting(self) -> str:
        """The ball, its metric and the rule for unlisted rewards, in words."""
        if self.obstacle:
            order, metric = format_exact(self.rules.shape.order), self.rules.geometry.name
            return f"Wasserstein ball: order {order}, {metric} metric."
        return self.model.ball.around(self._solved_model).description()  # type: ignore[union-attr]

    def _comparison_blocks(self) -> list[Block]:
        promised, earned, kept = zip(*self.comparison.values(), strict=True)
        shares = [f"{count} of {2 * HALVINGS}" for count in kept]
        rows = list(zip(self.comparison, column(promised), column(earned), shares, strict=True))
        return [
            Table(["radii", "promised", "held-out result", "promises kept"], rows, "lrrr"),
            f"Values are means over {self._averaged}. A trial plans on a random half of the log "
            "and plays in the other; it keeps its promise if it does as well as planned.",
        ]

    def verdict(self) -> str:
        """Which radii the model has, and what they prove."""
        obstacle = f"\nBefore it can be solved, or radii tried on held-out data: {self.obstacle}"
        return self._promise() + (obstacle if self.obstacle else "")

    def _promise(self) -> str:
        if self.confidence is None:
            return (
                "The model has the held-out radii, which prove nothing. For a proof, add "
                "--confidence."
            )
        if self.rules.shape.support == "listed":
            return (
                "The model has the guaranteed radii, but no guarantee: --support listed cuts off "
                "the next states not seen yet. For a proof, use --unlisted-reward instead."
            )
        promise = (
            "The model has the guaranteed radii: with probability at least "
            f"{format_exact(self.confidence)} every ball holds its true law, if the model has "
            "every state and action that can occur.\n"
            "That covers the laws, and not the rewards: those are taken as observed."
        )
        rewards = self.estimate.model.rewards
        is_open = (
            self.rules.shape.unlisted_reward is None and self.holdout.criterion.name != "reach"
        )
        if is_open and not rewards.depends_on_next_state:
            promise += " If a next state not seen yet could do worse, add --unlisted-reward."
        return promise


class PooledFit(Fit):
    """The fit of one law of the noise to all steps, with one radius for all pairs."""

    _averaged = "the states that are not terminal"

    @property
    def counts(self) -> dict[Label, int]:
        """How often each outcome was seen."""
        return dict(zip(self.estimate.model.outcomes, self.estimate.counts.tolist(), strict=True))

    def _data_blocks(self, balls: dict[str, Wasserstein]) -> tuple[str, list[Block]]:
        outcomes, counts = self.estimate.model.outcomes, self.estimate.counts
        indices, total = shown(len(outcomes)), int(counts.sum())
        columns = {
            "outcome": list(map(outcomes.text, indices)),
            "seen": [f"{count:,}" for count in counts[indices]],
            "frequency": column((counts[indices] / total).tolist()),
        }
        radii = " ".join(f"The {name} is {format_exact(x.radius)}." for name, x in balls.items())
        table = Table.of_columns(columns, "lrr", indices)
        return f"One law of the noise, from {counted(total, 'sample')}.", [table, radii]

    def to_dict(self, compare: bool = True) -> dict[str, Any]:
        """As for `Fit`, with the outcomes and their counts. Each kind of radius is one number."""
        data = super().to_dict(compare)
        del data["visits"]
        radii = {key: float(Fraction(size)) for key, size in data.items() if key.endswith("radii")}
        outcomes = json_labels(self.estimate.model.outcomes)
        return data | radii | {"outcomes": outcomes, "counts": self.estimate.counts.tolist()}

    def _promise(self) -> str:
        if self.confidence is None:
            return (
                "The model has the held-out radius, which proves nothing. For a proof, add "
                "--confidence."
            )
        return (
            "The model has the guaranteed radius: with probability at least "
            f"{format_exact(self.confidence)} the ball holds the true law, if the samples are "
            "independent draws from one law on these outcomes, and did not decide their own number."
        )
