"""Helpers for files, text and spreadsheets. They know nothing of ledgers."""
