"""Telling a source that is no ledger from a ledger that is broken."""

from oag_forensics.errors import InputError
from oag_forensics.store.database import Database
from oag_forensics.verify.integrity import LineCounts


def check_is_a_ledger(database: Database, lines: LineCounts, fitting_profile: str | None) -> None:
    """Refuse a source in which no line is an event, unless a seal lists runs that it must hold."""
    if lines.loaded or not lines.read or database.value("select exists (from signed_heads)"):
        return
    [first] = database.rows("select file, line, problem from parts order by id limit 1")
    problem = (
        "no line of the source is an event, so there is no verdict."
        f" {first['file']}:{first['line']}: {first['problem']}"
    )
    if not fitting_profile:
        raise InputError(
            f"{problem} It may be no ledger at all. A chain in another format needs its keys and a"
            " --profile, and OpenTelemetry traces need `oag-forensics import otel` first."
        )
    error = InputError(
        f"{problem} It seems to be signed in another format. Save the profile below to a file,"
        " and name that file with --profile."
    )
    error.add_note(fitting_profile)  # a message is one line, and TOML cannot be
    raise error
