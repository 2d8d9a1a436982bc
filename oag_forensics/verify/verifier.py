"""Verification from start to end."""

import logging
import shutil
from dataclasses import replace
from glob import escape

from oag_forensics._util.text import printable
from oag_forensics.errors import ForensicsError
from oag_forensics.ledger.keyring import TrustedKey
from oag_forensics.rendering.progress import OnProgress
from oag_forensics.store.database import Database, literal, script
from oag_forensics.verify.chunks import FileRead
from oag_forensics.verify.findings import Verdict
from oag_forensics.verify.hints import find_fitting_profile, not_a_ledger, possibly_wrong_keys
from oag_forensics.verify.input_tables import create_input_tables
from oag_forensics.verify.integrity import Integrity, KeyUse, LineCounts, PayloadCounts, SealUse
from oag_forensics.verify.job import Job
from oag_forensics.verify.options import VerifyOptions
from oag_forensics.verify.payloads import check_payloads
from oag_forensics.verify.rotations import Rotations, follow_rotations
from oag_forensics.verify.scan import Scan, ScanResult
from oag_forensics.verify.snapshot import Snapshot

logger = logging.getLogger(__name__)

_FEW_LINES = 2000  # below this, handing a query to other threads takes longer than running it
_CHAIN_DIFFERS_FROM_PARTS = """
select exists (from duplicates) or exists (from corrected_statuses)
    or exists (from reported where is_rejected(code))
"""
_USE_PARTS_DIRECTLY = """
create or replace view loaded as from parts;
create or replace view chain as from parts;
"""
# Each column is a field of `Integrity`.
_RUN_COUNTS = """
select count(*) as confirmed_runs, min(sealed_at) as confirmed_at,
       (select count(sealed_at) from run_verdicts) as sealed_runs,
       (select count(distinct run_id) from numbered_starts) as numbered_runs,
       (select count(distinct run_id) from parts where is_imported) as imported_runs,
       (select count(*) from receipts) as receipts,
       (select count(*) from (
           select 1 from receipts where idempotency_key is not null
           group by run_id, idempotency_key having count(*) > 1
       )) as repeated_receipt_keys
from run_verdicts
semi join (from seal_checks where matches and sequence = last_sequence) using (run_id)
where trusted
"""


def verify(
    database: Database, snapshot: Snapshot, options: VerifyOptions, progress: OnProgress
) -> Integrity:
    """Fill `database` with `parts`, `chain`, `findings` and `run_verdicts`, and summarise them.

    Raises:
        InputError: A file cannot be read or is past a limit, or no line is an event.
        ForensicsError: A worker failed, or the scratch folder cannot be written.
    """
    # 1. Check every line on its own. Cached parts keep everything, so that any load can use them.
    keeps = "lines" if options.reuse else options.keeps
    if snapshot.payloads and keeps == "verdict":  # payloads are named in the bodies
        keeps = "bodies"
    job, folder = Job(snapshot.keyring, keeps, snapshot.profile), database.scratch / "parts"
    scan = Scan(snapshot.ledger.files, job, folder, progress, options.executor, options.reuse)
    scanned, rotations = _scan_with_rotations(database, scan)
    if scanned.records < _FEW_LINES:
        database.run("set threads = 1")

    # 2. Check the lines against each other, the seals and the payloads.
    keys = list({key.name: key for key in (*rotations.new_keys, *snapshot.keyring.keys)}.values())
    is_extract = snapshot.inputs.extract or snapshot.bundle is not None
    create_input_tables(database, keys, snapshot.seals, is_extract, rotations.findings)
    _run_scripts(database, "0_lines", "1_seal_dates", "2_signatures")
    if not database.value(_CHAIN_DIFFERS_FROM_PARTS):
        database.run(_USE_PARTS_DIRECTLY)  # the usual case: it saves every later query two joins
    _run_scripts(database, "3_chains", "4_receipts", "5_seals", "6_run_numbers")
    payloads = check_payloads(database, snapshot.payloads) if snapshot.payloads else None
    _run_scripts(database, "7_verdicts")

    # 3. Account for every line.
    result = _summarise(database, snapshot, scanned, keys, payloads)
    lines = result.lines
    if lines.read != lines.loaded + lines.duplicate + lines.rejected:
        raise ForensicsError(f"lines were lost while loading, so there is no verdict: {lines}")
    # If a seal lists runs, a source without events is a broken ledger and not a wrong input.
    if lines.read and not lines.loaded and not database.value("select exists (from signed_heads)"):
        raise not_a_ledger(database, result.fitting_profile)
    logger.debug("The verdict is %s: %s; findings %s", result.verdict, lines, result.finding_counts)
    return result


