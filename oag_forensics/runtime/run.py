"""The `Run` object that a workflow function receives."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from functools import partial
from typing import Any, TypeVar, overload

from oag_forensics.ledger.canonical import digest_of
from oag_forensics.ledger.credentials import find_credentials
from oag_forensics.ledger.signed import Fields
from oag_forensics.recording.values import from_bytes, to_bytes
from oag_forensics.runtime.actions import Action
from oag_forensics.runtime.agents import Agent, Answer, Conversation
from oag_forensics.runtime.context import RunContext
from oag_forensics.runtime.errors import Diverged, GateFailedError, RefusedError, RunError, Waiting
from oag_forensics.runtime.execution import Execution
from oag_forensics.runtime.failures import Failure, describe
from oag_forensics.runtime.stages import Tool
from oag_forensics.runtime.timeouts import in_background
from oag_forensics.runtime.transitions import target_of

Output = TypeVar("Output")


class Run:
    """The steps that a workflow can take.

    Each step is recorded. When a run is resumed, a finished step returns or raises what it did
    before, without doing the work again.
    """

    def __init__(self, context: RunContext, execution: Execution) -> None:
        self._context, self._log, self._policy = context, context.log, context.policy
        self._execution, self._step = execution, execution.step
        self._verdicts: dict[str, dict[str, Fields]] = defaultdict(dict)  # by digest and gate

    @property
    def id(self) -> str:
        return self._log.run_id

    @property
    def state(self) -> str:
        return self._execution.state

    @property
    def tools(self) -> list[str]:
        """The tools that the policy, the actor and the state allow now."""
        now, registry = self._log.writer.clock(), self._log.start["tools"]
        rules = self._policy.read()
        return [name for name in registry if not rules.refusal(name, self.state, now)]

    @overload
    def call(
        self, tool: Tool[Output], request: object, *, idempotency_key: str | None = None
    ) -> Output: ...
    @overload
    def call(self, tool: str, request: object, *, idempotency_key: str | None = None) -> Any: ...
    def call(
        self, tool: Tool[Any] | str, request: object, *, idempotency_key: str | None = None
    ) -> Any:
        """Call a tool and return its output. If it needs approval, the run stops here and waits.

        Args:
            tool: The tool, or its name.
            request: The input, as the tool's model or as JSON data.
            idempotency_key: Your own key for an idempotent tool. By default each call has one.

        Raises:
            RefusedError: The policy or the tool's rules forbid the call.
            ApprovalDeniedError: A person rejected the call, or the time to approve it ran out.
            ToolError: The tool failed and had no effect.
            OutcomeUnknownError: A mutation may have taken effect, or its output is unusable.
        """
        name = tool if isinstance(tool, str) else tool.name
        with self._step("tool", "approval") as step:
            proposal = self._context.propose(name, request, idempotency_key)
            return Action(self._context, step, self.state, proposal).perform()

    def ask(self, agent: Agent[Answer], question: object) -> Answer:
        """Ask an agent a question, which may be any JSON value or model, and return its answer.

        Raises:
            ModelFailedError: No provider gave a usable answer.
            ApprovalDeniedError: A tool call that the model made was not approved.
            OutcomeUnknownError: A mutation that the model called has an unknown outcome.
        """
        with self._step("agent") as step:
            return Conversation(self._context, step, self.state, agent).ask(question)

    def ask_all(self, agents: Sequence[Agent[Any]], question: object) -> list[Any]:
        """Ask several agents, called specialists, in parallel. Return their answers in order.

        Raises:
            RunError: Two of the agents have the same name, or one of them failed as in `ask`.
        """
        if len({agent.name for agent in agents}) < len(agents):
            raise RefusedError("specialists that run together need different names")
        with self._step(*(f"specialist s{n}" for n in range(1, len(agents) + 1))) as step:
            conversations = [
                Conversation(self._context, f"{step}.s{number}", self.state, agent)
                for number, agent in enumerate(agents, 1)
            ]
            futures = [in_background(partial(each.ask, question)) for each in conversations]
            wait(futures)
            if errors := [error for future in futures if (error := future.exception())]:
                # Raise a `Stop` in preference to an error that the workflow could catch, because it
                # must not go on while a specialist is unfinished.
                raise min(errors, key=lambda e: (isinstance(e, Exception), isinstance(e, Waiting)))
            return [future.result() for future in futures]

    def once(self, compute: Callable[[], object]) -> Any:
        """Record a value that would differ on resuming, such as the time. Return it as JSON data.

        Raises:
            RunError: `compute` raised an exception.
        """
        with self._step("value") as step:
            if not self._log.steps.events_of(step, "value."):
                self._log.check_is_latest_step(step)
                self._log.record(step, "value.recorded", **self._computed(step, compute))
            [event] = self._log.steps.events_of(step, "value.")
            if "error" in event:
                raise RunError(event["error"])
            return from_bytes(self._log.store.get(event["output_digest"]))

    def advance(self, transition: str, /, **inputs: object) -> None:
        """Take a transition of the policy, with the `inputs` that the next state needs.

        Raises:
            RefusedError: There is no such transition, an input is missing, or a gate in the
                current state's `done_when` has not passed.
        """
        with self._step("state") as step:
            recorded = self._log.steps.events_of(step, "state.changed")
            workflows = [self._policy.workflow] if recorded else self._policy.read().workflows()
            verdicts = self._execution.latest_verdicts
            target, *others = (
                target_of(each, self.state, transition, inputs, verdicts) for each in workflows
            )
            if others and others != [target]:
                raise RefusedError(f"the policy has changed where {transition} leads")
            earlier = recorded[0].get("inputs", {}) if recorded else {}
            digests = {name: self._put(value, earlier.get(name)) for name, value in inputs.items()}
            change = {"transition": transition, "to_state": target, "inputs": digests or None}
            self._record_once(step, "state.changed", change, from_state=self.state)
            self._execution.state = target

    def validate(self, artifact_type: str, artifact: object) -> bool:
        """Run every gate that the policy requires for this type, and return whether all passed.

        Raises:
            GateFailedError: The policy has no gate for the type, or the artifact has a credential.
        """
        with self._step("validation") as step:
            payload = self._artifact_payload(step, artifact)
            return not self._run_gates(step, artifact_type, payload, rerun=True)

    def problems(self, artifact: object) -> dict[str, str]:
        """The reason from each gate that this artifact failed, as feedback for another draft."""
        failed = self._failed_verdicts(digest_of(self._log.store.encode(artifact)))
        return {
            event["gate"]: "\n".join([event["reason"], *self._outputs([event])]) for event in failed
        }

    def deliver(self, artifact_type: str, artifact: object) -> None:
        """Run the gates that have not yet checked the artifact, and record it as delivered.

        Raises:
            GateFailedError: A gate failed, or the artifact cannot be checked, as in `validate`.
        """
        with self._step("validation") as step:
            payload = self._artifact_payload(step, artifact)
            if failed := self._run_gates(step, artifact_type, payload, rerun=False):
                reasons = "; ".join(f"{event['gate']}: {event['reason']}" for event in failed)
                output = "\n".join(self._outputs(failed))
                raise GateFailedError(f"the {artifact_type} failed {reasons}", output)
        with self._step("artifact") as step:
            subject = {"artifact_type": artifact_type, "artifact_digest": digest_of(payload)}
            self._record_once(step, "artifact.delivered", subject)

    def _computed(self, step: str, compute: Callable[[], object]) -> dict[str, Any]:
        if self._context.replayed is not None:
            if not (recorded := self._context.replayed.events_of(step, "value.")):
                raise Diverged(f"step {step} computes a value, but the original run did not")
            return {name: recorded[0].get(name) for name in ("output_digest", "error")}
        try:
            return {"output_digest": self._put(compute())}
        except Exception as error:
            return {"error": describe(error)}

    def _artifact_payload(self, step: str, artifact: object) -> bytes:
        """Gates check the stored bytes, so an artifact that redaction would change is refused."""
        store, is_past = self._log.store, self._log.steps.has_gone_past(step)
        if is_past and not self._execution.recorded_kinds[step] and not self._has_verdict(artifact):
            # The run went on without recording this step, so an earlier release refused the
            # artifact under its stricter redaction. A resumed run must refuse it again.
            store = store.with_legacy_redaction()
        payload = store.encode(artifact)
        if payload != to_bytes(artifact):
            field, kind, _ = next(find_credentials(from_bytes(to_bytes(artifact))), ("", "", ""))
            where = f" ({kind} in {field or 'its text'})" if kind else ""
            raise GateFailedError(f"the artifact holds a credential{where}, so it cannot be stored")
        return payload

    def _has_verdict(self, artifact: object) -> bool:
        return bool(self._verdicts[digest_of(self._log.store.encode(artifact))])

    def _run_gates(
        self, step: str, artifact_type: str, payload: bytes, rerun: bool
    ) -> list[Fields]:
        """Return the failing verdicts. `rerun` also runs gates that have seen this artifact."""
        digest = self._log.store.put(payload)
        events = self._log.steps.events_of(step, "validation.")
        recorded = {event["gate"]: event for event in events}
        if any(event["artifact_digest"] != digest for event in recorded.values()):
            raise Diverged(f"step {step} is recorded for another {artifact_type}")
        required = self._policy.read().gates_for(artifact_type)
        if not required:
            raise GateFailedError(f"the policy names no gate for the type {artifact_type!r}")
        if not self._log.steps.has_gone_past(step):
            for name in required:
                if name not in recorded and (rerun or name not in self._verdicts[digest]):
                    recorded[name] = self._run_gate(step, name, artifact_type, payload)
        for name, event in recorded.items():
            self._execution.latest_verdicts[name] = event["type"] == "validation.passed"
            self._verdicts[digest][name] = event
        if not self._verdicts[digest]:
            raise Diverged(f"step {step} checks a {artifact_type} that has no recorded verdict")
        return self._failed_verdicts(digest)

    def _failed_verdicts(self, digest: str) -> list[Fields]:
        return [e for e in self._verdicts[digest].values() if e["type"] != "validation.passed"]

    def _outputs(self, verdicts: list[Fields]) -> list[str]:
        digests = (event["output_digest"] for event in verdicts if "output_digest" in event)
        return [self._log.store.get(digest).decode() for digest in digests]

    def _run_gate(self, step: str, name: str, artifact_type: str, payload: bytes) -> Fields:
        store, gate = self._log.store, self._context.gates.get(name)
        seconds = self._log.seconds_left()
        failure = gate.failure(payload, seconds) if gate else Failure("no such gate was given")
        output = failure.excerpt(store.redact_text) if failure else ""
        return self._log.record(
            step,
            "validation.failed" if failure else "validation.passed",
            gate=name,
            artifact_type=artifact_type,
            artifact_digest=digest_of(payload),
            reason=failure and failure.reason,
            output_digest=store.put(output.encode()) if output else None,
        )

    def _record_once(self, step: str, type: str, identity: Fields, **more: object) -> None:
        recorded = self._log.steps.events_of(step, type)
        if not recorded:
            self._log.record(step, type, None, **identity, **more)
            return
        for name, value in self._log.store.redact_fields(identity).items():
            if recorded[0].get(name) != value:
                raise Diverged(f"step {step} is recorded as a {type} that differs in `{name}`")

    def _put(self, value: object, recorded_digest: str | None = None) -> str:
        """Store the value, unless an earlier version already stored it as `recorded_digest`."""
        store, legacy = self._log.store, self._log.store.with_legacy_redaction()
        if recorded_digest and recorded_digest == digest_of(legacy.encode(value)):
            return recorded_digest
        return store.put(store.encode(value))
