"""What all benchmarks share: their options, how a job is timed, and how figures are printed."""

import multiprocessing
import os
import re
import signal
import time
from argparse import ArgumentParser
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from lpmdp import jit

parser = ArgumentParser("python tests/benchmarks")
parser.add_argument("names", nargs="*", help="the benchmarks to run; without a name, all")
parser.add_argument(
    "-k", default="", metavar="REGEX", help="only rows whose title and first cells match"
)
parser.add_argument("--large", action="store_true", help="add the rows that take long")
parser.add_argument("--cpu", action="store_true", help="count processor time, on a busy machine")
OPTIONS = parser.parse_args()

# Time the compiled loops, as a process has them once it has done some work.
jit.INTERPRETED_WORK = -1


class Call(NamedTuple):
    """A public function to time. `prepare(size)` builds the input and returns the job."""

    name: str
    counting: str
    small: int
    usual: int
    prepare: Callable


class Stopped(float):
    """The seconds after which a peer was stopped, so less than it needs."""


def clock():
    return time.process_time() + sum(os.times()[2:4]) if OPTIONS.cpu else time.perf_counter()


def timed(job, seconds=0.2):
    """The least time of `job` over about `seconds` of runs, and its result.

    A slower job gets four runs if they fit in five times as long, because its first ones pay for
    fresh memory. A long job runs once, so the caller warms up any compiler first.
    """
    best, runs, start = float("inf"), 0, time.perf_counter()
    while True:
        began = clock()
        result = job()
        best, runs = min(best, clock() - began), runs + 1
        if time.perf_counter() - start > (seconds if runs >= 4 else 5 * seconds):
            return best, result


def peer(methods, ours, is_right):
    """The least time among a peer's methods whose answer `is_right`.

    Each `method()` prepares a job and returns it, in a process of its own. The job is stopped
    after five times `ours` or twice the best method so far, but never within a second. That limit
    is on the wall clock even under `--cpu`, because a timer makes the processor's clock coarse.
    """

    def run(method, patience, sender):
        job = method()
        signal.setitimer(signal.ITIMER_REAL, patience)
        seconds, answer = timed(job, 0)
        signal.setitimer(signal.ITIMER_REAL, 0)
        until = time.perf_counter() + 0.2
        while seconds < 0.5 and time.perf_counter() < until:
            # Prepared afresh, since mdpsolver would start from its last answer.
            seconds = min(seconds, timed(method(), 0)[0])
        if is_right(answer):
            sender.send(seconds)

    found = []
    for method in methods:
        patience = max(1, min([5 * ours, *(2 * seconds for seconds in found)]))
        receiver, sender = multiprocessing.Pipe(duplex=False)
        process = multiprocessing.get_context("fork").Process(
            target=run, args=(method, patience, sender)
        )
        process.start()
        sender.close()
        with suppress(EOFError):
            found.append(receiver.recv())
        process.join()
        if process.exitcode == -signal.SIGALRM:
            found.append(Stopped(patience))
    assert found, "No method of the peer gave our answer."
    return min(found)


def duration(seconds):
    if isinstance(seconds, Stopped):
        return f"stopped at {duration(float(seconds))}"
    for unit, size in ("s", 1), ("ms", 1e-3):
        if seconds >= size * 0.9995:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"


def times(first, second=1):
    """The ratio of two times, which is only a bound if one of them was stopped."""
    ratio = first / second
    bound = "over " * isinstance(first, Stopped) + "under " * isinstance(second, Stopped)
    return f"{bound}{ratio:{',.0f' if ratio >= 20 else '.2g' if ratio < 1 else '.1f'}}×"


def show(title, headers, measure, cases):
    """Print a Markdown table, each row as soon as it is measured.

    A case holds the first cells of a row, and `measure(*case)` returns the rest. `-k` searches the
    title and those first cells, joined by spaces, as in `-k 'grid 10000 |inventory'`.
    """
    cases = [x for x in cases if re.search(OPTIONS.k, " ".join(map(str, [title, *x, ""])))]
    if cases:
        print(f"\n### {title}\n\n|", " | ".join(headers), "|\n|" + "---|" * len(headers))
    for case in cases:
        cells = [f"{x:,}" if isinstance(x, int) else str(x) for x in (*case, *measure(*case))]
        print("|", " | ".join(cells), "|", flush=True)
