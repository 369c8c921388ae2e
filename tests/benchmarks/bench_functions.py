"""Every public function on a small input, a usual one, and one ten times as large.

Each file in `calls/` lists its `CALLS`. Its name is the title of their table.
"""

import runpy
import tempfile
from contextlib import chdir
from pathlib import Path

from timing import duration, show, timed, times


def measure(name, counting):
    call, seconds = calls[name, counting], []
    call.prepare(call.small)()  # Imports and compiles.
    for size in call.small, call.usual, 10 * call.usual:
        seconds.append(timed(call.prepare(size), 0.05)[0])
    small, usual, tenfold = map(duration, seconds)
    return call.small, small, call.usual, usual, tenfold, times(seconds[2], seconds[1])


headers = "function", "size counts", "small", "time", "N", "at N", "at 10 N", "growth"
files = sorted(Path(__file__).resolve().parent.glob("calls/*.py"))
with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
    for file in files:
        calls = {call[:2]: call for call in runpy.run_path(file)["CALLS"]}
        show(file.stem, headers, measure, calls)
