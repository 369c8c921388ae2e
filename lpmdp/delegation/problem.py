"""The hypotheses of a delegative learning problem, and the agent's parameters."""

from collections.abc import Iterable, Sequence
from decimal import Context
from fractions import Fraction
from functools import cached_property
from math import ceil
from typing import Any

import numpy as np

from lpmdp import limits
from lpmdp.arithmetic.arrays import Array, first_true, zeros
from lpmdp.arithmetic.intervals import Interval
from lpmdp.arithmetic.rationals import Rational, format_exact, fraction, mpq, rational
from lpmdp.delegation.advisors import below_even_share, read_epsilon
from lpmdp.delegation.routine import FLOAT_MARGIN, Tables
from lpmdp.delegation.traps import doubts_text, tau_text
from lpmdp.delegation.values import RewardScale
from lpmdp.delegation.worlds import Hypothesis, World, require_shared_rewards
from lpmdp.display import Block, Printable, counted, json_ready
from lpmdp.errors import InputError, located
from lpmdp.markov.laws import Laws
from lpmdp.model.choices import Choices
from lpmdp.model.kernel import Kernel
from lpmdp.model.labels import Label, Labels
from lpmdp.model.mdp import MDP
from lpmdp.model.noise import has_rewards_by_state, on_states
from lpmdp.model.parameters import whole

#: A set of hypotheses is held in the bits of one machine word.
HYPOTHESES = 62
PERIOD = 10**15
#: The least η and 1 − γ, which keeps products of beliefs within the range of floats.
SMALLEST = mpq(1, 10**50)


