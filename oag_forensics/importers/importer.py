"""`import_otel`: from trace files to signed runs."""

import logging
from contextlib import ExitStack
from pathlib import Path

from oag_forensics._util.files import StrPath
from oag_forensics._util.text import counted
from oag_forensics.errors import InputError
from oag_forensics.importers import output
from oag_forensics.importers.existing_imports import ExistingImports
from oag_forensics.importers.report import ImportNote, ImportReport, NoteCounts
from oag_forensics.importers.run_events import run_events
from oag_forensics.importers.spans import UNDATED
from oag_forensics.importers.supplied_outcomes import OutcomesFile, read_outcomes
from oag_forensics.importers.traces import Traces
from oag_forensics.ledger.inputs import OneOrMore, as_paths
from oag_forensics.ledger.keyring import Keyring
from oag_forensics.ledger.keys import SigningKey
from oag_forensics.ledger.signed import Fields
from oag_forensics.ledger.signer import load_signer
from oag_forensics.ledger.times import now

logger = logging.getLogger(__name__)


def import_otel(
    files: OneOrMore,
    ledger: StrPath,
    *,
    key: SigningKey | StrPath,
    keys: Keyring | StrPath | None = None,
    outcomes: StrPath | None = None,
    payloads: StrPath | None = None,
) -> ImportReport:
    """Add each new OpenTelemetry trace to a ledger as a signed run. If this raises, none is added.

    Args:
        files: Exports in OTLP JSON, Jaeger JSON or flat span dumps, plain or `.gz`.
        ledger: The ledger's folder. Each import adds one file to it.
        key: The private key that signs the events, or its PEM file.
        keys: A keyring that lists `key`, and the keys of earlier imports of the same traces.
        outcomes: A CSV file with the columns `trace id` and `accepted`.
        payloads: A folder for the prompts and tool data, redacted. Without it, only their digests
            are kept.

    Raises:
        InputError: A file cannot be read or is invalid, no span is about an agent, or a trace that
            was imported earlier now has new spans or another outcome.
        LimitError: A file or a trace is too large.
        WriteError: The key may not sign these events, the folder cannot be written, or a run that
            was imported earlier does not verify.
    """
    folder = Path(ledger).expanduser()
    paths = [Path(file) for file in as_paths(files)]
    for path in paths:
        if path.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"{path} is inside {folder}, where it would be read as a ledger")
    key, keyring = load_signer(key, keys)
    notes, report = NoteCounts(), ImportReport()
    supplied = read_outcomes(Path(outcomes), notes) if outcomes else OutcomesFile()
    traces = Traces(paths, notes, keep_payloads=payloads is not None)
    if not any(trace.involves_agent for trace in traces.by_id.values()):
        raise InputError(
            f"found {counted(len(traces.by_id), 'trace')}, but no span has gen_ai.*,"
            " OpenInference or OpenLLMetry attributes, so there is nothing to import"
        )

    with output.locked_folder(folder), ExitStack() as undo_on_failure:
        existing = ExistingImports(folder, traces.by_id.keys() | supplied.outcomes.keys(), keyring)
        _refuse_changes_to_imported_runs(traces, supplied, existing, folder)
        report.already_imported = len(existing.runs.keys() & traces.by_id.keys())
        runs = _new_runs(traces, supplied, existing, notes)
        logger.debug("%d new traces, %d imported earlier", len(runs), report.already_imported)
        if runs:
            path = folder / f"otel-{existing.run_number + 1:09}.jsonl"
            lines = (line for run in runs for line in output.signed_lines(run, key, keyring))
            undo_on_failure.enter_context(output.new_ledger_file(path, lines))
            report.file = str(path)
            logger.debug("Wrote %s", path)
        # Payloads come last, so that even a killed import leaves none that no event refers to.
        if payloads is not None and traces.payloads:
            digests = _referenced_digests(runs, existing)
            wanted = {digest: data for digest, data in traces.payloads.items() if digest in digests}
            report.payloads = output.store_payloads(Path(payloads).expanduser(), wanted)

    report.count(event for run in runs for event in run)
    report.notes = {note.name.lower(): notes[note] for note in ImportNote if notes[note]}
    known = existing.runs.keys() | {run[0]["run_id"] for run in runs}
    report.unmatched_outcomes = [
        {"line": line, "trace_id": written}
        for line, written, trace_id in supplied.rows
        if trace_id not in known
    ]
    return report


def _refuse_changes_to_imported_runs(
    traces: Traces, supplied: OutcomesFile, existing: ExistingImports, folder: Path
) -> None:
    """An imported run has ended and cannot be extended, and a second run would count twice."""
    changes = {}
    for run_id, run in existing.runs.items():
        if run_id in supplied.outcomes and supplied.outcomes[run_id].accepted != run.accepted:
            changes[run_id] = "a new outcome"
        if run_id in traces.by_id and not traces.by_id[run_id].fingerprints <= run.fingerprints:
            changes[run_id] = "new or changed spans or evaluations"
    if changes:
        example = min(changes)
        raise InputError(
            f"this import would change {counted(len(changes), 'closed run')} in {folder}: the trace"
            f" {example} has {changes[example]}. Nothing was imported. Import the earlier files"
            " together with these into a new folder"
        )


def _new_runs(
    traces: Traces, supplied: OutcomesFile, existing: ExistingImports, notes: NoteCounts
) -> list[list[Fields]]:
    runs, imported_at = [], now()
    for trace_id, trace in traces.by_id.items():
        if trace_id in existing.runs:
            notes[ImportNote.SPANS_OF_CLOSED_RUNS] += sum(
                not span.affects_figures for span in trace.spans.values()
            )
        elif trace.involves_agent:
            runs.append(
                run_events(trace_id, trace, supplied.outcomes.get(trace_id), imported_at, notes)
            )
        else:
            notes[ImportNote.TRACES_WITHOUT_AGENTS] += 1
    runs.sort(key=lambda run: (run[0]["timestamp"] or UNDATED, run[0]["run_id"]))
    # Run numbers continue across imports, so that removing one import's file leaves a gap.
    for number, run in enumerate(runs, existing.run_number + 1):
        run[0] |= {"writer_id": existing.writer_id, "run_number": number}
    return runs


def _referenced_digests(runs: list[list[Fields]], existing: ExistingImports) -> set[str | None]:
    digests = {
        e.get(side) for run in runs for e in run for side in ("input_digest", "output_digest")
    }
    return digests.union(*(run.payloads for run in existing.runs.values()))
