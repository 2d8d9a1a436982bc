"""Regenerate the synthetic samples, byte for byte: `python sample_ledgers/rebuild.py`."""

from pathlib import Path

from scenarios import incident, mine_shift, quarter, tampered

for scenario in (quarter, tampered, incident, mine_shift):
    scenario.build(Path(__file__).parent / scenario.__name__.rpartition(".")[2])
