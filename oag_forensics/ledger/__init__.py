"""The stored evidence (events, keys, seals and payloads), and the code that reads and writes it."""
