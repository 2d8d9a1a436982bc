"""Random tampering is always found, and random harmless changes never are.

A load is slow, so each test puts all its trials into one ledger. A trial has its own runs, its own
writer and its own file, and so its findings can be told from those of the others.
"""

import gzip
import json
import random
from pathlib import Path

import pytest

from tests.forge import ABSENT, Forge, body, digest, found, lines, run, signed

EXTRA = {"cost": 0.25, "tags": ["é", "😂", {"n": 17, "none": None}]}
VALUES = [None, "", "x", "ana", "run.completed", 0, 1, 4, 17, True, [], {}, 0.5]


def trials(count):
    """Three honest runs for each trial, by its name. No flipped bit turns one name into another."""
    settings = [EXTRA, {"key_id": ABSENT, "timestamp": ABSENT}, EXTRA]
    return {
        name: [
            event
            for number, every in enumerate(settings, 1)
            for event in run(number, run_id=f"{name}/r{number}", writer_id=name, **every)
        ]
        for name in (f"t{n:02}{n:02}" for n in range(count))
    }


def joined(events_of):
    return [event for events in events_of.values() for event in events]


def trials_not_intact(case):
    faults = [each for each in case.list_findings(limit=None) if each.verdict != "intact"]
    by_file = {Path(each.file).stem for each in faults if each.file}
    return by_file | {
        each.run_id.partition("/")[0] for each in faults if not each.file and each.run_id
    }


def set_field(events, rng):
    event = rng.choice(events)
    event[rng.choice([*event, "new"])] = rng.choice([*VALUES, events[0]["run_id"]])


def drop_field(events, rng):
    event = rng.choice(events)
    del event[rng.choice(list(event))]


def drop_events(events, rng):
    start = rng.randrange(len(events))
    del events[start : start + rng.choice([1, 2, 5, 15])]


def swap_sequences(events, rng):
    one, other = rng.sample(events, 2)
    one["sequence"], other["sequence"] = other["sequence"], one["sequence"]


def add_signed_twin(events, rng):
    events.append(signed(rng.choice(events) | {"actor": "eve"}, rng.choice(["runtime", "eve"])))


def rewrite_with_stolen_key(events, rng):
    start = rng.randrange(len(events))
    events[start] = signed(events[start] | {"actor": "eve"})
    for place in range(start + 1, start - start % 5 + 5):
        events[place] = signed(events[place] | {"previous_digest": digest(events[place - 1])})


CHANGES = [
    set_field,
    drop_field,
    drop_events,
    swap_sequences,
    add_signed_twin,
    rewrite_with_stolen_key,
]


@pytest.mark.parametrize("change", CHANGES)
def test_no_change_to_a_sealed_ledger_is_intact(forge, change):
    events_of, rng, changed = trials(16), random.Random(change.__name__), set()
    seal = forge.seal(joined(events_of))
    for number, (name, events) in enumerate(events_of.items()):
        honest = lines(events)
        if number:  # the first trial stays honest
            change(events, rng)
        if lines(events) != honest:
            changed.add(name)
        forge.write(events, f"{name}.jsonl")
    assert trials_not_intact(forge.load(seals=seal)) == changed != set()


def test_no_flipped_bit_is_intact(forge):
    events_of, rng = trials(41), random.Random(1)
    for number, (name, events) in enumerate(events_of.items()):
        data = bytearray().join(
            body(each)[:-1] + b',"signature":"%s"}\n' % each["signature"].encode()
            for each in events
        )
        if number:  # the first trial stays honest
            data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
        forge.write(bytes(data), f"{name}.jsonl")
    case = forge.load(seals=forge.seal(joined(events_of)))
    assert trials_not_intact(case) == set(list(events_of)[1:])


def reformatted(value, rng):
    def gap():
        return rng.choice(["", "", " ", "\t "])

    match value:
        case dict():
            items = rng.sample(list(value.items()), len(value))
            members = (
                f"{gap()}{reformatted(k, rng)}{gap()}:{reformatted(v, rng)}" for k, v in items
            )
            return f"{{{','.join(members)}{gap()}}}"
        case list():
            return f"[{','.join(gap() + reformatted(item, rng) for item in value)}]"
        case bool() | None:
            return json.dumps(value)
        case int() | float():
            return rng.choice([f"{value}", f"{value:.3f}", f"{value:E}", f"{value * 100}e-2"])
    if value.isascii() and rng.random() < 0.2:
        return '"' + "".join(f"\\u{ord(char):04X}" for char in value) + '"'
    return json.dumps(value, ensure_ascii=rng.random() < 0.5).replace("/", rng.choice(["/", "\\/"]))


def write_reformatted(forge, name, events, rng):
    texts = [reformatted(event, rng) for event in events]
    text = rng.choice(["\n", "\r\n", "\r", "\n\n \n"]).join(texts)
    text = rng.choice([text, text + "\n", f"[{', '.join(texts)}]"])
    data = text.encode(rng.choice(["utf-8", "utf-8-sig"]))
    forge.write(*rng.choice([(data, f"{name}.json"), (gzip.compress(data), f"{name}.json.gz")]))


@pytest.mark.parametrize("is_damaged", [False, True])
def test_line_order_and_json_formatting_do_not_change_the_result(tmp_path, forge, is_damaged):
    events_of, rng = trials(8), random.Random(is_damaged)
    seal = forge.seal(joined(events_of))
    (tmp_path / "other").mkdir()
    other = Forge(tmp_path / "other")
    for name, events in events_of.items():
        if is_damaged:
            events[rng.randrange(15)]["actor"] = "eve"
            del events[rng.randrange(15)]
        shuffled = rng.sample(events, len(events))
        for number in range(3):
            write_reformatted(other, f"{name}-{number}", shuffled[number::3], rng)
    plain, saved = forge.load(joined(events_of), seals=seal), other.load(seals=seal)

    assert bool(found(plain)) == is_damaged
    assert found(saved) == found(plain)
    query = "select * exclude (file, line, record) from events order by run_id, sequence"
    assert saved._ledger.tables.events.rows(query) == plain._ledger.tables.events.rows(query)
