"""Agent Receipts (spec 0.5, section 7). A chain is a run, and a receipt is one event."""

from binascii import b2a_base64
from collections.abc import Callable
from typing import Any, NamedTuple

import orjson

from oag_forensics._util.text import counted
from oag_forensics.ledger.canonical import MalformedError, digest_of, encode
from oag_forensics.ledger.formats.profiles import decoded
from oag_forensics.ledger.formats.reading import Reading
from oag_forensics.ledger.keys import PublicKey
from oag_forensics.ledger.signed import Fields, check_required

_PROOF_TYPE = "Ed25519Signature2020"
_PROOF_FIELDS = {"type", "created", "verificationMethod", "proofPurpose", "proofValue"}
_TYPE_OF = {"success": "tool.completed", "failure": "tool.failed", "pending": "tool.started"}
_ENDING_OF = {None: "run.completed", "complete": "run.completed", "interrupted": "run.abandoned"}
_EVENTS_DROPPED = "agent_receipts.events_dropped"
# The signing daemon writes these about the chain itself, so they are no tool calls.
_NOTICES = (_EVENTS_DROPPED, "agent_receipts.chain_interrupted")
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
    messages: list[bytes]  # the signature is over one of these
    signature: bytes


def read_receipt(receipt: Fields, is_signed: Callable[[bytes], bool] | None = None) -> Reading:
    """`is_signed` picks the form that the issuer signed. The default is the protocol's own."""
    signature = _signature(receipt.pop("proof", None))
    try:
        receipt, forms = _signed_forms(receipt)
        fields, facts = _mapped(receipt)
    except (KeyError, TypeError, AttributeError) as error:
        raise _wrong(f"`{error.args[0]}`" if isinstance(error, KeyError) else "a part") from None
    check_required(fields, mapped := encode(fields))
    if "keyRotation" in receipt["credentialSubject"]:
        written = b2a_base64(signature, newline=False).decode()
        facts["rotation"] = [[form.decode() for form in forms], written]
        rotation_of(*facts["rotation"])
    digest, *other_digests = map(digest_of, forms)
    if other_digests:
        facts["other_digests"] = other_digests
    message = next(filter(is_signed, forms), forms[0]) if is_signed else forms[0]
    body = mapped[:-1] + b',"receipt":' + message + b"}"
    return fields, message, signature, digest, body, orjson.dumps(facts).decode()


def rotation_of(messages: list[str], signature: str) -> Rotation:
    subject = orjson.loads(messages[0])["credentialSubject"]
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
            [message.encode() for message in messages],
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


def _signed_forms(receipt: Fields) -> tuple[Fields, list[bytes]]:
    """The receipt without its nulls, and the RFC 8785 forms that its issuer may have signed.

    The protocol treats a null as absent, except for the first link, so that form comes first. The
    Python SDK signs the nulls inside the values of `issuer.runtime`, which is free-form, and other
    issuers sign the receipt as it stands. The forms differ in nulls only.
    """
    is_first = _chain_of(receipt).setdefault("previous_receipt_hash", None) is None
    as_written = encode(receipt)
    if as_written.count(b":null") == is_first:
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
    facts = {"issuer": fields["agent"], "ending": ending, "key": key}
    if dropped := _dropped(action):
        facts["dropped"] = dropped
    return {name: value for name, value in fields.items() if value is not None}, facts


def _dropped(action: Fields) -> str | None:
    """How many events the receipt says were lost before they reached the signer, in words."""
    match action:
        case {"emitter_metadata": {"drop_count": int(count) | float(count)}} if count >= 0:
            return counted(int(count), "event") if count else None
    return "an unknown number of events" if action.get("type") == _EVENTS_DROPPED else None
