"""Choosing the format of a line, and adding a format."""

import pytest

from oag_forensics.ledger.formats import registry
from oag_forensics.ledger.formats.profiles import Profile
from oag_forensics.ledger.formats.receipts import ReceiptFormat
from oag_forensics.ledger.formats.registry import NativeFormat
from tests.forge import found, run


@pytest.mark.parametrize(
    ("parsed", "expected"),
    [
        ({"run_id": "r"}, NativeFormat),
        ({"credentialSubject": {}}, ReceiptFormat),
        ({"run_id": "r", "credentialSubject": {}}, NativeFormat),
        ({}, NativeFormat),
    ],
)
def test_a_line_gets_the_first_format_that_recognises_it(parsed, expected):
    assert type(registry.format_of(parsed, None)) is expected
    assert registry.format_of(parsed, profile := Profile()) is profile


def test_a_new_format_needs_only_a_class_in_the_registry(forge, monkeypatch):
    class Enveloped:
        def recognises(self, parsed):
            return "envelope" in parsed

        def read(self, parsed, line):
            return NativeFormat().read(parsed["envelope"], line)

        def claimed_place(self, parsed):
            return NativeFormat().claimed_place(parsed["envelope"])

    monkeypatch.setattr(registry, "FORMATS", (*registry.FORMATS, Enveloped()))
    events = run(2)
    events[1]["actor"], events[4]["actor"] = "eve", None
    case = forge.load(run(1) + [{"envelope": event} for event in events])
    assert found(case) == [
        ("bad_signature", "r2", 1),
        ("malformed", "r2", 4),
        ("open_run", "r2", 3),
    ]
