"""Running JupyterLab on the user's own copy of the notebooks."""
