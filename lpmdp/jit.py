"""One source for three engines: numba, plain Python on floats, and plain Python on rationals.

A function marked `@compilable` stays an ordinary function, so it runs on arrays of rationals as
it is. It allocates nothing, fills output arguments, and holds no float literal unless it is meant
for floats alone. `fastest` chooses the engine for float arguments.
"""

import gc
import gzip
import hashlib
import logging
import os
import pickle
import sys
import threading
import time
import timeit
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from types import FunctionType, ModuleType
from typing import Any, TypeVar, cast

import numpy as np

from lpmdp.threads import in_background

Function = TypeVar("Function", bound=Callable[..., Any])

#: Loading numba costs about as much as interpreting this many operations.
INTERPRETED_WORK = 400_000
#: Compiling this many bytes of bytecode takes about as long as loading numba.
_BYTECODE = 2100
#: A helper of fewer bytes is optimised by itself, for speed. A larger one only as part of its loop.
_SMALL = 3000

_inline: dict[Any, bool] = {}
_registered: set[Any] = set()
_compiled: dict[Any, Any] = {}
_helper_code: dict[Any, Any] = {}
_lock = threading.Lock()
_work_done: dict[Any, float] = {}


def compilable(function: Function) -> Function:
    """Mark a function that numba may compile, alone or as a helper of another."""
    _inline[function] = False
    return function


def inlined(function: Function) -> Function:
    """Like `compilable`, for a small helper in an inner loop."""
    _inline[function] = True
    return function


@inlined
def signed(index: Any) -> int:
    """An entry of an array of indices, as an integer that is safe to compute with.

    Under numba `int` leaves an unsigned number unsigned, and a variable that is at times unsigned
    and at times signed can become a float. Adding 0 gives it a sign.
    """
    return int(index) + 0


@cache
def without(function: Function, *flags: str) -> Function:
    """A copy in which these global flags are false. numba skips the branches that they guard."""
    plain = cast(FunctionType, function)
    if not any(set(flags) & set(helper.__code__.co_names) for helper in _call_tree(plain, {})):
        return function
    scope = plain.__globals__ | dict.fromkeys(flags, False)
    for name in plain.__code__.co_names:
        if isinstance(scope.get(name), FunctionType) and scope[name] in _inline:
            scope[name] = without(scope[name], *flags)
    copy = FunctionType(plain.__code__, scope, argdefs=plain.__defaults__)
    copy.__qualname__ = "_not_".join([plain.__name__, *flags])  # Machine code is linked by name.
    _inline[copy] = _inline[plain]
    return cast(Function, copy)


def fastest(function: Function, work: int, *, exact: bool = False) -> Function:
    """`function` on the better engine for about `work` operations. Both give identical results.

    It is interpreted until that has taken as long as compiling would, which costs at most about
    twice what foresight would. The time is measured, since pruning can save most of the `work`.
    """
    if exact:
        return function
    if _repays_numba(function, work):
        return compiled(function)

    def interpreted(*arguments: Any) -> Any:
        if _repays_numba(function, 0):
            return compiled(function)(*arguments)
        began = time.thread_time()
        with np.errstate(all="ignore"):  # Loops may count on ∞ and NaN, as machine code can.
            result = function(*arguments)
        done = (time.thread_time() - began) / _operation_seconds()
        _work_done[function] = _work_done.get(function, 0) + done
        return result

    return cast(Function, interpreted)


def _repays_numba(function: Any, work: int) -> bool:
    """Whether the interpreting so far, and `work` more, cost more than machine code would."""
    if function in _compiled or INTERPRETED_WORK < 0:
        return True
    loading = 0 if _compiled else INTERPRETED_WORK
    if work + sum(_work_done.copy().values()) < loading:
        return False
    own = _work_done.get(function, 0) + work / 4  # Guessing too high is the dearer mistake.
    return own > loading + INTERPRETED_WORK * _size(function) / _BYTECODE or _is_cached(function)


@cache
def _operation_seconds() -> float:
    """What this machine takes to interpret an operation: a few sums of entries of an array."""
    entries = {"a": np.zeros(4)}
    return min(timeit.repeat("a[0] = a[1] * a[2] + a[3]", number=200, globals=entries)) / 50


def compiled(function: Function) -> Function:
    """`function` compiled by numba, releasing the GIL, and cached on disk where possible."""
    if function not in _compiled:
        with _lock:
            if function not in _compiled:
                _compiled[function] = _dispatcher(cast(FunctionType, function))
    return cast(Function, _compiled[function])


