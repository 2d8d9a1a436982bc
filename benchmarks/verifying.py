"""The `verify` command, compared with bare libsodium and with a simple Python loop."""

import base64
import hashlib
import json
import multiprocessing
import time
from itertools import islice, pairwise
from statistics import mean, median

import loky
import rfc8785
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from nacl.bindings import crypto_sign_open

from ledgers import QUARTER, key
from oag_forensics.ledger.signed import unwrap
from timing import command, measured, report, timed

SAMPLE = 100_000


def _lines(subject, count):
    with (subject.folder / "ledger" / "events.jsonl").open("rb") as file:
        return list(islice(file, count))


def _public_key(key_id):
    return load_pem_public_key(key(key_id).public.pem.encode())


def _time_libsodium(subject, barrier, rates):
    parts = [unwrap(line) for line in _lines(subject, SAMPLE)]
    raw = {name: _public_key(name).public_bytes_raw() for name in {p[0]["key_id"] for p in parts}}
    work = [(signature + body, raw[fields["key_id"]]) for fields, body, signature in parts]
    barrier.wait()
    start = time.perf_counter()
    for message, public in work:
        crypto_sign_open(message, public)
    rates.put(len(work) / (time.perf_counter() - start))


def libsodium_rate(subject):
    """The same messages on every core at once, with nothing timed but the signature check."""
    cores = loky.cpu_count()
    barrier, rates = multiprocessing.Barrier(cores), multiprocessing.Queue()
    for _ in range(cores):
        multiprocessing.Process(target=_time_libsodium, args=(subject, barrier, rates)).start()
    return sum(rates.get() for _ in range(cores))


def simple_loop_rate(subject):
    lines, keys, heads = _lines(subject, SAMPLE // 4), {}, {}

    def loop():
        for line in lines:
            event = json.loads(line)
            signature = base64.b64decode(event.pop("signature"))
            body = rfc8785.dumps(event)
            if event["key_id"] not in keys:
                keys[event["key_id"]] = _public_key(event["key_id"])
            keys[event["key_id"]].verify(signature, body)
            assert event["previous_digest"] == heads.get(event["run_id"])
            heads[event["run_id"]] = "sha256:" + hashlib.sha256(body).hexdigest()

    return len(lines) / timed(loop)


def measure(subject):
    # The two alternate, because a machine's speed drifts by more than the difference between them.
    libsodium_rates, rounds = [libsodium_rate(subject)], []
    for _ in range(subject.rounds):
        rounds.append(measured("verify", subject.case))
        libsodium_rates.append(libsodium_rate(subject))
    seconds, peaks_of_one, peaks_of_all = zip(*rounds, strict=True)
    # Each round is compared with the libsodium rates from just before and just after it.
    shares = [
        subject.events / s / mean(pair)
        for s, pair in zip(seconds, pairwise(libsodium_rates), strict=True)
    ]
    subject.verify_seconds = median(seconds)
    one, together = max(peaks_of_one), max(peaks_of_all)
    ours, simple = subject.events / subject.verify_seconds, simple_loop_rate(subject)
    report("bare libsodium, all cores", f"{median(libsodium_rates):,.0f} events/s")
    report(
        "`verify`, whole process",
        f"{ours:,.0f} events/s",
        f"{median(shares):.1%} of libsodium ({min(shares):.1%} to {max(shares):.1%})",
    )
    report(
        "json + rfc8785 + cryptography, one core",
        f"{simple:,.0f} events/s",
        f"`verify` is {ours / simple:.1f} times as fast",
    )
    report("`verify`, peak memory", f"{one:,.0f} MB in one process", f"{together:,.0f} MB in all")
    small = command("verify", QUARTER.with_name("incident") / "case.toml")
    report("`verify` on the `incident` sample", f"{small:.2f} s")
