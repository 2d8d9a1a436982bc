import gzip
import shutil
import subprocess
import sys

import pytest

import oag_forensics as oag
from tests.conftest import SAMPLES


def file_contents(folder):
    """Gzip files are decompressed, because builds of zlib compress differently."""
    return {
        path.relative_to(folder): (gzip.decompress if path.suffix == ".gz" else bytes)(
            path.read_bytes()
        )
        for path in folder.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }


def test_the_samples_are_rebuilt_byte_for_byte(tmp_path):
    generated = shutil.ignore_patterns(
        "ledger", "payloads", "keys.toml", "case.toml", "*.seal", "*.csv"
    )
    copy = shutil.copytree(SAMPLES, tmp_path / "samples", ignore=generated)
    subprocess.run([sys.executable, copy / "rebuild.py"], check=True)
    rebuilt, shipped = file_contents(copy), file_contents(SAMPLES)
    names = rebuilt.keys() | shipped.keys()
    assert [name for name in names if rebuilt.get(name) != shipped.get(name)] == []


def test_the_samples_are_small_and_hold_no_private_key():
    shipped = file_contents(SAMPLES)
    assert sum((SAMPLES / name).stat().st_size for name in shipped) < 4_000_000
    assert not any(b"PRIVATE KEY" in data for data in shipped.values())


@pytest.mark.parametrize(
    ("name", "findings"),
    [
        ("quarter", {}),
        ("incident", {}),
        ("mine_shift", {}),
        ("tampered", {"bad_signature": 1, "missing_run": 1, "truncated": 1}),
    ],
)
def test_only_the_tampered_sample_has_findings(name, findings):
    assert oag.load(SAMPLES / name / "case.toml").integrity.finding_counts == findings
