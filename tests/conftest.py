"""Settings and fixtures for all tests."""

from typing import NamedTuple

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from lpmdp import jit
from lpmdp.cli.main import program

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs `lpmdp ARGUMENTS` in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        result = CliRunner().invoke(program, [str(part) for part in arguments])
        return Outcome(result.exit_code, result.stdout, result.stderr)

    return run


@pytest.fixture(params=["interpreted", "numba"])
def engine(request, monkeypatch):
    """Forces the inner loops onto one engine."""
    if request.param == "interpreted":
        monkeypatch.setattr(jit, "compiled", lambda function: function)
    else:
        monkeypatch.setattr(jit, "INTERPRETED_WORK", -1)
