"""A person's side of an approval: see the very operation, then sign or reject with an own key."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

from oag_forensics._util.files import StrPath
from oag_forensics.errors import ForensicsError, InputError, WriteError
from oag_forensics.ledger.keyring import Keyring
from oag_forensics.ledger.keys import SigningKey
from oag_forensics.ledger.locations import file_for
from oag_forensics.ledger.payloads import PayloadStore
from oag_forensics.ledger.signed import ENDINGS, Fields
from oag_forensics.ledger.times import now
from oag_forensics.ledger.writer import Writer
from oag_forensics.recording.redaction import Vault
from oag_forensics.recording.values import from_bytes
from oag_forensics.runtime.errors import Unrecorded
from oag_forensics.runtime.log import time_of
from oag_forensics.runtime.progress import Progress, actions_in
from oag_forensics.runtime.rules import Rulebook
from oag_forensics.runtime.steps import Steps


@dataclass(frozen=True)
class Request:
    """An action that waits. `values` is its input, checked against `input_digest`.

    `evidence` is the run so far. `problem` says why this approver may not decide on it.
    """

    run_id: str
    action_id: str
    tool: str
    destination: str | None
    values: Any
    input_digest: str
    expires_at: datetime
    approvals_lacking: int
    evidence: list[Fields]
    problem: str | None


class Approver:
    """`key` is the person's own; the keyring says whose it is. `policy` is the one in force.

    `seals` vouch for what a key signed before it was revoked.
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
        if not file_for(ledger).is_file():
            raise InputError(f"there is no ledger at {file_for(ledger)}")
        self.payloads, self._policy = PayloadStore(payloads), policy
        self._writer = Writer(ledger, key, keys=keys, seals=seals, fsync=fsync, clock=clock)
        entries = self._writer.keyring.entries_for(self._writer.key.public)
        if (actor := next((entry.actor for entry in entries if entry.actor), None)) is None:
            self.close()
            raise InputError('the keyring does not list this key with role = "approver"')
        self.actor = actor
        self.unreadable: dict[str, str] = {}
        """The open runs that the last `pending()` could not verify, and why."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._writer.close()

    def pending(self, run_id: str | None = None) -> list[Request]:
        """What waits in one run, or in all of them."""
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
        self._decide(request, "approval.granted", reason=reason, expires_at=request.expires_at)

    def reject(self, request: Request, reason: str) -> None:
        self._decide(request, "approval.rejected", reason=reason)

    def _decide(self, seen: Request, type: str, **fields: Any) -> None:
        with self._writer.exclusive():
            moment = self._writer.clock()
            for request in self._requests(seen.run_id, moment):
                if (request.action_id, request.input_digest) == (seen.action_id, seen.input_digest):
                    break
            else:
                raise WriteError("the action no longer waits: it changed, ran, ended or expired")
            if request.problem:
                raise WriteError(request.problem)
            action = actions_in(request.evidence)[request.action_id]
            asked = action.first("approval.requested") or {}
            bound = {
                name: asked.get(name) for name in ("step", "action_id", "tool", "input_digest")
            }
            fields = Vault(self.payloads).clean_fields(fields)
            self._writer.append(
                seen.run_id, type, actor=self.actor, timestamp=moment, **bound, **fields
            )

    def _requests(self, run_id: str, moment: datetime) -> list[Request]:
        events, standing = self._writer.read_run(run_id)
        standing.check_can_go_on()
        if events[-1]["type"] in ENDINGS:
            return []
        requests, steps = [], Steps(events, standing.void)
        for action in steps.actions():
            asked = action.first("approval.requested")
            # Not while an attempt is under way: a rejection could then no longer stop it.
            is_open = action.end is None and not action.is_in_flight
            if asked and "step" in asked and is_open and moment <= time_of(asked, "expires_at"):
                try:
                    requests.append(self._request(asked, action, steps, moment))
                except Unrecorded as stop:
                    raise InputError(str(stop)) from None
        return requests

    def _request(self, asked: Fields, action: Progress, steps: Steps, moment: datetime) -> Request:
        rules = Rulebook(steps.events[0], self.payloads, self._policy).read()
        lacking = rules.approvals_lacking(asked, action.events, self._writer.keyring, moment)
        return Request(
            run_id=asked["run_id"],
            action_id=asked["action_id"],
            tool=asked["tool"],
            destination=asked.get("destination"),
            values=from_bytes(Vault(self.payloads).get(asked["input_digest"])),
            input_digest=asked["input_digest"],
            expires_at=time_of(asked, "expires_at"),
            approvals_lacking=lacking,
            evidence=steps.events,
            problem=rules.approver_problem(self.actor, asked, moment)
            or steps.clock_problem(moment),
        )
