"""The formats that a ledger's lines can have. `base` has the interface, and `registry` the list."""
