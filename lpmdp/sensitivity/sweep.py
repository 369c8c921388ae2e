"""`sweep`: how the value, the gap, the bounds and the policy depend on the radius."""

from fractions import Fraction
from typing import Any

from lpmdp import limits
from lpmdp.ambiguity.ball import Ball
from lpmdp.ambiguity.wasserstein import Wasserstein
from lpmdp.errors import InputError
from lpmdp.model.mdp import MDP
from lpmdp.model.parameters import whole
from lpmdp.progress import tracked
from lpmdp.sensitivity.radii import read_radii
from lpmdp.sensitivity.result import Sweep
from lpmdp.sensitivity.tables import NO_SWITCHES
from lpmdp.sensitivity.undiscounted import UndiscountedSweep
from lpmdp.solvers.continuation import Continuation, with_radius
from lpmdp.solvers.criteria import UNDISCOUNTED, read_criterion
from lpmdp.solvers.problem import RobustProblem, require_model
from lpmdp.solvers.solve import read_tolerance, solve_problem
from lpmdp.theory.truth import read_true_kernel

#: Each switch takes several solves. By default, as many are located as this number divided by
#: the size of the model, and at least `_FEWEST_SWITCHES`.
SWITCH_WORK, _FEWEST_SWITCHES = 20_000_000, 20
#: Without a discount each solve starts from nothing, and takes about this many times as long.
_COLD_START = 10
#: Keeping a stage takes the memory of at least this many states.
_STAGE_ENTRIES = 20


def sweep(
    model: MDP,
    radii: Any,
    ball: Ball | None = None,
    *,
    true: MDP | None = None,
    max_switches: int | None = None,
    backend: str = "auto",
    solver: str | None = None,
    exact: bool = False,
    tolerance: Any = 1e-8,
    criterion: str = "discounted",
    horizon: int | None = None,
    terminal_rewards: Any = None,
    reach: Any = None,
    avoid: Any = None,
) -> Sweep:
    """Solve `model` at many radii, each solve starting from the last ones.

    Args:
        model: The problem.
        radii: Numbers, or text such as `"0:1:0.1"` (both ends included) or `"0, 1/2, 2"`.
        ball: Any ball with a radius, which is replaced. By default the model's own, or else the
            Wasserstein ball of order 1.
        true: As for `verify`: the model that gaps are measured from.
        max_switches: The most switches to locate. By default, fewer the larger the model is.
        backend: As for `solve`, like `solver`, `exact` and `tolerance`. Slopes and switches come
            from the exact `curve` where that is quick or, with `exact`, within its limit.
        criterion: As for `solve`, like `reach` and `avoid`. Without a discount there are no slopes.
        horizon: As for `solve`, like `terminal_rewards`. Values, policies and switches are then
            those of the first stage, and the bound is that of Lemma 4.2.

    >>> import lpmdp
    >>> result = sweep(lpmdp.load("coin-toss"), "0:1:0.1")
    >>> round(result.stable_radius, 6), result.switches[0].state
    (0.570307, 4)
    """
    require_model(model)
    grid = read_radii(radii)
    goal = read_criterion(
        model,
        criterion,
        horizon=horizon,
        terminal_rewards=terminal_rewards,
        reach=reach,
        avoid=avoid,
    )
    goal.require("`sweep`", "discounted", "finite-horizon", *UNDISCOUNTED)
    if ball is None:
        ball = model.ball or Wasserstein()
    own = (getattr(given, "radius", None) for given in (ball, model.ball))
    by_pair = not all(isinstance(radius, Fraction | None) for radius in own)
    ball = with_radius(ball, grid[-1]) if isinstance(ball, Ball) else ball
    widest = RobustProblem.of(model, ball, backend, solver, criterion=goal)
    size, remedy = len(grid) * len(model.choices), "Use fewer radii."
    limits.require(size, limits.DENSE_ENTRIES, "(radius, state, action) triples", remedy)
    path = Continuation(widest)
    if not path.starts_warm:
        size = len(grid) * goal.stages * max(len(model.states), _STAGE_ENTRIES)
        limits.require(size, limits.DENSE_ENTRIES, "(radius, stage, state) triples", remedy)
    if max_switches is not None and widest.is_shared:
        raise InputError(f"{NO_SWITCHES} Leave out --max-switches (max_switches=).")
    if max_switches is None:
        size = len(model.listing.successor) + 20 * len(model.choices)
        size *= max(goal.stages // 4, 1) if goal.uses_discount else _COLD_START
        max_switches = max(SWITCH_WORK // size, _FEWEST_SWITCHES)
    most, true_kernel = whole(max_switches, "max_switches", 0), read_true_kernel(model, true)
    allowed = read_tolerance(tolerance)

    answers = tuple(
        solve_problem(path.problem(radius), exact=exact, tolerance=allowed)
        if exact or not path.starts_warm
        else path.solve(radius, float(allowed))
        for radius in tracked(grid, "Sweeping", "radii")
    )
    kind = Sweep if goal.uses_discount else UndiscountedSweep
    return kind(grid, widest, ball, true_kernel, allowed, most, answers, by_pair)
