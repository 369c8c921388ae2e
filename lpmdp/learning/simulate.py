"""`simulate`: what a policy earns when the world follows some kernel, with confidence intervals."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from lpmdp.ambiguity.ball import Ball
from lpmdp.arithmetic.arrays import Array, frozen
from lpmdp.arithmetic.rationals import format_exact
from lpmdp.display import Block, Result, Table, column, counted, json_labels, json_ready
from lpmdp.errors import InputError, located, one_of
from lpmdp.learning.radii import read_confidence
from lpmdp.learning.sampling import RewardProcess
from lpmdp.learning.undiscounted import AverageProcess, TotalProcess
from lpmdp.model.kernel import Kernel
from lpmdp.model.labels import Label, label_text
from lpmdp.model.mdp import MDP
from lpmdp.model.parameters import several, whole
from lpmdp.model.policy import Policy
from lpmdp.solvers.criteria import read_criterion, require_criterion
from lpmdp.solvers.policies import read_policy
from lpmdp.solvers.problem import RobustProblem, require_model
from lpmdp.solvers.solve import problem_for, solve_problem

#: Episodes of one policy.
MOST_EPISODES = 10**7
#: Limits on the chain of pairs of states: its transitions, and those times the steps of an episode.
_PAIR_ENTRIES, _PAIR_WORK = 10**6, 10**9
_PROCESSES: dict[str, type[RewardProcess]] = {
    "discounted": RewardProcess,
    "average": AverageProcess,
    "total": TotalProcess,
    "reach": TotalProcess,
}


class Estimate(NamedTuple):
    """The mean of a sample, a confidence interval for it, and the solved expectation."""

    mean: float
    low: float
    high: float
    expected: float


def simulate(
    model: MDP,
    policy: Any,
    ball: Ball | None = None,
    *,
    under: MDP | Kernel | str = "true",
    against: Any = None,
    names: tuple[str, ...] = ("policy", "rival"),
    start: Label = None,
    episodes: Any = 10_000,
    confidence: Any = 0.95,
    seed: int = 0,
    backend: str = "auto",
    solver: str | None = None,
    criterion: str = "discounted",
    reach: Any = None,
    avoid: Any = None,
) -> "Simulation":
    """Sample the return of a policy, and of a rival on the same random numbers.

    Args:
        model: The problem, for which the policies are meant.
        policy: In any form that `evaluate` takes.
        ball: Needed for `under="worst"`, and for its rule on unlisted rewards.
        under: The world. A model, with its own rewards and discount. Or a kernel, which leaves
            those to `model`: one such as a solution's `worst_case`; `nominal`; `true`, the model's
            true kernel if it has one; or `worst`, where each policy meets its own worst case.
        against: A second policy to compare with.
        names: What to call the two.
        start: The first state. By default it is drawn uniformly from the model's initial states or,
            if it names none, from those at which play does not stop.
        episodes: The size of the sample.
        confidence: The level of the intervals, which are approximate for small samples.
        seed: The same seed gives the same result.
        backend: As for `solve`, like `solver`. They find the worst case.
        criterion: As for `solve`, like `reach` and `avoid`, but with no horizon. The result says
            how long the episodes were, and what their end can do to the means.

    >>> import lpmdp
    >>> model = lpmdp.load("coin-toss")
    >>> bent = lpmdp.load("coin-toss", bias=0.6)
    >>> found = simulate(model, lpmdp.solve(model).policy, under=bent, episodes=500).estimate
    >>> found.low < found.expected < found.high
    True
    """
    require_model(model)
    require_simulable(criterion)
    goal = read_criterion(model, criterion, reach=reach, avoid=avoid)
    problem = problem_for(model, ball, backend, solver, criterion=goal)
    count, seed = whole(episodes, "episodes", 2, MOST_EPISODES), whole(seed, "seed", 0)
    level = float(read_confidence(confidence))
    policies = [policy] if against is None else [policy, against]
    labels = tuple(map(label_text, several(names)))[: len(policies)]
    if len(labels) < len(policies):
        raise InputError(f"`names` is {names!r}. Give a name for each policy.")
    starts, origin = _starts(problem, start)

    chains = []
    read = tuple(read_policy(given, model.choices) for given in policies)
    for played in read:
        world, world_name = _world(problem, under, played)
        ordinary = RobustProblem.of(world, None, criterion=goal)
        chains.append(_PROCESSES[goal.name].of(ordinary, played))
    steps = max(chain.length(starts, count) for chain in chains)
    runs = [_Run.of(chain, starts, count, steps, seed) for chain in chains]

    account = (
        f"{counted(count, 'episode')} of {counted(steps, 'step')} from {origin}, "
        f"under {world_name}, with seed {seed}."
    )
    if truncation := chains[0].truncation(steps, max(run.cut_off for run in runs)):
        account += f" {truncation}"
    if isinstance(under, MDP):
        account += "".join(f"\nThat model: {n}" for n in under.notes if n not in model.notes)
    difference = None
    if against is not None:
        deviation = _deviation_of_difference(chains[0], chains[1], starts, steps)
        if deviation is None:
            deviation = runs[0].deviation + runs[1].deviation
            account += "\nOn a model this large, the difference gets the widest interval possible."
        difference = runs[0].minus(runs[1], deviation).estimate(level)
    returns = frozen(np.array([run.returns for run in runs]))
    estimates = tuple(run.estimate(level) for run in runs)
    return Simulation(problem, labels, read, returns, estimates, difference, level, account)


def require_simulable(criterion: str) -> None:
    """Refuse a criterion that `simulate` does not cover. The command asks before it solves."""
    require_criterion(criterion, "`simulate`", *_PROCESSES)


@dataclass(frozen=True, eq=False, repr=False)
class Simulation(Result):
    """Sampled returns of one policy or two. For a model of costs they are costs."""

    problem: RobustProblem
    names: tuple[str, ...]
    played: tuple[Policy, ...]
    #: A row for each policy and a column for each episode.
    returns: Array
    estimates: tuple[Estimate, ...]
    #: The first policy's return minus the second's, episode by episode.
    difference: Estimate | None
    confidence: float
    #: What was simulated, in words.
    account: str

    @property
    def estimate(self) -> Estimate:
        """That of the first policy."""
        return self.estimates[0]

    @property
    def return_word(self) -> str:
        """What one episode yields."""
        model, criterion = self.problem.model, self.problem.criterion
        if criterion.name == "reach":
            return "success"
        word = "return" if model.sense == "max" else "cost"
        return word if criterion.uses_discount else criterion.value_word(model)

    def blocks(self) -> list[Block]:
        """The setting, and a row for each policy and for their difference."""
        names, estimates = list(self.names), list(self.estimates)
        if self.difference is not None:
            names.append(" - ".join(names))
            estimates.append(self.difference)
        cells = np.reshape(column([x for estimate in estimates for x in estimate]), (-1, 4))
        rows = [
            [name, mean, f"{low} to {high}", expected]
            for name, (mean, low, high, expected) in zip(names, cells, strict=True)
        ]
        interval = f"{100 * self.confidence:g}% interval"
        headers = ["", f"mean {self.return_word}", interval, "expected"]
        note = "Means are estimates; the last column is solved, not sampled."
        return [self.problem.description(), Table(headers, rows, "lrrr"), f"{self.account}\n{note}"]

    def to_dict(self) -> dict[str, Any]:
        """Each policy with its estimate, and their difference."""
        choices = self.problem.model.choices
        policies = [
            {"name": name, **estimate._asdict(), "policy": json_labels(played.labelled(choices))}
            for name, estimate, played in zip(self.names, self.estimates, self.played, strict=True)
        ]
        return json_ready(
            {
                "setting": [*self.problem.description().splitlines(), self.account],
                "states": json_labels(self.problem.model.states),
                "confidence": self.confidence,
                "policies": policies,
                "difference": self.difference and self.difference._asdict(),
            }
        )


def _world(problem: RobustProblem, under: Any, played: Policy) -> tuple[MDP, str]:
    """The ordinary problem in which episodes are played, and its name."""
    model = problem.model
    if isinstance(under, MDP):
        with located("the world"):
            under.require_law()
            model.choices.require_same(under.choices)
            if under.sense != model.sense:
                raise InputError(
                    f"it has {under.reward_word}s, but the model has {model.reward_word}s. Give "
                    "both the same sense."
                )
        own = f"transitions, {under.reward_word}s and discount ({format_exact(under.discount)})"
        if not problem.criterion.uses_discount:
            own = f"transitions and {under.reward_word}s"
        return under, f"the {own} of the given model"
    kernel, name = _kernel(problem, under, played)
    return model.replace(kernel=kernel, rewards=problem.rewards, true_kernel=None, ball=None), name


def _kernel(problem: RobustProblem, under: Any, played: Policy) -> tuple[Kernel, str]:
    """The world's kernel, and its name."""
    model = problem.model
    if isinstance(under, Kernel):
        with located("the kernel"):
            model.choices.require_same(under.choices)
        return under, "the given kernel"
    if not isinstance(under, str):
        raise InputError(f"the world is a {type(under).__name__}. Use `lpmdp.load` or `lpmdp.MDP`.")
    word = one_of(under, ("true", "nominal", "worst"), "kernel to simulate under")
    if word == "true" and model.true_kernel is not None:
        return model.true_kernel, "the model's true kernel"
    if word != "worst":
        model.require_law()
        return model.kernel, "the nominal kernel"
    if problem.sets is None:
        raise InputError("a worst case needs a ball. Add --radius (in Python, pass a ball).")
    return solve_problem(problem, played).worst_case, "each policy's own worst case"


