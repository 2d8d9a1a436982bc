"""Scope, own controls, reconciliation and the sample."""

import hashlib
import json

import pytest

import oag_forensics as oag
from oag_forensics.audit.sampling import SamplePlan
from oag_forensics.policy import Policy
from tests.audit.conftest import START, completed, exceptions, granted, result_of, started, story
from tests.conftest import SAMPLES
from tests.forge import ABSENT, at, chain
from tests.runtime.world import POLICY

DAY = 86_400


def test_a_period_keeps_an_approval_from_before_it(case_of):
    ending = {"type": "run.completed", "timestamp": at(DAY)}
    approved = chain("r", [START, granted(), completed(timestamp=at(DAY)), ending])
    before, after = (
        story(completed(idempotency_key=n), run_id=n, at=t) for n, t in (("b", 9), ("a", 2 * DAY))
    )
    undated = story(completed(timestamp=ABSENT, idempotency_key="u"), run_id="u")
    audit = case_of(approved + before + after + undated).audit(
        since="2026-07-02", until="2026-07-02"
    )
    assert (audit.audited_runs, list(audit.findings.run_id)) == (2, ["u"])
    assert list(audit.sample.run_id) == ["r", "u"]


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
def test_a_wrong_choice_is_named(case_of, options, cause):
    with pytest.raises(oag.InputError, match=cause):
        case_of(story()).audit(**options)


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


def test_guards_that_held_are_listed_apart(case_of):
    failed = {"type": "validation.failed", "gate": "positive", "artifact_digest": "x"}
    audit = case_of(story(granted(type="approval.rejected"), failed)).audit()
    assert (exceptions(audit), list(audit.blocked.guard)) == (
        [],
        ["a person rejected", "a gate failed"],
    )


def test_a_control_of_ones_own(case_of, tmp_path):
    path = tmp_path / "not_ana.sql"
    path.write_text(
        "-- objective: Ana is on leave.\n"
        "select run_id, sequence, actor <> 'ana' as passed from events; -- all"
    )
    broken = story(granted(), run_id="s")
    broken[0]["actor"] = "eve"
    audit = case_of(story(granted()) + broken).audit(controls=path)
    [finding] = audit.findings.itertuples()
    assert (finding.code, finding.run_id, finding.message) == (
        "not_ana",
        "r",
        "Not met: Ana is on leave.",
    )


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("", "no query"),
        ("selec 1", "syntax error"),
        ("delete from findings", "one SELECT"),
        ("select run_id, sequence from events", "no column passed"),
        ("select run_id, sequence, 'no' as passed from events", "true, false or null"),
        ("select run_id, sequence, true as passed, 'aprovals' as assumes from events", "not a known kind"),
        ("select nothing from events", "nothing"),
        ("-- control: self_approval\nselect 1", "two controls"),
    ],
)
def test_a_wrong_control_is_named(case_of, tmp_path, sql, cause):
    (tmp_path / "own.sql").write_text(sql)
    with pytest.raises(oag.InputError, match=cause):
        case_of(story()).audit(controls=tmp_path / "own.sql")


@pytest.fixture
def reconcile(case_of, tmp_path):
    def paid(name, tool="pay"):
        own = {"action_id": name, "tool": tool}
        return [granted(**own), completed(operation_id=name, idempotency_key=name, **own)]

    case = case_of(story(*paid("op_A"), *paid("007"), *paid("lost"), *paid("mail", "notify")))

    def with_export(content):
        (tmp_path / "bank.csv").write_bytes(content)
        return case.audit(reconcile=tmp_path / "bank.csv")

    return with_export


