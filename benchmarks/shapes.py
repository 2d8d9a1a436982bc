"""Every command that reads a whole ledger, on 200,000 events of other shapes."""

import gzip
import shutil
from functools import cache
from itertools import count, islice

import oag_forensics as oag
from ledgers import key, signed_lines, template, write_keyring
from timing import command, report

EVENTS = 200_000


def usual(**more):
    """Whole copies of the sample, and then part of one."""
    copies = (
        event
        | {
            name: f"{event[name]}-{n}"
            for name in ("run_id", "writer_id", "idempotency_key")
            if name in event
        }
        | more
        for n in count()
        for event in template()
    )
    return islice(copies, EVENTS)


def one_run():
    steps = (event for event in usual() if not event["type"].startswith("run."))
    for sequence, event in enumerate([template()[0], *steps]):
        own = (
            {"action_id": f"{event['run_id']}/{event['action_id']}"} if "action_id" in event else {}
        )
        yield event | own | {"run_id": "one", "sequence": sequence}


def tiny_runs():
    for number in range(EVENTS // 2):
        start = template()[0] | {"run_id": f"r{number}", "run_number": number}
        yield from (
            start,
            {"run_id": f"r{number}", "sequence": 1, "type": "run.failed", "actor": "gus"},
        )


@cache
def p256_key(_name):
    return oag.SigningKey.generate("p256")


def one_file(events, key_for=key):
    return {"events.jsonl": b"".join(signed_lines(events, key_for))}


def many_files():
    lines = list(signed_lines(usual()))
    return {f"{n:06}.jsonl": b"".join(lines[n : n + 10]) for n in range(0, len(lines), 10)}


SHAPES = {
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


def measure(subject):
    baseline = None
    for name, files in SHAPES.items():
        (folder := subject.folder / "shape" / "ledger").mkdir(parents=True)
        for file, data in files().items():
            (folder / file).write_bytes(data)
        write_keyring(folder.parent, p256_key if name == "P-256" else key)
        case, page = folder.with_name("case.toml"), folder.with_name("page.html")
        seconds = [
            command(*each, status=None)
            for each in (("verify", case), ("audit", case), ("dashboard", case, "-o", page))
        ]
        baseline = baseline or seconds
        ratios = ", ".join(
            f"{now / usual:.1f}" for now, usual in zip(seconds, baseline, strict=True)
        )
        report(
            f"`verify`, `audit`, `dashboard`: {name}",
            ", ".join(f"{s:.1f} s" for s in seconds),
            f"{ratios} times the usual",
        )
        shutil.rmtree(folder.parent)
