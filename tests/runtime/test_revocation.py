"""A key is revoked while a run is open."""

import os
from datetime import UTC, datetime

import pytest

import oag_forensics as oag
from tests.forge import at, found, private
from tests.runtime.world import Order, World

REVOKED = f"revoked_at = {at(2000)}"
ANAS_NEW_KEY = 'role = "approver"\nactor = "ana"'


def paying(run):
    return run.call("pay", Order(amount=10))


@pytest.fixture
def world(forge):
    """A run that Ana has approved. Some tests leave it broken, as a revocation does."""
    made = World(forge)
    made.start(paying)
    made.sleep(1000)
    made.approve("ana")
    yield made
    made.writer.close()


def restart(world, key="runtime", seal=None):
    world.writer.close()
    world.shared["seals"] = seal or ()
    world.writer = oag.Writer(world.forge.ledger, oag.SigningKey(private(key)), **world.shared)


@pytest.mark.parametrize("change", [REVOKED, f"not_after = {at(1)}"])
@pytest.mark.parametrize("is_live", [True, False])
def test_a_revoked_approval_allows_nothing_until_it_is_given_again(world, is_live, change):
    world.forge.keyring(ana=change, ana2=ANAS_NEW_KEY)
    if not is_live:
        restart(world)
    assert (world.resume().status, world.reached) == ("waiting", [])
    with pytest.raises(oag.WriteError, match="cannot verify event 3"):
        world.writer.history("r")
    with world.approver("ana2") as ana:
        [request] = ana.pending()
        assert request.approvals_lacking == 1
        ana.approve(request)
    assert (world.resume().status, world.tools_reached) == ("completed", ["pay"])


def test_a_revocation_just_before_the_attempt_is_seen(world):
    world.tool_options = {"rules": [lambda order: bool(world.forge.keyring(ana=REVOKED))]}
    assert (world.resume().status, world.reached) == ("waiting", [])


def test_a_rejection_under_a_revoked_key_still_stops_the_action(world):
    world.approve("lee", reject="no")
    world.forge.keyring(lee=REVOKED)
    assert (world.resume().status, world.reached) == ("abandoned", [])


def test_an_open_writer_and_an_open_approver_stop_signing_with_a_revoked_key(world):
    with world.approver("lee") as lee:
        [request] = lee.pending()
        world.forge.keyring(lee=REVOKED)
        with pytest.raises(oag.WriteError, match="lee is revoked"):
            lee.approve(request)
    world.forge.keyring(runtime=REVOKED)
    with pytest.raises(oag.WriteError, match="runtime is revoked"):
        world.writer.start_run(actor="gus")


@pytest.mark.parametrize("revoked", ["ana", "runtime"])
@pytest.mark.parametrize("ending", ["completed", "abandoned"])
def test_a_sealed_run_goes_on_after_a_revocation(world, revoked, ending):
    seal = world.forge.seal(world.events(), 1500)
    world.forge.keyring(**{revoked: REVOKED}, runtime2="")
    world.sleep(2000)
    restart(world, "runtime2", seal)
    outcome = world.resume() if ending == "completed" else world.runtime.abandon("r", "over")
    assert (outcome.status, found(world.forge.load(seals=seal))) == (ending, [])


@pytest.mark.parametrize(
    ("sealed", "seconds", "key", "revoked_at"),
    [
        (3, 1500, "audit", 2000),  # before the approval was written
        (4, 2500, "audit", 2000),  # after the revocation
        (4, 600, "audit", 2000),  # dated before the approval that it covers
        (4, 1500, "runtime", 2000),  # not by a sealer
        (4, 10**10, "audit", 10**11),  # dated in the future
    ],
)
def test_a_seal_that_proves_nothing_revives_no_approval(world, sealed, seconds, key, revoked_at):
    seal = world.forge.seal(world.events()[:sealed], seconds, key)
    world.forge.keyring(ana=f"revoked_at = {at(revoked_at)}")
    restart(world, seal=seal)
    assert (world.resume().status, world.reached) == ("waiting", [])


