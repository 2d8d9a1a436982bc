"""Which events count as the record of an operation in an export."""

import pytest

from tests.audit.conftest import completed, exceptions, granted, result_of, started, story
from tests.forge import ABSENT
from tests.runtime.world import POLICY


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
    ids=["a retry that names no operation", "an unreadable outcome_unknown"],
)
def test_a_failure_that_may_have_had_an_effect_is_untestable(reconciled, steps):
    assert result_of(reconciled(*steps), "effect_without_record") == "not tested"


def test_looking_up_a_payment_is_not_a_second_payment(reconciled):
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
