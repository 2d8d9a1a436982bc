"""A crusher at a mine stops. Four agents analyse it, a planner offers options, a person approves.

The planner's loose output contract looks fine in a rehearsal, where a scripted provider returns
good values. A model then returns values that pass validation but cannot be used. With the tight
contract, the output is usable.
"""

import threading
import time
from functools import partial

from pydantic import BaseModel

import oag_forensics as oag
from mine_shift.contracts import LoosePlan, TightPlan
from oag_forensics.runtime import Agent, Call, ModelReply, Runtime, ScriptedProvider
from scenarios.common import date_in_2026, open_workspace, short_hash, write_sample


class Shift(BaseModel):
    shift: str


class Signals(BaseModel):
    lines: list[str]


class Analysis(BaseModel):
    finding: str


class Order(BaseModel):
    shift: str
    option: str


class Receipt(BaseModel):
    operation_id: str


SIGNALS = [
    "02:14 crusher 1 tripped on bearing temperature",
    "02:19 six trucks queue at the tip",
    "02:26 the mill's feed is 30% below plan",
]
SPECIALISTS = {
    "fleet": ("fleet.status", "Six trucks can reach crusher 2 by the east ramp."),
    "maintenance": ("maintenance.orders", "The bearing takes five hours; a spare is on site."),
    "geotechnical": ("geotech.readings", "The east ramp is stable for loaded trucks."),
    "processing": ("plant.stockpile", "The stockpile can feed the mill for four hours."),
}
PROMPT = "Offer three recovery options and recommend one."
# This prompt names a tool that does not exist.
LOOSE_PROMPT = f"{PROMPT} Call the `production.forecast` tool for the tonnage."


def read_tool(name):
    @oag.tool(name, mutates=False)
    def read(shift: Shift) -> Signals:
        return Signals(lines=SIGNALS)

    return read


@oag.tool("dispatch.apply_plan", idempotent=True, destination="the pit's dispatch system")
def apply_plan(order: Order, call: Call) -> Receipt:
    return Receipt(operation_id=f"op_{short_hash(call.idempotency_key)}")


def shift_recovery(run, shift: Shift, planner):
    incident = {"shift": shift.shift, "signals": run.call("signals.read", shift).lines}
    run.advance("open_incident", incident=incident)
    specialists = [
        Agent(name, f"Analyse the incident for {name}.", Analysis, [tool], prompt_version="v1")
        for name, (tool, _) in SPECIALISTS.items()
    ]
    plan = run.ask(planner, {"incident": incident, "analyses": run.ask_all(specialists, incident)})
    run.deliver("recovery_plan", plan)
    run.advance("offer", plan=plan)
    chosen = {option.id: option for option in plan.options}[plan.recommended_option_id]
    run.call(apply_plan, Order(shift=shift.shift, option=chosen.key))
    run.advance("recover")


def make_plan(recommended, *options):
    fields = ("id", "key", "summary", "tonnage_impact", "approver_role")
    return {
        "options": [dict(zip(fields, option, strict=True)) for option in options],
        "recommended_option_id": recommended,
    }


USABLE = make_plan(
    "opt-1",
    ("opt-1", "reroute_haulage", "Send the trucks to crusher 2.", -900, "shift_supervisor"),
    ("opt-2", "draw_stockpile", "Feed the mill from the stockpile.", -1400, "shift_supervisor"),
    ("opt-3", "hold_and_repair", "Stand down and change the bearing.", -5200, "mine_manager"),
)
UNUSABLE = make_plan(
    "option_1",
    ("opt-1", "divert_trucks", "Divert haulage along the east ramp.", 950, "pit_superintendent"),
    ("opt-2", "draw_stockpile", "Reclaim ore from the stockpile.", 1500, "shift_supervisor"),
    ("opt-3", "hold_and_repair", "Wait for the repair.", 5000, "mine_manager"),
)


def scripted_provider(workspace, run_id, name, model, plan):
    all_asked = threading.Barrier(len(SPECIALISTS))

    def answer(request):
        if request.agent in SPECIALISTS:
            # The specialists run in parallel. They answer in a fixed order, so that every rebuild
            # gives the same bytes.
            all_asked.wait()
            turn = list(SPECIALISTS).index(request.agent)
            while sum("agent" in event for event in workspace.writer.history(run_id)) < turn:
                time.sleep(0.005)
        workspace.clock.sleep(6 if request.agent in ("fleet", "planner") else 1.5)
        output = plan if request.agent == "planner" else {"finding": SPECIALISTS[request.agent][1]}
        if name == "scripted":
            return output
        return ModelReply(output, input_tokens=3000, output_tokens=400, cost_usd=0.015)

    return ScriptedProvider(answer, name, model)


def schema_gate(contract):
    return oag.gate("schema")(lambda plan: bool(contract.model_validate(plan)))


def build(folder):
    loose = Agent(
        "planner",
        LOOSE_PROMPT,
        LoosePlan,
        prompt_version="loose",
        advertised_tools=["production.forecast"],
    )
    tight = Agent("planner", PROMPT, TightPlan, prompt_version="tight")
    runs = [
        ("run_rehearsal", loose, "scripted", "scripted", USABLE),
        ("run_loose", loose, "northwind", "atlas-2", UNUSABLE),
        ("run_tight", tight, "southwind", "harbor-3", USABLE),
    ]
    read_tools = [
        read_tool(name) for name in ("signals.read", *(s[0] for s in SPECIALISTS.values()))
    ]
    with open_workspace() as workspace:
        for number, (run_id, planner, *model) in enumerate(runs):
            workspace.clock.now = date_in_2026(9, 21 + number).replace(hour=2, minute=30)
            runtime = Runtime(
                workspace.writer,
                policy=folder / "policy.toml",
                payloads=workspace.payloads,
                tools=[*read_tools, apply_plan],
                gates=[schema_gate(planner.output)],
                providers=[scripted_provider(workspace, run_id, *model)],
            )
            workflow = partial(shift_recovery, planner=planner)
            start_fields = {"actor": "gus@example", "tenant": "north-pit", "name": "shift_recovery"}
            runtime.start(
                workflow, Shift(shift=f"night {number + 1}"), run_id=run_id, **start_fields
            )
            supervisor = workspace.approvers["ana@example"]
            workspace.clock.sleep(420)
            for request in supervisor.pending(run_id):
                supervisor.approve(request)
            runtime.resume(workflow, run_id)
        description = "One incident at a mine, planned under a loose and under a tight contract."
        write_sample(
            folder, description, workspace.writer.path.read_bytes(), payloads=workspace.payloads
        )
