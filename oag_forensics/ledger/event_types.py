"""Telling a custom event type from a misspelling of a built-in one."""

from functools import lru_cache

from oag_forensics._util.text import did_you_mean
from oag_forensics.errors import WriteError
from oag_forensics.ledger.events import MODELS

# Events that report a finished call. They are written even while the keyring is unusable.
CALL_RESULTS = ("tool.completed", "tool.failed", "model.completed", "model.failed")
_NAMESPACES = tuple(sorted({name.partition(".")[0] + "." for name in MODELS}))
_KNOWN = (*MODELS, "value.recorded")


@lru_cache(maxsize=1024)
def check_event_type(name: str) -> None:
    """Refuse a misspelt type: no control would read it, and a signed event cannot be corrected."""
    if name in _KNOWN:
        return
    if meant := misspelling_of(name):
        hint = f"; did you mean {meant!r}?"
    elif name.strip().casefold().startswith(_NAMESPACES):
        hint = did_you_mean(name, _KNOWN) or "."
    else:
        return
    raise WriteError(
        f"there is no event type {name!r}{hint} For a type of your own, use a prefix of your own,"
        f" such as {'acme.' + name!r}"
    )


def misspelling_of(name: str) -> str | None:
    """The known type that `name` is nearly the same as, if there is one."""
    return next((known for known in _KNOWN if name != known and _is_near_miss(name, known)), None)


def _is_near_miss(name: str, known: str) -> bool:
    """Apart from case and punctuation, at most one letter is added or dropped, or two are swapped.

    A replaced letter does not count: it too often makes another word, as in `stage.changed`.
    """
    given, meant = _letters(name), _letters(known)
    if abs(len(given) - len(meant)) > 1:
        return False
    swapped = (meant[:n] + meant[n + 1] + meant[n] + meant[n + 2 :] for n in range(len(meant) - 1))
    shorter, longer = sorted((given, meant), key=len)
    with_one_dropped = (longer[:n] + longer[n + 1 :] for n in range(len(longer)))
    return given == meant or shorter in with_one_dropped or given in swapped


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))
