"""OpenTelemetry traces as a signed ledger: files, spans, traces, calls, events, the folder."""
