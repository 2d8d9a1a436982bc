"""Opening a run audits only a few runs, and gives the exceptions that a whole audit would."""

import pytest

import oag_forensics as oag
from oag_forensics.audit.partial import PartialAudit, runs_read_by_controls
from oag_forensics.audit.results import AuditResults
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
    scopes = []

    def partial(tables, runs):
        scopes.append(sorted(runs))
        return PartialAudit(tables, runs)

    def whole(ledger, plan):
        scopes.append([])
        return AuditResults(ledger, plan)

    monkeypatch.setattr(run_audits, "PartialAudit", partial)
    monkeypatch.setattr(run_audits, "AuditResults", whole)
    return scopes


def rows_about(case, audit, run_ids):
    query = "from {}.{} where run_id in (select unnest(?)) order by all"
    return [
        case._ledger.database.rows(query.format(audit.schema, table), [run_ids])
        for table in ("findings", "untested")
    ]


def assert_same_as_whole_audit(case, groups):
    tables = case._ledger.tables
    partials = [PartialAudit(tables, runs_read_by_controls(tables, ids)) for ids in groups]
    whole = RunAudits(case._ledger).of_whole_ledger()
    for run_ids, partial in zip(groups, partials, strict=True):
        assert rows_about(case, partial, run_ids) == rows_about(case, whole, run_ids)
    return whole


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
    def paid(key, operation, **more):
        return PAYMENT | {"idempotency_key": key, "operation_id": operation} | more

    stories = [
        story("first", paid("k", "1")),
        story("paid again", paid("k", "2"), at=9),
        story("original", paid("a", "3")),
        story("replay", paid("b", "3", fixture=True), replay_of="original"),
        story("false replay", paid("c", "4", fixture=True), replay_of="original"),
        story("replay of a replay", paid("d", "3", fixture=True), replay_of="replay"),
        story("shares a key with a replay", paid("b", "5"), at=9),
        story("unrelated", paid("e", "6")),
    ]
    case = forge.load([event for events in stories for event in events])
    groups = [["paid again", "replay", "false replay"], ["replay of a replay"]]
    whole = assert_same_as_whole_audit(case, [*groups, ["shares a key with a replay"]])
    [[exception], _] = rows_about(case, whole, ["paid again"])
    assert "in the run first" in exception["message"]
    read = runs_read_by_controls(case._ledger.tables, ["shares a key with a replay"])
    assert set(read) == {"shares a key with a replay", "replay", "original"}


@pytest.mark.parametrize(
    "other",
    [story("other", tenant="acme"), story("other", {"type": "tool.started", "tenant": "acme"})],
    ids=["run", "action"],
)
def test_a_tenant_that_only_an_unrelated_run_names_makes_tenants_required(forge, other):
    case = forge.load(story("r", PAYMENT) + other)
    _, untested = rows_about(case, assert_same_as_whole_audit(case, [["r"]]), ["r"])
    assert "tenant_crossed" in {row["code"] for row in untested}


def test_a_partial_audit_leaves_the_tables_of_a_whole_one_alone(forge):
    case = forge.load(story("r", PAYMENT) + story("other", PAYMENT | {"idempotency_key": "o"}))
    case.audit()
    partial = PartialAudit(case._ledger.tables, ["r"])
    assert set(case.sql("from executions").run_id) == {"r", "other"}
    assert set(case.sql(f"from memory.{partial.schema}.executions").run_id) == {"r"}


def test_opening_a_run_audits_that_run_alone(own_incident, audited):
    run = own_incident.run(PAID_TWICE)
    run.context(), own_incident.list_runs("INV")
    assert audited == []
    repr(run), run.compare_approvals(), own_incident.run(PAID_TWICE).findings
    assert audited == [[PAID_TWICE]]
    shared = own_incident._ledger.database.rows("show tables")
    assert not {"trusted_runs", "executions"} & {row["name"] for row in shared}


def test_show_and_its_report_need_one_audit(cli, audited, tmp_path):
    cli("show", INCIDENT / "case.toml", "--run", PAID_TWICE, "-o", tmp_path / "r.html")
    assert len(audited) == 1


def test_opening_many_runs_audits_the_whole_ledger_once(forge, audited):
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
