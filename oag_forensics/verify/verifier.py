"""Verification from start to end."""

import shutil
from dataclasses import replace
from glob import escape

from oag_forensics._util.text import printable
from oag_forensics.errors import ForensicsError
from oag_forensics.ledger.discovery import LedgerFiles
from oag_forensics.ledger.formats.detect_profile import suggest_profile
from oag_forensics.ledger.keyring import Keyring
from oag_forensics.ledger.reader import FileReader
from oag_forensics.ledger.records import Records
from oag_forensics.rendering.progress import OnProgress
from oag_forensics.store.database import Database, literal, script
from oag_forensics.verify.chunks import FileRead
from oag_forensics.verify.findings import Verdict
from oag_forensics.verify.integrity import Integrity, KeyUse, LineCounts
from oag_forensics.verify.job import Job
from oag_forensics.verify.options import VerifyOptions
from oag_forensics.verify.payloads import check_payloads
from oag_forensics.verify.rotations import Rotations, follow_rotations
from oag_forensics.verify.scan import Scan, Scanned
from oag_forensics.verify.snapshot import Snapshot
from oag_forensics.verify.trust import seal_uses, store_trust
from oag_forensics.verify.unreadable import check_is_a_ledger
from oag_forensics.verify.wrong_keys import possibly_wrong_keys

_CHECKS = ("2_chains", "receipts", "3_seals", "4_run_numbers")
_HAS_EXCEPTIONS = """
select exists (from repeats) or exists (from restated)
    or exists (from reported where is_rejected(code))
"""
_ORIGINS = """
select (select count(distinct run_id) from parts where is_imported) as imported_runs,
       (select count(*) from receipts) as receipts,
       (select count(*) from (
           select 1 from receipts where key is not null group by run_id, key having count(*) > 1
       )) as repeated_receipt_keys
"""
_CONFIRMED = """
select count(*) as confirmed_runs, min(sealed_at) as confirmed_at from run_verdicts
semi join (from seal_checks where matches and sequence = last_sequence) using (run_id)
where trusted
"""


def verify(
    database: Database, snapshot: Snapshot, options: VerifyOptions, progress: OnProgress
) -> Integrity:
    """Fill `database` with `parts`, `chain`, `findings` and `run_verdicts`, and sum them up."""
    # 1. What is small has been read already, so that a wrong path fails before the long wait.
    inputs, ledger, bundle = snapshot.inputs, snapshot.ledger, snapshot.bundle
    keyring, seals, profile = snapshot.keyring, snapshot.seals, snapshot.profile
    payloads, started_at = snapshot.payloads, snapshot.read_at

    # 2. Check every line on its own. The cache has one kind of part, which keeps everything.
    keeps = "lines" if options.reuse else options.keeps
    if payloads and keeps == "verdict":  # payloads are named in the bodies
        keeps = "bodies"
    scan = Scan(
        ledger.files,
        Job(keyring, keeps, profile),
        database.scratch / "parts",
        progress,
        options.executor,
        options.reuse,
    )
    scanned, rotations = _scan(database, scan)
    keys = list({key.name: key for key in (*rotations.keys, *keyring.keys)}.values())
    store_trust(database, keys, seals, inputs.extract or bundle is not None, rotations.findings)

    # 3. Check the lines against each other, the seals and the payloads.
    for name in ("0_lines", "seal_dates", "1_signatures"):
        database.run(script(__package__, name))
    if not database.value(_HAS_EXCEPTIONS):  # the usual case, which every later query gains from
        database.run(
            "create or replace view loaded as from parts;"
            " create or replace view chain as from parts"
        )
    for name in _CHECKS:
        database.run(script(__package__, name))
    payload_counts = check_payloads(database, payloads) if payloads else None
    database.run(script(__package__, "5_verdicts"))

    # 4. Account for every line.
    statuses = _counts(database, "status", "chain")
    lines = LineCounts(
        read=scanned.records,
        loaded=sum(statuses.values()),
        duplicate=database.value("select count(*) from repeats"),
        rejected=database.value("select count(*) from parts where is_rejected(status)"),
    )
    if lines.read != lines.loaded + lines.duplicate + lines.rejected:
        raise ForensicsError(f"lines were lost while loading, so there is no verdict: {lines}")

    signed = _counts(database, "signer", "chain")
    found = _counts(database, "code", "findings")
    runs = _counts(database, "verdict", "run_verdicts")
    packed_in = (
        [FileRead(printable(str(bundle.path)), bundle.size, bundle.digest)] if bundle else []
    )
    fitting = None if profile else _fitting_profile(ledger, keyring, lines, signed, found)
    check_is_a_ledger(database, lines, fitting)
    return Integrity(
        checked_at=started_at,
        lines=lines,
        verified_events=statuses.get("verified", 0),
        runs={verdict: runs.get(verdict, 0) for verdict in Verdict},
        sealed_runs=database.value("select count(sealed_at) from run_verdicts"),
        **database.rows(_CONFIRMED)[0],
        numbered_runs=database.value("select count(distinct run_id) from starts"),
        finding_counts=found,
        files=packed_in + scanned.files,
        passed_over=ledger.passed_over,
        keys=[KeyUse.of(key, signed.get(key.name, 0)) for key in keys],
        seals=seal_uses(database, seals),
        payloads=payload_counts,
        reused_lines=scanned.reused_records,
        **database.rows(_ORIGINS)[0],
        fitting_profile=fitting,
        unknown_key_events=statuses.get("unknown_key", 0),
        possibly_wrong_keys=possibly_wrong_keys(database, keys, seals, signed),
    )


def _scan(database: Database, scan: Scan) -> tuple[Scanned, Rotations]:
    scanned = _as_parts(database, scan.run())
    rotations = follow_rotations(database, scan.job.keyring)
    if rotations.handovers:
        shutil.rmtree(scan.folder)
        job = replace(scan.job, handovers=rotations.handovers)
        scanned = _as_parts(database, replace(scan, job=job).run())
        if follow_rotations(database, job.keyring).found != rotations.found:
            raise ForensicsError("a key was rotated while the ledger was being read; try again")
    return scanned, rotations


def _as_parts(database: Database, scanned: Scanned) -> Scanned:
    """A record's `id` is its place among the parts, so that a part itself is the same anywhere."""
    paths = ", ".join(literal(escape(str(part))) for part in scanned.parts)
    database.run(
        "create or replace view parts as"
        " select (file_index::bigint << 20) + file_row_number as id, *"
        f" from read_parquet([{paths}], hive_partitioning = false)"
    )
    return scanned


def _fitting_profile(
    ledger: LedgerFiles,
    keyring: Keyring,
    lines: LineCounts,
    signed: dict[str, int],
    found: dict[str, int],
) -> str | None:
    """Where nothing verifies, or hardly any link holds, the format may be another."""
    if any(signed) and 2 * found.get("broken_link", 0) < lines.loaded:
        return None
    for file in ledger.files[:20]:
        piece = next(FileReader(file).records(), None)
        if isinstance(piece, Records) and piece.texts:
            return suggest_profile(piece.texts[:20], keyring)
    return None


def _counts(database: Database, column: str, table: str) -> dict[str, int]:
    rows = database.rows(
        f"select {column} as key, count(*) as n from {table} group by 1 order by 1"
    )
    return {row["key"]: row["n"] for row in rows}
