"""Stopwatches, and the table that they fill."""

import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import psutil

import oag_forensics as oag

COMMAND = [sys.executable, "-c", "from oag_forensics.cli import main; main()"]


@dataclass
class Subject:
    """The ledger that every part measures, and what the first part found."""

    folder: Path
    events: int
    rounds: int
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
    return measured(*arguments, status=status)[0]


def measured(*arguments, status=0):
    """Seconds, and the most megabytes that any one process, and all together, held."""
    start, one, together = time.perf_counter(), 0, 0
    process = psutil.Popen(
        [*COMMAND, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    while True:
        try:
            ended = process.wait(0.5)
            errors = process.stderr.read()
            assert status in (None, ended), (arguments, errors)
            assert b"Traceback" not in errors, (arguments, errors)
            return time.perf_counter() - start, one / 1e6, together / 1e6
        except psutil.TimeoutExpired:
            with suppress(psutil.NoSuchProcess):
                sizes = [each.memory_info().rss for each in (process, *process.children())]
                one, together = max(one, *sizes), max(together, sum(sizes))


def report(what, figure, ratio=""):
    print(f"| {what} | {figure} | {ratio} |", flush=True)
