"""Helpers for the tests of the writer."""

import subprocess
import sys

from tests.conftest import ROOT


def finish(writer, run_id="r"):
    writer.append(run_id, "run.completed", actor="gus")


def start_writer_process(forge, code):
    setup = f"""
import oag_forensics as oag
from tests.forge import private
key = oag.SigningKey(private("runtime"))
writer = oag.Writer({str(forge.ledger)!r}, key, keys={str(forge.keys)!r})
"""
    return subprocess.Popen([sys.executable, "-uc", setup + code], cwd=ROOT, stdout=subprocess.PIPE)
