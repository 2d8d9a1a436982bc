"""Ledgers on a real web server and in a local S3 server, both on loopback."""

import gzip
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

import oag_forensics as oag
from oag_forensics.ledger import reader
from tests.forge import found, lines, run

EVENTS = [event for number in range(1, 61) for event in run(number)]
EVENTS[101] |= {"actor": "eve"}
QUERY = "select * exclude (record, file) from events order by all"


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


def test_a_ledger_in_s3_gives_the_local_result(forge, bucket):
    files = {
        "a.jsonl": lines(EVENTS[:100]),
        "old/b.jsonl.gz": gzip.compress(lines(EVENTS[100:])),
        "README": b"x",
    }
    for name, data in files.items():
        forge.write(data, name)
        bucket.put_object(Key=f"q3/{name}", Body=data)
    local = forge.load()
    (forge.folder / "case.toml").write_text('ledger = "s3://evidence/q3"\nkeys = "keys.toml"')
    for remote in (
        oag.load(forge.folder / "case.toml"),
        oag.load("s3://evidence/**/*.json*", keys=forge.keys),
    ):
        assert (found(remote), remote.findings.file[0]) == (
            found(local),
            "s3://evidence/q3/old/b.jsonl.gz",
        )
        assert [file.digest for file in remote.integrity.files] == [
            file.digest for file in local.integrity.files
        ]
        assert remote.sql(QUERY).equals(local.sql(QUERY))
    with pytest.raises(oag.InputError, match="s3://evidence/absent"):
        oag.load("s3://evidence/absent")


@pytest.mark.parametrize("source", ["q[3]", "q[3]/", "q[3]/events [1].jsonl", "q?3?/*"])
def test_s3_names_are_read_as_on_a_disk(forge, bucket, source):
    bucket.put_object(Key="q[3]/events [1].jsonl", Body=lines(run(1)))
    bucket.put_object(Key="q[3]/._events [1].jsonl", Body=b"\x00\x05\x16\x07 Mac OS X")
    bucket.put_object(Key="q3/events 1.jsonl", Body=b"what the name would match as a glob")
    case = oag.load(f"s3://evidence/{source}", keys=forge.keys)
    assert (case.verdict, case.integrity.lines.read) == ("intact", 5)


def test_events_cannot_hide_under_a_macos_name_in_s3(forge, bucket):
    bucket.put_object(Key="hidden/._events.jsonl", Body=lines(run(1)))
    assert oag.load("s3://evidence/hidden", keys=forge.keys).integrity.lines.loaded == 5
