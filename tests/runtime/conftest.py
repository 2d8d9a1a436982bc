import pytest

from tests.runtime.world import World


@pytest.fixture
def world(forge):
    """Whatever the test did, the ledger must verify, and be intact once its runs have ended."""
    made = World(forge)
    yield made
    is_open = bool(made.writer.open_runs())
    made.writer.close()
    if made.payloads.exists():
        case = forge.load(payloads=made.payloads)
        assert set(case.integrity.finding_counts) == ({"open_run"} if is_open else set())
