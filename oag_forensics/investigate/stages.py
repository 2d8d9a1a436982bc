"""Loading the user's stages, which are gates and tools. A ledger can never name code to load."""

import linecache
import os
import sys
import types
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from oag_forensics._util.files import StrPath, read_text
from oag_forensics._util.text import did_you_mean
from oag_forensics.errors import InputError
from oag_forensics.ledger.canonical import digest_of
from oag_forensics.runtime.failures import describe
from oag_forensics.runtime.stages import Gate, Tool

Stage = Gate | Tool[Any]
StageSource = StrPath | Stage | Iterable[StrPath | Stage]


class Stages:
    """A later stage replaces an earlier one of the same name, so a fix can be in a second file."""

    def __init__(self, source: StageSource) -> None:
        self.files: list[Path] = []
        self._globals: dict[str, Any] = {}
        found: list[object] = []
        is_one = isinstance(source, str | os.PathLike) or callable(source)
        for each in [source] if is_one else source:  # type: ignore[union-attr]
            if isinstance(each, str | os.PathLike):
                self.files.append(Path(each).expanduser().resolve())
                names = run_file(self.files[-1])
                self._globals |= names
                found += names.values()
            elif isinstance(each, Gate | Tool):
                found.append(each)
            else:
                raise InputError(
                    f"{each!r} is not a stage; decorate it with @oag.tool or @oag.gate"
                )
        self.gates = {stage.name: stage for stage in found if isinstance(stage, Gate)}
        self.tools = {stage.name: stage for stage in found if isinstance(stage, Tool)}

    def function(self, name: str) -> Any:
        if not callable(found := self._globals.get(name)):
            hint = did_you_mean(name, self._globals)
            raise InputError(f"the stages file has no function {name!r}{hint}")
        return found


def run_file(path: Path) -> dict[str, Any]:
    """Run a Python file and return its globals. It is never cached, so edits apply at once."""
    source = read_text(path, "Python file")
    module = types.ModuleType(f"oag_stages_{digest_of(source.encode())[7:19]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # pydantic and inspect look classes up there
    linecache.checkcache(str(path))
    try:
        with _importing_from(path.parent):
            exec(compile(source, path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot load {path}: {describe(error)}") from error
    return vars(module)


@contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    """Let a file import the modules beside it. Unload them afterwards, since they may be edited."""
    before, wrote_bytecode = set(sys.modules), sys.dont_write_bytecode
    sys.path.insert(0, str(folder))
    sys.dont_write_bytecode = True
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        sys.dont_write_bytecode = wrote_bytecode
        for name in set(sys.modules) - before:
            if Path(getattr(sys.modules[name], "__file__", None) or "/").parent == folder:
                del sys.modules[name]
