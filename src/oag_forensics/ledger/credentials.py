"""What looks like a credential. The runtime redacts these, the audit finds them, exports mask them.

General secret scanners flag every digest and signature, so this knows shapes and names instead.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

REDACTED = "[REDACTED]"
_NAMES = (
    r"password|passwd|passphrase|secret|(?:api|access|private|secret|account)[_-]?key"
    r"|(?:access|auth|refresh|session|bearer|api|bot)[_-]?token"
)
_SECRET_FIELD = re.compile(rf"(?:{_NAMES}|^token|^pwd)$", re.IGNORECASE)
_PLACEHOLDER = re.compile(
    r"(?:\[REDACTED\]|[*x•]+|\$[A-Z_]+|\$?\{+[\w. ]+\}+|<[\w -]+>"
    r"|sha256:\w{64}|null|none|true|false)$",
    re.IGNORECASE,
)


class _Shape(NamedTuple):
    hint: str  # in the JSON of every match, whatever the case; DuckDB looks for these first
    pattern: str  # its last group is the secret


_START = r"(?<![A-Za-z0-9])"
_HAS_DIGIT = r"(?=[\w+/.~-]{0,200}\d)"
_SHAPES = {
    "a private key": _Shape(
        "private key",
        r"(-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,9}-----(?s:.*?)(?:-----END [A-Z ]+-----|\Z))",
    ),
    "an AWS access key": _Shape("akia|asia", _START + r"((?:AKIA|ASIA)[A-Z0-9]{16})\b"),
    "an API key": _Shape(
        "sk-|[sr]k_live_|sk_test_|whsec_|aiza|hf_",
        _START + rf"(sk-(?:ant-|proj-|{_HAS_DIGIT}(?=[\w-]{{0,60}}[A-Za-z0-9]{{16}}))[\w-]{{16,}}"
        r"|(?:[sr]k_live|sk_test|whsec)_\w{16,}|AIza[\w-]{35}|hf_[A-Za-z0-9]{30,})",
    ),
    "an access token": _Shape(
        "gh[pousr]_|github_pat_|glpat-|xox[a-z]-|npm_|pypi-age",
        _START + r"((?:gh[pousr]|npm)_[A-Za-z0-9]{30,}|github_pat_\w{22,}|glpat-[\w-]{20,}"
        r"|xox[a-z]-[\w-]{10,}|pypi-AgE[\w-]{40,})",
    ),
    "a JSON web token": _Shape(r"\.eyj", r"(?<![\w-])(eyJ[\w-]{6,}\.eyJ[\w-]{6,}\.[\w-]*)"),
    "an authorization header": _Shape(
        "bearer |basic ",
        rf"(?i:\bbearer +{_HAS_DIGIT}|authorization\W{{1,4}}(?:basic|bearer) +)"
        rf"([\w+/.~-]{{12,}}=*)",
    ),
    "a password in a URL": _Shape("://[^/ ]*:[^/ ]*@", r"://[^\s/:@]{0,200}:([^\s/]{1,200})@"),
    "a named secret": _Shape(
        f'{_NAMES}|token[^s]|"pwd"',
        # Unquoted, prose such as "password: expired" is told apart by its lack of a digit.
        rf"(?i:{_NAMES}|\btoken)\\?[\"']? ?(?:[:=] ?\\?[\"']([^\"'\\\n]{{4,}})"
        r"|=([^\s\"'&;,()]{6,})(?![\w(])|[:=] (?=[^\s]{0,200}\d)([^\s\"'&;,()]{8,}))",
    ),
}
HINT_PATTERN = "(?i)" + "|".join(shape.hint for shape in _SHAPES.values())
_HINT = re.compile(f"{HINT_PATTERN}|token")
_PATTERNS = {kind: re.compile(shape.pattern) for kind, shape in _SHAPES.items()}


def find_credentials(value: Any, field: str = "") -> Iterator[tuple[str, str, str]]:
    """(field, kind, secret) for each credential in JSON data."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from find_credentials(name, field)
            yield from find_credentials(item, name)
    elif isinstance(value, list):
        for item in value:
            yield from find_credentials(item, field)
    elif isinstance(value, str):
        if _is_secret_field(field, value):
            yield field, "a named secret", value
        else:
            yield from ((field, kind, value[start:end]) for start, end, kind in _spans(value))


def redact(value: Any, known: Iterable[str] = (), field: str = "") -> Any:
    """JSON data or bytes, with each credential and each of the `known` secrets replaced."""
    if isinstance(value, dict):
        return {redact(name, known): redact(item, known, name) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [redact(item, known, field) for item in value]
    if isinstance(value, bytes):
        text = redact(value.decode(errors="surrogateescape"), known)
        return text.encode(errors="surrogateescape")
    if not isinstance(value, str):
        return value
    if _is_secret_field(field, value):
        return REDACTED
    pieces, position = [], 0
    for start, end, _ in sorted(_spans(value)):
        if start >= position:
            pieces += [value[position:start], REDACTED]
        position = max(position, end)
    value = "".join(pieces) + value[position:]
    for secret in known:
        value = value.replace(secret, REDACTED)
    return value


def _is_secret_field(field: str, value: str) -> bool:
    return bool(value and _SECRET_FIELD.search(field) and not _PLACEHOLDER.match(value))


def _spans(text: str) -> Iterator[tuple[int, int, str]]:
    if not _HINT.search(text):
        return
    for kind, pattern in _PATTERNS.items():
        for match in pattern.finditer(text):
            group = match.lastindex or 0
            if not _PLACEHOLDER.match(match[group]):
                yield *match.span(group), kind
