"""What recording an agent needs, whichever framework runs it: payload values and redaction."""
