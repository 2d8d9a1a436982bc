from oag_forensics.investigate.differences import field_differences
from oag_forensics.store.masking import Mask
from tests.forge import chain
from tests.investigate.conftest import INPUT_CHANGED, PAID_TWICE


def test_a_diff_shows_versions_divergence_and_fields(incident):
    diff = incident.run(PAID_TWICE).diff(incident.search("INV-20410").run_id[0])
    assert ("tool_registry_version", "8", "7") in list(diff.versions.itertuples(index=False))
    assert diff.first_divergence == {
        "sequence": 14,
        "this": "tool.failed payments.refund",
        "other": "tool.completed payments.refund",
    }
    assert tuple(diff.payloads.iloc[0][["field", "this", "other"]]) == (
        "invoice",
        "INV-20417",
        "INV-20410",
    )


def test_a_changed_input_and_a_double_payment_are_not_as_approved(incident):
    [row] = incident.run(INPUT_CHANGED).approved_against_ran.itertuples()
    assert (row.same, row.field, row.ran) == (False, "account", "ACC-9999")
    paid_twice = incident.run(PAID_TWICE).approved_against_ran
    assert (paid_twice.same.any(), "duplicate_effect" in paid_twice.why.iloc[-1]) == (False, True)


def test_field_differences_tell_types_and_absence_apart():
    assert field_differences({"a": [1, 2], "b": None, "c": 1.0}, {"a": [True], "c": 1}, Mask()) == [
        ("a[0]", 1, True),
        ("a[1]", 2, "(absent)"),
        ("b", None, "(absent)"),
    ]


def test_an_action_is_compared_with_its_own_approval(forge):
    def pair(kind, digest, **more):
        return {"type": kind, "tool": "pay", "input_digest": digest} | more

    steps = [
        pair("approval.granted", "first", action_id="a"),
        pair("approval.granted", "second", action_id="a"),
        pair("tool.started", "second", action_id="a"),
        pair("approval.granted", "third"),
        pair("tool.started", "fourth"),
    ]
    compared = forge.load(chain("r", steps)).run("r").approved_against_ran
    changed = compared[compared.field != ""]
    assert (set(compared.approval), list(changed.approval)) == ({1, 3}, [3])
