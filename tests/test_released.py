"""What users stored with a released version still opens whole."""

import runpy
import shutil
import subprocess
import sys
from datetime import timedelta
from itertools import count

import pytest

import oag_forensics as oag
from oag_forensics.policy import Policy
from oag_forensics.runtime import Approver, Runtime, ScriptedProvider
from tests.conftest import ROOT
from tests.forge import START, private


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests" / "released" / "case", tmp_path / "case"))


def payload_counts(case):
    counts = case.integrity.payloads
    return counts.matching, counts.changed, counts.withheld


def test_the_case_file_with_its_ledger_keyring_seal_and_payloads():
    case = oag.load("case.toml")
    result = case.integrity
    assert (result.verdict, result.verified_events, result.sealed_runs) == ("intact", 10, 1)
    assert payload_counts(case) == (5, 0, 0)


def test_the_policy_is_the_one_that_the_run_names_and_the_run_keeps_to_it():
    case = oag.load("case.toml")
    assert list(case.runs.policy_digest) == [Policy.load("policy.toml").digest]
    audit = case.audit()
    assert (audit.audited_runs, len(audit.findings)) == (1, 0)


def test_the_notes():
    [note] = oag.load("case.toml").run("paid").notes.itertuples()
    assert (note.sequence, note.text) == (3, "The plan matches the complaint.")
    assert (note.tags, note.author) == (["checked"], "lee")


def test_the_bundle():
    case = oag.load("paid.zip", keys="keys.toml")
    assert (list(case.findings.code), case.integrity.verified_events) == (["extract"], 10)
    assert payload_counts(case) == (5, 0, 0)


def test_the_paused_run_is_approved_and_resumed():
    stages = runpy.run_path("stages.py")
    moments = (START + timedelta(hours=1, seconds=second) for second in count())
    signing = {"keys": "keys.toml", "clock": lambda: next(moments)}
    with Approver("paused", oag.SigningKey(private("ana")), payloads="payloads", **signing) as ana:
        [request] = ana.pending("waiting")
        ana.approve(request)
    with oag.Writer("paused", oag.SigningKey(private("runtime")), **signing) as writer:
        outcome = Runtime(
            writer,
            policy="policy.toml",
            payloads="payloads",
            tools=[stages["pay"]],
            gates=[stages["within_limit"]],
            providers=[ScriptedProvider([])],  # the model's answer must come from the record
        ).resume(stages["refund"], "waiting")
    assert (outcome.status, outcome.result.operation_id) == ("completed", "bank-ACC-18-3400")
    case = oag.load("paused", keys="keys.toml", policy="policy.toml", payloads="payloads")
    assert (case.verdict, len(case.audit().findings)) == ("intact", 0)


def test_the_exported_test_passes():
    command = [sys.executable, "-m", "pytest", "-q", "exported.py"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "1 passed" in done.stdout) == (0, True), done.stdout
