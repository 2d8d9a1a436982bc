from oag_forensics.lab import workspace


def test_the_workspace_keeps_changes_and_updates_the_rest(tmp_path, monkeypatch):
    shipped, folder = tmp_path / "shipped", tmp_path / "mine"
    for name in ("notebooks", "sample_ledgers"):
        (shipped / name).mkdir(parents=True)
    monkeypatch.setattr(workspace, "bundled", lambda name: shipped / name)

    def release(text):
        for name in ("changed", "untouched"):
            (shipped / "notebooks" / f"{name}.ipynb").write_text(text)
        return workspace.refresh_workspace(folder)

    assert release("one") == []
    (folder / "changed.ipynb").write_text("mine")
    assert release("two") == release("three") == [folder / "changed.ipynb"]
    assert [path.read_text() for path in sorted(folder.glob("*.ipynb"))] == ["mine", "three"]
