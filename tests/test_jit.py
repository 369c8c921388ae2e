"""The cache of compiled loops can save time, but never changes an answer or fails a job."""

import importlib
import sys
from pathlib import Path

import numpy as np
import pytest

from lpmdp import jit

SOURCES = {
    "toy_constants": """
from typing import NamedTuple
UNITS = 1
TENS = 20
class Pair(NamedTuple):
    near: int
    far: int
""",
    "toy_helpers": """
from lpmdp.jit import inlined
from toy_constants import UNITS
@inlined
def helper():
    return 300 + UNITS
""",
    "toy_loops": """
import toy_constants
from lpmdp.jit import compilable
from toy_helpers import helper
@compilable
def loop(pair):
    return pair.near + helper() + toy_constants.TENS
""",
}
COMPILING = "Compiling for this machine"
MIDDLING, LARGE = 2000, 10**9


@pytest.fixture
def run(tmp_path, monkeypatch, caplog):
    """Runs a toy loop as a new process would. Gives its result, and how it was run."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("NUMBA_CACHE_DIR", "cache")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(jit, "INTERPRETED_WORK", 1000)
    caplog.set_level("INFO", "lpmdp")
    for name, source in SOURCES.items():
        Path(f"{name}.py").write_text(source)

    def run(work=LARGE, far=0, calls=1):
        caplog.clear()
        monkeypatch.setattr(jit, "_work_done", {})
        monkeypatch.setattr(jit, "_compiled", {})
        for name in SOURCES:
            sys.modules.pop(name, None)
        toy = importlib.import_module("toy_loops")
        loop = jit.fastest(toy.loop, work)
        for _ in range(calls):
            result = loop(toy.toy_constants.Pair(near=4000, far=far))
            if toy.loop in jit._compiled:
                return result, "compiled" if COMPILING in caplog.text else "loaded"
        return result, "interpreted"

    return run


def test_only_a_large_job_waits_for_the_compiler(run):
    ways = [run(work)[1] for work in (1, MIDDLING, LARGE, LARGE, MIDDLING, 1)]
    assert ways == ["interpreted", "interpreted", "compiled", "loaded", "loaded", "interpreted"]


def test_a_job_that_outlasts_its_estimate_is_compiled_on_the_way(run):
    assert run(1, calls=50_000) == (4321, "compiled")


def test_each_type_of_argument_has_its_own_code(run):
    assert [run(far=far)[1] for far in (0, 0.5, 0, 0.5)] == 2 * ["compiled"] + 2 * ["loaded"]


@pytest.mark.parametrize(
    ("module", "old", "new", "right"),
    [
        ("toy_constants", "UNITS = 1", "UNITS = 2", 4322),
        ("toy_constants", "TENS = 20", "TENS = 50", 4351),
        ("toy_constants", "near: int\n    far: int", "far: int\n    near: int", 4321),
        ("toy_helpers", "300", "700", 4721),
    ],
)
def test_an_edit_in_another_file_is_noticed(run, module, old, new, right):
    assert run() == (4321, "compiled")
    Path(f"{module}.py").write_text(SOURCES[module].replace(old, new))
    assert run() == (right, "compiled")


def flip_a_bit(code):
    middle = len(code) // 2
    return code[:middle] + bytes([code[middle] ^ 1]) + code[middle + 1 :]


@pytest.mark.parametrize("damage", [lambda _: b"", lambda code: code[:-9], flip_a_bit])
def test_a_damaged_cache_is_rebuilt(run, damage):
    run()
    [file] = Path("cache").glob("*/*")
    file.write_bytes(damage(file.read_bytes()))
    assert [run(), run()] == [(4321, "compiled"), (4321, "loaded")]


def test_a_cache_folder_that_cannot_be_made(run, caplog):
    Path("cache").touch()
    assert run() == (4321, "compiled")
    assert "Set NUMBA_CACHE_DIR" in caplog.text
    assert run(MIDDLING) == (4321, "interpreted")


def test_a_full_disk_leaves_no_file(run, monkeypatch):
    def write_half(file, code, write=Path.write_bytes):
        write(file, code[: len(code) // 2])
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_half)
    assert run() == (4321, "compiled")
    assert not any(path.is_file() for path in Path("cache").rglob("*"))
    assert run(MIDDLING) == (4321, "interpreted")


@jit.compilable
def difference(indices):
    return jit.signed(indices[0]) - jit.signed(indices[1])


def test_a_signed_index_can_go_below_zero():
    indices = np.array([0, 3], np.uint32)
    assert difference(indices) == jit.compiled(difference)(indices) == -3


WITH_EXTRA = True


@jit.compilable
def extra():
    return 10 if WITH_EXTRA else 0


@jit.compilable
def total(x):
    return x + extra()


def test_a_flag_is_off_in_the_helpers_of_the_copy_alone():
    loops = [total, jit.without(total, "WITH_EXTRA")]
    assert [loop(1) for loop in loops] == [jit.compiled(loop)(1) for loop in loops] == [11, 1]
    assert jit.without(total, "WITH_OTHER") is total


def product(numbers):
    return numbers[0] * numbers[1]


@pytest.mark.filterwarnings("error")
def test_an_interpreted_loop_is_as_silent_as_machine_code(monkeypatch):
    monkeypatch.setattr(jit, "_repays_numba", lambda *_: False)
    assert np.isnan(jit.fastest(product, 1)(np.array([np.inf, 0.0])))
