import csv
import json
import sys
from functools import partial

import duckdb
import pytest
from pydantic import BaseModel

import oag_forensics as oag
from oag_forensics.investigate import BrokenRunError
from oag_forensics.investigate.stage_checks import check_gate
from oag_forensics.ledger.canonical import digest_of
from oag_forensics.testing import Recorded, assert_stage
from tests.conftest import SAMPLES
from tests.forge import chain
from tests.investigate.conftest import PAID_TWICE, TOO_LARGE, raising
from tests.runtime.world import Order


def results(replay):
    return dict(zip(replay.stages.name, replay.stages.result, strict=True))


def test_unchanged_stages_replay_the_same_and_revised_ones_diverge(cli, folder):
    done = cli(
        "replay",
        folder / "case.toml",
        "--run",
        TOO_LARGE,
        "--stages",
        folder / "stages.py",
        "--json",
    )
    assert done.returncode == 0
    assert {stage["name"]: stage["result"] for stage in json.loads(done.stdout)["stages"]} == {
        "invoices.lookup": "no_stage",
        "rates.convert": "same",
        "schema": "same",
        "business_rules": "same",
        "payments.refund": "refused",
    }
    revised = cli(
        "replay", folder / "case.toml", "--run", TOO_LARGE, "--stages", folder / "stages_revised.py"
    )
    assert (revised.returncode, '"passed"  "failed"' in revised.stdout) == (1, True)


@pytest.mark.parametrize(
    ("policy", "declared", "runs"),
    [
        (None, False, True),
        (None, None, False),
        (None, True, False),
        ("tools.t = {gate = 'automatic', mutates = false}", None, True),
        ("tools.t = {gate = 'automatic', mutates = false}", True, False),
        ("tools.t = {gate = 'automatic'}", False, False),
        ("tools.other = {gate = 'automatic', mutates = false}", False, False),
    ],
)
def test_a_tool_that_may_mutate_is_never_called(forge, policy, declared, runs):
    store, calls = oag.PayloadStore(forge.folder / "payloads"), []
    (forge.folder / "p.toml").write_text(policy or "")
    step = {
        "type": "tool.completed",
        "tool": "t",
        "input_digest": store.put(1),
        "output_digest": store.put(None),
        "mutates": False,
    }
    case = forge.load(
        chain("r", [step]), payloads=store.folder, policy=policy and forge.folder / "p.toml"
    )
    replay = case.run("r").replay(
        oag.tool("t", mutates=declared)(lambda request: calls.append(request))
    )
    assert (results(replay), calls) == (({"t": "same"}, [1]) if runs else ({"t": "refused"}, []))


def test_a_divergence_is_shown_by_field_and_a_crash_does_not_stop_the_replay(incident):
    stages = [
        oag.tool("rates.convert")(lambda request: {"usd_cents": 1}),
        oag.tool("invoices.lookup")(lambda request: 1 / 0),
    ]
    lookup, convert, *_ = incident.run(PAID_TWICE).replay(stages).stages.itertuples()
    assert (lookup.result, "ZeroDivisionError" in lookup.detail) == ("diverged", True)
    assert [(each["field"], each["actual"]) for each in convert.differences] == [("usd_cents", 1)]


def test_a_payload_that_is_absent_or_changed_leaves_the_replay_unproven(own_incident, folder):
    files = [path for path in (folder / "payloads").rglob("*") if path.is_file()]
    for path in files[::2]:
        path.unlink()
    for path in files[1::2]:
        path.write_text("{}")
    replay = own_incident.run(TOO_LARGE).replay(folder / "stages.py")
    assert (replay.conclusion, set(replay.stages.result)) == (
        "unproven",
        {"no_payload", "no_stage", "refused"},
    )


def test_a_broken_run_is_refused_before_any_code_is_loaded(tampered_run, tmp_path):
    with pytest.raises(BrokenRunError):
        tampered_run.replay(tmp_path / "absent.py")


def test_a_replay_is_recorded_as_a_signed_run_elsewhere(own_incident, folder):
    key, replay = (
        oag.SigningKey.generate(),
        own_incident.run(TOO_LARGE).replay(folder / "stages.py"),
    )
    with pytest.raises(oag.InputError, match="inside the ledger"):
        replay.record(folder / "ledger", key)
    run_id = replay.record(folder / "replays", key, actor="eva")
    with (folder / "keys.toml").open("a") as keys:
        keys.write(f'[[keys]]\nid = "mine"\npublic_key = """{key.public.pem}"""')
    both = oag.load(
        [folder / "ledger", folder / "replays"],
        keys=folder / "keys.toml",
        policy=folder / "policy.toml",
    )
    assert (both.verdict, both.metrics().replays.replayed.sum()) == ("intact", 1)
    assert both.run(run_id).findings.empty


