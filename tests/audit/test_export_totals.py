"""Totals, footers, rows with no id, and several exports."""

import pytest

from oag_forensics._util.spreadsheets import read_columns
from oag_forensics.audit.reconciliation import operation_ids
from tests.audit.conftest import completed, granted, shared_case, story


@pytest.fixture(scope="module")
def two_payments(tmp_path_factory):
    steps = [
        step
        for name in ("op_1", "op_2")
        for step in (
            granted(action_id=name),
            completed(action_id=name, operation_id=name, idempotency_key=name),
        )
    ]
    return shared_case(tmp_path_factory, story(*steps))


@pytest.fixture
def reconcile(two_payments, tmp_path):
    def audit(*texts):
        paths = [tmp_path / f"{number}.csv" for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text, "utf-8")
        return two_payments.audit(reconcile=paths)

    return audit


PLAIN = "operation_id,amount\nop_1,900\nop_2,1100.50\n"
WIDE = "operation_id,payee,currency,amount,fee\nop_1,Al,EUR,10,0\nop_2,Bo,EUR,20,0.50\n"
GERMAN = "Datum;operation_id;Betrag\n1.7.;op_1;900,00 €\n2.7.;op_2;1.100,50 €\n"


@pytest.mark.parametrize(
    ("text", "conclusion"),
    [
        (PLAIN + "Total EUR,2000.50\n\nReport generated 1 Oct 2026", "no exceptions"),
        (PLAIN + 'Summe:,"2,000.50"', "no exceptions"),
        (PLAIN + "合計,2000.5\n-----", "no exceptions"),
        (GERMAN + "Summe;;2.000,50 €\nSeite 1 von 1;;", "no exceptions"),
        (PLAIN + "Summe(2),2000.50\n30.09.2026", "no exceptions"),
        (WIDE + "Gesamt,,EUR,30,0.50", "no exceptions"),
        (WIDE + ",Mallory,EUR,9999,0.50", "incomplete"),
        (WIDE + "MANUAL,Mallory,EUR,30,", "incomplete"),
        (WIDE + "op-ghost,,,,", "incomplete"),
        (PLAIN.replace("op_2", ""), "incomplete"),
        (PLAIN + "re-kQzXw,5", "exceptions"),
        ("operation_id,amount\n,900", "exceptions"),
        (PLAIN + "Total EUR,900\nTotal USD,1100.50\nwww.bank24.example", "no exceptions"),
        (PLAIN + "TOTAL_EUR,2000.50", "no exceptions"),
        (PLAIN + "END_OF_REPORT", "incomplete"),
        (PLAIN + "op_3;Mallory Smith;999", "incomplete"),
        (PLAIN + "Summe,7000", "incomplete"),
        (PLAIN + "manual payment,7000", "incomplete"),
        (PLAIN + ",2000.50", "incomplete"),
        (PLAIN.replace("op_2", "Summe,900\nop_2"), "incomplete"),
        (GERMAN + "3.7.;;7.000,00 €", "incomplete"),
        ("payee,operation_id\nAl,op_1\nBo,op_2\nCy,", "incomplete"),
        ("operation_id\nop_1\nop_2\nSumme", "incomplete"),
        (PLAIN + "op_3,2000.50", "exceptions"),
        (PLAIN + "op_ghost,5", "exceptions"),
        (PLAIN + "4711", "exceptions"),
    ],
)
def test_a_row_is_set_aside_only_where_the_file_shows_that_it_is_no_operation(
    reconcile, text, conclusion
):
    assert reconcile(text).conclusion == conclusion


def test_the_result_names_the_lines_that_were_set_aside(reconcile):
    audit = reconcile("July\n" + PLAIN + "Total,2000.50\nPrinted today")
    assert "skipped as titles, totals or footers: 1, 5, 6." in repr(audit)


def test_a_total_that_does_not_add_up_is_named_with_its_line(reconcile):
    [item] = reconcile(PLAIN + "Summe,7000").list_untested()
    assert (item.line, "remove it if it is a total" in item.lacks) == (4, True)


def test_every_export_is_read(reconcile):
    july, august = "operation_id\nop_1\n", "operation_id\nop_2\n"
    assert reconcile(july, august).conclusion == "no exceptions"
    [found] = reconcile(july + "op_9", august).findings.itertuples()
    assert (found.code, found.file[-5:], found.line) == ("effect_without_record", "0.csv", 3)


def test_exports_that_overlap_are_neither_clean_nor_accused(reconcile):
    audit = reconcile(PLAIN, "operation_id\nop_2\n")
    assert (audit.conclusion, "they may overlap" in repr(audit)) == ("incomplete", True)


@pytest.mark.parametrize("ids", [("TRX 1", "TRX 2"), ("re-abc", "re-def")])
def test_a_total_is_told_from_ids_that_are_words_too(case_of, tmp_path, ids):
    steps = [
        completed(tool="notify", action_id=each, operation_id=each, idempotency_key=each)
        for each in ids
    ]
    (bank := tmp_path / "bank.csv").write_text(
        "operation_id,n\n{},1\n{},2\nTotal EUR,3".format(*ids)
    )
    assert case_of(story(*steps)).audit(reconcile=bank).conclusion == "no exceptions"


@pytest.mark.parametrize(
    ("mail_id", "exports", "tools", "conclusion"),
    [
        ("m1", ["p1", "m1"], None, "no exceptions"),
        ("m1", ["", "m1"], None, "incomplete"),
        ("m1", ["", "m1"], ["pay", "notify"], "exceptions"),
        ("m1", ["p1\nm1"], "pay", "incomplete"),
        ("p1", ["p1", "p1"], None, "incomplete"),
    ],
)
def test_exports_of_two_systems(case_of, tmp_path, mail_id, exports, tools, conclusion):
    mail = completed(tool="notify", action_id="m", idempotency_key="m", operation_id=mail_id)
    case = case_of(story(granted(), completed(operation_id="p1"), mail))
    paths = [tmp_path / f"{number}.csv" for number in range(len(exports))]
    for path, text in zip(paths, exports, strict=True):
        path.write_text(f"operation_id\n{text}")
    assert case.audit(reconcile=paths, tools=tools).conclusion == conclusion


@pytest.mark.parametrize("recorded", [["op_1", "alpha"], ["alpha", "op_1"]])
def test_the_order_of_the_ledgers_ids_does_not_change_what_is_an_id(tmp_path, recorded):
    (bank := tmp_path / "bank.csv").write_text("operation_id\nbeta")
    sheet = read_columns(bank, "export", [["operation_id"]])
    assert operation_ids(sheet, recorded) == ({2: "beta"}, [])
