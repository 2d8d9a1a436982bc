"""Agent Receipts (spec 0.5, section 7). A chain is a run, and a receipt is one event."""

from typing import Any, NamedTuple, Self

import orjson

from oag_forensics._util.text import counted
from oag_forensics.ledger.canonical import MalformedError, digest_of, encode
from oag_forensics.ledger.formats.base import SignedEvent
from oag_forensics.ledger.keys import PublicKey
from oag_forensics.ledger.signed import Fields, check_required, decode

_PROOF_TYPE = "Ed25519Signature2020"
_PROOF_FIELDS = {"type", "created", "verificationMethod", "proofPurpose", "proofValue"}
_TYPE_OF = {"success": "tool.completed", "failure": "tool.failed", "pending": "tool.started"}
_ENDING_OF = {None: "run.completed", "complete": "run.completed", "interrupted": "run.abandoned"}
_EVENTS_DROPPED = "agent_receipts.events_dropped"
# The signing daemon writes these about the chain itself, so they are not tool calls.
_NOTICES = (_EVENTS_DROPPED, "agent_receipts.chain_interrupted")
_ROTATION_RULES = {
    "event_type": "key_rotated",
    "signed_with": "old",
    "old_algorithm": "ed25519",
    "new_algorithm": "ed25519",
}


class ReceiptFormat:
    def recognises(self, parsed: Fields) -> bool:
        return "credentialSubject" in parsed

    def read(self, parsed: Fields, line: bytes) -> SignedEvent:
        signature = _signature(parsed.pop("proof", None))
        try:
            receipt, forms = _signed_forms(parsed)
            fields, facts = _fields_and_facts(receipt)
        except KeyError as error:
            raise _invalid(f"`{error.args[0]}`") from None
        except (TypeError, AttributeError):
            raise MalformedError("a field of this Agent Receipt has the wrong type") from None
        check_required(fields, encoded := encode(fields))
        if "keyRotation" in receipt["credentialSubject"]:
            facts["rotation"] = [[form.decode() for form in forms], signature.hex()]
            Rotation.from_facts(*facts["rotation"])  # a malformed rotation rejects the line
        digest, *other_digests = map(digest_of, forms)
        if other_digests:
            facts["other_digests"] = other_digests
        (message, body), *alternatives = [
            (form, b'%s,"receipt":%s}' % (encoded[:-1], form)) for form in forms
        ]
        facts_json = orjson.dumps(facts).decode()
        return SignedEvent(fields, message, signature, digest, body, facts_json, alternatives)

    def claimed_place(self, parsed: Fields) -> tuple[object, object]:
        match parsed:
            case {"credentialSubject": {"chain": dict(chain)}}:
                return chain.get("chain_id"), chain.get("sequence")
        return None, None


class Rotation(NamedTuple):
    """A receipt's claim that a new key signs the rest of its chain. It is not verified yet."""

    old_fingerprint: str
    new_key: PublicKey
    messages: list[bytes]  # the signature is over one of these
    signature: bytes

    @classmethod
    def from_facts(cls, forms: list[str], signature_hex: str) -> Self:
        """The arguments are what `ReceiptFormat.read` stores as `rotation` in `receipt_facts`."""
        try:
            claim = orjson.loads(forms[0])["credentialSubject"]["keyRotation"]
            raw_key = _multibase(claim["new_public_key"])
            follows_rules = _ROTATION_RULES.items() <= claim.items()
            if not follows_rules or digest_of(raw_key) != claim["new_key_fingerprint"]:
                raise ValueError
            old_fingerprint, new_key = claim["old_key_fingerprint"], PublicKey.from_ed25519(raw_key)
        except (KeyError, TypeError, AttributeError, ValueError):
            raise _invalid("`keyRotation`") from None
        messages = [form.encode() for form in forms]
        return cls(old_fingerprint, new_key, messages, bytes.fromhex(signature_hex))

    def is_signed_by(self, key: PublicKey) -> bool:
        return any(key.verifies(message, self.signature) for message in self.messages)


def _invalid(part: str) -> MalformedError:
    return MalformedError(f"in this Agent Receipt, {part} is missing or not valid")


def _multibase(text: str) -> bytes:
    return decode(text[1:], "base64url") if text[:1] == "u" else b""


