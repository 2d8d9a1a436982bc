"""Random tampering is always found, and random harmless changes never are."""

import copy
import gzip
import json
import random

import pytest

from tests.forge import ABSENT, Forge, body, digest, found, lines, run, signed

EXTRA = {"cost": 0.25, "tags": ["é", "😂", {"n": 17, "none": None}]}
HONEST = run(1, **EXTRA) + run(2, key_id=ABSENT, timestamp=ABSENT) + run(3, **EXTRA)
VALUES = [None, "", "x", "r1", "ana", "run.completed", 0, 1, 4, 17, True, [], {}, 0.5]


def set_field(events, rng):
    event = rng.choice(events)
    event[rng.choice([*event, "new"])] = rng.choice(VALUES)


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
    seal = forge.seal(HONEST)
    assert forge.load(HONEST, seals=seal).verdict == "intact"
    rng = random.Random(change.__name__)
    for _ in range(15):
        events = copy.deepcopy(HONEST)
        change(events, rng)
        if lines(events) != lines(HONEST):
            assert forge.load(events, seals=seal).verdict != "intact", events


def test_no_flipped_bit_is_intact(forge):
    seal, rng = forge.seal(HONEST), random.Random(1)
    honest = b"".join(
        body(event)[:-1] + b',"signature":"%s"}\n' % event["signature"].encode() for event in HONEST
    )
    for _ in range(40):
        data = bytearray(honest)
        data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
        assert forge.load(bytes(data), seals=seal).verdict != "intact", data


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


@pytest.mark.parametrize("seed", range(16))
def test_line_order_and_json_formatting_do_not_change_the_result(tmp_path, forge, seed):
    rng, events = random.Random(seed), copy.deepcopy(HONEST)
    if seed % 2:
        events[rng.randrange(15)]["actor"] = "eve"
        del events[rng.randrange(15)]
    seal = forge.seal(HONEST)
    plain = forge.load(events, seals=seal)

    (tmp_path / "other").mkdir()
    other = Forge(tmp_path / "other")
    rng.shuffle(events)
    for number in range(3):
        texts = [reformatted(event, rng) for event in events[number::3]]
        text = rng.choice(["\n", "\r\n", "\r", "\n\n \n"]).join(texts)
        text = rng.choice([text, text + "\n", f"[{', '.join(texts)}]"])
        data = text.encode(rng.choice(["utf-8", "utf-8-sig"]))
        other.write(
            *rng.choice([(data, f"{number}.json"), (gzip.compress(data), f"{number}.json.gz")])
        )
    saved = other.load(seals=seal)

    assert found(saved) == found(plain)
    query = "select * exclude (file, line, record) from events order by run_id, sequence"
    assert saved._ledger.tables.events.rows(query) == plain._ledger.tables.events.rows(query)
