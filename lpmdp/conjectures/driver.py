"""Running rounds in order, here or on workers, and the file from which a search resumes."""

import json
import logging
import math
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError
from contextlib import ExitStack, contextmanager
from functools import partial
from hashlib import sha256
from itertools import count, starmap
from pathlib import Path
from typing import Any, NamedTuple

from lpmdp import __version__
from lpmdp.arithmetic.rationals import fraction_text, rational
from lpmdp.conjectures.rounds import Best, Interrupted, SearchPlan, SearchTotals
from lpmdp.errors import InputError, SolverError, located
from lpmdp.files import PathLike, read_text, reading_old_output, write_text
from lpmdp.model.parameters import number, whole
from lpmdp.progress import Progress

#: The arguments of `SearchPlan.run`.
Task = tuple[int, int, float]


class Budget(NamedTuple):
    """Either may be infinite. `instances` includes those of the runs that this one resumes."""

    instances: float
    seconds: float


def run(
    plan: SearchPlan, budget: Budget, jobs: int, cluster: Any, checkpoint: "Checkpoint"
) -> tuple[SearchTotals, bool]:
    """The totals of all rounds, and whether Ctrl-C ended them."""
    totals, deadline = checkpoint.totals, time.monotonic() + budget.seconds
    tasks = _tasks(plan, totals, budget.instances, deadline)
    total = None if math.isinf(budget.instances) else int(budget.instances) - totals.tried
    try:
        with (
            round_results(plan, tasks, jobs, cluster) as results,
            Progress("Searching", "instances", total) as progress,
        ):
            for latest in results:
                is_whole = latest.tried == plan.size(totals.rounds)
                totals = totals.then(latest)
                # A resumed search runs a short round again, and so ends as an unbroken one does.
                if is_whole and totals.find is None:
                    checkpoint.keep(totals)
                if not is_whole or totals.find is not None or time.monotonic() > deadline:
                    break
                progress.advance(
                    latest.tried, best=totals.best and f"{float(totals.best.score):.6g}"
                )
    except Interrupted as stop:
        return totals.then(stop.totals), True
    except KeyboardInterrupt:
        return totals, True
    finally:
        checkpoint.write()
    return totals, False


def _tasks(plan: SearchPlan, start: SearchTotals, most: float, deadline: float) -> Iterator[Task]:
    """The rounds after `start`. However short the time, something is tried."""
    planned = start.tried
    for index in count(start.rounds):
        seconds = deadline - time.monotonic()
        if planned >= most or (seconds <= 0 and planned):
            return
        size = int(min(plan.size(index), most - planned))
        yield index, size, seconds
        planned += size


_FORMAT = 1
_COUNTS = ("rounds", "tried", "met", "undecided")
_SECONDS_APART = 2.0


class Checkpoint:
    """Holds the latest totals, and writes them to `path`, if there is one, every few seconds."""

    def __init__(self, path: PathLike | None, plan: SearchPlan) -> None:
        self._path, self._plan = path, plan
        makeup = "" if path is None else plan.problem.fingerprint()
        self._search = {
            "conjecture": plan.problem.statement,
            "space": plan.problem.description(),
            "function or model": sha256(makeup.encode()).hexdigest()[:12],
            "seed": plan.seed,
            "grid": plan.grid,
            "version of lpmdp": __version__,
        }
        self.totals, self._began = SearchTotals(), time.monotonic()
        if path is not None and Path(path).exists() and Path(path).stat().st_size:
            with located(path), reading_old_output():
                self.totals = self._read(read_text(path))
        self.write()  # A path that cannot be written should fail now, not hours later.

    @property
    def seconds(self) -> float:
        """The time spent on the search, in this run and the earlier ones."""
        return time.monotonic() - self._began

    def keep(self, totals: SearchTotals) -> None:
        """Take the totals of more rounds."""
        self.totals = totals
        if time.monotonic() > self._due:
            self.write()

    def write(self) -> None:
        """Write the file now."""
        self._due = time.monotonic() + _SECONDS_APART
        if self._path is not None:
            best = self.totals.best
            data = {"format": _FORMAT, "search": self._search, "seconds": self.seconds}
            data |= {name: getattr(self.totals, name) for name in _COUNTS}
            data["best"] = best and [fraction_text(best.score), best.place, best.genes]
            write_text(self._path, json.dumps(data, indent=1) + "\n")

    def _read(self, text: str) -> SearchTotals:
        try:
            data = json.loads(text)
            version, search = data["format"], dict(data["search"])
            if version == _FORMAT and search == self._search:
                rounds, tried, met, undecided = (whole(data[name], name, 0) for name in _COUNTS)
                self._began -= float(number(data["seconds"], "seconds", 0))
                best = data["best"] and self._best(*data["best"])
                return SearchTotals(rounds, tried, met, undecided, best or None)
        except (ValueError, TypeError, LookupError, RecursionError):
            raise InputError(
                "this is not the saved state of a search. Give --resume another file name."
            ) from None
        if version != _FORMAT:
            raise InputError(f"it has format {version!r}, not {_FORMAT}. Upgrade lpmdp.")
        name = next((key for key in self._search if search.get(key) != self._search[key]), "search")
        raise InputError(
            f"it was saved with another {name}: {search.get(name)!r}. Repeat that search, or "
            "give --resume another file name."
        )

    def _best(self, score: str, index: int, genes: list[float]) -> Best:
        problem, grid = self._plan.problem, self._plan.grid
        places = problem.grid(grid)[0] if grid else problem.shapes
        index = whole(index, "index", 0, len(places) - 1)
        if len(genes) != (0 if grid else problem.shapes[index]):
            raise ValueError
        return Best(rational(score), index, tuple(float(number(g, "gene", 0, 1)) for g in genes))


