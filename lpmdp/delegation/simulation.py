"""Monte Carlo runs of a strategy.

A run ends once it has *settled*: the agent can never again delegate or change its policy, or it
sits where nothing matters. The rest is then added from a linear solve, so a discount of 1 − 10⁻⁸
costs no more than the learning does. A run that never settles is cut off at the horizon.
"""

from math import ceil
from typing import Any, NamedTuple

import numpy as np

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
from lpmdp.jit import compilable, fastest
from lpmdp.progress import Progress
from lpmdp.threads import in_blocks

#: The default horizon leaves a weight of e⁻¹⁴ < 10⁻⁶, within these bounds.
SHORTEST_HORIZON, LONGEST_HORIZON = 1_000, 100_000
#: Runs for each hypothesis by default; fewer if all together would pass a budget of updates,
#: of which a step makes one for each hypothesis.
RUNS, FEWEST_RUNS, UPDATES = 20_000, 500, 400_000_000
#: Runs that share one random stream, whatever the number of threads.
BATCH = 250

#: The columns of a run's record. `LEFT` is the weight γⁿ of what was cut off.
UTILITY, DELEGATIONS, TRAPPED, SHARE, LEFT, IS_CUT, STEPS = range(7)
#: In `Truth.doubters`: the policy may meet a transition that its own hypothesis rules out.
SURPRISE = 1 << 62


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
    #: trap, and the hypotheses that would object somewhere along the way.
    value: Array
    risk: Array
    doubters: Array
    #: For a state that no action leaves or pays differently, who objects to some πʲ; else −1.
    idle_doubters: Array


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
        held, dropped = 0 if strategy == BASELINE else (1 << count) - 1, 0
        state, sampled, until_draw, steps, delegations = start, 0, 0, 0, 0
        weight, utility, share, trapped, is_cut = 1.0, 0.0, 0.0, 0.0, True
        while steps < horizon:
            if until_draw == 0:
                sampled, until_draw = draw(posterior, 0, count, random.random()), period
            idle = truth.idle_doubters[state]
            if (idle >= 0 and (idle & held == 0 or held & (held - 1) == 0)) or (
                posterior[sampled] == 1
                and truth.doubters[sampled, state] & (held | 1 << sampled | SURPRISE) == 0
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
            weigh_step(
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
        objectors = ~tables.played & (1 << len(problem.worlds)) - 1

        values, risks, doubters = [], [], []
        for j, other in enumerate(problem.worlds):
            valuation = world.following(other.policy, exact=False)
            surprising = np.zeros(len(choices), dtype=bool)
            surprising[listing.row[(law > 0) & (tables.likelihood[:-1, j] == 0)]] = True
            ahead = (objectors | SURPRISE * surprising)[other.policy_rows]
            chain = valuation.chain
            for states, _ in chain.classes:
                onward = np.concatenate(
                    [states, *(chain.target[chain.start[s] : chain.start[s + 1]] for s in states)]
                )
                ahead[states] = np.bitwise_or.reduce(ahead[onward])
            values.append(valuation.value)
            risks.append(world.trap_probability(valuation))
            doubters.append(ahead)

        origin = choices.state[listing.row]
        is_busy = np.zeros(len(choices.states), dtype=bool)
        is_busy[origin[(law > 0) & (listing.successor != origin)]] = True
        for per_row in world.reward, world.believed.is_trap:
            is_busy[choices.state[per_row != per_row[choices.start[choices.state]]]] = True
        idle_doubters = np.where(is_busy, -1, np.bitwise_or.reduce(objectors[tables.policy]))
        return Truth(
            number,
            np.array(listing.start),
            listing.successor.astype(np.int64),
            law,
            falls,
            world.true_advice.astype(float),
            world.reward.astype(float),
            np.array(values),
            np.array(risks),
            np.array(doubters),
            idle_doubters,
        )
