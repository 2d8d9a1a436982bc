"""The database of a case, the tables that features share, and the masking of credentials."""
