import pytest

import oag_forensics as oag
from tests.conftest import SAMPLES


@pytest.fixture(scope="package")
def quarter():
    with oag.load(SAMPLES / "quarter" / "case.toml") as case:
        yield case
