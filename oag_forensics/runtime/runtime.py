"""Starting, resuming and replaying workflows."""

import inspect
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal, TypeVar

from filelock import FileLock, Timeout

from oag_forensics._util.files import StrPath
from oag_forensics._util.text import did_you_mean
from oag_forensics.errors import InputError, WriteError
from oag_forensics.ledger.canonical import canonical, digest_of
from oag_forensics.ledger.locations import local_path
from oag_forensics.ledger.payloads import PayloadStore
from oag_forensics.ledger.signed import ENDINGS, Fields
from oag_forensics.ledger.writer import Writer
from oag_forensics.policy import Policy
from oag_forensics.recording.redaction import Vault
from oag_forensics.recording.values import annotation_of, from_bytes, typed
from oag_forensics.runtime.actions import Bench
from oag_forensics.runtime.errors import (
    ApprovalDeniedError,
    Diverged,
    OutOfTime,
    RunError,
    Unrecorded,
    Waiting,
)
from oag_forensics.runtime.failures import describe
from oag_forensics.runtime.log import RunLog
from oag_forensics.runtime.progress import actions_in
from oag_forensics.runtime.providers import Provider, RecordedProvider
from oag_forensics.runtime.rules import Rulebook
from oag_forensics.runtime.run import Run
from oag_forensics.runtime.stages import Gate, Tool
from oag_forensics.runtime.steps import Steps

Workflow = Callable[[Run, Any], Any]
Stage = TypeVar("Stage", Tool[Any], Gate)


@dataclass(frozen=True)
class Outcome:
    """`unknown` names the actions whose effect must be looked up in the outside system."""

    run_id: str
    status: Literal["completed", "failed", "abandoned", "waiting"]
    reason: str | None = None
    result: Any = None
    error: BaseException | None = None
    unknown: tuple[str, ...] = ()


