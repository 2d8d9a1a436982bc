"""Audit and investigate AI agents from their signed ledgers. Start with `load`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from oag_forensics.errors import ForensicsError, InputError, LimitError, WriteError
from oag_forensics.version import __version__

if TYPE_CHECKING:
    from oag_forensics.case import Case, load
    from oag_forensics.importers.importer import import_otel
    from oag_forensics.ledger.events import event_schema
    from oag_forensics.ledger.inputs import Inputs
    from oag_forensics.ledger.keyring import Keyring
    from oag_forensics.ledger.keys import SigningKey
    from oag_forensics.ledger.payloads import PayloadStore
    from oag_forensics.ledger.writer import Writer
    from oag_forensics.runtime.stages import gate, tool
    from oag_forensics.store.pages import Page
    from oag_forensics.verify.findings import Verdict
    from oag_forensics.verify.options import VerifyOptions

__all__ = [
    "Case",
    "ForensicsError",
    "InputError",
    "Inputs",
    "Keyring",
    "LimitError",
    "Page",
    "PayloadStore",
    "SigningKey",
    "Verdict",
    "VerifyOptions",
    "WriteError",
    "Writer",
    "__version__",
    "event_schema",
    "gate",
    "import_otel",
    "load",
    "tool",
]

# Imported on first use: a worker, or an agent that only writes, needs no database.
_MODULES = {
    "case": ("Case", "load"),
    "ledger.events": ("event_schema",),
    "ledger.keyring": ("Keyring",),
    "ledger.keys": ("SigningKey",),
    "ledger.payloads": ("PayloadStore",),
    "ledger.writer": ("Writer",),
    "runtime.stages": ("gate", "tool"),
    "importers.importer": ("import_otel",),
    "ledger.inputs": ("Inputs",),
    "store.pages": ("Page",),
    "verify.options": ("VerifyOptions",),
    "verify.findings": ("Verdict",),
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
