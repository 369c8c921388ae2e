"""From the best point of a search to the simplest exact instance that is as good."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from lpmdp.arithmetic.arrays import Array
from lpmdp.conjectures.subject import JUDGED, Case, Subject, failing_floor, noise_at

#: Shrinking stops after this many exact judgements of small instances, or fewer of large ones.
_MOST_JUDGEMENTS = 200


def best_rounding(subject: Subject[Any], shape: int, genes: Array, score: Any) -> Any:
    """The draft near `genes` with the highest exact score; the simplest, if several tie."""
    drafts = subject.roundings(shape, genes, float(score) - noise_at(score))
    cases = [(subject.judge(draft), draft) for draft in islice(drafts, JUDGED)]
    scored = [
        (bool(case.refutes), case.score.high, draft)
        for case, draft in cases
        if case and not (subject.maximizing and case.refutes is None)
    ]
    return max(scored, key=lambda entry: entry[:2])[2] if scored else None


def shrinking(subject: Subject[Any], draft: Any, case: Case) -> Iterator[Case]:
    """Ever simpler cases that still refute or, if `case` does not, score no lower."""
    judgements = 0
    while True:
        score = case.score.low
        floor = failing_floor(score) if case.refutes else float(score) - noise_at(score)
        for simpler in subject.simpler(draft, floor):
            judgements += subject.effort(simpler)
            if judgements > _MOST_JUDGEMENTS:
                return
            new = subject.judge(simpler)
            if new and _is_as_good(new, case):
                draft, case = simpler, new
                yield case
                break
        else:
            return


def _is_as_good(new: Case, old: Case) -> bool:
    if new.refutes is None:
        return False
    return new.refutes or (not old.refutes and new.score.high >= old.score.low)
