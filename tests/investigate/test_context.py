import json
from decimal import Decimal

import pytest

import oag_forensics as oag
from oag_forensics.store.masking import Mask
from tests.forge import chain
from tests.investigate.conftest import PAID_TWICE


@pytest.mark.parametrize(
    ("at", "status"),
    [
        (10, "proposed"),
        (11, "waiting for approval"),
        (12, "approved"),
        (13, "started"),
        (14, "unknown"),
        (17, "completed"),
    ],
)
def test_an_actions_status_follows_its_events(incident, at, status):
    assert incident.run(PAID_TWICE).context(at=at).actions[-1].status == status


def test_the_context_holds_only_what_had_happened(incident):
    early, late = (incident.run(PAID_TWICE).context(at=at) for at in (2, 17))
    assert (early.state, early.gates, early.cost_usd, early.doubts) == ("received", {}, None, [])
    assert early.payloads["output"].value["invoice"] == "INV-20417"
    assert (
        late.state,
        late.versions["prompt_version"],
        late.versions["tool_registry_version"],
    ) == ("validated", "v6", "8")
    assert (len(late.actions[-1].operation_ids), late.actions[-1].attempts) == (2, 2)
    assert late.cost_usd == Decimal(str(json.loads(incident.raw(PAID_TWICE, 5))["cost_usd"]))


def test_a_broken_run_opens_and_is_marked_from_its_break(tampered_run):
    at = int(tampered_run.findings.sequence[0])
    assert [bool(tampered_run.context(at=n).doubts) for n in (at - 1, at, at + 1)] == [
        False,
        True,
        True,
    ]
    assert "not verified" in tampered_run._repr_html_()


def test_odd_events_and_large_or_binary_payloads_are_shown(forge):
    store = oag.PayloadStore(forge.folder / "payloads")
    steps = [
        {
            "type": "tool.started",
            "attempt": "two",
            "tool": "<b>",
            "input_digest": store.put(b"\0\xff" * 99),
        },
        {"type": "tool.odd", "tool": [1], "attempt": {}, "output_digest": store.put(b"x" * 2**22)},
    ]
    odd = forge.load(chain("r", steps), payloads=store.folder).run("r")
    assert ("not text" in repr(odd.context(at=0)), "too large" in repr(odd.context())) == (
        True,
        True,
    )
    assert odd.context().actions[0].status == "unknown"
    assert "&lt;b&gt;" in odd._repr_html_() + odd.context()._repr_html_()


def test_a_payload_that_is_nested_too_deeply_is_read_as_bytes(forge):
    store = oag.PayloadStore(forge.folder / "payloads")
    deep = {name: b"[" * 900 + name.encode() + b"]" * 900 for name in ("1", "2")}
    events = []
    for name, payload in deep.items():
        verdict = {"type": "validation.passed", "gate": "g", "artifact_digest": store.put(payload)}
        events += chain(name, [{"type": "run.started"}, verdict, {"type": "run.completed"}])
    run = forge.load(events, payloads=store.folder).run("1")
    assert run.replay(oag.gate("g")(lambda given: given == deep["1"])).conclusion == "same"
    assert "artifact" in repr(run.diff("2"))
    run.report(forge.folder / "report.html", include_payloads=True)
    assert "[[[" in (forge.folder / "report.html").read_text("utf-8")


@pytest.mark.parametrize("time", ["9999-12-31T23:59:59-05:00", "9999-12-31T23:59:59Z"])
def test_a_time_at_the_end_of_the_calendar_is_shown(forge, time):
    asked = {"type": "approval.requested", "tool": "t", "expires_at": time, "timestamp": time}
    run = forge.load(chain("r", [{"type": "run.started"}, asked])).run("r")
    assert "9999-12-31" in repr(run) + repr(run.context())
    run.report(forge.folder / "report.html")
    assert "9999-12-31" in (forge.folder / "report.html").read_text("utf-8")


def test_both_events_at_a_fork_have_a_context(forge):
    one, other = (chain("r", [{"type": "run.started"}, {"type": kind}]) for kind in ("a", "b"))
    run = forge.load([*one, other[1]]).run("r")
    assert run.sequences == [0, 1, 1]
    assert [run.context(position=n).event["type"] for n in (1, 2)] == ["a", "b"]
    assert [row.type for row in run.list_timeline(limit=1, offset=2)] == ["b"]
    with pytest.raises(oag.InputError, match="no position 3"):
        run.context(position=3)


def test_drawing_a_context_masks_only_what_it_shows(forge, monkeypatch):
    steps = [{"type": "tool.started", "action_id": f"a{n}", "tool": f"t{n}"} for n in range(50)]
    run, masked = forge.load(chain("r", steps)).run("r"), []
    monkeypatch.setattr(Mask, "__call__", lambda _, value: masked.append(value) or value)
    assert "the latest 12 of 50" in run.context().as_html()
    assert ("t49" in masked, "t0" in masked) == (True, False)
