"""Each kind of fault gives exactly its finding, at its place."""

import hashlib

import pytest

from tests.forge import ABSENT, at, chain, found, lines, pem, run, signed


def three_runs(**every):
    return run(1, **every) + run(2, **every) + run(3, **every)


def joined(runs):
    return [event for events in runs for event in events]


def with_status(case, status):
    return list(
        case.sql("select sequence from events where status = ? order by 1", [status]).sequence
    )


@pytest.mark.parametrize("every", [{}, {"key_id": ABSENT}], ids=["key ids", "no key ids"])
def test_an_edit_is_one_finding_wherever_it_is(forge, every):
    runs = [run(number, **every) for number in range(11)]
    seal = forge.seal(joined(runs))
    for sequence, events in enumerate(runs[1::2]):
        events[sequence]["actor"] = "eve"
    case = forge.load(joined(runs), seals=seal)
    assert found(case) == [("bad_signature", f"r{2 * n + 1}", n) for n in range(5)]
    assert list(case.runs.trusted) == [True, False] * 5 + [True]


@pytest.mark.parametrize(
    ("place", "change"),
    [
        (7, {"previous_digest": "x"}),
        (9, {"type": "note"}),
        (5, {"run_number": 9}),
        (5, {"run_number": 1}),
    ],
)
def test_the_content_of_an_edited_event_causes_no_further_finding(forge, place, change):
    events = three_runs()
    events[place] |= change
    assert found(forge.load(events)) == [("bad_signature", "r2", place - 5)]


@pytest.mark.parametrize(
    ("removed", "sealed", "expected"),
    [
        ({5}, False, [("missing_events", "r2", 1)]),
        ({6, 7}, False, [("missing_events", "r2", 3)]),
        ({9}, False, [("open_run", "r2", 3)]),
        ({9}, True, [("truncated", "r2", 3)]),
        (range(5, 10), False, [("missing_run", None, None)]),
        (range(5, 10), True, [("missing_run", "r2", None)]),
        (range(5), False, []),
        (range(5), True, [("missing_run", "r1", None)]),
        (range(5, 11), False, [("missing_events", "r3", 1)]),
    ],
)
def test_removed_events_give_the_expected_finding(forge, removed, sealed, expected):
    events = three_runs()
    kept = [event for place, event in enumerate(events) if place not in removed]
    assert found(forge.load(kept, seals=forge.seal(events) if sealed else None)) == expected


def test_a_damaged_start_elsewhere_does_not_hide_a_removed_run(forge):
    case = forge.load(run(1) + run(3) + run(4)[1:] + run(5))
    assert found(case) == [("missing_events", "r4", 1), ("missing_run", None, None)]
    assert "Run number 2 " in case.findings.message[0]


def test_an_extract_excuses_absent_runs_and_starts_but_no_gap_or_cut(forge):
    events = three_runs() + run(4)
    kept = events[2:5] + events[10:12] + events[13:19]
    assert found(forge.load(kept, seals=forge.seal(events), extract=True)) == [
        ("extract", "r1", 2),
        ("extract", "r2", None),
        ("extract", None, None),
        ("missing_events", "r3", 3),
        ("truncated", "r4", 3),
    ]


def test_two_runs_with_one_number_fork(forge):
    assert found(forge.load(run(1) + run(1, run_id="twin"))) == [
        ("fork", "r1", 0),
        ("fork", "twin", 0),
    ]


@pytest.mark.parametrize("after_the_gap", [{}, {"text": "changed"}])
def test_a_fork_is_found_when_a_gap_keeps_the_number_of_events_the_same(forge, after_the_gap):
    start, one, _, three, end = run(1)
    twin = signed(one | {"text": "other"})
    assert ("fork", "r1", 1) in found(forge.load([start, one, twin, three | after_the_gap, end]))


def test_a_second_start_forks(forge):
    events = run(1)
    assert found(forge.load([*events, signed(events[0] | {"actor": "eve"})])) == [("fork", "r1", 0)]


