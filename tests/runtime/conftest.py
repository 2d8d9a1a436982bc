import pytest

import oag_forensics as oag
from tests.runtime.world import World


@pytest.fixture
def world(forge):
    """Whatever the test did, the ledger must verify, and be intact once its runs have ended."""
    made = World(forge)
    yield made
    is_open = bool(made.writer.open_runs())
    made.writer.close()
    if made.payloads.exists():
        inputs = oag.Inputs.gather(forge.ledger, forge.keys, payloads=made.payloads)
        with oag.Case(inputs, oag.VerifyOptions(keeps="verdict")) as case:
            assert set(case.integrity.finding_counts) == ({"open_run"} if is_open else set())