class Runtime:
    """Runs workflows under a policy. A workflow is a function of a `Run` and one input.

    `providers` are tried in order. `secrets` are values to redact beside those that look like
    credentials.
    """

    def __init__(
        self,
        writer: Writer,
        *,
        policy: StrPath,
        payloads: StrPath,
        tools: Iterable[Tool[Any]] = (),
        gates: Iterable[Gate] = (),
        providers: Sequence[Provider] = (),
        secrets: Iterable[str] = (),
        approval_lasts: timedelta = timedelta(days=1),
        sleep: Callable[[float], object] = time.sleep,
    ) -> None:
        self.writer = writer
        # A link stays unresolved, since a deployment may switch it to a new policy.
        self._policy_path = local_path(policy, "policy").absolute()
        store = PayloadStore(local_path(payloads, "payload folder").resolve(), writer.fsync)
        self._vault = Vault(store, [secrets] if isinstance(secrets, str) else list(secrets))
        self._tools, self._gates, self._providers = _by_name(tools), _by_name(gates), providers
        self._approval_lasts, self._sleep = approval_lasts, sleep
        self._policy()

    def start(
        self,
        workflow: Workflow,
        request: object,
        *,
        actor: str,
        tenant: str | None = None,
        read_only: bool = False,
        knowledge_sources: Sequence[str] = (),
        run_id: str | None = None,
        name: str | None = None,
    ) -> Outcome:
        """Run until the workflow ends or waits. `name` is the policy's, if not the function's."""
        policy, name = self._policy(), name or workflow.__name__
        if name not in policy.workflows:
            hint = did_you_mean(name, policy.workflows)
            raise InputError(f"the policy has no workflow {name!r}{hint}")
        input_type = _input_type(workflow)
        try:
            payload = self._vault.clean(typed(request, input_type))
            from_bytes(payload, input_type)
        except ValueError as error:
            raise InputError(f"the input of {name} is {error}") from None
        offered = {tool for state in policy.workflows[name].states.values() for tool in state.tools}
        registry = [
            tool
            for tool in sorted(offered & self._tools.keys())
            if policy.may_call(actor, tool, self.writer.clock())
            and not (read_only and policy.tools[tool].mutates)
        ]
        run_id = self._begin(
            policy,
            run_id,
            actor=actor,
            workflow=name,
            tenant=tenant,
            input_digest=self._vault.store.put(payload),
            tools=registry,
            read_only=read_only or None,
            knowledge_sources=list(knowledge_sources) or None,
        )
        return self.resume(workflow, run_id)

    def resume(self, workflow: Workflow, run_id: str) -> Outcome:
        """Go on from the ledger, after an approval or a kill. An ended run is left alone."""
        with self._sole_executor(run_id) as log:
            self.writer.standing(run_id).check_can_go_on()
            if log.steps.events[-1]["type"] in ENDINGS:
                return _outcome(log)
            if "replay_of" in log.start:
                raise InputError(f"{run_id} is a replay, which would run real tools if resumed")
            return self._execute(workflow, log, self._providers, None)

    def abandon(self, run_id: str, reason: str) -> Outcome:
        """End a run that cannot or should not go on.

        Its signatures and links must hold, though the keys may have been revoked since.
        """
        with self._sole_executor(run_id) as log:
            return self._end(log, "run.abandoned", reason)

    def replay(self, workflow: Workflow, original: str, *, run_id: str | None = None) -> Outcome:
        """Run the workflow against a recorded run, as a new run. Only gates really run.

        It fails at the first step whose tool or input differs from the recording.
        """
        return self.replay_events(workflow, self.writer.history(original), run_id=run_id)

    def replay_events(
        self, workflow: Workflow, events: list[Fields], *, run_id: str | None = None
    ) -> Outcome:
        """As `replay`, for a run of another ledger, whose events the caller has verified."""
        _input_type(workflow)  # a wrong function must not leave an open run
        start, policy = events[0], self._policy()
        if "input_digest" not in start or start.get("workflow") not in policy.workflows:
            raise InputError(f"{start['run_id']} is no run of a workflow in this policy")
        kept = {name: start.get(name) for name in ("actor", "workflow", "tenant", "input_digest")}
        tools = [name for name in start.get("tools") or () if name in self._tools]
        run_id = self._begin(policy, run_id, replay_of=start["run_id"], tools=tools, **kept)
        with self._sole_executor(run_id) as log:
            provider = RecordedProvider(events, self._vault.store)
            return self._execute(workflow, log, [provider], Steps(events))

    def _begin(self, policy: Policy, run_id: str | None, **fields: Any) -> str:
        schemas = [self._tools[name].schema for name in fields["tools"]]
        return self.writer.start_run(
            run_id,
            tool_registry_version=digest_of(canonical(schemas))[7:19],
            policy_digest=self._vault.store.put(policy.text.encode()),
            **self._vault.clean_fields(fields),
        )

    def _execute(
        self,
        workflow: Workflow,
        log: RunLog,
        providers: Sequence[Provider],
        recording: Steps | None,
    ) -> Outcome:
        store, policy = self._vault.store, self._policy_path
        rulebook = Rulebook(log.start, store, policy, lambda: log.steps.state)
        bench = Bench(log, rulebook, self._tools, self._approval_lasts, self._sleep, recording)
        try:
            log.deadline = rulebook.read().deadline
            return self._conclude(workflow, Run(bench, self._gates, providers), log)
        except Waiting as stop:
            if recording is not None:
                return self._end(log, "run.abandoned", str(stop))
            return Outcome(log.run_id, "waiting", str(stop), unknown=_unknown(log))
        except OutOfTime as stop:
            return self._end(log, "run.failed", str(stop))
        except Diverged as stop:
            if recording is not None:
                return self._end(log, "run.failed", f"diverged: {stop}", stop)
            raise InputError(f"{log.run_id} cannot be resumed by this workflow: {stop}") from stop
        except Unrecorded as stop:
            raise WriteError(f"{log.run_id} stopped and can be resumed: {stop}") from stop

    def _conclude(self, workflow: Workflow, run: Run, log: RunLog) -> Outcome:
        payload = log.vault.get(log.start["input_digest"])
        input_type = _input_type(workflow)
        try:
            request = from_bytes(payload, input_type)
        except ValueError as error:
            raise Diverged(f"its input is {error}") from None
        try:
            result = run._execute(workflow, request)
        except Exception as error:
            ending = "run.abandoned" if isinstance(error, ApprovalDeniedError) else "run.failed"
            reason = error.reason if isinstance(error, RunError) else describe(error)
            log.check_clock(self.writer.clock())
            return self._end(log, ending, reason, error)
        with log.moment() as now:
            log.steps.add(
                self.writer.append(
                    log.run_id, "run.completed", actor=log.start["actor"], timestamp=now
                )
            )
        return _outcome(log, result=result)

    def _end(
        self, log: RunLog, type: str, reason: str, error: BaseException | None = None
    ) -> Outcome:
        fields = self._vault.clean_fields({"reason": reason})
        log.steps.add(self.writer.append(log.run_id, type, actor=log.start["actor"], **fields))
        return _outcome(log, error=error)

    @contextmanager
    def _sole_executor(self, run_id: str) -> Iterator[RunLog]:
        """Two executors would both call the tool. The system frees this lock after a kill."""
        self.writer.standing(run_id)  # no lock file for a run that does not exist
        path = Path(f"{self.writer.path}.runs", f"{digest_of(run_id.encode())[7:39]}.lock")
        path.parent.mkdir(exist_ok=True)
        lock = FileLock(path, blocking=False)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(f"{run_id} is being executed by another thread or process") from None
        try:
            with closing(RunLog(self.writer, self._vault, run_id)) as log:
                yield log
        finally:
            lock.release()
        if log.steps.events[-1]["type"] in ENDINGS:
            with suppress(OSError):
                path.unlink()

    def _policy(self) -> Policy:
        """The policy in force, once it is known to fit the tools."""
        policy = Policy.load(self._policy_path)
        if line := policy.line_with_credential(self._vault.secrets):
            raise InputError(
                f"line {line} of {self._policy_path} holds a credential,"
                " and the policy is stored with each run"
            )
        for name, tool in self._tools.items():
            tool.check_is_typed()
            if rule := policy.tools.get(name):
                if tool.mutates and not rule.mutates:
                    raise InputError(
                        f"the tool {name} mutates, but the policy says that it does not"
                    )
                if rule.mutates and "operation_id" not in tool.output_type.model_fields:
                    raise InputError(f"{name} is a mutation, so its output needs an operation_id")
        return policy


def _input_type(workflow: Workflow) -> Any:
    try:
        inspect.signature(workflow).bind("run", "input")
    except TypeError:
        raise InputError(
            "a workflow is a function of two arguments: the run and one input"
        ) from None
    return annotation_of(workflow, 1)


def _by_name(stages: Iterable[Stage]) -> dict[str, Stage]:
    named: dict[str, Stage] = {}
    for stage in stages:
        if not isinstance(stage, Tool | Gate):
            raise InputError(f"{stage!r} needs @oag.tool or @oag.gate")
        if named.setdefault(stage.name, stage) is not stage:
            raise InputError(f"two stages have the name {stage.name}")
    return named


def _outcome(log: RunLog, result: object = None, error: BaseException | None = None) -> Outcome:
    last = log.steps.events[-1]
    status = last["type"].removeprefix("run.")
    return Outcome(log.run_id, status, last.get("reason"), result, error, _unknown(log))


def _unknown(log: RunLog) -> tuple[str, ...]:
    actions = actions_in(log.steps.events)
    return tuple(action_id for action_id, action in actions.items() if action.is_unknown)
