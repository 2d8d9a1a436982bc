import pytest

from tests.forge import run
from tests.investigate.conftest import PAID_TWICE


@pytest.mark.parametrize(
    "text", ["inv-20417", "op_d3e8056829a5", "D4472CB9", "bank for INV-20417 after"]
)
def test_search_finds_the_run(incident, text):
    assert set(incident.search(text).run_id) == {PAID_TWICE}


def test_search_takes_text_literally_and_finds_digests(forge):
    case = forge.load(run(1, note='a.*"é\\') + run(2, note="aXX"))
    assert set(case.search('.*"É\\').run_id) == {"r1"}
    digest = case.sql("select digest from events").digest.iloc[-1]
    assert list(case.search(digest).sequence) == [4]


def test_matches_are_listed_in_pages(incident):
    everything = incident.search("INV-20417")
    page = incident.list_matches("INV-20417", limit=3, offset=2)
    assert page.total == len(everything)
    assert [match.sequence for match in page] == list(everything.sequence[2:5])


def test_the_run_list_says_not_tested_until_it_is_audited(incident):
    assert {run.exceptions for run in incident.list_runs()} == {"not tested"}
    audited = incident.list_runs(audit=True)
    assert audited.total == len(incident.runs)
    assert (bool(audited.rows[0].exceptions), audited.rows[-1].exceptions) == (True, None)
    [found] = incident.list_runs("INV-20417", audit=True)
    assert (found.run_id, found.matches) == (PAID_TWICE, len(incident.search("INV-20417")))
    assert found.exceptions == "duplicate_effect, idempotency_key_missing"
