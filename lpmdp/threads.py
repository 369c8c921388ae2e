"""Running compiled loops on several cores.

Work is cut into blocks that depend on the model alone, so results are the same on any number of
cores. Threads live for one call: nothing is left for a fork to inherit or for callers to share.
"""

import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from itertools import pairwise
from threading import Thread
from typing import Any, TypeVar

from lpmdp.errors import InputError

Value = TypeVar("Value")

#: A block has at least this many operations, so that the cost of a call is negligible. It has at
#: most about 200 times as many, since Ctrl-C is noticed only between blocks.
BLOCK_WORK = 400_000


def thread_count() -> int:
    """`LPMDP_THREADS`, or else the cores that this process may use, up to eight."""
    setting = os.environ.get("LPMDP_THREADS")
    if setting is None:
        usable = getattr(os, "sched_getaffinity", None)
        return min(len(usable(0)) if usable else os.cpu_count() or 1, 8)
    if not setting.isdecimal() or not int(setting):
        raise InputError(f"LPMDP_THREADS is {setting!r}. Set it to a positive whole number.")
    return int(setting)


def in_background(call: Callable[..., Value], *arguments: Any) -> Future[Value]:
    """Start `call` in a thread. Ctrl-C ends a wait for it at once, and exiting does not wait."""
    future: Future[Value] = Future()

    def run() -> None:
        try:
            future.set_result(call(*arguments))
        except BaseException as error:
            future.set_exception(error)

    Thread(target=run, daemon=True).start()
    return future


def in_blocks(task: Callable[[int, int, int], object], count: int, work: int) -> None:
    """Call `task(worker, first, last)` on blocks that cover `range(count)`."""
    pieces = min(count, work // BLOCK_WORK, max(16, work // (200 * BLOCK_WORK)), 2000)
    if pieces <= 1:
        task(0, 0, count)
        return
    waiting = deque(pairwise(count * piece // pieces for piece in range(pieces + 1)))

    def serve(worker: int) -> None:
        while True:
            try:
                block = waiting.popleft()
            except IndexError:
                return
            task(worker, *block)

    helpers = [in_background(serve, worker) for worker in range(1, min(thread_count(), pieces))]
    try:
        serve(0)
    finally:
        waiting.clear()
    for helper in helpers:
        helper.result()


def on_all_cores(loop: Callable[[int, int], object], count: int, work: int) -> None:
    """`in_blocks`, for a `loop(first, last)` that needs no scratch space."""
    in_blocks(lambda _, first, last: loop(first, last), count, work)
