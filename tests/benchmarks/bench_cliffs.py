"""Jobs that could cost far more than a similar one, the wait after Ctrl-C, and a first solve."""

import os
import signal
import subprocess
import sys
import time
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import shortest_path
from timing import duration, show, timed, times

import lpmdp
from lpmdp import Wasserstein

FIRST_SOLVE = """
import sys, time, numpy, lpmdp.jit
size, engine, metric = int(sys.argv[1]), sys.argv[2], sys.argv[3]
if engine != "default":
    lpmdp.jit.INTERPRETED_WORK = {"interpreted": 10**15, "compiled": -1}[engine]
rng = numpy.random.default_rng(size)
laws, rewards = rng.dirichlet(numpy.ones(size), (size, 3)), rng.normal(size=(size, 3))
model, began = lpmdp.MDP(laws, rewards, 0.9, states=range(size)), time.process_time()
lpmdp.solve(model, lpmdp.Wasserstein(1, metric=metric))
print(time.process_time() - began)
"""


def network(size):
    """Random moves with rewards of their own, under the graph's distances and under their table."""
    rng = np.random.default_rng(size)
    shape = {"shape": (3 * size, size), "density": 10 / size, "rng": rng}
    laws = sparse.random_array(**shape) + sparse.kron(sparse.eye_array(size), np.ones((3, 1)))
    laws = sparse.csr_array(laws / laws.sum(axis=1)[:, None])
    rewards = sparse.csr_array((rng.normal(size=laws.nnz), laws.indices, laws.indptr), laws.shape)
    moves = sparse.csr_array(sum(laws[action::3] for action in range(3)))
    table = shortest_path(moves, directed=False, unweighted=True)
    ball = partial(Wasserstein, 1, support="listed")
    return lpmdp.MDP(laws, rewards, 0.98), ball(metric="graph"), ball(metric=table)


def grid(size, radius, order, support):
    """The graph of a grid, and its coordinates."""
    side = round(size**0.5)
    ball = partial(Wasserstein, radius, order, support=support)
    model = lpmdp.load("slippery-grid", width=side, height=side)
    return model, ball(metric="graph"), ball(metric="manhattan")


def restart(size, metric=None):
    """A queue that starts anywhere when it is full, with listed support and with any."""
    laws = sparse.diags_array([0.45, 0.55], offsets=[-1, 1], shape=(size, size)).tolil()
    laws[0, 0], laws[-1] = 0.45, np.full(size, 1 / size)
    cost = np.sqrt(np.arange(size) / size)[:, None]
    model = lpmdp.MDP(laws.tocsr(), cost, 0.95, states=range(size), sense="min")
    return model, *(Wasserstein(0.5, metric=metric, support=x) for x in ("listed", "all"))


JOBS = {
    "network, listed: graph / matrix": network,
    "grid, listed: graph / coordinates": partial(grid, radius=0.5, order=1, support="listed"),
    "grid, order inf: graph / coordinates": partial(grid, radius=1, order="inf", support="all"),
    "long row: listed / all": restart,
    "long row on a graph: listed / all": partial(restart, metric="graph"),
}


def longest_wait(job):
    """The longest time for which `job` would leave a signal, such as Ctrl-C, unanswered."""
    moments = [time.perf_counter()]
    signal.signal(signal.SIGALRM, lambda *_: moments.append(time.perf_counter()))
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    job()
    signal.setitimer(signal.ITIMER_REAL, 0)
    return np.diff([*moments, time.perf_counter()]).max()


def beside_its_neighbour(name, size):
    model, *balls = JOBS[name](size)
    jobs = [partial(lpmdp.solve, model, ball) for ball in balls]
    wait = max(map(longest_wait, jobs))  # This also loads the compiled loops.
    (ours, found), (theirs, wanted) = map(timed, jobs)
    if name.startswith("long row"):  # Nature can do less on listed outcomes.
        assert (found.value <= wanted.value + 1e-6).all()
    else:
        assert np.allclose(found.value, wanted.value, rtol=0, atol=1e-6)
    return duration(ours), duration(theirs), times(ours, theirs), duration(wait)


def from_nothing(size, engine, metric="euclidean"):
    with TemporaryDirectory() as empty:
        command = [sys.executable, "-c", FIRST_SOLVE, str(size), engine, metric]
        environment = os.environ | {"NUMBA_CACHE_DIR": empty}
        return float(subprocess.check_output(command, env=environment, cwd=empty))


def first_solve(size):
    default, *either = (from_nothing(size, x) for x in ("default", "interpreted", "compiled"))
    return *map(duration, (default, *either)), times(default, min(either))


show(
    "Beside a similar job",
    ["job", "states", "first", "second", "ratio", "longest wait for Ctrl-C"],
    beside_its_neighbour,
    zip(JOBS, [500, 4096, 4096, 20_000, 20_000], strict=True),
)
show(
    "A first solve, with nothing compiled",
    ["states", "default", "interpreted", "compiled", "default / the quicker"],
    first_solve,
    [(100,), (450,)],
)
show(
    "Compiling, for a robust solve that then takes milliseconds",
    ["metric", "processor time"],
    lambda metric: [duration(from_nothing(100, "compiled", metric))],
    [("euclidean",), ("graph",)],
)
