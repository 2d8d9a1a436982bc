"""Stopwatches, and the table that they fill."""

import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import oag_forensics as oag

COMMAND = [sys.executable, "-c", "from oag_forensics.cli import main; main()"]


@dataclass
class Subject:
    """The ledger that every part measures, and what the first part found."""

    folder: Path
    events: int
    verify_seconds: float = 0

    @property
    def case(self):
        return self.folder / "case.toml"

    def loaded(self):
        return oag.load(self.case, fresh=True, progress=False)

    @staticmethod
    def desk(case):
        """Stands in for the notebook's chooser, with the case open already."""
        return SimpleNamespace(follow=lambda show: show(case), path=lambda typed: None)


def timed(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def command(*arguments, status=0):
    """Seconds for the whole process."""

    def run():
        done = subprocess.run([*COMMAND, *map(str, arguments)], stdout=subprocess.DEVNULL)
        assert done.returncode == status, (arguments, done.returncode)

    return timed(run)


def report(what, figure, ratio=""):
    print(f"| {what} | {figure} | {ratio} |", flush=True)
