"""Rebuilding what a run knew, comparing runs, and running its safe stages again."""
