"""Random damage to each kind of input gives a finding or a clear error, and is never missed."""

import gzip
import io
import json
import random
import zipfile

import pytest

import oag_forensics as oag
from oag_forensics.ledger.bundles import EVENTS as EVENTS_IN_BUNDLE
from tests.forge import lines, run
from tests.ledger.formats.test_receipts import NEW, OLD, key_rotation_of, receipts

ODD_VALUES = [None, True, -1, 2**70, 0.5, "", "\0", "u", [], [[]], {}, {"a": None}]
EVENTS = run(1)
REFUSED = "refused"


def with_odd_value(value, rng):
    if not value or not isinstance(value, dict | list) or rng.random() < 0.1:
        return rng.choice(ODD_VALUES)
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    changed = value.copy()
    changed[key] = with_odd_value(value[key], rng)
    return changed


def with_odd_bytes(data, rng):
    start = rng.randrange(len(data))
    piece = rng.choice([b"", b"\0", b'"', b"\\", b"{", b"]", b"\n", b"\xff", rng.randbytes(4)])
    return data[:start] + piece + data[start + rng.choice([0, 1, 1, 9, 9999]) :]


def as_array(events):
    return json.dumps(events, indent=1).encode()


def as_gzip(events):
    return gzip.compress(lines(events), mtime=0)


def as_bundle(events):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as bundle:
        bundle.writestr(zipfile.ZipInfo("README.txt"), "This is not evidence.")
        bundle.writestr(zipfile.ZipInfo(EVENTS_IN_BUNDLE), lines(events), zipfile.ZIP_DEFLATED)
    return file.getvalue()


def check_damage_is_noticed(path, objects, pack, source, **options):
    """Damage the values or the bytes of the file at `path`, and load `source` each time."""

    def load(data):
        path.write_bytes(data)
        try:
            case = oag.load(source, fresh=True, **options)
        except oag.InputError:
            return REFUSED, None
        with case:
            assert repr(case).startswith(case.verdict.upper())
            digests = case._ledger.database.rows("select digest from chain order by all")
            return case.integrity.finding_counts, (digests, case.integrity.confirmed_runs)

    rng, outcomes = random.Random(path.name), []
    honest_findings, honest_content = load(pack(objects))
    assert honest_findings in ({}, {"extract": 1})
    for number in range(12):
        # Some rounds damage only the last object, which no link protects.
        kept = (0, len(objects) - 1)[number % 2]
        odd_values = pack(objects[:kept] + [with_odd_value(each, rng) for each in objects[kept:]])
        for damaged in (odd_values, with_odd_bytes(pack(objects), rng)):
            findings, content = load(damaged)
            # Damage may be harmless, as in a zip's comment. Then it must have changed nothing.
            assert findings != honest_findings or content == honest_content, damaged
            outcomes.append(findings)
    assert any(findings not in (honest_findings, REFUSED) for findings in outcomes)


@pytest.mark.parametrize(
    ("name", "pack"),
    [("a.jsonl", lines), ("a.json", as_array), ("a.jsonl.gz", as_gzip), ("a.zip", as_bundle)],
)
def test_damage_to_a_ledger_file_or_a_bundle_is_noticed(forge, name, pack):
    path = forge.ledger / name
    check_damage_is_noticed(path, EVENTS, pack, path, keys=forge.keys)


def test_damage_to_receipts_is_noticed(forge):
    forge.keys.write_text(OLD.public_key)
    chain = list(receipts({}, {"rotation": key_rotation_of(OLD, NEW)}, {"key": NEW}))
    path = forge.ledger / "receipts.jsonl"
    check_damage_is_noticed(path, chain, lines, path, keys=forge.keys)


def test_damage_to_a_seal_is_noticed(forge):
    seal = forge.seal(EVENTS)
    content = [json.loads(seal.read_text())]
    check_damage_is_noticed(seal, content, lines, forge.write(EVENTS), keys=forge.keys, seals=seal)


def test_a_zip_that_is_not_a_bundle_is_refused_with_advice(forge):
    with zipfile.ZipFile(path := forge.folder / "other.zip", "w") as archive:
        archive.writestr("events.jsonl", lines(EVENTS))
    with pytest.raises(oag.InputError, match=r"not an evidence bundle.*unzip it"):
        oag.load(path)
