"""Random damage to each kind of input gives a finding or a clear error, and is never missed."""

import gzip
import io
import json
import random
import zipfile

import pytest

import oag_forensics as oag
from oag_forensics.ledger.bundles import EVENTS as EVENTS_IN_BUNDLE
from oag_forensics.ledger.discovery import LedgerFile
from oag_forensics.ledger.reader import FileReader
from tests.forge import lines, run
from tests.ledger.formats.test_receipts import NEW, OLD, key_rotation_of, receipts

ODD_VALUES = [None, True, -1, 2**70, 0.5, "", "\0", "u", [], [[]], {}, {"a": None}]
EVENTS = run(1)
REFUSED = "refused"
ROUNDS = 24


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


def damaged(objects, pack, rng, number):
    """The packed objects with odd values, in even rounds, or else with odd bytes."""
    if number % 2:
        return with_odd_bytes(pack(objects), rng)
    kept = (0, len(objects) - 1)[number // 2 % 2]  # no link protects the last object
    return pack(objects[:kept] + [with_odd_value(each, rng) for each in objects[kept:]])


def is_refused_or_empty(path):
    try:
        return not list(FileReader(LedgerFile.at(path)).records()) or not path.stat().st_size
    except oag.InputError:
        return True


def check_damage_to_files_is_noticed(forge, suffix, objects_of, pack):
    """Each trial's run is loaded honest, and then damaged. The trials share the two loads."""

    def load():
        with forge.load() as case:
            assert repr(case).startswith(case.verdict.upper())
            query = "select file, list(digest order by digest) as digests from chain group by file"
            digests = {row["file"]: row["digests"] for row in case._ledger.database.rows(query)}
            return {finding.file for finding in case.list_findings(limit=None)}, digests

    rng, trials = random.Random(suffix), [objects_of(f"r{n}-{n}") for n in range(ROUNDS)]
    paths = [forge.write(pack(objects), f"{n}{suffix}") for n, objects in enumerate(trials)]
    no_files, honest = load()
    for number, (path, objects) in enumerate(zip(paths, trials, strict=True)):
        path.write_bytes(damaged(objects, pack, rng, number))
        if is_refused_or_empty(path):  # alone, it would get no verdict or `no_events`
            path.unlink()
    faulty, digests = load()
    assert (no_files, len(faulty) > ROUNDS / 2) == (set(), True)
    # Damage may be harmless, as in a gzip header. Then it must have changed nothing.
    for file in {str(path) for path in forge.ledger.iterdir()} - faulty:
        assert digests[file] == honest[file], file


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
    for number in range(ROUNDS):
        findings, content = load(data := damaged(objects, pack, rng, number))
        # Damage may be harmless, as in a zip's comment. Then it must have changed nothing.
        assert findings != honest_findings or content == honest_content, data
        outcomes.append(findings)
    assert any(findings not in (honest_findings, REFUSED) for findings in outcomes)


@pytest.mark.parametrize(
    ("suffix", "pack"), [(".jsonl", lines), (".json", as_array), (".jsonl.gz", as_gzip)]
)
def test_damage_to_a_ledger_file_is_noticed(forge, suffix, pack):
    def events_of(run_id):
        return run(1, run_id=run_id, writer_id=run_id)

    check_damage_to_files_is_noticed(forge, suffix, events_of, pack)


def test_damage_to_receipts_is_noticed(forge):
    def chain_of(run_id):
        steps = {}, {"rotation": key_rotation_of(OLD, NEW)}, {"key": NEW}
        return list(receipts(*steps, chain_id=run_id))

    forge.keys.write_text(OLD.public_key)
    check_damage_to_files_is_noticed(forge, ".ndjson", chain_of, lines)


def test_damage_to_a_bundle_is_noticed(forge):
    path = forge.ledger / "a.zip"
    check_damage_is_noticed(path, EVENTS, as_bundle, path, keys=forge.keys)


def test_damage_to_a_seal_is_noticed(forge):
    seal = forge.seal(EVENTS)
    content = [json.loads(seal.read_text())]
    check_damage_is_noticed(seal, content, lines, forge.write(EVENTS), keys=forge.keys, seals=seal)


def test_a_zip_that_is_not_a_bundle_is_refused_with_advice(forge):
    with zipfile.ZipFile(path := forge.folder / "other.zip", "w") as archive:
        archive.writestr("events.jsonl", lines(EVENTS))
    with pytest.raises(oag.InputError, match=r"not an evidence bundle.*unzip it"):
        oag.load(path)
