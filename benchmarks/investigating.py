"""Opening a run and stepping through it, in a loaded ledger that also holds one long run."""

import oag_forensics as oag
from ledgers import QUARTER, signed_lines, template
from oag_forensics.notebook import InvestigationPanel
from timing import report, timed

LONG_RUN = 10_000


def _long_run():
    steps = [event for event in template() if not event["type"].startswith("run.")]
    events = [template()[0] | {"writer_id": "long"}, *(steps * 2)[:LONG_RUN]]
    for sequence, event in enumerate(events):
        own = (
            {"action_id": f"{event['run_id']}/{event['action_id']}"} if "action_id" in event else {}
        )
        yield event | own | {"run_id": "long", "sequence": sequence}


def measure(subject):
    (subject.folder / "long.jsonl").write_bytes(b"".join(signed_lines(_long_run())))
    ledger = [subject.folder / "ledger", subject.folder / "long.jsonl"]
    with oag.load(
        ledger,
        keys=subject.folder / "keys.toml",
        policy=QUARTER / "policy.toml",
        fresh=True,
        progress=False,
    ) as case:
        panels = []
        seconds = timed(lambda: panels.append(InvestigationPanel(subject.desk(case))))
        report("investigation notebook, first view", f"{seconds:.1f} s")
        [panel] = panels
        report("search", f"{timed(lambda: setattr(panel._text, 'value', 'TCK-4018')):.2f} s")
        first = f"{template()[0]['run_id']}-0"
        report("open the first run (audits it)", f"{timed(lambda: panel.open_run(first)):.1f} s")
        other = f"{template()[-1]['run_id']}-0"
        report("open a second run", f"{timed(lambda: panel.open_run(other)):.1f} s")
        seconds = timed(lambda: setattr(panel._audit_all, "value", True))
        report("test the controls on all runs", f"{seconds:.1f} s")
        for name, run_id in (("a run", first), ("10,000 events", "long")):
            opening = timed(lambda run_id=run_id: panel.open_run(run_id))
            assert panel.run.id == run_id
            stepping = timed(lambda: setattr(panel._slider, "value", panel._slider.max - 1))
            report(f"open {name}, and step the slider", f"{opening:.2f} s, {stepping:.2f} s")
