import json

from tests.investigate.conftest import INPUT_CHANGED, PAID_TWICE


def test_show_prints_a_timeline_a_context_a_diff_or_matches(cli, folder):
    def show(*arguments):
        return cli("show", folder / "case.toml", *arguments)

    assert "✕ duplicate_effect" in show("--run", PAID_TWICE).stdout
    assert len(json.loads(show("--run", PAID_TWICE, "--json").stdout)["timeline"]) == 21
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
