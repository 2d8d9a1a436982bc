"""Lets a person see the actions that wait, and approve or reject them with their own key."""

from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any, Self

from oag_forensics._util.files import StrPath
from oag_forensics.errors import ForensicsError, InputError, WriteError
from oag_forensics.ledger.keyring import Keyring
from oag_forensics.ledger.keys import SigningKey
from oag_forensics.ledger.locations import ledger_file_for
from oag_forensics.ledger.payloads import PayloadStore
from oag_forensics.ledger.signed import ENDINGS, Fields
from oag_forensics.ledger.times import now
from oag_forensics.ledger.writer import Writer
from oag_forensics.recording.redaction import RedactingStore
from oag_forensics.recording.values import from_bytes
from oag_forensics.runtime.log import time_of
from oag_forensics.runtime.progress import ActionHistory, actions_in
from oag_forensics.runtime.request import Request
from oag_forensics.runtime.rules import PolicyReader
from oag_forensics.runtime.steps import Steps


class Approver:
    """Lets one person list, approve and reject a ledger's waiting actions. Close it after use.

    Args:
        ledger: The ledger's file or folder.
        key: The person's private key.
        keys: The keyring, which says whose key it is.
        payloads: The payload folder.
        policy: The policy in force. Without it, only each run's original policy is checked.
        seals: Seals that show which events a revoked key signed before its revocation.
        fsync: Whether each decision is flushed to disk.
        clock: The source of the current time.

    Attributes:
        actor: The person that the keyring names for the key.
        unreadable: The open runs that the last `pending()` could not read, each with the reason.

    Raises:
        InputError: There is no such ledger, or the keyring does not list the key as an approver's.
    """

    def __init__(
        self,
        ledger: StrPath,
        key: SigningKey | StrPath,
        *,
        keys: Keyring | StrPath,
        payloads: StrPath,
        policy: StrPath | None = None,
        seals: StrPath | Iterable[StrPath] = (),
        fsync: bool = True,
        clock: Callable[[], datetime] = now,
    ) -> None:
        if not ledger_file_for(ledger).is_file():
            raise InputError(f"there is no ledger at {ledger_file_for(ledger)}")
        self._store, self._policy = RedactingStore(PayloadStore(payloads)), policy
        self._writer = Writer(ledger, key, keys=keys, seals=seals, fsync=fsync, clock=clock)
        entries = self._writer.keyring.entries_for(self._writer.key.public)
        if (actor := next((entry.actor for entry in entries if entry.actor), None)) is None:
            self.close()
            raise InputError('the keyring does not list this key with role = "approver"')
        self.actor = actor
        self.unreadable: dict[str, str] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._writer.close()

    def pending(self, run_id: str | None = None) -> list[Request]:
        """The actions that wait in one run, or in all open runs.

        Raises:
            ForensicsError: The key may no longer sign, or the run `run_id` cannot be verified.
        """
        self._writer.check_can_sign()
        if run_id is not None:
            return self._requests(run_id, self._writer.clock())
        requests, self.unreadable = [], {}
        for each in self._writer.open_runs():
            try:
                requests += self._requests(each, self._writer.clock())
            except ForensicsError as error:
                self.unreadable[each] = str(error)
        return requests

    def approve(self, request: Request, reason: str | None = None) -> None:
        """Sign an approval of exactly this tool and input.

        Raises:
            WriteError: The action no longer waits, or this person may not decide on it.
        """
        self._decide(request, "approval.granted", reason=reason, expires_at=request.expires_at)

    def reject(self, request: Request, reason: str) -> None:
        """Sign a rejection, which is final. Raises `WriteError` as `approve` does."""
        self._decide(request, "approval.rejected", reason=reason)

    def _decide(self, seen: Request, type: str, **fields: Any) -> None:
        with self._writer.exclusive():
            moment = self._writer.clock()
            for request in self._requests(seen.run_id, moment):
                if (request.action_id, request.input_digest) == (seen.action_id, seen.input_digest):
                    break
            else:
                raise WriteError("the action no longer waits: it has changed, run or expired")
            if request.problem:
                raise WriteError(request.problem)
            action = actions_in(request.evidence)[request.action_id]
            asked = action.first("approval.requested") or {}
            bound = {
                name: asked.get(name) for name in ("step", "action_id", "tool", "input_digest")
            }
            fields = self._store.redact_fields(fields)
            self._writer.append(
                seen.run_id, type, actor=self.actor, timestamp=moment, **bound, **fields
            )

    def _requests(self, run_id: str, moment: datetime) -> list[Request]:
        events, chain = self._writer.read_run(run_id)
        chain.check_can_continue()
        if events[-1]["type"] in ENDINGS:
            return []
        requests, steps = [], Steps(events, chain.void)
        for action in steps.actions():
            asked = action.first("approval.requested")
            # An attempt that is under way is not listed, because a rejection could not stop it.
            is_open = action.end is None and not action.is_in_flight
            if asked and "step" in asked and is_open and moment <= time_of(asked, "expires_at"):
                requests.append(self._request(asked, action, steps, moment))
        return requests

    def _request(
        self, asked: Fields, action: ActionHistory, steps: Steps, moment: datetime
    ) -> Request:
        rules = PolicyReader(steps.events[0], self._store.payloads, self._policy).read()
        if isinstance(rules.current, InputError):
            # The rules would raise `CannotRecord`, which only a running workflow handles.
            raise rules.current
        lacking = rules.approvals_lacking(asked, action.events, self._writer.keyring, moment)
        return Request(
            run_id=asked["run_id"],
            action_id=asked["action_id"],
            tool=asked["tool"],
            destination=asked.get("destination"),
            values=from_bytes(self._store.get(asked["input_digest"])),
            input_digest=asked["input_digest"],
            expires_at=time_of(asked, "expires_at"),
            approvals_lacking=lacking,
            evidence=steps.events,
            problem=rules.approver_problem(self.actor, asked, moment)
            or steps.clock_problem(moment),
            _payloads=self._store.payloads,
        )
