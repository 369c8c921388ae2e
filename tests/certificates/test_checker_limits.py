"""The checker's limits on the size of a certificate."""

import json
from pathlib import Path

import pytest

import lpmdp
from lpmdp import InputError
from lpmdp.certificates import checker


def ring(size, **changes):
    """A true certificate: each state moves on and earns nothing."""
    states = [str(x) for x in range(size)]
    moves = zip(states, states[1:] + states[:1], strict=True)
    return {
        "format": 1,
        "sense": "max",
        "discount": "1/2",
        "states": states,
        "actions": ["go"],
        "terminal": [],
        "nature": "pessimistic",
        "ball": {"order": "1", "support": "listed", "metric": "index"} | changes,
        "choices": [
            {"state": x, "action": "go", "next": {y: "1"}, "reward": "0", "radius": "2"}
            for x, y in moves
        ],
        "value": ["0"] * size,
        "error_bound": "0",
        "policy": dict.fromkeys(states, "go"),
        "bits": 20,
    }


def with_theorem(document):
    constants = {"action_metric": "none", "L_r": ["0"] * 2, "L_P": ["0"] * 2, "couplings": []}
    theorem = {"true_value": document["value"], "verdict": "holds", "constants": constants}
    return document | {"theorem": theorem}


def with_listed_rewards(document):
    rows = [row | {"reward": dict.fromkeys(row["next"], "0")} for row in document["choices"]]
    return document | {"choices": rows}


def with_long_denominators(document):
    return document | {"value": [f"1/1{'0' * 50_000}{k}" for k in range(len(document["value"]))]}


def test_the_ring_is_accepted_below_the_limits():
    assert lpmdp.check(ring(50, metric="graph", order="101/100")).value == (0,) * 50


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: ring(7_100, support="all"), "50,000,000 transitions"),
        (lambda: ring(5_001, metric="graph"), "states on a graph"),
        (lambda: ring(2, order="18001/18000"), "bits in a power|degree of a root"),
        (lambda: ring(2, order="202/201"), "degree of a root"),
        (lambda: ring(2, order="1000000"), "bits in a power"),
        (lambda: with_long_denominators(ring(7)), "common denominator"),
        (lambda: with_theorem(ring(2_001, metric="discrete")), "points to pair up"),
    ],
)
def test_a_certificate_past_a_limit(build, cause):
    with pytest.raises(InputError, match=cause):
        lpmdp.check(build())


@pytest.mark.parametrize(
    ("limit", "cause"),
    [
        ("MOST_STEPS", "steps"),
        ("MOST_LINKS", "rewards"),
        ("MOST_BYTES", "bytes"),
        ("MOST_LISTED", "listed rewards"),
    ],
)
def test_the_limits_that_need_a_huge_file(limit, cause, monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(checker, limit, 3)
    path = Path(tmp_path, "proof.json")
    document = with_listed_rewards(ring(4)) if "listed" in cause else ring(4)
    path.write_text(json.dumps(with_theorem(document)))
    assert checker.main([str(path)]) == 2 and f"more than 3 {cause}" in capsys.readouterr().err
