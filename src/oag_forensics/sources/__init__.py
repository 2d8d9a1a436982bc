"""Records in other formats, brought into the same tables."""
