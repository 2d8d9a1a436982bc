"""What the user trusts, as the tables that the checks hold the ledger against."""

from oag_forensics.database import Database, Row
from oag_forensics.ledger.keyring import TrustedKey
from oag_forensics.ledger.seals import Seal
from oag_forensics.verify.findings import VERDICT_OF, Verdict
from oag_forensics.words import printable


def store_trust(
    database: Database,
    trusted: list[TrustedKey],
    seals: list[Seal],
    is_extract: bool,
    others: list[Row],
) -> None:
    """`others` are findings made outside SQL. Each seal that does not count adds one."""
    valid = [seal for seal in seals if seal.problem is None]
    database.create("options", {"is_extract": "boolean"}, [{"is_extract": is_extract}])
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
    database.create(
        "seals", {"sealed_at": "timestamptz"}, [{"sealed_at": s.sealed_at} for s in valid]
    )
    database.create(
        "sealed_heads",
        {"run_id": "text", "sequence": "bigint", "digest": "text", "sealed_at": "timestamptz"},
        [{**head, "sealed_at": seal.sealed_at} for seal in valid for head in seal.heads],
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