CONNECT_SECONDS = 10


@contextmanager
def round_results(
    plan: SearchPlan, tasks: Iterable[Task], jobs: int, cluster: Any
) -> Iterator[Iterator[SearchTotals]]:
    """The totals of each task. Leaving the block abandons the rounds that are under way."""
    if cluster is not None:
        with _client(cluster) as client:
            submit = partial(client.submit, plan.run, pure=False)
            yield _in_order(submit, tasks, lambda: sum(client.nthreads().values()))
    elif jobs > 1:
        # Unlike the standard pool, loky's can send lambdas and needs no `__main__` guard.
        from loky import ProcessPoolExecutor, cpu_count  # type: ignore[import-untyped, unused-ignore]

        jobs = min(jobs, cpu_count())  # More would only take memory.
        ignored = signal.SIGINT, signal.SIG_IGN  # Ctrl-C is for this process to handle.
        pool = ProcessPoolExecutor(jobs, initializer=signal.signal, initargs=ignored)
        try:
            with _ignoring_ctrl_c():  # The workers start here, and inherit that while they import.
                pool.submit(int)
            yield _in_order(partial(pool.submit, plan.run), tasks, lambda: jobs)
        except BrokenExecutor as error:
            raise SolverError(f"a worker failed ({error}). Use fewer --jobs.") from None
        finally:
            pool.shutdown(kill_workers=True)
    else:
        yield starmap(plan.run, tasks)


@contextmanager
def _ignoring_ctrl_c() -> Iterator[None]:
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():  # No other may set a handler.
            previous = signal.signal(signal.SIGINT, signal.SIG_IGN)
            stack.callback(signal.signal, signal.SIGINT, previous)
        yield


def _in_order(
    submit: Callable[..., Any], tasks: Iterable[Task], workers: Callable[[], int]
) -> Iterator[SearchTotals]:
    """Keep every worker busy while waiting for the earliest round, which may be a long one."""
    pending: deque[Any] = deque()
    for task in tasks:
        pending.append(submit(*task))
        while pending and len(pending) >= 3 * workers():
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


@contextmanager
def _client(cluster: Any) -> Iterator[Any]:
    """Dask itself replays the rounds of a worker that is lost."""
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise InputError("a cluster needs Dask. Run `pip install distributed`.") from None
    try:
        client = Client(cluster, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, TypeError, ValueError) as error:
        raise InputError(
            f"cannot reach the cluster {cluster!r} ({error}). Give the address of a running Dask "
            "scheduler, such as tcp://127.0.0.1:8786."
        ) from None
    with client:
        if not client.nthreads():
            logging.getLogger("lpmdp").info("Waiting for the cluster's first worker.")
        try:
            yield client
        except (CancelledError, KilledWorker, OSError) as error:
            raise SolverError(
                f"the cluster failed ({error}). With --resume, a search continues where it stopped."
            ) from None
