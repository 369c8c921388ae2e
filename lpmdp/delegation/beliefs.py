"""A strategy as a Markov chain on (state, ζ, X, Z, J), with beliefs held in rationals."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lpmdp.arithmetic.arrays import Array
from lpmdp.arithmetic.rationals import Rational, mpq
from lpmdp.delegation import routine
from lpmdp.delegation.problem import Problem
from lpmdp.markov.chain import Chain, positive_masses
from lpmdp.markov.elimination import TooLargeError
from lpmdp.markov.laws import Laws

#: The (state, beliefs, sampled hypothesis) nodes that are enumerated for one true hypothesis.
BELIEF_STATES = 20_000
#: The moves between them.
BELIEF_MOVES = 500_000
#: A belief that needs this many bits is taken as a sign that there are infinitely many.
BELIEF_BITS = 512
#: Nodes × period × bits of the discount, which measures the size of the exact answer's parts.
EXACT_WORK = 50_000_000


class AgentState(NamedTuple):
    """All that the agent remembers, but for the hypothesis it drew."""

    belief: tuple[Rational, ...]
    posterior: tuple[Rational, ...]
    held: int
    dropped: int


class Numbering(dict[Any, int]):
    """Gives each new key the next number. `keys_in_order` may be read while it grows."""

    def __init__(self) -> None:
        self.keys_in_order: list[Any] = []

    def add(self, key: Any) -> int:
        """Number a new key."""
        self[key] = number = len(self)
        self.keys_in_order.append(key)
        return number

    __missing__ = add


@dataclass(frozen=True, eq=False)
class BeliefChain:
    """A strategy in one true world. A period goes `draw`, then T `moves`, then `forget`."""

    moves: Laws
    #: For each move, the row executed, the next state, and whether the advisor chose.
    executed: Array
    successor: Array
    delegated: Array
    #: From (state, memory) to (state, memory, J) and back. The first pair is the start.
    draw: Chain
    forget: Chain
    period: int

    def per_move(self, per_row: Array) -> Array:
        """Rationals for each row, as a number for each move in this chain's arithmetic."""
        per_move: Array = per_row.astype(self.moves.probability.dtype)[self.executed]
        return per_move

    def discounted_means(self, rate: Rational, *per_move: Array) -> list[Any]:
        """(1 − γ) Σ γⁿ E[f(move n)] for each f."""
        chain = Chain.of(self.moves).discounted(rate)
        periods, rewards = self._by_periods(
            chain, *(chain.stop * self.moves.mean(f) for f in per_move)
        )
        return [periods.total(reward)[0] for reward in rewards]

    def count(self, event: Array) -> Any:
        """The expected number of moves marked in `event`, which may be infinite."""
        if not event.any():
            return mpq(0)
        periods, (counts,) = self._by_periods(
            Chain.of(self.moves), self.moves.mean(event.astype(int))
        )
        return np.inf if counts[periods.is_recurrent].any() else periods.total(counts)[0]

    def ever(self, event: Array) -> Any:
        """The probability of ever making a move marked in `event`."""
        if not event.any():
            return mpq(0)
        periods, _ = self._by_periods(Chain.of(self.moves, until=event))
        return periods.stopping_probability()[0]

    def _by_periods(self, chain: Chain, *rewards: Array) -> tuple[Chain, list[Array]]:
        """`chain`, made from `moves`, a period at a time; and each reward's total in a period."""
        power, totals = chain.repeated(self.period, *rewards)
        periods = self.draw @ (power @ self.forget)
        reached = periods.graph.reachable(np.array([0]))
        return periods.within(reached), [self.draw.mean(total)[reached] for total in totals]


