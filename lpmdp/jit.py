"""One source for three engines: numba, plain Python on floats, and plain Python on rationals.

A function marked `@compilable` stays an ordinary function, so it runs on arrays of rationals as
it is. It allocates nothing, fills output arguments, and holds no float literal unless it is meant
for floats alone. `fastest` chooses the engine for float arguments.
"""

import hashlib
import logging
import os
import sys
import threading
from collections import Counter
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

#: Loading numba costs about as much as interpreting this many inner-loop steps, so a process
#: interprets until it has spent them. Both engines round alike and give identical results.
INTERPRETED_WORK = 400_000
#: Compiling costs so many times more than loading.
_COMPILING = 30

# Without reference counting, passing a tuple of arrays to a helper costs nothing.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}

_inline: dict[Any, bool] = {}
_registered: set[Any] = set()
_compiled: dict[Any, Any] = {}
_lock = threading.Lock()
_work_done: Counter[Any] = Counter()


def compilable(function: Function) -> Function:
    """Mark a function that numba may compile, alone or as a helper of another."""
    _inline[function] = False
    return function


def inlined(function: Function) -> Function:
    """Like `compilable`, for a small helper in an inner loop."""
    _inline[function] = True
    return function


def fastest(function: Function, work: int, *, exact: bool = False) -> Function:
    """`function` on the engine that finishes about `work` inner-loop steps soonest."""
    if exact:
        return function
    if function not in _compiled:
        _work_done[function] += work
        total = sum(list(_work_done.values()))
        if total <= INTERPRETED_WORK:
            return function
        # A function that does little of the work is never worth the compiler.
        is_worth_compiling = (
            total > _COMPILING * INTERPRETED_WORK and _work_done[function] > INTERPRETED_WORK
        )
        if not (is_worth_compiling or _is_cached(function)):
            return function
    return compiled(function)


def compiled(function: Function) -> Function:
    """`function` compiled by numba, releasing the GIL, and cached on disk where possible."""
    if function not in _compiled:
        with _lock:
            if function not in _compiled:
                _compiled[function] = _dispatcher(cast(FunctionType, function))
    return cast(Function, _compiled[function])


def _dispatcher(function: FunctionType) -> Any:
    import numba
    from numba.extending import register_jitable

    for helper in _call_tree(function, set()) - _registered:
        register_jitable(forceinline=_inline[helper], **_OPTIONS)(helper)
        _registered.add(helper)

    renamed = FunctionType(function.__code__, function.__globals__, function.__name__)
    renamed.__qualname__ = _cache_name(function)
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(_cache_folder())
    try:
        dispatcher = numba.njit(nogil=True, cache=True, **_OPTIONS)(renamed)
    except RuntimeError:  # No cache folder is writable.
        dispatcher = numba.njit(nogil=True, **_OPTIONS)(renamed)
    finally:
        numba.config.CACHE_DIR = usual
    _announce_compilations()
    return dispatcher


def _cache_folder() -> Path:
    """Not beside the code, where pip would leave it behind to shadow a later install."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("lpmdp"))


def _cache_name(function: FunctionType) -> str:
    """A name that changes with every file in the call tree. numba watches only the outermost."""
    modules = {helper.__module__ for helper in _call_tree(function, set())} | {__name__}
    files = sorted(Path(str(sys.modules[module].__file__)) for module in modules)
    digest = hashlib.sha256(b"".join(bytes(file) + file.read_bytes() for file in files))
    return f"{function.__name__}_{digest.hexdigest()[:12]}"


@cache
def _is_cached(function: FunctionType) -> bool:
    return any(_cache_folder().glob(f"*/*{_cache_name(function)}*.nbi"))


def _call_tree(function: FunctionType, seen: set[FunctionType]) -> set[FunctionType]:
    seen.add(function)
    for name in function.__code__.co_names:
        callee = function.__globals__.get(name)
        if isinstance(callee, FunctionType) and callee in _inline and callee not in seen:
            _call_tree(callee, seen)
    return seen


@cache
def _announce_compilations() -> None:
    """Log when numba really compiles one of our loops, as opposed to loading it from the cache."""
    from numba.core import event

    class Announcer(event.Listener):  # type: ignore[misc]
        def on_start(self, started: Any) -> None:
            if started.data["dispatcher"] in list(_compiled.values()):
                logging.getLogger("lpmdp").info("Compiling for this machine; later runs skip this.")

        def on_end(self, ended: Any) -> None:
            pass

    event.register("numba:compile", Announcer())
