"""Times the `audit` command from start to exit, and compares it with `verify`."""

from statistics import median_low

from timing import measured, report


def measure(subject):
    seconds, one, _ = median_low(measured("audit", subject.case) for _ in range(subject.rounds))
    report(
        "`audit`, whole process",
        f"{seconds:.1f} s, {one:,.0f} MB",
        f"{seconds / subject.verify_seconds:.2f} times `verify`",
    )
