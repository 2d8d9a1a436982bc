import pytest

import oag_forensics as oag
from tests.forge import chain
from tests.investigate.conftest import PAID_TWICE


def test_related_runs_are_those_with_the_same_failure(incident):
    related = incident.run(PAID_TWICE).related
    assert (set(related.related_by), len(related)) == ({"incident signature"}, 3)


def test_runs_are_related_by_key_operation_and_input(forge):
    marks = {"idempotency_key": "k", "operation_id": "o", "input_digest": "i"}
    events = chain("r", [{"type": "tool.completed"} | marks])
    events += [
        e
        for name, value in marks.items()
        for e in chain(name, [{"type": "tool.completed", name: value}])
    ]
    assert set(forge.load(events).run("r").related.run_id) == set(marks)


def test_a_run_is_compared_with_a_good_one_and_shows_who_else_was_hit(incident, tmp_path):
    run = incident.run(PAID_TWICE)
    versions = run.diff().versions.set_index("field")
    assert list(versions.loc["tool_registry_version"]) == ["8", "7"]

    run.report(tmp_path / "r.html")
    comparison, related = (tmp_path / "r.html").read_text("utf-8").split("Related runs")
    assert ("tool_registry_version" in comparison, "duplicate_effect" in related) == (True, True)


def test_a_good_run_has_the_same_tenant_and_broken_runs_are_marked(forge):
    def story(run_id, tenant, *steps):
        start = {"type": "run.started", "tenant": tenant, "input_digest": "sha256:1"}
        return chain(run_id, [start, *steps])

    end = {"type": "run.completed"}
    tampered = story("tampered", "acme", end)
    tampered[1] |= {"actor": "eve"}
    case = forge.load(story("open", "acme") + story("other", "globex", end) + tampered)
    run = case.run("open")
    with pytest.raises(oag.InputError, match="name one"):
        run.diff()
    run.report(forge.folder / "r.html")
    assert "Compared with" not in (forge.folder / "r.html").read_text("utf-8")
    assert [(row.run_id, row.verdict) for row in run.list_related()] == [
        ("tampered", "broken"),
        ("other", "intact"),
    ]
    assert "which is broken). Their steps first differ after this run's last" in repr(
        run.diff("tampered")
    )
    with pytest.raises(oag.InputError, match="a run in this ledger"):
        run.report(forge.folder / "r.html", compared_with=run)


def test_related_runs_are_listed_in_pages(incident):
    run = incident.run(PAID_TWICE)
    pages = [run.list_related(limit=2, offset=offset) for offset in (0, 2, 4)]
    assert [(len(page), page.total) for page in pages] == [(2, 3), (1, 3), (0, 3)]
    assert run.list_related(limit=0).total == 3
    assert {row.run_id for page in pages for row in page} == set(run.related.run_id)
