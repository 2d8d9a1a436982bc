"""Exports as people save them: separators, encodings, repeated rows and unreadable files."""

import pytest

import oag_forensics as oag
from tests.audit.conftest import completed, granted, result_of, shared_case, story


@pytest.fixture(scope="module")
def four_mutations(tmp_path_factory):
    def payment(name, tool="pay"):
        own = {"action_id": name, "tool": tool}
        return [granted(**own), completed(operation_id=name, idempotency_key=name, **own)]

    return shared_case(
        tmp_path_factory,
        story(*payment("op_A"), *payment("007"), *payment("lost"), *payment("mail", "notify")),
    )


@pytest.fixture
def reconcile(four_mutations, tmp_path):
    def with_export(content):
        (tmp_path / "bank.csv").write_bytes(content)
        return four_mutations.audit(reconcile=tmp_path / "bank.csv")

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
def test_an_export_that_cannot_be_read_reliably_is_refused(reconcile, content, cause):
    with pytest.raises(oag.InputError, match=cause):
        reconcile(content)
