"""What the plots draw is read back from their axes; the report is opened in a browser."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure

import lpmdp
from lpmdp import MDP, InputError, Wasserstein, load, plots, solve, sweep, verify
from lpmdp.plots.axes import action_colours
from lpmdp.plots.canvas import rendered

COIN, BALL = load("coin-toss"), Wasserstein(0.5)
MARKUP = "</td><img src=x onerror=\"document.title='broken'\"></script>"
AWKWARD = MDP(
    [[[0.5, 0.5, 0], [0, 0, 1]], [[0, 0.5, 0.5], [1, 0, 0]], [[0, 0, 1], [0.5, 0.5, 0]]],
    [[1, 0], [2, 0], [0, 1]],
    0.5,
    states=[MARKUP, r"$\bad{$", "_x"],
    actions=["$a^$", "_b"],
    name="<b>$x^$</b>",
    ball=Wasserstein(0.25, metric="index"),
)


def curves(axes):
    return {line.get_label(): line for line in axes.lines}


def test_figure_1_has_the_bound_and_six_gaps():
    drawn = curves(plots.gap(sweep(COIN, "0:1:0.1")))
    assert len(drawn) == 8
    assert drawn["bound of Theorem 3.1"].get_ydata()[-1] == pytest.approx(29 / 11)
    assert drawn["states 3, 7"].get_ydata()[-1] == pytest.approx(1.146071, abs=1e-6)
    assert drawn["state 5"].get_ydata()[5] == pytest.approx(0.347798, abs=1e-6)


def test_many_states_become_a_band_and_an_inapplicable_bound_is_left_out():
    result = sweep(load("slippery-grid"), "0,0.1")
    drawn = curves(plots.gap(result))
    assert set(drawn) == {"instance bound", "largest gap", "median gap"}
    assert drawn["largest gap"].get_ydata()[1] == result.gap.max()


def test_the_policy_changes_colour_at_the_switch():
    mesh = plots.policy(sweep(COIN, "0,1")).collections[0]
    edges = mesh.get_coordinates()[0, :, 0]
    assert edges.tolist() == pytest.approx([0, 0.570307, 0.570307, 1], abs=1e-6)
    assert (mesh.get_array()[4, [0, -1]] == action_colours(COIN)[[2, 1]]).all()


def test_the_law_shows_both_laws_and_the_moves_between_them():
    solution = solve(COIN, BALL)
    axes = plots.law(solution, 4)
    nominal, worst = (np.array(bars.datavalues) for bars in axes.containers)
    assert nominal == pytest.approx(COIN.kernel[4, 2])
    assert np.abs((nominal - worst).cumsum()).sum() == pytest.approx(0.5)
    assert sorted(text.get_text() for text in axes.texts) == ["0.049", "0.2", "0.21"]


@pytest.mark.parametrize("name", ["coin-toss", "machine-replacement"])
@pytest.mark.parametrize("radius", [0, 0.25, 50])
def test_the_dual_function_touches_q_from_the_right_side(name, radius):
    model = load(name)
    solution = solve(model, Wasserstein(radius, order=2))
    values = plots.dual(solution, 1).lines[0].get_ydata()
    assert (model.sign * values).max() == pytest.approx(model.sign * solution.value[1])


def test_the_lemma_plot_has_the_closed_form_bound():
    result = verify(load("sharp", slope="1/2"), backend="compiled")
    drawn = curves(plots.lipschitz(result, steps=2))
    assert drawn["bound of Lemma 4.1"].get_ydata() == pytest.approx([1.75, 1.9375])
    assert drawn["from zero"].get_ydata()[0] == pytest.approx(1.5)


def test_the_grid_puts_each_value_in_its_cell():
    solution = solve(load("slippery-grid"), Wasserstein(0.1))
    cells, arrows = plots.draw(solution).collections[:2]
    assert cells.get_array()[1, 3] == solution.value_of((3, 1))
    assert solution.action_of((0, 0)) == "north" and arrows.V[0] > 0.99


def test_convergence_ends_at_the_error_bound():
    solution = solve(COIN, BALL, method="value-iteration")
    assert plots.convergence(solution).lines[0].get_ydata()[-1] == solution.error_bound


def test_the_graph_has_every_transition():
    axes = plots.graph(load("machine-replacement"))
    assert (len(axes.patches), len(axes.lines)) == (6, 3)  # Arrows and loops.


def test_names_are_drawn_as_they_are_written():
    solution, result = solve(AWKWARD, AWKWARD.ball), sweep(AWKWARD, "0,1")
    drawn = [plot(solution) for plot in (plots.value, plots.law, plots.graph)]
    drawn += [plots.policy(result), plots.gap(result), plots.dual(solution, r"$\bad{$")]
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        pages = [html.unescape(rendered(axes, "svg").decode()) for axes in drawn]
    assert all(r"$\bad{$" in page and "<b>$x^$</b>" in page for page in pages)
    assert ">_b<" in pages[3]


@pytest.mark.parametrize(
    "solution",
    [
        lambda: solve(MDP([[[1]]], [[0]], 0.5)),
        lambda: solve(load("machine-replacement"), Wasserstein(0.25), exact=True),
        lambda: solve(load("coin-toss", coins=40), lpmdp.KullbackLeibler(0.1)),
        lambda: solve(load("slippery-grid", width=40, height=1), Wasserstein(0.1)),
        lambda: solve(COIN, BALL, horizon=3),
        lambda: solve(COIN, BALL, nature="optimistic"),
        lambda: lpmdp.evaluate(COIN, [{1: 0.25, 0: 0.75}] * 11, BALL),
    ],
)
def test_unusual_solutions_are_drawn(solution):
    solved = solution()
    for plot in plots.draw, plots.law, plots.graph:
        assert rendered(plot(solved), "png", dpi=30).startswith(b"\x89PNG")


def test_files_are_reproducible_and_named_by_their_format(tmp_path):
    solution = solve(COIN, BALL)
    for name, opening in ("a.PNG", b"\x89PNG"), ("a.svg", b"<?xml"), ("a.pdf", b"%PDF"):
        plots.save_result(solution, tmp_path / name)
        first = (tmp_path / name).read_bytes()
        plots.save_result(solution, tmp_path / name)
        assert first.startswith(opening) and first == (tmp_path / name).read_bytes()
    for name, cause in ("a.toml", ".png, .svg or .pdf"), ("no/a.png", "cannot be written"):
        with pytest.raises(InputError, match=cause):
            plots.save_result(solution, tmp_path / name)
    assert len(list(tmp_path.iterdir())) == 3


def test_a_callers_axes_and_settings_are_respected():
    before, axes = dict(matplotlib.rcParams), Figure().add_subplot()
    assert plots.value(solve(COIN), axes) is axes
    assert not axes.figure.texts and dict(matplotlib.rcParams) == before


def test_the_wrong_kind_of_result_is_refused():
    with pytest.raises(InputError, match=r"lpmdp\.sweep"):
        plots.policy(solve(COIN))
    with pytest.raises(InputError, match="pairs of numbers"):
        plots.grid(solve(COIN))


def test_the_report_command(cli):
    assert cli("report", "sharp", "--radii", "0,0.1", "--out", "r.html").code == 0
    page = Path("r.html").read_text(encoding="utf-8")
    assert re.findall(r'data-radius="([^"]*)"( hidden)?', page) == [
        ("0", " hidden"),
        ("0.1", " hidden"),
        ("0.25", ""),
    ]
    assert "theorem-3.1-ii: <b>holds</b>" in page
    assert set(re.findall(r'(?:src|href)="(\w+)', page)) == {"data"}
    assert cli("report", "sharp", "--out", "model.toml").code == 2


def test_a_report_that_cannot_verify_says_why(monkeypatch):
    monkeypatch.setattr(lpmdp.limits, "LAW_PAIRS", 1)
    page = lpmdp.report(load("slippery-grid", width=2, height=2), radii=[0.1]).html
    assert "No verdicts" in page and "No bounds" in page and "past the limit" in page


#: Moves the slider as a user would, and leaves what it then sees in the page.
PROBE = """<script>addEventListener("load", () => {
  const look = () => ({
    radius: document.getElementById("radius").innerText,
    rows: [...document.querySelectorAll(".solution tbody tr")]
      .filter(row => row.checkVisibility()).map(row => [...row.cells].map(c => c.innerText.trim())),
  });
  const before = look(), slider = document.querySelector("input[type=range]");
  slider.stepUp();
  slider.dispatchEvent(new Event("input"));
  const broken = [...document.images].filter(image => !image.naturalWidth).length;
  const seen = {before, after: look(), broken, title: document.title};
  document.body.textContent = JSON.stringify(seen);
});</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_the_slider_in_a_browser(tmp_path):
    page = tmp_path / "report.html"
    page.write_text(lpmdp.report(AWKWARD, radii=[1]).html + PROBE, encoding="utf-8")
    flags = [
        "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
        "--disable-background-networking", "--disable-component-update",
        f"--user-data-dir={tmp_path / 'profile'}",
    ]  # fmt: skip
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # Chromium will not start as root otherwise.
        flags.append("--no-sandbox")
    command = [shutil.which("chromium"), *flags, "--dump-dom", page.as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300).stdout
    seen = json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.DOTALL)[1]))

    assert (seen["title"], seen["broken"]) == ("<b>$x^$</b>: what robustness costs", 0)
    for moment, radius in ("before", "0.25"), ("after", "1"):
        rows, value = seen[moment]["rows"], solve(AWKWARD, Wasserstein(radius)).value
        assert seen[moment]["radius"] == radius
        assert [row[0] for row in rows] == list(AWKWARD.states)
        assert [float(row[1]) for row in rows] == pytest.approx(value, abs=1e-6)


def test_the_bound_of_a_finite_horizon_is_not_credited_to_the_theorem():
    model, ball = lpmdp.load("coin-toss", coins=2), lpmdp.Wasserstein(0.5)
    axes = plots.gap(lpmdp.verify(model, ball, horizon=3, backend="compiled"))
    assert axes.get_legend().get_texts()[0].get_text() == "bound of Lemma 4.2"
