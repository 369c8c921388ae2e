"""Monte Carlo runs of a strategy.

A run ends once it has *settled*: the agent can never again delegate or change its policy, or it
is in an absorbing state. The rest is then added from a linear solve, so a discount of 1 − 10⁻⁸
costs no more than the learning does. A run that never settles is cut off at the horizon.
"""

from math import ceil
from typing import Any, NamedTuple

import numpy as np

from lpmdp import limits
from lpmdp.arithmetic.arrays import Array
from lpmdp.delegation.problem import Problem
from lpmdp.delegation.routine import (
    BASELINE,
    DELEGATE,
    Tables,
    decide,
    draw,
    hear_advisor,
    weigh_step,
)
from lpmdp.delegation.worlds import World
from lpmdp.jit import compilable, fastest, inlined
from lpmdp.markov.chain import Chain, positive_masses, probability_of_ever
from lpmdp.markov.laws import Laws
from lpmdp.progress import Progress
from lpmdp.threads import in_blocks

#: The default horizon leaves a weight of e⁻¹⁴ < 10⁻⁶, within these bounds.
SHORTEST_HORIZON, LONGEST_HORIZON = 1_000, 100_000
#: Runs for each hypothesis by default; fewer if all together would pass a budget of updates,
#: of which a step makes one for each hypothesis.
RUNS, FEWEST_RUNS, UPDATES = 20_000, 500, 400_000_000
#: Runs that share one random stream, whatever the number of threads.
BATCH = 250
#: The trial runs for each hypothesis that measure how long a run is.
_PILOT_RUNS = 8
#: The updates that a simulation may be expected to make, which take some minutes.
MOST_UPDATES = 100_000_000_000
#: The most updates in one compiled call, which Ctrl-C cannot interrupt; but at least one run.
_CALL_UPDATES = 100_000_000

#: The columns of a run's record. Of a run that was cut off, `LEFT` is the weight γⁿ of the rest,
#: and `MAY_ASK` and `MAY_FALL` say whether a delegation or a first trap could still come.
UTILITY, DELEGATIONS, TRAPPED, SHARE, LEFT, IS_CUT, MAY_ASK, MAY_FALL, STEPS = range(9)


class TrueWorld(NamedTuple):
    """The true world in floats, on the transitions of `Problem.transitions`."""

    number: int
    first_transition: Array
    successor: Array
    law: Array
    falls: Array
    advice: Array
    reward: Array
    #: By hypothesis j and state, for following πʲ from there on: the value, the probability of a
    #: trap, and the hypotheses whose advisor never plays some action on the way. `dissenters` adds
    #: those that would propose another action, or that rule out a transition.
    value: Array
    risk: Array
    doubters: Array
    dissenters: Array
    #: For an absorbing state whose actions are all alike, the `doubters` of any πʲ; else −1.
    idle_doubters: Array


@inlined
def has_settled(truth: TrueWorld, held: int, support: int, sampled: int, state: int) -> bool:
    """Whether the rest of the run is as if the `sampled` policy were followed, with no advisor.

    `held` and `support` are the hypotheses left in ζ and in Z. Holding one, D never delegates.
    """
    idle = truth.idle_doubters[state]
    if idle >= 0 and (idle & held == 0 or held & (held - 1) == 0):
        return True
    return bool(
        truth.dissenters[sampled, state] & support == 0
        and truth.doubters[sampled, state] & held == 0
    )


