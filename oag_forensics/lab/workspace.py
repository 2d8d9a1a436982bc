"""The user's own copy of the notebooks and samples."""

import json
from collections.abc import Iterator
from pathlib import Path

from oag_forensics._util.files import replacing
from oag_forensics.ledger.canonical import digest_of
from oag_forensics.ledger.discovery import walk

_PACKAGE = Path(__file__).parent.parent
_RECORD = ".copied.json"  # the digest of each file as we last copied it


def bundled(name: str) -> Path:
    """The folder `notebooks` or `sample_ledgers`, in the installed wheel or in a clone."""
    in_wheel = _PACKAGE / "bundled" / name
    return in_wheel if in_wheel.is_dir() else _PACKAGE.parent / name


def refresh_workspace(folder: Path) -> list[Path]:
    """Update the notebooks and samples. Files that the user has edited are kept, and returned."""
    record = folder / _RECORD
    try:
        copied = dict(json.loads(record.read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        copied = {}  # without the record, every file that differs counts as edited
    kept = []
    for name, source in _originals():
        target, original = folder / name, source.read_bytes()
        present = digest_of(target.read_bytes()) if target.exists() else None
        if present not in (None, copied.get(name), digest_of(original)):
            kept.append(target)
            continue
        if present != digest_of(original):
            target.parent.mkdir(parents=True, exist_ok=True)
            with replacing(target, durable=False) as file:
                file.write(original)
        copied[name] = digest_of(original)
    with replacing(record) as file:
        file.write(json.dumps(copied).encode())
    return kept


def _originals() -> Iterator[tuple[str, Path]]:
    for notebook in sorted(bundled("notebooks").glob("*.ipynb")):
        yield notebook.name, notebook
    samples = bundled("sample_ledgers")
    for path in walk(samples):
        if "__pycache__" not in path.parts:
            yield path.relative_to(samples.parent).as_posix(), path
