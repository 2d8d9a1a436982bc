"""Runs that the released version paused."""

import shutil
from pathlib import Path

import pytest

import oag_forensics as oag
from tests.released.runtime import workflows
from tests.runtime.auditing import audit_exceptions

RELEASED = Path(workflows.__file__).parent


@pytest.fixture
def paused(world):
    with world.writer.path.open("ab") as ledger:
        ledger.write((RELEASED / "events.jsonl").read_bytes())
    shutil.copytree(RELEASED / "payloads", world.payloads)
    policy = oag.PayloadStore(world.payloads).get(world.writer.history("cut")[0]["policy_digest"])
    world.policy.write_bytes(policy)
    return world


def test_released_runs_resume_without_repeats_or_audit_exceptions(paused):
    assert "password=[REDACT…" in paused.writer.path.read_text(encoding="utf-8")
    for name in ("guessed", "advanced", "cut"):
        assert paused.resume(getattr(workflows, name), name).status == "completed"
    assert (paused.tools_reached, audit_exceptions(paused)) == (["pay", "pay"], [])


def test_the_calls_and_questions_of_a_released_run_replay(paused):
    def flow(run, _):
        run.call("lookup", workflows.NOTED)
        run.ask(workflows.Agent("a", "Go.", workflows.Order), workflows.TREAT)

    events = [e for e in paused.writer.history("guessed") if e.get("step", "0") < "3"]
    assert paused.runtime.replay_events(flow, events).status == "completed"
