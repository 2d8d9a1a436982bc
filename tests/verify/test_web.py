"""Ledgers on a real web server, on loopback."""

import gzip
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

import oag_forensics as oag
from oag_forensics.ledger import reader
from tests.forge import found, lines, run


class Handler(SimpleHTTPRequestHandler):
    """It serves no byte ranges. The query asks it to omit or overstate the length."""

    def send_header(self, name, value):
        if name != "Content-Length" or "?" not in self.path:
            super().send_header(name, value)
        elif self.path.endswith("?cut"):
            super().send_header(name, str(int(value) + 100))

    def log_message(self, *_):
        pass


@pytest.fixture
def url(forge, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=forge.ledger)) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("query", ["", "?no_length=[1]"])
def test_files_over_http_give_the_local_result(forge, url, monkeypatch, query):
    monkeypatch.setattr(reader, "BLOCK_BYTES", 500)
    edited = run(2)
    edited[3]["actor"] = "eve"
    forge.write(run(1), "a.jsonl")
    forge.write(gzip.compress(lines(edited)), "b.jsonl.gz")
    case = oag.load([f"{url}/{name}{query}" for name in ("a.jsonl", "b.jsonl.gz")], keys=forge.keys)
    assert found(case) == [("bad_signature", "r2", 3)]
    assert case.findings.file[0] == f"{url}/b.jsonl.gz"
    assert [(file.size, file.digest) for file in case.integrity.files] == [
        (file.size, file.digest) for file in forge.load().integrity.files
    ]


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("absent.jsonl", "404"),
        ("", "is a web page"),
        ("events.jsonl?cut", "stopped before the end"),
    ],
)
def test_what_cannot_be_downloaded_gives_no_verdict(forge, url, cli, path, cause):
    forge.write(run(1))
    done = cli("verify", f"{url}/{path}", "--keys", forge.keys, "--seal", forge.seal(run(1)))
    assert (done.returncode, cause in done.stderr) == (2, True)
