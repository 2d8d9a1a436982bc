"""The cache: loading a ledger a second time, unchanged, and again after it has grown."""

import shutil

import oag_forensics as oag
from ledgers import signed_lines, template
from timing import report, timed


def measure(subject):
    ledger = shutil.copytree(subject.folder / "ledger", subject.folder / "growing")

    def load():
        oag.load(ledger, keys=subject.folder / "keys.toml", progress=False).close()

    first, again = timed(load), timed(load)
    with (ledger / "events.jsonl").open("ab") as file:
        file.writelines(signed_lines(event | {"writer_id": "late"} for event in template()))
    grown = timed(load)
    report("`load`, first time", f"{first:.1f} s")
    report("`load`, unchanged", f"{again:.1f} s", f"{first / again:.0f} times as fast")
    report(
        f"`load`, grown by {len(template()):,} events",
        f"{grown:.1f} s",
        f"{first / grown:.0f} times as fast",
    )
    shutil.rmtree(ledger)
