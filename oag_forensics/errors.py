"""The errors that this package raises on purpose. Each message says what to fix."""


class ForensicsError(Exception):
    """The base class of every error that this package raises on purpose."""


class InputError(ForensicsError):
    """A path, keyring, seal, case file or argument cannot be used."""


class LimitError(InputError):
    """The input exceeds a documented limit on size or nesting, so it gets no verdict."""


class WriteError(ForensicsError):
    """The writer refused an event, or could not store it. The event is not in the ledger."""
