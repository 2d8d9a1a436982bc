"""A change to any code that checks a line must make the cache's old results unusable."""

import json
import os
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import oag_forensics as oag
from oag_forensics.verify import cache
from tests.forge import run

LOAD = """
import json, sys
import oag_forensics as oag
result = oag.load(sys.argv[1], keys=sys.argv[2]).integrity
print(json.dumps([result.verdict, result.reused_lines]))
"""
LIST_WORKER_MODULES = """
import json, sys
import oag_forensics.verify.pool  # a worker process starts with this
ours = [module for name, module in sys.modules.items() if name.startswith("oag_forensics")]
print(json.dumps([module.__file__ for module in ours]))
"""


@pytest.fixture
def package(tmp_path):
    """A copy of the package, which a test may edit."""
    return shutil.copytree(Path(oag.__file__).parent, tmp_path / "copy" / "oag_forensics")


def run_with(package, code, *arguments):
    environment = os.environ | {"OAG_CACHE_DIR": str(package.parent / "cache")}
    command = [sys.executable, "-c", code, *arguments]  # -c imports from the working folder first
    return json.loads(subprocess.check_output(command, cwd=package.parent, env=environment))


def current_digest():
    return cache.code_digest.__wrapped__()


def test_editing_any_module_that_a_worker_imports_changes_the_key(package, monkeypatch):
    modules = [Path(name) for name in run_with(package, LIST_WORKER_MODULES)]
    assert {"worker.py", "receipts.py", "canonical.py", "columns.py"} <= {m.name for m in modules}
    monkeypatch.setattr(cache, "_PACKAGE", package)
    digests = {current_digest()}
    for module in modules:
        assert module.is_relative_to(package)
        module.write_bytes(module.read_bytes() + b"# edited\n")
        digests.add(current_digest())
    assert len(digests) == len(modules) + 1


@pytest.mark.parametrize("library", cache.LIBRARIES)
def test_upgrading_a_library_changes_the_key(monkeypatch, library):
    before = current_digest()
    monkeypatch.setattr(import_module(library), "__version__", "999")
    assert current_digest() != before


def test_a_stricter_check_is_applied_to_a_ledger_that_is_in_the_cache(forge, package):
    inputs = forge.write(run(1)), forge.keys
    assert run_with(package, LOAD, *inputs) == ["intact", 0]
    assert run_with(package, LOAD, *inputs) == ["intact", 5]
    with (package / "ledger" / "keys.py").open("a") as source:
        source.write("PublicKey.verifies = lambda key, message, signature: False\n")
    assert run_with(package, LOAD, *inputs) == ["broken", 0]
