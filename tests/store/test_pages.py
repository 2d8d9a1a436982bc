"""The paged lists, chains and records of a case, and the masking that they share."""

import json

import pytest

import oag_forensics as oag
from tests.forge import Forge, chain, lines, run

PASSWORD = 'hunter"2-é-secret'  # JSON escapes two of its characters


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    """Seven malformed lines, an open run and a closed one."""
    forge = Forge(tmp_path_factory.mktemp("pages"))
    return forge.load(b"x\n" * 7 + lines(run(1)[:2] + run(2)))


@pytest.mark.parametrize("limit", [1, 3, 8, 9, None])
def test_the_pages_add_up_to_the_whole_list(case, limit):
    pages = [case.list_findings(limit=limit, offset=start) for start in range(0, 8, limit or 8)]
    assert {page.total for page in pages} == {8}
    listed = [(finding.code, finding.line) for page in pages for finding in page]
    assert listed == list(zip(case.findings.code, case.findings.line, strict=True))


@pytest.mark.parametrize("bounds", [{"limit": 0}, {"offset": 50}])
def test_an_empty_page_still_has_the_total(case, bounds):
    page = case.list_findings("malformed", **bounds)
    assert (page.rows, page.total) == ([], 7)
    assert "code" in page.frame().columns


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"limit": -1}, "`limit` must be"),
        ({"offset": "0; drop table runs"}, "`offset` must be"),
        ({"code": "malformd"}, "did you mean 'malformed'"),
    ],
)
def test_a_wrong_argument_is_refused(case, arguments, cause):
    with pytest.raises(oag.InputError, match=cause):
        case.list_findings(**arguments)


def test_a_frame_keeps_whole_numbers_beside_gaps(case):
    assert str(case.list_findings().frame().sequence.dtype) == "Int64"


def test_the_worst_runs_come_first(forge):
    case = forge.load(run(1) + run(2)[:2] + [event | {"actor": "eve"} for event in run(3)])
    assert [(row.run_id, row.verdict) for row in case.list_verdicts()] == [
        ("r3", "broken"),
        ("r2", "unproven"),
        ("r1", "intact"),
    ]


def test_a_record_shows_its_exact_line(case):
    record = case.record(case.chain("r2").links[1].record)
    assert (record.raw, record.fields["text"]) == (case.raw("r2", 1), "step 1")
    with pytest.raises(oag.InputError, match="no record 999"):
        case.record(999)


def test_a_credential_is_masked_wherever_it_is_repeated(forge):
    steps = [
        {"type": "run.started", "workflow": f"use {PASSWORD}"},
        {"type": "note", "password": PASSWORD},
        {"type": "run.completed"},
    ]
    case = forge.load(chain("r", steps))
    records = [case.record(link.record) for link in case.chain("r").links]
    assert [record.raw is None for record in records] == [True, True, False]
    assert not any("hunter" in record.as_html() + repr(record) for record in records)
    assert case.names("workflow") == ["use [REDACTED]"]
    assert list(case.metrics(workflow="use [REDACTED]").runs.runs) == [1]
    assert case.audit(workflow="use [REDACTED]").audited_runs == 1
    assert json.loads(case.raw("r", 1))["password"] == PASSWORD


@pytest.mark.parametrize("ending", [b"}\n", b', "cut": "of'], ids=["malformed", "torn"])
def test_a_rejected_line_that_holds_a_credential_is_not_shown(forge, ending):
    line = b'{"env": {"name": "DB_PASSWORD", "value": "swordfish"}' + ending
    case = forge.load(lines(run(1)) + line)
    [finding] = case.list_findings()
    record = case.record(finding.record)
    assert (record.raw, "swordfish" in record.as_html()) == (None, False)


def test_a_misspelt_verify_option_is_refused():
    with pytest.raises(oag.InputError, match="`keeps` must be one of"):
        oag.VerifyOptions(keeps="line")


def test_a_line_that_was_not_kept_is_not_said_to_hold_a_credential(case):
    with pytest.raises(oag.InputError, match="did not keep its lines"):
        oag.Case(case.inputs, oag.VerifyOptions(keeps="bodies")).record(8)


def test_a_masked_run_id_opens_its_chain_unless_it_is_ambiguous(forge):
    def holding(password):
        return chain(f"job-{password}", [{"type": "run.started", "password": password}])

    case = forge.load(holding("hunter2-secret"))
    [listed] = case.list_verdicts()
    assert (listed.run_id, len(case.chain(listed.run_id).links)) == ("job-[REDACTED]", 1)
    assert "hunter2-secret" in case.raw(listed.run_id, 0)
    with pytest.raises(oag.InputError, match="several names are masked"):
        forge.load(holding("hunter2-secret") + holding("hunter3-secret")).chain(listed.run_id)


@pytest.mark.parametrize(
    ("keeps", "ask"),
    [
        ("verdict", lambda case: case.list_findings()),
        ("verdict", lambda case: case.audit()),
        ("bodies", lambda case: case.raw("r1", 0)),
        ("bodies", lambda case: case.bundle("r1", "never.zip")),
    ],
)
def test_a_case_refuses_what_needs_more_than_it_kept(forge, keeps, ask):
    inputs = oag.Inputs.gather(forge.write(run(1)), forge.keys)
    with pytest.raises(oag.InputError, match='load it with keeps="lines"'):
        ask(oag.Case(inputs, oag.VerifyOptions(keeps=keeps)))


def test_a_run_is_not_listed_as_clean_without_a_policy(case):
    assert {run.exceptions for run in case.list_runs(audit=True)} == {"not fully tested"}


def test_a_page_shows_ledger_text_as_text(forge):
    case = forge.load(run(1, run_id="<script>\x1b[2J"))
    assert "<script>" not in case.list_verdicts()._repr_html_()
    assert "\x1b" not in repr(case.list_verdicts())


def test_names_lists_the_most_frequent_in_alphabetical_order(forge):
    tenants = ["zeta", "zeta", "alpha", "mid", "mid"]
    case = forge.load([e for n, name in enumerate(tenants, 1) for e in run(n, tenant=name)])
    assert case.names("tenant", limit=2) == ["mid", "zeta"]
    with pytest.raises(oag.InputError, match="workflow, tenant, model"):
        case.names("actor")
