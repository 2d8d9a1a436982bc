"""Audit and investigate AI agents from their signed ledgers. Start with `load`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from oag_forensics.errors import ForensicsError, InputError, LimitError, WriteError
from oag_forensics.version import __version__

if TYPE_CHECKING:  # `x as x` tells type checkers that the name is public
    from oag_forensics.case import Case as Case
    from oag_forensics.case import load as load
    from oag_forensics.importers.importer import import_otel as import_otel
    from oag_forensics.ledger.events import event_schema as event_schema
    from oag_forensics.ledger.inputs import Inputs as Inputs
    from oag_forensics.ledger.keyring import Keyring as Keyring
    from oag_forensics.ledger.keyring import TrustedKey as TrustedKey
    from oag_forensics.ledger.keys import SigningKey as SigningKey
    from oag_forensics.ledger.payloads import PayloadStore as PayloadStore
    from oag_forensics.ledger.writer import Writer as Writer
    from oag_forensics.runtime.stages import gate as gate
    from oag_forensics.runtime.stages import tool as tool
    from oag_forensics.store.pages import Page as Page
    from oag_forensics.verify.cache import clear_cache as clear_cache
    from oag_forensics.verify.chain import Chain as Chain
    from oag_forensics.verify.findings import Verdict as Verdict
    from oag_forensics.verify.options import VerifyOptions as VerifyOptions

# These are imported on first use, so that an agent that only writes events never loads DuckDB.
_MODULE_OF = {
    "Case": "case",
    "Chain": "verify.chain",
    "Inputs": "ledger.inputs",
    "Keyring": "ledger.keyring",
    "Page": "store.pages",
    "PayloadStore": "ledger.payloads",
    "SigningKey": "ledger.keys",
    "TrustedKey": "ledger.keyring",
    "Verdict": "verify.findings",
    "VerifyOptions": "verify.options",
    "Writer": "ledger.writer",
    "clear_cache": "verify.cache",
    "event_schema": "ledger.events",
    "gate": "runtime.stages",
    "import_otel": "importers.importer",
    "load": "case",
    "tool": "runtime.stages",
}

__all__ = ["ForensicsError", "InputError", "LimitError", "WriteError", "__version__"]
__all__ += _MODULE_OF


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
