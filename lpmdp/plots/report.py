"""`report`: one offline HTML page with the verdicts, tables and plots at every radius."""

import base64
import html
import logging
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lpmdp import __version__, limits, plots
from lpmdp.ambiguity.ball import Ball
from lpmdp.ambiguity.wasserstein import Wasserstein
from lpmdp.arithmetic.rationals import format_exact, rational
from lpmdp.display import ROWS, as_html, at_most
from lpmdp.errors import InputError
from lpmdp.files import PathLike, require_folder, write_text
from lpmdp.model.labels import label_text
from lpmdp.model.mdp import MDP
from lpmdp.model.parameters import whole
from lpmdp.plots.axes import FEW, case_name, policy_name
from lpmdp.plots.bars import gaps, law_charts, value_chart
from lpmdp.plots.canvas import plain, rendered, styled
from lpmdp.plots.claims import gap_by_radius, gap_title
from lpmdp.plots.solutions import has_grid
from lpmdp.progress import Progress
from lpmdp.sensitivity.radii import read_radii
from lpmdp.sensitivity.result import REPLACED_RADII, Sweep
from lpmdp.sensitivity.sweep import sweep
from lpmdp.sensitivity.switches import Switch
from lpmdp.sensitivity.tables import NO_SWITCHES, switch_blocks
from lpmdp.solvers.continuation import with_radius
from lpmdp.solvers.criteria import UNDISCOUNTED, read_criterion
from lpmdp.solvers.problem import require_model
from lpmdp.solvers.solution import Solution
from lpmdp.theory.claims import THEORIES
from lpmdp.theory.verification import Verification
from lpmdp.theory.verify import verify_solution

#: Stops of the slider.
MOST_RADII = 201
#: How far the first switch is looked for, where no metric says when a ball holds every law.
_FARTHEST = 16


class Image(NamedTuple):
    """A plot inside the page, where no text in it can act as markup."""

    source: str
    title: str

    @classmethod
    def of(cls, axes: Axes) -> "Image":
        """The figure of `axes` as a PNG, whose size does not grow with the model's."""
        data = base64.b64encode(rendered(axes, "png", dpi=150)).decode()
        return cls(f"data:image/png;base64,{data}", axes.get_title("left"))


@styled
def _small_axes() -> Axes:
    """Legible on a phone, and without small print, since the page states the setting."""
    return Figure((5, 3.9), layout="constrained").add_subplot()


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
    goal = {
        "horizon": horizon,
        "terminal_rewards": terminal_rewards,
        "reach": reach,
        "avoid": avoid,
    }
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
    with Progress("Verifying", "radii", len(grid)) as progress:
        for position, solution in enumerate(solutions):
            checker = backend.strip().lower() if position == start else swept.problem.backend
            try:
                verifications.append(
                    verify_solution(solution, swept.true_kernel, checker, tolerance, seed)
                )
            except InputError as refusal:  # Such as too large a model. The sweep still stands.
                verifications.append(
                    f"No verdicts and no bounds: {refusal}"
                    if swept.problem.criterion.name in THEORIES
                    else swept.bounds.account
                )
            progress.advance()

    title = title or f"{model.name or 'MDP'}: {gap_title(swept.true_kernel is model.kernel)}"
    page = _page(swept, solutions, verifications, start, title, units or "")
    result = Report(page, swept, tuple(verifications))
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


def _page(
    swept: Sweep,
    solutions: Sequence[Solution],
    verifications: Sequence[Verification | str],
    start: int,
    title: str,
    units: str,
) -> str:
    """Each bound and verdict comes from `verifications`, so that no two parts can disagree."""
    model, problem, stops = swept.model, swept.problem, []
    # One scale for all radii, so that moving the slider shows what changes.
    finite = np.ma.masked_invalid(swept.value.astype(float)).compressed()
    low, high = (finite.min(), finite.max()) if len(finite) else (0, 0)
    with Progress("Drawing", "radii", len(solutions)) as progress:
        for k, (solution, found) in enumerate(zip(solutions, verifications, strict=True)):
            gap = gaps(swept, k)
            stop = {
                "radius": format_exact(rational(swept.grid[k])),
                "gap": float(gap.max()),
                "widest": model.states.text(int(gap.argmax())),
                "lines": value_chart(swept, k, solution, low, high),
                "picture": _value_picture(solution, low, high),
                "accuracy": solution.accuracy(),
                "found": found,
                # Where actions tie, a second solver may have picked others than the page shows.
                "is_judged": not isinstance(found, str)
                and found.evidence.robust.stages()[1][0].labelled(model.choices) == solution.policy,
                "checks": Markup("" if isinstance(found, str) else as_html(found.blocks()[1:])),
            }
            stops.append(stop)
            progress.advance()

    theorem, instance = (
        [getattr(x, name, None) for x in verifications] for name in ("bound", "instance_bound")
    )
    cost = gap_by_radius(swept, theorem, instance, _small_axes())
    cost.set_ylabel(cost.get_ylabel() + f", in {plain(units)}" * bool(units))
    *roots, notes = [NO_SWITCHES] if problem.is_shared else switch_blocks(swept)
    environment = Environment(
        loader=PackageLoader("lpmdp"), autoescape=True, undefined=StrictUndefined
    )
    environment.filters |= {"at_most": at_most, "label": label_text, "located": _located}
    return environment.get_template("report.html").render(
        title=title,
        units=units,
        sweep=swept,
        word=problem.criterion.value_word(model),
        policy=policy_name(solutions[0]),
        case=case_name(solutions[0]),
        stops=stops,
        start=start,
        laws=law_charts(solutions, start),
        overview=[Image.of(plots.policy(swept, _small_axes())), Image.of(cost)],
        notes=Markup(as_html([notes])),
        roots=Markup(as_html(roots[1:])),
        details=_details(solutions[start], verifications[start]),
        version=__version__,
    )


def _located(switch: Switch) -> str:
    """Its radius, to as many of six digits as are known.

    >>> _located(Switch(1.49012e-8, 0, "a", "b", 1e-9))
    '1e-08'
    """
    known = math.log10(max(switch.radius / switch.error, 10)) if switch.error else 6
    return f"{switch.radius:.{int(min(known, 6))}g}"


def _value_picture(solution: Solution, low: float, high: float) -> Image | None:
    """The value and the policy from `low` to `high`, where a table would not show their shape."""
    if has_grid(solution.model):
        axes = plots.grid(solution, _small_axes())
        axes.collections[0].set_clim(low, high)
    elif len(solution.model.states) > ROWS:
        axes = plots.value(solution, _small_axes())
        axes.update_datalim([(0, low), (0, high)])
        axes.autoscale_view()
    else:
        return None
    return Image.of(axes)


def _details(solution: Solution, verification: Verification | str) -> list[Image]:
    """The graph, if it is one of a few arrows, and the plot of Lemma 4.1, if that applies."""
    drawn, model = [], solution.model
    if len(model.states) <= FEW and not has_grid(model):
        with suppress(InputError):
            axes = plots.graph(solution, _small_axes())
            drawn = [axes] if 0 < len(axes.patches) <= 2.5 * len(model.states) else []
    with suppress(InputError):
        drawn.append(plots.lipschitz(verification, axes=_small_axes()))  # type: ignore[arg-type]
    return list(map(Image.of, drawn))
