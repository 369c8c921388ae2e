"""The HTML report, parsed and opened in a browser."""

import html
import json
import os
import re
import shutil
import subprocess
from fractions import Fraction
from pathlib import Path

import pytest
from helpers.plots import AWKWARD

import lpmdp
from lpmdp import Wasserstein, load, solve


def test_the_report_command(cli):
    assert cli("report", "sharp", "--radii", "0,0.1", "--out", "r.html").code == 0
    page = Path("r.html").read_text(encoding="utf-8")
    assert 'radii = ["0", "0.1", "0.25"]' in page and '<div data-stop="2">' in page
    assert 'Theorem 3.1 <b class="holds">holds</b>' in page
    assert set(re.findall(r'(?:src|href)="(\w+)', page)) == {"data"}
    assert cli("report", "sharp", "--out", "model.toml").code == 2
    assert cli("report", "sharp", "--out", "r.html", "--solver", "none").code == 2


def test_a_missing_folder_is_noticed_before_the_work(cli, monkeypatch):
    monkeypatch.setattr("lpmdp.plots.report.sweep", None)
    for command, name in ("report --out", "r.html"), ("solve --plot", "p.png"):
        code, out, err = cli(*command.split(), f"missing/{name}", "sharp")
        assert (code, out) == (2, "") and "cannot be written" in err


@pytest.fixture
def blank_images(monkeypatch):
    monkeypatch.setattr("lpmdp.plots.page.rendered", lambda *_, **__: b"")


@pytest.mark.parametrize(
    ("options", "shown"),
    [
        ("machine-replacement --radii 1/4 --exact", ">195/17</td>"),
        ("forest --radii 0 --horizon 2 --discount 1", ">7.600000</td>"),
        ("coin-toss --radii 0.5 --true-set bias=0.52", "at distance 0.2 from the centre"),
        ("sharp --radii 0 --title Mine --units euros", "<h1>Mine</h1>"),
        ("sharp --radii 0 --units euros", " euros</b>"),
        ("service-rate --set capacity=2 --radii 0.1 --criterion average", "average cost"),
        ("commute --set stops=2 --radii 3 --criterion total", "no bound under the total"),
        ("forest --radii 0.1 --reach 2", "(stops)"),
        ("forest --radius 0.1 --radii 0 --shared", "no switches are located"),
        ("newsvendor --set capacity=1 --radii 0.1", "The noise in state"),
    ],
)
def test_a_report_takes_the_options_of_verify(cli, blank_images, options, shown):
    assert cli("report", *options.split(), "--backend", "compiled", "--out", "r.html").code == 0
    assert shown in Path("r.html").read_text(encoding="utf-8")


def test_the_slider_spans_the_radii_of_a_ball_with_one_for_each_pair(blank_images, caplog):
    ball = Wasserstein([[0.1, 0.2], [0.3, 0.4], [1.5, 0]])
    with caplog.at_level("INFO", "lpmdp"):
        assert lpmdp.report(load("forest"), ball, backend="compiled").sweep.radii[-1] == 3
    assert "all pairs share one radius" in caplog.text


@pytest.mark.parametrize(
    ("settings", "checked"),
    [
        ({}, [False, True]),
        ({"backend": "compiled"}, [False] * 2),
        ({"solver": "HIGHS"}, [True] * 2),
    ],
)
def test_where_cvxpy_checks_a_report(blank_images, settings, checked):
    found = lpmdp.report(load("sharp"), radii=[0.1], **settings).verifications
    assert [each.cvxpy_steps > 0 for each in found] == checked


def test_the_default_range_reaches_the_first_switch(blank_images):
    found = lpmdp.report(load("machine-replacement"), Wasserstein(0.25), backend="compiled")
    assert found.sweep.radii[-1] == 2.5 and "at radius <b>2.15</b>" in found.html
    assert "does not apply" in found.html and "<mfrac>" not in found.html


def test_a_true_law_on_the_edge_of_the_ball_gets_one_verdict(blank_images):
    model, true = load("coin-toss"), load("coin-toss", bias="0.6")
    page = lpmdp.report(model, radii=[1], true=true, backend="compiled").html.split("</style>")[1]
    assert 'Theorem 3.1 <b class="holds">' in page and "undecided" not in page


