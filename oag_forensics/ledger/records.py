"""Cutting a stream of bytes into the texts of its events, without parsing them."""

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


class Damage(NamedTuple):
    """A place in a file that cannot be an event, whatever it says."""

    line: int
    code: Literal["malformed", "torn_line"]
    message: str
    text: bytes = b""


# An array, or objects that span lines, as `jq .` prints them.
_DOCUMENT_START = re.compile(rb'\s*+(\[|\{([^\r\n]*[,{\[])?[ \t]*+[\r\n]\s*+")')
# Skips to the next bracket outside a string. A line end stops an unclosed string.
_NEXT_BRACKET = re.compile(rb'(?:[^"{}\[\]]++|"(?:[^"\\\r\n]++|\\.?)*+"?)*+([{}\[\]])')
# What may stand around the objects, with spacing removed. Arrays may follow one another.
_BEFORE, _BETWEEN, _AFTER = map(re.compile, (rb"((\[\])*\[)?", rb",?|(\]\[)+", rb"(\](\[\])*)?"))
_NO_EVENTS = re.compile(rb"(\[\])+")
_TORN = "The file ends in a partial line, as a crash or a cut leaves it."


def split_records(blocks: Iterator[bytes]) -> Iterator[Records | Damage]:
    first = next(blocks, b"").removeprefix(BOM_UTF8)
    blocks = chain([first], blocks)
    return _Document().split(blocks) if is_document(first) else _split_lines(blocks)


def is_document(start: bytes) -> bool:
    return _DOCUMENT_START.match(start.removeprefix(BOM_UTF8)) is not None


def _split_lines(blocks: Iterator[bytes]) -> Iterator[Records | Damage]:
    line, rest = 1, b""
    for block in blocks:
        data = rest + block
        # A final CR waits, since its LF may be in the next block.
        end = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
        texts = data[:end].splitlines() if b"\r" in data else data.split(b"\n")[:-1]
        rest = data[end:]
        _check_size(texts[0] if texts else rest, line)  # later lines lie within one block
        yield _without_blanks(line, texts)
        line += len(texts)
    if not _is_blank(rest) and not rest.endswith(b"\r") and is_cut_short(rest):
        yield Damage(line, "torn_line", _TORN, rest)
    else:
        yield _without_blanks(line, rest.splitlines())


def _without_blanks(line: int, texts: list[bytes]) -> Records:
    if all(map(bytes.endswith, texts, repeat(b"}"))):
        return Records(range(line, line + len(texts)), texts)
    kept = [(number, text) for number, text in enumerate(texts, line) if not _is_blank(text)]
    return Records([number for number, _ in kept], [text for _, text in kept])


def _is_blank(text: bytes) -> bool:
    return not _marks(text)


def _marks(text: bytes) -> bytes:
    """Without spacing, or what joining files leaves: byte-order marks, and Windows' Ctrl-Z."""
    return b"".join(text.replace(BOM_UTF8, b"").split()).rstrip(b"\x1a")


def _check_size(text: bytes, line: int) -> None:
    if len(text) > MAX_LINE_BYTES:
        raise LimitError(f"line {line} is longer than the limit of {MAX_LINE_BYTES >> 20} MiB")


class _Document:
    """Finds each top-level object by its brackets, so that one damaged event spoils no other."""

    def __init__(self) -> None:
        self._line = 1
        self._opening: bytes | None = None  # what stood before the first object

    def split(self, blocks: Iterator[bytes]) -> Iterator[Records | Damage]:
        rest = b""
        for block in blocks:
            data, position = rest + block, 0
            lines, texts = [], []
            while (start := data.find(b"{", position)) >= 0 and (end := _object_end(data, start)):
                yield from self._pass_gap(data[position:start])
                text, position = data[start:end], end
                _check_size(text, self._line)
                lines.append(self._line)
                texts.append(text)
                self._line += text.count(b"\n")
            yield Records(lines, texts)
            rest = data[position:]
            _check_size(rest, self._line)
        yield from self._finish(rest)

    def _pass_gap(self, gap: bytes) -> Iterator[Damage]:
        marks = _marks(gap)
        allowed = _BETWEEN
        if self._opening is None:
            self._opening, allowed = marks, _BEFORE
        if not allowed.fullmatch(marks):
            yield self._stray(gap)
        self._line += gap.count(b"\n")

    def _finish(self, rest: bytes) -> Iterator[Damage]:
        gap, brace, unclosed = rest.partition(b"{")
        marks = _marks(gap)
        if brace:
            yield from self._pass_gap(gap)
            if is_cut_short(text := brace + unclosed):
                yield Damage(self._line, "torn_line", _TORN, text)
            else:
                yield Damage(self._line, "malformed", "Not an event: a bracket is unclosed.", text)
        elif (self._opening, marks) in ((b"[", b""), (b"[", b","), (None, b"[")):
            yield Damage(self._line, "torn_line", "The file ends before its array does.")
        elif not (_NO_EVENTS if self._opening is None else _AFTER).fullmatch(marks):
            yield self._stray(gap)

    def _stray(self, gap: bytes) -> Damage:
        before = gap[: len(gap) - len(gap.lstrip(b" \t\r\n,"))]
        line = self._line + before.count(b"\n")
        return Damage(line, "malformed", "Not an event: not a JSON object.", gap.strip())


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
            return position - 1  # no member starts with a brace: this is the next event
        else:
            open_brackets.append(bracket)
            if len(open_brackets) > MAX_NESTING + 1:
                raise LimitError(f"JSON is nested deeper than the limit of {MAX_NESTING}")
    return position
