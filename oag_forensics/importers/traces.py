"""Gathering the spans of many files into traces, each span once."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from oag_forensics.errors import InputError, LimitError
from oag_forensics.importers.raw_spans import EXPECTED_FORMATS, LogRecord, RawSpan, records_in
from oag_forensics.importers.report import ImportNote, NoteCounts
from oag_forensics.importers.spans import Evaluation, Span, evaluation_in, interpret_span
from oag_forensics.importers.trace_files import documents, read_file
from oag_forensics.importers.values import JsonObject, safe_text

logger = logging.getLogger(__name__)
MAX_TRACE_SPANS = 500_000  # their fingerprints must fit in one event


def source_entry(path: Path, digest: str) -> JsonObject:
    """How the ledger names a source file. Its folder would mean nothing on another machine."""
    return {"name": safe_text(path.name), "digest": digest}


@dataclass
class Trace:
    spans: dict[str, Span] = field(default_factory=dict)
    evaluations: set[Evaluation] = field(default_factory=set)
    files: dict[str, JsonObject] = field(default_factory=dict)

    @property
    def involves_agent(self) -> bool:
        return any(span.role for span in self.spans.values())

    @property
    def fingerprints(self) -> set[str]:
        """Stored in `run.started`, so that a later import can tell if the trace has changed."""
        spans = {span.fingerprint for span in self.spans.values() if span.affects_figures}
        return spans | {each.fingerprint for each in self.evaluations}


class Traces:
    def __init__(self, paths: Iterable[Path], notes: NoteCounts, keep_payloads: bool) -> None:
        self.by_id: defaultdict[str, Trace] = defaultdict(Trace)
        self.payloads: dict[str, bytes] | None = {} if keep_payloads else None
        self._notes = notes
        for path in paths:
            digest, text = read_file(path)
            try:
                self._read(text, source_entry(path, digest))
            except ValueError as error:
                raise InputError(f"{path}: {error}") from None
            logger.debug("Read %s; %d traces so far", path, len(self.by_id))

    def _read(self, text: str, source: JsonObject) -> None:
        if not text or text.isspace():
            raise ValueError(f"the file is empty; {EXPECTED_FORMATS}")
        for line, document in documents(text):
            try:
                for record in records_in(document):
                    if isinstance(record, RawSpan):
                        self._add_span(record, source)
                    else:
                        self._add_log(record, source)
            except RecursionError:
                raise ValueError(f"line {line}: a value is nested too deeply to read") from None
            except ValueError as error:
                raise ValueError(f"line {line}: {error}") from None

    def _add_span(self, raw: RawSpan, source: JsonObject) -> None:
        trace = self.by_id[raw.trace_id]
        trace.files.setdefault(source["digest"], source)
        earlier = trace.spans.get(raw.span_id)
        span = interpret_span(raw, NoteCounts() if earlier else self._notes, self.payloads)
        if earlier is None:
            trace.spans[span.id] = span
        elif earlier.fingerprint == span.fingerprint:
            self._notes[ImportNote.REPEATED_SPANS] += 1
        else:
            raise ValueError(
                f"the trace {raw.trace_id} has two different spans with the id {span.id};"
                " remove the one that is wrong"
            )
        if len(trace.spans) > MAX_TRACE_SPANS:
            raise LimitError(
                f"the trace {raw.trace_id} has more than the limit of {MAX_TRACE_SPANS:,} spans"
            )
        trace.evaluations.update(filter(None, (evaluation_in(e, span.id) for e in raw.events)))

    def _add_log(self, record: LogRecord, source: JsonObject) -> None:
        evaluation = evaluation_in(record.event, record.span_id)
        if evaluation is None or record.trace_id is None:
            self._notes[ImportNote.LOG_RECORDS] += 1
        else:
            self.by_id[record.trace_id].evaluations.add(evaluation)
            self.by_id[record.trace_id].files.setdefault(source["digest"], source)
