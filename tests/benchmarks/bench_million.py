"""Random models of 5 actions and 20 successors: time and memory, from arrays to values.

Each tool runs in a process of its own, twice, since the first run pays for fresh memory. The peak
includes the given arrays, which take 1.3 GB at a million states. They are dropped once a model is
built, and lpmdp then has its own copy. The row of a million states needs `--large`.
"""

import resource
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from scipy.sparse import csr_array
from timing import OPTIONS, clock, duration, show, times

import lpmdp

ACTIONS, SUCCESSORS, DISCOUNT = 5, 20, 0.9


def random_sparse(size):
    """Made without a second copy of any array, which would set the peak."""
    rng, pairs = np.random.default_rng(0), size * ACTIONS
    laws = rng.random((pairs, SUCCESSORS))
    laws /= laws.sum(axis=1, keepdims=True)
    successors = rng.integers(size, size=laws.size, dtype=np.int32)
    starts = np.arange(pairs + 1, dtype=np.int32) * SUCCESSORS
    matrix = csr_array((laws.ravel(), successors, starts), (pairs, size))
    matrix.sum_duplicates()
    return matrix, rng.random((size, ACTIONS))


def ours(given):
    return lpmdp.solve(lpmdp.MDP(*given.pop(), DISCOUNT)).value


def quantecon(given):
    import peers  # Only here, so that our process is not charged for its memory.
    from families import Arrays

    laws, rewards = given.pop()
    return peers.quantecon(Arrays(laws, rewards, range(len(rewards)), {}), DISCOUNT, method="mpi")


def run(tool, size):
    seconds = []
    for states in 1000, size, size:  # The first loads the compiled loops.
        given = [random_sparse(states)]
        began = clock()
        value = tool(given)
        seconds.append(clock() - began)
    return min(seconds[1:]), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024, value


def measure(size):
    runs = []
    for tool in ours, quantecon:
        with ProcessPoolExecutor(1) as process:
            runs.append(process.submit(run, tool, size).result())
    seconds, peaks, values = zip(*runs, strict=True)
    assert np.abs(values[0] - values[1]).max() <= 2e-8
    return *map(duration, seconds), times(*seconds), *(f"{peak / 1e9:.2f} GB" for peak in peaks)


if __name__ == "__main__":
    headers = ["states", "lpmdp", "QuantEcon", "ratio", "our peak", "QuantEcon's peak"]
    show("Large random models", headers, measure, zip([10**5] + [10**6] * OPTIONS.large))
