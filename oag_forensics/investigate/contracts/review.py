"""A contract against the outputs that were recorded for it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import orjson

from oag_forensics.investigate.contracts.contract import ANY_KEY, Contract
from oag_forensics.investigate.contracts.rules import (
    Defect,
    Evidence,
    Output,
    contract_defects,
    prompt_defects,
)
from oag_forensics.investigate.record import payload_of
from oag_forensics.ledger.payloads import PayloadStore
from oag_forensics.runtime.prompts import tools_named_in
from oag_forensics.store.database import Row
from oag_forensics.store.filters import Names, known_names
from oag_forensics.store.tables import Tables

_CALLS = """
select run_id, sequence, concat_ws(' ', provider, model) as provider, tools, advertised_tools,
       registry, input_digest, output_digest
from events join (select run_id, registry from trusted_runs where replay_of is null) using (run_id)
where type = 'model.completed' and (len($1::text[]) = 0 or list_contains($1::text[], agent))
  and (len($2::text[]) = 0 or list_contains($2::text[], prompt_version))
order by timestamp, run_id, sequence
"""
_PROMPT_FIELDS = ("prompt", "system", "system_prompt", "instructions")


@dataclass(frozen=True)
class ReviewResults:
    """`refused` are recorded outputs of the contract's shape that it would not accept."""

    defects: list[Defect]
    refused: list[Row]
    outputs: int
    withheld: int
    has_policy: bool


def review_outputs(
    contract: Contract, outputs: Iterable[Output], roles: set[str] | None
) -> list[Defect]:
    accepted = [output for output in outputs if contract.refusal(output.value) is None]
    return list(dict.fromkeys(contract_defects(Evidence(contract, accepted, roles))))


def review_ledger(
    tables: Tables,
    store: PayloadStore | None,
    contract: Contract,
    agent: Names,
    prompt_version: Names,
) -> ReviewResults:
    database = tables.trusted
    chosen = [
        known_names(database, agent, "agent", "agent", "events"),
        known_names(database, prompt_version, "prompt version", "prompt_version", "events"),
    ]
    calls: list[Row] = []
    withheld = 0
    for call in database.rows(_CALLS, chosen):
        payload = payload_of(store, call["output_digest"])
        withheld += payload.data is None
        if payload.data is None:
            continue
        output = payload.value
        if any(chosen) or _has_its_shape(contract, output):
            request = payload_of(store, call["input_digest"]).value
            calls.append(
                call | {"output": output, "request": request if isinstance(request, dict) else {}}
            )
    refused = [
        {name: call[name] for name in ("run_id", "sequence", "provider")} | {"reason": reason}
        for call in calls
        if (reason := contract.refusal(call["output"]))
    ]
    roles = (
        {role for policy in tables.policies for role in policy.roles} if tables.policies else None
    )
    outputs = [Output(call["output"], call["provider"], _place(call)) for call in calls]
    known = {tool for policy in tables.policies for tool in policy.tools}
    defects = [
        *review_outputs(contract, outputs, roles),
        *_merged(_prompts(contract, calls, known)),
    ]
    return ReviewResults(defects, refused, len(calls), withheld, roles is not None)


def _place(call: Row) -> str:
    return f"{call['run_id']} event {call['sequence']}"


def _has_its_shape(contract: Contract, output: Any) -> bool:
    """Other agents' answers are none of this contract's business."""
    names = {field.path[0] for field in contract.fields}
    if isinstance(output, dict):
        return (
            ANY_KEY in names or len(names & output.keys()) * 2 >= min(len(names), len(output)) > 0
        )
    return isinstance(output, list) and "[]" in names


def _prompts(contract: Contract, calls: list[Row], known: set[str]) -> Iterator[Defect]:
    """Where requests recorded their schema, only the prompts that went with this one count."""
    schema = orjson.loads(orjson.dumps(contract.schema))
    own = [call for call in calls if call["request"].get("output_schema") == schema]
    for call in own or calls:
        prompts = (call["request"].get(name) for name in _PROMPT_FIELDS)
        named = tools_named_in("\n".join(p for p in prompts if isinstance(p, str)), known)
        named.update(call["advertised_tools"] or ())
        yield from prompt_defects(named, call["tools"], call["registry"], _place(call))


def _merged(defects: Iterable[Defect]) -> list[Defect]:
    places: dict[Defect, list[str]] = {}
    for defect in defects:
        places.setdefault(defect._replace(seen_in=()), []).extend(defect.seen_in)
    return [defect._replace(seen_in=tuple(seen_in)) for defect, seen_in in places.items()]
