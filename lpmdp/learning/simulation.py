"""`simulate`: what a policy earns when the world follows some kernel, with confidence intervals."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lpmdp import limits
from lpmdp.ambiguity.ball import Ball
from lpmdp.arithmetic.arrays import Array, frozen, offsets
from lpmdp.bellman.backends import Setting
from lpmdp.bellman.step import Laws
from lpmdp.display import Block, Printable, Table, column, counted
from lpmdp.errors import InputError, located, one_of
from lpmdp.jit import compilable, fastest
from lpmdp.learning.sampling import BATCH, Lottery, draw, lottery
from lpmdp.model.kernel import Kernel
from lpmdp.model.labels import Label, label_text
from lpmdp.model.mdp import MDP
from lpmdp.model.parameters import number, whole
from lpmdp.progress import Progress
from lpmdp.solvers.chains import solve_chain
from lpmdp.solvers.policies import Policy, read_policy
from lpmdp.solvers.solving import solve_setting
from lpmdp.theory.truth import read_true_kernel

#: Episodes of one policy, and their steps in all.
MOST_EPISODES, MOST_STEPS = 10**7, 10**10
#: An episode ends when the discount has fallen to this. Intervals are widened by what is cut off.
_TAIL = 1e-7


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
    names: tuple[str, str] = ("policy", "rival"),
    start: Label = None,
    episodes: Any = 10_000,
    confidence: Any = 0.95,
    seed: int = 0,
) -> "Simulation":
    """Sample the discounted return of a policy, and of a rival on the same random numbers.

    Args:
        model: The problem, which gives the rewards and the discount.
        policy: In any form that `evaluate` takes.
        ball: Needed for `under="worst"`, and for its rule on unlisted rewards.
        under: The world. A model or a kernel, such as a solution's `worst_case`; `nominal`;
            `true`, the model's true kernel if it has one; or `worst`, where each policy meets
            its own worst case in the ball.
        against: A second policy to compare with.
        names: What to call the two.
        start: The first state. By default it is drawn uniformly from those that are not terminal.
        episodes: The size of the sample.
        confidence: The level of the intervals, which are approximate for small samples.
        seed: The same seed gives the same result.

    >>> import lpmdp
    >>> model = lpmdp.load("coin-toss")
    >>> bent = lpmdp.load("coin-toss", bias=0.6)
    >>> found = simulate(model, lpmdp.solve(model).policy, under=bent, episodes=500).estimate
    >>> found.low < found.expected < found.high
    True
    """
    setting = Setting.of(model, ball)
    count, seed = whole(episodes, "episodes", 2, MOST_EPISODES), whole(seed, "seed", 0)
    level = float(number(confidence, "confidence"))
    if not 0 < level < 1:
        raise InputError(f"the confidence is {level:g}. Use a number below 1, such as 0.95.")
    horizon = math.log(_TAIL) / math.log1p(-max(min(float(1 - model.discount), 1 - 1e-9), 1e-300))
    limits.require(count * horizon, MOST_STEPS, "steps to simulate", "Use fewer episodes.")
    starts = np.flatnonzero(~model.choices.is_terminal | model.choices.is_terminal.all())
    starts = starts if start is None else np.array([model.states.index(start)])

    rewards = model.rewards if setting.sets is None else setting.sets.reach.rewards
    returns, expected, spreads, world_name = [], [], [], ""
    for given in [policy] if against is None else [policy, against]:
        played = read_policy(given, model.choices)
        kernel, world_name = _kernel(setting, under, played)
        world = model.replace(kernel=kernel, rewards=rewards, true_kernel=None, ball=None)
        chain, value = _chain(world, played), solve_setting(Setting(world), played).value
        expected.append(float(value[starts].mean()))
        spreads.append(_spread(chain, value, starts))
        returns.append(_returns(chain, starts, count, math.ceil(horizon), seed))

    cut_off = _TAIL * rewards.size / float(1 - model.discount)
    runs = zip(returns, expected, spreads, strict=True)
    estimates = [_estimate(*run, level, cut_off) for run in runs]
    difference = None
    if against is not None:
        # The spread of a difference is at least the difference of the spreads.
        sample, spread = returns[0] - returns[1], abs(spreads[0] - spreads[1])
        difference = _estimate(sample, expected[0] - expected[1], spread, level, 2 * cut_off)
    origin = (
        "a uniformly random state" if start is None else f"state {model.states.text(starts[0])}"
    )
    account = (
        f"{counted(count, 'episode')} of {counted(math.ceil(horizon), 'step')} from {origin}, "
        f"under {world_name}, with seed {seed}."
    )
    labels = tuple(map(label_text, names))[: len(returns)]
    return Simulation(
        setting, labels, frozen(np.array(returns)), tuple(estimates), difference, level, account
    )


@dataclass(frozen=True, eq=False, repr=False)
class Simulation(Printable):
    """Sampled returns of one policy or two. For a model of costs they are costs."""

    setting: Setting
    names: tuple[str, ...]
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
        word = "return" if self.setting.model.sense == "max" else "cost"
        headers = ["", f"mean {word}", f"{100 * self.confidence:g}% interval", "expected"]
        note = "Means are estimates; the last column is solved, not sampled."
        return [self.setting.description(), Table(headers, rows, "lrrr"), f"{self.account}\n{note}"]


def _kernel(setting: Setting, under: Any, played: Policy) -> tuple[Kernel, str]:
    """The world's kernel, and its name."""
    model = setting.model
    if isinstance(under, Kernel):
        with located("the kernel"):
            ours, theirs = model.choices, under.choices
            same = ours.states == theirs.states and ours.actions == theirs.actions
            if not (same and np.array_equal(ours.pairs, theirs.pairs)):
                raise InputError("it must have the model's states and allowed actions.")
        return under, "the given kernel"
    if not isinstance(under, str):
        return read_true_kernel(model, under), "the transitions of the given model"
    word = one_of(under, ("true", "nominal", "worst"), "kernel to simulate under")
    if word == "true" and model.true_kernel is not None:
        return model.true_kernel, "the model's true kernel"
    if word != "worst":
        model.require_law()
        return model.kernel, "the nominal kernel"
    if setting.sets is None:
        raise InputError("a worst case needs a ball. Add --radius (in Python, pass a ball).")
    return solve_setting(setting, played).worst_case, "each policy's own worst case"