def _starts(problem: RobustProblem, start: Label) -> tuple[Array, str]:
    """The states in which episodes may begin, and their name."""
    model = problem.model
    starts = model.starts if start is None else np.array([model.states.index(start)])
    if len(starts) == 1:
        return starts, f"state {model.states.text(starts[0])}"
    if len(starts):
        return starts, "a uniformly random initial state"
    stops = problem.criterion.stopping_states(model)
    return np.flatnonzero(~stops | stops.all()), "a uniformly random state"


def _deviation_of_difference(
    first: RewardProcess, second: RewardProcess, starts: Array, steps: int
) -> float | None:
    """That of the first return minus the second, or None if it would take too long."""
    size = len(first.value)
    entries = size**2 * (first.widest + second.widest)
    if entries > _PAIR_ENTRIES or entries * steps > _PAIR_WORK:
        return None
    return first.minus(second).deviation(size * starts + starts, steps)


class _Run(NamedTuple):
    """Sampled returns, and what is solved about them."""

    returns: Array
    expected: float
    deviation: float
    #: The most that ending the episodes can take from the expected return, or add to it.
    cut_off: float

    @classmethod
    def of(cls, chain: RewardProcess, starts: Array, count: int, steps: int, seed: int) -> "_Run":
        returns, expected = chain.sample(starts, count, steps, seed), chain.value[starts].mean()
        deviation, cut_off = chain.deviation(starts, steps), chain.cut_off(starts, steps)
        return cls(returns, float(expected), deviation, cut_off)

    def minus(self, rival: "_Run", deviation: float) -> "_Run":
        cut_off = self.cut_off + rival.cut_off
        return _Run(
            self.returns - rival.returns, self.expected - rival.expected, deviation, cut_off
        )

    def estimate(self, level: float) -> Estimate:
        """The normal interval, from the larger of the solved and the sampled deviation.

        A sample that missed a rare outcome understates the variance. One that drew it has a mean
        further off than the solved deviation suggests.
        """
        mean, deviation = float(self.returns.mean()), float(self.returns.std(ddof=1))
        error = max(deviation, self.deviation) / math.sqrt(len(self.returns))
        half = -NormalDist().inv_cdf((1 - level) / 2) * error + self.cut_off
        return Estimate(mean, mean - half, mean + half, self.expected)
