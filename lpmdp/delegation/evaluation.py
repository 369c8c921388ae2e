"""Regret, delegations and trap probability of the agent and of its two rivals."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from math import floor, inf, log, log10, sqrt
from typing import Any, NamedTuple

import numpy as np

from lpmdp.arithmetic.arrays import Array
from lpmdp.arithmetic.rationals import fraction, mpq
from lpmdp.delegation import simulation
from lpmdp.delegation.beliefs import BeliefChain, BeliefEnumerator
from lpmdp.delegation.problem import Problem
from lpmdp.delegation.routine import BASELINE, STRATEGIES
from lpmdp.delegation.worlds import World
from lpmdp.display import Block, Result, Table, counted, json_ready, number, shown, with_gaps
from lpmdp.errors import InputError, one_of
from lpmdp.markov.elimination import TooLargeError
from lpmdp.model.parameters import whole

METHODS = ("auto", "enumeration", "monte-carlo")
CONFIDENCE = 0.95
#: Runs over all hypotheses, and steps in one run.
MOST_RUNS, MOST_STEPS = 10_000_000, 10_000_000
#: In floats, a smaller regret has too few digits as a difference of two values.
SMALL_REGRET = 1e-5

TITLES = {
    "agent": "agent",
    "advisor": "advisor alone",
    "baseline": "no advisor",
    "idealised": "idealised agent",
}
COMPARED = ("agent", "advisor", "baseline")


class Figures(NamedTuple):
    """How a strategy does."""

    #: The reference policy's value at the start, less `utility`.
    regret: Any
    #: The expected number over all time, which may be infinite.
    delegations: Any
    #: The probability of ever playing an action that is not trap-free, or entering a lost state.
    trap_probability: Any
    #: (1 − γ) Σ γⁿ E[reward at step n].
    utility: Any
    #: (1 − γ) Σ γⁿ Pr(step n is delegated).
    delegation_share: Any


class _Sums(NamedTuple):
    """`Figures` as they are solved for, with the regret as `more` − `less`, both ≥ 0."""

    more: Any
    less: Any
    delegations: Any
    trap_probability: Any
    utility: Any
    delegation_share: Any

    def figures(self, exact: bool) -> Figures:
        """In Fractions; or in floats, with no digit of the regret that is only rounding noise."""
        numbers: list[Any] = [fraction(x) if exact and x != inf else float(x) for x in self]
        more, less, *rest = numbers
        if exact or not more + less:
            return Figures(more - less, *rest)
        return Figures(round(more - less, 12 - floor(log10(max(more, less)))) + 0.0, *rest)


@dataclass(frozen=True)
class Performance:
    """One strategy's figures when each hypothesis is true, and their mean."""

    #: `exact` (Fractions), `enumeration` (the same sums in floats) or `monte-carlo`.
    method: str
    #: How the figures were found, in words.
    account: str
    mean: Figures
    each: tuple[Figures, ...]
    #: With Monte Carlo, confidence intervals for `mean` and for `each`: (low, high) by figure.
    interval: Figures | None = None
    intervals: tuple[Figures, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """The mean figures, how they were found, and those of each hypothesis."""
        return json_ready(
            {
                **self.mean._asdict(),
                "method": self.method,
                "account": self.account,
                "interval": self.interval and self.interval._asdict(),
                "each": [figures._asdict() for figures in self.each],
                "intervals": [ends._asdict() for ends in self.intervals],
            }
        )


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Result):
    """The figures of each strategy, worked out when first asked for. See `evaluate`."""

    problem: Problem
    exact: bool = False
    method: str = "auto"
    runs: int | None = None
    horizon: int | None = None
    seed: int = 0
    _found: dict[str, Performance] = field(default_factory=dict, init=False)
    _chains: dict[int, list[BeliefChain] | TooLargeError] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        if not isinstance(self.problem, Problem):
            raise InputError("give a `delegation.Problem`, such as `delegation.load` returns.")
        method = one_of(str(self.method).replace("_", "-"), METHODS, "method")
        if self.exact and method == "monte-carlo":
            raise InputError("Monte Carlo cannot be exact. Leave out --exact or --method.")
        if (self.exact or method == "enumeration") and (self.runs, self.horizon) != (None, None):
            raise InputError(
                "--runs and --horizon belong to Monte Carlo, which --exact and --method "
                "enumeration never use. Leave them out."
            )
        vars(self).update(method=method, seed=whole(self.seed, "seed", 0))
        if self.runs is not None:
            vars(self)["runs"] = whole(self.runs, "runs", 2, MOST_RUNS // len(self.problem.worlds))
        if self.horizon is not None:
            vars(self)["horizon"] = whole(self.horizon, "horizon", 1, MOST_STEPS)

    @property
    def agent(self) -> Performance:
        """The delegative agent."""
        return self.performance("agent")

    @property
    def advisor(self) -> Performance:
        """The advisor left to act alone."""
        return self.performance("advisor")

    @property
    def baseline(self) -> Performance:
        """Posterior sampling with no advisor."""
        return self.performance("baseline")

    @property
    def idealised(self) -> Performance:
        """The agent of the proofs, which is put right whenever it drops the truth."""
        return self.performance("idealised")

    @property
    def regret(self) -> Any:
        """The agent's mean regret over the hypotheses."""
        return self.agent.mean.regret

    @property
    def delegations(self) -> Any:
        """The agent's mean number of delegations."""
        return self.agent.mean.delegations

    @property
    def trap_probability(self) -> Any:
        """The agent's mean probability of falling into a trap."""
        return self.agent.mean.trap_probability

    def performance(self, strategy: str) -> Performance:
        """The figures of `agent`, `advisor`, `baseline` or `idealised`."""
        strategy = one_of(strategy, TITLES, "strategy")
        if strategy not in self._found:
            self._found[strategy] = (
                self._advisor_alone() if strategy == "advisor" else self._learner(strategy)
            )
        return self._found[strategy]

    def chains(self, strategy: int) -> list[BeliefChain]:
        """A learner's belief states under each hypothesis. Raises `TooLargeError` past the caps."""
        if strategy not in self._chains:
            explorer = BeliefEnumerator(self.problem, strategy, self.exact)
            try:
                self._chains[strategy] = list(map(explorer.chain, range(len(self.problem.worlds))))
            except TooLargeError as error:  # Reaching the limit is slow, so cache the refusal.
                self._chains[strategy] = error.with_traceback(None)
        if isinstance(found := self._chains[strategy], TooLargeError):
            raise found
        return found

    def blocks(self) -> list[Block]:
        """The means of the three strategies, the agent under each hypothesis, and the methods."""
        headers = ["regret", "delegations", "trap probability"]
        compared = {TITLES[name]: self.performance(name) for name in COMPARED}
        means = [[title, *_cells(found.mean, found.interval)] for title, found in compared.items()]
        agent, names, indices = self.agent, self.problem.names, shown(len(self.problem.worlds))
        intervals = agent.intervals or [None] * len(names)
        each = ([names.text(k), *_cells(agent.each[k], intervals[k])] for k in indices)
        accounts = [f"{title.capitalize()}: {found.account}" for title, found in compared.items()]
        if (self.runs or self.horizon) and not any(found.interval for found in compared.values()):
            accounts.append("No runs were needed. --method monte-carlo samples anyway.")
        return [
            *self.problem.blocks(),
            Table(["mean over hypotheses", *headers], means, "lrrr"),
            Table(["agent, if the truth is", *headers], with_gaps(indices, each), "lrrr"),
            "\n".join(accounts),
        ]

    def to_dict(self) -> dict[str, Any]:
        """The setting, the agent's figures, and those of its two rivals."""
        rivals = {"advisor": self.advisor.to_dict(), "baseline": self.baseline.to_dict()}
        return self.problem.to_dict(self.exact) | self.agent.to_dict() | rivals

    @cached_property
    def _targets(self) -> list[Any]:
        """The value of each reference policy at the start."""
        start = self.problem.start_index
        return [w.following(w.policy, self.exact).value[start] for w in self.problem.worlds]

    @cached_property
    def _simulator(self) -> simulation.Simulator:
        return simulation.Simulator(self.problem, self.horizon)

    def _learner(self, strategy: str) -> Performance:
        if self.method != "monte-carlo":
            try:
                return self._enumerated(STRATEGIES[strategy])
            except TooLargeError:
                if self.exact or self.method == "enumeration":
                    raise
        return self._simulated(STRATEGIES[strategy])

    def _advisor_alone(self) -> Performance:
        def sums(world: World, target: Any) -> _Sums:
            alone = world.following(world.true_advice, self.exact)
            start = self.problem.start_index

            def means(*per_row: Array) -> list[Any]:
                return [alone.discounted_mean(f)[start] for f in per_row]

            utility, falling = alone.value[start], world.trap_probability(alone)[start]
            regret = self._regret(world, target, utility, means)
            return _Sums(*regret, inf, falling, utility, mpq(1))

        return self._solved(list(map(sums, self.problem.worlds, self._targets)), "its own chain")

    def _enumerated(self, strategy: int) -> Performance:
        def sums(world: World, target: Any, chain: BeliefChain) -> _Sums:
            rate = self.problem.rate

            def means(*per_row: Array) -> list[Any]:
                return chain.discounted_means(rate, *map(chain.per_move, per_row))

            per_move = chain.per_move(world.reward), chain.delegated.astype(int)
            utility, share = chain.discounted_means(rate, *per_move)
            falling = chain.ever(world.falls(chain.executed, chain.successor, self.exact))
            regret = self._regret(world, target, utility, means)
            return _Sums(*regret, chain.count(chain.delegated), falling, utility, share)

        chains = self.chains(strategy)
        found = list(map(sums, self.problem.worlds, self._targets, chains))
        return self._solved(found, counted(sum(c.moves.size for c in chains), "belief state"))

    def _regret(
        self, world: World, target: Any, utility: Any, means: Callable[..., list[Any]]
    ) -> tuple[Any, Any]:
        """Two numbers whose difference is the regret: the smaller they are, the more digits it has.

        `means` gives the strategy's discounted mean of each array of rationals by row.
        """
        if self.exact or abs(target - utility) >= SMALL_REGRET:
            return target, utility
        if (reference := world.reference).exact:
            more, less = means(*reference.gaps)
        else:
            excess = reference.excess
            below, less = means(np.maximum(-excess, mpq(0)), np.maximum(excess, mpq(0)))
            more = reference.excess_value[self.problem.start_index] + below
        return (more, less) if more < target else (target, utility)

    def _solved(self, each: list[_Sums], over: str) -> Performance:
        mean = _Sums(
            *(inf if inf in sums else sum(sums) / len(each) for sums in zip(*each, strict=True))
        )
        return Performance(
            "exact" if self.exact else "enumeration",
            f"{'exact' if self.exact else 'solved in floats, without sampling'}, from {over}.",
            mean.figures(self.exact),
            tuple(sums.figures(self.exact) for sums in each),
        )

    def _simulated(self, strategy: int) -> Performance:
        simulator = self._simulator
        records = simulator.records(strategy, self.runs, self.seed)
        estimate = partial(_estimate, may_ask=strategy != BASELINE)
        each, intervals = zip(*map(estimate, records, self._targets), strict=True)
        # The i-th runs of all hypotheses, averaged, are one independent sample of the mean.
        mean, interval = estimate(records.mean(axis=0), float(np.mean(self._targets)))
        account = (
            f"Monte Carlo, {counted(records.shape[1], 'run')} for each hypothesis from seed "
            f"{self.seed}, with {CONFIDENCE:.0%} confidence intervals."
        )
        if cut := records[..., simulation.IS_CUT].mean():
            account += (
                f" {100 * cut:.3g}% of the runs had not settled after "
                f"{counted(simulator.horizon, 'step')}: the intervals allow for whatever they "
                "might do next. A longer --horizon narrows them."
            )
        return Performance("monte-carlo", account, mean, each, interval, intervals)


def evaluate(
    problem: Problem,
    *,
    exact: bool = False,
    method: str = "auto",
    runs: int | None = None,
    horizon: int | None = None,
    seed: int = 0,
) -> Evaluation:
    """Compare the agent with the advisor alone and with posterior sampling that has no advisor.

    Args:
        problem: Its advisors must be ε-sane.
        exact: Return Fractions. This never falls back to Monte Carlo.
        method: `enumeration` of the belief states, or `monte-carlo`. By default the first where
            there are at most 20,000 for each hypothesis.
        runs: Monte Carlo runs for each hypothesis. By default 20,000, or fewer if they are long.
        horizon: The steps after which a run that has not settled is cut off.
        seed: Of the Monte Carlo runs.

    >>> from lpmdp import delegation
    >>> evaluate(delegation.load("doors", discount=0.9, eta=0.1, period=1), exact=True).regret
    Fraction(9, 110)
    """
    evaluation = Evaluation(problem, exact, method, runs, horizon, seed)
    problem.require_sane()
    evaluation.performance("agent")
    return evaluation


def _estimate(records: Array, target: float, may_ask: bool) -> tuple[Figures, Figures]:
    """Estimates and intervals from independent runs. The intervals allow for what was cut off."""
    left = records[:, simulation.LEFT]

    def bounded(column: int, unknown: Any = 0.0, most: float = 1.0) -> tuple[float, float, float]:
        low, high = records[:, column], records[:, column] + unknown
        return (
            float(low.mean()),
            max(float(low.mean()) - _margin(low, most), 0.0),
            min(float(high.mean()) + _margin(high, most), most),
        )

    seen, least, most = bounded(simulation.UTILITY, left)
    utility = seen + float(left.mean()) / 2, least, most
    # A count has no bound that is known beforehand, so the largest one seen stands in.
    longest = max(float(records[:, simulation.DELEGATIONS].max()), 1.0) if may_ask else 0.0
    seen, least, _ = bounded(simulation.DELEGATIONS, most=longest)
    margin = _margin(records[:, simulation.DELEGATIONS], longest)
    found = [
        tuple(float(target - utility[end]) for end in (0, 2, 1)),
        (seen, least, inf if records[:, simulation.MAY_ASK].any() else seen + margin),
        bounded(simulation.TRAPPED, records[:, simulation.MAY_FALL]),
        utility,
        bounded(simulation.SHARE, left * may_ask, float(may_ask)),
    ]
    return Figures(*(three[0] for three in found)), Figures(*(three[1:] for three in found))


def _margin(samples: Array, scale: float) -> float:
    """The empirical Bernstein bound of Maurer and Pontil, for samples in [0, scale].

    Unlike the normal approximation, it allows for a rare trap that no run has met.
    """
    count, confidence = len(samples), log(4 / (1 - CONFIDENCE))
    spread = sqrt(2 * float(samples.var(ddof=1)) * confidence / count)
    return spread + 7 * scale * confidence / (3 * (count - 1))


def _cells(figures: Figures, intervals: Figures | None) -> list[str]:
    """The first three figures, with their intervals if they were sampled."""
    if intervals is None:
        return list(map(_cell, figures[:3]))
    return list(map(_sampled_cell, figures[:3], intervals))


def _sampled_cell(value: float, interval: tuple[float, float]) -> str:
    low, high = interval
    if high == inf:
        return f"at least {low:.4g}"
    return f"{value:.4g} ({low:.3g} to {high:.3g})" if low < high else _cell(value)


def _cell(value: Any) -> str:
    if value == inf:
        return "unbounded"
    text = number(value)
    return text if len(text) <= 24 else f"≈ {number(float(value))}"
