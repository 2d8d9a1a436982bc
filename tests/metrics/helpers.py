"""Builds the events that the metrics tests measure."""

from tests.forge import chain


def model_call(**more):
    return {"type": "model.completed", "provider": "p", "model": "m", "cost_usd": 1} | more


def accepted_delivery(digest="d"):
    return [
        {"type": kind, "gate": "g", "artifact_digest": digest}
        for kind in ("validation.passed", "artifact.delivered")
    ]


def run_events(run_id, *steps, at=0, ending="run.completed", **start):
    return chain(
        run_id, [{"type": "run.started", "workflow": "w"} | start, *steps, {"type": ending}], at
    )


def find_card(case, title_start):
    return next(
        card for card in case.metrics().dashboard().cards if card.title.startswith(title_start)
    )
