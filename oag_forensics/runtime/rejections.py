"""What a rejection that names no action applies to. Another approval tool may write one."""

from oag_forensics.ledger.signed import Fields
from oag_forensics.runtime.progress import REFUSALS, Progress


def is_unnamed_rejection(event: Fields) -> bool:
    return event["type"] in REFUSALS and not _is_given(event.get("action_id"))


def stops_call(rejection: Fields, call: Fields) -> bool:
    """Whether the rejection gives a tool or an input, and each that it gives matches the call."""
    subject = _subject(rejection)
    return bool(subject) and all(call.get(name) == value for name, value in subject.items())


def stops_action(rejection: Fields, action: Progress) -> bool:
    """For an action proposed before it. One that names nothing stops all that wait for approval."""
    if _subject(rejection):
        return any(stops_call(rejection, event) for event in action.events if "step" in event)
    return action.first("approval.requested") is not None and not action.attempts


def _subject(rejection: Fields) -> dict[str, str]:
    names = ("tool", "input_digest")
    return {name: rejection[name] for name in names if _is_given(rejection.get(name))}


def _is_given(value: object) -> bool:
    """A field that is empty, or of the wrong type, reads as missing."""
    return isinstance(value, str) and value != ""
