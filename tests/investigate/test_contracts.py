from decimal import Decimal
from typing import Literal

import pytest
from pydantic import BaseModel, Field, field_validator

import oag_forensics as oag
from oag_forensics.investigate.contracts.contract import Contract
from oag_forensics.investigate.contracts.rules import ModelOutput, contract_defects
from oag_forensics.investigate.stages import run_file
from oag_forensics.testing import assert_prompt_names_only, assert_tight_contract
from tests.conftest import SAMPLES

MINE = SAMPLES / "mine_shift"


def defects(contract, outputs=(), roles=None):
    return {(d.code, d.field) for d in contract_defects(Contract(contract), outputs, roles)}


def test_the_samples_loose_contract_has_every_defect_and_its_tight_one_has_none():
    case, contracts = oag.load(MINE / "case.toml"), run_file(MINE / "contracts.py")
    loose, tight = (case.review(contracts[name]) for name in ("LoosePlan", "TightPlan"))
    assert set(zip(loose.defects.code, loose.defects.field, strict=True)) == {
        ("open_enum", "options[].key"),
        ("unchecked_reference", "recommended_option_id"),
        ("unknown_role", "options[].approver_role"),
        ("phantom_tool", "production.forecast"),
        *(
            (code, "options[].tonnage_impact")
            for code in ("unstated_unit", "unstated_sign", "sign_differs")
        ),
    }
    assert (tight.defects.empty, list(tight.refused.run_id)) == (True, ["run_loose"])


class Step(BaseModel):
    name: str
    # Either low, medium or high.
    risk: str
    owner_role: Literal["dba", "wizard"]
    timeout: float
    timeout_ms: int
    retry_count: int


class Runbook(BaseModel):
    """Steps, checks, notes."""

    steps: list[Step]
    first_step_name: str
    environment: str
    """staging | production"""
    language: str  # e.g. en, fr, de
    title: str = Field(description="A short title, in plain words.")
    tone: str = Field(description="One of: formal, casual")
    confidence: float = Field(ge=0, le=1)
    parent: "Runbook | None" = None

    @field_validator("tone")
    @classmethod
    def is_known(cls, tone):
        assert tone in ("formal", "casual")
        return tone


def test_defects_are_found_in_a_model_without_any_outputs():
    found = defects(Runbook, roles={"dba"})
    assert {each for each in found if not each[1].startswith("parent")} == {
        ("open_enum", "steps[].risk"),
        ("open_enum", "environment"),
        ("unknown_role", "steps[].owner_role"),
        ("unstated_unit", "steps[].timeout"),
        ("unchecked_reference", "first_step_name"),
    }


def test_defects_are_found_in_a_json_schema_from_its_outputs():
    text = {"type": "string"}
    schema = {
        "properties": {
            "sources": {"type": "array", "items": {"$ref": "#/$defs/source"}},
            "best_match": text,
            "sentiment": text,
            "role": text,
            "customer_id": text,
            "fee_usd": {"type": ["number", "null"]},
        },
        "$defs": {"source": {"type": "object", "properties": {"id": text}}},
    }
    outputs = [
        ModelOutput(
            {
                "sources": [{"id": f"s{n}"}],
                "best_match": f"s{n}",
                "sentiment": ["good", "bad"][n % 2],
                "role": "assistant",
                "customer_id": f"c{n}",
                "fee_usd": -n if n < 4 else n,
            },
            "first" if n < 4 else "second",
        )
        for n in range(8)
    ]
    assert defects(schema, outputs, {"dba"}) == {
        ("unchecked_reference", "best_match"),
        ("open_enum", "sentiment"),
        ("sign_differs", "fee_usd"),
    }


def test_an_outside_schema_reference_is_refused_and_not_fetched():
    with pytest.raises(oag.InputError, match="not in it"):
        Contract({"properties": {"a": {"$ref": "http://127.0.0.1:9/a.json"}}})


def test_the_assertions_fail_on_a_defect_unless_it_is_ignored():
    assert_tight_contract(Step, ignore=["open_enum", "timeout"])
    with pytest.raises(AssertionError, match="open_enum risk"):
        assert_tight_contract(Step)
    assert_prompt_names_only("Call `fleet.status`.", ["fleet.status"])
    with pytest.raises(AssertionError, match=r"signals\.read"):
        assert_prompt_names_only("Use signals.read first.", [], policy=MINE / "policy.toml")


def test_defects_are_found_in_mappings_tuples_parent_ids_and_decimals():
    class Step(BaseModel):
        id: str
        parent_id: str | None = None

    class Plan(BaseModel):
        steps: list[Step] = []
        weights: dict[str, float] = {}
        span: tuple[float, float] = (0, 0)
        zip_code: int = 0
        saving_usd: Decimal = Decimal(0)

    outputs = [
        ModelOutput({"saving_usd": "1.5"}, "one"),
        ModelOutput({"saving_usd": "-2"}, "other"),
    ]
    assert defects(Plan, outputs) == {
        ("unchecked_reference", "steps[].parent_id"),
        ("unstated_unit", "weights.*"),
        ("unstated_unit", "span.0"),
        ("unstated_unit", "span.1"),
        ("sign_differs", "saving_usd"),
    }


@pytest.mark.parametrize("prompt", ["Call payments.refund now.", "Then call `send_email(to)`."])
def test_a_tool_is_found_as_prompts_spell_it(prompt):
    with pytest.raises(AssertionError, match="phantom_tool"):
        assert_prompt_names_only(prompt, ["lookup"])


@pytest.mark.parametrize(
    ("description", "recorded", "is_an_enum"),
    [
        ("Name, address", [], False),
        ("Name, address, phone", [], False),
        ("street, city, zip", ["1 Main St, Oslo, 0150"], False),
        ("low, medium, high", [], True),
        ("Open, closed", ["open"], True),
        ("'open', 'closed'", [], True),
        ("Values: open, closed", ["ajar"], True),
    ],
)
def test_a_list_with_commas_is_not_always_an_enum(description, recorded, is_an_enum):
    schema = {"properties": {"text": {"type": "string", "description": description}}}
    found = defects(schema, [ModelOutput({"text": value}) for value in recorded])
    assert found == ({("open_enum", "text")} if is_an_enum else set())


@pytest.mark.parametrize(
    ("unit", "excused", "unstated"),
    [
        ("currency", ["total_price", "fee"], ["weight", "timeout"]),
        ("currency", [], ["timeout"]),
        ("weight_unit", ["weight"], ["value"]),
        ("unit", ["value"], ["timeout"]),
        ("unit", ["weight"], []),
    ],
)
def test_a_unit_field_covers_only_the_numbers_that_it_belongs_to(unit, excused, unstated):
    numbers = {name: {"type": "number"} for name in excused + unstated}
    schema = {"properties": numbers | {unit: {"type": "string"}}}
    assert defects(schema) == {("unstated_unit", name) for name in unstated}
