"""Searching for counterexamples and extremal instances.

`search.search` turns a request into a `problem.SearchProblem`: `robust` for Wasserstein-robust
MDPs, or `delegation` for the claims about advisors. A robust one has a `conjecture`, which is built
in, an `expression` or a Python `function`, written in the names of `quantities`. Then:

1. `driver` runs seeded `rounds`, here or on workers. Each samples `instances/`, and improves
   them by `evolution`.
2. `screen/` scores whole batches of them in floats, which only suggest.
3. The promising ones are judged in `exact_numbers`. A Python function receives an `instance`, and
   `guard` keeps it to those numbers. A `snapshot` of it must give the same answers.
4. `shrinking` makes the find as simple as it can, and `result` and `checked` report it.
"""
