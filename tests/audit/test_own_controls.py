"""Controls that the user writes."""

import pytest

import oag_forensics as oag
from tests.audit.conftest import completed, granted, result_of, story


def test_an_own_control_reports_exceptions_in_trusted_runs_only(case_of, tmp_path):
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
        (
            "select run_id, sequence, true as passed, 'aprovals' as assumes from events",
            "not a known kind",
        ),
        ("select nothing from events", "nothing"),
        ("-- control: self_approval\nselect 1", "two controls"),
    ],
)
def test_a_mistake_in_a_control_is_explained(empty_run, tmp_path, sql, cause):
    (tmp_path / "own.sql").write_text(sql)
    with pytest.raises(oag.InputError, match=cause):
        empty_run.audit(controls=tmp_path / "own.sql")


def test_an_own_control_can_read_when_an_approval_was_given(case_of, tmp_path):
    control = tmp_path / "weekday.sql"
    control.write_text("select run_id, sequence, isodow(timestamp) < 6 as passed from grants")
    audit = case_of(story(granted(), completed())).audit(controls=control)
    assert result_of(audit, "weekday") == "passed"


def test_a_controls_headers_come_in_any_order(case_of, tmp_path):
    query = "select run_id, sequence, true as passed from events;\n"
    (tmp_path / "own.sql").write_text(
        f"-- objective: A.\n-- control: a\n{query}\n-- objective: B.\n-- control: b\n{query}"
    )
    own = case_of(story()).audit(controls=tmp_path / "own.sql").controls.query("family == 'own'")
    assert dict(zip(own.code, own.objective, strict=True)) == {"a": "A.", "b": "B."}
