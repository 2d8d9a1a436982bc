"""Integrity: each signature in a worker, then chains, run numbers and seals in SQL."""
