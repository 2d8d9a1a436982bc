"""Every command, API call and widget that reads a ledger, each as a named step to time."""

from functools import partial

from pydantic import BaseModel

import oag_forensics as oag
from ledgers import key, template
from oag_forensics import notebook
from oag_forensics.metrics.definitions import TABLES
from timing import Subject, command

TEXT = "gus@example"  # it is in nearly every event


class Answer(BaseModel):
    stands_for: str


def steps(folder, run_id):
    """A step's own seconds are measured; what comes between steps is only preparation."""
    gates = sorted({event["gate"] for event in template() if "gate" in event})
    (folder / "stages.py").write_text(
        "import oag_forensics as oag\n"
        + "".join(f"_{n} = oag.gate({name!r})(lambda _: True)\n" for n, name in enumerate(gates))
    )
    key("audit").save(folder / "sealer.pem")
    yield from _commands(folder, run_id)
    cases = []
    load = partial(oag.load, folder / "case.toml", payloads=folder / "payloads", progress=False)
    yield "`load`", lambda: cases.append(load(fresh=True))
    with cases[0] as case:
        yield from _calls(case, folder, run_id)
        yield from _widgets(case, run_id)
    yield "`load`, unchanged", lambda: load().close()


def _commands(folder, run_id):
    def step(name, *options):
        return partial(command, name, folder / "case.toml", *options, status=None)

    run, payloads = ("--run", run_id), ("--payloads", folder / "payloads")
    yield "`verify`", step("verify")
    yield "`verify --json`", step("verify", "--json")
    yield "`seal`", step("seal", "--key", folder / "sealer.pem", "-o", folder / "a.seal")
    yield "`audit --json`", step("audit", "--json")
    yield "`bundle`", step("bundle", *run, "-o", folder / "a.zip")
    yield "`metrics`", step("metrics")
    yield "`dashboard`, from the cache", step("dashboard", "-o", folder / "a.html")
    yield "`show --run`, from the cache", step("show", *run)
    yield "`show --search`, from the cache", step("show", "--search", TEXT)
    stages = ("--stages", folder / "stages.py")
    yield "`replay`, from the cache", step("replay", *run, *payloads, *stages)


def _calls(case, folder, run_id):
    made, stages = {}, folder / "stages.py"
    yield "`findings`, `runs`, HTML", lambda: (case.findings, case.runs, case._repr_html_())
    yield "`sql`", lambda: case.sql("select tool, count(*) from events group by all")
    yield "`audit()`", lambda: made.update(audit=case.audit())
    yield "its `findings`", lambda: made["audit"].findings
    yield "its `export`, XLSX", lambda: made["audit"].export(folder / "w.xlsx")
    yield "its `export`, HTML", lambda: made["audit"].export(folder / "w.html")
    yield "`metrics()`, every table", lambda: [getattr(case.metrics(), name) for name in TABLES]
    yield "its `export`", lambda: case.metrics().export(folder / "page.html")
    yield "`search`", lambda: case.search(TEXT)
    yield "`backtest`", lambda: case.backtest(stages)
    yield "`review`", lambda: case.review(Answer)
    yield "`run`, as HTML", lambda: made.setdefault("run", case.run(run_id))._repr_html_()
    run = made["run"]
    yield "its `context`", run.context
    yield "its `related`", lambda: run.related
    yield "its `approved_against_ran`", lambda: run.approved_against_ran
    yield "its `diff`", lambda: run.diff(run)
    yield "its `replay`", lambda: run.replay(stages)
    yield "its `report`", lambda: run.report(folder / "incident.html")


def _widgets(case, run_id):
    desk, panels = Subject.desk(case), {}

    def opening(name):
        return lambda: panels.update({name: getattr(notebook, name)(desk)})

    def setting(widget, value):
        return partial(setattr, widget, "value", value)

    yield "integrity panel", opening("IntegrityPanel")
    yield "its choice of a run", setting(panels["IntegrityPanel"]._typed, run_id)
    yield "controls panel", opening("ControlsPanel")
    yield "dashboard panel", opening("DashboardPanel")
    tenants = panels["DashboardPanel"]._tenant
    yield "its filter", setting(tenants, tenants.options[-1][1])
    yield "investigation panel", opening("InvestigationPanel")
    panel = panels["InvestigationPanel"]
    yield "its search", setting(panel._text, TEXT)
    yield "its opening of a run", lambda: panel.open_run(run_id)
    yield "its slider", setting(panel._slider, panel._slider.max)
    yield "its Compare tab", partial(setattr, panel._tabs, "selected_index", 1)
