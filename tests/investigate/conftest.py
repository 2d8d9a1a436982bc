import shutil

import pytest

import oag_forensics as oag
from tests.conftest import SAMPLES

PAID_TWICE, INPUT_CHANGED, TOO_LARGE = "run_d4472cb9e661", "run_b4ca96131c43", "run_a0e6b0c7a4e9"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SAMPLES / "incident", tmp_path / "incident")


@pytest.fixture
def incident(folder):
    return oag.load(folder / "case.toml")
