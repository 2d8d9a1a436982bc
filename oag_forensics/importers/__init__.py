"""Importing OpenTelemetry traces into a signed ledger. `importer.import_otel` runs these steps:

1. `trace_files` and `raw_spans` find the spans in each export format.
2. `spans` reads their attributes, by the names in `conventions`. Add a new convention there.
3. `traces` groups the spans, and `calls` counts each model or tool call once.
4. `run_events` turns each trace into the events of a run, which `output` signs and writes.
"""
