"""Results as text, JSON and HTML. The command line, notebooks and reports share them."""
