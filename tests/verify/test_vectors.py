"""The conformance vectors in tests/vectors, through the command."""

import json

import pytest

from tests.conftest import VECTORS

EXIT = {"intact": 0, "broken": 1, "unproven": 3}


@pytest.mark.parametrize("folder", sorted((VECTORS / "integrity").iterdir()), ids=lambda f: f.name)
def test_conformance_vector(folder, cli, monkeypatch):
    expected = json.loads((folder / "expected.json").read_text())
    monkeypatch.chdir(folder)
    done = cli("verify", *expected["arguments"], "--json")
    result = json.loads(done.stdout)
    assert (result["verdict"], done.returncode) == (expected["verdict"], EXIT[expected["verdict"]])
    for wanted in expected["findings"]:
        assert any(wanted.items() <= finding.items() for finding in result["findings"]), wanted
    if all("run_id" in wanted for wanted in expected["findings"]):
        named = {finding["run_id"] for finding in result["findings"]}
        assert named == {wanted["run_id"] for wanted in expected["findings"]}


UNCLEAN = sorted([*(VECTORS / "unclean").iterdir(), *(VECTORS / "receipts").iterdir()])


@pytest.mark.parametrize("folder", UNCLEAN, ids=lambda folder: folder.name)
def test_exit_status_vector(folder, cli, monkeypatch):
    expected = json.loads((folder / "expected.json").read_text())
    monkeypatch.chdir(folder)
    done = cli(*expected["arguments"], "--json")
    assert done.returncode in expected["exit"]
    if "finding" in expected:
        assert expected["finding"] in {f["code"] for f in json.loads(done.stdout)["findings"]}
