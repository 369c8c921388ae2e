"""Every public function on a small input, a usual one, and one ten times as large.

Each file in `calls/` lists its `CALLS`. Name some, as in `bench_functions.py solving`, to pick.
"""

import runpy
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from timing import duration, show, timed, times


def row(call):
    seconds = []
    for size in call.small, call.usual, 10 * call.usual:
        job = call.prepare(size)
        if size != 10 * call.usual:
            job()  # Imports and compiles.
        seconds.append(timed(job, 0.2)[0])
    small, usual, tenfold = map(duration, seconds)
    sizes = f"{call.small:,}", f"{call.usual:,}"
    growth = times(seconds[2] / seconds[1])
    return f"`{call.name}`", call.counting, sizes[0], small, sizes[1], usual, tenfold, growth


folder = Path(__file__).resolve().parent / "calls"
files = [folder / f"{name}.py" for name in sys.argv[1:]] or sorted(folder.glob("*.py"))
with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
    rows = [row(call) for file in files for call in runpy.run_path(file)["CALLS"]]
headers = "function", "size counts", "small", "time", "N", "at N", "at 10 N", "growth"
show("Public functions", headers, rows)
