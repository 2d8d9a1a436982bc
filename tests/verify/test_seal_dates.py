"""A seal proves what existed at its date only if that date is plausible."""

from datetime import UTC, datetime

import pytest

import oag_forensics as oag
from tests.forge import START, at, found, run, signed

ALLOWANCE = 300
REVOKED = f"revoked_at = {at(5000)}"


def from_now(seconds):
    return (datetime.now(UTC) - START).total_seconds() + seconds


def accepted_counts(case):
    """The number of seals whose date is accepted, and of the runs that they list."""
    return [
        case._ledger.database.value(f"select count(*) from {t}") for t in ("seals", "sealed_heads")
    ]


def test_a_seal_from_the_future_confirms_nothing_and_accuses_no_run(forge):
    case = forge.load(run(1) + run(2), seals=forge.seal(run(1), from_now(3600)))
    assert (case.verdict, found(case)) == ("unproven", [("misdated_seal", None, None)])
    result = case.integrity
    assert (accepted_counts(case), result.sealed_at, result.sealed_runs, result.confirmed_runs) == (
        [0, 0],
        None,
        0,
        0,
    )


def test_a_sealers_clock_may_be_a_little_ahead(forge):
    case = forge.load(run(1), seals=forge.seal(run(1), from_now(ALLOWANCE - 10)))
    assert (case.verdict, accepted_counts(case)) == ("intact", [1, 1])


@pytest.mark.parametrize(
    ("sealed_at", "expected"),
    [
        (2004 - ALLOWANCE, []),
        (2002.5 - ALLOWANCE, [("misdated_seal", "r2", 3)]),
        (0, [("misdated_seal", "r1", 0), ("misdated_seal", "r2", 0)]),
    ],
)
def test_a_seal_older_than_its_events_names_their_runs(forge, sealed_at, expected):
    events = run(1) + run(2)
    case = forge.load(events, seals=forge.seal(events, sealed_at))
    assert (found(case), accepted_counts(case)) == (expected, [0, 0] if expected else [1, 2])


def test_a_seal_that_one_run_contradicts_vouches_for_no_other(forge):
    forge.keyring(stolen=REVOKED)
    events = run(1, by="stolen") + run(2)
    assert found(forge.load(events, seals=forge.seal(events, 1500))) == [
        ("key_not_valid", "r1", 0),
        ("misdated_seal", "r2", 0),
    ]


def test_a_future_seal_does_not_vouch_for_a_revoked_key(forge):
    forge.keyring(runtime=f"revoked_at = {at(from_now(7200))}")
    case = forge.load(run(1), seals=forge.seal(run(1), from_now(3600)))
    assert found(case) == [("key_not_valid", "r1", 0), ("misdated_seal", None, None)]


def test_an_honest_seal_of_the_same_date_still_vouches(forge):
    forge.keyring(stolen=REVOKED)
    seals = [forge.seal(run(1, by="stolen"), 1500), forge.seal(run(2), 1500, name="other.seal")]
    case = forge.load(run(1, by="stolen") + run(2), seals=seals)
    assert found(case) == [("misdated_seal", "r2", 0)]
    assert [seal.valid for seal in case.integrity.seals] == [True, False]


@pytest.mark.parametrize("sequence", [2, 4])
@pytest.mark.parametrize("key", ["stolen", "stranger"])
@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_late_event_that_the_seal_does_not_cover_cannot_void_it(
    forge, sequence, key, is_replaced
):
    forge.keyring(stolen=REVOKED)
    events = run(1, by="stolen") + run(2, by="stolen")
    seal, place = forge.seal(events, 3000), 5 + sequence
    late = signed(events[place] | {"timestamp": at(9000), "key_id": key}, key)
    events[place : place + is_replaced] = [late]
    case = forge.load(events, seals=seal)
    assert {run_id for _, run_id, _ in found(case)} == {"r2"}
    assert "misdated_seal" not in case.integrity.finding_counts
    assert case.integrity.verified_events == len(events) - 1


@pytest.mark.parametrize("is_future", [False, True])
def test_a_misdated_seal_still_shows_what_was_removed(forge, is_future):
    seal = forge.seal(run(1) + run(2) + run(3), from_now(3600) if is_future else 0)
    case = forge.load(run(1) + run(3)[:3], seals=seal)
    assert [each for each in found(case) if each[0] != "misdated_seal"] == [
        ("missing_run", "r2", None),
        ("truncated", "r3", 2),
    ]


def test_no_seal_is_made_over_events_from_the_future(forge):
    key, seal = oag.SigningKey.generate(), forge.folder / "new.seal"
    with pytest.raises(oag.ForensicsError, match="event 0 of the run r2 is dated"):
        forge.load(run(1) + run(2, timestamp=at(from_now(3600)))).seal(key, seal)
    assert not seal.exists()
    forge.load(run(1, timestamp=at(from_now(ALLOWANCE - 10)))).seal(key, seal)
    assert seal.exists()


def test_sealing_a_broken_ledger_raises_the_documented_error(forge):
    with pytest.raises(oag.InputError, match="because it is broken"):
        forge.load(run(1)[1:]).seal(oag.SigningKey.generate(), forge.folder / "new.seal")
