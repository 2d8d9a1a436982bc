import compileall
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import oag_forensics
from oag_forensics.cli import main
from tests.forge import Forge

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent
VECTORS = ROOT / "tests" / "vectors"
SAMPLES = ROOT / "sample_ledgers"
COMMAND = [sys.executable, "-c", "from oag_forensics.cli import main; main()"]


def pytest_configure():
    # Many tests start a process. If Python is told not to save bytecode, each would compile anew.
    compileall.compile_dir(Path(oag_forensics.__file__).parent, quiet=1)


def outside(name):
    """A folder of other people's test data, which is not ours to ship."""
    folder = Path(os.environ.get("OAG_OUTSIDE_DATA", ROOT.parent / "shared" / "outside")) / name
    if not folder.is_dir():
        pytest.skip(f"the public {name} test data is absent; set OAG_OUTSIDE_DATA")
    return folder


def run_command(*arguments, **options):
    """The real command, in a process of its own."""
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, encoding="utf-8", **options
    )


@pytest.fixture(scope="session", autouse=True)
def _not_the_users_cache(tmp_path_factory):
    os.environ["OAG_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def forge(tmp_path):
    return Forge(tmp_path)


@pytest.fixture
def cli(monkeypatch, capsys):
    """The command's `main` in this process, which is much quicker than `run_command`."""

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["oag-forensics", *map(str, arguments)])
        monkeypatch.setattr("signal.signal", lambda *_: None)
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        assert "Traceback" not in err, err
        return subprocess.CompletedProcess(arguments, stop.value.code, out, err)

    return call
