"""What looks like a credential. The runtime redacts these, the audit finds them, exports mask them.

General secret scanners flag every digest and signature, so this knows shapes and names instead.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

REDACTED = "[REDACTED]"
Span = tuple[int, int]
_NAMES = r"passw(?:or)?ds?|pwd|passphrase|secret|(?:api|access|private|secret|account)[_-]?key"
_SECRET_FIELD = re.compile(rf"(?:{_NAMES}|cookie)$", re.IGNORECASE)
# These names also serve harmless ends (token = "USDC"), so the value must look random as well.
_DOUBTFUL_FIELD = re.compile(r"(?:token|authorization)$", re.IGNORECASE)
_HARMLESS_FIELD = re.compile(
    r"page|next|cursor|continuation|sync|idempotency|client", re.IGNORECASE
)
_RANDOM = re.compile(r"(?=.*\d)(?=.*[a-zA-Z])(?!0x)\S{16,}$|(?i:basic|bearer|token) \S+$")
_HEADER = re.compile(r"authorization|(set-)?cookie|x-[\w-]+", re.IGNORECASE)
_WRAPPERS = ("value", "new", "old", "current")  # {"password": {"new": …}}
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
_QUOTED = r"\\?[\"']? ?[:=] ?\\?[\"']([^\"'\\\n]{4,})"
_BARE = r"[^\s\"'&;,()]"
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
        "bearer |authorization",
        rf"(?i:\bbearer +{_HAS_DIGIT}|authorization\W{{1,4}}(?:basic|bearer) +)"
        r"([\w+/.~-]{12,}=*)",
    ),
    "a password in a URL": _Shape("://.*@", r"://[^\s/:@]{0,200}:([^\s/]{1,200})@"),
    "a named secret": _Shape(
        f"{_NAMES}|cookie",
        # Unquoted, prose ("password: expired") and code ("password=password)") have no digit.
        rf"(?i:{_NAMES}){_QUOTED}|(?i:{_NAMES})=({_BARE}{{6,}}+)(?![(),])"
        rf"|(?i:{_NAMES}) ?[:=] ?{_HAS_DIGIT}({_BARE}{{8,}}+)(?!\()",
    ),
    "a named token": _Shape(
        "token[^s]",
        rf"(?i:(?<!page_)(?<!page)(?<!next_)(?<!next)token)"
        rf"\\?[\"']? ?[:=] ?\\?[\"']?{_HAS_DIGIT}(?!0x)"
        r"([\w+/.~-]{16,}=*)",
    ),
}
_HINTS = "|".join(shape.hint for shape in _SHAPES.values())
HINT_PATTERN = f"(?i){_HINTS}"
# For folded text, as Python is slow to ignore case. It would also backtrack on ".*@".
_HINT = re.compile(_HINTS.replace(".*@", ""))
_PATTERNS = {kind: re.compile(shape.pattern) for kind, shape in _SHAPES.items()}


def find_credentials(value: Any, field: str = "") -> Iterator[tuple[str, str, str]]:
    """(field, kind, secret) for each credential in JSON data."""
    if isinstance(value, dict | list):
        for key, name, item in _members(value, field):
            yield from find_credentials(key)
            yield from find_credentials(item, name)
    elif _is_secret_field(field, value):
        yield field, "a named secret", str(value)
    elif isinstance(value, str):
        yield from ((field, kind, value[start:end]) for start, end, kind in _spans(value))


def redact(value: Any, known: Sequence[str] = ()) -> Any:
    """JSON data or bytes, with each credential and each of the `known` secrets replaced."""

    def places_in(text: str) -> Iterator[Span]:
        for secret in filter(text.__contains__, known):
            yield from (match.span() for match in re.finditer(re.escape(secret), text))

    return redact_also(value, places_in if known else None)


def redact_also(value: Any, find: Callable[[str], Iterable[Span]] | None, field: str = "") -> Any:
    """As `redact`, where `find` gives the places of known secrets in a text."""
    if isinstance(value, dict):
        return {
            redact_also(key, find): redact_also(item, find, name)
            for key, name, item in _members(value, field)
        }
    if isinstance(value, list | tuple):
        return [redact_also(item, find, name) for _, name, item in _members(value, field)]
    if isinstance(value, bytes):
        text = redact_also(value.decode(errors="surrogateescape"), find)
        return text.encode(errors="surrogateescape")
    if _is_secret_field(field, value):
        return REDACTED
    if not isinstance(value, str):
        return value
    # Both are sought in the original text: replacing either first could leave part of the other.
    spans = [*(found[:2] for found in _spans(value)), *(find(value) if find else ())]
    pieces, position = [], 0
    for start, end in sorted(spans):
        if start >= position:
            pieces += [value[position:start], REDACTED]
        position = max(position, end)
    return "".join(pieces) + value[position:]


def _members(value: dict[str, Any] | Sequence[Any], field: str) -> Iterator[tuple[Any, str, Any]]:
    """(key, the name that says what the item is, item). Pairs name their own value."""
    if isinstance(value, dict):
        label = value.get("name", value.get("key"))
        outer = label if isinstance(label, str) and not _SECRET_FIELD.search(field) else field
        yield from ((k, outer if k in _WRAPPERS else k, item) for k, item in value.items())
    else:
        is_pair = len(value) == 2 and isinstance(value[0], str) and _HEADER.fullmatch(value[0])
        yield from ((None, value[0] if is_pair and n else field, v) for n, v in enumerate(value))


def _is_secret_field(field: str, value: object) -> bool:
    if type(value) not in (str, int) or value == "":
        return False
    is_secret, is_doubtful = _kind_of_field(field)
    return (
        is_secret or (is_doubtful and bool(_RANDOM.match(str(value))))
    ) and not _PLACEHOLDER.match(str(value))


@lru_cache(maxsize=4096)
def _kind_of_field(field: str) -> tuple[bool, bool]:
    is_doubtful = _DOUBTFUL_FIELD.search(field) and not _HARMLESS_FIELD.search(field)
    return bool(_SECRET_FIELD.search(field)), bool(is_doubtful)


def _spans(text: str) -> Iterator[tuple[int, int, str]]:
    if not _HINT.search(text.casefold()):
        return
    for kind, pattern in _PATTERNS.items():
        for match in pattern.finditer(text):
            group = match.lastindex or 0
            if not _PLACEHOLDER.match(match[group]):
                yield *match.span(group), kind
