"""Proposition C.1: how often the routine asks, and how far it differs from the idealised one."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from lpmdp.arithmetic.arrays import Array
from lpmdp.arithmetic.intervals import Interval, logarithm
from lpmdp.arithmetic.rationals import mpq, suits_rationals
from lpmdp.delegation import routine
from lpmdp.delegation.beliefs import Numbering
from lpmdp.delegation.claims.evidence import ZERO, Evidence, claim, enclosed
from lpmdp.delegation.problem import Problem
from lpmdp.delegation.worlds import World
from lpmdp.display import counted
from lpmdp.markov.chain import Chain, positive_masses, probability_of_ever
from lpmdp.markov.laws import Laws
from lpmdp.theory.verdicts import Check, Comparison, Unfinished

#: The most moves that are followed, times N²: a move updates N beliefs, for N advisors.
ROUTINE_WORK = 1_000_000
#: The claims are tried on the kernel and the policy of this many hypotheses.
ROUTINE_KERNELS = 4
#: The (advisor, held set, proposal) triples up to which all are tried, reached or not.
CONCEIVABLE_CASES = 200_000


class RoutineRun(NamedTuple):
    """The idealised routine Dᵏ, with the advisor σᵏ, on one kernel and one proposal policy."""

    #: The expected number of delegations; only a lower bound unless `is_complete`.
    delegations: Interval
    is_complete: bool
    #: Whether it may delegate for ever, which `delegations` does not count.
    is_endless: bool
    #: The probability that D and Dᵏ ever differ, and that ζ ever drops k.
    deviation: Interval
    dropping: Interval
    #: The (state, held, dropped) that were reached.
    situations: set[tuple[int, int, int]]


def follow(problem: Problem, world: World, truth: int, exact: bool, most: int) -> RoutineRun:
    """Hypothesis `truth` advises, while `world` gives the kernel and the proposals."""
    tables, kernel, count = problem.tables(exact=True), world.kernel, len(problem.worlds)
    law, successor = kernel.probabilities(True), kernel.successor.tolist()
    nodes, moves = Numbering(), list[tuple[Any, ...]]()
    nodes.add((problem.start_index, (mpq(1, count),) * count, (1 << count) - 1, 0))
    for node, (state, belief, held, dropped) in enumerate(nodes.keys_in_order):
        if node == most or len(moves) * count**2 > ROUTINE_WORK:
            most = node
            break
        proposed = int(world.policy_rows[state])
        output = routine.informed_rule(tables, held, dropped, truth, state, proposed)
        asks = output == routine.DELEGATE
        deviates = output != routine.rule(tables, held, state, proposed)
        for row in range(*tables.first_row[state : state + 2]) if asks else (output,):
            chance, later, sets = mpq(1), list(belief), (held, dropped)
            if asks:
                chance = tables.advice[row, truth]
                sets = routine.hear_advisor(tables, later, dropped, row)
            for entry in range(kernel.start[row], kernel.start[row + 1]):
                if chance * law[entry]:
                    reached = nodes[successor[entry], tuple(later), *sets]
                    drops = sets[1] >> truth & 1
                    moves.append((node, reached, chance * law[entry], asks, deviates, drops))

    source, target, chance, *flags = map(np.array, zip(*moves, strict=True))
    masses = positive_masses(chance, exact or suits_rationals(len(nodes), effort=2))
    process = Laws.of_sorted(len(nodes), source, target, masses)
    asked, deviated, lost = (flag.astype(bool) for flag in flags)

    def ever(event: Array) -> Interval:
        return enclosed(probability_of_ever(process, event)[0]) if event.any() else ZERO

    # Anything may happen once the process leaves the nodes that were followed.
    unknown = Interval(mpq(0), ever(target >= most).high)
    chain, asking = Chain.of(process), process.mean(asked.astype(int))
    return RoutineRun(
        enclosed(chain.total(asking)[0]) if asked.any() else ZERO,
        len(nodes) <= most,
        bool(asking[chain.is_recurrent].any()),
        ever(deviated) + unknown,
        ever(lost) + unknown,
        {(state, held, dropped) for state, _, held, dropped in nodes},
    )


def conceivable(problem: Problem, truth: int) -> set[tuple[int, int, int]]:
    """One (state, held, dropped) for each situation that Dᵏ could be in; none if too many.

    Either k is held, with any set of others, or it was dropped and alone is trusted.
    """
    count = len(problem.worlds)
    if count * 2 ** (count - 1) * len(problem.choices) > CONCEIVABLE_CASES:
        return set()
    sets = [(held, 0) for held in range(1 << count) if held >> truth & 1] + [(0, 1 << truth)]
    return {(state, *pair) for state in range(len(problem.choices.states)) for pair in sets}


def outputs(
    problem: Problem, situations: Iterable[tuple[int, int, int]], truth: int
) -> Iterator[tuple[int, int]]:
    """(proposal, output) of Dᵏ as rows, for every proposal that it does not delegate."""
    tables = problem.tables(exact=True)
    for state, held, dropped in situations:
        for proposed in range(*tables.first_row[state : state + 2]):
            output = routine.informed_rule(tables, held, dropped, truth, state, proposed)
            if output != routine.DELEGATE:
                yield proposed, output


def delegation_bound(evidence: Evidence) -> Interval:
    """B = ln N / (η ln(1 + ε(1 − ε)^((1 − ε)/ε)))."""
    epsilon = mpq(evidence.problem.epsilon)
    gain = logarithm(Interval.around(1 - epsilon).power((1 - epsilon) / epsilon) * epsilon + 1)
    bound: Interval = logarithm(evidence.count) / (gain * evidence.problem.eta)
    return bound


def follow_all(evidence: Evidence) -> dict[str, list[RoutineRun]]:
    """By the hypothesis that gives the kernel and the proposals: the routine with each advisor."""
    problem, how = evidence.problem, (evidence.exact, evidence.routine_states)
    return {
        world.name: [follow(problem, world, k, *how) for k in range(evidence.count)]
        for world in problem.worlds[:ROUTINE_KERNELS]
    }


def _is_complete(evidence: Evidence) -> bool:
    return all(run.is_complete for runs in evidence.once(follow_all).values() for run in runs)


def _delegations(runs: list[RoutineRun], bound: Interval, where: str) -> Comparison:
    """The mean count so far against `bound`. Any number past that stands for an endless count."""
    if any(run.is_endless for run in runs):
        return Comparison(bound + bound.high + 1, bound, f"endless delegations {where}")
    mean = sum((run.delegations for run in runs), ZERO) / len(runs)
    return Comparison(mean, bound, f"delegations {where}")


def _tightest(comparisons: Sequence[Comparison]) -> str:
    left, right, *_ = max(comparisons, key=lambda comparison: comparison.left.low)
    return f"{left.text()} ≤ {right.text()}"


def _kernels(evidence: Evidence) -> str:
    used = len(evidence.once(follow_all))
    return f", on the first {used} kernels" if used < evidence.count else ""


def _count_check(evidence: Evidence, counts: list[Comparison], *more: list[Comparison]) -> Check:
    """An unfinished count can refute a bound, but never prove it."""
    comparisons = [comparison for group in (counts, *more) for comparison in group]
    if _is_complete(evidence):
        scope = " and ".join(map(_tightest, (counts, *more)))
        return Check(comparisons, scope + _kernels(evidence))
    scope = f"the beliefs are too many to follow. The count so far is {_tightest(counts)}"
    return Unfinished(comparisons, f"{scope}, but the total is only known to be at least that")


@claim("proposition-c.1-i", "the idealised routine delegates at most B times on average")
def part_i(evidence: Evidence) -> Check:
    """The mean over advisors of the number of delegations."""
    counts = [
        _delegations(runs, evidence.once(delegation_bound), f"on the kernel of {name}")
        for name, runs in evidence.once(follow_all).items()
    ]
    return _count_check(evidence, counts)


@claim("proposition-c.1-ii", "the real and idealised routines differ by at most (N − 1)η")
def part_ii(evidence: Evidence) -> Check:
    """The total variation between the histories of D and Dᵏ."""
    bound = Interval.around((evidence.count - 1) * evidence.problem.eta)
    comparisons = [
        Comparison(
            sum((run.deviation for run in runs), ZERO) / evidence.count,
            bound,
            f"total variation on the kernel of {name}",
        )
        for name, runs in evidence.once(follow_all).items()
    ]
    return Check(comparisons, _tightest(comparisons) + _kernels(evidence))


def _for_every_output(evidence: Evidence, is_wrong: Callable[[int, int, int], bool]) -> Check:
    """Asserts that `is_wrong(k, proposal, output)` never holds where Dᵏ acts itself."""
    problem, cases = evidence.problem, set[tuple[int, int, int]]()
    for k in range(evidence.count):
        every = conceivable(problem, k)
        situations = every.union(*(one[k].situations for one in evidence.once(follow_all).values()))
        cases.update((k, *pair) for pair in outputs(problem, situations, k))
    wrong = sorted(case for case in cases if is_wrong(*case))
    where = "exceptions"
    if wrong:
        k, proposed, _ = wrong[0]
        where += (
            f", such as hypothesis {problem.names.text(k)}, {problem.choices.describe(proposed)}"
        )
    comparison = Comparison(Interval.around(len(wrong)), ZERO, where)
    if every:
        return Check([comparison], "for every proposal, whatever the routine believes")
    scope = f"in all {counted(len(cases), 'case')} reached{_kernels(evidence)}"
    if _is_complete(evidence):
        return Check([comparison], scope)
    return Unfinished([comparison], f"true {scope}, but there are too many to reach them all")


@claim("proposition-c.1-iii", "the idealised routine plays only what the true advisor might")
def part_iii(evidence: Evidence) -> Check:
    """No output has σᵏ = 0."""
    worlds = evidence.problem.worlds
    return _for_every_output(evidence, lambda k, _, output: worlds[k].advice[output] == 0)


@claim("proposition-c.1-iv", "the idealised routine replaces no action that the advisor favours")
def part_iv(evidence: Evidence) -> Check:
    """No proposal with σᵏ > ε is replaced."""
    worlds, epsilon = evidence.problem.worlds, mpq(evidence.problem.epsilon)
    return _for_every_output(
        evidence, lambda k, asked, output: output != asked and worlds[k].advice[asked] > epsilon
    )


@claim("proposition-c.1-each", "for each k: at most NB delegations, and Pr(ζ drops k) ≤ Nη")
def for_each_advisor(evidence: Evidence) -> Check:
    """Parts (i) and (ii) for one advisor, at N times the bound on the mean."""
    problem, counts, drops = evidence.problem, [], []
    for name, runs in evidence.once(follow_all).items():
        for world, run in zip(problem.worlds, runs, strict=True):
            where = f"of advisor {world.name} on the kernel of {name}"
            counts.append(
                _delegations([run], evidence.count * evidence.once(delegation_bound), where)
            )
            bound = Interval.around(evidence.count * problem.eta)
            drops.append(Comparison(run.dropping, bound, f"dropping {where}"))
    return _count_check(evidence, counts, drops)
