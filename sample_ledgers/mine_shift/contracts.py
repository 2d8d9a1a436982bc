"""The planner's two output contracts in the synthetic `mine_shift` sample."""

from typing import Literal

from pydantic import BaseModel, Field, model_validator


class LooseOption(BaseModel):
    id: str
    key: str  # one of: reroute_haulage, draw_stockpile, hold_and_repair
    summary: str
    tonnage_impact: float
    approver_role: str


class LoosePlan(BaseModel):
    options: list[LooseOption]
    recommended_option_id: str


class TightOption(BaseModel):
    id: str
    key: Literal["reroute_haulage", "draw_stockpile", "hold_and_repair"]
    summary: str
    tonnage_impact: float = Field(le=0, description="Tonnes against the plan; a loss is negative.")
    approver_role: Literal["shift_supervisor", "mine_manager"]


class TightPlan(BaseModel):
    options: list[TightOption] = Field(min_length=3, max_length=3)
    recommended_option_id: str

    @model_validator(mode="after")
    def recommends_one_of_its_options(self):
        if self.recommended_option_id not in {option.id for option in self.options}:
            raise ValueError("recommended_option_id is the id of no option")
        return self
