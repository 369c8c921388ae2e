"""A user's function together with the data that it uses: its digest, and copies of it."""

import inspect
import io
import pickle
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from hashlib import sha256
from types import CellType, MethodType, SimpleNamespace
from typing import Any

import cloudpickle  # type: ignore[import-untyped, unused-ignore]
import numpy as np

#: Where a function can keep things, besides the objects of its own module.
_HOLDERS = list, dict, set, tuple, deque, np.ndarray, SimpleNamespace, CellType, MethodType, partial


@contextmanager
def _by_value(function: Any) -> Iterator[None]:
    """Inside, the function's module is pickled with its code and data, and not by name."""
    module = inspect.getmodule(getattr(function, "func", function))
    if not module or module.__name__ in cloudpickle.list_registry_pickle_by_value():
        yield
        return
    cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        cloudpickle.unregister_pickle_by_value(module)


def digest(function: Any) -> str:
    """It changes when the function is edited, or the code and data of its module that it uses."""
    with _by_value(function):
        return sha256(cloudpickle.dumps(function)).hexdigest()


class Snapshot:
    """A function as it is now. Its copies share only classes, and objects of other libraries."""

    def __init__(self, function: Callable[..., Any]) -> None:
        home, file = getattr(function, "func", function).__module__, io.BytesIO()
        shared: list[Any] = []

        class Pickler(cloudpickle.CloudPickler):  # type: ignore[misc, unused-ignore]
            def persistent_id(self, value: Any) -> int | None:
                is_own = getattr(value, "__module__", "") == home and not isinstance(value, type)
                is_own &= not hasattr(value, "cache_info")  # `functools.cache` has no pickle.
                if is_own or isinstance(value, _HOLDERS) or type(value) in (int, float, str, bytes):
                    return None
                shared.append(value)
                return len(shared) - 1

        with _by_value(function):
            Pickler(file).dump(function)
        self._pickle, self._shared = file.getvalue(), shared

    def restored(self) -> Any:
        """A new copy, which remembers no call that has been made since."""
        shared = self._shared

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, position: int) -> Any:
                return shared[position]

        return Unpickler(io.BytesIO(self._pickle)).load()
