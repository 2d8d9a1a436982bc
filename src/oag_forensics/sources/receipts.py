"""Agent Receipts (spec 0.5, section 7). A chain is a run, and a receipt is one tool event."""

from binascii import b2a_base64
from typing import Any, NamedTuple

import orjson

from oag_forensics.ledger.canonical import MalformedError, digest_of, encode
from oag_forensics.ledger.keys import PublicKey
from oag_forensics.ledger.signed import Fields, check_required
from oag_forensics.sources.profiles import decoded
from oag_forensics.sources.reading import Reading

_PROOF_TYPE = "Ed25519Signature2020"
_PROOF_FIELDS = {"type", "created", "verificationMethod", "proofPurpose", "proofValue"}
_TYPE_OF = {"success": "tool.completed", "failure": "tool.failed", "pending": "tool.started"}
_ENDING_OF = {None: "run.completed", "complete": "run.completed", "interrupted": "run.abandoned"}
_ROTATION_RULES = {
    "event_type": "key_rotated",
    "signed_with": "old",
    "old_algorithm": "ed25519",
    "new_algorithm": "ed25519",
}


class Rotation(NamedTuple):
    """A receipt that hands its chain over to a new key, as far as the receipt itself shows."""

    run_id: str
    sequence: int
    old_fingerprint: str
    new_key: PublicKey
    message: bytes
    signature: bytes


def read_receipt(receipt: Fields) -> Reading:
    signature = _signature(receipt.pop("proof", None))
    try:
        message = _signed_form(receipt)
        fields, facts = _mapped(receipt)
    except (KeyError, TypeError, AttributeError) as error:
        raise _wrong(f"`{error.args[0]}`" if isinstance(error, KeyError) else "a part") from None
    check_required(fields, mapped := encode(fields))
    if "keyRotation" in receipt["credentialSubject"]:
        facts["rotation"] = [message.decode(), b2a_base64(signature, newline=False).decode()]
        rotation_of(*facts["rotation"])
    body = mapped[:-1] + b',"receipt":' + message + b"}"
    return fields, message, signature, digest_of(message), body, orjson.dumps(facts).decode()


def rotation_of(message: str, signature: str) -> Rotation:
    subject = orjson.loads(message)["credentialSubject"]
    try:
        told = subject["keyRotation"]
        raw = _multibase(told["new_public_key"])
        if (
            not _ROTATION_RULES.items() <= told.items()
            or digest_of(raw) != told["new_key_fingerprint"]
        ):
            raise ValueError
        place = subject["chain"]["chain_id"], subject["chain"]["sequence"]
        new_key = PublicKey.from_ed25519(raw)
        return Rotation(
            *place,
            told["old_key_fingerprint"],
            new_key,
            message.encode(),
            decoded(signature, "base64"),
        )
    except (KeyError, TypeError, AttributeError, ValueError):
        raise MalformedError("its keyRotation does not follow the protocol") from None


def _wrong(part: str) -> MalformedError:
    return MalformedError(f"in this Agent Receipt, {part} is missing or wrong")


def _multibase(text: str) -> bytes:
    return decoded(text[1:], "base64url") if text[:1] == "u" else b""


def _signature(proof: Any) -> bytes:
    """No signature covers the proof, so it may hold nothing but what the protocol names."""
    if (
        type(proof) is not dict
        or proof.get("type") != _PROOF_TYPE
        or type(proof.get("proofValue")) is not str
    ):
        raise MalformedError(f"this Agent Receipt has no {_PROOF_TYPE} proof")
    if not proof.keys() <= _PROOF_FIELDS:
        raise MalformedError("a field was added to this Agent Receipt's proof")
    if not all(value is None or type(value) is str for value in proof.values()):
        raise MalformedError("a field of this Agent Receipt's proof is not text")
    if proof.get("proofPurpose") not in (None, "assertionMethod"):
        raise MalformedError("this Agent Receipt's proof has another purpose than assertionMethod")
    return _multibase(proof["proofValue"])


def _signed_form(receipt: Fields) -> bytes:
    """RFC 8785, after the protocol's rule that a null is absent, but for the first link."""
    chain = receipt["credentialSubject"]["chain"]
    is_first = chain.setdefault("previous_receipt_hash", None) is None
    message = encode(receipt)
    if message.count(b":null") > is_first:
        _drop_nulls(receipt)
        chain.setdefault("previous_receipt_hash", None)
        message = encode(receipt)
    return message


def _drop_nulls(value: Any) -> None:
    if type(value) is dict:
        for name in [name for name, item in value.items() if item is None]:
            del value[name]
    for item in value.values() if type(value) is dict else value if type(value) is list else ():
        _drop_nulls(item)


def _mapped(receipt: Fields) -> tuple[Fields, Fields]:
    subject = receipt["credentialSubject"]
    action, outcome, chain = subject["action"], subject["outcome"], subject["chain"]
    key, is_terminal = action.get("idempotency_key"), chain.get("terminal", False)
    tool = action.get("tool_name") or action["type"]
    if type(is_terminal) is not bool or ("status" in chain and not is_terminal):
        raise _wrong("`terminal`")
    if outcome["status"] not in _TYPE_OF or chain.get("status") not in _ENDING_OF:
        raise _wrong("`status`")
    if type(receipt["issuer"]["id"]) is not str:
        raise _wrong("the issuer's `id`")
    if key and type(key) is not str:
        raise _wrong("`idempotency_key`")
    fields = {
        "run_id": chain["chain_id"],
        "sequence": chain["sequence"],
        "previous_digest": chain["previous_receipt_hash"],
        "type": _TYPE_OF[outcome["status"]],
        "actor": subject["principal"]["id"],
        "agent": receipt["issuer"]["id"],
        "timestamp": action["timestamp"],
        "action_id": f"{tool}/{key}" if key else action["id"],  # retries share their key
        "tool": tool,
        "idempotency_key": key,
        "input_digest": action.get("parameters_hash"),
        "output_digest": outcome.get("response_hash"),
        "error": outcome.get("error"),
    }
    ending = _ENDING_OF[chain.get("status")] if is_terminal else None
    facts = {"issuer": fields["agent"], "ending": ending, "key": key}
    return {name: value for name, value in fields.items() if value is not None}, facts
