"""The internal parts of `ledger.writer.Writer`."""