@pytest.mark.parametrize(
    "content",
    [
        b"operation_id,amount\nop_A,1\n007,2\nstray,3\n",
        b'\xef\xbb\xbfBank export, Q3\r\n\r\nAmount;Operation ID\r\n"1,5"; OP_A \r\n'
        b";\r\n2;7\r\nCaf\xe9;stray\r\n",
        b'sep=\t\noperation-id\tnote\nop_A\t"two\nlines"\n="007"\t\noperation-id\tnote\nstray\t',
        b"OperationId\rop_A\r'007\rstray",
    ],
    ids=range(4),
)
def test_reconciliation_goes_both_ways_however_the_export_was_saved(reconcile, content):
    audit = reconcile(content)
    effect, record = audit.findings.itertuples()
    assert (effect.code, "stray" in effect.message) == ("effect_without_record", True)
    assert (record.code, "lost" in record.message) == ("record_without_effect", True)
    assert "not reconciled with the export: notify" in repr(audit)


def test_a_row_twice_is_an_exception_and_one_with_no_id_is_untestable(reconcile):
    rows = b"operation_id,amount\nop_A,1\n007,1\nlost,1\n"
    assert list(reconcile(rows + b"op_A,1").findings.line) == [5]
    assert result_of(reconcile(rows + b",3"), "effect_without_record") == "partly tested"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"id,amount\n1,2", "no row names"),
        (b"operation_id\n1.23457E+15", "line 2: a spreadsheet rounded"),
        ("operation_id".encode("utf-16"), "UTF-16"),
        (b'operation_id,note\na,"unclosed\nb,c', "unexpected end"),
        (b"operation_id,Operation ID\na,b", "same name"),
    ],
)
def test_an_export_that_cannot_be_read_for_sure_is_refused(reconcile, content, cause):
    with pytest.raises(oag.InputError, match=cause):
        reconcile(content)


@pytest.mark.parametrize(
    ("confidence", "rate", "size"),
    [(0.95, 0.05, 59), (0.9, 0.1, 22), (0.99, 0.01, 459), (0.75, 0.5, 2)],
)
def test_sample_sizes(confidence, rate, size):
    assert SamplePlan(confidence, rate).size == size


def test_the_sample_can_be_drawn_by_hand():
    case = oag.load(SAMPLES / "quarter" / "case.toml")
    actions = case.sql(
        "select distinct run_id, action_id from events where idempotency_key is not null"
    )

    def rank(action):
        text = json.dumps(["q3", action.run_id, f":{action.action_id}"], separators=(",", ":"))
        return hashlib.sha256(text.encode()).hexdigest()

    by_hand = {action.run_id for action in sorted(actions.itertuples(), key=rank)[:59]}
    assert set(case.audit(seed="q3").sample.run_id) == by_hand != set(case.audit().sample.run_id)


def test_a_period_drops_nothing_that_may_belong_to_it(case_of, tmp_path):
    (tmp_path / "own.sql").write_text(
        "select 'elsewhere' as run_id, 7 as sequence, false as passed"
    )
    case = case_of(story(completed(timestamp="1999-01-01T00:00:00Z")))
    found = case.audit(since="2026-07-01", controls=tmp_path / "own.sql").findings
    assert {"approval_missing", "own"} <= set(found.code)


def test_one_row_of_the_export_does_not_stand_for_two_payments(case_of, tmp_path):
    (tmp_path / "bank.csv").write_text("operation_id,amount\nop,1\nTotal,1")
    events = [e for n in "ab" for e in story(granted(), completed(idempotency_key=n), run_id=n)]
    found = case_of(events).audit(reconcile=tmp_path / "bank.csv").findings
    assert list(zip(found.code, found.run_id, strict=True)) == [("record_without_effect", "b")]


LOOKUP = completed(tool="lookup", action_id="l", idempotency_key=ABSENT)
FAILURE = completed(type="tool.failed")
UNNAMED = completed(operation_id=ABSENT)


@pytest.fixture
def reconciled(case_of, tmp_path):
    (tmp_path / "bank.csv").write_text("operation_id\nop\n")

    def audit(*steps, policy=POLICY, **options):
        case = case_of(story(granted(), *steps), policy)
        return case.audit(reconcile=tmp_path / "bank.csv", **options)

    return audit


