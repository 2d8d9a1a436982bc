"""Splitting a file into records without parsing them. A record should be one event's text."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from itertools import chain, repeat
from typing import Literal, NamedTuple

from oag_forensics.errors import LimitError
from oag_forensics.ledger.canonical import MAX_NESTING, is_cut_short
from oag_forensics.ledger.signed import MAX_LINE_BYTES


class Records(NamedTuple):
    """Texts that should each be an event, and the line on which each starts."""

    lines: Sequence[int]
    texts: list[bytes]

    def batches(self, size: int) -> Iterator["Records"]:
        for start in range(0, len(self.texts), size):
            yield Records(self.lines[start : start + size], self.texts[start : start + size])


class DamagedRecord(NamedTuple):
    """Bytes that cannot be an event, with the code and message of the finding that they give."""

    line: int
    code: Literal["malformed", "torn_line"]
    message: str
    text: bytes = b""


# A "document" is a JSON array, or a series of objects that span lines, as `jq .` prints them.
_DOCUMENT_START = re.compile(rb'\s*+(\[|\{([^\r\n]*[,{\[])?[ \t]*+[\r\n]\s*+")')
# Skips to the next bracket outside a string. A line end stops an unclosed string.
_NEXT_BRACKET = re.compile(rb'(?:[^"{}\[\]]++|"(?:[^"\\\r\n]++|\\.?)*+"?)*+([{}\[\]])')
# The punctuation allowed around a document's objects. Several arrays may follow one another.
_BEFORE, _BETWEEN, _AFTER = map(re.compile, (rb"((\[\])*\[)?", rb",?|(\]\[)+", rb"(\](\[\])*)?"))
_NO_EVENTS = re.compile(rb"(\[\])+")
_TORN = "The last line is incomplete: its writer crashed or is still writing, or the file was cut."


def not_an_event(cause: object) -> str:
    return f"This line is not an event: {cause}."


def split_records(blocks: Iterator[bytes]) -> Iterator[Records | DamagedRecord]:
    first = next(blocks, b"").removeprefix(BOM_UTF8)
    blocks = chain([first], blocks)
    return _DocumentSplitter().split(blocks) if is_document(first) else _split_lines(blocks)


def is_document(start: bytes) -> bool:
    return _DOCUMENT_START.match(start.removeprefix(BOM_UTF8)) is not None


def _split_lines(blocks: Iterator[bytes]) -> Iterator[Records | DamagedRecord]:
    line, rest = 1, b""
    for block in blocks:
        data = rest + block
        # A CR at the very end is left for the next block, which may start with its LF.
        end = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
        texts = data[:end].splitlines() if b"\r" in data else data.split(b"\n")[:-1]
        rest = data[end:]
        _check_size(texts[0] if texts else rest, line)  # later lines lie within one block
        yield _without_blanks(line, texts)
        line += len(texts)
    if _without_filler(rest) and not rest.endswith(b"\r") and is_cut_short(rest):
        yield DamagedRecord(line, "torn_line", _TORN, rest)
    else:
        yield _without_blanks(line, rest.splitlines())


def _without_blanks(line: int, texts: list[bytes]) -> Records:
    if all(map(bytes.endswith, texts, repeat(b"}"))):  # the usual case: no line is blank
        return Records(range(line, line + len(texts)), texts)
    kept = [(number, text) for number, text in enumerate(texts, line) if _without_filler(text)]
    return Records([number for number, _ in kept], [text for _, text in kept])


def _without_filler(text: bytes) -> bytes:
    """Remove whitespace, and the byte-order marks and Ctrl-Z that joining files can leave."""
    return b"".join(text.replace(BOM_UTF8, b"").split()).rstrip(b"\x1a")


def _check_size(text: bytes, line: int) -> None:
    if len(text) > MAX_LINE_BYTES:
        raise LimitError(f"line {line} is longer than the limit of {MAX_LINE_BYTES >> 20} MiB")


class _DocumentSplitter:
    """Finds each top-level object by its brackets, so the events after a damaged one are read."""

    def __init__(self) -> None:
        self._line = 1
        self._opening: bytes | None = None  # the punctuation before the first object

    def split(self, blocks: Iterator[bytes]) -> Iterator[Records | DamagedRecord]:
        rest = b""
        for block in blocks:
            data, position = rest + block, 0
            lines, texts = [], []
            while (start := data.find(b"{", position)) >= 0 and (end := _object_end(data, start)):
                yield from self._check_gap(data[position:start])
                text, position = data[start:end], end
                _check_size(text, self._line)
                lines.append(self._line)
                texts.append(text)
                self._line += text.count(b"\n")
            yield Records(lines, texts)
            rest = data[position:]
            _check_size(rest, self._line)
        yield from self._finish(rest)

    def _check_gap(self, gap: bytes) -> Iterator[DamagedRecord]:
        punctuation = _without_filler(gap)
        allowed = _BETWEEN
        if self._opening is None:
            self._opening, allowed = punctuation, _BEFORE
        if not allowed.fullmatch(punctuation):
            yield self._stray_text(gap)
        self._line += gap.count(b"\n")

    def _finish(self, rest: bytes) -> Iterator[DamagedRecord]:
        gap, brace, unclosed = rest.partition(b"{")
        punctuation = _without_filler(gap)
        if brace:
            yield from self._check_gap(gap)
            if is_cut_short(text := brace + unclosed):
                yield DamagedRecord(self._line, "torn_line", _TORN, text)
            else:
                message = not_an_event("a bracket is not closed")
                yield DamagedRecord(self._line, "malformed", message, text)
        elif (self._opening, punctuation) in ((b"[", b""), (b"[", b","), (None, b"[")):
            message = "The file ends before its JSON array is closed."
            yield DamagedRecord(self._line, "torn_line", message)
        elif not (_NO_EVENTS if self._opening is None else _AFTER).fullmatch(punctuation):
            yield self._stray_text(gap)

    def _stray_text(self, gap: bytes) -> DamagedRecord:
        before = gap[: len(gap) - len(gap.lstrip(b" \t\r\n,"))]
        line = self._line + before.count(b"\n")
        return DamagedRecord(line, "malformed", not_an_event("not a JSON object"), gap.strip())


def _object_end(data: bytes, start: int) -> int | None:
    """Where the object at `start` ends; None if `data` ends first."""
    open_brackets, position = [b"{"], start + 1
    while open_brackets:
        if not (match := _NEXT_BRACKET.match(data, position)):
            return None
        bracket, position = match[1], match.end()
        if bracket == b"}":
            while open_brackets.pop() != b"{":
                pass
        elif bracket == b"]":
            if open_brackets[-1] == b"[":
                open_brackets.pop()
        elif open_brackets[-1] + bracket == b"{{" and match[0][:-1].rstrip().endswith(b","):
            return position - 1  # a brace where a key should be starts the next event
        else:
            open_brackets.append(bracket)
            if len(open_brackets) > MAX_NESTING + 1:
                raise LimitError(f"JSON is nested deeper than the limit of {MAX_NESTING}")
    return position
