import shutil

import pytest

import oag_forensics as oag
from oag_forensics.investigate.stages import run_file
from tests.conftest import SAMPLES

PAID_TWICE, INPUT_CHANGED, TOO_LARGE = "run_d4472cb9e661", "run_b4ca96131c43", "run_a0e6b0c7a4e9"
INCIDENT = SAMPLES / "incident"


@pytest.fixture(scope="session")
def incident():
    """The incident sample, loaded once. A test that writes beside it must use `own_incident`."""
    with oag.load(INCIDENT / "case.toml") as case:
        yield case


@pytest.fixture(scope="session")
def tampered_run():
    with oag.load(SAMPLES / "tampered" / "case.toml") as case:
        yield case.run("run_e40cfb67402c")


@pytest.fixture
def folder(tmp_path):
    """A copy of the incident sample that a test may change."""
    return shutil.copytree(INCIDENT, tmp_path / "incident")


@pytest.fixture
def own_incident(folder):
    return oag.load(folder / "case.toml")


def failing_stages(exported_test):
    """Run an exported test in this process, and return the names of the stages that fail."""
    exported, failing = run_file(exported_test), []
    for expected in exported["EXPECTED"]:
        try:
            exported["test_stage"](expected)
        except AssertionError:
            failing.append(expected.name)
    return failing


def raising(error):
    """A gate or tool function that raises `error`."""

    def stage(_):
        raise error

    return stage
