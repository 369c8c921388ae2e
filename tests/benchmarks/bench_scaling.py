"""How time and memory grow with the states and the cores, and what `verify` adds."""

import hashlib
import json
import os
import resource
import subprocess
import sys

import families
from timing import duration, show, timed, times

import lpmdp


def solve_here(family, size):
    """Print the time, the peak memory and a digest of one robust solve in this process."""
    build, ball = getattr(families, family), lpmdp.Wasserstein(0.2)
    lpmdp.solve(build(400).model(0.95), ball)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    arrays = build(size)
    seconds, value = timed(lambda: lpmdp.solve(arrays.model(0.95), ball).value, 2)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(
        json.dumps(
            [seconds, peak / 1024, (peak - before) / 1024, hashlib.sha256(value).hexdigest()]
        )
    )


def solve_apart(family, size, threads):
    command = [sys.executable, __file__, family, str(size)]
    environment = os.environ | {"LPMDP_THREADS": str(threads)}
    return json.loads(
        subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout
    )


def growth(family, sizes):
    last = None
    for size in sizes:
        seconds, peak, added, digest = solve_apart(family, size, 2)
        alone, _, _, same = solve_apart(family, size, 1)
        assert digest == same
        grown = [times(seconds / last[0]), times(added / last[1])] if last else ["", ""]
        yield [
            family.replace("_", " "),
            f"{size:,}",
            duration(seconds),
            f"{peak:,.0f} MB",
            *grown,
            times(alone / seconds),
        ]
        last = seconds, added


def verifying(family, size):
    build, ball = getattr(families, family), lpmdp.Wasserstein(0.5)
    lpmdp.verify(build(400).model(0.5), ball)
    model = build(size).model(0.9)
    solving, _ = timed(lambda: lpmdp.solve(model, ball))
    seconds, verdict = timed(lambda: lpmdp.verify(model, ball).verdict)
    return [
        family.replace("_", " "),
        f"{size:,}",
        duration(solving),
        duration(seconds),
        times(seconds / solving),
        verdict,
    ]


if __name__ == "__main__":
    if sys.argv[1:]:
        solve_here(sys.argv[1], int(sys.argv[2]))
        sys.exit()
    show(
        "Growth",
        [
            "family",
            "states",
            "robust solve",
            "peak memory",
            "time / last",
            "added memory / last",
            "two cores / one",
        ],
        [
            *growth("slippery_grid", [10**4, 10**5, 10**6]),
            *growth("inventory", [10**3, 10**4, 10**5]),
        ],
    )
    show(
        "Verifying",
        ["family", "states", "robust solve", "verify", "ratio", "verdict"],
        [
            verifying(*case)
            for case in [
                ("inventory", 10**4),
                ("inventory", 10**5),
                ("coin_toss", 1001),
                ("slippery_grid", 10**4),
            ]
        ],
    )