def test_the_error_of_the_nominal_law_is_not_called_a_cost_of_robustness(blank_images):
    model, true = load("coin-toss", coins=2), load("coin-toss", coins=2, bias="0.9")
    page = lpmdp.report(model, radii=[0], true=true, backend="compiled").html
    assert "At radius 0, the value in the worst case is up to" in page
    assert "robustness costs" not in page
    page = lpmdp.report(model, radii=[0], backend="compiled").html
    assert "At radius 0, robustness costs <b>nothing" in page


@pytest.mark.parametrize("options", [{}, {"horizon": 2}])
def test_verdicts_are_on_the_solutions_of_the_sweep(blank_images, options):
    found = lpmdp.report(load("coin-toss", coins=2), radii=[0.1], backend="compiled", **options)
    assert found.verifications[0].robust.fixed_point is found.sweep.solutions[0].fixed_point
    assert (
        ("Lemma 4.2.</b>" in found.html) == ("robust first decision" in found.html) == bool(options)
    )


def test_a_report_that_cannot_verify_says_why(monkeypatch):
    monkeypatch.setattr(lpmdp.limits, "LAW_PAIRS", 1)
    page = lpmdp.report(load("slippery-grid", width=2, height=2), radii=[0.1]).html
    assert "No verdicts and no bounds" in page and "past the limit" in page


#: Opens each page in a frame of each width, uses the controls, and leaves what it saw.
PROBE = """<body><script>
const look = page => {
  const rows = name => [...page.querySelectorAll(name + " tr:has(td)")]
    .filter(row => row.checkVisibility()).map(row => [...row.cells].map(c => c.innerText.trim()));
  const fits = part => part.scrollWidth <= part.clientWidth;
  return {
    radius: page.getElementById("radius").innerText, title: page.title,
    solution: rows(".solution"), law: rows("#law"),
    fits: fits(page.documentElement),
    tablesFit: [...page.querySelectorAll("table:not(details *)")].every(fits),
    broken: [...page.images].filter(image => !image.naturalWidth).length,
  };
};
const use = page => {
  const choose = (id, index) => {
    page.getElementById(id).selectedIndex = index;
    page.getElementById(id).dispatchEvent(new Event("change"));
  };
  const before = look(page), slider = page.getElementById("slider");
  [...page.querySelectorAll(".solution button")].find(each => each.checkVisibility())?.click();
  choose("state", 1);
  choose("action", 2);
  slider.stepUp();
  slider.dispatchEvent(new Event("input"));
  return [before, look(page)];
};
for (const srcdoc of PAGES) for (const width of [1200, 390])
  document.body.append(Object.assign(document.createElement("iframe"), {srcdoc, width}));
onload = () => document.body.textContent = JSON.stringify(Array.from(frames, x => use(x.document)));
</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_the_controls_in_a_browser_at_desktop_and_phone_widths(tmp_path):
    queue, ball = load("queue-admission", capacity=17), Wasserstein(0.25)
    pages = [
        lpmdp.report(AWKWARD, radii=[1], backend="compiled").html,
        lpmdp.report(queue, ball, radii=[1], backend="compiled", exact=True).html,
    ]
    page = tmp_path / "frames.html"
    page.write_text(PROBE.replace("PAGES", json.dumps(pages).replace("<", r"\u003c")))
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

    for model, (before, after) in zip([AWKWARD] * 2 + [queue] * 2, seen, strict=True):
        for view, radius in (before, "0.25"), (after, "1"):
            assert view["title"] == f"{model.name}: what robustness costs"
            assert (view["radius"], view["broken"], view["fits"]) == (radius, 0, True)
            assert view["tablesFit"] or model is AWKWARD  # Its longest word needs a scroll bar.
        solution = solve(model, Wasserstein(1))
        assert len(before["solution"]) == min(len(model.states), 12)
        assert [row[0] for row in after["solution"]] == list(map(str, model.states))
        assert [float(Fraction(row[3])) for row in after["solution"]] == pytest.approx(
            solution.value, abs=1e-6
        )
        worst = solution.worst_case.law(model.states[1], model.actions[1])
        assert {row[0]: float(row[3]) for row in after["law"] if float(row[3])} == pytest.approx(
            {str(state): mass for state, mass in worst.items()}, abs=1e-4
        )