def true_world(problem: Problem, tables: Tables, number: int) -> TrueWorld:
    """The world of hypothesis `number`."""
    world, listing = problem.worlds[number], problem.transitions
    law, reward = problem.on_transitions(world.kernel, False), world.reward.astype(float)
    falls = world.falls(listing.row, listing.successor)
    shape, rows = tables.policy.shape, tables.policy.ravel()
    bits = 1 << np.arange(len(problem.worlds))

    moves, entry = _following_each(problem, tables, law)
    chain = Chain.of(moves)
    discounted = chain.discounted(problem.rate)
    objectors = ~tables.played[rows] & bits.sum()
    rivals = np.concatenate([bits @ (tables.policy != policy) for policy in tables.policy])
    np.bitwise_or.at(rivals, moves.row, (tables.likelihood[entry] == 0) @ bits)
    doubters, dissenters = _union_over_reachable(
        chain, np.column_stack([objectors, objectors | rivals])
    ).T
    idle_doubters = np.bitwise_or.reduce(objectors.reshape(shape))
    return TrueWorld(
        number=number,
        first_transition=np.array(listing.start),
        successor=listing.successor.astype(np.int64),
        law=law,
        falls=falls,
        advice=world.true_advice.astype(float),
        reward=reward,
        value=discounted.total(discounted.stop * reward[rows]).reshape(shape),
        risk=probability_of_ever(moves, falls[entry]).reshape(shape),
        doubters=doubters.copy().reshape(shape),
        dissenters=dissenters.copy().reshape(shape),
        idle_doubters=np.where(_is_idle(problem, world, law), idle_doubters, -1),
    )


def _following_each(problem: Problem, tables: Tables, law: Array) -> tuple[Laws, Array]:
    """The moves of πʲ for every j at once, on the pairs (j, state); and the transition of each."""
    listing, rows, size = problem.transitions, tables.policy.ravel(), tables.policy.shape[1]
    entry = listing.entries_of(rows)
    is_possible = law[entry] > 0
    moves = Laws(listing.start, listing.successor, law).taken(rows).only(is_possible)
    target = moves.row // size * size + moves.successor
    return Laws(moves.start, target, positive_masses(moves.probability, False)), entry[is_possible]


def _union_over_reachable(chain: Chain, sets: Array) -> Array:
    """For each state, the union of the bit masks `sets` over all the states that it leads to."""
    met = sets.copy()
    for states in chain.classes.ordered():
        met[states] = np.bitwise_or.reduce(met[np.append(states, chain.successors(states))])
    return met


def _is_idle(problem: Problem, world: World, law: Array) -> Array:
    """Marks the states that no action leaves, and whose actions are alike in reward and in harm."""
    listing, choices = problem.transitions, problem.choices
    origin, is_idle = choices.state[listing.row], np.ones(len(choices.states), dtype=bool)
    is_idle[origin[(law > 0) & (listing.successor != origin)]] = False
    first_row = choices.start[choices.state]
    for per_row in world.reward, world.believed.is_trap:
        is_idle[choices.state[per_row != per_row[first_row]]] = False
    return is_idle


@inlined
def _may_ask(tables: Tables, strategy: int, truth: int, held: int, dropped: int) -> bool:
    """Whether some policy's proposal would be delegated. If none would, ζ never changes again."""
    count, size = tables.policy.shape
    for j in range(count):
        for s in range(size):
            if decide(tables, strategy, truth, held, dropped, s, tables.policy[j, s]) == DELEGATE:
                return True
    return False


