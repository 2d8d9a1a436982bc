"""Opening a run audits only a few runs, and gives the exceptions that a whole audit would."""

import pytest

import oag_forensics as oag
from oag_forensics.investigate import related, run_audits
from oag_forensics.investigate.run_audits import RunAudits
from tests.conftest import SAMPLES, VECTORS
from tests.forge import chain
from tests.investigate.conftest import INCIDENT, PAID_TWICE

PAYMENT = {"type": "tool.completed", "tool": "pay", "input_digest": "i", "idempotency_key": "k"}


def story(run_id, *steps, at=0, **start):
    return chain(run_id, [{"type": "run.started"} | start, *steps, {"type": "run.completed"}], at)


@pytest.fixture
def audited(monkeypatch):
    """The runs that each audit was given. An empty list means the whole ledger."""
    scopes, audit = [], run_audits.AuditResults

    def spy(ledger, plan):
        scopes.append(list(plan.runs))
        return audit(ledger, plan)

    monkeypatch.setattr(run_audits, "AuditResults", spy)
    return scopes


def rows_about(case, audit, run_ids):
    query = "from {}.{} where run_id in (select unnest(?)) order by all"
    return [
        case._ledger.database.rows(query.format(audit.schema, table), [run_ids])
        for table in ("findings", "untested")
    ]


def assert_same_as_whole_audit(case, groups):
    whole = RunAudits(case._ledger).of_whole_ledger()
    for run_ids in groups:
        partial = RunAudits(case._ledger).covering(run_ids)
        assert partial.plan.runs
        assert rows_about(case, partial, run_ids) == rows_about(case, whole, run_ids)


@pytest.mark.parametrize(
    "folder",
    [INCIDENT, SAMPLES / "quarter", SAMPLES / "tampered", VECTORS / "controls"],
    ids=lambda folder: folder.name,
)
def test_a_partial_audit_agrees_with_a_whole_one(folder):
    case = oag.load(folder / "ledger", keys=folder / "keys.toml", policy=folder / "policy.toml")
    run_ids = list(case.runs.run_id)
    assert_same_as_whole_audit(case, [run_ids[::2], run_ids[1::2]])


def test_exceptions_that_involve_another_run_are_the_same_too(forge):
    case = forge.load(
        story("first", PAYMENT | {"operation_id": "1"})
        + story("second", PAYMENT | {"operation_id": "2"}, at=9)
        + story("replay", PAYMENT | {"operation_id": "1", "fixture": True}, replay_of="first")
    )
    assert_same_as_whole_audit(case, [["second"], ["replay"]])
    [message] = case.run("second").findings.query("code == 'duplicate_effect'").message
    assert "first" in message


def test_opening_a_run_audits_that_run_alone(own_incident, audited):
    run = own_incident.run(PAID_TWICE)
    run.context(), own_incident.list_runs("INV")
    assert audited == []
    repr(run), run.compare_approvals(), own_incident.run(PAID_TWICE).findings
    assert audited == [[PAID_TWICE]]


def test_show_and_its_report_need_one_partial_audit(cli, audited, tmp_path):
    cli("show", INCIDENT / "case.toml", "--run", PAID_TWICE, "-o", tmp_path / "r.html")
    assert [PAID_TWICE in scope for scope in audited] == [True]


def test_opening_many_runs_audits_the_whole_ledger_once(forge, audited, monkeypatch):
    monkeypatch.setattr(run_audits, "_MAX_PARTIAL_AUDITS", 1)
    case = forge.load([event for name in "abc" for event in story(name)])
    assert all(case.run(name).findings.empty for name in "abc")
    assert audited == [["a"], []]


def test_a_good_run_is_found_beyond_the_first_candidates(forge, monkeypatch):
    monkeypatch.setattr(related, "FIRST_CANDIDATES", 1)
    bad = story("bad", {"type": "model.completed"}, at=10)
    assert forge.load(story("good") + bad + story("r", at=20)).run("r").last_good_run == "good"


def test_an_untrusted_run_is_never_shown_as_free_of_exceptions(forge):
    case = forge.load(story("r", PAYMENT) + story("other", PAYMENT), keys=None)
    assert {row.exceptions for row in case.run("r").list_related()} == {"not tested"}
    assert {row.exceptions for row in case.list_runs(audit=True)} == {"not tested"}
    assert "no control was tested" in repr(case.run("r"))
