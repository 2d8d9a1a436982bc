"""Whole-process `audit`, beside `verify`."""

from timing import measured, report


def measure(subject):
    seconds, one, _ = measured("audit", subject.case)
    report(
        "`audit`, whole process",
        f"{seconds:.1f} s, {one:,.0f} MB",
        f"{seconds / subject.verify_seconds:.2f} times `verify`",
    )
