"""How time and memory grow with the states and the cores, and what `verify` adds."""

import hashlib
import json
import os
import resource
import subprocess
import sys
from functools import cache
from pathlib import Path

import families
from timing import OPTIONS, duration, show, timed, times

import lpmdp


def solve_here(family, size):
    """Print the time, the peak memory and a digest of one robust solve in this process."""
    build, ball = getattr(families, family), lpmdp.Wasserstein(0.2)
    lpmdp.solve(build(400).model(0.95), ball)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    arrays = build(size)
    seconds, value = timed(lambda: lpmdp.solve(arrays.model(0.95), ball).value, 0.5)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(
        json.dumps(
            [seconds, peak / 1024, (peak - before) / 1024, hashlib.sha256(value).hexdigest()]
        )
    )


@cache
def solve_apart(family, size, threads):
    command = [sys.executable, "-c", f"import bench_scaling as b; b.solve_here({family!r}, {size})"]
    environment = os.environ | {"LPMDP_THREADS": str(threads)}
    return json.loads(subprocess.check_output(command, env=environment, cwd=Path(__file__).parent))


def growth(family, size):
    seconds, peak, added, digest = solve_apart(family, size, 2)
    tenth, _, added_by_tenth, _ = solve_apart(family, size // 10, 2)
    alone, _, _, same = solve_apart(family, size, 1)
    assert digest == same
    ratios = times(seconds, tenth), times(added, added_by_tenth), times(alone, seconds)
    return duration(seconds), f"{peak:,.0f} MB", *ratios


def tenfold(family, size, discount, radius):
    def seconds(states):
        if family == "lattice":
            model = families.lattice(states).model(discount)
        else:
            model = lpmdp.load(family, length=states, discount=discount)
        return timed(lambda: lpmdp.solve(model, lpmdp.Wasserstein(radius) if radius else None))[0]

    seconds(size // 10)
    tenth, whole = seconds(size // 10), seconds(size)
    return duration(tenth), duration(whole), times(whole, tenth)


def verifying(family, size):
    build, ball = getattr(families, family), lpmdp.Wasserstein(0.5)
    lpmdp.verify(build(400).model(0.5), ball)
    model = build(size).model(0.9)
    solving, _ = timed(lambda: lpmdp.solve(model, ball))
    seconds, verdict = timed(lambda: lpmdp.verify(model, ball).verdict)
    return duration(solving), duration(seconds), times(seconds, solving), verdict


GROWING = [("slippery_grid", 10**5), ("inventory", 10**4), ("inventory", 10**5)]
GROWING += [("slippery_grid", 10**6)] * OPTIONS.large
LONG = [("river-swim", 10**4, 0.99999), ("lattice", 27_000, 0.95), ("lattice", 27_000, 0.999)]
LONG += [("lattice", 15_625, 0.9999), ("river-swim", 50_000, 0.99999)]
LONG += [("river-swim", 10**5, 0.99999)] * OPTIONS.large
VERIFIED = [
    ("inventory", 10**4),
    ("inventory", 10**5),
    ("coin_toss", 1001),
    ("slippery_grid", 10**4),
]

if __name__ == "__main__":
    first = "family", "states", "robust solve"
    headers = *first, "peak memory", "time / a tenth's", "added memory / a tenth's"
    show("Growth", [*headers, "one core / two"], growth, GROWING)
    headers = "family", "states", "α", "ε", "a tenth", "solve", "ratio"
    show("Chains and lattices", headers, tenfold, [(*x, r) for x in LONG for r in (0.0, 0.05)])
    show("Verifying", [*first, "verify", "ratio", "verdict"], verifying, VERIFIED)
