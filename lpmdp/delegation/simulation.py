"""Monte Carlo runs of a strategy.

A run ends once it has *settled*: the agent can never again delegate or change its policy, or it
sits where nothing matters. The rest is then added from a linear solve, so a discount of 1 − 10⁻⁸
costs no more than the learning does. A run that never settles is cut off at the horizon.
"""

from math import ceil
from typing import Any, NamedTuple

import numpy as np

from lpmdp.arithmetic.arrays import Array
from lpmdp.arithmetic.arrays import runs as ranges
from lpmdp.delegation.chains import Moves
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
from lpmdp.jit import compilable, fastest, inlined
from lpmdp.progress import Progress
from lpmdp.threads import in_blocks

#: The default horizon leaves a weight of e⁻¹⁴ < 10⁻⁶, within these bounds.
SHORTEST_HORIZON, LONGEST_HORIZON = 1_000, 100_000
#: Runs for each hypothesis by default; fewer if all together would pass a budget of updates,
#: of which a step makes one for each hypothesis.
RUNS, FEWEST_RUNS, UPDATES = 20_000, 500, 400_000_000
#: Runs that share one random stream, whatever the number of threads.
BATCH = 250

#: The columns of a run's record. Of a run that was cut off, `LEFT` is the weight γⁿ of the rest,
#: and `MAY_ASK` and `MAY_FALL` say whether a delegation or a first trap could still come.
UTILITY, DELEGATIONS, TRAPPED, SHARE, LEFT, IS_CUT, MAY_ASK, MAY_FALL, STEPS = range(9)


class Truth(NamedTuple):
    """The true world in floats, on the transitions of `Problem.transitions`."""

    number: int
    first_transition: Array
    successor: Array
    law: Array
    falls: Array
    advice: Array
    reward: Array
    #: By hypothesis j and state, for following πʲ from there on: the value, the probability of a
    #: trap, and the hypotheses that would object somewhere along the way. `dissenters` adds those
    #: that would propose another action, or that rule out a transition.
    value: Array
    risk: Array
    doubters: Array
    dissenters: Array
    #: For a state that no action leaves or pays differently, who objects to some πʲ; else −1.
    idle_doubters: Array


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
    truth: Truth,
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
            idle = truth.idle_doubters[state]
            if (idle >= 0 and (idle & held == 0 or held & (held - 1) == 0)) or (
                truth.dissenters[sampled, state] & support == 0
                and truth.doubters[sampled, state] & held == 0
            ):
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
        self.truths = [self._truth(k) for k in range(len(problem.worlds))]

    def records(self, strategy: int, runs: int | None, seed: int) -> Array:
        """An array by hypothesis, run and column. Without `runs`, a pilot chooses how many."""
        count = len(self.truths)
        pilot = np.zeros((count, 8, STEPS + 1))
        for k in range(count):
            self.run(strategy, k, np.random.default_rng([seed, 0, k]), pilot[k], 8 * self.horizon)
        length = pilot[..., STEPS].mean() + 1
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
        fastest(run_batch, 10 * count * work)(
            self.tables,
            self.truths[truth],
            strategy,
            problem.start_index,
            float(problem.rate),
            problem.period,
            self.horizon,
            random,
            np.empty(count),
            np.empty(count),
            records,
        )

    def _truth(self, number: int) -> Truth:
        problem, tables = self.problem, self.tables
        world, listing, choices = problem.worlds[number], problem.transitions, problem.choices
        law = problem.on_transitions(world.kernel, False)
        falls = world.falls(listing.row, listing.successor)
        count, size = tables.policy.shape
        bits, reward = 1 << np.arange(count), world.reward.astype(float)
        objectors = ~tables.played & bits.sum()

        # One chain on the pairs (j, state) follows all the policies at once.
        rows = tables.policy.ravel()
        lengths = np.diff(listing.start)[rows]
        source = np.repeat(np.arange(len(rows)), lengths)
        entry = ranges(listing.start[rows], lengths)
        source, entry = source[law[entry] > 0], entry[law[entry] > 0]
        target = source - source % size + listing.successor[entry]
        moves = Moves(len(rows), source, target, law[entry])
        chain = moves.chain()
        discounted = chain.discounted(problem.rate)

        rivals = np.concatenate([bits @ (tables.policy != policy) for policy in tables.policy])
        np.bitwise_or.at(rivals, source, (tables.likelihood[entry] == 0) @ bits)
        ahead = np.column_stack([objectors[rows], objectors[rows] | rivals])
        for states, _ in chain.classes:
            ahead[states] = np.bitwise_or.reduce(ahead[np.append(states, chain.successors(states))])
        onward = (
            discounted.total(discounted.stop * reward[rows]),
            moves.ever(falls[entry]),
            *ahead.T,
        )

        origin = choices.state[listing.row]
        is_busy = np.zeros(len(choices.states), dtype=bool)
        is_busy[origin[(law > 0) & (listing.successor != origin)]] = True
        for per_row in world.reward, world.believed.is_trap:
            is_busy[choices.state[per_row != per_row[choices.start[choices.state]]]] = True
        idle_doubters = np.where(is_busy, -1, np.bitwise_or.reduce(objectors[tables.policy]))
        value, risk, doubters, dissenters = (np.array(part).reshape(count, size) for part in onward)
        return Truth(
            number,
            np.array(listing.start),
            listing.successor.astype(np.int64),
            law,
            falls,
            world.true_advice.astype(float),
            reward,
            value,
            risk,
            doubters,
            dissenters,
            idle_doubters,
        )
