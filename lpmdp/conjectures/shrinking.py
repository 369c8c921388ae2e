"""From the best point of a search to the simplest exact instance that does as well."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from lpmdp.arithmetic.arrays import Array
from lpmdp.conjectures.problem import (
    JUDGED,
    CheckedInstance,
    SearchProblem,
    failing_floor,
    noise_at,
)

#: Shrinking stops after this many exact judgements of small instances, or fewer of large ones.
_MOST_JUDGEMENTS = 200


def best_rounding(problem: SearchProblem[Any], shape: int, genes: Array, score: Any) -> Any:
    """The candidate near `genes` with the highest exact score; the simplest, if several tie."""
    batch = problem.roundings(shape, genes, float(score) - noise_at(score))
    cases = [(problem.judge(candidate), candidate) for candidate in islice(batch, JUDGED)]
    scored = [
        (bool(case.refutes), case.score.high, candidate)
        for case, candidate in cases
        if case and not (problem.maximizing and case.refutes is None)
    ]
    return max(scored, key=lambda entry: entry[:2])[2] if scored else None


def shrinking(
    problem: SearchProblem[Any], candidate: Any, case: CheckedInstance
) -> Iterator[CheckedInstance]:
    """Ever simpler cases that still refute or, if `case` does not, score no lower."""
    is_answer = case.refutes or problem.maximizing
    judgements, most = 0, _MOST_JUDGEMENTS if is_answer else problem.closest_judgements
    while judgements < most:
        score = case.score.low
        floor = failing_floor(score) if case.refutes else float(score) - noise_at(score)
        for simpler in problem.simpler(candidate, floor):
            judgements += problem.effort(simpler)
            if judgements > most:
                return
            new = problem.judge(simpler)
            if new and _is_as_good(new, case):
                candidate, case = simpler, new
                yield case
                break
        else:
            return


def _is_as_good(new: CheckedInstance, old: CheckedInstance) -> bool:
    if new.refutes is None:
        return False
    return new.refutes or (not old.refutes and new.score.high >= old.score.low)