class Problem(Printable):
    """N hypotheses, of which one is true, and the parameters of the agent that faces them.

    Args:
        hypotheses: They share their states, actions and rewards.
        discount: γ. By default that of the models, which must then agree.
        epsilon: ε, below 1/|A|. By default 4/5 of the largest for which all advisors are sane.
        eta: η, below 1/N. A hypothesis is dropped once its probability is strictly below it. By
            default (τ(1 − γ))^¼ to six digits, but at most 1/(2N); τ counts as at least 1.
        period: T, the steps between two draws from the posterior. By default ⌈τ^¾(1 − γ)^−¼⌉.
        start: The first state. By default the models' initial one, or else the first listed.
        name: A title for printed results.
    """

    def __init__(
        self,
        hypotheses: Iterable[Hypothesis],
        *,
        discount: Any = None,
        epsilon: Any = None,
        eta: Any = None,
        period: Any = None,
        start: Label = None,
        name: str = "",
    ) -> None:
        self.hypotheses, self.name = tuple(hypotheses), str(name)
        #: The keywords as they were given, with None for each default.
        self.given = {"discount": discount, "epsilon": epsilon, "eta": eta, "period": period}
        count = len(self.hypotheses)
        if not count or not all(isinstance(entry, Hypothesis) for entry in self.hypotheses):
            raise InputError("give a list of at least one `delegation.Hypothesis`.")
        limits.require(count, HYPOTHESES, "hypotheses", "Merge or remove some.")
        self.names = Labels(
            [entry.name or k for k, entry in enumerate(self.hypotheses)], "hypothesis", ids=True
        )
        models = [_as_observed(entry.model) for entry in self.hypotheses]
        if discount is not None:
            models = [model.replace(discount=discount) for model in models]
        _require_matching(models, self.names)
        self.choices: Choices = models[0].choices
        self.discount: Fraction = models[0].discount
        if self.rate < SMALLEST:
            raise InputError(
                f"the discount is too close to 1. Keep 1 − γ at least {format_exact(SMALLEST)}."
            )
        with located("start"):
            starts = {s for model in models for s in model.starts.tolist()}
            if start is None and len(starts) > 1:
                raise InputError("the models have several initial states. Use --set start=STATE.")
            default = min(starts, default=0)
            self.start_index = default if start is None else self.choices.states.index(start)
        self.scale = RewardScale.of(models)
        self.worlds = tuple(
            World(entry, model, self.scale, self.names.text(k))
            for k, (entry, model) in enumerate(zip(self.hypotheses, models, strict=True))
        )
        require_shared_rewards(self.worlds)

        self.epsilon: Fraction = fraction(self._epsilon(epsilon))
        self.eta: Fraction = fraction(self._default_eta() if eta is None else _read_eta(eta, count))
        self.period = self._default_period() if period is None else whole(period, "period", 1)
        if self.period > PERIOD:
            raise InputError(
                f"the {'default ' * (period is None)}period is "
                f"{Interval.around(self.period).text()} steps, past the limit of {PERIOD:.0e}. "
                "Give a shorter `period`."
            )

    def replace(self, **changes: Any) -> "Problem":
        """A copy with other arguments. Parameters left to their defaults are worked out again."""
        kept: dict[str, Any] = {key: getattr(self, key) for key in ("hypotheses", "start", "name")}
        return Problem(**kept | self.given | changes)

    @property
    def start(self) -> Label:
        """The first state."""
        return self.choices.states[self.start_index]

    @property
    def rate(self) -> Rational:
        """α = 1 − γ."""
        return 1 - mpq(self.discount)

    @cached_property
    def tau(self) -> Interval:
        """The largest τ of any hypothesis; for one with dangerous states, the time τ̄ to leave."""
        tau = Interval.around(0)
        for world in self.worlds:
            escape = world.escape_time if world.is_dangerous.any() else None
            tau = tau.max(escape or world.believed.tau)
        return tau

    def require_sane(self) -> None:
        """Raise if an advisor is not ε-sane. One that is in doubt is noted by `blocks`."""
        for world in self.worlds:
            check = world.check(self.epsilon)
            if check.is_sane is False:
                remedy = (
                    f"Choose an epsilon below {format_exact(check.largest_epsilon)}."
                    if check.largest_epsilon
                    else "Correct the advisor, or give the hypothesis another `policy`."
                )
                raise InputError(
                    f"hypothesis {world.name}: the advisor is not sane at {check.reason}. {remedy}"
                )

    @cached_property
    def transitions(self) -> Kernel:
        """Lists every transition that can happen or is thought to. Its weights mean nothing."""
        kernels = [kernel for world in self.worlds for kernel in (world.model.kernel, world.kernel)]
        row = np.concatenate([kernel.row for kernel in kernels])
        successor = np.concatenate([kernel.successor for kernel in kernels])
        order = np.argsort(row)
        laws = Laws.of_sorted(len(self.choices), row[order], successor[order], np.ones(len(row)))
        return Kernel.of_laws(self.choices, laws)

    def on_transitions(self, kernel: Kernel, exact: bool) -> Array:
        """The probabilities of `kernel`, in the order of `transitions`."""
        probabilities = zeros(len(self.transitions.successor), exact)
        place = self.transitions.find(kernel.row, kernel.successor)
        probabilities[place] = kernel.probabilities(exact)
        return probabilities

    def tables(self, exact: bool) -> Tables:
        """What the agent knows, in either arithmetic. Comparisons with ε are always exact."""
        tables = self._exact_tables
        if exact:
            return tables
        return tables._replace(
            advice=tables.advice.astype(float),
            likelihood=tables.likelihood.astype(float),
            eta=float(tables.eta) * (1 - FLOAT_MARGIN),
        )

    @cached_property
    def _exact_tables(self) -> Tables:
        worlds, bits = self.worlds, 1 << np.arange(len(self.worlds))
        advice = np.column_stack([world.advice for world in worlds])
        laws = np.column_stack([self.on_transitions(world.model.kernel, True) for world in worlds])
        return Tables(
            np.array(self.choices.start),
            (advice > 0) @ bits,
            (advice > mpq(self.epsilon)) @ bits,
            advice,
            np.vstack([laws, zeros(len(worlds), True)]),
            np.array([world.policy_rows for world in worlds]),
            mpq(self.eta),
        )

    def blocks(self) -> list[Block]:
        """The sizes, the parameters and the scale of rewards."""
        count, choices = len(self.worlds), self.choices
        name = self.name if self.name.isprintable() else repr(self.name)
        lines = [
            f"{name or 'Problem'}: {_hypotheses(count)}, "
            f"{counted(len(choices.states), 'state')}, {counted(len(choices.actions), 'action')}, "
            f"discount {_discount_text(self.discount)}",
            f"ε = {format_exact(self.epsilon)}, η = {format_exact(self.eta)}, period "
            f"{self.period:,}, {tau_text(self.tau)}",
            self.scale.description(),
        ]
        notes = [
            f"Hypothesis {world.name}: {note}"
            for world in self.worlds
            for note in filter(None, [*world.model.notes, doubts_text(world.believed)])
        ]
        return ["\n".join(lines + notes)]

    def to_dict(self, exact: bool = True) -> dict[str, Any]:
        """The setting, for a result's dictionary. Unless `exact`, its numbers are floats."""
        numbers = {name: getattr(self, name) for name in ("discount", "epsilon", "eta")}
        return json_ready(
            {
                "setting": str(self.blocks()[0]).splitlines(),
                "hypotheses": list(self.names),
                **{name: value if exact else float(value) for name, value in numbers.items()},
                "period": self.period,
            }
        )

    def _epsilon(self, given: Any) -> Rational:
        actions = len(self.choices.actions)
        if given is not None:
            return read_epsilon(given, actions)
        # An advisor that no ε makes sane is reported as such later.
        largest = [world.check(None).largest_epsilon or 1 for world in self.worlds]
        return mpq(4, 5) * min(mpq(1, actions), *map(mpq, largest))

    def _default_eta(self) -> Rational:
        root = Interval.around(max(self.tau.high, 1) * self.rate).power(mpq(1, 4)).middle
        short = Context(prec=6).divide(int(root.numerator), int(root.denominator))
        return min(rational(short), mpq(1, 2 * len(self.worlds)))

    def _default_period(self) -> int:
        root = Interval.around(max(self.tau.high, 1) ** 3 / self.rate).power(mpq(1, 4))
        return ceil(fraction(root.low))


