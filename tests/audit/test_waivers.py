"""A waiver accepts one control's lack of evidence, and nothing else."""

import json

import pytest

from tests.audit.conftest import completed, granted, paid, story, text_of
from tests.forge import ABSENT


@pytest.fixture
def lacks_a_tenant(case_of):
    return case_of(paid() + story(granted(), completed(tenant=ABSENT), run_id="s"))


def test_a_waiver_accepts_a_lack_of_evidence_and_is_shown(lacks_a_tenant, cli, tmp_path):
    arguments = ["audit", *lacks_a_tenant.inputs.arguments]
    assert cli(*arguments).returncode == 3
    for name in ("w.html", "w.xlsx"):
        done = cli(*arguments, "--waive", "tenant_crossed=One tenant = acme", "-o", tmp_path / name)
        assert done.returncode == 0
        assert "waived for tenant_crossed (One tenant = acme)" in done.stdout.splitlines()[0]
        assert "Reason for the waiver: One tenant = acme" in text_of(tmp_path / name)
        assert "tenant_crossed=One tenant = acme" in text_of(tmp_path / name)


def test_a_case_file_holds_waivers(lacks_a_tenant, cli, tmp_path):
    (path := tmp_path / "case.toml").write_text(
        'ledger = "ledger"\nkeys = "keys.toml"\npolicy = "policy.toml"\n'
        '[waive]\ntenant_crossed = "One tenant."'
    )
    done = cli("audit", path, "--json")
    assert (done.returncode, json.loads(done.stdout)["waivers"]) == (
        0,
        {"tenant_crossed": "One tenant."},
    )


def test_a_waiver_hides_no_exception_no_other_gap_and_no_open_run(case_of):
    waive = {"tenant_crossed": "One tenant."}
    lacking = story(granted(), completed(tenant=ABSENT), run_id="s")
    for other, conclusion in (
        (story(granted(), completed(tenant="globex")), "exceptions"),
        (story(completed(type="tool.complete")), "incomplete"),
        (paid()[:-1], "incomplete"),
    ):
        assert case_of(lacking + other).audit(waive=waive).conclusion == conclusion


@pytest.mark.parametrize(
    ("waivers", "cause"),
    [
        (["tenant_crosed=x"], "did you mean 'tenant_crossed'"),
        (["tenant_crossed"], "needs a reason"),
        (["tenant_crossed= "], "needs a reason"),
        (["tenant_crossed=a", "tenant_crossed=b"], "two reasons"),
    ],
)
def test_a_wrong_waiver_is_refused(lacks_a_tenant, cli, waivers, cause):
    done = cli("audit", *lacks_a_tenant.inputs.arguments, *(f"--waive={w}" for w in waivers))
    assert (done.returncode, cause in done.stderr) == (2, True)
