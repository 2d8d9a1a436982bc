"""What is on disk: events, canonical bytes, keys, seals, payloads, and their reader and writer."""
