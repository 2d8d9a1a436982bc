"""The public `Audit`: its conclusion, exit status, lists and evidence."""

import json

import pytest

import oag_forensics as oag
from oag_forensics.policy import Policy
from tests.audit.conftest import INCIDENT, completed, exceptions, granted, story
from tests.conftest import SAMPLES
from tests.runtime.world import POLICY


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"workflow": "flwo"}, "did you mean 'flow'"),
        ({"runs": "x"}, "no run 'x'"),
        ({"since": "01/07/2026"}, "write `since` as"),
        ({"since": "2026-08-01", "until": "2026-07-01"}, "period is empty"),
        ({"confidence": 95}, "fraction"),
    ],
)
def test_a_wrong_argument_is_explained(empty_run, options, cause):
    with pytest.raises(oag.InputError, match=cause):
        empty_run.audit(**options)


@pytest.mark.parametrize(
    ("arguments", "status", "conclusion", "excluded"),
    [
        (["quarter"], 0, "no exceptions", 0),
        (["quarter", "--extract"], 3, "incomplete", 0),
        (["quarter", "--since", "2030-01-01"], 3, "incomplete", 0),
        (["tampered"], 1, "incomplete", 2),
        (["incident"], 1, "exceptions", 0),
    ],
)
def test_exit_status(cli, arguments, status, conclusion, excluded):
    done = cli("audit", SAMPLES / arguments[0] / "case.toml", *arguments[1:], "--json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["conclusion"], result["excluded_runs"]) == (
        status,
        conclusion,
        excluded,
    )


def test_rejections_and_failed_gates_are_listed_as_blocked(case_of):
    failed = {"type": "validation.failed", "gate": "positive", "artifact_digest": "x"}
    audit = case_of(story(granted(type="approval.rejected"), failed)).audit()
    assert (exceptions(audit), list(audit.blocked.guard)) == (
        [],
        ["a person rejected", "a gate failed"],
    )


def test_an_audits_tables_last_as_long_as_it_does(case_of):
    case = case_of(story(completed()))
    kept, of_the_run = case.audit(), case.run("r").findings
    for _ in range(3):
        case.audit()
    assert len(case.sql("from duckdb_schemas() where schema_name like 'audit%'")) == 3
    assert list(kept.findings.code) == list(of_the_run.code) == ["approval_missing"]
    assert case.run("r").findings.equals(of_the_run)


def test_the_headline_says_what_the_audit_did_not_cover(forge, case_of):
    def headline(case):
        return repr(case.audit(until="2026-09-30")).splitlines()[0]

    events = story(granted(), completed(), policy_digest=Policy.parse(POLICY, "").digest)
    plain = headline(case_of(events))
    assert "no seal shows that it is complete. The runs date from 1 Jul 2026." in plain
    assert "policy" not in plain

    (strict := forge.folder / "strict.toml").write_text(POLICY.replace("peer_review", "two_person"))
    both = forge.load(policy=[forge.folder / "policy.toml", strict], seals=forge.seal(events))
    assert f"No run was tested against {strict}:" in headline(both)
    assert "seals cover 1 of 1 run, as of 12 Jul 2026." in headline(both)
    assert "With no policy, missing approvals" in headline(forge.load())


@pytest.fixture(scope="module")
def incident():
    return oag.load(INCIDENT / "case.toml").audit(reconcile=INCIDENT / "bank.csv")


def test_pages_follow_the_order_of_the_whole_list(incident):
    page = incident.list_exceptions(limit=3, offset=2)
    assert (page.total, [each.message for each in page]) == (
        8,
        list(incident.findings.message[2:5]),
    )
    assert [each.run_id for each in incident.list_sample()] == list(incident.sample.run_id)
    times = [each.timestamp for each in incident.list_quick_approvals()]
    assert (len(times), times) == (2, sorted(times))


def test_a_list_can_be_limited_to_one_control_but_not_to_a_misspelt_one(incident):
    assert incident.list_exceptions("duplicate_effect").total == 2
    for call in (incident.list_exceptions, incident.list_untested, incident.as_html):
        with pytest.raises(oag.InputError, match="did you mean 'duplicate_effect'"):
            call("duplicate_efect")


def test_the_evidence_of_an_item_is_its_events(incident):
    [mismatch] = incident.list_exceptions("approval_mismatch")
    evidence = incident.evidence(mismatch)
    assert (evidence.title, evidence.differing_fields) == (mismatch.message, ["input_digest"])
    [sampled] = incident.list_sample(limit=1)
    types = [event["type"] for event in incident.evidence(sampled).events]
    assert types == ["approval.granted", "tool.started"]
    [row_of_export] = incident.list_exceptions("effect_without_record")
    assert incident.evidence(row_of_export).events == []


def test_an_item_of_another_audit_is_refused(incident, case_of):
    [foreign] = case_of(story(completed())).audit().list_exceptions()
    with pytest.raises(oag.InputError, match="another audit"):
        incident.evidence(foreign)


@pytest.mark.parametrize(
    "mistake",
    [["--since", "July"], ["--control", "absent.sql"], ["--waive", "x=y"], ["-o", "w.pdf"]],
)
def test_the_command_reports_a_mistake_before_it_verifies(cli, monkeypatch, mistake):
    monkeypatch.setattr(oag.Case, "__init__", lambda *_: pytest.fail("the ledger was verified"))
    assert cli("audit", INCIDENT / "case.toml", *mistake).returncode == 2