def test_an_event_inserted_before_a_run_that_starts_at_1_breaks_the_link(forge):
    first = signed({"run_id": "r", "sequence": 1, "type": "run.completed", "actor": "gus"})
    assert found(forge.load([first])) == []
    assert found(forge.load([first, signed(first | {"sequence": 0})])) == [("broken_link", "r", 1)]


def test_a_link_into_another_run_is_broken(forge):
    one, two = run(1), run(2)
    two[4] = signed(two[4] | {"previous_digest": one[4]["previous_digest"]})
    assert found(forge.load(one + two)) == [("broken_link", "r2", 4)]


def test_a_copy_with_a_wrong_signature_is_not_a_duplicate(forge):
    events = run(1)
    case = forge.load([*events, events[2] | {"signature": events[1]["signature"]}, events[3]])
    assert found(case) == [("bad_signature", "r1", 2), ("duplicate", "r1", 3)]
    assert str(case.integrity.lines) == "7 lines read = 6 loaded + 1 duplicate + 0 rejected"


def test_a_wrong_required_field_is_malformed_though_well_signed(forge):
    changes = [{"sequence": value} for value in ("2", True, 2.5, -1, 1e20)]
    changes += [{"actor": None}, {"type": 1}, {"previous_digest": None}, {"previous_digest": 0}]
    runs = [[*run(n), signed(run(n)[2] | change)] for n, change in enumerate(changes)]
    case = forge.load(joined(runs))
    assert case.integrity.finding_counts == {"malformed": len(changes)}
    assert list(case.runs.verdict) == ["broken"] * len(changes)


class TestABarePemKeyThatVerifiesOnlySomeEvents:
    @pytest.fixture
    def events(self, forge):
        forge.keys.write_text(pem("runtime"))
        signers = ("runtime", "ana", "lee", "runtime")
        return chain("r", [{"type": "run.completed", "by": by} for by in signers])

    def test_a_later_verified_event_confirms_those_before(self, forge, events):
        case = forge.load(events)
        assert (found(case), with_status(case, "unknown_key")) == (
            [("unknown_key", "r", 1)],
            [1, 2],
        )

    def test_an_edited_event_is_not_confirmed(self, forge, events):
        events[1]["actor"] = "eve"
        assert found(forge.load(events)) == [("bad_signature", "r", 1), ("unknown_key", "r", 2)]

    def test_nothing_confirms_the_last_events(self, forge, events):
        assert found(forge.load(events[:3])) == [
            ("bad_signature", "r", 1),
            ("bad_signature", "r", 2),
        ]

    def test_nothing_in_the_run_verifies(self, forge, events):
        case = forge.load(run(1, by="stranger"))
        assert case.integrity.finding_counts == {"unknown_key": 1}
        assert repr(case).startswith("UNPROVEN  This may be the wrong key")


def test_with_no_keyring_links_are_still_checked(forge):
    events = run(1)
    events[2]["actor"] = "eve"
    assert ("broken_link", "r1", 3) in found(forge.load(events, keys=None))


@pytest.mark.parametrize(
    ("setting", "every", "invalid"),
    [
        (f"not_before = {at(1001)}", {}, [0]),
        (f"not_after = {at(1003)}", {}, [4]),
        (f"not_after = {at(9999)}", {"timestamp": ABSENT}, range(5)),
        (f"not_after = {at(0)}", {"timestamp": "2026-07-01T02:00:00+02:00"}, []),
        ('role = "sealer"', {}, range(5)),
    ],
)
def test_a_key_signs_only_within_its_dates_and_role(forge, setting, every, invalid):
    forge.keyring(runtime=setting)
    case = forge.load(run(1, **every))
    assert with_status(case, "key_not_valid") == list(invalid)
    assert found(case) == [("key_not_valid", "r1", n) for n in invalid[:1]]


@pytest.mark.parametrize(("sealed_at", "invalid"), [(1002.5, [3, 4]), (5000, range(5))])
def test_a_revoked_key_counts_only_under_an_earlier_seal(forge, sealed_at, invalid):
    forge.keyring(runtime=f"revoked_at = {at(5000)}")
    events = run(1)
    case = forge.load(events, seals=forge.seal(events[:3], sealed_at))
    assert with_status(case, "key_not_valid") == list(invalid)
    assert [each[2] for each in found(case) if each[0] == "key_not_valid"] == [invalid[0]]


