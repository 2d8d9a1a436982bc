"""What every feature uses to show a result: as text, as JSON, as HTML or as a file."""
