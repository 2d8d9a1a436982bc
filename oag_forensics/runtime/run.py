"""The `Run` that a workflow function is given."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import wait
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar, overload

from oag_forensics.ledger.canonical import digest_of
from oag_forensics.ledger.credentials import find_credentials
from oag_forensics.ledger.keyring import DECISIONS
from oag_forensics.ledger.signed import Fields
from oag_forensics.recording.values import from_bytes, to_bytes
from oag_forensics.runtime.actions import Action, Bench
from oag_forensics.runtime.agents import Agent, Answer, Conversation
from oag_forensics.runtime.errors import Diverged, GateFailedError, RefusedError, RunError, Waiting
from oag_forensics.runtime.failures import Failure, describe
from oag_forensics.runtime.providers import Provider
from oag_forensics.runtime.stages import Gate, Tool
from oag_forensics.runtime.steps import step_ids
from oag_forensics.runtime.timeouts import in_background
from oag_forensics.runtime.transitions import check_can_complete, target_of

Output = TypeVar("Output")


class Run:
    """Each method is a recorded step. On resuming, a finished step returns what it did before."""

    def __init__(
        self, bench: Bench, gates: Mapping[str, Gate], providers: Sequence[Provider]
    ) -> None:
        self._bench, self._log, self._rulebook = bench, bench.log, bench.rulebook
        self._gates, self._providers = gates, providers
        self._steps = step_ids()
        self._last_step = "0"
        self._recorded_kinds = _kinds_by_step(self._log.steps.events)
        self._stop: BaseException | None = None
        self._state = self._rulebook.workflow.initial
        self._latest: dict[str, bool] = {}  # each gate's latest verdict, on whatever artifact
        self._verdicts: dict[str, dict[str, Fields]] = defaultdict(dict)  # by digest and gate

    @property
    def id(self) -> str:
        return self._log.run_id

    @property
    def state(self) -> str:
        return self._state

    @property
    def tools(self) -> list[str]:
        """The tools that the policy, the actor and the state allow now."""
        now, registry = self._log.writer.clock(), self._log.start["tools"]
        rules = self._rulebook.read()
        return [name for name in registry if not rules.refusal(name, self._state, now)]

    @overload
    def call(
        self, tool: Tool[Output], request: object, *, idempotency_key: str | None = None
    ) -> Output: ...
    @overload
    def call(self, tool: str, request: object, *, idempotency_key: str | None = None) -> Any: ...
    def call(
        self, tool: Tool[Any] | str, request: object, *, idempotency_key: str | None = None
    ) -> Any:
        """Call a tool. If it needs approval, the workflow stops here until it is resumed."""
        name = tool if isinstance(tool, str) else tool.name
        with self._step("tool", "approval") as step:
            proposal = self._bench.propose(name, request, idempotency_key)
            return Action(self._bench, step, self._state, proposal).perform()

    def ask(self, agent: Agent[Answer], question: object) -> Answer:
        """Get an agent's typed answer. It may call the tools on its allow-list on the way."""
        with self._step("agent") as step:
            return self._conversation(step, agent).ask(question)

    def ask_all(self, agents: Sequence[Agent[Any]], question: object) -> list[Any]:
        """Ask specialists in parallel. The answers are in the order of `agents`."""
        if len({agent.name for agent in agents}) < len(agents):
            raise RefusedError("specialists that run together need different names")
        with self._step(*(f"specialist s{n}" for n in range(1, len(agents) + 1))) as step:
            futures = [
                in_background(partial(self._conversation(f"{step}.s{place}", agent).ask, question))
                for place, agent in enumerate(agents, 1)
            ]
            wait(futures)
            if errors := [error for future in futures if (error := future.exception())]:
                # A stop comes first: the workflow may not go on while a specialist is unfinished.
                raise min(errors, key=lambda e: (isinstance(e, Exception), isinstance(e, Waiting)))
            return [future.result() for future in futures]

    def once(self, compute: Callable[[], object]) -> Any:
        """Record a value that would differ on resuming, such as the time. Returns it as JSON."""
        with self._step("value") as step:
            if not self._log.steps.of(step, "value."):
                self._log.check_current(step)
                self._log.record(step, "value.recorded", **self._computed(step, compute))
            [event] = self._log.steps.of(step, "value.")
            if "error" in event:
                raise RunError(event["error"])
            return from_bytes(self._log.vault.get(event["output_digest"]))

    def advance(self, transition: str, /, **inputs: object) -> None:
        """Take a named transition, with the inputs that the next state needs."""
        with self._step("state") as step:
            is_new = not self._log.steps.of(step, "state.changed")
            workflows = self._rulebook.read().workflows() if is_new else [self._rulebook.workflow]
            target, *others = (
                target_of(each, self._state, transition, inputs, self._latest) for each in workflows
            )
            if others and others != [target]:
                raise RefusedError(f"the policy has changed where {transition} leads")
            recorded = self._log.steps.of(step, "state.changed")
            earlier = recorded[0].get("inputs", {}) if recorded else {}
            digests = {
                name: self._store(v, earlier.get(name)) for name, v in inputs.items()
            } or None
            change = {"transition": transition, "to_state": target, "inputs": digests}
            self._record_once(step, "state.changed", change, from_state=self._state)
            self._state = target

    def validate(self, artifact_type: str, artifact: object) -> bool:
        """Run every gate that the policy requires of this type, and say whether all passed."""
        with self._step("validation") as step:
            return not self._check(
                step, artifact_type, self._as_checked(step, artifact), again=True
            )

    def problems(self, artifact: object) -> dict[str, str]:
        """Each gate that this artifact failed, with the reason: feedback for another attempt."""
        failed = self._failed(digest_of(self._log.vault.clean(artifact)))
        return {
            event["gate"]: "\n".join([event["reason"], *self._outputs([event])]) for event in failed
        }

    def deliver(self, artifact_type: str, artifact: object) -> None:
        """Record the artifact as delivered, if every gate passes. Gates not yet run are run now."""
        with self._step("validation") as step:
            payload = self._as_checked(step, artifact)
            if failed := self._check(step, artifact_type, payload, again=False):
                reasons = "; ".join(f"{event['gate']}: {event['reason']}" for event in failed)
                output = "\n".join(self._outputs(failed))
                raise GateFailedError(f"the {artifact_type} failed {reasons}", output)
        with self._step("artifact") as step:
            subject = {"artifact_type": artifact_type, "artifact_digest": digest_of(payload)}
            self._record_once(step, "artifact.delivered", subject)

    def _execute(self, workflow: Callable[["Run", Any], Any], request: object) -> Any:
        """The workflow's result, once it has ended in a final state and where its record does."""
        try:
            result = workflow(self, request)
            if inspect.iscoroutine(result) or inspect.isgenerator(result):
                result.close()
                raise TypeError("a workflow is an ordinary function, not async and no generator")
            for rules in self._rulebook.read().workflows():
                check_can_complete(rules, self._state, self._latest)
        except Exception as error:
            # Code that fails where it once went on has changed; that must not cost the run.
            if not self._stop and self._is_behind_its_record():
                raise Diverged(
                    f"after step {self._last_step} it raised {describe(error)}"
                ) from error
            raise
        finally:
            if self._stop:
                raise self._stop
        if self._is_behind_its_record():
            raise Diverged(f"it ends after step {self._last_step}, but the record goes on")
        return result

    def _is_behind_its_record(self) -> bool:
        return (self._bench.recording or self._log.steps).is_behind(self._last_step)

    @contextmanager
    def _step(self, *kinds: str) -> Iterator[str]:
        """The next step, whose record may hold only these `kinds` of work.

        Once a step has stopped the workflow, no other runs: not even in a `finally`.
        """
        if self._stop:
            raise self._stop
        self._last_step = next(self._steps)
        try:
            if others := self._recorded_kinds[self._last_step].difference(kinds):
                raise Diverged(
                    f"step {self._last_step} was recorded with {', '.join(sorted(others))} events,"
                    " but the workflow now does something else at that step"
                )
            yield self._last_step
        except Exception:
            raise
        except BaseException as stop:
            self._stop = stop
            raise

    def _computed(self, step: str, compute: Callable[[], object]) -> dict[str, Any]:
        if self._bench.recording is not None:
            if not (recorded := self._bench.recording.of(step, "value.")):
                raise Diverged(f"step {step} computes a value that the recording does not")
            return {name: recorded[0].get(name) for name in ("output_digest", "error")}
        try:
            return {"output_digest": self._store(compute())}
        except Exception as error:
            return {"error": describe(error)}

    def _as_checked(self, step: str, artifact: object) -> bytes:
        """Gates see the stored bytes, so those must be the artifact itself."""
        vault, is_past = self._log.vault, self._log.steps.is_behind(step)
        if is_past and not self._recorded_kinds[step] and not self._has_verdict(artifact):
            vault = vault.with_guesses()  # the step left no record, so it was refused at the time
        payload = vault.clean(artifact)
        if payload != to_bytes(artifact):
            field, kind, _ = next(find_credentials(from_bytes(to_bytes(artifact))), ("", "", ""))
            where = f" ({kind} in {field or 'its text'})" if kind else ""
            raise GateFailedError(f"the artifact holds a credential{where}, so it cannot be stored")
        return payload

    def _has_verdict(self, artifact: object) -> bool:
        return bool(self._verdicts[digest_of(self._log.vault.clean(artifact))])

    def _check(self, step: str, artifact_type: str, payload: bytes, again: bool) -> list[Fields]:
        """The verdicts of the gates that it fails."""
        digest = self._log.vault.put(payload)
        recorded = {event["gate"]: event for event in self._log.steps.of(step, "validation.")}
        if any(event["artifact_digest"] != digest for event in recorded.values()):
            raise Diverged(f"step {step} is recorded for another {artifact_type}")
        required = self._rulebook.read().gates_for(artifact_type)
        if not required:
            raise GateFailedError(f"the policy names no gate for the type {artifact_type!r}")
        if not self._log.steps.is_behind(step):
            for name in required:
                if name not in recorded and (again or name not in self._verdicts[digest]):
                    recorded[name] = self._run_gate(step, name, artifact_type, payload)
        for name, event in recorded.items():
            self._latest[name] = event["type"] == "validation.passed"
            self._verdicts[digest][name] = event
        if not self._verdicts[digest]:
            raise Diverged(f"step {step} checks a {artifact_type} that the record does not")
        return self._failed(digest)

    def _failed(self, digest: str) -> list[Fields]:
        return [e for e in self._verdicts[digest].values() if e["type"] != "validation.passed"]

    def _outputs(self, verdicts: list[Fields]) -> list[str]:
        digests = (event["output_digest"] for event in verdicts if "output_digest" in event)
        return [self._log.vault.get(digest).decode() for digest in digests]

    def _run_gate(self, step: str, name: str, artifact_type: str, payload: bytes) -> Fields:
        vault, gate = self._log.vault, self._gates.get(name)
        seconds = self._log.seconds_left()
        failure = gate.failure(payload, seconds) if gate else Failure("no such gate was given")
        output = failure.excerpt(vault.clean_text) if failure else ""
        return self._log.record(
            step,
            "validation.failed" if failure else "validation.passed",
            gate=name,
            artifact_type=artifact_type,
            artifact_digest=digest_of(payload),
            reason=failure and failure.reason,
            output_digest=vault.put(output.encode()) if output else None,
        )

    def _record_once(self, step: str, type: str, identity: Fields, **more: object) -> None:
        recorded = self._log.steps.of(step, type)
        if not recorded:
            self._log.record(step, type, None, **identity, **more)
            return
        for name, value in self._log.vault.clean_fields(identity).items():
            if recorded[0].get(name) != value:
                raise Diverged(f"step {step} is recorded as a {type} that differs in `{name}`")

    def _conversation(self, step: str, agent: Agent[Answer]) -> Conversation[Answer]:
        return Conversation(self._bench, self._providers, step, self._state, agent)

    def _store(self, value: object, recorded_digest: str | None = None) -> str:
        vault = self._log.vault
        if recorded_digest and recorded_digest == digest_of(vault.with_guesses().clean(value)):
            return recorded_digest
        return vault.put(vault.clean(value))


def _kinds_by_step(events: Sequence[Fields]) -> dict[str, set[str]]:
    """Step 4 has its own events, or an agent's in 4.1 and on, or specialists' in 4.s1.1 and on."""
    kinds: dict[str, set[str]] = defaultdict(set)
    for event in events:
        if isinstance(event.get("step"), str) and event["type"] not in DECISIONS:
            step, *inner = event["step"].split(".")
            if not inner:
                kinds[step].add(event["type"].partition(".")[0])
            else:
                kinds[step].add("agent" if inner[0].isdecimal() else f"specialist {inner[0]}")
    return kinds