def test_a_backtest_lists_what_would_change(incident, folder, forge):
    stopped = set(incident.backtest(folder / "stages_revised.py").would_stop.run_id)
    assert len(stopped) == 11
    assert {PAID_TWICE, TOO_LARGE} <= stopped
    typo = oag.gate("business_rules")(lambda plan: plan["no such field"])
    assert set(incident.backtest(typo).artifacts.change) == {"crashed"}
    new_gate = oag.gate("new")(lambda plan: False)
    assert len(incident.backtest(new_gate, artifact_type="refund_plan").would_stop) == 16

    store = oag.PayloadStore(forge.folder / "payloads")
    steps = [
        {"type": "validation.failed", "gate": "g", "artifact_digest": d}
        for d in (store.put(1), store.put(0), "gone")
    ]
    tested = forge.load(chain("r", steps), payloads=store.folder).backtest(
        oag.gate("g")(lambda number: number > 0)
    )
    assert list(tested.artifacts.change) == ["would_pass", "no_payload", "unchanged"]


class TooLargeError(Exception):
    pass


class BankDownError(ConnectionError):
    pass


REFUSAL = Recorded(1, "gate", "g", b"{}", succeeded=False)


@pytest.mark.parametrize(
    ("function", "is_refusal"),
    [
        (lambda plan: False, True),
        (lambda plan: Order(**plan), True),
        *((raising(error), True) for error in (ValueError, AssertionError, TooLargeError)),
        (lambda plan: plan["typo"], False),
        (lambda plan: None, False),
        (lambda plan: sys.exit(1), False),
        *(
            (raising(error), False)
            for error in (RuntimeError, OSError, Exception, BankDownError, duckdb.Error, csv.Error)
        ),
    ],
)
def test_a_crash_is_not_the_refusal_that_was_recorded(function, is_refusal):
    outcome = check_gate(oag.gate("g")(function), REFUSAL)
    assert outcome.result == ("same" if is_refusal else "diverged")


def test_an_error_class_from_beside_the_stages_file_is_a_refusal(tmp_path):
    (tmp_path / "refusals.py").write_text("class No(Exception): pass")
    source = "import oag_forensics as oag, refusals\n@oag.gate('g')\ndef g(_): raise {}"
    (tmp_path / "stages.py").write_text(source.format("refusals.No"))
    assert_stage(tmp_path / "stages.py", REFUSAL)
    (tmp_path / "stages.py").write_text(source.format("RuntimeError"))
    with pytest.raises(AssertionError, match="expected 'a refusal', got 'RuntimeError'"):
        assert_stage(tmp_path / "stages.py", REFUSAL)


@pytest.mark.parametrize(
    ("error", "result", "change"),
    [(RuntimeError, "same", "unchanged"), (OSError, "diverged", "crashed")],
)
def test_raising_the_recorded_error_again_is_not_a_crash(forge, error, result, change):
    store, why = oag.PayloadStore(forge.folder / "payloads"), "RuntimeError: too large"
    steps = [
        {"type": "validation.failed", "gate": "g", "artifact_digest": store.put(1), "reason": why},
        {"type": "tool.failed", "tool": "t", "input_digest": store.put(1), "error": why},
    ]
    case = forge.load(chain("r", steps), payloads=store.folder)
    stages = [oag.gate("g")(raising(error)), oag.tool("t", mutates=False)(raising(error))]
    assert results(case.run("r").replay(stages)) == {"g": result, "t": result}
    assert list(case.backtest(stages).artifacts.change) == [change]


def test_an_output_is_compared_as_its_type_reads_it():
    class Count(BaseModel, extra="ignore"):
        n: int

    def count(n, request) -> Count:
        return {"n": n, "etag": "z"}

    recorded = Recorded(1, "tool", "count", b"{}", True, digest_of(b'{"n":1}'), b'{"n":1}')
    assert_stage(oag.tool("count", mutates=False)(partial(count, 1)), recorded)
    with pytest.raises(AssertionError, match="n: expected 1, got 2"):
        assert_stage(oag.tool("count", mutates=False)(partial(count, 2)), recorded)


def test_a_replay_that_lacks_a_gate_is_unproven(incident):
    assert (
        incident.run(PAID_TWICE).replay(oag.gate("schema")(lambda _: True)).conclusion == "unproven"
    )


def test_the_command_exits_with_1_for_a_broken_run(cli):
    case = SAMPLES / "tampered" / "case.toml"
    done = cli("replay", case, "--run", "run_e40cfb67402c", "--stages", "absent.py")
    assert (done.returncode, "so it is not replayed" in done.stderr) == (1, True)
