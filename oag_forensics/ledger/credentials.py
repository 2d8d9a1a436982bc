"""Finding credentials, at two levels of confidence.

`redact_certain` and `find_credentials` know only what is a credential beyond doubt. The runtime
stores data by that rule and the audit judges by it, so neither acts on a guess. `redact` also
hides whatever might be one, such as a `favourite_cookie`, and is meant for display.

General secret scanners flag every digest and signature, so this knows shapes and names instead.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from oag_forensics.ledger.credential_names import names_a_credential

REDACTED = "[REDACTED]"
Span = tuple[int, int]
Finder = Callable[[str], Iterable[Span]]
# Older ledgers have payloads that were stored with all of these guesses redacted, and a paused run
# is matched with its record by redacting in the same way. A change here can strand such a run.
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
# A value that was redacted already, or a placeholder that was cut when its message was shortened.
_PLACEHOLDER_IN_TEXT = re.compile(
    r".*\[REDACTED\]|(?:.*\[[REDACT]*|\$[A-Z_]*|\$?\{+[\w. ]*\}*|<[\w -]*>?|[*x•]+)…"
)
_NAME = re.compile(r"[\w-]+")
_LONGEST_NAME, _LONGEST_VALUE = 80, 1000


class _Shape(NamedTuple):
    hint: str  # in the JSON of every match, whatever the case; DuckDB looks for these first
    pattern: str  # its last group is the secret
    is_by_name: bool = False  # only the name before the value suggests that it is a secret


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
        is_by_name=True,
    ),
    "a named token": _Shape(
        "token[^s]",
        rf"(?i:(?<!page_)(?<!page)(?<!next_)(?<!next)token)"
        rf"\\?[\"']? ?[:=] ?\\?[\"']?{_HAS_DIGIT}(?!0x)"
        r"([\w+/.~-]{16,}=*)",
        is_by_name=True,
    ),
}
_HINTS = "|".join(shape.hint for shape in _SHAPES.values())
HINT_PATTERN = f"(?i){_HINTS}"
# For folded text, as Python is slow to ignore case. It would also backtrack on ".*@".
_HINT = re.compile(_HINTS.replace(".*@", ""))
_PATTERNS = {kind: re.compile(shape.pattern) for kind, shape in _SHAPES.items()}


def find_credentials(
    value: Any, field: str = "", guess: bool = False
) -> Iterator[tuple[str, str, str]]:
    """(field, kind, secret) for each certain credential in JSON data, or each possible one."""
    if isinstance(value, dict | list):
        for key, name, item in _members(value, field):
            yield from find_credentials(key, guess=guess)
            yield from find_credentials(item, name, guess)
    elif _is_secret_field(field, value, guess):
        yield field, "a named secret", str(value)
    elif isinstance(value, str):
        for start, end, kind in _spans(value, guess):
            yield field, kind, value[start:end]


def redact_certain(value: Any, known: Sequence[str] = ()) -> Any:
    """JSON data or bytes, with each certain credential and each of the `known` secrets replaced."""
    return _redact(value, _finder_of(known), "", guess=False)


def redact(value: Any, known: Sequence[str] = ()) -> Any:
    """As `redact_certain`, but what only might be a credential is replaced too."""
    return redact_also(value, _finder_of(known))


def redact_also(value: Any, find: Finder | None) -> Any:
    """As `redact`, where `find` gives the places of known secrets in a text."""
    return _redact(value, find, "", guess=True)


def shorten_redacted(text: str, width: int) -> str:
    """Cut redacted text to `width` characters, at a place that leaves nothing like a credential."""
    if len(text) <= width:
        return text
    end = width - 1
    if (marker := text.find(REDACTED, max(0, end - len(REDACTED) + 1))) in range(end):
        end = marker
    # A cut can take away what showed a value to be harmless, as in `api_key=load_the_key()`.
    while starts := [at for at, to, _ in _spans(f"{text[:end]}…", guess=False) if to >= end]:
        end = min(*starts, end - 1)
    return f"{text[:end]}…"


def _finder_of(known: Sequence[str]) -> Finder | None:
    def places_in(text: str) -> Iterator[Span]:
        for secret in filter(text.__contains__, known):
            yield from (match.span() for match in re.finditer(re.escape(secret), text))

    return places_in if known else None


def _redact(value: Any, find: Finder | None, field: str, guess: bool) -> Any:
    if isinstance(value, dict):
        return {
            _redact(key, find, "", guess): _redact(item, find, name, guess)
            for key, name, item in _members(value, field)
        }
    if isinstance(value, list | tuple):
        return [_redact(item, find, name, guess) for _, name, item in _members(value, field)]
    if isinstance(value, bytes):
        text = _redact(value.decode(errors="surrogateescape"), find, "", guess)
        return text.encode(errors="surrogateescape")
    if _is_secret_field(field, value, guess):
        return REDACTED
    if not isinstance(value, str):
        return value
    # Both are sought in the original text: replacing either first could leave part of the other.
    spans = [*(found[:2] for found in _spans(value, guess)), *(find(value) if find else ())]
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


def _is_secret_field(field: str, value: object, guess: bool) -> bool:
    if type(value) not in (str, int) or value == "":
        return False
    is_secret, is_doubtful = _kind_of_field(field)
    if not (is_secret or (is_doubtful and _RANDOM.match(str(value)))):
        return False
    return not _PLACEHOLDER.match(str(value)) and (guess or names_a_credential(field, str(value)))


@lru_cache(maxsize=4096)
def _kind_of_field(field: str) -> tuple[bool, bool]:
    is_doubtful = _DOUBTFUL_FIELD.search(field) and not _HARMLESS_FIELD.search(field)
    return bool(_SECRET_FIELD.search(field)), bool(is_doubtful)


def _spans(text: str, guess: bool) -> Iterator[tuple[int, int, str]]:
    if not _HINT.search(text.casefold()):
        return
    for kind, pattern in _PATTERNS.items():
        matches = pattern.finditer(text)
        for match in _certain(matches) if _SHAPES[kind].is_by_name and not guess else matches:
            group = match.lastindex or 0
            if not _PLACEHOLDER.match(match[group]):
                yield *match.span(group), kind


def _certain(matches: Iterable[re.Match[str]]) -> Iterator[re.Match[str]]:
    for match in matches:
        if _is_certain(match):
            yield match
            continue
        start, end = match.span(match.lastindex or 0)
        if _HINT.search(match.string[start : end + 1].casefold()):  # as in `my_secret=password=…`
            # The inner name may end where the outer value does, with its own value after that.
            inner = match.re.finditer(match.string, start, end + _LONGEST_VALUE)
            yield from (each for each in inner if each.start() < end and _is_certain(each))


def _is_certain(match: re.Match[str]) -> bool:
    """The match starts at a word such as "secret", which may be only the end of the name."""
    text, start, value = match.string, match.start(), match[match.lastindex or 0]
    names = _NAME.finditer(text, max(0, start - _LONGEST_NAME), match.end())
    name = next(each[0] for each in names if each.end() > start)
    return names_a_credential(name, value) and not _PLACEHOLDER_IN_TEXT.match(value)
