"""Every command as a whole process, from its start to its exit.

Times leave out the one-off compilation, which makes the first run of this file take some minutes.
"""

import os
import shlex
import subprocess
import sys
import tempfile
from contextlib import chdir
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from timing import duration, show, timed, times

ANNOUNCEMENT = "Compiling for this machine"
VERIFY = "verify coin-toss --radius 0.5"
CERTIFY = "certify coin-toss --radius 0.5 --out proof.json"

# Each job is a command line and words that its output must hold.
SMALL = [
    ("models", "coin-toss"),
    ("info coin-toss", "11 states"),
    ("solve coin-toss --radius 0.5", "0.955923"),
    ("solve machine-replacement --radius 1/4 --exact", "195/17"),
    (VERIFY, "0.737869"),
    ("sweep coin-toss --radii 0:1:0.1", "0.737869"),
    (CERTIFY, "proof.json"),
    ("check proof.json", "Accepted"),
    ("search --claim 'gap <= bound / (1 + discount)'", "Counterexample"),
    ("explain machine-replacement --radius 1/4", "260/17"),
    ("exercise --seed 1 --variants 3 --out homework", "3 variants"),
    ("report coin-toss --radius 0.5 --out report.html", "report.html"),
    ("convert machine-replacement machine.csv", "machine.csv"),
    ("fit log-300.csv --discount 0.8 --out fitted.toml", "300 steps"),
    ("learn coin-toss --radius 0.5 --steps 1000", "coin-toss"),
    ("simulate coin-toss --radius 0.5 --episodes 100", "robust"),
    ("solve service-rate --criterion average --radius 0.1", "average cost"),
    ("solve commute --criterion total --radius 0.1", "bus"),
    ("solve machine-replacement --reach 3 --avoid 0 --sense max --radius 0.1", "keep"),
    ("solve newsvendor --radius 0.25", "noise"),
    ("solve machine-replacement --radius 1/4 --shared", "11.348300"),
    ("curve machine-replacement", "43/20"),
    ("verify coin-toss --set coins=4 --all-radii", "holds"),
    ("exercise forest --vary fire=0.1,0.2 --radius 1/4 --out forests", "2 variants"),
    ("audit machine-replacement", "replace"),
    ("delegate doors --discount 0.9 --epsilon 1/4 --eta 1/10 --period 1", "regret"),
]

# The same, with a size n. Each runs at n and at 10 n.
QUEUE = "queue-admission --set capacity={n}"
RIVER = "river-swim --set length={n} --discount 0.5"
CERTIFY_QUEUE = f"certify {QUEUE} --radius 0.3 --out proof-{{n}}.json"
LARGE = [
    (f"info {QUEUE}", "states", 30_000),
    (f"solve {QUEUE} --radius 0.3", "Error at most", 7_000),
    (f"solve {QUEUE} --radius 0.3 --exact", "Exact", 13),
    (f"verify {RIVER} --radius 0.3", "holds", 10_000),
    (f"sweep {QUEUE} --radii 0:0.6:0.1", "radius", 700),
    (CERTIFY_QUEUE, "proof-", 13),
    ("check proof-{n}.json", "Accepted", 13),
    ("search --claim 'gap <= bound' --instances {n}", "No counterexample", 7_000),
    ("exercise --variants {n} --out homework-{n}", "variants", 3),
    (f"report {QUEUE} --radius 0.3 --out report.html", "report.html", 30),
    (f"convert {QUEUE} queue.csv", "queue.csv", 10_000),
    ("fit log-{n}.csv --discount 0.9 --out fitted.toml", "steps", 30_000),
    ("learn river-swim --radius 0.3 --steps {n}", "river-swim", 1_000_000),
    ("simulate river-swim --radius 0.3 --episodes {n}", "robust", 100_000),
    ("solve service-rate --set capacity={n} --criterion average --radius 0.05", "Error", 1000),
    ("solve commute --set stops={n} --criterion total --radius 0.05", "Error", 1000),
    (f"solve {QUEUE} --reach 0 --avoid {{n}} --radius 0.05", "Error", 1000),
    (f"solve {QUEUE} --horizon 50 --radius 0.3", "Error", 1000),
    (f"solve {QUEUE} --radius 0.3 --shared", "Error", 3000),
    ("solve newsvendor --set capacity={n} --radius 0.25", "noise", 6),
    (f"curve {QUEUE} --up-to 1", "radius", 2),
    (f"explain {QUEUE} --radius 0.3", "dual", 10),
    (f"exercise {QUEUE} --radius 0.3 --out own-{{n}}", "own-", 10),
    (f"audit {QUEUE}", "admit", 10_000),
    ("delegate ring --method monte-carlo --runs {n}", "regret", 7_000),
]
# An empty prefix hides the bytecode of every package, the standard library's too.
CACHES = {"kept": {}, "none": {"PYTHONPYCACHEPREFIX": "empty", "NUMBA_CACHE_DIR": "empty"}}
STARTS = [
    ("--help", "kept", "numpy", "2×"),
    ("check proof.json", "kept", "numpy", "2×"),
    (VERIFY, "kept", "cvxpy", "4×"),
    (VERIFY, "none", "cvxpy", "10×"),
]


