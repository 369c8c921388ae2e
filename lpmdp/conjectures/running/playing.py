"""Playing rounds in order until one finds a counterexample or the budget ends."""

import math
import time
from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple

from lpmdp.conjectures.running.checkpoints import Checkpoint
from lpmdp.conjectures.running.rounds import Interrupted, Plan, Tally
from lpmdp.conjectures.running.workers import Task, tallies_of
from lpmdp.progress import Progress


class Budget(NamedTuple):
    """Either may be infinite. `instances` includes those of the runs that this one resumes."""

    instances: float
    seconds: float


def play(
    plan: Plan, budget: Budget, jobs: int, cluster: Any, checkpoint: Checkpoint
) -> tuple[Tally, bool]:
    """The tally of all rounds, and whether Ctrl-C ended them."""
    tally, deadline = checkpoint.tally, time.monotonic() + budget.seconds
    tasks = _tasks(plan, tally, budget.instances, deadline)
    total = None if math.isinf(budget.instances) else int(budget.instances) - tally.tried
    try:
        with (
            tallies_of(plan, tasks, jobs, cluster) as tallies,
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


def _tasks(plan: Plan, start: Tally, most: float, deadline: float) -> Iterator[Task]:
    """The rounds after `start`. However short the time, something is tried."""
    planned = start.tried
    for number in count(start.rounds):
        seconds = deadline - time.monotonic()
        if planned >= most or (seconds <= 0 and planned):
            return
        size = int(min(plan.size(number), most - planned))
        yield number, size, seconds
        planned += size
