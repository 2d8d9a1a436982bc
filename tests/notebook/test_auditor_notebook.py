import http.client
import re
from types import SimpleNamespace
from urllib.parse import urlsplit

import psutil
from playwright.sync_api import expect

import oag_forensics as oag
from oag_forensics.notebook import ControlsPanel, IntegrityPanel
from tests.audit.conftest import load_with_policy, paid
from tests.conftest import SAMPLES
from tests.forge import run
from tests.notebook.conftest import run_notebook, running_lab


def test_an_auditor_works_through_three_samples(page, lab, screenshot, tmp_path):
    with lab() as url:
        run_notebook(page, url, "auditor")
        see_an_intact_ledger(page, screenshot)
        go_from_an_exception_to_its_events(page, screenshot, tmp_path)
        catch_a_tampered_ledger(page, screenshot)


def see_an_intact_ledger(page, screenshot):
    banner = page.locator(".banner").first
    expect(banner).to_contain_text("Intact")
    page.get_by_text("File hashes and key fingerprints").click()
    expect(page.get_by_role("cell", name="audit", exact=True)).to_be_visible()
    screenshot("auditor-intact", page.locator("h1"))


def go_from_an_exception_to_its_events(page, screenshot, tmp_path):
    expect(page.get_by_text("0 exceptions in")).to_be_visible()
    page.get_by_label("Sample", exact=True).select_option(label="incident (synthetic)")
    expect(page.get_by_text("7 exceptions in 16 runs")).to_be_visible()
    page.get_by_label("Reconcile with").fill("oag-workbench/sample_ledgers/incident/bank.csv")
    expect(page.get_by_text("The choices changed")).to_be_visible()
    page.get_by_role("button", name="Test the controls").click()
    expect(page.get_by_text("8 exceptions in 16 runs")).to_be_visible()

    side_by_side = page.locator(".oag table", has_text=re.compile(r"Event \d+: approval"))
    page.locator('[data-pick="approval_mismatch"]').click()
    expect(page.get_by_role("cell", name="self_approval")).to_have_count(0)
    page.get_by_role("cell", name="approval_mismatch").click()
    expect(side_by_side.locator("thead")).to_contain_text("approval.granted")
    expect(page.locator("tr.differs")).to_contain_text("input_digest")
    screenshot("auditor-controls", page.get_by_role("heading", name="Did the agent keep"))

    page.get_by_role("tab", name="Quick approvals (2)").click()
    page.get_by_role("cell", name="ana@example").first.click()
    expect(side_by_side).to_contain_text("ana@example")
    page.get_by_role("button", name="Export the workpaper as XLSX").click()
    expect(page.get_by_text("workpaper.xlsx")).to_contain_text("Wrote")
    assert (tmp_path / "oag-workbench" / "workpaper.xlsx").is_file()


def catch_a_tampered_ledger(page, screenshot):
    banner = page.locator(".banner").first
    page.get_by_label("Sample", exact=True).select_option(label="tampered (synthetic)")
    expect(banner).to_contain_text("Broken")
    page.get_by_role("cell", name="truncated").click()
    expect(page.locator(".break")).to_contain_text("cut here")
    page.get_by_role("cell", name="bad_signature").click()
    expect(page.locator(".chain .marked")).to_contain_text("✕ bad_signature")
    expect(page.locator(".oag pre").first).to_contain_text('"type":"validation.passed"')
    screenshot("auditor-tampered", banner)
    page.locator(".event").first.click()
    expect(page.locator(".oag pre").first).to_contain_text('"type":"run.started"')

    # A verdict must not stay on the page once the choice changes.
    page.get_by_label("Keyring").fill("no-such-keys.toml")
    expect(page.locator(".banner.broken")).to_have_count(0)
    page.get_by_role("button", name="Verify").click()
    expect(banner).to_contain_text("there is no keyring at")


def test_the_workpaper_works_offline(page, screenshot, tmp_path):
    sample = SAMPLES / "incident"
    oag.load(sample / "case.toml").audit(reconcile=sample / "bank.csv").export(tmp_path / "w.html")
    page.goto((tmp_path / "w.html").as_uri())
    expect(page.locator(".banner")).to_contain_text("8 exceptions")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    screenshot("workpaper")


def test_a_users_large_and_hostile_ledger(page, forge, screenshot):
    hostile = "<img src=x onerror=alert(1)> $a_b$"
    events = run(1, run_id=hostile, length=200, note="</pre><script>alert(2)</script>")
    events[130] |= {"key_id": hostile, "type": hostile}
    forge.write(events + run(2, length=400, padding="x" * 30_000))  # enough to need workers
    with running_lab(forge.folder, "ledger", "--keys", "keys.toml") as url:
        run_notebook(page, url, "auditor")
        expect(page.locator(".banner").first).to_contain_text("600 events in 2 runs")
        expect(page.get_by_role("cell", name=hostile, exact=True).first).to_be_visible()
        expect(page.locator(".break")).to_contain_text("link broken")
        expect(page.locator(".oag pre").first).to_contain_text("<script>alert(2)</script>")
        expect(page.locator(".jp-OutputArea img, .jp-OutputArea mjx-container")).to_have_count(0)
        screenshot("auditor-hostile", page.locator(".banner").first)


def test_lab_is_on_loopback_and_needs_its_token(shared_lab):
    address = urlsplit(shared_lab[0])

    def status(query):
        connection = http.client.HTTPConnection(address.netloc)
        connection.request("GET", f"/api/contents?{query}")
        with connection.getresponse() as response:
            return response.status

    assert (status(""), status(address.query)) == (403, 200)
    sockets = [s for child in psutil.Process().children() for s in child.net_connections()]
    assert {s.laddr.ip for s in sockets if s.laddr.port == address.port} == {"127.0.0.1"}


def test_a_run_that_the_list_lacks_can_be_opened(forge):
    case = forge.load([e for n in range(1, 503) for e in run(n, 2, run_id=f"r{n:04}")])
    panel = IntegrityPanel(SimpleNamespace(follow=lambda show: show(case)))
    panel._typed.value = "r0502"
    assert (panel._run.value, panel._picture.html.count("<button")) == (None, 2)


def test_the_untested_tab_names_an_own_control_that_selected_nothing(forge, tmp_path):
    case = load_with_policy(forge, paid())
    desk = SimpleNamespace(follow=lambda show: show(case), path=lambda typed: typed or None)
    panel = ControlsPanel(desk)
    note = panel._grids["Untested"].children[0]
    assert "could be tested" in note.html

    (own := tmp_path / "typo.sql").write_text(
        "select run_id, sequence, true as passed from events where type = 'aproval.granted'"
    )
    panel._own_control.value = str(own)
    panel._run_audit()
    assert "Not tested: typo. The query selects no row" in note.html
