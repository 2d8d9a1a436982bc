"""Every notebook's code runs from the folders where users open it."""

import subprocess
import sys

from oag_forensics.lab.workspace import refresh_workspace
from tests.conftest import ROOT

# Like a kernel, `python -c` can import from the current folder. A widget shows an error as a
# banner and does not raise it, so each panel is asked whether it was built.
RUN_CELLS = """
import json, pathlib, sys
import oag_forensics
from ipywidgets import Widget
from oag_forensics.notebook import Desk
from oag_forensics.notebook.desk import Panel

# An editable install puts the whole clone on the import path, which an ordinary install does not.
clone = str(pathlib.Path(oag_forensics.__file__).parent.parent)
if pathlib.Path(clone, "pyproject.toml").exists():
    sys.path = [folder for folder in sys.path if folder != clone]

for path in sys.argv[1:]:
    made, names, Desk._last_chosen = [], {}, None
    Widget.on_widget_constructed(made.append)
    for cell in json.load(open(path, encoding="utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    panels = [widget for widget in made if isinstance(widget, Panel)]
    assert panels, path
    for panel in panels:
        assert panel._message not in panel.children, (path, panel._message.html[-500:])
    print("ran", names["desk"].case.verdict)
"""


def assert_all_run(notebooks, folder):
    paths = sorted(notebooks.glob("*.ipynb"))
    command = [sys.executable, "-c", RUN_CELLS, *paths]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("ran ") == len(paths) >= 4


def test_the_notebooks_run_in_a_clones_notebooks_folder():
    assert_all_run(ROOT / "notebooks", ROOT / "notebooks")


def test_the_released_notebooks_run_unchanged_in_the_folder_that_lab_makes(tmp_path):
    refresh_workspace(tmp_path)
    assert_all_run(ROOT / "tests" / "released" / "notebooks", tmp_path)
