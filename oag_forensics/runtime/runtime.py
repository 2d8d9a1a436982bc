"""Starting, resuming and replaying workflows."""

import inspect
import logging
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
from oag_forensics.recording.values import annotation_of, as_type, from_bytes
from oag_forensics.runtime.context import RunContext
from oag_forensics.runtime.errors import (
    ApprovalDeniedError,
    CannotRecord,
    Diverged,
    OutOfTime,
    RunError,
    Waiting,
)
from oag_forensics.runtime.execution import Execution
from oag_forensics.runtime.failures import describe
from oag_forensics.runtime.log import RunLog, RunStore
from oag_forensics.runtime.progress import actions_in
from oag_forensics.runtime.providers import Provider, RecordedProvider
from oag_forensics.runtime.rules import PolicyReader
from oag_forensics.runtime.run import Run
from oag_forensics.runtime.stages import Gate, Tool
from oag_forensics.runtime.steps import Steps

logger = logging.getLogger(__name__)

Workflow = Callable[[Run, Any], Any]
Stage = TypeVar("Stage", Tool[Any], Gate)


@dataclass(frozen=True)
class Outcome:
    """Where a run stands after `start`, `resume`, `replay` or `abandon`.

    Attributes:
        reason: Why the run failed, was abandoned or waits.
        result: What the workflow returned, if this call completed the run.
        error: The exception that ended the run during this call, if any.
        unknown: The ids of actions that may have taken effect. Check them in the outside system.
    """

    run_id: str
    status: Literal["completed", "failed", "abandoned", "waiting"]
    reason: str | None = None
    result: Any = None
    error: BaseException | None = None
    unknown: tuple[str, ...] = ()