@pytest.mark.parametrize(("is_regrown", "cause"), [(False, "stops at event 3"), (True, "differs")])
def test_a_run_that_does_not_match_its_seal_is_not_continued(world, is_regrown, cause):
    approved = world.writer.path.read_bytes()
    world.approve("lee", reject="no")
    seal = world.forge.seal(world.events(), 1500)
    world.forge.write(approved)
    if is_regrown:
        world.approve("lee")
    restart(world, seal=seal)
    with pytest.raises(oag.WriteError, match=cause):
        world.resume()
    assert world.reached == []


@pytest.mark.parametrize("revoked", ["ana", "runtime"])
def test_with_no_seal_the_run_can_be_abandoned_and_stays_broken(world, revoked):
    world.forge.keyring(**{revoked: REVOKED}, runtime2="")
    restart(world, "runtime2")
    if revoked == "runtime":
        with pytest.raises(oag.WriteError, match="can only be abandoned"):
            world.resume()
    assert (world.runtime.abandon("r", "stolen key").status, world.reached) == ("abandoned", [])
    assert {code for code, _, _ in found(world.forge.load())} == {"key_not_valid"}


def test_a_run_with_an_edited_event_cannot_be_abandoned(world):
    world.forge.write(world.writer.path.read_bytes().replace(b'"actor":"ana"', b'"actor":"lee"'))
    restart(world)
    with pytest.raises(oag.WriteError, match="signature does not match"):
        world.runtime.abandon("r", "over")


def test_a_keyring_cut_short_anywhere_stops_the_run_until_it_is_repaired(world):
    keys, before = world.forge.keys, world.writer.path.read_bytes()
    whole = keys.read_text()
    for length in range(0, len(whole.rstrip()), 3):
        keys.write_text(whole[:length])
        with pytest.raises(oag.WriteError, match="can be resumed"):
            world.resume()
    keys.unlink()
    with pytest.raises(oag.WriteError, match="cannot read the keyring"):
        world.resume()
    assert (world.writer.path.read_bytes(), world.reached) == (before, [])
    keys.write_text(whole)
    assert world.resume().status == "completed"


def test_a_keyring_whose_last_key_stays_removed_is_used(world):
    keys = world.forge.keys
    keys.write_text(keys.read_text().rpartition("[[keys]]")[0])
    os.utime(keys, (0, 0))
    assert world.resume().status == "completed"


def test_a_result_is_recorded_though_the_keyring_is_half_saved(world):
    world.behaviour = {"pay": lambda _: world.forge.keys.write_text("[[ke") and None}
    with pytest.raises(oag.WriteError, match="can be resumed"):
        world.resume()
    world.forge.keyring()
    outcome = world.resume()
    assert (outcome.status, outcome.unknown, world.tools_reached) == ("completed", (), ["pay"])


def test_the_approve_command_takes_seals(world, cli):
    world.now = datetime.now(UTC)
    world.start(paying, run_id="s")
    sealed_at = (world.now - datetime.fromisoformat(at(0))).total_seconds()
    seal = world.forge.seal(world.writer.history("s"), sealed_at)
    world.forge.keyring(runtime=f"revoked_at = {at(sealed_at + 1)}")
    oag.SigningKey(private("ana")).save(key := world.forge.folder / "ana.pem")
    command = ["approve", world.forge.ledger, "--keys", world.forge.keys, "--key", key]
    command += ["--payloads", world.payloads]
    assert "s cannot be shown" in cli(*command).stdout
    assert "--run s --action 1  pay" in cli(*command, "--seal", seal).stdout


def test_a_seal_older_than_a_later_event_that_it_covers_revives_no_approval(world):
    world.sleep(7200)
    world.writer.append("r", "note", actor="gus")
    seal = world.forge.seal(world.writer.history("r"), 1500)
    world.forge.keyring(ana=REVOKED)
    restart(world, seal=seal)
    assert (world.resume().status, world.reached) == ("waiting", [])
