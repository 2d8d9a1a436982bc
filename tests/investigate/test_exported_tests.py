import os
import shutil
import subprocess
import sys

import pytest

import oag_forensics as oag
from oag_forensics.investigate.stages import run_file
from oag_forensics.testing import Recorded, assert_stage
from tests.investigate.conftest import PAID_TWICE, TOO_LARGE, failing_stages


def test_the_exported_test_fails_on_the_weak_gate_and_passes_once_it_is_fixed(
    own_incident, folder, tmp_path
):
    own_incident.run(TOO_LARGE).export_test(
        path := tmp_path / "test_it.py", folder / "stages.py", must_fail="business_rules"
    )
    for evidence in ("ledger", "payloads"):
        shutil.rmtree(folder / evidence)
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", path]
    no_plugins = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(command, cwd=tmp_path, env=no_plugins, capture_output=True, text=True)
    assert done.stdout.splitlines()[-1].startswith("1 failed, 2 passed")
    weak = (folder / "stages.py").read_text()
    (folder / "stages.py").write_text(
        weak.replace("plan.refund_cents > 0", "0 < plan.refund_cents <= plan.paid_cents")
    )
    assert failing_stages(path) == []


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


def test_a_gate_cannot_be_expected_to_fail_and_to_pass(incident, folder):
    with pytest.raises(oag.ForensicsError, match="both"):
        incident.run(PAID_TWICE).export_test(
            folder.parent / "test_it.py",
            folder / "stages.py",
            must_fail="schema",
            must_pass="schema",
        )
