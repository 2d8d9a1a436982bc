"""The first runs of `quarter`, sealed, and then tampered with in three ways."""

import json

from scenarios import quarter
from scenarios.stagecraft import day, open_stage, publish, seal_of


def build(folder):
    with open_stage() as stage:
        quarter.play(stage, runs=10)
        seal = seal_of(stage.writer.path, day(7, 8))
        lines = stage.writer.path.read_bytes().splitlines(keepends=True)
    runs = {}
    for line in lines:
        runs.setdefault(json.loads(line)["run_id"], []).append(line)
    runs = list(runs.values())

    # A failed gate is made to read as passed.
    edited = next(run for run in runs[:5] if b"validation.failed" in b"".join(run))
    place = next(place for place, line in enumerate(edited) if b"validation.failed" in line)
    edited[place] = edited[place].replace(b"validation.failed", b"validation.passed")
    # One run is removed, and another loses its last events.
    runs[5].clear()
    del runs[8][-4:]

    about = "A sealed slice of `quarter` with an edited event, a removed run and a cut tail."
    ledger = b"".join(line for run in runs for line in run)
    publish(folder, about, ledger, seal=seal)
    (folder / "policy.toml").write_bytes(quarter.POLICY.read_bytes())