def _dispatcher(function: FunctionType) -> Any:
    """All that lpmdp asks of numba. Some of it is private, so pyproject.toml caps the version.

    numba's own cache raises on a damaged file or a full disk, and misses edits to helpers and
    constants in other files. So the dispatcher gets a cache of ours, which may fail freely.
    """
    import numba
    from numba.core import caching, codegen, compiler, serialize
    from numba.extending import register_jitable

    def layout(kind: Any) -> Any:
        """A type in full: numba's name for a named tuple leaves out the names of its fields."""
        parts = getattr(kind, "types", ())
        return str(kind), getattr(kind, "fields", ()), [layout(part) for part in parts]

    def file_for(signature: Any, codegen: Any) -> Path:
        processor = codegen.magic_tuple()
        return _cache_folder(function) / _digest([processor, *map(layout, signature)])

    class Cache(caching.NullCache):  # type: ignore[misc]
        def load_overload(self, signature: Any, context: Any) -> Any:
            context.refresh()
            with suppress(Exception):  # Missing or damaged: gzip's checksum guards every byte.
                code = gzip.decompress(file_for(signature, context.codegen()).read_bytes())
                return compiler.CompileResult._rebuild(context, *pickle.loads(code))
            logging.getLogger("lpmdp").info("Compiling for this machine, which takes some seconds.")
            return None

        def save_overload(self, signature: Any, result: Any) -> None:
            if not result.library.has_dynamic_globals:  # Addresses hold in this process alone.
                code = gzip.compress(serialize.dumps(result._reduce()), compresslevel=1)
                _store(file_for(signature, result.codegen), code)

    class HelperCode(codegen.JITCodeLibrary):  # type: ignore[misc]
        """A helper only ever runs inside a loop, so it needs no machine code of its own."""

        is_small = False

        def _optimize_functions(self, module: Any) -> None:
            module.data_layout = self._codegen._data_layout
            if not self.is_small:
                super()._optimize_functions(module)

        def _optimize_final_module(self) -> None:
            if self.is_small:
                super()._optimize_final_module()

        def _finalize_final_module(self) -> None:
            self._finalized = True

    class Flags(compiler.Flags):  # type: ignore[misc]
        """numba compares these whenever it types a call, and its own way is slow."""

        def __eq__(self, other: Any) -> bool:
            return bool(self._values == other._values)

        def __hash__(self) -> int:
            return 0

    class HelperCompiler(compiler.Compiler):  # type: ignore[misc]
        """Compiles a helper once for its types. numba would again for each caller's options."""

        def compile_extra(self, helper: FunctionType) -> Any:
            state, key = self.state, (helper, *self.state.args)
            if key not in _helper_code:
                state.flags = Flags(state.flags)
                state.flags.no_compile = True
                state.library = HelperCode(state.targetctx.codegen(), helper.__name__)
                state.library.is_small = _size(helper) < _SMALL
                # numba knows code by its entry point, which must be a built-in but is not called.
                code = super().compile_extra(helper)._replace(entry_point=[].copy)
                state.targetctx.insert_user_function(code.entry_point, code.fndesc, [code.library])
                _helper_code[key] = code
            return _helper_code[key]._replace(metadata={})

    # Without reference counting, passing a tuple of arrays to a helper costs nothing.
    options = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
    for helper in _call_tree(function, {}).keys() - _registered:
        inline = _inline[helper]
        register_jitable(forceinline=inline, pipeline_class=HelperCompiler, **options)(helper)
        _registered.add(helper)
    dispatcher = numba.njit(nogil=True, **options)(function)
    dispatcher._cache, build = Cache(), partial(_without_collecting, dispatcher.compile)
    # In the caller's thread, Ctrl-C would wait for LLVM and could be lost in its callbacks.
    dispatcher.compile = lambda signature: in_background(build, signature).result()
    return dispatcher


def _without_collecting(build: Callable[[Any], Any], signature: Any) -> Any:
    """Keep the garbage collector from visiting the compiler's many objects again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        return build(signature)
    finally:
        if was_enabled:
            gc.enable()


def _store(file: Path, code: bytes) -> None:
    """Write the file whole, or warn that it could not be."""
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=file.parents[1]) as folder:
            scratch = Path(folder, file.name)
            scratch.write_bytes(code)
            scratch.replace(file)
    except OSError as error:
        logging.getLogger("lpmdp").info(
            "The compiled code cannot be kept in %s (%s), so later runs compile again. "
            "Set NUMBA_CACHE_DIR to a folder that can be written.",
            file.parents[1],
            error.strerror,
        )


@cache
def _size(function: FunctionType) -> int:
    return sum(len(helper.__code__.co_code) for helper in _call_tree(function, {}))


@cache
def _is_cached(function: FunctionType) -> bool:
    with suppress(OSError):
        return any(_cache_folder(function).iterdir())
    return False


@cache
def _cache_folder(function: FunctionType) -> Path:
    """Named after all that the machine code depends on, but for the processor and the arguments.

    It is not beside the source, where pip would leave it behind to shadow a later install.
    """
    from importlib.metadata import version

    from platformdirs import user_cache_path

    inputs: list[object] = [sys.version, version("numba"), Path(__file__).read_bytes()]
    for helper, used in _call_tree(function, {}).items():
        inputs += [helper.__name__, Path(helper.__code__.co_filename).read_bytes()]
        for value in [*used, *(helper.__defaults__ or ())]:
            if isinstance(value, type):  # A named tuple, which the loop may build.
                inputs += [getattr(value, name, ()) for name in ("_fields", "_field_defaults")]
            elif not (callable(value) or isinstance(value, ModuleType)):
                inputs.append(pickle.dumps(value))  # numba freezes a constant into the code.
    root = os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("lpmdp")
    return Path(root, f"{function.__name__}-{_digest(inputs)}")


def _digest(parts: list[object]) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _call_tree(function: FunctionType, tree: dict[Any, list[Any]]) -> dict[Any, list[Any]]:
    """`function` and its helpers, each with what it uses as `name` or as `module.name`."""
    names, scope = function.__code__.co_names, function.__globals__
    used = tree[function] = [scope[name] for name in names if name in scope]
    modules = [value for value in used if isinstance(value, ModuleType)]
    used += [vars(module)[name] for module in modules for name in names if name in vars(module)]
    for value in used:
        if isinstance(value, FunctionType) and value in _inline and value not in tree:
            _call_tree(value, tree)
    return tree
