"""The first runs of `quarter`, sealed, and then tampered with in three ways."""

import json

from scenarios import quarter
from scenarios.common import date_in_2026, open_workspace, seal_ledger, write_sample


def build(folder):
    with open_workspace() as workspace:
        quarter.record_runs(workspace, runs=10)
        seal = seal_ledger(workspace.writer.path, date_in_2026(7, 8))
        lines = workspace.writer.path.read_bytes().splitlines(keepends=True)
    runs = {}
    for line in lines:
        runs.setdefault(json.loads(line)["run_id"], []).append(line)
    runs = list(runs.values())

    # Edit a failed gate so that it reads as passed.
    edited = next(run for run in runs[:5] if b"validation.failed" in b"".join(run))
    index = next(index for index, line in enumerate(edited) if b"validation.failed" in line)
    edited[index] = edited[index].replace(b"validation.failed", b"validation.passed")
    # Remove one run, and the last events of another.
    runs[5].clear()
    del runs[8][-4:]

    description = "A sealed slice of `quarter` with an edited event, a removed run and a cut tail."
    ledger = b"".join(line for run in runs for line in run)
    write_sample(folder, description, ledger, seal=seal)
    (folder / "policy.toml").write_bytes(quarter.POLICY.read_bytes())
