"""Strict JSON parsing, and the canonical bytes (RFC 8785) that are hashed and signed.

orjson's output with sorted keys is already canonical, except for floats, integers above 2**53 and
the order of keys beyond U+FFFF. Only those cases use the `rfc8785` package, which is much slower.
"""

import json
import re
from codecs import BOM_UTF8
from decimal import Decimal
from hashlib import sha256
from typing import Any

import jiter
import orjson
import rfc8785

from oag_forensics.errors import LimitError

MAX_NESTING = 200  # jiter's own limit
# jiter raises a plain ValueError for everything, so only its message says that the limit was hit.
# tests/ledger/test_canonical.py fails if a new version of jiter rewords it.
_JITER_TOO_DEEP = "recursion limit"
_SAFE_INTEGER = 2**53 - 1
_OPTIONS = orjson.OPT_SORT_KEYS | orjson.OPT_STRICT_INTEGER
_BEYOND_FFFF = re.compile(rb"[\xf0-\xf4]")
_E000_TO_FFFF = re.compile(rb"[\xee\xef]")


class MalformedError(ValueError):
    """The text is not JSON, or parsers could disagree on what it means, as with a repeated key."""


def parse(text: bytes) -> Any:
    """Parse JSON for `encode`. Floats become `LosslessFloat`, so orjson does not format them."""
    try:
        return jiter.from_json(
            text,
            allow_inf_nan=False,
            catch_duplicate_keys=True,
            float_mode="lossless-float",
            cache_mode="keys",
        )
    except ValueError as error:
        if str(error).startswith(_JITER_TOO_DEEP):
            raise LimitError(f"JSON is nested deeper than the limit of {MAX_NESTING}") from None
        raise MalformedError(_explain_parse_error(text, str(error))) from None


def encode(parsed: Any) -> bytes:
    """The RFC 8785 form of what `parse` returned."""
    try:
        body = orjson.dumps(parsed, _float_fragment, _OPTIONS)
    except orjson.JSONEncodeError:
        return _encode_slowly(parsed)
    # RFC 8785 sorts keys as UTF-16 and orjson as UTF-8. They differ only between these two ranges.
    if not body.isascii() and _BEYOND_FFFF.search(body) and _E000_TO_FFFF.search(body):
        return _encode_slowly(parsed)
    return body


def canonical(value: object) -> bytes:
    """The RFC 8785 form of plain Python data."""
    try:
        text = json.dumps(value, allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise MalformedError(f"not JSON data: {error}") from None
    return encode(parse(text.encode()))


def digest_of(data: bytes) -> str:
    return "sha256:" + sha256(data).hexdigest()


def is_cut_short(text: bytes) -> bool:
    """Whether `text` is the start of a JSON object, as an interrupted write leaves it."""
    start = text.rstrip(b"\0").lstrip()  # a file system may fill the unwritten end with zeros
    if start and not start.startswith(b"{"):
        return False
    if (error := _syntax_error(start)) is None:
        return text.endswith(b"\0")
    # A parser stops at the first fault. So one more byte changes the error only if the parser
    # had found no fault, and ran out of text.
    return error != _syntax_error(start + b"\0")


def _syntax_error(text: bytes) -> str | None:
    try:
        jiter.from_json(text)
    except ValueError as error:
        return str(error)
    return None


def _float_fragment(number: jiter.LosslessFloat) -> orjson.Fragment:
    value = float(number)
    # Within this range Python writes no exponent, and its digits are those of RFC 8785.
    if 1e-4 <= abs(value) < 1e16:
        return orjson.Fragment(repr(value).removesuffix(".0"))
    return orjson.Fragment(rfc8785.dumps(value))


def _encode_slowly(parsed: Any) -> bytes:
    try:
        return rfc8785.dumps(_as_doubles(parsed))
    except (rfc8785.FloatDomainError, OverflowError):
        raise MalformedError("a number is too large for JSON") from None


def _as_doubles(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_doubles(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_doubles(item) for item in value]
    if isinstance(value, jiter.LosslessFloat):
        return float(value)
    if isinstance(value, int) and abs(value) > _SAFE_INTEGER:
        signed_as = repr(float(value))
        if Decimal(signed_as) != value:
            raise MalformedError(f"the integer {value} would be signed as {signed_as}")
        return float(value)
    return value


def _explain_parse_error(text: bytes, message: str) -> str:
    try:
        text.decode()
    except UnicodeDecodeError:
        return "not UTF-8 text (was the file saved in another encoding?)"
    if b'}{"' in text.replace(BOM_UTF8, b""):
        return "two objects share the line (were files joined with no line end between them?)"
    return "not valid JSON: " + message.replace(" at line 1 column ", " at column ")
