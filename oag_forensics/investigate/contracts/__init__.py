"""Reviewing a model's output contract for rules that it states but does not enforce."""
