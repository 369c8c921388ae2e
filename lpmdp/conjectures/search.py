"""`search`: from a request to a search problem, its rounds, and the shrinking of their find."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from lpmdp.conjectures.conjecture import BuiltInClaim, Conjecture
from lpmdp.conjectures.driver import Budget, Checkpoint, run
from lpmdp.conjectures.expression import Expression
from lpmdp.conjectures.function import PythonConjecture
from lpmdp.conjectures.instances.space import SearchSpace
from lpmdp.conjectures.problem import NOISE, SearchProblem
from lpmdp.conjectures.quantities import NAMES
from lpmdp.conjectures.result import SearchResult
from lpmdp.conjectures.robust import RobustSearch
from lpmdp.conjectures.rounds import SearchPlan
from lpmdp.conjectures.shrinking import best_rounding, shrinking
from lpmdp.errors import InputError
from lpmdp.files import PathLike
from lpmdp.model.parameters import number, several, whole
from lpmdp.theory.claims import CLAIMS
from lpmdp.theory.verdicts import Claim

MOST_JOBS, FINEST_GRID = 256, 100


def search(
    claim: Any = None,
    space: SearchSpace | None = None,
    *,
    maximize: Any = None,
    assume: Any = (),
    drop: Any = (),
    instances: Any = None,
    seconds: Any = None,
    exhaustive: Any = None,
    seed: int = 0,
    jobs: int = 1,
    cluster: Any = None,
    resume: PathLike | None = None,
) -> SearchResult:
    """Look for a small instance that refutes `claim`, or one that maximises a quantity.

    Args:
        claim: An expression such as `"gap <= 0.9 * bound"`, the id of a built-in claim, or a
            function of an `Instance`. The function returns whether the conjecture holds, or a
            pair `(left, right)` for left ≤ right, which gives the optimiser a margin to climb.
        space: The instances to try.
        maximize: Instead of a claim, an expression or a function that gives a number.
        assume: Further hypotheses, as expressions or functions.
        drop: The ids of hypotheses to do without.
        instances: The most instances to try. The result then depends on the seed alone.
        seconds: The longest time to search. Rounding and shrinking come on top.
        exhaustive: A denominator n: judge every instance of a grid with steps of 1/n, exactly.
        seed: Of all random choices.
        jobs: The number of local processes; no more are started than there are cores.
        cluster: A Dask cluster, or the address of its scheduler.
        resume: A file that keeps the state of the search, and continues it if it exists.
            `instances` then includes the earlier runs.

    >>> result = search("gap <= 0.999 * bound", seed=1)
    >>> result.found, len(result.instance.model.states)
    (True, 2)
    """
    grid = None if exhaustive is None else whole(exhaustive, "exhaustive", 1, FINEST_GRID)
    problem = search_problem(claim, maximize, space, several(assume), several(drop), bool(grid))
    plan = SearchPlan(problem, whole(seed, "seed", 0), grid)
    jobs = whole(jobs, "jobs", 1, MOST_JOBS)
    if jobs > 1 and cluster is not None:
        raise InputError("a cluster has its own workers. Leave out --jobs or --cluster.")
    points, grid_words = problem.grid(grid) if grid else ((), "")

    budget = _budget(plan, instances, seconds, len(points))
    if not grid and (jobs > 1 or seconds is not None):
        problem.warm_up()  # Compiling should neither use up the time nor happen in every worker.
    checkpoint = Checkpoint(resume, plan)
    totals, interrupted = run(plan, budget, jobs, cluster, checkpoint)

    candidate, best = totals.find, totals.best
    if candidate is None and best and grid:
        candidate = points[best.place]
    elif candidate is None and best:
        candidate = best_rounding(problem, best.place, np.array(best.genes), best.score)
    case = None if candidate is None else problem.judge(candidate)
    # Shrinking may leave the grid, and takes time. So on a grid, or after Ctrl-C, only a
    # counterexample is shrunk.
    if case and (case.refutes or not (grid or interrupted)):
        try:
            for simpler in shrinking(problem, candidate, case):
                case = simpler
        except KeyboardInterrupt:
            interrupted = True
    return SearchResult(
        statement=problem.statement,
        description=problem.description(),
        maximizing=problem.maximizing,
        instance=case,
        tried=totals.tried,
        met=totals.met,
        seconds=checkpoint.seconds,
        seed=plan.seed,
        interrupted=interrupted,
        grid=grid_words,
        grid_size=len(points),
        undecided=totals.undecided,
        coverage="" if grid else problem.coverage(min(totals.rounds, len(problem.shapes))),
        seemed_to_fail=bool(best and best.score > NOISE and not (grid or problem.maximizing)),
    )


def _budget(plan: SearchPlan, instances: Any, seconds: Any, grid_size: int) -> Budget:
    most = math.inf if instances is None else whole(instances, "instances", 1, 10**18)
    if plan.grid:
        most = min(most, grid_size)
    elif instances is None and seconds is None:
        most = plan.problem.default_batches * plan.problem.batch_size
    longest = math.inf if seconds is None else float(number(seconds, "seconds", 0, 10**9))
    return Budget(most, longest)


def search_problem(
    claim: Any,
    maximize: Any,
    space: SearchSpace | None,
    assume: Sequence[Any],
    drop: Sequence[str],
    on_grid: bool,
) -> SearchProblem[Any]:
    """See `search` for the arguments."""
    if (claim is None) == (maximize is None):
        raise InputError(
            "give either a claim or a quantity to maximise, such as --claim 'gap <= 0.9 * bound' "
            "or --maximize 'gap / bound'."
        )
    if not isinstance(space, SearchSpace | None):
        raise InputError(f"the space is a {type(space).__name__}. Use `lpmdp.SearchSpace`.")
    if isinstance(claim, str) and re.fullmatch(r"[a-zA-Z]+(-[\w.]+)+", claim.strip()):
        claim = _built_in(claim.strip().lower())
    if isinstance(claim, SearchProblem):
        if assume:
            raise InputError(f"{claim.statement} takes no further hypotheses. Leave out --assume.")
        if space:
            raise InputError(
                f"{claim.statement} has a space of its own. Leave out the space options."
            )
        problem = claim
    else:
        given, role = (maximize, "maximize") if claim is None else (claim, "claim")
        conjecture = _conjecture_of(given, role, on_grid)
        assumed = tuple(_conjecture_of(hypothesis, "assume", on_grid) for hypothesis in assume)
        space = space or SearchSpace()
        problem = RobustSearch(conjecture, assumed, space.for_grid() if on_grid else space)
    return problem.without([str(name).strip().lower() for name in drop]) if drop else problem


def _conjecture_of(given: Any, role: str, on_grid: bool) -> Conjecture:
    """What the user gave as the argument `role` of `search`."""
    if isinstance(given, Claim):
        return BuiltInClaim(given)
    if isinstance(given, str):
        return Expression(given, role == "maximize")
    if callable(given):
        return PythonConjecture(given, role, on_grid)
    raise InputError(f"`{role}` is {given!r}. Give an expression in quotes, or a function.")


def _built_in(name: str) -> Any:
    if name in CLAIMS:
        return CLAIMS[name]
    from lpmdp.conjectures.delegation import SEARCHES

    if name in SEARCHES:
        return SEARCHES[name]
    raise InputError(
        f"unknown claim {name!r}. Choose from: {', '.join([*CLAIMS, *SEARCHES])}. Or write a "
        f"comparison of: {', '.join(NAMES)}."
    )