def _signature(proof: Any) -> bytes:
    """No signature covers the proof, so it may hold nothing but what the protocol names."""
    is_supported = type(proof) is dict and proof.get("type") == _PROOF_TYPE
    if not is_supported or type(proof.get("proofValue")) is not str:
        raise MalformedError(f"this Agent Receipt has no {_PROOF_TYPE} proof")
    if not proof.keys() <= _PROOF_FIELDS:
        raise MalformedError("a field was added to this Agent Receipt's proof")
    if not all(value is None or type(value) is str for value in proof.values()):
        raise MalformedError("a field of this Agent Receipt's proof is not text")
    if proof.get("proofPurpose") not in (None, "assertionMethod"):
        raise MalformedError("this Agent Receipt's proof has a purpose other than assertionMethod")
    return _multibase(proof["proofValue"])


def _signed_forms(receipt: Fields) -> tuple[Fields, list[bytes]]:
    """The receipt without its nulls, and the RFC 8785 forms that its issuer may have signed.

    The protocol treats a null as absent, except for the first link, so that form comes first. The
    Python SDK signs the nulls inside the values of `issuer.runtime`, which is free-form, and other
    issuers sign the receipt as it stands. The forms differ in nulls only.
    """
    is_first = _chain_of(receipt).setdefault("previous_receipt_hash", None) is None
    as_written = encode(receipt)
    if as_written.count(b":null") == is_first:  # the usual case: no null but the first link
        return receipt, [as_written]
    plain = _without_nulls(receipt)
    _chain_of(plain).setdefault("previous_receipt_hash", None)
    forms = [encode(plain)]
    if type(runtime := receipt["issuer"].get("runtime")) is dict:
        kept = {name: value for name, value in runtime.items() if value is not None}
        forms.append(encode(plain | {"issuer": plain["issuer"] | {"runtime": kept}}))
    return plain, list(dict.fromkeys([*forms, as_written]))


def _chain_of(receipt: Fields) -> Any:
    return receipt["credentialSubject"]["chain"]


def _without_nulls(value: Any) -> Any:
    if type(value) is dict:
        return {name: _without_nulls(item) for name, item in value.items() if item is not None}
    return list(map(_without_nulls, value)) if type(value) is list else value


def _fields_and_facts(receipt: Fields) -> tuple[Fields, Fields]:
    """The receipt as one of our events, and the values that `4_receipts.sql` checks."""
    subject = receipt["credentialSubject"]
    action, outcome, chain = subject["action"], subject["outcome"], subject["chain"]
    key, is_terminal = action.get("idempotency_key"), chain.get("terminal", False)
    tool = action.get("tool_name") or action["type"]
    if type(is_terminal) is not bool or ("status" in chain and not is_terminal):
        raise _invalid("`terminal`")
    if outcome["status"] not in _TYPE_OF or chain.get("status") not in _ENDING_OF:
        raise _invalid("`status`")
    if type(receipt["issuer"]["id"]) is not str:
        raise _invalid("the issuer's `id`")
    if key and type(key) is not str:
        raise _invalid("`idempotency_key`")
    fields = {
        "run_id": chain["chain_id"],
        "sequence": chain["sequence"],
        "previous_digest": chain["previous_receipt_hash"],
        "type": action.get("type"),
        "actor": subject["principal"]["id"],
        "agent": receipt["issuer"]["id"],
        "timestamp": action["timestamp"],
        "error": outcome.get("error"),
    }
    if fields["type"] not in _NOTICES:
        fields |= {
            "type": _TYPE_OF[outcome["status"]],
            "action_id": f"{tool}/{key}" if key else action["id"],  # retries share their key
            "tool": tool,
            "idempotency_key": key,
            "input_digest": action.get("parameters_hash"),
            "output_digest": outcome.get("response_hash"),
        }
    ending = _ENDING_OF[chain.get("status")] if is_terminal else None
    facts = {"issuer": fields["agent"], "ending": ending, "idempotency_key": key}
    if dropped := _dropped_events(action):
        facts["dropped"] = dropped
    return {name: value for name, value in fields.items() if value is not None}, facts


def _dropped_events(action: Fields) -> str | None:
    """How many events the receipt says were lost before they reached the signer, in words."""
    match action:
        case {"emitter_metadata": {"drop_count": int(count) | float(count)}} if count >= 0:
            return counted(int(count), "event") if count else None
    return "an unknown number of events" if action.get("type") == _EVENTS_DROPPED else None