def _as_observed(model: MDP) -> MDP:
    """The agent sees the next state and not the noise, so outcomes that share one are merged."""
    if model.listing.noise and model.true_kernel and not has_rewards_by_state(model):
        raise InputError(
            "outcomes of the noise that share a next state differ in reward, so the true kernel "
            "would change the rewards too. Let the next state determine the reward."
        )
    return on_states(model)


def _require_matching(models: Sequence[MDP], names: Labels) -> None:
    """Raise unless all models have the same states, actions, pairs, sense and discount."""
    first = models[0]
    for k, model in enumerate(models[1:], 1):
        with located(f"hypothesis {names.text(k)} does not match hypothesis {names.text(0)}"):
            for own, shared in (model.states, first.states), (model.actions, first.actions):
                if own != shared:
                    raise InputError(
                        f"its {own.noun}s are {own}, not {shared}. List the same {own.noun}s in "
                        "the same order."
                    )
            if (pair := first_true(model.allowed != first.allowed)) is not None:
                s, a = divmod(pair, len(first.actions))
                raise InputError(
                    f"only one of them allows action {first.actions.text(a)} in state "
                    f"{first.states.text(s)}. Give both the same choices."
                )
            if model.sense != first.sense:
                raise InputError("one has rewards and the other costs. Use one kind throughout.")
            if model.discount != first.discount:
                raise InputError(
                    f"its discount is {format_exact(model.discount)}, not "
                    f"{format_exact(first.discount)}. Give the problem one `discount`."
                )


def _read_eta(eta: Any, count: int) -> Rational:
    """η, which must lie strictly between 0 and 1/N."""
    value = below_even_share(eta, "eta", count, _hypotheses(count))
    if value < SMALLEST:
        raise InputError(
            f"eta is {format_exact(value)}. It must be at least {format_exact(SMALLEST)}."
        )
    return value


def _hypotheses(count: int) -> str:
    return "1 hypothesis" if count == 1 else f"{count} hypotheses"


def _discount_text(discount: Rational) -> str:
    """`0.9`; or `1 − 1e-08`, where the nines would be too many to count."""
    rate = 1 - discount
    return format_exact(discount) if rate >= mpq(1, 10_000) else f"1 − {format_exact(rate)}"
