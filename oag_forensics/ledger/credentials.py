"""Finding credentials, at two levels of confidence.

`redact_certain` and `find_credentials` match only what is certainly a credential. The runtime
redacts by that rule and the audit reports by it, so neither acts on a guess. `redact` also replaces
what only might be one, such as a `favourite_cookie`. It is used for masking, and by the importer.

General secret scanners flag every digest and signature, so we match known formats and names.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from oag_forensics.ledger.credential_names import names_a_credential

REDACTED = "[REDACTED]"
TextRange = tuple[int, int]
Finder = Callable[[str], Iterable[TextRange]]
# Take care when changing these patterns. Older runs stored their payloads after `redact`, and a
# paused run resumes only if redacting its values again gives what was stored.
_NAMES = r"passw(?:or)?ds?|pwd|passphrase|secret|(?:api|access|private|secret|account)[_-]?key"
_SECRET_FIELD = re.compile(rf"(?:{_NAMES}|cookie)$", re.IGNORECASE)
# These names also have harmless uses (token = "USDC"), so the value must look random as well.
_DOUBTFUL_FIELD = re.compile(r"(?:token|authorization)$", re.IGNORECASE)
_HARMLESS_FIELD = re.compile(
    r"page|next|cursor|continuation|sync|idempotency|client", re.IGNORECASE
)
_RANDOM = re.compile(r"(?=.*\d)(?=.*[a-zA-Z])(?!0x)\S{16,}$|(?i:basic|bearer|token) \S+$")
_HEADER = re.compile(r"authorization|(set-)?cookie|x-[\w-]+", re.IGNORECASE)
_WRAPPER_KEYS = ("value", "new", "old", "current")  # as in {"password": {"new": …}}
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


class _CredentialFormat(NamedTuple):
    """How one kind of credential appears in text."""

    hint: str  # a cheap regex that every match contains, in any case; used to skip most text
    pattern: str  # its last group is the secret
    is_by_name: bool = False  # only the name before the value suggests that it is a secret


_START = r"(?<![A-Za-z0-9])"
_HAS_DIGIT = r"(?=[\w+/.~-]{0,200}\d)"
_QUOTED = r"\\?[\"']? ?[:=] ?\\?[\"']([^\"'\\\n]{4,})"
_BARE = r"[^\s\"'&;,()]"
_FORMATS = {
    "a private key": _CredentialFormat(
        "private key",
        r"(-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,9}-----(?s:.*?)(?:-----END [A-Z ]+-----|\Z))",
    ),
    "an AWS access key": _CredentialFormat("akia|asia", _START + r"((?:AKIA|ASIA)[A-Z0-9]{16})\b"),
    "an API key": _CredentialFormat(
        "sk-|[sr]k_live_|sk_test_|whsec_|aiza|hf_",
        _START + rf"(sk-(?:ant-|proj-|{_HAS_DIGIT}(?=[\w-]{{0,60}}[A-Za-z0-9]{{16}}))[\w-]{{16,}}"
        r"|(?:[sr]k_live|sk_test|whsec)_\w{16,}|AIza[\w-]{35}|hf_[A-Za-z0-9]{30,})",
    ),
    "an access token": _CredentialFormat(
        "gh[pousr]_|github_pat_|glpat-|xox[a-z]-|npm_|pypi-age",
        _START + r"((?:gh[pousr]|npm)_[A-Za-z0-9]{30,}|github_pat_\w{22,}|glpat-[\w-]{20,}"
        r"|xox[a-z]-[\w-]{10,}|pypi-AgE[\w-]{40,})",
    ),
    "a JSON web token": _CredentialFormat(
        r"\.eyj", r"(?<![\w-])(eyJ[\w-]{6,}\.eyJ[\w-]{6,}\.[\w-]*)"
    ),
    "an authorization header": _CredentialFormat(
        "bearer |authorization",
        rf"(?i:\bbearer +{_HAS_DIGIT}|authorization\W{{1,4}}(?:basic|bearer) +)"
        r"([\w+/.~-]{12,}=*)",
    ),
    "a password in a URL": _CredentialFormat("://.*@", r"://[^\s/:@]{0,200}:([^\s/]{1,200})@"),
    "a named secret": _CredentialFormat(
        f"{_NAMES}|cookie",
        # Unquoted forms must skip prose ("password: expired") or code ("password=password)").
        rf"(?i:{_NAMES}){_QUOTED}|(?i:{_NAMES})=({_BARE}{{6,}}+)(?![(),])"
        rf"|(?i:{_NAMES}) ?[:=] ?{_HAS_DIGIT}({_BARE}{{8,}}+)(?!\()",
        is_by_name=True,
    ),
    "a named token": _CredentialFormat(
        "token[^s]",
        rf"(?i:(?<!page_)(?<!page)(?<!next_)(?<!next)token)"
        rf"\\?[\"']? ?[:=] ?\\?[\"']?{_HAS_DIGIT}(?!0x)"
        r"([\w+/.~-]{16,}=*)",
        is_by_name=True,
    ),
}
_HINTS = "|".join(each.hint for each in _FORMATS.values())
HINT_PATTERN = f"(?i){_HINTS}"
# Applied to lower-cased text, because IGNORECASE is slow. ".*@" is dropped, as it would backtrack.
_HINT = re.compile(_HINTS.replace(".*@", ""))
_PATTERNS = {kind: re.compile(each.pattern) for kind, each in _FORMATS.items()}


def find_credentials(
    value: Any, field: str = "", guess: bool = False
) -> Iterator[tuple[str, str, str]]:
    """Yield (field, kind, secret) for each credential in JSON data. `guess` adds possible ones."""
    if isinstance(value, dict | list):
        for key, name, item in _members(value, field):
            yield from find_credentials(key, guess=guess)
            yield from find_credentials(item, name, guess)
    elif _is_secret_field(field, value, guess):
        yield field, "a named secret", str(value)
    elif isinstance(value, str):
        for start, end, kind in _credential_spans(value, guess):
            yield field, kind, value[start:end]


def redact_certain(value: Any, known: Sequence[str] = ()) -> Any:
    """JSON data or bytes, with each certain credential and each of the `known` secrets replaced."""
    return _redact(value, _finder_for(known), "", guess=False)


def redact(value: Any, known: Sequence[str] = ()) -> Any:
    """Like `redact_certain`, but what only might be a credential is replaced too."""
    return redact_also(value, _finder_for(known))


def redact_also(value: Any, find: Finder | None) -> Any:
    """Like `redact`, but `find` gives the positions of the known secrets in a text."""
    return _redact(value, find, "", guess=True)


def shorten_redacted(text: str, width: int) -> str:
    """Cut redacted text to `width` characters, so that what is left is not taken for a secret."""
    if len(text) <= width:
        return text
    end = width - 1
    if (marker := text.find(REDACTED, max(0, end - len(REDACTED) + 1))) in range(end):
        end = marker
    # A cut can make harmless text look secret, as when `api_key=load_the_key()` loses its `()`.
    while starts := [
        at for at, to, _ in _credential_spans(f"{text[:end]}…", guess=False) if to >= end
    ]:
        end = min(*starts, end - 1)
    return f"{text[:end]}…"


def _finder_for(known: Sequence[str]) -> Finder | None:
    def places_in(text: str) -> Iterator[TextRange]:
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
    # Find every secret before replacing any, or part of an overlapping one could be left.
    spans = [(start, end) for start, end, _ in _credential_spans(value, guess)]
    spans += find(value) if find else ()
    pieces, position = [], 0
    for start, end in sorted(spans):
        if start >= position:
            pieces += [value[position:start], REDACTED]
        position = max(position, end)
    return "".join(pieces) + value[position:]


def _members(value: dict[str, Any] | Sequence[Any], field: str) -> Iterator[tuple[Any, str, Any]]:
    """Yield (key, field name, item) for each member of an object or a list.

    In `{"name": "X", "value": …}` and in a header pair `["X", …]`, the value's field name is X.
    """
    if isinstance(value, dict):
        label = value.get("name", value.get("key"))
        outer = label if isinstance(label, str) and not _SECRET_FIELD.search(field) else field
        yield from ((k, outer if k in _WRAPPER_KEYS else k, item) for k, item in value.items())
    else:
        is_pair = len(value) == 2 and isinstance(value[0], str) and _HEADER.fullmatch(value[0])
        yield from ((None, value[0] if is_pair and n else field, v) for n, v in enumerate(value))


def _is_secret_field(field: str, value: object, guess: bool) -> bool:
    if type(value) not in (str, int) or value == "":
        return False
    is_secret, is_doubtful = _classify_field(field)
    if not (is_secret or (is_doubtful and _RANDOM.match(str(value)))):
        return False
    return not _PLACEHOLDER.match(str(value)) and (guess or names_a_credential(field, str(value)))


@lru_cache(maxsize=4096)
def _classify_field(field: str) -> tuple[bool, bool]:
    is_doubtful = _DOUBTFUL_FIELD.search(field) and not _HARMLESS_FIELD.search(field)
    return bool(_SECRET_FIELD.search(field)), bool(is_doubtful)


def _credential_spans(text: str, guess: bool) -> Iterator[tuple[int, int, str]]:
    if not _HINT.search(text.casefold()):
        return
    for kind, pattern in _PATTERNS.items():
        matches, needs_proof = pattern.finditer(text), _FORMATS[kind].is_by_name and not guess
        for match in _certain_matches(matches) if needs_proof else matches:
            group = match.lastindex or 0
            if not _PLACEHOLDER.match(match[group]):
                yield *match.span(group), kind


def _certain_matches(matches: Iterable[re.Match[str]]) -> Iterator[re.Match[str]]:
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
    """Judge by the whole name: the match may start inside it, as at "secret" in `trade_secret`."""
    text, start, value = match.string, match.start(), match[match.lastindex or 0]
    names = _NAME.finditer(text, max(0, start - _LONGEST_NAME), match.end())
    name = next(each[0] for each in names if each.end() > start)
    return names_a_credential(name, value) and not _PLACEHOLDER_IN_TEXT.match(value)
