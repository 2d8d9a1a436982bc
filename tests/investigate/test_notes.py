import pytest

import oag_forensics as oag
from oag_forensics.investigate.notes import add_note, read_notes
from tests.investigate.conftest import PAID_TWICE


def test_notes_are_kept_beside_the_case_and_reach_the_report(own_incident, folder):
    before = (folder / "ledger" / "events.jsonl").read_bytes()
    own_incident.run(PAID_TWICE).note(15, "A <new> key", tags="cause", author="eva")
    with (folder / "case.notes").open("ab") as file:
        file.write(b'{"run_id": "cut by a cra')
    again = oag.load(folder / "case.toml").run(PAID_TWICE)
    again.note(17, tags=["effect"])
    assert list(again.notes.sequence) == [15, 17]
    assert (folder / "ledger" / "events.jsonl").read_bytes() == before

    for include_payloads in (False, True):
        again.report(folder / "r.html", include_payloads=include_payloads)
        page = (folder / "r.html").read_text("utf-8")
        assert ("A &lt;new&gt; key" in page, "duplicate_effect" in page) == (True, True)
        assert ("refund_cents" in page) == include_payloads


def test_only_the_last_note_may_be_cut_short(tmp_path):
    path = tmp_path / "case.notes"
    add_note(path, "r", 0, "one", (), "ana")
    whole = path.read_bytes()
    path.write_bytes(whole + whole[:20])
    add_note(path, "r", 0, "two", (), "ana")
    assert [note.text for note in read_notes(path)] == ["one", "two"]
    path.write_bytes(whole[:20] + b"\n" + whole)
    with pytest.raises(oag.ForensicsError, match="line 1"):
        read_notes(path)