class Runtime:
    """Runs workflows under a policy and records them. A workflow takes a `Run` and one input.

    Args:
        writer: The writer of the ledger.
        policy: The policy file. It is read again before each action.
        payloads: The local folder for inputs, outputs and artifacts.
        tools: Functions declared with `@oag.tool`.
        gates: Functions declared with `@oag.gate`.
        providers: Model providers, which are tried in order.
        secrets: Values to redact, in addition to those that are recognised as credentials.
        approval_lasts: How long an action may wait to be approved and run.
        sleep: The function that waits between attempts.

    Raises:
        InputError: The policy is invalid, holds a credential, or contradicts a tool.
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
        # A symbolic link is not resolved, because a deployment may point it at a new policy.
        self._policy_path = local_path(policy, "policy").absolute()
        store = PayloadStore(local_path(payloads, "payload folder").resolve(), writer.fsync)
        self._store = RunStore(store, [secrets] if isinstance(secrets, str) else list(secrets))
        self._tools, self._gates, self._providers = _by_name(tools), _by_name(gates), providers
        self._approval_lasts, self._sleep = approval_lasts, sleep
        self._checked_policy()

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
        """Start a run, and execute the workflow until it ends or waits.

        Args:
            workflow: The workflow function.
            request: Its input.
            actor: The person or service that the run acts for.
            tenant: The customer that the run belongs to.
            read_only: Whether to withhold every tool that mutates.
            knowledge_sources: The names of the sources that the run draws on, for the record.
            run_id: The run's id. By default a new one is made.
            name: The workflow's name in the policy. The default is the function's name.

        Raises:
            InputError: The policy has no such workflow, or the input does not fit its type.
            WriteError: The evidence cannot be written. A run that had started can be resumed.
        """
        policy, name = self._checked_policy(), name or workflow.__name__
        if name not in policy.workflows:
            hint = did_you_mean(name, policy.workflows)
            raise InputError(f"the policy has no workflow {name!r}{hint}")
        input_type = _input_type(workflow)
        try:
            payload = self._store.encode(as_type(request, input_type))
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
            input_digest=self._store.payloads.put(payload),
            tools=registry,
            read_only=read_only or None,
            knowledge_sources=list(knowledge_sources) or None,
        )
        return self.resume(workflow, run_id)

    def resume(self, workflow: Workflow, run_id: str) -> Outcome:
        """Continue a run after an approval or a crash. A run that has ended is left unchanged.

        Raises:
            InputError: The workflow no longer matches the recorded steps, the run is a replay, or
                another thread or process is executing it.
            WriteError: The run does not verify, or its evidence cannot be written.
        """
        with self._exclusive_run(run_id) as log:
            self.writer.verified_chain(run_id).check_can_continue()
            if log.steps.events[-1]["type"] in ENDINGS:
                return _outcome(log)
            if "replay_of" in log.start:
                raise InputError(f"{run_id} is a replay, which would run real tools if resumed")
            return self._execute(workflow, log, self._providers, None)

    def abandon(self, run_id: str, reason: str) -> Outcome:
        """End a run that cannot or should not go on, even if its keys have been revoked.

        Raises:
            InputError: Another thread or process is executing the run.
            WriteError: The run has ended, or one of its signatures or links is wrong.
        """
        with self._exclusive_run(run_id) as log:
            return _end(log, "run.abandoned", reason)

    def replay(self, workflow: Workflow, original: str, *, run_id: str | None = None) -> Outcome:
        """Execute the workflow as a new run, with the recorded results of the run `original`.

        Gates run again, but no tool or model is called. The new run fails at the first step whose
        tool or input differs from the original.

        Raises:
            InputError: The original is not a run of a workflow in this policy.
            WriteError: The original does not verify, or the new run cannot be written.
        """
        return self.replay_events(workflow, self.writer.history(original), run_id=run_id)

    def replay_events(
        self, workflow: Workflow, events: list[Fields], *, run_id: str | None = None
    ) -> Outcome:
        """Like `replay`, for a run of another ledger whose events the caller has verified."""
        _input_type(workflow)  # refuse a wrong function before a run is opened
        start, policy = events[0], self._checked_policy()
        if "input_digest" not in start or start.get("workflow") not in policy.workflows:
            raise InputError(f"{start['run_id']} is not a run of any workflow in this policy")
        kept = {name: start.get(name) for name in ("actor", "workflow", "tenant", "input_digest")}
        tools = [name for name in start.get("tools") or () if name in self._tools]
        run_id = self._begin(policy, run_id, replay_of=start["run_id"], tools=tools, **kept)
        with self._exclusive_run(run_id) as log:
            provider = RecordedProvider(events, self._store.payloads)
            return self._execute(workflow, log, [provider], Steps(events))

    def _begin(self, policy: Policy, run_id: str | None, **fields: Any) -> str:
        schemas = [self._tools[name].schema for name in fields["tools"]]
        return self.writer.start_run(
            run_id,
            tool_registry_version=digest_of(canonical(schemas))[7:19],
            policy_digest=self._store.payloads.put(policy.text.encode()),
            **self._store.redact_fields(fields),
        )

    def _execute(
        self,
        workflow: Workflow,
        log: RunLog,
        providers: Sequence[Provider],
        replayed: Steps | None,
    ) -> Outcome:
        logger.debug("executing a workflow after %d recorded events", len(log.steps.events))
        payloads = self._store.payloads
        policy = PolicyReader(log.start, payloads, self._policy_path, lambda: log.steps.state)
        tools, gates, lasts = self._tools, self._gates, self._approval_lasts
        context = RunContext(log, policy, tools, gates, providers, lasts, self._sleep, replayed)
        try:
            log.deadline = policy.read().deadline
            return self._run_to_the_end(workflow, context)
        except Waiting as stop:
            if replayed is not None:
                return _end(log, "run.abandoned", str(stop))
            logger.debug("the run waits after %d events", len(log.steps.events))
            return Outcome(log.run_id, "waiting", str(stop), unknown=_unknown_actions(log))
        except OutOfTime as stop:
            return _end(log, "run.failed", str(stop))
        except Diverged as stop:
            if replayed is not None:
                return _end(log, "run.failed", f"diverged: {stop}", stop)
            raise InputError(f"{log.run_id} cannot be resumed by this workflow: {stop}") from stop
        except CannotRecord as stop:
            raise WriteError(f"{log.run_id} stopped and can be resumed: {stop}") from stop

    def _run_to_the_end(self, workflow: Workflow, context: RunContext) -> Outcome:
        log, execution = context.log, Execution(context)
        payload = log.store.get(log.start["input_digest"])
        input_type = _input_type(workflow)
        try:
            request = from_bytes(payload, input_type)
        except ValueError as error:
            raise Diverged(f"the recorded input is {error}") from None
        try:
            result = execution.run(lambda: workflow(Run(context, execution), request))
        except Exception as error:
            ending = "run.abandoned" if isinstance(error, ApprovalDeniedError) else "run.failed"
            reason = error.reason if isinstance(error, RunError) else describe(error)
            log.check_clock(self.writer.clock())
            return _end(log, ending, reason, error)
        with log.locked() as now:
            log.end("run.completed", timestamp=now)
        return _outcome(log, result=result)

    @contextmanager
    def _exclusive_run(self, run_id: str) -> Iterator[RunLog]:
        """Lock the run, so that no tool is called twice. The lock is freed if the process dies."""
        self.writer.verified_chain(run_id)  # raises for an unknown run, before a lock file is made
        path = Path(f"{self.writer.path}.runs", f"{digest_of(run_id.encode())[7:39]}.lock")
        path.parent.mkdir(exist_ok=True)
        lock = FileLock(path, blocking=False)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(f"{run_id} is being executed by another thread or process") from None
        try:
            with closing(RunLog(self.writer, self._store, run_id)) as log:
                yield log
        finally:
            lock.release()
        if log.steps.events[-1]["type"] in ENDINGS:
            with suppress(OSError):
                path.unlink()

    def _checked_policy(self) -> Policy:
        """Read the policy in force, and check that it holds no credential and fits the tools."""
        policy = Policy.load(self._policy_path)
        if line := policy.line_with_credential(self._store.secrets):
            raise InputError(
                f"line {line} of {self._policy_path} holds a credential,"
                " which must be removed because the policy is stored with each run"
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
            raise InputError(f"two tools or two gates have the name {stage.name}")
    return named


def _end(log: RunLog, type: str, reason: str, error: BaseException | None = None) -> Outcome:
    log.end(type, **log.store.redact_fields({"reason": reason}))
    return _outcome(log, error=error)


def _outcome(log: RunLog, result: object = None, error: BaseException | None = None) -> Outcome:
    last = log.steps.events[-1]
    status = last["type"].removeprefix("run.")
    logger.debug("the run has %d events and ended as %s", len(log.steps.events), status)
    return Outcome(log.run_id, status, last.get("reason"), result, error, _unknown_actions(log))


def _unknown_actions(log: RunLog) -> tuple[str, ...]:
    actions = actions_in(log.steps.events)
    return tuple(action_id for action_id, action in actions.items() if action.is_unknown)
