"""What the plots draw is read back from their axes."""

import html

import matplotlib
import numpy as np
import pytest
from helpers.plots import AWKWARD, MAZE
from matplotlib.figure import Figure
from matplotlib.text import Text
from scipy.sparse import csr_array

import lpmdp
from lpmdp import MDP, InputError, Wasserstein, load, plots, solve, sweep, verify
from lpmdp.plots import claims, nature, network
from lpmdp.plots.axes import action_colours
from lpmdp.plots.canvas import rendered

COIN, BALL = load("coin-toss"), Wasserstein(0.5)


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


def test_a_graph_of_laws_that_are_faint_throughout_is_not_empty():
    size = 1100
    rows = csr_array(np.vstack([np.full(size, 1 / size), np.eye(size)[1:]]))
    dots = plots.graph(MDP(rows, np.zeros((size, 1)), 0.5)).collections[0]
    assert len(dots.get_offsets()) == 2 * size - 1


@pytest.mark.parametrize("most", [0, 100])
def test_the_policy_of_many_states_is_thinned_and_stays_in_place(monkeypatch, most):
    monkeypatch.setattr(claims, "_PIXELS", 3)
    mesh = plots.policy(sweep(COIN, "0:1:0.2", max_switches=most)).collections[0]
    assert mesh.get_coordinates()[:, 0, 1].tolist() == [-0.5, 3.5, 7.5, 10.5]
    assert (mesh.get_array()[1, [0, -1]] == action_colours(COIN)[[2, 1]]).all()


@pytest.mark.parametrize("nature", ["pessimistic", "optimistic"])
@pytest.mark.parametrize("unit", [1, 1e-12])
def test_the_default_state_is_where_nature_matters_most(nature, unit):
    model = MDP([[[1, 0]], [[0.5, 0.5]]], [[[0, 0]], [[0, unit]]], 0.1, states=[0, 1])
    solution = solve(model, Wasserstein(0.25), nature=nature)
    assert "from state 1," in plots.law(solution).get_title("left")


def test_with_a_horizon_the_default_state_goes_by_the_next_stage():
    # State 0 pays much, but the same whatever nature does.
    model = MDP([[[1, 0]], [[0.5, 0.5]]], [[[100, 100]], [[0, 1]]], 0.9, states=[0, 1])
    solution = solve(model, Wasserstein(0.25), horizon=1)
    assert "from state 1," in plots.law(solution).get_title("left")


def test_the_defaults_of_a_law_respect_what_is_given():
    mixed = lpmdp.evaluate(COIN, [{-1: 0.25, 1: 0.75}] * 11, BALL)
    assert "state 2, action 1:" in plots.law(mixed, 2).get_title("left")
    machine = solve(load("machine-replacement"), Wasserstein(5))  # State 0 cannot be replaced.
    assert "action replace" in plots.law(machine, action="replace").get_title("left")
    with pytest.raises(InputError, match="terminal"):
        plots.dual(solve(load("optimal-stopping"), BALL), 0)


def test_names_are_drawn_as_they_are_written():
    solution, result = solve(AWKWARD, AWKWARD.ball), sweep(AWKWARD, "0,1")
    drawn = [plot(solution) for plot in (plots.value, plots.law, plots.graph)]
    drawn += [plots.policy(result), plots.gap(result), plots.dual(solution, r"$\bad{$")]
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        pages = [html.unescape(rendered(axes, "svg").decode()) for axes in drawn]
    assert all("<b>$x^$</b>" in page for page in pages)
    assert "state </td><img" in pages.pop(4)  # The gap names one of the states that share a curve.
    assert all(r"$\bad{$" in page for page in pages)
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
        plots.save(plots.draw(solution), tmp_path / name)
        first = (tmp_path / name).read_bytes()
        plots.save(plots.draw(solution), tmp_path / name)
        assert first.startswith(opening) and first == (tmp_path / name).read_bytes()
    for name, cause in ("a.toml", ".png, .svg or .pdf"), ("no/a.png", "cannot be written"):
        with pytest.raises(InputError, match=cause):
            plots.save(plots.draw(solution), tmp_path / name)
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


def test_the_bound_of_a_finite_horizon_is_not_credited_to_the_theorem():
    model, ball = lpmdp.load("coin-toss", coins=2), lpmdp.Wasserstein(0.5)
    result = lpmdp.verify(model, ball, horizon=3, backend="compiled")
    assert plots.gap(result).get_legend().get_texts()[0].get_text() == "bound of Lemma 4.2"
    with pytest.raises(InputError, match="finite-horizon criterion"):
        plots.lipschitz(result)


def test_a_plot_past_its_limit_is_refused_and_a_report_does_without_it(monkeypatch):
    monkeypatch.setattr(network, "MOST_EDGES", 1)
    monkeypatch.setattr(nature, "MOST_COSTS", 1)
    found = lpmdp.report(lpmdp.load("forest"), radii=[0.5], backend="compiled")
    for plot in plots.graph, plots.dual:
        with pytest.raises(InputError, match="past the limit"):
            plot(found.sweep.solutions[0])
    assert 'alt="The optimal' in found.html and "transitions in the" not in found.html


def test_a_sweep_over_a_horizon_names_its_bound_and_its_first_decision():
    result = sweep(load("coin-toss", coins=2), "0,1", horizon=5)
    assert "bound of Lemma 4.2" in curves(plots.gap(result))
    for axes in plots.policy(result), plots.value(result.solutions[0]):
        assert axes.get_title("left").endswith("first decision")


@pytest.mark.parametrize("pattern", ["{} and a long tail", "a long head and {}", "{0:x^61}"])
def test_long_names_stay_distinct_and_titles_fit(pattern):
    names = [pattern.format(f"the warehouse {side}") for side in ("north", "south")]
    model = MDP([[[0.5, 0.5]] * 2] * 2, [[1, 0], [0, 2]], 0.5, states=names, actions=names)
    axes = plots.law(solve(model, Wasserstein(0.25, metric="index")))
    first, second = (label.get_text() for label in axes.get_xticklabels())
    assert first != second and max(len(first), len(second)) <= 18
    axes.figure.draw_without_rendering()
    [title] = axes.findobj(lambda x: isinstance(x, Text) and "next state from" in x.get_text())
    assert title.get_window_extent().x1 <= axes.figure.bbox.x1


def test_a_grid_has_its_walls_payoffs_values_and_orientation():
    solution = solve(MAZE)
    axes = plots.grid(solution)
    written = {tuple(text.xy): text.get_text() for text in axes.texts}
    assert axes.yaxis_inverted() and not axes.xaxis_inverted()
    assert (written[1, 1], written[3, 0], written[2, 0]) == ("wall", "payoff\n8", "4")
    assert not plots.grid(solution, orientation="xy").yaxis_inverted()
    assert plots.grid(solve(load("slippery-grid")), orientation="rows").yaxis_inverted()


def test_a_graph_of_too_many_arrows_is_a_matrix():
    assert plots.graph(COIN).get_ylabel() == "next state"