def launch(*arguments, **variables):
    environment = os.environ | variables
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    pipe = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen([sys.executable, *arguments], env=environment, **pipe)


@cache
def import_time(module):
    def job():
        with launch("-c", f"import {module}") as process:
            assert process.wait() == 0

    return timed(job, 0.5)[0]


def run(line, expected, *, patient=True, **variables):
    """Run a command and check its output. Returns whether it announced a compilation.

    Unless `patient`, the announcement ends the run, since the compiler takes many seconds.
    """
    output = []
    with launch("-m", "lpmdp", *shlex.split(line), **variables) as process:
        for printed in process.stdout:
            if ANNOUNCEMENT in printed and not patient:
                process.kill()
                return True
            output.append(printed)
    text = "".join(output)
    assert process.returncode == (1 if expected == "Counterexample" else 0), (line, text)
    assert expected in text, (line, text)
    return ANNOUNCEMENT in text


def once(line, expected, **options):
    for word in line.split():
        if word.startswith("log-") and not Path(word).exists():
            write_log(int(Path(word).stem.removeprefix("log-")))
        if line.startswith("check") and word.startswith("proof") and not Path(word).exists():
            size = Path(word).stem.removeprefix("proof-")
            run(CERTIFY_QUEUE.format(n=size) if size.isdigit() else CERTIFY, word)
    return timed(lambda: run(line, expected, **options), 0)


def warm_time(line, expected):
    seconds, compiled = once(line, expected)
    return once(line, expected)[0] if compiled else seconds


def write_log(length):
    """Steps of a walk that drifts with the action, on more states the longer it is."""
    random, size = np.random.default_rng(length), round(length ** (1 / 3))
    state, action = random.integers(size, size=length), random.integers(3, size=length)
    after = np.clip(state + action - random.integers(3, size=length), 0, size - 1)
    steps = {"state": state, "action": action, "next_state": after, "reward": state % 5 - action}
    pd.DataFrame(steps).to_csv(f"log-{length}.csv", index=False)


def start(line, caches, module, _):
    expected, variables = dict(SMALL).get(line, "Commands"), CACHES[caches]
    seconds = min(once(line, expected, **variables)[0] for _ in range(1 if variables else 3))
    return duration(seconds), duration(import_time(module)), times(seconds, import_time(module))


def small(line):
    expected, folder = dict(SMALL)[line], Path(tempfile.mkdtemp(dir="."), "machine-code")
    seconds, announced = once(line, expected, patient=False, NUMBA_CACHE_DIR=str(folder))
    assert announced or not folder.exists(), f"{line} compiled in silence"
    return duration(
        warm_time(line, expected) if announced else seconds
    ), "yes" if announced else "no"


def large(line):
    expected, size = next(job[1:] for job in LARGE if job[0] == line)
    usual, tenfold = (warm_time(line.format(n=n), expected) for n in (size, 10 * size))
    return size, duration(usual), duration(tenfold), times(tenfold, usual)


with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
    headers = "command", "caches", "beside importing", "target", "time", "the import", "ratio"
    show("Starting", headers, start, STARTS)
    show("Small inputs", ["command", "time", "its first run compiles"], small, zip(dict(SMALL)))
    headers = "command", "n", "at n", "at 10 n", "growth"
    show("Large inputs", headers, large, [job[:1] for job in LARGE])
