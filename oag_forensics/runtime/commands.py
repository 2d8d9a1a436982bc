"""A gate that runs a command, such as a linter or a test suite."""

import json
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from oag_forensics.errors import InputError
from oag_forensics.recording.values import from_bytes
from oag_forensics.runtime.errors import GateFailedError
from oag_forensics.runtime.stages import Gate

_MAX_OUTPUT_BYTES = 100_000
_SECONDS_TO_CLEAN_UP = 10


def command_gate(
    name: str,
    command: Sequence[str],
    *,
    filename: str = "artifact",
    field: str | None = None,
    timeout: float = 300,
) -> Gate:
    """Make a gate that passes when a command exits with status 0.

    Args:
        name: The gate's name in the policy.
        command: The program and its arguments, run without a shell. `{artifact}` stands for the
            path of a temporary file that holds the artifact.
        filename: The name of that file.
        field: Write only this field of the artifact. A string is written as text, not as JSON.
        timeout: The seconds after which the command is killed and the artifact fails.

    Raises:
        InputError: `command` is a string, not a list.
    """
    if isinstance(command, str):
        raise InputError('give the command as a list, such as ["ruff", "check", "{artifact}"]')

    def check(payload: bytes) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, filename)
            path.write_bytes(_content(payload, field))
            _run([part.replace("{artifact}", str(path)) for part in command], timeout)
        return True

    return Gate(name, check, timeout + _SECONDS_TO_CLEAN_UP)


def _content(payload: bytes, field: str | None) -> bytes:
    value = from_bytes(payload) if field is None else from_bytes(payload)[field]
    if isinstance(value, str):
        return value.encode()
    return payload if field is None else json.dumps(value).encode()


def _run(arguments: list[str], timeout: float) -> None:
    # A file, not a pipe: a child that outlives the command would hold a pipe open.
    with tempfile.TemporaryFile() as output:
        process = psutil.Popen(arguments, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        try:
            status = process.wait(timeout)
        except psutil.TimeoutExpired:
            for each in [*process.children(recursive=True), process]:
                with suppress(psutil.NoSuchProcess):
                    each.kill()
            process.wait()
            raise TimeoutError(f"{arguments[0]} did not finish within {timeout:g} s") from None
        if status != 0:
            start = output.seek(max(0, output.tell() - _MAX_OUTPUT_BYTES))
            if start:
                output.readline()  # drop the cut line, as half a credential escapes redaction
            text = output.read().decode(errors="replace")
            raise GateFailedError(f"{arguments[0]} exited with {status}", text)
