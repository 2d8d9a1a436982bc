import pytest

import oag_forensics as oag
from tests.forge import private


@pytest.fixture
def open_writer(forge):
    """Opens writers on the forge's ledger, or on one `file` in it, and closes them afterwards."""
    writers = []

    def make(name="runtime", file="", **options):
        key = oag.SigningKey(private(name))
        writers.append(oag.Writer(forge.ledger / file, key, **{"keys": forge.keys} | options))
        return writers[-1]

    yield make
    for writer in writers:
        writer.close()
