"""Every interface, timed on a small ledger and on ledgers of 200,000 events in several shapes."""

import gzip
import shutil
from collections import defaultdict
from contextlib import suppress
from functools import cache
from itertools import count, islice

import interfaces
import oag_forensics as oag
from ledgers import key, signed_lines, template, write_keyring
from oag_forensics.ledger.canonical import canonical, digest_of
from timing import report, timed

EVENTS, FEW = 200_000, 1_000
FIRST_RUN = f"{template()[0]['run_id']}-0"
PAYLOADS = ("input_digest", "output_digest", "artifact_digest")


def _payload(digest):
    return canonical({"stands_for": digest})


@cache
def with_payloads():
    """The sample's events, changed to name made-up payloads, since its own are not published."""
    return [
        event | {name: digest_of(_payload(event[name])) for name in PAYLOADS if name in event}
        for event in template()
    ]


def usual(events=EVENTS, **more):
    """This many events, from repeated copies of the sample. `more` adds fields to each."""
    copies = (
        event
        | {
            name: f"{event[name]}-{n}"
            for name in ("run_id", "writer_id", "idempotency_key")
            if name in event
        }
        | more
        for n in count()
        for event in with_payloads()
    )
    return islice(copies, events)


def one_run():
    steps = (event for event in usual(2 * EVENTS) if not event["type"].startswith("run."))
    for sequence, event in enumerate([template()[0], *islice(steps, EVENTS - 1)]):
        unique_id = (
            {"action_id": f"{event['run_id']}/{event['action_id']}"} if "action_id" in event else {}
        )
        yield event | unique_id | {"run_id": FIRST_RUN, "sequence": sequence}


def tiny_runs():
    for number in range(EVENTS // 2):
        run_id = f"{template()[0]['run_id']}-{number}"
        yield template()[0] | {"run_id": run_id, "run_number": number}
        yield {"run_id": run_id, "sequence": 1, "type": "run.failed", "actor": "gus"}


@cache
def p256_key(_name):
    return oag.SigningKey.generate("p256")


def one_file(events, key_for=key):
    return {"events.jsonl": b"".join(signed_lines(events, key_for))}


def many_files():
    lines = list(signed_lines(usual()))
    return {f"{n:06}.jsonl": b"".join(lines[n : n + 10]) for n in range(0, len(lines), 10)}


SHAPES = {
    "small": lambda: one_file(usual(FEW)),
    "the usual": lambda: one_file(usual()),
    "one run": lambda: one_file(one_run()),
    "100,000 tiny runs": lambda: one_file(tiny_runs()),
    "20,000 files": many_files,
    "gzip": lambda: {"events.jsonl.gz": gzip.compress(b"".join(signed_lines(usual())), 1)},
    "a JSON array": lambda: {"events.json": b"[%s]" % b",".join(signed_lines(usual()))},
    "every event bad": lambda: {
        "events.jsonl": b"".join(signed_lines(usual())).replace(b'{"a', b'{"0":0,"a')
    },
    "non-ASCII text": lambda: one_file(usual(note="Größe 検証 😀 " * 8)),
    "20 floats an event": lambda: one_file(usual(scores=[n / 7 for n in range(20)])),
    "P-256": lambda: one_file(usual(), p256_key),
}


def write_shape(name, folder):
    (folder / "ledger").mkdir(parents=True)
    for file, data in SHAPES[name]().items():
        (folder / "ledger" / file).write_bytes(data)
    write_keyring(folder, p256_key if name == "P-256" else key)
    store = oag.PayloadStore(folder / "payloads", fsync=False)
    for digest in {event[name] for event in template() for name in PAYLOADS if name in event}:
        store.put(_payload(digest))


def run_allowing_refusal(step):
    """A step may refuse a shape that gives it nothing to work on. The refusal is timed then."""
    with suppress(oag.ForensicsError):
        step()


def measure(subject):
    seconds = defaultdict(dict)
    for shape in ("small", *SHAPES):  # "small" runs twice, so that imports are not timed
        write_shape(shape, folder := subject.folder / "shape")
        for name, step in interfaces.steps(folder, FIRST_RUN):
            seconds[name][shape] = timed(lambda step=step: run_allowing_refusal(step))
        shutil.rmtree(folder)
    print("\n| What | Small | Usual | Slowest | On |\n| --- | ---: | ---: | ---: | --- |")
    for name, by_shape in seconds.items():
        worst = max(by_shape, key=by_shape.get)
        figures = " | ".join(f"{by_shape[shape]:.2f}" for shape in ("small", "the usual", worst))
        report(name, figures, worst)
