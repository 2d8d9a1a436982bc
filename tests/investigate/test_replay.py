import csv
import json
import shutil
import subprocess
import sys
from contextlib import suppress
from functools import partial

import duckdb
import pytest
from pydantic import BaseModel

import oag_forensics as oag
from oag_forensics.investigate.record import BrokenRunError
from oag_forensics.investigate.replay import check_gate
from oag_forensics.investigate.stages import run_file
from oag_forensics.ledger.canonical import digest_of
from oag_forensics.runtime import Agent
from oag_forensics.testing import Recorded, assert_stage
from tests.conftest import SAMPLES
from tests.forge import chain
from tests.investigate.conftest import PAID_TWICE, TOO_LARGE
from tests.runtime.world import Order, World, positive


def results(replay):
    return dict(zip(replay.stages.name, replay.stages.result, strict=True))


def test_the_same_stages_give_the_same(cli, folder):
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
def test_a_mutations_function_is_never_called(forge, policy, declared, runs):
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


def test_a_divergence_is_shown_by_field_and_a_crash_ends_nothing(incident):
    stages = [
        oag.tool("rates.convert")(lambda request: {"usd_cents": 1}),
        oag.tool("invoices.lookup")(lambda request: 1 / 0),
    ]
    lookup, convert, *_ = incident.run(PAID_TWICE).replay(stages).stages.itertuples()
    assert (lookup.result, "ZeroDivisionError" in lookup.detail) == ("diverged", True)
    assert [(each["field"], each["actual"]) for each in convert.differences] == [("usd_cents", 1)]


def test_a_payload_that_is_absent_or_changed_is_no_pass(incident, folder):
    files = [path for path in (folder / "payloads").rglob("*") if path.is_file()]
    for path in files[::2]:
        path.unlink()
    for path in files[1::2]:
        path.write_text("{}")
    replay = incident.run(TOO_LARGE).replay(folder / "stages.py")
    assert (replay.conclusion, set(replay.stages.result)) == (
        "unproven",
        {"no_payload", "no_stage", "refused"},
    )


def test_a_broken_run_is_refused_before_any_code_is_loaded(tmp_path):
    with pytest.raises(BrokenRunError):
        oag.load(SAMPLES / "tampered" / "case.toml").run("run_e40cfb67402c").replay(
            tmp_path / "absent.py"
        )


def test_a_replay_is_recorded_as_a_signed_run_elsewhere(incident, folder):
    key, replay = oag.SigningKey.generate(), incident.run(TOO_LARGE).replay(folder / "stages.py")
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


def test_the_exported_test_fails_on_the_weak_gate_and_passes_once_it_is_fixed(
    incident, folder, tmp_path
):
    def pytest_says():
        command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", path]
        return subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True
        ).stdout.splitlines()[-1]

    incident.run(TOO_LARGE).export_test(
        path := tmp_path / "test_it.py", folder / "stages.py", must_fail="business_rules"
    )
    for evidence in ("ledger", "payloads"):
        shutil.rmtree(folder / evidence)
    assert pytest_says().startswith("1 failed, 2 passed")
    weak = (folder / "stages.py").read_text()
    (folder / "stages.py").write_text(
        weak.replace("plan.refund_cents > 0", "0 < plan.refund_cents <= plan.paid_cents")
    )
    assert pytest_says().startswith("3 passed")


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


def flow(run, request, extra=0):
    order = run.ask(Agent("a", "Decide.", Order), request)
    run.deliver("plan", order)
    run.call("pay", Order(amount=order.amount + extra))


def test_a_whole_workflow_replays_against_its_recording(forge):
    world = World(forge)
    world.script([Order(amount=5)])
    world.runtime.start(flow, "why", actor="gus", run_id="r")
    world.approve("ana")
    world.runtime.resume(flow, "r")
    world.reached.clear()
    recorded = forge.load(policy=world.policy, payloads=world.payloads).run("r")
    stages = [positive, world.tool("pay")]

    assert recorded.replay_workflow(flow, stages).conclusion == "same"
    changed = recorded.replay_workflow(lambda run, request: flow(run, request, extra=1), stages)
    assert (changed.conclusion, changed.sequence, changed.differences) == (
        "diverged",
        4,
        [("input.amount", 5, 6)],
    )
    assert (
        recorded.replay_workflow(flow, [oag.gate("positive")(lambda _: False)]).conclusion
        == "diverged"
    )
    assert recorded.replay_workflow(flow).conclusion == "unproven"

    def delivers_another(run, request):
        order = run.ask(Agent("a", "Decide.", Order), request)
        run.deliver("plan", Order(amount=9))
        run.call("pay", order)

    assert recorded.replay_workflow(delivers_another, stages).conclusion == "diverged"
    assert world.reached == []


