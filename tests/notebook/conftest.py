"""Real JupyterLab, started by `lab`, in the system's Chromium with the outside world blocked."""

import os
import re
import shutil
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from oag_forensics.lab.workspace import refresh_workspace
from tests.conftest import COMMAND

expect.set_options(timeout=60_000)
# A user whose own settings would open the server to all, with no token.
CARELESS_SETTINGS = (
    'c.ServerApp.ip = "0.0.0.0"\nc.ServerApp.token = ""\nc.IdentityProvider.token = ""'
)
LAB_SETTINGS = '{"windowingMode": "none"}'  # so that cells outside the window are rendered too


@pytest.fixture(scope="package")
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        (pytest.fail if os.environ.get("OAG_NEED_BROWSER") else pytest.skip)("no chromium on PATH")
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=path, args=flags)


@pytest.fixture
def page(chromium):
    """Fails the test if the page asks for anything outside, or if injected script runs."""
    context = chromium.new_context(viewport={"width": 1360, "height": 1500})
    offences = []

    def is_outside(url):
        return urlsplit(url).scheme in ("http", "https") and urlsplit(url).hostname != "127.0.0.1"

    context.route(is_outside, lambda route: (offences.append(route.request.url), route.abort()))
    page = context.new_page()

    def on_dialog(dialog):
        offences.extend([] if dialog.type == "beforeunload" else [dialog.message])
        dialog.accept()

    page.on("dialog", on_dialog)
    yield page
    context.close()
    assert offences == []


@pytest.fixture
def screenshot(page):
    """Set OAG_SCREENSHOTS to a folder to keep pictures of what the tests see."""

    def take(name, of=None):
        if folder := os.environ.get("OAG_SCREENSHOTS"):
            if of is not None:
                of.evaluate("element => element.scrollIntoView()")
            page.wait_for_timeout(700)
            page.screenshot(path=Path(folder, f"{name}.png"), full_page=True)

    return take


@contextmanager
def running_lab(folder, *arguments):
    """Run `oag-forensics lab` in `folder`, and give its URL, which holds the token."""
    config = folder / "jupyter"
    settings = (
        config / "lab/user-settings/@jupyterlab/notebook-extension/tracker.jupyterlab-settings"
    )
    settings.parent.mkdir(parents=True)
    settings.write_text(LAB_SETTINGS)
    (config / "jupyter_server_config.py").write_text(CARELESS_SETTINGS)
    folders = ("JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR")
    environment = os.environ | dict.fromkeys(folders, str(config))
    log = folder / "lab.log"
    command = [*COMMAND, "lab", "--no-browser", *map(str, arguments)]
    with log.open("w") as output:
        server = subprocess.Popen(command, cwd=folder, env=environment, stderr=output)
    try:
        for _ in range(600):
            if found := re.search(r"http://127\.0\.0\.1:\d+/\S*token=\w+\s", log.read_text()):
                break
            assert server.poll() is None, log.read_text()
            time.sleep(0.1)
        yield found[0].strip()
    finally:
        server.terminate()
        server.wait(60)


@pytest.fixture(scope="package")
def shared_lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    with running_lab(folder) as url:
        yield url, folder


@pytest.fixture
def lab(shared_lab, page, tmp_path):
    """`with lab() as url`: the shared server, with its files at `tmp_path / "oag-workbench"`.

    Each test gets fresh notebooks and samples, a new kernel, and no open tabs.
    """
    url, folder = shared_lab
    address, workbench = urlsplit(url), folder / "oag-workbench"

    def call(method, path):
        api = f"http://{address.netloc}/{path}?{address.query}"
        return page.request.fetch(api, method=method, fail_on_status_code=True)

    @contextmanager
    def use():
        for path in workbench.iterdir():
            (shutil.rmtree if path.is_dir() else Path.unlink)(path)
        refresh_workspace(workbench)
        (tmp_path / "oag-workbench").symlink_to(workbench)
        try:
            yield url
        finally:
            page.goto("about:blank")
            for session in call("GET", "api/sessions").json():
                call("DELETE", f"api/sessions/{session['id']}")
            shutil.rmtree(folder / "jupyter/lab/workspaces", ignore_errors=True)

    return use


def run_notebook(page, url, name):
    page.goto(re.sub(r"(:\d+)/.*\?", rf"\1/lab/tree/{name}.ipynb?", url))
    idle = page.get_by_text("Python 3 (ipykernel) | Idle")
    try:
        expect(idle).to_be_visible(timeout=25_000)
    except AssertionError:  # on a busy machine, JupyterLab can miss a new kernel's first status
        page.reload()
        expect(idle).to_be_visible()
    page.get_by_role("tab", name=re.compile("File Browser")).click()
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.locator('.lm-Menu [data-command="runmenu:run-all"]').click()
    expect(page.locator(".jp-CodeCell .jp-InputPrompt").last).to_have_text(re.compile(r"\[\d+\]"))
    expect(page.locator('[data-mime-type="application/vnd.jupyter.stderr"]')).to_have_count(0)
