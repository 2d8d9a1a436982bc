"""Records in outside formats, brought into the same tables as our own."""
