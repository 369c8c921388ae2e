"""Playing rounds here, on local cores or on a Dask cluster, with results in the rounds' order."""

import logging
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import starmap
from typing import Any

from lpmdp.conjectures.running.rounds import Plan, Tally
from lpmdp.errors import InputError, SolverError

#: The arguments of `Plan.play`.
Task = tuple[int, int, float]
CONNECT_SECONDS = 10


@contextmanager
def tallies_of(
    plan: Plan, tasks: Iterable[Task], jobs: int, cluster: Any
) -> Iterator[Iterator[Tally]]:
    """The tally of each task. Leaving the block abandons the rounds that are under way."""
    if cluster is not None:
        with _client(cluster) as client:
            submit = partial(client.submit, plan.play, pure=False)
            yield _in_order(submit, tasks, lambda: sum(client.nthreads().values()))
    elif jobs > 1:
        # Unlike the standard pool, loky's can send lambdas and needs no `__main__` guard.
        from loky import ProcessPoolExecutor, cpu_count  # type: ignore[import-untyped, unused-ignore]

        jobs = min(jobs, cpu_count())  # More would only take memory.
        deaf = signal.SIGINT, signal.SIG_IGN  # Ctrl-C is for this process to handle.
        pool = ProcessPoolExecutor(jobs, initializer=signal.signal, initargs=deaf)
        try:
            with _ignoring_ctrl_c():  # The workers start here, and inherit that while they import.
                pool.submit(int)
            yield _in_order(partial(pool.submit, plan.play), tasks, lambda: jobs)
        except BrokenExecutor as error:
            raise SolverError(f"a worker failed ({error}). Use fewer --jobs.") from None
        finally:
            pool.shutdown(kill_workers=True)
    else:
        yield starmap(plan.play, tasks)


@contextmanager
def _ignoring_ctrl_c() -> Iterator[None]:
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():  # No other may set a handler.
            stack.callback(
                signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.SIG_IGN)
            )
        yield


def _in_order(
    submit: Callable[..., Any], tasks: Iterable[Task], workers: Callable[[], int]
) -> Iterator[Tally]:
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
