"""Waivers: the auditor's decision to accept one control's lack of evidence, with a reason."""

from collections.abc import Collection, Iterable, Mapping

from oag_forensics._util.text import did_you_mean
from oag_forensics.errors import InputError


def parse_waivers(options: Iterable[str]) -> dict[str, str]:
    """Read the values of `--waive CODE=REASON`."""
    waivers: dict[str, str] = {}
    for option in options:
        code, _, reason = (part.strip() for part in option.partition("="))
        if waivers.setdefault(code, reason) != reason:
            raise InputError(f"--waive gives two reasons for {code}; give one")
    return waivers


def check_waivers(waivers: Mapping[str, str], codes: Collection[str]) -> None:
    for code, reason in waivers.items():
        if code not in codes:
            hint = did_you_mean(code, codes) or "; a control of your own needs its --control file"
            raise InputError(f"there is no control {code!r} to waive{hint}")
        if not (isinstance(reason, str) and reason.strip()):
            raise InputError(f'the waiver of {code} needs a reason, as in --waive {code}="why"')
