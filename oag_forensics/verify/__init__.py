"""Verifying a ledger. Workers check each line on its own, and SQL then checks chains and seals."""
