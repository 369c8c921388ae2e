"""Every public function on a small input, a usual one, and one ten times as large.

Each file in `calls/` lists its `CALLS`. Its name is the title of their table.
"""

import runpy
import signal
import tempfile
from contextlib import chdir
from pathlib import Path

from timing import Stopped, clock, duration, show, timed, times

#: The seconds after which a job is stopped.
PATIENCE = 10


def patiently(job):
    def look(*_):
        if clock() - began > PATIENCE:
            raise TimeoutError

    began = clock()
    signal.signal(signal.SIGALRM, look)
    signal.setitimer(signal.ITIMER_REAL, 1, 1)
    try:
        return timed(job, 0.05)[0]
    except TimeoutError:
        return Stopped(PATIENCE)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def measure(name, counting):
    call = calls[name, counting]
    call.prepare(call.small)()  # Imports and compiles.
    seconds = [patiently(call.prepare(n)) for n in (call.small, call.usual, 10 * call.usual)]
    small, usual, tenfold = map(duration, seconds)
    return call.small, small, call.usual, usual, tenfold, times(seconds[2], seconds[1])


headers = "function", "size counts", "small", "time", "N", "at N", "at 10 N", "growth"
files = sorted(Path(__file__).resolve().parent.glob("calls/*.py"))
with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
    for file in files:
        calls = {call[:2]: call for call in runpy.run_path(file)["CALLS"]}
        show(file.stem, headers, measure, calls)