@pytest.mark.parametrize(
    ("steps", "tools", "why"),
    [
        ([LOOKUP], None, "only a read-only tool names it"),
        ([LOOKUP], "lookup", None),
        ([started(), FAILURE], None, "the ledger says that it failed"),
        ([started(operation_id="op"), FAILURE], "pay", "the ledger says that it failed"),
        ([started(), FAILURE, LOOKUP], None, "the ledger says that it failed"),
        ([started(), FAILURE | {"outcome_unknown": True}], None, None),
        ([started(), FAILURE, started(), completed()], None, None),
        ([started(operation_id="op"), UNNAMED], None, None),
    ],
)
def test_only_a_mutation_that_may_have_happened_records_an_effect(reconciled, steps, tools, why):
    found = reconciled(*steps, tools=tools).findings.query("code == 'effect_without_record'")
    assert list(found.happened) == [why] * bool(why)


@pytest.mark.parametrize(
    "steps",
    [
        [started(), FAILURE, started(), UNNAMED],
        [started(), FAILURE | {"outcome_unknown": "true"}],
    ],
    ids=["a retry that names no operation", "an unreadable doubt"],
)
def test_a_failure_that_may_not_be_the_last_word_is_untestable(reconciled, steps):
    assert result_of(reconciled(*steps), "effect_without_record") == "not tested"


def test_a_control_of_ones_own_can_read_when_an_approval_was_given(case_of, tmp_path):
    control = tmp_path / "weekday.sql"
    control.write_text("select run_id, sequence, isodow(timestamp) < 6 as passed from grants")
    audit = case_of(story(granted(), completed())).audit(controls=control)
    assert result_of(audit, "weekday") == "passed"


def test_looking_up_a_payment_is_no_second_payment(reconciled):
    audit = reconciled(completed(), LOOKUP)
    assert (exceptions(audit), result_of(audit, "record_without_effect")) == ([], "passed")
    assert "not reconciled" not in repr(audit)


@pytest.mark.parametrize(
    ("steps", "tools", "code", "result"),
    [
        ([completed(), LOOKUP], None, "record_without_effect", "not tested"),
        ([completed(), LOOKUP], "pay", "record_without_effect", "passed"),
        ([FAILURE, LOOKUP], "pay", "effect_without_record", "not tested"),
    ],
)
def test_with_no_policy_any_tool_may_be_a_lookup(reconciled, steps, tools, code, result):
    assert result_of(reconciled(*steps, policy=None, tools=tools), code) == result


@pytest.mark.parametrize(("tool", "name"), [("notify", "notify"), (ABSENT, "a tool with no name")])
def test_a_mutation_that_names_no_operation_is_listed_as_left_out(reconciled, tool, name):
    audit = reconciled(completed(), UNNAMED | {"tool": tool, "action_id": "n"})
    assert f"not reconciled with the export: {name}." in repr(audit)


def test_an_unknown_outcome_does_not_fall_between_two_periods(case_of):
    ending = {"type": "run.abandoned", "timestamp": at(DAY + 5)}
    events = chain("r", [START, granted(), started(), ending])
    assert exceptions(case_of(events[:-1]).audit(until="2026-07-01")) == []
    case = case_of(events)
    for period in ({"until": "2026-07-01"}, {"since": "2026-07-02"}):
        assert exceptions(case.audit(**period)) == [("outcome_unknown", 2)]
    assert exceptions(case.audit(since="2026-07-03")) == []


def test_a_controls_headers_come_in_any_order(case_of, tmp_path):
    query = "select run_id, sequence, true as passed from events;\n"
    (tmp_path / "own.sql").write_text(
        f"-- objective: A.\n-- control: a\n{query}\n-- objective: B.\n-- control: b\n{query}"
    )
    own = case_of(story()).audit(controls=tmp_path / "own.sql").controls.query("family == 'own'")
    assert dict(zip(own.code, own.objective, strict=True)) == {"a": "A.", "b": "B."}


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
