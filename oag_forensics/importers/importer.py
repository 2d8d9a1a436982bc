"""`import_otel`: from trace files to signed runs."""

import os
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from oag_forensics._util.files import StrPath
from oag_forensics._util.text import counted
from oag_forensics.errors import InputError
from oag_forensics.importers import output
from oag_forensics.importers.earlier import Earlier
from oag_forensics.importers.notes import Note, Notes
from oag_forensics.importers.outcomes import OutcomeSheet, read_outcomes
from oag_forensics.importers.report import ImportReport
from oag_forensics.importers.runs import events_of
from oag_forensics.importers.spans import UNDATED
from oag_forensics.importers.traces import Traces
from oag_forensics.ledger.keyring import Keyring
from oag_forensics.ledger.keys import SigningKey
from oag_forensics.ledger.signed import Fields
from oag_forensics.ledger.signer import load_signer
from oag_forensics.ledger.times import now


def import_otel(
    files: StrPath | Iterable[StrPath],
    ledger: StrPath,
    *,
    key: SigningKey | StrPath,
    keys: Keyring | StrPath | None = None,
    outcomes: StrPath | None = None,
    payloads: StrPath | None = None,
) -> ImportReport:
    """Add each new trace in `files` to the folder `ledger`, as a run signed with `key`.

    `outcomes` is a CSV of trace ids and whether each was accepted. Prompts and tool data are
    stored, redacted, only if `payloads` names a folder. If this raises, nothing was added.
    """
    folder = Path(ledger).expanduser()
    paths = _paths(files, folder)
    key, keyring = load_signer(key, keys)
    notes, report = Notes(), ImportReport()
    sheet = read_outcomes(Path(outcomes), notes) if outcomes else OutcomeSheet()
    traces = Traces(paths, notes, keep_payloads=payloads is not None)
    if not any(span.role for trace in traces.by_id.values() for span in trace.spans.values()):
        raise InputError(
            f"found {counted(len(traces.by_id), 'trace')}, and no span with the attributes"
            " of gen_ai.*, OpenInference or OpenLLMetry"
        )

    with output.exclusive(folder), ExitStack() as undo_on_failure:
        earlier = Earlier(folder, traces.by_id.keys() | sheet.outcomes.keys(), keyring)
        _refuse_late_arrivals(traces, sheet, earlier, folder)
        report.already_imported = len(earlier.runs.keys() & traces.by_id.keys())
        runs = _new_runs(traces, sheet, earlier, notes)
        if runs:
            path = folder / f"otel-{earlier.run_number + 1:09}.jsonl"
            lines = (line for run in runs for line in output.signed_lines(run, key, keyring))
            undo_on_failure.enter_context(output.ledger_file(path, lines))
            report.file = str(path)
        # After the ledger, so that not even a kill leaves a payload that no event names.
        if payloads is not None and traces.payloads:
            named = _named_payloads(runs, earlier)
            wanted = {digest: data for digest, data in traces.payloads.items() if digest in named}
            report.payloads = output.store_payloads(Path(payloads).expanduser(), wanted)

    report.count(event for run in runs for event in run)
    report.notes = {note.name.lower(): notes[note] for note in Note if notes[note]}
    known = earlier.runs.keys() | {run[0]["run_id"] for run in runs}
    report.unmatched_outcomes = [
        {"line": line, "trace_id": written}
        for line, written, trace_id in sheet.rows
        if trace_id not in known
    ]
    return report


def _paths(files: StrPath | Iterable[StrPath], folder: Path) -> list[Path]:
    given = [files] if isinstance(files, str | os.PathLike) else files
    paths = [Path(file).expanduser() for file in given]
    for path in paths:
        if path.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"{path} is inside {folder}, where it would be read as a ledger")
    return paths


def _refuse_late_arrivals(
    traces: Traces, sheet: OutcomeSheet, earlier: Earlier, folder: Path
) -> None:
    """A closed run takes no more events, and a second run would count the trace twice."""
    late = {}
    for run_id, run in earlier.runs.items():
        if run_id in sheet.outcomes and sheet.outcomes[run_id].accepted != run.accepted:
            late[run_id] = "a new outcome"
        if run_id in traces.by_id and not traces.by_id[run_id].fingerprints <= run.fingerprints:
            late[run_id] = "new or changed spans or evaluations"
    if late:
        example = min(late)
        raise InputError(
            f"this would change {counted(len(late), 'closed run')} in {folder}: the trace {example}"
            f" has {late[example]}. Nothing was imported. Import the earlier files and these"
            " together into a new folder"
        )


def _new_runs(
    traces: Traces, sheet: OutcomeSheet, earlier: Earlier, notes: Notes
) -> list[list[Fields]]:
    runs, imported_at = [], now()
    for trace_id, trace in traces.by_id.items():
        if trace_id in earlier.runs:
            notes[Note.SPANS_OF_CLOSED_RUNS] += sum(
                not span.affects_figures for span in trace.spans.values()
            )
        elif any(span.role for span in trace.spans.values()):
            runs.append(
                events_of(trace_id, trace, sheet.outcomes.get(trace_id), imported_at, notes)
            )
        else:
            notes[Note.TRACES_WITHOUT_AGENTS] += 1
    runs.sort(key=lambda run: (run[0]["timestamp"] or UNDATED, run[0]["run_id"]))
    # Numbers go on across imports, so that the removal of one import's file shows.
    for number, run in enumerate(runs, earlier.run_number + 1):
        run[0] |= {"writer_id": earlier.writer_id, "run_number": number}
    return runs


def _named_payloads(runs: list[list[Fields]], earlier: Earlier) -> set[str | None]:
    named = {e.get(side) for run in runs for e in run for side in ("input_digest", "output_digest")}
    return named.union(*(run.payloads for run in earlier.runs.values()))
