"""Whether a field's name proves that its value is a credential.

No general rule tells `db_password` from `forgot_password`, so we list the prefixes that count.
The runtime redacts by these rules, so changing them can keep a paused run from resuming.
"""

import re

# Names are compared in lower case and without separators, so `apiKey` is the same as `API_KEY`.
_CREDENTIAL_PREFIXES = (
    "x|db|database|sql|mysql|pg|postgres|mongo|redis|smtp|mail|email|ftp|sftp|ssh|ldap|proxy|wifi"
    "|admin|root|master|user|account|login|service|app|client|consumer|webhook|signing|jwt|totp"
    "|api|auth|oauth|access|refresh|session|bearer|id|private|bot|secret|new|old|current|confirm"
    "|aws|azure|google|github|gitlab|slack|stripe|vault|openai|anthropic"
)
_CREDENTIAL_NAME = re.compile(
    rf"(?:{_CREDENTIAL_PREFIXES}){{0,4}}"
    r"(?:passw(?:or)?ds?|pwd|passphrase|secret|token|(?:api|private|secret)key)"
    r"|(?:aws)?secretaccesskey"
)
# Any other name may be ordinary data, as `trade_secret` is. If it ends in a word for a password or
# a key, its value must also look like one.
_ENDS_IN_PASSWORD = re.compile(r"(?:passw(?:or)?ds?|passphrase|apikey|secretkey|privatekey)$")
_LIKE_A_PASSWORD = re.compile(r"(?=.*\d)(?=.*[A-Za-z])\S{6,}")
_ENDS_IN_KEY = re.compile(
    r"(?:secret|accesskey|accountkey|cookie|(?:access|api|auth|refresh)token)$"
)
_LIKE_A_KEY = re.compile(r"(?=.*\d)(?=.*[a-z])\S*?[A-Za-z0-9+/]{24}")
_PATH = re.compile(r"[/~]|[A-Za-z]:[\\/]")
_SCHEME = re.compile(r"(?i:basic|bearer|token) ")


def names_a_credential(name: str, value: str) -> bool:
    """Confirm or dismiss a value that the broader search in `credentials.py` suspects."""
    name = name.rpartition(".")[2]  # as in `http.request.header.authorization`
    plain = re.sub(r"[\W_]", "", name).lower()
    if plain == "pwd":  # also the shell's working directory
        return not _PATH.match(value)
    if plain in ("cookie", "setcookie") and "=" in value:
        return True
    if plain.endswith("authorization"):  # also a payment's authorization number
        return bool(_SCHEME.match(value) or _LIKE_A_KEY.match(value))
    if _CREDENTIAL_NAME.fullmatch(plain):
        return True
    if _ENDS_IN_PASSWORD.search(plain):
        return bool(_LIKE_A_PASSWORD.fullmatch(value))
    is_environment_variable = name.isupper()
    return bool(
        (is_environment_variable or _ENDS_IN_KEY.search(plain)) and _LIKE_A_KEY.match(value)
    )
