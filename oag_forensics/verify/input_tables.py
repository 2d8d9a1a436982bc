"""The small tables that the SQL checks read: the options, finding codes, keys and seals."""

from oag_forensics._util.text import printable
from oag_forensics.ledger.keyring import TrustedKey
from oag_forensics.ledger.seals import Seal
from oag_forensics.ledger.times import CLOCK_ALLOWANCE, now
from oag_forensics.store.database import Database, Row
from oag_forensics.verify.findings import VERDICT_OF, Verdict

_TIME = "timestamptz"
_SEAL, _EVENT = {"seal": "integer", "sealed_at": _TIME}, {"run_id": "text", "sequence": "bigint"}
_COLUMNS = {
    "options": {"is_extract": "boolean", "checked_at": _TIME, "clock_allowance_seconds": "double"},
    "codes": {"code": "text", "verdict": "text", "severity": "integer"},
    "keys": {"name": "text", "role": "text", "revoked_at": _TIME},
    "signed_seals": _SEAL | {"file": "text"},
    "signed_heads": _EVENT | {"digest": "text"} | _SEAL,
    "other_findings": {"code": "text"} | _EVENT | {"file": "text", "message": "text"},
}


def create_input_tables(
    database: Database,
    keys: list[TrustedKey],
    seals: list[Seal],
    is_extract: bool,
    findings: list[Row],
) -> None:
    """The table `other_findings` gets `findings`, and a finding for each seal that failed."""
    allowance = CLOCK_ALLOWANCE.total_seconds()
    options = {"is_extract": is_extract, "checked_at": now(), "clock_allowance_seconds": allowance}
    rows: dict[str, list[Row]] = {
        "options": [options],
        "codes": [
            {"code": code, "verdict": verdict, "severity": list(Verdict).index(verdict)}
            for code, verdict in VERDICT_OF.items()
        ],
        "keys": [{"name": k.name, "role": k.role, "revoked_at": k.revoked_at} for k in keys],
        "signed_seals": [],
        "signed_heads": [],
        "other_findings": findings.copy(),
    }
    for number, seal in enumerate(seals):
        file, dated = printable(seal.file), {"seal": number, "sealed_at": seal.sealed_at}
        if seal.problem is None:
            rows["signed_seals"].append({"file": file, **dated})
            rows["signed_heads"] += ({**head, **dated} for head in seal.heads)
        else:
            code = "bad_seal" if keys else "unknown_key"
            message = f"This seal was not accepted, so it covers no run. {seal.problem}"
            rows["other_findings"].append({"code": code, "file": file, "message": message})
    for table, columns in _COLUMNS.items():
        database.create(table, columns, rows[table])
