import json

from tests.forge import run
from tests.investigate.conftest import INPUT_CHANGED, PAID_TWICE


def test_show_prints_a_timeline_a_context_a_diff_or_matches(cli, folder):
    def show(*arguments):
        return cli("show", folder / "case.toml", *arguments)

    assert "✕ duplicate_effect" in show("--run", PAID_TWICE).stdout
    shown = json.loads(show("--run", PAID_TWICE, "--json").stdout)
    hit = [row["run_id"] for row in shown["related"] if "duplicate" in (row["exceptions"] or "")]
    assert (hit, shown["good_run"]) == (["run_04b1234c5579"], "run_bfb07ec78328")
    assert len(shown["timeline"]) == 21
    assert (
        json.loads(show("--run", PAID_TWICE, "--at", 14, "--json").stdout)["actions"][-1]["status"]
        == "unknown"
    )
    assert "first differ at event 14" in show("--run", PAID_TWICE, "--diff", INPUT_CHANGED).stdout
    assert PAID_TWICE in show("--search", "INV-20417").stdout
    for wrong, advice in (
        (["--run", PAID_TWICE[:-2]], PAID_TWICE),
        (["--run", PAID_TWICE, "--at", 99], "0 to 20"),
    ):
        done = show(*wrong)
        assert (done.returncode, advice in done.stderr) == (2, True)


def test_a_long_list_of_matches_says_how_many_are_left_out(cli, forge):
    forge.write(run(1, length=230, note="needle"))
    lines = cli("show", forge.ledger, "--search", "needle").stdout.splitlines()
    assert (sum(" r1 " in line for line in lines), lines[-1]) == (200, "  … and 30 more")
