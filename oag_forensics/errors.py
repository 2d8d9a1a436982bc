"""The errors that this package raises on purpose. Each message says what to fix."""


class ForensicsError(Exception):
    """The base of every error below."""


class InputError(ForensicsError):
    """A path, keyring, seal, case file or argument cannot be used."""


class LimitError(InputError):
    """The input is past a stated limit, so no verdict is given on it."""


class WriteError(ForensicsError):
    """The writer refused an event, or could not store it. The event is not in the ledger."""
