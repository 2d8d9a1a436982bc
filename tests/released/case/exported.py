"""A regression test made from a recorded run. It needs no ledger: its fixtures are below."""

import os
from pathlib import Path

import pytest

from oag_forensics.testing import Recorded, assert_stage

RUN = 'paid'
STAGES = [Path(__file__).parent / name for name in ['stages.py']]
if "OAG_STAGES" in os.environ:  # a file whose stages replace those of the same name
    STAGES.append(Path(os.environ["OAG_STAGES"]))

# `succeeded` is what must happen: whether the gate passes, or the tool completes.
EXPECTED = [
    Recorded(
        sequence=2,
        kind='gate',
        name='within_limit',
        input=b'{"account":"ACC-17","cents":1200}',
        succeeded=True,
    ),
]


@pytest.mark.parametrize("expected", EXPECTED, ids=lambda each: f"{each.sequence}-{each.name}")
def test_stage(expected):
    assert_stage(STAGES, expected)
