"""Outcomes from a CSV file and from evaluation events."""

import json

import pytest

import oag_forensics as oag
from tests.importers.builders import (
    OTHER,
    PRICED,
    SPANS,
    START,
    THIRD,
    TRACE,
    agent,
    events_in,
    import_spans,
    outcomes_file,
    save_json,
    span,
    trace,
)


def test_the_command_gives_cost_per_accepted_outcome(tmp_path, cli):
    key, keys, out = tmp_path / "key.pem", tmp_path / "keys.toml", tmp_path / "out"
    keys.write_text(cli("keygen", key, "--id", "importer").stdout)
    rows = f"{TRACE.upper()};TRUE\r\n{OTHER};no\r\n{THIRD};\r\n;\r\nlost\x1b[2J;yes\r\n"
    results = outcomes_file(tmp_path, "\ufeffReview\r\nTrace ID;Accepted\r\n" + rows)
    file = save_json(tmp_path / "in.json", SPANS + trace(OTHER) + trace(THIRD))
    command = ("import", "otel", file, "--key", key, "--keys", keys, "-o", out)
    done = cli(*command, "--outcomes", results)
    assert "2 outcomes, 1 accepted" in done.stdout
    assert "line 7: lost\\x1b[2J" in done.stdout
    again = json.loads(cli(*command, "--outcomes", results, "--json").stdout)
    assert (again["runs"], len(again["unmatched_outcomes"])) == (0, 1)
    assert cli("verify", out, "--keys", keys).returncode == 0
    [cost] = json.loads(cli("metrics", out, "--keys", keys, "--json").stdout)["tables"]["cost"]
    assert (cost["workflow"], cost["accepted"]) == ("clerk", 1)
    assert float(cost["cost_per_accepted"]) == 0.75
    assert all(event["supplied_at_import"] for event in events_in(out, ("validation", "artifact")))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (f"{TRACE},maybe", "line 2: write `accepted`"),
        (f"{TRACE},WAHR", "or 1 or 0, not 'WAHR'"),
        (f"{TRACE},1\n{TRACE},0", "the opposite"),
    ],
)
def test_unclear_outcomes_are_refused(tmp_path, rows, message):
    with pytest.raises(oag.InputError, match=message):
        import_spans(
            tmp_path, SPANS, outcomes=outcomes_file(tmp_path, f"trace id,accepted\n{rows}")
        )


def evaluation(name, label, time=0):
    attributes = {"gen_ai.evaluation.name": name, "gen_ai.evaluation.score.label": label}
    return {"name": "gen_ai.evaluation.result", "timestamp": START + time, "attributes": attributes}


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([evaluation("a", "Pass"), evaluation("b", "correct")], (1, 1)),
        ([evaluation("a", "pass"), evaluation("b", "fail")], (1, 0)),
        ([evaluation("a", "pass", 10**9), evaluation("a", "fail")], (1, 1)),
        ([evaluation("a", "pass"), evaluation("a", "fail")], (1, 0)),
        ([evaluation("a", "pass"), evaluation("toxic", "true")], (0, 0)),
    ],
)
def test_outcomes_from_evaluation_events(tmp_path, events, expected):
    report = import_spans(tmp_path, [span(1, None, PRICED, events=events)])
    assert (report.outcomes, report.accepted) == expected


def test_the_file_overrules_an_evaluation_in_a_log(tmp_path):
    records = [evaluation("a", "pass") | {"traceId": TRACE}, {"traceId": TRACE}]
    logs = {"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}
    results = outcomes_file(tmp_path, f"trace id,accepted\n{TRACE},false")
    report = import_spans(tmp_path, [logs, *SPANS], outcomes=results)
    assert (report.outcomes, report.accepted) == (1, 0)
    assert (report.notes["overruled_evaluations"], report.notes["log_records"]) == (1, 1)


def test_a_pass_on_one_span_does_not_undo_a_failure_on_another(tmp_path):
    first = span(2, 1, PRICED, events=[evaluation("a", "fail")])
    later = span(3, 1, PRICED, events=[evaluation("a", "pass", 10**9)])
    report = import_spans(tmp_path, [span(1, None, agent()), first, later])
    assert (report.outcomes, report.accepted) == (1, 0)


def test_a_score_with_no_label_leaves_the_run_ungraded(tmp_path):
    events = [evaluation("a", "pass"), evaluation("b", None)]
    report = import_spans(tmp_path, [span(1, None, PRICED, events=events)])
    assert (report.outcomes, report.notes["undecided_evaluations"]) == (0, 1)


FAILED_BUT_RELEVANT = [
    span(1, None, agent(), status={"code": "ERROR"}),
    span(2, 1, PRICED, events=[evaluation("retrieval", "relevant")]),
]


def test_evaluations_do_not_accept_a_failed_run(tmp_path):
    report = import_spans(tmp_path, FAILED_BUT_RELEVANT)
    assert (report.accepted, report.notes["passes_in_failed_runs"]) == (0, 1)


def test_the_file_may_accept_a_failed_run(tmp_path):
    results = outcomes_file(tmp_path, f"trace id,accepted\n{TRACE},true")
    assert import_spans(tmp_path, FAILED_BUT_RELEVANT, outcomes=results).accepted == 1
