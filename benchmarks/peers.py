"""Other Python verifiers, each on its own format. Needs the `bench` extra.

A peer is timed from its file to its verdict, without its start-up; we are timed as a whole process.
"""

import ai_audit
import obsigna
from obsigna.receipt import create, types

from timing import command, report, timed

RECEIPTS = 100_000


def _ai_audit_trail(subject):
    ai_audit.init_audit_config(ai_audit.AuditConfig(signing_key_hex="07" * 32))
    store, path, count = ai_audit.ReceiptStore(), subject.folder / "decisions.txt", 20_000
    for number in range(count):
        collector = ai_audit.ReceiptCollector(trace_id=f"t{number}", tenant_id="acme")
        collector.set_input("question")
        collector.set_output("answer")
        collector.set_action(ai_audit.ReceiptAction.ALLOW)
        collector.emit(store)
        collector.cleanup()
    path.write_text(
        "\n".join(each.model_dump_json() for each in store.get_by_tenant("acme", limit=count))
    )

    def verify():
        chain = list(
            map(ai_audit.DecisionReceipt.model_validate_json, path.read_bytes().splitlines())
        )
        assert len(chain) == count
        assert ai_audit.verify_chain(chain, ai_audit.get_verify_key_hex()).valid

    theirs, ours = count / timed(verify), subject.events / subject.verify_seconds
    report(
        "ai-audit-trail",
        f"{theirs:,.0f} events/s",
        f"`verify` is {ours / theirs:.1f} times as fast",
    )


def _receipt_lines(key):
    previous = None
    for number in range(1, RECEIPTS + 1):
        wanted = create.CreateReceiptInput(
            issuer=types.Issuer(id="did:agent:a"),
            principal=types.Principal(id="did:user:gus"),
            action=create.ActionInput(type="data.api.read", risk_level="low"),
            outcome=types.Outcome(status="success"),
            chain=types.Chain(sequence=number, previous_receipt_hash=previous, chain_id="c"),
            terminal=number == RECEIPTS,
        )
        receipt = obsigna.sign_receipt(
            obsigna.create_receipt(wanted), key.private_key, "did:agent:a#1"
        )
        previous = obsigna.hash_receipt(receipt)
        yield receipt.model_dump_json(by_alias=True, exclude_none=number > 1)


def _obsigna(subject):
    key, path = obsigna.generate_key_pair(), subject.folder / "receipts.jsonl"
    path.write_text("\n".join(_receipt_lines(key)))
    path.with_suffix(".pem").write_text(key.public_key)

    def verify():
        chain = list(map(types.AgentReceipt.model_validate_json, path.read_bytes().splitlines()))
        assert obsigna.verify_chain(chain, key.public_key).valid

    theirs, ours = timed(verify), command("verify", path, "--keys", path.with_suffix(".pem"))
    report(
        f"obsigna on {RECEIPTS:,} receipts",
        f"{theirs:.1f} s",
        f"`verify` is {theirs / ours:.1f} times as fast",
    )


def measure(subject):
    _ai_audit_trail(subject)
    _obsigna(subject)
