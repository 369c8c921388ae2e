"""A progress line on standard error, for work that turns out to be long."""

import time
from collections.abc import Collection, Iterator
from typing import Any, Self, TypeVar

Item = TypeVar("Item")

QUIET_SECONDS = 1.0
#: Short enough that a line of 80 columns keeps room for the bar and the figures.
_WITH_TOTAL = "{desc}: {percentage:3.0f}%|{bar}| {n:,} {unit}, {remaining} left{postfix}"
_WITHOUT_TOTAL = "{desc}: {n:,} {unit} [{elapsed}{postfix}]"


class Progress:
    """Counts units of work, and appears on a terminal once the work has lasted a second.

    The bar is made only then, because making one costs more than a small solve.
    """

    def __init__(self, task: str, unit: str, total: int | None = None) -> None:
        self._settings: dict[str, Any] = {"desc": task, "unit": unit, "total": total}
        self._settings["bar_format"] = _WITH_TOTAL if total else _WITHOUT_TOTAL
        self._due = time.monotonic() + QUIET_SECONDS
        self._count = 0
        self._bar: Any = None

    def advance(self, steps: int = 1, **figures: object) -> None:
        """Count `steps` more, and show `figures` beside the count."""
        if self._bar is None:
            if time.monotonic() < self._due:
                self._count += steps
                return
            from tqdm import tqdm

            self._bar = tqdm(
                initial=self._count, leave=False, disable=None, dynamic_ncols=True, **self._settings
            )
        self._bar.set_postfix(figures, refresh=False)
        self._bar.update(steps)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()


def tracked(items: Collection[Item], task: str, unit: str) -> Iterator[Item]:
    """`items`, each of which counts as one unit of work on a progress line."""
    with Progress(task, unit, len(items)) as progress:
        for item in items:
            yield item
            progress.advance()
