"""Reviewing a contract against the model outputs that a ledger recorded."""

import logging
from collections import defaultdict
from typing import Any

import orjson

from oag_forensics._util.text import counted
from oag_forensics.investigate.contracts.contract import ANY_ITEM, ANY_KEY, Contract
from oag_forensics.investigate.contracts.prompts import prompt_defects, tools_named_in
from oag_forensics.investigate.contracts.rules import Defect, ModelOutput, contract_defects
from oag_forensics.investigate.payloads import read_payload
from oag_forensics.investigate.summary import ResultSummary, ShownResult, as_frame, pick
from oag_forensics.store.database import Row
from oag_forensics.store.filters import Names
from oag_forensics.store.names import known_names
from oag_forensics.verify.verified import VerifiedLedger

logger = logging.getLogger(__name__)

_MODEL_CALLS = """
select run_id, sequence, concat_ws(' ', provider, model) as provider, tools, advertised_tools,
       registry, input_digest, output_digest, run_id || ' event ' || sequence as source
from events join (select run_id, registry from trusted_runs where replay_of is null) using (run_id)
where type = 'model.completed' and (len($1::text[]) = 0 or list_contains($1::text[], agent))
  and (len($2::text[]) = 0 or list_contains($2::text[], prompt_version))
order by timestamp, run_id, sequence
"""
_PROMPT_FIELDS = ("prompt", "system", "system_prompt", "instructions")


class Review(ShownResult):
    """The result of `Case.review`.

    Attributes:
        defects: One row for each defect. `heuristic` is true if its rule guesses from words.
        refused: The recorded outputs that the contract would refuse, with the reasons.
    """

    def __init__(
        self, ledger: VerifiedLedger, model_or_schema: Any, agent: Names, prompt_version: Names
    ) -> None:
        contract, mask = Contract(model_or_schema), ledger.tables.mask
        calls, self._unreadable = _read_calls(ledger, contract, agent, prompt_version)
        policies = ledger.tables.policies
        self._has_policy, self._outputs = bool(policies), len(calls)
        self._refused = [
            mask.row(pick(call, "run_id", "sequence", "provider") | {"reason": reason})
            for call in calls
            if (reason := contract.refusal(call["output"], mask))
        ]
        roles = {role for policy in policies for role in policy.roles} if policies else None
        tools = {tool for policy in policies for tool in policy.tools}
        outputs = [ModelOutput(call["output"], call["provider"], call["source"]) for call in calls]
        found = contract_defects(contract, outputs, roles, mask)
        found += _prompt_defects(contract, calls, tools)
        self._defects = [
            Defect(code, mask(field), mask(message), heuristic, tuple(map(mask, seen_in)))
            for code, field, message, heuristic, seen_in in found
        ]
        self.defects = as_frame(self._defects, Defect._fields)
        self.refused = as_frame(self._refused, ("run_id", "sequence", "provider", "reason"))
        logger.debug("Reviewed a contract: %d outputs, %d defects", len(calls), len(found))

    def _summary(self) -> ResultSummary:
        sentence = (
            f"The review found {counted(len(self._defects), 'defect')}. The contract would refuse"
            f" {len(self._refused):,} of {counted(self._outputs, 'recorded output')}."
        )
        if self._unreadable:
            sentence += f" {counted(self._unreadable, 'more output')} could not be read."
        if not self._has_policy:
            sentence += " No policy was given, so roles were not checked."
        defects = [
            {
                "defect": defect.code,
                "field": defect.field,
                "what_is_wrong": defect.message,
                "seen_in": ", ".join(defect.seen_in[:5]),
                "rule": "heuristic" if defect.heuristic else "exact",
            }
            for defect in self._defects
        ]
        label = "defects" if defects else "none found" if self._outputs else "unproven"
        tables = {"Defects": defects, "Outputs that the contract would refuse": self._refused}
        return ResultSummary(label, sentence, tables)


def _read_calls(
    ledger: VerifiedLedger, contract: Contract, agent: Names, prompt_version: Names
) -> tuple[list[Row], int]:
    """The model calls to review, with their payloads, and the number of unreadable outputs."""
    database = ledger.tables.trusted
    filters = [
        known_names(ledger.tables, agent, "agent", "agent", "events"),
        known_names(ledger.tables, prompt_version, "prompt version", "prompt_version", "events"),
    ]
    calls, unreadable = [], 0
    for call in database.rows(_MODEL_CALLS, filters):
        payload = read_payload(ledger.payloads, call["output_digest"])
        if payload.data is None:
            unreadable += 1
            continue
        output = payload.value
        if any(filters) or _has_shape_of(contract, output):
            request = read_payload(ledger.payloads, call["input_digest"]).value
            request = request if isinstance(request, dict) else {}
            calls.append(call | {"output": output, "request": request})
    return calls, unreadable


def _has_shape_of(contract: Contract, output: Any) -> bool:
    """Whether the contract and the output share at least half of their top-level fields."""
    names = {field.path[0] for field in contract.fields}
    if isinstance(output, dict):
        shared = len(names & output.keys())
        return ANY_KEY in names or shared * 2 >= min(len(names), len(output)) > 0
    return isinstance(output, list) and ANY_ITEM in names


def _prompt_defects(contract: Contract, calls: list[Row], tools: set[str]) -> list[Defect]:
    """If some requests recorded exactly this contract's schema, only their prompts are read."""
    schema = orjson.loads(orjson.dumps(contract.schema))
    with_this_schema = [call for call in calls if call["request"].get("output_schema") == schema]
    sources = defaultdict(list)
    for call in with_this_schema or calls:
        prompts = (call["request"].get(name) for name in _PROMPT_FIELDS)
        named = tools_named_in("\n".join(p for p in prompts if isinstance(p, str)), tools)
        named.update(call["advertised_tools"] or ())
        for defect in prompt_defects(named, call["tools"], call["registry"]):
            sources[defect].append(call["source"])
    return [defect._replace(seen_in=tuple(seen_in)) for defect, seen_in in sources.items()]
