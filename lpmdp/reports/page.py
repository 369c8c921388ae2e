"""`report`: one offline HTML page with the verdicts, tables and plots at every radius."""

import base64
import html
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.axes import Axes

from lpmdp import __version__, limits, plots
from lpmdp.ambiguity.ball import Ball
from lpmdp.ambiguity.wasserstein import Wasserstein, WassersteinBalls
from lpmdp.arithmetic.rationals import rational, spell
from lpmdp.bellman.backends import Setting
from lpmdp.display import as_html
from lpmdp.errors import InputError
from lpmdp.files import PathLike, write_text
from lpmdp.model.mdp import MDP
from lpmdp.plots.canvas import rendered
from lpmdp.plots.solutions import has_grid
from lpmdp.progress import Progress
from lpmdp.solvers.continuation import with_radius
from lpmdp.solvers.solution import Solution
from lpmdp.theory.sensitivity.radii import read_radii
from lpmdp.theory.sensitivity.sweeping import Sweep, sweep
from lpmdp.theory.verification.judging import verify
from lpmdp.theory.verification.result import Verification

#: Stops of the slider. Each adds two plots to the page.
MOST_RADII = 201


class Image(NamedTuple):
    """A plot inside the page, where no text in it can act as markup."""

    source: str
    title: str

    @classmethod
    def of(cls, axes: Axes) -> "Image":
        """The figure of `axes` as a PNG, whose size does not grow with the model's."""
        data = base64.b64encode(rendered(axes, "png", dpi=110)).decode()
        return cls(f"data:image/png;base64,{data}", axes.get_title("left"))


@dataclass(frozen=True, eq=False)
class Report:
    """The page, and the results on it."""

    html: str = field(repr=False)
    sweep: Sweep
    #: For each radius the verification, or why there is none.
    verifications: tuple[Verification | str, ...] = field(repr=False)

    def save(self, path: PathLike) -> None:
        """Write the page, whole or not at all."""
        require_page_name(path)
        write_text(path, self.html)

    def _repr_html_(self) -> str:
        return f'<iframe srcdoc="{html.escape(self.html)}" width="100%" height="700"></iframe>'


def require_page_name(path: PathLike) -> None:
    """Refuse a name that a browser would not open, which also keeps model files safe."""
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path}: a report is a web page. Give a name that ends in .html.")


def report(
    model: MDP,
    ball: Ball | None = None,
    *,
    radii: Any = None,
    true: MDP | None = None,
    out: PathLike | None = None,
) -> Report:
    """Sweep and verify `model`, and lay the results out on a page with a slider for the radius.

    Args:
        model: The problem.
        ball: Any ball with a radius; by default the model's own, or a Wasserstein ball. The
            slider starts at its radius.
        radii: As for `sweep`. By default ten steps up to twice the ball's radius or, if it has
            none, up to the least distance between two states.
        true: As for `verify`.
        out: Where to save the page, if anywhere.
    """
    if out is not None:
        require_page_name(out)
    ball = ball or getattr(model, "ball", None) or Wasserstein()
    grid, start = _slider(model, ball, radii)
    swept = sweep(model, grid, ball, true=true)

    verifications, stops = [], []
    with Progress("Drawing", "radii", len(grid)) as progress:
        for position, radius in enumerate(grid):
            # cvxpy checks the radius that the page opens on; it is too slow to check them all.
            backend = "auto" if position == start else "compiled"
            verifications.append(_verified(model, with_radius(ball, radius), true, backend))
            stops.append(_stop(swept, position, verifications[-1]))
            progress.advance()

    environment = Environment(
        loader=PackageLoader("lpmdp.reports"), autoescape=True, undefined=StrictUndefined
    )
    page = environment.get_template("report.html").render(
        title=model.name or "MDP",
        setting=swept.description().splitlines(),
        stops=stops,
        start=start,
        overview=[Image.of(plots.gap(swept)), Image.of(plots.policy(swept))],
        sweep=Markup(as_html(swept.blocks()[1:])),
        details=_details(swept.solutions[start], verifications[start]),
        version=__version__,
    )
    result = Report(page, swept, tuple(verifications))
    if out is not None:
        result.save(out)
    return result


def _slider(model: MDP, ball: Ball, radii: Any) -> tuple[tuple[Fraction, ...], int]:
    """The radii, and the position of the one to start at."""
    sets = Setting.of(model, with_radius(ball, Fraction(0))).sets
    own = getattr(ball.completed_by(model.ball), "radius", None)
    asked = [own] if isinstance(own, Fraction) else []
    if radii is None:
        least = sets.geometry.separation if isinstance(sets, WassersteinBalls) else 1
        top = 2 * asked[0] if any(asked) else Fraction(f"{least:.2g}")
        radii = [top * step / 10 for step in range(11)]
    grid = read_radii([*read_radii(radii), *asked])
    limits.require(len(grid), MOST_RADII, "radii in a report", "Use a longer step.")
    return grid, grid.index(asked[0]) if asked else len(grid) // 2


def _verified(model: MDP, ball: Ball, true: MDP | None, backend: str) -> Verification | str:
    try:
        return verify(model, ball, true=true, backend=backend)
    except InputError as refusal:  # Another kind of ball, or too large a model: the rest stands.
        return f"No verdicts: {refusal}"


def _stop(swept: Sweep, position: int, verification: Verification | str) -> dict[str, Any]:
    """What the page shows while the slider is at one radius."""
    solution, model = swept.steady_solution(position), swept.model
    value = plots.draw(solution)
    # One scale and one state for all radii, so that moving the slider shows what changes.
    low, high = float(swept.value.min()), float(swept.value.max())
    if has_grid(model):
        value.collections[0].set_clim(low, high)
    else:
        value.update_datalim([(0, low), (0, high)])
        value.autoscale_view()
    law = plots.law(solution, model.states[swept.widest_gap_at])
    checked = verification if isinstance(verification, Verification) else None
    return {
        "radius": spell(rational(swept.grid[position])),
        "claims": checked.claims if checked else (),
        "verification": Markup(as_html(checked.blocks()[1:] if checked else [str(verification)])),
        "solution": Markup(as_html(solution.blocks()[1:])),
        "images": [Image.of(value), Image.of(law)],
    }


def _details(solution: Solution, verification: Verification | str) -> list[Image]:
    drawn = [plots.graph(solution)]
    if isinstance(solution.setting.sets, WassersteinBalls):
        drawn.append(plots.dual(solution))
    if isinstance(verification, Verification) and verification.claim("lemma-4.1").ratio is not None:
        drawn.append(plots.lipschitz(verification))
    return [Image.of(axes) for axes in drawn]