class BeliefEnumerator:
    """Enumerates a strategy's belief states. Updates of its memory are shared between worlds."""

    def __init__(self, problem: Problem, strategy: int, exact: bool) -> None:
        self.problem, self.strategy, self.exact = problem, strategy, exact
        self.tables = problem.tables(exact=True)
        count = len(problem.worlds)
        uniform = (mpq(1, count),) * count
        self._memories = Numbering()
        self._first = self._memories[AgentState(uniform, uniform, (1 << count) - 1, 0)]
        self._updates: dict[tuple[int, ...], int] = {}

    def chain(self, truth: int) -> BeliefChain:
        """The chain when hypothesis `truth` is true. Raises `TooLargeError` past the caps."""
        problem, tables, memories = self.problem, self.tables, self._memories.keys_in_order
        world, listing = problem.worlds[truth], problem.transitions
        law, advice = problem.on_transitions(world.kernel, True), world.true_advice
        start, successor = listing.start.tolist(), listing.successor.tolist()
        told = truth if self.strategy == routine.IDEALISED else 0

        nodes, situations = Numbering(), Numbering()
        draws: list[tuple[int, int, Rational]] = []
        moves: list[tuple[int, int, Rational, int, int, bool]] = []

        def arrive(state: int, memory: int) -> None:
            if (state, memory) not in situations:
                situation = situations.add((state, memory))
                for j, chance in enumerate(memories[memory].posterior):
                    if chance:
                        draws.append((situation, nodes[state, memory, j], chance))

        arrive(problem.start_index, self._first)
        for node, (state, memory, sampled) in enumerate(nodes.keys_in_order):
            if len(nodes) > BELIEF_STATES or len(moves) > BELIEF_MOVES:
                raise _too_many(f"over {BELIEF_STATES:,} states or {BELIEF_MOVES:,} moves")
            proposed = int(tables.policy[sampled, state])
            *_, held, dropped = memories[memory]
            output = routine.decide(tables, self.strategy, told, held, dropped, state, proposed)
            asks = output == routine.DELEGATE
            for row in range(*tables.first_row[state : state + 2]) if asks else (output,):
                for entry in range(start[row], start[row + 1]):
                    if chance := law[entry] * advice[row] if asks else law[entry]:
                        y = successor[entry]
                        later = self._updated(told, memory, state, proposed, output, row, entry)
                        arrive(y, later)
                        # With T = 1 the old J is never used again, so any node there will do.
                        kept = sampled if problem.period > 1 else _likeliest(memories[later])
                        moves.append((node, nodes[y, later, kept], chance, row, y, asks))
        return self._assembled(nodes, situations, draws, moves)

    def _updated(self, told: int, memory: int, *step: int) -> int:
        """The memory after a step: (state, proposal, output, executed row, transition)."""
        belief, posterior, held, dropped = self._memories.keys_in_order[memory]
        # Until ζ drops a hypothesis, all routines act alike, so the proposal tells nothing more.
        key = (told, memory, *(step if dropped else step[2:]))
        if key not in self._updates:
            belief, posterior = list(belief), list(posterior)
            routine.weigh_step(self.tables, self.strategy, told, posterior, held, dropped, *step)
            if step[2] == routine.DELEGATE:
                held, dropped = routine.hear_advisor(self.tables, belief, dropped, step[3])
            if max(posterior).denominator.bit_length() > BELIEF_BITS:
                raise _too_many(f"fractions of over {BELIEF_BITS} bits")
            self._updates[key] = self._memories[
                AgentState(tuple(belief), tuple(posterior), held, dropped)
            ]
        return self._updates[key]

    def _assembled(
        self, nodes: Numbering, situations: Numbering, draws: list[Any], moves: list[Any]
    ) -> BeliefChain:
        problem, exact = self.problem, self.exact
        work = len(nodes) * problem.period * problem.discount.denominator.bit_length()
        if exact and work > EXACT_WORK:
            raise TooLargeError(
                f"with {len(nodes):,} belief states and a period of {problem.period:,}, the exact "
                "fractions would be too long. Leave out --exact, or use a shorter period."
            )
        source, target, chance, row, successor, delegated = zip(*moves, strict=True)
        situation, node, drawn = zip(*draws, strict=True)
        place = np.array([situations[key[:2]] for key in nodes])

        def laws(size: int, rows: Any, successors: Any, masses: Any) -> Laws:
            entries = np.array(rows), np.array(successors), positive_masses(masses, exact)
            return Laws.of_sorted(size, *entries)

        forget = laws(len(nodes), range(len(nodes)), place, [mpq(1)] * len(nodes))
        return BeliefChain(
            laws(len(nodes), source, target, chance),
            executed=np.array(row),
            successor=np.array(successor),
            delegated=np.array(delegated),
            draw=Chain.of(laws(len(situations), situation, node, drawn), width=len(nodes)),
            forget=Chain.of(forget, width=len(situations)),
            period=problem.period,
        )


def _likeliest(memory: AgentState) -> int:
    return memory.posterior.index(max(memory.posterior))


def _too_many(what: str) -> TooLargeError:
    return TooLargeError(
        f"the beliefs are too many to enumerate: they need {what}. Use Monte Carlo (leave out "
        "--exact and --method), or a larger eta."
    )
