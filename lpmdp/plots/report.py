"""`report`: one offline HTML page with the verdicts, tables and plots at every radius."""

import html
import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any

from lpmdp import limits
from lpmdp.ambiguity.ball import Ball
from lpmdp.ambiguity.wasserstein import Wasserstein
from lpmdp.errors import InputError
from lpmdp.files import PathLike, require_folder, write_text
from lpmdp.model.mdp import MDP
from lpmdp.model.parameters import whole
from lpmdp.plots.claims import gap_title
from lpmdp.plots.page import page
from lpmdp.progress import tracked
from lpmdp.sensitivity.radii import read_radii
from lpmdp.sensitivity.result import REPLACED_RADII, Sweep
from lpmdp.sensitivity.sweep import sweep
from lpmdp.solvers.continuation import with_radius
from lpmdp.solvers.criteria import UNDISCOUNTED, read_criterion
from lpmdp.solvers.problem import require_model
from lpmdp.theory.claims import THEORIES
from lpmdp.theory.verification import Verification
from lpmdp.theory.verify import verify_solution

#: Stops of the slider.
MOST_RADII = 201
#: How far the first switch is looked for, where no metric says when a ball holds every law.
_FARTHEST = 16


@dataclass(frozen=True, eq=False)
class Report:
    """The page, and the results on it."""

    html: str = field(repr=False)
    sweep: Sweep
    #: For each radius the verification, or why there is none.
    verifications: tuple[Verification | str, ...] = field(repr=False)

    def save(self, path: PathLike) -> None:
        """Write the page, whole or not at all."""
        _require_page_name(path)
        write_text(path, self.html)

    def _repr_html_(self) -> str:
        return f'<iframe srcdoc="{html.escape(self.html)}" width="100%" height="700"></iframe>'


def _require_page_name(path: PathLike) -> None:
    """Refuse a name that a browser would not open, which also keeps model files safe."""
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path}: a report is a web page. Give a name that ends in .html.")
    require_folder(path)


def report(
    model: MDP,
    ball: Ball | None = None,
    *,
    radii: Any = None,
    true: MDP | None = None,
    out: PathLike | None = None,
    title: str | None = None,
    units: str | None = None,
    backend: str = "auto",
    solver: str | None = None,
    exact: bool = False,
    tolerance: Any = 1e-8,
    seed: int = 0,
    criterion: str = "discounted",
    horizon: int | None = None,
    terminal_rewards: Any = None,
    reach: Any = None,
    avoid: Any = None,
) -> Report:
    """Sweep and verify `model`, and lay the results out on a page with a slider for the radius.

    Args:
        model: The problem.
        ball: Any ball with a radius; by default the model's own, or a Wasserstein ball. The
            slider starts at its radius.
        radii: As for `sweep`. By default ten steps up to twice the ball's largest radius or, if
            it has none, up to the least distance between two states; or past the first switch,
            if that is further.
        true: As for `verify`, like `exact`, `tolerance` and `seed`.
        out: Where to save the page, if anywhere.
        title: The page's heading. By default it has the model's name.
        units: What values are measured in, such as `euros`.
        backend: As for `verify`, like `solver`. With neither, cvxpy checks the compiled solver
            only at the radius that the slider starts at.
        criterion: As for `solve`, like `reach` and `avoid`.
        horizon: As for `solve`, like `terminal_rewards`. The page then shows the first stage.
    """
    if out is not None:
        _require_page_name(out)
    require_model(model)
    goal = {"horizon": horizon, "terminal_rewards": terminal_rewards}
    goal |= {"reach": reach, "avoid": avoid}
    read_criterion(model, criterion, **goal).require(
        "`report`", "discounted", "finite-horizon", *UNDISCOUNTED
    )
    ball, seed = ball or model.ball or Wasserstein(), whole(seed, "seed", 0)
    sweep_at: Callable[..., Sweep] = partial(
        sweep, model, ball=ball, true=true, criterion=criterion, **goal
    )
    grid, start = _slider(model, ball, radii, sweep_at)
    swept = sweep_at(grid, backend=backend, solver=solver, exact=exact, tolerance=tolerance)
    solutions = [swept.steady_solution(k) for k in range(len(grid))]

    verifications: list[Verification | str] = []
    wider = None
    for k in tracked(range(len(grid))[::-1], "Verifying", "radii"):
        checker = backend.strip().lower() if k == start else swept.problem.backend
        try:
            wider = verify_solution(
                solutions[k], swept.true_kernel, checker, tolerance, seed, wider=wider
            )
            verifications.insert(0, wider)
        except InputError as refusal:  # Such as too large a model. The sweep still stands.
            has_theory = swept.problem.criterion.name in THEORIES
            reason = f"No verdicts and no bounds: {refusal}" if has_theory else swept.bounds.account
            verifications.insert(0, reason)

    title = title or f"{model.name or 'MDP'}: {gap_title(swept.true_kernel is model.kernel)}"
    text = page(swept, solutions, verifications, start, title, units or "")
    result = Report(text, swept, tuple(verifications))
    if out is not None:
        result.save(out)
    return result


def _slider(
    model: MDP, ball: Ball, radii: Any, sweep_at: Callable[..., Sweep]
) -> tuple[tuple[Fraction, ...], int]:
    """The radii, and the position of the one to start at."""
    sets = with_radius(ball, Fraction(0)).around(model)
    own = getattr(ball.completed_by(model.ball), "radius", None)
    asked = [own] if isinstance(own, Fraction) else []
    if own is not None and not asked:
        sets = ball.around(model)
        logging.getLogger("lpmdp").info(REPLACED_RADII)
    if radii is None:
        scale, farthest = 1.0, float(_FARTHEST)
        if balls := sets.wasserstein:
            scale = 2 * float(balls.radius) or balls.geometry.separation
            farthest = 2 * balls.geometry.distances_from(0).max()  # At least the diameter.
        top = 2 * asked[0] if any(asked) else Fraction(f"{scale:.2g}")
        if (first := _first_switch(sweep_at, top, farthest)) >= top:
            step = Fraction(10) ** math.floor(math.log10(first)) / 2
            top = step * math.ceil(1.1 * first / step)
        radii = [top * step / 10 for step in range(11)]
    grid = read_radii([*read_radii(radii), *asked])
    limits.require(len(grid), MOST_RADII, "radii in a report", "Use a longer step.")
    return grid, grid.index(asked[0]) if asked else len(grid) // 2


def _first_switch(sweep_at: Callable[..., Sweep], top: Fraction, farthest: float) -> float:
    """Its radius, or 0 if none is found. Small radii come first, since they are quick to solve."""
    while not (ends := sweep_at([0, top])).problem.is_shared:
        if (first := replace(ends, max_switches=0).stable_radius) or top > farthest:
            return first or 0
        top *= 8
    return 0
