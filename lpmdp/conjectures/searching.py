"""`search`: the budget, the rounds, and the shrinking of what they find."""

import math
import time
from collections.abc import Iterator
from itertools import count, islice
from typing import Any

import numpy as np

from lpmdp.conjectures.catalogue import subject_of
from lpmdp.conjectures.instances.space import SearchSpace
from lpmdp.conjectures.outcome import SearchResult
from lpmdp.conjectures.running.checkpoints import Checkpoint
from lpmdp.conjectures.running.rounds import JUDGED, Best, Interrupted, Plan, Tally
from lpmdp.conjectures.running.workers import Task, playing
from lpmdp.conjectures.subject import NOISE, Case, Subject
from lpmdp.errors import InputError
from lpmdp.files import PathLike
from lpmdp.model.parameters import number, several, whole
from lpmdp.progress import Progress

#: Without a budget, a search tries this many batches: 204,800 instances of an expression.
DEFAULT_BATCHES = 100
MOST_JOBS = 256
#: Shrinking stops after this many exact judgements.
_SHRINK_JUDGEMENTS = 200


def search(
    claim: Any = None,
    space: SearchSpace | None = None,
    *,
    maximize: Any = None,
    assume: Any = (),
    drop: Any = (),
    instances: Any = None,
    seconds: Any = None,
    exhaustive: Any = None,
    seed: int = 0,
    jobs: int = 1,
    cluster: Any = None,
    resume: PathLike | None = None,
) -> SearchResult:
    """Look for a small instance that refutes `claim`, or one that maximises a quantity.

    Args:
        claim: An expression such as `"gap <= 0.9 * bound"`, the id of a built-in claim, or a
            function of an `Instance`. The function returns whether the conjecture holds, or a
            pair `(left, right)` for left ≤ right, which gives the optimiser a margin to climb.
        space: The instances to try.
        maximize: Instead of a claim, an expression or a function that gives a number.
        assume: Further hypotheses, as expressions or functions.
        drop: The ids of hypotheses to do without.
        instances: The most instances to try. The result then depends on the seed alone.
        seconds: The longest time to search. Rounding and shrinking come on top.
        exhaustive: A denominator n: judge every instance of a grid with steps of 1/n, exactly.
        seed: Of all random choices.
        jobs: The number of local processes.
        cluster: A Dask cluster, or the address of its scheduler.
        resume: A file that keeps the state of the search, and continues it if it exists.
            `instances` then includes the earlier runs.

    >>> result = search("gap <= 0.999 * bound", seed=1)
    >>> result.found, len(result.instance.model.states)
    (True, 2)
    """
    grid = None if exhaustive is None else whole(exhaustive, "exhaustive", 1, 100)
    subject = subject_of(claim, maximize, space, several(assume), several(drop), bool(grid))
    plan, jobs = Plan(subject, whole(seed, "seed", 0), grid), whole(jobs, "jobs", 1, MOST_JOBS)
    if jobs > 1 and cluster is not None:
        raise InputError("a cluster has its own workers. Leave out --jobs or --cluster.")
    points, grid_words = subject.grid(grid) if grid else ((), "")

    most = math.inf if instances is None else whole(instances, "instances", 1)
    if grid:
        most = min(most, len(points))
    elif instances is None and seconds is None:
        most = DEFAULT_BATCHES * subject.batch
    seconds = math.inf if seconds is None else number(seconds, "seconds", 0, 10**9)
    if not grid:  # Compiling should neither use up the time nor happen in every worker at once.
        subject.screen(0, np.full((subject.batch, subject.shapes[0]), 0.5))
    checkpoint = Checkpoint(resume, plan)
    tally, interrupted = _run(plan, most, time.monotonic() + seconds, jobs, cluster, checkpoint)

    draft = tally.find
    if draft is None and tally.best:
        draft = points[tally.best.place] if grid else _rounded(subject, tally.best)
    case = None if draft is None else subject.judge(draft)
    # What is reported of a grid, short of a counterexample, must stay on it.
    # After Ctrl-C, the user waits for nothing less than one.
    if case and (case.refutes or not (grid or interrupted)):
        case, stopped = _shrunk(subject, draft, case)
        interrupted |= stopped
    return SearchResult(
        statement=subject.statement,
        description=subject.description(),
        maximizing=subject.maximizing,
        instance=case,
        tried=tally.tried,
        met=tally.met,
        seconds=checkpoint.seconds,
        seed=plan.seed,
        interrupted=interrupted,
        grid=grid_words,
        grid_size=len(points),
        undecided=tally.undecided,
    )


def _run(
    plan: Plan, most: float, deadline: float, jobs: int, cluster: Any, checkpoint: Checkpoint
) -> tuple[Tally, bool]:
    """Play rounds until one finds or the budget ends. Also says whether Ctrl-C ended them."""
    tally = start = checkpoint.tally

    def tasks() -> Iterator[Task]:
        planned = start.tried
        for index in count(start.rounds):
            left = deadline - time.monotonic()
            if planned >= most or (left <= 0 and planned):
                return
            size = int(min(plan.size(index), most - planned))
            yield index, size, left
            planned += size

    total = None if math.isinf(most) else int(most) - start.tried
    try:
        with (
            playing(plan, tasks(), jobs, cluster) as tallies,
            Progress("Searching", "instances", total) as progress,
        ):
            for latest in tallies:
                is_whole = latest.tried == plan.size(tally.rounds)
                tally = tally.then(latest)
                # A resumed search plays a short round again, and so ends as an unbroken one does.
                if is_whole and tally.find is None:
                    checkpoint.keep(tally)
                if not is_whole or tally.find is not None or time.monotonic() > deadline:
                    break
                progress.advance(latest.tried, best=tally.best and f"{float(tally.best.score):.6g}")
    except Interrupted as stop:
        return tally.then(stop.tally), True
    except KeyboardInterrupt:
        return tally, True
    finally:
        checkpoint.write()
    return tally, False


def _rounded(subject: Subject[Any], best: Best) -> Any:
    """The draft near `best` with the highest exact score; the simplest, if several tie."""
    drafts = subject.roundings(best.place, np.array(best.genes), _just_below(best.score))
    cases = [(subject.judge(draft), draft) for draft in islice(drafts, JUDGED)]
    scored = [
        (bool(case.refutes), case.score.high, draft)
        for case, draft in cases
        if case and not (subject.maximizing and case.refutes is None)
    ]
    return max(scored, key=lambda entry: entry[:2])[2] if scored else None


def _shrunk(subject: Subject[Any], draft: Any, case: Case) -> tuple[Case, bool]:
    """Take simpler drafts while they still refute or, if `case` does not, score no lower."""
    judgements = iter(range(_SHRINK_JUDGEMENTS))
    try:
        while True:
            floor = NOISE if case.score.low > NOISE else -NOISE  # A tie can refute too.
            floor = floor if case.refutes else _just_below(case.score.low)
            for simpler, _ in zip(subject.simpler(draft, floor), judgements, strict=False):
                new = subject.judge(simpler)
                if new is None or new.refutes is None:
                    continue
                if new.refutes or (not case.refutes and new.score.high >= case.score.low):
                    draft, case = simpler, new
                    break
            else:
                return case, False
    except KeyboardInterrupt:
        return case, True


def _just_below(score: Any) -> float:
    return float(score) - NOISE * (1 + abs(float(score)))
