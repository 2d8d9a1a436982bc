"""The small tables that the SQL checks read: the options, finding codes, keys and seals."""

from oag_forensics._util.text import printable
from oag_forensics.ledger.keyring import TrustedKey
from oag_forensics.ledger.seals import Seal
from oag_forensics.ledger.times import CLOCK_ALLOWANCE, now
from oag_forensics.store.database import Database, Row
from oag_forensics.verify.findings import VERDICT_OF, Verdict


def create_input_tables(
    database: Database,
    keys: list[TrustedKey],
    seals: list[Seal],
    is_extract: bool,
    findings: list[Row],
) -> None:
    """`findings` were made outside SQL. They go into `other_findings`, with those of bad seals."""
    allowance = CLOCK_ALLOWANCE.total_seconds()
    database.create(
        "options",
        {"is_extract": "boolean", "checked_at": "timestamptz", "clock_allowance_seconds": "double"},
        [{"is_extract": is_extract, "checked_at": now(), "clock_allowance_seconds": allowance}],
    )
    database.create(
        "codes",
        {"code": "text", "verdict": "text", "severity": "integer"},
        [
            {"code": code, "verdict": verdict, "severity": list(Verdict).index(verdict)}
            for code, verdict in VERDICT_OF.items()
        ],
    )
    database.create(
        "keys",
        {"name": "text", "role": "text", "revoked_at": "timestamptz"},
        [{"name": key.name, "role": key.role, "revoked_at": key.revoked_at} for key in keys],
    )

    signed_seals: list[Row] = []
    signed_heads: list[Row] = []
    findings = findings.copy()
    for number, seal in enumerate(seals):
        file, dated = printable(seal.file), {"seal": number, "sealed_at": seal.sealed_at}
        if seal.problem is None:
            signed_seals.append({"file": file, **dated})
            signed_heads += ({**head, **dated} for head in seal.heads)
        else:
            code = "bad_seal" if keys else "unknown_key"
            message = f"This seal was not accepted, so it covers no run. {seal.problem}"
            findings.append({"code": code, "file": file, "message": message})
    seal_columns = {"seal": "integer", "sealed_at": "timestamptz"}
    event_columns = {"run_id": "text", "sequence": "bigint"}
    database.create("signed_seals", seal_columns | {"file": "text"}, signed_seals)
    database.create("signed_heads", event_columns | {"digest": "text"} | seal_columns, signed_heads)
    database.create(
        "other_findings",
        {"code": "text"} | event_columns | {"file": "text", "message": "text"},
        findings,
    )
