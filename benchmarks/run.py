"""Measure speed as ratios from one run. Use a machine that is doing nothing else."""

import argparse
import importlib
import os
import tempfile
from pathlib import Path

import loky

import ledgers
from timing import Subject

PARTS = (
    "verifying",
    "auditing",
    "measuring",
    "investigating",
    "writing",
    "importing",
    "reopening",
    "peers",
    "shapes",
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=5, help="of verify and of audit")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["OAG_CACHE_DIR"] = str(Path(scratch, "cache"))
        events = ledgers.write_case(Path(scratch), arguments.events)
        subject = Subject(Path(scratch), events, arguments.rounds)
        print(f"{subject.events:,} events, {loky.cpu_count()} cores\n")
        print("| What | Figure | Ratio |\n| --- | --- | --- |")
        # The other parts' ratios rest on the time that verifying takes.
        for part in dict.fromkeys(["verifying", *arguments.only]):
            importlib.import_module(part).measure(subject)
