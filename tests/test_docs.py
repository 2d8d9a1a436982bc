"""The docs' examples work: `<!-- file: NAME -->` saves a block, and `<!-- run -->` runs one."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import ROOT, SAMPLES

BLOCK = re.compile(r"<!-- (run|output|file: \S+) -->\n```(\w*)\n(.*?)```", re.DOTALL)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.mark.skipif(not shutil.which("bash"), reason="the examples are for a POSIX shell")
@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text("utf-8"))], ids=lambda p: p.name
)
def test_the_examples_run(page, tmp_path):
    shutil.copytree(SAMPLES, tmp_path / "sample_ledgers")
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    }
    blocks = BLOCK.findall(page.read_text("utf-8"))
    for place, (kind, language, text) in enumerate(blocks):
        if kind.startswith("file: "):
            (tmp_path / kind.removeprefix("file: ")).write_text(text, "utf-8")
        elif kind == "run":
            command = (
                [sys.executable, "-c", text] if language == "python" else ["bash", "-ec", text]
            )
            done = subprocess.run(
                command,
                cwd=tmp_path,
                env=environment,
                capture_output=True,
                encoding="utf-8",
                input="y\n",
            )
            shown = [block[2] for block in blocks[place + 1 : place + 2] if block[0] == "output"]
            assert done.returncode == 0 or (shown and "Traceback" not in done.stderr), done.stderr
            for line in "".join(shown).splitlines():
                assert line.removesuffix("…").rstrip() in done.stdout, done.stdout + done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
