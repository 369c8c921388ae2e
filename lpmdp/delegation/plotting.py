"""Regret against 1 − γ, beside the rate of Lemma A.1."""

from collections.abc import Iterable
from dataclasses import replace
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np

from lpmdp.arithmetic.rationals import format_exact
from lpmdp.delegation.evaluation import TITLES, Evaluation, evaluate
from lpmdp.delegation.problem import Problem
from lpmdp.errors import InputError
from lpmdp.model.parameters import number
from lpmdp.model.policy import Policy
from lpmdp.progress import tracked

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_regret(
    problem: Problem, rates: Iterable[Any] | None = None, *, axes: "Axes | None" = None, **how: Any
) -> "Axes":
    """The mean regret of the agent and its rivals at each 1 − γ in `rates`.

    These are 10⁻¹ to 10⁻⁸ by default. η and T follow the discount unless the problem fixes them;
    the reference policies stay as they are. Other keywords are those of `evaluate`.
    """
    from lpmdp.plots.canvas import styled

    rates = [Fraction(1, 10**power) for power in range(1, 9)] if rates is None else rates
    ordered = sorted({number(rate, "1 − γ", 0, 1) for rate in rates})
    if not ordered:
        raise InputError("there are no rates to plot. Give some values of 1 − γ.")
    # A default reference policy would change with the discount, and the traps with it.
    hypotheses = [
        replace(hypothesis, policy=Policy(world.policy_rows).labelled(problem.choices))
        for hypothesis, world in zip(problem.hypotheses, problem.worlds, strict=True)
    ]
    evaluations = [
        evaluate(problem.replace(hypotheses=hypotheses, discount=1 - rate), **how)
        for rate in tracked(ordered, "Evaluating", "discounts")
    ]
    return styled(_draw)(problem, np.array(ordered, dtype=float), evaluations, axes)


def _draw(
    problem: Problem, rates: np.ndarray, evaluations: list[Evaluation], axes: "Axes | None"
) -> "Axes":
    from lpmdp.plots import canvas

    axes = axes or canvas.new_axes()
    notes = [problem.scale.description()]
    styles = {
        "agent": (canvas.BLUE, "o"),
        "advisor": (canvas.GREEN, "^"),
        "baseline": (canvas.RED, "s"),
    }
    for strategy, (colour, marker) in styles.items():
        found = [evaluation.performance(strategy) for evaluation in evaluations]
        regret = np.array([float(one.mean.regret) for one in found])
        seen = regret > 0
        axes.plot(
            rates, np.where(seen, regret, np.nan), marker=marker, markersize=4, color=colour,
            label=TITLES[strategy],
        )  # fmt: skip
        for rate, one in zip(rates, found, strict=True):
            if one.interval:
                axes.vlines(rate, *one.interval.regret, color=colour, linewidth=1)
                notes.append("Bars are 95% confidence intervals from Monte Carlo.")
        if not seen.all():
            notes.append("A regret of 0 or less is left out.")
        if strategy == "agent":
            # The lemma fixes the slope alone, so the line is laid on the agent's curve from above.
            height = (regret / rates**0.25).max() if seen.any() else 1.0
            label = f"{height:.2g} (1 − γ)$^{{1/4}}$"
            axes.plot(rates, height * rates**0.25, "--", color=canvas.GREY, label=label)

    fixed = {"η": problem.given["eta"] and format_exact(problem.eta), "T": problem.given["period"]}
    parameters = [
        f"{symbol} = {value}" if value else f"{symbol} follows γ" for symbol, value in fixed.items()
    ]
    axes.set(xscale="log", yscale="log", xlabel="1 − γ", ylabel="mean regret over the hypotheses")
    axes.set_title(canvas.plain(f"{problem.name or 'Problem'}: regret as patience grows"))
    axes.invert_xaxis()
    axes.legend()
    setting = f"ε = {format_exact(problem.epsilon)}, {', '.join(parameters)}."
    canvas.caption(axes, " ".join([setting, *dict.fromkeys(notes)]))
    return axes