@compilable
def run_batch(
    tables: Tables,
    truth: TrueWorld,
    strategy: int,
    start: int,
    rate: float,
    period: int,
    horizon: int,
    random: Any,
    belief: Array,
    posterior: Array,
    records: Array,
) -> None:
    """Fill each line of `records` with one run. `belief` and `posterior` are scratch space."""
    count, known = len(belief), truth.number
    for run in range(len(records)):
        for k in range(count):
            belief[k] = posterior[k] = 1 / count
        support = (1 << count) - 1
        held, dropped = 0 if strategy == BASELINE else support, 0
        state, sampled, until_draw, steps, delegations = start, 0, 0, 0, 0
        weight, utility, share, trapped, is_cut = 1.0, 0.0, 0.0, 0.0, True
        while steps < horizon:
            if until_draw == 0:
                sampled, until_draw = draw(posterior, 0, count, random.random()), period
            if has_settled(truth, held, support, sampled, state):
                utility += weight * truth.value[sampled, state]
                trapped = max(trapped, truth.risk[sampled, state])
                weight, is_cut = 0.0, False
                break

            proposed = tables.policy[sampled, state]
            row = output = decide(tables, strategy, known, held, dropped, state, proposed)
            if output == DELEGATE:
                first, last = tables.first_row[state], tables.first_row[state + 1]
                row = draw(truth.advice, first, last, random.random())
            first, last = truth.first_transition[row], truth.first_transition[row + 1]
            entry = draw(truth.law, first, last, random.random())
            support = weigh_step(
                tables, strategy, known, posterior, held, dropped, state, proposed, output, row,
                entry,
            )  # fmt: skip
            if output == DELEGATE:
                held, dropped = hear_advisor(tables, belief, dropped, row)
                delegations += 1
                share += rate * weight
            if truth.falls[entry]:
                trapped = 1.0
            utility += rate * weight * truth.reward[row]
            weight = weight - rate * weight if weight > 1e-200 else 0.0  # Subnormals are slow.
            state, until_draw, steps = truth.successor[entry], until_draw - 1, steps + 1
        records[run, UTILITY], records[run, DELEGATIONS] = utility, delegations
        records[run, TRAPPED], records[run, SHARE] = trapped, share
        records[run, LEFT], records[run, IS_CUT], records[run, STEPS] = weight, is_cut, steps
        records[run, MAY_ASK] = is_cut and _may_ask(tables, strategy, known, held, dropped)
        records[run, MAY_FALL] = is_cut and trapped == 0


class Simulator:
    """Runs in the worlds of a problem, each at most `horizon` steps long."""

    def __init__(self, problem: Problem, horizon: int | None = None) -> None:
        self.problem = problem
        self.horizon = horizon or max(
            SHORTEST_HORIZON, int(min(ceil(14 / problem.rate), LONGEST_HORIZON))
        )
        self.tables = problem.tables(exact=False)
        self.truths = [true_world(problem, self.tables, k) for k in range(len(problem.worlds))]

    def records(self, strategy: int, runs: int | None, seed: int) -> Array:
        """An array by hypothesis, run and column. Without `runs`, a pilot chooses how many."""
        count = len(self.truths)
        length = self._pilot(strategy, runs or FEWEST_RUNS, seed)
        affordable = UPDATES / (length * count**2) // BATCH * BATCH
        runs = runs or int(np.clip(affordable, FEWEST_RUNS, RUNS))
        records = np.zeros((count, runs, STEPS + 1))
        batches = [(k, first) for k in range(count) for first in range(0, runs, BATCH)]
        work = int(count * runs * length)

        def run_batches(_: int, begin: int, end: int) -> None:
            for k, first in batches[begin:end]:
                random = np.random.default_rng([seed, 1, k, first])
                self.run(strategy, k, random, records[k, first : first + BATCH], work)
                progress.advance(min(BATCH, runs - first))

        with Progress("Simulating", "runs", count * runs) as progress:
            in_blocks(run_batches, len(batches), work)
        return records

    def run(
        self, strategy: int, truth: int, random: np.random.Generator, records: Array, work: int
    ) -> None:
        """Fill `records` from one random stream, as part of a job of about `work` steps."""
        problem, count = self.problem, len(self.truths)
        fill = fastest(run_batch, 10 * count * work)
        setting = problem.start_index, float(problem.rate), problem.period, self.horizon
        scratch = np.empty(count), np.empty(count)
        per_call = max(_CALL_UPDATES // (count * self.horizon), 1)
        for first in range(0, len(records), per_call):
            lines = records[first : first + per_call]
            fill(self.tables, self.truths[truth], strategy, *setting, random, *scratch, lines)

    def _pilot(self, strategy: int, runs: int, seed: int) -> float:
        """The mean length of a run. Raises as soon as `runs` of them are seen to be too many."""
        count, steps, remedy = len(self.truths), 0.0, "Use fewer --runs, or a shorter --horizon."
        for k in range(count):
            random = np.random.default_rng([seed, 0, k])
            for record in np.zeros((_PILOT_RUNS, 1, STEPS + 1)):
                self.run(strategy, k, random, record, self.horizon)
                steps += record[0, STEPS] / _PILOT_RUNS
                limits.require(runs * steps * count, MOST_UPDATES, "updates of a belief", remedy)
        return steps / count + 1
