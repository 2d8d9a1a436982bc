"""Which of a stage's exceptions are deliberate refusals, and which are crashes."""

import runpy
import sys

import pytest

import oag_forensics as oag

GATE = """
import {module}
def check(_):
    raise {module}.Refusal
"""


@pytest.mark.parametrize(
    ("error_file", "other_file", "crash"),
    [
        ("project/beside.py", "project/README", None),
        ("project/package/__init__.py", "project/README", None),
        ("shared/elsewhere.py", "project/README", None),
        ("vendor/library/__init__.py", "vendor/library-1.0.dist-info/METADATA", "Refusal"),
        ("project/installed.py", "project/installed-1.0.dist-info/METADATA", "Refusal"),
    ],
)
def test_only_a_class_from_the_users_own_code_is_a_refusal(
    tmp_path, monkeypatch, error_file, other_file, crash
):
    folder, module = error_file.removesuffix(".py").split("/")[:2]
    files = {
        error_file: "class Refusal(Exception): pass",
        other_file: "",
        "project/stages.py": GATE.format(module=module),
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path / folder)
    check = runpy.run_path(str(tmp_path / "project" / "stages.py"))["check"]
    failure = oag.gate("g")(check).failure(b"{}")
    del sys.modules[module]
    assert failure.crash == crash