class TooLargeError(Exception):
    pass


class BankDownError(ConnectionError):
    pass


def raising(error):
    def stage(_):
        raise error

    return stage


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
def test_the_very_error_that_was_recorded_is_no_crash(forge, error, result, change):
    store, why = oag.PayloadStore(forge.folder / "payloads"), "RuntimeError: too large"
    steps = [
        {"type": "validation.failed", "gate": "g", "artifact_digest": store.put(1), "reason": why},
        {"type": "tool.failed", "tool": "t", "input_digest": store.put(1), "error": why},
    ]
    case = forge.load(chain("r", steps), payloads=store.folder)
    stages = [oag.gate("g")(raising(error)), oag.tool("t", mutates=False)(raising(error))]
    assert results(case.run("r").replay(stages)) == {"g": result, "t": result}
    assert list(case.backtest(stages).artifacts.change) == [change]


def test_a_workflow_that_fails_in_another_way_diverges(forge):
    def refused(run, _, then=None):
        run.validate("plan", Order(amount=0))
        (then or raising(OSError("down")))(run)

    def conclusion(then=None, gate=positive):
        return recorded.replay_workflow(partial(refused, then=then), gate).conclusion

    world = World(forge)
    world.runtime.start(refused, {}, actor="gus", run_id="r", name="flow")
    recorded = forge.load(policy=world.policy, payloads=world.payloads).run("r")
    assert conclusion() == "same"
    assert conclusion(gate=oag.gate("positive")(raising(RuntimeError))) == "diverged"
    assert conclusion(raising(RuntimeError)) == "diverged"
    assert conclusion(raising(OSError("full"))) == "unproven"
    assert conclusion(lambda run: run.ask(Agent("a", "Go.", Order), "")) == "diverged"


def test_two_refusals_of_the_runtime_are_not_the_same_failure(forge):
    def stopped(run, _, errors=()):
        with suppress(*errors):
            run.deliver("plan", Order(amount=0))
        run.call("no such tool", {})

    world = World(forge)
    world.runtime.start(stopped, {}, actor="gus", run_id="r", name="flow")
    recorded = forge.load(policy=world.policy, payloads=world.payloads).run("r")
    assert recorded.replay_workflow(stopped, positive).conclusion == "same"
    changed = partial(stopped, errors=[oag.ForensicsError])
    assert recorded.replay_workflow(changed, positive).conclusion != "same"


def test_an_output_is_compared_as_its_type_reads_it():
    class Count(BaseModel, extra="ignore"):
        n: int

    def count(n, request) -> Count:
        return {"n": n, "etag": "z"}

    recorded = Recorded(1, "tool", "count", b"{}", True, digest_of(b'{"n":1}'), b'{"n":1}')
    assert_stage(oag.tool("count", mutates=False)(partial(count, 1)), recorded)
    with pytest.raises(AssertionError, match="n: expected 1, got 2"):
        assert_stage(oag.tool("count", mutates=False)(partial(count, 2)), recorded)


def test_an_exported_test_names_the_tools_that_it_leaves_out(incident, folder, tmp_path):
    stages = folder / "stages.py"
    stages.write_text(stages.read_text().replace(", mutates=False", ""))
    incident.run(TOO_LARGE).export_test(tmp_path / "test_it.py", stages)
    exported = run_file(tmp_path / "test_it.py")
    assert exported["NOT_TESTED"] == ["rates.convert"]
    assert {case.kind for case in exported["EXPECTED"]} == {"gate"}


def test_an_exported_test_runs_no_tool_that_may_mutate():
    calls = []
    with pytest.raises(AssertionError, match="mutates=False"):
        assert_stage(
            oag.tool("t")(lambda r: calls.append(r)), Recorded(1, "tool", "t", b"{}", True)
        )
    assert calls == []


def test_a_replay_that_lacks_a_gate_is_unproven(incident):
    assert (
        incident.run(PAID_TWICE).replay(oag.gate("schema")(lambda _: True)).conclusion == "unproven"
    )


def test_a_gate_cannot_be_expected_to_fail_and_to_pass(incident, folder):
    with pytest.raises(oag.ForensicsError, match="both"):
        incident.run(PAID_TWICE).export_test(
            folder.parent / "test_it.py",
            folder / "stages.py",
            must_fail="schema",
            must_pass="schema",
        )
