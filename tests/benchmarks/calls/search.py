"""`search` in each of its modes, and `SearchSpace`."""

from functools import partial

from timing import Call

from lpmdp import SearchSpace, search

CLAIM = "gap <= radius * (L_r + discount * L_V_true) * 2 / (1 - discount)"


def surviving(claim, **settings):
    def prepare(count):
        def job():
            result = search(claim, instances=count, **settings)
            assert (result.found, result.tried) == (False, count)

        return job

    return prepare


def refuted(states):
    def job():
        assert search("gap <= instance_bound / 5", SearchSpace(states=states)).found

    return job


CALLS = [
    Call("search(expression)", "instances", 100, 20_000, surviving(CLAIM)),
    Call("search(function)", "instances", 100, 2_000, surviving(lambda i: (i.gap, i.bound))),
    Call("search(exhaustive=2)", "points", 10, 50, surviving(CLAIM, exhaustive=2)),
    Call("search, refuting", "states", 2, 3, refuted),
    Call("SearchSpace", "states", 2, 3, lambda states: partial(SearchSpace, states=states)),
]