@pytest.mark.parametrize("setting", [f"revoked_at = {at(10**7)}", f"not_after = {at(0)}"])
def test_a_seal_by_an_invalid_sealer_covers_nothing(forge, setting):
    forge.keyring(audit=setting)
    case = forge.load(run(1), seals=forge.seal(run(1)))
    assert (found(case), case.integrity.sealed_runs) == ([("bad_seal", None, None)], 0)


def test_an_edited_seal_is_bad(forge):
    seal = forge.seal(run(1))
    seal.write_text(seal.read_text().replace('"sequence": 4', '"sequence": 3'))
    assert found(forge.load(run(1), seals=seal)) == [("bad_seal", None, None)]


def test_a_newer_seal_does_not_override_an_older_one(forge):
    rewritten = run(1, actor="eve")
    seals = [forge.seal(run(1)[:2], 1001.5, name="old.seal"), forge.seal(rewritten)]
    assert found(forge.load(rewritten, seals=seals)) == [("rewritten", "r1", 1)]


def test_a_run_restarted_after_its_sealed_event_is_rewritten(forge):
    anew = signed({"run_id": "r1", "sequence": 1, "type": "run.completed", "actor": "gus"})
    assert found(forge.load([anew], seals=forge.seal(run(1)[:1]))) == [("rewritten", "r1", 0)]


def test_backdated_events_are_reported_once_a_run(forge):
    assert found(forge.load(run(1), seals=forge.seal(run(1)[:2]))) == [("backdated", "r1", 2)]


def test_payloads_are_checked_at_any_depth_and_in_any_field(forge):
    names = [hashlib.sha256(data).hexdigest() for data in (b"kept", b"changed", b"withheld")]
    folder = forge.folder / "payloads" / "a" / "b"
    folder.mkdir(parents=True)
    (folder / names[0]).write_bytes(b"kept")
    (folder / names[1].upper()).write_bytes(b"other")
    steps = [{"type": "run.completed", "own": [f"sha256:{name}"]} for name in names]
    case = forge.load(chain("r", steps), payloads=forge.folder / "payloads")
    assert found(case) == [("payload_mismatch", "r", 1)]
    assert "1 payload named by events but withheld" in repr(case)


@pytest.mark.parametrize(
    ("tail", "code"),
    [
        (b'{"run_id":"r', "torn_line"),
        (b"\0" * 9, "torn_line"),
        (b'{"run_id":"r\n', "malformed"),
        (b"{}", "malformed"),
    ],
)
def test_only_a_partial_last_line_is_torn(forge, tail, code):
    assert found(forge.load(lines(run(1)) + tail)) == [(code, None, None)]


@pytest.mark.parametrize("step", [1, -1])
def test_a_copy_under_a_revoked_key_is_a_duplicate_in_either_order(forge, step):
    forge.keyring(stolen=f"revoked_at = {at(0)}")
    events = run(1, key_id=ABSENT)
    assert found(forge.load([*events, signed(events[2], "stolen")][::step])) == [
        ("duplicate", "r1", 2)
    ]


def test_a_run_under_an_unknown_key_creates_no_gap_in_the_run_numbers(forge):
    assert forge.load(run(1) + run(2) + run(50, by="eve")).verdict == "unproven"


def test_only_trusted_runs_are_confirmed_and_as_of_the_oldest_seal_needed(forge):
    seals = [forge.seal(run(1), 1500, name="old.seal"), forge.seal(run(2) + run(3))]
    twin = signed(run(3)[2] | {"key_id": "eve"}, "eve")
    case = forge.load([*three_runs(), twin], seals=seals)
    assert "Exactly as sealed, as of 2026-07-01 00:25:00 UTC: 2 of 3 runs." in repr(case)


def test_a_bad_seal_alone_is_not_blamed_on_the_ledger(forge):
    case = forge.load(run(1), seals=forge.seal(run(1), key="stranger"))
    assert repr(case).startswith("BROKEN  A seal is not what a valid sealer key signed.")
