"""Checking lines on a real Dask cluster on loopback, or on another executor."""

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
from tests.forge import found, run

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
    class AddWorkerOnWarning(logging.Handler):
        def emit(self, record):
            said.append(record.getMessage())
            cluster.scale(1)

    said = []
    monkeypatch.setattr("oag_forensics.verify.cluster.SECONDS_BEFORE_WARNING", 0.05)
    monkeypatch.setattr(logging.getLogger("oag_forensics"), "handlers", [AddWorkerOnWarning()])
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


def test_a_standard_executor_can_check_the_lines(forge):
    with ThreadPoolExecutor(2) as threads:
        assert found(forge.load(EVENTS, executor=threads)) == [("bad_signature", "r21", 1)]
