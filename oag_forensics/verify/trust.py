"""What the user trusts, as the tables that the checks hold the ledger against."""

from oag_forensics._util.text import printable
from oag_forensics.ledger.keyring import TrustedKey
from oag_forensics.ledger.seals import Seal
from oag_forensics.ledger.times import CLOCK_ALLOWANCE, now
from oag_forensics.store.database import Database, Row
from oag_forensics.verify.findings import VERDICT_OF, Verdict
from oag_forensics.verify.integrity import SealUse


def store_trust(
    database: Database,
    trusted: list[TrustedKey],
    seals: list[Seal],
    is_extract: bool,
    others: list[Row],
) -> None:
    """`others` are findings made outside SQL. Each seal that does not count adds one."""
    signed = {place: seal for place, seal in enumerate(seals) if seal.problem is None}
    database.create(
        "options",
        {"is_extract": "boolean", "checked_at": "timestamptz", "clock_allowance_seconds": "double"},
        [
            {
                "is_extract": is_extract,
                "checked_at": now(),
                "clock_allowance_seconds": CLOCK_ALLOWANCE.total_seconds(),
            }
        ],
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
        [{"name": key.name, "role": key.role, "revoked_at": key.revoked_at} for key in trusted],
    )
    dated = {"seal": "integer", "sealed_at": "timestamptz"}
    database.create(
        "signed_seals",
        dated | {"file": "text"},
        [
            {"seal": place, "sealed_at": seal.sealed_at, "file": printable(seal.file)}
            for place, seal in signed.items()
        ],
    )
    database.create(
        "signed_heads",
        {"run_id": "text", "sequence": "bigint", "digest": "text"} | dated,
        [
            {**head, "seal": place, "sealed_at": seal.sealed_at}
            for place, seal in signed.items()
            for head in seal.heads
        ],
    )
    database.create(
        "other_findings",
        {"code": "text", "run_id": "text", "sequence": "bigint", "file": "text", "message": "text"},
        others
        + [
            {
                "code": "bad_seal" if trusted else "unknown_key",
                "file": printable(seal.file),
                "message": f"The seal does not count. {seal.problem}",
            }
            for seal in seals
            if seal.problem
        ],
    )


def seal_uses(database: Database, seals: list[Seal]) -> list[SealUse]:
    """The seals that `store_trust` was given, once the checks have judged their dates."""
    valid = {row["seal"] for row in database.rows("select seal from seals")}
    return [SealUse.of(seal, place in valid) for place, seal in enumerate(seals)]
