"""The policy is enforced in Python and audited in SQL. These tests check that the two agree."""

import pytest

from tests.forge import ABSENT, chain
from tests.runtime.world import World


@pytest.fixture
def world(forge):
    made = World(forge)
    yield made
    made.writer.close()


def signed_again(run_id, events):
    """The events as a valid chain, as a runtime that broke the rules would have signed them."""
    renewed = ("run_id", "sequence", "previous_digest", "signature", "key_id")
    steps = [
        {name: value for name, value in event.items() if name not in renewed}
        | {"by": event.get("key_id", "runtime"), "writer_id": ABSENT, "run_number": ABSENT}
        for event in events
    ]
    return chain(run_id, steps)
