"""Verification from start to end."""

from glob import escape
from pathlib import Path

from oag_forensics.database import Database, literal, script
from oag_forensics.errors import ForensicsError
from oag_forensics.inputs import Inputs
from oag_forensics.ledger.bundles import EVENTS, Bundle
from oag_forensics.ledger.discovery import find_ledger
from oag_forensics.ledger.keyring import Keyring
from oag_forensics.ledger.payloads import PayloadStore
from oag_forensics.ledger.seals import Seal, read_seal
from oag_forensics.ledger.times import now
from oag_forensics.verify.findings import VERDICT_OF, Verdict
from oag_forensics.verify.integrity import Integrity, KeyUse, LineCounts, SealUse
from oag_forensics.verify.payloads import check_payloads
from oag_forensics.verify.scan import FileRead, Progress, Scan
from oag_forensics.verify.worker import Job, Keeps
from oag_forensics.words import printable

_CHECKS = ("1_signatures", "2_chains", "3_seals", "4_run_numbers")
_CONFIRMED = """
select count(*) as confirmed_runs, min(sealed_at) as confirmed_at from run_verdicts
semi join (from seal_checks where matches and sequence = last_sequence) using (run_id)
where trusted
"""


def verify(
    database: Database,
    inputs: Inputs,
    keyring: Keyring,
    payloads: PayloadStore | None,
    progress: Progress,
    keeps: Keeps,
    bundle: Bundle | None,
) -> Integrity:
    """Fill `database` with `parts`, `chain`, `findings` and `run_verdicts`, and sum them up."""
    # 1. Read what is small first, so that a wrong path fails before the long wait.
    started_at = now()
    ledger = find_ledger(inputs.ledger)
    seals = [read_seal(Path(path), keyring) for path in inputs.seals]
    _store_trust(database, keyring, seals, inputs.extract or bundle is not None)

    # 2. Check every line on its own.
    folder = database.scratch / "parts"
    folder.mkdir()
    if bundle:
        scan = Scan({bundle.events: f"{bundle.path}/{EVENTS}"})
        scan.files.append(FileRead(printable(str(bundle.path)), bundle.size, bundle.digest))
    else:
        scan = Scan({path: str(path) for path in ledger.paths})
    scan.write_parts(
        Job(keyring, "bodies" if payloads and keeps == "verdict" else keeps), folder, progress
    )
    pattern = literal(Path(escape(str(folder)), "*.parquet"))
    database.run(f"create view parts as from read_parquet({pattern}, hive_partitioning = false)")

    # 3. Check the lines against each other, the seals and the payloads.
    for name in _CHECKS:
        database.run(script(__package__, name))
    payload_counts = check_payloads(database, payloads) if payloads else None
    database.run(script(__package__, "5_verdicts"))

    # 4. Account for every line.
    statuses = _counts(database, "status", "chain")
    lines = LineCounts(
        read=scan.records,
        loaded=sum(statuses.values()),
        duplicate=database.value("select count(*) from repeats"),
        rejected=database.value("select count(*) from parts where is_rejected(status)"),
    )
    if lines.read != lines.loaded + lines.duplicate + lines.rejected:
        raise ForensicsError(f"lines were lost while loading, so there is no verdict: {lines}")

    signed = _counts(database, "signer", "chain")
    runs = _counts(database, "verdict", "run_verdicts")
    return Integrity(
        checked_at=started_at,
        lines=lines,
        verified_events=statuses.get("verified", 0),
        runs={verdict: runs.get(verdict, 0) for verdict in Verdict},
        sealed_runs=database.value("select count(sealed_at) from run_verdicts"),
        **database.rows(_CONFIRMED)[0],
        numbered_runs=database.value("select count(distinct run_id) from starts"),
        finding_counts=_counts(database, "code", "findings"),
        files=scan.files,
        passed_over=[printable(str(path)) for path in ledger.passed_over],
        keys=[KeyUse.of(key, signed.get(key.name, 0)) for key in keyring.keys],
        seals=[SealUse.of(seal) for seal in seals],
        payloads=payload_counts,
    )


def _store_trust(database: Database, keyring: Keyring, seals: list[Seal], is_extract: bool) -> None:
    """The tables that the checks hold the ledger against."""
    valid = [seal for seal in seals if seal.problem is None]
    keys = {key.name: key for key in keyring.keys}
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
        [
            {"name": name, "role": key.role, "revoked_at": key.revoked_at}
            for name, key in keys.items()
        ],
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
        {"code": "text", "file": "text", "message": "text"},
        [
            {
                "code": "bad_seal" if keyring.keys else "unknown_key",
                "file": printable(seal.file),
                "message": f"The seal does not count. {seal.problem}",
            }
            for seal in seals
            if seal.problem
        ],
    )


def _counts(database: Database, column: str, table: str) -> dict[str, int]:
    rows = database.rows(
        f"select {column} as key, count(*) as n from {table} group by 1 order by 1"
    )
    return {row["key"]: row["n"] for row in rows}
