"""Reviewing a model's output contract for rules that it describes but does not enforce."""
