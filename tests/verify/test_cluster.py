"""A real Dask scheduler with two workers, and a local S3 server, all on loopback."""

import gzip
import json
import logging
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from distributed import Client, LocalCluster

import oag_forensics as oag
from oag_forensics.verify import chunks, pool
from oag_forensics.verify.cluster import RemoteWorkers
from tests.forge import found, lines, run

EVENTS = [event for number in range(1, 61) for event in run(number)]
EVENTS[101] |= {"actor": "eve"}
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
QUERY = "select * exclude (record, file) from events order by all"


def test_a_cluster_that_loses_a_worker_gives_the_local_result(forge, cli, monkeypatch):
    local, submit, submitted = forge.load(EVENTS), RemoteWorkers.submit, []
    with LocalCluster(n_workers=2, **LOOPBACK) as cluster, Client(cluster) as client:
        victim, _ = client.run(os.getpid).values()

        def submit_and_kill(workers, chunk, target):
            submitted.append(submit(workers, chunk, target))
            if len(submitted) == 20:
                os.kill(victim, signal.SIGKILL)
            return submitted[-1]

        with monkeypatch.context() as patch:
            patch.setattr(chunks, "CHUNK_RECORDS", 5)
            patch.setattr(RemoteWorkers, "submit", submit_and_kill)
            patch.setattr(pool, "_check_into", None)
            remote = forge.load(executor=client)
            done = cli(
                "verify",
                forge.ledger,
                "--keys",
                forge.keys,
                "--cluster",
                cluster.scheduler_address,
                "--json",
            )
    assert (found(remote), len(submitted)) == ([("bad_signature", "r21", 1)], 120)
    assert remote.sql(QUERY).equals(local.sql(QUERY))
    assert json.loads(done.stdout)["finding_counts"] == {"bad_signature": 1}


def test_a_cluster_with_no_workers_says_so_and_waits(forge, monkeypatch):
    class Rescue(logging.Handler):
        def emit(self, record):
            said.append(record.getMessage())
            cluster.scale(1)

    said = []
    monkeypatch.setattr("oag_forensics.verify.cluster.PATIENCE", 0.05)
    monkeypatch.setattr(logging.getLogger("oag_forensics"), "handlers", [Rescue()])
    with LocalCluster(n_workers=0, **LOOPBACK) as cluster, Client(cluster) as client:
        assert forge.load(run(1), executor=client).verdict == "intact"
    assert said == ["The cluster has no workers; waiting."]


def test_a_scheduler_that_is_lost_gives_no_verdict(forge, monkeypatch):
    def submit_and_stop(workers, *arguments, submit=RemoteWorkers.submit):
        wait = submit(workers, *arguments)
        cluster.close()
        return wait

    monkeypatch.setattr(RemoteWorkers, "submit", submit_and_stop)
    with (
        LocalCluster(n_workers=0, **LOOPBACK) as cluster,
        Client(cluster.scheduler_address, timeout=2) as client,
        pytest.raises(oag.ForensicsError, match="workers failed, so there is no verdict"),
    ):
        forge.load(run(1), executor=client)


def test_any_executor_will_do(forge):
    with ThreadPoolExecutor(2) as threads:
        assert found(forge.load(EVENTS, executor=threads)) == [("bad_signature", "r21", 1)]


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
