"""Whole-process `audit`, beside `verify`."""

from timing import command, report


def measure(subject):
    seconds = command("audit", subject.case)
    report(
        "`audit`, whole process",
        f"{seconds:.1f} s",
        f"{seconds / subject.verify_seconds:.2f} times `verify`",
    )
