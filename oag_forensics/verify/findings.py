"""The integrity findings, and the verdict that each gives."""

from collections.abc import Iterable
from enum import StrEnum


class Verdict(StrEnum):
    """What verification concluded about a run or a ledger, from best to worst."""

    INTACT = "intact"  # valid keys signed every event, and each run is linked from start to end
    UNPROVEN = "unproven"  # no change was found, but something could not be checked
    BROKEN = "broken"  # the ledger is damaged, or differs from what valid keys signed

    def __repr__(self) -> str:
        return repr(self.value)


def worst_of(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=list(Verdict).index, default=Verdict.INTACT)


VERDICT_OF = {
    "malformed": Verdict.BROKEN,
    "bad_signature": Verdict.BROKEN,
    "key_not_valid": Verdict.BROKEN,
    "broken_link": Verdict.BROKEN,
    "missing_events": Verdict.BROKEN,
    "fork": Verdict.BROKEN,
    "missing_run": Verdict.BROKEN,
    "truncated": Verdict.BROKEN,
    "rewritten": Verdict.BROKEN,
    "bad_seal": Verdict.BROKEN,
    "payload_mismatch": Verdict.BROKEN,
    "unknown_key": Verdict.UNPROVEN,
    "open_run": Verdict.UNPROVEN,
    "backdated": Verdict.UNPROVEN,
    "misdated_seal": Verdict.UNPROVEN,
    "events_dropped": Verdict.UNPROVEN,
    "extract": Verdict.UNPROVEN,
    "torn_line": Verdict.UNPROVEN,
    "no_events": Verdict.UNPROVEN,
    "duplicate": Verdict.INTACT,
}