class _Chain(NamedTuple):
    """A Markov chain, and the reward of each entry of its laws."""

    laws: Laws
    earned: Array
    discount: float


def _chain(world: MDP, played: Policy) -> _Chain:
    """The chain that draws the action and the next state at once."""
    kernel, (rows, mixture) = world.kernel, played
    entries, start = kernel.entries_of(rows), offsets(kernel.lengths[rows])
    probability = kernel.probabilities()[entries]
    if mixture is not None:
        probability = probability * np.repeat(mixture.weights.floats, kernel.lengths[rows])
        start = start[mixture.start]
    is_live = world.choices.is_live[kernel.row[entries]]
    earned = np.where(is_live, world.rewards.along(kernel)[entries], 0.0)
    laws = Laws(start, kernel.successor[entries].astype(np.int64), probability)
    return _Chain(laws, earned, float(world.discount))


def _spread(chain: _Chain, value: Array, starts: Array) -> float:
    """The standard deviation of the return, solved and not sampled.

    The surprises r + αV(Y) − V(x) of different steps are uncorrelated. So the variance is itself a
    value: that of the squared surprise, at the discount α².
    """
    laws, earned, discount = chain
    surprise = earned + discount * value[laws.successor] - np.repeat(value, np.diff(laws.start))
    squared = np.add.reduceat(laws.probability * surprise**2, laws.start[:-1])
    variance = solve_chain(laws, discount**2, squared, 1e-12 * squared.max())
    return math.sqrt(max(variance[starts].mean(), 0) + value[starts].var())


def _returns(chain: _Chain, starts: Array, count: int, horizon: int, seed: int) -> Array:
    """The discounted return of each episode."""
    (start, successor, probability), earned, discount = chain
    laws, random = lottery(start, probability), np.random.default_rng(seed)
    states, totals = random.choice(starts, count), np.zeros(count)
    advance, stride = fastest(_advance, 10 * count * horizon), -(-BATCH // count)
    with Progress("Simulating", "steps", horizon) as progress:
        for time in range(0, horizon, stride):
            uniforms = random.random((min(stride, horizon - time), count))
            advance(laws, successor, earned, discount**time, discount, uniforms, states, totals)
            progress.advance(len(uniforms))
    return totals


@compilable
def _advance(
    laws: Lottery,
    successor: Array,
    earned: Array,
    weight: float,
    discount: float,
    uniforms: Array,
    states: Array,
    totals: Array,
) -> None:
    """Move every episode on by one step for each row of `uniforms`."""
    for time in range(len(uniforms)):
        for episode in range(len(states)):
            entry = draw(laws, states[episode], uniforms[time, episode])
            states[episode] = successor[entry]
            totals[episode] += weight * earned[entry]
        weight *= discount


def _estimate(
    sample: Array, expected: float, spread: float, level: float, cut_off: float
) -> Estimate:
    """Student's interval. A sample that missed a rare outcome looks too calm, hence `spread`."""
    from scipy.special import stdtrit

    mean, size = float(sample.mean()), len(sample)
    spread = max(float(sample.std(ddof=1)), spread)
    half = float(stdtrit(size - 1, (1 + level) / 2)) * spread / math.sqrt(size)
    return Estimate(mean, mean - half - cut_off, mean + half + cut_off, expected)