def _scan_with_rotations(database: Database, scan: Scan) -> tuple[ScanResult, Rotations]:
    scanned = _scan_into_parts(database, scan)
    rotations = follow_rotations(database, scan.job.keyring)
    if rotations.receipts:
        logger.debug("Scanning again to follow %d key rotations", len(rotations.receipts))
        shutil.rmtree(scan.folder)
        job = replace(scan.job, rotated_keys=rotations.rotated_keys)
        scanned = _scan_into_parts(database, replace(scan, job=job))
        if follow_rotations(database, job.keyring).receipts != rotations.receipts:
            raise ForensicsError("a key was rotated while the ledger was being read; try again")
    return scanned, rotations


def _scan_into_parts(database: Database, scan: Scan) -> ScanResult:
    scanned = scan.run()
    paths = ", ".join(literal(escape(str(part))) for part in scanned.parts)
    # A line's `id` is computed here and not stored, so a cached part fits anywhere in a ledger.
    # A part has far fewer than 2**20 lines; see CHUNK_RECORDS.
    database.run(
        "create or replace view parts as"
        " select (file_index::bigint << 20) + file_row_number as id, *"
        f" from read_parquet([{paths}], hive_partitioning = false)"
    )
    return scanned


def _run_scripts(database: Database, *names: str) -> None:
    for name in names:
        logger.debug("Running the checks in %s.sql", name)
        database.run(script(__package__, name))


def _summarise(
    database: Database,
    snapshot: Snapshot,
    scanned: ScanResult,
    keys: list[TrustedKey],
    payloads: PayloadCounts | None,
) -> Integrity:
    statuses = _count_by(database, "status", "chain")
    events_by_signer = _count_by(database, "signer", "chain where signer is not null")
    finding_counts = _count_by(database, "code", "findings")
    runs = _count_by(database, "verdict", "run_verdicts")
    valid_seals = {row["seal"] for row in database.rows("select seal from seals")}
    lines = LineCounts(
        read=scanned.records,
        loaded=sum(statuses.values()),
        duplicate=database.value("select count(*) from duplicates"),
        rejected=database.value("select count(*) from parts where is_rejected(status)"),
    )
    files = scanned.files
    if bundle := snapshot.bundle:
        files = [FileRead(printable(str(bundle.path)), bundle.size, bundle.digest), *files]
    most_links_hold = 2 * finding_counts.get("broken_link", 0) < lines.loaded
    format_is_known = snapshot.profile or (events_by_signer and most_links_hold)
    return Integrity(
        checked_at=snapshot.read_at,
        lines=lines,
        verified_events=statuses.get("verified", 0),
        runs={verdict: runs.get(verdict, 0) for verdict in Verdict},
        finding_counts=finding_counts,
        files=files,
        passed_over=snapshot.ledger.passed_over,
        keys=[KeyUse.of(key, events_by_signer.get(key.name, 0)) for key in keys],
        seals=[SealUse.of(seal, n in valid_seals) for n, seal in enumerate(snapshot.seals)],
        payloads=payloads,
        reused_lines=scanned.reused_records,
        fitting_profile=None if format_is_known else find_fitting_profile(snapshot),
        unknown_key_events=statuses.get("unknown_key", 0),
        possibly_wrong_keys=possibly_wrong_keys(
            database, keys, snapshot.seals, {*events_by_signer}
        ),
        **database.rows(_RUN_COUNTS)[0],
    )


def _count_by(database: Database, column: str, source: str) -> dict[str, int]:
    query = f"select {column} as key, count(*) as n from {source} group by 1 order by 1"
    return {row["key"]: row["n"] for row in database.rows(query)}
